"""The worker pool: hours are worked through in this process, in several, or on a Dask cluster."""

import logging
import math
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Future, ProcessPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from itertools import islice
from multiprocessing import get_context, parent_process
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Protocol, Self, TypeVar

import pandas as pd
from threadpoolctl import threadpool_limits

from geocal import __version__
from geocal.errors import GeocalError, InputError
from geocal.progress import Checkpoint

log = logging.getLogger(__name__)

# Each block first works through its history window, so long ones waste less; but a block is
# also what a slow worker holds up.
LONGEST_BLOCK_HOURS = 480
# How long to wait for a scheduler, and then for a worker to join it. [s]
CONNECT_S = 20
WORKERLESS_S = 300
TICK_S = 0.05
# The most processes that Python can wait for on Windows.
WINDOWS_WORKERS = 61
# For fewer hours than this, a second process would hardly have started when they are done.
FEWEST_SHARED_HOURS = 24
WORKER_DIED = "A worker died, perhaps for want of memory. Run again, or try fewer `workers`."
# A helper first works through up to this much history, several hours of it in the time of one map.
HISTORY_HOURS = 72
HISTORY_HOURS_PER_MAP = 5
# Prepared outlines and the limit on BLAS threads are shared by all the threads of a process.
_ONE_BLOCK_AT_A_TIME = threading.Lock()


class WorkerDied(GeocalError):
    """A process that was working through some hours was killed."""


class Divisible(Protocol):
    """Some hours, in order, with all that a process needs to work through them."""

    @property
    def hours(self) -> Sequence[pd.Timestamp]: ...

    def part(self, hours: Sequence[pd.Timestamp]) -> Self:
        """Only what a run of its hours needs, to send to a worker."""


Task = TypeVar("Task", bound=Divisible)
Result = TypeVar("Result")
# A module's function, which gives a result for each hour and calls the checkpoint before each.
Work = Callable[[Task, Checkpoint], Iterable[Result]]


@dataclass(frozen=True)
class _Pool:
    """Workers: how to hand them a call, and how many there are now."""

    submit: Callable[..., Any]
    size: Callable[[], int]

    def result(self, future: Future[Result], checkpoint: Checkpoint) -> Result:
        """Wait for a call, unless a cluster stays without workers."""
        workerless_s = 0.0
        while not future.done():
            checkpoint()
            time.sleep(TICK_S)
            workerless_s = 0 if self.size() else workerless_s + TICK_S
            if workerless_s == TICK_S:
                log.warning("The cluster has no workers. Waiting %d s for one.", WORKERLESS_S)
            if workerless_s > WORKERLESS_S:
                raise GeocalError(
                    "The cluster has no workers. Start `dask worker ADDRESS`, then run again."
                )
        return future.result()


def check_workers(workers: int, scheduler: str | None = None) -> None:
    """Refuse what cannot work, before any reading is done."""
    if not isinstance(workers, int) or workers < 1:
        raise InputError(f"`workers` must be a whole number from 1 up, not {workers}.")
    if scheduler and workers > 1:
        raise InputError("Give `workers` or `scheduler`, not both: a cluster has its own workers.")
    if scheduler and find_spec("distributed") is None:
        raise InputError('`scheduler` needs dask.distributed. Run: pip install ".[cluster]"')


def spread(
    work: Work[Task, Result],
    task: Task,
    workers: int = 1,
    scheduler: str | None = None,
    scratch: Path | None = None,
    checkpoint: Checkpoint = lambda: None,
) -> Generator[Result, None, None]:
    """Yield the results of `work` on a task's hours, in order.

    Parameters
    ----------
    workers, scheduler
        How many local processes to use, or the address of a Dask scheduler.
    scratch : Path, optional
        A folder that every worker can see. Only a cluster needs one.
    checkpoint : callable
        Called in this process, between hours and while waiting.
    """
    hours = task.hours
    workers = min(workers, len(hours), WINDOWS_WORKERS if sys.platform == "win32" else workers)
    if not hours or (workers == 1 and not scheduler):
        yield from _on_one_thread(work, task, checkpoint)
        return

    # Workers stop when the lease goes. It goes first, since a closing pool waits for them.
    with (
        _cluster(scheduler) if scheduler else _processes(workers) as pool,
        TemporaryDirectory(dir=scratch) as lease,
    ):
        size = max(pool.size(), 1)
        count = size * math.ceil(len(hours) / size / LONGEST_BLOCK_HOURS)
        length = math.ceil(len(hours) / count)
        parts = (task.part(hours[first : first + length]) for first in range(0, len(hours), length))
        futures = [pool.submit(_in_worker, work, part, lease, __version__) for part in parts]
        while futures:
            yield from pool.result(futures.pop(0), checkpoint)


def with_helper(
    work: Work[Task, Result], task: Task, checkpoint: Checkpoint
) -> Generator[Result, None, None]:
    """Yield the result of `work` for each hour, in order, using two cores if there are many hours.

    This process begins at once. When a second has started, it takes about half of what is left.
    If it dies, this one does those hours too.
    """
    own = _on_one_thread(work, task, checkpoint)
    left = len(task.hours)
    if left >= FEWEST_SHARED_HOURS and _cores() > 1:
        with suppress(WorkerDied), _processes(1) as pool, TemporaryDirectory() as lease:
            # To unpickle the function, the helper has to import its libraries.
            started = pool.submit(callable, work)
            history = min(left, HISTORY_HOURS) // HISTORY_HOURS_PER_MAP
            while left > history + 2 and not started.done():
                yield next(own)
                left -= 1
            part = task.part(task.hours[-((left - history) // 2) :])
            helped = pool.submit(_in_worker, work, part, lease, __version__)
            yield from islice(own, left - len(part.hours))
            yield from pool.result(helped, checkpoint)
            return
    yield from own


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def _on_one_thread(
    work: Work[Task, Result], task: Task, checkpoint: Checkpoint
) -> Iterator[Result]:
    """Threads change the order of sums, and so the last digits. One is the same everywhere."""
    with threadpool_limits(1):
        yield from work(task, checkpoint)


def _in_worker(work: Work[Task, Result], part: Task, lease: str, version: str) -> list[Result]:
    def check_lease() -> None:
        if not Path(lease).exists():
            raise InputError(
                f"A worker cannot see {lease}. Unless the run was stopped, give every machine the "
                "output folder and the private folder under the same paths."
            )

    if version != __version__:
        raise InputError(f"A worker has geocal {__version__}, not {version}. Install the same.")
    with _ONE_BLOCK_AT_A_TIME:
        return list(_on_one_thread(work, part, check_lease))


@contextmanager
def _processes(count: int) -> Iterator[_Pool]:
    # A fork would inherit the lock, and the threads of Arrow and GDAL in an unknown state.
    with ProcessPoolExecutor(count, get_context("spawn"), _follow_parent) as executor:
        try:
            yield _Pool(executor.submit, lambda: count)
        except BrokenExecutor:
            raise WorkerDied(WORKER_DIED) from None


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and never outlive it: the next run would meet our writes."""

    def end_with(parent: Any) -> None:
        parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with, args=(parent_process(),), daemon=True).start()


@contextmanager
def _cluster(address: str) -> Iterator[_Pool]:
    import asyncio

    from distributed import Client, KilledWorker, Security
    from distributed.comm import connect

    async def greet() -> None:
        connection = await connect(address, **Security().get_connection_args("client"))
        await connection.close()

    try:
        # A client waits for ever on a port that is open but silent.
        asyncio.run(asyncio.wait_for(greet(), CONNECT_S))
        client = Client(address, timeout=CONNECT_S, set_as_default=False)
    except ValueError:
        raise InputError(f"`scheduler` {address} is not an address like tcp://host:8786.") from None
    except OSError:
        raise GeocalError(f"No Dask scheduler answers at {address}. Check that it runs.") from None

    def size() -> int:
        return len(client.nthreads()) if client.status == "running" else 0

    with client:
        try:
            yield _Pool(partial(client.submit, pure=False), size)
        except KilledWorker:
            raise WorkerDied(WORKER_DIED) from None
        except CancelledError:
            raise GeocalError(f"The scheduler at {address} went away. Run again.") from None
        except (RuntimeError, ImportError) as error:
            raise GeocalError(
                f"The cluster cannot run geocal. Install the same version for its scheduler and "
                f"every worker. It said: {error}"
            ) from None

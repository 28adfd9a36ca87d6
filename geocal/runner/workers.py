"""Where blocks of hours are mapped: in this process, in several, or on a Dask cluster."""

import logging
import math
import os
import signal
import sys
import threading
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from queue import Empty, SimpleQueue
from typing import Any

from geocal import __version__
from geocal.errors import GeocalError, InputError
from geocal.feeds import Clock, Stopped
from geocal.runner.blocks import Block, Done, map_block

log = logging.getLogger(__name__)

# Each block first works through its history window, so long ones waste less; but a block is
# also what a slow worker holds up.
LONGEST_BLOCK_HOURS = 480
# How long to wait for a scheduler, and then for a worker to join it. [s]
CONNECT_S = 20
WORKERLESS_S = 300
TICK_S = 0.2
# The most processes that Python can wait for on Windows.
WINDOWS_WORKERS = 61
# Prepared outlines and the limit on BLAS threads are shared by all the threads of a process.
_ONE_BLOCK_AT_A_TIME = threading.Lock()


@dataclass(frozen=True)
class _Pool:
    """Workers: how to hand them a block, how many there are now, and what their death raises."""

    submit: Callable[[Block], Future[list[Done]]]
    size: Callable[[], int]
    death: type[Exception]


def check_workers(workers: int, scheduler: str | None) -> None:
    """Refuse what cannot work, before any reading is done."""
    if scheduler and workers > 1:
        raise InputError("Give `workers` or `scheduler`, not both: a cluster has its own workers.")
    if scheduler and find_spec("distributed") is None:
        raise InputError('`scheduler` needs dask.distributed. Run: pip install ".[cluster]"')


def map_hours(
    block: Block, workers: int, scheduler: str | None, clock: Clock
) -> Generator[Done, None, None]:
    """Map every hour of a block. With workers, outcomes come a part at a time and in any order."""
    if not block.hours:
        return
    workers = min(workers, len(block.hours))
    if sys.platform == "win32":
        workers = min(workers, WINDOWS_WORKERS)
    if scheduler:
        yield from _spread(block, _cluster(scheduler), clock)
    elif workers > 1:
        yield from _spread(block, _processes(workers), clock)
    else:
        for done in map_block(block):
            yield done
            clock.check_and_poll()


def _spread(block: Block, opened: AbstractContextManager[_Pool], clock: Clock) -> Iterator[Done]:
    finished: SimpleQueue[Future[list[Done]]] = SimpleQueue()
    with opened as pool:
        size, hours = max(pool.size(), 1), len(block.hours)
        count = size * math.ceil(hours / size / LONGEST_BLOCK_HOURS)
        pending = {pool.submit(part): part for part in block.split(math.ceil(hours / count))}
        for future in pending:
            future.add_done_callback(finished.put)
        try:
            while pending:
                future = _next_finished(finished, pool, clock)
                part = pending.pop(future)
                try:
                    yield from future.result()
                except pool.death:
                    lost = "A worker died, perhaps for want of memory."
                    yield from (Done(hour, "failed", "", lost, lost) for hour in part.hours)
        except BaseException:
            # The pool waits for its running blocks as it closes. This ends them within the hour.
            block.lease.rmdir()
            raise


def _next_finished(
    finished: SimpleQueue[Future[list[Done]]], pool: _Pool, clock: Clock
) -> Future[list[Done]]:
    workerless_s = 0.0
    while workerless_s < WORKERLESS_S:
        clock.check_and_poll()
        try:
            return finished.get(timeout=TICK_S)
        except Empty:
            workerless_s = 0 if pool.size() else workerless_s + TICK_S
            if workerless_s == TICK_S:
                log.warning("The cluster has no workers. Waiting %d s for one.", WORKERLESS_S)
    raise GeocalError("The cluster has no workers. Start `dask worker ADDRESS`, then run again.")


def _work(block: Block, version: str) -> list[Done]:
    """What a worker runs."""
    if version != __version__:
        raise InputError(f"A worker has geocal {__version__}, not {version}. Install the same.")
    if not block.lease.exists():
        raise InputError(
            f"A worker cannot see {block.writer.folder.private}. Every machine needs the "
            "output folder and the private folder under the same paths."
        )
    with _ONE_BLOCK_AT_A_TIME:
        try:
            return list(map_block(block))
        except Stopped:
            return []


@contextmanager
def _processes(count: int) -> Iterator[_Pool]:
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
    from multiprocessing import get_context

    # A fork would inherit the lock, and the threads of Arrow and GDAL in an unknown state.
    with ProcessPoolExecutor(count, get_context("spawn"), follow_parent) as executor:
        yield _Pool(
            lambda block: executor.submit(_work, block, __version__),
            lambda: count,
            BrokenProcessPool,
        )


def follow_parent() -> None:
    """Leave Ctrl-C to the parent, and never outlive it: the next run would meet our writes."""
    from multiprocessing import parent_process

    def end_with(parent: Any) -> None:
        parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with, args=(parent_process(),), daemon=True).start()


@contextmanager
def _cluster(address: str) -> Iterator[_Pool]:
    import asyncio
    from concurrent.futures import CancelledError

    from distributed import Client, KilledWorker, Security
    from distributed.comm import connect

    async def greet() -> None:
        await (await connect(address, **Security().get_connection_args("client"))).close()

    try:
        # A client waits for ever on a port that is open but silent.
        asyncio.run(asyncio.wait_for(greet(), CONNECT_S))
        client = Client(address, timeout=CONNECT_S, set_as_default=False)
    except ValueError:
        raise InputError(f"`scheduler` {address} is not an address like tcp://host:8786.") from None
    except OSError:
        raise GeocalError(f"No Dask scheduler answers at {address}. Check that it runs.") from None

    def submit(block: Block) -> Any:
        # Wrapped, so that Dask does not search the block's thousands of entries for tasks.
        return client.submit(partial(_work, block, __version__), pure=False)

    def size() -> int:
        return len(client.nthreads()) if client.status == "running" else 0

    with client:
        try:
            yield _Pool(submit, size, KilledWorker)
        except CancelledError:
            raise GeocalError(f"The scheduler at {address} went away. Run again.") from None
        except (RuntimeError, ImportError) as error:
            raise GeocalError(
                f"The cluster cannot run geocal. Install the same version for its scheduler and "
                f"every worker. It said: {error}"
            ) from None

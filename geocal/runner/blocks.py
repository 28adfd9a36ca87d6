"""Mapping a block of hours. Every mode of running goes through here, so all of them agree."""

import errno
import time
import traceback
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal, Self, TypeVar

import pandas as pd
from threadpoolctl import threadpool_limits

from geocal.errors import GeocalError, InputError, NothingToMap
from geocal.feeds import Stopped
from geocal.mapping.grid import Grid
from geocal.mapping.hour import inputs_digest, map_hour, setting_digest
from geocal.mapping.method import Method
from geocal.mapping.result import HourResult
from geocal.mapping.summary import Counts, HeldOutScores, Summary
from geocal.publish import OutputFolder
from geocal.publish.writer import Writer
from geocal.runner.statistics import StatisticsCache
from geocal.sources.dataset import Dataset
from geocal.storage import write_text
from geocal.times import HOUR, iso

# After one of these no other hour could be written either.
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EROFS)
# Hours are mapped for this long before they are written. Each step's code then stays in the
# processor's cache, which saves a town a tenth of its time. [s]
BURST_S = 0.15
Item = TypeVar("Item")


@dataclass(frozen=True)
class Done:
    """How one hour went. `reason` may be published; `detail` is for the operator."""

    hour: pd.Timestamp
    state: Literal["mapped", "unchanged", "gap", "failed"]
    fingerprint: str = ""
    reason: str = ""
    detail: str = ""
    counts: Counts | None = None
    held_out: HeldOutScores | None = None

    @classmethod
    def published(
        cls, hour: pd.Timestamp, state: Literal["mapped", "unchanged"], summary: Summary
    ) -> Self:
        return cls(hour, state, counts=summary["counts"], held_out=summary["scores"]["held_out"])


@dataclass(frozen=True)
class Block:
    """Some hours, in order, and all that a process needs to map them, given the shared folders.

    `lease` is a folder that exists while the run wants this work. Workers stop when it goes.
    `newest` is the run's last hour, whose window's statistics are kept for the next run.
    """

    hours: list[pd.Timestamp]
    dataset: Dataset
    grid: Grid
    method: Method
    writer: Writer
    lease: Path
    cache: StatisticsCache
    newest: pd.Timestamp | None = None

    def digest(self, hour: pd.Timestamp, provisional: bool = False) -> str:
        """What the hour's result would have for its own."""
        return inputs_digest(self.dataset.digest(hour, provisional), self._setting)

    def check_lease(self) -> None:
        if not self.lease.exists():
            raise Stopped

    @cached_property
    def _setting(self) -> str:
        return setting_digest(self.dataset.provenance, self.grid, self.method)

    def split(self, size: int) -> Iterator[Self]:
        """Blocks of `size` hours, each with its own history window."""
        for first in range(0, len(self.hours), size):
            some = self.hours[first : first + size]
            yield replace(self, hours=some, dataset=self.dataset.part(some[0], some[-1]))


def map_block(block: Block, provisional: bool = False) -> Iterator[Done]:
    """Map and write each hour. One that goes wrong is reported and does not stop the others."""
    # Threads change the order of sums, and so the last digits. One thread is the same everywhere.
    with threadpool_limits(1):
        for found in _in_bursts(_mapped(block, provisional)):
            block.check_lease()
            yield found if isinstance(found, Done) else _write(found, block.writer)


def _mapped(block: Block, provisional: bool) -> Iterator[HourResult | Done]:
    cache, window = block.cache, None
    for hour in block.hours:
        block.check_lease()
        # A block is sent again, whole, when its worker dies.
        digest = block.digest(hour, provisional)
        if summary := block.writer.current(hour, digest, provisional):
            yield Done.published(hour, "mapped", summary)
            continue
        try:
            earlier, window = window, block.dataset.window(hour, provisional)
            if earlier is None or hour - earlier.start > HOUR:
                cache.load(window)
            result = map_hour(window, block.grid, block.method, cache.hours, provisional)
            if hour == block.newest or provisional:
                cache.save(window)
            yield result
        except NothingToMap as gap:
            yield Done(hour, "gap", digest, str(gap))
        except Exception as error:
            yield _failure(hour, error, block.writer.folder)


def _write(result: HourResult, writer: Writer) -> Done:
    try:
        writer.write(result)
    except Exception as error:
        return _failure(result.start, error, writer.folder)
    return Done.published(result.start, "mapped", result.summary)


def _in_bursts(items: Iterator[Item]) -> Iterator[Item]:
    """The same items, made some at a time. Those made before an error still come first."""
    while True:
        burst, end = [], time.monotonic() + BURST_S
        try:
            for item in items:
                burst.append(item)
                if time.monotonic() > end:
                    break
            else:
                return
        finally:
            yield from burst


def _failure(hour: pd.Timestamp, error: Exception, folder: OutputFolder) -> Done:
    """The error's own words can hold paths, so they stay out of the public reason."""
    if isinstance(error, InputError) or (isinstance(error, OSError) and error.errno in NO_ROOM):
        raise error
    kind, trace = type(error).__name__, folder.private / "last-failure.txt"
    with suppress(OSError):
        write_text(trace, f"{iso(hour)}\n{''.join(traceback.format_exception(error))}")
    detail = str(error) if isinstance(error, GeocalError) else f"{kind}: {error}. See {trace}"
    return Done(hour, "failed", reason=f"Mapping failed ({kind}).", detail=detail)

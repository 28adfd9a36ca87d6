"""Mapping a block of hours. Every mode of running goes through here, so all of them agree."""

import errno
import traceback
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self

import pandas as pd
from threadpoolctl import threadpool_limits

from geocal.errors import GeocalError, InputError, NothingToMap
from geocal.feeds import Stopped
from geocal.mapping.grid import Grid
from geocal.mapping.hour import inputs_digest, map_hour
from geocal.mapping.method import Method
from geocal.mapping.summary import Counts, HeldOutScores, Summary
from geocal.publish import OutputFolder
from geocal.publish.writer import Writer
from geocal.runner.statistics import StatisticsCache
from geocal.sources.dataset import Dataset
from geocal.storage import write_text
from geocal.times import HOUR, iso

# After one of these no other hour could be written either.
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EROFS)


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
        readings = self.dataset.digest(hour, provisional)
        return inputs_digest(readings, self.dataset.provenance, self.grid, self.method)

    def split(self, size: int) -> Iterator[Self]:
        """Blocks of `size` hours, each with its own history window."""
        for first in range(0, len(self.hours), size):
            some = self.hours[first : first + size]
            yield replace(self, hours=some, dataset=self.dataset.part(some[0], some[-1]))


def map_block(block: Block, provisional: bool = False) -> Iterator[Done]:
    """Map and write each hour. One that goes wrong is reported and does not stop the others."""
    cache, window = block.cache, None
    # Threads change the order of sums, and so the last digits. One thread is the same everywhere.
    with threadpool_limits(1):
        for hour in block.hours:
            if not block.lease.exists():
                raise Stopped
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
                block.writer.write(result)
                done = Done.published(hour, "mapped", result.summary)
            except NothingToMap as gap:
                done = Done(hour, "gap", digest, str(gap))
            except InputError:
                raise
            except Exception as error:
                if isinstance(error, OSError) and error.errno in NO_ROOM:
                    raise
                done = _failure(hour, error, block.writer.folder)
            yield done


def _failure(hour: pd.Timestamp, error: Exception, folder: OutputFolder) -> Done:
    """The error's own words can hold paths, so they stay out of the public reason."""
    kind, trace = type(error).__name__, folder.private / "last-failure.txt"
    with suppress(OSError):
        write_text(trace, f"{iso(hour)}\n{''.join(traceback.format_exception(error))}")
    detail = str(error) if isinstance(error, GeocalError) else f"{kind}: {error}. See {trace}"
    return Done(hour, "failed", reason=f"Mapping failed ({kind}).", detail=detail)

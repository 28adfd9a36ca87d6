"""Mapping a block of hours. Every mode of running goes through here, so all of them agree."""

import errno
import traceback
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import pandas as pd

from geocal.errors import GeocalError, InputError, NothingToMap
from geocal.mapping.grid import Grid
from geocal.mapping.hour import inputs_digest, map_hour, setting_digest
from geocal.mapping.method import Method
from geocal.mapping.summary import Summary
from geocal.progress import Checkpoint
from geocal.publish import OutputFolder
from geocal.publish.writer import Writer
from geocal.runner.outcome import Done
from geocal.runner.statistics import StatisticsCache
from geocal.sources.dataset import Dataset
from geocal.storage import write_text
from geocal.times import HOUR, iso

# After one of these no other hour could be written either.
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EROFS)


@dataclass(frozen=True)
class Block:
    """Some hours, in order, and all that a process needs to map them, given the shared folders.

    `newest` is the run's last hour, whose window's statistics are kept for the next run.
    """

    hours: Sequence[pd.Timestamp]
    dataset: Dataset
    grid: Grid
    method: Method
    writer: Writer
    cache: StatisticsCache
    newest: pd.Timestamp | None = None
    provisional: bool = False

    def digest(self, hour: pd.Timestamp) -> str:
        """What the hour's result would have for its own."""
        return inputs_digest(self.dataset.digest(hour, self.provisional), self._setting)

    def current(self, hour: pd.Timestamp) -> Summary | None:
        """The summary of an hour whose published map is whole and up to date."""
        return self.writer.current(hour, self.digest(hour), self.provisional)

    def part(self, hours: Sequence[pd.Timestamp]) -> Self:
        return replace(self, hours=hours, dataset=self.dataset.part(hours[0], hours[-1]))

    @cached_property
    def _setting(self) -> str:
        return setting_digest(self.dataset.provenance, self.grid, self.method)


def map_block(block: Block, checkpoint: Checkpoint) -> Iterator[Done]:
    """Map and write each hour. One that goes wrong is reported and does not stop the others."""
    cache = block.cache
    previous = None
    for hour in block.hours:
        checkpoint()
        # A block is sent again, whole, when its worker dies.
        if summary := block.current(hour):
            yield Done(hour, "mapped", summary=summary)
            continue
        try:
            window = block.dataset.window(hour, block.provisional)
            if previous != hour - HOUR:
                cache.load(window)
            previous = hour
            result = map_hour(window, block.grid, block.method, cache.hours, block.provisional)
            if hour == block.newest or block.provisional:
                cache.save(window)
            # The run may have ended meanwhile, and another may hold the folder.
            checkpoint()
            block.writer.write(result)
        except NothingToMap as gap:
            yield Done(hour, "gap", block.digest(hour), str(gap))
        except Exception as error:
            yield _failure(hour, error, block.writer.folder)
        else:
            yield Done(hour, "mapped", summary=result.summary)


def _failure(hour: pd.Timestamp, error: Exception, folder: OutputFolder) -> Done:
    """The error's own words can hold paths, so they stay out of the public reason."""
    if isinstance(error, InputError) or (isinstance(error, OSError) and error.errno in NO_ROOM):
        raise error
    kind, trace = type(error).__name__, folder.private / "last-failure.txt"
    with suppress(OSError):
        write_text(trace, f"{iso(hour)}\n{''.join(traceback.format_exception(error))}")
    detail = str(error) if isinstance(error, GeocalError) else f"{kind}: {error}. See {trace}"
    return Done(hour, "failed", reason=f"Mapping failed ({kind}).", detail=detail)

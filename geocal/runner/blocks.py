"""Mapping a block of hours. Every mode of running goes through here, so all of them agree."""

import errno
import traceback
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Self

import pandas as pd
from threadpoolctl import threadpool_limits

from geocal.errors import GeocalError, InputError, NothingToMap
from geocal.feeds import Stopped
from geocal.hour import Mapper
from geocal.pollutants import POLLUTANTS
from geocal.publish import OutputFolder
from geocal.publish.writer import Writer
from geocal.result import HourResult
from geocal.runner.loading import Loader
from geocal.runner.sources import Source
from geocal.settings import Region
from geocal.storage import write_text
from geocal.surface import Grid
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
    counts: dict[str, Any] = field(default_factory=dict)
    held_out: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def published(
        cls, hour: pd.Timestamp, state: Literal["mapped", "unchanged"], summary: dict[str, Any]
    ) -> Self:
        return cls(hour, state, counts=summary["counts"], held_out=summary["scores"]["held_out"])


@dataclass(frozen=True)
class Block:
    """Some hours and all that a process needs to map them, given the shared folders.

    Attributes
    ----------
    hours : dict
        The fingerprint of each hour, in time order.
    window_hours : int
        How many earlier hours of readings an hour depends on.
    lease : Path
        A folder that exists while the run wants this work. Workers stop when it goes.
    """

    hours: dict[pd.Timestamp, str]
    window_hours: int
    sources: list[Source]
    region: Region
    timezone: str | None
    grid: Grid
    writer: Writer
    lease: Path
    cache: Path | None

    def split(self, size: int) -> Iterator[Self]:
        """Blocks of `size` hours, each with its own history window."""
        hours = list(self.hours)
        for first in range(0, len(hours), size):
            some = hours[first : first + size]
            start, end = some[0] - self.window_hours * HOUR, some[-1] + HOUR
            sources = [source.during(start, end) for source in self.sources]
            yield replace(self, hours={hour: self.hours[hour] for hour in some}, sources=sources)


def map_block(block: Block, provisional: bool = False) -> Iterator[Done]:
    """Map and write each hour. One that goes wrong is reported and does not stop the others."""
    region, folder = block.region, block.writer.folder
    pollutant = POLLUTANTS[region.pollutant]
    loader = Loader(block.sources, pollutant, block.timezone, block.cache)
    mapper = Mapper(loader, block.grid, region.method, pollutant, restricted(block.sources))
    make = mapper.map_provisional if provisional else mapper.map
    # Threads change the order of sums, and so the last digits. One thread is the same everywhere.
    with threadpool_limits(1):
        for hour, fingerprint in block.hours.items():
            if not block.lease.exists():
                raise Stopped
            # A block is sent again, whole, when its worker dies.
            if summary := block.writer.current(hour, fingerprint, provisional):
                yield Done.published(hour, "mapped", summary)
                continue
            try:
                result = described(make(hour), block.sources, loader.snapshots(hour), fingerprint)
                block.writer.write(result, provisional)
                done = Done.published(hour, "mapped", result.summary)
            except NothingToMap as gap:
                done = Done(hour, "gap", fingerprint, str(gap))
            except InputError:
                raise
            except Exception as error:
                if isinstance(error, OSError) and error.errno in NO_ROOM:
                    raise
                done = _failure(hour, error, folder)
            yield done


def restricted(sources: list[Source]) -> list[str]:
    return [source.name for source in sources if not source.provenance().terms.publish_sensors]


def described(
    result: HourResult,
    sources: list[Source],
    snapshots: dict[str, pd.Timestamp],
    fingerprint: str,
) -> HourResult:
    notes = [
        f"The readings of {name} are one snapshot, made at {iso(made_at)}, not a mean of this hour."
        for name, made_at in snapshots.items()
    ]
    notes += [f"In all of {source.name}: {note}" for source in sources for note in source.notes]
    added: dict[str, Any] = {
        "notes": [*result.summary["notes"], *notes],
        "sources": [source.provenance().entry() for source in sources],
        "fingerprint": fingerprint,
    }
    if snapshots:
        added["snapshots"] = {name: iso(made_at) for name, made_at in snapshots.items()}
    return replace(
        result, summary=result.summary | added, sources=tuple(s.provenance() for s in sources)
    )


def _failure(hour: pd.Timestamp, error: Exception, folder: OutputFolder) -> Done:
    """The error's own words can hold paths, so they stay out of the public reason."""
    kind, trace = type(error).__name__, folder.private / "last-failure.txt"
    with suppress(OSError):
        write_text(trace, f"{iso(hour)}\n{''.join(traceback.format_exception(error))}")
    detail = str(error) if isinstance(error, GeocalError) else f"{kind}: {error}. See {trace}"
    return Done(hour, "failed", reason=f"Mapping failed ({kind}).", detail=detail)

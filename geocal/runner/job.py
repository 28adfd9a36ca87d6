"""What backfills and live runs share: a region, its folder, and the means to do the work."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import pandas as pd

from geocal.errors import GeocalError, InputError
from geocal.feeds import Clock
from geocal.grids.layers import drop_fields_before
from geocal.mapping.grid import Grid
from geocal.progress import Track, untracked
from geocal.publish import OutputFolder, ownership
from geocal.publish.opening import make_private, opened
from geocal.runner.blocks import NO_ROOM
from geocal.runner.outcome import Outcome, public_problem
from geocal.runner.status import write_status
from geocal.runner.workers import check_workers
from geocal.settings import Region
from geocal.sources.inputs import Inputs, ReadFiles, hours_in
from geocal.sources.polling import CACHE, Poller
from geocal.sources.snapshots import hour_of
from geocal.sources.source import Source
from geocal.times import DAY, within


@dataclass(frozen=True)
class Job:
    """Making one refuses whatever is known to fail, and writes nothing.

    Attributes
    ----------
    workers, scheduler
        How many local processes map hours, or the address of a Dask scheduler. With None for
        both, a second process helps this one through a long backfill.
    clock : Clock
        Stopping it ends the work with `Stopped`, within one hour's worth.
    track : callable
        Wraps the hours to be mapped, to show progress.

    """

    inputs: Inputs
    folder: OutputFolder
    workers: int | None = 1
    scheduler: str | None = None
    clock: Clock = field(default_factory=Clock)
    track: Track = untracked

    def __post_init__(self) -> None:
        check_workers(1 if self.workers is None else self.workers, self.scheduler)
        ownership.check_folder(self.folder, self.region)
        if self.inputs.grid:
            ownership.check_place(self.folder, self.inputs.grid)

    @property
    def region(self) -> Region:
        return self.inputs.region

    @property
    def feed_cache(self) -> Path:
        """A site has one, since its pollutants share each service's limits and budget."""
        return (self.folder.site or self.folder).private / CACHE

    def send_alerts(self) -> dict[str, Any] | None:
        """Send what the newest map calls for, and say how that went. None without alerts."""
        if not self.region.alerts:
            return None
        from geocal.alerts import send_alerts

        return send_alerts(self.folder, self.region, self.clock.now())

    def until_now(self, end: pd.Timestamp | None = None) -> pd.Timestamp:
        """`end`, but no later than the start of the current hour."""
        current = hour_of(self.clock.now(), self.inputs.timezone)
        return min(end or current, current)

    def with_polled(self, pollers: Sequence[Poller]) -> Self:
        """With what the latest polls have told of its feeds."""
        polled = {each.source.name: each.sources.get(self.inputs.pollutant) for each in pollers}
        sources = [polled.get(source.name) or source for source in self.inputs.sources]
        return replace(self, inputs=replace(self.inputs, sources=sources))

    def make_private(self) -> None:
        """Make ready for a poll. A folder that has joined a site brings what it had spent."""
        if not self.folder.private.exists():
            # Polled readings are never deleted, so bad grids must be refused before there are any.
            replace(self.inputs, archive=None).layers(None, [self.until_now()])
        make_private(self.folder)
        if (own := self.folder.private / CACHE).is_dir() and not self.feed_cache.exists():
            self.feed_cache.parent.mkdir(exist_ok=True)
            own.rename(self.feed_cache)

    @contextmanager
    def open(self, wait_s: float) -> Iterator[Path]:
        """Hold the folder, and yield a scratch folder. A failure is noted in `status.json`."""
        checkpoint = self.clock.check_and_poll
        with (
            self.explaining_full_disks(),
            opened(self.folder, self.region, wait_s, checkpoint) as scratch,
        ):
            try:
                yield scratch
            except InputError:
                raise
            except (GeocalError, OSError) as error:
                now = self.clock.now()
                with suppress(OSError):
                    sources = [source.from_archive(now, now) for source in self.inputs.sources]
                    stopped = Outcome(problem=public_problem(error))
                    write_status(self.folder, stopped, sources, now)
                raise

    @contextmanager
    def explaining_full_disks(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno not in NO_ROOM:
                raise
            raise GeocalError(
                f"{os.strerror(error.errno)}: cannot write to {self.folder.public} or "
                f"{self.folder.private}. The maps so far are whole, and the next run carries on."
            ) from error

    def read_files(
        self,
        sources: list[Source],
        start: pd.Timestamp | None,
        end: pd.Timestamp | None,
        scratch: Path,
    ) -> ReadFiles:
        """Some sources' files, ready to be archived, unless they do not fit the folder."""
        files = self.inputs.read_files(sources, start, end, self.folder.area(), scratch, self.clock)
        if not self.region.has_feeds:
            if self.folder.has_hours() and all(each.is_elsewhere() for each in files.ingests):
                raise ownership.another_place(self.folder)
            shared = set.intersection(*(hours_in(files.ingests, each.role) for each in sources))
            self.check_grid(files.grid, {hour for hour in shared if within(hour, start, end)})
        return files

    def check_grid(self, grid: Grid, redone: set[pd.Timestamp]) -> None:
        ownership.check_grid(self.folder, grid, redone, is_inferred=self.inputs.grid is None)

    def trusted_time(self) -> pd.Timestamp:
        """What retention counts back from, so that a clock which jumps ahead deletes nothing.

        It is no later than the newest polled reading or, with no feed, than the previous run.
        """
        archives = (s.archive for s in self.inputs.sources if s.archive and s.is_feed)
        polled = max((archive.record().get("newest", "") for archive in archives), default="")
        witnessed = polled or self.folder.status().get("updated_at")
        return min(self.clock.now(), pd.Timestamp(witnessed)) if witnessed else self.clock.now()

    def drop_readings(self, sources: Sequence[Source]) -> None:
        """Delete what the operator does not keep, except the days that `sources` are using."""
        if days := self.region.operation.keep_readings_days:
            before = self.trusted_time() - days * DAY
            if self.region.background and self.inputs.grid_archive:
                in_use = [key.hour for source in sources for key in source.partitions]
                oldest = min([before, *in_use])
                drop_fields_before(self.inputs.grid_archive, oldest)
            for source in sources:
                assert source.archive is not None
                source.archive.drop_before(before, source.partitions)

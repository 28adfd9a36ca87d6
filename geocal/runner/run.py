"""One run over an output folder: fetch, map what is due, publish, and say how it went."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from uuid import uuid4

import pandas as pd

from geocal import __version__
from geocal.errors import GeocalError, InputError
from geocal.feeds import Clock, Stopped
from geocal.publish import OutputFolder, ownership, retention
from geocal.publish.site import refresh, remove_provisional
from geocal.publish.stored import summary_if_any
from geocal.publish.writer import Writer, make_private, opened
from geocal.runner.archive import within
from geocal.runner.blocks import NO_ROOM, Block, Done, map_block
from geocal.runner.inputs import Inputs
from geocal.runner.intake import Intake, clock_of
from geocal.runner.loading import drop_cached_means
from geocal.runner.outcome import GapBook, Outcome, write_status
from geocal.runner.polling import PollingClock, pollers_of
from geocal.runner.schedule import (
    FOLLOWED,
    Fingerprints,
    check_span,
    held_hours,
    hours_between,
    mappable_hours,
    with_gaps,
)
from geocal.runner.snapshots import hour_of
from geocal.runner.sources import ROLES, Source
from geocal.runner.workers import check_workers, map_hours
from geocal.storage import LOCK_WAIT_S
from geocal.times import HOUR, iso

log = logging.getLogger(__name__)

Track = Callable[[Sequence[pd.Timestamp]], Iterable[pd.Timestamp]]

DAY = 24 * HOUR
# The longest pause of a watch, and how long it waits for a folder that another run holds.
TICK = pd.Timedelta(minutes=5)
WATCH_WAIT_S = 5


@dataclass
class Run:
    """Maps a region's hours into a folder.

    Attributes
    ----------
    start, end : Timestamp or None
        The hours to map; `end` is left out. With neither: all that the files hold or, with
        feeds, those that are due.
    from_archive : bool
        Read neither files nor feeds, only the archive.
    workers, scheduler
        How many local processes map hours, or the address of a Dask scheduler.
    clock : Clock
        Stopping it ends the run with `Stopped`, within one hour's work.
    track : callable
        Wraps the hours to be mapped, to show progress.
    """

    inputs: Inputs
    folder: OutputFolder
    start: pd.Timestamp | None = None
    end: pd.Timestamp | None = None
    from_archive: bool = False
    workers: int = 1
    scheduler: str | None = None
    clock: Clock = field(default_factory=Clock)
    track: Track = iter

    def __post_init__(self) -> None:
        self._region, self._sources = self.inputs.region, self.inputs.sources
        self._open_ended = self.start is None and self.end is None and not self.from_archive
        self._live = self._open_ended and self._region.has_feeds
        self._means = self.folder.private / "cache/means"
        check_span(self.start, self.end, self.inputs.timezone)
        check_workers(self.workers, self.scheduler)
        ownership.check_folder(self.folder, self._region)
        if self._region.boundary is not None:
            ownership.check_place(self.folder, self.inputs.grid)
        fetching = self._region.has_feeds and not self.from_archive
        if fetching and self.end and not self.start:
            raise InputError("A backfill from feeds needs --start as well as --end.")
        cache = self.folder.private / "cache/feeds"
        self.clock = clock = PollingClock(self.clock)
        self._pollers = pollers_of(self.inputs, cache, clock) if fetching else []
        if self._live:
            clock.pollers = [poller for poller in self._pollers if poller.live.feed.snapshot]

    def once(self, wait_s: float = LOCK_WAIT_S) -> Outcome:
        """Do what is due. If another run holds the folder, wait up to `wait_s` for it."""
        try:
            return self._once(wait_s)
        except OSError as error:
            if error.errno not in NO_ROOM:
                raise
            raise GeocalError(
                f"{_cause(error)}: cannot write to {self.folder.public} or {self.folder.private}. "
                "The maps so far are whole, and the next run carries on."
            ) from error

    def _once(self, wait_s: float) -> Outcome:
        if self._pollers:
            make_private(self.folder)
        self._fetch()
        outcome = Outcome()
        with opened(self.folder, self._region, wait_s, self.clock.check) as scratch:
            now, gaps = self.clock.now(), GapBook(self.folder)
            try:
                hours = self._gather(now, scratch)
                self._publish(hours, now, scratch, gaps, outcome)
            except InputError:
                raise
            except (GeocalError, OSError) as error:
                outcome.problem = f"The run stopped: {_cause(error)}."
                with suppress(OSError):
                    write_status(self.folder, outcome, self._sources, gaps.recent(), now)
                raise
            outcome.problem = self._problem(outcome, now)
            write_status(self.folder, outcome, self._sources, gaps.recent(), now)
        return outcome

    def watch(self) -> Iterator[Outcome]:
        """Do what is due, again and again, until the clock is stopped.

        Only a fault in the input at the very start ends it. Any later one is logged and outlived.
        """
        tick, started = min([TICK, *(poller.interval for poller in self._pollers)]), False
        with suppress(Stopped):
            while True:
                try:
                    yield self.once(WATCH_WAIT_S)
                except Exception as error:
                    if isinstance(error, InputError) and not started:
                        raise
                    known = isinstance(error, GeocalError | OSError)
                    log.error("%s", error if known else repr(error))
                started, now = True, self.clock.now()
                # Rounded up, since waking a moment early would repeat the pass.
                self.clock.sleep((now.floor(tick) + tick - now).ceil("s").total_seconds())

    def _fetch(self) -> None:
        now = self.clock.now()
        # Deleting comes first: on a full disk it is what lets the rest go on.
        if self._live and (days := self._region.operation.keep_readings_days):
            needed = now - FOLLOWED - self.inputs.longest_window
            for poller in self._pollers:
                poller.drop_before(min(now - days * DAY, needed))
        for poller in self._pollers:
            if self.start is None:
                poller.poll()
            else:
                first, end = self.start - self.inputs.window_hours * HOUR, min(self.end or now, now)
                poller.backfill(hours_between(first, end, self.inputs.timezone))

    def _gather(self, now: pd.Timestamp, scratch: Path) -> list[pd.Timestamp]:
        """Find what each source holds, and give the hours that this run answers for."""
        inputs, start, end = self.inputs, self.start, self.end
        inputs.keep_to(self.folder.area())
        if self._pollers:
            current = hour_of(now, inputs.timezone)
            start, end = start or current - FOLLOWED, min(end or current, current)
        files = [s for s in self._sources if not (s.is_feed or self.from_archive)]
        read = self._read_files(files, start, scratch)
        for source in self._sources:
            if source.name not in read:
                source.recall(start and start - inputs.longest_window, self.end)
        if inputs.timezone is None:
            stations = sorted(held_hours(self._sources, "stations"))
            inputs.timezone = clock_of(pd.Series(pd.to_datetime(stations, utc=True)))
        check_span(self.start, self.end, inputs.timezone)

        if self._live and start:
            # The hours before the first sensor reading were never this job's to map.
            since = pd.Timestamp(
                (self.folder.status() and self.folder.recall().get("since")) or end
            )
            since = min([since, *held_hours(self._sources, "sensors")])
            self._since = since
            start = max(start, since)
        hours = with_gaps(mappable_hours(self._sources), start, end, inputs.timezone)
        if self._open_ended and (days := self._region.operation.keep_maps_days):
            hours = [hour for hour in hours if hour >= now - days * DAY]
        return hours

    def _read_files(
        self, files: list[Source], start: pd.Timestamp | None, scratch: Path
    ) -> set[str]:
        """Archive the file sources, and give the names of those that could be read."""
        inputs, days = self.inputs, self._region.operation.keep_readings_days
        if self._live:
            # Beside live feeds, files that cannot be read are just one more dead source.
            for source in files:
                try:
                    inputs.read_files([source], start, self.end, scratch, self.clock)
                except InputError as error:
                    log.warning("%s: %s", source.name, error)
                    source.error = "The files could not be read. See the log."
        elif files:
            first_time = not inputs.span
            inputs.read_files(files, start, self.end, scratch, self.clock, self._vet)
            if first_time:
                inputs.warn_of_shift()
        read = [source for source in files if not source.error]
        if self._open_ended and days:
            for source in read:
                source.drop_readings(self.clock.now() - days * DAY)
        return {source.name for source in read}

    def _vet(self, intakes: list[Intake]) -> None:
        if self.folder.has_hours() and all(intake.is_elsewhere() for intake in intakes):
            raise ownership.another_place(self.folder)
        if not self._region.has_feeds:
            held = [{h for i in intakes if i.source.role == r for h in i.hours} for r in ROLES]
            self._check_grid({h for h in held[0] & held[1] if within(h, self.start, self.end)})

    def _check_grid(self, hours: set[pd.Timestamp]) -> None:
        if not self.inputs._bounded:
            ownership.check_inferred_grid(self.folder, self.inputs.grid)
        ownership.check_grid(self.folder, self.inputs.grid, hours)

    def _publish(
        self,
        hours: list[pd.Timestamp],
        now: pd.Timestamp,
        scratch: Path,
        gaps: GapBook,
        outcome: Outcome,
    ) -> None:
        inputs, region, folder = self.inputs, self._region, self.folder
        sensors, stations = (held_hours(self._sources, role) for role in ROLES)
        self._check_grid(sensors & stations & set(hours))
        if self._open_ended and (days := region.operation.keep_maps_days):
            retention.drop_maps(folder, now - days * DAY)
        for source in self._sources:
            source.terms = None
        given = [source.provenance() for source in self._sources]
        writer = Writer.prepare(folder, region, inputs.grid, given, self.clock.check)
        for source, ruled in zip(self._sources, writer.policy.restrict(given), strict=True):
            source.terms = ruled.terms
        if self._live:
            folder.remember(since=iso(self._since))
        mappable = mappable_hours(self._sources)
        patience = now - (1 + region.operation.wait_hours) * HOUR
        outcome.waiting = [h for h in hours if patience < h <= now and h not in stations]

        def record(done: Done) -> None:
            if done.reason and folder.hour(done.hour).is_dir():
                kept = " The map from an earlier run is kept."
                done = replace(done, reason=done.reason.removesuffix(kept) + kept)
            gaps.enter(done)
            outcome.add(done)

        fingerprints, due = self._fingerprints(inputs.window_hours), {}
        for hour in sorted(set(hours) - set(outcome.waiting)):
            fingerprint = fingerprints(hour)
            if hour not in mappable:
                lacking = "station" if hour in sensors else "sensor or station"
                record(Done(hour, "gap", reason=f"No {lacking} readings."))
            elif summary := writer.current(hour, fingerprint, False):
                record(Done.published(hour, "unchanged", summary))
            elif done := gaps.known(hour, fingerprint):
                record(done)
            else:
                due[hour] = fingerprint

        lease = scratch / uuid4().hex
        lease.mkdir()
        cache = self._means if self._live else None
        block = Block(
            due,
            inputs.window_hours,
            self._sources,
            region,
            inputs.timezone,
            inputs.grid,
            writer,
            lease,
            cache,
        )
        try:
            with closing(map_hours(block, self.workers, self.scheduler, self.clock)) as finished:
                # The bar comes first, so that it is drawn while the first hour is under way.
                for _, done in zip(self.track(list(due)), finished, strict=True):
                    record(done)
        except Stopped:
            gaps.save()
            if not self.scheduler:  # whose workers may still be writing an hour
                refresh(folder, region)
            raise
        gaps.save()
        outcome.mapped.sort()
        if self._open_ended:
            self._map_provisional(block, now, outcome)
        refresh(folder, region, verified=outcome.unchanged)
        if shown := summary_if_any(folder.public / "now"):
            outcome.provisional = pd.Timestamp(shown["start"])
        if self._live:
            drop_cached_means(self._means, now - FOLLOWED - inputs.longest_window)

    def _map_provisional(self, block: Block, now: pd.Timestamp, outcome: Outcome) -> None:
        """Map the newest hour that has sensors but no stations yet into `now/`."""
        load = self.inputs.loader(block.cache)
        unmapped = {*outcome.waiting, hour_of(now, block.timezone)}
        newest = max([*outcome.mapped, *outcome.unchanged], default=None)
        for hour in sorted(unmapped & held_hours(self._sources, "sensors"), reverse=True):
            if newest and hour <= newest:
                break
            # In an hour's first minutes few sensors have reported in it.
            if 2 * len(load(hour).sensors) < len(load(hour - HOUR).sensors):
                continue
            fingerprint = self._fingerprints(self.inputs.longest_window // HOUR)(hour)
            if block.writer.current(hour, fingerprint, True):
                return
            [done] = map_block(replace(block, hours={hour: fingerprint}), provisional=True)
            if done.state == "mapped":
                return
            if done.state == "failed":
                log.warning("The provisional map failed. %s", done.detail)
        remove_provisional(self.folder)

    def _fingerprints(self, window_hours: int) -> Fingerprints:
        area = self.inputs.grid.area
        settings = (
            __version__,
            self._region.model_dump_json(include={"method", "resolution", "pollutant"}),
            (area.crs, area.boundary.wkb),
            self.inputs.loader().recipe,
            [source.provenance().entry() for source in self._sources],
        )
        return Fingerprints(settings, self._sources, window_hours)

    def _problem(self, outcome: Outcome, now: pd.Timestamp) -> str | None:
        if outcome.failed:
            return f"Mapping failed for {len(outcome.failed)} of the hours."
        newest = max([*outcome.mapped, *outcome.unchanged], default=None)
        if newest is None:
            if outcome.gaps:
                reason = outcome.gaps[max(outcome.gaps)]
            elif outcome.waiting:
                reason = "The stations have not reported yet."
            else:
                reason = "No hour that is due has readings."
                if self._live or self._region.operation.keep_maps_days:
                    reason += " Hours older than a run follows or keeps need --start."
            if span := self.inputs.span:
                reason += f" The files run from {iso(min(span))} to {iso(max(span))}."
            return f"Nothing could be mapped. {reason}"
        if not self._live:
            return None
        # Times label the start of an hour, and its age counts from its end.
        fresh = now - (1 + self._region.map.stale_after_hours) * HOUR
        if newest < fresh:
            return f"Everything is stale. The last good hour is {iso(newest)}."
        for role in ROLES:
            sources = [source for source in self._sources if source.role == role]
            alive = any(not s.error and s.newest and s.newest >= fresh for s in sources)
            if not (alive or outcome.mapped):
                return f"Every source of {role} is failing or stale, and nothing new was mapped."
        return None


def _cause(error: Exception) -> str:
    """The system's own words. A library's can be obscure, or hold paths that are not public."""
    return os.strerror(error.errno) if isinstance(error, OSError) and error.errno else "see its log"

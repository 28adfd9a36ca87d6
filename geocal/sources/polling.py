"""From feeds into the archive."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import pandas as pd

from geocal.area import transformer
from geocal.errors import GeocalError, InputError
from geocal.feeds import Batch, Clock, LiveFeed
from geocal.provenance import ROLES, Sighting
from geocal.settings import FeedSource
from geocal.sources.archive import KEY_COLUMNS, Archive, PartitionKey, partition
from geocal.sources.inputs import Inputs
from geocal.sources.snapshots import add_keys, deduplicate
from geocal.sources.source import Source, note_devices
from geocal.storage import LOCK_WAIT_S, Busy, locked, staging
from geocal.times import HOUR, iso, latest_credible
from geocal.words import counted

log = logging.getLogger(__name__)

# How far back a live run looks for late, revised and missed hours.
FOLLOWED = pd.Timedelta(days=7)
# A job that cron starts a few seconds early must not skip its poll.
EARLY = pd.Timedelta(seconds=50)
# A poll that is this late is made in the middle of other work.
LATE = pd.Timedelta(seconds=5)
# The hours that a service may still revise are read again about this many times.
REVIEWS = 6
# After a longer silence than this, the hours that were missed are asked for.
SILENCE = 1.5 * HOUR


class Poller:
    """Keeps one feed's archive up to date. A failure is recorded, and never raised."""

    def __init__(self, source: Source, inputs: Inputs, cache: Path | None, clock: Clock) -> None:
        assert isinstance(source.settings, FeedSource) and inputs.grid is not None
        self.source, self.timezone, self.clock = source, inputs.timezone, clock
        self._error: str | None = None
        self._devices: dict[str, Sighting] = {}
        area = inputs.grid.area
        around = area.surroundings(inputs.region.method.reach_m).bounds
        box = transformer(area.metric_crs, "EPSG:4326").transform_bounds(*around)
        self.live = LiveFeed(source.settings, box, inputs.pollutant, cache, clock)
        minutes = source.settings.poll_minutes
        self.interval = pd.Timedelta(minutes=minutes) if minutes else self.live.feed.poll_interval
        self.due_at: pd.Timestamp | None = clock.now() + LATE

    @property
    def archive(self) -> Archive:
        assert self.source.archive is not None
        return self.source.archive

    def polled_source(self) -> Source:
        """The source, with the devices that polls have seen and the last poll's error."""
        return replace(self.source, error=self._error, devices=dict(self._devices))

    def poll(self, wait_s: float = LOCK_WAIT_S) -> None:
        """Fetch the latest readings if they are due, then any that were missed or revised."""
        self.due_at = None  # until it is over, so that the poll's own waits do not start another
        try:
            with self._holding(wait_s):
                self._poll()
        finally:
            # Counted from its end, so that a service that hangs leaves time for other work.
            self.due_at = self.clock.now() + self.interval + LATE

    def backfill(self, hours: pd.DatetimeIndex) -> None:
        """Fetch the history of some hours. What is slow or paid for is fetched only once."""
        feed, archive, name = self.live.feed, self.archive, self.source.name
        if feed.history is None:
            return
        fetched = archive.record().get("fetched", [])
        wanted = [not (feed.costly_history and self._has(hour, fetched)) for hour in hours]
        runs = groupby(zip(hours, wanted, strict=True), lambda pair: pair[1])
        spans = [[hour for hour, _ in run] for is_wanted, run in runs if is_wanted]
        with self._attempt():
            for start, end in ((span[0], span[-1] + HOUR) for span in spans):
                for batch in self.live.history(start, end):
                    with self._holding():
                        self._store(batch)
                    log.info("%s: fetched %s more readings.", name, f"{len(batch.readings):,}")
                if feed.costly_history:
                    final = min(end, self.clock.now() - feed.revised_for - HOUR)
                    fetched.append([iso(start), iso(final)])
                    with self._holding():
                        archive.update_record(fetched=fetched)

    def drop_before(self, time: pd.Timestamp) -> None:
        with locked(self.archive.root, checkpoint=self.clock.check_and_poll):
            self.archive.drop_before(time)

    def _poll(self) -> None:
        archive = self.archive
        record, now = archive.record(), self.clock.now()
        polled, reviewed, complete = (
            pd.Timestamp(record.get(key)) for key in ("polled", "reviewed", "complete")
        )
        self._error = None
        # Comparisons with NaT are false, so whatever has never been done is due.
        if polled <= now < polled + self.interval - EARLY:
            return
        with self._attempt():
            self._store(self.live.latest())
            archive.update_record(polled=iso(now))
            self._catch_up(reviewed, complete, now)
            archive.update_record(complete=iso(now))

    def _catch_up(self, reviewed: pd.Timestamp, complete: pd.Timestamp, now: pd.Timestamp) -> None:
        feed = self.live.feed
        if feed.history is None or feed.costly_history:
            return
        missed = now - complete > SILENCE
        pause = max(feed.revised_for / REVIEWS, HOUR) - EARLY
        if missed or (feed.revised_for and not reviewed <= now < reviewed + pause):
            since = (complete if missed else now) - feed.revised_for - 2 * HOUR
            for batch in self.live.history(max(since, now - FOLLOWED), now):
                self._store(batch)
            self.archive.update_record(reviewed=iso(now))

    def _has(self, hour: pd.Timestamp, fetched: list[list[str]]) -> bool:
        part = self.archive.get(PartitionKey(hour))
        done = any(start <= iso(hour) and iso(hour + HOUR) <= end for start, end in fetched)
        return bool(part and (part.polled or done))

    @contextmanager
    def _holding(self, wait_s: float = LOCK_WAIT_S) -> Iterator[None]:
        """Each feed has a lock of its own, so that a long backfill never costs a poll."""
        root = self.archive.root
        with locked(root, wait_s, self.clock.check_and_poll), staging(root):
            yield

    @contextmanager
    def _attempt(self) -> Iterator[None]:
        try:
            yield
        except (Busy, OSError):
            raise  # trouble on this machine, not at the service
        except Exception as error:
            # Only geocal's own messages are known to hold no key.
            known = isinstance(error, GeocalError)
            self._error = str(error) if known else f"Reading failed ({type(error).__name__})."
            log.warning("%s: %s", self.source.name, self._error)

    def _store(self, batch: Batch) -> None:
        archive = self.archive
        limit = latest_credible(self.clock.now())
        readings = batch.readings[batch.readings["time"] <= limit]
        if future := len(batch.readings) - len(readings):
            log.warning(
                "%s: left out %s dated in the future.", self.source.name, counted(future, "row")
            )
        if readings.empty:
            return
        note_devices(self._devices, readings)
        rows = add_keys(readings, self.timezone, batch.made_at)
        # Most of what a service is asked for again has not changed.
        lacking = {key for key, new in partition(rows).items() if archive.get(key) != new}
        for key, arrived in rows.groupby(KEY_COLUMNS):
            if key in lacking:
                both = filter(len, [archive.rows(PartitionKey(*key)), arrived])
                archive.write(partition(deduplicate(pd.concat(both, ignore_index=True))))
        newest = min(readings["time"].max(), self.clock.now())
        archive.note([batch.feed.name], batch.credits, iso(newest), iso(limit))


class PollingClock(Clock):
    """A clock that polls snapshot feeds when they are due, whatever else is being waited for.

    A snapshot that is missed cannot be had again. Everything slow calls `check_and_poll`: another
    feed's rate limit or silence, a folder's lock, and the mapping of many hours.
    """

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.pollers: list[Poller] = []

    def now(self) -> pd.Timestamp:
        return self._clock.now()

    def sleep(self, seconds: float) -> None:
        end = self.now() + pd.Timedelta(seconds=seconds)
        while (due := min((p.due_at for p in self.pollers if p.due_at), default=end)) < end:
            self._clock.sleep(max((due - self.now()).ceil("ms").total_seconds(), 0))
            self.check_and_poll()
        self._clock.sleep(max((end - self.now()).total_seconds(), 0))

    def stop(self) -> None:
        self._clock.stop()

    def check(self) -> None:
        self._clock.check()

    def check_and_poll(self) -> None:
        self.check()
        for poller in self.pollers:
            if poller.due_at and poller.due_at <= self.now():
                try:
                    poller.poll(wait_s=0)
                except Busy:
                    pass  # another run is polling it
                except (GeocalError, OSError) as error:
                    log.warning("%s: %s", poller.source.name, error)


def pollers_of(inputs: Inputs, cache: Path, clock: Clock) -> list[Poller]:
    """A poller for each feed, snapshots first. A missing key must not leave a role with none."""
    feeds = (source for source in inputs.sources if source.is_feed)
    pollers = [Poller(source, inputs, cache, clock) for source in feeds]
    for role in ROLES:
        keyless = []
        for poller in (poller for poller in pollers if poller.source.role == role):
            try:
                poller.live.check_key()
            except InputError as error:
                keyless.append(error)
        if len(keyless) == len(getattr(inputs.region, role)):
            raise keyless[0]
    return sorted(pollers, key=lambda poller: not poller.live.feed.snapshot)

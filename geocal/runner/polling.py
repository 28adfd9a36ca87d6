"""From feeds into the archive."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path

import pandas as pd

from geocal.area import transformer
from geocal.errors import InputError
from geocal.feeds import Batch, Clock, FeedError, LiveFeed
from geocal.publish.atomic import staging
from geocal.runner.archive import FILING, Slot
from geocal.runner.claims import locked
from geocal.runner.inputs import Inputs
from geocal.runner.retention import drop_readings
from geocal.runner.schedule import FOLLOWED
from geocal.runner.snapshots import filed, settled
from geocal.runner.sources import ROLES, Source
from geocal.settings import FeedSource
from geocal.times import HOUR, iso

log = logging.getLogger(__name__)

# A job that cron starts a few seconds early must not skip its poll.
EARLY = pd.Timedelta(seconds=50)
# The hours that a service may still revise are read again about this many times.
REVIEWS = 6
# After a longer silence than this, the hours that were missed are asked for.
SILENCE = 1.5 * HOUR


class Poller:
    """Keeps one feed's archive up to date. A failure is recorded, and never raised."""

    def __init__(self, source: Source, inputs: Inputs, cache: Path | None, clock: Clock) -> None:
        assert isinstance(source.settings, FeedSource)
        self.source, self.timezone, self.clock = source, inputs.timezone, clock
        area = inputs.grid.area
        around = area.surroundings(inputs.region.method.reach_m).bounds
        box = transformer(area.metric_crs, "EPSG:4326").transform_bounds(*around)
        self.live = LiveFeed(source.settings, box, inputs.pollutant, cache, clock)
        minutes = source.settings.poll_minutes
        self.interval = pd.Timedelta(minutes=minutes) if minutes else self.live.feed.poll_interval

    def poll(self) -> None:
        """Fetch the latest readings if they are due, then any that were missed or revised."""
        feed, archive, now = self.live.feed, self.source.archive, self.clock.now()
        with self._attempt():
            record = archive.record()
            polled, reviewed, complete = (
                pd.Timestamp(record.get(key)) for key in ("polled", "reviewed", "complete")
            )
            # Comparisons with NaT are false, so whatever has never been done is due.
            if not record.get("error") and polled <= now < polled + self.interval - EARLY:
                return
            self._store(self.live.latest())
            archive.update_record(polled=iso(now), error=None)
            if feed.history is None or feed.costly_history:
                return
            missed = now - complete > SILENCE
            pause = max(feed.revised_for / REVIEWS, HOUR) - EARLY
            if missed or (feed.revised_for and not reviewed <= now < reviewed + pause):
                since = (complete if missed else now) - feed.revised_for - 2 * HOUR
                for batch in self.live.history(max(since, now - FOLLOWED), now):
                    self._store(batch)
                archive.update_record(reviewed=iso(now))
            archive.update_record(complete=iso(now))

    def backfill(self, hours: pd.DatetimeIndex) -> None:
        """Fetch the history of some hours. What is slow or paid for is fetched only once."""
        feed, archive = self.live.feed, self.source.archive
        if feed.history is None or hours.empty:
            return
        with self._attempt():
            fetched = archive.record().get("fetched", [])
            wanted = [not (feed.costly_history and self._has(hour, fetched)) for hour in hours]
            for is_wanted, run in groupby(zip(hours, wanted, strict=True), lambda pair: pair[1]):
                span = [hour for hour, _ in run]
                start, end = span[0], span[-1] + HOUR
                if is_wanted:
                    for batch in self.live.history(start, end):
                        self._store(batch)
                    final = min(end, self.clock.now() - feed.revised_for - HOUR)
                    if feed.costly_history:
                        fetched.append([iso(start), iso(final)])
                    archive.update_record(fetched=fetched, error=None)

    def drop_before(self, time: pd.Timestamp) -> None:
        with locked(self.source.archive.root, self.clock):
            drop_readings(self.source, time)

    def _has(self, hour: pd.Timestamp, fetched: list[list[str]]) -> bool:
        part = self.source.archive.part(Slot(hour))
        done = any(start <= iso(hour) and iso(hour + HOUR) <= end for start, end in fetched)
        return bool(part and (part.polled or done))

    @contextmanager
    def _attempt(self) -> Iterator[None]:
        """Each feed has its own lock, so that a long backfill of maps never costs a poll."""
        archive = self.source.archive
        archive.record()  # a newer format stops the run; it is not a fault of the service
        with locked(archive.root, self.clock), staging(archive.root):
            try:
                yield
            except (FeedError, InputError) as error:
                log.warning("%s: %s", self.source.name, error)
                archive.update_record(error=str(error))

    def _store(self, batch: Batch) -> None:
        archive = self.source.archive
        if batch.readings.empty:
            return
        rows = filed(batch.readings, self.timezone, batch.made_at)
        for key, arrived in rows.groupby(FILING):
            slot = Slot(*key)
            held = (
                [archive.read(slot).to_pandas().assign(**slot._asdict())]
                if archive.part(slot)
                else []
            )
            archive.write(settled(pd.concat([*held, arrived], ignore_index=True)))
        record = archive.record()
        newest = iso(min(batch.readings["time"].max(), self.clock.now()))
        archive.update_record(
            feeds=[batch.feed.name],
            credits=sorted({*record.get("credits", []), *batch.credits}),
            newest=max(newest, record.get("newest", "")),
        )


def pollers_of(inputs: Inputs, cache: Path, clock: Clock) -> list[Poller]:
    """A poller for each feed. A missing key is refused if it leaves a role with no source."""
    feeds = (source for source in inputs.sources if isinstance(source.settings, FeedSource))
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
    return pollers

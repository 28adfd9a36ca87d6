"""From feeds into the archive."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import reduce
from itertools import groupby, zip_longest
from pathlib import Path
from typing import Any, cast

import pandas as pd
import platformdirs

from geocal.area import transformer
from geocal.errors import GeocalError, InputError
from geocal.feeds import Batch, Clock, LiveFeed, OverBudget
from geocal.feeds.quotas import Price
from geocal.flags import Flag
from geocal.pollutants import Pollutant
from geocal.publish import OutputFolder
from geocal.settings import FeedSource
from geocal.sources.archive import Archive, PartitionKey, partition
from geocal.sources.inputs import Inputs
from geocal.sources.snapshots import add_keys, deduplicate, hour_of
from geocal.sources.source import Source, with_sightings
from geocal.storage import LOCK_WAIT_S, Busy, locked, staging
from geocal.times import DAY, HOUR, iso, latest_credible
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
# Polls are spaced to use this much of a budget. The rest is for positions and for checks.
BUDGET_SHARE = 0.9
# In the private folder.
CACHE = "cache/feeds"


class Poller:
    """Keeps one feed's archives up to date, one for each pollutant, asking once for them all.

    A service's failure is recorded, and never raised.

    Parameters
    ----------
    cache : Path or None
        The private folder's `CACHE`. None is for a check, which must not write there: it uses
        the user's own cache folder. Each of the two counts the requests noted in the other.
    """

    def __init__(self, source: Source, inputs: Inputs, cache: Path | None, clock: Clock) -> None:
        assert isinstance(source.settings, FeedSource) and inputs.grid is not None
        self.source = source
        # Each pollutant's source, with the devices that polls have seen and the last poll's error.
        self.sources = {inputs.pollutant: source}
        self.timezone = inputs.timezone
        self.clock = clock
        self.due_at: pd.Timestamp | None = clock.now() + LATE
        area = inputs.grid.area
        region = inputs.region
        around = area.surroundings(region.method.reach_m).bounds
        users = platformdirs.user_cache_path("geocal", appauthor=False) / "feeds"
        private = region.out and OutputFolder(region.out, region.private).private / CACHE
        self.live = LiveFeed(
            source.settings,
            transformer(area.metric_crs, "EPSG:4326").transform_bounds(*around),
            inputs.pollutant,
            cache or users,
            clock,
            other_cache=users if cache else private,
            temperature="temperature" in region.method.covariates or bool(source.settings.model),
        )

    @property
    def interval(self) -> pd.Timedelta:
        """Paid polls are spaced out, up to an hour apart, so that their budget lasts all day."""
        price = self._price()
        share = price.expected / max(BUDGET_SHARE * price.budget.limit, 1) if price else 0
        return max(self.live.feed.poll_interval, min((DAY * min(share, 1)).ceil("min"), HOUR))

    def describe_cost(self) -> str | None:
        """What a day of polls costs, or None if they are free. This makes no request."""
        if (price := self._price()) is None:
            return None
        limit = price.budget.limit
        sensors = counted(price.rows, "sensor") if price.rows else "each 100 sensors"
        points = replace(price, rows=price.rows or 100).expected * (DAY / self.interval)
        words = (
            f"A poll every {self.interval.total_seconds() / 60:g} minutes costs about "
            f"{price.budget.in_words(points)} a day for {sensors}. `poll_budget` is {limit:,}"
        )
        if price.rows and points > limit:
            words += f", which pays for only {counted(limit // price.expected, 'poll')}"
        elif self.interval > self.live.feed.poll_interval:
            words += ", and allows no more than that"
        return f"{words}."

    def feeds_by_pollutant(self) -> dict[Pollutant, LiveFeed]:
        """For one poll, backfill or check. They share their replies."""
        return self.live.for_pollutants(list(self.sources))

    def poll(self, wait_s: float = LOCK_WAIT_S) -> None:
        """Fetch the latest readings if they are due, then any that were missed or revised."""
        self.due_at = None  # until it is over, so that the poll's own waits do not start another
        try:
            with self._holding(wait_s):
                now = self.clock.now()
                # Comparisons with NaT are false, so whatever has never been done is due.
                last = (pd.Timestamp(each.record().get("polled")) for each in self._archives())
                due = not all(polled <= now < polled + self.interval - EARLY for polled in last)
                for live in self.feeds_by_pollutant().values():
                    self._update(
                        live, error=None if due else self._archive(live).record().get("error")
                    )
                    if due:
                        self._poll(live, now)
        finally:
            # Counted from its end, so that a service that hangs leaves time for other work.
            self.due_at = self.clock.now() + self.interval + LATE

    def backfill(self, hours: pd.DatetimeIndex) -> None:
        """Fetch the history of some hours. What is slow or paid for is fetched only once.

        Raises
        ------
        OverBudget
            Before buying history that would cost more than is allowed.
        """
        if self.live.feed.history is None:
            return
        for archive in self._archives():
            archive.check_fetched(hours.min())
        runs = [list(run) for has, run in groupby(hours, self._has) if not has]
        # The pollutants take turns, so that a reply is still at hand when the next one needs it.
        fills = (self._fill(live, runs) for live in self.feeds_by_pollutant().values())
        for counts in zip_longest(*fills, fillvalue=0):
            log.info("%s: fetched %s.", self.source.name, counted(sum(counts), "more reading"))

    def drop_before(self, time: pd.Timestamp) -> None:
        for archive in self._archives():
            with locked(archive.root, checkpoint=self.clock.check_and_poll):
                archive.drop_before(time)

    def _archives(self) -> list[Archive]:
        return [source.archive for source in self.sources.values() if source.archive]

    def _archive(self, live: LiveFeed) -> Archive:
        return cast(Archive, self.sources[live.pollutant].archive)

    def _update(self, live: LiveFeed, **facts: Any) -> None:
        self.sources[live.pollutant] = replace(self.sources[live.pollutant], **facts)

    def _price(self) -> Price | None:
        return self.feeds_by_pollutant()[self.live.pollutant].poll_price()

    def _poll(self, live: LiveFeed, now: pd.Timestamp) -> None:
        archive = self._archive(live)
        with self._attempt(live):
            self._store(live, live.latest())
            archive.update_record(polled=iso(now))
            if live.feed.history and not live.feed.costly_history:
                self._catch_up(live, now)
            archive.update_record(complete=iso(now))
        price = live.poll_price()
        if price and price.budget.spent(since=now.timestamp()):
            # A poll that was paid for counts even if it failed.
            archive.update_record(polled=iso(now), error=self.sources[live.pollutant].error)

    def _catch_up(self, live: LiveFeed, now: pd.Timestamp) -> None:
        feed = live.feed
        record = self._archive(live).record()
        reviewed = pd.Timestamp(record.get("reviewed"))
        complete = pd.Timestamp(record.get("complete"))
        missed = now - complete > SILENCE
        pause = max(feed.revised_for / REVIEWS, HOUR) - EARLY
        if missed or (feed.revised_for and not reviewed <= now < reviewed + pause):
            since = (complete if missed else now) - max(feed.revised_for, feed.delay) - 2 * HOUR
            if pd.isna(complete):
                since = min(since, now - DAY)
            for batch in live.history(max(since, now - FOLLOWED), now):
                self._store(live, batch)
            self._archive(live).update_record(reviewed=iso(now))

    def _fill(self, live: LiveFeed, runs: list[list]) -> Iterator[int]:
        """Archive some runs of hours a part at a time, giving the number of readings in each."""
        archive = self._archive(live)
        with self._attempt(live, OverBudget):
            for run in runs:
                end = run[-1] + HOUR
                for batch in live.history(run[0], end, self._held):
                    with self._holding():
                        self._store(live, batch)
                    yield len(batch.readings)
                if live.feed.costly_history:
                    final = min(end, self.clock.now() - live.feed.revised_for - HOUR)
                    with self._holding():
                        fetched = archive.record().get("fetched", [])
                        archive.update_record(fetched=[*fetched, [iso(run[0]), iso(final)]])

    def _has(self, hour: pd.Timestamp) -> bool:
        """Whether an hour of costly history was polled or fetched, for every pollutant."""

        def holds(archive: Archive) -> bool:
            part = archive.get(PartitionKey(hour))
            fetched = archive.record().get("fetched", [])
            done = any(start <= iso(hour) and iso(hour + HOUR) <= end for start, end in fetched)
            return bool(part and (part.polled or done))

        return self.live.feed.costly_history and all(map(holds, self._archives()))

    def _held(self, start: pd.Timestamp, end: pd.Timestamp) -> set[str]:
        """The instruments that every archive has in every hour, from a backfill that broke off."""
        hours = pd.date_range(hour_of(start, self.timezone), end, freq="h", inclusive="left")
        tables = (each.rows(PartitionKey(hour)) for hour in hours for each in self._archives())
        return reduce(set.intersection, (set(rows.get("id", ())) for rows in tables))

    @contextmanager
    def _holding(self, wait_s: float = LOCK_WAIT_S) -> Iterator[None]:
        """The archives have locks of their own, so that a long backfill never costs a poll."""
        with ExitStack() as stack:
            for root in sorted(archive.root for archive in self._archives()):
                stack.enter_context(locked(root, wait_s, self.clock.check_and_poll))
                stack.enter_context(staging(root))
            yield

    @contextmanager
    def _attempt(self, live: LiveFeed, fatal: type[Exception] = Busy) -> Iterator[None]:
        try:
            yield
        except (Busy, OSError, fatal):
            raise  # trouble on this machine, not at the service
        except Exception as error:
            # Only geocal's own messages are known to hold no key.
            known = isinstance(error, GeocalError)
            words = str(error) if known else f"Reading failed ({type(error).__name__})."
            self._update(live, error=words)
            log.warning("%s: %s", self.source.name, words)

    def _store(self, live: LiveFeed, batch: Batch) -> None:
        archive = self._archive(live)
        now = self.clock.now()
        readings = batch.readings[batch.readings["time"] <= latest_credible(now)]
        if future := len(batch.readings) - len(readings):
            log.warning(
                "%s: left out %s dated in the future.", self.source.name, counted(future, "row")
            )
        if readings.empty:
            return
        # A snapshot says who is hidden now, however old a device's last reading is.
        sighted = readings.assign(time=readings["time"].clip(batch.made_at))
        self._update(live, devices=with_sightings(self.sources[live.pollutant].devices, sighted))
        arrived = partition(deduplicate(add_keys(readings, self.timezone, batch.made_at)))
        for key, new in arrived.items():
            # Most hours of a history are new, or have not changed, and need no merging.
            if archive.get(key) not in (None, new):
                both = pd.concat([archive.rows(key), new.keyed(key)], ignore_index=True)
                arrived[key] = partition(deduplicate(both))[key]
        archive.write(arrived)
        measured = readings["time"][readings["flag"] == Flag.OK]
        newest = iso(min(measured.max(), now)) if len(measured) else ""
        archive.note([batch.feed.name], batch.credits, newest, now)


class PollScheduler(Clock):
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


def pollers_of(every: Sequence[Inputs], cache: Path | None, clock: Clock) -> list[Poller]:
    """A poller for each feed, snapshots first.

    `every` holds one region for each of its pollutants. Sources of one name share a poller.
    """
    pollers: dict[str, Poller] = {}
    for inputs in every:
        for source in (source for source in inputs.sources if source.is_feed):
            if source.name not in pollers:
                pollers[source.name] = Poller(source, inputs, cache, clock)
            pollers[source.name].sources[inputs.pollutant] = source
    return sorted(pollers.values(), key=lambda poller: not poller.live.feed.snapshot)


def check_keys(inputs: Inputs, cache: Path, clock: Clock) -> None:
    """Refuse a missing key that would leave no source of sensors, or none of stations."""
    working = {source.name: source.role for source in inputs.sources}
    for poller in pollers_of([inputs], cache, clock):
        try:
            poller.live.checked_key()
        except InputError:
            if working.pop(poller.source.name) not in working.values():
                raise

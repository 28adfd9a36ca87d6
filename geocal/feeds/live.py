"""Fetching from a service."""

import logging
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

import pandas as pd

from geocal.errors import InputError
from geocal.feeds.cache import Cache
from geocal.feeds.clock import Clock
from geocal.feeds.feed import Batch, Box, FeedError, Query, joined
from geocal.feeds.registry import feed_named
from geocal.feeds.replies import expecting_shape
from geocal.feeds.tidy import during
from geocal.pollutants import PM25, Pollutant
from geocal.settings.feeds import FeedSettings

log = logging.getLogger(__name__)

# How far back the latest hourly means are looked for.
RECENT = pd.Timedelta(hours=4)
# History is handed over when there is this much of it, or it has taken this long: seldom enough
# to be cheap to store, and often enough that an interrupted backfill loses little.
PART_ROWS = 200_000
PART_TIME = pd.Timedelta(minutes=1)


class LiveFeed:
    """A feed, set up for one region. It holds no connection between fetches.

    Parameters
    ----------
    settings : FeedSettings
    box : (west, south, east, north)
        Instruments outside it are left out, so include any margin. [degrees]
    pollutant : Pollutant
    cache : Path or None
        A private folder for station lists and for the count of requests against rate limits.
        Sources should share one. Without it these last as long as this object.
    clock : Clock or None
        Tells the time and does the waiting. Stopping it ends a fetch with `Stopped`.

    Raises
    ------
    InputError
        If there is no such feed, or it lacks the pollutant.
    """

    def __init__(
        self,
        settings: FeedSettings,
        box: tuple[float, float, float, float],
        pollutant: Pollutant = PM25,
        cache: Path | None = None,
        clock: Clock | None = None,
    ) -> None:
        self.feed = feed_named(settings.feed, pollutant.name)
        self.settings, self.box, self.pollutant = settings, Box(*box), pollutant
        self.clock = clock or Clock()
        self._cache = Cache(cache, settings.url or self.feed.url, self.clock)

    def check_key(self) -> None:
        """Raise `InputError` if the feed needs a key and the environment has none fit to send."""
        self._key()

    def latest(self) -> Batch:
        """A snapshot of now, or the newest hourly means.

        Raises
        ------
        FeedError
            If the service gives no usable answer.
        InputError
            If the key is missing.
        """
        if self.feed.latest is None:
            return self._recent()
        with self._query() as query:
            return self._inside(self.feed.latest(query))

    def history(self, start: pd.Timestamp, end: pd.Timestamp) -> Iterator[Batch]:
        """The readings with `start` <= time < `end`, in parts of bounded size and no set order.

        A `FeedError` can follow parts that are good: keep them, and ask again for the range.
        """
        if self.feed.history is None:
            raise FeedError(f"{self.feed.title} keeps no history. It can only be polled.")
        start, end = start.tz_convert("UTC"), min(end, self.clock.now()).tz_convert("UTC")
        if start >= end:
            return
        held: list[Batch] = []
        rows, since = 0, self.clock.now()
        try:
            with self._query() as query:
                for batch in self.feed.history(query, start, end):
                    batch = self._inside(
                        replace(batch, readings=during(batch.readings, start, end))
                    )
                    if batch.readings.empty:
                        continue
                    held.append(batch)
                    rows += len(batch.readings)
                    if rows >= PART_ROWS or self.clock.now() - since >= PART_TIME:
                        yield joined(held)
                        held, rows, since = [], 0, self.clock.now()
        except FeedError:
            if held:
                yield joined(held)
            raise
        if held:
            yield joined(held)

    def _recent(self) -> Batch:
        now = self.clock.now()
        batches: list[Batch] = []
        try:
            batches.extend(self.history(now.floor("h") - RECENT, now))
        except FeedError as error:
            if not batches:
                raise
            log.warning("Some readings must wait for the next poll. %s", error)
        if not batches:
            raise FeedError(
                f"{self.feed.title} has no {self.pollutant.name} readings for this region "
                f"in the last {RECENT.components.hours} hours."
            )
        return joined(batches)

    def _inside(self, batch: Batch) -> Batch:
        readings = batch.readings[~self.box.excludes(batch.readings)]
        return replace(batch, readings=readings.reset_index(drop=True))

    @contextmanager
    def _query(self) -> Iterator[Query]:
        from geocal.feeds.client import Client

        client = Client(self.feed, self.settings, self._key(), self._cache, self.clock)
        with closing(client), expecting_shape(client.failure):
            yield Query(self.feed, self.pollutant, self.box, self.clock.now(), client, self._cache)

    def _key(self) -> str | None:
        if self.feed.key_env is None:
            return None
        variable = self.settings.key_env or self.feed.key_env
        key = os.environ.get(variable, "").strip()
        if not key:
            raise InputError(
                f"{self.feed.title} needs a key. Put it in the environment variable {variable}."
            )
        if not (key.isascii() and key.isprintable()):
            raise InputError(
                f"The key in {variable} has characters that no key has. Copy it again."
            )
        return key

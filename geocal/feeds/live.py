"""Fetching from a service."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from copy import copy
from dataclasses import replace
from pathlib import Path

import pandas as pd
from cachetools import FIFOCache

from geocal.errors import InputError
from geocal.feeds.cache import FeedCache
from geocal.feeds.clock import Clock
from geocal.feeds.endpoint import FeedError
from geocal.feeds.feed import Batch, Box, Held, Query, joined, nothing_held
from geocal.feeds.quotas import Price
from geocal.feeds.registry import feed_of
from geocal.feeds.replies import expecting_shape
from geocal.feeds.tidy import during, without_placeholders
from geocal.pollutants import PM25, Pollutant
from geocal.settings.feeds import FeedSettings
from geocal.times import HOUR

log = logging.getLogger(__name__)

# How far back the latest hourly means are looked for, beyond the feed's delay of an hour or more.
RECENT = pd.Timedelta(hours=3)
# History is handed over when it has taken this long: seldom enough to be cheap to store, and often
# enough that an interrupted backfill loses little.
PART_TIME = pd.Timedelta(minutes=1)
# The pollutants of a backfill advance side by side, so only the latest replies are of use.
SHARED_BYTES = 128_000_000
OVERHEAD_BYTES = 2000


class LiveFeed(Query):
    """A feed, set up for one region. It holds no connection between fetches.

    Parameters
    ----------
    settings : FeedSettings
        Which feed, and how to reach it.
    box : (west, south, east, north)
        Instruments outside it are left out, so include any margin. [degrees]
    pollutant : Pollutant
        One of `geocal.pollutants.POLLUTANTS`. PM2.5 by default.
    cache : Path or None
        A private folder for station lists and for the count of requests against rate limits.
        Sources should share one. Without it these last as long as this object.
    clock : Clock or None
        Tells the time and does the waiting. Stopping it ends a fetch with `Stopped`.
    other_cache : Path or None
        Another such folder, which is only read. The requests that it records count too.
    temperature : bool
        Whether to buy the sensors' temperature from a service that charges for it.

    Raises
    ------
    InputError
        If there is no such feed, or it lacks the pollutant.

    Examples
    --------
    No request is made before `latest` or `history`.

    >>> stations = LiveFeed(FeedSettings(feed="luchtmeetnet"), box=(4.5, 52.2, 5.3, 52.6))
    >>> stations.feed.title
    'Luchtmeetnet'
    """

    def __init__(
        self,
        settings: FeedSettings,
        box: tuple[float, float, float, float],
        pollutant: Pollutant = PM25,
        cache: Path | None = None,
        clock: Clock | None = None,
        *,
        other_cache: Path | None = None,
        temperature: bool = True,
    ) -> None:
        feed = feed_of(settings, pollutant.name)
        self.clock = clock or Clock()
        known = FeedCache(cache, feed.url, self.clock, other_cache)
        super().__init__(feed, settings, Box(*box), pollutant, [pollutant], temperature, known)
        self._answers: FIFOCache = FIFOCache(0)

    def for_pollutants(self, pollutants: Sequence[Pollutant]) -> dict[Pollutant, "LiveFeed"]:
        """This feed for each pollutant, for one poll or backfill. They share their replies."""
        shared = copy(self)
        shared.pollutants = pollutants
        if len(pollutants) > 1:
            shared._answers = FIFOCache(
                SHARED_BYTES, lambda answer: OVERHEAD_BYTES + len(getattr(answer, "body", ""))
            )
        shared._began = self.clock.now()
        feeds = {}
        for pollutant in pollutants:
            shared.pollutant = pollutant
            feeds[pollutant] = copy(shared)
        return feeds

    def poll_price(self) -> Price | None:
        """What `latest` costs, or None if it is free. This makes no request."""
        return self.feed.poll_price(self) if self.feed.poll_price else None

    def latest(self) -> Batch:
        """Fetch a snapshot of now, or the newest hourly means.

        Returns
        -------
        Batch
            The readings inside the box, in µg/m³.

        Raises
        ------
        FeedError
            If the service gives no usable answer.
        InputError
            If the key is missing.
        """
        if self.feed.latest is None:
            return self._recent()
        with self._fetch() as query:
            batch = self.feed.latest(query)
        return self._whole([replace(batch, readings=self._inside(batch.readings))])

    def history(
        self, start: pd.Timestamp, end: pd.Timestamp, held: Held = nothing_held
    ) -> Iterator[Batch]:
        """Fetch the readings with `start` <= time < `end`.

        Parameters
        ----------
        start, end : Timestamp
            With a time zone.
        held : callable
            Takes a start and an end, and gives the ids that the caller has for all of that span.
            History that takes a request for each instrument leaves those out.

        Yields
        ------
        Batch
            About a minute's downloads at a time, in µg/m³ and in no set order.

        Raises
        ------
        FeedError
            Perhaps after parts that are good: keep them, and ask again for the range.
        """
        if self.feed.history is None:
            raise FeedError(f"{self.feed.title} keeps no history. It can only be polled.")
        start = start.tz_convert("UTC")
        end = min(end, self.now).tz_convert("UTC")
        if start >= end:
            return
        gathered: list[Batch] = []
        since = self.clock.now()
        try:
            with self._fetch() as query:
                query.held = held
                for batch in self.feed.history(query, start, end):
                    readings = during(self._inside(batch.readings), start, end)
                    if len(readings):
                        gathered.append(replace(batch, readings=readings))
                    if gathered and self.clock.now() - since >= PART_TIME:
                        yield self._whole(gathered)
                        gathered = []
                        since = self.clock.now()
                if query.failure:
                    raise query.failure
        except FeedError:
            if gathered:
                yield self._whole(gathered)
            raise
        if gathered:
            yield self._whole(gathered)

    def _recent(self) -> Batch:
        now = self.now
        look_back = max(RECENT + max(self.feed.delay.ceil("h"), HOUR), self.feed.look_back)
        batches: list[Batch] = []
        try:
            batches.extend(self.history(now.floor("h") - look_back, now))
        except FeedError as error:
            if not batches:
                raise
            log.warning("Some readings must wait for the next poll. %s", error)
        if not batches:
            raise FeedError(
                f"{self.feed.title} has no {self.pollutant.name} readings for this region "
                f"in the last {look_back // HOUR} hours."
            )
        return joined(batches)

    def _inside(self, readings: pd.DataFrame) -> pd.DataFrame:
        return readings[~self.box.excludes(readings)]

    def _whole(self, batches: list[Batch]) -> Batch:
        batch = joined(batches)
        if not self.feed.snapshot:
            batch.readings = without_placeholders(batch.readings, self.now)
        return batch

    @contextmanager
    def _fetch(self) -> Iterator[Query]:
        """A copy with a client and a count of failures of its own."""
        from geocal.feeds.client import Client

        query = copy(self)
        query.client = Client(
            self.feed, self.settings, self.cache, self.checked_key(), self._answers
        )
        with closing(query.client), expecting_shape(query.client.failure):
            yield query

    def checked_key(self) -> str:
        """The key; empty if the feed needs none. Raises `InputError` if none is fit to send."""
        variable = self.feed.key_env
        key = os.environ.get(variable, "").strip()
        if variable and not key:
            raise InputError(
                f"{self.feed.title} needs a key. Put it in the environment variable {variable}."
            )
        if not (key.isascii() and key.isprintable()):
            raise InputError(
                f"The key in {variable} has characters that no key has. Copy it again."
            )
        return key

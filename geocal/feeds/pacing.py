"""Keeping within a service's rate limits, across fetches and across runs."""

import logging
import math
from collections.abc import Mapping
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz

import pandas as pd

from geocal.feeds.cache import Cache
from geocal.feeds.clock import Clock
from geocal.feeds.feed import Feed, Unavailable
from geocal.times import iso

log = logging.getLogger(__name__)

# A fetch sits out a pause that the service asks for only if it is this short. A longer one
# fails the fetch, so that other sources get their turn. [s]
LONGEST_WAIT_S = 120
# One wrong header must not silence a feed for ever. [s]
LONGEST_PAUSE_S = 24 * 3600


class Pacer:
    """Decides when the next request may go."""

    def __init__(self, feed: Feed, cache: Cache, clock: Clock) -> None:
        self._feed, self._cache, self._clock = feed, cache, clock
        now, known = self._now(), cache.load("pace") or {"sent": [], "pause": (0, 0)}
        # What lies ahead was noted before the clock was set back.
        self._sent: list[float] = [time for time in known["sent"] if time <= now]
        self._pause: tuple[float, float] = known["pause"] if known["pause"][0] <= now else (0, 0)

    def wait_turn(self) -> None:
        """Wait until a request is allowed, and count it."""
        now, resume = self._now(), self._pause[1]
        if resume - now > LONGEST_WAIT_S:
            until = iso(pd.Timestamp(math.ceil(resume), unit="s"))
            raise Unavailable(f"{self._feed.title} asked for no more requests until {until}.")
        limits = self._feed.rate_limits
        free = [self._sent[-most] + period for most, period in limits if len(self._sent) >= most]
        wait = max([resume, *free]) - now
        if wait > 10:
            log.info("Waiting %.0f s for the rate limit of %s.", wait, self._feed.title)
        if wait > 0:
            self._clock.sleep(wait)
        if limits:
            self._sent = [*self._sent, self._now()][-max(most for most, _ in limits) :]

    def heed(self, headers: Mapping[str, str]) -> None:
        """Note any pause that a reply's headers ask for."""
        now, seconds = self._now(), 0.0
        with suppress(ValueError, OverflowError):
            if date := parsedate_tz(headers.get("retry-after", "")):
                seconds = mktime_tz(date) - now
            elif "retry-after" in headers:
                seconds = float(headers["retry-after"])
            elif headers.get("x-ratelimit-remaining") == "0":
                seconds = float(headers.get("x-ratelimit-reset", 0))
        if seconds > 0:
            self._pause = (now, now + min(seconds, LONGEST_PAUSE_S))

    def save(self) -> None:
        if self._sent or self._pause[1] > self._now():
            self._cache.store("pace", {"sent": self._sent, "pause": self._pause})

    def _now(self) -> float:
        return self._clock.now().timestamp()

"""Keeping within a service's rate limits, across fetches and across runs."""

import logging
import math
from collections.abc import Mapping
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from http import HTTPStatus
from typing import Any

import pandas as pd

from geocal.feeds.cache import Cache
from geocal.feeds.clock import Clock
from geocal.feeds.feed import Feed, Unavailable
from geocal.times import iso

log = logging.getLogger(__name__)

# A fetch sits out a pause only if it is this short, or one period of the rate limit. A longer
# one fails the fetch, so that other sources get their turn. [s]
LONGEST_WAIT_S = 120
# One wrong header must not silence a feed for ever. [s]
LONGEST_PAUSE_S = 24 * 3600


class Pacer:
    """Decides when the next request may go. Its ledger is in the cache after every request."""

    def __init__(self, feed: Feed, cache: Cache, clock: Clock) -> None:
        self._feed, self._cache, self._clock = feed, cache, clock
        self._period = min((period for _, period in feed.rate_limits), default=0)

    def wait_turn(self) -> None:
        """Wait until a request is allowed, and count it."""
        now, ledgers = self._now(), (self._own(), self._past(self._cache.load_other("pace")))
        resume = max(ledger["pause"][1] for ledger in ledgers)
        if resume - now > max(LONGEST_WAIT_S, self._period):
            until = iso(pd.Timestamp(math.ceil(resume), unit="s"))
            raise Unavailable(f"{self._feed.title} asked for no more requests until {until}.")
        limits, sent = self._feed.rate_limits, sorted(ledgers[0]["sent"] + ledgers[1]["sent"])
        free = [sent[-most] + period for most, period in limits if len(sent) >= most]
        wait = max([resume, *free]) - now
        if wait > 10:
            log.info("Waiting %.0f s for the rate limit of %s.", wait, self._feed.title)
        if wait > 0:
            self._clock.sleep(wait)
        if limits:
            own, kept = self._own(), max(most for most, _ in limits)
            self._cache.store("pace", own | {"sent": [*own["sent"], self._now()][-kept:]})

    def heed(self, status: int, headers: Mapping[str, str]) -> None:
        """Note any pause that a reply asks for."""
        now, seconds = self._now(), 0.0
        with suppress(ValueError, OverflowError):
            if date := parsedate_tz(headers.get("retry-after", "")):
                seconds = mktime_tz(date) - now
            elif "retry-after" in headers:
                seconds = float(headers["retry-after"])
            elif headers.get("x-ratelimit-remaining") == "0":
                seconds = float(headers.get("x-ratelimit-reset", 0))
        if status == HTTPStatus.TOO_MANY_REQUESTS and not seconds > 0:
            seconds = self._period  # others at this address have used up the limit
        if seconds > 0:
            pause = now, now + min(seconds, LONGEST_PAUSE_S)
            self._cache.store("pace", self._own() | {"pause": pause})

    def _own(self) -> dict[str, Any]:
        return self._past(self._cache.load("pace"))

    def _past(self, ledger: dict[str, Any] | None) -> dict[str, Any]:
        """What lies ahead was noted before the clock was set back."""
        now, known = self._now(), ledger or {"sent": [], "pause": (0, 0)}
        pause = known["pause"] if known["pause"][0] <= now else (0, 0)
        return {"sent": [time for time in known["sent"] if time <= now], "pause": pause}

    def _now(self) -> float:
        return self._clock.now().timestamp()

"""Keeping within a paid service's budget and any service's rate limits, from run to run."""

import logging
import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from http import HTTPStatus

import pandas as pd

from geocal.feeds.cache import FeedCache
from geocal.feeds.endpoint import Endpoint, OverBudget, Unavailable
from geocal.times import iso

log = logging.getLogger(__name__)

DAY_S = 24 * 3600
# A fetch sits out a pause only if it is this short, or one period of the rate limit. A longer
# one fails the fetch, so that other sources get their turn. [s]
LONGEST_WAIT_S = 120
NOTABLE_WAIT_S = 10


@dataclass(frozen=True)
class Budget:
    """The points that may be spent in any 24 hours. `setting` is the key that gives the `limit`."""

    endpoint: Endpoint
    cache: FeedCache
    setting: str
    limit: int

    def spent(self, since: float | None = None) -> int:
        """The points spent since a Unix time; by default, in the last 24 hours."""
        since = since or self.cache.now() - DAY_S
        return sum(points for at, points in self.cache.entries(self.setting) if at >= since)

    def require(self, points: int, purchase: str = "The next request", remedy: str = "") -> None:
        """Raise `OverBudget` unless this many points are left."""
        left = max(self.limit - self.spent(), 0)
        if points > left:
            raise OverBudget(
                f"{self.endpoint.title}: {purchase} would cost about {self.in_words(points)}, and "
                f"{left:,} are left of the {self.limit:,} allowed in 24 hours. "
                f"Raise `{self.setting}`, or choose a smaller region{remedy}."
            )

    def charge(self, points: int, at: float) -> None:
        """Enter a cost at a Unix time, or with a negative number take back some of one."""
        self.cache.add(self.setting, points, DAY_S, at)

    def in_words(self, points: float) -> str:
        return f"{points:,.0f} points (US${points / self.endpoint.points_per_dollar:,.2f})"


@dataclass(frozen=True)
class Price:
    """A request's cost in points, and who pays. `rows` is how many are expected, if it is known."""

    budget: Budget
    base: int
    per_row: int
    rows: int = 0

    @property
    def expected(self) -> int:
        return self.base + self.per_row * self.rows

    def of_reply(self, body: bytes) -> int:
        """Rows are lists, as are the names and the rows together. A damaged reply counts too."""
        least = 0 if body.rstrip().endswith(b"}") else self.rows
        return self.base + self.per_row * max(body.count(b"[") - 2, least)


def wait_turn(endpoint: Endpoint, cache: FeedCache) -> None:
    """Wait until the rate limits and any pause allow a request, and count it."""
    limits = endpoint.rate_limits
    resume = max((until for _, until in cache.entries("pause")), default=0)
    if resume - cache.now() > max(LONGEST_WAIT_S, _shortest_period(endpoint)):
        until = iso(pd.Timestamp(math.ceil(resume), unit="s"))
        raise Unavailable(f"{endpoint.title} asked for no more requests until {until}.")
    sent = [at for at, _ in cache.entries("requests")]
    free = [sent[-most] + period for most, period in limits if len(sent) >= most]
    wait = max([resume, *free]) - cache.now()
    if wait > NOTABLE_WAIT_S:
        log.info("Waiting %.0f s for the rate limit of %s.", wait, endpoint.title)
    if wait > 0:
        cache.clock.sleep(wait)
    if limits:
        cache.add("requests", None, keep_s=max(period for _, period in limits))


def note_pause(endpoint: Endpoint, cache: FeedCache, status: int, headers: Mapping) -> None:
    """Note any pause that a reply asks for. One wrong header silences a feed for a day at most."""
    asked = headers.get("retry-after", "")
    if headers.get("x-ratelimit-remaining") == "0":
        asked = asked or headers.get("x-ratelimit-reset", "")
    seconds = 0.0
    with suppress(ValueError, OverflowError):
        date = parsedate_tz(asked)
        seconds = mktime_tz(date) - cache.now() if date else float(asked)
    if status == HTTPStatus.TOO_MANY_REQUESTS and not seconds > 0:
        seconds = _shortest_period(endpoint)  # others at this address have used up the limit
    if seconds > 0:
        cache.add("pause", cache.now() + min(seconds, DAY_S))


def _shortest_period(endpoint: Endpoint) -> float:
    return min((period for _, period in endpoint.rate_limits), default=0)

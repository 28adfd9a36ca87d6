"""What a paid service charges, and a limit on what is spent there."""

from dataclasses import dataclass

import pandas as pd

from geocal.feeds.cache import Cache
from geocal.feeds.clock import Clock
from geocal.feeds.feed import Feed, Unavailable

DAY = pd.Timedelta(days=1)
# Spending is added up in periods of this length, which keeps the ledger small. [s]
PERIOD_S = 600


class OverBudget(Unavailable):
    """A request was not made, because it would cost more than the operator allows."""


@dataclass(frozen=True)
class Price:
    """A request's cost in points. `rows` is how many are expected, or None if that is unknown."""

    base: int
    per_row: int
    rows: int | None = None

    @property
    def expected(self) -> int:
        return self.base + self.per_row * (self.rows or 0)

    def of_reply(self, body: bytes) -> int:
        """Rows are lists, as are the names and the rows together. A damaged reply counts too."""
        rows = max(body.count(b"[") - 2, 0)
        if not body.rstrip().endswith(b"}"):
            rows = max(rows, self.rows or 0)
        return self.base + self.per_row * rows


class Budget:
    """The points that may be spent in any 24 hours. `setting` is the key that limits them."""

    def __init__(self, feed: Feed, setting: str, limit: int, cache: Cache, clock: Clock) -> None:
        self._feed, self._setting, self.limit = feed, setting, limit
        self._cache, self._clock = cache, clock
        self.charged = 0  # through this object

    def spent(self) -> int:
        ledgers = self._cache.load(self._setting), self._cache.load_other(self._setting)
        return sum(sum(self._recent(ledger).values()) for ledger in ledgers)

    def require(self, points: int, purchase: str = "The next request", remedy: str = "") -> None:
        """Raise `OverBudget` unless this many points are left."""
        if points > (left := max(self.limit - self.spent(), 0)):
            raise OverBudget(
                f"{self._feed.title}: {purchase} would cost about {self.in_words(points)}, and "
                f"{left:,} are left of the {self.limit:,} allowed in 24 hours. "
                f"Raise `{self._setting}`, or choose a smaller region{remedy}."
            )

    def charge(self, points: int, at: pd.Timestamp) -> None:
        """Enter a cost, or with a negative number take back some of one."""
        self.charged += points
        ledger, period = self._recent(self._cache.load(self._setting)), str(_period(at))
        self._cache.store(self._setting, ledger | {period: ledger.get(period, 0) + points})

    def in_words(self, points: float) -> str:
        assert self._feed.points_per_dollar
        return f"{points:,.0f} points (US${points / self._feed.points_per_dollar:,.2f})"

    def _recent(self, ledger: dict[str, int] | None) -> dict[str, int]:
        now = self._clock.now()
        periods = range(_period(now - DAY) + 1, _period(now) + 1)
        return {period: n for period, n in (ledger or {}).items() if int(period) in periods}


def _period(time: pd.Timestamp) -> int:
    return int(time.timestamp() // PERIOD_S)

"""One fetch for several pollutants: what a service has answered once is not asked again."""

from typing import Any

import pandas as pd

from geocal.pollutants import Pollutant

# The pollutants of a backfill advance side by side, so only the latest replies are of use.
KEPT_BYTES = 128_000_000
OVERHEAD_BYTES = 2000


class SharedFetch:
    """The replies and failures of one poll or backfill. They stay in memory: some repeat the key.

    Attributes
    ----------
    pollutants : tuple of Pollutant
        A service that can be asked for several at once is asked for all of these.
    now : Timestamp
        When it began, so that every pollutant asks about the same hours.
    """

    def __init__(self, pollutants: tuple[Pollutant, ...], now: pd.Timestamp) -> None:
        self.pollutants, self.now = pollutants, now
        self._answers: dict[str, tuple[Any, int]] = {}
        self._size = 0

    def recall(self, request: str) -> Any:
        """The answer to a request, or None."""
        return self._answers.get(request, (None, 0))[0]

    def keep(self, request: str, answer: Any, size: int = 0) -> None:
        if len(self.pollutants) < 2:
            return
        size += OVERHEAD_BYTES
        self._size += size - self._answers.pop(request, (None, 0))[1]
        self._answers[request] = answer, size
        while self._size > KEPT_BYTES and len(self._answers) > 1:
            self._size -= self._answers.pop(next(iter(self._answers)))[1]

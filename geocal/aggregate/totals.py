"""Running totals of hourly values, so that memory does not grow with the number of hours."""

from collections.abc import Callable, Iterator
from typing import Self

import numpy as np
import pandas as pd

from geocal.aggregate.maps import HourlyMaps, Period
from geocal.errors import InputError

# Regulators' usual rule for a valid daily mean: 18 of 24 hours.
MIN_COVERAGE = 0.75
HIGHEST_THRESHOLD = 100_000


def checked_threshold(threshold: float | None, keyword: str = "above") -> np.float32:
    """A threshold as the rasters store it, so that a cell shown as 35.4 is not above 35.4."""
    if threshold is None:
        return np.float32(np.inf)
    if not 0 <= threshold <= HIGHEST_THRESHOLD:
        raise InputError(
            f"`{keyword}` {threshold:g} is not a concentration. "
            f"Give 0 to {HIGHEST_THRESHOLD:,} µg/m³."
        )
    return np.float32(threshold)


class Totals:
    """For each cell or place: the `hours` with a value, their `highest`, and those `above`.

    Values come in layers: the estimate, and then any others that are only to be averaged.
    """

    def __init__(self, shape: tuple[int, ...], threshold: float | None = None) -> None:
        self._threshold = checked_threshold(threshold)
        self._sum = np.zeros(shape)
        self.hours = np.zeros(shape[1:], dtype=np.int32)
        self._above = np.zeros(shape[1:], dtype=np.int32)
        self.highest = np.full(shape[1:], np.nan, dtype=np.float32)

    def add(self, layers: np.ndarray) -> None:
        known = ~np.isnan(layers[0])
        np.add(self._sum, layers, out=self._sum, where=known)
        self.hours += known
        if self._threshold < np.inf:
            self._above += layers[0].astype(np.float32, copy=False) > self._threshold
        np.fmax(self.highest, layers[0], out=self.highest)

    def merge(self, other: Self) -> None:
        self._sum += other._sum
        self.hours += other.hours
        self._above += other._above
        np.fmax(self.highest, other.highest, out=self.highest)

    def mean(self, needed_hours: int) -> np.ndarray:
        """Each layer's mean; NaN where fewer hours than needed have a value."""
        return np.where(self.hours >= needed_hours, self._sum / self.hours.clip(1), np.nan)

    @property
    def above(self) -> np.ndarray:
        """NaN where no hour has a value, which is not the same as none being above."""
        return np.where(self.hours > 0, self._above, np.nan)


class DaysAbove:
    """Counts the days whose mean is above, and not equal to, a level; layer by layer."""

    def __init__(self, level: float) -> None:
        self._level = checked_threshold(level, "days_above")
        self._days = self._complete = np.zeros((), dtype=np.int32)

    def add(self, means: np.ndarray) -> Self:
        self._days = self._days + (means.astype(np.float32) > self._level)
        self._complete = self._complete + ~np.isnan(means[0])
        return self

    @property
    def days(self) -> np.ndarray:
        """NaN where no day has a mean."""
        return np.where(self._complete > 0, self._days, np.nan)

    @property
    def complete(self) -> np.ndarray:
        """The days that have a mean; NaN for none."""
        return np.where(self._complete > 0, self._complete, np.nan)


def totals_by_day(
    maps: HourlyMaps, read: Callable[[pd.Timestamp], np.ndarray], threshold: float | None = None
) -> Iterator[tuple[Period, Totals]]:
    """The totals of each local day and, last, of the whole period. Each hour is read once."""
    whole = None
    for day in maps.track(list(maps.days()), "Reading days"):
        daily = None
        for layers in map(read, day.hours):
            daily = daily or Totals(layers.shape, threshold)
            daily.add(layers)
        assert daily
        whole = whole or Totals(layers.shape, threshold)
        whole.merge(daily)
        yield day, daily
    assert whole
    yield maps.period, whole

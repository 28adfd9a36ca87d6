"""Running totals of hourly values, so that memory does not grow with the number of hours."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from geocal.aggregate.maps import HourlyMaps, Period
from geocal.errors import InputError

# Regulators' usual rule for a valid daily mean: 18 of 24 hours.
MIN_COVERAGE = 0.75
HIGHEST_THRESHOLD = 100_000


def checked_threshold(threshold: float | None) -> np.float32:
    """A threshold as the rasters store it, so that a cell shown as 35.4 is not above 35.4."""
    if threshold is None:
        return np.float32(np.inf)
    if not 0 <= threshold <= HIGHEST_THRESHOLD:
        raise InputError(
            f"`above` {threshold:g} is not a concentration. Give 0 to {HIGHEST_THRESHOLD:,} µg/m³."
        )
    return np.float32(threshold)


class Totals:
    """For each cell or place: the `hours` with a value, their `highest`, and those `above`."""

    def __init__(self, shape: tuple[int, ...], threshold: float | None = None) -> None:
        self._threshold = checked_threshold(threshold)
        self._sum = np.zeros(shape)
        self.hours = np.zeros(shape, dtype=np.int32)
        self._above = np.zeros(shape, dtype=np.int32)
        self.highest = np.full(shape, np.nan, dtype=np.float32)

    def add(self, values: np.ndarray) -> None:
        known = ~np.isnan(values)
        np.add(self._sum, values, out=self._sum, where=known)
        self.hours += known
        self._above += values.astype(np.float32, copy=False) > self._threshold
        np.fmax(self.highest, values, out=self.highest)

    def mean(self, needed_hours: int) -> np.ndarray:
        """NaN where fewer hours than needed have a value."""
        return np.where(self.hours >= needed_hours, self._sum / self.hours.clip(1), np.nan)

    @property
    def above(self) -> np.ndarray:
        """NaN where no hour has a value, which is not the same as none being above."""
        return np.where(self.hours > 0, self._above, np.nan)


def totals_by_day(
    maps: HourlyMaps,
    read: Callable[[pd.Timestamp], np.ndarray],
    shape: tuple[int, ...],
    threshold: float | None = None,
) -> Iterator[tuple[Period, Totals]]:
    """The totals of each local day and, last, of the whole period. Each hour is read once."""
    whole = Totals(shape, threshold)
    for day in maps.track(list(maps.days()), "Reading days"):
        daily = Totals(shape, threshold)
        for hour in day.hours:
            values = read(hour)
            daily.add(values)
            whole.add(values)
        yield day, daily
    yield maps.period, whole

"""The one pass over a period. Totals are running ones, so memory does not grow with the hours."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from geocal.errors import InputError
from geocal.period.intervals import MeanIntervals
from geocal.period.maps import MIN_COVERAGE, HourlyMaps, Period

HIGHEST_LEVEL = 100_000
Levels = float | Sequence[float] | None


def checked_level(level: float, keyword: str) -> float:
    if not 0 <= level <= HIGHEST_LEVEL:
        raise InputError(
            f"`{keyword}` {level:g} is not a concentration. Give 0 to {HIGHEST_LEVEL:,} µg/m³."
        )
    return level


def _checked_levels(levels: Levels, keyword: str) -> list[float]:
    """One concentration, several or none, each once."""
    given = [] if levels is None else np.ravel(levels).tolist()
    return [checked_level(level, keyword) for level in dict.fromkeys(given)]


def is_above(values: np.ndarray, levels: Levels) -> np.ndarray:
    """Compared as the rasters store them, so that a cell shown as 35.4 is not above 35.4.

    Several levels give a first axis of their own.
    """
    return np.less.outer(np.asarray(levels, np.float32), values.astype(np.float32))


@dataclass(frozen=True)
class Rules:
    """What a pass counts.

    Attributes
    ----------
    min_coverage : float
        The share of its hours that a mean needs.
    intervals : MeanIntervals or None
        Without them, only the estimate is read, and means have no bounds.
    above, days_above : list of float
        The levels above which hours, and daily means, are counted. [µg/m³]
    """

    maps: HourlyMaps
    min_coverage: float
    intervals: MeanIntervals | None
    above: list[float]
    days_above: list[float]

    @classmethod
    def of(
        cls,
        maps: HourlyMaps,
        min_coverage: float = MIN_COVERAGE,
        above: Levels = None,
        days_above: Levels = None,
        intervals: bool = False,
    ) -> Self:
        """From a user's keywords, which are checked."""
        maps.period.needed_hours(min_coverage)
        levels = _checked_levels(above, "above"), _checked_levels(days_above, "days_above")
        return cls(maps, min_coverage, MeanIntervals.of(maps) if intervals else None, *levels)


class Totals:
    """A day's or a period's totals, for each cell or each place.

    Values come in layers: the estimate, and then the two ends of its interval if they are read.

    Attributes
    ----------
    hours, days : numpy.ndarray
        How many hours have a value, and how many days a mean.
    highest : numpy.ndarray
        The highest hour.
    """

    def __init__(self, period: Period, rules: Rules) -> None:
        self.period = period
        self._rules = rules
        self._needed_hours = period.needed_hours(rules.min_coverage)
        # These take the shape of the first values that are added.
        self._sum = np.zeros(1)
        self.hours = self.days = self._hours_above = self._days_above = np.zeros(1, np.int32)
        self.highest = np.full(1, np.nan, np.float32)

    def add_hour(self, layers: np.ndarray) -> None:
        known = ~np.isnan(layers[0])
        self._sum = self._sum + np.where(known, layers, 0)
        self.hours = self.hours + known
        self.highest = np.fmax(self.highest, layers[0])
        self._hours_above = self._hours_above + is_above(layers[0], self._rules.above)

    def add_day(self, day: Self) -> None:
        self._sum = self._sum + day._sum
        self.hours = self.hours + day.hours
        self.highest = np.fmax(self.highest, day.highest)
        self._hours_above = self._hours_above + day._hours_above
        self.days = self.days + ~np.isnan(day.mean[0])
        self._days_above = self._days_above + is_above(day.mean, self._rules.days_above)

    @cached_property
    def mean(self) -> np.ndarray:
        """Each layer's mean; NaN where too few hours have a value."""
        return self.mean_of(self._needed_hours)

    def mean_of(self, needed_hours: int) -> np.ndarray:
        means = np.where(self.hours >= needed_hours, self._sum / self.hours.clip(1), np.nan)
        intervals = self._rules.intervals
        return intervals.around(means, self.period) if intervals else means

    @property
    def complete(self) -> bool:
        """Whether any cell or place has enough hours for a mean."""
        return bool(np.any(self.hours >= self._needed_hours))

    @property
    def available_mean(self) -> np.ndarray:
        """The mean or, if it is complete nowhere, that of the hours that there are."""
        return self.mean if self.complete else self.mean_of(1)

    def hours_above(self, level: float) -> np.ndarray:
        """NaN where no hour has a value, which is not the same as none being above."""
        counts = self._hours_above[self._rules.above.index(level)]
        return np.where(self.hours > 0, counts, np.nan)

    def days_above(self, level: float) -> np.ndarray:
        """For each layer; NaN where no day has a mean."""
        counts = self._days_above[self._rules.days_above.index(level)]
        return np.where(self.days > 0, counts, np.nan)


class Tally:
    """The totals of the `day` that is being read, and of the `whole` period so far."""

    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self.whole = Totals(rules.maps.period, rules)

    def start_day(self, day: Period) -> None:
        self.day = Totals(day, self.rules)

    def add_hour(self, hour: pd.Timestamp, layers: np.ndarray) -> None:
        self.day.add_hour(layers)

    def end_day(self) -> None:
        self.whole.add_day(self.day)


def read_days(*tallies: Tally) -> Iterator[Period]:
    """Read each hour once, into every tally. Yields each local day when its totals are ready."""
    rules = tallies[0].rules
    maps = rules.maps
    stream = maps.stream(interval=bool(rules.intervals))
    for day in maps.track(list(maps.days()), "Reading days"):
        for tally in tallies:
            tally.start_day(day)
        for hour, layers in zip(day.hours, stream, strict=False):
            for tally in tallies:
                tally.add_hour(hour, layers)
        for tally in tallies:
            tally.end_day()
        yield day


def read_period(*tallies: Tally) -> Totals:
    """`read_days` to its end. Returns the first tally's totals."""
    for _ in read_days(*tallies):
        pass
    return tallies[0].whole


class RegionTally(Tally):
    """The cells' totals, and the course of the region as a whole.

    Attributes
    ----------
    people : numpy.ndarray or None
        How many live in each cell.
    hourly : dict
        By start, the region's mean: over its people if they are known, or else over its area.
    daily : dict
        By date, the same with its interval.
    people_above : dict
        By date and then by level, the people whose cell's mean was above it. Complete days only.
    """

    def __init__(self, rules: Rules, people: np.ndarray | None) -> None:
        super().__init__(rules)
        self.people = people
        self.hourly: dict[pd.Timestamp, float] = {}
        self.daily: dict[date | None, np.ndarray] = {}
        self.people_above: dict[date | None, dict[float, float]] = {}

    def add_hour(self, hour: pd.Timestamp, layers: np.ndarray) -> None:
        super().add_hour(hour, layers)
        self.hourly[hour] = average(layers[:1], self.people)[0]

    def end_day(self) -> None:
        super().end_day()
        day = self.day.period.day
        self.daily[day] = average(self.day.mean, self.people)
        if self.people is not None and self.day.complete:
            self.people_above[day] = {
                level: self.people[is_above(self.day.mean[0], level)].sum()
                for level in self.rules.days_above
            }


def average(layers: np.ndarray, people: np.ndarray | None = None) -> np.ndarray:
    """Each layer's mean over the cells that have a value: by people, or else by area."""
    known = ~np.isnan(layers[0])
    weights = np.ones(known.sum()) if people is None else people[known]
    return layers[:, known] @ weights / (weights.sum() or np.nan)

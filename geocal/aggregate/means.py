"""Daily and period statistics of every cell."""

from collections import deque
from collections.abc import Iterator
from datetime import date

from geocal.aggregate.intervals import MeanIntervals
from geocal.aggregate.maps import HourlyMaps, Period
from geocal.aggregate.totals import MIN_COVERAGE, DaysAbove, Totals, totals_by_day
from geocal.mapping.surface import Surface


def daily_means(
    maps: HourlyMaps, min_coverage: float = MIN_COVERAGE
) -> Iterator[tuple[date, Surface]]:
    """Each local day that has a map, with its mean. [µg/m³]

    A cell is NaN unless it has a value in `min_coverage` of that day's 23, 24 or 25 hours.
    """
    for period, totals in _totals(maps):
        if period.day:
            yield period.day, maps.surface(totals.mean(period.needed_hours(min_coverage))[0])


def period_mean(maps: HourlyMaps, min_coverage: float = MIN_COVERAGE) -> Surface:
    """The mean of all the hours. [µg/m³]

    A cell is NaN unless it has a value in `min_coverage` of the period's hours.
    """
    needed = maps.period.needed_hours(min_coverage)
    return maps.surface(_whole_period(maps).mean(needed)[0])


def hours_above(maps: HourlyMaps, threshold: float) -> Surface:
    """How many hours each cell was above, and not equal to, a concentration in µg/m³."""
    return maps.surface(_whole_period(maps, threshold).above)


def days_above(maps: HourlyMaps, level: float, min_coverage: float = MIN_COVERAGE) -> Surface:
    """On how many complete days each cell's mean was above, and not equal to, a level in µg/m³."""
    counter = DaysAbove(level)
    for _, mean in daily_means(maps, min_coverage):
        counter.add(mean.values[None])
    return maps.surface(counter.days[0])


def mean_intervals(
    maps: HourlyMaps, min_coverage: float = MIN_COVERAGE
) -> Iterator[tuple[date | None, Surface, Surface]]:
    """The ends of the 90% interval of each day's mean and last, under None, of the period's."""
    intervals = MeanIntervals.of(maps)
    for period, totals in totals_by_day(maps, maps.layers):
        _, low, high = intervals.around(totals.mean(period.needed_hours(min_coverage)), period)
        yield period.day, maps.surface(low), maps.surface(high)


def _totals(maps: HourlyMaps, threshold: float | None = None) -> Iterator[tuple[Period, Totals]]:
    return totals_by_day(maps, lambda hour: maps.read(hour)[None], threshold)


def _whole_period(maps: HourlyMaps, threshold: float | None = None) -> Totals:
    [(_, totals)] = deque(_totals(maps, threshold), maxlen=1)
    return totals

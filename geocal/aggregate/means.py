"""Daily and period statistics of every cell."""

from collections import deque
from collections.abc import Iterator
from datetime import date

from geocal.aggregate.maps import HourlyMaps
from geocal.aggregate.totals import MIN_COVERAGE, Totals, totals_by_day
from geocal.mapping.surface import Surface


def daily_means(
    maps: HourlyMaps, min_coverage: float = MIN_COVERAGE
) -> Iterator[tuple[date, Surface]]:
    """Each local day that has a map, with its mean. [µg/m³]

    A cell is NaN unless it has a value in `min_coverage` of that day's 23, 24 or 25 hours.
    """
    for period, totals in totals_by_day(maps, maps.read, maps.shape):
        if period.day:
            yield period.day, maps.surface(totals.mean(period.needed_hours(min_coverage)))


def period_mean(maps: HourlyMaps, min_coverage: float = MIN_COVERAGE) -> Surface:
    """The mean of all the hours. [µg/m³]

    A cell is NaN unless it has a value in `min_coverage` of the period's hours.
    """
    needed = maps.period.needed_hours(min_coverage)
    return maps.surface(_whole_period(maps).mean(needed))


def hours_above(maps: HourlyMaps, threshold: float) -> Surface:
    """How many hours each cell was above, and not equal to, a concentration in µg/m³."""
    return maps.surface(_whole_period(maps, threshold).above)


def _whole_period(maps: HourlyMaps, threshold: float | None = None) -> Totals:
    [(_, totals)] = deque(totals_by_day(maps, maps.read, maps.shape, threshold), maxlen=1)
    return totals

"""Each cell's means, counts of bad hours and days, and NowCast, as surfaces."""

from collections.abc import Iterator, Mapping
from datetime import date

import numpy as np
import pandas as pd

from geocal.errors import InputError
from geocal.mapping.surface import Surface
from geocal.period.maps import MIN_COVERAGE, HourlyMaps, Moment
from geocal.period.totals import Rules, Tally, read_days, read_period
from geocal.times import HOUR, parse_time

# The US EPA's NowCast for particles is a mean of this span that leans on the latest hours.
NOWCAST_SPAN = 12 * HOUR
LEAST_WEIGHT = 0.5


def daily_means(
    maps: HourlyMaps, min_coverage: float = MIN_COVERAGE
) -> Iterator[tuple[date, Surface]]:
    """Each cell's mean on each local day that has a map.

    Parameters
    ----------
    maps : HourlyMaps
        The hours to use.
    min_coverage : float
        A cell is NaN unless it has a value in this share of the day's 23, 24 or 25 hours.

    Yields
    ------
    date : datetime.date
    mean : Surface
        In µg/m³.

    Examples
    --------
    >>> from geocal import aggregate
    >>> [str(date) for date, mean in aggregate.daily_means(aggregate.HourlyMaps("maps"))]
    ['2025-01-15', '2025-01-16']
    """
    cells = Tally(Rules.of(maps, min_coverage))
    for day in read_days(cells):
        yield maps.local(day.start).date(), maps.surface(cells.day.mean[0])


def period_mean(maps: HourlyMaps, min_coverage: float = MIN_COVERAGE) -> Surface:
    """Each cell's mean over all the hours.

    Parameters
    ----------
    maps : HourlyMaps
        The hours to use.
    min_coverage : float
        A cell is NaN unless it has a value in this share of the period's hours.

    Returns
    -------
    Surface
        In µg/m³.

    Examples
    --------
    >>> from geocal import aggregate
    >>> path = aggregate.period_mean(aggregate.HourlyMaps("maps")).to_file("mean.tif")
    """
    return maps.surface(read_period(Tally(Rules.of(maps, min_coverage))).mean[0])


def hours_above(maps: HourlyMaps, threshold: float) -> Surface:
    """Count the hours in which each cell was above, and not equal to, a concentration.

    Parameters
    ----------
    maps : HourlyMaps
        The hours to use.
    threshold : float
        In µg/m³.

    Returns
    -------
    Surface
        Hours; NaN where no hour has a value.

    Examples
    --------
    >>> from geocal import aggregate
    >>> aggregate.hours_above(aggregate.HourlyMaps("maps"), 1).sample(120.66, 24.15).item()
    48.0
    """
    rules = Rules.of(maps, above=threshold)
    return maps.surface(read_period(Tally(rules)).hours_above(threshold))


def days_above(maps: HourlyMaps, level: float, min_coverage: float = MIN_COVERAGE) -> Surface:
    """Count the complete days on which each cell's mean was above, and not equal to, a level.

    Parameters
    ----------
    maps : HourlyMaps
        The hours to use.
    level : float
        In µg/m³.
    min_coverage : float
        The share of its hours that makes a day complete.

    Returns
    -------
    Surface
        Days; NaN where no day is complete.

    Examples
    --------
    >>> from geocal import aggregate
    >>> aggregate.days_above(aggregate.HourlyMaps("maps"), 1).sample(120.66, 24.15).item()
    2.0
    """
    rules = Rules.of(maps, min_coverage, days_above=level)
    return maps.surface(read_period(Tally(rules)).days_above(level)[0])


def mean_intervals(
    maps: HourlyMaps, min_coverage: float = MIN_COVERAGE
) -> Iterator[tuple[date | None, Surface, Surface]]:
    """The 90% interval of each day's mean and, last, of the period's.

    Parameters
    ----------
    maps : HourlyMaps
        The hours to use.
    min_coverage : float
        The share of its hours that a mean needs.

    Yields
    ------
    date : datetime.date or None
        None for the whole period.
    low, high : Surface
        In µg/m³.

    Notes
    -----
    Averaging the hourly intervals would be right if errors lasted for the whole span. So their
    margins are then scaled, by the factor that holds nine in ten of the held-out stations' own
    means. There is one factor for the days and one for the period. With few stations it stays near
    1, and without the product `points` it is 1.

    Examples
    --------
    >>> from geocal import aggregate
    >>> *days, (_, low, high) = aggregate.mean_intervals(aggregate.HourlyMaps("maps"))
    >>> len(days)
    2
    """
    cells = Tally(Rules.of(maps, min_coverage, intervals=True))
    for day in read_days(cells):
        _, low, high = map(maps.surface, cells.day.mean)
        yield day.day, low, high
    _, low, high = map(maps.surface, cells.whole.mean)
    yield None, low, high


def nowcast(maps: HourlyMaps, hour: Moment = None) -> Surface:
    """The US EPA's NowCast for particles: a mean of 12 hours that leans on the latest.

    Parameters
    ----------
    maps : HourlyMaps
        The hours to use.
    hour : str or datetime, optional
        The start of the latest hour; by default, the last of `maps`. The 11 before it are read
        even if they precede the `start` of `maps`.

    Returns
    -------
    Surface
        In µg/m³; NaN unless two of the latest three hours have a value.

    Notes
    -----
    An hour of age i has the weight wⁱ, where w is the lowest value over the highest, but at least
    0.5. The result is not truncated, or turned into an index.

    Examples
    --------
    >>> from geocal import aggregate
    >>> path = aggregate.nowcast(aggregate.HourlyMaps("maps")).to_file("nowcast.tif")
    """
    last = maps.period.hours[-1] if hour is None else parse_time(hour, maps.timezone)
    recent = {start: maps.read(start) for start in nowcast_hours(maps, last)}
    if not recent:
        return maps.surface(np.full(maps.shape, np.nan))
    return maps.surface(nowcast_of(recent, last))


def nowcast_hours(maps: HourlyMaps, last: pd.Timestamp) -> list[pd.Timestamp]:
    """The mapped hours that the NowCast of the hour `last` draws on."""
    if maps.pollutant.per_ppb:
        raise InputError(
            f"This NowCast is defined for particles, not {maps.pollutant.label}. "
            "Leave out `nowcast`."
        )
    return maps.between(last - NOWCAST_SPAN + HOUR, last + HOUR / 60)


def nowcast_of(recent: Mapping[pd.Timestamp, np.ndarray], last: pd.Timestamp) -> np.ndarray:
    """The NowCast of hourly values, by hour. A missing hour leaves the others their true age.

    >>> last = pd.Timestamp("2025-01-15T12:00Z")
    >>> series = [30.0, 20.0] + [10.0] * 10
    >>> recent = {last - age * HOUR: np.array([value]) for age, value in enumerate(series)}
    >>> nowcast_of(recent, last).round(3)
    array([22.503])
    """
    ages = np.array([(last - start) / HOUR for start in recent])
    values = np.array(list(recent.values()))
    lowest, highest = np.fmin.reduce(values), np.fmax.reduce(values)
    ratio = np.divide(lowest, highest, out=np.ones(highest.shape), where=highest > 0)
    weights = np.power.outer(np.maximum(ratio, LEAST_WEIGHT), ages)
    weights = np.moveaxis(weights, -1, 0) * np.isfinite(values)
    total = np.nansum(weights * values, axis=0)
    current = np.isfinite(values[ages < 3]).sum(axis=0) >= 2
    return np.divide(total, weights.sum(axis=0), out=np.full(total.shape, np.nan), where=current)

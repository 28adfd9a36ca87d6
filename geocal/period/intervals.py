"""How well a mean is known, and how well a difference between two places is."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from geocal.flags import Flag
from geocal.mapping.intervals import COVERAGE
from geocal.period.instruments import IDENTITY, InstrumentRows
from geocal.period.maps import MIN_COVERAGE, HourlyMaps, Period
from geocal.words import counted

# The view that errors never cancel counts as much as this many stations.
PRIOR_STATIONS = 1
# A station's errors say something of a period if it has this share of the most hours that any has.
LEAST_SHARE = 0.5
COLUMNS = {"": "observed", "_heldout": "estimate", "_heldout_low": "low", "_heldout_high": "high"}
VALUES = list(COLUMNS.values())
# With fewer days, a difference cannot be told from the weather.
FEWEST_DAYS = 3
# A short record can seem more alike from day to day than this, but only by chance.
MOST_AUTOCORRELATION = 0.8
# Sensors' lasting biases can make a smaller share of difference, however steady it is.
LEAST_DIFFERENCE = 0.03


@dataclass(frozen=True, eq=False)
class MeanIntervals:
    """A mean's interval is the mean of its hours' intervals, scaled about the estimate.

    Unscaled, it would be right if errors lasted for the whole span. They partly cancel, and the
    held-out stations show how far.

    Attributes
    ----------
    day, period : float
        The factors for a day's mean, and for that of all the hours.
    stations : pandas.DataFrame
        Each tested station's `hours`, and its `observed` and held-out `estimate` over them.
    """

    day: float
    period: float
    stations: pd.DataFrame

    @classmethod
    def of(cls, maps: HourlyMaps) -> Self:
        days = _station_days(maps)
        whole = days.groupby(IDENTITY).sum()
        whole = _means(whole[whole["hours"] >= LEAST_SHARE * whole["hours"].max()])
        days = _means(days[days["hours"] >= 24 * MIN_COVERAGE])
        return cls(_factor(days), _factor(whole), whole.reset_index())

    def around(self, means: np.ndarray, span: Period) -> np.ndarray:
        """From the means of the hourly estimate, low and high, to those of a day or the period."""
        factor = self.day if span.day else self.period
        return np.stack([means[0], *(means[0] + factor * (means[1:] - means[0])).clip(0)])

    @property
    def basis(self) -> str:
        """A sentence on what the intervals rest on."""
        if self.stations.empty:
            return (
                "No held-out station is stored for these hours, so a mean’s interval is the mean "
                "of its hours’ intervals, which may be wider than it need be."
            )
        return (
            f"The 90% intervals of means come from the errors at "
            f"{counted(len(self.stations), 'held-out station')} over the same spans."
        )


def bound_columns(name: str, bounds: Iterable[Any]) -> dict[str, Any]:
    """An estimate and the ends of its interval, under their names in the tables."""
    return dict(zip((name, f"{name}_low", f"{name}_high"), bounds, strict=True))


def weather_margin(differences: np.ndarray, chance: float) -> np.ndarray:
    """How far above its lasting value each series' mean could be, by the luck of the weather.

    Days that follow each other are alike, so they count as fewer: by the lag-one autocorrelation,
    pooled over the series.

    Parameters
    ----------
    differences : numpy.ndarray
        Shaped (days, series), with `FEWEST_DAYS` or more, and no NaN.
    chance : float
        How often the margin may be exceeded.
    """
    from scipy.special import stdtrit

    days = len(differences)
    departures = differences - differences.mean(axis=0)
    lagged = np.sum(departures[1:] * departures[:-1]) / (np.sum(departures**2) or 1)
    # Taking out the mean lowers the estimate by about 1 / days.
    correlation = np.clip(lagged + 1 / days, 0, MOST_AUTOCORRELATION)
    independent = max(days * (1 - correlation) / (1 + correlation), 2)
    error = differences.std(axis=0, ddof=1) / math.sqrt(independent)
    return stdtrit(independent - 1, 1 - chance) * error


def rank_ranges(bounds: np.ndarray, daily: np.ndarray) -> np.ndarray:
    """The best and worst rank, from 1 for the highest, that each place's mean could have.

    One place is above another if it is higher day by day, by more than the weather explains.
    Errors that all places share drop out of such paired differences. It is also above if their
    means differ by more than the root of the summed squares of the margins that face each other.

    Parameters
    ----------
    bounds : numpy.ndarray
        Each place's mean and its interval, shaped (3, places). NaN has no rank.
    daily : numpy.ndarray
        Each place's daily means, shaped (days, places).

    Examples
    --------
    >>> bounds = np.array([[50, 48, 20], [45, 43, 15], [55, 53, 25]])
    >>> rank_ranges(bounds, np.empty((0, 3))).tolist()
    [[1.0, 1.0, 3.0], [2.0, 2.0, 3.0]]
    """
    estimate, low, high = bounds
    ranked = np.isfinite(estimate)
    logs = np.log1p(daily[np.isfinite(daily[:, ranked]).all(axis=1)][:, ranked])
    # Each place is compared with all the others, in both directions.
    chance = (1 - COVERAGE) / (2 * ranked.sum() or 1)
    higher, lower = np.zeros((2, len(estimate)))
    for column, place in enumerate(np.flatnonzero(ranked)):
        lead = estimate[place] - estimate
        exceeded = lead > np.hypot(estimate[place] - low[place], high - estimate)
        if len(logs) >= FEWEST_DAYS:
            ratios = logs[:, [column]] - logs
            margin = np.maximum(weather_margin(ratios, chance), LEAST_DIFFERENCE)
            exceeded[ranked] |= (ratios.mean(axis=0) > margin) & (lead[ranked] > 0)
        higher += exceeded
        lower[place] = exceeded.sum()
    return np.where(ranked, [1 + higher, ranked.sum() - lower], np.nan)


def _station_days(maps: HourlyMaps) -> pd.DataFrame:
    """Each usable station's sums for each day, over the hours in which it was held out."""
    names = {maps.pollutant.name + suffix: name for suffix, name in COLUMNS.items()}
    columns = dict.fromkeys(names, pa.float64()) | {"on_map": pa.bool_()}
    stored = InstrumentRows(maps.folder)
    sums = []
    for day in maps.days():
        rows = stored.read(["stations"], day.hours, columns).rename(columns=names)
        rows = rows[(rows["flag"] == Flag.OK) & rows["on_map"].ne(False)].dropna(subset=VALUES)
        sums.append(rows.assign(hours=1).groupby(IDENTITY)[[*VALUES, "hours"]].sum())
    return pd.concat(sums)


def _means(sums: pd.DataFrame) -> pd.DataFrame:
    return sums[VALUES].div(sums["hours"], axis=0).assign(hours=sums["hours"])


def _factor(means: pd.DataFrame) -> float:
    """By how much the margins must be scaled to hold nine in ten of the observed means."""
    # A monitor may read below zero; a concentration cannot.
    error = means["observed"].clip(lower=0) - means["estimate"]
    margin = means["high"].where(error >= 0, means["low"]) - means["estimate"]
    ratios = (error / margin)[margin != 0]
    if ratios.empty:
        return 1.0
    # Errors last at a site, so it is the sites that count as evidence.
    stations = ratios.index.nunique()
    squares = stations * ratios.quantile(COVERAGE) ** 2 + PRIOR_STATIONS
    return math.sqrt(squares / (stations + PRIOR_STATIONS))

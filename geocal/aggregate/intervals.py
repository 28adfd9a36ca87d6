"""90% intervals for daily and period means, from errors at held-out stations over such spans."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from geocal.aggregate.maps import HourlyMaps, Period
from geocal.aggregate.stored_tables import IDENTITY, TEXT, as_frame, read_columns
from geocal.aggregate.totals import MIN_COVERAGE
from geocal.flags import Flag
from geocal.mapping.intervals import COVERAGE
from geocal.words import counted

# The view that errors never cancel counts as much as this many stations.
PRIOR_STATIONS = 1
# A station's errors say something of a period if it has this share of the most hours that any has.
LEAST_SHARE = 0.5
COLUMNS = {"": "observed", "_heldout": "estimate", "_heldout_low": "low", "_heldout_high": "high"}
VALUES = list(COLUMNS.values())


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
        days = pd.concat(_station_sums(maps))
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


def rank_ranges(bounds: np.ndarray) -> np.ndarray:
    """The best and worst place, from 1 for the highest, that each mean could have.

    One is surely above another if their difference exceeds the root of the summed squares of the
    two margins that face each other.

    >>> rank_ranges(np.array([[50, 48, 20], [45, 43, 15], [55, 53, 25]])).tolist()
    [[1, 1, 3], [2, 2, 3]]
    """
    estimate, low, high = bounds
    higher, lower = np.zeros((2, len(estimate)), dtype=int)
    for place, (value, margin) in enumerate(zip(estimate, estimate - low, strict=True)):
        exceeded = value - estimate > np.hypot(margin, high - estimate)
        higher += exceeded
        lower[place] = exceeded.sum()
    return np.stack([1 + higher, np.isfinite(estimate).sum() - lower])


def _station_sums(maps: HourlyMaps) -> list[pd.DataFrame]:
    """Each usable station's sums for each day, over the hours in which it was held out."""
    names = {maps.pollutant.name + suffix: name for suffix, name in COLUMNS.items()}
    types = TEXT | dict.fromkeys(names, pa.float64()) | {"on_map": pa.bool_()}
    days, sums = list(maps.days()), []
    # A month at a time, since pandas is slow to start on each small table.
    for some in np.array_split(np.arange(len(days)), math.ceil(len(days) / 31)):
        hours = [(day, hour) for day in some for hour in days[day].hours]
        files = (maps.folder.hour(hour) / "stations.csv" for _, hour in hours)
        rows = as_frame(read_columns(files, types)).rename(columns=names).dropna(subset=VALUES)
        rows = rows[(rows["flag"] == Flag.OK) & rows["on_map"].ne(False)]
        rows = rows.assign(day=np.array([day for day, _ in hours])[rows["file"]], hours=1)
        sums.append(rows.groupby([*IDENTITY, "day"])[[*VALUES, "hours"]].sum().droplevel("day"))
    return sums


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

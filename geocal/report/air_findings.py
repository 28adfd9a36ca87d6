"""The figures behind `templates/air.html`: how bad the air was, where, for whom and when."""

from typing import Any

import numpy as np
import pandas as pd

from geocal.period.air import PeriodAir
from geocal.period.hotspots import find_hotspots
from geocal.period.places import worst_place
from geocal.times import HOUR

EPISODES = 5
# An episode lasts while the running mean is above this quantile of its own values.
EPISODE_QUANTILE = 0.75
# With an interval wider than this, a decimal would mean nothing. [µg/m³]
WIDEST_FOR_DECIMAL = 4


class AirFindings:
    """A `PeriodAir` that has values, as its page tells it. Counts of people are rounded.

    Attributes
    ----------
    mean, low, high : float
        The region's mean and its 90% interval, to be shown in the format `style`. [µg/m³]
    days : pandas.DataFrame
        The complete ones of `PeriodAir.days`.
    spots : pandas.DataFrame
        The table of the `hotspots`, with the number of `instruments` that each rests on.
    """

    def __init__(self, air: PeriodAir) -> None:
        self._air = air
        self.mean, self.low, self.high = air.average(air.mean)
        self.style = self.style_for(self.low, self.high)
        self.worst_place = worst_place(air.maps.surface(air.mean[0]))
        self.worst_mean = np.nanmax(air.mean[0])
        self.days = air.days.dropna(subset="estimate")
        self.episodes = episodes(air.hours)
        self.hotspots = find_hotspots(air.maps, air.layout.people)
        self.spots = _rounded(self.hotspots.table).eval("instruments = sensors + stations")

    @staticmethod
    def style_for(low: Any, high: Any) -> str:
        """The format that rounds means to what their intervals know."""
        return ",.0f" if np.any(high - low >= WIDEST_FOR_DECIMAL) else ".1f"

    @property
    def limits(self) -> pd.DataFrame:
        """Each limit, with the days above it: the region's, and the `min` and `max` of any cell."""
        return pd.DataFrame(
            {
                **vars(limit),
                **(self.days > limit.daily).sum(),
                "min": np.nanmin(cells[0]),
                "max": np.nanmax(cells[0]),
            }
            for limit, cells in self._air.days_above.items()
        )

    @property
    def districts(self) -> pd.DataFrame:
        """By rank. Those with no mean keep their rows, at the end."""
        assert self._air.districts is not None
        return _rounded(self._air.districts.sort_values("rank"))

    @property
    def residents(self) -> float:
        assert self._air.layout.people is not None
        return _three_digits(self._air.layout.people[~np.isnan(self._air.mean[0])].sum())

    @property
    def exposure(self) -> pd.DataFrame:
        """The rows of exposure.csv, less the categories that nobody could have reached."""
        assert self._air.exposure is not None
        rows = _rounded(self._air.exposure.dropna(subset="people"))
        is_limit = rows["meaning"].str.contains(" for a ")
        return rows[is_limit | (rows["people_high"] > 0)]

    @property
    def stations(self) -> pd.DataFrame:
        """Each station's mean and the map's there, the largest `error` first."""
        rows = self._air.intervals.stations.eval("error = estimate - observed")
        return rows.sort_values("error", key=abs, ascending=False)


def episodes(hours: pd.Series) -> pd.DataFrame:
    """The worst stretches of hourly means: `start`, `hours`, `mean`, `peak` and `peak_at`.

    They are ranked by the highest of their running means, which span a day if the period allows.
    The worst hour of all is always in one.
    """
    hours = hours.dropna()
    running = hours.rolling(int(np.clip(len(hours) // 4, 1, 24)) * HOUR, center=True).mean()
    is_worst = (hours.index == hours.idxmax()) & (hours > hours.min())
    table = pd.DataFrame({"time": hours.index, "hour": hours, "day": running, "worst": is_worst})
    table = table[is_worst | (running > running.quantile(EPISODE_QUANTILE))]
    runs = table.groupby((table["time"].diff() != HOUR).cumsum())
    found = runs["hour"].agg(hours="size", mean="mean", peak="max", peak_at="idxmax")
    found.insert(0, "start", runs["time"].first())
    chosen = runs[["worst", "day"]].max().sort_values(["worst", "day"]).tail(EPISODES)
    return found.loc[chosen["day"].nlargest(EPISODES).index].reset_index(drop=True)


def _rounded(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.assign(**_three_digits(rows.filter(like="people").astype(float)))


def _three_digits(people: Any) -> Any:
    """To three significant digits, which is more than a population grid can promise."""
    step = 10 ** np.fmax(np.floor(np.log10(np.fmax(people, 1))) - 2, 0)
    return np.round(people / step) * step

"""Tables of districts or points: by hour, by local day and for the whole period."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from geocal.errors import InputError
from geocal.period.intervals import bound_columns, rank_ranges
from geocal.period.maps import MIN_COVERAGE, HourlyMaps, Period
from geocal.period.means import NOWCAST_SPAN, nowcast_hours, nowcast_of
from geocal.period.places import Places, points_on
from geocal.period.population import lay_out
from geocal.period.totals import Levels, Rules, Tally, Totals, read_days
from geocal.settings import FileOptions
from geocal.times import HOUR

Step = Literal["hour", "day", "period"]
DECIMALS = 3
# No mean is known better than this, and no limit is stated more finely.
MEAN_DECIMALS = 1


def district_table(
    maps: HourlyMaps,
    districts: Any,
    by: Step = "day",
    *,
    name_column: str | None = None,
    layer: str | None = None,
    population: str | Path | None = None,
    population_unit: str | None = None,
    above: Levels = None,
    days_above: Levels = None,
    nowcast: bool = False,
    min_coverage: float = MIN_COVERAGE,
) -> pd.DataFrame:
    """Each district's mean and its 90% interval. A cell counts by its area inside the district.

    Parameters
    ----------
    maps : HourlyMaps
    districts : path or geopandas.GeoDataFrame
        Polygons in any CRS.
    by : {"hour", "day", "period"}
        What one row covers.
    name_column : str, optional
        The column that names the districts.
    layer : str, optional
        The layer, in a file with several.
    population : path or str, optional
        A raster, or a column of the districts. Adds the mean weighted by people.
    population_unit : {"count", "density"}, optional
        People, or people per km². Needed if the source does not say, and the two differ.
    above, days_above : float or list of float, optional
        Add `hours_above`, for a day or the period, and `days_above`, for the period. With several
        levels, each column's name ends in its own. [µg/m³]
    nowcast : bool
        Adds the NowCast to hourly rows.
    min_coverage : float
        The share of its hours that a day or the period needs to have a mean.

    Returns
    -------
    pandas.DataFrame
        A row for each district at each step, with the columns of `districts_*.csv`. [µg/m³]
    """
    places = lay_out(maps, districts, name_column, layer, population, population_unit).districts
    assert places
    rules = Rules.of(maps, min_coverage, above, days_above, intervals=True)
    return _table(by, PlaceTally(rules, places, nowcast))


def point_series(
    maps: HourlyMaps,
    points: Any,
    by: Step = "hour",
    *,
    options: FileOptions | None = None,
    above: Levels = None,
    days_above: Levels = None,
    nowcast: bool = False,
    min_coverage: float = MIN_COVERAGE,
) -> pd.DataFrame:
    """The value of the cell that holds each point, with its 90% interval.

    Parameters
    ----------
    maps : HourlyMaps
    points : path or pandas.DataFrame
        With `id`, `lon` and `lat`.
    by : {"hour", "day", "period"}
        What one row covers.
    options : FileOptions, optional
        How to read the points.
    above, days_above, nowcast, min_coverage
        As in `district_table`.

    Returns
    -------
    pandas.DataFrame
        A row for each point at each step, with the columns of `points_*.csv`. [µg/m³]
    """
    places = points_on(maps, points, options)
    rules = Rules.of(maps, min_coverage, above, days_above, intervals=True)
    return _table(by, PlaceTally(rules, places, nowcast))


class PlaceTally(Tally):
    """The totals of some places' means, and their rows in the three tables.

    Values are shaped (layers, weightings, places). Where there is a weighting by people it is the
    last, and decides the days above and the ranks.
    """

    def __init__(self, rules: Rules, places: Places, nowcast: bool = False) -> None:
        super().__init__(rules)
        self.places = places
        self._name = rules.maps.pollutant.name
        self._daily: list[np.ndarray] = []
        self._nowcast = nowcast
        self._recent = {
            hour: places.means(rules.maps.read(hour)[None])[0, 0]
            for hour in (nowcast_hours(rules.maps, rules.maps.period.hours[0]) if nowcast else [])
        }

    def start_day(self, day: Period) -> None:
        super().start_day(day)
        self._hourly: list[dict[str, Any]] = []

    def add_hour(self, hour: pd.Timestamp, layers: np.ndarray) -> None:
        means = self.places.means(layers)
        super().add_hour(hour, means)
        columns: dict[str, Any] = {
            **Period(hour, hour + HOUR, [hour]).labels,
            "local_start": self.rules.maps.local(hour).isoformat(),
            **self._mean_columns(means),
        }
        if self.places.outlines is not None:
            columns |= self.places.details(layers[0], self._name)
        if self._nowcast:
            recent = self._recent | {hour: means[0, 0]}
            self._recent = {start: recent[start] for start in recent if hour - start < NOWCAST_SPAN}
            columns[f"{self._name}_nowcast"] = nowcast_of(self._recent, hour)
        self._hourly.append(columns)

    def end_day(self) -> None:
        super().end_day()
        self._daily.append(self.day.mean[0, -1])

    def rank_ranges(self, mean: np.ndarray) -> dict[str, np.ndarray]:
        best, worst = rank_ranges(mean[:, -1], np.array(self._daily))
        return {"best_rank": best, "worst_rank": worst}

    def rows(self, step: Step) -> pd.DataFrame:
        """Those of the day that was just read, by hour or as one; or of the whole period."""
        if step == "hour":
            return self._frame(self._hourly)
        if step == "day":
            return self._frame([self._total_columns(self.day)])
        columns = self._total_columns(self.whole)
        for name, level in level_columns("days_above", self.rules.days_above).items():
            columns |= bound_columns(name, self.whole.days_above(level)[:, -1])
        if self.rules.days_above:
            columns["days"] = self.whole.days[-1]
        if self.places.outlines is not None:
            columns |= self.rank_ranges(self.whole.mean)
        return self._frame([columns])

    def _mean_columns(self, means: np.ndarray) -> dict[str, Any]:
        columns = bound_columns(self._name, means[:, 0])
        if len(self.places.weights) > 1:
            columns |= bound_columns(f"{self._name}_weighted", means[:, 1])
        return columns

    def _total_columns(self, totals: Totals) -> dict[str, Any]:
        columns = {
            **totals.period.labels,
            **self._mean_columns(totals.mean.round(MEAN_DECIMALS)),
            f"{self._name}_highest_hour": totals.highest[0].round(MEAN_DECIMALS),
            "hours": totals.hours[0],
            "expected_hours": totals.period.expected_hours,
        }
        for name, level in level_columns("hours_above", self.rules.above).items():
            columns[name] = totals.hours_above(level)[0]
        return columns

    def _frame(self, times: list[dict[str, Any]]) -> pd.DataFrame:
        """A row for each place at each of some times."""
        labels = self.places.labels
        table = labels.loc[np.tile(labels.index, len(times))].reset_index(drop=True)
        for name, column in pd.DataFrame(times).items():
            if column.dtype != object:
                table[name] = column.array.repeat(len(labels))
            elif column[0].dtype.kind == "f":
                table[name] = np.concatenate(column, dtype=float).round(DECIMALS)
            else:
                table[name] = np.concatenate(column)
        return table


def level_columns(name: str, levels: Sequence[float]) -> dict[str, float]:
    """A column's name for each level. One level alone needs no number.

    >>> level_columns("hours_above", [50]), list(level_columns("hours_above", [50, 100]))
    ({'hours_above': 50}, ['hours_above_50', 'hours_above_100'])
    """
    return {f"{name}_{level:g}" if len(levels) > 1 else name: level for level in levels}


def _table(step: Step, tally: PlaceTally) -> pd.DataFrame:
    if step not in get_args(Step):
        raise InputError(f"by={step!r} is not a step. Give 'hour', 'day' or 'period'.")
    pieces = [tally.rows(step) for _ in read_days(tally) if step != "period"]
    table = pd.concat(pieces or [tally.rows(step)], ignore_index=True)
    return table.assign(start=pd.to_datetime(table["start"]), end=pd.to_datetime(table["end"]))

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
        The hours to use.
    districts : path or geopandas.GeoDataFrame
        Polygons in any CRS. Each feature is a district, even if two share a name.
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

    Columns
    -------
    district, feature
        The name, and the feature's place in the file, from 1.
    start, end, local_start, date
        What the row covers, in UTC and on the local clock. A step with no map has no row.
    pm25, pm25_low, pm25_high
        The mean by area and its 90% interval; empty if incomplete.
    pm25_min, pm25_max, mapped_share
        Hourly: the lowest and highest cell, and the share of the area that has a value.
    pm25_nowcast
        Hourly, with `nowcast`.
    population, pm25_weighted
        With `population`: the people, and the mean over them, also with `_low` and `_high`.
    pm25_highest_hour, hours, expected_hours, hours_above
        For a day or the period: the worst hour, and the hours with a value, in all, and above.
    days, days_above
        For the period: the complete days, and those above, also with `_low` and `_high`.
    best_rank, worst_rank
        For the period: a 90% range of the district's rank, where 1 is the most polluted.

    Notes
    -----
    Ranks and days above use the mean over people, if there is one. Most of the map's error is
    common to all districts, so ranks come from paired differences. One district is above another if
    the mean log ratio of their daily means is over 3% and passes a t test, which allows for
    autocorrelation and for the number of comparisons. That needs three complete days. It is also
    above if the difference exceeds the root sum of squares of the two facing margins. A district
    that rests on one biased sensor can still be ranked wrongly.

    A population raster has one band, in any CRS; negative values are no data. Its cells are split
    among the map's cells and the districts, so that nobody is lost or counted twice. A column's
    people are spread evenly over each district. People outside the map are left out.

    Without `population_unit`, a word in the file, band or column name decides, such as density, km2
    or `_pd_`, and count, `_ppp_` or `GHS_POP`. Next, a column of whole numbers is a count. If both
    units then give totals within 2%, either will do. Otherwise it is an error.

    Examples
    --------
    >>> from geocal import aggregate
    >>> table = aggregate.district_table(aggregate.HourlyMaps("maps"), "districts.gpkg", "period")
    >>> table["hours"].tolist()
    [48]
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
        The hours to use.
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
        A row for each point at each step: `id`, `lon` and `lat`, and those columns of
        `district_table` that apply to one cell. A point off the map has empty values. [µg/m³]

    Examples
    --------
    >>> from geocal import aggregate
    >>> school = pd.DataFrame({"id": ["school"], "lon": [120.66], "lat": [24.15]})
    >>> len(aggregate.point_series(aggregate.HourlyMaps("maps"), school, by="day"))
    2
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

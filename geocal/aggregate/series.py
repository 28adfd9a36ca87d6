"""Tables of districts or points: by hour, by local day and for the whole period."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from geocal.aggregate.air import lay_out
from geocal.aggregate.intervals import MeanIntervals, rank_ranges
from geocal.aggregate.maps import HourlyMaps, Period
from geocal.aggregate.places import Districts, Places, points_on
from geocal.aggregate.recent import WINDOW, weighted, window
from geocal.aggregate.totals import MIN_COVERAGE, DaysAbove, totals_by_day
from geocal.errors import InputError
from geocal.settings import FileOptions
from geocal.times import HOUR, iso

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
    above: float | None = None,
    days_above: float | None = None,
    nowcast: bool = False,
    min_coverage: float = MIN_COVERAGE,
) -> pd.DataFrame:
    """Each district's mean and its 90% interval. A cell counts by its area inside the district.

    Parameters
    ----------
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
        People, or people per km². By default, a count unless its name or unit says otherwise.
    days_above : float, optional
        Adds `days_above`, for the period. [µg/m³]
    above : float, optional
        Adds `hours_above`, for a day or the period. [µg/m³]
    nowcast : bool
        Adds the NowCast to hourly rows.
    min_coverage : float
        The share of its hours that a day or the period needs to have a mean.
    """
    places, _ = lay_out(maps, districts, name_column, layer, population, population_unit)
    assert places
    return _table(by, maps, places, above, days_above, nowcast, min_coverage)


def point_series(
    maps: HourlyMaps,
    points: Any,
    by: Step = "hour",
    *,
    options: FileOptions | None = None,
    above: float | None = None,
    days_above: float | None = None,
    nowcast: bool = False,
    min_coverage: float = MIN_COVERAGE,
) -> pd.DataFrame:
    """The value of the cell that holds each point, with its 90% interval.

    `points` is a file or table with `id`, `lon` and `lat`, and `options` say how to read it.
    The rest is as in `district_table`.
    """
    places = points_on(maps, points, options)
    return _table(by, maps, places, above, days_above, nowcast, min_coverage)


def place_tables(
    maps: HourlyMaps,
    places: Places,
    intervals: MeanIntervals | None,
    above: float | None,
    days_above: float | None,
    nowcast: bool,
    min_coverage: float,
    hourly: bool = True,
) -> Iterator[tuple[Step, pd.DataFrame]]:
    """The tables in pieces of at most a day, from one reading of the maps.

    Those of the days and the period are left out if there are no `intervals`.
    """
    name, first = maps.pollutant.name, maps.period.hours[0]
    earlier = [hour for hour in window(maps, first) if hour < first] if nowcast else []
    recent = {hour: places.means(maps.read(hour)[None])[0, 0] for hour in earlier}
    counter = None if days_above is None else DaysAbove(days_above)
    hours: list[dict[str, np.ndarray]] = []

    def by_weighting(bounds: np.ndarray) -> dict[str, np.ndarray]:
        named = zip((name, f"{name}_weighted"), bounds.swapaxes(0, 1), strict=False)
        return {key: each for pair in named for key, each in bound_columns(*pair).items()}

    def read(hour: pd.Timestamp) -> np.ndarray:
        nonlocal recent
        means = places.means(layers := maps.layers(hour))
        if not hourly:
            return means
        columns = by_weighting(means)
        columns |= {key.format(name): each for key, each in places.details(layers[0]).items()}
        if nowcast:
            recent = {start: kept for start, kept in recent.items() if hour - start < WINDOW}
            recent[hour] = means[0, 0]
            columns[f"{name}_nowcast"] = weighted(recent, hour)
        hours.append(columns)
        return means

    for period, totals in totals_by_day(maps, read, above):
        if hours:
            times = [
                {"start": iso(h), "end": iso(h + HOUR), "local_start": maps.local(h).isoformat()}
                for h in period.hours
            ]
            yield "hour", _rows(places, times, hours)
            hours.clear()
        if not intervals:
            continue
        bounds = intervals.around(totals.mean(period.needed_hours(min_coverage)), period)
        columns = by_weighting(bounds.round(MEAN_DECIMALS)) | {
            f"{name}_highest_hour": totals.highest[0].round(MEAN_DECIMALS),
            "hours": totals.hours[0],
            "expected_hours": np.full(len(places.labels), period.expected_hours),
        }
        if above is not None:
            columns["hours_above"] = totals.above[0]
        if period.day:
            if counter:
                counter.add(bounds)
            yield "day", _rows(places, [span(period)], [columns])
            continue
        # As in the report, people decide these where they are known.
        if counter:
            columns |= bound_columns("days_above", counter.days[:, -1])
            columns["days"] = np.nan_to_num(counter.complete[-1]).astype(int)
        if isinstance(places, Districts):
            ranks = np.where(np.isnan(bounds[0, -1]), np.nan, rank_ranges(bounds[:, -1]))
            columns |= {"best_rank": ranks[0], "worst_rank": ranks[1]}
        yield "period", _rows(places, [span(period)], [columns])


def bound_columns(name: str, bounds: np.ndarray) -> dict[str, np.ndarray]:
    return dict(zip((name, f"{name}_low", f"{name}_high"), bounds, strict=True))


def span(period: Period) -> dict[str, str]:
    """The columns that say which day or period a row covers."""
    day = {"date": period.day.isoformat()} if period.day else {}
    return day | {"start": iso(period.start), "end": iso(period.end)}


def _rows(
    places: Places, times: list[dict[str, str]], numbers: list[dict[str, np.ndarray]]
) -> pd.DataFrame:
    """A row for each place at each of some times."""
    time, place = np.divmod(np.arange(len(times) * len(places.labels)), len(places.labels))
    columns = {name: labels.array.take(place) for name, labels in places.labels.items()}
    columns |= {name: pd.array([t[name] for t in times], "str").take(time) for name in times[0]}
    for name in numbers[0]:
        values = np.concatenate([each[name] for each in numbers])
        columns[name] = values.astype(float).round(DECIMALS) if values.dtype.kind == "f" else values
    return pd.DataFrame(columns, copy=False)


def _table(
    step: Step,
    maps: HourlyMaps,
    places: Places,
    above: float | None,
    days_above: float | None,
    nowcast: bool,
    min_coverage: float,
) -> pd.DataFrame:
    if step not in get_args(Step):
        raise InputError(f"by={step!r} is not a step. Give 'hour', 'day' or 'period'.")
    maps.period.needed_hours(min_coverage)  # refuses a bad share, even for hourly rows
    intervals = None if (hourly := step == "hour") else MeanIntervals.of(maps)
    tables = place_tables(maps, places, intervals, above, days_above, nowcast, min_coverage, hourly)
    table = pd.concat([piece for kind, piece in tables if kind == step], ignore_index=True)
    for end in "start", "end":
        row, times = table[end].factorize()
        table[end] = pd.to_datetime(times)[row]
    return table

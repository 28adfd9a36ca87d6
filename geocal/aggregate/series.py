"""Tables of districts or points: by hour, by local day and for the whole period."""

from collections.abc import Iterator
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from geocal.aggregate.maps import HourlyMaps, Period
from geocal.aggregate.places import VALUE, Places, districts_on, points_on
from geocal.aggregate.recent import WINDOW, weighted, window
from geocal.aggregate.totals import MIN_COVERAGE, Totals, totals_by_day
from geocal.errors import InputError
from geocal.settings import FileOptions
from geocal.times import HOUR, iso

Step = Literal["hour", "day", "period"]
DECIMALS = 3


def district_table(
    maps: HourlyMaps,
    districts: Any,
    by: Step = "day",
    *,
    name_column: str | None = None,
    layer: str | None = None,
    above: float | None = None,
    nowcast: bool = False,
    min_coverage: float = MIN_COVERAGE,
) -> pd.DataFrame:
    """Each district's mean, with every cell weighted by its area inside the district.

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
    above : float, optional
        Adds `hours_above`, for a day or the period. [µg/m³]
    nowcast : bool
        Adds the NowCast to hourly rows.
    min_coverage : float
        The share of its hours that a day or the period needs to have a mean.
    """
    places = districts_on(maps, districts, name_column, layer)
    return _only(by, place_tables(maps, places, above, nowcast, min_coverage))


def point_series(
    maps: HourlyMaps,
    points: Any,
    by: Step = "hour",
    *,
    options: FileOptions | None = None,
    above: float | None = None,
    nowcast: bool = False,
    min_coverage: float = MIN_COVERAGE,
) -> pd.DataFrame:
    """The value of the cell that holds each point; by hour, with its 90% interval.

    `points` is a file or table with `id`, `lon` and `lat`, and `options` say how to read it.
    The rest is as in `district_table`.
    """
    places = points_on(maps, points, options)
    return _only(by, place_tables(maps, places, above, nowcast, min_coverage))


def place_tables(
    maps: HourlyMaps, places: Places, above: float | None, nowcast: bool, min_coverage: float
) -> Iterator[tuple[Step, pd.DataFrame]]:
    """The three tables in pieces of at most a day, from one reading of the maps."""
    name, first = maps.pollutant.name, maps.period.hours[0]
    earlier = [hour for hour in window(maps, first) if hour < first] if nowcast else []
    recent = {hour: places.measure(maps, hour)[VALUE] for hour in earlier}
    pieces: list[pd.DataFrame] = []

    def read(hour: pd.Timestamp) -> np.ndarray:
        nonlocal recent
        measured = places.measure(maps, hour)
        if nowcast:
            recent = {start: kept for start, kept in recent.items() if hour - start < WINDOW}
            recent[hour] = measured[VALUE]
            measured["{}_nowcast"] = weighted(recent, hour)
        times = {"start": iso(hour), "end": iso(hour + HOUR)}
        times["local_start"] = maps.local(hour).isoformat()
        columns = {key.format(name): values for key, values in measured.items()}
        pieces.append(_rows(places, times, columns))
        return measured[VALUE]

    for period, totals in totals_by_day(maps, read, (len(places.labels),), above):
        if period.day:
            yield "hour", pd.concat(pieces, ignore_index=True)
            pieces.clear()
        statistics = _statistics(name, period, totals, min_coverage)
        if above is not None:
            statistics["hours_above"] = totals.above
        yield "day" if period.day else "period", _rows(places, span(period), statistics)


def span(period: Period) -> dict[str, str]:
    """The columns that say which day or period a row covers."""
    day = {"date": period.day.isoformat()} if period.day else {}
    return day | {"start": iso(period.start), "end": iso(period.end)}


def _statistics(name: str, period: Period, totals: Totals, min_coverage: float) -> dict[str, Any]:
    return {
        name: totals.mean(period.needed_hours(min_coverage)),
        f"{name}_highest_hour": totals.highest,
        "hours": totals.hours,
        "expected_hours": np.full(len(totals.hours), period.expected_hours),
    }


def _rows(places: Places, times: dict[str, str], numbers: dict[str, np.ndarray]) -> pd.DataFrame:
    rounded = {
        column: values.astype(float).round(DECIMALS) if values.dtype.kind == "f" else values
        for column, values in numbers.items()
    }
    return pd.DataFrame({**places.labels, **times, **rounded})


def _only(step: Step, tables: Iterator[tuple[Step, pd.DataFrame]]) -> pd.DataFrame:
    if step not in get_args(Step):
        raise InputError(f"by={step!r} is not a step. Give 'hour', 'day' or 'period'.")
    table = pd.concat([piece for kind, piece in tables if kind == step], ignore_index=True)
    return table.assign(**{end: pd.to_datetime(table[end]) for end in ("start", "end")})

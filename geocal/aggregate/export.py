"""The work of `geocal aggregate`: which aggregates are made, in one pass over the hours."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import pandas as pd

from geocal.aggregate.cube import netcdf_library, write_netcdf
from geocal.aggregate.files import Aggregates, AggregateWriter, day_row
from geocal.aggregate.qgis import write_qgis_layers
from geocal.errors import InputError
from geocal.period.exposure import CHOSEN, Limit, daily_levels, exposure, limits_for
from geocal.period.intervals import MeanIntervals
from geocal.period.maps import MIN_COVERAGE, HourlyMaps
from geocal.period.places import Places, points_on
from geocal.period.population import Geography, lay_out
from geocal.period.tables import PlaceTally
from geocal.period.totals import (
    Levels,
    RegionTally,
    Rules,
)
from geocal.settings import FileOptions
from geocal.storage import FORMAT, to_json, write_text


def write_aggregates(
    maps: HourlyMaps,
    out: str | Path | None = None,
    *,
    daily: bool = False,
    mean: bool = False,
    above: Levels = None,
    days_above: Levels = None,
    nowcast: bool = False,
    points: Any = None,
    hotspots: bool = False,
    sensors: bool = False,
    picture: bool = False,
    animation: bool = False,
    stretch: bool = False,
    netcdf: bool = False,
    qgis: bool = False,
    options: FileOptions | None = None,
    min_coverage: float = MIN_COVERAGE,
    **geography: Unpack[Geography],
) -> Aggregates:
    """Write the files of `geocal aggregate`; with none chosen, `daily` and `mean`.

    Parameters
    ----------
    maps : HourlyMaps
        The hours to combine.
    out : path, optional
        By default `DIR.aggregates`, beside the maps' folder, since that folder may be public and
        the points may be people's homes.
    daily, mean : bool
        A mean raster for each local day; and rasters of the period's mean and highest hour.
    above, days_above : float or list of float, optional
        Count each cell's hours, or its daily means, above these levels. [µg/m³]
    nowcast : bool
        The last hour's NowCast and, in the tables, every hour's.
    points, options
        Tables of the series at some points, as in `point_series`.
    districts, name_column, layer, population, population_unit
        Tables of the districts' means, as in `district_table`. A population adds `exposure.csv`.
    hotspots, sensors : bool
        The results of `find_hotspots`; and those of `sensor_series` and `instrument_table`.
    picture, animation : bool
        A PNG of the mean, and a GIF of the hours or days.
    stretch : bool
        Stretch their colours to the values, in place of the health scale.
    netcdf, qgis : bool
        All the hours in one NetCDF file, and a layer file that steps through them in QGIS.
    min_coverage : float
        The share of its hours that a mean needs.

    Returns
    -------
    Aggregates
        The `folder`, the `files` written into it, `notes` on them, and any `private` files.

    Columns of days.csv
    -------------------
    date, start, end, hours, expected_hours, complete
        Each local day that has a map.
    pm25, pm25_low, pm25_high, pm25_min, pm25_max
        The mean of its raster with its interval, and the lowest and highest cell. [µg/m³]
    share_above, pm25_weighted, people_above
        With `days_above`, with `population`, and with both.

    Notes
    -----
    Every raster has a QGIS style. With several levels, columns carry theirs, as in
    `hours_above_35`. Pictures outline any districts. The files of `sensors` may not be written into
    the public folder, since a later restriction would not reach them.

    Examples
    --------
    >>> from geocal import aggregate
    >>> aggregate.write_aggregates(aggregate.HourlyMaps("maps"), mean=True, above=35).folder.name
    'maps.aggregates'
    """
    # Whatever can be refused is refused before anything is written.
    export = AggregateWriter(maps, Path(out) if out else maps.folder.beside("aggregates"))
    export.check(sensors, is_chosen=bool(out), has_points=points is not None)
    if stretch and not (picture or animation):
        raise InputError("`stretch` sets the colours of a picture. Give `picture` or `animation`.")
    if netcdf:
        netcdf_library()
    rules = Rules.of(maps, min_coverage, above, days_above)
    layout = lay_out(maps, **geography)
    places: dict[str, Places] = {"districts": layout.districts} if layout.districts else {}
    if points is not None:
        places["points"] = points_on(maps, points, options)

    has_days = any([daily, rules.days_above, layout.people is not None])
    has_bounds = any([has_days, mean, places])
    others = picture, rules.above, nowcast, netcdf, sensors, hotspots, animation, qgis
    if not (has_bounds or any(others)):
        daily = mean = has_days = has_bounds = True
    if qgis:
        write_qgis_layers(maps, export.add(f"{export.name()}.qlr"))
    if sensors:
        export.sensors()
    if nowcast:
        export.nowcast()
    if has_bounds:
        rules = replace(rules, intervals=MeanIntervals.of(maps))
    if has_bounds or picture or rules.above:
        limits = limits_for(maps.pollutant)
        known = [limit.daily for limit in limits]
        limits += [Limit(CHOSEN, level) for level in rules.days_above if level not in known]
        levels = rules.days_above if layout.people is None else [*daily_levels(maps, limits)]
        region = RegionTally(replace(rules, days_above=levels), layout.people)
        tallies = {kind: PlaceTally(rules, each, nowcast) for kind, each in places.items()}
        days = []
        for _ in export.read_days(region, tallies):
            if has_days:
                days.append(day_row(region, rules.days_above))
            if daily:
                export.day(region.day)
        if has_days:
            export.days(pd.DataFrame(days), daily, min_coverage)
        export.period(region.whole, rules, mean)
        if layout.people is not None:
            export.count("population", "people", layout.people, "people")
            export.table("exposure.csv", exposure(region, limits))
            export.notes.append(
                f"{layout.note} That puts {layout.people[region.whole.hours > 0].sum():,.0f} "
                "people on the maps."
            )
    if rules.intervals:
        export.notes.append(rules.intervals.basis)
    if hotspots:
        export.hotspots(layout.people)
    if picture or animation:
        # Matplotlib is slow to import.
        from geocal.report import pictures

        export.notes += pictures.font_notes(maps)
        if picture:
            path = export.add(f"{export.name('mean')}.png")
            pictures.write_picture(maps, region.whole, path, layout.outlines, stretch)
        if animation:
            path = export.add(f"{export.name()}.gif")
            pictures.write_animation(maps, path, layout.outlines, stretch, min_coverage)
    if netcdf:
        write_netcdf(maps, export.add(f"{export.name()}.nc"))

    record = {
        "format": FORMAT,
        **{key: maps.summary[key] for key in ("region", "pollutant", "unit", "simulated")},
        **maps.period.labels,
        "timezone": maps.timezone,
        "hours": len(maps.period.hours),
        "expected_hours": maps.period.expected_hours,
        "min_coverage": min_coverage,
        "above": _one_or_list(rules.above),
        "days_above": _one_or_list(rules.days_above),
        "attribution": maps.credits,
        "notes": export.notes,
        "files": [path.relative_to(export.folder).as_posix() for path in export.files],
    }
    write_text(export.folder / "aggregate.json", to_json(record))
    return export


def _one_or_list(levels: Sequence[float]) -> Levels:
    return levels[0] if len(levels) == 1 else levels or None

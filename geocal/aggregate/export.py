"""The work of `geocal aggregate`: which aggregates are made, in one pass over the hours."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from geocal.aggregate.cube import netcdf_library, write_netcdf
from geocal.aggregate.files import Aggregates, AggregateWriter
from geocal.aggregate.qgis import write_qgis_layers
from geocal.errors import InputError
from geocal.period.exposure import CHOSEN, Limit, daily_levels, exposure, limits_for
from geocal.period.intervals import MeanIntervals
from geocal.period.maps import MIN_COVERAGE, HourlyMaps
from geocal.period.places import PlaceWeights, points_on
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
    """Write the chosen aggregates; with none chosen, the daily means and the period's mean.

    `out` defaults to a sibling of the maps' folder, `DIR.aggregates`, since the folder itself
    may be public and the points may be people's homes. `options` say how to read `points`; the
    rest are the flags of `geocal aggregate`. `above` and `days_above` may be lists.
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
    places: dict[str, PlaceWeights] = {"districts": layout.districts} if layout.districts else {}
    if points is not None:
        places["points"] = points_on(maps, points, options)

    has_people = layout.people is not None
    needs_pass = any([daily, mean, picture, rules.above, rules.days_above, has_people, places])
    if not any([needs_pass, nowcast, netcdf, sensors, hotspots, animation, qgis]):
        daily = mean = needs_pass = True
    if qgis:
        write_qgis_layers(maps, export.add(f"{export.name()}.qlr"))
    if sensors:
        export.sensors()
    if nowcast:
        export.nowcast()
    if needs_pass:
        intervals = MeanIntervals.of(maps)
        rules = replace(rules, intervals=intervals)
        limits = limits_for(maps.pollutant)
        known = [limit.daily for limit in limits]
        limits += [Limit(CHOSEN, level) for level in rules.days_above if level not in known]
        levels = [*daily_levels(maps, limits)] if has_people else rules.days_above
        region = RegionTally(replace(rules, days_above=levels), layout.people)
        tallies = {kind: PlaceTally(rules, each, nowcast) for kind, each in places.items()}
        days = export.read(region, tallies, daily, rules.days_above)
        if daily or rules.days_above or has_people:
            export.days(days, daily, min_coverage)
        export.period(region.whole, rules, mean)
        if layout.people is not None:
            export.count("population", "people", layout.people, "people")
            export.table("exposure.csv", exposure(region, limits))
            export.notes.append(
                f"{layout.note} That puts {layout.people[region.whole.hours > 0].sum():,.0f} "
                "people on the maps."
            )
        export.notes.append(intervals.basis)
    if hotspots:
        export.hotspots(layout.people)
    if picture or animation:
        # Matplotlib is slow to import, and all drawing belongs to the reports.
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

"""Aggregates as a folder of files: the work of `geocal aggregate`."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from geocal.aggregate.air import exposure, exposure_levels, lay_out
from geocal.aggregate.cube import netcdf_library, write_netcdf
from geocal.aggregate.instruments import instrument_table, naming_sensors, sensor_series
from geocal.aggregate.intervals import MeanIntervals
from geocal.aggregate.limits import limits_for
from geocal.aggregate.maps import HourlyMaps
from geocal.aggregate.places import points_on
from geocal.aggregate.population import Population
from geocal.aggregate.qgis import write_qgis_layers
from geocal.aggregate.rasters import Aggregates, Rasters
from geocal.aggregate.series import Step, place_tables, span
from geocal.aggregate.totals import MIN_COVERAGE, checked_threshold
from geocal.errors import InputError
from geocal.publish.ownership import site_around
from geocal.settings import FileOptions
from geocal.spreadsheet import csv_writer, write_csv
from geocal.storage import FORMAT, read_record, replacing, to_json, write_text

TABLE_NAMES: dict[Step, str] = {"hour": "hourly", "day": "daily", "period": "period"}


def write_aggregates(
    maps: HourlyMaps,
    out: str | Path | None = None,
    *,
    daily: bool = False,
    mean: bool = False,
    above: float | None = None,
    days_above: float | None = None,
    nowcast: bool = False,
    districts: Any = None,
    points: Any = None,
    population: str | Path | None = None,
    sensors: bool = False,
    picture: bool = False,
    animation: bool = False,
    netcdf: bool = False,
    qgis: bool = False,
    name_column: str | None = None,
    layer: str | None = None,
    population_unit: str | None = None,
    options: FileOptions | None = None,
    min_coverage: float = MIN_COVERAGE,
) -> Aggregates:
    """Write the chosen aggregates; with none chosen, the daily means and the period's mean.

    `out` defaults to a sibling of the maps' folder, `DIR.aggregates`, since the folder itself
    may be public and the points may be people's homes. `options` say how to read `points`; the
    rest are the flags of `geocal aggregate`.
    """
    switches = daily, mean, nowcast, netcdf, sensors, picture, animation, qgis
    others = above, days_above, districts, points, population
    if not any(switches) and all(other is None for other in others):
        daily = mean = True
    done = Aggregates(Path(out) if out else maps.folder.beside("aggregates"))

    # Whatever can be refused is refused before anything is written.
    if out is None and (points is not None or sensors) and (site := site_around(done.folder)):
        raise InputError(
            f"The {'sensors' if sensors else 'points'}' tables would lie inside the web site "
            f"{site}. Give `out` another folder."
        )
    _check_folder(maps, done.folder, sensors)
    maps.period.needed_hours(min_coverage)
    checked_threshold(above)
    checked_threshold(days_above, "days_above")
    if netcdf:
        netcdf_library()
    zones, people = lay_out(maps, districts, name_column, layer, population, population_unit)
    places = {
        "districts": zones,
        "points": None if points is None else points_on(maps, points, options),
    }
    outlines = zones.outlines if zones else None

    rasters = Rasters(maps, done, min_coverage, people)
    if qgis:
        done.files.append(write_qgis_layers(maps, done.folder / f"{rasters.name()}.qlr"))
    if sensors:
        _write_sensors(maps, done)
    if nowcast:
        rasters.nowcast()
    by_cell = daily or mean or picture or people or above is not None or days_above is not None
    intervals = MeanIntervals.of(maps) if by_cell or any(places.values()) else None
    if intervals and by_cell:
        bounds, complete = rasters.statistics(intervals, daily, mean, above, days_above)
        if people:
            _write_exposure(maps, bounds, people, days_above, done)
        if picture:
            from geocal.aggregate.pictures import write_picture

            done.files.append(done.folder / f"{rasters.name('mean')}.png")
            write_picture(maps, bounds[0], done.files[-1], outlines, complete)
    for kind, chosen in places.items():
        if chosen and intervals:
            pieces = place_tables(maps, chosen, intervals, above, days_above, nowcast, min_coverage)
            _write_tables(pieces, kind, done)
    if animation:
        from geocal.aggregate.pictures import write_animation

        done.files.append(done.folder / f"{rasters.name()}.gif")
        write_animation(maps, done.files[-1], outlines, min_coverage)
    if picture or animation:
        _note_undrawable(maps, done)
    if netcdf:
        done.files.append(write_netcdf(maps, done.folder / f"{rasters.name()}.nc"))
    done.notes += [intervals.basis] if intervals else []
    record = {
        "format": FORMAT,
        **{key: maps.summary[key] for key in ("region", "pollutant", "unit", "simulated")},
        **span(maps.period),
        "timezone": maps.timezone,
        "hours": len(maps.period.hours),
        "expected_hours": maps.period.expected_hours,
        "min_coverage": min_coverage,
        "above": above,
        "days_above": days_above,
        "attribution": maps.credits,
        "notes": done.notes,
        "files": [path.relative_to(done.folder).as_posix() for path in done.files],
    }
    write_text(done.folder / "aggregate.json", to_json(record))
    return done


def _check_folder(maps: HourlyMaps, folder: Path, sensors: bool) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"`out` {folder} is a file. Give a folder for the aggregates.")
    read_record(folder / "aggregate.json")
    if sensors and folder.resolve().is_relative_to(maps.folder.public):
        raise InputError(
            f"In {maps.folder.public}, a sensor's series would stay public after its owner hid it. "
            "Give `out` another folder."
        )
    if sensors and not any(
        (maps.folder.hour(h) / "sensors.csv").exists() for h in maps.period.hours
    ):
        raise InputError("No hour has a sensors.csv. Map them with points among `products`.")


def _write_tables(pieces: Iterable[tuple[Step, pd.DataFrame]], kind: str, done: Aggregates) -> None:
    """Append each piece to its table, so that no table is ever whole in memory."""
    targets = {step: done.folder / f"{kind}_{name}.csv" for step, name in TABLE_NAMES.items()}
    with ExitStack() as stack:
        paths = {step: stack.enter_context(replacing(path)) for step, path in targets.items()}
        writers = {step: stack.enter_context(csv_writer(path)) for step, path in paths.items()}
        for step, piece in pieces:
            writers[step](piece)
    done.files += targets.values()


def _write_sensors(maps: HourlyMaps, done: Aggregates) -> None:
    """What may be published goes with the other aggregates, and the whole of it stays private."""

    def write(folder: Path, private: bool) -> list[Path]:
        targets = [folder / "sensors_hourly.csv", folder / "instruments.csv"]
        with (
            replacing(targets[0]) as series,
            replacing(targets[1]) as lines,
            naming_sensors(maps.folder),
            csv_writer(series) as append,
        ):
            for piece in sensor_series(maps, private):
                append(piece)
            write_csv(instrument_table(maps, private), lines)
        return targets

    done.files += write(done.folder, private=False)
    if any(maps.folder.private_hour(hour).exists() for hour in maps.period.hours):
        done.private += write(maps.folder.private / "aggregates", private=True)


def _write_exposure(
    maps: HourlyMaps, mean: np.ndarray, people: Population, level: float | None, done: Aggregates
) -> None:
    limits = limits_for(maps.pollutant)
    if level is not None and all(level != limit.daily for limit in limits):
        limits += limits_for(maps.pollutant, level)
    done.add_table("exposure.csv", exposure(mean, people, exposure_levels(maps, limits)))
    mapped = people.cells[~np.isnan(mean[0])].sum()
    done.notes.append(
        f"{people.note} That puts {mapped:,.0f} people on the maps; if that is far out, check "
        "`population_unit`."
    )


def _note_undrawable(maps: HourlyMaps, done: Aggregates) -> None:
    from geocal.aggregate.pictures import undrawable

    if left_out := undrawable(maps):
        done.notes.append(
            f"The pictures leave out “{'”, “'.join(left_out)}”, for which this machine has no "
            "font. Install one, such as Noto Sans CJK, or add the words when you publish."
        )

"""One hour's window in, one map out.

The result depends on its arguments alone: never on later hours, on the order of runs or on the
number of workers.
"""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from geocal import __version__
from geocal.errors import NothingToMap
from geocal.flags import Flag
from geocal.mapping.calibration import Cache, Calibration, Fit, Hours, blend
from geocal.mapping.grid import Grid
from geocal.mapping.intervals import add_intervals
from geocal.mapping.layers import BACKGROUND, PREFIX
from geocal.mapping.method import NO_SENSORS, Estimate, Method, Observations, StationsRejected
from geocal.mapping.pairing import nearest_station
from geocal.mapping.points import Points
from geocal.mapping.result import HourResult
from geocal.mapping.summary import (
    CalibrationSummary,
    Caveat,
    Summary,
    coefficient_spread,
    count_readings,
    score_stations,
)
from geocal.mapping.window import Window
from geocal.neighbours import nearest
from geocal.provenance import Provenance
from geocal.times import HOUR, iso
from geocal.words import counted

# A calibration is applied to newer sensor readings for at most this long.
CARRY_OVER_HOURS = 6
# Columns that serve the method and the summary, and are not part of the result.
WORKING_COLUMNS = (
    *("key", "keep", "weight", "typical", "departure", "local", "clearance_m", "problem", "hours"),
    *("collocated", "usual", "last", "moved", "elevation"),
)
NOTES: dict[Caveat, str] = {
    "no_sensors": "No sensor could be used, so this map is from the stations alone.",
    "no_stations": "No station could be used, so the sensors have the calibration of {time}.",
    "stations_doubted": "The stations' readings look faulty, since the sensors and earlier hours "
    "contradict them. The sensors have the calibration of {time}.",
    "conflict": "In {places} the instruments disagree, and the readings cannot settle why. "
    "The interval there covers both.",
    "no_background": "The background has no field for this hour yet, so the map is without it.",
}


@dataclass(frozen=True)
class _Basis:
    """An hour's screened readings, and the calibration to map them by, which may be older."""

    hour: Observations
    calibration: Calibration
    rejected: Points | None = None


class _Applied(NamedTuple):
    """What a calibration gives for an hour's cells and sensors. Its `fits` all have intervals."""

    estimate: Estimate
    sensors: Points
    fits: dict[str, Fit]
    described: dict[str, CalibrationSummary]
    conflicts: int


def map_hour(
    window: Window,
    grid: Grid,
    method: Method,
    cache: Cache | None = None,
    provisional: bool = False,
    scored: bool = True,
) -> HourResult:
    """Map an hour, or raise `NothingToMap` with the gap's reason.

    A `provisional` map applies the latest calibration to an hour whose stations are yet to
    report. Passing one `cache` for hour after hour saves working out their history again.
    Unless it is `scored`, no station is held out, which a method with its own interval can spare.
    """
    hours = Hours(window, grid.area, method.for_pollutant(window.pollutant), cache, scored)
    basis = _choose_basis(hours, provisional)
    calibration, (sensors, stations) = basis.calibration, basis.hour
    age, cells = calibration.age, hours.with_layers(Points.of(grid.centres), 0, grid.resolution_m)
    blended, table, fits, described, conflicts = _apply(basis, cells, hours)

    used = sensors.rows(table.usable if NO_SENSORS not in fits else np.empty(0, dtype=int))
    main, anchors = next(iter(fits.values())).model, calibration.shown
    no_background = method.uses_grids and None in window.hours[0].layers.values()
    if no_background or not main.reaches_everywhere():
        blended = _within_reach(blended, cells, [anchors, used], hours.setting("reach_m"))
    surface = grid.surface(blended.mean)
    if provisional or not age:
        stations = replace(calibration, fits=fits).station_table()
    stations["on_map"] = np.isfinite(surface.sample(stations["lon"], stations["lat"]))
    caveats: dict[Caveat, bool] = {
        "no_sensors": method.uses_sensors and NO_SENSORS in fits,
        "no_stations": bool(age) and not (provisional or basis.rejected),
        "stations_doubted": basis.rejected is not None,
        "conflict": conflicts > 0,
        "no_background": no_background,
    }
    summary = _summarise(hours, grid, age, table, stations, described, blended)
    summary["provisional"] = provisional
    if grids := [
        g for g in main.describe_grids() if not (no_background and g["name"] == BACKGROUND)
    ]:
        summary["grids"] = grids
    summary["caveats"] = [caveat for caveat, holds in caveats.items() if holds]
    facts = {"time": summary["calibrated_at"], "places": counted(conflicts, "place")}
    summary["notes"] += [NOTES[caveat].format(**facts) for caveat in summary["caveats"]]
    return HourResult(
        window.start,
        window.pollutant,
        grid,
        surface,
        low=grid.surface(blended.low),
        high=grid.surface(blended.high),
        raw_surface=grid.surface(blended.raw),
        sensors=_finish(table, "raw intercept slope global_value"),
        stations=_finish(
            stations,
            "sensor_value fitted_global fitted_spatial "
            "heldout heldout_low heldout_high heldout_raw heldout_stations_only",
        ),
        summary=summary,
        sources=window.sources,
        digest=inputs_digest(window.digest, setting_digest(window.sources, grid, method)),
    )


def setting_digest(sources: Sequence[Provenance], grid: Grid, method: Method) -> str:
    """Names all that a map depends on but its readings."""
    parts = __version__, [source.entry() for source in sources], grid.digest, method
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def inputs_digest(readings: str, setting: str) -> str:
    """Names all that a map depends on, given the digests of its readings and of the rest."""
    return hashlib.sha256(f"{setting}{readings}".encode()).hexdigest()[:32]


def _choose_basis(hours: Hours, provisional: bool) -> _Basis:
    """The hour's own calibration; failing that, where the method allows, the latest there is."""
    rejected, gap = None, NothingToMap(f"No calibration in the last {CARRY_OVER_HOURS} hours.")
    if not provisional:
        try:
            calibration = hours.calibrate(0)
            return _Basis(hours.screen(0)[0], calibration)
        except NothingToMap as error:
            if not hours.method.fills_gaps:
                raise
            rejected, gap = error.stations if isinstance(error, StationsRejected) else None, error
    if hours.observe(0).sensors.usable.any() and hours.screen(0)[0].sensors.usable.any():
        sensors, stations = hours.screen(0)[0]
        if rejected:
            stations = stations.assign(flag=stations["flag"].copy())
            stations["flag"][stations.usable] = rejected["flag"]
        for age in range(1, min(CARRY_OVER_HOURS + 1, len(hours.window.hours))):
            with suppress(NothingToMap):
                calibration = hours.calibrate(age, scored=provisional, with_sensors=True)
                return _Basis(Observations(sensors, stations), calibration, rejected)
    raise gap


def _apply(basis: _Basis, cells: Points, hours: Hours) -> _Applied:
    """Apply each sensor type's fit to its own sensors, and blend their maps."""
    sensors, age, anchors = basis.hour.sensors, basis.calibration.age, basis.calibration.shown
    table = sensors.assign(value=np.full(sensors.size, np.nan), flag=sensors["flag"].copy())
    table |= nearest_station(sensors, anchors)
    groups, fits = sensors.rows_by_type(sensors.usable), dict(basis.calibration.fits)
    for name in groups.keys() - fits.keys() if hours.method.uses_sensors else ():
        table["flag"][groups[name]] = Flag.UNCALIBRATED.value
    estimates, described, conflicts, pollutant = [], {}, 0, hours.window.pollutant
    for name, rows in (groups | {NO_SENSORS: np.empty(0, dtype=int)}).items():
        if name not in fits:
            continue
        model, held_out = fits[name]
        if age and len(rows):
            model = model.carry_over(sensors.rows(rows), age, basis.rejected)
        estimate = model.predict(cells)
        if np.isnan(estimate.low).all():
            estimate, held_out = add_intervals(estimate, held_out, anchors, age, pollutant)
            fits[name] = fits[name]._replace(held_out=held_out)
        estimates.append(estimate)
        table.fill(rows, lines := model.sensor_table())
        if description := model.describe():
            described[name] = description | {"spatial": coefficient_spread(lines)}
        conflicts += model.count_conflicts()
    if not estimates:
        raise NothingToMap("None of the sensors is of a type that has been calibrated.")
    return _Applied(blend(estimates), table, fits, described, conflicts)


def _within_reach(
    estimate: Estimate, cells: Points, instruments: list[Points], reach_m: float
) -> Estimate:
    # With a margin, since a method may have interpolated its distances.
    far = np.flatnonzero(estimate.nearest_m > 0.85 * reach_m)
    for table in instruments:
        if table.size and len(far):
            far = far[nearest(table.flat_tree, cells.xy[far])[0][:, 0] > reach_m]
    for layer in estimate.mean, estimate.low, estimate.high, estimate.raw:
        layer[far] = np.nan
    return estimate


def _summarise(
    hours: Hours,
    grid: Grid,
    age: int,
    sensors: Points,
    stations: Points,
    calibrations: dict[str, CalibrationSummary],
    estimate: Estimate,
) -> Summary:
    window, main = hours.window, next(iter(calibrations.values()), None)
    cells = int(np.isfinite(estimate.mean).sum())
    summary: Summary = {
        "start": iso(window.start),
        "end": iso(window.start + HOUR),
        "pollutant": window.pollutant.name,
        "unit": window.pollutant.unit,
        "method": hours.method.name,
        "model": main["model"] if main else "stations_only",
        "bandwidth_m": main["bandwidth_m"] if main else None,
        "provisional": False,
        "calibrated_at": iso(window.start - age * HOUR),
        "crs": grid.area.crs,
        "resolution_m": grid.resolution_m,
        "idw": {"power": hours.setting("idw_power"), "neighbours": hours.setting("idw_neighbours")},
        "counts": count_readings(sensors, stations, main["pairs"] if main else 0, cells),
        "scores": score_stations(stations),
        "calibrations": calibrations,
        "attention": hours.method.attention(sensors, hours.screen(0)[1]),
        "notes": list(window.notes),
        "caveats": [],
        "sources": [source.entry() for source in window.sources],
        "simulated": window.simulated,
    }
    if main and "weights" in main:
        summary["weights"] = main["weights"]
    if window.snapshots:
        summary["snapshots"] = {name: iso(time) for name, time in window.snapshots.items()}
    return summary


def _finish(table: Points, promised: str) -> Points:
    """The table as users get it, with the `promised` columns even if the method has no such."""
    shown = (name for name in table if name not in WORKING_COLUMNS and not name.startswith(PREFIX))
    columns = {name: table[name] for name in shown}
    return Points(columns | {name: table.numbers(name) for name in promised.split()})

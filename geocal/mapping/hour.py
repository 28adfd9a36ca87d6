"""One hour's window in, one map out.

The result depends on its arguments alone: never on later hours, on the order of runs or on the
number of workers.
"""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from geocal import __version__
from geocal.errors import NothingToMap, TooFewPairs
from geocal.flags import Flag
from geocal.mapping.grid import Grid
from geocal.mapping.intervals import add_intervals
from geocal.mapping.method import Estimate, History, Method, Observations
from geocal.mapping.pairing import nearest_station
from geocal.mapping.points import Points
from geocal.mapping.qc.basic import observe
from geocal.mapping.result import HourResult
from geocal.mapping.stations_only import StationIDW
from geocal.mapping.summary import (
    CalibrationSummary,
    Summary,
    coefficient_spread,
    count_readings,
    list_attention,
    score_stations,
    tally,
)
from geocal.mapping.validation import cross_validate
from geocal.mapping.window import HourReadings, Window
from geocal.neighbours import nearest
from geocal.provenance import Provenance
from geocal.settings import MethodSettings
from geocal.times import HOUR, iso

# A calibration is applied to newer sensor readings for at most this long.
CARRY_OVER_HOURS = 6
# Columns that serve the method and the summary, and are not part of the result.
WORKING_COLUMNS = ("key", "weight", "collocated", "problem", "hours", "usual_gain", "rejected")

# Each hour's statistics, for one grid and one method. It changes only the speed.
Cache: TypeAlias = dict[HourReadings, Any]


@dataclass(frozen=True)
class _Fit:
    """A method fitted to one sensor type, and its estimates at hidden stations."""

    model: Method
    held_out: Estimate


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
    cache = {} if cache is None else cache
    for old in cache.keys() - set(window.hours):
        del cache[old]
    if not provisional:
        return _map(window, 0, grid, method, cache, scored)
    _require(observe(window, 0, grid.area, _setting(method, "reach_m")).sensors, "sensor")
    for age in range(1, min(CARRY_OVER_HOURS + 1, len(window.hours))):
        with suppress(NothingToMap):
            return _map(window, age, grid, method, cache, scored)
    raise NothingToMap(f"No calibration in the last {CARRY_OVER_HOURS} hours.")


def inputs_digest(readings: str, sources: Sequence[Provenance], grid: Grid, method: Method) -> str:
    """Names all that a map depends on, given the digest of its window."""
    area = grid.area.crs, grid.area.boundary.wkb, float(grid.resolution_m)
    parts = __version__, readings, [source.entry() for source in sources], area, method
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def _map(
    window: Window, age: int, grid: Grid, method: Method, cache: Cache, scored: bool
) -> HourResult:
    """The window's first hour, by a calibration that is `age` hours old."""
    (sensors, stations), history = _screen(window, age, grid, method, cache)
    usable = stations.rows(_require(stations, "station"))
    fits = _fit_types(method, sensors, usable, history, scored)
    if age:
        sensors = _screen(window, 0, grid, method, cache, needs_stations=False)[0].sensors

    table = sensors.assign(value=np.full(sensors.size, np.nan), flag=sensors["flag"].copy())
    cells, estimates, calibrations, calibrated = Points.of(grid.centres), [], {}, []
    for name, rows in _groups(method, sensors).items():
        if name not in fits:
            table["flag"][rows] = Flag.UNCALIBRATED.value
            continue
        model, held_out = fits[name].model, fits[name].held_out
        model = model.carry_over(sensors.rows(rows), age) if age else model
        estimate = model.predict(cells)
        if np.isnan(estimate.low).all():
            estimate, held_out = add_intervals(estimate, held_out, usable, age)
            fits[name] = replace(fits[name], held_out=held_out)
        estimates.append(estimate)
        calibrated.append((rows, lines := model.sensor_table()))
        if described := model.describe():
            calibrations[name] = described | {"spatial": coefficient_spread(lines)}
    if not estimates:
        raise NothingToMap("None of the sensors is of a type that has been calibrated.")

    stations = _with_fits(stations, list(fits.values()))
    anchors = stations.rows(stations.usable)
    table |= nearest_station(sensors, anchors)
    for rows, lines in calibrated:
        table.fill(rows, lines)
    blended = _within_reach(_blend(estimates), cells, anchors, _setting(method, "reach_m"))
    return HourResult(
        window.start,
        window.pollutant,
        grid,
        surface=grid.surface(blended.mean),
        low=grid.surface(blended.low),
        high=grid.surface(blended.high),
        raw_surface=grid.surface(blended.raw),
        sensors=_finish(table, ["raw", "intercept", "slope", "global_value"]),
        stations=_finish(stations, ["sensor_value", "fitted_global", "fitted_spatial"]),
        summary=_summarise(window, age, grid, method, table, stations, calibrations, blended),
        sources=window.sources,
        digest=inputs_digest(window.digest, window.sources, grid, method),
    )


def _screen(
    window: Window, age: int, grid: Grid, method: Method, cache: Cache, needs_stations: bool = True
) -> tuple[Observations, History]:
    """One of the window's hours with the method's flags, and that hour's history."""
    reach_m = _setting(method, "reach_m")
    hour = observe(window, age, grid.area, reach_m)
    # Asked first, so that a gap does not pay for its history.
    if method.uses_sensors:
        _require(hour.sensors, "sensor")
    if needs_stations:
        _require(hour.stations, "station")
    found = {}
    for lag, readings in enumerate(window.hours[age : age + method.window_hours + 1]):
        if readings not in cache:
            earlier = observe(window, age + lag, grid.area, reach_m) if lag else hour
            cache[readings] = method.summarise(earlier)
        if cache[readings] is not None:
            found[lag] = cache[readings]
    history = History(tuple(found), tuple(found.values()))
    return method.screen(hour, history), history


def _groups(method: Method, sensors: Points) -> dict[str, np.ndarray]:
    """The rows of sensors that are calibrated together."""
    if not method.uses_sensors:
        return {"stations": np.empty(0, dtype=int)}
    return sensors.rows_by_type(_require(sensors, "sensor"))


def _fit_types(
    method: Method, sensors: Points, stations: Points, history: History, scored: bool
) -> dict[str, _Fit]:
    fits = {}
    for name, rows in _groups(method, sensors).items():
        own, past = sensors.rows(rows), replace(history, sensor_type=name)
        if own.size and nearest(own.tree, stations.xy)[0].min() > _setting(method, "reach_m"):
            continue
        model = method.clone().fit(own, stations, past)
        fits[name] = _Fit(
            model, cross_validate(method, own, stations, past, None if scored else [])
        )
    if not fits:
        raise TooFewPairs.none_in_reach()
    return fits


def _with_fits(stations: Points, fits: list[_Fit]) -> Points:
    """The stations with held-out estimates, and pairings with the largest type in reach."""
    rows, stations = np.flatnonzero(stations.usable), stations.assign(flag=stations["flag"].copy())
    tables = [fit.model.station_table() for fit in fits]
    for table in reversed(tables):
        paired = np.flatnonzero(np.isfinite(table.numbers("sensor_value")))
        stations.fill(rows[paired], table.rows(paired))
    rejected = np.all([table.get("rejected", np.zeros(len(rows))) for table in tables], axis=0)
    stations["flag"][rows[rejected]] = Flag.OUTLIER.value

    held_out = _blend([fit.held_out for fit in fits])
    alone = cross_validate(StationIDW(), Points(), stations.rows(rows), History())
    columns = {
        "heldout": held_out.mean,
        "heldout_low": held_out.low,
        "heldout_high": held_out.high,
        "heldout_raw": held_out.raw,
        "heldout_stations_only": alone.mean,
    }
    stations.fill(rows, columns)
    return stations


def _blend(estimates: list[Estimate]) -> Estimate:
    """Each sensor type counts by the weight that its sensors have at the target."""
    if len(estimates) == 1:
        return estimates[0]
    types = Estimate(*map(np.array, zip(*estimates, strict=True)))
    total = types.weight.sum(axis=0)
    shares = types.weight / np.where(total > 0, total, np.nan)
    layers = (types.mean, types.low, types.high, types.raw)
    mean, low, high, raw = ((np.where(shares > 0, v, 0) * shares).sum(axis=0) for v in layers)
    return Estimate(mean, low, high, raw, total, types.nearest_m.min(axis=0))


def _within_reach(estimate: Estimate, cells: Points, stations: Points, reach_m: float) -> Estimate:
    far = np.flatnonzero(estimate.nearest_m > reach_m)
    far = far[nearest(stations.tree, cells.xy[far])[0][:, 0] > reach_m]
    for layer in estimate.mean, estimate.low, estimate.high, estimate.raw:
        layer[far] = np.nan
    return estimate


def _summarise(
    window: Window,
    age: int,
    grid: Grid,
    method: Method,
    sensors: Points,
    stations: Points,
    calibrations: dict[str, CalibrationSummary],
    estimate: Estimate,
) -> Summary:
    main = next(iter(calibrations.values()), None)
    cells = int(np.isfinite(estimate.mean).sum())
    summary: Summary = {
        "start": iso(window.start),
        "end": iso(window.start + HOUR),
        "pollutant": window.pollutant.name,
        "unit": window.pollutant.unit,
        "method": method.name,
        "model": main["model"] if main else "global" if method.uses_sensors else "stations_only",
        "bandwidth_m": main["bandwidth_m"] if main else None,
        "provisional": age > 0,
        "calibrated_at": iso(window.start - age * HOUR),
        "crs": grid.area.crs,
        "resolution_m": grid.resolution_m,
        "idw": {
            "power": _setting(method, "idw_power"),
            "neighbours": _setting(method, "idw_neighbours"),
        },
        "counts": count_readings(sensors, stations, main["pairs"] if main else 0, cells),
        "scores": score_stations(stations),
        "calibrations": calibrations,
        "attention": list_attention(sensors),
        "notes": list(window.notes),
        "sources": [source.entry() for source in window.sources],
        "simulated": window.simulated,
    }
    if main and "weights" in main:
        summary["weights"] = main["weights"]
    if window.snapshots:
        summary["snapshots"] = {name: iso(time) for name, time in window.snapshots.items()}
    return summary


def _setting(method: Method, key: str) -> Any:
    """One of the keys of `[method]`, whose default stands where a method lacks the parameter."""
    return getattr(method, key, MethodSettings.model_fields[key].default)


def _require(readings: Points, kind: str) -> np.ndarray:
    """Which readings are usable. With none, the hour is a gap."""
    if not readings.size:
        raise NothingToMap(f"No {kind} readings.")
    if not (usable := readings.usable).any():
        reasons = ", ".join(f"{count} {flag}" for flag, count in tally(readings["flag"]).items())
        raise NothingToMap(f"No usable {kind} readings ({reasons}).")
    return usable


def _finish(table: Points, promised: list[str]) -> pd.DataFrame:
    """The table as users get it, with the `promised` columns even if the method has no such."""
    columns = {name: values for name, values in table.items() if name not in WORKING_COLUMNS}
    return pd.DataFrame(columns | {name: table.numbers(name) for name in promised})

"""One hour's window in, one map out.

The result depends on its arguments alone: never on later hours, on the order of runs or on the
number of workers.
"""

import hashlib
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from geocal import __version__
from geocal.mapping.grid import Grid
from geocal.mapping.instruments import OK, Instruments, Sites, numbers
from geocal.mapping.layers import BACKGROUND, ELEVATION, layer_values
from geocal.mapping.method import Estimate, Fit, Method, Request
from geocal.mapping.result import HourResult
from geocal.mapping.stations_only import StationIDW
from geocal.mapping.summary import Caveat, Counts, Summary, score_stations, tally
from geocal.mapping.surface import Surface
from geocal.mapping.window import Cache, ObservedWindow, Window
from geocal.neighbours import is_within, nearest
from geocal.provenance import Provenance
from geocal.times import HOUR, iso
from geocal.words import counted

Columns = dict[str, np.ndarray]
# The readings' columns that serve the method, and are not part of the result.
WORKING_COLUMNS = ("keep", ELEVATION)
NOTES: dict[Caveat, str] = {
    "no_sensors": "No sensor could be used, so this map is from the stations alone.",
    "no_stations": "No station could be used, so the sensors have the calibration of {time}.",
    "stations_doubted": "The stations' readings look faulty, since the sensors and earlier hours "
    "contradict them. The sensors have the calibration of earlier hours.",
    "conflict": "In {places} the instruments disagree, and the readings cannot settle why. "
    "The interval there is wider.",
    "no_background": "The background has no field for this hour yet, so the map is without it.",
}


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
    hours = ObservedWindow(window, grid.area, method.reach_m, {} if cache is None else cache)
    layers = layer_values(
        window.hours[0].layers, grid.centres, grid.area.metric_crs, grid.resolution_m
    )
    request = Request(Sites(grid.centres, layers), grid, provisional, scored)
    fit = method.map(hours, request)
    estimate = _within_reach(fit, hours, grid)
    surface, low, high, raw = map(grid.surface, estimate)

    age = fit.age if provisional else 0
    sensor_table, station_table = window.hours[0].sensors, window.hours[age].stations
    sensors = _sensor_columns(sensor_table, hours.now.sensors, fit)
    stations = _station_columns(station_table, hours[age].stations, fit, surface)
    counts = _count(sensor_table, station_table, fit, estimate)
    summary = _summarise(window, grid, method, fit, counts, stations, provisional)
    station_table = _joined(station_table, stations)
    if age:
        # They are from an earlier hour than the map.
        ended = window.start - (age - 1) * HOUR
        station_table["observed_at"] = station_table.get("observed_at", ended)
        station_table = station_table.fillna({"observed_at": ended})
    return HourResult(
        window.start,
        window.pollutant,
        grid,
        surface,
        low,
        high,
        raw,
        _joined(sensor_table, sensors),
        station_table,
        summary,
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


def _within_reach(fit: Fit, hours: ObservedWindow, grid: Grid) -> Estimate:
    """The estimate, without the cells that neither an instrument nor the background reaches."""
    used = np.isfinite(fit.sensors.value)
    instruments = np.concatenate([fit.anchors.xy, hours.now.sensors.xy[used]])
    far = np.flatnonzero(~is_within(instruments, grid.centres, hours.reach_m))
    background = hours.window.hours[0].layers.get(BACKGROUND)
    if background and fit.background_reaches:
        far = far[np.isnan(background.sample(grid.centres[far], grid.area.metric_crs, fill=False))]
    for layer in fit.estimate:
        layer[far] = np.nan
    return fit.estimate


def _shared_columns(table: pd.DataFrame, instruments: Instruments) -> Columns:
    x, y = instruments.xy.T
    lon, lat = numbers(table, "lon"), numbers(table, "lat")
    return {"id": instruments.id, "lon": lon, "lat": lat, "x": x, "y": y}


def _present(columns: object) -> Columns:
    return {name: values for name, values in vars(columns).items() if values is not None}


def _sensor_columns(table: pd.DataFrame, sensors: Instruments, fit: Fit) -> Columns:
    placed = np.isfinite(sensors.xy).all(axis=1)
    ids, distances = np.full(len(sensors), None), np.full(len(sensors), np.nan)
    distance, index = nearest(fit.anchors.xy, sensors.xy[placed])
    ids[placed], distances[placed] = fit.anchors.id[index[:, 0]], distance[:, 0]
    columns = {"raw": sensors.raw, "station_id": ids, "station_distance_m": distances}
    return _shared_columns(table, sensors) | columns | _present(fit.sensors)


def _station_columns(
    table: pd.DataFrame, stations: Instruments, fit: Fit, surface: Surface
) -> Columns:
    columns = _shared_columns(table, stations) | _present(fit.stations)
    return columns | {
        "value": stations.value,
        "heldout": fit.held_out.mean,
        "heldout_low": fit.held_out.low,
        "heldout_high": fit.held_out.high,
        "heldout_raw": fit.held_out.raw,
        "heldout_stations_only": StationIDW().held_out(stations).mean,
        "on_map": np.isfinite(surface.sample(columns["lon"], columns["lat"])),
    }


def _joined(table: pd.DataFrame, columns: Columns) -> pd.DataFrame:
    """The readings' own columns, with the method's added or put in their place."""
    own = {name: table[name].array for name in table.columns if name not in WORKING_COLUMNS}
    return pd.DataFrame(own | columns)


def _count(sensors: pd.DataFrame, stations: pd.DataFrame, fit: Fit, estimate: Estimate) -> Counts:
    main = next(iter(fit.calibrations.values()), None)
    return {
        "sensors": tally(fit.sensors.flag),
        "stations": tally(fit.stations.flag),
        "pairs": main["pairs"] if main else 0,
        "left_out_of_means": {
            "sensors": int(np.nansum(numbers(sensors, "n_left_out")[fit.sensors.flag == OK])),
            "stations": int(np.nansum(numbers(stations, "n_left_out")[fit.stations.flag == OK])),
        },
        "cells": int(np.isfinite(estimate.mean).sum()),
    }


def _summarise(
    window: Window,
    grid: Grid,
    method: Method,
    fit: Fit,
    counts: Counts,
    stations: Mapping[str, np.ndarray],
    provisional: bool,
) -> Summary:
    main = next(iter(fit.calibrations.values()), None)
    absent = [name for name, layer in window.hours[0].layers.items() if layer is None]
    caveats = list(fit.caveats)
    if fit.conflicts:
        caveats.append("conflict")
    if absent:
        caveats.append("no_background")
    calibrated_at = iso(window.start - fit.age * HOUR)
    facts = {"time": calibrated_at, "places": counted(fit.conflicts, "place")}
    summary: Summary = {
        "start": iso(window.start),
        "end": iso(window.start + HOUR),
        "pollutant": window.pollutant.name,
        "unit": window.pollutant.unit,
        "method": method.name,
        "model": main["model"] if main else "stations_only",
        "bandwidth_m": main["bandwidth_m"] if main else None,
        "provisional": provisional,
        "calibrated_at": calibrated_at,
        "crs": grid.area.crs,
        "resolution_m": grid.resolution_m,
        "idw": {"power": method.idw_power, "neighbours": method.idw_neighbours},
        "counts": counts,
        "scores": score_stations(stations),
        "calibrations": fit.calibrations,
        "attention": fit.attention,
        "notes": [*window.notes, *(NOTES[caveat].format(**facts) for caveat in caveats)],
        "caveats": caveats,
        "sources": [source.entry() for source in window.sources],
        "simulated": window.simulated,
    }
    if window.snapshots:
        summary["snapshots"] = {name: iso(time) for name, time in window.snapshots.items()}
    grids = [each for each in fit.grids if each["name"] not in absent]
    if grids:
        summary["grids"] = grids
    return summary

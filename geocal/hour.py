"""One hour's readings in, one map out.

The result depends on the settings and on the readings of that hour and of a bounded window
before it: never on later hours, on the order of runs or on the number of workers.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from geocal.calibration import nearest_station
from geocal.errors import NothingToMap
from geocal.flags import Flag
from geocal.methods import paper
from geocal.neighbours import nearest, positions
from geocal.pollutants import PM25, Pollutant
from geocal.result import STATIONS_ONLY_NEIGHBOURS, HourResult
from geocal.screening import locate
from geocal.settings import MethodSettings
from geocal.surface import Grid, idw
from geocal.times import HOUR, iso
from geocal.validation import fold_of, scores

# A calibration is applied to newer sensor readings for at most this long.
CARRY_OVER_HOURS = 6


@dataclass(frozen=True)
class HourReadings:
    """One hour of `hourly_means`. Either table may be empty."""

    sensors: pd.DataFrame
    stations: pd.DataFrame


class Mapper:
    """Maps hours of one region, asking `load` for the readings that each needs.

    What it works out about an hour is kept for the next, so mapping in time order is fastest.
    Make a new one when readings change.
    """

    def __init__(
        self,
        load: Callable[[pd.Timestamp], HourReadings],
        grid: Grid,
        settings: MethodSettings | None = None,
        pollutant: Pollutant = PM25,
    ) -> None:
        self.load, self.grid, self.pollutant = load, grid, pollutant
        self.settings = settings or MethodSettings()

    @property
    def history_hours(self) -> int:
        """How many earlier hours can change an hour's map."""
        return self.settings.history_hours if self.settings.name == "auto" else 0

    def map(self, hour: pd.Timestamp) -> HourResult:
        """Map an hour, or raise `NothingToMap` with the gap's reason."""
        return self._map(hour, hour)

    def map_provisional(self, hour: pd.Timestamp) -> HourResult:
        """Apply the latest calibration to an hour whose stations have not reported yet."""
        _usable(self._locate(self.load(hour).sensors, "sensor"), "sensor")
        for age in range(1, CARRY_OVER_HOURS + 1):
            try:
                return self._map(hour, hour - age * HOUR)
            except NothingToMap:
                continue
        raise NothingToMap(f"No calibration in the last {CARRY_OVER_HOURS} hours.")

    def _locate(self, readings: pd.DataFrame, kind: str) -> pd.DataFrame:
        if readings.empty:
            raise NothingToMap(f"No {kind} readings.")
        return locate(readings.reset_index(drop=True), self.grid.area, self.settings.reach_m)

    def _map(self, hour: pd.Timestamp, calibrated_at: pd.Timestamp) -> HourResult:
        settings, grid, readings = self.settings, self.grid, self.load(calibrated_at)
        sensors = self._locate(readings.sensors, "sensor")
        stations = self._locate(readings.stations, "station")
        good_sensors, good_stations = _usable(sensors, "sensor"), _usable(stations, "station")
        fit = paper.PaperFit(good_sensors, good_stations, settings)
        folds = fold_of(good_stations["id"])
        held, held_raw = paper.held_out(good_sensors, good_stations, folds, settings)
        if hour != calibrated_at:
            sensors = self._locate(self.load(hour).sensors, "sensor")
            good_sensors = _usable(sensors, "sensor")
        calibrated = fit.calibrate(good_sensors)
        estimate, raw = fit.estimate(good_sensors, grid.centres)
        instruments = np.concatenate([positions(good_sensors), positions(good_stations)])
        out_of_reach = nearest(instruments, grid.centres)[0][:, 0] > settings.reach_m
        estimate[out_of_reach] = raw[out_of_reach] = np.nan

        reference = good_stations["value"].to_numpy()
        errors = np.sqrt(held + 2) - np.sqrt(reference.clip(0) + 2)
        half = 1.645 * np.sqrt((np.nansum(errors**2) + 2) / (np.isfinite(errors).sum() + 2))

        def bound(value: np.ndarray, sign: int) -> np.ndarray:
            return np.maximum(np.maximum(np.sqrt(value + 2) + sign * half, 0) ** 2 - 2, 0)

        alone = np.full(len(folds), np.nan)
        xy = positions(good_stations)
        for fold in np.unique(folds):
            hidden = folds == fold
            if not hidden.all():
                alone[hidden] = idw(
                    xy[~hidden], reference[~hidden], xy[hidden], 2, STATIONS_ONLY_NEIGHBOURS
                )
        checks = pd.DataFrame(
            {
                "heldout": held,
                "heldout_low": bound(held, -1),
                "heldout_high": bound(held, 1),
                "heldout_raw": held_raw,
                "heldout_stations_only": alone,
            },
            index=good_stations.index,
        )
        sensors = sensors.rename(columns={"value": "raw"}).join(
            [calibrated, nearest_station(sensors, good_stations)]
        )
        stations = stations.join([fit.at_stations(), checks])
        described = fit.describe(calibrated)
        covered = (reference.clip(0) >= checks["heldout_low"]) & (
            reference.clip(0) <= checks["heldout_high"]
        )
        summary: dict[str, Any] = {
            "start": iso(hour),
            "end": iso(hour + HOUR),
            "pollutant": self.pollutant.name,
            "unit": self.pollutant.unit,
            "method": settings.name,
            "model": described["model"],
            "bandwidth_m": described["bandwidth_m"],
            "provisional": hour != calibrated_at,
            "calibrated_at": iso(calibrated_at),
            "crs": grid.area.crs,
            "resolution_m": grid.resolution_m,
            "idw": {"power": settings.idw_power, "neighbours": settings.idw_neighbours},
            "counts": {
                "sensors": sensors["flag"].value_counts().to_dict(),
                "stations": stations["flag"].value_counts().to_dict(),
                "pairs": described["pairs"],
                "cells": int(np.isfinite(estimate).sum()),
            },
            "scores": {
                "held_out": {
                    "map": scores(reference, held),
                    "raw_sensors": scores(reference, held_raw),
                    "stations_only": scores(reference, alone),
                    "interval_coverage": (
                        float(covered[np.isfinite(held)].mean())
                        if np.isfinite(held).any()
                        else None
                    ),
                },
                "in_sample": {
                    "raw_sensors": scores(stations["value"], stations["sensor_value"]),
                    "global": scores(stations["value"], stations["fitted_global"]),
                    "spatial": scores(stations["value"], stations["fitted_spatial"]),
                },
            },
            "calibrations": {"sensor": described},
            "attention": [],
            "notes": [],
        }
        low, high = grid.surface(bound(estimate, -1)), grid.surface(bound(estimate, 1))
        return HourResult(
            hour,
            self.pollutant,
            grid,
            grid.surface(estimate),
            low,
            high,
            grid.surface(raw),
            sensors,
            stations,
            summary,
        )


def _usable(readings: pd.DataFrame, kind: str) -> pd.DataFrame:
    usable = readings[readings["flag"] == Flag.OK]
    if usable.empty:
        reasons = ", ".join(f"{n} {flag}" for flag, n in readings["flag"].value_counts().items())
        raise NothingToMap(f"No usable {kind} readings ({reasons}).")
    return usable

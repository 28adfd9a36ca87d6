"""One hour's readings in, one map out.

The result depends on the settings and on the readings of that hour and of a bounded window
before it: never on later hours, on the order of runs or on the number of workers.
"""

from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd

from geocal.calibration import nearest_station
from geocal.columns import Columns
from geocal.errors import NothingToMap, TooFewPairs
from geocal.flags import Flag
from geocal.memory import instrument_keys
from geocal.methods.auto import AutoMethod
from geocal.methods.base import Calibration, Estimate, Located, Method, rows_by_type
from geocal.methods.paper import PaperMethod
from geocal.neighbours import nearest, positions
from geocal.pollutants import PM25, Pollutant
from geocal.result import HourResult, stations_only
from geocal.screening.basic import located, with_flags
from geocal.settings import MethodSettings
from geocal.summary import FEWEST_TO_CONCEAL, WORKING_COLUMNS, summarise, tally
from geocal.surface import Grid
from geocal.times import HOUR
from geocal.validation.folds import folds

# A calibration is applied to newer sensor readings for at most this long.
CARRY_OVER_HOURS = 6
METHODS: dict[str, Callable[..., Method]] = {"auto": AutoMethod, "paper": PaperMethod}
_NO_READINGS = Columns(dict.fromkeys(("key", "flag", "x", "y", "value"), np.empty(0, object)))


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
        restricted: Collection[str] = (),
    ) -> None:
        self.restricted = restricted
        self.load, self.grid, self.pollutant = load, grid, pollutant
        self.settings = settings or MethodSettings()
        self._located = lru_cache(2)(self._locate)
        self._method = METHODS[self.settings.name](self._located, self.settings)

    @property
    def history_hours(self) -> int:
        """How many earlier hours can change an hour's map."""
        return self._method.history_hours

    def map(self, hour: pd.Timestamp) -> HourResult:
        """Map an hour, or raise `NothingToMap` with the gap's reason."""
        return self._map(hour, hour)

    def map_provisional(self, hour: pd.Timestamp) -> HourResult:
        """Apply the latest calibration to an hour whose stations have not reported yet."""
        _usable(self._located(hour).sensors, "sensor")
        for age in range(1, CARRY_OVER_HOURS + 1):
            try:
                return self._map(hour, hour - age * HOUR)
            except NothingToMap:
                continue
        raise NothingToMap(f"No calibration in the last {CARRY_OVER_HOURS} hours.")

    def _locate(self, hour: pd.Timestamp) -> Located:
        def placed(table: pd.DataFrame) -> Columns:
            if not len(table):
                return _NO_READINGS
            columns = Columns.of(table)
            columns["key"] = instrument_keys(columns)
            return located(columns, self.grid.area, self.settings.reach_m)

        readings = self.load(hour)
        sensors = placed(readings.sensors)
        raw, corrected = sensors.numbers("value"), sensors.numbers("corrected")
        value = np.where(np.isnan(corrected), raw, corrected)
        flag = with_flags(sensors["flag"], {Flag.IMPOSSIBLE: value < self.pollutant.lowest_sensor})
        for name in self.restricted if sensors.size else ():
            used = (sensors["source"] == name) & (flag == Flag.OK.value)
            flag = with_flags(flag, {Flag.WITHHELD: used & (used.sum() < FEWEST_TO_CONCEAL)})
        return Located(sensors.assign(raw=raw, value=value, flag=flag), placed(readings.stations))

    def _map(self, hour: pd.Timestamp, calibrated_at: pd.Timestamp) -> HourResult:
        sensors, stations, calibrations = self._calibrate(calibrated_at)
        if hour != calibrated_at:
            sensors = self._method.screen(hour).sensors
        anchors = stations.rows(stations.usable)
        table = sensors.assign(
            value=np.full(sensors.size, np.nan),
            flag=sensors["flag"].copy(),
            **nearest_station(sensors, anchors),
        )
        described, estimates = {}, []
        for name, rows in rows_by_type(sensors, _usable(sensors, "sensor")).items():
            if name not in calibrations:
                table["flag"][rows] = Flag.UNCALIBRATED.value
                continue
            calibrated, estimate = calibrations[name].apply(
                sensors.rows(rows), self.grid.centres, (hour - calibrated_at) / HOUR
            )
            table.fill(rows, calibrated)
            described[name] = calibrations[name].describe(), calibrated
            estimates.append(estimate)
        if not estimates:
            raise NothingToMap("None of the sensors is of a type that has been calibrated.")

        layers = self._within_reach(_blend(estimates), positions(anchors))
        setting = self.pollutant, self.grid, self.settings
        summary = summarise(hour, calibrated_at, *setting, table, stations, described)
        summary["counts"]["cells"] = int(np.isfinite(layers[0]).sum())
        surface, low, high, raw = (self.grid.surface(layer) for layer in layers)
        frames = _finished(table), _finished(stations)
        return HourResult(
            hour, self.pollutant, self.grid, surface, low, high, raw, *frames, summary
        )

    def _calibrate(self, hour: pd.Timestamp) -> tuple[Columns, Columns, dict[str, Calibration]]:
        """The hour's screened sensors, its scored stations, and each sensor type's calibration."""
        # Asked first, so that a gap does not pay for its window.
        _usable(self._located(hour).sensors, "sensor")
        _usable(self._located(hour).stations, "station")
        sensors, stations = self._method.screen(hour)
        usable = stations.rows(_usable(stations, "station"))
        calibrations = {}
        for name, rows in rows_by_type(sensors, _usable(sensors, "sensor")).items():
            with suppress(TooFewPairs):
                calibrations[name] = self._method.calibrate(hour, name, sensors.rows(rows), usable)
        if not calibrations:
            raise TooFewPairs.none_in_reach()
        return sensors, _scored(stations, list(calibrations.values())), calibrations

    def _within_reach(self, estimate: Estimate, station_xy: np.ndarray) -> np.ndarray:
        far = np.flatnonzero(estimate.nearest_m > self.settings.reach_m)
        far = far[nearest(station_xy, self.grid.centres[far])[0][:, 0] > self.settings.reach_m]
        estimate.layers[:, far] = np.nan
        return estimate.layers


def _usable(readings: Columns, kind: str) -> np.ndarray:
    if not readings.size:
        raise NothingToMap(f"No {kind} readings.")
    usable = readings.usable
    if not usable.any():
        reasons = ", ".join(f"{count} {flag}" for flag, count in tally(readings["flag"]).items())
        raise NothingToMap(f"No usable {kind} readings ({reasons}).")
    return usable


def _blend(estimates: Iterable[Estimate]) -> Estimate:
    """Each sensor type counts by the weight that its sensors have at the target."""
    first, *others = estimates
    if not others:
        return first
    layers, support, nearest_m = (np.array(part) for part in zip(first, *others, strict=True))
    total = support.sum(axis=0)
    shares = support / np.where(total > 0, total, np.nan)
    blended = (np.where(support[:, None] > 0, layers, 0) * shares[:, None]).sum(axis=0)
    return Estimate(blended, total, nearest_m.min(axis=0))


def _scored(stations: Columns, calibrations: list[Calibration]) -> Columns:
    """The stations with held-out predictions, and pairings with the largest type in reach."""
    rows = np.flatnonzero(stations.usable)
    scored = stations.assign(flag=stations["flag"].copy())
    for calibration in reversed(calibrations):
        paired = np.isfinite(calibration.at_stations["sensor_value"])
        scored.fill(rows[paired], calibration.at_stations.rows(paired))
    faulty = np.all([calibration.faulty for calibration in calibrations], axis=0)
    scored["flag"][rows[faulty]] = Flag.OUTLIER.value

    keys, xy, value = stations["key"][rows], positions(stations)[rows], stations["value"][rows]
    alone = np.full(len(rows), np.nan)
    for fold in folds(keys):
        hidden = fold.hides(keys)
        if (shown := ~faulty & ~hidden).any():
            alone[hidden] = stations_only(xy[shown], value[shown], xy[hidden])
    held_out = *_blend(calibration.held_out for calibration in calibrations).layers, alone
    names = "heldout", "heldout_low", "heldout_high", "heldout_raw", "heldout_stations_only"
    scored.fill(rows, dict(zip(names, held_out, strict=True)))
    return scored


def _finished(table: Columns) -> pd.DataFrame:
    return pd.DataFrame({name: table[name] for name in table if name not in WORKING_COLUMNS})

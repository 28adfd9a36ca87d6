"""The default method's memory.

Each hour is first digested alone, with no memory. An hour is then screened and fitted with the
digests of its window. No digest depends on another, so nothing reaches past the window, and
keeping digests from one hour to the next changes only the speed.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
import pandas as pd

from geocal.calibration.pooled import BANDWIDTHS_M, Pools
from geocal.columns import Columns
from geocal.flags import Flag
from geocal.methods.auto.calibration import AutoCalibration, Voters
from geocal.methods.auto.contest import Contest
from geocal.methods.auto.lessons import Lesson
from geocal.methods.base import Located, rows_by_type
from geocal.neighbours import positions
from geocal.screening.basic import with_flags
from geocal.screening.neighbourhood import Neighbourhood, dead, duplicates, level
from geocal.screening.stations import with_witnesses
from geocal.screening.track_record import Trace, TrackRecord
from geocal.settings import MethodSettings
from geocal.validation.folds import Fold

# How much of a sensor's usual departure is taken out, where its neighbours share its air.
GAIN_CORRECTION = 0.8
SECONDS_PER_HOUR = 3600


class _Comparison:
    """One hour's sensors compared with their neighbours of the same type."""

    def __init__(self, sensors: Columns) -> None:
        self._sensors = sensors
        xy, value = positions(sensors), sensors.numbers("value")
        usable = sensors.usable
        repeated, zeros = np.zeros((2, sensors.size), dtype=bool)
        repeated[usable] = duplicates(sensors.rows(usable))
        self._neighbourhoods = []
        self.typical, self.departure = np.full((2, sensors.size), np.nan)
        for rows in rows_by_type(sensors, usable & ~repeated).values():
            zeros[rows] = dead(xy[rows], value[rows])
            rows = rows[~zeros[rows]]
            around = Neighbourhood(xy[rows], value[rows])
            self.typical[rows], self.departure[rows] = around.typical, around.departure
            self._neighbourhoods.append((rows, around))
        self._flags = with_flags(sensors["flag"], {Flag.DUPLICATE: repeated, Flag.DEAD: zeros})

    def screened(self, record: TrackRecord | None = None) -> Columns:
        """The sensors with their `flag`, `gain`, `trust` and `vote`."""
        bias, surprise, share = np.zeros((3, len(self._flags)))
        for rows, around in self._neighbourhoods:
            if record:
                bias[rows] = GAIN_CORRECTION * around.same_air * record.bias[rows]
            surprise[rows], share[rows] = around.surprise(bias[rows]), around.share
        faults = {Flag.STUCK: record.stuck} if record else {}
        trust = record.trust if record else np.ones(len(bias))
        coverage = np.maximum(self._sensors.numbers("coverage"), 0.05)
        return self._sensors.assign(
            flag=with_flags(self._flags, faults | {Flag.OUTLIER: surprise > 1}),
            gain=np.exp(bias),
            trust=trust,
            vote=share * trust * np.sqrt(coverage) / (1 + surprise**2),
        )


class _Digest:
    """What later hours need of one hour."""

    def __init__(self, readings: Located, compared: _Comparison, settings: MethodSettings):
        sensors, stations = compared.screened(), readings.stations
        usable = sensors.usable
        self.sensors = _trace(sensors, compared.typical, compared.departure)
        # A station is stuck if it stays put while the sensors as a whole move.
        air = np.median(level(sensors["value"][usable])) if usable.any() else np.nan
        self.stations = _trace(stations, *np.full((stations.size, 2), [air, np.nan]).T)
        stations = with_witnesses(stations.rows(stations.usable), sensors)
        self._pools = {
            name: Voters.of(sensors.rows(rows), settings).around(stations)[0]
            for name, rows in rows_by_type(sensors, usable).items()
        }
        self._bandwidths_m = _bandwidths(settings)
        self._lessons: dict[tuple[str, Fold], Lesson | None] = {}

    def lesson(self, sensor_type: str, fold: Fold) -> Lesson | None:
        """What this hour teaches about a sensor type when the fold's stations are hidden."""
        key = sensor_type, fold
        if key not in self._lessons:
            pools = self._pools.get(sensor_type)
            shown = pools[~fold.hides(pools.keys)] if pools else None
            self._lessons[key] = Contest(shown, self._bandwidths_m).lesson if shown else None
        return self._lessons[key]


class AutoMethod:
    """Screens and calibrates hours that `load` gives, located."""

    def __init__(self, load: Callable[[pd.Timestamp], Located], settings: MethodSettings) -> None:
        self._load, self._settings = load, settings
        self.history_hours = settings.history_hours
        self._digests: dict[int, _Digest | None] = {}
        self._compare = lru_cache(1)(lambda hour: _Comparison(load(hour).sensors))
        self._window = lru_cache(1)(self._gather)

    def screen(self, hour: pd.Timestamp) -> Located:
        ages, digests = self._window(hour)
        record = TrackRecord([digest.sensors for digest in digests], ages)
        problem, hours = record.problems()
        sensors = self._compare(hour).screened(record)
        sensors = sensors.assign(problem=problem, hours=hours, usual_gain=np.exp(record.bias))
        stations = self._load(hour).stations
        stuck = TrackRecord([digest.stations for digest in digests], ages).stuck
        flags = with_flags(stations["flag"], {Flag.STUCK: stuck})
        return Located(sensors, with_witnesses(stations.assign(flag=flags), sensors))

    def calibrate(
        self, hour: pd.Timestamp, sensor_type: str, sensors: Columns, stations: Columns
    ) -> AutoCalibration:
        ages, digests = self._window(hour)

        def hold_contest(pools: Pools, fold: Fold) -> Contest:
            own, *lessons = (digest.lesson(sensor_type, fold) for digest in digests)
            past = [(age, one) for age, one in zip(ages[1:], lessons, strict=True) if one]
            likelihoods = own.likelihoods if own else None
            return Contest(pools, _bandwidths(self._settings), past, likelihoods)

        return AutoCalibration(sensors, stations, self._settings, hold_contest)

    def _gather(self, hour: pd.Timestamp) -> tuple[np.ndarray, list[_Digest]]:
        """The ages and digests of the window's hours that have sensors, newest first."""
        now, kept = int(hour.timestamp()), self._digests
        self._digests = {}
        for age in range(self.history_hours, -1, -1):
            start = now - age * SECONDS_PER_HOUR
            self._digests[start] = kept[start] if start in kept else self._digest(start)
        found = [(start, digest) for start, digest in reversed(self._digests.items()) if digest]
        ages = np.array([(now - start) / SECONDS_PER_HOUR for start, _ in found])
        return ages, [digest for _, digest in found]

    def _digest(self, start: int) -> _Digest | None:
        hour = pd.Timestamp(start, unit="s", tz="UTC")
        readings = self._load(hour)
        if not readings.sensors.size:
            return None
        return _Digest(readings, self._compare(hour), self._settings)


def _trace(table: Columns, typical: np.ndarray, departure: np.ndarray) -> Trace:
    return Trace.of(table["key"], table["flag"], table["value"], typical, departure)


def _bandwidths(settings: MethodSettings) -> tuple[float, ...]:
    return (settings.bandwidth_m,) if settings.bandwidth_m else BANDWIDTHS_M

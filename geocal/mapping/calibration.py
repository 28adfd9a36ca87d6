"""Screening any hour of a window, and fitting a method to each of its sensor types."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from geocal.area import Area
from geocal.errors import NothingToMap, TooFewPairs
from geocal.flags import Flag
from geocal.mapping.layers import with_layers
from geocal.mapping.local_kriging import check_station_count
from geocal.mapping.method import NO_SENSORS, Estimate, History, Method, Observations
from geocal.mapping.points import Points
from geocal.mapping.qc.basic import observe
from geocal.mapping.stations_only import StationIDW
from geocal.mapping.summary import flags_in_words
from geocal.mapping.validation import cross_validate
from geocal.mapping.window import Window
from geocal.neighbours import nearest
from geocal.settings import MethodSettings

# Each hour's statistics, for one grid and one method. It changes only the speed.
Cache: TypeAlias = dict[Hashable, Any]
# It also holds the last calibration, which a provisional map usually applies.
LAST = "calibration"


class Fit(NamedTuple):
    """A method fitted to one sensor type, and its estimates at hidden stations."""

    model: Method
    held_out: Estimate


@dataclass(frozen=True)
class Calibration:
    """The fits to an hour that is `age` hours old, by sensor type, the most numerous first."""

    age: int
    stations: Points
    fits: dict[str, Fit]

    @property
    def shown(self) -> Points:
        """The stations that the fits were given."""
        return self.stations.rows(self.stations.usable)

    def station_table(self) -> Points:
        """The stations with held-out estimates, and pairings with the largest type in reach."""
        rows = np.flatnonzero(self.stations.usable)
        stations = self.stations.assign(flag=self.stations["flag"].copy())
        tables = [fit.model.station_table() for fit in self.fits.values()]
        flags = [table.pop("flag", stations["flag"][rows]) for table in tables]
        for table in reversed(tables):
            paired = np.flatnonzero(np.isfinite(table.numbers("sensor_value")))
            stations.fill(rows[paired], table.rows(paired))
        rejected = np.all([each != Flag.OK.value for each in flags], axis=0)
        stations["flag"][rows[rejected]] = flags[0][rejected]

        held_out = blend([fit.held_out for fit in self.fits.values()])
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


class Hours:
    """A window's hours by age, as one method sees them. Each is worked out once."""

    def __init__(
        self, window: Window, area: Area, method: Method, cache: Cache | None, scored: bool
    ) -> None:
        self.window, self.area, self.method, self.scored = window, area, method, scored
        self._cache = {} if cache is None else cache
        for old in self._cache.keys() - {LAST, *window.keys}:
            del self._cache[old]
        self._observed: dict[int, Observations] = {}
        self._screened: dict[int, tuple[Observations, History]] = {}

    def setting(self, key: str) -> Any:
        """A key of `[method]`, whose default stands where a method lacks the parameter."""
        return getattr(self.method, key, MethodSettings.model_fields[key].default)

    def observe(self, age: int) -> Observations:
        if age not in self._observed:
            self._observed[age] = self._observe(age)
        return self._observed[age]

    def with_layers(self, points: Points, age: int = 0, cell_m: float = 0) -> Points:
        layers = self.window.hours[age].layers if self.method.uses_grids else {}
        return with_layers(points, layers, self.area, cell_m)

    def _observe(self, age: int) -> Observations:
        found = observe(self.window, age, self.area, self.setting("reach_m"))
        return Observations(*(self.with_layers(points, age) for points in found))

    def screen(self, age: int) -> tuple[Observations, History]:
        """An hour with the method's flags, and its history."""
        if age not in self._screened:
            hour = self.observe(age)
            keys = self._keys(age)
            # Oldest first, which is the order that readers are quick in.
            for lag, key in reversed(list(enumerate(keys))):
                if key not in self._cache:
                    earlier = self._observe(age + lag) if lag else hour
                    self._cache[key] = self.method.summarise(earlier)
            found = {lag: self._cache[key] for lag, key in enumerate(keys) if self._cache[key]}
            history = History(tuple(found), tuple(found.values()))
            self._screened[age] = self.method.screen(hour, history), history
        return self._screened[age]

    def calibrate(self, age: int, scored: bool = True, with_sensors: bool = False) -> Calibration:
        """Fit an hour. Unless it must be `with_sensors`, some methods can do without."""
        basis = self._keys(age), scored and self.scored
        made_from, last = self._cache.get(LAST, (None, None))
        if age and made_from == basis and NO_SENSORS not in last.fits:
            return replace(last, age=age)
        self._cache[LAST] = basis, (found := self._calibrate(age, scored, with_sensors))
        return found

    def _keys(self, age: int) -> tuple[Hashable, ...]:
        """Of an hour and its history."""
        return tuple(self.window.keys[age : age + self.method.window_hours + 1])

    def _calibrate(self, age: int, scored: bool, with_sensors: bool) -> Calibration:
        method = self.method
        needs_sensors = method.uses_sensors and (with_sensors or not method.fills_gaps)
        # Asked first, so that a gap does not pay for its history.
        if needs_sensors:
            _require(self.observe(age).sensors, "sensor")
        check_station_count(_require(self.observe(age).stations, "station").sum())
        (sensors, stations), history = self.screen(age)
        shown = stations.rows(_require(stations, "station"))

        def fit(name: str, own: Points) -> Fit:
            past, among = replace(history, sensor_type=name), None if scored and self.scored else ()
            model = method.clone().fit(own, shown, past)
            return Fit(model, cross_validate(method, own, shown, past, among))

        usable = _require(sensors, "sensor") if needs_sensors else sensors.usable
        types = {name: sensors.rows(rows) for name, rows in sensors.rows_by_type(usable).items()}
        fits = {
            name: fit(name, own)
            for name, own in types.items()
            if method.uses_sensors
            and nearest(own.flat_tree, shown.xy)[0].min() <= self.setting("reach_m")
        }
        if not fits and needs_sensors:
            raise TooFewPairs.none_in_reach()
        none = sensors.rows(np.empty(0, dtype=int))
        return Calibration(age, stations, fits or {NO_SENSORS: fit(NO_SENSORS, none)})


def blend(estimates: list[Estimate]) -> Estimate:
    """Each sensor type counts by the weight that its sensors have at the target."""
    if len(estimates) == 1:
        return estimates[0]
    types = Estimate(*map(np.array, zip(*estimates, strict=True)))
    total = types.weight.sum(axis=0)
    shares = types.weight / np.where(total > 0, total, np.nan)
    layers = (types.mean, types.low, types.high, types.raw)
    mean, low, high, raw = ((np.where(shares > 0, v, 0) * shares).sum(axis=0) for v in layers)
    return Estimate(mean, low, high, raw, total, types.nearest_m.min(axis=0))


def _require(readings: Points, kind: str) -> np.ndarray:
    """Which readings are usable. With none, the hour is a gap."""
    if not readings.size:
        raise NothingToMap(f"No {kind} readings.")
    if not (usable := readings.usable).any():
        reasons = flags_in_words(readings)
        raise NothingToMap(f"No usable {kind} readings ({reasons}).")
    return usable

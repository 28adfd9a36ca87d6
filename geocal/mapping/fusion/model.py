"""The default method as an estimator: screen, pool, krige, and add local peaks.

Each hour is first summarised alone, with no memory. An hour is then screened and fitted with the
statistics of its window. None of those depends on another, so nothing reaches past the window.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from geocal.flags import Flag
from geocal.mapping.decay import align
from geocal.mapping.folds import Fold
from geocal.mapping.fusion.drift import DriftKriging
from geocal.mapping.fusion.peaks import LocalPeaks
from geocal.mapping.fusion.pooling import Pool
from geocal.mapping.fusion.statistics import HourStatistics, Remembered
from geocal.mapping.fusion.trend import Trend, TrendModel
from geocal.mapping.idw import Softening
from geocal.mapping.intervals import NORMAL_QUANTILE, Transform
from geocal.mapping.lattice import on_lattice
from geocal.mapping.layers import PREFIX, layer_names
from geocal.mapping.method import (
    NO_SENSORS,
    Estimate,
    History,
    Method,
    Observations,
    StationsRejected,
)
from geocal.mapping.points import Points, PointsLike, as_readings, concatenate
from geocal.mapping.qc.buddy import BuddyCheck
from geocal.mapping.qc.history import HistoryCheck, flags_in, trace
from geocal.mapping.qc.repairs import RepairList, pack_names
from geocal.mapping.qc.stations import StationCheck, is_local_site
from geocal.mapping.summary import Attention, CalibrationSummary, GridSummary, list_attention
from geocal.neighbours import nearest

MODELS = ("raw", "stations_only", "global", "spatial")
# What the buddy check adds to the sensors, besides their flags.
REMEMBERED = ("typical", "departure", "weight", "local", "clearance_m")
STATION_COLUMNS = (
    "key",
    "flag",
    "keep",
    "typical",
    "collocated",
    "usual",
    "last",
    "moved",
)


@dataclass(eq=False)
class SensorFusion(Method):
    """Kriging of the stations, with screened and pooled sensors as external drift.

    Parameters
    ----------
    bandwidth_m, covariates, idw_power, idw_neighbours, reach_m, history_hours
        As in the `[method]` table of a region file.
    transform : Transform
        The scale of the fit. `map_hour` multiplies its offset by the pollutant's own scale.
    buddy_check, history_check, station_check, repairs
        How instruments are screened, and which are listed for a visit.
    softening : Softening
        How the pool's weights level off near a sensor.
    trend : TrendModel
        How terrain, a background and covariates are learnt.
    kriging : DriftKriging
        The regression, the covariance, the averaging of models and the interval.
    peaks : LocalPeaks
        How far a reading reaches that only its own place confirms.

    Examples
    --------
    >>> import pandas as pd
    >>> sensors = pd.DataFrame({"x": np.arange(0, 20_000, 500), "y": 0, "value": 40.0})
    >>> stations = pd.DataFrame({"x": [2000, 9000, 17_000], "y": 500, "value": 20.0})
    >>> SensorFusion().fit(sensors, stations).predict(np.array([[5000, 0]])).mean.round()
    array([20.])
    """

    name, title, fills_gaps, uses_grids = "auto", "geocal’s default (auto)", True, True

    bandwidth_m: float | None = None
    covariates: Sequence[str] = ()
    idw_power: float = 2
    idw_neighbours: int = 30
    reach_m: float = 50_000
    history_hours: int = 72
    transform: Transform = Transform()
    buddy_check: BuddyCheck = BuddyCheck()
    history_check: HistoryCheck = HistoryCheck()
    station_check: StationCheck = StationCheck()
    repairs: RepairList = RepairList()
    softening: Softening = Softening()
    trend: TrendModel = TrendModel()
    kriging: DriftKriging = field(default_factory=DriftKriging)
    peaks: LocalPeaks = LocalPeaks()

    @property
    def window_hours(self) -> int:
        return self.history_hours

    def summarise(self, hour: Observations) -> HourStatistics | None:
        if not (hour.sensors.size or hour.stations.size):
            return None
        sensors, evidence, trend = self._screen_alone(hour.sensors)
        stations = self.station_check.add_collocated(hour.stations, sensors)
        usable, groups = stations.usable, sensors.rows_by_type(sensors.usable & ~sensors["local"])
        groups[NO_SENSORS] = np.empty(0, dtype=int)
        own = self._station_columns(stations.rows(usable))
        pools = {name: self._pool(sensors.rows(rows)).at(own) for name, rows in groups.items()}
        # The most numerous type says what the air around a station is like.
        stations.fill(usable, {"typical": self._typical(next(iter(pools.values())), trend)})
        stations["departure"] = self.transform.log(stations.numbers("value")) - stations["typical"]
        return HourStatistics(
            Points({name: sensors[name] for name in REMEMBERED}),
            Points({name: stations[name] for name in ("typical", "collocated")}),
            pack_names(sensors),
            trace(sensors),
            trace(stations),
            pools,
            evidence,
        )

    def screen(self, hour: Observations, history: History) -> Observations:
        hours, ages, check = history.statistics, history.ages, self.history_check
        sensors = hour.sensors.assign(**hours[0].sensors, flag=flags_in(hours[0].sensor_trace))
        past = align(sensors["key"], [each.sensor_trace for each in hours])
        sensors = check.screen_sensors(sensors, past, ages, self.transform)
        sensors = self.repairs.judge(sensors, past, ages)
        stations = hour.stations.assign(**hours[0].stations)
        past = align(stations["key"], [each.station_trace for each in hours])
        return Observations(sensors, check.screen_stations(stations, past, self.transform))

    def attention(self, sensors: Points, history: History) -> list[Attention]:
        hours = [(hour.sensor_trace, hour.sensor_names) for hour in history.statistics]
        return list_attention(sensors) + self.repairs.find_silent(hours)

    def fit(
        self, sensors: PointsLike, stations: PointsLike, history: History | None = None
    ) -> Self:
        sensors, stations = as_readings(sensors), as_readings(stations)
        if history is None:
            history, (sensors, evidence, _) = History(), self._screen_alone(sensors)
            stations = self.station_check.add_collocated(stations, sensors)
            sensors = sensors.rows(sensors.usable)
        else:
            evidence = history.statistics[0].evidence
        self.sensors_, self.age_hours_, self.change_ = sensors, 0.0, 1.0
        self.pool_ = sensors.derived("pool", lambda: self._pool(_regional(sensors)))
        self.stations_ = stations = self._check(self.pool_.at(self._station_columns(stations)))
        if not (regional := stations.usable & ~stations["local"]).any():
            raise StationsRejected(stations)
        key = history.sensor_type, history.hidden
        earlier = {
            age: hour.fits.get(key) or hour.fits.setdefault(key, self._fit_alone(hour, *key))
            for age, hour in zip(history.ages, history.statistics, strict=True)
            if age
        }
        fitted, evidence = stations.rows(regional), evidence + self._evidence(stations, regional)
        past = {age: hour.evidence for age, hour in earlier.items()}
        self.trend_ = self.trend.fit(layer_names(stations), evidence, past)
        fits = {age: hour.statistics for age, hour in earlier.items() if hour.statistics}
        self.kriging_ = self._kriging().fit(self._rooted(fitted, self.trend_), fits, self.transform)
        self.peaks_ = self._find_peaks(stations)
        return self

    def predict(self, targets: PointsLike) -> Estimate:
        places = _places(Points.of(targets))
        # Gridded inputs vary from cell to cell.
        exact = bool(self.trend_.names)
        return Estimate(
            **self._map(places) if exact else on_lattice(self._map, self._scale, places)
        )

    def carry_over(self, sensors: Points, age_hours: float, rejected: Points | None = None) -> Self:
        """Slopes across space are shrunk, but a change of the whole network since is real.

        So that is taken out before the calibration, and put back in full.
        """
        later = copy(self)
        later.sensors_, later.pool_ = sensors, self._pool(_regional(sensors))
        later.age_hours_, later.change_ = age_hours, later.pool_.level / self.pool_.level
        later.peaks_ = later._find_peaks(rejected or self.stations_.rows(np.empty(0, dtype=int)))
        return later

    def count_conflicts(self) -> int:
        return self.peaks.count_notable(self.peaks_, self.transform) if self.peaks_.size else 0

    def reaches_everywhere(self) -> bool:
        return self.trend.reaches(self.trend_)

    def describe_grids(self) -> list[GridSummary]:
        return self.trend.describe(self.trend_)

    def sensor_table(self) -> Points:
        sensors, kriging, transform = self.sensors_, self.kriging_, self.transform
        if not sensors.size:
            return Points()
        drift = self.pool_.terms if not sensors["local"].any() else self._pool(sensors).terms
        nothing = np.zeros(sensors.size)
        own = _places(sensors).assign(drift=drift, spacing_m=nothing, spread=nothing)
        own["pooled_terms"] = self.trend.terms(sensors)
        value = self._predict(own, with_peaks=False)["mean"]
        root_slope = kriging.weights_.raw + kriging.slope_factor(own.xy) * kriging.slopes_[0]
        slope = root_slope * transform.root(value) / drift[:, 0]
        return Points(
            value=value,
            intercept=value - slope * sensors["value"],
            slope=slope,
            global_value=self._global_line(own),
        )

    def station_table(self) -> Points:
        pools, pooled = self.stations_, self.pool_.sensors
        distance = (
            nearest(pooled.flat_tree, pools.xy)[0][:, 0] if pooled.size else pools["nearest_m"]
        )
        columns = {
            "sensor_value": pools["raw"],
            "sensor_distance_m": distance,
            "fitted_global": self._global_line(pools),
            "fitted_spatial": self._predict(pools)["mean"],
        }
        paired = distance <= self.reach_m
        table = Points({name: np.where(paired, values, np.nan) for name, values in columns.items()})
        return table.assign(flag=pools["flag"])

    def describe(self) -> CalibrationSummary | None:
        if not self.sensors_.size:
            return None
        kriging, inverse = self.kriging_, self.transform.inverse
        # The global line is straight on the root scale; this is its tangent at the mean pool.
        pool = kriging.stations_["drift"][:, 0].mean()
        root = kriging.intercept_ + kriging.slopes_[0] * pool
        slope = float(kriging.slopes_[0] * root / pool)
        curve = kriging.cv_curve_ if kriging.bandwidth_m_ else {}
        return {
            "model": MODELS[int(np.argmax(kriging.weights_))],
            "weights": dict(zip(MODELS, np.round(kriging.weights_, 4).tolist(), strict=True)),
            "bandwidth_m": kriging.bandwidth_m_,
            "pairs": int((kriging.stations_["nearest_m"] <= self.reach_m).sum()),
            "global": {"intercept": float(inverse(root) - slope * inverse(pool)), "slope": slope},
            "anchoring": kriging.kriging_.covariance._asdict(),
            "cv_curve": {"bandwidth_m": list(curve), "rmse": list(curve.values())},
        }

    def _map(self, places: Points) -> Points:
        pools = self.pool_.at(places)
        return Points(self._predict(pools), **{n: pools[n] for n in ("raw", "weight", "nearest_m")})

    def _scale(self, places: Points) -> np.ndarray:
        """The pool bends within the sensors' spacing; the rest, near stations and peaks."""
        scale = nearest(self.stations_.flat_tree, places.xy)[0][:, 0]
        if self.peaks_.size:
            scale = np.minimum(
                scale, nearest(self.peaks_.tree, places.xy)[0][:, 0] - self.peaks.reach_m
            )
        if (sensors := self.pool_.sensors).size:
            scale = np.minimum(scale, nearest(sensors.tree, places.xy, 4)[0].mean(axis=1))
        return scale

    def _predict(self, pools: Points, with_peaks: bool = True) -> dict[str, np.ndarray]:
        kriging, change, trend = self.kriging_, self.change_, self.trend_
        root, width = kriging.predict(self._levelled(pools, trend, change))
        width *= kriging.quantile.ageing(self.age_hours_) * max(change, 1)
        if trend.names:
            terms = self.trend.terms(pools)
            known = (
                pools["pooled_terms"]
                if self.sensors_.size
                else self.trend.terms(self.stations_).mean(axis=0)
            )
            doubt = NORMAL_QUANTILE * root / 2 * np.sqrt((terms - known) ** 2 @ trend.variances)
            root, width = trend.factor(terms) * [root, np.hypot(width, doubt)]
        ends = self.transform.interval(root * change, width)
        if with_peaks and self.peaks_.size:
            self.peaks.apply(self.peaks_, pools, ends)
        return {name: self.transform.inverse(end) for name, end in ends.items()}

    def _levelled(self, pools: Points, trend: Trend, change: float = 1) -> Points:
        """The pools with the trend taken out, and any `change` since the calibration."""
        factor = change * trend.factor(pools["pooled_terms"])
        return pools.assign(
            drift=pools["drift"] / factor[:, None], spread=pools["spread"] / factor**2
        )

    def _global_line(self, pools: Points) -> np.ndarray:
        kriging, trend = self.kriging_, self.trend_
        root = kriging.intercept_ + self._levelled(pools, trend)["drift"] @ kriging.slopes_
        return self.transform.inverse(root * trend.factor(self.trend.terms(pools)))

    def _screen_alone(self, sensors: Points) -> tuple[Points, np.ndarray, Trend]:
        """The buddy check, given the trend that this hour's most numerous sensors show."""
        reading = sensors.usable & (sensors.numbers("value") > 0)
        rows = next(iter(sensors.rows_by_type(reading).values()), reading)
        evidence = self._evidence(sensors, rows)
        trend = self.trend.fit(layer_names(sensors), evidence, {})
        expected = self.trend.terms(sensors) @ trend.slopes
        return self.buddy_check.screen(sensors, self.transform, expected), evidence, trend

    def _evidence(self, table: Points, rows: np.ndarray) -> np.ndarray:
        level = self.transform.log(table.numbers("value")[rows])
        return self.trend.evidence(_places(table).rows(rows), level)

    def _find_peaks(self, stations: Points) -> Points:
        apart = stations["local"] | (stations["flag"] == Flag.OUTLIER.value)
        if not (apart.any() or self.sensors_["local"].any()):
            return Points()
        sensors, stations = self.sensors_.rows(self.sensors_["local"]), stations.rows(apart)
        seen, read = (self.transform.root(table["value"]) for table in (sensors, stations))
        return concatenate(
            self.peaks.of(sensors, self.kriging_.scale_ * seen, self.peaks.sensor_radius_m),
            self.peaks.of(stations, read, self.peaks.station_radius_m),
        )

    def _pool(self, sensors: Points) -> Pool:
        idw = self.idw_power, self.idw_neighbours
        return Pool.of(
            sensors, self.trend.terms(sensors), self.covariates, self.transform, idw, self.softening
        )

    def _typical(self, pools: Points, trend: Trend | None = None) -> np.ndarray:
        """The level of the sensors around some stations, if any are in reach."""
        factor = trend.factor(self.trend.terms(pools) - pools["pooled_terms"]) if trend else 1
        level = self.transform.log(self.transform.inverse(factor * pools["drift"][:, 0]))
        return np.where(pools["nearest_m"] <= self.reach_m, level, np.nan)

    def _station_columns(self, stations: Points) -> Points:
        kept = Points({name: stations[name] for name in STATION_COLUMNS if name in stations})
        return _places(stations).assign(
            **kept, value=stations.numbers("value"), local_site=is_local_site(stations)
        )

    def _check(self, pools: Points) -> Points:
        pools = pools if "typical" in pools else pools.assign(typical=self._typical(pools))
        return self.station_check.screen(pools, self.transform)

    def _kriging(self) -> DriftKriging:
        kriging = copy(self.kriging)
        kriging.bandwidths_m = (self.bandwidth_m,) if self.bandwidth_m else kriging.bandwidths_m
        return kriging

    def _rooted(self, stations: Points, trend: Trend) -> Points:
        """The stations' `root` and their pools, with the trend taken out of both."""
        root = self.transform.root(stations["value"]) / trend.factor(self.trend.terms(stations))
        return self._levelled(stations, trend).assign(root=root)

    def _fit_alone(self, hour: HourStatistics, sensor_type: str, hidden: Fold) -> Remembered:
        pools = hour.pools.get(sensor_type)
        if pools and (shown := pools.rows(~hidden.hides(pools["key"]))).size:
            shown = self._check(shown)
            if (regional := shown.usable & ~shown["local"]).any():
                evidence = hour.evidence + self._evidence(shown, regional)
                trend = self.trend.fit(layer_names(shown), evidence, {})
                fitted = self._rooted(shown.rows(regional), trend)
                return Remembered(self._kriging().summarise(fitted, self.transform), evidence)
        return Remembered(None, hour.evidence)


def _regional(sensors: Points) -> Points:
    # Never the table itself: it keeps its pool, and the cycle would keep both in memory.
    return sensors.rows(~sensors["local"]) if sensors["local"].any() else sensors.assign()


def _places(table: Points) -> Points:
    """Positions, with the gridded inputs there."""
    names = "x", "y", *(PREFIX + name for name in layer_names(table))
    return Points({name: table[name] for name in names})

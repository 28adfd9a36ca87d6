"""The default method as an estimator: screen, pool, krige.

Each hour is first summarised alone, with no memory. An hour is then screened and fitted with the
statistics of its window. None of those depends on another, so nothing reaches past the window.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from geocal.flags import Flag
from geocal.mapping.decay import InstrumentValues
from geocal.mapping.folds import Fold
from geocal.mapping.fusion.drift import DriftKriging
from geocal.mapping.fusion.pooling import Comparison, drift_terms
from geocal.mapping.fusion.statistics import FitStatistics
from geocal.mapping.idw import Field, Softening, interpolate
from geocal.mapping.method import Estimate, History, Method, Observations
from geocal.mapping.points import Points, PointsLike, as_readings
from geocal.mapping.qc.buddy import BuddyCheck
from geocal.mapping.qc.history import HistoryCheck, trace
from geocal.mapping.qc.stations import StationCheck, is_local_site
from geocal.mapping.summary import CalibrationSummary

MODELS = ("raw", "stations_only", "global", "spatial")


@dataclass(frozen=True)
class HourStatistics:
    """What later hours need of one hour.

    Attributes
    ----------
    sensors, stations : InstrumentValues
        Their traces.
    pools : dict
        By sensor type, the usable stations beside the sensors pooled around them.
    fits : dict
        By sensor type and hidden fold, filled in as they are asked for.
    """

    sensors: InstrumentValues
    stations: InstrumentValues
    pools: dict[str, Points]
    fits: dict[tuple[str, Fold], FitStatistics | None] = field(default_factory=dict)


@dataclass(eq=False)
class SensorFusion(Method):
    """Kriging of the stations, with screened and pooled sensors as external drift.

    Parameters
    ----------
    bandwidth_m, covariates, idw_power, idw_neighbours, reach_m, history_hours
        As in the `[method]` table of a region file.
    buddy_check, history_check, station_check
        How instruments are screened.
    softening : Softening
        How the pool's weights level off near a sensor.
    kriging : DriftKriging
        The regression, the covariance, the averaging of models and the interval.

    Examples
    --------
    >>> import pandas as pd
    >>> sensors = pd.DataFrame({"x": np.arange(0, 20_000, 500), "y": 0, "value": 40.0})
    >>> stations = pd.DataFrame({"x": [2000, 9000, 17_000], "y": 500, "value": 20.0})
    >>> SensorFusion().fit(sensors, stations).predict(np.array([[5000, 0]])).mean.round()
    array([20.])
    """

    name, title = "auto", "geocal’s default (auto)"

    bandwidth_m: float | None = None
    covariates: Sequence[str] = ()
    idw_power: float = 2
    idw_neighbours: int = 30
    reach_m: float = 50_000
    history_hours: int = 72
    buddy_check: BuddyCheck = BuddyCheck()
    history_check: HistoryCheck = HistoryCheck()
    station_check: StationCheck = StationCheck()
    softening: Softening = Softening()
    kriging: DriftKriging = field(default_factory=DriftKriging)

    @property
    def window_hours(self) -> int:
        return self.history_hours

    def summarise(self, hour: Observations) -> HourStatistics | None:
        if not hour.sensors.size:
            return None
        compared = Comparison.of(hour.sensors, self.buddy_check, self.kriging.transform)
        sensors, unknown = self._weigh_alone(compared), np.full(hour.stations.size, np.nan)
        # A station is stuck if it stays put while the sensors as a whole move.
        levels = self.kriging.transform.log(sensors["value"][sensors.usable])
        air = np.full(hour.stations.size, np.median(levels) if len(levels) else np.nan)
        stations = hour.stations.rows(hour.stations.usable)
        stations = self.station_check.add_collocated(stations, sensors)
        return HourStatistics(
            trace(sensors, compared.column("typical"), compared.column("departure")),
            trace(hour.stations, air, unknown),
            {
                name: self._pool_around(stations, sensors.rows(rows))
                for name, rows in sensors.rows_by_type(sensors.usable).items()
            },
        )

    def screen(self, hour: Observations, history: History) -> Observations:
        check, statistics = self.history_check, history.statistics
        record = check.judge([each.sensors for each in statistics], history.ages)
        compared = Comparison.of(hour.sensors, self.buddy_check, self.kriging.transform)
        bias = check.gain_correction * compared.column("same_air", 0) * record.bias
        sensors = compared.weigh(self.buddy_check, bias, record.trust, record.stuck).assign(
            problem=record.problem, hours=record.hours, usual_gain=np.exp(record.bias)
        )
        stuck = check.judge([each.stations for each in statistics], history.ages).stuck
        stations = hour.stations.flagged({Flag.STUCK: stuck})
        return Observations(sensors, self.station_check.add_collocated(stations, sensors))

    def fit(
        self, sensors: PointsLike, stations: PointsLike, history: History | None = None
    ) -> Self:
        sensors, stations = as_readings(sensors), as_readings(stations)
        if history is None:
            history, sensors = History(), self._screen_alone(sensors)
            stations = self.station_check.add_collocated(stations, sensors)
        self.sensors_, self.age_hours_, self.change_ = sensors, 0.0, 1.0
        self.pools_ = self._pool_around(stations, sensors)
        self.rejected_ = self.station_check.find_faulty(self.pools_, self.kriging.transform)
        hours = zip(history.ages, history.statistics, strict=True)
        fits = {age: fit for age, hour in hours if (fit := self._fit_alone(hour, history))}
        own = fits.pop(0, None)
        self.kriging_ = self._new_kriging().fit(
            self.pools_.rows(~self.rejected_), fits, own.log_likelihoods if own else None
        )
        return self

    def predict(self, targets: PointsLike) -> Estimate:
        targets, kriging = Points.of(targets), self.kriging_
        if "key" in targets:
            pools = self._pool(self.sensors_, targets).assign(
                factor=kriging.slope_factor(targets.xy)
            )
        else:
            pools = self._pool(
                self.sensors_, targets, factor=kriging.slope_factor(self.sensors_.xy)
            )
        root, width = kriging.predict(pools.assign(drift=pools["drift"] / self.change_))
        width *= kriging.quantile.ageing(self.age_hours_)
        ends = kriging.transform.interval(root * self.change_, width)
        return Estimate(
            **ends, raw=pools["raw"], weight=pools["weight"], nearest_m=pools["nearest_m"]
        )

    def carry_over(self, sensors: Points, age_hours: float) -> Self:
        """Slopes across space are shrunk, but a change of the whole network since is real.

        So that is taken out before the calibration, and put back in full.
        """
        now, then = (
            np.average(self._terms(table)["root"], weights=table["weight"])
            for table in (sensors, self.sensors_)
        )
        later = copy(self)
        later.sensors_, later.age_hours_, later.change_ = sensors, age_hours, float(now / then)
        return later

    def sensor_table(self) -> Points:
        sensors, kriging, transform = self.sensors_, self.kriging_, self.kriging.transform
        drift = np.column_stack(list(self._terms(sensors).values()))
        factor = kriging.slope_factor(sensors.xy)
        own = sensors.assign(drift=drift / self.change_, factor=factor, spacing_m=0 * factor)
        value = transform.inverse(kriging.predict(own)[0] * self.change_)
        root_slope = kriging.weights_.raw + factor * kriging.slopes_[0]
        slope = root_slope * transform.root(value) / drift[:, 0] / sensors["gain"]
        return Points(
            value=value,
            intercept=value - slope * sensors["value"],
            slope=slope,
            global_value=transform.inverse(kriging.intercept_ + drift @ kriging.slopes_),
        )

    def station_table(self) -> Points:
        pools, kriging, transform = self.pools_, self.kriging_, self.kriging.transform
        fitted = kriging.predict(pools.assign(factor=kriging.slope_factor(pools.xy)))[0]
        columns = {
            "sensor_value": pools["raw"],
            "sensor_distance_m": pools["nearest_m"],
            "fitted_global": transform.inverse(
                kriging.intercept_ + pools["drift"] @ kriging.slopes_
            ),
            "fitted_spatial": transform.inverse(fitted),
        }
        paired = pools["nearest_m"] <= self.reach_m
        table = Points({name: np.where(paired, values, np.nan) for name, values in columns.items()})
        return table.assign(rejected=self.rejected_)

    def describe(self) -> CalibrationSummary:
        kriging, inverse = self.kriging_, self.kriging.transform.inverse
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

    def _screen_alone(self, sensors: Points) -> Points:
        screened = self._weigh_alone(
            Comparison.of(sensors, self.buddy_check, self.kriging.transform)
        )
        return screened.rows(screened.usable)

    def _weigh_alone(self, compared: Comparison) -> Points:
        nothing = np.zeros(compared.sensors.size)
        return compared.weigh(self.buddy_check, nothing, nothing + 1, nothing > 0)

    def _terms(self, sensors: Points) -> dict[str, np.ndarray]:
        return drift_terms(sensors, self.covariates, self.kriging.transform)

    def _pool(self, sensors: Points, targets: Points, **more: np.ndarray) -> Points:
        """The targets with the weighted mean of the sensors' `drift` terms, `raw` and any more."""
        terms = self._terms(sensors)
        layers = terms | more | {"raw": np.maximum(sensors.numbers("raw"), 0)}
        idw = self.idw_power, self.idw_neighbours, sensors["weight"], self.softening
        found: Field = interpolate(sensors.tree, layers, targets.xy, *idw)
        drift = np.column_stack([found.values.pop(name) for name in terms])
        pooled = {
            "weight": found.weight,
            "nearest_m": found.nearest_m,
            "spacing_m": found.spacing_m,
        }
        return targets.assign(drift=drift, **found.values, **pooled)

    def _pool_around(self, stations: Points, sensors: Points) -> Points:
        kept = Points({name: stations[name] for name in ("key", "x", "y", "collocated")})
        pools = self._pool(sensors, kept.assign(value=stations.numbers("value")))
        pooled = self.kriging.transform.inverse(pools["drift"][:, 0])
        return pools.assign(pooled=pooled, local_site=is_local_site(stations))

    def _new_kriging(self) -> DriftKriging:
        bandwidths = (self.bandwidth_m,) if self.bandwidth_m else self.kriging.bandwidths_m
        return replace(self.kriging, bandwidths_m=bandwidths)

    def _fit_alone(self, hour: HourStatistics, history: History) -> FitStatistics | None:
        """An hour's statistics from a fit with no memory, and without the hidden stations."""
        key = history.sensor_type, history.hidden
        if key not in hour.fits:
            pools, hour.fits[key] = hour.pools.get(history.sensor_type), None
            if pools and (shown := pools.rows(~history.hidden.hides(pools["key"]))).size:
                sound = shown.rows(~self.station_check.find_faulty(shown, self.kriging.transform))
                hour.fits[key] = self._new_kriging().fit(sound, {}).statistics_
        return hour.fits[key]

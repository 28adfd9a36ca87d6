"""Kriging with the pooled sensors as external drift, averaged with three simpler models.

On the root scale, with y the stations, x the pooled sensors and K[·] ordinary kriging:

    raw              x
    stations_only    K[y]
    global           K[y] +        (βx - K[βx])
    spatial          K[y] + f(u) · (βx - K[βx])

where β are the global slopes and f(u) is the kernel regression's local factor. Each is a line
in x whose intercept varies with place, and so is their average.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from geocal.mapping.decay import InstrumentValues
from geocal.mapping.estimator import Estimator
from geocal.mapping.fusion.regression import GlsFit, LocalSlopes, SlopePriors
from geocal.mapping.fusion.statistics import FitStatistics, Memory
from geocal.mapping.intervals import NORMAL_QUANTILE, ErrorQuantile, Transform
from geocal.mapping.kriging import CovarianceModels
from geocal.mapping.local_kriging import kriging_of
from geocal.mapping.medians import median
from geocal.mapping.points import Points
from geocal.neighbours import nearest, nearest_others


class ModelWeights(NamedTuple):
    raw: float
    stations_only: float
    global_: float
    spatial: float


class ErrorShares(NamedTuple):
    """Of the variance in the record of errors, among nearby sensors, and among nearby stations."""

    record: float
    sensors: float
    stations: float


@dataclass(eq=False)
class DriftKriging(Estimator):
    """Fitted to stations that have `root`, `drift` (a row of pooled terms) and `spacing_m`.

    Parameters
    ----------
    bandwidths_m : tuple of float
        Those that the kernel regression tries. It takes the best of those that suit the
        network, from the stations' spacing to its extent, and refines it. [m]
    prior_weights : ModelWeights
        Raw sensors are seldom close by chance, so when they keep up they are probably right.
    raw_tolerance : float
        Whatever their record, they give way in an hour in which they are out by this factor.
    record_worth_hours : float
        How many hours of independent evidence a model's whole record is worth. [h]
    spatial_stations : int
        Stations needed before the kernel regression takes part.
    local_site_nugget : float
        A roadside or industrial station's extra noise, as a share of the whole variance.
    own_smoothing, common_smoothing : float
        How much of an hour's change in a station's residual, and in their mean, is noise.
    peak_in_noises : float
        A peak of this many times the sensors' noise is half believed.
    least_width : float
        The interval's half width is at least this many times the hour's own RMS error.
    error_shares, error_shares_alone : ErrorShares
        What the error's variance is made of, with sensors and without.
    sensor_range_m : float
        Sensors at this distance from a place say half as much about it. [m]
    station_range_m, street_range_m : float
        Within these a station, or a roadside one, overrules raw sensors. [m]
    """

    bandwidths_m: tuple[float, ...] = tuple(2000.0 * 2**n for n in range(9))
    prior_weights: ModelWeights = ModelWeights(3, 0.3, 0.5, 1)
    raw_tolerance: float = 1.8
    record_worth_hours: float = 3
    spatial_stations: float = 5
    local_site_nugget: float = 0.3
    own_smoothing: float = 0.2
    common_smoothing: float = 0.5
    peak_in_noises: float = 2
    least_width: float = 1.4
    error_shares: ErrorShares = ErrorShares(0.6, 0.35, 0.25)
    error_shares_alone: ErrorShares = ErrorShares(0.8, 0, 0.3)
    sensor_range_m: float = 10_000
    station_range_m: float = 2000
    street_range_m: float = 800
    covariances: CovarianceModels = CovarianceModels()
    priors: SlopePriors = SlopePriors()
    memory: Memory = Memory()
    quantile: ErrorQuantile = ErrorQuantile(small_network_margin=1.5)

    def fit(
        self,
        stations: Points,
        earlier: Mapping[int, FitStatistics],
        transform: Transform,
    ) -> Self:
        """`earlier` is by age."""
        gls, trend = self._regress(stations, earlier, transform)
        y, x, past = stations["root"], stations["drift"][:, 0], self.past_
        self.slopes_, self.residual_ = self.scale_ * gls.slopes, y - trend
        self.intercept_ = float(self.residual_.mean())
        change = y - past.value - self.scale_ * (x - past.pool)
        self.kriged_ = np.array([y - self._noise_in(change, np.sqrt(gls.variance)), trend, x])
        unshrunk, usual = self.kriging_.leave_one_out(y - self.scale_ * x), transform.usual_error
        self.sensor_noise_ = np.sqrt((unshrunk @ unshrunk + 2 * usual**2) / (len(y) + 2))
        self._weigh_models(y.mean())
        self.usual_width_ = self._usual_width()
        return self

    def summarise(self, stations: Points, transform: Transform) -> FitStatistics:
        """What a fit with no memory leaves for later hours."""
        self._regress(stations, {}, transform)
        return self.statistics_

    def slope_factor(self, xy: np.ndarray) -> np.ndarray:
        """The average's slope at some places, as a factor on the global slopes."""
        bandwidth = self.bandwidth_m_
        local = self.local_slopes_.predict(xy, bandwidth) if bandwidth else np.ones(len(xy))
        return self.weights_.global_ + self.weights_.spatial * local

    def predict(self, targets: Points) -> tuple[np.ndarray, np.ndarray]:
        """The estimate and half its interval's width, given `drift`, `spread`, `spacing_m`."""
        weights, x = self.weights_, targets["drift"][:, 0]
        (kriged, kriged_trend, kriged_x), variance, spread = self.kriging_.predict(
            self.kriged_, targets.position, self.residual_
        )
        innovation = self.slope_factor(targets.xy) * (
            targets["drift"] @ self.slopes_ - kriged_trend
        )
        # Slopes are shrunk because most of what sensors add is noise. A peak far above that
        # noise is a real source that the stations missed, and is given its full height.
        peak = self.scale_ * np.maximum(x - kriged_x, 0)
        belief = peak**4 / (peak**4 + (self.peak_in_noises * self.sensor_noise_) ** 4)
        lost = np.maximum((weights.global_ + weights.spatial) * peak - innovation, 0)
        root = kriged + innovation + belief * lost
        if weights.raw:
            raw = x + self._nearby_residual(targets.position)
            root += weights.raw * self._relevance(targets["spacing_m"] / 2) * (raw - kriged)
        return root, self._width(variance, spread, targets)

    def _regress(
        self, stations: Points, earlier: Mapping[int, FitStatistics], transform: Transform
    ) -> tuple[GlsFit, np.ndarray]:
        """Fit the covariance and the slopes. Gives those, and the trend at the stations."""
        self.transform_ = transform
        self.stations_, self.past_ = stations, self.memory.recall(earlier, stations["key"])
        past, usual = self.past_, self.transform_.usual_error
        y, x = stations["root"], stations["drift"][:, 0]

        relevance = self._relevance(stations["spacing_m"]) + 1e-12
        self.scale_ = float(relevance @ y / (relevance @ x))
        drift = self.scale_ * stations["drift"]
        prior = self.priors.expect(past.normal_equations, drift.shape[1])
        log_likelihoods = self.covariances.log_likelihoods(stations.position, y - drift @ prior)
        covariance = self.covariances.average(log_likelihoods + past.log_likelihoods)
        nuggets = (
            covariance.nugget * past.noisiness + self.local_site_nugget * stations["local_site"]
        )
        self.kriging_ = kriging_of(stations.position, covariance, nuggets)

        gls = self.priors.fit(drift, y, self.kriging_.weigh, prior, usual)
        trend = drift @ gls.slopes
        self.local_slopes_ = LocalSlopes(stations.xy, trend, y, gls.variance, self.priors)
        self.statistics_ = self._cross_validate(y, trend, log_likelihoods, gls.normal_equations)
        return gls, trend

    def _cross_validate(
        self, y: np.ndarray, trend: np.ndarray, log_likelihoods: np.ndarray, equations: np.ndarray
    ) -> FitStatistics:
        """Every model's leave-one-out errors, in closed form. A lone station has none."""
        stations, x = self.stations_, self.stations_["drift"][:, 0]
        if len(y) < 2:
            errors, squared = (
                np.empty((3 + len(self.bandwidths_m), 0)),
                np.zeros(3 + len(self.bandwidths_m)),
            )
            relative = np.ones(1)
        else:
            residual, innovation = self.kriging_.leave_one_out(np.array([y, trend]))
            spatial = residual - self.local_slopes_.leave_one_out(self.bandwidths_m) * innovation
            errors = np.concatenate([[y - x, residual, residual - innovation], spatial])
            # The floor keeps models that are all but perfect from being told apart by chance.
            floor = (self.transform_.usual_error / 10) ** 2
            squares = errors**2
            squared = squares.sum(axis=1) / len(y) + floor
            relative = squares[2] / squared[2]
        return FitStatistics(
            log_likelihoods,
            equations,
            errors / self._error_scale(self.kriging_.variance, stations),
            squared / y.mean(),
            InstrumentValues(stations["key"], error=relative, value=y, pool=x),
        )

    def _choose_bandwidth(self, record: np.ndarray, level: float) -> int:
        """Set the bandwidth from each one's mean squared error, and give the nearest's place."""
        tried, suits = np.array(self.bandwidths_m), np.ones(len(record), dtype=bool)
        self.bandwidth_m_, self.cv_curve_ = None, {}
        if self.stations_.size < self.spatial_stations:
            return len(record) - 1
        xy = self.stations_.xy
        spacing, extent = median(nearest_others(xy, 1)[0][:, 0]), np.hypot(*np.ptp(xy, axis=0))
        suits = (tried >= min(spacing, tried[-1])) & (tried <= max(2 * extent, tried[0]))
        suits |= not suits.any()
        best = int(np.argmin(np.where(suits, record, np.inf)))
        self.bandwidth_m_ = float(tried[best])
        if 0 < best < len(tried) - 1 and suits[best - 1] and suits[best + 1]:
            below, least, above = record[best - 1 : best + 2]
            # The lowest point of the parabola through three neighbours, on the log scale.
            step = (below - above) / (2 * (below - 2 * least + above) + 1e-12)
            self.bandwidth_m_ *= float((tried[best + 1] / tried[best]) ** step)
        # Back from the root scale, to first order.
        rmse = 2 * level * np.sqrt(record * level)
        self.cv_curve_ = dict(zip(tried[suits].tolist(), rmse[suits].tolist(), strict=True))
        return best

    def _weigh_models(self, level: float) -> None:
        """Weigh each model by the likelihood of its record."""
        count, hours = self.stations_.size, 1 + self.past_.hours
        record = (self.statistics_.squared_errors + self.past_.squared_errors) / hours
        self.models_ = [0, 1, 2, 3 + self._choose_bandwidth(record[3:], level)]
        if np.isinf(self.stations_["spacing_m"]).all():
            self.weights_, self.bandwidth_m_ = ModelWeights(0, 1, 0, 0), None
            return
        if not record.any():
            self.weights_ = ModelWeights(raw=0, stations_only=0, global_=1, spatial=0)
            return
        worth, record = min(hours, self.record_worth_hours), record[self.models_]
        # One hour cannot vouch for raw sensors.
        prior = self.prior_weights
        prior = prior._replace(raw=prior.raw * worth / self.record_worth_hours)
        log_odds = worth * count / 2 * np.log(record.min() / record)
        raw, alone, global_, spatial = (prior * np.exp(np.maximum(log_odds, -200))).tolist()
        if self.bandwidth_m_ is None:
            global_, spatial = global_ + spatial, 0
        rest, out = alone + global_ + spatial, np.log(self.scale_) / np.log(self.raw_tolerance)
        raw = float(raw / (raw + rest) / (1 + (2 * out) ** 8))
        weights = raw, *((1 - raw) * odds / rest for odds in (alone, global_, spatial))
        kept = [0.0 if weight < 1e-4 else weight for weight in weights]
        self.weights_ = ModelWeights(*(weight / sum(kept) for weight in kept))

    def _width(self, variance: np.ndarray, spread: np.ndarray, at: Points) -> np.ndarray:
        """Half the interval: more far from instruments, and where those nearby disagree."""
        alone = np.isinf(self.stations_["spacing_m"]).all()
        shares, count = self.error_shares_alone if alone else self.error_shares, self.stations_.size
        # The spread of a few stations is mostly chance.
        stations = shares.stations * spread * max(count - 2, 0) / (count + 3)
        disagreement = shares.sensors * self.scale_**2 * at["spread"] + stations
        record = self.usual_width_ * self._error_scale(variance, at)
        return np.sqrt(shares.record * record**2 + NORMAL_QUANTILE**2 * disagreement)

    def _usual_width(self) -> float:
        weights, count = np.array(self.weights_), self.stations_.size
        errors, decayed = self.memory.recent_errors(self.statistics_, self.past_)
        errors, usual = weights @ errors[self.models_], self.transform_.usual_error
        # A calm record must not hide that this hour is rough.
        own = weights @ self.statistics_.errors[self.models_]
        rough = self.least_width * np.sqrt(own @ own / count)
        return max(self.quantile.half_width(errors, usual, count, decayed), rough)

    def _nearby_residual(self, targets: np.ndarray) -> np.ndarray:
        """What stations read beyond the raw sensors, given back to their own surroundings.

        Two thirds return at the station itself; the rest is taken to be the monitor's noise.
        """
        stations = self.stations_
        residual = stations["root"] - stations["drift"][:, 0]
        radius = np.where(stations["local_site"], self.street_range_m, self.station_range_m)
        close = np.flatnonzero(nearest(stations.tree, targets)[0][:, 0] < 3 * self.station_range_m)
        distance, index = nearest(stations.tree, targets[close], 4)
        weights = 2 * np.exp(-np.minimum((distance / radius[index]) ** 2, 30))
        pull = np.zeros(len(targets))
        pull[close] = (weights * residual[index]).sum(axis=1) / (1 + weights.sum(axis=1))
        return pull

    def _noise_in(self, change: np.ndarray, noise: float) -> np.ndarray:
        """The part of each residual's change since the last hour that will not last.

        The fewer the stations, the more of their noise is in their mean too. A change far beyond
        the noise is real, such as fog on the sensors.
        """
        change = np.where(np.isnan(change), 0, change)
        mean = change.sum() / len(change)
        own, common = (part / (1 + (part / (3 * noise)) ** 2) for part in (change - mean, mean))
        return self.own_smoothing * own + self.common_smoothing * common / np.sqrt(len(change))

    def _relevance(self, spacing_m: np.ndarray) -> np.ndarray:
        """0 to 1: how much sensors at this distance say about a place."""
        return 1 / (1 + (spacing_m / self.sensor_range_m) ** 2)

    def _error_scale(self, variance: np.ndarray, at: Points) -> np.ndarray:
        """The relative size of errors, which grows away from stations and from sensors."""
        return np.sqrt(variance * (2 - self._relevance(at["spacing_m"])))

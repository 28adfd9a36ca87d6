"""The second stage: what the stations add to the sensors' field.

On the scale log(reading + c), with S the sensors' field,

    station = S + offset + (slope(place) - 1) · contrast + slopes · gridded inputs
              + lasting(place) + hourly(place, hour) + unresolved(place, hour) + noise
"""

from collections.abc import Sequence

import numpy as np

from geocal.mapping.fusion.interval import IntervalScale
from geocal.mapping.fusion.offsets import offset_priors
from geocal.mapping.fusion.parameters import Parameters
from geocal.mapping.fusion.sensor_field import FieldValues
from geocal.mapping.fusion.snapshot import UNCHANGED, LevelChange
from geocal.mapping.fusion.sources import Sources
from geocal.mapping.fusion.station_rows import Loadings, StationRecord, StationRows
from geocal.mapping.instruments import Sites
from geocal.mapping.intervals import NORMAL_QUANTILE
from geocal.mapping.method import Estimate
from geocal.mapping.spatial.covariance import EVERYWHERE, Kernel, Places, Term, side_by_side
from geocal.mapping.spatial.gaussian_process import GaussianProcess, Posterior
from geocal.mapping.spatial.learning import Evidence, Prior, learn, slope_posterior
from geocal.mapping.spatial.patches import Patches

# A patch holds at most this many rows, and a station has two.
MOST_ROWS = 200
# A local slope needs this many stations.
FEWEST_FOR_LOCAL_SLOPE = 5
# Stations closer together than about this share their site's own lasting offset. [m]
SAME_SITE = Kernel(30)
# Learning takes an hour to differ from the earlier ones, and a station from the hour's median, by
# at most this logarithm.
MOST_DEPARTURE = 0.7
# A station that differs from what the others predict by this factor is in conflict with them.
CONFLICT_FACTOR = 2.5
# The loading on a field that lasts.
ALWAYS = np.ones((1, 1))


class Calibration:
    """The posterior of the second stage.

    Parameters
    ----------
    record : StationRecord
        With at least one reading in each hour and of each station: see `StationRecord.of`.
    layer_priors : sequence of Prior
        Of what the stations add to the slope on each gridded input.
    trend : float
        How fast the logarithm of the sensors' level is changing. [1/h]
    change : LevelChange
        Between the newest stations and the map, where the sensors' record does not show it.

    Attributes
    ----------
    age : int
        Of the newest station readings. [h]
    slopes : Evidence
        The posterior of the global slope less 1, and of the slopes on the gridded inputs.
    cv_curve : dict
        The leave-one-out RMSE of each bandwidth that was tried. [µg/m³ by m]
    bandwidth_m : float or None
    """

    def __init__(
        self,
        record: StationRecord,
        parameters: Parameters,
        layer_priors: Sequence[Prior],
        trend: float = 0,
        change: LevelChange = UNCHANGED,
    ) -> None:
        self.record, self.air, self.model = record, parameters.air, parameters.stations
        self.age, self.rows = int(record.ages[0]), StationRows(record, self.model)
        self._mistiming = (parameters.interval.timing_hours * trend) ** 2
        self._change = change
        self._patches = Patches(self.rows.points.position[:, :2], MOST_ROWS)
        self._offsets = offset_priors(self.rows, self.model)
        self._learn(layer_priors)
        places, held_out = self._choose_bandwidth()
        self._scale = IntervalScale(self.rows, held_out, parameters)
        self._weigh_readings(places, held_out)

    def predict(self, sites: Sites, field: FieldValues, cell_m: float = 0) -> Estimate:
        """The map at some points, or in cells of that width [m], given the sensors' field there."""
        offset = self.air.offset
        mean, variance = self.posterior(sites, field, cell_m)
        mean += self._change.mean
        variance += self.variances[-1] + self._mistiming
        # No station shows what the slope is at contrasts beyond the usual.
        beyond = self.model.slope.sd * (field.contrast - self.model.usual_part(field.contrast))
        untested = NORMAL_QUANTILE * np.sqrt(beyond**2 + self._change.variance)
        half = np.hypot(self._scale.half_width(sites.xy, mean, variance), untested)
        # Errors are more even on the root scale, so the interval is symmetric there.
        level = np.maximum(np.exp(mean), offset)
        low = level * np.maximum(1 - half / 2, 0) ** 2
        high = level * (1 + half / 2) ** 2
        return Estimate(level - offset, np.maximum(low - offset, 0), high - offset, field.raw)

    def posterior(
        self, sites: Sites, field: FieldValues, cell_m: float = 0, ahead: bool = True
    ) -> Posterior:
        """On the scale of `Air.log`, and without a monitor's noise.

        It is for the hour of the map if `ahead`, and otherwise for that of the newest stations.
        """
        persistence = np.exp(-self.age * ahead / self.model.persistence_hours)
        when = np.array([[persistence, 0, np.sqrt(1 - persistence**2)]])
        regressors = self._regressors(sites, field)
        points = Loadings(self.air.position(sites, cell_m), when, field.sd, np.ones(1), regressors)
        places = self._places(points).plus(self._local_slope(points, self.bandwidth_m))
        residual, variance = self._process.predict(places.plus(self._source_terms(points)))
        # The mean of a log-normal reading lies above its median by half its own variance.
        lasting, hourly = self.variances.reshape(2, -1)
        lift = (lasting[-1] + hourly[-1]) / 2
        return Posterior(field.mean + regressors @ self._slopes + residual[:, 0] + lift, variance)

    def global_line(self, sites: Sites, field: FieldValues) -> np.ndarray:
        """As `posterior`'s mean, by one offset and one slope for the whole region."""
        offset = np.median(self._residuals[self.rows.is_new, 0])
        return field.mean + self._regressors(sites, field) @ self._slopes + offset

    def count_conflicts(self, least: float) -> int:
        """How many new readings are surprising, and at least this far from expected. [µg/m³]"""
        surprising = abs(self._errors[self.rows.is_new]) > np.log(CONFLICT_FACTOR)
        return int((surprising & (abs(self._missed(self._errors)) > least)).sum())

    def _missed(self, errors: np.ndarray) -> np.ndarray:
        """The new readings' errors in µg/m³, from the rows' on the scale of `Air.log`."""
        is_new = self.rows.is_new
        return np.exp(self.record.value[0, self.rows.station[is_new]]) * np.expm1(-errors[is_new])

    def _regressors(self, sites: Sites, field: FieldValues) -> np.ndarray:
        return np.column_stack([self.model.usual_part(field.contrast), self.air.regressors(sites)])

    def _learn(self, layer_priors: Sequence[Prior]) -> None:
        """The variances and the slopes, from the recent hours."""
        model, rows, sample = self.model, self.rows, self.rows.sample
        logs = np.log([*model.lasting, *model.hourly])
        variance_prior = Evidence.prior(logs, np.tile(model.variance_doubt, 2))
        slope_priors = [model.slope._replace(mean=model.slope.mean - 1), *layer_priors]
        terms = self._fields(rows.points, np.ones(len(logs)), model.slope.mean)
        offsets = Term.of(EVERYWHERE, self._offsets.lasting, self._offsets.usual * rows.points.when)
        jumps = rows.common - rows.common.clip(-MOST_DEPARTURE, MOST_DEPARTURE)
        values = sample.values - rows.is_new[:, None] * jumps
        typical = np.median(values, axis=0)
        learnt = learn(
            Places(rows.points.position, [*terms, offsets]),
            sample._replace(values=values.clip(typical - MOST_DEPARTURE, typical + MOST_DEPARTURE)),
            self._patches,
            variance_prior,
            slope_priors,
            np.ones(len(values)),
            self.air.degrees_of_freedom,
        )
        self.variances = np.exp((variance_prior + learnt.of_variances).mean)
        self.slopes = slope_posterior(slope_priors, learnt.of_slopes)
        self._slopes, self._slope_sd = self.slopes.mean, self.slopes.sd
        self._residuals = sample.values - sample.regressors @ self._slopes
        self._noise = self.variances[-1] * sample.noise * learnt.inflation

    def _choose_bandwidth(self) -> tuple[Places, Posterior]:
        """By the errors at each station when it is left out. Gives the best's places and errors."""
        rows, tried, self.cv_curve = self.rows, {}, {}
        enough = rows.is_new.sum() >= FEWEST_FOR_LOCAL_SLOPE and rows.points.regressors[:, 0].any()
        shared = self._places(rows.points).by_kernel()
        for bandwidth in self.model.bandwidths_m if enough else (None,):
            places = shared.plus(self._local_slope(rows.points, bandwidth))
            process = GaussianProcess(places, self._residuals, self._noise, self._patches)
            errors = process.leave_one_out(rows.partner)
            tried[bandwidth] = places, errors
            if bandwidth:
                missed = self._missed(errors.mean[:, 0])
                self.cv_curve[float(bandwidth)] = float(np.sqrt(np.mean(missed**2)))
        self.bandwidth_m = min(self.cv_curve, key=self.cv_curve.__getitem__, default=None)
        return tried[self.bandwidth_m]

    def _weigh_readings(self, places: Places, held_out: Posterior) -> None:
        """Give a surprising reading more noise, and put part of a high one down to a source."""
        rows, values = self.rows, self._residuals[:, :1]
        is_new, doubted = rows.is_new, ~self.record.keep[rows.station]
        # A mean is judged without its station's new reading, which may be the one at fault.
        error, variance = held_out.mean[:, 0].copy(), held_out.variance.copy()
        excess = sum(self.air.doubt(error * doubted * ~is_new, variance, self._noise))
        found = GaussianProcess(places, values, self._noise + excess, self._patches).leave_one_out()
        error[is_new], variance[is_new] = found.mean[is_new, 0], found.variance[is_new]
        self._errors = error

        mild, gross = self.air.doubt(error * doubted, variance, self._noise)
        unseen = np.exp(-self.record.witnesses[rows.station])
        share = self.model.source_share * unseen * gross / (gross + self._noise)
        local = np.where(is_new & (error > 0), share * (mild + gross), 0)
        self._sources = Sources(rows.points.position, local, self.air.source_range_m)
        places = places.plus(self._source_terms(rows.points))
        noise = self._noise + mild + gross - local
        self._process = GaussianProcess(places, values, noise, self._patches)

    def _fields(self, points: Loadings, variances: np.ndarray, slope: float) -> list[Term]:
        """The lasting and the hourly field, then what the sensors' field has not resolved."""
        kernels = [Kernel(range_m) for range_m in self.air.ranges_m]
        lasting, hourly = np.sqrt(variances).reshape(2, -1)
        # Half of what is unresolved lasts, and half changes by the hour.
        halves = np.sqrt(self.model.unresolved_share / 2) * side_by_side([ALWAYS, points.when])
        unresolved = slope * points.field_sd[:, None] * halves
        return [
            *(Term.of(kernel, sd) for kernel, sd in zip(kernels, lasting, strict=False)),
            Term(SAME_SITE, lasting[-1] * points.site_sd[:, None]),
            *(Term(kernel, sd * points.when) for kernel, sd in zip(kernels, hourly, strict=False)),
            *(Term(kernel, unresolved) for kernel in kernels),
        ]

    def _places(self, points: Loadings) -> Places:
        """With the fields, the common offsets and the global slopes."""
        fields = self._fields(points, self.variances, 1 + self._slopes[0])
        offsets = self._offsets.lasting, np.array(self._offsets[1:]) * points.when
        common = Term.of(EVERYWHERE, *offsets, self._slope_sd * points.regressors)
        return Places(points.position, [*fields, common])

    def _local_slope(self, points: Loadings, bandwidth_m: float | None) -> list[Term]:
        sd = self.model.local_slope_sd * points.regressors[:, :1]
        return [Term(Kernel(bandwidth_m, power=2), sd)] if bandwidth_m else []

    def _source_terms(self, points: Loadings) -> list[Term]:
        if not self._sources.variances.any():
            return []
        kernel, sd = self._sources.term(points.position)
        return [Term(kernel, sd * points.when)]

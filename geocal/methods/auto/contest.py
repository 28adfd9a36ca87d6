"""Four calibrations compete on leave-one-out error, and are blended by their records.

On the root scale, with x the pooled sensors and K kriging from the stations, they are

    raw              x
    stations_only    K[y]
    global           K[y] +        (βx - K[βx])
    spatial          K[y] + f(u) · (βx - K[βx])

where β are the global slopes and f(u) is the kernel regression's local factor. Each is a line
in x whose intercept varies with place, and so is their blend.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from geocal.calibration.pooled import LocalSlopes, Pools, fit_slopes, prior_slopes
from geocal.methods.auto.lessons import Lesson, Past
from geocal.screening.stations import faulty_stations
from geocal.surface.interval import USUAL_ERROR, from_root, half_width, to_root
from geocal.surface.kriging import Kriging, covariance_likelihoods, likely_covariance, own_ground

CANDIDATES = ("raw", "stations_only", "global", "spatial")
# Raw sensors are seldom close by chance, so when they do keep up they are probably right.
PRIOR_ODDS = np.array([3, 0.3, 0.5, 1])
# How many hours of independent evidence a candidate's whole record is worth.
RECORD_WORTH_HOURS = 3
# Stations needed before the kernel regression takes part.
SPATIAL_STATIONS = 5
# A roadside or industrial station's extra noise, as a share of the whole variance.
LOCAL_SITE_NOISE = 0.3
# How much of a change in a station's residual, and in their mean, is taken for noise.
OWN_STEADYING, COMMON_STEADYING = 0.2, 0.5
# A peak of this many times the sensors' noise is half believed.
PEAK_IN_NOISES = 2
# The interval is never narrower than this many times the hour's own RMS error.
ROUGH_HOUR = 1.4
# Sensors farther than this from a place say half as much about it. [m]
SENSOR_SAY_M = 10_000


class Contest:
    """One hour's stations and pools, fitted in the light of earlier hours' lessons.

    Parameters
    ----------
    earlier : sequence of (age in hours, Lesson)
    likelihoods : numpy.ndarray, optional
        This hour's, if they have been worked out already.

    Attributes
    ----------
    faulty : numpy.ndarray
        The stations that were left out.
    shares : numpy.ndarray
        The weight of each of `CANDIDATES`.
    bandwidth_m : float or None
    lesson : Lesson
    """

    def __init__(
        self,
        pools: Pools,
        bandwidths_m: tuple[float, ...],
        earlier: Sequence[tuple[float, Lesson]] = (),
        likelihoods: np.ndarray | None = None,
    ) -> None:
        pooled = from_root(pools.terms[:, 0])
        self.faulty = faulty_stations(
            pools.xy, pools.reference, pooled, pools.spacing_m, pools.witness
        )
        self.pools = pools = pools[~self.faulty]
        self._past = past = Past(earlier, pools.keys)
        root, pool = to_root(pools.reference), pools.terms[:, 0]

        say = _sensor_say(pools.spacing_m)
        self.scale = float(say @ root / (say @ pool))
        terms = self.scale * pools.terms
        prior = prior_slopes(past.evidence, terms.shape[1])

        if likelihoods is None:
            likelihoods = covariance_likelihoods(pools.xy, root - terms @ prior)
        range_m, nugget = likely_covariance(likelihoods + past.likelihoods)
        noise = nugget * past.noisiness + LOCAL_SITE_NOISE * pools.local_site
        self.kriging = kriging = Kriging(pools.xy, range_m, nugget, noise)

        slopes, evidence, variance = fit_slopes(terms, root, kriging.precision, prior)
        self.slopes, calibrated = self.scale * slopes, terms @ slopes
        self.intercept = float(np.mean(root - calibrated))
        self._local = LocalSlopes(pools.xy, calibrated, root, variance)

        root_then, pool_then = past.last_hour
        change = root - root_then - self.scale * (pool - pool_then)
        steadied = root + _steadying(change, np.sqrt(variance))
        self._anchors = np.array([steadied, calibrated, pool])
        unshrunk = kriging.leave_one_out(root - self.scale * pool)
        self._sensor_noise = np.sqrt((unshrunk @ unshrunk + 2 * USUAL_ERROR**2) / (len(root) + 2))

        errors = self._leave_one_out(root, calibrated, bandwidths_m)
        # The floor keeps candidates that are all but perfect from being told apart by chance.
        squared = (errors**2).sum(axis=1) / len(pools) + (USUAL_ERROR / 10) ** 2
        surprise = errors[2] ** 2 / squared[2] if errors.size else np.ones(len(pools))
        self.lesson = Lesson(
            likelihoods,
            evidence,
            errors / _spread(kriging.doubt, pools.spacing_m),
            squared / root.mean() * (errors.size > 0),
            pools.keys,
            np.array([surprise, root, pool]),
        )
        self._judge(bandwidths_m, root.mean())

    def factor(self, xy: np.ndarray) -> np.ndarray:
        """The blend's slope at some places, as a factor on the global slopes."""
        local = self._local.at(xy, self.bandwidth_m) if self.bandwidth_m else np.ones(len(xy))
        return self.shares[2] + self.shares[3] * local

    def predict(
        self, xy: np.ndarray, terms: np.ndarray, factor: np.ndarray, spacing_m: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The estimate, and half its interval's width, on the root scale."""
        (stations, expected, expected_pool), doubt = self.kriging.predict(self._anchors, xy)
        shrunk = factor * (terms @ self.slopes - expected)
        # Slopes are shrunk because most of what sensors add is noise. A peak far above that
        # noise is a real source that the stations missed, and is given its full height.
        peak = self.scale * np.maximum(terms[:, 0] - expected_pool, 0)
        belief = peak**4 / (peak**4 + (PEAK_IN_NOISES * self._sensor_noise) ** 4)
        root = stations + shrunk + belief * np.maximum(self.shares[2:].sum() * peak - shrunk, 0)
        if self.shares[0]:
            # Even sensors that are best left alone give way to a station on its own ground.
            pools = self.pools
            leftover = to_root(pools.reference) - pools.terms[:, 0]
            raw = terms[:, 0] + own_ground(pools.xy, leftover, pools.local_site, xy)
            root += self.shares[0] * _sensor_say(spacing_m / 2) * (raw - stations)
        return root, self._half_width * _spread(doubt, spacing_m)

    def _leave_one_out(
        self, root: np.ndarray, calibrated: np.ndarray, bandwidths_m: tuple[float, ...]
    ) -> np.ndarray:
        """Each candidate's errors; none for a lone station, which leaves nobody to ask."""
        if len(root) < 2:
            return np.empty((3 + len(bandwidths_m), 0))
        unexplained, news = self.kriging.leave_one_out(np.array([root, calibrated]))
        spatial = unexplained - self._local.leave_one_out(bandwidths_m) * news
        return np.vstack([root - self.pools.terms[:, 0], unexplained, unexplained - news, spatial])

    def _judge(self, bandwidths_m: tuple[float, ...], level: float) -> None:
        """Choose the bandwidth, and share the map out among the candidates."""
        count, hours = len(self.pools), 1 + self._past.hours
        record = self.lesson.squared_errors + self._past.squared_errors
        best = int(np.argmin(record[3:]))
        self._rows = [0, 1, 2, 3 + best]
        self.bandwidth_m = bandwidths_m[best] if count >= SPATIAL_STATIONS else None
        # Back from the root scale, to first order.
        rmse = 2 * level * np.sqrt(record[3:] / hours * level)
        self.cv_curve = dict(zip(bandwidths_m, rmse.tolist(), strict=True))
        if not record.any():
            self.shares = np.array([0, 0, 1.0, 0])
            return
        # Each candidate's odds are its Gaussian likelihood. One hour cannot vouch for raw sensors.
        worth = min(hours, RECORD_WORTH_HOURS)
        odds = PRIOR_ODDS * [worth / RECORD_WORTH_HOURS, 1, 1, 1]
        odds *= (record[self._rows].min() / record[self._rows]) ** (worth * count / 2)
        if self.bandwidth_m is None:
            odds[2:] = odds[2:].sum(), 0
        odds[odds < 1e-4 * odds.sum()] = 0
        self.shares = odds / odds.sum()

    @cached_property
    def _half_width(self) -> float:
        errors, weights = self._past.recent_errors(self.lesson)
        usual = half_width(self.shares @ errors[self._rows], len(self.pools), weights)
        # A calm record must not hide that this hour is rough.
        own = self.shares @ self.lesson.errors[self._rows]
        return max(usual, ROUGH_HOUR * np.sqrt(own @ own / len(self.pools)))


def _sensor_say(spacing_m: np.ndarray) -> np.ndarray:
    """0 to 1: how much sensors at this distance say about a place."""
    return 1 / (1 + (spacing_m / SENSOR_SAY_M) ** 2)


def _spread(doubt: np.ndarray, spacing_m: np.ndarray) -> np.ndarray:
    """The relative size of errors, which grows away from stations and from sensors."""
    return np.sqrt(doubt * (2 - _sensor_say(spacing_m)))


def _steadying(change: np.ndarray, noise: float) -> np.ndarray:
    """Take back part of each residual's change since the last hour; NaN where that is unknown.

    A monitor's noise does not last. The fewer the stations, the more of it is in their mean too.
    A change far beyond the noise is real, such as fog on the sensors, and is left as it is.
    """
    change = np.nan_to_num(change)
    common = change.mean()
    own, common = (part / (1 + (part / (3 * noise)) ** 2) for part in (change - common, common))
    return -OWN_STEADYING * own - COMMON_STEADYING * common / np.sqrt(len(change))

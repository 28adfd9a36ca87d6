"""The first stage: the air as the sensors see it.

On the scale z = 2 (√((reading + offset) / level) - 1), where level is the hour's, for each type,

    z = slopes · (gridded inputs, weather) + S(place) + noise

S is a Gaussian process with exponential kernels, and the noise is Student-t. No station takes
part, so every fold of a cross-validation shares this stage.
"""

from typing import NamedTuple, Self

import numpy as np

from geocal.flags import Flag
from geocal.mapping.fusion.history import SensorEvidence
from geocal.mapping.fusion.parameters import Air
from geocal.mapping.fusion.sensor_sites import SensorSites, from_root
from geocal.mapping.fusion.sources import Sources
from geocal.mapping.humidity import HIGHEST_GROWTH_RH
from geocal.mapping.instruments import Sites
from geocal.mapping.spatial.covariance import EVERYWHERE, Kernel, Places, Term
from geocal.mapping.spatial.gaussian_process import GaussianProcess
from geocal.mapping.spatial.learning import Sample, inflation_for, learn, slope_posterior
from geocal.neighbours import gaussian_sum


class FieldValues(NamedTuple):
    """The field at some sites, on the scale of `Air.log`.

    Attributes
    ----------
    mean, sd : numpy.ndarray
        As a dry sensor of the most numerous type would read it.
    contrast : numpy.ndarray
        The mean less the hour's level.
    raw : numpy.ndarray
        The same interpolation of the readings as they came. [µg/m³]
    """

    mean: np.ndarray
    sd: np.ndarray
    contrast: np.ndarray
    raw: np.ndarray


class OwnReadings(NamedTuple):
    """What the field says of each of its own sensors.

    Attributes
    ----------
    field : FieldValues
        At the sensor.
    fitted, expected : numpy.ndarray
        What the sensor should read, by all the sites and by the other sites alone. [µg/m³]
    error, variance : numpy.ndarray
        Its site's leave-one-out error in z, and the variance of that if its noise is as usual.
    unresolved : numpy.ndarray
        The part of that variance which is air, and not noise.
    flag : numpy.ndarray
        With those marked that the field does not follow.
    """

    field: FieldValues
    fitted: np.ndarray
    expected: np.ndarray
    error: np.ndarray
    variance: np.ndarray
    unresolved: np.ndarray
    flag: np.ndarray


def without_sensors(sites: Sites, air: Air) -> FieldValues:
    """What is expected where there are no sensors: the gridded inputs, with their prior slopes."""
    mean = air.regressors(sites) @ np.array([prior.mean for prior in air.priors(sites)])
    nothing = np.zeros(len(sites))
    return FieldValues(mean, nothing, nothing, np.full(len(sites), np.nan))


class SensorField:
    """The posterior of the first stage.

    Parameters
    ----------
    sites : SensorSites
    evidence : SensorEvidence
    inflation : numpy.ndarray
        The factor on each site's usual noise.
    sources : list of Sources

    Attributes
    ----------
    variances : numpy.ndarray
        At each range, and last of the noise.
    slopes : Evidence
        Their posterior.
    level : float
        The logarithm of the most numerous type's level.
    """

    def __init__(
        self,
        sites: SensorSites,
        evidence: SensorEvidence,
        inflation: np.ndarray,
        sources: list[Sources],
    ) -> None:
        self.sites, self.air, self.evidence = sites, sites.air, evidence
        self._inflation, self._sources = inflation, sources
        self.variances = _variances(sites, evidence)
        self.slopes = slope_posterior(sites.slope_priors, evidence.of_slopes)
        self.level = float(np.log(next(iter(sites.levels.values()))))
        layers, slopes = len(sites.sensors.layers), self.slopes.mean
        self.layer_slopes = slopes[:layers]
        self._weather = sites.regressors[:, layers:] @ slopes[layers:]
        trend = sites.regressors[:, :layers] @ self.layer_slopes
        self._readings = np.column_stack([sites.values - self._weather, sites.raw])
        noise = self.variances[-1] * sites.noise * inflation
        places, residuals = self._places(sites.position), self._readings - trend[:, None]
        self._process = GaussianProcess(places, residuals, noise, sites.patches)

    @classmethod
    def learn(cls, sites: SensorSites) -> Self:
        """The field of an hour alone, with no sources."""
        degrees = sites.air.degrees_of_freedom
        sample = Sample(sites.values[:, None], sites.regressors[:, None], np.ones(1), sites.noise)
        places = _stationary(sites.position, np.ones(len(sites.air.ranges_m)), sites.air)
        priors = sites.variance_prior, sites.slope_priors
        guess = inflation_for(sites.first_surprise(), degrees)
        learnt = learn(places, sample, sites.patches, *priors, guess, degrees)
        evidence = SensorEvidence(learnt.of_variances, learnt.of_slopes)
        return cls(sites, evidence, np.where(sites.keep, 1, learnt.inflation), [])

    @classmethod
    def weigh(
        cls, sites: SensorSites, evidence: SensorEvidence, error: np.ndarray, variance: np.ndarray
    ) -> Self:
        """The field in which each sensor counts by its leave-one-out error: see `OwnReadings`."""
        air, model = sites.air, sites.model
        error, variance = sites.mean(np.column_stack([error, variance])).T
        usual = _variances(sites, evidence)[-1] * sites.noise
        mild, gross = air.doubt(np.where(sites.keep, 0, error), variance, usual)
        # One site may be at fault. A source is likelier if its neighbours are high too, and less
        # likely if ordinary sites stand close by. With none of those around, it may be a plume.
        position, close_m, around_m = sites.position, air.source_range_m / 2, 2 * air.source_range_m
        size, trust = np.where(error > 0, np.sqrt(gross), 0), usual / (usual + mild + gross)
        high = np.flatnonzero(size)
        around = gaussian_sum(position, np.column_stack([size, trust]), position[high], around_m)
        close = gaussian_sum(position, trust, position[high], close_m)
        support = model.support_odds * np.maximum(around[:, 0] / size[high] - 1, 0)
        odds = (model.source_odds + support) * np.exp(-close)
        local, wide = np.zeros((2, len(size)))
        local[high] = ((mild + gross) * gross / (gross + usual))[high] * odds / (1 + odds)
        wide[high] = local[high] * support * np.maximum(1 - around[:, 1], 0)
        inflation = 1 + (mild + gross - local) / usual
        sources = Sources(position, local, close_m), Sources(position, wide, model.plume_range_m)
        return cls(sites, evidence, inflation, [each for each in sources if each.variances.any()])

    def at(self, sites: Sites, cell_m: float = 0) -> FieldValues:
        """The field at some points, or its mean over cells of that width. [m]"""
        found, variance = self._process.predict(self._places(self.air.position(sites, cell_m)))
        found += (self.air.regressors(sites) @ self.layer_slopes)[:, None]
        return self._values(found, variance)

    def own_readings(self, scatter: np.ndarray | float = 0) -> OwnReadings:
        """What the field says of its own sensors. One with more `scatter` may read higher."""
        sites, air, checks = self.sites, self.air, self.sites.parameters.checks
        sensors, site, noise = sites.sensors, sites.site, self._process.noise
        error, variance = self._process.leave_one_out()
        # The posterior at a reading follows from its leave-one-out error.
        share = noise / variance
        posterior = self._readings - share[:, None] * error
        field = self._values(posterior[site], np.maximum(noise * (1 - share), 0)[site])

        def reading(z: np.ndarray) -> np.ndarray:
            return np.maximum(sites.own_level * from_root(z[site]) - air.offset, 0)

        fitted, dry = reading(posterior[:, 0] + self._weather), reading(posterior[:, 0])
        read = air.log(sensors.value)
        noise_sd = np.maximum(np.sqrt(self.variances[-1]), scatter * (sensors.value > fitted))
        is_wet = (sensors.rh >= HIGHEST_GROWTH_RH) & (sensors.value > dry)
        faults = {
            Flag.FOG: is_wet & checks.is_outlier(read - air.log(dry), noise_sd),
            Flag.OUTLIER: checks.is_outlier(read - air.log(fitted), noise_sd),
        }
        unresolved = variance - noise
        return OwnReadings(
            field,
            fitted,
            reading(sites.values - error[:, 0]),
            error[site, 0],
            (unresolved + noise / self._inflation)[site],
            unresolved[site],
            sensors.suspected(faults).flag,
        )

    def type_offsets(self) -> dict[str, float]:
        """How much higher each type reads than the most numerous, as a logarithm."""
        levels = self.sites.levels
        return {kind: float(np.log(level)) - self.level for kind, level in levels.items()}

    def witnesses(self, sites: Sites) -> np.ndarray:
        """How many trusted sensors would see a source at each site, less those that see one."""
        sources = sum((each.variances for each in self._sources), np.zeros(1))
        against = 1 / self._inflation - sources / (sources + self.variances[-1])
        position, range_m = self.air.position(sites), self.air.source_range_m / 3
        return np.maximum(gaussian_sum(self.sites.position, against, position, range_m), 0)

    def _values(self, z: np.ndarray, variance: np.ndarray) -> FieldValues:
        """From the field and the raw field in z, shaped (sites, 2), and the first's variance."""
        ratio, raw = from_root(z).T
        mean = np.log(np.maximum(np.exp(self.level) * ratio, self.air.offset))
        # A given error in z is a smaller share of a higher value.
        sd = np.sqrt(variance / np.maximum(ratio, 1))
        raw = np.maximum(self.sites.raw_level * raw - self.air.offset, 0)
        return FieldValues(mean, sd, mean - self.level, raw)

    def _places(self, position: np.ndarray) -> Places:
        terms = _stationary(position, self.variances[:-1], self.air).terms
        return Places(position, [*terms, *(each.term(position) for each in self._sources)])


def _variances(sites: SensorSites, evidence: SensorEvidence) -> np.ndarray:
    learnt = np.exp((sites.variance_prior + evidence.of_variances).mean)
    least = sites.model.least_share * np.array([*sites.model.variances, 0])
    return np.maximum(learnt, least)


def _stationary(position: np.ndarray, variances: np.ndarray, air: Air) -> Places:
    """The covariance of S. Its level is free: the constant term's variance is 1."""
    spatial = zip(air.ranges_m, np.sqrt(variances), strict=True)
    terms = [Term.of(Kernel(range_m), sd) for range_m, sd in spatial]
    return Places(position, [*terms, Term.of(EVERYWHERE, 1)])

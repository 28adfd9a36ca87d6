"""Every number of the default method. docs/method.md gives the equations that use them.

Variances are of relative differences, so 0.01 is a standard deviation of about 10%. Each prior
variance is only a start: the readings move it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from geocal.mapping.instruments import Sites
from geocal.mapping.layers import BACKGROUND, ELEVATION
from geocal.mapping.qc.faults import Checks
from geocal.mapping.spatial.learning import Prior, inflation_for

# A cell's mean is nearly the value at a point that is this share of its width above its centre.
CELL_BLUR = 0.35


class Doubt(NamedTuple):
    """Variances to add to some readings' noise: by Student's t, and for a gross error."""

    mild: np.ndarray
    gross: np.ndarray


@dataclass(frozen=True)
class Air:
    """The numbers that the sensors' and the stations' equations share.

    In all these groups, variances are of relative differences, so 0.01 is a standard deviation of
    about 10%. A prior is only a start, which the readings move.

    Attributes
    ----------
    offset : float
        Added to each reading, so that noise in clean air is not magnified. It is given for PM2.5,
        and multiplied by another pollutant's scale. [µg/m³]
    ranges_m : tuple of float
        The ranges of the exponential kernels that make up each field. [m]
    height_as_distance : float
        How many metres of distance a metre of height counts as.
    scale_height_m : float
        The terrain's regressor is 1 - exp(-height / this). [m]
    degrees_of_freedom : float
        The noise follows Student's t with this many. Fewer make an odd reading count for less.
    gross_sds : float
        An error beyond this many standard deviations is gross: a fault, or a source nearby.
    source_range_m : float
        The radius of a local source at a station. At a sensor it is half of this. [m]
    terrain, background, covariate : Prior
        The priors of the slopes on the gridded inputs. The last two are per standard deviation.

    Examples
    --------
    >>> from geocal import SensorFusion
    >>> method = SensorFusion(air=Air(height_as_distance=60))
    """

    offset: float = 8
    ranges_m: tuple[float, ...] = (1500, 6000, 25_000, 100_000)
    height_as_distance: float = 40
    scale_height_m: float = 1000
    degrees_of_freedom: float = 6
    gross_sds: float = 4
    source_range_m: float = 4500
    terrain: Prior = Prior(-0.45, 0.4)
    background: Prior = Prior(0, 0.03, widest=0.5)
    covariate: Prior = Prior(0, 0.015, widest=0.2)

    def position(self, sites: Sites, cell_m: float = 0) -> np.ndarray:
        """Four coordinates for each site: east, north, height, and a cell's blur. [m]"""
        height = sites.layers.get(ELEVATION, np.zeros(len(sites)))
        blur = np.full(len(sites), CELL_BLUR * cell_m)
        return np.column_stack([sites.xy, self.height_as_distance * height, blur])

    def regressors(self, sites: Sites) -> np.ndarray:
        """The gridded inputs as they enter the equations, shaped (sites, layers)."""
        found = np.empty((len(sites), len(sites.layers)))
        for column, (name, values) in zip(found.T, sites.layers.items(), strict=True):
            column[:] = -np.expm1(-values / self.scale_height_m) if name == ELEVATION else values
        return found

    def priors(self, sites: Sites) -> list[Prior]:
        """Of the slope on each of the `regressors`."""
        named = {ELEVATION: self.terrain, BACKGROUND: self.background}
        return [named.get(name, self.covariate) for name in sites.layers]

    def doubt(self, error: np.ndarray, variance: np.ndarray, noise: np.ndarray) -> Doubt:
        """What to add to some readings' usual `noise`, given their leave-one-out errors.

        `variance` is that of those errors, were the readings as noisy as usual.
        """
        degrees = self.degrees_of_freedom
        mild = noise * (inflation_for(error**2 / variance, degrees) - 1)
        beyond = np.maximum(abs(error) - self.gross_sds * np.sqrt(variance), 0)
        return Doubt(mild, beyond**2)

    def log(self, values: np.ndarray) -> np.ndarray:
        """Concentrations on the scale of the calibration."""
        return np.log(np.maximum(values, 0) + self.offset)

    def concentration(self, logs: np.ndarray) -> np.ndarray:
        """The inverse of `log`; never negative. [µg/m³]"""
        return np.maximum(np.exp(logs) - self.offset, 0)


@dataclass(frozen=True)
class SensorModel:
    """The numbers of the sensors' equation.

    Attributes
    ----------
    site_m : float
        Sensors closer together than this are one site, which reads their median. [m]
    variances, noise : tuple of float, float
        The prior variance of the field at each range, and of a site's noise.
    variance_doubt : float
        The prior standard deviation of the logarithm of each of those.
    least_share : float
        A range keeps this share of its prior variance, so that a rare hotspot can still be drawn.
    source_odds, support_odds : float
        The odds that a gross excess is a source and not a fault, at a lone site; and what each
        neighbour that is as high adds to them.
    plume_range_m : float
        How far a source may reach that several sites see, where no others contradict it. [m]
    humidity, fog, temperature : Prior
        The priors of the slopes on the log of the particles' growth, on being wet, and on 10 °C.
    half_life_hours : float
        How fast earlier hours' evidence on the variances and slopes fades. [h]
    own_share : float
        A calibrated reading keeps this share of its departure from the map. The rest is noise.

    Examples
    --------
    >>> from geocal import SensorFusion
    >>> method = SensorFusion(sensors=SensorModel(noise=0.1))
    """

    site_m: float = 400
    variances: tuple[float, ...] = (0.004, 0.008, 0.016, 0.024)
    noise: float = 0.024
    variance_doubt: float = 1.5
    least_share: float = 0.45
    source_odds: float = 0.08
    support_odds: float = 4
    plume_range_m: float = 35_000
    humidity: Prior = Prior(0, 0.1)
    fog: Prior = Prior(0, 0.05, widest=2)
    temperature: Prior = Prior(0, 0.1)
    half_life_hours: float = 3
    own_share: float = 0.85


@dataclass(frozen=True)
class StationModel:
    """The numbers of the stations' equation.

    Attributes
    ----------
    hourly, lasting : tuple of float
        The prior variances of the two residual fields: at each range, and last at the site itself.
    variance_doubt : tuple of float
        The prior standard deviation of the logarithm of each of those.
    local_site_factor : float
        A roadside or industrial site's own lasting variance is this many times the usual.
    unresolved_share : float
        Each range takes this share of the variance that the sensors' field is left with.
    offset_variance, offset_sd : float
        The variance of the common difference between stations and sensors where there seems to be
        none, and how far one station's difference is expected to be from the common one.
    offset_odds : float
        The prior odds that there is such a difference.
    slope : Prior
        The prior of the global slope. It is above 1 because the field is smoother than the air.
    slope_span : float
        The slope applies to departures of the sensors' field up to about this logarithm. Larger
        ones, such as plumes, are taken in full.
    local_slope_sd, bandwidths_m : float, tuple of float
        The local slope's prior spread around the global one, and the bandwidths to try. [m]
    source_share : float
        The share of a gross excess that is taken for a source, where no sensor would see one.
    half_life_hours, worth_hours : float
        How fast earlier hours fade, and how many independent ones they are worth in all. [h]
    persistence_hours : float
        The time in which the hourly field loses all but 1/e of its correlation. [h]
    sensor_bias, hourly_change_sd : Prior, float
        How much higher uncalibrated sensors read, and how far the air's level moves in an hour, as
        logarithms. They matter only until sensors and stations have reported in the same hour.

    Examples
    --------
    >>> from geocal import SensorFusion
    >>> method = SensorFusion(stations=StationModel(half_life_hours=24))
    """

    hourly: tuple[float, ...] = (0.0015, 0.0025, 0.003, 0.008, 0.01)
    lasting: tuple[float, ...] = (0.0015, 0.0015, 0.002, 0.003, 0.01)
    variance_doubt: tuple[float, ...] = (0.8, 0.8, 1.6, 1.6, 0.8)
    local_site_factor: float = 4
    unresolved_share: float = 0.21
    offset_variance: float = 0.0005
    offset_sd: float = 0.1
    offset_odds: float = 0.05
    slope: Prior = Prior(1.1, 0.22)
    slope_span: float = 0.35
    local_slope_sd: float = 0.17
    bandwidths_m: tuple[float, ...] = (10_000, 30_000, 90_000)
    source_share: float = 0.95
    half_life_hours: float = 12
    worth_hours: float = 2
    persistence_hours: float = 6
    sensor_bias: Prior = Prior(0.1, 0.3)
    hourly_change_sd: float = 0.1

    def usual_part(self, contrast: np.ndarray) -> np.ndarray:
        """The part of the sensors' contrast that the slope applies to."""
        return self.slope_span * np.tanh(contrast / self.slope_span)


@dataclass(frozen=True)
class IntervalModel:
    """How the posterior's width is calibrated.

    Attributes
    ----------
    errors : float
        The calibration looks back far enough to see about this many held-out errors.
    prior_errors : float
        How many errors the posterior's own width counts as.
    small_network_margin : float
        The interval is wider by this, divided by the number of stations.
    timing_hours : float
        Changing air reaches a place about this much sooner or later than expected. [h]
    level_power : float
        Relative errors fall with this power of the level.
    local_range_m, local_power : float
        The width follows this power of the hour's squared errors within about this distance. [m]
    """

    errors: float = 60
    prior_errors: float = 24
    small_network_margin: float = 0.4
    timing_hours: float = 0.35
    level_power: float = 0.13
    local_range_m: float = 8000
    local_power: float = 0.24


class Parameters(NamedTuple):
    """All of them, for one pollutant. `scale` is that pollutant's; `air` has it applied."""

    air: Air
    sensors: SensorModel
    stations: StationModel
    interval: IntervalModel
    checks: Checks
    covariates: Sequence[str]
    reach_m: float
    scale: float

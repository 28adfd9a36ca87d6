"""Regression of stations on pools of sensors, shrunk so that a few stations cannot mislead it.

Everything here is on the root scale. The pools are first scaled to the stations' level, so a
make of sensor that reads double is treated like any other.
"""

from dataclasses import dataclass, fields

import numpy as np

from geocal.calibration.kernel import gaussian_weights
from geocal.neighbours import chunks, squared_distances
from geocal.surface.interval import USUAL_ERROR

BANDWIDTHS_M = (15_000.0, 30_000.0, 60_000.0, 120_000.0)
# Before any evidence, the slope is this, and a covariate has no effect. Each then has one
# standard deviation between networks, and one from hour to hour.
PRIOR_SLOPE = 0.9
SLOPE_DOUBT = 0.2, 0.15
COVARIATE_DOUBT = 0.4, 0.15
# A local slope differs from the global one by about this share of it.
LOCAL_DOUBT = 0.5


@dataclass(frozen=True)
class Pools:
    """Stations, each beside the pool of sensors around it. Every array has a row per station.

    Attributes
    ----------
    keys, xy, local_site : numpy.ndarray
        Which station it is, where, and whether it is roadside or industrial.
    reference, witness : numpy.ndarray
        Its value, and that of a sensor beside it or NaN. [µg/m³]
    terms : numpy.ndarray
        The pooled sensors on the root scale, then the pooled covariates.
    spacing_m : numpy.ndarray
        The mean distance of the nearest four sensors. [m]
    """

    keys: np.ndarray
    xy: np.ndarray
    local_site: np.ndarray
    reference: np.ndarray
    witness: np.ndarray
    terms: np.ndarray
    spacing_m: np.ndarray

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, rows: np.ndarray) -> "Pools":
        return Pools(*(getattr(self, field.name)[rows] for field in fields(self)))


def prior_slopes(evidence: np.ndarray, terms: int) -> np.ndarray:
    """What to expect of this hour's slopes, given the summed evidence of earlier ones."""
    start = np.zeros(terms)
    start[0] = PRIOR_SLOPE
    return _shrunk(
        np.broadcast_to(evidence, (terms, terms + 1)),
        start,
        SLOPE_DOUBT[0],
        COVARIATE_DOUBT[0],
    )


def fit_slopes(
    terms: np.ndarray, root: np.ndarray, precision: np.ndarray, prior: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """Generalised least squares, pulled toward `prior`.

    Returns the slopes; this hour's evidence for later priors, as the augmented normal equations;
    and the residual variance.
    """
    residual = root - terms @ prior
    variance = float(residual @ precision @ residual + USUAL_ERROR**2) / (len(root) + 1)
    evidence = terms.T @ precision @ np.column_stack([terms, root]) / variance
    return _shrunk(evidence, prior, SLOPE_DOUBT[1], COVARIATE_DOUBT[1]), evidence, variance


def _shrunk(
    evidence: np.ndarray, toward: np.ndarray, slope_sd: float, covariate_sd: float
) -> np.ndarray:
    firmness = np.array([slope_sd] + [covariate_sd] * (len(toward) - 1)) ** -2.0
    slopes = np.linalg.solve(
        evidence[:, :-1] + np.diag(firmness), evidence[:, -1] + firmness * toward
    )
    # More particles never mean cleaner air.
    return slopes * (slopes[0] > 0)


class LocalSlopes:
    """Gaussian-kernel regression of the stations on the globally calibrated pools.

    Its slope is a factor on the global one, and is shrunk toward 1.
    """

    def __init__(
        self, xy: np.ndarray, calibrated: np.ndarray, root: np.ndarray, variance: float
    ) -> None:
        x, rest = calibrated - calibrated.mean(), root - calibrated
        rest = rest - rest.mean()
        self._xy, self._ridge = xy, variance / LOCAL_DOUBT**2
        self._moments = np.column_stack([np.ones(len(x)), x, x * x, rest, x * rest])

    def at(self, targets: np.ndarray, bandwidth_m: float) -> np.ndarray:
        """The factor at each target."""
        factors = np.empty(len(targets))
        for rows in chunks(len(targets), len(self._xy)):
            squared = squared_distances(targets[rows], self._xy)
            factors[rows] = self._factors(squared, bandwidth_m)
        return factors

    def leave_one_out(self, bandwidths_m: tuple[float, ...]) -> np.ndarray:
        """The factor at each station from the others alone, shaped (bandwidths, stations)."""
        squared = squared_distances(self._xy, self._xy)
        np.fill_diagonal(squared, np.inf)
        return np.array([self._factors(squared, bandwidth) for bandwidth in bandwidths_m])

    def _factors(self, squared_distance: np.ndarray, bandwidth_m: float) -> np.ndarray:
        weight, x, xx, rest, xr = (
            gaussian_weights(squared_distance, bandwidth_m) @ self._moments
        ).T
        factors = 1 + (xr - x * rest / weight) / (xx - x * x / weight + self._ridge)
        return np.clip(factors, 0, 2.5)

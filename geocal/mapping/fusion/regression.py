"""Regression of stations on pooled sensors, shrunk so that a few stations cannot mislead it.

Everything here is on the root scale. The pools are first scaled to the stations' level, so a
make of sensor that reads double is treated like any other.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from geocal.mapping.gwr import gaussian_weights
from geocal.mapping.lattice import on_lattice
from geocal.mapping.local_kriging import WHOLE_STATIONS
from geocal.mapping.points import Points
from geocal.neighbours import chunks, compact_groups, nearest, squared_distances, tree_of

# A large network's stations enter the kernel in groups of at most so many, the nearest few groups.
GROUP_STATIONS, NEAREST_GROUPS = 10, 32


class GlsFit(NamedTuple):
    """Slopes; the augmented normal equations, for later hours' priors; the residual variance."""

    slopes: np.ndarray
    normal_equations: np.ndarray
    variance: float


@dataclass(frozen=True)
class SlopePriors:
    """Normal priors on the slopes.

    Attributes
    ----------
    slope : float
        The sensors' slope before any evidence. A covariate's is 0.
    slope_sd, covariate_sd : float
        How much they differ between networks.
    hourly_sd : float
        How much either differs from hour to hour.
    local_sd, largest_local : float
        How much a local slope differs from the global one, and its limit, as factors on that.
    """

    slope: float = 0.9
    slope_sd: float = 0.2
    covariate_sd: float = 0.4
    hourly_sd: float = 0.15
    local_sd: float = 0.5
    largest_local: float = 2.5

    def expect(self, normal_equations: np.ndarray | float, terms: int) -> np.ndarray:
        """What to expect of this hour's slopes, given earlier hours' summed normal equations."""
        first = np.arange(terms) == 0
        if not isinstance(normal_equations, np.ndarray):
            return self.slope * first
        sd = np.where(first, self.slope_sd, self.covariate_sd)
        return _ridge(normal_equations, self.slope * first, sd)

    def fit(
        self,
        drift: np.ndarray,
        y: np.ndarray,
        weigh: Callable[[np.ndarray], np.ndarray],
        prior: np.ndarray,
        usual: float,
    ) -> GlsFit:
        """Generalised least squares, pulled toward `prior`. `weigh` multiplies by the precision."""
        residual = y - drift @ prior
        variance = float(max(weigh(residual) @ residual, 0) + usual**2) / (len(y) + 1)
        equations = weigh(drift.T) @ np.concatenate([drift, y[:, None]], axis=1) / variance
        return GlsFit(
            _ridge(equations, prior, np.full(len(prior), self.hourly_sd)), equations, variance
        )


def _ridge(equations: np.ndarray, toward: np.ndarray, sd: np.ndarray) -> np.ndarray:
    precision = np.eye(len(sd)) / sd**2
    slopes = np.linalg.solve(equations[:, :-1] + precision, equations[:, -1] + precision @ toward)
    # More particles never mean cleaner air.
    return slopes * (slopes[0] > 0)


class LocalSlopes:
    """Gaussian-kernel regression of the stations on the globally calibrated pools.

    Its slope is a factor on the global one, and is shrunk toward 1.
    """

    def __init__(
        self, xy: np.ndarray, x: np.ndarray, y: np.ndarray, variance: float, priors: SlopePriors
    ) -> None:
        x, residual = (each - each.sum() / len(x) for each in (x, y - x))
        self._xy, self._ridge = xy, variance / priors.local_sd**2
        self._largest = priors.largest_local
        self._moments = np.array([x**0, x, x * x, residual, x * residual]).T
        if len(xy) > WHOLE_STATIONS:
            groups = compact_groups(xy, GROUP_STATIONS)
            order, sizes = np.concatenate(groups), list(map(len, groups))
            self._group = np.repeat(np.arange(len(groups)), sizes)[np.argsort(order)]
            both = np.column_stack([xy, self._moments])[order]
            sums = np.add.reduceat(both, np.cumsum(sizes) - sizes)
            self._groups, self._group_moments = tree_of(sums[:, :2] / sums[:, 2:3]), sums[:, 2:]

    def predict(self, targets: np.ndarray, bandwidth_m: float) -> np.ndarray:
        """The factor at each target."""

        def evaluate(places: Points) -> Points:
            factors = np.empty(places.size)
            for rows in chunks(places.size, min(len(self._xy), WHOLE_STATIONS)):
                [factors[rows]] = self._solve(places.xy[rows], (bandwidth_m,), False)
            return Points(factor=factors)

        def scale(places: Points) -> np.ndarray:
            return np.full(places.size, bandwidth_m)

        return on_lattice(evaluate, scale, Points.of(targets), bandwidth_m / 5)["factor"]

    def leave_one_out(self, bandwidths_m: tuple[float, ...]) -> np.ndarray:
        """The factor at each station from the others alone, shaped (bandwidths, stations)."""
        return self._solve(self._xy, bandwidths_m, True)

    def _solve(
        self, targets: np.ndarray, bandwidths_m: tuple[float, ...], without_own: bool
    ) -> np.ndarray:
        widths = np.array(bandwidths_m)
        if len(self._xy) <= WHOLE_STATIONS:
            squared = squared_distances(targets, self._xy)
            if without_own:
                np.fill_diagonal(squared, np.inf)
            sums = gaussian_weights(squared, widths[:, None, None]) @ self._moments
        else:
            distance, index = nearest(self._groups, targets, NEAREST_GROUPS)
            moments = self._group_moments[index]
            if without_own:
                station, place = np.nonzero(index == self._group[:, None])
                moments[station, place] -= self._moments[station]
            weights = gaussian_weights(distance[:, None] ** 2, widths[:, None])
            # Tapered, so that the factor does not jump where the nearest groups change.
            sums = ((weights - 0.999 * weights[..., -1:]) @ moments).swapaxes(0, 1)
        weight, x, xx, r, xr = sums.transpose(2, 0, 1)
        factors = 1 + (xr - x * r / weight) / (xx - x * x / weight + self._ridge)
        return np.minimum(np.maximum(factors, 0), self._largest)

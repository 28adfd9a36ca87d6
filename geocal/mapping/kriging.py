"""Ordinary kriging, and the choice of its covariance."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from geocal.neighbours import chunks, compact_groups, squared_distances

# Larger networks are judged in patches of at most this many stations, which is much faster.
PATCH_STATIONS = 80
# In a local variance, the whole network counts as this share of a station at the spot.
NETWORK_WEIGHT = 0.3


class Covariance(NamedTuple):
    """(1 - nugget) exp(-d / range), plus the nugget at d = 0."""

    range_m: float
    nugget: float


class Kriged(NamedTuple):
    """Layers at some targets, shaped (layers, targets), and how sure they are.

    `variance` rises from near the nugget among many stations to 1 far from all; it approximates
    the kriging variance at a fraction of its cost. `spread` is a residual's variance nearby.
    """

    values: np.ndarray
    variance: np.ndarray
    spread: np.ndarray


@dataclass(frozen=True)
class CovarianceModels:
    """The covariances that are tried: each of the ranges [m] with each of the nuggets."""

    ranges_m: tuple[float, ...] = (10_000, 30_000, 90_000)
    nuggets: tuple[float, ...] = (0.03, 0.15, 0.4, 0.7)

    def log_likelihoods(self, xy: np.ndarray, residual: np.ndarray) -> np.ndarray:
        """The restricted log-likelihood of each, shaped (ranges, nuggets)."""
        ranges, nuggets = np.array(self.ranges_m), np.array(self.nuggets)
        total = np.zeros((len(ranges), len(nuggets)))
        for patch in compact_groups(xy, PATCH_STATIONS):
            count, places, own = len(patch), xy[patch], residual[patch]
            decay = np.exp(np.sqrt(squared_distances(places, places)) / -ranges[:, None, None])
            # Bordering each covariance with (1, residual) lets one factorisation whiten both.
            bordered = np.zeros((*total.shape, count + 2, count + 2))
            bordered[..., :count, :count] = decay[:, None] * (1 - nuggets[:, None, None])
            bordered[..., count, :count] = 1
            bordered[..., count + 1, :count] = own - own.sum() / count
            bordered.reshape(total.size, -1)[:, :: count + 3] = [1] * count + [1e12] * 2
            factor = np.linalg.cholesky(bordered)
            white = factor[..., count:, :count]
            products = white @ white.mT
            information = products[..., 0, 0]
            misfit = products[..., 1, 1] - products[..., 0, 1] ** 2 / information
            total -= np.log(factor.diagonal(0, -2, -1)[..., :count]).sum(axis=-1)
            total -= (np.log(information) + (count - 1) * np.log(misfit + 1e-3)) / 2
        return total

    def average(self, log_likelihoods: np.ndarray) -> Covariance:
        """The range and the nugget, averaged by likelihood."""
        weights = np.exp(log_likelihoods - log_likelihoods.max())
        weights /= weights.sum()
        range_m = np.exp(weights.sum(axis=1) @ np.log(self.ranges_m))
        return Covariance(float(range_m), float(weights.sum(axis=0) @ self.nuggets))


class Kriging:
    """Ordinary kriging between stations.

    Parameters
    ----------
    xy : numpy.ndarray
        The stations' positions. [m]
    covariance : Covariance
    nuggets : numpy.ndarray, optional
        Each station's own nugget: a larger one speaks for a smaller area.

    Attributes
    ----------
    precision : numpy.ndarray
        The inverse covariance with the unknown mean projected out.
    variance : numpy.ndarray
        At each station, from the others alone: see `Kriged`.
    """

    def __init__(
        self, xy: np.ndarray, covariance: Covariance, nuggets: np.ndarray | None = None
    ) -> None:
        self.xy, self.covariance, nugget = xy, covariance, covariance.nugget
        nuggets = np.full(len(xy), nugget) if nuggets is None else nuggets
        correlation = self._correlation(xy, xy)
        inverse = np.linalg.inv((1 - nugget) * correlation + np.diag(nuggets))
        totals = inverse.sum(axis=1)
        self._mean_weights = totals / totals.sum()
        self.precision = inverse - totals[:, None] * self._mean_weights
        self.variance = self._variance((correlation**2).sum(axis=1) - 1)

    def weigh(self, values: np.ndarray) -> np.ndarray:
        """Station values, shaped (..., stations), times the `precision`."""
        return values @ self.precision

    def leave_one_out(self, values: np.ndarray) -> np.ndarray:
        """Each station's value less what the others predict there. Zero for a lone station."""
        return self.weigh(values) / np.maximum(self.precision.diagonal(), 1e-6)

    def predict(
        self, values: np.ndarray, targets: np.ndarray, residual: np.ndarray | None = None
    ) -> Kriged:
        """Spread layers of station values, shaped (layers, stations), over the targets."""
        dual_weights = (1 - self.covariance.nugget) * self.weigh(values)
        residual = values[0] if residual is None else residual
        moments = (residual - residual.mean()) ** np.arange(3)[:, None]
        kriged, sums = np.empty((len(values), len(targets))), np.empty((3, len(targets)))
        for rows in chunks(len(targets), len(self.xy)):
            correlation = self._correlation(targets[rows], self.xy)
            kriged[:, rows] = dual_weights @ correlation.T
            sums[:, rows] = moments @ np.square(correlation, out=correlation).T
        kriged += (values @ self._mean_weights)[:, None]
        weight, total, squares = sums + NETWORK_WEIGHT * moments.mean(axis=1)[:, None]
        spread = np.maximum(squares / weight - (total / weight) ** 2, 0)
        return Kriged(kriged, self._variance(sums[0]), spread)

    def _correlation(self, targets: np.ndarray, points: np.ndarray) -> np.ndarray:
        work = squared_distances(targets, points)
        np.sqrt(work, out=work)
        work *= -1 / self.covariance.range_m
        # The floor keeps products out of the subnormal range, where arithmetic is very slow.
        return np.exp(np.maximum(work, -30, out=work), out=work)

    def _variance(self, closeness: np.ndarray) -> np.ndarray:
        return self.covariance.nugget + (1 - self.covariance.nugget) / (1 + 2 * closeness)

"""Anchoring to the stations: ordinary kriging, and a last pull close to each station."""

import numpy as np

from geocal.neighbours import compact_groups, nearest, squared_distances

# The covariances tried: (1 - nugget) exp(-d / range), plus the nugget at d = 0.
RANGES_M = np.array([10_000.0, 30_000, 90_000])
NUGGETS = np.array([0.03, 0.15, 0.4, 0.7])
# Larger networks are judged in patches of at most this many stations, which is much faster.
PATCH_STATIONS = 160
# Beyond this many ranges a station's pull is under a thousandth.
FADED_RANGES = 7
# The distance within which a station speaks for itself, and a roadside or industrial one. [m]
OWN_GROUND_M = 2000
OWN_STREET_M = 800


def covariance_likelihoods(xy: np.ndarray, residual: np.ndarray) -> np.ndarray:
    """The restricted log-likelihood of each range and nugget, shaped (ranges, nuggets)."""
    total = np.zeros((len(RANGES_M), len(NUGGETS)))
    for patch in compact_groups(xy, PATCH_STATIONS):
        count, distance = len(patch), np.sqrt(squared_distances(xy[patch], xy[patch]))
        decay = np.exp(-distance / RANGES_M[:, None, None, None])
        # Bordering each covariance with (1, residual) lets one batched factorisation whiten both.
        bordered = np.zeros((*total.shape, count + 2, count + 2))
        bordered[..., :count, :count] = decay * (1 - NUGGETS[:, None, None])
        bordered[..., count, :count] = 1
        bordered[..., count + 1, :count] = residual[patch] - residual[patch].mean()
        diagonal = np.arange(count + 2)
        bordered[..., diagonal, diagonal] = np.where(diagonal < count, 1, 1e12)
        factor = np.linalg.cholesky(bordered)
        ones, white = factor[..., count, :count], factor[..., count + 1, :count]
        information = (ones**2).sum(axis=-1)
        misfit = (white**2).sum(axis=-1) - (ones * white).sum(axis=-1) ** 2 / information
        total -= np.log(factor[..., diagonal[:-2], diagonal[:-2]]).sum(axis=-1)
        total -= (np.log(information) + (count - 1) * np.log(misfit + 1e-3)) / 2
    return total


def likely_covariance(log_likelihoods: np.ndarray) -> tuple[float, float]:
    """The range [m] and the nugget, averaged by likelihood."""
    weights = np.exp(log_likelihoods - log_likelihoods.max())
    weights /= weights.sum()
    return float(np.exp(weights.sum(axis=1) @ np.log(RANGES_M))), float(weights.sum(0) @ NUGGETS)


class Kriging:
    """Ordinary kriging between stations.

    Parameters
    ----------
    xy : numpy.ndarray
        The stations' positions. [m]
    range_m, nugget : float
        The covariance, of unit variance.
    noise : numpy.ndarray
        Each station's own nugget: a larger one speaks for a smaller area.

    Attributes
    ----------
    precision : numpy.ndarray
        The inverse covariance with the unknown mean projected out.
    doubt : numpy.ndarray
        At each station, from the others alone: see `predict`.
    """

    def __init__(self, xy: np.ndarray, range_m: float, nugget: float, noise: np.ndarray) -> None:
        self.xy, self.range_m, self.nugget = xy, range_m, nugget
        correlation = self._correlation(xy, xy)
        inverse = np.linalg.inv((1 - nugget) * correlation + np.diag(noise))
        totals = inverse.sum(axis=1)
        self._mean_weights = totals / totals.sum()
        self.precision = inverse - np.outer(totals, self._mean_weights)
        self.doubt = self._doubt((correlation**2).sum(axis=1) - 1)

    def leave_one_out(self, values: np.ndarray) -> np.ndarray:
        """Each station's value less what the others predict there. Zero for a lone station."""
        return values @ self.precision / np.maximum(np.diag(self.precision), 1e-6)

    def predict(self, values: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Spread layers of station values, shaped (layers, stations), over the targets.

        Also gives each target's doubt: a variance that rises from near the nugget among many
        stations to 1 far from all. It stands in for the kriging variance at a fraction of its cost.
        """
        pulls = (1 - self.nugget) * values @ self.precision
        spread, closeness = np.empty((len(values), len(targets))), np.empty(len(targets))
        margin = FADED_RANGES * self.range_m
        for tile in compact_groups(targets, 1000):
            here = targets[tile]
            near = (self.xy > here.min(axis=0) - margin) & (self.xy < here.max(axis=0) + margin)
            near = near.all(axis=1)
            correlation = self._correlation(here, self.xy[near])
            spread[:, tile] = pulls[:, near] @ correlation.T
            closeness[tile] = np.einsum("ts,ts->t", correlation, correlation)
        return spread + (values @ self._mean_weights)[:, None], self._doubt(closeness)

    def _correlation(self, targets: np.ndarray, points: np.ndarray) -> np.ndarray:
        work = squared_distances(targets, points)
        np.sqrt(work, out=work)
        work *= -1 / self.range_m
        # The floor keeps products out of the subnormal range, where arithmetic is very slow.
        return np.exp(np.maximum(work, -30, out=work), out=work)

    def _doubt(self, closeness: np.ndarray) -> np.ndarray:
        return self.nugget + (1 - self.nugget) / (1 + 2 * closeness)


def own_ground(
    xy: np.ndarray, leftover: np.ndarray, local_site: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """What each station reads beyond a surface, given back to its own surroundings.

    Two thirds return at the station itself; the rest is taken to be the monitor's noise.
    """
    radius = np.where(local_site, OWN_STREET_M, OWN_GROUND_M)
    close = np.flatnonzero(nearest(xy, targets)[0][:, 0] < 3 * OWN_GROUND_M)
    distance, index = nearest(xy, targets[close], 4)
    weights = 2 * np.exp(-np.minimum((distance / radius[index]) ** 2, 30))
    pull = np.zeros(len(targets))
    pull[close] = (weights * leftover[index]).sum(axis=1) / (1 + weights.sum(axis=1))
    return pull

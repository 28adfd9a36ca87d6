"""Inverse distance weighting."""

import numpy as np

from geocal.neighbours import chunks, nearest, tree_of

# A target on top of a point takes that point's value, without dividing by zero.
TOUCHING_M = 1e-3


def idw(
    points: np.ndarray,
    values: np.ndarray,
    targets: np.ndarray,
    power: float = 2,
    neighbours: int = 30,
) -> np.ndarray:
    """Inverse distance weighting: the mean of the nearest values, weighted by 1 / distance^power.

    Parameters
    ----------
    points, targets : numpy.ndarray
        Positions shaped (n, 2). [m]
    values : numpy.ndarray
        One per point, or shaped (layers, points) to interpolate several at once.
    power : float
        A higher power favours the nearest values more.
    neighbours : int
        How many of the nearest points count.

    Returns
    -------
    numpy.ndarray
        Shaped (targets,) or (layers, targets), in the unit of `values`.

    Examples
    --------
    >>> points = np.array([[1000, 0], [0, 2000], [9000, 0]])
    >>> idw(points, np.array([10, 40, 500]), np.zeros((1, 2)), neighbours=2).round(6)
    array([16.])
    """
    means, _ = weighted_means(points, np.atleast_2d(values), targets, power, neighbours)
    return means.reshape(*np.shape(values)[:-1], len(targets))


def weighted_means(
    points: np.ndarray, layers: np.ndarray, targets: np.ndarray, power: float, neighbours: int
) -> tuple[np.ndarray, np.ndarray]:
    """As `idw`, shaped (layers, targets); and the sum of the weights at each target."""
    tree, by_point = tree_of(points), np.ascontiguousarray(layers.T, dtype=float)
    means, totals = np.empty((len(layers), len(targets))), np.empty(len(targets))
    for rows in chunks(len(targets), neighbours):
        distance, index = nearest(tree, targets[rows], neighbours)
        weights = 1 / np.maximum(distance, TOUCHING_M) ** power
        totals[rows] = weights.sum(axis=1)
        means[:, rows] = (weights[:, None] @ by_point[index])[:, 0].T / totals[rows]
    return means, totals

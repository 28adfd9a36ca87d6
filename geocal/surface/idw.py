"""Inverse distance weighting."""

import numpy as np
from scipy.spatial import KDTree

from geocal.neighbours import chunks, nearest

# A target on top of a point takes that point's value, without dividing by zero.
TOUCHING_M = 1e-3


def idw(
    points: np.ndarray,
    values: np.ndarray,
    targets: np.ndarray,
    power: float = 2,
    neighbours: int = 30,
) -> np.ndarray:
    """The mean of the nearest values, each weighted by 1 / distance ** power.

    Parameters
    ----------
    points, targets : numpy.ndarray
        Positions shaped (n, 2). [m]
    values : numpy.ndarray
        One per point, or shaped (layers, points) to interpolate several at once.

    Examples
    --------
    >>> points = np.array([[1000, 0], [0, 2000], [9000, 0]])
    >>> idw(points, np.array([10, 40, 500]), np.zeros((1, 2)), neighbours=2).round(6)
    array([16.])
    """
    tree = KDTree(points)
    result = np.empty((*values.shape[:-1], len(targets)))
    for rows in chunks(len(targets), neighbours):
        distance, index = nearest(tree, targets[rows], neighbours)
        weights = np.maximum(distance, TOUCHING_M) ** -float(power)
        weights /= weights.sum(axis=1, keepdims=True)
        result[..., rows] = np.einsum("...tk,tk->...t", values[..., index], weights)
    return result

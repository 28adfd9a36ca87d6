"""Inverse distance weighting, plain and softened."""

from typing import NamedTuple

import numpy as np

from geocal.neighbours import chunks, nearest, tree_of

# A target on top of a point takes that point's value, without dividing by zero.
TOUCHING_M = 1e-3
# Softened weights level off within this distance, plus a share of the local spacing.
SOFTENING_M = 1000
SOFTENING_SPACINGS = 0.75


class Field(NamedTuple):
    """Values interpolated at some targets, and how well the points support them.

    Attributes
    ----------
    values : numpy.ndarray
        Shaped like the input, with targets in place of points.
    support : numpy.ndarray
        The sum of the weights, for blending the fields of several sensor types.
    nearest_m, spacing_m : numpy.ndarray
        The distance to the nearest point, and the mean distance to the nearest four. [m]
    """

    values: np.ndarray
    support: np.ndarray
    nearest_m: np.ndarray
    spacing_m: np.ndarray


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
    return idw_field(points, values, targets, power, neighbours).values


def idw_field(
    points: np.ndarray,
    values: np.ndarray,
    targets: np.ndarray,
    power: float = 2,
    neighbours: int = 30,
    votes: np.ndarray | None = None,
) -> Field:
    """As `idw`; with `votes`, one per point, the softened form.

    Softened weights are votes / (d² + s²) ** (power / 2). Since s grows with the spacing of the
    points, no single one rules its surroundings: there are no bull's-eyes. Weights also taper to
    zero at the last neighbour, so the surface does not jump where the set of neighbours changes.
    """
    tree, layers = tree_of(points), np.atleast_2d(values)
    found = np.empty((len(layers) + 3, len(targets)))
    for rows in chunks(len(targets), neighbours):
        distance, index = nearest(tree, targets[rows], neighbours)
        spacing = distance[:, :4].mean(axis=1)
        if votes is None:
            weights = 1 / np.maximum(distance, TOUCHING_M) ** power
        else:
            softening = SOFTENING_M**2 + (SOFTENING_SPACINGS * spacing[:, None]) ** 2
            weights = 1 / (distance**2 + softening) ** (power / 2)
            if len(points) > neighbours:
                weights -= 0.999 * weights[:, -1:]
            weights *= votes.take(index)
        support = weights.sum(axis=1)
        for layer, result in zip(layers, found, strict=False):
            result[rows] = np.einsum("tk,tk->t", layer.take(index), weights) / support
        found[-3:, rows] = support, distance[:, 0], spacing
    return Field(found[:-3].reshape(*values.shape[:-1], len(targets)), *found[-3:])

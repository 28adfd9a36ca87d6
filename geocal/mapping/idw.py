"""Inverse distance weighting, plain and softened."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from geocal.mapping.cell_neighbours import nearest_again
from geocal.neighbours import KDTree, chunks, nearest, tree_of

# A target on top of a point takes that point's value, without dividing by zero.
TOUCHING_M = 1e-3


class Softening(NamedTuple):
    """Weights level off within `least_m` [m], plus a share of the points' local spacing."""

    least_m: float = 1000
    spacings: float = 0.75


class Field(NamedTuple):
    """Values interpolated at some targets, and how well the points support them.

    Attributes
    ----------
    values : dict
        Each layer, by name.
    weight : numpy.ndarray
        The sum of the weights.
    nearest_m, spacing_m : numpy.ndarray
        The distance to the nearest point, and the mean distance to the nearest four. [m]
    """

    values: dict[str, np.ndarray]
    weight: np.ndarray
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
    layers = {str(n): layer for n, layer in enumerate(np.atleast_2d(values))}
    found = interpolate(tree_of(points), layers, targets, power, neighbours).values
    return np.reshape(list(found.values()), (*np.shape(values)[:-1], len(targets)))


def interpolate(
    points: KDTree,
    layers: Mapping[str, np.ndarray],
    targets: np.ndarray,
    power: float = 2,
    neighbours: int = 30,
    weights: np.ndarray | None = None,
    softening: Softening | None = None,
) -> Field:
    """As `idw`, for several layers, with `weights` for the points and with `softening`.

    Softened weights are 1 / (d² + s²) ** (power / 2). Since s grows with the spacing of the
    points, no single one rules its surroundings: there are no bull's-eyes. Weights also taper to
    zero at the last neighbour, so the surface does not jump where the set of neighbours changes.
    """
    field = Field({name: np.empty(len(targets)) for name in layers}, *np.empty((3, len(targets))))
    stacked = np.array(list(layers.values()), dtype=float).T.copy()
    # Fewer targets are no grid, and the neighbours of more would take too much memory.
    whole = 1000 < len(targets) < 600_000 / neighbours
    found = nearest_again(points, targets, neighbours) if whole else None
    for rows in chunks(len(targets), neighbours):
        if found:
            distance, index = found[0][rows], found[1][rows]
        else:
            distance, index = nearest(points, targets[rows], neighbours)
        closest = distance[:, :4].T
        field.nearest_m[rows], field.spacing_m[rows] = closest[0], sum(closest) / len(closest)
        if softening is None:
            kernel = 1 / np.maximum(distance, TOUCHING_M) ** power
        else:
            floor = softening.least_m**2 + (softening.spacings * field.spacing_m[rows, None]) ** 2
            kernel = (distance**2 + floor) ** (-power / 2)
            if points.n > neighbours:
                kernel -= 0.999 * kernel[:, -1:]
        if weights is not None:
            kernel *= weights.take(index)
        field.weight[rows] = total = kernel.sum(axis=1)
        means = (kernel[:, None] @ stacked.take(index, axis=0))[:, 0].T / total
        for values, mean in zip(field.values.values(), means, strict=True):
            values[rows] = mean
    return field

"""Sparing work on large grids: far from every instrument, a map is worked out at fewer cells.

The grid is thinned to every second row and column, several times over. The coarsest lattice is
worked out in full. Each finer one is interpolated from it, except near the instruments.
"""

from collections.abc import Callable, Sequence

import numpy as np

from geocal.mapping.grid import Grid

# A grid of at least this many cells is thinned, this many times.
MANY_CELLS, THINNINGS = 40_000, 3
# A node is worked out exactly within this many of its own lattice's steps of an instrument.
EXACT_STEPS = 3
# The cubic convolution of Keys (1981), midway between the middle two of four nodes.
MIDPOINT = -1 / 16, 9 / 16, 9 / 16, -1 / 16


def on_lattice(
    evaluate: Callable[[np.ndarray], Sequence[np.ndarray]], grid: Grid, instruments: np.ndarray
) -> Sequence[np.ndarray]:
    """`evaluate` at a grid's mapped cells, or its interpolation where it is smooth.

    `evaluate` takes positions shaped (n, 2) and gives layers that bend sharply only at the
    `instruments`. [m]
    """
    if len(grid.centres) < MANY_CELLS:
        return evaluate(grid.centres)
    wanted, origin = grid.inside, 0
    instruments = grid.indices_of(instruments)
    masks, cells = [], []
    for thinned in range(THINNINGS + 1):
        step, exact = 2**thinned, wanted
        if thinned < THINNINGS:
            exact = wanted & _near((instruments - origin) / step, wanted.shape)
            # The coarser lattice has these.
            exact[::2, ::2] = False
        masks.append(exact)
        cells.append(origin + step * np.argwhere(exact))
        wanted = _coarser(_coarser(wanted))
        origin -= 2 * step
    layers = evaluate(grid.centres_of(*np.concatenate(cells).T))
    starts = np.cumsum([len(each) for each in cells[:-1]])
    return [_filled(masks, np.split(layer, starts))[grid.inside] for layer in layers]


def _near(points: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The nodes near some points, which are given as fractional rows and columns."""
    square = np.argwhere(np.ones((2 * EXACT_STEPS + 1,) * 2)) - EXACT_STEPS
    nodes = points.round()[:, None] + square
    is_near = np.linalg.norm(nodes - points[:, None], axis=2) <= EXACT_STEPS
    is_node = ((nodes >= 0) & (nodes < shape)).all(axis=2)
    near = np.zeros(shape, dtype=bool)
    near[tuple(nodes[is_near & is_node].astype(int).T)] = True
    return near


def _filled(masks: list[np.ndarray], values: list[np.ndarray]) -> np.ndarray:
    """The finest lattice, from each lattice's exact nodes and their values, finest first."""
    if len(masks) == 1:
        lattice = np.zeros(masks[0].shape, dtype=np.float32)
    else:
        rows, columns = masks[0].shape
        lattice = _finer(_finer(_filled(masks[1:], values[1:]), rows), columns)
    lattice[masks[0]] = values[0]
    return lattice


def _coarser(wanted: np.ndarray) -> np.ndarray:
    """What `_finer` needs for the wanted nodes. Like it, this acts on rows and then transposes."""
    shared, between = wanted[::2], wanted[1::2]
    nodes = np.zeros((len(between) + len(MIDPOINT) - 1, wanted.shape[1]), dtype=bool)
    nodes[1 : 1 + len(shared)] = shared
    for first in range(len(MIDPOINT)):
        nodes[first : first + len(between)] |= between
    return nodes.T


def _finer(nodes: np.ndarray, rows: int) -> np.ndarray:
    """From the second row on, with a row interpolated after each; transposed."""
    fine = np.zeros((rows, nodes.shape[1]), dtype=nodes.dtype)
    shared, between = fine[::2], fine[1::2]
    shared += nodes[1 : 1 + len(shared)]
    for first, weight in enumerate(MIDPOINT):
        between += weight * nodes[first : first + len(between)]
    return fine.T

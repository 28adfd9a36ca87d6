"""Nearest-neighbour search, which pairing, screening and interpolation share."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

# Half again as fast as SciPy's tree, and it spares an hourly run the import of SciPy.
from pykdtree.kdtree import KDTree as KDTree


def positions(table: pd.DataFrame | Mapping[str, Any]) -> np.ndarray:
    """A table's `x` and `y`, shaped (n, 2)."""
    return np.array([table["x"], table["y"]], dtype=float).T.copy()


def nearest(
    points: np.ndarray | KDTree, targets: np.ndarray, count: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """Distances to, and indices of, the nearest points; both shaped (targets, count or fewer)."""
    tree = points if isinstance(points, KDTree) else tree_of(points)
    shape = len(targets), min(count, tree.n)
    squared, index = tree.query(np.ascontiguousarray(targets, float), shape[1], sqr_dists=True)
    return np.sqrt(squared, out=squared).reshape(shape), index.reshape(shape).astype(np.intp)


def tree_of(points: np.ndarray) -> KDTree:
    """For `nearest`, when the same points are searched many times."""
    return KDTree(np.ascontiguousarray(points, dtype=float))


def squared_distances(targets: np.ndarray, points: np.ndarray) -> np.ndarray:
    """From every target to every point, as one matrix product. [m²]"""
    if len(targets) * len(points) < 500:  # too few to repay the setting up
        return np.square(targets[:, None] - points, dtype=float).sum(axis=2)
    origin = points[:1].sum(axis=0)[:, None]
    a, b = (np.subtract(each.T, origin, order="C", dtype=float) for each in (targets, points))
    left = np.concatenate([a, [(a * a).sum(axis=0), np.ones(len(targets))]])
    right = np.concatenate([-2 * b, [np.ones(len(points)), (b * b).sum(axis=0)]])
    squared = left.T @ right
    # Rounding can leave a distance of zero a hair below it.
    return np.abs(squared, out=squared)


def nearest_others(points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """As `nearest`, from each point to the others."""
    distance, index = nearest(points, points, count + 1)
    # Among points at one spot, a point need not come first in its own list.
    index = np.where(index == np.arange(len(points))[:, None], index[:, :1], index)
    return distance[:, 1:], index[:, 1:]


def chunks(rows: int, columns: int, most_elements: int = 50_000) -> Iterator[slice]:
    """Slices of rows, sized so that a rows-by-columns work array stays in the cache."""
    step = max(1, most_elements // max(1, columns))
    return (slice(start, start + step) for start in range(0, rows, step))


def compact_groups(points: np.ndarray, most: int) -> list[np.ndarray]:
    """Indices of the points, halved along the longer side until no group exceeds `most`."""
    if len(points) <= most:
        return [np.arange(len(points))]
    all_x, all_y = np.ascontiguousarray(points.T[:2])
    groups, waiting = [], [np.arange(len(points))]
    while waiting:
        group = waiting.pop()
        if len(group) <= most:
            groups.append(group)
            continue
        x, y = all_x[group], all_y[group]
        order = np.argpartition(x if np.ptp(x) > np.ptp(y) else y, len(group) // 2)
        waiting += np.split(group[order], [len(group) // 2])
    return groups

"""Nearest-neighbour search, which pairing, screening and interpolation share."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from geocal.columns import Columns


def positions(table: pd.DataFrame | Columns) -> np.ndarray:
    """A table's `x` and `y`, shaped (n, 2)."""
    return np.column_stack([table["x"], table["y"]]).astype(float, copy=False)


def nearest(
    points: np.ndarray | KDTree, targets: np.ndarray, count: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """Distances to, and indices of, the nearest points; both shaped (targets, count or fewer)."""
    tree = points if isinstance(points, KDTree) else KDTree(points)
    count = min(count, tree.n)
    distance, index = tree.query(targets, k=count)
    return distance.reshape(len(targets), count), index.reshape(len(targets), count)


def nearest_others(points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """As `nearest`, from each point to the others."""
    distance, index = nearest(points, points, count + 1)
    # Among points at one spot, a point need not come first in its own list.
    index = np.where(index == np.arange(len(points))[:, None], index[:, :1], index)
    return distance[:, 1:], index[:, 1:]


def chunks(rows: int, columns: int, most_elements: int = 250_000) -> Iterator[slice]:
    """Slices of rows, sized so that a rows-by-columns work array stays small."""
    step = max(1, most_elements // max(1, columns))
    return (slice(start, start + step) for start in range(0, rows, step))


def compact_groups(points: np.ndarray, most: int) -> list[np.ndarray]:
    """Indices of the points, halved along the longer side until no group exceeds `most`."""
    groups, waiting = [], [np.arange(len(points))]
    while waiting:
        group = waiting.pop()
        if len(group) <= most:
            groups.append(group)
            continue
        x, y = points[group].T
        order = np.argpartition(x if np.ptp(x) > np.ptp(y) else y, len(group) // 2)
        waiting += np.split(group[order], [len(group) // 2])
    return groups

"""Nearest-neighbour search, which pairing, screening and interpolation share."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.spatial import KDTree


def positions(table: pd.DataFrame) -> np.ndarray:
    """A table's `x` and `y`, shaped (n, 2)."""
    return np.column_stack([table["x"].to_numpy(dtype=float), table["y"].to_numpy(dtype=float)])


def nearest(
    points: np.ndarray | KDTree, targets: np.ndarray, count: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """Distances to, and indices of, the nearest points; both shaped (targets, count or fewer)."""
    tree = points if isinstance(points, KDTree) else KDTree(points)
    count = min(count, tree.n)
    distance, index = tree.query(targets, k=count)
    return distance.reshape(len(targets), count), index.reshape(len(targets), count)


def chunks(rows: int, columns: int, most_elements: int = 1_000_000) -> Iterator[slice]:
    """Slices of rows, sized so that a rows-by-columns work array stays small."""
    step = max(1, most_elements // max(1, columns))
    return (slice(start, start + step) for start in range(0, rows, step))

"""Medians by sorting, which is several times faster than NumPy's own on an hour's small arrays."""

import numpy as np


def median(values: np.ndarray) -> np.ndarray:
    """Along the last axis, which holds no NaN.

    >>> median(np.array([[3, 1, 2, 9], [0, 0, 4, 0]]))
    array([2.5, 0. ])
    """
    ordered, count = np.sort(values), values.shape[-1]
    return (ordered[..., (count - 1) // 2] + ordered[..., count // 2]) / 2


def median_over_hours(values: np.ndarray) -> np.ndarray:
    """Each column's median, passing over NaN."""
    ordered, count = np.sort(values, axis=0), np.isfinite(values).sum(axis=0)
    columns = np.arange(values.shape[1])
    return (ordered[(count - 1) // 2, columns] + ordered[count // 2, columns]) / 2

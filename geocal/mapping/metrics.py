"""How far estimates are from the reference."""

from typing import TypedDict

import numpy as np
from numpy.typing import ArrayLike


class Score(TypedDict):
    n: int
    rmse: float | None
    mae: float | None
    bias: float | None
    r2: float | None


def scores(reference: ArrayLike, estimate: ArrayLike) -> Score:
    """How well some estimates agree with a reference, over the rows where both are known.

    Parameters
    ----------
    reference, estimate : array-like
        Of one length, and in one unit.

    Returns
    -------
    dict
        `n`; `rmse`, `mae` and `bias`, the mean of estimate minus reference; and `r2`, which is 1 -
        SSE/SST and may be negative. A score that the rows cannot give is None.

    Examples
    --------
    >>> scores([1, 2, 3], [2, 3, 4])
    {'n': 3, 'rmse': 1.0, 'mae': 1.0, 'bias': 1.0, 'r2': -0.5}
    """
    reference = np.asarray(reference, dtype=float)
    error = np.asarray(estimate, dtype=float) - reference
    known = np.isfinite(error)
    if not known.any():
        return {"n": 0, "rmse": None, "mae": None, "bias": None, "r2": None}
    error, variance = error[known], reference[known].var()
    squared = np.mean(error**2)
    return {
        "n": len(error),
        "rmse": float(np.sqrt(squared)),
        "mae": float(np.mean(abs(error))),
        "bias": float(np.mean(error)),
        "r2": float(1 - squared / variance) if variance > 0 else None,
    }


def covered(reference: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Whether each reading lies in its interval, for the readings that have one.

    A monitor may read below zero, but a concentration cannot, so such a reading counts as zero.

    >>> covered(np.array([-1, 5, 9]), np.array([0, 6, np.nan]), np.array([2, 8, np.nan]))
    array([ True, False])
    """
    return ((low <= reference.clip(0)) & (reference <= high))[np.isfinite(low)]

"""Metric learning for kernel regression (Weinberger and Tesauro), as Sahu use it."""

from functools import lru_cache

import numpy as np
from scipy.optimize import minimize

from geocal.colocation.estimators.base import sample

METRIC_ROWS = 3000
STEPS = 60


def learn_metric(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The matrix L under which each row is best predicted by a kernel mean of the others."""
    X, y = sample(X, y, METRIC_ROWS)
    return _learnt(np.c_[X, y].tobytes(), X.shape[1]).copy()


# Three models of a comparison learn the same metric, which is most of their cost.
@lru_cache(maxsize=4)
def _learnt(rows: bytes, columns: int) -> np.ndarray:
    table = np.frombuffer(rows).reshape(-1, columns + 1)
    X, y = table[:, :-1].astype(np.float32), table[:, -1]
    if len(y) < 3:
        return np.eye(columns)
    y = ((y - y.mean()) / (y.std() or 1)).astype(np.float32)
    best = minimize(
        loss, np.eye(columns).ravel(), (X, y), "L-BFGS-B", jac=True, options={"maxiter": STEPS}
    )
    return best.x.reshape(columns, columns)


def kernel_weights(queries: np.ndarray, rows: np.ndarray, skip_self: bool = False) -> np.ndarray:
    """exp(-distance²) from each query to each row, scaled to sum to 1 for each query."""
    # The query's own squared length is the same along its row, so it cancels.
    weights = (2 * queries) @ rows.T
    weights -= (rows**2).sum(axis=1)
    if skip_self:
        np.fill_diagonal(weights, -np.inf)
    weights -= weights.max(axis=1, keepdims=True)
    # Smaller weights would be subnormal numbers, on which processors crawl.
    np.exp(np.maximum(weights, -40, out=weights), out=weights)
    weights /= weights.sum(axis=1, keepdims=True)
    return weights


def loss(flat: np.ndarray, X: np.ndarray, y: np.ndarray) -> tuple[float, np.ndarray]:
    """The leave-one-out sum of squared errors under the matrix `flat`, and its gradient."""
    mapped = X @ flat.reshape(X.shape[1], -1).astype(X.dtype).T
    weights = kernel_weights(mapped, mapped, skip_self=True)
    estimate = weights @ y
    error = estimate - y
    weights *= estimate[:, None] - y
    # The sum over pairs of pull × (xi - xj)(xi - xj)ᵀ. Each row's pulls sum to zero.
    cross = (X * error[:, None]).T @ (weights @ X)
    scatter = (X.T * (error @ weights)) @ X - cross - cross.T
    return float(error @ error), 4 * (flat.reshape(scatter.shape) @ scatter).ravel()

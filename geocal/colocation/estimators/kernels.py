"""Means of similar training rows: kernels, nearest neighbours, and the metric that they learn."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.optimize import minimize
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist
from sklearn import kernel_approximation, kernel_ridge
from sklearn.cluster import KMeans
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import rbf_kernel

from geocal.colocation.estimators.base import (
    COUNTS,
    PENALTIES,
    Regressor,
    sample,
    tuning_rows,
)

METRIC_ROWS = 3000
STEPS = 60
TUNING_ROWS = 1000
KERNEL_ROWS = 4000
LANDMARKS = 400
MOST_CLUSTERS = 1000
NEAREST_CLUSTERS = 5


class NadarayaWatson(Regressor):
    """NW(ML): the kernel mean of at most 3,000 rows in a learnt metric."""

    def _fit(self, X: np.ndarray, y: np.ndarray) -> None:
        self.metric_ = learn_metric(X, y)
        self.rows_, self.values_ = sample(X @ self.metric_.T, y, METRIC_ROWS)

    def _predict(self, X: np.ndarray) -> np.ndarray:
        return kernel_weights(X @ self.metric_.T, self.rows_) @ self.values_


class KernelRidge(Regressor):
    """KRR: ridge regression with a Gaussian kernel on at most 4,000 rows.

    The penalty and the kernel's width are tuned on 1,000 rows.
    """

    def _fit(self, X: np.ndarray, y: np.ndarray) -> None:
        distances = pdist(sample(X, y, TUNING_ROWS)[0], "sqeuclidean")
        distances = distances[distances > 0] if distances.any() else np.ones(1)
        gammas = 1 / np.quantile(distances, np.arange(1, 10) / 10)
        fitted, held = tuning_rows(len(y), TUNING_ROWS)
        # One fit tries every penalty, each on its own copy of the target.
        copies = np.column_stack([y] * len(PENALTIES))
        errors = {}
        for gamma in gammas:
            self.gamma_ = gamma
            self._solve(X[fitted], copies[fitted], np.array(PENALTIES))
            error = abs(self._predict(X[held]) - copies[held]).mean(axis=0)
            errors[gamma, PENALTIES[error.argmin()]] = error.min()
        self.gamma_, self.penalty_ = min(errors, key=errors.__getitem__)
        self._solve(X, y, self.penalty_)

    def _solve(self, X: np.ndarray, y: np.ndarray, penalty: ArrayLike) -> None:
        ridge = kernel_ridge.KernelRidge(penalty, kernel="rbf", gamma=self.gamma_)
        ridge.fit(*sample(X, y, KERNEL_ROWS))
        self.rows_ = ridge.X_fit_
        self.weights_ = ridge.dual_coef_
        self.intercept_ = 0.0

    def _predict(self, X: np.ndarray) -> np.ndarray:
        return rbf_kernel(X, self.rows_, self.gamma_) @ self.weights_ + self.intercept_


class Nystroem(KernelRidge):
    """NYS: the same kernel seen from 400 random rows, fitted on every row, with an intercept."""

    def _solve(self, X: np.ndarray, y: np.ndarray, penalty: ArrayLike) -> None:
        landmarks, _ = sample(X, y, LANDMARKS)
        basis = kernel_approximation.Nystroem(
            gamma=self.gamma_, n_components=len(landmarks), random_state=0
        )
        ridge = Ridge(penalty).fit(basis.fit(landmarks).transform(X), y)
        self.rows_ = basis.components_
        self.weights_ = (ridge.coef_ @ basis.normalization_).T
        self.intercept_ = ridge.intercept_


def learn_metric(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The matrix L under which each row is best predicted by a kernel mean of the others.

    This is Weinberger and Tesauro's metric learning for kernel regression, as Sahu use it.
    """
    X, y = sample(X, y, METRIC_ROWS)
    identity = np.eye(X.shape[1])
    rows = X.astype(np.float32), ((y - y.mean()) / (y.std() or 1)).astype(np.float32)
    best = minimize(loss, identity.ravel(), rows, "L-BFGS-B", jac=True, options={"maxiter": STEPS})
    return best.x.reshape(identity.shape)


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


def neighbour_means(
    rows: np.ndarray, values: np.ndarray, queries: np.ndarray, most: int, weighted: bool = False
) -> np.ndarray:
    """For each query, the mean value of its 1, 2, ... `most` nearest rows, shaped (most, queries).

    If `weighted`, rows count by 1/distance.
    """
    # scikit-learn's search breaks ties another way, which would change what stored models give.
    distance, nearest = KDTree(rows).query(queries, range(1, min(most, len(rows)) + 1))
    weights = 1 / np.maximum(distance, 1e-12) if weighted else np.ones_like(distance)
    return np.cumsum(weights * values[nearest], axis=1).T / np.cumsum(weights, axis=1).T


@dataclass(eq=False)
class Neighbours(Regressor):
    """Sahu's KNN family, with the number of neighbours tuned.

    Parameters
    ----------
    weighted : bool
        Weigh neighbours by 1/distance (KNN-D).
    learnt : bool
        Measure distance in a learnt metric (ML).
    """

    weighted: bool = False
    learnt: bool = False

    def _fit(self, X: np.ndarray, y: np.ndarray) -> None:
        self.metric_ = learn_metric(X, y) if self.learnt else np.eye(X.shape[1])
        self.rows_ = X @ self.metric_.T
        self.values_ = y
        fitted, held = tuning_rows(len(y))
        rows = self.rows_
        means = neighbour_means(rows[fitted], y[fitted], rows[held], max(COUNTS), self.weighted)
        errors = abs(means - y[held]).mean(axis=1)
        self.count_ = min(COUNTS, key=lambda count: errors[:count][-1])

    def _predict(self, X: np.ndarray) -> np.ndarray:
        queries = X @ self.metric_.T
        return neighbour_means(self.rows_, self.values_, queries, self.count_, self.weighted)[-1]


class Clusters(Regressor):
    """Malings' clustering: 1,000 k-means clusters, and the mean of the five nearest.

    With under 2,000 distinct rows there are half as many clusters as rows.
    """

    def _fit(self, X: np.ndarray, y: np.ndarray) -> None:
        count = int(np.clip(len(np.unique(X, axis=0)) // 2, 1, MOST_CLUSTERS))
        clusters = KMeans(count, n_init=1, random_state=0).fit(X)
        means = pd.Series(y).groupby(clusters.labels_).mean()
        self.rows_ = clusters.cluster_centers_[means.index]
        self.values_ = means.to_numpy()

    def _predict(self, X: np.ndarray) -> np.ndarray:
        return neighbour_means(self.rows_, self.values_, X, NEAREST_CLUSTERS)[-1]

"""Sahu's kernel regressions."""

from itertools import product

import numpy as np
from scipy import linalg
from scipy.spatial.distance import cdist, pdist

from geocal.colocation.estimators.base import PENALTIES, Estimator, sample, tune
from geocal.colocation.estimators.metric import METRIC_ROWS, kernel_weights, learn_metric


def gaussian_kernel(first: np.ndarray, second: np.ndarray, gamma: float) -> np.ndarray:
    kernel = cdist(first, second, "sqeuclidean")
    kernel *= -gamma
    return np.exp(kernel, out=kernel)


class NadarayaWatson(Estimator):
    """NW(ML): the kernel mean of at most 3,000 rows in a learnt metric."""

    def _fit(self, X: np.ndarray, y: np.ndarray) -> None:
        self.metric_ = learn_metric(X, y)
        self.rows_, self.values_ = sample(X @ self.metric_.T, y, METRIC_ROWS)

    def _predict(self, X: np.ndarray) -> np.ndarray:
        return kernel_weights(X @ self.metric_.T, self.rows_) @ self.values_


class KernelRidge(Estimator):
    """KRR: ridge regression with a Gaussian kernel on at most 4,000 rows.

    The penalty and the kernel's width are tuned on 1,000 rows.
    """

    def _fit(self, X: np.ndarray, y: np.ndarray) -> None:
        distances = pdist(sample(X, y, 1000)[0], "sqeuclidean")
        distances = distances[distances > 0] if distances.any() else np.ones(1)
        gammas = 1 / np.quantile(distances, np.arange(1, 10) / 10)

        def estimates(X: np.ndarray, y: np.ndarray, held: np.ndarray) -> list[np.ndarray]:
            found: list[np.ndarray] = []
            for gamma in gammas:
                rows, weights, intercepts = self._solve(X, y, gamma, np.array(PENALTIES))
                found += list((gaussian_kernel(held, rows, gamma) @ weights + intercepts).T)
            return found

        self.gamma_, self.penalty_ = tune(list(product(gammas, PENALTIES)), estimates, X, y, 1000)
        self.rows_, weights, intercepts = self._solve(X, y, self.gamma_, np.array([self.penalty_]))
        self.weights_, self.intercept_ = weights[:, 0], intercepts[0]

    def _solve(
        self, X: np.ndarray, y: np.ndarray, gamma: float, penalties: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The kernel's rows, and for each penalty their weights and the intercept."""
        X, y = sample(X, y, 4000)
        return X, _ridge(gaussian_kernel(X, X, gamma), y, penalties), np.zeros(len(penalties))

    def _predict(self, X: np.ndarray) -> np.ndarray:
        return gaussian_kernel(X, self.rows_, self.gamma_) @ self.weights_ + self.intercept_


class Nystroem(KernelRidge):
    """NYS: the same kernel seen from 400 random rows, fitted on every row, with an intercept."""

    def _solve(
        self, X: np.ndarray, y: np.ndarray, gamma: float, penalties: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        landmarks = sample(X, y, 400)[0]
        values, vectors = np.linalg.eigh(gaussian_kernel(landmarks, landmarks, gamma))
        whiten = vectors[:, values > 1e-10] / np.sqrt(values[values > 1e-10])
        features = gaussian_kernel(X, landmarks, gamma) @ whiten
        centre = features.mean(axis=0)
        features -= centre
        weights = _ridge(features.T @ features, features.T @ y, penalties)
        return landmarks, whiten @ weights, y.mean() - centre @ weights


def _ridge(gram: np.ndarray, target: np.ndarray, penalties: np.ndarray) -> np.ndarray:
    """(gram + penalty I)⁻¹ target, a column for each penalty. `gram` is overwritten."""
    if len(penalties) == 1:
        gram[np.diag_indices_from(gram)] += penalties[0]
        return linalg.cho_solve(linalg.cho_factor(gram, overwrite_a=True), target)[:, None]
    values, vectors = np.linalg.eigh(gram)
    return vectors @ ((vectors.T @ target)[:, None] / (values[:, None] + penalties))

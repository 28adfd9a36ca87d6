"""Means of the most similar training rows."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy.spatial import KDTree

from geocal.colocation.estimators.base import COUNTS, Estimator, tune
from geocal.colocation.estimators.metric import learn_metric


def neighbour_means(
    rows: np.ndarray, values: np.ndarray, queries: np.ndarray, counts: Sequence[int], weighted: bool
) -> list[np.ndarray]:
    """For each count, the mean value of that many nearest rows, by 1/distance if `weighted`."""
    ranks = np.arange(min(max(counts), len(rows))) + 1
    distance, nearest = KDTree(rows).query(queries, ranks)
    weights = 1 / np.maximum(distance, 1e-12) if weighted else np.ones_like(distance)
    return [np.average(values[nearest[:, :k]], axis=1, weights=weights[:, :k]) for k in counts]


class Neighbours(Estimator):
    """Sahu's KNN family, with the number of neighbours tuned.

    Parameters
    ----------
    weighted : bool
        Weigh neighbours by 1/distance (KNN-D).
    learnt : bool
        Measure distance in a learnt metric (ML).
    """

    def __init__(self, weighted: bool = False, learnt: bool = False) -> None:
        self.weighted = weighted
        self.learnt = learnt

    def _fit(self, X: np.ndarray, y: np.ndarray) -> None:
        self.metric_ = learn_metric(X, y) if self.learnt else np.eye(X.shape[1])
        self.rows_, self.values_ = X @ self.metric_.T, y
        self.count_ = tune(
            COUNTS, partial(neighbour_means, counts=COUNTS, weighted=self.weighted), self.rows_, y
        )

    def _predict(self, X: np.ndarray) -> np.ndarray:
        queries = X @ self.metric_.T
        return neighbour_means(self.rows_, self.values_, queries, [self.count_], self.weighted)[0]


class Clusters(Estimator):
    """Malings' clustering: 1,000 k-means clusters, and the mean of the five nearest.

    With under 2,000 distinct rows there are half as many clusters as rows.
    """

    def _fit(self, X: np.ndarray, y: np.ndarray) -> None:
        from sklearn.cluster import KMeans

        count = int(np.clip(len(np.unique(X, axis=0)) // 2, 1, 1000))
        clusters = KMeans(count, n_init=1, random_state=0).fit(X)
        used, labels = np.unique(clusters.labels_, return_inverse=True)
        self.rows_ = clusters.cluster_centers_[used]
        self.values_ = np.bincount(labels, y) / np.bincount(labels)

    def _predict(self, X: np.ndarray) -> np.ndarray:
        return neighbour_means(self.rows_, self.values_, X, [5], weighted=False)[0]

"""Trees, grown by scikit-learn and kept as arrays of nodes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from geocal.colocation.estimators.base import COUNTS, Regressor, tuned
from geocal.colocation.estimators.parametric import Polynomial

# Malings' hybrid fits its line above the first quantile, and uses it above the second.
HIGH_ROWS = 0.85
SWITCH = 0.9
BOOSTING = {
    "max_iter": 40,
    "learning_rate": 0.2,
    "max_depth": 4,
    "max_features": 0.3,
    "max_bins": 63,
    "early_stopping": False,
    "random_state": 0,
}
# The share of the first estimate that boosting starts from.
HEAD_START = 0.4


class Trees(Regressor):
    """A sum of trees. A row goes left when its `feature_` is at most `threshold_`."""

    def _keep(self, trees: Sequence[Sequence[np.ndarray]]) -> None:
        """Join trees, given as their nodes' left and right children, feature, threshold and value.

        A leaf's children are not above 0.
        """
        sizes = [len(tree[0]) for tree in trees]
        self.roots_ = np.cumsum(sizes) - sizes
        left, right, feature, self.threshold_, self.value_ = np.hstack(trees)
        children = np.c_[left, right].astype(int)
        shifted = children + np.repeat(self.roots_, sizes)[:, None]
        self.children_ = np.where(children > 0, shifted, -1)
        self.feature_ = feature.astype(np.int16)

    def _keep_mean(self, grown: Sequence[Any]) -> None:
        """Keep the mean of scikit-learn's trees."""
        self._keep(
            [
                (t.children_left, t.children_right, t.feature, t.threshold, t.value.ravel())
                for t in (each.tree_ for each in grown)
            ]
        )
        self.value_ /= len(grown)

    def _predict(self, X: np.ndarray) -> np.ndarray:
        # The trees were grown on single precision, and ties must fall the same way.
        X = _single(X)
        feature = self.feature_.clip(0)
        node = np.tile(self.roots_, (len(X), 1))
        while True:
            right = np.take_along_axis(X, feature[node], axis=1) > self.threshold_[node]
            # Children come after their parent. So a leaf stays, and a damaged file cannot loop.
            onward = np.maximum(node, self.children_[node, right.astype(int)])
            if np.array_equal(onward, node):
                return self.value_[node].sum(axis=1)
            node = onward


def _single(X: np.ndarray) -> np.ndarray:
    return np.clip(X, -1e30, 1e30).astype(np.float32)


class Tree(Trees):
    """Sahu's RT: one regression tree, with the rows needed to split a node tuned."""

    def _fit(self, X: np.ndarray, y: np.ndarray) -> None:
        from sklearn.tree import DecisionTreeRegressor

        tree = DecisionTreeRegressor(random_state=0)
        self._keep_mean([tuned(tree, X, y, min_samples_split=COUNTS)])


class Forest(Trees):
    """Airify's forest: 300 trees of depth 10, nine rows to split and nine features a split."""

    def _fit(self, X: np.ndarray, y: np.ndarray) -> None:
        from sklearn.ensemble import RandomForestRegressor

        forest = RandomForestRegressor(
            300, max_depth=10, min_samples_split=9, max_features=min(9, X.shape[1]), random_state=0
        )
        self._keep_mean(forest.fit(X, y).estimators_)


@dataclass(eq=False)
class Hybrid(Trees):
    """Malings' hybrid: a forest, and a line where the forest's estimate is high.

    The line is fitted on the highest 15% of the rows, and takes over at the 90th percentile.
    The paper's methods say 90% of the maximum, which a forest may never reach; its results, with
    the forest in use nine times in ten, fit the percentile. The forest has 100 trees.

    Parameters
    ----------
    line_columns : list of int, optional
        The columns that the line uses. All of them by default.
    """

    line_columns: list[int] | None = None

    def _fit(self, X: np.ndarray, y: np.ndarray) -> None:
        from sklearn.ensemble import RandomForestRegressor

        forest = RandomForestRegressor(100, min_samples_leaf=5, max_features=1 / 3, random_state=0)
        self._keep_mean(forest.fit(X, y).estimators_)
        high = y >= np.quantile(y, HIGH_ROWS)
        self.line_ = Polynomial().fit(X[high][:, self.line_columns or slice(None)], y[high])
        self.switch_ = np.quantile(y, SWITCH)

    def _predict(self, X: np.ndarray) -> np.ndarray:
        forest = super()._predict(X)
        line = self.line_.predict(X[:, self.line_columns or slice(None)])
        return np.where(forest > self.switch_, line, forest)


class Boosted(Trees):
    """Boosted trees that start from part of a first estimate, given as the last column.

    Trees alone flatten out where the air leaves the range that they were grown on.
    """

    standardised = False

    def _fit(self, X: np.ndarray, y: np.ndarray) -> None:
        from sklearn.ensemble import HistGradientBoostingRegressor

        self.share_ = HEAD_START
        rest = y - self.share_ * X[:, -1]
        self.intercept_ = rest.mean()
        # Trees this small gain nothing from threads, which crawl on a busy machine.
        with threadpool_limits(1, "openmp"):
            boosted = HistGradientBoostingRegressor(**BOOSTING).fit(_single(X), rest)
        # scikit-learn has no public view of these trees. A test compares the estimates.
        fields = "left", "right", "feature_idx", "num_threshold", "value"
        self._keep([[tree.nodes[name] for name in fields] for [tree] in boosted._predictors])

    def _predict(self, X: np.ndarray) -> np.ndarray:
        return self.intercept_ + self.share_ * X[:, -1] + super()._predict(X)

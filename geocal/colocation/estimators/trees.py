"""Trees, grown by scikit-learn and kept as arrays of nodes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from geocal.colocation.estimators.base import COUNTS, Estimator, tune
from geocal.colocation.estimators.parametric import Polynomial


class Trees(Estimator):
    """A sum of trees. A row goes left when its `feature_` is at most `threshold_`."""

    def _keep(self, grown: Sequence[Any], weight: float) -> None:
        trees = [tree.tree_ for tree in grown]
        sizes = [tree.node_count for tree in trees]
        self.roots_ = np.cumsum([0, *sizes[:-1]])
        children = np.concatenate([np.c_[t.children_left, t.children_right] for t in trees])
        shifted = children + np.repeat(self.roots_, sizes)[:, None]
        self.children_ = np.where(children < 0, -1, shifted).astype(np.int32)
        self.feature_ = np.concatenate([tree.feature for tree in trees]).astype(np.int16)
        self.threshold_ = np.concatenate([tree.threshold for tree in trees])
        self.value_ = weight * np.concatenate([tree.value.ravel() for tree in trees])

    def _predict(self, X: np.ndarray) -> np.ndarray:
        # scikit-learn grows trees on single precision, and ties must fall the same way.
        X = np.clip(X, -1e30, 1e30).astype(np.float32, order="C")
        own = np.arange(len(self.children_))
        # Children come after their parent, so even a damaged file cannot loop for ever.
        inner = np.minimum(*self.children_.T) > own
        # A leaf leads to itself, so every row can step down every tree at once.
        onward, feature = (
            np.where(inner[:, None], self.children_, own[:, None]),
            self.feature_ * inner,
        )
        node, start = np.tile(self.roots_, (len(X), 1)), np.arange(len(X))[:, None] * X.shape[1]
        while inner.take(node).any():
            right = X.take(start + feature.take(node)) > self.threshold_.take(node)
            node = onward.take(2 * node + right)
        return self.value_.take(node).sum(axis=1)


class Tree(Trees):
    """Sahu's RT: one regression tree, with the rows needed to split a node tuned."""

    def _fit(self, X: np.ndarray, y: np.ndarray) -> None:
        from sklearn.tree import DecisionTreeRegressor

        def grown(count: int, X: np.ndarray, y: np.ndarray) -> DecisionTreeRegressor:
            return DecisionTreeRegressor(min_samples_split=count, random_state=0).fit(X, y)

        count = tune(
            COUNTS, lambda X, y, held: [grown(k, X, y).predict(held) for k in COUNTS], X, y
        )
        self._keep([grown(count, X, y)], 1)


class Forest(Trees):
    """Airify's forest: 300 trees of depth 10, nine rows to split and nine features a split."""

    def _fit(self, X: np.ndarray, y: np.ndarray) -> None:
        from sklearn.ensemble import RandomForestRegressor

        forest = RandomForestRegressor(
            300, max_depth=10, min_samples_split=9, max_features=min(9, X.shape[1]), random_state=0
        )
        self._keep(forest.fit(X, y).estimators_, 1 / 300)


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

    def __init__(self, line_columns: list[int] | None = None) -> None:
        self.line_columns = line_columns

    def _fit(self, X: np.ndarray, y: np.ndarray) -> None:
        from sklearn.ensemble import RandomForestRegressor

        forest = RandomForestRegressor(100, min_samples_leaf=5, max_features=1 / 3, random_state=0)
        self._keep(forest.fit(X, y).estimators_, 1 / 100)
        high = y >= np.quantile(y, 0.85)
        self.line_ = Polynomial().fit(X[high][:, self.line_columns or slice(None)], y[high])
        self.switch_ = np.quantile(y, 0.9)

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
        from sklearn.ensemble import GradientBoostingRegressor

        self.share_ = 0.4
        rest = y - self.share_ * X[:, -1]
        boosted = GradientBoostingRegressor(
            n_estimators=80, max_depth=4, max_features=0.3, min_samples_leaf=20, random_state=0
        )
        self._keep(boosted.fit(X, rest).estimators_.ravel(), boosted.learning_rate)
        self.intercept_ = rest.mean()

    def _predict(self, X: np.ndarray) -> np.ndarray:
        return self.intercept_ + self.share_ * X[:, -1] + super()._predict(X)

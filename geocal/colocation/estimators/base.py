"""What every estimator shares: scaling, sampling and tuning."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

# Sahu's grids: neighbours (and rows to split a node), and penalties.
COUNTS = (2, 4, 6, 8, 10, 15, 20)
PENALTIES = tuple(digit * 10.0**power for power in range(-5, 2) for digit in (1, 2, 5))
TUNING_SHARE = 0.7

# Rows predicted at once, which bounds the memory of kernels and forests.
CHUNK = 4000


class Regressor(RegressorMixin, BaseEstimator):
    """A regressor. Subclasses write `_fit` and `_predict`, which see standardised columns.

    Parameters and attributes that end in an underscore are what a model file stores, so
    renaming one, or changing what it means, changes the file format.

    Examples
    --------
    >>> from geocal.colocation.estimators import Polynomial
    >>> Polynomial("quadratic").fit([[1], [2], [3]], [1, 4, 9]).predict([[4]]).round(6)
    array([16.])
    """

    standardised: ClassVar[bool] = True
    allows_missing: ClassVar[bool] = False

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn to predict `y`, shaped (rows,), from `X`, shaped (rows, columns). Returns self."""
        columns, target = validate_data(self, X, y, dtype=float, y_numeric=True)
        if self.standardised:
            self.mean_ = columns.mean(axis=0)
            self.scale_ = spread(columns)
        self._fit(self._scaled(columns), target.astype(float))
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """One estimate for each row of `X`, in the unit of the `y` that was fitted."""
        check_is_fitted(self)
        finite = "allow-nan" if self.allows_missing else True
        columns = validate_data(self, X, dtype=float, reset=False, ensure_all_finite=finite)
        chunks = np.split(self._scaled(columns), range(CHUNK, len(columns), CHUNK))
        return np.concatenate([self._predict(chunk) for chunk in chunks])

    def _scaled(self, X: np.ndarray) -> np.ndarray:
        return (X - self.mean_) / self.scale_ if self.standardised else X

    def _fit(self, X: np.ndarray, y: np.ndarray) -> None:
        """By default there is nothing to learn."""

    def _predict(self, X: np.ndarray) -> np.ndarray:
        raise NotImplementedError


def spread(X: np.ndarray) -> np.ndarray:
    """Each column's standard deviation, or 1 where it is constant but for rounding."""
    deviation = X.std(axis=0)
    return np.where(deviation > 1e-10 * np.maximum(abs(X).max(axis=0), 1e-3), deviation, 1.0)


def sample(X: np.ndarray, y: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """At most `most` rows, shuffled the same way every time."""
    rows = np.random.default_rng(0).permutation(len(y))[:most]
    return X[rows], y[rows]


def tuning_rows(count: int, most: int = 5000) -> tuple[np.ndarray, np.ndarray]:
    """Sahu's split for tuning: a random 70% of the rows, and the rest, each cut to `most`."""
    order = np.random.default_rng(0).permutation(count)
    fitted, held = np.split(order, [int(TUNING_SHARE * count)])
    return fitted[:most], held[:most]


def tuned(estimator: BaseEstimator, X: np.ndarray, y: np.ndarray, **grid: ArrayLike) -> Any:
    """`estimator`, fitted with the settings that have the least absolute error in `tuning_rows`."""
    from sklearn.model_selection import GridSearchCV

    folds = [tuning_rows(len(y))]
    search = GridSearchCV(estimator, grid, scoring="neg_mean_absolute_error", cv=folds)
    return search.fit(X, y).best_estimator_

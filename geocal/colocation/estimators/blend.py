"""The default model: five candidates, weighed by how they do on spans of time they never saw."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold

from geocal.colocation.estimators.base import Regressor, spread
from geocal.colocation.estimators.parametric import Polynomial
from geocal.colocation.estimators.trees import Boosted

CANDIDATES = ("line", "line with past", "quadratic", "quadratic with past", "boosted trees")
FOLDS = 5
# Neighbouring rows say much the same, so more than these add time and little else.
VALIDATION_ROWS = 3000
FINAL_ROWS = 10_000
# A candidate's weight falls as this power of its mean squared error: by half for 4% more RMSE.
SHARPNESS = 8
# A value this many times its column's usual range beyond that range is off the scale.
WILD = 5
USUAL = [0.02, 0.98]
# Ridge penalties on the present readings and on their departures from the past.
PRESENT_PENALTY = 1e-4
PAST_PENALTY = 1e-2
# Gauss-Newton steps through the bend, and the least slope that a row is given in them.
BEND_STEPS = 5
LEAST_SLOPE = 0.05


@dataclass(eq=False)
class Floored(Regressor):
    """Ridge regression, optionally quadratic, whose estimate can bend smoothly into zero.

    Concentrations cannot be negative, so a straight fit is pulled off course by clean air.

    Parameters
    ----------
    inputs : int
        How many columns are present readings. The rest describe the recent past.
    curvature : float, optional
        The penalty on products of a present reading with any column. None leaves them out.
    bend : float
        The width of the bend, as a share of the mean concentration. 0 is no bend.
    """

    inputs: int = 1
    curvature: float | None = None
    bend: float = 0

    def _terms(self, X: np.ndarray) -> np.ndarray:
        if self.curvature is None:
            return X
        first, second = np.triu_indices(X.shape[1])
        present = first < self.inputs
        # Parabolas run wild beyond the data, so products stop growing there.
        held = np.clip(X, self.lowest_, self.highest_)
        return np.c_[X, held[:, first[present]] * held[:, second[present]]]

    def _fit(self, X: np.ndarray, y: np.ndarray) -> None:
        self.lowest_ = X.min(axis=0)
        self.highest_ = X.max(axis=0)
        self.width_ = self.bend * abs(y).mean()
        terms = self._terms(X)
        penalty = np.full(terms.shape[1], self.curvature or PRESENT_PENALTY)
        penalty[: X.shape[1]] = PAST_PENALTY
        penalty[: self.inputs] = PRESENT_PENALTY
        # Scaling a term down is the same as penalising it more.
        scale = spread(terms) * np.sqrt(penalty)
        weights = np.ones(len(y))
        target = y
        for _ in range(BEND_STEPS if self.width_ else 1):
            ridge = Ridge(weights.sum()).fit(terms / scale, target, weights)
            self.coefficients_ = ridge.coef_ / scale
            self.intercept_ = ridge.intercept_
            straight = self.intercept_ + terms @ self.coefficients_
            slope = np.maximum(expit(straight / (self.width_ or 1)), LEAST_SLOPE)
            weights = slope**2
            target = straight + (y - self._bent(straight)) / slope

    def _bent(self, straight: np.ndarray) -> np.ndarray:
        return self.width_ * np.logaddexp(0, straight / self.width_) if self.width_ else straight

    def _predict(self, X: np.ndarray) -> np.ndarray:
        return self._bent(self.intercept_ + self._terms(X) @ self.coefficients_)


@dataclass(eq=False)
class Blend(Regressor):
    """The default model, `auto`: a weighted mean of five candidates. Rows must be in order of time.

    The candidates are a line, a line with the short past, a ridge quadratic, a ridge quadratic with
    the whole past that bends into zero, and boosted trees. The past is each input's departure from
    its running means, with half-lives of 5 minutes, 30 minutes, 2 hours and 8 hours.

    Parameters
    ----------
    inputs : int, optional
        How many columns are present readings; all of them by default. The rest are their
        departures from the recent past, in groups from the shortest memory to the longest.
    """

    inputs: int | None = None

    standardised = False

    def _fit(self, X: np.ndarray, y: np.ndarray) -> None:
        self.inputs_ = self.inputs or X.shape[1]
        sound = ~_glitches(X, y)
        X = X[sound]
        y = y[sound]
        self.lowest_ = X.min(axis=0)
        self.highest_ = X.max(axis=0)
        self.floor_ = min(y.min(), 0.0)
        self.weights_ = self._weigh(*_thinned(X, y, VALIDATION_ROWS))
        self.members_ = self._fitted(*_thinned(X, y, FINAL_ROWS))

    def _fitted(self, X: np.ndarray, y: np.ndarray) -> list[Regressor]:
        """The candidates, then the line that the trees start from."""
        present = X[:, : self.inputs_]
        start = Floored(self.inputs_).fit(X, y)
        return [
            Polynomial().fit(present, y),
            # The present, and the two shortest memories.
            Floored(self.inputs_).fit(X[:, : 3 * self.inputs_], y),
            Floored(self.inputs_, curvature=0.03).fit(present, y),
            Floored(self.inputs_, curvature=0.05, bend=0.6).fit(X, y),
            Boosted().fit(np.c_[X, start.predict(X)], y),
            start,
        ]

    def _estimates(self, members: list[Regressor], X: np.ndarray) -> np.ndarray:
        *candidates, start = members
        X = np.c_[X, start.predict(X)]
        return np.column_stack([each.predict(X[:, : each.n_features_in_]) for each in candidates])

    def _weigh(self, X: np.ndarray, y: np.ndarray) -> np.ndarray:
        if len(y) < 10 * FOLDS:
            return np.eye(len(CANDIDATES))[0]
        errors = []
        for rest, held in KFold(FOLDS).split(X):
            members = self._fitted(X[rest], y[rest])
            squared = (self._estimates(members, X[held]) - y[held, None]) ** 2
            errors += [half.mean(axis=0) for half in np.array_split(squared, 2)]
        # A mean of logarithms, so that one wild week does not decide for all the others.
        error = np.log(np.maximum(errors, 1e-30)).mean(axis=0)
        weights = np.exp(-SHARPNESS * (error - error.min()))
        return weights / weights.sum()

    def _predict(self, X: np.ndarray) -> np.ndarray:
        # Beyond what training saw, only the straight line carries on.
        seen = np.clip(X, self.lowest_, self.highest_)
        line = self.members_[0]
        beyond = line.predict(X[:, : self.inputs_]) - line.predict(seen[:, : self.inputs_])
        blend = self._estimates(self.members_, seen) @ self.weights_
        return np.maximum(blend + beyond, self.floor_)


def _thinned(X: np.ndarray, y: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    rows = np.linspace(0, len(y) - 1, min(len(y), most)).astype(int)
    return X[rows], y[rows]


def usual_range(table: np.ndarray, margin: float) -> tuple[np.ndarray, np.ndarray]:
    """Each column's middle 96%, widened on both sides by `margin` times itself."""
    low, high = np.quantile(table, USUAL, axis=0)
    # A column that is nearly always the same, such as rain, says nothing of what is too much.
    span = np.where(high > low, high - low, np.ptp(table, axis=0))
    return low - margin * span, high + margin * span


def _glitches(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Rows where one instrument is far off its scale and the other saw nothing unusual.

    Smoke moves both, and stays.
    """
    table = np.c_[X, y]
    unusual, wild = (table != np.clip(table, *usual_range(table, margin)) for margin in (0, WILD))
    sensor_alone = wild[:, :-1].any(axis=1) & ~unusual[:, -1]
    return sensor_alone | (wild[:, -1] & ~unusual[:, :-1].any(axis=1))

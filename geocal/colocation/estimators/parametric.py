"""Models with a fixed number of coefficients."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import PolynomialFeatures

from geocal.colocation.estimators.base import PENALTIES, Regressor, sample, tuned
from geocal.errors import InputError


def least_squares(terms: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The intercept, then a coefficient for each term. Terms may be combinations of others."""
    return np.linalg.lstsq(np.c_[np.ones(len(y)), terms], y, rcond=1e-9)[0]


def residuals(terms: np.ndarray, y: np.ndarray, rows: Any = ...) -> np.ndarray:
    """What is left of all of `y` by `least_squares` on these `rows`, by default all of them."""
    line = least_squares(terms[rows], y[rows])
    return y - line[0] - terms @ line[1:]


class Unchanged(Regressor):
    """The first column as it stands, to judge a sensor that already reports concentrations."""

    standardised = False

    def _predict(self, X: np.ndarray) -> np.ndarray:
        return X[:, 0]


class Line(Regressor):
    """An intercept and a coefficient for each term, by least squares."""

    def _terms(self, X: np.ndarray) -> np.ndarray:
        return X

    def _fit(self, X: np.ndarray, y: np.ndarray) -> None:
        self.coefficients_ = least_squares(self._terms(X), y)

    def _predict(self, X: np.ndarray) -> np.ndarray:
        return self.coefficients_[0] + self._terms(X) @ self.coefficients_[1:]


@dataclass(eq=False)
class Polynomial(Line):
    """Least squares on the columns and their products.

    Parameters
    ----------
    terms : {"linear", "quadratic", "crossed"}
        The columns alone; every term up to degree 2 (Malings); or the product of every subset
        of the columns (van Ratingen).
    """

    terms: str = "linear"

    def _terms(self, X: np.ndarray) -> np.ndarray:
        if self.terms == "linear":
            return X
        crossed = self.terms == "crossed"
        degree = X.shape[1] if crossed else 2
        products = PolynomialFeatures(degree, interaction_only=crossed, include_bias=False)
        return products.fit_transform(X)


class RootLog(Line):
    """Airify's table 1 for NO₂: √NO₂, log O₃, RH² and T, with √(wind speed) and wind sector.

    The columns come in that order. The two of wind may be left out, as Airify does.
    """

    standardised = False

    def _fit(self, X: np.ndarray, y: np.ndarray) -> None:
        self.lowest_ = X.min(axis=0)
        if self.lowest_[0] < 0 or self.lowest_[1] <= 0:
            raise InputError("it takes a root and a logarithm, so needs signals above zero")
        super()._fit(X, y)

    def _terms(self, X: np.ndarray) -> np.ndarray:
        no2, o3, rh, temperature, *wind = X.T
        o3 = np.maximum(o3, self.lowest_[1])
        terms = [np.sqrt(no2.clip(0)), np.log(o3), (rh / 100) ** 2, temperature]
        if wind:
            speed, direction = wind
            sector = np.round(direction / 45) % 8
            terms += [np.sqrt(speed.clip(0)), *(sector == k for k in range(1, 8))]
        return np.column_stack(terms)


class Lasso(Line):
    """A line with an L1 penalty, tuned as by Sahu."""

    def _fit(self, X: np.ndarray, y: np.ndarray) -> None:
        from sklearn import linear_model

        # A difference beside its two electrodes leaves the optimum flat, which is harmless.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            lasso = tuned(linear_model.Lasso(precompute=True), X, y, alpha=PENALTIES)
        self.penalty_ = lasso.alpha
        self.coefficients_ = np.r_[lasso.intercept_, lasso.coef_]


class Stepwise(Line):
    """A line on the columns that Akaike's criterion keeps, adding or dropping one at a time."""

    def _fit(self, X: np.ndarray, y: np.ndarray) -> None:
        def criterion(kept: np.ndarray) -> float:
            return aic(residuals(X[:, kept], y), kept.sum() + 1)

        steps = np.eye(X.shape[1], dtype=bool)
        self.kept_ = np.zeros(len(steps), dtype=bool)
        while criterion(best := min(self.kept_ ^ steps, key=criterion)) < criterion(self.kept_):
            self.kept_ = best
        super()._fit(X, y)

    def _terms(self, X: np.ndarray) -> np.ndarray:
        return X[:, self.kept_]


def aic(residuals: np.ndarray, coefficients: int) -> float:
    """Akaike's criterion for least squares, n ln(RSS / n) + 2k."""
    return len(residuals) * np.log(max(np.mean(residuals**2), 1e-20)) + 2 * coefficients


class Gaussian(Regressor):
    """Malings' "Gaussian process": the conditional mean once every variable is made normal.

    A row with missing columns is conditioned on those that it has.
    """

    allows_missing = True

    def _fit(self, X: np.ndarray, y: np.ndarray) -> None:
        variables = np.c_[X, y]
        # The paper leaves the segments open: these are 40, of equal width in normal score.
        scores = np.linspace(-1, 1, 41) * stats.norm.ppf(1 - 0.5 / len(y))
        self.knots_ = np.quantile(variables, stats.norm.cdf(scores), axis=0).T
        # A value that repeats, such as saturated humidity, takes the mean of its scores.
        ties = self.knots_[:, :, None] == self.knots_[:, None, :]
        self.scores_ = ties @ scores / ties.sum(axis=2)
        normal = self._normal(variables)
        self.centre_ = normal.mean(axis=0)
        self.covariance_ = np.cov(normal.T, bias=True)

    def _normal(self, variables: np.ndarray) -> np.ndarray:
        return np.column_stack(
            [np.interp(v, self.knots_[k], self.scores_[k]) for k, v in enumerate(variables.T)]
        )

    def _predict(self, X: np.ndarray) -> np.ndarray:
        normal = self._normal(X) - self.centre_[:-1]
        present = np.isfinite(X)
        estimate = np.empty(len(X))
        for known in np.unique(present, axis=0):
            rows = (present == known).all(axis=1)
            covariance = self.covariance_[:-1][known]
            slopes = np.linalg.pinv(covariance[:, :-1][:, known]) @ covariance[:, -1]
            estimate[rows] = normal[rows][:, known] @ slopes
        return np.interp(estimate + self.centre_[-1], self.scores_[-1], self.knots_[-1])


class Network(Regressor):
    """Malings' network: one hidden layer of 20 tanh nodes, fitted on at most 10,000 rows."""

    def _fit(self, X: np.ndarray, y: np.ndarray) -> None:
        from sklearn.neural_network import MLPRegressor

        X, y = sample(X, y, 10_000)
        scale = y.std() or 1.0
        network = MLPRegressor(
            hidden_layer_sizes=20, activation="tanh", solver="lbfgs", max_iter=500, random_state=0
        )
        # Stopping at the cap is the rule, as it was in the paper.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            network.fit(X, (y - y.mean()) / scale)
        self.hidden_ = np.vstack([network.intercepts_[0], network.coefs_[0]])
        self.output_ = scale * np.r_[network.intercepts_[1], network.coefs_[1].ravel()]
        self.output_[0] += y.mean()

    def _predict(self, X: np.ndarray) -> np.ndarray:
        return self.output_[0] + np.tanh(self.hidden_[0] + X @ self.hidden_[1:]) @ self.output_[1:]

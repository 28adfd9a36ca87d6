"""Gaussian-kernel spatial regression (Chu et al. 2020, equations 4 to 6)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from geocal.mapping.spatial.estimator import Estimator, Table, column
from geocal.mapping.spatial.linear import GlobalLinear
from geocal.neighbours import chunks, squared_distances

# Pairs needed beyond the number of coefficients before a bandwidth can be cross-validated.
SPARE_PAIRS = 4
# Farther than this many bandwidths from every station, no station has a say.
REMOTE_BANDWIDTHS = 5
# A local covariance determinant below this, on standardised columns, is singular.
SINGULAR = 1e-10
SEARCH_STEPS = 20
# With more pairs than the root of this, an evenly spaced sample of them is left out in turn.
MOST_DISTANCES = 25_000_000
FITS = np.array(["local", "singular", "remote", "few_pairs"], dtype=object)


def gaussian_weights(squared_distance: np.ndarray, bandwidth_m: float | np.ndarray) -> np.ndarray:
    """exp(-d²/b²).

    >>> gaussian_weights(np.array([0, 5000.0**2]), bandwidth_m=5000).round(3)
    array([1.   , 0.368])
    """
    # The floor keeps weights out of the subnormal range, where arithmetic is very slow.
    exponent = squared_distance * (-1 / bandwidth_m**2)
    return np.exp(np.maximum(exponent, -200, out=exponent), out=exponent)


@dataclass(eq=False)
class GaussianGWR(Estimator):
    """Geographically weighted regression: a line for every place, as in Chu et al. (2020).

    A station at distance d has the weight exp(-d²/b²), where b is the bandwidth.

    Parameters
    ----------
    bandwidth_m : float, optional
        Distance at which a station's weight falls to 1/e. By default, the one with the least
        leave-one-out error. [m]
    covariates : sequence of str
        As for `GlobalLinear`.

    Attributes
    ----------
    bandwidth_m_ : float or None
        None when the network is too small, and the global line is used everywhere.
    cv_curve_ : dict
        Leave-one-out RMSE [µg/m³] by bandwidth tried [m].
    global_ : GlobalLinear
        The line that stands in where a local fit is impossible.
    model_ : str
        ``"spatial"``, or the global line's own name.

    Examples
    --------
    >>> import pandas as pd
    >>> pairs = pd.DataFrame({"x": range(0, 8000, 1000), "y": 0, "value": [10, 30, 20, 40] * 2})
    >>> model = GaussianGWR(bandwidth_m=5000).fit(pairs.assign(reference=pairs["value"] / 2))
    >>> model.predict(pd.DataFrame({"x": [2500], "y": 0, "value": 30})).round(6)
    array([15.])
    """

    bandwidth_m: float | None = None
    covariates: Sequence[str] = ()

    def fit(self, pairs: Table) -> Self:
        """Learn from pairs of stations and sensors, and return this model.

        Parameters
        ----------
        pairs : pandas.DataFrame
            As `pair` gives them: `x` and `y` [m], the sensor's `value` and the station's
            `reference` [µg/m³], and any covariates.
        """
        self.global_ = GlobalLinear(self.covariates).fit(pairs)
        self.names_ = ["intercept", "slope", *(f"slope_{name}" for name in self.covariates)]
        self.bandwidth_m_: float | None = None
        self.cv_curve_: dict[float, float] = {}
        varying = self.global_.varying_
        self._reference = column(pairs, "reference")
        count = len(self._reference)
        if self.global_.model_ == "global" and count >= varying.sum() + SPARE_PAIRS:
            self._xy = _positions(pairs)
            inputs = self.global_.design(pairs)[:, varying][:, 1:]
            self._centre, self._scale = inputs.mean(axis=0), inputs.std(axis=0)
            self._design = np.column_stack([np.ones(count), (inputs - self._centre) / self._scale])
            # Every local fit follows from one product of the weights with these columns.
            both = np.column_stack([self._design, self._reference])
            self._moments = (self._design[:, :, None] * both[:, None, :]).reshape(count, -1)
            self.bandwidth_m_ = self.bandwidth_m or self._search()
        self.model_ = "spatial" if self.bandwidth_m_ else self.global_.model_
        return self

    def coefficients(self, sensors: pd.DataFrame) -> pd.DataFrame:
        """The local line at each sensor of a table like that of `predict`.

        Returns
        -------
        pandas.DataFrame
            `intercept` [µg/m³], `slope` and `slope_<covariate>`. The column `fit` is ``"local"``,
            or says why the global line stands in: ``"remote"``, ``"singular"`` or ``"few_pairs"``.
        """
        return pd.DataFrame(self._table(*self._lines(sensors)), sensors.index)

    def calibrate(self, sensors: Table) -> dict[str, np.ndarray]:
        """The coefficients, and the calibrated `value` that they give, as arrays by name."""
        lines, fit = self._lines(sensors)
        return self._table(lines, fit) | {"value": self._apply(lines, sensors)}

    def predict(self, sensors: Table) -> np.ndarray:
        """Calibrate some sensors.

        Parameters
        ----------
        sensors : pandas.DataFrame
            With `x` and `y` [m], `value` [µg/m³] and any covariates.

        Returns
        -------
        numpy.ndarray
            A value for each row, never below zero. [µg/m³]
        """
        return self._apply(self._lines(sensors)[0], sensors)

    def _table(self, lines: np.ndarray, fit: np.ndarray) -> dict[str, np.ndarray]:
        return dict(zip(self.names_, lines.T, strict=True), fit=FITS[fit])

    def _apply(self, lines: np.ndarray, sensors: Table) -> np.ndarray:
        return np.maximum(np.einsum("sc,sc->s", lines, self.global_.design(sensors)), 0)

    def _lines(self, sensors: Table) -> tuple[np.ndarray, np.ndarray]:
        """Each row's coefficients, and the index into `FITS` of how they were found."""
        xy = _positions(sensors)
        values = np.tile(self.global_.coefficients_, (len(xy), 1))
        fit = np.full(len(xy), len(FITS) - 1)
        if self.bandwidth_m_:
            for rows in chunks(len(xy), len(self._xy)):
                squared = squared_distances(xy[rows], self._xy)
                closest = squared.min(axis=1)
                squared -= closest[:, None]
                local = self._local_fits(squared, self.bandwidth_m_)
                local[:, 1:] /= self._scale
                local[:, 0] -= local[:, 1:] @ self._centre
                remote = closest > (REMOTE_BANDWIDTHS * self.bandwidth_m_) ** 2
                fit[rows] = np.where(remote, 2, np.isnan(local[:, 0]))
                fitted = fit[rows] == 0
                values[rows][np.ix_(fitted, self.global_.varying_)] = local[fitted]
        return values, fit

    def _local_fits(self, squared_distance: np.ndarray, bandwidth_m: float) -> np.ndarray:
        """Standardised coefficients for each row of distances; NaN where singular."""
        size = self._design.shape[1]
        sums = gaussian_weights(squared_distance, bandwidth_m) @ self._moments
        sums = (sums / sums[:, :1]).reshape(-1, size, size + 1)
        solvable = np.linalg.det(sums[:, :, :size]) > SINGULAR
        fits = np.full((len(sums), size), np.nan)
        good = sums[solvable]
        fits[solvable] = np.linalg.solve(good[:, :, :size], good[:, :, size:])[:, :, 0]
        return fits

    def _search(self) -> float | None:
        """Scan the whole range, since the curve often has several dips; then refine the best."""
        from scipy.optimize import minimize_scalar

        count = len(self._xy)
        tested = np.arange(0, count, math.ceil(count**2 / MOST_DISTANCES))
        squared = squared_distances(self._xy[tested], self._xy)
        widest = np.sqrt(squared.max())
        if widest == 0:
            return None
        squared[np.arange(len(tested)), tested] = np.inf
        closest = squared.min(axis=1)
        # Scaling a row's weights leaves its fit as it was, and keeps them from underflowing.
        squared -= closest[:, None]

        def score(log_bandwidth: float) -> float:
            bandwidth = float(np.exp(log_bandwidth))
            predicted = (self._local_fits(squared, bandwidth) * self._design[tested]).sum(axis=1)
            rmse = float(np.sqrt(np.mean((predicted - self._reference[tested]) ** 2)))
            if np.isnan(rmse):
                return 1e12
            self.cv_curve_[bandwidth] = rmse
            return rmse

        narrowest = max(np.sqrt(np.median(closest)) / 2, widest / 1000)
        steps = np.linspace(np.log(narrowest), np.log(4 * widest), SEARCH_STEPS)
        best = int(np.argmin([score(step) for step in steps]))
        bracket = steps[max(best - 1, 0)], steps[min(best + 1, SEARCH_STEPS - 1)]
        minimize_scalar(score, bounds=bracket, method="bounded", options={"xatol": 1e-4})
        self.cv_curve_ = dict(sorted(self.cv_curve_.items()))
        return min(self.cv_curve_, key=self.cv_curve_.__getitem__, default=None)


def _positions(table: Table) -> np.ndarray:
    return np.column_stack([column(table, "x"), column(table, "y")])

"""One line for the whole region (Chu et al. 2020, equations 2 and 3)."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import pandas as pd

from geocal.errors import TooFewPairs


class GlobalLinear:
    """Least squares of the stations' values on their sensors'.

    Parameters
    ----------
    covariates : sequence of str
        Further columns to regress on, such as ``["rh"]``. Where one is missing, its mean over
        the pairs stands in.

    Attributes
    ----------
    coefficients_ : numpy.ndarray
        The intercept, the slope, then one per covariate.
    model_ : str
        ``"global"``, or ``"offset"`` when the pairs cannot fix a slope: it is then 1, and the
        intercept is the mean difference.

    Examples
    --------
    >>> pairs = pd.DataFrame({"value": [10, 20, 40], "reference": [7, 12, 22]})
    >>> GlobalLinear().fit(pairs).predict(pd.DataFrame({"value": [30]})).round(6)
    array([17.])
    """

    def __init__(self, covariates: Sequence[str] = ()) -> None:
        self.covariates = tuple(covariates)

    def fit(self, pairs: pd.DataFrame) -> Self:
        """Learn from a table with `value`, `reference` and the covariates."""
        if pairs.empty:
            raise TooFewPairs.none_in_reach()
        means = [pairs[name].mean() if name in pairs else np.nan for name in self.covariates]
        self._stand_ins = np.nan_to_num(means)
        design, reference = self.design(pairs), pairs["reference"].to_numpy(dtype=float)
        self.varying_ = np.ptp(design, axis=0) > 0
        self.varying_[0] = True
        self.coefficients_ = np.zeros(design.shape[1])
        if self.varying_[1] and len(pairs) > self.varying_.sum():
            self.model_ = "global"
            self.coefficients_[self.varying_] = np.linalg.lstsq(
                design[:, self.varying_], reference, rcond=None
            )[0]
        else:
            self.model_ = "offset"
            self.coefficients_[:2] = np.mean(reference - design[:, 1]), 1
        return self

    def design(self, table: pd.DataFrame) -> np.ndarray:
        """The regression's columns: one, the sensor's value, the covariates."""
        columns = [np.ones(len(table)), table["value"].to_numpy(dtype=float)]
        for name, stand_in in zip(self.covariates, self._stand_ins, strict=True):
            given = table[name].to_numpy(dtype=float) if name in table else np.nan * columns[0]
            columns.append(np.where(np.isnan(given), stand_in, given))
        return np.column_stack(columns)

    def predict(self, sensors: pd.DataFrame) -> np.ndarray:
        """Calibrated values, never below zero. [µg/m³]"""
        return np.maximum(self.design(sensors) @ self.coefficients_, 0)

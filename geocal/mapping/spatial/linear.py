"""One line for the whole region (Chu et al. 2020, equations 2 and 3)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from geocal.errors import TooFewPairs
from geocal.mapping.spatial.estimator import Estimator, Table, column


@dataclass(eq=False)
class GlobalLinear(Estimator):
    """One line for the whole region: least squares of the stations' values on their sensors'.

    Parameters
    ----------
    covariates : sequence of str
        Further columns to regress on, such as ``["rh"]``. Each table must have them. Where
        a cell is missing, the mean over the pairs stands in.

    Attributes
    ----------
    coefficients_ : numpy.ndarray
        The intercept, the slope, then one per covariate.
    model_ : str
        ``"global"``, or ``"offset"`` when the pairs cannot fix a slope: it is then 1, and the
        intercept is the mean difference.

    Examples
    --------
    >>> import pandas as pd
    >>> pairs = pd.DataFrame({"value": [10, 20, 40], "reference": [7, 12, 22]})
    >>> GlobalLinear().fit(pairs).predict(pd.DataFrame({"value": [30]})).round(6)
    array([17.])
    """

    covariates: Sequence[str] = ()

    def fit(self, pairs: Table) -> Self:
        """Learn from pairs of stations and sensors, and return this model.

        Parameters
        ----------
        pairs : pandas.DataFrame
            The sensor's `value` and the station's `reference` [µg/m³], and any covariates.
        """
        reference = column(pairs, "reference")
        if not len(reference):
            raise TooFewPairs.none_in_reach()
        given = (column(pairs, name) for name in self.covariates)
        self._stand_ins = [np.nansum(cells) / max(np.isfinite(cells).sum(), 1) for cells in given]
        design = self.design(pairs)
        self.varying_ = np.ptp(design, axis=0) > 0
        self.varying_[0] = True
        self.coefficients_ = np.zeros(design.shape[1])
        if self.varying_[1] and len(design) > self.varying_.sum():
            self.model_ = "global"
            self.coefficients_[self.varying_] = np.linalg.lstsq(
                design[:, self.varying_], reference, rcond=None
            )[0]
        else:
            self.model_ = "offset"
            self.coefficients_[:2] = np.mean(reference - design[:, 1]), 1
        return self

    def design(self, table: Table) -> np.ndarray:
        """The regression's columns: one, the sensor's value, the covariates."""
        value = column(table, "value")
        columns = [np.ones(len(value)), value]
        for name, stand_in in zip(self.covariates, self._stand_ins, strict=True):
            given = column(table, name)
            columns.append(np.where(np.isnan(given), stand_in, given))
        return np.column_stack(columns)

    def predict(self, sensors: Table) -> np.ndarray:
        """Calibrate some sensors.

        Parameters
        ----------
        sensors : pandas.DataFrame
            With `value` [µg/m³] and any covariates.

        Returns
        -------
        numpy.ndarray
            A value for each row, never below zero. [µg/m³]
        """
        return np.maximum(self.design(sensors) @ self.coefficients_, 0)

"""The four papers' scores.

Each takes `pairs`: a table of two columns with no gaps, the reference and then the estimate.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self, cast

import numpy as np
import pandas as pd
from scipy import stats

from geocal.colocation.model import Scores
from geocal.mapping.metrics import scores

# The reference's own standard uncertainty, as a share of its reading (van Ratingen).
REFERENCE_UNCERTAINTY = 0.018
SIGNIFICANCE = 0.05


def ratio(top: float, bottom: float) -> float | None:
    return float(top / bottom) if bottom > 0 else None


def all_scores(pairs: pd.DataFrame) -> Scores:
    """`n`, `rmse`, `mae`, `bias` and `r2`, and the papers' further scores, None where undefined.

    - `r`: Pearson's correlation.
    - `nmb`: Σ error / Σ reference. This is Airify's NMB and Malings' MNB.
    - `nme`: Σ |error| / Σ reference.
    - `cvmae`: the same once the bias is taken out (Malings).
    - `mape`: the mean of |error| / reference where the reference is above zero. [%]
    - `target_x`, `target_y`: the place on the target diagram: the centred RMSE and the bias, in
      standard deviations of the reference. x is negative if the estimate varies too little.
    """
    x, y = pairs.to_numpy().T
    error = y - x
    positive = x > 0
    return cast(Scores, scores(x, y)) | {
        "r": ratio(np.mean((x - x.mean()) * (y - y.mean())), x.std() * y.std()),
        "nmb": ratio(error.sum(), x.sum()),
        "nme": ratio(abs(error).sum(), x.sum()),
        "cvmae": ratio(abs(error - error.mean()).sum(), x.sum()),
        "mape": ratio(100 * (abs(error[positive]) / x[positive]).sum(), positive.sum()),
        "target_x": ratio(np.copysign(error.std(), y.std() - x.std()), x.std()),
        "target_y": ratio(error.mean(), x.std()),
    }


def precision_and_bias(pairs: pd.DataFrame, lower_limit: float = 0) -> tuple[float, float] | None:
    """The EPA's upper bounds on precision and bias error (Malings eqs. 13 and 15). [%]

    Rows whose reference is under `lower_limit` are left out. None if under three remain.
    """
    x, y = pairs.to_numpy().T
    kept = (x >= lower_limit) & (x > 0)
    percent = 100 * (y[kept] - x[kept]) / x[kept]
    n = len(percent)
    if n < 3:
        return None
    precision = percent.std(ddof=1) * np.sqrt((n - 1) / stats.chi2.ppf(0.1, n - 1))
    bias = abs(percent).mean() + stats.t.ppf(0.95, n - 1) * stats.sem(abs(percent))
    return float(precision), float(bias)


@dataclass(frozen=True)
class Orthogonal:
    """The orthogonal regression of the estimate on the reference, as in the Equivalence Guide.

    Attributes
    ----------
    scatter : float
        RSS / (n - 2), from vertical residuals.
    """

    slope: float
    intercept: float
    slope_error: float
    intercept_error: float
    scatter: float

    @classmethod
    def of(cls, pairs: pd.DataFrame) -> Self | None:
        """None if there are under three rows, or the two do not vary together at all."""
        x, y = pairs.to_numpy().T
        if len(x) < 3 or not (np.ptp(x) and np.ptp(y)):
            return None
        (sxx, sxy), (_, syy) = np.cov(x, y)
        if sxy == 0:
            return None
        slope = (syy - sxx + np.hypot(syy - sxx, 2 * sxy)) / (2 * sxy)
        intercept = y.mean() - slope * x.mean()
        scatter = ((y - intercept - slope * x) ** 2).sum() / (len(x) - 2)
        # The Guide's standard errors are those of ordinary least squares.
        plain = stats.linregress(x, y)
        return cls(slope, intercept, plain.stderr, plain.intercept_stderr, scatter)

    def uncertainty(self, level: float | np.ndarray) -> np.ndarray:
        """The expanded (95%) uncertainty at this concentration, as a share of it. [%]"""
        random = np.maximum(self.scatter - (REFERENCE_UNCERTAINTY * level) ** 2, 0)
        return 200 * np.sqrt(random + (self.intercept + (self.slope - 1) * level) ** 2) / level


def wins(errors: Mapping[str, pd.Series], paired: bool) -> dict[str, list[str]]:
    """Sahu's win table: for each name, the others whose absolute errors are larger.

    The test is one-sided at 0.05: Wilcoxon's for errors on the same rows, else Mann-Whitney's.
    """
    test = stats.wilcoxon if paired else stats.mannwhitneyu

    def beats(own: pd.Series, other: pd.Series) -> bool:
        if own is other or (paired and np.allclose(own, other)):
            return False
        return test(own, other, alternative="less", method="asymptotic").pvalue < SIGNIFICANCE

    sizes = {name: np.abs(error) for name, error in errors.items()}
    return {name: [o for o in sizes if beats(sizes[name], sizes[o])] for name in sizes}

"""Confidence intervals for scores whose errors are correlated within a site and within a day.

The jackknife leaves out one site at a time, and then one run of days at a time. The two variances
are added, each with Student's t for its own number of clusters, so few of either widen the result.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import stdtrit

CONFIDENCE = 0.95
FEWEST_CLUSTERS = 3
# An episode outlasts a day, so a long record is cut into at least this many runs of up to a week.
FEWEST_RUNS = 10
LONGEST_RUN_DAYS = 7
# Keeps two flawless maps level, and one flawless map's ratio finite.
FLOOR = 1e-12


class Confidence(NamedTuple):
    """A figure and its 95% confidence interval. The ends are NaN if the data cannot give them."""

    value: float
    low: float = np.nan
    high: float = np.nan


def rmse_ratio(
    errors: ArrayLike, others: ArrayLike, sites: ArrayLike, days: ArrayLike
) -> Confidence:
    """The RMSE of `errors` over that of `others`, which are at the same sites and times."""
    squares = np.column_stack([errors, others]) ** 2 + FLOOR
    logs = _jackknife(lambda sums: np.log(sums[..., 0] / sums[..., 1]) / 2, squares, sites, days)
    return Confidence(*np.exp(logs).tolist())


def share(marked: np.ndarray, sites: ArrayLike, days: ArrayLike) -> Confidence:
    """The share of rows that are `marked`."""
    counts = np.column_stack([marked, np.ones(len(marked))])
    found = _jackknife(lambda sums: sums[..., 0] / sums[..., 1], counts, sites, days)
    # All or none leaves the jackknife no spread, which is not certainty.
    return (
        Confidence(*np.clip(found, 0, 1).tolist())
        if 0 < found.value < 1
        else Confidence(found.value)
    )


def _jackknife(
    statistic: Callable[[np.ndarray], np.ndarray],
    terms: np.ndarray,
    sites: ArrayLike,
    days: ArrayLike,
) -> Confidence:
    """With too few days to compare, the interval speaks for those days alone."""
    value = float(statistic(terms.sum(axis=0)))
    if len(np.unique(sites)) < FEWEST_CLUSTERS:
        return Confidence(value)
    squared_margin = 0.0
    for clusters in np.asarray(sites), _runs(days):
        sums = pd.DataFrame(terms).groupby(clusters).sum().to_numpy()
        if (count := len(sums)) >= FEWEST_CLUSTERS:
            without = statistic(np.maximum(sums.sum(axis=0) - sums, FLOOR))
            variance = (count - 1) * np.mean((without - value) ** 2)
            squared_margin += stdtrit(count - 1, (1 + CONFIDENCE) / 2) ** 2 * variance
    return Confidence(value, value - squared_margin**0.5, value + squared_margin**0.5)


def _runs(days: ArrayLike) -> np.ndarray:
    distinct, order = np.unique(days, return_inverse=True)
    return order // np.clip(len(distinct) // FEWEST_RUNS, 1, LONGEST_RUN_DAYS)

"""90% intervals, sized by the errors that a model made on rows later than its training.

As for a regression's prediction interval, they are wider after few independent observations and
far from the centre of training. They also grow with time, as a drifting sensor's error does.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.covariance import ledoit_wolf

from geocal.colocation.estimators.base import spread

COVERAGE = 0.9
# Errors are compared as square roots, since they grow with the concentration and reach further
# up than down. This share of the mean concentration is added first, since clean air has some too.
OFFSET = 0.4
# The most that unseen conditions widen an interval. Beyond that, distance says little of error.
MOST_WIDENING = 2.0
# Drift is a random walk, which adds this share of the variance in each length of the co-location.
DRIFT = 0.25
Bounds = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True, eq=False)
class Interval:
    """The estimate's square root, plus and minus a multiple of `width`.

    Attributes
    ----------
    width : float
        Half the interval on that scale, in familiar conditions during the co-location.
    floor, offset : float
        The least concentration, and what is added to its excess over that before the root.
    centre, whitening : ndarray
        Turn a row of features into one whose squared length is 1 for an average training row.
    zero_error : float
        What is added, in quadrature, for a device whose zero is not known.
    """

    width: float
    floor: float
    offset: float
    centre: np.ndarray
    whitening: np.ndarray
    zero_error: float = 0.0

    @classmethod
    def of(
        cls,
        reference: np.ndarray,
        estimate: np.ndarray,
        days: float,
        features: np.ndarray,
        zero_error: float = 0.0,
    ) -> Self:
        """From held-out rows that add up to so many `days`, and the `features` of training.

        Errors come in spells, so a day counts as one observation for Student's t.
        """
        floor, offset = min(float(reference.min()), 0), OFFSET * float(abs(reference).mean())
        errors = abs(_root(estimate, floor, offset) - _root(reference, floor, offset))
        tail = (1 + COVERAGE) / 2
        few_days = stats.t.ppf(tail, max(days - 1, 1)) / stats.norm.ppf(tail)
        width = float(np.quantile(errors, COVERAGE) * few_days)
        return cls(width, floor, offset, features.mean(axis=0), _whitening(features), zero_error)

    def bounds(self, estimate: np.ndarray, features: np.ndarray, age: np.ndarray) -> Bounds:
        """The lower and upper ends, `age` lengths of the co-location away from it."""
        distance = (((features - self.centre) @ self.whitening) ** 2).sum(axis=1)
        novelty = np.clip(np.nan_to_num(distance, nan=MOST_WIDENING), 1, MOST_WIDENING)
        half = self.width * np.sqrt(novelty**2 + DRIFT * age)
        middle = _root(estimate, self.floor, self.offset)
        lower, upper = (
            np.maximum(np.maximum(end, 0) ** 2 - self.offset, 0) + self.floor
            for end in (middle - half, middle + half)
        )
        return np.minimum(lower, estimate), np.maximum(upper, estimate)


@dataclass(frozen=True)
class FixedInterval:
    """That of a model file of format 1: half the width is `constant` + `share` × the estimate."""

    constant: float
    share: float
    zero_error: float = 0.0

    def bounds(self, estimate: np.ndarray, features: np.ndarray, age: np.ndarray) -> Bounds:
        half = self.constant + self.share * np.maximum(estimate, 0)
        return estimate - half, estimate + half


def ages(times: pd.DatetimeIndex, start: str, end: str) -> np.ndarray:
    """How far each time lies outside a period, in lengths of it. 0 if it is not known."""
    first, last = pd.Timestamp(start), pd.Timestamp(end)
    place = np.nan_to_num(((times - first) / (last - first)).to_numpy())
    return abs(place - np.clip(place, 0, 1))


def _root(values: np.ndarray, floor: float, offset: float) -> np.ndarray:
    return np.sqrt(np.maximum(values - floor, 0) + offset)


def _whitening(features: np.ndarray) -> np.ndarray:
    """For Mahalanobis distance, which also sees usual values in an unusual combination."""
    scale = spread(features)
    standard = (features - features.mean(axis=0)) / scale
    variances, axes = np.linalg.eigh(ledoit_wolf(standard)[0])
    whitening = axes / np.sqrt(np.maximum(variances, 1e-8))
    usual = ((standard @ whitening) ** 2).sum(axis=1).mean()
    return whitening / scale[:, None] / np.sqrt(usual or 1)

"""90% intervals, sized by the errors that a model made on rows later than its training.

As for a regression's prediction interval, they are wider after few independent observations and
far from the centre of training. They also grow with time, as a drifting sensor's error does.
"""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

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
    zero_error, gain_error : float
        What is added, in quadrature, for an unknown device: an amount, and a share of the estimate.
    widths : dict
        The `width` of each device that erred more than the batch did.
    """

    width: float
    floor: float
    offset: float
    centre: np.ndarray
    whitening: np.ndarray
    zero_error: float = 0.0
    gain_error: float = 0.0
    widths: dict[str, float] = field(default_factory=dict)

    def bounds(
        self, estimate: np.ndarray, features: np.ndarray, age: np.ndarray, devices: pd.Index
    ) -> Bounds:
        """The lower and upper ends, `age` lengths of the co-location away from it."""
        distance = (((features - self.centre) @ self.whitening) ** 2).sum(axis=1)
        novelty = np.clip(np.nan_to_num(distance, nan=MOST_WIDENING), 1, MOST_WIDENING)
        width = devices.map(self.widths).fillna(self.width).to_numpy(float)
        half = width * np.sqrt(novelty**2 + DRIFT * age)
        middle = root_scale(estimate, self.floor, self.offset)
        ends = np.maximum([middle - half, middle + half], 0)
        lower, upper = np.maximum(ends**2 - self.offset, 0) + self.floor
        return np.minimum(lower, estimate), np.maximum(upper, estimate)


@dataclass(frozen=True)
class FixedInterval:
    """That of a model file of format 1: half the width is `constant` + `share` × the estimate."""

    constant: float
    share: float
    zero_error: float = 0.0
    gain_error: float = 0.0

    def bounds(self, estimate: np.ndarray, *_: np.ndarray) -> Bounds:
        half = self.constant + self.share * np.maximum(estimate, 0)
        return estimate - half, estimate + half


def root_scale(values: np.ndarray, floor: float, offset: float) -> np.ndarray:
    """The scale of errors, which grow with the concentration and reach further up than down."""
    return np.sqrt(np.maximum(values - floor, 0) + offset)

"""What earlier hours teach this one's fit."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from geocal.memory import align, capped, fading

# How many hours of independent evidence the whole window is worth.
WORTH_HOURS = 4
# A station starts as if it had been as predictable as the rest for this many hours.
STATION_BENEFIT_HOURS = 6
# The interval looks back far enough to see about this many errors, and no farther.
ERRORS_FOR_A_QUANTILE = 60


@dataclass(frozen=True)
class Lesson:
    """What one hour, fitted with no memory, teaches later ones. All is on the root scale.

    Attributes
    ----------
    likelihoods : numpy.ndarray
        Of each covariance.
    evidence : numpy.ndarray
        On the slopes.
    errors : numpy.ndarray
        Leave-one-out, per candidate (the spatial one at each bandwidth) and station.
    squared_errors : numpy.ndarray
        Their mean square per candidate, relative to the hour's level.
    keys, stations : numpy.ndarray
        Which stations took part; and each one's relative squared error, value and pool.
    """

    likelihoods: np.ndarray
    evidence: np.ndarray
    errors: np.ndarray
    squared_errors: np.ndarray
    keys: np.ndarray
    stations: np.ndarray


class Past:
    """The window's lessons, each with its age in hours, newest first, for the stations in `keys`.

    Sums are zero when there are no lessons.

    Attributes
    ----------
    hours : float
        How many hours there are, after fading.
    evidence, likelihoods, squared_errors : numpy.ndarray
        Faded sums of those parts of the lessons.
    noisiness : numpy.ndarray
        How hard each station has been to predict from the others; 1 is as usual.
    last_hour : numpy.ndarray
        Each station's value and pool one hour ago, or NaN.
    """

    def __init__(self, aged: Sequence[tuple[float, Lesson]], keys: np.ndarray) -> None:
        self._ages = ages = np.array([age for age, _ in aged])
        self._lessons = lessons = [lesson for _, lesson in aged]
        weights = fading(ages)
        self.hours = float(weights.sum())
        self.evidence = self._sum("evidence", capped(weights, WORTH_HOURS))
        self.likelihoods = self._sum("likelihoods", capped(weights, WORTH_HOURS))
        self.squared_errors = self._sum("squared_errors", weights)

        aligned = align(keys, [(lesson.keys, lesson.stations) for lesson in lessons], 3)
        seen = weights @ np.isfinite(aligned[0]) + STATION_BENEFIT_HOURS
        self.noisiness = (weights @ np.nan_to_num(aligned[0]) + STATION_BENEFIT_HOURS) / seen
        follows = len(ages) and ages[0] == 1
        self.last_hour = aligned[1:, 0] if follows else np.full((2, len(keys)), np.nan)

    def recent_errors(self, own: Lesson) -> tuple[np.ndarray, np.ndarray]:
        """This and recent hours' errors side by side, and their weights."""
        half_life_hours = np.clip(ERRORS_FOR_A_QUANTILE / len(own.keys), 1, 24)
        weights = fading(np.append(0, self._ages), half_life_hours)
        weights = weights[weights > 0.01]
        errors = [lesson.errors for lesson in (own, *self._lessons)[: len(weights)]]
        return np.hstack(errors), np.repeat(weights, [hour.shape[1] for hour in errors])

    def _sum(self, name: str, weights: np.ndarray) -> np.ndarray:
        return np.array([getattr(lesson, name) for lesson in self._lessons]).T.dot(weights).T

"""The scale on which errors are even, and 90% intervals from errors at hidden stations."""

from dataclasses import dataclass, replace

import numpy as np

from geocal.mapping.folds import folds
from geocal.mapping.method import Estimate
from geocal.mapping.points import Points
from geocal.pollutants import Pollutant

COVERAGE = 0.9
NORMAL_QUANTILE = 1.645


@dataclass(frozen=True)
class Transform:
    """Errors grow roughly as the root of the level, so fits are made on √(value + offset).

    Attributes
    ----------
    offset : float
        Keeps the noise of instruments in clean air from being magnified. Every other scale
        follows from it. [µg/m³]
    clean_air : float
        Air up to about this many offsets can read zero.

    >>> Transform().inverse(Transform().root(np.array([-3.0, 20])))
    array([ 0., 20.])
    """

    offset: float = 5
    clean_air: float = 1.2

    @property
    def usual_error(self) -> float:
        """A typical held-out error on the root scale, for networks with no record: 5 at 20."""
        return float(np.sqrt(self.offset / 20))

    def scaled(self, pollutant: Pollutant) -> "Transform":
        return replace(self, offset=self.offset * pollutant.scale)

    def clean_level(self, times: float) -> float:
        """The `log` of so many times the top of clean air."""
        return float(np.log(self.offset * (1 + times * self.clean_air)))

    def root(self, value: np.ndarray) -> np.ndarray:
        return np.sqrt(np.maximum(value, 0) + self.offset)

    def inverse(self, root: np.ndarray) -> np.ndarray:
        """Concentrations, never negative."""
        return np.maximum(root, np.sqrt(self.offset)) ** 2 - np.sqrt(self.offset) ** 2

    def log(self, value: np.ndarray) -> np.ndarray:
        """The scale on which instruments are compared: a difference is close to a ratio."""
        return np.log(np.maximum(value, 0) + self.offset)

    def interval(self, root: np.ndarray, half_width: np.ndarray | float) -> dict[str, np.ndarray]:
        """The roots of `mean`, `low` and `high`. A mean below zero is raised to zero first."""
        root = np.maximum(root, np.sqrt(self.offset))
        return {"mean": root, "low": root - half_width, "high": root + half_width}


@dataclass(frozen=True)
class ErrorQuantile:
    """Half an interval's width, as a weighted quantile of the sizes of past errors.

    Attributes
    ----------
    margin : float
        Errors at the stations that chose the model, read at their exact positions, run this
        factor below errors in the cells of other places.
    small_network_margin : float
        Added for one station, and less for more: a few say little about a new site.
    prior_errors : float
        How many errors of the usual size a record starts with.
    doubling_hours : float
        The age at which a calibration's error variance has doubled. [h]
    """

    margin: float = 1.06
    small_network_margin: float = 0.7
    prior_errors: float = 2
    doubling_hours: float = 2

    def half_width(
        self, errors: np.ndarray, usual: float, stations: int, weights: np.ndarray | None = None
    ) -> float:
        prior = NORMAL_QUANTILE * usual
        if not len(errors):
            return 2 * prior
        order = np.argsort(abs(errors))
        weights = np.ones(len(errors)) if weights is None else weights[order]
        reached = np.cumsum(weights)
        quantile = np.interp(COVERAGE * reached[-1], reached - weights / 2, abs(errors[order]))
        squares = reached[-1] * quantile**2 + self.prior_errors * prior**2
        blended = np.sqrt(squares / (reached[-1] + self.prior_errors))
        return float(blended * (self.margin + self.small_network_margin / stations**1.5))

    def ageing(self, age_hours: float) -> float:
        """The factor by which an older calibration's interval is wider."""
        return float(np.sqrt(1 + age_hours / self.doubling_hours))


def add_intervals(
    estimate: Estimate, held_out: Estimate, stations: Points, age_hours: float, pollutant: Pollutant
) -> tuple[Estimate, Estimate]:
    """Give a map and its held-out estimates intervals from the hour's held-out errors.

    This serves methods that have none of their own. A station's uses the other folds' errors.
    """
    transform, quantile = Transform().scaled(pollutant), ErrorQuantile()
    errors = transform.root(held_out.mean) - transform.root(stations["value"])

    def half_width(shown: np.ndarray) -> float:
        known = errors[shown & np.isfinite(errors)]
        return quantile.half_width(known, transform.usual_error, int(shown.sum()))

    def bounded(found: Estimate, width: np.ndarray | float) -> Estimate:
        ends = transform.interval(transform.root(found.mean), width)
        return found._replace(
            low=transform.inverse(ends["low"]), high=transform.inverse(ends["high"])
        )

    widths = np.full(stations.size, np.nan)
    for hidden in (fold.hides(stations["key"]) for fold in folds(stations["key"])):
        widths[hidden] = half_width(~hidden)
    width = half_width(np.ones(stations.size, dtype=bool)) * quantile.ageing(age_hours)
    return bounded(estimate, width), bounded(held_out, widths)

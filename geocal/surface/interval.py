"""The 90% interval, from errors at stations that were left out.

Errors grow with the level, roughly as its square root. On the root scale they are even, so
fits and intervals are made there.
"""

import numpy as np

COVERAGE = 0.9
# Keeps the root scale from magnifying the noise of monitors in clean air. [µg/m³]
ROOT_OFFSET = 5
# A typical held-out error on the root scale (about 5 µg/m³ at 20), for networks with no record.
USUAL_ERROR = 0.5
# Errors at the stations that chose the model, read at their exact positions, run a little
# smaller than errors in the cells of other places.
MARGIN = 1.06


def to_root(value: np.ndarray) -> np.ndarray:
    """Concentrations on the root scale."""
    return np.sqrt(np.maximum(value, 0) + ROOT_OFFSET)


def from_root(root: np.ndarray) -> np.ndarray:
    """Concentrations, never negative.

    >>> from_root(to_root(np.array([-3.0, 20])))
    array([ 0., 20.])
    """
    return np.maximum(root, np.sqrt(ROOT_OFFSET)) ** 2 - np.sqrt(ROOT_OFFSET) ** 2


def with_interval(root: np.ndarray, width: np.ndarray | float, age_hours: float = 0) -> np.ndarray:
    """The estimate and its interval's two ends as concentrations, from the root scale.

    A calibration that is `age_hours` older than the readings gives a wider interval.
    """
    # An estimate below zero is reported as zero, and its interval starts from there.
    root, width = to_root(from_root(root)), width * np.sqrt(1 + age_hours / 2)
    return from_root(np.array([root, root - width, root + width]))


def half_width(errors: np.ndarray, stations: int, weights: np.ndarray | None = None) -> float:
    """Half the interval's width on the root scale: a weighted quantile of past errors' sizes.

    However long their record, a few stations say little about a new site, so the interval is
    wider in small networks. A short record leans on `USUAL_ERROR`.
    """
    prior = 1.645 * USUAL_ERROR
    weights = np.ones(len(errors)) if weights is None else weights
    if not len(errors):
        return 2 * prior
    order = np.argsort(abs(errors))
    reached = np.cumsum(weights[order])
    quantile = np.interp(COVERAGE * reached[-1], reached - weights[order] / 2, abs(errors[order]))
    blended = np.sqrt((reached[-1] * quantile**2 + 2 * prior**2) / (reached[-1] + 2))
    return float(blended * (MARGIN + 0.7 / stations**1.5))

"""90% intervals, sized by the errors that a model made on rows later than its training."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

COVERAGE = 0.9
# What follows a co-location differs from it more than its parts differ from each other. Without
# this allowance, intervals on real campaigns covered 84%.
ALLOWANCE = 1.25


@dataclass(frozen=True)
class Interval:
    """Half the width is `constant` + `share` × the estimate, in the reference's unit.

    Attributes
    ----------
    zero_error : float
        What is added, in quadrature, for a device whose zero is not known.
    """

    constant: float
    share: float
    zero_error: float = 0.0

    @classmethod
    def of(cls, trials: Sequence[tuple[np.ndarray, np.ndarray]], zero_error: float = 0.0) -> Self:
        """From the reference and the estimate in each trial forward in time.

        Errors come in spells, so trials differ far more than chance would have them. The
        interval is sized by the worst trial.
        """
        reference, estimate = map(np.concatenate, zip(*trials, strict=True))
        error, level = abs(estimate - reference), np.maximum(estimate, 0)
        # Error is taken to be half constant and half in proportion at the mean level.
        typical = max(level.mean(), abs(reference).mean(), 1e-12)
        relative = np.split(error / (typical + level), np.cumsum([len(x) for x, _ in trials])[:-1])
        share = ALLOWANCE * max(_upper_quantile(trial) for trial in relative)
        return cls(float(share * typical), share, zero_error)

    def half_width(self, estimate: np.ndarray, unknown_zero: np.ndarray) -> np.ndarray:
        own = self.constant + self.share * np.maximum(estimate, 0)
        return np.hypot(own, self.zero_error * unknown_zero)


def _upper_quantile(errors: np.ndarray) -> float:
    """The split-conformal quantile, which allows for how few the errors are."""
    return float(np.quantile(errors, min(COVERAGE * (1 + 1 / len(errors)), 1), method="higher"))

"""A fitted estimator, with the steps that lead from a device's columns to it.

Every `inputs` here is indexed by device and time, and may be in any order.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from geocal.colocation.estimators import Regressor

# The quantile of a signal that stands for clean air, and the readings that it takes to find it.
CLEAN_AIR = 0.05
FEWEST_READINGS = 24


class InputTerm(NamedTuple):
    """An input, or one input less another, such as a working electrode less its auxiliary."""

    column: str
    minus: str | None = None


@dataclass(frozen=True)
class Features:
    """The terms, then for each half-life each term's departure from its own running mean.

    A running mean uses only the same device's rows up to the present one, so a first row, like
    one with no time, has departed by nothing. Values outside a term's `believable` range stay out
    of it, so that one spike does not echo for hours.
    """

    terms: Sequence[InputTerm]
    half_lives_s: Sequence[int] = ()
    believable: Sequence[Sequence[float]] = ()

    @property
    def columns(self) -> list[str]:
        """The inputs that are needed."""
        return list(dict.fromkeys(name for term in self.terms for name in term if name))

    def matrix(self, inputs: pd.DataFrame) -> np.ndarray:
        """One row for each of `inputs`."""
        values = [inputs[a] - inputs[b] if b else inputs[a] for a, b in self.terms]
        present = np.column_stack(values)
        if not self.half_lives_s:
            return present
        low, high = np.transpose(self.believable)
        believed = pd.DataFrame(present).where((low <= present) & (present <= high))
        dated = inputs.index.to_frame(index=False).dropna().sort_values("time", kind="stable")
        by_device = believed.loc[dated.index].groupby(dated["device"])
        parts = [present]
        for seconds in self.half_lives_s:
            running = by_device.ewm(halflife=f"{seconds}s", times=dated["time"]).mean()
            parts.append(np.nan_to_num(present - running.droplevel(0).reindex(believed.index)))
        return np.hstack(parts)


@dataclass(frozen=True, eq=False)
class Levelling:
    """How each device of a batch reads: signal = offset + gain × the typical device's signal.

    Attributes
    ----------
    signals, weather : list of str
        The inputs that are levelled, and those that their baselines follow.
    offsets, gains : dict
        For each device that was co-located, one number for each signal. Files of formats 1 and 2
        have no gains.
    slopes : ndarray or None
        The typical device's change in each signal (columns) with the weather (rows).
    baseline : ndarray or None
        Its signals in clean air, with the weather's part taken out. None if other devices are
        better left as they are.
    """

    signals: list[str]
    weather: list[str]
    offsets: dict[str, np.ndarray] = field(default_factory=dict)
    slopes: np.ndarray | None = None
    baseline: np.ndarray | None = None
    gains: dict[str, np.ndarray] = field(default_factory=dict)

    def apply(self, inputs: pd.DataFrame) -> pd.DataFrame:
        """`inputs` as the typical device would have read them.

        A device that never stood with the others is levelled by its own cleanest air, which
        assumes that this is as clean as the co-location's.
        """
        level = inputs[self.signals].to_numpy(copy=True)
        weather = inputs[self.weather].to_numpy()
        for device, rows in inputs.groupby(level="device").indices.items():
            if device in self.offsets:
                level[rows] = (level[rows] - self.offsets[device]) / self.gains.get(device, 1)
            elif self.baseline is not None:
                rest = pd.DataFrame(level[rows] - weather[rows] @ self.slopes)
                offset = rest.quantile(CLEAN_AIR) - self.baseline
                level[rows] -= np.where(rest.count() >= FEWEST_READINGS, offset, 0)
        levelled = inputs.copy()
        levelled[self.signals] = level
        return levelled


@dataclass(frozen=True, eq=False)
class Calibrator:
    """Turns inputs into concentrations."""

    features: Features
    estimator: Regressor
    levelling: Levelling | None = None

    def levelled(self, inputs: pd.DataFrame) -> pd.DataFrame:
        return self.levelling.apply(inputs) if self.levelling else inputs

    def matrix(self, inputs: pd.DataFrame) -> np.ndarray:
        """The features of every row."""
        return self.features.matrix(self.levelled(inputs))

    def predict(self, matrix: np.ndarray) -> np.ndarray:
        """Concentrations for rows of features, or NaN where inputs are missing."""
        known = np.isfinite(matrix)
        usable = known.any(axis=1) if self.estimator.allows_missing else known.all(axis=1)
        estimates = np.full(len(matrix), np.nan)
        if usable.any():
            estimates[usable] = self.estimator.predict(matrix[usable])
        return estimates

    def at(self, inputs: pd.DataFrame, rows: np.ndarray) -> np.ndarray:
        """Concentrations at these positions. The other rows serve as their past."""
        return self.predict(self.matrix(inputs)[rows])

    def for_strangers(self) -> Self:
        """As it treats the devices that it does not know."""
        return replace(self, levelling=self.levelling and replace(self.levelling, offsets={}))

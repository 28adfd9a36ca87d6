"""Devices of one make read different values in the same air. A shared model must level them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from geocal.colocation.estimators.parametric import least_squares

CLEAN_AIR = 0.05  # The quantile of a signal that stands for clean air.
FEWEST_READINGS = 24


@dataclass(frozen=True, eq=False)
class Zeros:
    """How far each device's signals lie from those of the typical device.

    Attributes
    ----------
    signals, weather : list of str
        The inputs that are levelled, and those that their baselines follow.
    offsets : dict
        For each device that stood with the others, its offset in each signal.
    slopes : ndarray
        The typical device's change in each signal (columns) with the weather (rows).
    baseline : ndarray or None
        Its signals in clean air, with the weather's part taken out. None if other devices are
        better left as they are.
    """

    signals: list[str]
    weather: list[str]
    offsets: dict[str, np.ndarray]
    slopes: np.ndarray
    baseline: np.ndarray | None

    @classmethod
    def of(cls, inputs: pd.DataFrame, devices: np.ndarray, signals: list[str]) -> Self:
        """Learn from complete rows of devices that stand together. No reference is needed."""
        weather = [name for name in inputs if name not in signals]
        offsets = pd.DataFrame(0.0, index=pd.unique(devices), columns=signals)
        # Levelling changes the median where a device is absent, so it is repeated.
        for _ in range(3):
            level = inputs[signals] - offsets.loc[devices].to_numpy()
            offsets += (
                (level - level.groupby(level=0).transform("median")).groupby(devices).median()
            )
        typical = inputs.assign(**dict(level.items())).groupby(level=0).median()
        slopes = least_squares(typical[weather].to_numpy(), typical[signals].to_numpy())[1:]
        rest = typical[signals].to_numpy() - typical[weather].to_numpy() @ slopes
        known = dict(zip(offsets.index, offsets.to_numpy(), strict=True))
        return cls(signals, weather, known, slopes, np.quantile(rest, CLEAN_AIR, axis=0))

    def unknown(self, devices: np.ndarray) -> np.ndarray:
        return ~pd.Index(devices).isin(self.offsets)

    def levelled(self, inputs: pd.DataFrame, devices: np.ndarray) -> pd.DataFrame:
        """`inputs` as the typical device would have read them.

        A device that never stood with the others is levelled by its own cleanest air, which
        assumes that this is as clean as the co-location's. That takes at least 24 readings.
        """
        signals = inputs[self.signals].to_numpy()
        offsets = pd.DataFrame(0.0, index=pd.unique(devices), columns=range(len(self.signals)))
        if self.baseline is not None:
            weather = inputs[self.weather].to_numpy() @ self.slopes
            rest = pd.DataFrame(signals - weather).groupby(devices)
            enough = rest.count() >= FEWEST_READINGS
            offsets = (rest.quantile(CLEAN_AIR) - self.baseline).where(enough, 0)
        for device in offsets.index.intersection(list(self.offsets)):
            offsets.loc[device] = self.offsets[device]
        level = signals - offsets.loc[devices].to_numpy()
        return inputs.assign(**dict(zip(self.signals, level.T, strict=True)))

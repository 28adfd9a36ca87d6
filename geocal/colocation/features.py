"""From a sensor's columns to the matrix that an estimator sees."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

# Cells take minutes to follow the air and hours to get over a change in humidity.
HALF_LIVES_S = (300, 1800, 7200, 28_800)
# Readings this many half-lives old carry under 2% of a running mean's weight.
HALF_LIVES_BACK = 6


class Term(NamedTuple):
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

    terms: tuple[Term, ...]
    half_lives_s: tuple[int, ...] = ()
    believable: tuple[tuple[float, float], ...] = ()

    @property
    def columns(self) -> list[str]:
        """The inputs that are needed."""
        return list(dict.fromkeys(name for term in self.terms for name in term if name))

    @property
    def lookback(self) -> pd.Timedelta:
        return pd.Timedelta(seconds=HALF_LIVES_BACK * max(self.half_lives_s, default=0))

    def matrix(self, inputs: pd.DataFrame, devices: np.ndarray) -> np.ndarray:
        """One row for each of `inputs`, which is indexed by time."""
        values = [inputs[a] - inputs[b] if b else inputs[a] for a, b in self.terms]
        present = np.column_stack(values)
        departures = np.zeros((len(self.half_lives_s), *present.shape))
        dated = np.argsort(inputs.index.to_numpy(), kind="stable")[: inputs.index.notna().sum()]
        if len(dated) and self.half_lives_s:
            low, high = np.array(self.believable or [(-np.inf, np.inf)]).T
            believed = np.where((present >= low) & (present <= high), present, np.nan)
            by_device = pd.DataFrame(believed[dated]).groupby(devices[dated])
            for departure, seconds in zip(departures, self.half_lives_s, strict=True):
                running = by_device.ewm(halflife=f"{seconds}s", times=inputs.index[dated]).mean()
                departure[dated] = present[dated] - running.droplevel(0).sort_index()
            departures[np.isnan(departures) & np.isfinite(present)] = 0
        return np.hstack([present, *departures])


def half_lives_for(step: pd.Timedelta) -> tuple[int, ...]:
    """The memories that rows this far apart can resolve. Daily means have none."""
    return tuple(seconds for seconds in HALF_LIVES_S if 3 * seconds > step.total_seconds())


def mixes_devices(times: pd.DatetimeIndex, devices: np.ndarray) -> bool:
    """Whether so many times repeat within a device that it must really be several."""
    return pd.DataFrame({"time": times, "device": devices}).duplicated().mean() > 0.2

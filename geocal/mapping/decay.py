"""Looking back: following instruments from hour to hour, and exponential decay."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike


class InstrumentValues:
    """Some named numbers for each of one hour's instruments, packed to be lined up quickly."""

    def __init__(self, keys: np.ndarray, **values: ArrayLike) -> None:
        self.keys, self.names = keys, tuple(values)
        self.values = np.array(list(values.values()), dtype=np.float32)


def decay(ages: ArrayLike, half_life_hours: float) -> np.ndarray:
    """The weight of hours of these ages."""
    return 0.5 ** (np.asarray(ages) / half_life_hours)


def align(keys: np.ndarray, hours: Sequence[InstrumentValues]) -> Mapping[str, np.ndarray]:
    """Each name's values shaped (hours, keys), with NaN where an instrument did not report."""
    reported = [hour.keys for hour in hours]
    columns = pc.index_in(np.concatenate(reported), pa.array(keys)).fill_null(len(keys)).to_numpy()
    rows = np.arange(len(hours)).repeat(list(map(len, reported)))
    # The last column takes other instruments, and the last value stands for no report.
    places = np.full((len(hours), len(keys) + 1), len(rows))
    places[rows, columns] = np.arange(len(rows))
    missing = np.full((len(hours[0].names), 1), np.nan, dtype=np.float32)
    values = np.concatenate([*(hour.values for hour in hours), missing], axis=1)
    return dict(zip(hours[0].names, values.take(places[:, :-1], axis=1), strict=True))


def latest(values: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Each instrument's newest value `among` some of its hours, or NaN."""
    if not len(values):
        return np.full(values.shape[1], np.nan)
    found = values[among.argmax(axis=0), np.arange(values.shape[1])]
    return np.where(among.any(axis=0), found, np.nan)

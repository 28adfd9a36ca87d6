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
    reported, names = [hour.keys for hour in hours], hours[0].names
    columns, size = _find(np.concatenate(reported), keys), len(hours) * len(keys)
    places = (len(keys) * np.arange(len(hours))).repeat(list(map(len, reported)))
    places += columns
    # A last place takes the values of other instruments.
    places[columns < 0] = size
    aligned = np.full((len(names), size + 1), np.nan, dtype=np.float32)
    for row, values in zip(aligned, np.concatenate([h.values for h in hours], axis=1), strict=True):
        row[places] = values
    return dict(zip(names, aligned[:, :-1].reshape(len(names), len(hours), len(keys)), strict=True))


def _find(wanted: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """The place of each among the keys, or -1."""
    # A hash table does not repay its making for a town's keys.
    if not 0 < len(keys) < 100:
        return pc.index_in(wanted, pa.array(keys)).fill_null(-1).to_numpy()
    order = keys.argsort(kind="stable")
    places = order.take(keys[order].searchsorted(wanted), mode="clip")
    return np.where(keys[places] == wanted, places, -1)


def latest(values: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Each instrument's newest value `among` some of its hours, or NaN."""
    if not len(values):
        return np.full(values.shape[1], np.nan)
    found = values[among.argmax(axis=0), np.arange(values.shape[1])]
    return np.where(among.any(axis=0), found, np.nan)

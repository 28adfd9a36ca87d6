"""Looking back: following instruments from hour to hour, and exponential decay."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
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
    names = hours[0].names
    aligned = np.full((len(names), len(hours), len(keys)), np.nan, dtype=np.float32)
    columns = pd.Index(keys).get_indexer(np.concatenate([hour.keys for hour in hours]))
    rows = np.repeat(np.arange(len(hours)), [len(hour.keys) for hour in hours])
    found = np.flatnonzero(columns >= 0)
    cells = rows[found] * len(keys) + columns[found]
    values = np.concatenate([hour.values for hour in hours], axis=1)
    for field, flat in zip(values, aligned.reshape(len(names), -1), strict=True):
        flat[cells] = field[found]
    return dict(zip(names, aligned, strict=True))


def latest(values: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Each instrument's newest value `among` some of its hours, or NaN."""
    if not len(values):
        return np.full(values.shape[1], np.nan)
    found = values[among.argmax(axis=0), np.arange(values.shape[1])]
    return np.where(among.any(axis=0), found, np.nan)


def median_over_hours(values: np.ndarray) -> np.ndarray:
    """Each column's median, passing over NaN. Many times faster than `numpy.nanmedian`."""
    ordered, count = np.sort(values, axis=0), np.isfinite(values).sum(axis=0)
    middle = np.take_along_axis(ordered, np.array([(count - 1) // 2, count // 2]), axis=0)
    return middle.mean(axis=0)

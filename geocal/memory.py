"""How an hour looks back: following instruments from hour to hour, and letting the past fade."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from geocal.columns import Columns

HALF_LIFE_HOURS = 24


def instrument_keys(table: Columns) -> np.ndarray:
    """A 64-bit number per row, from its id; and from its source where sources share an id.

    Folds are drawn from these numbers, which therefore must not change when a file is renamed.
    """
    keys = pd.util.hash_array(table["id"], categorize=False)
    if "source" in table and (shared := pd.Index(keys).duplicated(keep=False)).any():
        keys[shared] ^= pd.util.hash_array(table["source"][shared])
    return keys


def fading(ages: np.ndarray, half_life_hours: float = HALF_LIFE_HOURS) -> np.ndarray:
    """The weight of hours of these ages."""
    return 0.5 ** (ages / half_life_hours)


def capped(weights: np.ndarray, most_hours: float) -> np.ndarray:
    """Weights scaled to sum to at most `most_hours`.

    The same sites err the same way hour after hour, so three days are worth a few hours of
    independent evidence, not 72.
    """
    return weights * (most_hours / max(weights.sum(), most_hours))


def align(
    keys: np.ndarray, earlier: Sequence[tuple[np.ndarray, np.ndarray]], fields: int
) -> np.ndarray:
    """Line up earlier hours' `(keys, values)` under today's keys.

    Each hour's values are shaped (fields, instruments). The result is shaped
    (fields, hours, len(keys)), with NaN where an instrument did not report.
    """
    aligned = np.full((fields, len(earlier), len(keys)), np.nan, dtype=np.float32)
    if earlier and len(keys):
        columns = pd.Index(keys).get_indexer(np.concatenate([then for then, _ in earlier]))
        hours = np.repeat(np.arange(len(earlier)), [len(then) for then, _ in earlier])
        values = np.concatenate([values for _, values in earlier], axis=1)
        found = np.flatnonzero(columns >= 0)
        cells = hours[found] * len(keys) + columns[found]
        for field, flat in zip(values, aligned.reshape(fields, -1), strict=True):
            flat[cells] = field[found]
    return aligned

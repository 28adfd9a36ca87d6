"""Which stations are hidden together."""

from collections.abc import Iterable
from zlib import crc32

import numpy as np

FOLDS = 5


def fold_of(ids: Iterable[str]) -> np.ndarray:
    """Each station's fold. It depends on the id alone, so it is the same in every hour."""
    return np.array([crc32(name.encode()) % FOLDS for name in ids], dtype=int)

"""Which stations are hidden together."""

from typing import NamedTuple

import numpy as np

FOLDS = 5
# Networks of up to this many stations hide them one at a time.
ONE_AT_A_TIME = 8


class Fold(NamedTuple):
    """A rule on instrument keys, so that a station is hidden in the earlier hours too."""

    modulus: int
    remainder: int

    def hides(self, keys: np.ndarray) -> np.ndarray:
        return keys % np.uint64(self.modulus) == np.uint64(self.remainder)


NONE_HIDDEN = Fold(1, 1)


def folds(keys: np.ndarray) -> list[Fold]:
    """Folds that hide each station once. A lone station cannot be hidden."""
    modulus = FOLDS if len(keys) > ONE_AT_A_TIME else 2**63
    remainders = np.unique(keys % np.uint64(modulus)).tolist()
    return [Fold(modulus, remainder) for remainder in remainders if len(remainders) > 1]

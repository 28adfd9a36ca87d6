"""The neighbours of a grid's cells, which change little from hour to hour.

A wider search is kept, and each hour's neighbours are picked from it. Cells for which that
might differ from a new search get a new one, so the results never depend on earlier hours.
"""

import threading
from collections import deque
from functools import lru_cache

import numpy as np

from geocal.neighbours import KDTree, nearest

# How many more neighbours are kept than are asked for.
SPARE = 10
# The kept search is made again this often. A run of one or two maps makes none.
RENEWAL, FIRST = 24, 3


def nearest_again(points: KDTree, targets: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Exactly as `nearest`, but quicker when the same targets recur with much the same points."""
    # Networks of unlike size, such as the sensors and the stations, are followed apart.
    kind = threading.get_ident(), targets.tobytes(), count, points.n.bit_length()
    return _searches(*kind).nearest(points, targets, count)


class _Searches:
    def __init__(self) -> None:
        self.calls = 0
        self.recent: deque[np.ndarray] = deque(maxlen=RENEWAL)
        self.kept: _Kept | None = None

    def nearest(
        self, points: KDTree, targets: np.ndarray, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        positions = points.data.reshape(points.n, -1)
        if not (self.recent and np.array_equal(positions, self.recent[-1])):
            self.calls += 1
            if self.calls % RENEWAL == FIRST:
                self.kept = _Kept(np.concatenate([*self.recent, positions]), targets, count + SPARE)
            picked = self.kept and self.kept.pick(points, positions, targets, count)
            self.last = picked or nearest(points, targets, count)
            self.recent.append(positions.copy())
        return self.last


class _Kept:
    """The targets' neighbours among all the positions that were lately in use."""

    def __init__(self, positions: np.ndarray, targets: np.ndarray, count: int) -> None:
        self.hashes, first = np.unique(_hashes(positions), return_index=True)
        self.positions = positions[first]
        distance, index = nearest(self.positions, targets, count + 1)
        # Points that are equally far come in an order that depends on the tree.
        self.tied = (distance[:, 1:] == distance[:, :-1]).any(axis=1)
        self.distance, self.index = distance[:, :-1].copy(), index[:, :-1].copy()

    def pick(
        self, points: KDTree, positions: np.ndarray, targets: np.ndarray, count: int
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """None if the points have changed too much for it to be of use."""
        place = self.hashes.searchsorted(_hashes(positions)).clip(max=len(self.hashes) - 1)
        [known] = (self.positions[place] == positions).all(axis=1).nonzero()
        if len(known) < max(0.8 * len(self.positions), count + 1):
            return None
        number = np.full(len(self.positions), -1)
        number[place[known]] = known
        present = (number >= 0).take(self.index)
        reached = present.cumsum(axis=1, dtype=np.min_scalar_type(present.shape[1]))
        doubted = self.tied | (reached[:, -1] < count)
        chosen = present & (reached <= count)
        chosen[doubted] = np.arange(chosen.shape[1]) < count
        distance = self.distance[chosen].reshape(-1, count)
        index = number.take(self.index[chosen]).reshape(-1, count)
        # These are new, or share their position with another.
        if (others := number[place] != np.arange(points.n)).any():
            doubted |= nearest(positions[others], targets)[0][:, 0] <= distance[:, -1]
        if doubted.any():
            distance[doubted], index[doubted] = nearest(points, targets[doubted], count)
        return distance, index


def _hashes(positions: np.ndarray) -> np.ndarray:
    """Positions whose hashes clash by chance only cost time."""
    return (positions * np.sqrt([1, 2e-2, 3e-4])[: positions.shape[1]]).sum(axis=1)


@lru_cache(maxsize=4)
def _searches(*kind: object) -> _Searches:
    return _Searches()

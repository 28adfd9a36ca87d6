"""Kriging whose cost grows in proportion to the stations, for networks too large to solve whole."""

import numpy as np

from geocal.errors import InputError
from geocal.mapping.kriging import Covariance, Kriged, Kriging
from geocal.neighbours import compact_groups, nearest, tree_of

# About twice as many as the world has.
MOST_STATIONS = 40_000
# A network of more than this many stations is split into patches of at most so many.
WHOLE_STATIONS, PATCH_STATIONS = 250, 64
# A patch is solved together with this many of the nearest neighbours of each of its stations.
OVERLAP = 16
# A target blends the patches of this many nearest stations.
BLENDED = 5


def check_station_count(count: int) -> None:
    if count > MOST_STATIONS:
        raise InputError(
            f"There are over {MOST_STATIONS:,} stations, which is the limit. Check that they are "
            "not the sensors, and that their id column names instruments."
        )


def kriging_of(
    xy: np.ndarray, covariance: Covariance, nuggets: np.ndarray | None = None
) -> "Kriging | LocalKriging":
    return (Kriging if len(xy) <= WHOLE_STATIONS else LocalKriging)(xy, covariance, nuggets)


class LocalKriging:
    """As `Kriging`, in overlapping patches that each have their own mean.

    A patch's share of a target falls to zero as its last station leaves the target's nearest few,
    so the surface has no seams.
    """

    def __init__(
        self, xy: np.ndarray, covariance: Covariance, nuggets: np.ndarray | None = None
    ) -> None:
        self.covariance, self._tree = covariance, tree_of(xy)
        nuggets = np.full(len(xy), covariance.nugget) if nuggets is None else nuggets
        neighbours = nearest(self._tree, xy, OVERLAP)[1]
        self._patches: list[tuple[np.ndarray, np.ndarray, Kriging]] = []
        self._patch_of = np.empty(len(xy), dtype=np.int16)
        self.variance, self._diagonal = np.empty((2, len(xy)))
        for number, own in enumerate(compact_groups(xy, PATCH_STATIONS)):
            members = np.concatenate([own, np.setdiff1d(neighbours[own], own)])
            kriging = Kriging(xy[members], covariance, nuggets[members])
            self._patches.append((own, members, kriging))
            self._patch_of[own], self.variance[own] = number, kriging.variance[: len(own)]
            self._diagonal[own] = np.diag(kriging.precision)[: len(own)]

    def weigh(self, values: np.ndarray) -> np.ndarray:
        weighed = np.empty(values.shape)
        for own, members, kriging in self._patches:
            weighed[..., own] = values[..., members] @ kriging.precision[:, : len(own)]
        return weighed

    def leave_one_out(self, values: np.ndarray) -> np.ndarray:
        return self.weigh(values) / self._diagonal

    def predict(
        self, values: np.ndarray, targets: np.ndarray, residual: np.ndarray | None = None
    ) -> Kriged:
        distance, index = nearest(self._tree, targets, BLENDED + 1)
        shares = (distance[:, -1:] - distance[:, :-1] + 1e-6) ** 2
        shares, patch = shares / shares.sum(axis=1, keepdims=True), self._patch_of[index[:, :-1]]
        order = np.argsort(patch, axis=None, kind="stable")
        ends = np.cumsum(np.bincount(patch.ravel(), minlength=len(self._patches)))
        residual = values[0] if residual is None else residual
        total = np.zeros((len(values) + 2, len(targets)))
        for (_, members, kriging), own in zip(self._patches, np.split(order, ends), strict=False):
            if len(own):
                rows, first = np.unique(own // BLENDED, return_index=True)
                found = kriging.predict(values[:, members], targets[rows], residual[members])
                total[:, rows] += np.vstack(found) * np.add.reduceat(shares.flat[own], first)
        return Kriged(total[:-2], total[-2], total[-1])

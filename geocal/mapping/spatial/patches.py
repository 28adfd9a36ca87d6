"""Overlapping patches, which make a Gaussian process cost time in proportion to its readings.

A patch sees the readings inside it one by one, and those around it averaged in blocks that grow
with distance. So neighbouring patches nearly agree, and blending them leaves no seam.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

# A patch holds at most this many readings of its own, and has room for this many blocks besides.
MOST_READINGS, BLOCKS = 128, 64
# A patch extends this share of its core's width beyond each side, and fades out over that margin.
MARGIN = 0.16
# Readings around a patch are averaged by ring and sector. Each ring is this much wider than the
# last. Both are then halved, up to this many times, while the patch stays within its room.
RINGS, RING_GROWTH, SECTORS = 5, 1.8, 12
HALVINGS = 4
# Cores are not split below this width, however many readings they hold. [m]
LEAST_WIDTH_M = 100


@dataclass(frozen=True, eq=False)
class Patch:
    """A rectangle and the readings that it sees.

    Attributes
    ----------
    centre, half_width : numpy.ndarray
        Of its core, shaped (2,). The cores of all patches tile the plane. [m]
    rows : numpy.ndarray
        The readings that it sees: first each block's, then those that stand alone.
    starts : numpy.ndarray
        Where each block or single reading begins in `rows`.
    own : numpy.ndarray
        The last of the `rows`: the single readings that lie in its core, in order.
    """

    centre: np.ndarray
    half_width: np.ndarray
    rows: np.ndarray
    starts: np.ndarray
    own: np.ndarray

    def totals(self, values: np.ndarray) -> np.ndarray:
        """The sum over each block or single reading, from `values` shaped (readings, columns)."""
        return np.add.reduceat(values.take(self.rows, axis=0), self.starts)

    @property
    def reach(self) -> np.ndarray:
        """Half its width, margins included. [m]"""
        return self.half_width * (1 + 2 * MARGIN)

    def share(self, xy: np.ndarray) -> np.ndarray:
        """Its say at places within its reach: 1 well inside its core, and 0 at its edge."""
        depth = np.minimum((self.reach - abs(xy - self.centre)) / (4 * MARGIN * self.half_width), 1)
        across, up = (depth**2 * (3 - 2 * depth)).T
        return across * up


class Patches:
    """A square around some readings, halved until no patch holds more than `most` of them.

    Parameters
    ----------
    xy : numpy.ndarray
        The readings' positions, shaped (readings, 2). [m]
    """

    def __init__(self, xy: np.ndarray, most: int = MOST_READINGS) -> None:
        self._axes, self._most = np.ascontiguousarray(xy.T), most
        self.all: list[Patch] = []
        lowest, highest = xy.min(axis=0), xy.max(axis=0)
        self._centre = (lowest + highest) / 2
        # Twice as wide as the readings, so that patches far from them are large.
        self._half_width = np.full(2, max((highest - lowest).max(), LEAST_WIDTH_M))
        everything = np.arange(len(xy))
        self._divide(self._centre, self._half_width, everything, everything)

    def shares(self, xy: np.ndarray) -> Iterator[tuple[Patch, np.ndarray, np.ndarray]]:
        """Each patch that covers some of the targets, with those targets and its say at each."""
        limit = self._half_width * (1 - 2 * MARGIN)
        xy = xy.clip(self._centre - limit, self._centre + limit)
        order = xy[:, 1].argsort(kind="stable")
        x, y = xy[order].T.copy()
        for patch in self.all:
            (west, south), (east, north) = patch.centre - patch.reach, patch.centre + patch.reach
            strip = slice(y.searchsorted(south, "right"), y.searchsorted(north))
            rows = order[strip][(x[strip] > west) & (x[strip] < east)]
            if len(rows):
                yield patch, rows, patch.share(xy.take(rows, axis=0))

    def _divide(
        self, centre: np.ndarray, half_width: np.ndarray, seen: np.ndarray, own: np.ndarray
    ) -> None:
        reach = half_width * (1 + 2 * MARGIN)
        east, north = ((self._axes[k].take(seen) - centre[k]) / reach[k] for k in (0, 1))
        # 1 at the patch's edge.
        distance = np.maximum(abs(east), abs(north))
        near = np.flatnonzero(distance < RING_GROWTH**RINGS)
        seen, distance = seen[near], distance[near]
        inside = distance <= 1
        if np.count_nonzero(inside) > self._most and 2 * half_width.max() > LEAST_WIDTH_M:
            axis = int(half_width.argmax())
            step = np.where(np.arange(2) == axis, half_width / 2, 0)
            lower = self._axes[axis].take(own) < centre[axis]
            self._divide(centre - step, half_width - step, seen, own[lower])
            self._divide(centre + step, half_width - step, seen, own[~lower])
            return

        inside &= inside.cumsum() <= self._most
        alone, around = seen[inside], ~inside
        is_own = np.isin(alone, own, assume_unique=True, kind="table")
        alone = np.concatenate([alone[~is_own], alone[is_own]])
        bearing = np.arctan2(north[near[around]], east[near[around]])
        block = _blocks(distance[around], bearing, self._most + BLOCKS - len(alone))
        order = block.argsort(kind="stable")
        rows = np.concatenate([seen[around][order], alone])
        starts = np.flatnonzero(np.diff(block[order], prepend=-1))
        starts = np.concatenate([starts, np.arange(len(block), len(rows))])
        self.all.append(Patch(centre, half_width, rows, starts, rows[len(rows) - is_own.sum() :]))


def _blocks(distance: np.ndarray, bearing: np.ndarray, room: int) -> np.ndarray:
    """The block of each reading around a patch, in the finest division that has `room`."""
    finest = SECTORS << HALVINGS
    ring = np.log(np.maximum(distance, 1)) * (2**HALVINGS / np.log(RING_GROWTH))
    sector = (bearing + np.pi) * (finest / (2 * np.pi))
    ring, sector = ring.astype(np.int16), sector.astype(np.int16) % finest
    block = (ring >> HALVINGS) * finest + (sector >> HALVINGS)
    for shift in reversed(range(HALVINGS)):
        finer = (ring >> shift) * finest + (sector >> shift)
        if np.count_nonzero(np.bincount(finer)) > room:
            break
        block = finer
    return block

"""Faults that show when a sensor is compared with those around it, within one hour."""

import numpy as np

from geocal.columns import Columns
from geocal.neighbours import nearest, nearest_others

NEIGHBOURS = 10
# With fewer neighbours than this, nobody can be outvoted.
QUORUM = 3
# Added before taking logarithms, so that noise in clean air is not a large ratio. [µg/m³]
LEVEL_OFFSET = 5
# A sensor that reads zero is dead when a third of its neighbours read more than this. [µg/m³]
CLEAN_AIR = 6
# In robust standard deviations of the level, which are never taken to be below LEAST_SCATTER.
OUTLIER_LIMIT = 4.5
LEAST_SCATTER = 0.15
# Sensors within about this distance of each other share one vote. [m]
CROWDING_M = 1500
# Beyond this distance from its neighbours, a sensor may differ because its air does. [m]
SAME_AIR_M = 1500
MAD_TO_SD = 1.4826


def level(value: np.ndarray) -> np.ndarray:
    """The scale on which instruments are compared: a difference is close to a ratio."""
    return np.log(np.maximum(value, 0) + LEVEL_OFFSET)


def row_medians(values: np.ndarray) -> np.ndarray:
    """Several times faster than numpy's median for short rows."""
    ordered, count = np.sort(values, axis=1), values.shape[1]
    return (ordered[:, (count - 1) // 2] + ordered[:, count // 2]) / 2


def duplicates(sensors: Columns) -> np.ndarray:
    """Rows that repeat an earlier row's position and every one of its measurements."""
    names = "x", "y", "value", "rh", "temperature"
    readings = np.nan_to_num([sensors.numbers(name) for name in names], nan=-1e9)
    order = np.lexsort(readings)
    repeated = np.zeros(sensors.size, dtype=bool)
    repeated[order[1:]] = (np.diff(readings[:, order]) == 0).all(axis=0)
    return repeated


def dead(xy: np.ndarray, value: np.ndarray) -> np.ndarray:
    """Zeros in air that the neighbours say is not clean."""
    found = value <= 0
    if found.any():
        around = value[nearest(xy, xy[found], NEIGHBOURS + 1)[1]]
        found[found] = (around > CLEAN_AIR).mean(axis=1) > 1 / 3
    return found


class Neighbourhood:
    """One hour's working sensors, each beside its nearest others.

    Attributes
    ----------
    typical : numpy.ndarray
        The median level of each sensor's neighbours.
    departure : numpy.ndarray
        The sensor's level less that of its neighbours, the closest counting most. NaN in a
        network too small to tell.
    same_air : numpy.ndarray
        0 to 1: how much of a lasting departure to blame on the sensor, not on its place.
    share : numpy.ndarray
        0 to 1: the sensor's part of its cluster's vote.
    """

    def __init__(self, xy: np.ndarray, value: np.ndarray) -> None:
        self._distance, self._index = nearest_others(xy, NEIGHBOURS)
        self._level = level(value)
        self.share = 1 / (1 + np.exp(-((self._distance / CROWDING_M) ** 2)).sum(axis=1))
        self._can_judge = self._index.shape[1] >= QUORUM
        self.typical = self.departure = np.full(len(xy), np.nan)
        self.same_air = np.zeros(len(xy))
        if self._can_judge:
            around = self._level[self._index]
            self.typical = row_medians(around)
            tamed = np.clip(around - self.typical[:, None], -0.4, 0.4)
            closeness = 1 / (self._distance**2 + 500**2)
            expected = self.typical + (closeness * tamed).sum(axis=1) / closeness.sum(axis=1)
            self.departure = self._level - expected
            self._spacing = self._distance[:, :QUORUM].mean(axis=1)
            self.same_air = 1 / (1 + (self._spacing / SAME_AIR_M) ** 2)

    def surprise(self, bias: np.ndarray | float = 0) -> np.ndarray:
        """How far each level, less its known `bias`, is from its neighbours'. Above 1 is a fault.

        A departure that close neighbours share is a plume, and no surprise.
        """
        if not self._can_judge:
            return np.zeros(len(self._level))
        levels = self._level - bias
        around = levels[self._index]
        typical = row_medians(around)
        own, theirs = levels - typical, around - typical[:, None]
        local, regional = row_medians(abs(theirs)), np.median(abs(own))
        scatter = np.maximum(MAD_TO_SD * np.sqrt((local**2 + regional**2) / 2), LEAST_SCATTER)
        remoteness = 1 + self._spacing / (self._spacing + 30_000)
        surprise = abs(own) / (OUTLIER_LIMIT * scatter * remoteness)

        return np.where(self._in_plume(own, theirs), np.minimum(surprise, 0.5), surprise)

    def _in_plume(self, own: np.ndarray, theirs: np.ndarray) -> np.ndarray:
        """High readings that neighbours confirm. Low ones get no such excuse: batches age together.

        A core sensor is one that two of its three nearest agree with. A plume takes in those
        that agree with a core, and close pairs that read alike.
        """
        # A copy of a faulty reading at the same spot is no witness.
        agrees = (self._distance > 0) & (theirs > np.minimum(own / 2, own - 0.2)[:, None])
        core = agrees[:, :3].sum(axis=1) >= 2
        rim = (agrees & core[self._index])[:, :6].any(axis=1)
        pair = agrees[:, 0] & (abs(theirs[:, 0] - own) < 0.25) & (self._distance[:, 0] < SAME_AIR_M)
        return (own > 0) & (core | rim | pair)

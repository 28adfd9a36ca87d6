"""The buddy check: each sensor against those around it, within one hour."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from geocal.mapping.points import Points
from geocal.neighbours import nearest, nearest_others

MAD_TO_SD = 1.4826


class Buddies(NamedTuple):
    """One hour's working sensors, each beside its nearest others.

    Attributes
    ----------
    level : numpy.ndarray
        The logarithm of each reading.
    distance_m, index : numpy.ndarray
        Its buddies, nearest first, shaped (sensors, buddies).
    typical : numpy.ndarray
        Their median level.
    departure : numpy.ndarray
        Its level less theirs, the closest counting most. NaN in a network too small to tell.
    same_air : numpy.ndarray
        0 to 1: how much of a lasting departure to blame on the sensor, not on its place.
    declustering : numpy.ndarray
        0 to 1: its part of the one weight that a cluster shares.
    """

    level: np.ndarray
    distance_m: np.ndarray
    index: np.ndarray  # type: ignore[assignment]
    typical: np.ndarray
    departure: np.ndarray
    same_air: np.ndarray
    declustering: np.ndarray


@dataclass(frozen=True)
class BuddyCheck:
    """Levels are logarithms of concentration.

    Attributes
    ----------
    buddies, quorum : int
        How many neighbours a sensor is compared with, and the fewest that can outvote it.
    threshold : float
        The robust z-score beyond which it is an outlier.
    least_scatter : float
        The neighbours' standard deviation is never taken to be below this.
    relaxation_m : float
        At this spacing the threshold is 1.5 times as wide. [m]
    winsor_limit : float
        A neighbour counts as at most this far from their median.
    softening_m : float
        Neighbours closer than about this count alike. [m]
    clean_air : float
        A zero is dead when a third of its neighbours read more than this. [µg/m³]
    cluster_m, same_air_m : float
        Sensors within about these distances share one weight, and the same air. [m]
    alike : float
        Levels that differ by less than about this confirm each other.
    """

    buddies: int = 10
    quorum: int = 3
    threshold: float = 4.5
    least_scatter: float = 0.15
    relaxation_m: float = 30_000
    winsor_limit: float = 0.4
    softening_m: float = 500
    clean_air: float = 6
    cluster_m: float = 1500
    same_air_m: float = 1500
    alike: float = 0.25

    def find_dead(self, xy: np.ndarray, value: np.ndarray) -> np.ndarray:
        """Zeros in air that the neighbours say is not clean."""
        found = value <= 0
        if found.any():
            around = value[nearest(xy, xy[found], self.buddies + 1)[1]]
            found[found] = (around > self.clean_air).mean(axis=1) > 1 / 3
        return found

    def compare(self, xy: np.ndarray, level: np.ndarray) -> Buddies:
        distance, index = nearest_others(xy, self.buddies)
        declustering = 1 / (1 + np.exp(-((distance / self.cluster_m) ** 2)).sum(axis=1))
        if index.shape[1] < self.quorum:
            unknown = np.full(len(xy), np.nan)
            return Buddies(level, distance, index, unknown, unknown, 0 * level, declustering)
        typical = row_medians(level[index])
        tamed = np.clip(level[index] - typical[:, None], -self.winsor_limit, self.winsor_limit)
        closeness = 1 / (distance**2 + self.softening_m**2)
        departure = level - (typical + (closeness * tamed).sum(axis=1) / closeness.sum(axis=1))
        same_air = 1 / (1 + (distance[:, : self.quorum].mean(axis=1) / self.same_air_m) ** 2)
        return Buddies(level, distance, index, typical, departure, same_air, declustering)

    def scores(self, buddies: Buddies, bias: np.ndarray) -> np.ndarray:
        """Each robust z-score, after its known `bias`, over the threshold. Above 1 is a fault."""
        if buddies.index.shape[1] < self.quorum:
            return np.zeros(len(bias))
        level = buddies.level - bias
        around = level[buddies.index]
        typical = row_medians(around)
        own, theirs = level - typical, around - typical[:, None]
        local, regional = row_medians(abs(theirs)), np.median(abs(own))
        scatter = np.maximum(MAD_TO_SD * np.sqrt((local**2 + regional**2) / 2), self.least_scatter)
        spacing = buddies.distance_m[:, : self.quorum].mean(axis=1)
        threshold = self.threshold * (1 + spacing / (spacing + self.relaxation_m))
        score = abs(own) / scatter / threshold
        return np.where(self._in_plume(buddies, own, theirs), np.minimum(score, 0.5), score)

    def _in_plume(self, buddies: Buddies, own: np.ndarray, theirs: np.ndarray) -> np.ndarray:
        """High readings that neighbours confirm. Low ones get no such excuse: batches age together.

        A core sensor is one that two of its three nearest agree with. A plume takes in those
        that agree with a core, and close pairs that read alike.
        """
        # A copy of a faulty reading at the same spot confirms nothing.
        least = np.minimum(own / 2, own - 0.8 * self.alike)
        agrees = (buddies.distance_m > 0) & (theirs > least[:, None])
        core = agrees[:, :3].sum(axis=1) >= 2
        rim = (agrees & core[buddies.index])[:, :6].any(axis=1)
        close = buddies.distance_m[:, 0] < self.same_air_m
        pair = agrees[:, 0] & close & (abs(theirs[:, 0] - own) < self.alike)
        return (own > 0) & (core | rim | pair)


def row_medians(values: np.ndarray) -> np.ndarray:
    """Several times faster than numpy's median for short rows."""
    ordered, count = np.sort(values, axis=1), values.shape[1]
    return (ordered[:, (count - 1) // 2] + ordered[:, count // 2]) / 2


def find_duplicates(sensors: Points) -> np.ndarray:
    """Rows that repeat an earlier row's position and every one of its measurements."""
    names = "x", "y", "value", "rh", "temperature"
    readings = np.nan_to_num([sensors.numbers(name) for name in names], nan=-1e9)
    order = np.lexsort(readings)
    repeated = np.zeros(sensors.size, dtype=bool)
    repeated[order[1:]] = (np.diff(readings[:, order]) == 0).all(axis=0)
    return repeated

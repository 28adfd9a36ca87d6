"""The buddy check: each sensor against those around it, within one hour."""

from dataclasses import dataclass

import numpy as np

from geocal.flags import Flag
from geocal.mapping.intervals import Transform
from geocal.mapping.medians import median
from geocal.mapping.points import Points
from geocal.neighbours import nearest, nearest_others

MAD_TO_SD = 1.4826
LEAST_COVERAGE = 0.05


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
    site_m : float
        Sensors closer together than this are one witness. [m]
    cluster_m : float
        Sensors within about this distance share one weight, and can confirm each other. [m]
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
    site_m: float = 100
    cluster_m: float = 1500
    alike: float = 0.25

    def screen(self, sensors: Points, transform: Transform, trend: np.ndarray) -> Points:
        """The sensors, each compared with those of its type, with their flags and these columns.

        `typical` is the median level of its buddies, and `departure` its own less theirs. `weight`
        is its say in a pool. A `seconded` sensor is high, as a neighbour is too; one that is
        `local` is high, and only its own place confirms it. `clearance_m` is how far away the
        nearest sensor is that contradicts a high one. `trend` is the part of each level that is
        expected.
        """
        found = Points(
            {name: np.full(sensors.size, np.nan) for name in ("typical", "departure", "score")},
            weight=np.zeros(sensors.size),
            clearance_m=np.zeros(sensors.size),
            seconded=np.zeros(sensors.size, dtype=bool),
            local=np.zeros(sensors.size, dtype=bool),
        )
        value, usable = sensors.numbers("value"), sensors.usable
        repeated, dead = np.zeros((2, sensors.size), dtype=bool)
        repeated[usable] = find_duplicates(sensors.rows(usable))
        for rows in sensors.rows_by_type(usable & ~repeated).values():
            position, level = sensors.position[rows], transform.log(value[rows])
            if (zeros := value[rows] <= 0).any():
                dead[rows[zeros]], around = self._judge_zeros(position, level, zeros, transform)
            alive = ~dead[rows]
            found.fill(rows[alive], self._compare(position[alive], (level - trend[rows])[alive]))
            found["typical"][rows] += trend[rows]
            if zeros.any():
                found["typical"][rows[zeros]] = around
        score = np.fmax(found.pop("score"), 0)
        coverage = np.fmax(sensors.numbers("coverage"), LEAST_COVERAGE)
        found["weight"] = np.fmax(found["weight"], 0.1) * np.sqrt(coverage) / (1 + score**2)
        outlier = (score > 1) & ~found["local"]
        faults = {Flag.DUPLICATE: repeated, Flag.DEAD: dead, Flag.OUTLIER: outlier}
        return sensors.assign(**found).suspected(faults)

    def _judge_zeros(
        self, position: np.ndarray, level: np.ndarray, zeros: np.ndarray, transform: Transform
    ) -> tuple[np.ndarray, np.ndarray]:
        """Which zeros are dead, and the level of the nearest sensors that read something.

        Sensors often fail together, so zeros do not vouch for each other in air that is far
        from clean.
        """
        if zeros.all():
            return ~zeros, np.full(len(zeros), np.nan)
        near = level[nearest(position, position[zeros], self.buddies + 1)[1]]
        reading = level[~zeros][nearest(position[~zeros], position[zeros], self.buddies)[1]]
        around = median(reading)
        outvoted = (near > transform.clean_level(1)).mean(axis=1) > 1 / 3
        return outvoted | (around > transform.clean_level(2)), around

    def _compare(self, position: np.ndarray, level: np.ndarray) -> dict[str, np.ndarray]:
        distance, index = nearest_others(position, self.buddies)
        declustering = 1 / (1 + np.exp(-((distance / self.cluster_m) ** 2)).sum(axis=1))
        if index.shape[1] < self.quorum:
            return {"weight": declustering}
        typical = median(level[index])
        own, theirs = level - typical, level[index] - typical[:, None]
        tamed = np.clip(theirs, -self.winsor_limit, self.winsor_limit)
        closeness = 1 / (distance**2 + self.softening_m**2)
        local, regional = median(abs(theirs)), median(abs(own))
        scatter = np.maximum(MAD_TO_SD * np.sqrt((local**2 + regional**2) / 2), self.least_scatter)
        spacing = distance[:, : self.quorum].mean(axis=1)
        threshold = self.threshold * (1 + spacing / (spacing + self.relaxation_m))
        score = abs(own) / scatter / threshold

        # Low readings get no such excuse: batches age together. Nor does a copy of a reading.
        agrees = (theirs > np.minimum(own / 2, own - 0.8 * self.alike)[:, None]) & (own > 0)[
            :, None
        ]
        elsewhere = agrees & (distance > self.site_m)
        core = elsewhere[:, :3].sum(axis=1) >= 2
        in_plume = core | (elsewhere & core[index])[:, :6].any(axis=1)
        beside = (distance > 0) & (distance < self.cluster_m)
        confirmed = (agrees & beside & (abs(theirs - own[:, None]) < 2 * self.alike)).any(axis=1)
        return {
            "weight": declustering,
            "typical": typical,
            "departure": own - (closeness * tamed).sum(axis=1) / closeness.sum(axis=1),
            "score": np.where(in_plume, np.minimum(score, 0.5), score),
            "seconded": (in_plume | confirmed | elsewhere[:, :3].any(axis=1)) & (own > self.alike),
            "local": confirmed & ~in_plume & (score > 1),
            "clearance_m": np.where(agrees, np.inf, distance).min(axis=1),
        }


def find_duplicates(sensors: Points) -> np.ndarray:
    """Rows that repeat an earlier row's position and every one of its measurements."""
    names = "x", "y", "value", "rh", "temperature"
    x, repeated = np.sort(sensors["x"]), np.zeros(sensors.size, dtype=bool)
    if len(twice := x[1:][x[1:] == x[:-1]]):
        shared = np.flatnonzero(np.isin(sensors["x"], twice))
        readings = np.nan_to_num([sensors.numbers(name)[shared] for name in names], nan=-1e9)
        order = np.lexsort(readings)
        repeated[shared[order[1:]]] = (np.diff(readings[:, order]) == 0).all(axis=0)
    return repeated

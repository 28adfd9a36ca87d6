"""Screening and weighting the sensors, and their weighted mean around any place."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from geocal.flags import Flag
from geocal.mapping.humidity import trusted_rh
from geocal.mapping.intervals import Transform
from geocal.mapping.points import Points
from geocal.mapping.qc.buddy import Buddies, BuddyCheck, find_duplicates

# For each covariate: the most that it counts as differing from the median, and its unit.
COVARIATE_SCALES = {"rh": (25, 100), "temperature": (10, 40)}
LEAST_COVERAGE = 0.05


@dataclass(frozen=True)
class Comparison:
    """One hour's sensors beside their buddies of one type, with the plainest faults flagged."""

    sensors: Points
    groups: list[tuple[np.ndarray, Buddies]]

    @classmethod
    def of(cls, sensors: Points, check: BuddyCheck, transform: Transform) -> Self:
        xy, value, usable = sensors.xy, sensors.numbers("value"), sensors.usable
        repeated, dead = np.zeros((2, sensors.size), dtype=bool)
        repeated[usable] = find_duplicates(sensors.rows(usable))
        groups = []
        for rows in sensors.rows_by_type(usable & ~repeated).values():
            dead[rows] = check.find_dead(xy[rows], value[rows])
            rows = rows[~dead[rows]]
            groups.append((rows, check.compare(xy[rows], transform.log(value[rows]))))
        return cls(sensors.flagged({Flag.DUPLICATE: repeated, Flag.DEAD: dead}), groups)

    def column(self, name: str, unknown: float = np.nan) -> np.ndarray:
        """A field of `Buddies` for every sensor."""
        values = np.full(self.sensors.size, unknown, dtype=float)
        for rows, buddies in self.groups:
            values[rows] = getattr(buddies, name)
        return values

    def weigh(
        self, check: BuddyCheck, bias: np.ndarray, trust: np.ndarray, stuck: np.ndarray
    ) -> Points:
        """The sensors with their `flag`, `gain`, `trust` and `weight`."""
        score = np.zeros(self.sensors.size)
        for rows, buddies in self.groups:
            score[rows] = check.scores(buddies, bias[rows])
        coverage = np.fmax(self.sensors.numbers("coverage"), LEAST_COVERAGE)
        weight = self.column("declustering", 0) * trust * np.sqrt(coverage) / (1 + score**2)
        flagged = self.sensors.flagged({Flag.STUCK: stuck, Flag.OUTLIER: score > 1})
        return flagged.assign(gain=np.exp(bias), trust=trust, weight=weight)


def drift_terms(
    sensors: Points, covariates: Sequence[str], transform: Transform
) -> dict[str, np.ndarray]:
    """Each reading's root with its gain taken out; then that times each covariate's excess."""
    offset = transform.offset
    root = transform.root((sensors.numbers("value") + offset) / sensors["gain"] - offset)
    terms = {"root": root}
    for name, (most, unit) in COVARIATE_SCALES.items():
        if name == "rh" or name in covariates:
            values = trusted_rh(sensors.numbers(name)) if name == "rh" else sensors.numbers(name)
            known = np.isfinite(values)
            excess = np.where(known, values - (np.median(values[known]) if known.any() else 0), 0)
            terms[name] = root * np.clip(excess, -most, most) / unit
    return terms

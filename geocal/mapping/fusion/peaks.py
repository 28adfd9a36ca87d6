"""Readings that only their own place confirms, and so reach no farther than their evidence."""

from dataclasses import dataclass

import numpy as np

from geocal.mapping.intervals import Transform
from geocal.mapping.points import Points
from geocal.neighbours import nearest


@dataclass(frozen=True)
class LocalPeaks:
    """How such readings enter the map. They take no part in the regional fit.

    Attributes
    ----------
    clearance_share : float
        A reading reaches this share of the way to the nearest instrument that does not see it.
    sensor_radius_m, station_radius_m : tuple of float
        The least and the most that it reaches. [m]
    doubt_radii : float
        The interval allows for it this many times as far.
    margin : float
        And for this much more than it reads, on the root scale.
    notable : float
        The public is told of one that is this many offsets from its surroundings.
    """

    clearance_share: float = 0.6
    sensor_radius_m: tuple[float, float] = (500, 2300)
    station_radius_m: tuple[float, float] = (2300, 8000)
    doubt_radii: float = 1.6
    margin: float = 0.15
    notable: float = 10

    @property
    def reach_m(self) -> float:
        """Beyond this no peak has an effect."""
        return 2 * self.doubt_radii * self.station_radius_m[1]

    def of(self, table: Points, root: np.ndarray, radius_m: tuple[float, float]) -> Points:
        """Peaks at some instruments. One that is flagged only widens the interval."""
        radius = np.clip(self.clearance_share * table["clearance_m"], *radius_m)
        read = {name: table[name] for name in ("x", "y", "value", "typical")}
        return Points(read, root=root, radius_m=radius, believed=table.usable)

    def count_notable(self, peaks: Points, transform: Transform) -> int:
        excess = np.exp(transform.log(peaks["value"])) - np.exp(peaks["typical"])
        return int(np.sum(~(abs(excess) < self.notable * transform.offset)))

    def apply(self, peaks: Points, targets: Points, ends: dict[str, np.ndarray]) -> None:
        """Change `mean`, `low` and `high`, on the root scale. The interval covers both stories."""
        distance, index = nearest(peaks.tree, targets.xy, 4)
        near = np.flatnonzero(distance[:, 0] < self.reach_m)
        index, regional = index[near], ends["mean"][near, None]
        radii, root = distance[near] / peaks["radius_m"][index], peaks["root"][index]
        step = np.exp(-np.minimum(radii**6, 50)) * peaks["believed"][index] * (root - regional)
        ends["mean"][near] += step.max(axis=1).clip(0) + step.min(axis=1).clip(max=0)
        doubt = np.exp(-np.minimum((radii / self.doubt_radii) ** 4, 50))
        for end, pick, margin in ("low", np.min, -self.margin), ("high", np.max, self.margin):
            own = ends[end][near, None]
            other = own + doubt * ((1 + margin) * root - own)
            ends[end][near] = pick(np.column_stack([own, other, ends["mean"][near]]), axis=1)

"""Regulatory stations fail too, and some speak only for their own street."""

import re
from dataclasses import dataclass

import numpy as np

from geocal.flags import Flag
from geocal.mapping.intervals import Transform
from geocal.mapping.points import Points
from geocal.mapping.qc.buddy import MAD_TO_SD
from geocal.neighbours import nearest, nearest_others

# Agencies' words for a roadside or industrial site.
LOCAL_SITE = re.compile(
    r"traffic|road|kerb|curb|street|industr|source|verkeer|straat|verkehr|trafic|tr[aá]fico"
    r"|komunikac|przemys|交通|工業|工业|自排",
    re.IGNORECASE,
)


def is_local_site(stations: Points) -> np.ndarray:
    """Which stations are known to be roadside or industrial."""
    kinds = stations.get("site_type", [None] * stations.size)
    return np.array([bool(LOCAL_SITE.search(str(kind))) for kind in kinds], dtype=bool)


@dataclass(frozen=True)
class StationCheck:
    """Each station against the sensors around it and the nearest other stations.

    Attributes
    ----------
    least_factor, small_network_factor : float
        The least factor by which a faulty station differs: in a network large enough to learn
        how stations usually differ from sensors, and in one of under `small_network` stations.
    threshold : float
        The robust z-score that it must also pass.
    relaxation_m : float
        With sensors this far away the limit is 1.5 times as wide. [m]
    collocated_m : float
        A sensor this close that agrees clears the station. [m]
    """

    least_factor: float = 2.5
    small_network_factor: float = 3
    small_network: int = 8
    threshold: float = 5
    relaxation_m: float = 10_000
    collocated_m: float = 2000

    def add_collocated(self, stations: Points, sensors: Points) -> Points:
        """Add `collocated`: the reading of a sensor beside the station, even an outlier's.

        A local source can reach just one station and one sensor; each then seems to be at fault.
        """
        heard = sensors.usable | (sensors["flag"] == Flag.OUTLIER.value)
        collocated, placed = np.full(stations.size, np.nan), stations.usable
        if heard.any():
            distance, index = nearest(sensors.xy[heard], stations.xy[placed])
            beside = sensors["value"][heard][index[:, 0]]
            collocated[placed] = np.where(distance[:, 0] < self.collocated_m, beside, np.nan)
        return stations.assign(collocated=collocated)

    def find_faulty(self, stations: Points, transform: Transform) -> np.ndarray:
        """Of stations with `value`, `pooled`, `spacing_m` and `collocated`, those at fault."""
        own = transform.log(stations["value"])
        ratio = own - transform.log(stations["pooled"])
        # Two stations cannot outvote each other, so the sensors decide between them.
        usual = np.median(ratio) if len(ratio) > 2 else ratio[np.argmin(abs(ratio))]
        departure = ratio - usual
        if stations.size < self.small_network:
            limit = np.log(self.small_network_factor)
        else:
            scatter = MAD_TO_SD * np.median(abs(departure))
            limit = max(np.log(self.least_factor), self.threshold * scatter)
        limits = limit * (1 + stations["spacing_m"] / (stations["spacing_m"] + self.relaxation_m))
        cleared = abs(own - transform.log(stations["collocated"]) - usual) < limit
        faulty = (abs(departure) > limits) & ~cleared
        if faulty.any():
            others = own[nearest_others(stations.xy, 3)[1]]
            apart = (own[:, None] - others) * np.sign(departure)[:, None]
            faulty &= (apart > 0.75 * limits[:, None]).all(axis=1)
        return faulty & ~faulty.all()

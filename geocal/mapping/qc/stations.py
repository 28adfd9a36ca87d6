"""Regulatory stations fail too, and some speak only for their own surroundings."""

import re
from dataclasses import dataclass

import numpy as np

from geocal.flags import Flag
from geocal.mapping.intervals import Transform
from geocal.mapping.medians import median
from geocal.mapping.points import Points
from geocal.mapping.qc.buddy import MAD_TO_SD
from geocal.neighbours import nearest, nearest_others

# Agencies' words for a roadside or industrial site, and for denying that.
LOCAL_SITE = re.compile(
    r"traffic|(?<!b)road|kerb|curb|street|industr|source|verkeer|straat|verkehr|trafic|tr[aá]fico"
    r"|komunikac|przemys|交通|工業|工业|自排",
    re.IGNORECASE,
)
DENIED = re.compile(r"(\b(non?|not|off|niet|nicht|nie|sans|sin)[\s_-]+|\bnon|非)\w+", re.IGNORECASE)


def is_local_site(stations: Points) -> np.ndarray:
    """Which stations are known to be roadside or industrial."""
    if "site_type" not in stations:
        return np.zeros(stations.size, dtype=bool)
    kinds = stations["site_type"].tolist()
    local = {kind: bool(LOCAL_SITE.search(DENIED.sub("", str(kind)))) for kind in set(kinds)}
    return np.array([local[kind] for kind in kinds], dtype=bool)


@dataclass(frozen=True)
class StationCheck:
    """Each station against what the sensors, its own past and the other stations suggest.

    Attributes
    ----------
    least_factor, small_network_factor : float
        The least factor by which an outlier differs: in a network large enough to learn how
        stations usually differ from sensors, and in one of under `small_network` stations.
    threshold : float
        The robust z-score that it must also pass.
    own_factor : float
        A station's past excuses at most this factor of its difference from the others.
    collocated_m : float
        A sensor this close can confirm or contradict a station. [m]
    remote_m : float
        A station this far from every other instrument speaks for its region. [m]
    error_code, error_code_spread : float
        Common monitors report a fault as a value near this. [µg/m³]
    """

    least_factor: float = 2.5
    small_network_factor: float = 3
    small_network: int = 8
    threshold: float = 4
    own_factor: float = 2
    collocated_m: float = 2000
    remote_m: float = 25_000
    error_code: float = 985
    error_code_spread: float = 15

    def add_collocated(self, stations: Points, sensors: Points) -> Points:
        """Add `collocated`: the reading of a sensor beside the station, even an outlier's.

        A local source can reach just one station and one sensor; each then seems to be at fault.
        """
        heard = sensors.usable | (sensors["flag"] == Flag.OUTLIER.value)
        collocated, placed = np.full(stations.size, np.nan), stations.usable
        if heard.any():
            distance, index = nearest(sensors.position[heard], stations.position[placed])
            beside = sensors["value"][heard][index[:, 0]]
            collocated[placed] = np.where(distance[:, 0] < self.collocated_m, beside, np.nan)
        return stations.assign(collocated=collocated)

    def screen(self, stations: Points, transform: Transform) -> Points:
        """Flag the faulty stations, and mark as `local` those that see air of their own.

        They have `typical`, the level of the sensors around them, `nearest_m` and `collocated`;
        and perhaps what `HistoryCheck` adds. `clearance_m` is the distance to any other instrument.
        """
        value, own = stations["value"], transform.log(stations["value"])
        usual, last = stations.numbers("usual"), stations.numbers("last")
        remembered = np.isfinite(usual + stations["typical"])
        centre = median(usual[remembered]) if remembered.any() else 0
        excused = np.log(self.own_factor)
        usual = centre + np.where(np.isnan(usual), 0, (usual - centre).clip(-excused, excused))
        expected = np.where(np.isnan(stations["typical"]), last, stations["typical"] + usual)
        if np.isnan(expected).any():
            reading = own[value > 0]
            expected[np.isnan(expected)] = median(reading) if len(reading) else 0

        # One monitor's noise can reach zero in fairly clean air, but not that of several.
        zeros = value <= 0
        not_clean = transform.clean_level(1 + 1.5 / max(zeros.sum(), 1))
        dead = zeros & (expected > not_clean) & ~(last < transform.clean_level(1))
        if dead.sum() > max(1, zeros.sum() / 2):
            dead = zeros
        coded = abs(value - self.error_code) < self.error_code_spread
        coded &= own - expected > np.log(self.least_factor)
        stations = stations.suspected({Flag.DEAD: dead, Flag.SENTINEL: coded})

        found = Points(outlier=dead & False, local=dead & False, clearance_m=np.zeros(len(dead)))
        if (rest := stations.usable).any():
            judged = self._compare(stations.rows(rest), expected[rest], remembered.any(), transform)
            found.fill(rest, judged)
        stations = stations.suspected({Flag.OUTLIER: found["outlier"]})
        local = found["local"] & ~(stations.numbers("keep") == 1)
        return stations.assign(local=local, clearance_m=found["clearance_m"])

    def _compare(
        self, stations: Points, expected: np.ndarray, remembered: bool, transform: Transform
    ) -> dict[str, np.ndarray]:
        own = transform.log(stations["value"])
        # Stations that jump together are right. With a past, the sensors have one vote too,
        # until they are outvoted.
        votes = np.sort(np.append(own - expected, 0) if remembered else own - expected)
        middle = votes[(len(votes) - 1) // 2 : len(votes) // 2 + 1]
        common = middle[np.argmin(abs(middle))]
        if abs(common) > np.log(self.own_factor):
            common = median(own - expected)
        departure = own - expected - common
        if stations.size < self.small_network:
            limit = np.log(self.small_network_factor)
        else:
            scatter = MAD_TO_SD * median(abs(departure))
            limit = max(np.log(self.least_factor), self.threshold * scatter)
        suspect = (abs(departure) > limit) & (stations.numbers("moved") != 0)
        if not suspect.any():
            return {}

        distance, index = nearest_others(stations.position, 3)
        apart = (own[:, None] - own[index]) * np.sign(departure)[:, None]
        agreeing = (apart < 0.75 * limit).sum(axis=1)
        clearance = np.minimum(stations["nearest_m"], distance.min(axis=1, initial=np.inf))
        beside = transform.log(stations["collocated"]) - stations["typical"]
        contradicted = abs(departure - beside) > limit
        return {
            "outlier": suspect & contradicted & (agreeing < 2),
            "local": suspect & ~contradicted & (agreeing == 0) & (clearance < self.remote_m),
            "clearance_m": clearance,
        }

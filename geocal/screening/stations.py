"""Regulatory stations fail too, and some speak only for their own street."""

import re

import numpy as np

from geocal.columns import Columns
from geocal.flags import Flag
from geocal.neighbours import nearest, nearest_others, positions
from geocal.screening.neighbourhood import MAD_TO_SD, level

# Agencies' words for a roadside or industrial site.
LOCAL_SITE = re.compile(
    r"traffic|road|kerb|curb|street|industr|source|verkeer|straat|verkehr|trafic|tr[aá]fico"
    r"|komunikac|przemys|交通|工業|工业|自排",
    re.IGNORECASE,
)
# The least factor by which a faulty station differs, in a network large enough to learn how
# stations usually differ from sensors, and in a smaller one.
LEAST_FACTOR = 2.5
SMALL_NETWORK_FACTOR = 3
SMALL_NETWORK = 8
WITNESS_M = 2000


def is_local_site(stations: Columns) -> np.ndarray:
    """Which stations are known to be roadside or industrial."""
    kinds = stations.get("site_type", [None] * stations.size)
    return np.array([bool(LOCAL_SITE.search(str(kind))) for kind in kinds], dtype=bool)


def with_witnesses(stations: Columns, sensors: Columns) -> Columns:
    """Add `witness`: the reading of a sensor beside the station, even one that was outvoted.

    A local source can reach just one station and one sensor; each then seems to be at fault.
    """
    heard = sensors.usable | (sensors["flag"] == Flag.OUTLIER.value)
    witness, placed = np.full(stations.size, np.nan), stations.usable
    if heard.any():
        distance, index = nearest(positions(sensors)[heard], positions(stations)[placed])
        beside = sensors["value"][heard][index[:, 0]]
        witness[placed] = np.where(distance[:, 0] < WITNESS_M, beside, np.nan)
    return stations.assign(witness=witness)


def faulty_stations(
    xy: np.ndarray,
    value: np.ndarray,
    pooled: np.ndarray,
    pool_distance_m: np.ndarray,
    witness: np.ndarray,
) -> np.ndarray:
    """Stations far from both the sensors around them and each of the nearest other stations.

    Where sensors are distant the limit is up to twice as wide, since a lone station may be the
    only one in the smoke. A station is also cleared by its `witness`.
    """
    own = level(value)
    ratio = own - level(pooled)
    # Two stations cannot outvote each other, so the sensors decide between them.
    usual = np.median(ratio) if len(ratio) > 2 else ratio[np.argmin(abs(ratio))]
    departure = ratio - usual
    if len(value) < SMALL_NETWORK:
        limit = np.log(SMALL_NETWORK_FACTOR)
    else:
        limit = max(np.log(LEAST_FACTOR), 5 * MAD_TO_SD * np.median(abs(departure)))
    limits = limit * (1 + pool_distance_m / (pool_distance_m + 10_000))
    faulty = (abs(departure) > limits) & ~(abs(own - level(witness) - usual) < limit)
    if faulty.any():
        apart = (own[:, None] - own[nearest_others(xy, 3)[1]]) * np.sign(departure)[:, None]
        faulty &= (apart > 0.75 * limits[:, None]).all(axis=1)
    return faulty & ~faulty.all()

"""Which sensors a station is compared with."""

import numpy as np
import pandas as pd

from geocal.errors import TooFewPairs
from geocal.mapping.points import Points
from geocal.neighbours import nearest

# Numbers that are about where a sensor is or how it was averaged, and so are not covariates.
NOT_COVARIATES = ("x", "y", "lon", "lat", "coverage", "n_readings", "n_left_out", "key")


def pair(
    sensors: pd.DataFrame, stations: pd.DataFrame, max_distance_m: float = 50_000
) -> pd.DataFrame:
    """Pair each station with its nearest sensor.

    Both tables hold usable readings, with `id`, `x`, `y` and `value`.

    Returns
    -------
    pandas.DataFrame
        One row per station with a sensor in range, under the station's index: its `id`, `x`,
        `y` and `reference` value, then `sensor_id`, `distance_m`, and the sensor's `value` and
        other measurements, such as `rh`.
    """
    pairs = pd.DataFrame(pair_points(Points.of(sensors), Points.of(stations)), stations.index)
    return pairs[pairs["distance_m"] <= max_distance_m]


def pair_points(sensors: Points, stations: Points) -> Points:
    """As `pair`, at any distance."""
    if not sensors.size:
        raise TooFewPairs("Found 0 usable sensors; pairing needs at least 1.")
    distance, index = (found[:, 0] for found in nearest(sensors.tree, stations.xy))
    own = {name: stations[name] for name in ("id", "x", "y")} | {"reference": stations["value"]}
    own |= {"sensor_id": sensors["id"][index], "distance_m": distance}
    measured = {
        name: column[index]
        for name, column in sensors.items()
        if column.dtype.kind in "fi" and name not in (*own, *NOT_COVARIATES)
    }
    return Points(own | measured)


def nearest_station(sensors: Points, stations: Points) -> dict[str, np.ndarray]:
    """The columns `station_id` and `station_distance_m`, for each sensor that has a position."""
    placed = np.isfinite(sensors.xy).all(axis=1)
    ids, distances = np.full(sensors.size, None, dtype=object), np.full(sensors.size, np.nan)
    distance, index = nearest(stations.xy, sensors.xy[placed])
    ids[placed], distances[placed] = stations["id"][index[:, 0]], distance[:, 0]
    return {"station_id": ids, "station_distance_m": distances}

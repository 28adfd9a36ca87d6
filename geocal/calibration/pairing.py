"""Which sensors a station is compared with."""

import numpy as np
import pandas as pd

from geocal.columns import Columns
from geocal.errors import TooFewPairs
from geocal.neighbours import nearest, positions


def pair(
    sensors: pd.DataFrame, stations: pd.DataFrame, max_distance_m: float = 50_000
) -> pd.DataFrame:
    """Pair each station with its nearest sensor.

    Both tables hold usable readings, with `id`, `x`, `y` and `value`.

    Returns
    -------
    pandas.DataFrame
        One row per station with a sensor in range, under the station's index: its `id`, `x`,
        `y` and `reference` value, then `sensor_id`, `distance_m`, and the sensor's `value`,
        `rh` and `temperature`.
    """
    if sensors.empty:
        raise TooFewPairs("Found 0 usable sensors; pairing needs at least 1.")
    distance, index = nearest(positions(sensors), positions(stations))
    partner = sensors.iloc[index[:, 0]]
    pairs = stations[["id", "x", "y"]].assign(
        reference=stations["value"],
        sensor_id=partner["id"].to_numpy(),
        distance_m=distance[:, 0],
        **{c: partner[c].to_numpy() for c in ("value", "rh", "temperature") if c in partner},
    )
    return pairs[pairs["distance_m"] <= max_distance_m]


def nearest_station(
    sensors: pd.DataFrame | Columns, stations: pd.DataFrame | Columns
) -> dict[str, np.ndarray]:
    """The columns `station_id` and `station_distance_m`, for each sensor that has a position."""
    xy = positions(sensors)
    placed = np.isfinite(xy).all(axis=1)
    ids, distances = np.full(len(xy), None, dtype=object), np.full(len(xy), np.nan)
    distance, index = nearest(positions(stations), xy[placed])
    ids[placed], distances[placed] = np.asarray(stations["id"])[index[:, 0]], distance[:, 0]
    return {"station_id": ids, "station_distance_m": distances}

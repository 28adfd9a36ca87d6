"""Which sensors a station is compared with."""

import numpy as np
import pandas as pd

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
        stations = stations.iloc[:0]
    distance, index = nearest(positions(sensors), positions(stations)) if len(stations) else _NONE
    partner = sensors.iloc[index[:, 0]]
    pairs = stations[["id", "x", "y"]].assign(
        reference=stations["value"],
        sensor_id=partner["id"].to_numpy(),
        distance_m=distance[:, 0],
        **{c: partner[c].to_numpy() for c in ("value", "rh", "temperature") if c in partner},
    )
    return pairs[pairs["distance_m"] <= max_distance_m]


_NONE = np.empty((0, 1)), np.empty((0, 1), dtype=int)


def nearest_station(sensors: pd.DataFrame, stations: pd.DataFrame) -> pd.DataFrame:
    """`station_id` and `station_distance_m` for each sensor that has a position."""
    xy = positions(sensors)
    placed = np.isfinite(xy).all(axis=1)
    ids, distances = np.full(len(xy), None, dtype=object), np.full(len(xy), np.nan)
    distance, index = nearest(positions(stations), xy[placed])
    ids[placed], distances[placed] = stations["id"].to_numpy()[index[:, 0]], distance[:, 0]
    return pd.DataFrame({"station_id": ids, "station_distance_m": distances}, index=sensors.index)

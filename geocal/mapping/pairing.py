"""Which sensor a station is compared with."""

import pandas as pd

from geocal.errors import TooFewPairs
from geocal.mapping.spatial.estimator import require_columns
from geocal.neighbours import nearest, positions

# Numbers that are about where a sensor is or how it was averaged, and so are not covariates.
NOT_COVARIATES = ("lon", "lat", "coverage", "n_readings", "n_left_out")


def pair(
    sensors: pd.DataFrame, stations: pd.DataFrame, max_distance_m: float = 50_000
) -> pd.DataFrame:
    """Pair each station with its nearest sensor.

    Parameters
    ----------
    sensors, stations : pandas.DataFrame
        One hour's usable readings, with `id`, `x` and `y` [m] and `value` [µg/m³].
    max_distance_m : float
        A station with no sensor this near is left out. [m]

    Returns
    -------
    pandas.DataFrame
        One row per station with a sensor in range, under the station's index: its `id`, `x`,
        `y` and `reference` value, then `sensor_id`, `distance_m`, and the sensor's `value` and
        other measurements, such as `rh`.

    Examples
    --------
    >>> sensors = pd.DataFrame({"id": ["a", "b"], "x": [0, 900], "y": 0, "value": [30, 40]})
    >>> stations = pd.DataFrame({"id": ["A"], "x": [1000], "y": 0, "value": [25]})
    >>> pair(sensors, stations)[["id", "sensor_id", "distance_m"]].values.tolist()
    [['A', 'b', 100.0]]
    """
    if not len(sensors):
        raise TooFewPairs("Found 0 usable sensors; pairing needs at least 1.")
    for table in sensors, stations:
        require_columns(table, "id", "x", "y", "value")
    distance, index = nearest(positions(sensors), positions(stations))
    partners = sensors.iloc[index[:, 0]].set_axis(stations.index)
    pairs = pd.DataFrame(stations[["id", "x", "y"]]).assign(
        reference=stations["value"], sensor_id=partners["id"], distance_m=distance[:, 0]
    )
    measured = partners.select_dtypes("number")
    measured = measured.drop(columns=[*pairs, *NOT_COVARIATES], errors="ignore")
    return pd.concat([pairs, measured], axis="columns")[distance[:, 0] <= max_distance_m]

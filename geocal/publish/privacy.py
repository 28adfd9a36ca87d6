"""What may be shown to the public. Everything in a public folder passes through `public`."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from geocal.flags import Flag
from geocal.neighbours import nearest, positions
from geocal.result import HourResult

# A thousandth of a degree is 111 m of latitude.
ROUNDED_DECIMALS = 3
# Any other text about a sensor may be its owner's name or address.
SENSOR_TEXT = ("id", "source", "sensor_type", "station_id", "flag", "fit")
# Station columns that repeat the paired sensors' readings, or are a known function of them.
PAIRING = (
    "sensor_id",
    "sensor_distance_m",
    "sensor_value",
    "fitted_global",
    "fitted_spatial",
    "heldout_raw",
)


def public(result: HourResult) -> HourResult:
    """The part of a result that may be published.

    Hidden devices, and the sensors of sources that may not be passed on, leave the tables, the
    stations' pairings and the `attention` list. Citizens' positions are rounded to about 100 m.
    The surfaces, counts and scores still draw on every usable sensor. `summary["privacy"]` gives
    the number of sensors `withheld` and `rounded`. Applying this twice changes nothing more.
    """
    if "privacy" in result.summary:
        return result
    sensors, stations, summary = result.sensors, result.stations, dict(result.summary)
    sources = [source for source in summary.get("sources", []) if _gives_sensors(source)]
    restricted = [source["name"] for source in sources if not source.get("publish_sensors", True)]
    citizens = [source["name"] for source in sources if source.get("round_positions")]
    withheld = _from_sources(sensors, restricted)
    if "hidden" in sensors:
        withheld = withheld | sensors["hidden"].fillna(False).to_numpy(dtype=bool)
    rounded = _from_sources(sensors, citizens) & ~withheld

    if rounded.any():
        sensors, stations = _rounded(result, rounded)
    if withheld.any():
        stations = _unpaired(stations, result, withheld)
        sensors = sensors[~withheld]
    if restricted or "hidden" in sensors:
        # The list can name a device that is silent this hour, so unknown ones are left out too.
        shown = set(zip(sensors["id"], _sources(sensors), strict=True))
        summary["attention"] = [
            entry
            for entry in summary.get("attention", [])
            if (entry["id"], entry.get("source") or "") in shown
        ]
    summary["privacy"] = {"withheld": int(withheld.sum()), "rounded": int(rounded.sum())}
    sensors = anonymous(sensors).drop(columns="hidden", errors="ignore")
    return replace(result, sensors=sensors, stations=stations, summary=summary)


def anonymous(sensors: pd.DataFrame) -> pd.DataFrame:
    """A sensor table without free text and users' extra inputs, which could say whose it is."""
    personal = [
        column
        for column, dtype in sensors.dtypes.items()
        if column.startswith("input_")
        or (dtype.kind in "OSU" and column not in (*SENSOR_TEXT, "indoor", "hidden"))
    ]
    return sensors.drop(columns=personal) if personal else sensors


def _gives_sensors(source: dict[str, Any]) -> bool:
    return not source.get("role", "").startswith("station")


def _sources(sensors: pd.DataFrame) -> list[str]:
    return sensors["source"].fillna("").tolist() if "source" in sensors else [""] * len(sensors)


def _from_sources(sensors: pd.DataFrame, names: list[str]) -> np.ndarray:
    if not names or "source" not in sensors:
        # With no way to tell the sources apart, a rule for one holds for all.
        return np.full(len(sensors), bool(names))
    return sensors["source"].isin(names).to_numpy()


def _rounded(result: HourResult, chosen: np.ndarray) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Both tables as if the chosen sensors stood at their rounded positions."""
    sensors, stations = result.sensors, result.stations
    degrees = sensors[["lon", "lat"]].to_numpy(dtype=float).round(ROUNDED_DECIMALS)
    xy = np.where(chosen[:, None], result.grid.area.project(*degrees.T), positions(sensors))
    xy[~np.isfinite(positions(sensors))] = np.nan
    changed = {"lon": degrees[:, 0], "lat": degrees[:, 1], "x": xy[:, 0], "y": xy[:, 1]}
    changed |= _coarse_calibration(sensors)
    # An exact distance to a station would put the sensor on a circle, so measure anew.
    if "station_distance_m" in sensors:
        partners = _rows_of(sensors["station_id"], stations)
        changed["station_distance_m"] = _distances(xy, positions(stations), partners)
    sensors = sensors.assign(
        **{name: np.where(chosen, values, sensors[name]) for name, values in changed.items()}
    )
    if "sensor_distance_m" in stations:
        if "sensor_id" in stations:
            partners = _rows_of(stations["sensor_id"], sensors)
        else:
            partners = _nearest_rows(stations, sensors, _usable(sensors))[:, 0]
            partners[stations["sensor_distance_m"].isna()] = -1
        stations = stations.assign(sensor_distance_m=_distances(positions(stations), xy, partners))
    return sensors, stations


def _coarse_calibration(sensors: pd.DataFrame) -> dict[str, np.ndarray]:
    """Coefficients vary smoothly with position, so their last digits would pinpoint a sensor.

    The intercept takes up the rounding of the rest, so the line still gives the value.
    """
    reading = sensors["raw"]
    if "corrected" in sensors:
        reading = sensors["corrected"].fillna(reading)
    terms = {"slope": (reading, 2)}
    for column in sensors.columns:
        if column.startswith("slope_"):
            terms[column] = sensors.get(column.removeprefix("slope_"), 0 * reading).fillna(0), 3
    value, intercept = (sensors[name].to_numpy(dtype=float) for name in ("value", "intercept"))
    coarse = {"value": value.round(1)}
    adjusted = intercept + coarse["value"] - value
    for column, (variable, decimals) in terms.items():
        exact = sensors[column].to_numpy(dtype=float)
        coarse[column] = exact.round(decimals)
        adjusted += (exact - coarse[column]) * variable.to_numpy(dtype=float)
    # A value that was raised to zero is not on its line.
    return coarse | {"intercept": np.where(value > 0, adjusted, np.floor(adjusted * 10) / 10)}


def _rows_of(ids: pd.Series, table: pd.DataFrame) -> np.ndarray:
    """The row of `table` that has each id, or -1."""
    rows = dict(zip(table["id"].tolist(), range(len(table)), strict=True))
    return np.array([rows.get(name, -1) for name in ids.tolist()], dtype=int)


def _distances(xy: np.ndarray, others: np.ndarray, partners: np.ndarray) -> np.ndarray:
    return np.hypot(*(xy - np.vstack([others, [np.nan, np.nan]])[partners]).T)


def _usable(sensors: pd.DataFrame) -> np.ndarray:
    return (sensors["flag"] == Flag.OK).to_numpy()


def _nearest_rows(
    stations: pd.DataFrame, sensors: pd.DataFrame, among: np.ndarray, count: int = 1
) -> np.ndarray:
    """For each station, the rows of the nearest `count` of some sensors, padded with -1."""
    xy, rows = positions(stations), np.full((len(stations), count), -1)
    placed = np.isfinite(xy).all(axis=1)
    if among.any():
        closest = nearest(positions(sensors)[among], xy[placed], count)[1]
        rows[placed, : closest.shape[1]] = np.flatnonzero(among)[closest]
    return rows


def _unpaired(stations: pd.DataFrame, result: HourResult, withheld: np.ndarray) -> pd.DataFrame:
    """Blank the pairing of each station that has a withheld sensor as its partner or in a pool.

    Each type has its own pool. However small a sensor's share of one, its reading could be
    solved for, since the others' are public.
    """
    sensors, pool_size = result.sensors, result.summary["idw"]["neighbours"]
    exposed = np.zeros(len(stations), dtype=bool)
    types = sensors["sensor_type"].factorize()[0] if "sensor_type" in sensors else 0 * withheld
    for kind in np.unique(types[withheld]):
        rows = _nearest_rows(stations, sensors, _usable(sensors) & (types == kind), pool_size)
        exposed |= (withheld[rows] & (rows >= 0)).any(axis=1)
    if "sensor_id" in stations:
        exposed |= stations["sensor_id"].isin(sensors["id"][withheld]).to_numpy()
    return stations.assign(**{c: stations[c].mask(exposed) for c in PAIRING if c in stations})

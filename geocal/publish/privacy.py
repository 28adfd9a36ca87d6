"""What may be shown to the public. Everything in a public folder passes through `redact`."""

from copy import deepcopy
from dataclasses import dataclass, fields, replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from geocal.flags import Flag
from geocal.mapping.layers import ELEVATION
from geocal.mapping.metrics import scores
from geocal.mapping.result import HourResult
from geocal.mapping.summary import Attention, Summary
from geocal.neighbours import nearest, positions
from geocal.provenance import FEWEST_TO_CONCEAL
from geocal.publish.policy import Policy

# A thousandth of a degree is 111 m of latitude.
ROUNDED_DECIMALS = 3
# Any other text about a sensor may be its owner's name or address.
SENSOR_TEXT = ("id", "source", "sensor_type", "station_id", "flag", "fit", "indoor", "hidden")
# Station columns that repeat the paired sensors' readings, or are a known function of them.
PAIRING = (
    "sensor_id",
    "sensor_distance_m",
    "sensor_value",
    "fitted_global",
    "fitted_spatial",
    "heldout_raw",
)


@dataclass(frozen=True, eq=False, repr=False)
class PublicHour(HourResult):
    """A result that holds nothing private."""


def public(result: HourResult) -> PublicHour:
    """The part of a result that may be shown, outside any folder."""
    if isinstance(result, PublicHour):
        return result
    policy = Policy().updated(result.sources)
    return redact(apply_policy(result, policy))


def apply_policy(result: HourResult, policy: Policy) -> HourResult:
    """The result as the private folder keeps it.

    Devices that were hidden in any run are marked so, and pseudonyms replace names. The only
    free text left is the `name` behind each pseudonym.
    """
    # A geometry would keep the exact position.
    sensors, stations = (
        pd.DataFrame(table.drop(columns="geometry")) if "geometry" in table else table
        for table in (result.sensors, result.stations)
    )
    summary = result.summary.copy()
    summary["sources"] = [source.entry() for source in result.sources]
    personal = [
        column
        for column, dtype in sensors.dtypes.items()
        if column.startswith("input_") or (dtype.kind in "OSU" and column not in SENSOR_TEXT)
    ]
    named = _under(result, "pseudonyms", sensors)
    names = sensors["name"].fillna(sensors["id"]) if "name" in sensors else sensors["id"]
    sensors = sensors.drop(columns=personal) if personal else sensors
    if policy.hidden:
        owners, hidden = np.array(_sources(sensors), dtype=object), _marked(sensors, "hidden")
        for name in set(owners):
            ids = policy.hidden_in(name, result.sources)
            hidden |= (owners == name) & sensors["id"].isin(ids).to_numpy()
        sensors = sensors.assign(hidden=hidden)
    if named.any():
        new = {name: policy.pseudonym(name) for name in sensors["id"][named]}
        ids = sensors["id"].mask(named, sensors["id"].map(new))
        # The order of the rows would give away that of the names.
        sensors = sensors.assign(id=ids, name=names.where(named)).sort_values("id", kind="stable")
        if "sensor_id" in stations:
            stations = stations.assign(sensor_id=stations["sensor_id"].replace(new))
    if summary["attention"]:
        summary["attention"] = _attention_under(result, policy)
    return replace(result, sensors=sensors, stations=stations, summary=summary)


def redact(result: HourResult) -> PublicHour:
    """The part of a result that may be published, after `apply_policy`.

    Hidden and indoor devices, and the sensors of sources that may not be passed on, leave the
    tables, the stations' pairings, the raw layer and the `attention` list. Citizens' positions
    are rounded to about 100 m. The estimate, counts and scores still draw on every usable sensor.
    """
    sensors, stations, summary = result.sensors, result.stations, result.summary.copy()
    withheld = _marked(sensors, "hidden") | _marked(sensors, "indoor")
    withheld |= _under(result, "publish_sensors", sensors)
    rounded = _under(result, "round_positions", sensors) & ~withheld

    if rounded.any():
        sensors, stations = _rounded(result, rounded)
    if withheld.any():
        stations = _unpaired(stations, result, withheld)
        sensors = sensors[~withheld]
    if listed := summary["attention"]:
        shown = set(zip(sensors["id"].tolist(), _sources(sensors), strict=True))
        restricted = _under(result, "publish_sensors", pd.DataFrame(listed))
        summary["attention"] = [
            entry
            for entry, kept_back in zip(listed, restricted, strict=True)
            if (entry["id"], entry.get("source") or "") in shown
            or (entry["problem"] == "silent" and not kept_back)
        ]
    # A stored hour's tables may lack sensors that its counts include.
    reported = max(sum(summary["counts"]["sensors"].values()), len(withheld))
    summary["privacy"] = {"withheld": reported - len(sensors), "rounded": int(rounded.sum())}
    concealed = summary["counts"]["sensors"].get(Flag.OK, 0) > _usable(sensors).sum()
    if concealed and summary["counts"]["pairs"] < FEWEST_TO_CONCEAL:
        _blank_fits(summary := deepcopy(summary))
    kept: dict[str, Any] = {field.name: getattr(result, field.name) for field in fields(HourResult)}
    sensors = sensors.drop(columns=["hidden", "name"], errors="ignore")
    hour = replace(PublicHour(**kept), sensors=sensors, stations=stations, summary=summary)
    # A stored hour has no raw surface.
    if concealed or np.isnan(hour.raw_surface.values).all():
        return replace(hour, raw_surface=hour.interpolate("raw"))
    return hour


def _attention_under(result: HourResult, policy: Policy) -> list[Attention]:
    """The list with pseudonyms. A silent sensor has no row to be marked hidden in, so it goes."""
    listed = result.summary["attention"]
    named = _under(result, "pseudonyms", pd.DataFrame(listed))
    hidden = cache(lambda source: policy.hidden_in(source or "", result.sources))
    kept: list[Attention] = [
        entry | {"id": policy.pseudonym(entry["id"])} if rename else entry
        for entry, rename in zip(listed, named, strict=True)
        if entry["problem"] != "silent" or entry["id"] not in hidden(entry["source"])
    ]
    return sorted(kept, key=lambda entry: entry["id"]) if named.any() else kept


def _blank_fits(summary: Summary) -> None:
    """Over one or two stations, a score or a line is all but their sensors' readings."""
    nothing = scores([], [])
    summary["scores"]["held_out"]["raw_sensors"] = nothing
    summary["scores"]["in_sample"] = {"raw_sensors": nothing, "global": nothing, "spatial": nothing}
    for fit in summary["calibrations"].values():
        fit["global"] = dict.fromkeys(fit["global"])
        fit["spatial"] = {"fits": fit["spatial"]["fits"]}


def _marked(sensors: pd.DataFrame, mark: str) -> np.ndarray:
    return np.array(sensors[mark].eq(True) if mark in sensors else [False] * len(sensors), bool)


def _under(result: HourResult, term: str, sensors: pd.DataFrame) -> np.ndarray:
    """Which sensors a restriction covers. Those of no known source fall under every source's."""
    sources = [source for source in result.sources if source.role == "sensors"]
    free = [source.name for source in sources if term not in source.terms.restrictions]
    if len(free) == len(sources):
        return np.zeros(len(sensors), dtype=bool)
    return ~np.isin(np.array(_sources(sensors), dtype=object), free)


def _sources(sensors: pd.DataFrame) -> list[str]:
    return sensors["source"].fillna("").tolist() if "source" in sensors else [""] * len(sensors)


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
    # A pool passes over local peaks; and with terrain, any sensor may be among the nearest.
    pool_size += pool_size // 3 * (result.summary["method"] == "auto")
    terrain = any(grid["name"] == ELEVATION for grid in result.summary.get("grids", ()))
    exposed = np.full(len(stations), terrain and (withheld & _usable(sensors)).any())
    types = sensors["sensor_type"].factorize()[0] if "sensor_type" in sensors else 0 * withheld
    for kind in np.unique(types[withheld]):
        rows = _nearest_rows(stations, sensors, _usable(sensors) & (types == kind), pool_size)
        exposed |= (withheld[rows] & (rows >= 0)).any(axis=1)
    if "sensor_id" in stations:
        exposed |= stations["sensor_id"].isin(sensors["id"][withheld]).to_numpy()
    return stations.assign(**{c: stations[c].mask(exposed) for c in PAIRING if c in stations})

"""What may be shown to the public. Everything in a public folder passes through `redact`."""

from collections.abc import Collection, Mapping
from copy import deepcopy
from dataclasses import dataclass, fields
from functools import cache

import numpy as np
import pandas as pd

from geocal.flags import Flag
from geocal.mapping.layers import ELEVATION
from geocal.mapping.metrics import scores
from geocal.mapping.points import Points
from geocal.mapping.result import HourResult
from geocal.mapping.summary import Attention, Summary
from geocal.neighbours import nearest
from geocal.provenance import FEWEST_TO_CONCEAL, ROLES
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
    sensors, stations = (result.points(role).without("geometry") for role in ROLES)
    summary = result.summary.copy()
    summary["sources"] = [source.entry() for source in result.sources]
    personal = [
        name
        for name, column in sensors.items()
        if name.startswith("input_") or (column.dtype.kind in "OSU" and name not in SENSOR_TEXT)
    ]
    ids, owners = sensors["id"], _sources(sensors)
    named, names = _under(result, "pseudonyms", owners), sensors.get("name", ids)
    sensors = sensors.without(*personal)
    if policy.hidden:
        hidden = _marked(sensors, "hidden")
        for owner in set(owners):
            hidden |= (owners == owner) & _among(ids, policy.hidden_in(owner, result.sources))
        sensors["hidden"] = hidden
    if named.any():
        new = {name: policy.pseudonym(name) for name in ids[named]}
        sensors["id"] = np.where(named, _renamed(ids, new), ids)
        sensors["name"] = np.full(sensors.size, None)
        sensors["name"][named] = np.where(pd.isna(names), ids, names)[named]
        # The order of the rows would give away that of the names.
        sensors = sensors.rows(np.argsort(sensors["id"], kind="stable"))
        if "sensor_id" in stations:
            stations["sensor_id"] = _renamed(stations["sensor_id"], new)
    if summary["attention"]:
        summary["attention"] = _attention_under(result, policy)
    return result.changed(sensors=sensors, stations=stations, summary=summary)


def redact(result: HourResult) -> PublicHour:
    """The part of a result that may be published, after `apply_policy`.

    Hidden and indoor devices, and the sensors of sources that may not be passed on, leave the
    tables, the stations' pairings, the raw layer and the `attention` list. Citizens' positions
    are rounded to about 100 m. The estimate, counts and scores still draw on every usable sensor.
    """
    sensors, stations = map(result.points, ROLES)
    summary, owners = result.summary.copy(), _sources(sensors)
    withheld = _marked(sensors, "hidden") | _marked(sensors, "indoor")
    withheld |= _under(result, "publish_sensors", owners)
    rounded = _under(result, "round_positions", owners) & ~withheld

    if rounded.any():
        sensors, stations = _rounded(result, rounded)
    if withheld.any():
        stations = _unpaired(stations, result, withheld)
        sensors = sensors.rows(~withheld)
    if listed := summary["attention"]:
        shown = set(zip(sensors["id"].tolist(), owners[~withheld].tolist(), strict=True))
        restricted = _under(result, "publish_sensors", [entry.get("source") for entry in listed])
        summary["attention"] = [
            entry
            for entry, kept_back in zip(listed, restricted, strict=True)
            if (entry["id"], entry.get("source") or "") in shown
            or (entry["problem"] == "silent" and not kept_back)
        ]
    # A stored hour's tables may lack sensors that its counts include.
    reported = max(sum(summary["counts"]["sensors"].values()), len(withheld))
    summary["privacy"] = {"withheld": reported - sensors.size, "rounded": int(rounded.sum())}
    concealed = summary["counts"]["sensors"].get(Flag.OK, 0) > sensors.usable.sum()
    if concealed and summary["counts"]["pairs"] < FEWEST_TO_CONCEAL:
        _blank_fits(summary := deepcopy(summary))
    kept = PublicHour(**{field.name: vars(result)[field.name] for field in fields(HourResult)})
    hour = kept.changed(
        sensors=sensors.without("hidden", "name"), stations=stations, summary=summary
    )
    # A stored hour has no raw surface.
    if concealed or np.isnan(hour.raw_surface.values).all():
        return hour.changed(raw_surface=hour.interpolate("raw"))
    return hour


def _attention_under(result: HourResult, policy: Policy) -> list[Attention]:
    """The list with pseudonyms. A silent sensor has no row to be marked hidden in, so it goes."""
    listed = result.summary["attention"]
    named = _under(result, "pseudonyms", [entry.get("source") for entry in listed])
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


def _marked(sensors: Points, mark: str) -> np.ndarray:
    return sensors.get(mark, np.zeros(sensors.size)) == 1


def _under(result: HourResult, term: str, owners: Collection[str | None]) -> np.ndarray:
    """Which sensors a restriction covers. Those of no known source fall under every source's."""
    sources = [source for source in result.sources if source.role == "sensors"]
    free = [source.name for source in sources if term not in source.terms.restrictions]
    if len(free) == len(sources):
        return np.zeros(len(owners), dtype=bool)
    return ~_among(owners, free)


def _among(names: Collection[str | None], some: Collection[str]) -> np.ndarray:
    return np.fromiter(map(set(some).__contains__, names), bool, len(names))


def _renamed(ids: np.ndarray, new: Mapping[str, str]) -> np.ndarray:
    return np.fromiter(map(new.get, ids, ids), object, len(ids))


def _sources(sensors: Points) -> np.ndarray:
    owners = sensors.get("source", np.full(sensors.size, None)).astype(object)
    owners[pd.isna(owners)] = ""
    return owners


def _rounded(result: HourResult, chosen: np.ndarray) -> tuple[Points, Points]:
    """Both tables as if the chosen sensors stood at their rounded positions."""
    sensors, stations = map(result.points, ROLES)
    lon, lat = (sensors.numbers(name).round(ROUNDED_DECIMALS) for name in ("lon", "lat"))
    xy = np.where(chosen[:, None], result.grid.area.project(lon, lat), sensors.xy)
    xy[~np.isfinite(sensors.xy)] = np.nan
    changed = {"lon": lon, "lat": lat, "x": xy[:, 0], "y": xy[:, 1]} | _coarse_calibration(sensors)
    # An exact distance to a station would put the sensor on a circle, so measure anew.
    if "station_distance_m" in sensors:
        partners = _rows_of(sensors["station_id"], stations)
        changed["station_distance_m"] = _distances(xy, stations.xy, partners)
    sensors = sensors.assign(
        **{name: np.where(chosen, values, sensors[name]) for name, values in changed.items()}
    )
    if "sensor_distance_m" in stations:
        if "sensor_id" in stations:
            partners = _rows_of(stations["sensor_id"], sensors)
        else:
            partners = _nearest_rows(stations, sensors, sensors.usable)[:, 0]
            partners[np.isnan(stations.numbers("sensor_distance_m"))] = -1
        stations = stations.assign(sensor_distance_m=_distances(stations.xy, xy, partners))
    return sensors, stations


def _coarse_calibration(sensors: Points) -> dict[str, np.ndarray]:
    """Coefficients vary smoothly with position, so their last digits would pinpoint a sensor.

    The intercept takes up the rounding of the rest, so the line still gives the value.
    """
    corrected = sensors.numbers("corrected")
    terms = {"slope": (np.where(np.isnan(corrected), sensors.numbers("raw"), corrected), 2)}
    for column in sensors:
        if column.startswith("slope_"):
            terms[column] = np.nan_to_num(sensors.numbers(column.removeprefix("slope_"))), 3
    value, intercept = map(sensors.numbers, ("value", "intercept"))
    coarse = {"value": value.round(1)}
    adjusted = intercept + coarse["value"] - value
    for column, (variable, decimals) in terms.items():
        exact = sensors.numbers(column)
        coarse[column] = exact.round(decimals)
        adjusted += (exact - coarse[column]) * variable
    # A value that was raised to zero is not on its line.
    return coarse | {"intercept": np.where(value > 0, adjusted, np.floor(adjusted * 10) / 10)}


def _rows_of(ids: np.ndarray, table: Points) -> np.ndarray:
    """The row of `table` that has each id, or -1."""
    rows = dict(zip(table["id"].tolist(), range(table.size), strict=True))
    return np.array([rows.get(name, -1) for name in ids.tolist()], dtype=int)


def _distances(xy: np.ndarray, others: np.ndarray, partners: np.ndarray) -> np.ndarray:
    return np.hypot(*(xy - np.vstack([others, [np.nan, np.nan]])[partners]).T)


def _nearest_rows(
    stations: Points, sensors: Points, among: np.ndarray, count: int = 1
) -> np.ndarray:
    """For each station, the rows of the nearest `count` of some sensors, padded with -1."""
    xy, rows = stations.xy, np.full((stations.size, count), -1)
    placed = np.isfinite(xy).all(axis=1)
    if among.any():
        closest = nearest(sensors.xy[among], xy[placed], count)[1]
        rows[placed, : closest.shape[1]] = np.flatnonzero(among)[closest]
    return rows


def _unpaired(stations: Points, result: HourResult, withheld: np.ndarray) -> Points:
    """Blank the pairing of each station that has a withheld sensor as its partner or in a pool.

    Each type has its own pool. However small a sensor's share of one, its reading could be
    solved for, since the others' are public.
    """
    sensors, pool_size = result.points("sensors"), result.summary["idw"]["neighbours"]
    # A pool passes over local peaks; and with terrain, any sensor may be among the nearest.
    pool_size += pool_size // 3 * (result.summary["method"] == "auto")
    terrain = any(grid["name"] == ELEVATION for grid in result.summary.get("grids", ()))
    exposed = np.full(stations.size, terrain and (withheld & sensors.usable).any())
    types = pd.factorize(sensors["sensor_type"])[0] if "sensor_type" in sensors else 0 * withheld
    for kind in np.unique(types[withheld]):
        rows = _nearest_rows(stations, sensors, sensors.usable & (types == kind), pool_size)
        exposed |= (withheld[rows] & (rows >= 0)).any(axis=1)
    if "sensor_id" in stations:
        exposed |= _among(stations["sensor_id"], sensors["id"][withheld])
    blanked = {name: stations[name] for name in PAIRING if name in stations}
    for name, column in blanked.items():
        blanked[name] = np.where(
            exposed, np.array(None if column.dtype == object else np.nan), column
        )
    return stations.assign(**blanked)

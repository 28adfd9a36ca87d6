"""What may be shown to the public. Everything in a public folder passes through `redact`."""

from collections import ChainMap
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, fields, replace
from functools import cache
from itertools import compress

import numpy as np
import pandas as pd

from geocal.flags import Flag
from geocal.mapping.metrics import scores
from geocal.mapping.result import HourResult
from geocal.mapping.summary import Attention, Summary
from geocal.provenance import COARSE_DECIMALS, EXACT_COLUMNS, FEWEST_TO_CONCEAL, Terms
from geocal.publish.policy import Policy

# For a sensor that was mapped at its exact position, further digits of these would give that away.
BLURRED_DECIMALS = {
    "value": 1,
    "low": 1,
    "high": 1,
    "intercept": 1,
    "slope": 2,
    "gain": 2,
    "trust": 2,
    "station_distance_m": -2,
}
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
    stations = pd.DataFrame(result.stations).drop(columns="geometry", errors="ignore")
    # A geometry, which would keep the exact position, counts as text too.
    dropped = [
        column
        for column, dtype in zip(result.sensors, result.sensors.dtypes, strict=True)
        if str(column).startswith("input_") or not (dtype.kind in "biufM" or column in SENSOR_TEXT)
    ]
    sensors = pd.DataFrame(result.sensors).drop(columns=dropped)
    ids = sensors["id"]
    owners = _owners(sensors)
    terms = _terms_in(result)
    hidden_in = cache(lambda owner: policy.hidden_in(owner, result.sources))
    if policy.hidden:
        known = [id in hidden_in(owner) for id, owner in zip(ids.tolist(), owners, strict=True)]
        sensors["hidden"] = _marked(sensors, "hidden") | np.array(known, dtype=bool)
    named = np.array([terms(owner).pseudonyms for owner in owners], dtype=bool)
    if named.any():
        pseudonyms = {name: policy.pseudonym(name) for name in ids[named]}
        sensors["id"] = ids.mask(named, ids.map(pseudonyms))
        sensors["name"] = result.sensors.get("name", ids).astype(object).fillna(ids).where(named)
        # The order of the rows would give away that of the names.
        sensors = sensors.sort_values("id", kind="stable", ignore_index=True)
        if "sensor_id" in stations:
            stations["sensor_id"] = stations["sensor_id"].map(lambda id: pseudonyms.get(id, id))

    summary = result.summary.copy()
    summary["sources"] = [source.entry() for source in result.sources]
    listed = summary["attention"]
    # A silent sensor has no row to be marked hidden in, so it goes here.
    summary["attention"] = [
        entry | {"id": policy.pseudonym(entry["id"])} if terms(_owner(entry)).pseudonyms else entry
        for entry in listed
        if entry["problem"] != "silent" or entry["id"] not in hidden_in(_owner(entry))
    ]
    if any(terms(_owner(entry)).pseudonyms for entry in listed):
        summary["attention"].sort(key=lambda entry: entry["id"])
    return replace(result, sensors=sensors, stations=stations, summary=summary)


def with_exact_positions(result: HourResult) -> HourResult:
    """For the private tables: the sensors where they stand, and not where they were mapped."""
    sensors = result.sensors.copy()
    for column, exact in EXACT_COLUMNS.items():
        if exact in sensors:
            sensors[column] = sensors.pop(exact).fillna(sensors[column])
    return replace(result, sensors=sensors)


def redact(result: HourResult) -> PublicHour:
    """The part of a result that may be published, after `apply_policy`.

    Hidden and indoor devices, and the sensors of sources that may not be passed on, leave the
    tables, the stations' pairings, the raw layer and the `attention` list. The estimate, counts
    and scores still draw on every usable sensor.
    """
    sensors = result.sensors
    stations = result.stations
    summary = result.summary.copy()
    ids = sensors["id"].to_numpy()
    owners = _owners(sensors)
    terms = _terms_in(result)
    withheld = _marked(sensors, "hidden") | _marked(sensors, "indoor")
    withheld |= np.array([not terms(owner).publish_sensors for owner in owners], dtype=bool)
    rounded = np.array([terms(owner).round_positions for owner in owners], dtype=bool) & ~withheld
    if rounded.any():
        sensors, stations = _blurred(result, rounded)
    private = ["hidden", "name", *EXACT_COLUMNS.values()]
    sensors = sensors[~withheld].drop(columns=private, errors="ignore").reset_index(drop=True)

    shown = set(compress(zip(ids, owners, strict=True), ~withheld))
    summary["attention"] = [
        entry
        for entry in summary["attention"]
        if (entry["id"], _owner(entry)) in shown
        or (entry["problem"] == "silent" and terms(_owner(entry)).publish_sensors)
    ]
    # A stored hour's tables may lack sensors that its counts include.
    counts = summary["counts"]["sensors"]
    reported = max(sum(counts.values()), len(withheld))
    summary["privacy"] = {"withheld": reported - len(sensors), "rounded": int(rounded.sum())}
    concealed = counts.get(Flag.OK, 0) > (sensors["flag"] == Flag.OK).sum()
    # A provisional map's stations are those of an earlier hour, when other sensors were usable.
    pools_secrets = concealed or (summary["provisional"] and withheld.any())
    stations = _unpaired(stations, set(ids) - set(ids[withheld]), pools_secrets, summary["method"])
    if concealed and summary["counts"]["pairs"] < FEWEST_TO_CONCEAL:
        _blank_fits(summary)
    whole = PublicHour(**{field.name: getattr(result, field.name) for field in fields(HourResult)})
    hour = replace(whole, sensors=sensors, stations=stations, summary=summary)
    # A stored hour has no raw surface.
    if concealed or np.isnan(hour.raw_surface.values).all():
        return replace(hour, raw_surface=hour.interpolate("raw"))
    return hour


def _blank_fits(summary: Summary) -> None:
    """Over one or two stations, a score or a line is all but their sensors' readings."""
    nothing = scores([], [])
    summary["scores"] = deepcopy(summary["scores"])
    summary["calibrations"] = deepcopy(summary["calibrations"])
    summary["scores"]["held_out"]["raw_sensors"] = nothing
    summary["scores"]["in_sample"] = {"raw_sensors": nothing, "global": nothing, "spatial": nothing}
    for fit in summary["calibrations"].values():
        fit["global"] = dict.fromkeys(fit["global"])
        fit["spatial"] = {"fits": fit["spatial"]["fits"]}


def _marked(sensors: pd.DataFrame, mark: str) -> np.ndarray:
    return (
        sensors[mark].isin([True]).to_numpy() if mark in sensors else np.full(len(sensors), False)
    )


def _owners(sensors: pd.DataFrame) -> list[str]:
    """The name of each sensor's source, or "" if that is not known."""
    return sensors["source"].fillna("").tolist() if "source" in sensors else [""] * len(sensors)


def _owner(entry: Attention) -> str:
    return entry.get("source") or ""


def _terms_in(result: HourResult) -> Callable[[str], Terms]:
    """Gives a source's terms by its name. Sensors of no known source fall under every source's."""
    sources = [source for source in result.sources if source.role == "sensors"]

    @cache
    def terms(name: str) -> Terms:
        own = [source for source in sources if source.name == name]
        return Terms(**ChainMap(*(source.terms.restrictions for source in own or sources)))

    return terms


def _blurred(result: HourResult, rounded: np.ndarray) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Both tables without exact positions of the `rounded` sensors, which stored hours have."""
    sensors = result.sensors.copy()
    stations = result.stations
    degrees = sensors[["lon", "lat"]]
    coarse = degrees.round(COARSE_DECIMALS)
    exact = ((coarse - degrees).abs() > 0).any(axis=1) & rounded
    if not exact.any():
        return sensors, stations
    slopes = dict.fromkeys(sensors.filter(regex="^slope_"), BLURRED_DECIMALS["slope"])
    digits = BLURRED_DECIMALS | slopes | dict.fromkeys(coarse, COARSE_DECIMALS)
    for column in sensors.columns.intersection(list(digits)):
        sensors.loc[exact, column] = sensors[column].round(digits[column])
    placed = exact & sensors["x"].notna()
    sensors.loc[placed, ["x", "y"]] = result.grid.area.project(*coarse[placed].to_numpy().T)
    return sensors, stations.round({"sensor_distance_m": BLURRED_DECIMALS["station_distance_m"]})


def _unpaired(
    stations: pd.DataFrame, open_ids: set[str], pools_secrets: bool, method: str
) -> pd.DataFrame:
    """Blank what draws on a withheld sensor: however small its share, it could be solved for.

    Only `paper` pairs a station with one sensor. Every other value pools many.
    """
    exposed = np.full(len(stations), pools_secrets and method != "paper")
    if "sensor_id" in stations:
        exposed |= (
            stations["sensor_id"].notna() & ~stations["sensor_id"].isin(open_ids)
        ).to_numpy()
    if pools_secrets:
        stations = stations.assign(heldout_raw=np.nan)
    if not exposed.any():
        return stations
    return stations.assign(
        **{name: stations[name].mask(exposed) for name in PAIRING if name in stations}
    )

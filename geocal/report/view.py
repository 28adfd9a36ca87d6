"""What a report may show of one hour, whether it was just mapped or is read from a folder."""

import math
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pandas as pd

from geocal.area import project
from geocal.errors import GeocalError, InputError
from geocal.flags import Flag
from geocal.mapping.result import HourResult
from geocal.mapping.surface import Surface
from geocal.pollutants import POLLUTANTS, Pollutant
from geocal.publish import OutputFolder, stored
from geocal.publish.folder import Folder
from geocal.publish.names import hour_files
from geocal.publish.policy import Policy
from geocal.publish.privacy import apply_policy, redact
from geocal.publish.summary import StoredSummary, stored_summary
from geocal.settings import Region
from geocal.times import iso, parse_time

# Sensors that may not be shown singly are shown only in groups of at least this many.
SMALLEST_GROUP = 5
SQUARES_ACROSS = 25
SENSOR_VALUES = ["raw", "value", "global_value", "intercept", "slope"]
NO_TABLES = (
    "This hour was written without its sensor and station tables, so the figures that show "
    "instruments are left out. For them, map it again with points among `products`."
)


class NotAvailable(GeocalError):
    """An hour lacks what a plot needs. The message is a sentence that says why."""


@dataclass(frozen=True, eq=False)
class Instruments:
    """An hour's usable instruments, with `x` and `y` in the rasters' CRS.

    Attributes
    ----------
    points : pandas.DataFrame
        Sensors that may be put on a map, and means over squares of those that may not, which
        have `pooled` set.
    stations : pandas.DataFrame
        As published: without the pairing of a station whose sensor is withheld.
    unplaced_sensors, unplaced_stations : pandas.DataFrame
        Values for distributions, which say nothing of who measured them or where.
    pairs : pandas.DataFrame
        The regression's whole input. Only statistics of it may be shown.
    """

    points: pd.DataFrame
    stations: pd.DataFrame
    unplaced_sensors: pd.DataFrame
    unplaced_stations: pd.DataFrame
    pairs: pd.DataFrame


@dataclass(frozen=True, eq=False, repr=False)
class HourView:
    """One hour as the plots see it. `load_hour` makes one from an output folder.

    Attributes
    ----------
    summary : dict
        The public summary.
    rasters : dict of Surface
        `estimate`, `low` and `high`; empty if the hour was written without them.
    tables : Instruments or None
        None if the hour was written without them.
    """

    summary: StoredSummary
    rasters: dict[str, Surface]
    tables: Instruments | None

    @property
    def pollutant(self) -> Pollutant:
        return POLLUTANTS[self.summary["pollutant"]]

    @property
    def quantity(self) -> str:
        return f"{self.pollutant.label} ({self.pollutant.unit})"

    @property
    def instruments(self) -> Instruments:
        if self.tables is None:
            raise NotAvailable(NO_TABLES)
        return self.tables


Hour = HourResult | HourView


def view_of(hour: Hour) -> HourView:
    if isinstance(hour, HourView):
        return hour
    policy = Policy().updated(hour.sources)
    hour = apply_policy(hour, policy)
    shown = redact(hour)
    tables = [hour.sensors, hour.stations, shown.sensors, shown.stations]
    rasters = {"estimate": hour.surface, "low": hour.low, "high": hour.high}
    summary = stored_summary(shown, Region(), revision=1)
    return HourView(summary, rasters, _instruments(tables, summary))


def load_hour(folder: Folder, hour: str | datetime) -> HourView:
    """Read a published hour for plotting.

    Parameters
    ----------
    folder : OutputFolder or path
    hour : str or datetime
        The start of the hour. With no offset, it is read in the region's time zone.
    """
    folder, hours = published(folder)
    start = parse_time(hour, stored.read_summary(folder, hours[-1])["timezone"])
    if start not in hours:
        gap = folder.gaps().get(start)
        raise InputError(
            f"{folder.public} has no map of the hour that starts at {iso(start)}. "
            + (f"It is a gap: {gap} " if gap else "")
            + f"Its hours start from {iso(hours[0])} to {iso(hours[-1])}."
        )
    summary = stored.read_summary(folder, start)
    files = hour_files(summary["pollutant"], start)
    rasters: dict[str, Surface] = {}
    if (folder.hour(start) / files["estimate"]).exists():
        layers: list[stored.Layer] = ["estimate", "low", "high"]
        rasters = {layer: stored.read_surface(folder, start, layer) for layer in layers}
    if not (folder.hour(start) / files["sensors"]).exists():
        return HourView(summary, rasters, None)
    tables = [
        read(folder, start, private=private)
        for private in (True, False)
        for read in (stored.read_sensors, stored.read_stations)
    ]
    return HourView(summary, rasters, _instruments(tables, summary))


def published(folder: Folder) -> tuple[OutputFolder, list[pd.Timestamp]]:
    """An output folder and its hours, of which there is at least one."""
    folder = OutputFolder(folder)
    hours = folder.hours()
    if not hours:
        folder.check_is_not_site()
        raise InputError(
            f"{folder.public} holds no mapped hours. Give the folder that was the `out` of "
            "`geocal run` or `geocal demo`."
        )
    return folder, hours


def is_hidden(sensors: pd.DataFrame) -> pd.Series:
    """Which devices' owners asked that they not be shown."""
    return sensors.reindex(columns=["hidden"])["hidden"].astype(float) == 1


def identities(table: pd.DataFrame) -> pd.MultiIndex:
    """Two sources may use the same id."""
    return pd.MultiIndex.from_frame(table.reindex(columns=["source", "id"]).astype(str).fillna(""))


def _instruments(tables: list[pd.DataFrame], summary: StoredSummary) -> Instruments:
    """From the full sensors and stations, then the public ones."""
    all_sensors, all_stations, sensors, stations = (
        _usable(table, summary["crs"]) for table in tables
    )
    # Hidden devices stay out of every figure, pooled or not.
    visible = all_sensors[~is_hidden(all_sensors)]
    restricted = visible[~identities(visible).isin(identities(sensors))]
    sensors = sensors[["x", "y", *SENSOR_VALUES]]
    points, unplaced = sensors.assign(pooled=False), sensors
    if len(restricted) >= SMALLEST_GROUP:
        points, unplaced = pd.concat([points, _squares(restricted)]), visible
    # With only a few pairings withheld, the values missing from a map would be theirs.
    unpaired = all_stations["sensor_value"].count() - stations["sensor_value"].count()
    fitted = all_stations if unpaired >= SMALLEST_GROUP else stations
    return Instruments(
        points,
        stations,
        unplaced[SENSOR_VALUES],
        fitted[["value", "fitted_global", "fitted_spatial", "heldout"]],
        _pairs(all_sensors, all_stations),
    )


def _usable(table: pd.DataFrame, crs: str) -> pd.DataFrame:
    table = table[table["flag"] == Flag.OK]
    x, y = project(table["lon"], table["lat"], crs).T
    return table.assign(x=x, y=y)


def _squares(sensors: pd.DataFrame) -> pd.DataFrame:
    """Means over squares that hold enough sensors, placed at the squares' centres."""
    xy = sensors[["x", "y"]]
    side = 1000 * max(2, math.ceil(np.ptp(xy.to_numpy(), axis=0).max() / SQUARES_ACROSS / 1000))
    centres = (xy // side + 0.5) * side
    squares = sensors[SENSOR_VALUES].groupby([centres["x"], centres["y"]])
    means = squares.mean().where(squares.count() >= SMALLEST_GROUP).dropna(how="all")
    return means.reset_index().assign(pooled=True)


def _pairs(sensors: pd.DataFrame, stations: pd.DataFrame) -> pd.DataFrame:
    paired = stations.dropna(subset="sensor_value")
    pairs = paired[["lon", "lat", "x", "y", "value", "sensor_value"]]
    covariates = [name.removeprefix("slope_") for name in sensors if name.startswith("slope_")]
    if "sensor_id" not in paired:
        return pairs
    partners = sensors.drop_duplicates("id").set_index("id").reindex(columns=covariates)
    return pairs.join(partners.reindex(paired["sensor_id"]).set_axis(paired.index))

"""What a report may show of one hour, whether it was just mapped or is read from a folder."""

import math
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

import numpy as np
import pandas as pd

from geocal.area import project
from geocal.errors import InputError
from geocal.flags import Flag
from geocal.mapping.result import HourResult
from geocal.mapping.surface import Surface
from geocal.period.maps import mapped_hours
from geocal.pollutants import POLLUTANTS
from geocal.publish import OutputFolder, stored
from geocal.publish.folder import Folder
from geocal.publish.names import hour_files
from geocal.publish.policy import Policy
from geocal.publish.privacy import apply_policy, redact
from geocal.publish.summary import StoredSummary, stored_summary
from geocal.report.cartography import MapFrame
from geocal.report.drawing import NotAvailable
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


@dataclass(frozen=True, eq=False)
class UsableInstruments:
    """An hour's usable instruments, with `x` and `y` in the rasters' CRS.

    Attributes
    ----------
    points : pandas.DataFrame
        Sensors that may be put on a map, and means over squares of those that may not, which
        have `pooled` set.
    stations : pandas.DataFrame
        As published: without the pairing of a station whose sensor is withheld.
    scored : pandas.DataFrame
        The same of the stations that the summary's scores count: those on the map, with outliers.
    unplaced_sensors, unplaced_scored : pandas.DataFrame
        Values for distributions, which say nothing of who measured them or where.
    pairs : pandas.DataFrame
        The regression's whole input. Only statistics of it may be shown.
    """

    points: pd.DataFrame
    stations: pd.DataFrame
    scored: pd.DataFrame
    unplaced_sensors: pd.DataFrame
    unplaced_scored: pd.DataFrame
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
    tables : UsableInstruments or None
        None if the hour was written without them.
    """

    summary: StoredSummary
    rasters: dict[str, Surface]
    tables: UsableInstruments | None

    @property
    def quantity(self) -> str:
        return f"{POLLUTANTS[self.summary['pollutant']].label} (µg/m³)"

    @cached_property
    def frame(self) -> MapFrame:
        """Around the rasters and the stations in use."""
        stations = self.tables.stations[["x", "y"]].to_numpy() if self.tables else []
        xy = np.array([*stations, *np.reshape(self.summary["bounds"], (2, 2))])
        bounds = *xy.min(axis=0), *xy.max(axis=0)
        return MapFrame(self.summary["crs"], bounds, self.rasters.get("estimate"))

    @property
    def instruments(self) -> UsableInstruments:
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
        The output folder.
    hour : str or datetime
        The start of the hour. With no offset, it is read in the region's time zone.

    Returns
    -------
    HourView
        For any of the hour's plots, and for `gwr_diagnostics`.

    Examples
    --------
    >>> load_hour("maps", "2025-01-15T08:00Z").summary["method"]
    'auto'
    """
    folder = OutputFolder(folder)
    hours = mapped_hours(folder)
    start = parse_time(hour, stored.read_summary(folder, hours[-1])["timezone"])
    if start not in hours:
        folder.check_fetched(start)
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


def _identities(table: pd.DataFrame) -> pd.MultiIndex:
    """Two sources may use the same id."""
    return pd.MultiIndex.from_frame(table.reindex(columns=["source", "id"]).astype(str).fillna(""))


def _instruments(tables: list[pd.DataFrame], summary: StoredSummary) -> UsableInstruments:
    """From the full sensors and stations, then the public ones."""
    tables = [_placed(table, summary["crs"]) for table in tables]
    all_sensors, all_stations, sensors, stations = (
        table[table["flag"] == Flag.OK] for table in tables
    )
    all_scored, scored = (
        table[table["flag"].isin([Flag.OK, Flag.OUTLIER]) & table["on_map"].ne(False)]
        for table in tables[1::2]
    )
    # Hidden devices stay out of every figure, pooled or not.
    visible = all_sensors[all_sensors["hidden"].ne(True)]
    restricted = visible[~_identities(visible).isin(_identities(sensors))]
    sensors = sensors[["x", "y", *SENSOR_VALUES]]
    points, unplaced = sensors.assign(pooled=False), sensors
    if len(restricted) >= SMALLEST_GROUP:
        points, unplaced = pd.concat([points, _squares(restricted)]), visible
    # With only a few pairings withheld, the values missing from a map would be theirs.
    unpaired = all_scored["sensor_value"].count() - scored["sensor_value"].count()
    fitted = all_scored if unpaired >= SMALLEST_GROUP else scored
    return UsableInstruments(
        points,
        stations,
        scored,
        unplaced[SENSOR_VALUES],
        fitted[["value", "fitted_global", "fitted_spatial", "heldout"]],
        _pairs(all_sensors, all_stations),
    )


def _placed(table: pd.DataFrame, crs: str) -> pd.DataFrame:
    """With `x` and `y`, and with the columns that some hours lack."""
    x, y = project(table["lon"], table["lat"], crs).T
    columns = table.columns.union(["hidden", "on_map", "heldout_without_sensors"], sort=False)
    return table.reindex(columns=columns).assign(x=x, y=y)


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

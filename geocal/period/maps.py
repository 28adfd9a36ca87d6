"""The published hours of a folder, and their rasters."""

import math
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from itertools import groupby, pairwise
from pathlib import Path

import numpy as np
import pandas as pd
from affine import Affine
from rasterio.windows import Window, transform

from geocal.errors import InputError
from geocal.mapping.surface import Surface
from geocal.pollutants import POLLUTANTS
from geocal.progress import Track, untracked
from geocal.publish.folder import Folder, OutputFolder
from geocal.publish.names import hour_files
from geocal.publish.stored import LAYERS, Layer, read_geotiff, read_summary
from geocal.publish.summary import StoredSummary, attributions
from geocal.settings import FileOptions
from geocal.times import HOUR, iso, parse_time, within

# Hours can be combined cell by cell only if their summaries agree on these.
SHARED = ("pollutant", "crs", "resolution_m", "bounds", "simulated")
# Regulators' usual rule for a valid daily mean: 18 of 24 hours.
MIN_COVERAGE = 0.75
# GDAL lets other threads run while it opens and unpacks a file, so this many hours are read ahead.
READ_AHEAD = 2
Moment = str | datetime | None


@dataclass(frozen=True)
class Period:
    """A stretch of time, in UTC, with the starts of the hours in it that have a map.

    `day` is its date on the local calendar, if it is one whole day.
    """

    start: pd.Timestamp
    end: pd.Timestamp
    hours: list[pd.Timestamp]
    day: date | None = None

    @property
    def expected_hours(self) -> int:
        """23 or 25 on the days when clocks change."""
        return math.ceil((self.end - self.start) / HOUR)

    @property
    def labels(self) -> dict[str, str]:
        """The columns, or tags, that say which day or period a row or a raster covers."""
        day = {"date": self.day.isoformat()} if self.day else {}
        return day | {"start": iso(self.start), "end": iso(self.end)}

    def needed_hours(self, min_coverage: float) -> int:
        """The fewest hours that make a mean complete."""
        if not 0 <= min_coverage <= 1:
            raise InputError(
                f"`min_coverage` {min_coverage:g} is not a share from 0 to 1. For 75%, give 0.75."
            )
        return max(1, math.ceil(round(min_coverage * self.expected_hours, 9)))


class HourlyMaps:
    """The final maps in an output folder. Provisional maps are never among them.

    Parameters
    ----------
    folder : path
        The `out` folder of `geocal run`.
    start, end : str or datetime, optional
        The first hour to use and the first not to. With no offset they are local times, so a
        date means its local midnight.
    timezone : str, optional
        The zone whose days are meant. By default, the region's.
    track : callable, optional
        Wraps each long loop, given its steps and a description, to show progress.
    among : list of pandas.Timestamp, optional
        The only hours that may be used, in order.

    Attributes
    ----------
    period : Period
        From `start` to `end`; by default, from the first map to the last.
    summary : dict
        The last hour's `summary.json`.
    pollutant : Pollutant
        What is mapped.
    credits : list of str
        The attribution of every source used.

    Examples
    --------
    >>> from geocal import aggregate
    >>> maps = aggregate.HourlyMaps("maps", start="2025-01-15", end="2025-01-16")
    >>> maps.pollutant.name
    'pm25'
    """

    def __init__(
        self,
        folder: Folder,
        start: Moment = None,
        end: Moment = None,
        timezone: str | None = None,
        track: Track = untracked,
        among: list[pd.Timestamp] | None = None,
    ) -> None:
        self.folder = OutputFolder(folder)
        self.track = track
        self._stored = among or mapped_hours(self.folder)
        zone = timezone or read_summary(self.folder, self._stored[-1])["timezone"]
        self.timezone = checked_zone(zone)
        first = local_moment(start, self.timezone)
        last = local_moment(end, self.timezone)
        self.folder.check_fetched(first)
        hours = self._checked(hours_within(self._stored, first, last))
        self.period = Period(first or hours[0], last or hours[-1] + HOUR, hours)
        self.pollutant = POLLUTANTS[self.summary["pollutant"]]
        west, south, east, north = self.summary["bounds"]
        size = self.summary["resolution_m"]
        self.crs: str = self.summary["crs"]
        self.shape = round((north - south) / size), round((east - west) / size)
        self.transform = Affine(size, 0, west, 0, -size, north)

    @property
    def has_private_tables(self) -> bool:
        """Whether the private folder has fuller tables than the public ones, for any hour."""
        return any(self.folder.private_hour(hour).exists() for hour in self.period.hours)

    def read(self, hour: pd.Timestamp) -> np.ndarray:
        """One hour's estimate in each cell; NaN where there is no value. [µg/m³]"""
        return self.bands(hour, "estimate")[0]

    def stream(self, interval: bool = False) -> Iterator[np.ndarray]:
        """Each hour's estimate and, with `interval`, its two ends: (layers, rows, columns)."""
        files: list[Layer] = ["estimate", "low"] if interval else ["estimate"]

        def layers(hour: pd.Timestamp) -> np.ndarray:
            return np.concatenate([self.bands(hour, layer) for layer in files])

        coming: deque[Future[np.ndarray]] = deque()
        with ThreadPoolExecutor(READ_AHEAD) as pool:
            for hour in self.period.hours:
                coming.append(pool.submit(layers, hour))
                if len(coming) > READ_AHEAD:
                    yield coming.popleft().result()
            yield from map(Future.result, coming)

    def bands(self, hour: pd.Timestamp, layer: Layer, window: Window | None = None) -> np.ndarray:
        """All bands of the file that holds a layer, shaped (bands, rows, columns)."""
        path = self.path(hour, layer)
        found = read_geotiff(path, None, self.crs, window)
        corner = transform(window, self.transform) if window else self.transform
        shape = (window.height, window.width) if window else self.shape
        if not found.transform.almost_equals(corner) or found.values.shape[1:] != shape:
            raise InputError(f"{iso(hour)} is now on another grid. Open the maps again.")
        return found.values

    def path(self, hour: pd.Timestamp, layer: Layer = "estimate") -> Path:
        """The GeoTIFF that holds a layer of an hour."""
        path = self.folder.hour(hour) / hour_files(self.pollutant.name, hour)[LAYERS[layer][0]]
        if not path.exists():
            raise InputError(
                f"{path} does not exist. If the hour has been deleted, open the maps again. "
                "Otherwise map it with raster among `products`."
            )
        return path

    def cells_at(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which positions in `crs` lie on the grid, and their cells, numbered row by row."""
        rows, columns = self.shape
        row = (y - self.transform.f) / self.transform.e
        column = (x - self.transform.c) / self.transform.a
        on_grid = (row >= 0) & (row < rows) & (column >= 0) & (column < columns)
        return on_grid, row[on_grid].astype(int) * columns + column[on_grid].astype(int)

    def surface(self, values: np.ndarray) -> Surface:
        """Values on the maps' cells, with their georeferencing."""
        return Surface(values.astype(np.float32), self.transform, self.crs)

    def days(self) -> Iterator[Period]:
        """Each local day that has a map. An hour belongs to the day in which it starts."""
        for day, hours in groupby(self.period.hours, lambda hour: self.local(hour).date()):
            start, end = (_midnight(each, self.timezone) for each in (day, day + timedelta(1)))
            yield Period(start, end, list(hours), day)

    def local(self, time: pd.Timestamp) -> pd.Timestamp:
        return time.tz_convert(self.timezone)

    def between(self, start: pd.Timestamp, end: pd.Timestamp) -> list[pd.Timestamp]:
        """The mapped hours of another stretch of the same folder, which must be on this grid."""
        summaries = (
            read_summary(self.folder, hour) for hour in self._stored if start <= hour < end
        )
        return [pd.Timestamp(s["start"]) for s in summaries if _is_usable(s, self.summary)]

    def __repr__(self) -> str:
        span = f"{iso(self.period.start)} to {iso(self.period.end)}"
        return f"<{len(self.period.hours)} maps of {self.pollutant.label}, {span}>"

    def _checked(self, candidates: list[pd.Timestamp]) -> list[pd.Timestamp]:
        """The final hours among the candidates, once it is sure that they can be combined."""
        hours: list[pd.Timestamp] = []
        zones = set()
        self.credits: list[str] = []
        for hour in candidates:
            summary = read_summary(self.folder, hour)
            if _is_usable(summary, self.summary if hours else summary):
                hours.append(hour)
                zones.add(summary["timezone"])
                self.summary: StoredSummary = summary
                self.credits += [new for new in attributions(summary) if new not in self.credits]
        if not hours:
            raise InputError("Those hours have only provisional maps. Change `start` or `end`.")
        for earlier, later in pairwise(hours):
            if later - earlier < HOUR and len(zones) > 1:
                raise InputError(
                    f"The hours {iso(earlier)} and {iso(later)} overlap, since they were mapped "
                    f"on different clocks ({', '.join(sorted(zones))}). "
                    f"Delete one set from {self.folder.public / 'hours'}."
                )
        return hours


def mapped_hours(folder: OutputFolder) -> list[pd.Timestamp]:
    """The starts of a folder's hours, of which there is at least one."""
    hours = folder.hours()
    if not hours:
        folder.check_is_not_site()
        raise InputError(
            f"{folder.public} has no maps in hours/. Give the `out` folder of geocal run."
        )
    return hours


def hours_within(
    hours: list[pd.Timestamp], start: pd.Timestamp | None, end: pd.Timestamp | None
) -> list[pd.Timestamp]:
    """Those from `start` up to `end`, of which there is at least one."""
    chosen = [hour for hour in hours if within(hour, start, end)]
    if not chosen:
        ends = [f"from {iso(start)}" if start else "", f"up to {iso(end)}" if end else ""]
        raise InputError(
            f"No hour {' '.join(ends).strip()} has a map. The maps run from {iso(hours[0])} up to "
            f"{iso(hours[-1] + HOUR)}; change `start` or `end`."
        )
    return chosen


def checked_zone(timezone: str) -> str:
    return str(FileOptions.checked({"timezone": timezone}, "`timezone`").timezone)


def local_moment(time: Moment, timezone: str) -> pd.Timestamp | None:
    """A time in UTC. One with no offset is local, so a date means its local midnight."""
    if time is None:
        return None
    try:
        return _midnight(date.fromisoformat(str(time)), timezone)
    except ValueError:
        return parse_time(time, timezone)


def _midnight(day: date, timezone: str) -> pd.Timestamp:
    """The day's first moment. Some zones skip midnight, or have it twice."""
    local = pd.Timestamp(day).tz_localize(timezone, ambiguous=True, nonexistent="shift_forward")
    return local.tz_convert("UTC")


def _is_usable(summary: StoredSummary, other: StoredSummary) -> bool:
    """Whether an hour is final. One that cannot be combined with `other` is refused."""
    if summary["provisional"]:
        return False
    for key in SHARED:
        if summary.get(key) != other.get(key):
            early, late = sorted([summary, other], key=lambda one: one["start"])
            raise InputError(
                f"The maps cannot be combined: {key} is {early.get(key)} at {early['start']} but "
                f"{late.get(key)} at {late['start']}. Choose one side with `end` or `start` "
                f"{late['start']}, or map all the hours again with the same settings."
            )
    return True

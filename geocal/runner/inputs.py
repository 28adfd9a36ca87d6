"""A region's readings and its grid, read and checked against each other."""

import logging
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from geocal.area import Area
from geocal.errors import InputError
from geocal.feeds import Clock
from geocal.hour import CARRY_OVER_HOURS, Mapper
from geocal.pollutants import POLLUTANTS
from geocal.publish import OutputFolder
from geocal.readings import check_shared_area, check_shared_hours, read_boundary, shift_warning
from geocal.runner.first_steps import saved_model
from geocal.runner.intake import Intake, clock_of, file_marks, joined_places
from geocal.runner.loading import Loader
from geocal.runner.schedule import held_hours
from geocal.runner.sources import ROLES, Source, sources_of
from geocal.settings import Region
from geocal.surface import Grid
from geocal.times import HOUR
from geocal.words import counted

log = logging.getLogger(__name__)

# How many hours, and at most how many rows of sensors, are searched for a shifted clock.
SAMPLE_HOURS = 96
SAMPLE_ROWS = 200_000
FEWEST_SAMPLE_HOURS = 6


class Inputs:
    """The sources of a region. Making one checks all that can be checked without reading them.

    Parameters
    ----------
    folder : OutputFolder or None
        Holds the archive. With None, nothing is written.
    tables : mapping
        DataFrames or paths that stand in for the files of sources, by the sources' names.
    area : Area or None
        Replaces the region's boundary.

    Attributes
    ----------
    timezone : str or None
        The zone whose hours are mapped; None until the stations have shown it.
    span : set of Timestamp
        The first and last hour of each source's files.
    """

    def __init__(
        self,
        region: Region,
        folder: OutputFolder | None = None,
        tables: Mapping[str, Any] | None = None,
        area: Area | None = None,
    ) -> None:
        self.region, self.pollutant = region, POLLUTANTS[region.pollutant]
        self.sources = sources_of(region, folder.private / "archive" if folder else None)
        self._tables = tables or {}
        self.timezone = region.timezone or ("UTC" if region.has_feeds else None)
        self.span: set[pd.Timestamp] = set()
        self._marks: dict[str, Any] = {}
        self._grid: Grid | None = None
        if area is None and region.boundary is not None:
            area = Area.within(read_boundary(region.boundary), region.crs)
        self._bounded = area is not None
        if area is not None:
            self._grid = Grid(area, region.resolution)
        models = [source.model for source in region.sensors if source.model]
        self._lookback_hours = max(
            (saved_model(path, region.pollutant).lookback_hours for path in models), default=0
        )

    @property
    def grid(self) -> Grid:
        if self._grid is None:
            raise InputError("The folder has no maps to take an extent from. Give --boundary.")
        return self._grid

    @property
    def window_hours(self) -> int:
        """How many earlier hours of readings can change an hour's map."""
        mapper = Mapper(self.loader(), self.grid, self.region.method, self.pollutant)
        return mapper.history_hours + self._lookback_hours

    @property
    def longest_window(self) -> pd.Timedelta:
        """How far back readings can matter, for any method and for a provisional map too."""
        hours = self.region.method.history_hours + CARRY_OVER_HOURS + self._lookback_hours
        return hours * HOUR

    @property
    def shared_hours(self) -> list[pd.Timestamp]:
        """The hours that have both sensors and stations, oldest first."""
        return sorted(held_hours(self.sources, "sensors") & held_hours(self.sources, "stations"))

    def loader(self, cache: Path | None = None) -> Loader:
        return Loader(self.sources, self.pollutant, self.timezone, cache)

    def keep_to(self, kept: Area | None) -> None:
        """Without a boundary, take the extent of a folder's earlier maps, and their CRS."""
        if kept is not None and self._grid is None:
            area = Area.within(kept.boundary, self.region.crs) if self.region.crs else kept
            self._grid = Grid(area, self.region.resolution)

    def read_files(
        self,
        sources: Sequence[Source],
        start: pd.Timestamp | None = None,
        end: pd.Timestamp | None = None,
        scratch: Path | None = None,
        clock: Clock | None = None,
        vet: Callable[[list[Intake]], None] = lambda _: None,
    ) -> None:
        """Archive what some file sources hold from `start`, with its history, up to `end`.

        Nothing is archived unless all of it can be read and fits together.
        """
        # A watch comes here every few minutes, and most often nothing has changed.
        before = {s.name: self._marks.pop(s.name, None) for s in sources}
        marks = {s.name: file_marks(s) for s in sources if s.name not in self._tables}
        if marks == before:
            self._marks |= marks
            return
        clock = clock or Clock()
        intakes = [Intake(s, self.pollutant, self._tables.get(s.name)) for s in sources]
        if self.timezone is None:
            stations = (each.first["time"] for each in intakes if each.source.role == "stations")
            self.timezone = clock_of(pd.concat(stations))
        early = self._grid or self._early_grid(intakes)
        since = start and start - self.longest_window
        for intake in intakes:
            intake.read(self.timezone, since, end, scratch, clock)
        if future := sum(intake.future_rows for intake in intakes):
            log.warning("Left out %s dated in the future.", counted(future, "row"))
            marks = {}  # their time may come
        if not self.region.has_feeds:
            self._check(intakes)
        if self._grid is None:
            area = self._area_of(intakes)
            self._grid = (
                early if early and early.area == area else Grid(area, self.region.resolution)
            )
        vet(intakes)
        for intake in intakes:
            intake.commit(clock)
        self.span = {pick(intake.hours) for intake in intakes for pick in (min, max)}
        self._marks |= marks

    def warn_of_shift(self) -> None:
        """Warn if the sensors' and the stations' clocks seem whole hours apart."""
        shared = self.shared_hours
        if len(shared) < FEWEST_SAMPLE_HOURS:
            return
        load, sample, rows = self.loader(), [], 0
        for hour in (hour for hour in shared if hour < shared[0] + SAMPLE_HOURS * HOUR):
            sample.append(load(hour))
            if (rows := rows + len(sample[-1].sensors)) > SAMPLE_ROWS:
                break
        tables = (
            pd.concat([getattr(each, role) for each in sample], ignore_index=True) for role in ROLES
        )
        if warning := shift_warning(*tables):
            log.warning("%s", warning)

    def _check(self, intakes: list[Intake]) -> None:
        hours = [
            pd.Series([hour for each in intakes if each.source.role == role for hour in each.hours])
            for role in ROLES
        ]
        check_shared_hours(*hours)
        sensors, stations = (joined_places(intakes, role) for role in ROLES)
        try:
            check_shared_area(sensors, stations, self._grid and self._grid.area.boundary)
        except InputError as error:
            check_shared_area(sensors, stations)
            if self._bounded:
                raise
            raise InputError(
                "These readings lie outside the area that the folder's earlier maps cover. "
                "Give another --out. To replace them on purpose, delete the folder first."
            ) from error

    def _early_grid(self, intakes: list[Intake]) -> Grid | None:
        """The grid of the first readings, so that an absurd resolution is refused at once."""
        try:
            area = self._area_of(intakes)
        except InputError:
            return None  # the rest may yet bring sensors and stations together
        return Grid(area, self.region.resolution)

    def _area_of(self, intakes: list[Intake]) -> Area:
        sensors, stations = (joined_places(intakes, role) for role in ROLES)
        check_shared_area(sensors, stations)
        return Area.around(sensors, stations, self.region.crs)

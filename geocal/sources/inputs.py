"""What a region asks for, and its files read and checked against each other."""

import logging
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import pandas as pd

from geocal.area import Area
from geocal.errors import InputError
from geocal.feeds import Clock, allowing_for_delays
from geocal.grids.fields import Extent
from geocal.grids.layers import Layers
from geocal.mapping.catalogue import method_for
from geocal.mapping.grid import Grid
from geocal.mapping.method import CARRY_OVER_HOURS, Method
from geocal.pollutants import POLLUTANTS, Pollutant
from geocal.provenance import ROLES, Role
from geocal.readings import (
    check_options_used,
    check_shared_area,
    check_shared_hours,
    check_units_agree,
    read_boundary,
    shift_warning,
)
from geocal.settings import FileSource, Region
from geocal.sources.dataset import Dataset, hours_held
from geocal.sources.first_steps import SavedModel
from geocal.sources.ingest import Ingest, Survey, clock_of
from geocal.sources.source import Source, sources_of
from geocal.times import HOUR
from geocal.words import counted

log = logging.getLogger(__name__)

# How many hours, and at most how many rows of sensors, are searched for a shifted clock.
SAMPLE_HOURS = 96
SAMPLE_ROWS = 200_000
FEWEST_SAMPLE_HOURS = 6


@dataclass(frozen=True)
class ReadFiles:
    """Files that have been read and fit together, but are not archived yet."""

    ingests: list[Ingest]
    timezone: str
    grid: Grid

    def commit(self, clock: Clock) -> dict[str, Source]:
        """Archive the readings, and give each source with them, by name."""
        return {ingest.source.name: ingest.commit(clock) for ingest in self.ingests}


@dataclass(frozen=True)
class Inputs:
    """A region's sources and method, checked as far as can be without reading anything.

    Attributes
    ----------
    grid : Grid or None
        None if the region has no boundary.
    archive : Path or None
        None for a call that writes nothing.
    """

    region: Region
    sources: list[Source]
    method: Method
    grid: Grid | None
    archive: Path | None = None

    @classmethod
    def of(
        cls,
        region: Region,
        archive: Path | None = None,
        tables: Mapping[Role, Any] | None = None,
        boundary: Any = None,
        method: Method | None = None,
    ) -> Self:
        """`tables`, `boundary` and `method` are Python objects that stand in for the region's."""
        sources = sources_of(region, archive, tables or {})
        region = allowing_for_delays(region)
        method = method or method_for(region.method)
        for role in ROLES if method.needs_sensors else ["stations"]:
            if not getattr(region, role):
                raise InputError(
                    f"No {role} are given. Give `{role}`, or a region file with [[{role}]]."
                )
        boundary = region.boundary if boundary is None else boundary
        area = None if boundary is None else Area.within(read_boundary(boundary), region.crs)
        if region.has_grids and not method.uses_grids:
            raise InputError(
                f"The method {method.name} has no use for `elevation`, `background` or "
                "`covariates`. Leave them out, or use auto."
            )
        grid = Grid(area, region.resolution) if area else None
        inputs = cls(region, sources, method, grid, archive)
        inputs.lookback_hours  # noqa: B018 (loads the saved models, so that a bad one is refused now)
        return inputs

    @property
    def pollutant(self) -> Pollutant:
        return POLLUTANTS[self.region.pollutant]

    @property
    def timezone(self) -> str | None:
        """The zone whose hours are mapped; None if the stations' files are to show it."""
        return self.region.timezone or ("UTC" if self.region.has_feeds else None)

    @property
    def reach_back(self) -> pd.Timedelta:
        """How far back readings can matter, for any method and for a provisional map too."""
        history_hours = max(self.method.window_hours, self.region.method.history_hours)
        return (history_hours + CARRY_OVER_HOURS + self.lookback_hours) * HOUR

    @cached_property
    def lookback_hours(self) -> int:
        """How many earlier hours of readings a saved model's first step draws on."""
        models = (
            SavedModel(s.model, self.region.pollutant) for s in self.region.sensors if s.model
        )
        return max((model.lookback_hours for model in models), default=0)

    def grid_in(self, kept: Area | None) -> Grid | None:
        """The boundary's grid; without one, that of the area which a folder has `kept`."""
        if self.grid or kept is None:
            return self.grid
        area = Area.within(kept.boundary, self.region.crs) if self.region.crs else kept
        return Grid(area, self.region.resolution)

    def dataset(
        self,
        sources: Iterable[Source],
        timezone: str | None,
        grid: Grid | None = None,
        from_archive: bool = False,
    ) -> Dataset:
        """With the gridded inputs around `grid`, which a region with no boundary must give."""
        sources = tuple(sources)
        hours = self.method.window_hours
        for source in sources if from_archive else ():
            if source.unclaimed and source.archive and not source.archive.record():
                raise InputError(
                    f"The archive has no source {source.name}, but has {source.unclaimed[0].name}. "
                    "If it was renamed, run it once without `from_archive`, or keep its old name."
                )
        provenance = tuple(source.provenance() for source in sources)
        layers = self.layers(
            grid, {key.hour for s in sources for key in s.partitions}, from_archive
        )
        return Dataset(
            sources, provenance, self.pollutant, timezone, hours, self.region.simulated, layers
        )

    def layers(
        self, grid: Grid | None, hours: Collection[pd.Timestamp], from_archive: bool = False
    ) -> Layers:
        if not (self.region.has_grids and hours):
            return Layers()
        grid = grid or self.grid
        assert grid is not None
        extent = Extent(grid, self.region.method.reach_m)
        span = min(hours) - self.reach_back, max(hours)
        return Layers.read(self.region, extent, span, self.grid_archive, from_archive)

    @property
    def grid_archive(self) -> Path | None:
        return self.archive and self.archive / self.region.pollutant / "grids"

    def read_files(
        self,
        sources: Sequence[Source],
        start: pd.Timestamp | None = None,
        end: pd.Timestamp | None = None,
        kept: Area | None = None,
        scratch: Path | None = None,
        clock: Clock | None = None,
    ) -> ReadFiles:
        """Read what some sources hold from `start`, with its history, up to `end`."""
        ingests = [Ingest(source, self.pollutant) for source in sources]
        stations = [each.first["time"] for each in ingests if each.source.role == "stations"]
        timezone = self.timezone or clock_of(pd.concat(stations))
        grid = self.grid_in(kept)
        if grid is None:
            self._check_resolution(ingests)
        for ingest in ingests:
            ingest.read(timezone, start and start - self.reach_back, end, scratch, clock or Clock())
        if future := sum(ingest.future_rows for ingest in ingests):
            log.warning("Left out %s dated in the future.", counted(future, "row"))
        self.check_together(ingests, grid)
        return ReadFiles(ingests, timezone, grid or self.grid_around(ingests))

    def as_archived(self, sources: Iterable[Source], kept: Area | None) -> ReadFiles:
        """For a run that reads no files: the clock and the grid of what its `sources` hold."""
        grid = self.grid_in(kept)
        if grid is None:
            raise InputError("The folder has no maps to take an extent from. Give `boundary`.")
        stations = pd.to_datetime(sorted(hours_held(sources, "stations")), utc=True)
        return ReadFiles([], self.timezone or clock_of(pd.Series(stations)), grid)

    def check_together(self, surveys: Sequence[Survey], grid: Grid | None) -> None:
        """Refuse sources that do not fit each other, or the `grid`."""
        stated = ((each.source.settings, each.interpretation) for each in surveys)
        files = [(options, found) for options, found in stated if isinstance(options, FileSource)]
        check_options_used(files)
        check_units_agree(files)
        if len(surveys) < len(self.sources):
            return  # the others are feeds, which have yet to be heard
        sensors = [each for each in surveys if each.source.role == "sensors"]
        if sensors and not self.region.has_feeds:
            check_shared_hours(hours_in(surveys, "sensors"), hours_in(surveys, "stations"))
            columns = {name for each in sensors for name in each.columns}
            for name in set(getattr(self.method, "covariates", ())) - columns:
                raise InputError(
                    f"The sensors have no {name}. Add it, or take it out of covariates."
                )
        places = _places(surveys)
        check_shared_area(*places)
        try:
            check_shared_area(*places, grid.area.boundary if grid else None)
        except InputError as error:
            if self.grid:
                raise
            raise InputError(
                "These readings lie outside the area that the folder's earlier maps cover. "
                "Give another `out`. To replace them on purpose, delete the folder first."
            ) from error

    def grid_around(self, surveys: Sequence[Survey]) -> Grid:
        """The grid of the instruments' own extent."""
        return Grid(Area.around(*_places(surveys), self.region.crs), self.region.resolution)

    def _check_resolution(self, ingests: list[Ingest]) -> None:
        """Refuse an absurd resolution at once, by the extent of the first readings."""
        try:
            check_shared_area(*_places(ingests))
        except InputError:
            return  # the rest may yet bring sensors and stations together
        self.grid_around(ingests)


def warn_of_shift(dataset: Dataset) -> None:
    """Warn if the sensors' and the stations' clocks seem whole hours apart."""
    shared = dataset.shared_hours()
    sample = []
    rows = 0
    if len(shared) < FEWEST_SAMPLE_HOURS or not dataset.hours("sensors"):
        return
    for hour in (hour for hour in shared if hour < shared[0] + SAMPLE_HOURS * HOUR):
        sample.append(dataset.readings(hour))
        if (rows := rows + len(sample[-1].sensors)) > SAMPLE_ROWS:
            break
    tables = (pd.concat([getattr(h, role) for h in sample], ignore_index=True) for role in ROLES)
    if warning := shift_warning(*tables):
        log.warning("%s", warning)


def hours_in(surveys: Iterable[Survey], role: Role) -> set[pd.Timestamp]:
    return {hour for each in surveys if each.source.role == role for hour in each.hours}


def _places(surveys: Sequence[Survey]) -> tuple[pd.DataFrame, pd.DataFrame]:
    sensors, stations = ([s.places for s in surveys if s.source.role == role] for role in ROLES)
    return pd.concat(sensors or stations), pd.concat(stations)

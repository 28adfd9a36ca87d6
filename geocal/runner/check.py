"""Trying a region's settings and sources, or some tables alone, without writing anything."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import cast

import pandas as pd
import shapely

from geocal.area import is_inside
from geocal.errors import GeocalError, InputError
from geocal.feeds import Clock, FeedError, LiveFeed
from geocal.flags import Flag
from geocal.mapping.grid import Grid
from geocal.mapping.instruments import check_station_count
from geocal.mapping.layers import BACKGROUND, ELEVATION
from geocal.pollutants import POLLUTANTS
from geocal.provenance import ROLES, Role
from geocal.readings import check_options_used, containers
from geocal.readings.containers import is_data
from geocal.readings.hourly import with_flags
from geocal.readings.vocabulary import as_pollutant
from geocal.runner.selection import Selection, with_own_feeds
from geocal.settings import FileOptions, FileSource
from geocal.settings.keywords import Regions
from geocal.settings.webmap import scale_for
from geocal.sources.ingest import Survey, file_readings
from geocal.sources.inputs import Inputs
from geocal.sources.polling import pollers_of
from geocal.sources.snapshots import add_keys
from geocal.sources.source import Source
from geocal.times import HOUR, iso
from geocal.words import counted

FIRST_ROWS = 5
BACKGROUND_HOURS = 24


@dataclass(frozen=True)
class Finding:
    """One line of `geocal check`, with the error that it reports, if any."""

    words: str
    error: GeocalError | None = None


def is_region_file(name: str) -> bool:
    """Whether a path is to be taken for settings, and not for readings."""
    path = Path(name)
    return path.suffix == ".toml" or (path.is_file() and not is_data(Path(path.name)))


def check_files(
    files: list[str], options: FileOptions, pollutant: str, role: Role | None
) -> Iterator[Finding]:
    """Read some tables, and say what was understood of them."""
    settings = FileSource(files=tuple(files), **dict(options))
    # With no role, the reader takes the tables for either.
    tally = _Tally(Source(settings, cast(Role, role)), as_pollutant(pollutant))

    def read() -> str:
        for readings, _ in file_readings(
            tally.source, tally.pollutant, interpretation=tally.interpretation
        ):
            tally.add(readings, readings["time"].dt.floor("h"))
        check_options_used([(options, tally.interpretation)])
        return tally.in_words()

    yield _finding(tally.pollutant.label, read)
    yield from tally.details(with_rows=True)


def check_regions(
    regions: Regions, offline: bool, clock: Clock | None = None, with_rows: bool = False
) -> Iterator[Finding]:
    """Describe each chosen pollutant's region, then try each source, asking each service once.

    Offline, only the settings are checked.
    """
    if not regions.is_site:
        yield from _check_all([Inputs.of(regions.first)], offline, clock, with_rows)
        return
    selection, usable, unused = Selection(regions.listed), [], []
    for name in regions.chosen:
        label, given = POLLUTANTS[name].label, regions.listed[name]
        try:
            inputs = Inputs.of(with_own_feeds(name, regions.listed))
            usable.append(inputs if offline else selection.narrowed(inputs))
        except InputError as error:
            yield Finding(f"{label}: FAILED. {error}", error)
            continue
        used = {source.name for source in usable[-1].sources}
        for role in ROLES:
            names = (source.name for source in getattr(given, role) if source.name not in used)
            unused += [Finding(f"{n} ({role}): not used, as it has no {label}.") for n in names]
    yield from _check_all(usable, offline, clock, with_rows)
    yield from unused


def _finding(label: str, attempt: Callable[[], str]) -> Finding:
    """What an `attempt` says, or why it failed."""
    try:
        return Finding(f"{label}: {attempt()}")
    except GeocalError as error:
        return Finding(f"{label}: FAILED. {error}", error)


def _check_all(
    every: list[Inputs], offline: bool, clock: Clock | None, with_rows: bool
) -> Iterator[Finding]:
    pollers = {poller.source.name: poller for poller in pollers_of(every, None, clock or Clock())}
    feeds = {name: poller.feeds_by_pollutant() for name, poller in pollers.items()}

    def attempt(tally: _Tally, inputs: Inputs) -> str:
        name = tally.source.name
        live = feeds[name][inputs.pollutant] if name in pollers else None
        words = _untried(tally.source, live) if offline else _tried(tally, inputs, live)
        cost = live and pollers[name].describe_cost()
        return f"{words} {cost}" if cost else words

    for inputs in every:
        yield from map(Finding, _describe(inputs))
        tallies = [_Tally(source, inputs.pollutant) for source in inputs.sources]
        is_read = not offline
        for tally in tallies:
            label = f"{tally.source.name} ({tally.source.role})"
            finding = _finding(label, partial(attempt, tally, inputs))
            is_read &= finding.error is None
            yield finding
            yield from tally.details(with_rows)
        grid = inputs.grid
        if is_read:
            try:
                inputs.check_together(tallies, grid)
                grid = grid or inputs.grid_around(tallies)
            except InputError as error:
                yield Finding(f"FAILED. {error}", error)
        yield from _grids(inputs, grid, {hour for tally in tallies for hour in tally.hours})


def _describe(inputs: Inputs) -> Iterator[str]:
    region = inputs.region
    scale = scale_for(region.map, inputs.pollutant, region.timezone)
    yield (
        f"{region.name or 'The region'}: {inputs.pollutant.label} by the method "
        f"{region.method.name}, on the scale {scale.name}."
    )
    if inputs.grid is None:
        yield "Grid: no boundary, so the first run's instruments set the extent."
    else:
        cells = counted(len(inputs.grid.centres), "cell")
        yield f"Grid: {cells} of {region.resolution:g} m in {inputs.grid.area.crs}."


def _grids(inputs: Inputs, grid: Grid | None, hours: set[pd.Timestamp]) -> Iterator[Finding]:
    """Read each gridded input apart, so that a fault in one does not hide the others."""
    region = inputs.region
    # With no archive, a background's fields are held in memory, so the last hours must do.
    end = max(hours, default=None)
    last = [hour for hour in hours if end - hour < BACKGROUND_HOURS * HOUR]

    def read(name: str) -> str:
        if not (grid and last):
            return "not read."
        kept = {key: None for key in (ELEVATION, BACKGROUND) if key != name}
        covariates = {key: path for key, path in region.covariates.items() if key == name}
        alone = region.model_copy(update={**kept, "covariates": covariates})
        layers = replace(inputs, region=alone).layers(grid, last)
        covered = sum(layers.of(hour).get(name) is not None for hour in last)
        share = f", and has {covered} of the readings' last {counted(len(last), 'hour')}"
        return f"was read{'' if layers.fields is None else share}."

    for name in *filter(partial(getattr, region), (ELEVATION, BACKGROUND)), *region.covariates:
        yield _finding(f"{name} (grid)", partial(read, name))


@dataclass
class _Tally(Survey):
    """What a check says of one source's readings."""

    times: list[pd.Timestamp] = field(default_factory=list)
    flags: Counter[str] = field(default_factory=Counter)
    first: pd.DataFrame = field(default_factory=pd.DataFrame)

    def add(self, readings: pd.DataFrame, hours: pd.Series) -> None:
        self.hours.update(hours.unique())
        self.columns.update(readings.columns)
        places = readings.reindex(columns=["id", "lon", "lat", "indoor"])
        self.places = pd.concat([self.places, places]).drop_duplicates()
        self.times += list(readings["time"].agg(["min", "max"]))
        flagged = with_flags(readings.assign(hour=hours), self.pollutant).drop(columns="hour")
        self.flags.update(flagged["flag"].value_counts().to_dict())
        if self.first.empty:
            self.first = flagged.head(FIRST_ROWS)

    def in_words(self, boundary: shapely.Geometry | None = None) -> str:
        ids = self.places["id"]
        found = [counted(ids.nunique(), "instrument")]
        if boundary:
            inside = is_inside(boundary, self.places["lon"], self.places["lat"])
            found.append(f"{ids[inside].nunique():,} inside the boundary")
        if unplaced := ids.nunique() - ids[self.places["lon"].notna()].nunique():
            found.append(f"{unplaced:,} with no position")
        if indoors := ids[self.places["indoor"].eq(True)].nunique():
            found.append(f"{indoors:,} indoors")
        found.append(f"readings from {iso(min(self.times))} to {iso(max(self.times))}")
        found += [f"{n:,} {flag}" for flag, n in self.flags.most_common() if flag != Flag.OK]
        return ", ".join(found) + "."

    def details(self, with_rows: bool) -> Iterator[Finding]:
        """How its tables were read, and perhaps their first rows."""
        options = self.source.settings
        if isinstance(options, FileSource):
            yield from map(Finding, self.interpretation.describe(options, options.files))
        if with_rows and not self.first.empty:
            shown = self.first.assign(time=self.first["time"].map(iso))
            # A file's text must not steer the terminal.
            shown = shown.replace(r"[\x00-\x1f\x7f-\x9f]", "?", regex=True)
            rows = shown.to_string(index=False, na_rep="", float_format="{:.7g}".format)
            heading = "  First rows as read (starts in UTC, values in µg/m³):"
            yield Finding("\n    ".join([heading, *rows.splitlines()]))


def _untried(source: Source, live: LiveFeed | None) -> str:
    state = f"{live.feed.title}, not tried." if live else "not read."
    try:
        if live:
            live.checked_key()
        elif isinstance(source.settings, FileSource):
            return f"{counted(len(containers(source.settings.files)), 'file')}, {state}"
    except InputError as error:
        return f"{state} {error}"
    return state


def _tried(tally: _Tally, inputs: Inputs, live: LiveFeed | None) -> str:
    source, batch = tally.source, live.latest() if live else None
    if batch and batch.readings.empty:
        raise FeedError("It answered, but has no instrument in the region. Check boundary.")
    pieces = file_readings(source, tally.pollutant, interpretation=tally.interpretation)
    for readings, reply in [(batch.readings, batch)] if batch else pieces:
        tally.add(readings, add_keys(readings, inputs.timezone, reply and reply.made_at)["hour"])
        if source.role == "stations":
            check_station_count(tally.places["id"].nunique())
        source = source.having(readings)
    found = tally.in_words(inputs.grid.area.boundary if inputs.grid else None)
    if source.role == "stations":
        return found
    terms, step = source.provenance().terms, source.first_step(inputs.pollutant.name)
    positions = "rounded" if terms.round_positions else "exact"
    shown = f"published, at {positions} positions" if terms.publish_sensors else "not published"
    return f"{found} First step: {step}. Single sensors are {shown}."

"""Trying a region's settings and sources, or some tables alone, without writing anything."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, cast

import pandas as pd
import shapely

from geocal.area import is_inside
from geocal.errors import GeocalError, InputError
from geocal.feeds import Batch, Clock, FeedError, LiveFeed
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
    try:
        for readings, _ in tally.pieces():
            tally.add(readings, readings["time"].dt.floor("h"))
        check_options_used([(options, tally.interpretation)])
    except InputError as error:
        yield Finding(f"{tally.pollutant.label}: FAILED. {error}", error)
    else:
        yield Finding(f"{tally.pollutant.label}: {tally.in_words()}.")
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


def _check_all(
    every: list[Inputs], offline: bool, clock: Clock | None, with_rows: bool
) -> Iterator[Finding]:
    pollers = {poller.source.name: poller for poller in pollers_of(every, None, clock or Clock())}
    feeds = {name: poller.feeds_by_pollutant() for name, poller in pollers.items()}
    for inputs in every:
        yield from map(Finding, _describe(inputs))
        tallies = [_Tally(source, inputs.pollutant) for source in inputs.sources]
        faultless = True
        for tally in tallies:
            source, poller = tally.source, pollers.get(tally.source.name)
            label = f"{source.name} ({source.role})"
            try:
                live = feeds[source.name][inputs.pollutant] if poller else None
                words = _untried(source, live) if offline else _tried(tally, inputs, live)
                cost = poller.describe_cost() if poller else None
                yield Finding(f"{label}: {words} {cost}" if cost else f"{label}: {words}")
            except GeocalError as error:
                faultless = False
                yield Finding(f"{label}: FAILED. {error}", error)
            yield from tally.details(with_rows)
        grid = None if offline else inputs.grid
        if faultless and not offline:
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
    own: dict[str, dict[str, Any]] = {
        key: {key: getattr(region, key)} for key in (ELEVATION, BACKGROUND) if getattr(region, key)
    }
    own |= {name: {"covariates": {name: path}} for name, path in region.covariates.items()}
    without = region.model_copy(update={ELEVATION: None, BACKGROUND: None, "covariates": {}})
    for name, setting in own.items():
        if not (grid and hours):
            yield Finding(f"{name} (grid): not read.")
            continue
        # With no archive, a background's fields are held in memory.
        last = sorted(hours)[-BACKGROUND_HOURS:]
        last = [hour for hour in last if hour > last[-1] - BACKGROUND_HOURS * HOUR]
        try:
            layers = replace(inputs, region=without.model_copy(update=setting)).layers(grid, last)
            covered = sum(layers.of(hour).get(name) is not None for hour in last)
        except GeocalError as error:
            yield Finding(f"{name} (grid): FAILED. {error}", error)
            continue
        share = f", and has {covered} of the readings' last {counted(len(last), 'hour')}"
        yield Finding(f"{name} (grid): was read{'' if layers.fields is None else share}.")


@dataclass
class _Tally(Survey):
    """What a check says of one source's readings."""

    times: list[pd.Timestamp] = field(default_factory=list)
    flags: Counter[str] = field(default_factory=Counter)
    first: pd.DataFrame = field(default_factory=pd.DataFrame)

    def pieces(self) -> Iterator[tuple[pd.DataFrame, Batch | None]]:
        return file_readings(self.source, self.pollutant, interpretation=self.interpretation)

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
        return ", ".join(found)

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
    for readings, reply in [(batch.readings, batch)] if batch else tally.pieces():
        tally.add(readings, add_keys(readings, inputs.timezone, reply and reply.made_at)["hour"])
        if source.role == "stations":
            check_station_count(tally.places["id"].nunique())
        if "id_is_name" in readings:
            source = replace(source, ids_are_names=True)
        if reply:
            source = replace(source, feed_names=(*source.feed_names, reply.feed.name))
    found = tally.in_words(inputs.grid.area.boundary if inputs.grid else None)
    if source.role == "stations":
        return f"{found}."
    terms, step = source.provenance().terms, source.first_step(inputs.pollutant.name)
    positions = "rounded" if terms.round_positions else "exact"
    shown = f"published, at {positions} positions" if terms.publish_sensors else "not published"
    return f"{found}. First step: {step}. Single sensors are {shown}."

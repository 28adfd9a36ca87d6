"""Trying a region's settings and sources, or some tables alone, without writing anything."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd
import shapely

from geocal.errors import GeocalError, InputError
from geocal.feeds import Batch, Clock, FeedError, iter_saved_reply
from geocal.flags import Flag
from geocal.pollutants import Pollutant
from geocal.provenance import ROLES, Role
from geocal.readings import (
    Interpretation,
    check_options_used,
    check_shared_area,
    check_shared_hours,
    containers,
    hourly_means,
    iter_readings,
)
from geocal.readings.containers import is_data
from geocal.readings.headers import listed
from geocal.readings.vocabulary import as_pollutant
from geocal.settings import FeedSource, FileOptions, FileSource, Region
from geocal.settings.webmap import scale_for
from geocal.sources.first_steps import saved_model
from geocal.sources.ingest import file_readings
from geocal.sources.inputs import Inputs
from geocal.sources.polling import Poller
from geocal.sources.snapshots import add_keys
from geocal.sources.source import Source
from geocal.times import iso
from geocal.words import counted

FIRST_ROWS = 5
MOST_LAYOUTS = 3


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
    measured, seen = as_pollutant(pollutant), _Seen()
    for readings, _ in _pieces(Source(settings, role or "sensors"), measured, seen, role):
        seen.add(readings["time"].dt.floor("h").unique(), readings, measured)
    check_options_used([(options, seen.read)])
    yield Finding(f"{measured.label}: {', '.join(seen.in_words())}.")
    yield from map(Finding, [*_layouts(seen.read), _first_rows(seen.first)])


def check_region(
    region: Region, offline: bool, clock: Clock | None = None, with_rows: bool = False
) -> Iterator[Finding]:
    """Describe the region, then try each source. Offline, only the settings are checked."""
    inputs = Inputs.of(region)
    scale = scale_for(region.map, inputs.pollutant, region.timezone)
    yield Finding(
        f"{region.name or 'The region'}: {inputs.pollutant.label} by the method "
        f"{region.method.name}, on the scale {scale.name}."
    )
    if inputs.grid is None:
        yield Finding("Grid: no boundary, so the first run's instruments set the extent.")
    else:
        cells = counted(len(inputs.grid.centres), "cell")
        yield Finding(f"Grid: {cells} of {region.resolution:g} m in {inputs.grid.area.crs}.")

    tried = [(source, _Seen()) for source in inputs.sources]
    faultless = True
    for source, own in tried:
        label = f"{source.name} ({source.role})"
        try:
            words = _untried(source, inputs) if offline else _tried(source, inputs, clock, own)
            yield Finding(f"{label}: {words}")
            yield from map(Finding, _layouts(own.read))
            if with_rows and not offline:
                yield Finding(_first_rows(own.first))
        except GeocalError as error:
            faultless = False
            yield Finding(f"{label}: FAILED. {error}", error)
    if faultless and not offline:
        boundary = inputs.grid.area.boundary if inputs.grid else None
        try:
            files = ((s.settings, own.read) for s, own in tried)
            check_options_used((o, read) for o, read in files if isinstance(o, FileSource))
            roles = [[own for source, own in tried if source.role == role] for role in ROLES]
            if not region.has_feeds:
                hours = ({hour for own in each for hour in own.hours} for each in roles)
                check_shared_hours(*(pd.Series(sorted(each)) for each in hours))
            sensors, stations = (pd.concat([own.places for own in each]) for each in roles)
            check_shared_area(sensors, stations, boundary)
        except InputError as error:
            yield Finding(f"FAILED. {error}", error)


class _Seen:
    """A tally of one source's readings."""

    def __init__(self) -> None:
        self.read = Interpretation()
        self.hours: set[pd.Timestamp] = set()
        self.times: list[pd.Timestamp] = []
        self.flags = Counter[str]()
        self.indoors: set[str] = set()
        self.first = self.places = pd.DataFrame()

    def add(
        self, hours: Iterable[pd.Timestamp], readings: pd.DataFrame, pollutant: Pollutant
    ) -> None:
        self.hours.update(hours)
        self.places = pd.concat([self.places, readings[["id", "lon", "lat"]]]).drop_duplicates()
        self.times += [readings["time"].min(), readings["time"].max()]
        self.first = readings.head(FIRST_ROWS) if self.first.empty else self.first
        if "indoor" in readings:
            self.indoors.update(readings["id"][readings["indoor"].eq(True)].unique())
        if "value" in readings:
            self.flags.update(hourly_means(readings, pollutant)["flag"].value_counts().to_dict())

    def in_words(self, boundary: shapely.Geometry | None = None) -> list[str]:
        ids = self.places["id"]
        found = [counted(ids.nunique(), "instrument")]
        if boundary:
            lon, lat = self.places[["lon", "lat"]].to_numpy(dtype=float).T
            inside = shapely.contains_xy(boundary, [lon, lon + 360], [lat, lat])
            found.append(f"{ids[inside.any(axis=0)].nunique():,} inside the boundary")
        if unplaced := ids.nunique() - ids[self.places["lon"].notna()].nunique():
            found.append(f"{unplaced:,} with no position")
        if self.indoors:
            found.append(f"{len(self.indoors):,} indoors")
        found.append(f"readings from {iso(min(self.times))} to {iso(max(self.times))}")
        return found + [f"{n:,} {flag}" for flag, n in self.flags.most_common() if flag != Flag.OK]


def _pieces(
    source: Source, pollutant: Pollutant, seen: _Seen, role: Role | None
) -> Iterator[tuple[pd.DataFrame, Batch | None]]:
    """`file_readings`, with what was understood of them if they are all tables."""
    options = source.settings
    assert isinstance(options, FileSource)
    files = containers(options.files)
    if reply := next(
        (r for f in files for r in iter_saved_reply(f, pollutant, role, options)), None
    ):
        return file_readings(replace(source, role=role or reply.feed.role), pollutant)
    if options.model:
        further = saved_model(options.model, pollutant.name).further_inputs
        options = options.model_copy(update={"inputs": (*options.inputs, *further)})
    chunks = iter_readings(files, options, pollutant, role=role, interpretation=seen.read)
    return ((chunk, None) for chunk in chunks)


def _layouts(read: Interpretation) -> Iterator[str]:
    for table in read.tables[:MOST_LAYOUTS]:
        used = [f"{name} = {' + '.join(map(repr, each))}" for name, each in table.used.items()]
        lines = {
            "Columns used": ", ".join(used),
            "Columns ignored": listed(table.ignored, 50) or "none",
            "Ids": table.id_origin and f"from {table.id_origin}",
            "Time zone": table.zone,
            "Times label": f"the {table.stamp} of their period",
            "Unit": table.unit,
        }
        shown = (f"    {name + ':':17}{words}" for name, words in lines.items() if words)
        yield "\n".join([f"  {table.file}", *shown])
    if others := read.tables[MOST_LAYOUTS:]:
        yield f"  And {counted(len(others), 'table')} with other headers."


def _first_rows(readings: pd.DataFrame) -> str:
    # A file's text must not steer the terminal.
    shown = readings.assign(time=readings["time"].map(iso)).replace(
        r"[\x00-\x1f\x7f-\x9f]", "?", regex=True
    )
    rows = shown.to_string(index=False, na_rep="", float_format="{:.7g}".format).splitlines()
    return "\n    ".join(["  First rows as read (starts in UTC, values in µg/m³):", *rows])


def _untried(source: Source, inputs: Inputs) -> str:
    if not isinstance(source.settings, FeedSource):
        try:
            return f"{counted(len(containers(source.settings.files)), 'file')}, not read."
        except InputError as error:
            return f"not read. {error}"
    poller = Poller(source, inputs, None, Clock())
    try:
        poller.live.check_key()
    except InputError as error:
        return f"{poller.live.feed.title}, not tried. {error}{_cost(poller)}"
    return f"{poller.live.feed.title}, not tried.{_cost(poller)}"


def _tried(source: Source, inputs: Inputs, clock: Clock | None, seen: _Seen) -> str:
    pieces: Iterable[tuple[pd.DataFrame, Batch | None]]
    poller = Poller(source, inputs, None, clock or Clock()) if source.is_feed else None
    if poller:
        batch = poller.live.latest()
        if batch.readings.empty:
            raise FeedError("It answered, but has no instrument in the region. Check boundary.")
        pieces = [(batch.readings, batch)]
    else:
        pieces = _pieces(source, inputs.pollutant, seen, source.role)
    for readings, reply in pieces:
        hours = add_keys(readings, inputs.timezone, reply and reply.made_at)["hour"].unique()
        seen.add(hours, readings, inputs.pollutant)
        if "id_is_name" in readings:
            source = replace(source, ids_are_names=True)
        if reply:
            source = replace(source, feed_names=(*source.feed_names, reply.feed.name))
    found = seen.in_words(inputs.grid.area.boundary if inputs.grid else None)
    return f"{', '.join(found)}.{_treatment(source, inputs)}{_cost(poller)}"


def _cost(poller: Poller | None) -> str:
    return f" {cost}" if poller and (cost := poller.describe_cost()) else ""


def _treatment(source: Source, inputs: Inputs) -> str:
    if source.role == "stations":
        return ""
    terms, step = source.provenance().terms, source.first_step(inputs.pollutant.name)
    positions = "rounded" if terms.round_positions else "exact"
    shown = f"published, at {positions} positions" if terms.publish_sensors else "not published"
    return f" First step: {step}. Single sensors are {shown}."

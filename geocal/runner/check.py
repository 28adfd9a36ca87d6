"""Trying a region's settings and each of its sources, without writing anything."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

import pandas as pd
import shapely

from geocal.errors import GeocalError, InputError
from geocal.feeds import Batch, Clock, FeedError
from geocal.flags import Flag
from geocal.provenance import ROLES, Role
from geocal.readings import check_shared_area, check_shared_hours, containers, hourly_means
from geocal.settings import FeedSource, Region
from geocal.settings.webmap import scale_for
from geocal.sources.ingest import file_readings
from geocal.sources.inputs import Inputs
from geocal.sources.polling import Poller
from geocal.sources.snapshots import add_keys
from geocal.sources.source import Source
from geocal.times import iso
from geocal.words import counted


@dataclass(frozen=True)
class Finding:
    """One line of `geocal check`, with the error that it reports, if any."""

    words: str
    error: GeocalError | None = None


def check_region(region: Region, offline: bool, clock: Clock | None = None) -> Iterator[Finding]:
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

    seen = {role: _Seen() for role in ROLES}
    faultless = True
    for source in inputs.sources:
        label = f"{source.name} ({source.role})"
        try:
            words = _untried(source, inputs) if offline else _tried(source, inputs, clock, seen)
            yield Finding(f"{label}: {words}")
        except GeocalError as error:
            faultless = False
            yield Finding(f"{label}: FAILED. {error}", error)
    if faultless and not offline:
        boundary = inputs.grid.area.boundary if inputs.grid else None
        try:
            if not region.has_feeds:
                check_shared_hours(*(pd.Series(sorted(seen[role].hours)) for role in ROLES))
            check_shared_area(seen["sensors"].places, seen["stations"].places, boundary)
        except InputError as error:
            yield Finding(f"FAILED. {error}", error)


class _Seen:
    """The hours and the instruments of some readings."""

    def __init__(self) -> None:
        self.hours: set[pd.Timestamp] = set()
        self.places = pd.DataFrame()

    def add(self, hours: Iterable[pd.Timestamp], readings: pd.DataFrame) -> None:
        self.hours.update(hours)
        self.places = pd.concat([self.places, readings[["id", "lon", "lat"]]]).drop_duplicates()


def _untried(source: Source, inputs: Inputs) -> str:
    if not isinstance(source.settings, FeedSource):
        try:
            return f"{counted(len(containers(source.settings.files)), 'file')}, not read."
        except InputError as error:
            return f"not read. {error}"
    live = Poller(source, inputs, None, Clock()).live
    try:
        live.check_key()
    except InputError as error:
        return f"{live.feed.title}, not tried. {error}"
    return f"{live.feed.title}, not tried."


def _tried(source: Source, inputs: Inputs, clock: Clock | None, seen: Mapping[Role, _Seen]) -> str:
    pieces: Iterable[tuple[pd.DataFrame, Batch | None]]
    if source.is_feed:
        batch = Poller(source, inputs, None, clock or Clock()).live.latest()
        if batch.readings.empty:
            raise FeedError("It answered, but has no instrument in the region. Check boundary.")
        pieces = [(batch.readings, batch)]
    else:
        pieces = file_readings(source, inputs.pollutant)
    own, flags, times = _Seen(), Counter[str](), []
    for readings, reply in pieces:
        hours = add_keys(readings, inputs.timezone, reply and reply.made_at)["hour"].unique()
        for tally in own, seen[source.role]:
            tally.add(hours, readings)
        times += [readings["time"].min(), readings["time"].max()]
        if "value" in readings:
            flags.update(hourly_means(readings, inputs.pollutant)["flag"].value_counts().to_dict())
        if "id_is_name" in readings:
            source = replace(source, ids_are_names=True)
        if reply:
            source = replace(source, feed_names=(*source.feed_names, reply.feed.name))

    found = [counted(own.places["id"].nunique(), "instrument")]
    if inputs.grid:
        lon, lat = own.places[["lon", "lat"]].to_numpy(dtype=float).T
        inside = shapely.contains_xy(inputs.grid.area.boundary, [lon, lon + 360], [lat, lat])
        found.append(f"{own.places['id'][inside.any(axis=0)].nunique():,} inside the boundary")
    found.append(f"readings from {iso(min(times))} to {iso(max(times))}")
    found += [f"{count:,} {flag}" for flag, count in flags.most_common() if flag != Flag.OK]
    return f"{', '.join(found)}.{_treatment(source, inputs)}"


def _treatment(source: Source, inputs: Inputs) -> str:
    if source.role == "stations":
        return ""
    terms, step = source.provenance().terms, source.first_step(inputs.pollutant.name)
    positions = "rounded" if terms.round_positions else "exact"
    shown = f"published, at {positions} positions" if terms.publish_sensors else "not published"
    return f" First step: {step}. Single sensors are {shown}."

"""One source of readings: its settings, the terms of its feeds, and its partitions."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from geocal.errors import InputError
from geocal.feeds import Feed, all_feeds, feed_named
from geocal.provenance import (
    COARSE_DECIMALS,
    EXACT_COLUMNS,
    ROLES,
    TERMS,
    Provenance,
    Role,
    Sighting,
    Terms,
)
from geocal.settings import FeedSource, FileSource, Region
from geocal.sources.archive import Archive, Manifest
from geocal.times import latest_credible

# Of a coarsened sensor's own height in metres, which would put it on a contour line.
COARSE_HEIGHT_DECIMALS = -1


@dataclass(frozen=True)
class Source:
    """One `[[sensors]]` or `[[stations]]` table.

    Attributes
    ----------
    archive : Archive or None
        None for a call that writes nothing.
    table : DataFrame, path or None
        Stands in for the files that its settings name.
    feed_names, credits : tuple of str
        The feeds that its readings came from, live or as saved replies, and the further
        providers that those ask to have named.
    newest : Timestamp or None
        The time of its latest reading.
    error : str or None
        Why the last attempt to read it failed, in words that may be published.
    notes : tuple of str
        About rows of its files that belong to no instrument or hour.
    former_names : tuple of str
        Those under which the archive has had its instruments.
    unclaimed : tuple of Path
        The archives of its kind that belong to none of the region's sources.
    """

    settings: FileSource | FeedSource
    role: Role
    archive: Archive | None = None
    table: Any = None
    partitions: Manifest = field(default_factory=dict)
    feed_names: tuple[str, ...] = ()
    credits: tuple[str, ...] = ()
    newest: pd.Timestamp | None = None
    error: str | None = None
    notes: tuple[str, ...] = ()
    ids_are_names: bool = False
    devices: Mapping[str, Sighting] = field(default_factory=dict)
    former_names: tuple[str, ...] = ()
    unclaimed: tuple[Path, ...] = ()

    def with_archive(self, reach: pd.Timedelta) -> Self:
        """With what the archive holds of the hours just before its files begin."""
        if self.is_feed or not (self.archive and self.partitions):
            return self
        first = min(self.partitions).hour
        earlier = self.archive.manifest(first - reach, first)
        return replace(self, partitions={**earlier, **self.partitions})

    @property
    def name(self) -> str:
        return self.settings.name

    @property
    def is_feed(self) -> bool:
        return isinstance(self.settings, FeedSource)

    @property
    def feeds(self) -> list[Feed]:
        return [feed_named(name) for name in self.feed_names]

    def from_archive(self, start: pd.Timestamp | None, end: pd.Timestamp | None) -> Self:
        """With what the archive knows, and what it holds from `start` up to `end`."""
        assert self.archive is not None
        record = self.archive.record()
        limit = latest_credible()
        devices = self.devices
        partitions = self.archive.manifest(start, min(end or limit, limit))
        for key in sorted(partitions)[-2:] if self.role == "sensors" else ():
            devices = with_sightings(devices, partitions[key].keyed(key))
        newest = pd.Timestamp(record.get("newest"))
        # Version 0.1 did not record whether a file's ids were people's names.
        unknown = (p for p in partitions.values() if p.of_first_release and not self.is_feed)
        ids = {id for part in unknown for id in part.read()["id"].to_pylist()}
        named = self.role == "sensors" and not record.get("feeds") and _look_like_names(ids)
        return replace(
            self,
            partitions=partitions,
            feed_names=tuple(sorted({*self.feed_names, *record.get("feeds", [])})),
            credits=tuple(record.get("credits", [])),
            newest=newest if newest <= limit else None,
            ids_are_names=record.get("ids_are_names", named),
            devices=devices,
        )

    def having(self, readings: pd.DataFrame, credits: Iterable[str] = ()) -> Self:
        """With what some more of its readings tell of it."""
        feeds = all_feeds().keys() & readings["feed"].unique() if "feed" in readings else ()
        newest = readings["time"].max()
        return replace(
            self,
            feed_names=tuple(sorted({*self.feed_names, *feeds})),
            credits=tuple(sorted({*self.credits, *credits})),
            newest=max(self.newest or newest, newest),
            ids_are_names=self.ids_are_names or bool(np.any(readings.get("id_is_name"))),
            devices=with_sightings(self.devices, readings),
        )

    def first_step(self, pollutant: str) -> str:
        defaults = (feed.first_steps.get(pollutant) for feed in self.feeds)
        return self.settings.first_step or next(filter(None, defaults), "none")

    def provenance(self) -> Provenance:
        """Of several feeds' terms the strictest hold, unless the operator says otherwise."""
        settings = self.settings
        feeds = self.feeds
        credits = [settings.attribution, *(feed.attribution for feed in feeds), *self.credits]
        stated = settings.model_dump(include=set(TERMS), exclude_none=True)
        named = stated.get("pseudonyms", self.ids_are_names)
        implied = {
            "publish_sensors": all(feed.publish_sensors for feed in feeds),
            "round_positions": named or any(feed.round_positions for feed in feeds),
            "pseudonyms": named,
        }
        return Provenance(
            self.name,
            self.role,
            "; ".join(dict.fromkeys(filter(None, credits))),
            settings.homepage or next((feed.homepage for feed in feeds), None),
            Terms(**implied | stated),
            stated,
            settings.feed if isinstance(settings, FeedSource) else None,
            self.former_names,
            self.devices,
        )


def _look_like_names(ids: set[str]) -> bool:
    """Serial numbers have no spaces, and differ only in their decimal or hexadecimal digits."""
    stems = {re.sub(r"[\da-f]", "", id.lower()) for id in ids}
    return any(" " in id for id in ids) or len(stems) > max(len(ids) / 2, 1)


def coarsened(means: pd.DataFrame) -> pd.DataFrame:
    """Sensors at positions rounded to about 100 m, which is all that a map may know of them."""
    exact = {name: means[column] for column, name in EXACT_COLUMNS.items()}
    digits = dict.fromkeys(EXACT_COLUMNS, COARSE_DECIMALS) | {"elevation": COARSE_HEIGHT_DECIMALS}
    return means.round(digits).assign(**exact)


def with_sightings(known: Mapping[str, Sighting], readings: pd.DataFrame) -> dict[str, Sighting]:
    """Each device's newest reading, of those `known` and these. At one time, hidden wins."""
    order = [name for name in ("time", "hidden") if name in readings]
    newest = readings[["id", *order]].sort_values(order).drop_duplicates("id", keep="last")
    times = np.datetime_as_string(newest["time"].to_numpy("datetime64[s]"), timezone="UTC")
    marks = newest["hidden"].eq(True).tolist() if "hidden" in newest else [None] * len(newest)
    devices = dict(known)
    for device, time, hidden in zip(newest["id"].tolist(), times.tolist(), marks, strict=True):
        old = known.get(device)
        if old is None or (time, bool(hidden)) > (old.time, bool(old.hidden)):
            devices[device] = Sighting(time, hidden)
    return devices


def sources_of(region: Region, archive: Path | None, tables: Mapping[Role, Any]) -> list[Source]:
    """A region's sources, sensors first. A role's table stands in for its files."""
    sources = []
    for role in ROLES:
        for number, settings in enumerate(getattr(region, role)):
            names = (settings.feed,) if isinstance(settings, FeedSource) else ()
            try:
                for name in names:
                    feed_named(name, region.pollutant, role)
            except InputError as error:
                raise InputError(f"{role}.{number}.feed: {error}") from None
            if isinstance(settings, FileSource) and settings.timezone is None:
                settings = settings.model_copy(update={"timezone": region.timezone})
            sources.append(Source(settings, role, table=tables.get(role), feed_names=names))
    if archive is None:
        return sources
    # Apart, because a file's hours are overwritten and a feed's cannot be had again.
    home = archive / region.pollutant
    feeds = _in_archives([s for s in sources if s.is_feed], home / "feeds")
    files = _in_archives([s for s in sources if not s.is_feed], home / "files")
    return [(feeds | files)[source.name] for source in sources]


def _in_archives(sources: list[Source], parent: Path) -> dict[str, Source]:
    """Each source with its folder, which keeps the name that the source had when it was made."""
    records = {path.parent: Archive(path.parent).record() for path in parent.glob("*/source.json")}
    unclaimed = sorted(records, key=lambda root: records[root].get("newest", ""), reverse=True)

    def has_feed(source: Source, root: Path) -> bool:
        return any(name in records[root].get("feeds", ()) for name in source.feed_names)

    def is_own(source: Source, root: Path) -> bool:
        return root.name == source.name and (has_feed(source, root) or not source.is_feed)

    def had_name(source: Source, root: Path) -> bool:
        return source.name in Archive(root).names()

    roots = {}
    for fits, source, root in product((is_own, has_feed, had_name), sources, list(unclaimed)):
        if source.name not in roots and root in unclaimed and fits(source, root):
            roots[source.name] = root
            unclaimed.remove(root)
    archived = {}
    for source in sources:
        # A renamed feed may have kept the folder of this name.
        free = f"{source.name}+" if parent / source.name in records else source.name
        archive = Archive(roots.get(source.name, parent / free), durable=source.is_feed)
        archived[source.name] = replace(
            source, archive=archive, former_names=archive.names(), unclaimed=tuple(unclaimed)
        )
    return archived

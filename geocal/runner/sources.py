"""A source as a run sees it: its settings, the terms of its feeds, and what the archive holds."""

import shutil
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from geocal.errors import InputError
from geocal.feeds import Feed, feed_named
from geocal.provenance import ROLES, TERMS, Provenance, Role, Sighting, Terms
from geocal.runner.archive import Archive, Holdings, MemoryArchive, within
from geocal.settings import FeedSource, FileSource, Region
from geocal.times import latest_credible


@dataclass
class Source:
    """One `[[sensors]]` or `[[stations]]` table.

    Attributes
    ----------
    holdings : dict
        The archive's files that this run may use.
    feed_names, credits : list of str
        The feeds that its readings came from, live or as saved replies, and the further
        providers that those ask to have named.
    newest : Timestamp or None
        The time of its latest reading.
    error : str or None
        Why the last attempt to read it failed, in words that may be published.
    notes : list of str
        About rows of its files that belong to no instrument or hour.
    """

    settings: FileSource | FeedSource
    role: Role
    archive: Archive
    holdings: Holdings = field(default_factory=dict)
    feed_names: list[str] = field(default_factory=list)
    credits: list[str] = field(default_factory=list)
    newest: pd.Timestamp | None = None
    error: str | None = None
    notes: list[str] = field(default_factory=list)
    ids_are_names: bool = False
    devices: dict[str, Sighting] = field(default_factory=dict)
    terms: Terms | None = None

    @property
    def name(self) -> str:
        return self.settings.name

    @property
    def is_feed(self) -> bool:
        return isinstance(self.settings, FeedSource)

    @property
    def feeds(self) -> list[Feed]:
        return [feed_named(name) for name in self.feed_names]

    def recall(self, start: pd.Timestamp | None, end: pd.Timestamp | None) -> None:
        """Take up what the archive holds and knows, for the hours from `start` up to `end`."""
        record = self.archive.record()
        self.holdings = self.archive.holdings(
            start, min(end or latest_credible(), latest_credible())
        )
        self.feed_names = sorted({*self.feed_names, *record.get("feeds", [])})
        self.credits = record.get("credits", [])
        newest = pd.Timestamp(record.get("newest"))
        self.newest = newest if newest <= latest_credible() else None
        self.ids_are_names = record.get("ids_are_names", False)
        if self.role == "sensors":
            for slot in sorted(self.holdings)[-2:]:
                sight(self.devices, self.archive.read(slot).to_pandas())

    def during(self, start: pd.Timestamp, end: pd.Timestamp) -> Self:
        """A copy that holds only some hours, to send to a worker."""
        kept = {slot: part for slot, part in self.holdings.items() if within(slot.hour, start, end)}
        return replace(self, holdings=kept, devices={})

    def drop_readings(self, before: pd.Timestamp) -> None:
        """Delete the archive's days that ended by `before`, except those that the run is using."""
        in_use = {f"{slot.hour:%Y-%m-%d}" for slot in self.holdings}
        for day in set(self.archive.days()) - in_use:
            if day < f"{before:%Y-%m-%d}":
                shutil.rmtree(self.archive.root / day)

    def first_step(self, pollutant: str) -> str:
        defaults = (feed.first_steps.get(pollutant) for feed in self.feeds)
        return self.settings.first_step or next(filter(None, defaults), "none")

    def provenance(self) -> Provenance:
        """Of several feeds' terms the strictest hold, unless the operator says otherwise."""
        settings, feeds = self.settings, self.feeds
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
            self.terms or Terms(**implied | stated),
            stated,
            not self.is_feed,
            self.devices,
        )


def sight(devices: dict[str, Sighting], readings: pd.DataFrame) -> None:
    """Keep each device's newest reading in `devices`. At one time, hidden wins."""
    keys = ["time", *(["hidden"] if "hidden" in readings else [])]
    newest = readings[["id", *keys]].sort_values(keys).drop_duplicates("id", keep="last")
    times = np.datetime_as_string(newest["time"].dt.tz_convert(None).to_numpy(), "s", "UTC")
    marks = newest["hidden"].eq(True).tolist() if "hidden" in newest else [None] * len(newest)
    for device, time, hidden in zip(newest["id"].tolist(), times.tolist(), marks, strict=True):
        known = devices.get(device)
        if known is None or (time, bool(hidden)) > (known.time, bool(known.hidden)):
            devices[device] = Sighting(time, hidden)


def sources_of(region: Region, archive: Path | None) -> list[Source]:
    """A region's sources, sensors first. With no `archive` folder they are kept in memory."""
    sources = []
    for role in ROLES:
        if not getattr(region, role):
            raise InputError(
                f"No {role} are given. Pass --{role} FILE, or a region file with [[{role}]]."
            )
        for number, settings in enumerate(getattr(region, role)):
            names = [settings.feed] if isinstance(settings, FeedSource) else []
            try:
                for name in names:
                    feed_named(name, region.pollutant, role)
            except InputError as error:
                raise InputError(f"{role}.{number}.feed: {error}") from None
            if isinstance(settings, FileSource) and settings.timezone is None:
                settings = settings.model_copy(update={"timezone": region.timezone})
            # Apart, because a file's hours are overwritten and a feed's cannot be had again.
            place = Path(region.pollutant, "feeds" if names else "files", settings.name)
            store = Archive(archive / place, durable=bool(names)) if archive else MemoryArchive()
            sources.append(Source(settings, role, store, feed_names=names))
    return sources

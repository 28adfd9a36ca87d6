"""A source as a run sees it: its settings, the terms of its feeds, and what the archive holds."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import pandas as pd

from geocal.errors import InputError
from geocal.feeds import Feed, Role, feed_named
from geocal.runner.archive import Archive, Holdings, MemoryArchive, within
from geocal.settings import FeedSource, FileSource, Region

ROLES: tuple[Role, Role] = ("sensors", "stations")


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
        self.holdings = self.archive.holdings(start, end)
        self.feed_names = sorted({*self.feed_names, *record.get("feeds", [])})
        self.credits = record.get("credits", [])
        self.newest = pd.Timestamp(record["newest"]) if record.get("newest") else None

    def during(self, start: pd.Timestamp, end: pd.Timestamp) -> Self:
        """A copy that holds only some hours, to send to a worker."""
        kept = {slot: part for slot, part in self.holdings.items() if within(slot.hour, start, end)}
        return replace(self, holdings=kept)

    def first_step(self, pollutant: str) -> str:
        defaults = (feed.first_steps.get(pollutant) for feed in self.feeds)
        return self.settings.first_step or next(filter(None, defaults), "none")

    def described(self) -> dict[str, Any]:
        """Its entry in a summary's `sources`. Of several feeds' terms, the strictest hold."""
        settings, feeds = self.settings, self.feeds
        credits = [settings.attribution, *(feed.attribution for feed in feeds), *self.credits]
        terms = {
            "publish_sensors": all(feed.publish_sensors for feed in feeds),
            "round_positions": any(feed.round_positions for feed in feeds),
        }
        return {
            "name": self.name,
            "role": self.role,
            "attribution": "; ".join(dict.fromkeys(filter(None, credits))),
            "url": settings.homepage or next((feed.homepage for feed in feeds), None),
            **terms,
            **settings.model_dump(include=set(terms), exclude_none=True),
        }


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

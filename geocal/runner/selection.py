"""Which of a site's feeds and files have a pollutant. The others are left out of its maps."""

import logging
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

from geocal.errors import InputError
from geocal.feeds import all_feeds
from geocal.feeds.saved import recognise_reply
from geocal.pollutants import POLLUTANTS
from geocal.provenance import ROLES
from geocal.readings import containers, naming_errors
from geocal.readings.containers import Container
from geocal.readings.context import Context
from geocal.readings.detect import detect
from geocal.readings.error_context import MissingColumn
from geocal.readings.values import rows_of
from geocal.settings import FeedSource, FileSource, Region
from geocal.sources.inputs import Inputs
from geocal.sources.source import Source

log = logging.getLogger(__name__)


def with_own_feeds(name: str, regions: Mapping[str, Region]) -> Region:
    """One of a site's `regions`, without the feeds that have only its other pollutants."""
    region = regions[name]

    def is_others(source: FeedSource | FileSource) -> bool:
        feed = all_feeds().get(source.feed) if isinstance(source, FeedSource) else None
        return bool(feed and name not in feed.pollutants and regions.keys() & feed.pollutants)

    own = {str(role): tuple(s for s in getattr(region, role) if not is_others(s)) for role in ROLES}
    if region.stations and not own["stations"]:
        raise _no_source("stations", name)
    return region.model_copy(update=own)


@dataclass
class Selection:
    """Looks at the layout of a site's files, once for each version of a file."""

    regions: Mapping[str, Region]
    _known: dict[Hashable, Hashable] = field(default_factory=dict)
    _told: set[tuple[str, str]] = field(default_factory=set)

    def narrowed(self, inputs: Inputs, from_archive: bool = False) -> Inputs:
        """`inputs` without the files that hold only other pollutants.

        Raises
        ------
        InputError
            If no stations are left, or a file does not say which pollutant it holds.
        """
        name, sources = inputs.region.pollutant, list[Source]()
        for source in inputs.sources:
            if source.is_feed:
                sources.append(source)
            elif from_archive:
                sources += [source] if source.archive and source.archive.root.exists() else []
            elif own := self._own_files(source, name):
                sources.append(own)
        kept = {str(role): tuple(s.settings for s in sources if s.role == role) for role in ROLES}
        needs_sensors = inputs.method.needs_sensors
        for role in ROLES if needs_sensors else ["stations"]:
            if not kept[role]:
                raise _no_source(role, name)
        return replace(inputs, region=inputs.region.model_copy(update=kept), sources=sources)

    def _own_files(self, source: Source, name: str) -> Source | None:
        settings = source.settings
        assert isinstance(settings, FileSource)
        try:
            files = containers(settings.files if source.table is None else source.table)
        except InputError:
            return source  # reading it will say what is wrong
        if settings.model:
            return source
        contexts = {n: Context(files, settings, POLLUTANTS[n], source.role) for n in POLLUTANTS}
        served = [each for each in self.regions if settings.serves(each)]

        def cells(file: Container, pollutant: str) -> Hashable:
            key = source.name, pollutant, _version(file)
            if key not in self._known:
                self._known[key] = _cells_read(file, contexts[pollutant])
            return self._known[key]

        own = []
        for file in files:
            taken = cells(file, name)
            # Tables of positions or of the weather hold no pollutant, so they are everybody's.
            if taken or not any(cells(file, other) for other in POLLUTANTS):
                own.append(file)
            for other in served:
                if taken and other != name and taken == cells(file, other):
                    raise InputError(
                        f"{file} does not say whether its values are {name} or {other}. Name its "
                        "column after the pollutant, or give the source pollutant = NAME in a "
                        "region file."
                    )
        if len(own) == len(files):
            return source
        if len(served) > 1 and (source.name, name) not in self._told:
            self._told.add((source.name, name))
            share = f"{len(files) - len(own)} of {len(files)} files of " if own else ""
            log.warning("No %s in %s%s.", POLLUTANTS[name].label, share, source.name)
        return replace(source, table=own) if own else None


def _version(file: Container) -> Hashable:
    if not isinstance(file.content, Path):
        return id(file.content)
    stat = file.content.stat()
    return str(file), stat.st_size, stat.st_mtime_ns


def _cells_read(file: Container, context: Context) -> Hashable:
    """The headers that would be read as a pollutant, or None if the file lacks it.

    It is the pollutant's own name where the rows say what they hold, and for a file with some
    other fault, which reading it will report.
    """
    name = context.pollutant.name
    feed, is_parsed = recognise_reply(file, context.role, context.options)
    if feed and name not in feed.pollutants:
        return None
    if is_parsed:
        return name
    try:
        with naming_errors(file):
            pieces = file.tables(context.options)
            if (first := next(pieces, None)) is None:
                return None
            layout = detect(first, context, file.name.stem)
            if any(isinstance(q, MissingColumn) and q.name == "value" for q in layout.questions):
                return None
            if "parameter" in layout.columns:
                tables = (layout.as_rows(layout.with_joined(p)) for p in chain([first], pieces))
                asked = layout.options.parameter
                return name if any(rows_of(t, layout, name, asked).any() for t in tables) else None
    except InputError:
        return name
    if layout.stack and layout.value in layout.stack.columns:
        return tuple(layout.stack.columns[layout.value])
    return (layout.value,) if layout.value else name


def _no_source(role: str, name: str) -> InputError:
    return InputError(f"No source of {role} has {name}. Add one, or take it out of `pollutant`.")

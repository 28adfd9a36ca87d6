"""Which of a site's feeds and files have a pollutant. The others are left out of its maps."""

import logging
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from geocal.errors import InputError, PollutantAbsent
from geocal.feeds import all_feeds, iter_saved_reply
from geocal.pollutants import POLLUTANTS
from geocal.provenance import ROLES
from geocal.readings import Interpretation, containers, iter_readings
from geocal.readings.containers import TEXT, Container
from geocal.readings.error_context import MissingColumn
from geocal.settings import FeedSource, FileSource, Region
from geocal.sources.inputs import Inputs
from geocal.sources.source import Source

log = logging.getLogger(__name__)

SAMPLE_ROWS = 1000
LONGEST_HEADER_BYTES = 20_000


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


class _Sample(NamedTuple):
    """The start of a file, read as one pollutant. `headers` are those of a plain value column."""

    values: np.ndarray | None = None
    headers: tuple[str, ...] = ()
    is_absent: bool = False


@dataclass
class Selection:
    """Looks at the start of a site's files, once for each version of a file or set of headers."""

    regions: Mapping[str, Region]
    _samples: dict[Hashable, _Sample] = field(default_factory=dict)
    _told: set[str] = field(default_factory=set)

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
        needs_sensors = inputs.method.uses_sensors and not inputs.method.fills_gaps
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
        own = files if settings.model else [f for f in files if self._is_own(f, source, name)]
        if len(own) == len(files):
            return source
        if (
            len(self._served_by(source)) > 1
            and (words := f"{source.name} {name}") not in self._told
        ):
            self._told.add(words)
            share = f"{len(files) - len(own)} of {len(files)} files of " if own else ""
            log.warning("No %s in %s%s.", POLLUTANTS[name].label, share, source.name)
        if not own:
            return None
        if source.table is not None or any(file.member for file in own):
            return replace(source, table=own)
        return replace(source, settings=settings.model_copy(update={"files": tuple(map(str, own))}))

    def _served_by(self, source: Source) -> list[str]:
        return [name for name in self.regions if source.settings.serves(name)]

    def _is_own(self, file: Container, source: Source, name: str) -> bool:
        """Tables of positions or of the weather hold no pollutant, so they are everybody's."""
        sample = self._sample(file, source, name)
        if sample.is_absent:
            return all(self._sample(file, source, other).values is None for other in POLLUTANTS)
        for other in self._served_by(source) if sample.headers else ():
            if other != name and _are_alike(sample, self._sample(file, source, other)):
                raise InputError(
                    f"{file} does not say whether its values are {name} or {other}. Name its "
                    f"column after the pollutant, or give the source pollutant = NAME in a region "
                    "file."
                )
        return True

    def _sample(self, file: Container, source: Source, name: str) -> _Sample:
        """Files that start with the same line of headers need only one look."""
        line, version = b"", (id(file.content), 0, 0)
        if isinstance(file.content, Path):
            stat = file.content.stat()
            version = hash(str(file)), stat.st_size, stat.st_mtime_ns
            if file.content.suffix.lower() in TEXT:
                with suppress(OSError), file.open() as stream:
                    line = stream.readline(LONGEST_HEADER_BYTES)
        by_line, by_version = (source.name, name, line), (source.name, name, version)
        if known := self._samples.get(by_line) or self._samples.get(by_version):
            return known
        sample = _read_sample(file, source, name)
        is_plain = sample.headers and all(header.encode() in line for header in sample.headers)
        self._samples[by_line if is_plain else by_version] = sample
        return sample


def _read_sample(file: Container, source: Source, name: str) -> _Sample:
    options, pollutant, read = source.settings, POLLUTANTS[name], Interpretation()
    assert isinstance(options, FileSource)
    try:
        with _quietly():
            if reply := next(iter_saved_reply(file, pollutant, source.role, options), None):
                return _Sample(reply.readings["value"].to_numpy(dtype=float))
            chunks = iter_readings(
                file, options, name, role=source.role, interpretation=read, chunk_rows=SAMPLE_ROWS
            )
            readings = next(chunks)
    except InputError as error:
        return _Sample(is_absent=_is_absence(error))
    if "value" not in readings or not read.tables:
        return _Sample()
    used = read.tables[0].used
    headers = () if "parameter" in used else used.get("value", used.get("value_a", ()))
    return _Sample(readings["value"].to_numpy(dtype=float), tuple(headers))


def _is_absence(error: BaseException | None) -> bool:
    """Whether a file was refused only because it lacks the pollutant."""
    if isinstance(error, MissingColumn):
        return error.name == "value"
    if error is None or isinstance(error, PollutantAbsent):
        return error is not None
    return _is_absence(error.__cause__ or error.__context__)


def _are_alike(first: _Sample, second: _Sample) -> bool:
    """Whether the same cells were read for both, whatever their units made of them."""
    if first.values is None or second.values is None or first.headers != second.headers:
        return False
    one, other = np.nan_to_num(first.values), np.nan_to_num(second.values)
    return one.shape == other.shape and np.allclose(one * other.sum(), other * one.sum())


@contextmanager
def _quietly() -> Iterator[None]:
    """What the reader doubts, it says when the file is read in earnest."""
    reader = logging.getLogger("geocal.readings")
    level = reader.level
    reader.setLevel(logging.ERROR)
    try:
        yield
    finally:
        reader.setLevel(level)


def _no_source(role: str, name: str) -> InputError:
    return InputError(f"No source of {role} has {name}. Add one, or take it out of `pollutant`.")

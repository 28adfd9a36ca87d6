"""From files into the archive, in bounded memory however large they are and in whatever order."""

import logging
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from geocal.area import is_placed, on_globe
from geocal.errors import InputError
from geocal.feeds import Batch, Clock, iter_saved_reply
from geocal.mapping.instruments import check_station_count
from geocal.neighbours import nearest
from geocal.pollutants import Pollutant
from geocal.readings import Interpretation, containers, iter_readings
from geocal.readings.spans import Span
from geocal.settings import FileSource
from geocal.sources.archive import Archive, Partition, PartitionKey, partition
from geocal.sources.first_steps import SavedModel
from geocal.sources.snapshots import add_keys, deduplicate
from geocal.sources.sorting import HourSorter
from geocal.sources.source import Source
from geocal.times import HOUR, iso, latest_credible
from geocal.words import counted

log = logging.getLogger(__name__)

# Progress is logged each time this many more rows are done.
ROWS_PER_REPORT = 2_000_000
# An hour is averaged in one piece. This is 50,000 sensors that report every minute.
MOST_ROWS_IN_AN_HOUR = 3_000_000
MOST_INSTRUMENTS = 250_000
# Two sets of instruments that are typically farther apart than this are different networks. [m]
SAME_NETWORK_M = 10_000
# Zones whose hours start at these minutes past the hour in UTC.
OFFSET_CLOCKS = {30: "Asia/Kolkata", 15: "Asia/Kathmandu"}


def clock_of(station_times: pd.Series) -> str:
    """A zone whose hours start where the stations' do, for a region that names none."""
    seconds = (station_times - station_times.dt.floor("h")).dt.total_seconds().unique()
    return OFFSET_CLOCKS.get(seconds[0] / 60, "UTC") if len(seconds) == 1 else "UTC"


@dataclass(eq=False)
class Survey:
    """What reading a source has shown so far, by which it is checked against the others.

    Attributes
    ----------
    hours : set of Timestamp
        The hours that have readings.
    places : DataFrame
        The distinct `lon` and `lat`.
    columns : set of str
        Those that any reading has.
    """

    source: Source
    pollutant: Pollutant
    interpretation: Interpretation = field(default_factory=Interpretation)
    hours: set[pd.Timestamp] = field(default_factory=set)
    places: pd.DataFrame = field(default_factory=pd.DataFrame)
    columns: set[str] = field(default_factory=set)


class Ingest(Survey):
    """One pass over a source's files. The archive is not touched until `commit`.

    The `first` readings are read at once, and the survey is complete after `read`.
    """

    def __init__(self, source: Source, pollutant: Pollutant) -> None:
        super().__init__(source, pollutant)
        self.future_rows = 0
        self._notes: list[str] = []
        self._spans: list[Span] = []
        self._sorter = HourSorter()
        self._done: Counter[str] = Counter()
        record = source.archive.record() if source.archive else {}
        self.interpretation.labels_starts = bool(record) and not record.get("labels_ends")
        pieces = file_readings(source, pollutant, self._notes, self._spans, self.interpretation)
        self.first, reply = next(pieces)
        self._pieces = chain([(self.first, reply)], pieces)
        self.places = self.first[["lon", "lat"]]
        if source.archive and not record:
            self.source = _recognised(source, source.archive, self.first)

    def read(
        self,
        timezone: str,
        start: pd.Timestamp | None,
        end: pd.Timestamp | None,
        scratch: Path | None,
        clock: Clock,
    ) -> None:
        """Read it all, keeping the hours from `start` up to `end`; in memory if no `scratch`."""
        limit = latest_credible(clock.now())
        self.places = pd.DataFrame()
        for piece, reply in self._pieces:
            clock.check_and_poll()
            self._count("read", len(piece))
            readings = piece[piece["time"] <= limit]
            self.future_rows += len(piece) - len(readings)
            if readings.empty:
                continue
            self.source = self.source.having(readings, reply.credits if reply else ())
            self.columns.update(readings.columns)
            places = readings[["lon", "lat"]].round(3).drop_duplicates()  # to about 100 m
            self.places = pd.concat([self.places, places]).drop_duplicates()
            rows = add_keys(readings, timezone, reply and reply.made_at)
            self.hours.update(rows["hour"].unique())
            rows = rows if start is None else rows[rows["hour"] >= start]
            rows = rows if end is None else rows[rows["hour"] < end]
            self._sorter.add(rows, scratch and scratch / self.source.name)
            self._check_size()
        if self.future_rows:
            self._notes.append(f"Left out {counted(self.future_rows, 'row')} dated in the future.")
        settings = self.source.settings
        for ruling in settings.exclude + settings.keep:
            if ruling.id not in self.source.devices:
                log.warning("%s has no instrument %r to exclude or keep.", settings.name, ruling.id)
        if not self.hours:
            raise InputError(f"All of {self.source.name} is dated in the future. Check its times.")

    def is_elsewhere(self) -> bool:
        """Whether these readings would replace archived ones of another network."""
        archive = self.source.archive
        held = (archive.rows(PartitionKey(hour)) for hour in sorted(self.hours) if archive)
        old = _on_globe(next(filter(len, held), self.places[:0]))
        new = _on_globe(self.places)
        if not (len(new) and len(old)):
            return False
        return (
            min(np.median(nearest(a, b)[0]) for a, b in ((new, old), (old, new))) > SAME_NETWORK_M
        )

    def commit(self, clock: Clock) -> Source:
        """The source with these readings, which replace the archive's in the time they cover."""
        source = self.source
        archive = source.archive
        covered = _Cover(self._spans)
        if archive:
            archive.note(source.feed_names, source.credits, iso(source.newest), clock.now())
            names = {*archive.record().get("names", ()), source.name}
            ends = any(table.options.stamp == "end" for table in self.interpretation.tables)
            archive.update_record(names=sorted(names), role=source.role, labels_ends=ends)
            if source.ids_are_names:
                archive.update_record(ids_are_names=True)
        partitions: dict[PartitionKey, Partition] = {}
        for rows in self._sorter.whole_hours():
            clock.check_and_poll()
            self._count("archived", len(rows))
            hours = rows["hour"][~rows["snapshot"]].unique()
            edges = (
                archive.rows(PartitionKey(h)) for h in hours if archive and not covered.hour(h)
            )
            kept = map(covered.others, filter(len, edges))
            rows = pd.concat([*filter(len, kept), rows], ignore_index=True)
            new = partition(deduplicate(rows) if source.feed_names else rows)
            partitions |= archive.write(new) if archive else new
        for hour, snapshot in list(partitions):
            twin = PartitionKey(hour, not snapshot)
            if archive and twin not in partitions and (held := archive.get(twin)):
                if twin.snapshot and covered.hour(hour):
                    archive.path(twin).unlink()
                else:
                    partitions[twin] = held
        return replace(source, partitions=partitions, notes=tuple(self._notes))

    def _check_size(self) -> None:
        name = self.source.name
        for hour, count in self._sorter.counts.most_common(1):
            if count > MOST_ROWS_IN_AN_HOUR:
                raise InputError(
                    f"{name} has over {MOST_ROWS_IN_AN_HOUR:,} rows in the hour from {iso(hour)}, "
                    "which is the limit. Check its times, or average it to minutes first."
                )
        if self.source.role == "stations":
            check_station_count(len(self.source.devices))
        if len(self.source.devices) > MOST_INSTRUMENTS:
            raise InputError(
                f"{name} has over {MOST_INSTRUMENTS:,} ids, which is the limit. Check that its id "
                "column names instruments, and not rows."
            )

    def _count(self, step: str, rows: int) -> None:
        self._done[step] += rows
        if self._done[step] % ROWS_PER_REPORT < rows:
            log.info("%s: %s %s rows so far.", self.source.name, step, f"{self._done[step]:,}")


class _Cover:
    """The time that some files cover between them."""

    def __init__(self, spans: list[Span]) -> None:
        self._starts = sorted(start for start, _ in spans)
        self._ends = sorted(end for _, end in spans)

    def time(self, time: pd.Timestamp) -> bool:
        """Whether more spans have started than ended."""
        return bisect_right(self._starts, time) > bisect_right(self._ends, time)

    def hour(self, hour: pd.Timestamp) -> bool:
        """Whether all of an hour is covered: its start is, and wherever a span ends inside it."""
        ends = self._ends[bisect_right(self._ends, hour) : bisect_left(self._ends, hour + HOUR)]
        return all(map(self.time, [hour, *ends]))

    def others(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The rows whose times are not covered."""
        return rows[~rows["time"].isin(filter(self.time, rows["time"].unique()))]


def _recognised(source: Source, archive: Archive, readings: pd.DataFrame) -> Source:
    """A source that is new to the archive takes over what that has of its instruments.

    So a renamed one keeps its readings, and one that was split off keeps its restrictions.
    """
    for path in sorted(archive.root.parent.glob("*/source.json")):
        other = Archive(path.parent)
        own = _instruments(readings)
        theirs = _instruments(other.last_rows())
        mostly_same = 2 * len(own & theirs) > min(len(own), len(theirs))
        if mostly_same and other.record().get("role", source.role) == source.role:
            archive = other if other.root in source.unclaimed else archive
            return replace(source, archive=archive, former_names=other.names())
    return source


def _instruments(rows: pd.DataFrame) -> set[tuple]:
    distinct = rows.reindex(columns=["id", "lon", "lat"]).round(3).drop_duplicates()
    return set(distinct.itertuples(index=False))


def _on_globe(table: pd.DataFrame) -> np.ndarray:
    points = table[["lon", "lat"]].to_numpy(float)
    return on_globe(points[is_placed(*points.T)])


def file_readings(
    source: Source,
    pollutant: Pollutant,
    notes: list[str] | None = None,
    spans: list[Span] | None = None,
    interpretation: Interpretation | None = None,
) -> Iterator[tuple[pd.DataFrame, Batch | None]]:
    """A source's tidy readings in pieces, each with the saved reply that it is, if any."""
    options = source.settings
    assert isinstance(options, FileSource)
    if options.model:
        further = SavedModel(options.model, pollutant.name).further_inputs
        options = options.model_copy(update={"inputs": tuple(sorted({*options.inputs, *further}))})
    files = containers(options.files if source.table is None else source.table)
    tables = []
    found = False
    for file in files:
        reply = None
        own = list[Span]()
        for reply in iter_saved_reply(file, pollutant, source.role, options, own):
            if not reply.readings.empty:
                found = True
                yield reply.readings, reply
        if reply is None:
            tables.append(file)
        elif spans is not None and reply.made_at is None:
            # A snapshot covers no time, though its stale devices' readings span some.
            spans += own
    if tables:
        for chunk in iter_readings(
            tables,
            options,
            pollutant,
            role=source.role,
            notes=notes,
            spans=spans,
            interpretation=interpretation,
        ):
            yield chunk, None
    elif not found:
        raise InputError(f"{files[0]} is a reply with no readings. Save it again.")

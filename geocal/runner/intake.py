"""From files into the archive, in bounded memory however large they are and in whatever order."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, Literal

import pandas as pd
import pyarrow as pa

from geocal.errors import InputError
from geocal.feeds import Batch, Clock, iter_saved_reply
from geocal.pollutants import Pollutant
from geocal.readings import containers, iter_readings
from geocal.runner.archive import Slot
from geocal.runner.first_steps import saved_model
from geocal.runner.snapshots import filed, settled
from geocal.runner.sources import Source
from geocal.settings import FileSource
from geocal.times import iso

log = logging.getLogger(__name__)

# Progress is logged each time this many more rows are done.
ROWS_PER_REPORT = 2_000_000
# More rows than this wait on the disk, in a file for each `BUCKET` of time.
ROWS_IN_MEMORY = 300_000
BUCKET = "6h"
# Zones whose hours start at these minutes past the hour in UTC.
OFFSET_CLOCKS = {30: "Asia/Kolkata", 15: "Asia/Kathmandu"}
KINDS: dict[str, Literal["sensor", "station"]] = {"sensors": "sensor", "stations": "station"}


def clock_of(station_times: pd.Series) -> str:
    """A zone whose hours start where the stations' do, for a region that names none."""
    seconds = (station_times - station_times.dt.floor("h")).dt.total_seconds().unique()
    return OFFSET_CLOCKS.get(seconds[0] / 60, "UTC") if len(seconds) == 1 else "UTC"


class Intake:
    """One pass over a source's files. The archive is not touched until `commit`.

    Parameters
    ----------
    table : DataFrame or None
        Stands in for the files.

    Attributes
    ----------
    first : DataFrame
        The first readings, which are read at once.
    hours : set of Timestamp
        The hours that have readings. Like `places`, it is complete after `read`.
    places : DataFrame
        The distinct `lon` and `lat`, to about 100 m.
    """

    def __init__(self, source: Source, pollutant: Pollutant, table: Any = None) -> None:
        self.source = source
        self._feeds: set[str] = set()
        self._credits: set[str] = set()
        self._notes: list[str] = []
        self._pieces = file_readings(source, pollutant, table, self._notes)
        self.first, self._first_reply = next(self._pieces)
        self.hours: set[pd.Timestamp] = set()
        self.places = _places(self.first)
        self._newest = self.first["time"].max()
        self._held: list[pd.DataFrame] = []
        self._spilled: set[Path] = set()
        self._done: Counter[str] = Counter()

    def read(
        self,
        timezone: str,
        start: pd.Timestamp | None,
        end: pd.Timestamp | None,
        scratch: Path | None,
        clock: Clock,
    ) -> None:
        """Read it all, keeping the hours from `start` up to `end`; in memory if no `scratch`."""
        held_rows = 0
        for readings, reply in chain([(self.first, self._first_reply)], self._pieces):
            clock.check()
            self._count("read", len(readings))
            if reply:
                self._feeds.add(reply.feed.name)
                self._credits.update(reply.credits)
            rows = filed(readings, timezone, reply and reply.made_at)
            self.hours.update(rows["hour"].unique())
            self.places = _places(pd.concat([self.places, _places(readings)]))
            self._newest = max(self._newest, readings["time"].max())
            rows = rows if start is None else rows[rows["hour"] >= start]
            self._held.append(rows if end is None else rows[rows["hour"] < end])
            held_rows += len(self._held[-1])
            if scratch and (self._spilled or held_rows > ROWS_IN_MEMORY):
                self._spill(scratch / self.source.name)

    def commit(self, clock: Clock) -> None:
        """Put the readings into the archive, and make them all that the source holds."""
        source, archive = self.source, self.source.archive
        source.feed_names, source.credits = sorted(self._feeds), sorted(self._credits)
        source.newest, source.error, source.notes = self._newest, None, self._notes
        archive.note(source.feed_names, source.credits, newest=iso(self._newest))
        source.holdings = {}
        for rows in self._whole_hours():
            clock.check()
            source.holdings |= archive.write(settled(rows) if self._feeds else rows)
            self._count("archived", len(rows))
        for hour, snapshot in source.holdings:
            if (twin := Slot(hour, not snapshot)) not in source.holdings:
                archive.discard(twin)

    def _count(self, step: str, rows: int) -> None:
        self._done[step] += rows
        if self._done[step] % ROWS_PER_REPORT < rows:
            log.info("%s: %s %s rows so far.", self.source.name, step, f"{self._done[step]:,}")

    def _spill(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        for rows in self._held:
            rows = rows.sort_values("hour", kind="stable", ignore_index=True)
            table = pa.Table.from_pandas(rows, preserve_index=False).replace_schema_metadata()
            firsts = rows["hour"].dt.floor(BUCKET).drop_duplicates()
            ends = [*firsts.index[1:], len(rows)]
            for (begin, bucket), end in zip(firsts.items(), ends, strict=False):
                self._spilled.add(path := folder / f"{bucket:%Y%m%d%H}.arrows")
                with path.open("ab") as file, pa.ipc.new_stream(file, table.schema) as stream:
                    stream.write_table(table.slice(begin, end - begin))
        self._held = []

    def _whole_hours(self) -> Iterator[pd.DataFrame]:
        """The rows in arrival order, in groups that never split an hour."""
        if self._held:
            yield pd.concat(self._held, ignore_index=True)
        self._held, tables = [], []
        paths = sorted(self._spilled)
        for path in paths:
            with pa.OSFile(str(path)) as file:
                while file.tell() < file.size():
                    tables.append(pa.ipc.open_stream(file).read_all())
            path.unlink()
            if path == paths[-1] or sum(map(len, tables)) > ROWS_IN_MEMORY:
                yield pa.concat_tables(tables, promote_options="default").to_pandas()
                tables = []


def file_readings(
    source: Source, pollutant: Pollutant, table: Any = None, notes: list[str] | None = None
) -> Iterator[tuple[pd.DataFrame, Batch | None]]:
    """A source's tidy readings in pieces, each with the saved reply that it is, if any."""
    options = source.settings
    assert isinstance(options, FileSource)
    if options.model:
        further = saved_model(options.model, pollutant.name).further_inputs
        options = options.model_copy(update={"inputs": tuple(sorted({*options.inputs, *further}))})
    files, tables, found = containers(options.files if table is None else table), [], False
    for file in files:
        reply = None
        for reply in iter_saved_reply(file, pollutant, source.role, options):
            if not reply.readings.empty:
                found = True
                yield reply.readings, reply
        if reply is None:
            tables.append(file)
    if tables:
        for chunk in iter_readings(
            tables, options, pollutant, role=KINDS[source.role], notes=notes
        ):
            yield chunk, None
    elif not found:
        raise InputError(f"{files[0]} is a reply with no readings. Save it again.")


def file_marks(source: Source) -> list[tuple[Any, ...]]:
    """Changes whenever one of the files that a source's readings come from does."""
    settings = source.settings
    assert isinstance(settings, FileSource)
    given = [*settings.files, *filter(None, [settings.positions])]
    stats = ((str(each), Path(str(each.content)).stat()) for each in containers(given))
    return [(name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for name, stat in stats]


def joined_places(intakes: Sequence[Intake], role: str) -> pd.DataFrame:
    return pd.concat([intake.places for intake in intakes if intake.source.role == role])


def _places(readings: pd.DataFrame) -> pd.DataFrame:
    return readings[["lon", "lat"]].round(3).drop_duplicates()

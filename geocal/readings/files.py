"""Users' tables become tidy readings."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from geocal.errors import InputError
from geocal.pollutants import PM25, Pollutant
from geocal.readings.blame import FileError, blamed_on
from geocal.readings.cells import as_text, numbers, with_decimal_mark
from geocal.readings.containers import Container, Source, containers
from geocal.readings.headers import best_named, listed, no_column, recognise
from geocal.readings.hourly import PLAUSIBLE
from geocal.readings.layouts import lends_weather, with_layout
from geocal.readings.limits import CHUNK_ROWS
from geocal.readings.positions import check_degrees, own_positions, placed, places_of
from geocal.readings.quantities import ParameterAbsent, descriptions, ids_of, measurements, weather
from geocal.readings.shapes import Rows, stack_instruments, timed_rows
from geocal.readings.tables import empty_error, read_table, within_memory
from geocal.readings.time_columns import has_times, time_columns
from geocal.readings.timestamps import UnknownDateOrder, clock_times, shown_date_order
from geocal.readings.vocabulary import REQUIRED_COLUMNS
from geocal.readings.zones import ends_in_repeated_hour, to_utc
from geocal.settings import FileOptions

logger = logging.getLogger(__name__)

Role = Literal["sensor", "station"]
# A few garbled times are accidents. More are a form that we cannot read.
MOST_UNREADABLE_SHARE = 0.05


def read_readings(
    source: Source,
    options: FileOptions | None = None,
    pollutant: Pollutant = PM25,
    *,
    role: Role | None = None,
    notes: list[str] | None = None,
) -> pd.DataFrame:
    """Tidy readings from tables in any usual form.

    Parameters
    ----------
    source
        A file, folder, glob, DataFrame or GeoDataFrame, or a list of them.
    options
        What the tables cannot say about themselves.
    pollutant
        What to read. Its values come back in µg/m³.
    role
        What the instruments are. Names are read for stations only, and messages name the
        role's own flags.
    notes
        A list that gains a sentence about any rows that belong to no instrument and hour.
        Without one, those are logged.

    Returns
    -------
    pandas.DataFrame
        A row per reading. One with a bad value is kept, with the reason in `flag`.
    """
    with blamed_on("The readings"):
        chunks = within_memory(iter_readings(source, options, pollutant, role=role, notes=notes))
    return pd.concat(chunks, ignore_index=True)


def iter_readings(
    source: Source,
    options: FileOptions | None = None,
    pollutant: Pollutant = PM25,
    *,
    role: Role | None = None,
    notes: list[str] | None = None,
    chunk_rows: int = CHUNK_ROWS,
) -> Iterator[pd.DataFrame]:
    """`read_readings` in chunks of about `chunk_rows`, for files larger than memory.

    Chunks keep the files' order, so one hour's rows may be spread over many. `notes` is filled
    after the last.
    """
    reader = _Reader(containers(source), options or FileOptions(), pollutant, role, chunk_rows)
    yield from reader.chunks()
    for reason, count in reader.left_out.items():
        note = f"Left out {count:,} {reason}, first in {reader.first_seen[reason]}."
        (logger.warning if notes is None else notes.append)(note)


class _Reader:
    """One pass over a source's files, which share their positions and their order of dates."""

    def __init__(
        self,
        files: list[Container],
        options: FileOptions,
        pollutant: Pollutant,
        role: Role | None,
        chunk_rows: int,
    ) -> None:
        self.files, self.options, self.pollutant = files, options, pollutant
        self.role, self.chunk_rows = role, chunk_rows
        self.left_out: Counter[str] = Counter()
        self.first_seen: dict[str, str] = {}
        self.why_nothing: InputError = empty_error(files)

    def chunks(self) -> Iterator[pd.DataFrame]:
        pieces = (piece for file in self.files for piece in self._file_readings(file))
        origin = self.files[0] if len(self.files) == 1 else f"{self.files[0]} and the others"
        found = False
        for chunk in _joined(pieces, lambda rows, _: rows >= self.chunk_rows):
            with blamed_on(origin, self.role):
                check_degrees(chunk)
            chunk = _with_lent_weather(chunk) if "lends_weather" in chunk else chunk
            if not chunk.empty:
                found = True
                first = [name for name in REQUIRED_COLUMNS if name in chunk]
                yield chunk[[*first, *chunk.columns.difference(first)]].reset_index(drop=True)
        if not found:
            raise self.why_nothing

    def _file_readings(self, file: Container) -> Iterator[pd.DataFrame]:
        if self._is_list_of_places(file):
            return
        with blamed_on(file, self.role):
            options = self.options

            def on_the_clock() -> Iterator[pd.DataFrame]:
                nonlocal options
                for raw in file.tables(self.options, self.chunk_rows):
                    table, options = with_layout(raw, self.options, self.pollutant)
                    try:
                        rows = self._rows(table, with_decimal_mark(options, table), file)
                        yield self._readings(rows, file, lends_weather(raw))
                    except ParameterAbsent as absent:
                        self.why_nothing = FileError(f"{file}: {absent}")

            def is_whole(_: int, last: pd.DataFrame) -> bool:
                return not ends_in_repeated_hour(last, options.timezone)

            for readings in _joined(on_the_clock(), is_whole):
                readings["time"] = to_utc(readings, options)
                unsure = readings["time"].isna()
                self._leave_out(unsure, "rows in an hour that the clock repeats", file)
                yield readings[~unsure].drop(columns=["clock", "offset"])

    def _rows(self, table: pd.DataFrame, options: FileOptions, file: Container) -> Rows:
        """The table with a row per reading and a column of ids."""
        try:
            rows = timed_rows(table, options)
        except UnknownDateOrder:
            if self._date_order is None:
                raise
            rows = timed_rows(table, options.model_copy(update={"date_order": self._date_order}))
        self._check_times(table, rows)
        if ids_of(rows.table, options) is not None:
            return rows
        if self._places is None:
            raise InputError(
                f"{no_column(table.columns, 'id')} If each instrument has a column, give a table "
                "of their positions with --positions."
            )
        if file.name.stem in self._places.index:
            return rows._replace(table=rows.table.assign(id=file.name.stem))
        if stacked := stack_instruments(rows, set(self._places.index), self.pollutant):
            return stacked
        raise InputError(
            f"{no_column(table.columns, 'id')} Nor is a header one of the ids in the table of "
            f"positions, such as {listed(self._places.index[:3])}."
        )

    def _check_times(self, table: pd.DataFrame, rows: Rows) -> None:
        """Refuse times that are mostly unreadable, or that name days and not hours."""
        clock = rows.times["clock"]
        days_only = len(clock) == len(table) and (clock == clock.dt.normalize()).all()
        if not (days_only or clock.hasnans):
            return
        columns = time_columns(table, rows.options)
        written = as_text(table[columns[-1]])
        if days_only:
            if clock.nunique() > 1 and written.str.fullmatch(r"\d+[-/.]\d+[-/.]\d+").all():
                raise InputError(
                    f"{columns[-1]!r} holds days, but maps need hours. If another column has the "
                    "time of day, name it with --columns time=HEADER."
                )
            return
        garbled = written.index.isin(clock.index[clock.isna()]) & written.str.contains(r"\d")
        if garbled.sum() > max(1, MOST_UNREADABLE_SHARE * len(table)) or clock.isna().all():
            row = garbled.idxmax()
            example = " ".join(as_text(table.loc[row, columns]))
            raise InputError(
                f"{example!r} in row {row} of {columns[-1]!r} is not a time. Write times as "
                "2024-01-31T08:00Z, or choose another column with --columns time=HEADER."
            )

    def _readings(self, rows: Rows, file: Container, only_weather: bool) -> pd.DataFrame:
        """Tidy readings whose times are still those of the clock."""
        table, times, options = rows
        ids = ids_of(table, options)
        assert ids is not None
        if only_weather:
            measured = weather(table, options).assign(lends_weather=True)
            chosen = np.ones(len(table), dtype=bool)
        else:
            measured, chosen = measurements(rows, ids, self.pollutant)
        table = table[chosen]
        points = own_positions(table, options)
        parts = [times[chosen], measured, descriptions(table, options, self.role), points]
        readings = pd.concat(parts, axis="columns").assign(
            id=ids[chosen], **_stated(table, options)
        )

        # Notes and totals under a table have neither an id nor a time.
        timeless, nameless = readings["clock"].isna(), readings["id"] == ""
        measured_something = measured.select_dtypes(float).notna().any(axis="columns")
        self._leave_out(timeless & measured_something, "rows with no readable time", file)
        self._leave_out(nameless & ~timeless & measured_something, "rows with no id", file)
        readings = readings[~timeless & ~nameless]

        if points is not None and options.positions is None:
            return readings
        if self._places is None:
            raise InputError(
                f"{no_column(rows.table.columns, 'lon')} Or give a table of positions with "
                "--positions."
            )
        if (
            points is None
            and len(self.files) == 1
            and not readings["id"].isin(self._places.index).any()
        ):
            raise InputError(
                f"none of its ids, such as {listed(readings['id'].unique()[:3])}, is among those "
                f"in the table of positions, such as {listed(self._places.index[:3])}."
            )
        return placed(readings, self._places)

    def _leave_out(self, rows: pd.Series, reason: str, file: Container) -> None:
        if rows.any():
            self.left_out[reason] += int(rows.sum())
            self.first_seen.setdefault(reason, f"row {rows.idxmax()} of {file.name}")

    def _is_list_of_places(self, file: Container) -> bool:
        """Whether one of several files holds positions and no readings."""
        if len(self.files) == 1:
            return False
        named, path = self.options.positions, file.content
        if named and isinstance(path, Path) and path.resolve() == named.expanduser().resolve():
            return True
        top = self._top(file)
        return top is not None and bool(best_named(top, "lat")) and not has_times(top, self.options)

    def _top(self, file: Container) -> pd.DataFrame | None:
        with blamed_on(file, self.role):
            return next(file.tables(self.options, chunk_rows=1), None)

    @cached_property
    def _places(self) -> pd.DataFrame | None:
        """The table of positions: the one that was named, or the one among the files."""
        files: list[Source] = [self.options.positions] if self.options.positions else []
        files = files or [file for file in self.files if self._is_list_of_places(file)]
        if not files:
            return None
        # `sheet` is about the readings.
        table = read_table(files, self.options.model_copy(update={"sheet": None}))
        with blamed_on(files[0], self.role):
            return places_of(table, with_decimal_mark(self.options, table), self.role)

    @cached_property
    def _date_order(self) -> str | None:
        """The order of day and month that any date in any of the files shows."""
        for file in self.files:
            with blamed_on(file, self.role):
                for table in file.tables(self.options, self.chunk_rows):
                    if not has_times(table, self.options):
                        break
                    if order := shown_date_order(table[time_columns(table, self.options)[0]]):
                        return order
        return None


def _joined(
    pieces: Iterable[pd.DataFrame], is_enough: Callable[[int, pd.DataFrame], bool]
) -> Iterator[pd.DataFrame]:
    """Pieces joined until `is_enough`, which gets the count of rows and the latest piece."""
    held, rows = [], 0
    for piece in pieces:
        held.append(piece)
        if is_enough(rows := rows + len(piece), piece):
            yield pd.concat(held)
            held, rows = [], 0
    if held:
        yield pd.concat(held)


def _stated(table: pd.DataFrame, options: FileOptions) -> dict[str, pd.Series]:
    """When a snapshot's readings were made, and how much of its hour a row covers."""
    stated = {}
    if header := recognise(table.columns, "observed_at", options):
        times = clock_times(table, [header], options.date_order)
        if times["offset"].notna().any():
            stated["observed_at"] = (times["clock"] - times["offset"]).dt.tz_localize("UTC")
    # Unasked, a column of this name could be percent, or about clouds.
    if "coverage" in options.columns and (header := recognise(table, "coverage", options)):
        share = numbers(table[header], options)
        stated["coverage"] = share / 100 if share.max() > 1 else share
    return stated


def _with_lent_weather(chunk: pd.DataFrame) -> pd.DataFrame:
    """Sensor.Community files a kit's thermometer under another id, at the same position."""
    lends = chunk.pop("lends_weather").notna().to_numpy()
    hour = chunk["time"].dt.floor("h").array
    kit = chunk.groupby(["lon", "lat", hour]).ngroup().to_numpy()
    readings = chunk[~lends]
    for name in chunk.columns.intersection(["rh", "temperature"]):
        sound = chunk[name].where(chunk[name].between(*PLAUSIBLE[name]))
        lent = sound[lends].groupby(kit[lends]).mean().reindex(kit[~lends]).to_numpy()
        readings[name] = readings[name].where(readings[name].notna(), lent)
    return readings

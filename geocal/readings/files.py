"""Users' tables become tidy readings."""

import logging
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import chain
from pathlib import Path

import pandas as pd

from geocal.errors import InputError
from geocal.pollutants import PM25, Pollutant
from geocal.provenance import Role
from geocal.readings.cells import with_decimal_mark
from geocal.readings.containers import Container, Source, containers
from geocal.readings.descriptions import check_ids
from geocal.readings.error_context import FileError, MissingColumn, naming_errors
from geocal.readings.headers import best_named, listed, no_column, recognise
from geocal.readings.layouts import lends_weather, with_layout
from geocal.readings.limits import CHUNK_ROWS
from geocal.readings.positions import check_degrees, placed, places_of, with_plain_marks
from geocal.readings.quantities import ParameterAbsent
from geocal.readings.shapes import Rows, stack_instruments, timed_rows
from geocal.readings.spans import Span, record_span
from geocal.readings.tables import empty_error, read_table, within_memory
from geocal.readings.tidy import tidy_rows, with_lent_weather
from geocal.readings.time_columns import check_hours, has_times, time_columns
from geocal.readings.timestamps import UnknownDateOrder, shown_date_order
from geocal.readings.vocabulary import REQUIRED_COLUMNS
from geocal.readings.zones import ends_in_repeated_hour, to_utc
from geocal.settings import FileOptions
from geocal.words import counted

logger = logging.getLogger(__name__)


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
        The log also says where the first of them is.

    Returns
    -------
    pandas.DataFrame
        A row per reading. One with a bad value is kept, with the reason in `flag`.
    """
    with naming_errors("The readings"):
        chunks = within_memory(iter_readings(source, options, pollutant, role=role, notes=notes))
        return with_plain_marks(pd.concat(chunks, ignore_index=True))


def iter_readings(
    source: Source,
    options: FileOptions | None = None,
    pollutant: Pollutant = PM25,
    *,
    role: Role | None = None,
    notes: list[str] | None = None,
    spans: list[Span] | None = None,
    chunk_rows: int = CHUNK_ROWS,
) -> Iterator[pd.DataFrame]:
    """`read_readings` in chunks of about `chunk_rows`, for files larger than memory.

    Chunks keep the files' order, so one hour's rows may be spread over many. `notes` is filled
    after the last. By then `spans` has gained the start and the end, in UTC, of the time that
    each file with readings covers.
    """
    if not (files := containers(source)):
        raise FileError("The list of tables is empty. Give at least one.")
    reader = _Reader(files, options or FileOptions(), pollutant, role, chunk_rows)
    yield from reader.chunks(spans)
    for reason, (count, first) in reader.left_out.items():
        note = f"Left out {counted(count, 'row')} {reason}"
        logger.warning("%s, starting at %s.", note, first)
        if notes is not None:
            notes.append(f"{note}.")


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
        self.origin = f"{files[0]} and the others" if len(files) > 1 else str(files[0])
        # By reason: how many rows were left out, and where the first was.
        self.left_out: dict[str, tuple[int, str]] = {}
        self.why_nothing: InputError = empty_error(files)

    def chunks(self, spans: list[Span] | None) -> Iterator[pd.DataFrame]:
        by_file = (record_span(self._file_readings(file), spans) for file in self.files)
        pieces = chain.from_iterable(by_file)
        some_ids, any_placed = None, False
        for chunk in _joined(pieces, lambda rows, _: rows >= self.chunk_rows):
            with naming_errors(self.origin, self.role):
                check_degrees(chunk)
            chunk = with_plain_marks(with_lent_weather(chunk))
            if not chunk.empty:
                some_ids, any_placed = chunk["id"], any_placed or chunk["lon"].notna().any()
                first = [name for name in REQUIRED_COLUMNS if name in chunk]
                yield chunk[[*first, *chunk.columns.difference(first)]].reset_index(drop=True)
        if some_ids is None:
            raise self.why_nothing
        if not any_placed and self._places is not None:
            raise FileError(
                f"{self.origin}: none of its ids, such as {listed(some_ids.unique()[:3])}, is in "
                f"the table of positions, which has {listed(self._places.index[:3])}. "
                "Make them agree."
            )

    def _file_readings(self, file: Container) -> Iterator[pd.DataFrame]:
        options = self.options

        def on_the_clock() -> Iterator[pd.DataFrame]:
            nonlocal options
            for raw in file.tables(self.options, self.chunk_rows):
                if self._lists_places(file, raw):
                    return
                table, options = with_layout(raw, self.options, self.pollutant)
                rows = self._timed(table, with_decimal_mark(options, table))
                options = rows.options
                try:
                    yield self._readings(table, rows, file)
                except ParameterAbsent as absent:
                    self.why_nothing = FileError(f"{file}: {absent}")

        def is_whole(_: int, latest: pd.DataFrame) -> bool:
            return not ends_in_repeated_hour(latest, options.timezone)

        with naming_errors(file, self.role):
            for readings in _joined(on_the_clock(), is_whole):
                readings["time"] = to_utc(readings, options)
                unsure = readings["time"].isna()
                self._leave_out(unsure, "in an hour that the clock repeats or skips", file)
                yield readings[~unsure].drop(columns=["clock", "offset"])

    def _timed(self, table: pd.DataFrame, options: FileOptions) -> Rows:
        try:
            rows = timed_rows(table, options)
        except UnknownDateOrder:
            if self._date_order is None:
                raise
            rows = timed_rows(table, options.model_copy(update={"date_order": self._date_order}))
        check_hours(table, rows.times["clock"], options)
        return rows

    def _readings(self, table: pd.DataFrame, rows: Rows, file: Container) -> pd.DataFrame:
        """One chunk as readings whose times are still those of the clock."""
        options = rows.options
        check_ids(table, options)
        if recognise(rows.table.columns, "id", options) is None:
            rows = self._with_ids(rows, file, no_column(table.columns, "id"))
        readings = tidy_rows(rows, self.pollutant, self.role, lends_weather(table))

        # Notes under a table have no time either, but they hold no numbers and need no mention.
        timeless, nameless = readings["clock"].isna(), readings["id"] == ""
        has_numbers = readings.select_dtypes(float).notna().any(axis="columns")
        self._leave_out(timeless & has_numbers, "with no readable time", file)
        self._leave_out(nameless & ~timeless & has_numbers, "with no id", file)
        readings = readings[~timeless & ~nameless]

        if "lon" in readings and options.positions is None and not self._places_have_marks:
            return readings
        if self._places is None:
            missing = no_column(table.columns, "lon")
            raise MissingColumn(f"{missing} Or give a table of positions with `positions`.")
        # A column that the user named holds ids, whatever the table of positions calls them.
        overruled = ["id_is_name"] if "id" in self.options.columns else []
        return placed(readings, self._places.drop(columns=overruled, errors="ignore"))

    def _with_ids(self, rows: Rows, file: Container, missing: InputError) -> Rows:
        """Find the ids of the table of positions in the file's name, or in its headers."""
        if self._places is None:
            raise MissingColumn(
                f"{missing} If each instrument has a column, give their positions with `positions`."
            )
        if file.name.stem in self._places.index:
            return rows._replace(table=rows.table.assign(id=file.name.stem))
        if stacked := stack_instruments(rows, set(self._places.index), self.pollutant):
            return stacked
        raise MissingColumn(
            f"{missing} Nor is a header an id from the table of positions, which has "
            f"{listed(self._places.index[:3])}."
        )

    def _leave_out(self, rows: pd.Series, reason: str, file: Container) -> None:
        if rows.any():
            count, first = self.left_out.get(reason, (0, f"row {rows.idxmax()} of {file.name}"))
            self.left_out[reason] = count + int(rows.sum()), first
            self.why_nothing = FileError(f"{file} has only rows {reason}. Check the export.")

    def _lists_places(self, file: Container, top: pd.DataFrame) -> bool:
        """Whether one of several files holds positions and no readings."""
        if len(self.files) == 1:
            return False
        named, path = self.options.positions, file.content
        if named and isinstance(path, Path) and path.resolve() == named.expanduser().resolve():
            return True
        has_values = best_named(top, self.pollutant.name) or best_named(top, "value")
        return bool(best_named(top, "lat")) and not (has_values or has_times(top, self.options))

    @cached_property
    def _place_files(self) -> dict[Container, pd.Index]:
        """Those of the files that hold positions and no readings, with their headers."""
        found = {}
        for file in self.files if len(self.files) > 1 else []:
            with naming_errors(file, self.role):
                top = next(file.tables(self.options, chunk_rows=1), None)
            if top is not None and self._lists_places(file, top):
                found[file] = top.columns
        return found

    @cached_property
    def _places_have_marks(self) -> bool:
        """Whether those files matter even to readings that have positions of their own."""
        found = self._place_files.values() if self.role != "stations" else []
        return any(best_named(headers, name) for headers in found for name in ("hidden", "indoor"))

    @cached_property
    def _places(self) -> pd.DataFrame | None:
        """The table of positions: the one that was named, or those among the files."""
        named = self.options.positions
        found: list[Source] = [named] if named else [*self._place_files]
        if not found:
            return None
        # `sheet` is about the readings.
        table = read_table(found, self.options.model_copy(update={"sheet": None}))
        with naming_errors(found[0], self.role):
            return places_of(table, with_decimal_mark(self.options, table), self.role)

    @cached_property
    def _date_order(self) -> str | None:
        """The order of day and month that any date in any of the files shows."""
        for file in self.files:
            with naming_errors(file, self.role):
                for table in file.tables(self.options, self.chunk_rows):
                    if self._lists_places(file, table):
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

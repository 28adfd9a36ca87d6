"""Users' tables become tidy readings."""

import logging
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import chain

import pandas as pd

from geocal.errors import InputError
from geocal.pollutants import PM25, Pollutant
from geocal.provenance import Role
from geocal.readings.cells import numbers, with_decimal_mark
from geocal.readings.containers import Container, Source, containers
from geocal.readings.error_context import (
    WORKBOOKS,
    FileError,
    MissingColumn,
    naming_errors,
)
from geocal.readings.headers import best_named, find_column, has_column, listed
from geocal.readings.instruments import Instruments
from geocal.readings.interpretation import (
    Interpretation,
    check_options_used,
)
from geocal.readings.layouts import lends_weather, with_layout
from geocal.readings.limits import CHUNK_ROWS
from geocal.readings.positions import check_degrees, with_plain_marks
from geocal.readings.quantities import ParameterAbsent, measured_columns, parameter_column
from geocal.readings.record import Record
from geocal.readings.sections import Titles, titles_of
from geocal.readings.series import check_labels, check_repeats
from geocal.readings.shapes import Rows, stack_blocks, timed_rows, with_owned_marks
from geocal.readings.spans import Span, record_span
from geocal.readings.tables import empty_error, within_memory
from geocal.readings.tidy import tidy_rows, with_lent_weather
from geocal.readings.time_columns import (
    check_hours,
    doubt_about_clock,
    long_periods,
    time_columns,
    with_joined_parts,
)
from geocal.readings.timestamps import UnknownDateOrder, shown_date_order
from geocal.readings.titles import (
    Facts,
    facts_in,
    other_pollutant_in,
    with_facts,
    with_legend,
    with_title_unit,
)
from geocal.readings.vectors import VECTOR_SUFFIXES
from geocal.readings.vocabulary import REQUIRED_COLUMNS, as_pollutant
from geocal.readings.zones import ends_in_repeated_hour, to_utc
from geocal.settings import FileOptions
from geocal.words import counted

logger = logging.getLogger(__name__)


def read_readings(
    source: Source,
    options: FileOptions | None = None,
    pollutant: Pollutant | str = PM25,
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
        What the tables cannot say about themselves. One that names something they lack is an error.
    pollutant
        What to read, such as "no2". Its values come back in µg/m³.
    role
        What the instruments are. Names are read for stations only.
    notes
        A list that gains a sentence about any rows that belong to no instrument and hour.
        The log also says where the first of them is.

    Returns
    -------
    pandas.DataFrame
        A row per reading. One with a bad value is kept, with the reason in `flag`.
    """
    options, read, pollutant = options or FileOptions(), Interpretation(), as_pollutant(pollutant)
    chunks = iter_readings(source, options, pollutant, role=role, notes=notes, interpretation=read)
    try:
        with naming_errors("The readings"):
            held = within_memory(chunks)
            check_options_used([(options, read)])
            return with_plain_marks(pd.concat(held, ignore_index=True))
    except FileError as error:
        error.args = (error.message,)  # these `options` are for this table alone
        raise


def iter_readings(
    source: Source,
    options: FileOptions | None = None,
    pollutant: Pollutant | str = PM25,
    *,
    role: Role | None = None,
    notes: list[str] | None = None,
    spans: list[Span] | None = None,
    interpretation: Interpretation | None = None,
    chunk_rows: int = CHUNK_ROWS,
) -> Iterator[pd.DataFrame]:
    """`read_readings` in chunks of about `chunk_rows`, for files larger than memory.

    Chunks keep the files' order, so one hour's rows may be spread over many. `notes` is filled
    after the last. By then `spans` has gained the start and the end, in UTC, of the time that
    each file with readings covers.

    With an `interpretation`, an option that has no effect here is recorded in it, since it may be
    meant for another source: give them all to `check_options_used`.
    """
    if not (files := containers(source)):
        raise FileError("The list of tables is empty. Give at least one.")
    options = options or FileOptions()
    reader = _Reader(files, options, as_pollutant(pollutant), role, chunk_rows, interpretation)
    yield from reader.chunks(spans)
    if reader.repeats:
        rows = counted(reader.repeats, "row")
        logger.warning("%s: %s share an id and a time, and are averaged.", reader.origin, rows)
    for reason, (count, first) in reader.record.left_out.items():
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
        interpretation: Interpretation | None,
    ) -> None:
        self.files, self.options, self.pollutant = files, options, pollutant
        self.role, self.chunk_rows = role, chunk_rows
        self.origin = f"{files[0]} and the others" if len(files) > 1 else str(files[0])
        self.instruments = Instruments(files, options, pollutant, role)
        self.record = Record(options, role, interpretation, empty_error(files))
        self.repeats, self.averages = 0, False

    def chunks(self, spans: list[Span] | None) -> Iterator[pd.DataFrame]:
        by_file = (record_span(self._file_readings(file), spans) for file in self.files)
        pieces = chain.from_iterable(by_file)
        some_ids, any_placed = None, False
        for chunk in _joined(pieces, lambda rows, _: rows >= self.chunk_rows):
            with naming_errors(self.origin, self.role):
                check_degrees(chunk)
                self.repeats += 0 if self.averages else check_repeats(chunk)
            chunk = with_plain_marks(with_lent_weather(chunk))
            if not chunk.empty:
                some_ids, any_placed = chunk["id"], any_placed or chunk["lon"].notna().any()
                first = [name for name in REQUIRED_COLUMNS if name in chunk]
                yield chunk[[*first, *chunk.columns.difference(first)]].reset_index(drop=True)
        if some_ids is None:
            raise self.record.why_nothing
        if not any_placed and (places := self.instruments.places) is not None:
            raise FileError(
                f"{self.origin}: none of its ids, such as {listed(some_ids.unique()[:3])}, is in "
                f"the table of positions, which has {listed(places.index[:3])}. Make them agree."
            )

    def _file_readings(self, file: Container) -> Iterator[pd.DataFrame]:
        options = self.options

        def on_the_clock() -> Iterator[pd.DataFrame]:
            nonlocal options
            lacking: dict[tuple[str, ...], InputError] = {}
            is_read = False
            for raw in self._tables(file):
                if tuple(raw.columns) in lacking:
                    continue
                try:
                    readings, options = self._readings(raw, file)
                except ParameterAbsent as absent:
                    self.record.why_nothing = FileError(f"{file}: {absent}", self.role)
                    self.record.why_nothing.__cause__ = absent
                except MissingColumn as missing:
                    # A misspelt header is the likelier cause, if it was for the missing column.
                    error = self.record.lacking.get(f"columns.{missing.name}", missing)
                    if missing.name != "value":
                        raise error from None
                    # Another section of the file may have the pollutant.
                    lacking.setdefault(tuple(raw.columns), error)
                else:
                    is_read = True
                    yield readings
            if lacking and not is_read:
                raise next(iter(lacking.values()))

        def is_whole(_: int, latest: pd.DataFrame) -> bool:
            return not ends_in_repeated_hour(latest, options.timezone)

        has_sheets = file.name.suffix.lower() in (*WORKBOOKS, *VECTOR_SUFFIXES, ".zip")
        problem = None if has_sheets else "`sheet` has no effect, as this is no workbook."
        self.record.option("sheet", file, problem)
        with naming_errors(file, self.role):
            for readings in _joined(on_the_clock(), is_whole):
                readings["time"] = to_utc(readings, options)
                unsure = readings["time"].isna()
                reason = "in an hour that the clock repeats or skips"
                yield self.record.leave_out(readings, unsure, reason, file).drop(
                    columns=["clock", "offset"]
                )

    def _tables(self, file: Container) -> Iterator[pd.DataFrame]:
        for raw in file.tables(self.options, self.chunk_rows):
            if self.instruments.lists_places(file, raw):
                return
            yield raw

    def _readings(self, raw: pd.DataFrame, file: Container) -> tuple[pd.DataFrame, FileOptions]:
        """One chunk as readings whose times are still those of the clock, and how to read those."""
        titles = titles_of(raw)
        facts = facts_in(titles, self.options)
        table, options = self._prepared(raw, titles, facts, file)
        rows, time_headers = self._timed(table, with_decimal_mark(options, table), titles, file)
        rows, id_origin = self.instruments.identify(rows, file, titles, facts)
        described = ["site_type", "indoor", "hidden"]
        if id_origin != "the headers" and not self.options.positions:
            described += ["lon", "lat"]
        rows = rows._replace(table=with_facts(rows.table, facts, *described))
        options = rows.options
        headers = (
            None if lends_weather(table) else measured_columns(rows.table, options, self.pollutant)
        )
        if headers is not None:
            self.record.table(rows, headers, time_headers, id_origin, file)
        readings, chosen = tidy_rows(rows, headers, self.pollutant, self.role)

        self.averages |= bool(options.repeats)
        if headers and not options.repeats:
            check_labels(readings, chosen, headers.get("parameter"), options.timezone)
        if "duration" in readings:
            for period in readings["duration"].dropna().unique():
                reason = f"whose values each cover {period}, where maps need hours"
                readings = self.record.leave_out(
                    readings, readings["duration"] == period, reason, file
                )
            readings = readings.drop(columns="duration")
        if "coverage" in readings and self._coverage_is_in_percent:
            readings["coverage"] /= 100
        readings = self.record.leave_out(
            readings, readings["clock"].isna(), "with no readable time", file
        )
        readings = self.record.leave_out(readings, readings["id"] == "", "with no id", file)
        return self.instruments.place(readings, table.columns), options

    def _prepared(
        self, raw: pd.DataFrame, titles: Titles, facts: Facts, file: Container
    ) -> tuple[pd.DataFrame, FileOptions]:
        """A table with what its titles and its provider add, and the options that are for it."""
        table, options = with_owned_marks(raw.copy(deep=False)), self.options
        table.attrs.pop("titles", None)
        if titles:
            table = with_legend(table, titles, options)
            options = with_title_unit(options, titles, self.pollutant)
            if not (best_named(table, "id") or has_column(table, options.columns.get("id", "id"))):
                stacked = stack_blocks(table, titles, facts, self.instruments.ids)
                table = table if stacked is None else stacked
            table = with_facts(table, facts, "duration", named=options.columns.values())
            # A title's pollutant matters where the values are not named for their own.
            other = other_pollutant_in(titles, self.pollutant)
            if other and not ("parameter" in options.columns or parameter_column(table, options)):
                table = table.assign(**{"Parameter (from the title)": other})
        columns = {}
        for name, header in options.columns.items():
            listing = self.instruments.table
            if not header or has_column(table.columns, header):
                columns[name] = header
                self.record.option(f"columns.{name}", file, None)
            elif not (has_column(facts, header) or (listing and has_column(listing[1], header))):
                problem = f"no column {header!r} among {listed(table.columns)}. Correct `columns`."
                self.record.option(f"columns.{name}", file, problem)
        options = options.model_copy(update={"columns": columns})
        return with_joined_parts(*with_layout(table, options, self.pollutant))

    def _timed(
        self, table: pd.DataFrame, options: FileOptions, titles: Titles, file: Container
    ) -> tuple[Rows, list[str]]:
        """The rows with their times, and the headers of those."""
        try:
            rows = timed_rows(table, options, titles)
        except UnknownDateOrder:
            if self._date_order is None:
                raise
            options = options.model_copy(update={"date_order": self._date_order})
            rows = timed_rows(table, options, titles)
        check_hours(table, rows.times["clock"], options)
        columns = time_columns(table, options)
        # A row of 24 hours has become 24, which know nothing of its start and end.
        whole = (
            table
            if len(table) == len(rows.table)
            else rows.table.filter(best_named(table, "duration"))
        )
        if (periods := long_periods(whole, columns, rows.times, options)).notna().any():
            return rows._replace(times=rows.times.assign(duration=periods.array)), columns
        self.record.warn(doubt_about_clock(table, columns, rows.times, rows.options, titles), file)
        return rows, columns

    def _all_tables(self) -> Iterator[tuple[Container, pd.DataFrame]]:
        for file in self.files:
            with naming_errors(file, self.role):
                yield from ((file, table) for table in self._tables(file))

    @cached_property
    def _date_order(self) -> str | None:
        """The order of day and month that any date in any of the files shows."""
        for file, raw in self._all_tables():
            titles = titles_of(raw)
            with naming_errors(file, self.role):
                table, options = self._prepared(raw, titles, facts_in(titles, self.options), file)
                if order := shown_date_order(table[time_columns(table, options)[0]]):
                    return order
        return None

    @cached_property
    def _coverage_is_in_percent(self) -> bool:
        """Whether its header says so, or any of it in any of the files is over 1."""
        for _, table in self._all_tables():
            header = find_column(table.columns, self.options.columns["coverage"])
            shares = numbers(table[header], with_decimal_mark(self.options, table))
            if "%" in header or shares.max() > 1:
                return True
        return False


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

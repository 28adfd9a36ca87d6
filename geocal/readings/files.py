"""Users' tables become tidy readings: each table is detected once, and then read in pieces."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path

import pandas as pd

from geocal.errors import InputError, PollutantAbsent
from geocal.pollutants import PM25, Pollutant
from geocal.provenance import Role
from geocal.readings.containers import Container, Source, containers
from geocal.readings.context import Context
from geocal.readings.detect import detect
from geocal.readings.error_context import WORKBOOKS, FileError, naming_errors, role_hint
from geocal.readings.formats.vector import VECTOR_SUFFIXES
from geocal.readings.headers import listed
from geocal.readings.hourly import plausible
from geocal.readings.interpretation import Interpretation, check_options_used
from geocal.readings.layout import Layout, Questions
from geocal.readings.limits import CHUNK_ROWS
from geocal.readings.positions import placed, with_plain_marks
from geocal.readings.read import check_spacing, read
from geocal.readings.series import check_repeats
from geocal.readings.spans import Span, record_span
from geocal.readings.tables import empty_error, within_memory
from geocal.readings.vocabulary import REQUIRED_COLUMNS, as_pollutant
from geocal.readings.zones import ends_in_repeated_hour, to_utc
from geocal.settings import FileOptions
from geocal.words import counted

logger = logging.getLogger(__name__)

# The earliest of a file's distinct times, up to ten years of hours, show how they are spaced.
MOST_TIMES = 90_000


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
        What the tables cannot say about themselves. One that they contradict is an error.
    pollutant
        What to read, such as "no2". Its values come back in µg/m³.
    role
        What the instruments are. Only stations' names are read, and their gases need a unit.
    notes
        A list that gains a sentence about any rows that belong to no instrument and hour.
        The log also says where the first of them is.

    Returns
    -------
    pandas.DataFrame
        A row per reading. One with a bad value is kept, with the reason in `flag`.

    Examples
    --------
    >>> table = pd.DataFrame({"Site": ["A"], "Time": ["2024-03-13 09:00"], "NO2 (ppb)": [10]})
    >>> options = FileOptions(timezone="Europe/Zurich")
    >>> read_readings(table.assign(lon=8.5, lat=47.4), options, "no2").round({"value": 1})
      id                      time  lon   lat  value flag
    0  A 2024-03-13 08:00:00+00:00  8.5  47.4   19.1   ok
    """
    options, found = options or FileOptions(), Interpretation()
    chunks = iter_readings(source, options, pollutant, role=role, notes=notes, interpretation=found)
    try:
        with naming_errors("The readings"):
            held = within_memory(chunks)
            check_options_used([(options, found)])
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

    Parameters
    ----------
    source, options, pollutant, role, notes
        As for `read_readings`. `notes` is filled after the last chunk.
    spans
        A list that gains the start and the end, in UTC, of the time that each file covers.
    interpretation
        Gains what was understood of the tables. An option that has no effect here is recorded in
        it, since it may be meant for another source: give them all to `check_options_used`.

    Yields
    ------
    pandas.DataFrame
        Tidy readings in the files' order, so one hour's rows may be spread over many chunks.

    Examples
    --------
    >>> sum(len(chunk) for chunk in iter_readings("sensors.csv"))
    2880
    """
    if not (files := containers(source)):
        raise FileError("The list of tables is empty. Give at least one.")
    context = Context(files, options or FileOptions(), as_pollutant(pollutant), role)
    found = interpretation or Interpretation(is_alone=True)
    found.role = role
    reader = _Reader(context, found, chunk_rows)
    yield from reader.chunks(spans)
    for reason, count in reader.left_out.items():
        note = f"Left out {counted(count, 'row')} {reason}"
        logger.warning("%s, starting at %s.", note, reader.first_left_out[reason])
        if notes is not None:
            notes.append(f"{note}.")


class _Reader:
    """One pass over a source's files.

    Attributes
    ----------
    left_out, first_left_out : dict
        By reason: how many rows were left out, and where the first was.
    why_nothing : InputError
        What to raise if no reading is left.
    """

    def __init__(self, context: Context, found: Interpretation, chunk_rows: int) -> None:
        self.context = context
        self.chunk_rows = chunk_rows
        self.found = found
        self.left_out = Counter[str]()
        self.first_left_out: dict[str, str] = {}
        self.why_nothing: InputError = empty_error(context.files)
        self._doubts: set[str] = set()
        self._spellings: dict[str, str] = {}

    def chunks(self, spans: list[Span] | None) -> Iterator[pd.DataFrame]:
        context = self.context
        origin = f"{context.files[0]}{' and the others' if context.files[1:] else ''}"
        files = [file for file in context.files if file not in context.place_files]
        pieces = chain.from_iterable(record_span(self._file_readings(f), spans) for f in files)
        some_ids, any_placed, repeats = None, False, 0
        for chunk in _joined(pieces, lambda rows, _: rows >= self.chunk_rows):
            if not any(layout.options.repeats for layout in self.found.tables):
                with naming_errors(origin, context.role):
                    repeats += check_repeats(chunk)
            chunk = with_plain_marks(_with_lent_weather(chunk.reset_index(drop=True)))
            if not chunk.empty:
                some_ids, any_placed = chunk["id"], any_placed or chunk["lon"].notna().any()
                self.found.note_levels(chunk)
                order = [*REQUIRED_COLUMNS, *chunk.columns.difference(REQUIRED_COLUMNS)]
                yield chunk.filter(items=order).reset_index(drop=True)
        if some_ids is None:
            raise self.why_nothing
        if not any_placed and len(context.ids):
            raise self.found.unused.get("id") or FileError(
                f"{origin}: none of its ids, such as {listed(some_ids.unique()[:3])}, is in the "
                f"table of positions, which has {listed(context.ids[:3])}. Make them agree, or "
                'name the column with `columns={"id": HEADER}`.'
            )
        if repeats:
            rows = counted(repeats, "row")
            logger.warning("%s: %s share an id and a time, and are averaged.", origin, rows)

    def _file_readings(self, file: Container) -> Iterator[pd.DataFrame]:
        with naming_errors(file, self.context.role):
            tables = file.tables(self.context.options, self.chunk_rows)
            if (sample := next(tables, None)) is None:
                return
            name = file.name.stem if isinstance(file.content, Path) else None
            layout = detect(sample, self.context, name)
            layout.file = str(file)
            if file.name.suffix.lower() not in (*WORKBOOKS, *VECTOR_SUFFIXES, ".zip"):
                layout.idle["sheet"] = "`sheet` has no effect, as this is no workbook."
            zone = layout.options.timezone
            pieces = self._on_the_clock(chain([sample], tables), layout, file)
            for readings in _joined(pieces, lambda _, last: not ends_in_repeated_hour(last, zone)):
                readings["time"] = to_utc(readings, layout.options)
                reason = "in an hour that the clock repeats or skips"
                readings = self._without(readings, readings["time"].isna(), reason, file)
                yield readings.drop(columns=["clock", "offset"])

    def _on_the_clock(
        self, tables: Iterator[pd.DataFrame], layout: Layout, file: Container
    ) -> Iterator[pd.DataFrame]:
        """Placed readings whose times are still those of the clock."""
        clock, questions = pd.Series(dtype="M8[us]"), Questions()
        for table in tables:
            readings, questions = read(table, layout)
            clock = pd.concat([clock, readings["clock"]]).drop_duplicates().head(MOST_TIMES)
            if any(isinstance(question, PollutantAbsent) for question in questions):
                # Later rows, or other files, may have it.
                error = self.found.refuse(layout, questions)
                self.why_nothing = FileError(f"{file}: {error}", layout.role)
                questions = Questions()
            elif questions:
                break
            else:
                if not layout.lends_weather:
                    self.found.note(layout, self.context.options)
                yield self._placed(self._usable(readings, file), layout)
        with questions.asking():
            check_spacing(clock, layout, self.found.labels_starts)
        if questions:
            raise self.found.refuse(layout, questions)
        for doubt in layout.doubts:
            if doubt not in self._doubts:
                self._doubts.add(doubt)
                logger.warning("%s: %s%s", file, doubt, role_hint(doubt, layout.role))

    def _usable(self, readings: pd.DataFrame, file: Container) -> pd.DataFrame:
        """The readings that belong to an instrument and an hour."""
        if "duration" in readings:
            for period in readings["duration"].dropna().unique():
                reason = f"whose values each cover {period}, where maps need hours"
                readings = self._without(readings, readings["duration"] == period, reason, file)
            readings = readings.drop(columns="duration")
        readings = self._without(readings, readings["clock"].isna(), "with no readable time", file)
        return self._without(readings, readings["id"] == "", "with no id", file)

    def _without(
        self, readings: pd.DataFrame, rows: pd.Series, reason: str, file: Container
    ) -> pd.DataFrame:
        """The readings without `rows`, which are counted."""
        if not rows.any():
            return readings
        # Notes under a table have no time either, but they hold no numbers and need no mention.
        measured = readings[rows].select_dtypes(float).drop(columns=["lon", "lat"], errors="ignore")
        if len(lost := measured.dropna(how="all").index):
            self.left_out[reason] += len(lost)
            self.first_left_out.setdefault(reason, f"row {lost[0]} of {file.name}")
            self.why_nothing = FileError(f"{file} has only rows {reason}. Check the export.")
        return readings[~rows]

    def _placed(self, readings: pd.DataFrame, layout: Layout) -> pd.DataFrame:
        """The readings with their positions, and one spelling of each type of sensor."""
        context = self.context
        if ("lon" not in readings or context.describes_all) and context.places is not None:
            readings = placed(readings, context.places)
        if layout.lends_weather:
            return readings.assign(lends=True)
        if "sensor_type" not in readings:
            return readings
        written = readings["sensor_type"].value_counts().index
        usual = {each: self._spellings.setdefault(each.casefold(), each) for each in written}
        return readings.assign(sensor_type=readings["sensor_type"].replace(usual))


def _with_lent_weather(readings: pd.DataFrame) -> pd.DataFrame:
    """Give readings the weather that a thermometer measured at their position, in their hour."""
    if "lends" not in readings:
        return readings
    lends = readings.pop("lends").notna()
    kit = [readings["lon"], readings["lat"], readings["time"].dt.floor("h")]
    for name, sound in plausible(readings).items():
        readings[name] = readings[name].fillna(sound.where(lends).groupby(kit).transform("mean"))
    return readings[~lends]


def _joined(
    pieces: Iterable[pd.DataFrame], is_enough: Callable[[int, pd.DataFrame], bool]
) -> Iterator[pd.DataFrame]:
    """Pieces joined until `is_enough`, which gets the count of rows and the latest piece."""
    held, rows = [], 0
    for piece in pieces:
        held.append(piece)
        rows += len(piece)
        if is_enough(rows, piece):
            yield pd.concat(held)
            held, rows = [], 0
    if held:
        yield pd.concat(held)

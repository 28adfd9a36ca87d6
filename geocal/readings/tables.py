"""A table under its own headers, for jobs that need other columns than those of readings."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from geocal.errors import InputError
from geocal.flags import Flag
from geocal.readings.cells import as_text, numbers
from geocal.readings.containers import Container, Source, containers
from geocal.readings.descriptions import ids_in
from geocal.readings.error_context import FileError, naming_errors
from geocal.readings.headers import find_column, names_any, no_column
from geocal.readings.layout import Layout
from geocal.readings.limits import MOST_ROWS_IN_MEMORY
from geocal.readings.positions import find_positions, positions_in
from geocal.readings.providers import apply_provider
from geocal.readings.quantities import find_parameters
from geocal.readings.read import read_times
from geocal.readings.time_columns import detect_clock
from geocal.readings.validity import flag_column, flags_of
from geocal.readings.zones import period_starts, to_utc
from geocal.settings import FileOptions


def read_table(source: Source, options: FileOptions | None = None) -> pd.DataFrame:
    """A table as it is written, without its titles and blank rows.

    Parameters
    ----------
    source
        A file, folder, glob or DataFrame, or a list of them, whose rows are joined in order.
    options
        Only `header_row`, `encoding`, `sheet` and `decimal` matter here.

    Returns
    -------
    pandas.DataFrame
        Indexed by the row's number in its file, or in the joined files. Cells of text files stay
        text: `parse_numbers` and `parse_times` read them. Use those inside
        `naming_errors(source)`, so that their errors name the file.
    """
    tables = list[pd.DataFrame]()
    files = containers(source)
    for file in files:
        with naming_errors(file):
            chunks = within_memory(file.tables(options or FileOptions()), sum(map(len, tables)))
        if chunks:
            table = pd.concat(chunks)
            table.attrs = chunks[0].attrs
            tables.append(table.loc[:, (table.columns != "") | table.notna().any().to_numpy()])
    if not tables:
        raise empty_error(files)
    if len(tables) == 1:
        return tables[0]
    if any(table.columns.has_duplicates for table in tables):
        raise FileError(f"{source}: files with a repeated header cannot be joined. Rename one.")
    joined = pd.concat(tables)
    return joined.set_axis(range(2, len(joined) + 2))


def parse_times(
    table: pd.DataFrame, options: FileOptions | None = None, column: str | None = None
) -> pd.Series:
    """The start of the period of each row of a table.

    Parameters
    ----------
    table
        From `read_table`.
    options
        What the table does not say of its times, such as their `timezone`.
    column
        The header of the times, if it is not to be found by name. If it holds only the date or
        only the time of day, its other half is found.

    Returns
    -------
    pandas.Series
        NaT where a time cannot be read. Times are in UTC if the table or `options` gives their
        zone, and otherwise have none.

    Examples
    --------
    >>> parse_times(pd.DataFrame({"Date": ["13/03/2024"], "Time": ["9:00 PM"]})).item()
    Timestamp('2024-03-13 21:00:00')
    """
    layout = _timed_layout(table, options, column)
    table = layout.with_joined(table)
    return _starts(table, _any_ids(table, layout), layout)


def side_by_side(
    table: pd.DataFrame, options: FileOptions | None = None, column: str | None = None
) -> pd.DataFrame | None:
    """A table that has a row for each parameter, or for each day, with a column for each instead.

    Parameters
    ----------
    table, options, column
        As for `parse_times`.

    Returns
    -------
    pandas.DataFrame or None
        `time`, `id` and a column of numbers for each parameter, whose header keeps the unit, as
        in `NO2 (PPB)`. Values that the table flags are NaN. Days with 24 hour columns and no
        parameter give one column, `value`. For any other table the result is None.
    """
    layout = _timed_layout(table, options, column)
    options = layout.options
    table = layout.as_rows(layout.with_joined(table))
    if find_parameters(table, layout):
        header = as_text(table[layout.columns["parameter"]])
    elif layout.stack:
        header = pd.Series("value", table.index)
    else:
        return None
    if unit := layout.find(table, "unit"):
        header += (" (" + as_text(table[unit]) + ")").replace(" ()", "")
    ids, value = _any_ids(table, layout), layout.value or "value"
    flags = flags_of(table, flag_column(table, value, options), value, options)
    values = numbers(table[value], options).where(flags == Flag.OK)
    wide = values.groupby([_starts(table, ids + header, layout), ids, header]).mean().unstack()
    wide = wide.drop(columns=["time", "id"], errors="ignore")
    return wide.rename_axis(index=["time", "id"], columns=None).reset_index()


def read_points(source: Source, options: FileOptions | None = None) -> pd.DataFrame:
    """Places from a table or a layer of points.

    Parameters
    ----------
    source, options
        As for `read_readings`.

    Returns
    -------
    pandas.DataFrame
        `id`, `lon` and `lat` in degrees, then the other columns as they are written. Without a
        column of ids or names, the places are numbered from 1.

    Examples
    --------
    >>> read_points(pd.DataFrame({"Name": ["School"], "Lat": ["47,5"], "Long": ["8,25"]}))
           id   lon   lat    Name   Lat  Long
    0  School  8.25  47.5  School  47,5  8,25
    """
    table = read_table(source, options)
    layout = Layout(table, options or FileOptions())
    unique = layout.with_joined(table)
    with naming_errors("The table" if isinstance(source, pd.DataFrame) else source):
        if not find_positions(unique, layout):
            raise no_column(table, "lon")
        points = positions_in(unique, layout)
        points.insert(0, "id", _any_ids(unique, layout, np.arange(len(table)) + 1))
    others = table.drop(columns=list(points), errors="ignore")
    return pd.concat([points, others], axis="columns").reset_index(drop=True)


def within_memory(chunks: Iterable[pd.DataFrame], rows: int = 0) -> list[pd.DataFrame]:
    """All the chunks, unless with `rows` earlier ones they are too many to hold."""
    held = []
    for chunk in chunks:
        held.append(chunk)
        if (rows := rows + len(chunk)) > MOST_ROWS_IN_MEMORY:
            raise InputError(
                f"more than {MOST_ROWS_IN_MEMORY:,} rows cannot be held at once. Give a shorter "
                "period; geocal run alone reads longer ones, in pieces."
            )
    return held


def empty_error(found: list[Container]) -> FileError:
    """The error for tables that have no rows."""
    origin = found[0] if len(found) == 1 else f"Each of the {len(found)} files"
    return FileError(
        f"{origin} is empty: it has no rows of data. Check the export, and any `header_row`."
    )


def _timed_layout(table: pd.DataFrame, options: FileOptions | None, column: str | None) -> Layout:
    """The layout of a table's times, of which `column` is one."""
    layout = Layout(table, options or FileOptions())
    if column is not None:
        is_date = names_any(find_column(table, column, "`time`"), "date")
        layout.settle("columns", layout.named | {"date" if is_date else "time": column})
    table = layout.with_joined(table)
    apply_provider(table, layout)
    detect_clock(table, layout)
    for question in layout.questions:
        raise question
    return layout


def _any_ids(table: pd.DataFrame, layout: Layout, otherwise: object = "") -> pd.Series:
    if header := layout.find(table, "id"):
        return ids_in(table[header], layout.options)
    return pd.Series(otherwise, table.index, dtype="str")


def _starts(table: pd.DataFrame, ids: pd.Series, layout: Layout) -> pd.Series:
    times, options = read_times(table, layout), layout.options
    if options.timezone or times["offset"].count():
        return to_utc(times.assign(id=ids), options)
    return period_starts(times["clock"], ids) if options.stamp == "end" else times["clock"]

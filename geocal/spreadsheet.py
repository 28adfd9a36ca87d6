"""geocal's own CSV files, in which text stays text when a spreadsheet opens them.

A cell that a spreadsheet would run as a formula gets an apostrophe in front, which reading
takes off again. Negative numbers are left alone.

Excel takes a file for UTF-8 only after a byte-order mark, which some programs take for part of
the first header. So a file that is not ASCII gets the mark, and a first column that nobody needs.
"""

import io
import shutil
import tempfile
from codecs import BOM_UTF8
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

# Text that already starts with apostrophes gains one too, so that reading can undo it exactly.
FORMULA = r"'*(?:[\t\r]|\s*[=+\-@])"
NEGATIVE_NUMBER = r"^\s*-[\d.,]*(?:\d[eE][+-]?\d+)?\s*$"
# With the columns that end in _id, these are text even where they look like numbers.
TEXT_COLUMNS = ("id", "name", "flag", "source", "sensor_type", "site_type")
ROW_COLUMN = "row"
_MARKED_START = BOM_UTF8 + f"{ROW_COLUMN},".encode()
# Spreadsheets in many countries split at semicolons, which would start a new cell.
NEEDS_QUOTES = r'[",;\t\r\n]'


def write_csv(table: pd.DataFrame, path: str | Path, numbered: bool = True) -> None:
    """Write `table` without its index, in UTF-8, with times in ISO 8601 and blanks for NaN.

    Unless it is `numbered`, a file with the byte-order mark has no column of row numbers.
    """
    with csv_writer(path, numbered) as write:
        write(table)


@contextmanager
def csv_writer(path: str | Path, numbered: bool = True) -> Iterator[Callable[[pd.DataFrame], None]]:
    """`write_csv` for a table in pieces: gives a function to call with each."""
    with Path(path).open("w+b") as file:
        yield lambda piece: _append(piece, file)
        _mark_unless_ascii(file, numbered)


def csv_bytes(table: pd.DataFrame) -> bytes:
    """What `write_csv` would write."""
    file = io.BytesIO()
    _append(table, file)
    _mark_unless_ascii(file, numbered=True)
    return file.getvalue()


def read_csv(path: str | Path, text_columns: Collection[str] = TEXT_COLUMNS) -> pd.DataFrame:
    """Read back what `write_csv` wrote. `text_columns`, and those ending in _id, stay text."""
    parsing = csv.ParseOptions(newlines_in_values=True)
    with csv.open_csv(path, parse_options=parsing) as start:
        names = start.schema.names
    text = {name: pa.string() for name in names if name in text_columns or name.endswith("_id")}
    types = csv.ConvertOptions(column_types=text, null_values=[""], strings_can_be_null=True)
    stored = csv.read_csv(path, parse_options=parsing, convert_options=types)
    with Path(path).open("rb") as file:
        if file.read(len(_MARKED_START)) == _MARKED_START:
            stored, names = stored.remove_column(0), names[1:]
    blank_as_nan = [
        field.with_type(pa.float64()) if field.type == pa.null() else field
        for field in stored.schema
    ]
    table = stored.cast(pa.schema(blank_as_nan)).to_pandas()
    for name in table.select_dtypes("str"):
        table[name] = unescaped(table[name])
    return table.set_axis(unescaped(pd.Series(names)), axis="columns")


def unescaped(text: pd.Series) -> pd.Series:
    """Text without the apostrophes that `write_csv` added.

    >>> unescaped(pd.Series(["'=1+1", "'s-Hertogenbosch"])).tolist()
    ['=1+1', "'s-Hertogenbosch"]
    """
    if not text.str.startswith("'").any():
        return text
    return text.mask(text.str.match("'" + FORMULA), text.str[1:])


def _append(table: pd.DataFrame, file: IO[bytes]) -> None:
    if not file.tell():
        # As a row of cells, since Arrow would put every header in quotes.
        names = _cells(table.columns.astype("str").to_series())
        _write_rows([names.slice(place, 1) for place in range(len(names))], file)
    _write_rows([_cells(column) for _, column in table.items()], file)


def _write_rows(columns: list[pa.Array], file: IO[bytes]) -> None:
    """Arrow quotes all text or none, so text is left bare where no cell needs quotes."""
    text = pa.chunked_array([each for each in columns if each.type == pa.string()], pa.string())
    quoted = pc.any(pc.match_substring_regex(text, NEEDS_QUOTES)).as_py()
    style = csv.WriteOptions(include_header=False, quoting_style="needed" if quoted else "none")
    csv.write_csv(pa.table(columns, names=[""] * len(columns)), file, style)


def _mark_unless_ascii(file: IO[bytes], numbered: bool) -> None:
    """Write a file that is not ASCII again, with a byte-order mark and its rows' numbers."""
    file.seek(0)
    blocks = iter(partial(file.read, 1 << 20), b"")
    if all(block.isascii() for block in blocks):
        return
    with tempfile.TemporaryFile() as plain:
        file.seek(0)
        shutil.copyfileobj(file, plain)
        file.seek(0)
        plain.seek(0)
        file.write(BOM_UTF8)
        row = quotes = 0
        for line in plain:
            # After an odd number of quotes, a line goes on with the cell above.
            if numbered and quotes % 2 == 0:
                file.write(b"%d," % row if row else f"{ROW_COLUMN},".encode())
                row += 1
            file.write(line)
            quotes += line.count(b'"')


def _cells(column: pd.Series) -> pa.Array:
    if column.dtype.kind in "biuf":
        return pa.array(column.values, from_pandas=True)
    if column.dtype.kind == "M":
        # Each distinct time is written once, since most of a table's are the same few.
        codes, times = column.factorize()
        ending = "Z" if times.tz else ""
        clock = pa.array(times.tz_convert(None) if times.tz else times).cast(pa.string())
        text = pc.replace_substring_regex(clock, r"^(\S+) (\S+?)(?:\.0+)?$", rf"\1T\2{ending}")
        return text.take(pa.array(codes, mask=codes < 0))
    text = pa.array(column.astype("str").array).cast(pa.string())
    formula = pc.match_substring_regex(text, "^" + FORMULA)
    risky = pc.and_not(formula, pc.match_substring_regex(text, NEGATIVE_NUMBER))
    return pc.if_else(risky, pc.binary_join_element_wise("'", text, ""), text)

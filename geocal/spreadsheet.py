"""geocal's own CSV files, in which text stays text when a spreadsheet opens them.

A cell that a spreadsheet would run as a formula gets an apostrophe in front, which reading
takes off again. Negative numbers are left alone.

Excel takes a file for UTF-8 only after a byte-order mark, which some programs take for part of
the first header. So a file that is not ASCII gets the mark, and a first column that nobody needs.
"""

import io
import tempfile
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from geocal.storage import replacing

# Text that already starts with apostrophes gains one too, so that reading can undo it exactly.
FORMULA = r"'*(?:[\t\r]|\s*[=+\-@])"
NEGATIVE_NUMBER = r"^\s*-[\d.,]*(?:\d[eE][+-]?\d+)?\s*$"
# With the columns that end in _id, these are text even where they look like numbers.
TEXT_COLUMNS = ("id", "name", "flag", "source", "sensor_type", "site_type")
ROW_COLUMN = "row"
ROW_HEADER = f"{ROW_COLUMN},".encode()
# Spreadsheets in many countries split at semicolons, which would start a new cell.
NEEDS_QUOTES = r'[",;\t\r\n]'


def write_csv(table: pd.DataFrame, path: str | Path, numbered: bool = True) -> None:
    """Write `table` without its index, in UTF-8, with times in ISO 8601 and blanks for NaN.

    The file appears whole or not at all. Unless it is `numbered`, a file with the byte-order mark
    has no column of row numbers.
    """
    with csv_writer(path, numbered) as write:
        write(table)


@contextmanager
def csv_writer(path: str | Path, numbered: bool = True) -> Iterator[Callable[[pd.DataFrame], None]]:
    """`write_csv` for a table in pieces: gives a function to call with each."""
    with (
        replacing(Path(path)) as draft,
        draft.open("wb") as file,
        tempfile.TemporaryFile(dir=draft.parent) as plain,
    ):
        yield partial(_append, plain)
        file.writelines(_for_excel(plain, numbered))


def csv_bytes(table: pd.DataFrame) -> bytes:
    """What `write_csv` would write."""
    plain = io.BytesIO()
    _append(plain, table)
    return b"".join(_for_excel(plain, numbered=True))


def read_csv(path: str | Path) -> pd.DataFrame:
    """Read back what `write_csv` wrote. `TEXT_COLUMNS`, and those ending in _id, stay text."""
    content = Path(path).read_bytes()
    parsing = csv.ParseOptions(newlines_in_values=True)
    names = csv.open_csv(pa.py_buffer(content), parse_options=parsing).schema.names
    text = {name: pa.string() for name in names if name in TEXT_COLUMNS or name.endswith("_id")}
    types = csv.ConvertOptions(column_types=text, null_values=[""], strings_can_be_null=True)
    stored = csv.read_csv(pa.py_buffer(content), parse_options=parsing, convert_options=types)
    if content.startswith(BOM_UTF8 + ROW_HEADER):
        stored = stored.remove_column(0)
    blank_as_nan = [
        field.with_type(pa.float64()) if field.type == pa.null() else field
        for field in stored.schema
    ]
    table = stored.cast(pa.schema(blank_as_nan)).to_pandas()
    for name in table.select_dtypes("str"):
        table[name] = unescaped(table[name])
    return table.set_axis(unescaped(pd.Series(stored.column_names)), axis="columns")


def unescaped(text: pd.Series) -> pd.Series:
    """Text without the apostrophes that `write_csv` added.

    >>> unescaped(pd.Series(["'=1+1", "'s-Hertogenbosch"])).tolist()
    ['=1+1', "'s-Hertogenbosch"]
    """
    if not text.str.startswith("'").any():
        return text
    return text.mask(text.str.match("'" + FORMULA), text.str[1:])


def _append(file: IO[bytes], table: pd.DataFrame) -> None:
    names = _cells(table.columns.astype("str").to_series())
    columns = [_cells(column) for _, column in table.items()]
    style = csv.WriteOptions(
        include_header=not file.tell(),
        quoting_header=_quoting(names),
        quoting_style=_quoting(*columns),
    )
    csv.write_csv(pa.table(columns, names.to_pylist()), file, style)


def _quoting(*columns: pa.Array) -> str:
    """Arrow quotes all text or none, so text is left bare where no cell needs quotes."""
    text = pa.chunked_array([each for each in columns if each.type == pa.string()], pa.string())
    return "needed" if pc.any(pc.match_substring_regex(text, NEEDS_QUOTES)).as_py() else "none"


def _for_excel(plain: IO[bytes], numbered: bool) -> Iterator[bytes]:
    """A file's lines, with a byte-order mark and the rows' numbers unless all are ASCII."""
    plain.seek(0)
    is_ascii = all(map(bytes.isascii, plain))
    plain.seek(0)
    if not is_ascii:
        yield BOM_UTF8
    if is_ascii or not numbered:
        yield from plain
        return
    row = 0
    quotes = 0
    for line in plain:
        # After an odd number of quotes, a line goes on with the cell above.
        if quotes % 2 == 0:
            yield b"%d," % row if row else ROW_HEADER
            row += 1
        yield line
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

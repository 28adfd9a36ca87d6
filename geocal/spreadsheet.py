"""geocal's own CSV files, in which text stays text when a spreadsheet opens them.

A cell that a spreadsheet would run as a formula gets an apostrophe in front, which reading
takes off again. Negative numbers are left alone.

Excel takes a file for UTF-8 only after a byte-order mark, which some programs take for part of
the first header. So a file that is not ASCII gets the mark, and a first column that nobody needs.
"""

import shutil
import tempfile
from codecs import BOM_UTF8
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache
from io import BytesIO
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np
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
# The bytes that a formula can start with.
_OPENS_FORMULA = np.isin(np.arange(256), list(b"'=+-@ \t\n\f\r"))

Table: TypeAlias = pd.DataFrame | Mapping[str, Any]


def write_csv(table: Table, path: str | Path) -> None:
    """Write `table` without its index, in UTF-8, with times in ISO 8601 and blanks for NaN.

    It may also be arrays by name, whose times are in UTC.
    """
    with csv_writer(path) as write:
        write(table)


@contextmanager
def csv_writer(path: str | Path) -> Iterator[Callable[[Table], None]]:
    """`write_csv` for a table in pieces: gives a function to call with each."""
    with Path(path).open("w+b") as file:
        yield lambda piece: _append(piece, file)
        file.seek(0)
        if not all(block.isascii() for block in iter(lambda: file.read(1 << 20), b"")):
            _add_mark(file)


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


def _append(table: Table, file: IO[bytes]) -> None:
    if not file.tell():
        file.write(_header(tuple(table.keys())))
    _write([_cells(column) for _, column in table.items()], file)


@lru_cache(maxsize=8)
def _header(names: tuple[str, ...]) -> bytes:
    cells = _cells(np.fromiter(names, object))
    _write([cells.take([place]) for place in range(len(cells))], line := BytesIO())
    return line.getvalue()


def _write(columns: list[pa.Array], file: IO[bytes]) -> None:
    quoted = any(map(_needs_quotes, columns))
    style = csv.WriteOptions(include_header=False, quoting_style="needed" if quoted else "none")
    csv.write_csv(pa.RecordBatch.from_arrays(columns, [""] * len(columns)), file, style)


def _add_mark(file: IO[bytes]) -> None:
    """Write the file again with a byte-order mark and its rows' numbers."""
    with tempfile.SpooledTemporaryFile(1 << 26) as plain:
        file.seek(0)
        shutil.copyfileobj(file, plain)
        file.seek(0)
        plain.seek(0)
        row = quotes = 0
        for line in plain:
            if quotes % 2 == 0:
                file.write(b"%d," % row if row else _MARKED_START)
                row += 1
            file.write(line)
            quotes += line.count(b'"')


def _cells(column: pd.Series | np.ndarray) -> pa.Array:
    if column.dtype.kind in "biuf":
        return _whole(pa.array(column, from_pandas=True))
    if column.dtype.kind == "M":
        # Writing a time is slow, and most of a table's are the same few.
        coded = _whole(pa.array(column)).dictionary_encode()
        times = coded.dictionary
        text = times.view(pa.timestamp(times.type.unit)).cast(pa.string())
        ending = r"\1T\2Z" if times.type.tz or isinstance(column, np.ndarray) else r"\1T\2"
        return pc.replace_substring_regex(text, r"^(\S+) (\S+?)(?:\.0+)?$", ending).take(
            coded.indices
        )
    text = _text(column)
    content, starts = _content(text)
    if not _OPENS_FORMULA[np.frombuffer(content + b"\0", np.uint8)[starts]].any():
        return text
    risky = pc.match_substring_regex(text, "^" + FORMULA)
    risky = pc.and_not(risky, pc.match_substring_regex(text, NEGATIVE_NUMBER))
    return pc.if_else(risky, pc.binary_join_element_wise("'", text, ""), text)


def _text(column: pd.Series | np.ndarray) -> pa.Array:
    if isinstance(column, np.ndarray):
        with suppress(pa.ArrowTypeError):  # if not all of it is text yet
            return _whole(pa.array(column, pa.string(), from_pandas=True))
    return _whole(pa.array(pd.Series(column).astype("str"))).cast(pa.string())


def _whole(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells


def _needs_quotes(cells: pa.Array) -> bool:
    content = _content(cells)[0] if isinstance(cells, pa.StringArray) else b""
    # Spreadsheets in many countries split at semicolons, which would start a new cell.
    return any(map(content.__contains__, b'",;\t\r\n'))


def _content(text: pa.Array) -> tuple[bytes, np.ndarray]:
    """All the cells' bytes, which are far quicker to search at once, and where each cell starts."""
    if not len(text):
        return b"", np.empty(0, dtype=int)
    _, offsets, data = text.buffers()
    starts = np.frombuffer(offsets, np.int32, len(text) + 1, 4 * text.offset)
    return bytes(memoryview(data or b"")[starts[0] : starts[-1]]), starts[:-1] - starts[0]

"""CSV and its relatives: find the header below any title, then let pyarrow parse in chunks."""

import csv
import io
import logging
import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import IO, NamedTuple, TextIO

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from geocal.errors import InputError
from geocal.readings.clutter import TOP_ROWS, with_titles
from geocal.readings.headers import FIRST_COLUMNS, TIME_NAMES, usual_names
from geocal.readings.limits import (
    CHUNK_ROWS,
    MOST_CELLS,
    MOST_COLUMNS,
    MOST_LINE_CHARACTERS,
    MOST_UNNAMED_COLUMNS,
    check_cells,
    check_count,
)
from geocal.settings import FileOptions

logger = logging.getLogger(__name__)

DELIMITERS = ",;\t|"
UNICODE = ("utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32")
CODE_PAGES = ("cp1252", "big5hkscs")
ENCODING_SAMPLE_BYTES = 16_000_000
TOP_BYTES = 4096
# charset_normalizer rejects no encoding for the look of its words below this.
ANY_WORDS = 9
CHARACTERS_PER_ROW = 64
_DATE = re.compile(r"\s*\d{1,4}([-/.])\d\d?\1\d{1,4}(?![\d.])")
_DECIMAL_COMMA = re.compile(r"(?<![^,])-?\d+,\d+(?![^,])")


def open_text(open_bytes: Callable[[], IO[bytes]], encoding: str | None, name: str) -> TextIO:
    """A file as text: in `encoding` unless it is plainly Unicode, or else in a usual code page."""
    from charset_normalizer import from_bytes

    with open_bytes() as file:
        sample = file.read(ENCODING_SAMPLE_BYTES) + file.readline(MOST_LINE_CHARACTERS)
    # A table's words are at its top, so that is judged. The rest matters only if it is not ASCII.
    if sample.isascii():
        sample = sample[:TOP_BYTES]
    # An even length keeps UTF-16 whole.
    matches = from_bytes(
        sample + b"\n" * (len(sample) % 2),
        steps=1,
        chunk_size=TOP_BYTES,
        threshold=ANY_WORDS,
        cp_isolation=["ascii", *UNICODE, *CODE_PAGES],
    )
    # Valid UTF-8 is UTF-8, however odd its words.
    ranked = sorted(matches, key=lambda match: "utf_8" not in match.could_be_from_charset)
    found = ranked[0].encoding if ranked else "ascii"
    if found in CODE_PAGES and not encoding:
        logger.warning("%s is read as %s. If that looks wrong, give `encoding`.", name, found)
    chosen = found if found in UNICODE else encoding or found
    return io.TextIOWrapper(open_bytes(), "utf-8-sig" if chosen in ("ascii", "utf_8") else chosen)


def read_delimited(
    text: TextIO, chunk_rows: int, options: FileOptions, delimiters: str = DELIMITERS
) -> Iterator[pd.DataFrame]:
    """Tables of text under the file's own headers, indexed by their rows' numbers in the file."""
    skipped = (options.header_row or 1) - 1
    top = list(islice(iter(lambda: _line(text), ""), skipped, skipped + TOP_ROWS))
    if not (skipped or "".join(top).strip()):
        return
    present = [each for each in delimiters if each in "".join(top)] or [","]
    tries = (_split(top, each, options) for each in present)
    delimiter, rows, header_at = max(tries, key=_Top.fitness)
    first_row = skipped + header_at + 2
    widths = [len(row) for row in rows[header_at + 1 :] if any(row)]
    named = len(rows[header_at])
    headers = rows[header_at] + [""] * (max(widths, key=widths.count, default=0) - named)
    check_count(headers.count(""), MOST_UNNAMED_COLUMNS, "columns with no header", "Remove them.")
    if len(headers) > named and delimiter == "," and options.decimal != ".":
        _check_decimal_commas(rows[header_at + 1 :], first_row, named)

    lines = csv.reader(top, delimiter=delimiter, skipinitialspace=True)
    next(islice(lines, header_at, None))
    block = "".join(top[lines.line_num :])
    # In a wide table every short cell becomes a row.
    size = chunk_rows * CHARACTERS_PER_ROW // (4 if len(headers) > 50 else 1)
    # Every line gets a cell in every column, however short it is.
    most_lines = max(1, min(2 * CHUNK_ROWS, MOST_CELLS // max(len(headers), 1)))
    cells = characters = 0
    while block := _whole_rows(block, text, size, most_lines):
        breaks = block.count("\n")
        cells, characters = cells + breaks * len(headers), characters + len(block)
        check_cells(cells, characters)
        table = _parse(block, delimiter, len(headers), first_row, named)
        table.columns = headers
        table.index += first_row
        if len(table) < breaks:
            _check_quotes(table, delimiter)
        yield with_titles(table, rows[:header_at])
        block, first_row = "", first_row + len(table)


def _header_place(rows: list[list[str]], options: FileOptions) -> int:
    """The place of the header: of the well-filled rows, the first with the most usual names.

    With `options.header_row`, `rows` start at the header.
    """
    if options.header_row:
        if not (rows and any(rows[0])):
            raise InputError(f"row {options.header_row} is blank. Correct `header_row`.")
        return 0
    filled = [sum(map(bool, map(str.strip, row))) for row in rows]
    usual = sorted(filled)[len(filled) * 3 // 4]
    full = [place for place, count in enumerate(filled) if count > usual / 2]
    # Rows of data can hold usual names too, such as NO2, but they come with a date.
    undated = [place for place in full if not any(map(_DATE.match, rows[place][:FIRST_COLUMNS]))]

    def merit(place: int) -> float:
        cells = rows[place][:FIRST_COLUMNS]
        # A title may list the pollutants as well, but not beside the time.
        is_whole = filled[place] >= usual
        names = usual_names(cells)
        is_timed = is_whole and not names.isdisjoint(TIME_NAMES)
        named = is_whole * len(set(filter(None, options.columns.values())).intersection(cells))
        # A row of data may name its pollutant, but then it has numbers too.
        is_data = not is_timed and any(map(str.isdecimal, cells))
        return (not is_data) * len(names) + 2.5 * (is_timed + named)

    return max(undated or full[:1], key=merit, default=0)


class _Top(NamedTuple):
    """A file's first rows, as one delimiter splits them."""

    delimiter: str
    rows: list[list[str]]
    header_at: int

    def fitness(self) -> tuple[bool, int, int]:
        """How much like a table they are."""
        header = self.rows[self.header_at]
        alike = sum(len(row) == len(header) for row in self.rows)
        return len(header) > 1, len(usual_names(header)), alike


def _split(lines: list[str], delimiter: str, options: FileOptions) -> _Top:
    try:
        rows = list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    except csv.Error:  # a cell of many kilobytes: this is not the delimiter
        rows = [[line] for line in lines]
    return _Top(delimiter, rows, _header_place(rows, options))


def _line(text: IO[str]) -> str:
    line = text.readline(MOST_LINE_CHARACTERS)
    if len(line) == MOST_LINE_CHARACTERS:
        raise InputError(f"a line is over the limit of {len(line):,} characters. Is it a table?")
    check_count(max(map(line.count, DELIMITERS)), MOST_COLUMNS, "columns")
    if "\0" in line.strip("\0\n"):
        raise InputError("this is not a text table. Save it as CSV, or correct its extension.")
    return line


def _whole_rows(start: str, text: IO[str], size: int, most_lines: int) -> str:
    """About `size` more characters or `most_lines`, ending at a line break outside quotes."""
    parts, lines = [start], 0
    while lines < most_lines and (part := text.read(min(size, most_lines))):
        parts.append(part)
        size, lines = size - len(part), lines + part.count("\n")
    block = "".join(parts) + _line(text)
    quotes, rest = block.count('"'), list[str]()
    while quotes % 2 and len(rest) < TOP_ROWS:
        rest.append(_line(text))
        quotes += rest[-1].count('"')
    return block + "".join(rest)


def _parse(block: str, delimiter: str, width: int, first_row: int, named: int) -> pd.DataFrame:
    """Rows of `width` cells, of which the header has `named`.

    A row may lack its last cells, or have empty ones too many.
    """
    names, content = list(map(str, range(width))), block.encode()
    try:
        return pyarrow.csv.read_csv(
            io.BytesIO(content),
            pyarrow.csv.ReadOptions(
                column_names=names, use_threads=False, block_size=len(content) + 1
            ),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.large_string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        ).to_pandas()
    except pa.ArrowInvalid:  # pyarrow reads no ragged rows
        rows = []
        for number, cells in enumerate(
            csv.reader(io.StringIO(block), delimiter=delimiter), first_row
        ):
            if "".join(cells[width:]).strip():
                raise InputError(
                    f"row {number} has {len(cells)} cells, but the header has {named}. "
                    "Put quotes around cells that hold the delimiter, or check `header_row`."
                ) from None
            rows.append(cells[:width] + [""] * (width - len(cells)))
        return pd.DataFrame(rows, dtype="str").replace("", None)


def _check_decimal_commas(rows: list[list[str]], first_row: int, named: int) -> None:
    """Cells beyond the header may be columns of their own, or show that 12,5 was cut in two."""
    for number, row in enumerate(rows, first_row):
        if any(row[named:]) and (cut := _DECIMAL_COMMA.search(",".join(row))):
            raise InputError(
                f"row {number} has {len(row)} cells, but the header has {named}. If {cut[0]} is "
                'one number, put quotes around such cells. If it is two, give `decimal="."`.'
            )


def _check_quotes(table: pd.DataFrame, delimiter: str) -> None:
    """A quote that is never closed would swallow the rows after it."""
    whole_row = rf"\n(?:[^\n{delimiter}]*[{delimiter}]){{{min(table.shape[1] - 1, 20)}}}"
    for _, cells in table.items():
        if (swallowed := cells.str.contains(whole_row)).any():
            raise InputError(f"row {swallowed.idxmax()} opens a quote and never closes it.")

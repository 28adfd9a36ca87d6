"""A raw table loses its clutter, and its rows of words are set apart.

Those rows, above the header or just below it, are its titles. They travel in `attrs`.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile, zip_longest

import numpy as np
import pandas as pd

from geocal.errors import InputError
from geocal.readings import limits
from geocal.readings.headers import best_named, names_any
from geocal.readings.units import stated_unit

Titles = list[list[str]]
# The header is among the first rows.
TOP_ROWS = 100
MOST_HEADER_ROWS = 12
_MOMENT = re.compile(r"\d{1,4}([-/. ])\w{1,3}\1\d{1,4}|\d{8}")
_NUMBER = re.compile(r"[-+]?[\d.,]+")


def with_titles(table: pd.DataFrame, titles: Iterable[Sequence[str]]) -> pd.DataFrame:
    """Titles are kept as one string, because pandas copies `attrs` at every step."""
    rows = ("\t".join(" ".join(cell.split()) for cell in row).rstrip("\t") for row in titles)
    if text := "\n".join(filter(None, rows)):
        table.attrs["titles"] = text
    return table


def titles_of(table: pd.DataFrame) -> Titles:
    """The rows of words around a table's header, as lists of cells."""
    return [row.split("\t") for row in table.attrs.get("titles", "").splitlines()]


def without_clutter(raws: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """A file's chunks with only their rows of data. A row of units joins the headers."""
    blank, headers = 0, None
    for raw in raws:
        raw.columns = [str(name).strip() for name in raw]
        table = _without_blanks(raw)
        # Some exports put blank rows after every row of data.
        blank = max(0, blank + len(raw) - 10 * len(table))
        limits.check_count(blank, limits.MOST_BLANK_ROWS, "blank rows", "Remove them.")
        if len(table) and (table.dtypes == "str").all():
            table = _without_repeated_header(table)
            if headers is None:
                above, below = titles_of(raw), _rows_below_header(table)
                labelled = [row for row in above if row[2:] and names_any(row[0], "unit")]
                units = next(filter(_holds_units, below + labelled), [])
                pairs = zip_longest(table, units[: table.shape[1]])
                headers = [f"{h} ({unit.strip('()[]')})" if unit else h for h, unit in pairs]
                table = with_titles(table.iloc[len(below) :], above + below)
            table.columns = headers
        if len(table):
            yield table


def _cells(table: pd.DataFrame) -> Titles:
    rows = table.to_numpy(object, na_value="")
    return [[cell.strip(" \t\ufeff") for cell in row] for row in rows]


def _without_blanks(table: pd.DataFrame) -> pd.DataFrame:
    """Drop blank rows and rules of dashes."""
    is_blank = np.ones(len(table), dtype=bool)
    for _, column in table.items():
        cells = column[is_blank]
        if cells.dtype == "str":
            cells = cells.mask(cells.str.strip(" \t-=\ufeff\x1a\0") == "")
        is_blank[is_blank] = cells.isna()
        if not is_blank.any():
            break
    return table[~is_blank]


def _without_repeated_header(table: pd.DataFrame) -> pd.DataFrame:
    """Drop the header where files were merely joined, and refuse a second table."""
    headers = list(table)
    timed = (place for place, name in enumerate(headers) if names_any(name, "time", "date"))
    key = next(timed, 0)
    is_repeat = table.iloc[:, key].str.strip(" \ufeff") == headers[key]
    if not is_repeat.any():
        return table
    repeats = table[is_repeat]
    # New titles may be about another instrument.
    is_one_table = best_named(headers, "id") or not titles_of(table)
    for number, row in zip(repeats.index, _cells(repeats), strict=True):
        if not (row == headers and is_one_table):
            raise InputError(
                f"row {number} starts another table. Save each as a file of its own, or give the "
                "true header's row with `header_row`."
            )
    return table[~is_repeat]


def _rows_below_header(table: pd.DataFrame) -> Titles:
    """Further rows of a header: one of units, or any before the first time in the first column."""
    starts = table.iloc[:MOST_HEADER_ROWS, 0].fillna("")
    first = next((place for place, cell in enumerate(starts) if _MOMENT.match(cell.strip())), None)
    if first is None:
        return list(filter(_holds_units, _cells(table.head(1))))

    def is_in_words(row: list[str]) -> bool:
        return names_any(row[0], "lon", "lat") or not any(map(_NUMBER.fullmatch, row))

    return list(takewhile(is_in_words, _cells(table.head(first)))) if first else []


def _holds_units(row: list[str]) -> bool:
    if any(re.match(r"[-+]?\d", cell) for cell in row):
        return False
    return any(stated_unit(f"({cell.strip('()[]')})") not in ("", "na") for cell in row)

"""A raw table is cut where its header comes again, and its rows of words are set apart.

Those rows, above the header or just below it, are a section's titles. They travel in `attrs`.
"""

import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pandas as pd

from geocal.readings import limits
from geocal.readings.headers import names_any
from geocal.readings.units import stated_unit

Titles = list[list[str]]
# The header is among the first rows.
TOP_ROWS = 100
MOST_HEADER_ROWS = 12
_MOMENT = re.compile(r"\d{1,4}([-/. ])\w{1,3}\1\d{1,4}|\d{8}")
# What the top of a file says of times, units and codes holds for all its sections.
_GENERAL = re.compile(r"(?i)\b(time|zone|hour|utc|gmt|end|ending|pp[bm]|avgperiod)\b|\b\w ?= ?\w")
_NUMBER = re.compile(r"[-+]?[\d.,]+")


def with_titles(table: pd.DataFrame, titles: Iterable[Sequence[str]]) -> pd.DataFrame:
    """Titles are kept as one string, because pandas copies `attrs` at every step."""
    rows = ("\t".join(" ".join(cell.split()) for cell in row).rstrip("\t") for row in titles)
    if text := "\n".join(filter(None, rows)):
        table.attrs["titles"] = text
    return table


def titles_of(table: pd.DataFrame) -> Titles:
    return [row.split("\t") for row in table.attrs.get("titles", "").splitlines()]


def sections(raws: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """A file's chunks without clutter, each under the header and the titles of its section."""
    blank, tails, is_new, is_cut = 0, list[pd.DataFrame](), True, False
    for number, raw in enumerate(raws):
        if number == 0:
            headers, titles = [str(name).strip() for name in raw.columns], titles_of(raw)
            units, opening = list[str](), titles
        raw = raw.set_axis(headers, axis="columns")
        raw.attrs.pop("titles", None)
        table = _without_blanks(raw)
        # Some exports put blank rows after every row of data.
        blank = max(0, blank + len(raw) - 10 * len(table))
        limits.check_count(blank, limits.MOST_BLANK_ROWS, "blank rows", "Remove them.")
        table, cuts = _without_plain_repeats(table)
        start = 0
        for at in [*cuts, len(table)]:
            part, start = table.iloc[start:at], at + 1
            if is_new and not part.empty:
                below, is_new = _rows_below_header(part), False
                units = _unit_row(below, titles) or units
                titles, part = titles + [r for r in below if r != units], part.iloc[len(below) :]
            # A section's titles may have begun in the chunk before.
            tails = [*([] if is_cut else tails[-1:]), part.tail(TOP_ROWS)]
            is_cut = at < len(table)
            above = (
                _closing_words([row for each in tails for row in _cells(each)]) if is_cut else []
            )
            if len(part) > len(above):
                named = zip(headers, [*units, *[""] * len(headers)], strict=False)
                names = [f"{name} ({unit.strip('()[]')})" if unit else name for name, unit in named]
                part = part.iloc[: len(part) - len(above)].set_axis(names, axis="columns")
                yield with_titles(part, titles)
            if is_cut:
                again = _cells(table.iloc[at : at + 1])[0]
                units = units if again == headers else []
                headers, is_new = again, True
                general = [row for row in opening if _GENERAL.search(" ".join(row))]
                titles = general + above if above else titles


def _cells(table: pd.DataFrame) -> Titles:
    return [
        [cell.strip(" \t\ufeff") for cell in row]
        for row in table.to_numpy(object, na_value="").tolist()
    ]


def _is_text(table: pd.DataFrame) -> bool:
    return bool((table.dtypes == "str").all())


def _without_blanks(table: pd.DataFrame) -> pd.DataFrame:
    """Drop blank rows and rules of dashes."""
    rows = np.arange(len(table))
    for _, column in table.items():
        if not rows.size:
            break
        cells = column if rows.size == len(table) else column.iloc[rows]
        clutter = cells.isna()
        if cells.dtype == "str" and not clutter.all():
            clutter |= cells.str.strip(" \t-=\ufeff\x1a\0") == ""
        rows = rows[clutter.to_numpy()]
    return table.drop(table.index[rows]) if rows.size else table


def _without_plain_repeats(table: pd.DataFrame) -> tuple[pd.DataFrame, list[int]]:
    """Drop the header where files were merely joined, and give the places where it is new."""
    if not (places := np.array(_header_places(table), dtype=int)).size:
        return table, []
    column = _time_place(table)
    pairs = zip(_cells(table.iloc[places]), _cells(table.iloc[places - 1]), places, strict=True)
    is_plain = np.array(
        [
            row == list(table.columns)
            and (column is None or bool(at and _MOMENT.match(before[column])))
            for row, before, at in pairs
        ]
    )
    cuts = (places - np.cumsum(is_plain))[~is_plain]
    return table.drop(table.index[places[is_plain]]), cuts.tolist()


def _time_place(table: pd.DataFrame) -> int | None:
    rows = _cells(table.iloc[:MOST_HEADER_ROWS, :50])
    return next((n for row in rows for n, cell in enumerate(row) if _MOMENT.match(cell)), None)


def _header_places(table: pd.DataFrame) -> list[int]:
    """The rows that repeat the header of the times, or the whole header."""
    named = [place for place, name in enumerate(table.columns) if name]
    if not (named and _is_text(table)):
        return []
    timed = [place for place in named[:50] if names_any(table.columns[place], "time", "date")]
    rows = np.arange(len(table))
    for place in timed[:1] or [p for p in [_time_place(table)] if p in named] or named:
        cells = table.iloc[:, place] if rows.size == len(table) else table.iloc[rows, place]
        rows = rows[(cells.str.strip(" \ufeff") == table.columns[place]).to_numpy()]
        if not rows.size:
            break
    return rows.tolist()


def _rows_below_header(part: pd.DataFrame) -> Titles:
    """Further rows of a header: one of units, or any before the first time in the first column."""
    if not _is_text(part):
        return []
    top = _cells(part.head(MOST_HEADER_ROWS))
    first = next((n for n, row in enumerate(top) if _MOMENT.match(row[0])), 0)
    for place, row in enumerate(top):
        in_words = names_any(row[0], "lon", "lat") or not any(map(_NUMBER.fullmatch, row))
        if not (in_words if place < first else place == 0 and _holds_units(row)):
            return top[:place]
    return top


def _holds_units(row: list[str]) -> bool:
    has_unit = any(stated_unit(f"({cell.strip('()[]')})") not in ("", "na") for cell in row[:200])
    return has_unit and not any(re.match(r"[-+]?\d", cell) for cell in row)


def _unit_row(below: Titles, above: Titles) -> list[str]:
    labelled = [row for row in above if len(row) > 2 and names_any(row[0], "unit")]
    return next(filter(_holds_units, below + labelled), [])


def _closing_words(rows: Titles) -> Titles:
    """The rows after the last that has a time: they are the titles of the next section."""
    dated = [[n for n, cell in enumerate(row[:50]) if _MOMENT.match(cell)] for row in rows]
    # Titles may hold dates too, but seldom in the column of the times.
    column = min((places[0] for places in dated if places), default=None)
    last = max((n for n, places in enumerate(dated) if column in places), default=len(rows))
    return rows[last + 1 :]

"""What a row says in words: whose it is, and what the instrument is like.

A user's column may share a name with one of ours and mean something else. So only words that
leave no doubt count, unless the user has named the column. Privacy goes the other way: a device
is hidden, or indoors, unless its cell plainly says that it is not.
"""

import re

import pandas as pd

from geocal.readings.cells import (
    MISSING_MARKERS,
    as_text,
    by_distinct,
    is_missing,
    numbers,
)
from geocal.readings.layout import Layout
from geocal.readings.lexicon import NAMES, plain
from geocal.readings.vocabulary import MARK_COLUMNS
from geocal.settings import FileOptions
from geocal.spreadsheet import unescaped

METRES_PER_FOOT = 0.3048
_NO = ("false", "0", "0.0", "no", "n", "f")
# A bare altitude is in feet at PurpleAir, and worked out from the pressure at Sensor.Community.
_ELEVATION = re.compile("elev(ation)?|(elev|elevation|alt|altitude)(m|masl|metres|meters|ft|feet)")
_INDOORS = ("indoor", "indoors", "inside")
_OUTDOORS = ("outdoor", "outdoors", "outside")
_IN_WORDS = ("site_type", "sensor_type", "feed", "name")


def is_hidden(cells: pd.Series) -> pd.Series:
    """Which cells of a `hidden` column do not plainly say no."""
    return ~as_text(cells).str.lower().isin((*MISSING_MARKERS, *_NO, "public", "visible", "shown"))


def is_indoor(cells: pd.Series) -> pd.Series:
    """Which cells of an `indoor` column do not plainly say no."""
    return ~as_text(cells).str.lower().isin((*MISSING_MARKERS, *_NO, *_OUTDOORS, "out"))


def ids_in(cells: pd.Series, options: FileOptions) -> pd.Series:
    """A column of ids as text."""

    def as_ids(written: pd.Series) -> pd.Series:
        # A spreadsheet keeps zeros as ="007", and one blank cell makes pandas write 202 as 202.0.
        ids = written.str.replace(r'^="(\d+)"$', r"\1", regex=True)
        if ids[~is_missing(ids, options)].str.fullmatch(r"(?:0|[1-9]\d*)\.0").all():
            ids = ids.str.removesuffix(".0")
        return unescaped(ids)

    return by_distinct(cells, as_ids)


def find_descriptions(table: pd.DataFrame, layout: Layout) -> None:
    """Add to `layout` the columns that describe instruments, and all that may mark them."""
    is_stations = layout.role == "stations"
    # Only a station's name is read: owners' are private.
    for name in _IN_WORDS if is_stations else _IN_WORDS[:-1]:
        layout.use(name, layout.sole(table, name))
    if "elevation" in layout.named:
        layout.use("elevation", layout.find(table, "elevation"))
    else:
        layout.use("elevation", next((h for h in table if _ELEVATION.fullmatch(plain(h))), None))

    placements = layout.holding(table, lambda cell: cell.lower() in _INDOORS + _OUTDOORS)
    for header in table:
        names = set() if header in layout.named.values() else set(layout.ranks(header))
        if header in placements or layout.ranks(header).keys() & {"outdoor", "placement"}:
            names.add("indoor")
        if is_stations:
            # A private station is one that a company runs.
            names -= {"id_is_name", "hidden"} if "private" in plain(header) else {"id_is_name"}
        for name in names.intersection(MARK_COLUMNS).difference(layout.named):
            layout.marks.setdefault(name, []).append(header)
    for name in "indoor", "hidden":
        if layout.named.get(name):
            layout.marks[name] = [str(layout.find(table, name))]


def read_descriptions(rows: pd.DataFrame, readings: pd.DataFrame, layout: Layout) -> None:
    """Add to `readings` the cells of the columns that `find_descriptions` found."""
    for name, header in layout.columns.items():
        if name in _IN_WORDS:
            readings[name] = unescaped(as_text(rows[header])).replace("", None)
        elif name == "elevation":
            metres = METRES_PER_FOOT if plain(header).endswith(("ft", "feet")) else 1
            readings[name] = metres * numbers(rows[header], layout.options)
    for name, headers in layout.marks.items():
        readings[name] = sum(_is_set(rows[header], name, layout) for header in headers) > 0
    # The worst rank of ids is that of names.
    is_name = layout.ranks(layout.columns.get("id", "")).get("id") == len(NAMES["id"])
    if is_name and layout.role != "stations" and "id" not in layout.named:
        readings["id_is_name"] = True


def _is_set(cells: pd.Series, name: str, layout: Layout) -> pd.Series:
    ranks = layout.ranks(cells.name)
    if name in ranks or name in layout.named:
        is_marked = is_indoor if name == "indoor" else is_hidden
        return is_marked(cells) & ~is_missing(cells, layout.options)
    words = as_text(cells).str.lower()
    if "outdoor" in ranks:
        return words.isin(_NO + _INDOORS)
    # PurpleAir's location_type is 1 indoors.
    is_code = layout.role != "stations" and words.isin(["", "0", "1"]).all()
    return words.isin(["1"] if is_code else _INDOORS)

"""What a row says in words: whose it is, what the instrument is like, and what is wrong.

A user's column may share a name with one of ours and mean something else. So only words that
leave no doubt count, unless the user has named the column. Privacy goes the other way: a device
is hidden, or indoors, unless its cell plainly says that it is not.
"""

import re

import numpy as np
import pandas as pd

from geocal.errors import InputError
from geocal.flags import Flag
from geocal.readings.cells import MISSING_MARKERS, as_text, is_missing, numbers
from geocal.readings.headers import best_named, names_any, rank_of, recognise
from geocal.readings.lexicon import NAMES, plain
from geocal.readings.validity import flags_of
from geocal.settings import FileOptions
from geocal.spreadsheet import unescaped

_NO = (*MISSING_MARKERS, "false", "0", "0.0", "no", "n", "f")
# A bare altitude is in feet at PurpleAir, and worked out from the pressure at Sensor.Community.
_ELEVATION = re.compile("elev(ation)?|(elev|elevation|alt|altitude)(m|masl|metres|meters|ft|feet)")
_INDOORS = ("indoor", "indoors", "inside")
_OUTDOORS = ("outdoor", "outdoors", "outside")


def is_hidden(cells: pd.Series) -> pd.Series:
    """Which cells of a `hidden` column do not plainly say no."""
    return ~as_text(cells).str.lower().isin((*_NO, "public", "visible", "shown"))


def is_indoor(cells: pd.Series) -> pd.Series:
    """Which cells of an `indoor` column do not plainly say no."""
    return ~as_text(cells).str.lower().isin((*_NO, *_OUTDOORS, "out"))


def ids_of(table: pd.DataFrame, options: FileOptions) -> pd.Series | None:
    """The instruments' ids as text, or None if no column holds them."""
    header = recognise(table.columns, "id", options)
    if header is None:
        return None
    codes, distinct = pd.factorize(written := as_text(table[header]))
    # A spreadsheet keeps zeros as ="007", and one blank cell makes pandas write 202 as 202.0.
    ids = pd.Series(distinct).str.replace(r'^="(\d+)"$', r"\1", regex=True)
    if ids[~is_missing(ids, options)].str.fullmatch(r"(?:0|[1-9]\d*)\.0").all():
        ids = ids.str.removesuffix(".0")
    if (ids := unescaped(ids)).equals(pd.Series(distinct)):
        return written
    return ids.iloc[codes].set_axis(table.index)


def check_ids(table: pd.DataFrame, options: FileOptions) -> None:
    """Refuse to take a database's row numbers for instruments."""
    found = best_named(table.columns, "id")
    rivals = [header for header in table.columns if rank_of(header, "id") == 2]
    if "id" in options.columns or len(found) != 1 or len(rivals) != 1 or found == rivals:
        return
    own, other = table[found[0]], table[rivals[0]].dropna()
    if other.nunique() * 2 <= len(other) > 2 and own.is_unique:
        raise InputError(
            f"{found[0]!r} differs in every row, while {rivals[0]!r} repeats. Say which names the "
            'instruments, with `columns={"id": HEADER}`.'
        )


def descriptions(table: pd.DataFrame, options: FileOptions, role: str | None) -> pd.DataFrame:
    """The columns that describe instruments. Only a station's name is read: owners' are private."""
    found = {}
    for name in "site_type", "sensor_type", *(["name"] if role == "stations" else []):
        if (text := _words(table, name, options)) is not None:
            found[name] = text.mask(text == "")
    for heights, metres in _elevation_column(table, options).items():
        found["elevation"] = metres * numbers(table[[heights]].iloc[:, 0], options)
    if "feed" in table:
        found["feed"] = as_text(table[["feed"]].iloc[:, 0]).replace("", None)
    for name, is_marked in ("indoor", is_indoor), ("hidden", is_hidden), ("id_is_name", is_hidden):
        if not (cells := _candidates(table, name, options)).columns.empty:
            marks = [is_marked(each) & ~is_missing(each, options) for _, each in cells.items()]
            found[name] = np.any(marks, axis=0)
    for placement in placement_columns(table, options):
        cells = as_text(table[[placement]].iloc[:, 0]).str.lower()
        if plain(placement).endswith("outdoor"):
            indoor = cells.isin(["false", "0", "no", "n", "f", *_INDOORS])
        else:
            # PurpleAir's location_type is 1 indoors.
            is_code = role != "stations" and cells.isin(["", "0", "1"]).all()
            indoor = cells.isin(_INDOORS) | ((cells == "1") & is_code)
        found["indoor"] = indoor.to_numpy() | found.get("indoor", False)
    if role == "stations":
        found.pop("id_is_name", None)
        if "hidden" not in options.columns and "hidden" not in map(plain, table.columns):
            found.pop("hidden", None)  # a private station is one that a company runs
    elif "id" not in options.columns:
        header = recognise(table.columns, "id", options)
        if header and rank_of(header, "id") == len(NAMES["id"]):
            found["id_is_name"] = True
    return pd.DataFrame(found, index=table.index)


def placement_columns(table: pd.DataFrame, options: FileOptions) -> list[str]:
    """Columns under other headers than `indoor` that tell indoors from outdoors."""
    if "indoor" in options.columns:
        return []
    top = table.iloc[:100, :100]
    words = {*_INDOORS, *_OUTDOORS}
    return [
        header
        for header, cells in zip(top.columns, top.to_numpy(object).T, strict=True)
        if plain(header) in ("locationtype", "outdoor", "isoutdoor")
        or (not names_any(header, "indoor") and any(str(c).lower() in words for c in cells))
    ]


def description_columns(
    table: pd.DataFrame, options: FileOptions, role: str | None
) -> dict[str, list[str]]:
    """The headers that `descriptions` reads."""
    names = "site_type", "sensor_type", *(["name"] if role == "stations" else [])
    found = {n: [str(text.name)] for n in names if (text := _words(table, n, options)) is not None}
    found |= {
        n: list(_candidates(table, n, options)) for n in ("indoor", "hidden", "id_is_name", "feed")
    }
    found["elevation"] = list(_elevation_column(table, options))
    found["indoor"] += placement_columns(table, options)
    return {name: headers for name, headers in found.items() if headers}


def _elevation_column(table: pd.DataFrame, options: FileOptions) -> dict[str, float]:
    """Its header, if there is one, and the metres in its unit."""
    if "elevation" in options.columns:
        headers = list(_candidates(table, "elevation", options))
    else:
        headers = [header for header in table.columns if _ELEVATION.fullmatch(plain(header))]
    return {h: 0.3048 if plain(h).endswith(("ft", "feet")) else 1 for h in headers[:1]}


def _candidates(table: pd.DataFrame, name: str, options: FileOptions) -> pd.DataFrame:
    """The column that the user named, or else every one that could be `name`."""
    if name in options.columns:
        return table[list(filter(None, [recognise(table.columns, name, options)]))]
    taken = options.columns.values()
    return table.loc[:, [h not in taken and rank_of(h, name) is not None for h in table.columns]]


def stated_flags(table: pd.DataFrame, options: FileOptions) -> pd.Series:
    """What is wrong with each whole row, or "ok", by geocal's own flags or those the user names."""
    marks = _words(table, "flag", options)
    if marks is None or "flag" in options.columns or options.valid is not None:
        return flags_of(table, None if marks is None else str(marks.name), "", options)
    marks = marks.str.lower()
    ours = marks.isin([flag.value for flag in Flag]) & (plain(str(marks.name)) == "flag")
    return marks.where(ours, Flag.OK.value)


def _words(table: pd.DataFrame, name: str, options: FileOptions) -> pd.Series | None:
    """An optional column as text. Two equal candidates are no reason to refuse the table."""
    if name not in options.columns and len(best_named(table.columns, name)) != 1:
        return None
    header = recognise(table.columns, name, options)
    return None if header is None else unescaped(as_text(table[header]))

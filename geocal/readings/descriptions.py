"""What a row says in words: whose it is, what the instrument is like, and what is wrong.

A user's column may share a name with one of ours and mean something else. So only words that
leave no doubt count, unless the user has named the column. Privacy goes the other way: a device
is hidden, or indoors, unless its cell plainly says that it is not.
"""

import numpy as np
import pandas as pd

from geocal.errors import InputError
from geocal.flags import Flag
from geocal.readings.cells import MISSING_MARKERS, as_text, is_missing
from geocal.readings.headers import best_named, rank_of, recognise
from geocal.readings.lexicon import NAMES
from geocal.settings import FileOptions
from geocal.spreadsheet import unescaped

_NO = (*MISSING_MARKERS, "false", "0", "0.0", "no", "n", "f")


def is_hidden(cells: pd.Series) -> pd.Series:
    """Which cells of a `hidden` column do not plainly say no."""
    return ~as_text(cells).str.lower().isin((*_NO, "public", "visible", "shown"))


def is_indoor(cells: pd.Series) -> pd.Series:
    """Which cells of an `indoor` column do not plainly say no."""
    return ~as_text(cells).str.lower().isin((*_NO, "outdoor", "outdoors", "outside", "out"))


def ids_of(table: pd.DataFrame, options: FileOptions) -> pd.Series | None:
    """The instruments' ids as text, or None if no column holds them."""
    header = recognise(table.columns, "id", options)
    if header is None:
        return None
    codes, distinct = pd.factorize(as_text(table[header]))
    # A spreadsheet keeps zeros as ="007", and one blank cell makes pandas write 202 as 202.0.
    ids = pd.Series(distinct).str.replace(r'^="(\d+)"$', r"\1", regex=True)
    if ids[~is_missing(ids, options)].str.fullmatch(r"(?:0|[1-9]\d*)\.0").all():
        ids = ids.str.removesuffix(".0")
    return unescaped(ids).iloc[codes].set_axis(table.index)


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
    if "feed" in table:
        found["feed"] = as_text(table[["feed"]].iloc[:, 0]).replace("", None)
    for name, is_marked in ("indoor", is_indoor), ("hidden", is_hidden), ("id_is_name", is_hidden):
        if not (cells := _candidates(table, name, options)).columns.empty:
            marks = [is_marked(each) & ~is_missing(each, options) for _, each in cells.items()]
            found[name] = np.any(marks, axis=0)
    if role == "stations":
        found.pop("id_is_name", None)
    elif "id" not in options.columns:
        header = recognise(table.columns, "id", options)
        if header and rank_of(header, "id") == len(NAMES["id"]):
            found["id_is_name"] = True
    return pd.DataFrame(found, index=table.index)


def _candidates(table: pd.DataFrame, name: str, options: FileOptions) -> pd.DataFrame:
    """The column that the user named, or else every one that could be `name`."""
    if name in options.columns:
        return table[[recognise(table.columns, name, options)]]
    taken = options.columns.values()
    return table.loc[:, [h not in taken and rank_of(h, name) is not None for h in table.columns]]


def stated_flags(table: pd.DataFrame, options: FileOptions) -> pd.Series:
    """What the table itself says is wrong with each row, or "ok"."""
    marks = _words(table, "flag", options)
    if marks is None:
        return pd.Series(Flag.OK.value, index=table.index, dtype="str")
    marks = marks.str.lower()
    flags = marks.where(marks.isin([flag.value for flag in Flag]), Flag.OK.value)
    if "flag" not in options.columns and options.valid is None:
        return flags
    good = marks.isin(["", *(mark.lower() for mark in options.valid or ("0", "ok", "valid"))])
    return flags.mask(flags == Flag.OK.value, Flag.INVALID.value).mask(good, Flag.OK.value)


def _words(table: pd.DataFrame, name: str, options: FileOptions) -> pd.Series | None:
    """An optional column as text. Two equal candidates are no reason to refuse the table."""
    if name not in options.columns and len(best_named(table.columns, name)) != 1:
        return None
    header = recognise(table.columns, name, options)
    return None if header is None else unescaped(as_text(table[header]))

"""What a row says in words: whose it is, what the instrument is like, and what is wrong.

A user's column may share a name with one of ours and mean something else. So only words that
leave no doubt count, unless the user has named the column.
"""

import pandas as pd

from geocal.flags import Flag
from geocal.readings.cells import as_text
from geocal.readings.headers import best_named, recognise
from geocal.settings import FileOptions
from geocal.spreadsheet import unescaped

_YES = ("true", "1", "1.0", "yes", "y", "t", "indoor", "inside")


def ids_of(table: pd.DataFrame, options: FileOptions) -> pd.Series | None:
    """The instruments' ids as text, or None if no column holds them."""
    header = recognise(table.columns, "id", options)
    return None if header is None else unescaped(as_text(table[header]))


def descriptions(table: pd.DataFrame, options: FileOptions, role: str | None) -> pd.DataFrame:
    """The columns that describe instruments. Only a station's name is read: owners' are private."""
    found = {}
    for name in "site_type", "sensor_type", *(["name"] if role == "station" else []):
        if (text := _words(table, name, options)) is not None:
            found[name] = text.mask(text == "")
    for name in "indoor", "hidden":
        if (text := _words(table, name, options)) is not None:
            found[name] = text.str.lower().isin(_YES)
    return pd.DataFrame(found, index=table.index)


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

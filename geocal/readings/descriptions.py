"""What a row says in words: whose it is, what the instrument is like, and what is wrong.

A user's column may share a name with one of ours and mean something else. So only words that
leave no doubt count, unless the user has named the column.
"""

import pandas as pd

from geocal.errors import InputError
from geocal.flags import Flag
from geocal.readings.cells import as_text, is_missing
from geocal.readings.headers import best_named, rank_of, recognise
from geocal.settings import FileOptions
from geocal.spreadsheet import unescaped

_YES = ("true", "1", "1.0", "yes", "y", "t", "indoor", "inside")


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
            "instruments, with --columns id=HEADER."
        )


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

"""Finding a header by its usual names, or as a user spells it."""

import re
from collections import Counter
from collections.abc import Callable, Iterable

import pandas as pd

from geocal.errors import InputError
from geocal.pollutants import POLLUTANTS
from geocal.readings.error_context import MissingColumn
from geocal.readings.lexicon import name_and_unit, plain, ranks_of
from geocal.settings import FileOptions

# Messages cut names that are longer, and this much of a header is enough to name it.
_LONG_NAME = re.compile(r"(?s)^(.{200}).+")
SHORTEST_START = 40
_COLUMN_NUMBER = re.compile(r"^\[\d+\] ?")
TIME_NAMES = {"time", "date", "year"}
_ESSENTIAL = {"id", "lon", "lat", "value", "parameter", *TIME_NAMES, *POLLUTANTS}
# Only so many of a row's cells are looked at to learn what the row or their columns are.
FIRST_COLUMNS = 50


def usual_names(cells: list[str]) -> set[str]:
    """The essential columns that a row's cells name."""
    words = (cell for cell in cells[:FIRST_COLUMNS] if not cell[:1].isdigit())
    return _ESSENTIAL.intersection(name for word in words for name in ranks_of(word))


def names_any(header: str, *names: str) -> bool:
    """Whether `header` is a usual one for any of our columns `names`."""
    return not ranks_of(header).keys().isdisjoint(names)


def best_named(
    headers: Iterable[str], name: str, ranks: Callable[[str], dict[str, int]] = ranks_of
) -> list[str]:
    """The headers that share the best rank for our column `name`."""
    ranked = [(own[name], header) for header in headers if name in (own := ranks(header))]
    best = min(ranked, default=[0])[0]
    return [header for rank, header in ranked if rank == best]


def find_column(headers: Iterable[str], wanted: str, flag: str = "`columns`") -> str:
    """The header that a user means by `wanted`: the exact one, or one spelled differently.

    Parameters
    ----------
    headers
        Those of a table.
    wanted
        In any case and punctuation, with or without its unit.
    flag
        The option to name in the `InputError`, if no header fits or several do.

    Examples
    --------
    >>> find_column(["Time", "Ref. NO2(ppb)"], "ref no2")
    'Ref. NO2(ppb)'
    """
    headers = list(headers)
    found = [header for header in headers if header == wanted] or spelled(headers, wanted)
    if not found:
        raise InputError(f"no column {wanted!r} among {listed(headers)}. Correct {flag}.")
    return only(found, wanted, flag)


def spelled(names: Iterable[str], wanted: str) -> list[str]:
    """The headers, or labels of parameters, that a user may mean by `wanted`.

    >>> spelled(["PM2.5 (24h)", "pm 2.5"], "PM25"), spelled(["08", "09"], "9")
    (['pm 2.5'], ['09'])
    """
    word, start = plain(wanted), wanted.removesuffix("…")
    is_cut = len(start) >= SHORTEST_START
    return [name for name in names if plain(name).lstrip("0") == word.lstrip("0")] or [
        name for name in names if name_and_unit(name)[0] == word or (is_cut and start in name)
    ]


def named_column(table: pd.DataFrame, name: str, options: FileOptions) -> str | None:
    """The header that the user gave for our column `name`, if any."""
    wanted = options.columns.get(name)  # type: ignore[call-overload]
    return find_column(table, wanted, choice_of(name)) if wanted else None


def choice_of(name: str) -> str:
    """The option that chooses our column `name`, for a message."""
    return f'`columns={{"{name}": HEADER}}`'


def only(found: list[str], meaning: str, flag: str) -> str:
    """The one candidate. Two are an error, never a guess."""
    if found[1:]:
        raise InputError(f"{listed(found)} could each be {meaning}. Choose with {flag}.")
    return found[0]


def no_column(
    headers: Iterable[str], name: str, advice: str = "", alias: str | None = None
) -> MissingColumn:
    """The error for our column `name`, or the quantity `alias`, that cannot be found."""
    shown = listed(headers)
    if re.search("[¡-ÿ]{3}", shown):
        advice += " If the headers look garbled, give `encoding`, such as big5."
    return MissingColumn(
        f"no column {alias or name!r} among {shown}. "
        f"Add one, or name it with {choice_of(name)}.{advice}",
        name,
    )


def listed(names: Iterable[object], most: int = 20) -> str:
    """Some names for a message."""
    shown = [repr(_LONG_NAME.sub(r"\1…", str(name))) for name in names]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most} more" if shown[most:] else "")


def unique_headers(headers: list[str]) -> list[str]:
    """Headers that each name one column.

    A mark or a unit that follows each of several columns gets their names. Other repeats, and
    blanks, get their column's number.

    >>> unique_headers(["", "NO2 (ppb)", "Status", "O3", "Status", "O3"])
    ['[1]', 'NO2 (ppb)', 'NO2 Status', '[4] O3', 'O3 Status', '[6] O3']
    """
    # A DataFrame numbers the repeats of a header.
    names = [re.sub(r"\.\d+$", "", header) for header in headers]
    counts = Counter(names)
    owned, owner = [], ""
    for header, name in zip(headers, names, strict=True):
        if counts[name] > 1 and owner and names_any(name, "flag", "unit"):
            owned.append(f"{owner} {name}")
        else:
            owned.append(header)
            owner = header.partition("(")[0].strip()
    counts = Counter(map(as_written, owned))
    return [
        header if header and counts[as_written(header)] == 1 else f"[{number}] {header}".strip()
        for number, header in enumerate(owned, 1)
    ]


def as_written(header: str) -> str:
    """One of `unique_headers` without its column's number."""
    return _COLUMN_NUMBER.sub("", header)

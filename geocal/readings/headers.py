"""Which of a table's headers is which of geocal's columns."""

import re
from collections.abc import Iterable
from datetime import timedelta
from functools import lru_cache

from geocal.errors import InputError
from geocal.pollutants import POLLUTANTS
from geocal.readings.error_context import MissingColumn
from geocal.readings.lexicon import NAMES, QUANTITIES, bare_name, folded, name_and_unit, plain
from geocal.settings import FileOptions

# The rank of a usual name among other words, as in `current_humidity`.
WORDY_RANK = 9
# Messages cut names that are longer, and this much of a header is enough to name it.
LONGEST_SHOWN, SHORTEST_START = 200, 40
_ESSENTIAL = ("id", "time", "date", "lon", "lat", "value", "parameter", *POLLUTANTS)
_TELLING = {word for name in _ESSENTIAL for rank in NAMES[name] for word in rank}


def familiarity(cells: Iterable[str]) -> int:
    """How many of a row's cells are usual headers."""
    return len({name_and_unit(cell)[0] for cell in cells} & _TELLING)


@lru_cache(maxsize=1 << 16)
def rank_of(header: str, name: str) -> int | None:
    """How well `header` names our column: 0 is exactly, and None is not at all."""
    if header == name:
        return 0
    word = name_and_unit(header)[0]
    ranks = NAMES.get(name, [{plain(name)}])
    found = next((n for n, rank in enumerate(ranks, 1) if word in rank), None)
    if found is None and name in QUANTITIES and any(bare_name(header, name) in r for r in ranks):
        return WORDY_RANK
    return found


def names_any(header: str, *names: str) -> bool:
    """Whether `header` is a usual one for any of our columns `names`."""
    return any(rank_of(header, name) is not None for name in names)


def find_column(headers: Iterable[str], wanted: str, flag: str = "`columns`") -> str:
    """The header that a user means by `wanted`: the exact one, or one spelled differently.

    >>> find_column(["Time", "Ref. NO2(ppb)"], "ref no2")
    'Ref. NO2(ppb)'
    """
    headers = list(headers)
    if not (found := _spelled(headers, wanted)):
        raise InputError(f"no column {wanted!r} among {listed(headers)}. Correct {flag}.")
    return only(found, wanted, flag)


def has_column(headers: Iterable[str], wanted: str) -> bool:
    """Whether `find_column` has any candidate."""
    return bool(_spelled(list(headers), wanted))


def _spelled(headers: list[str], wanted: str) -> list[str]:
    word, start = plain(wanted), wanted.removesuffix("…")
    return (
        [header for header in headers if header == wanted]
        or [header for header in headers if plain(header) == word]
        or [header for header in headers if name_and_unit(header)[0] == word]
        or [
            header
            for header in headers
            if len(start) >= SHORTEST_START and header.startswith(start)
        ]
    )


def recognise(
    headers: Iterable[str], name: str, options: FileOptions, alias: str | None = None
) -> str | None:
    """The header of our column `name`, as the user mapped it or by its usual names.

    `alias` is looked for instead of `name`, as `pm25` is for `value`. A column that the user
    mapped to nothing is not looked for.
    """
    mapped = {str(column): header for column, header in options.columns.items()}
    if name in mapped:
        is_none = not mapped[name] and (name != "id" or "" not in headers)
        return None if is_none else find_column(headers, mapped[name])
    taken = {header for column, header in mapped.items() if column not in ("id", "name")}
    found = best_named([header for header in headers if header not in taken], alias or name)
    if found and name in ("rh", "temperature") and rank_of(found[0], name) == WORDY_RANK:
        return found[0]
    return only(found, alias or name, f'`columns={{"{name}": HEADER}}`') if found else None


def best_named(headers: Iterable[str], name: str) -> list[str]:
    """The headers that share the best rank for `name`."""
    ranked = [(rank, header) for header in headers if (rank := rank_of(header, name)) is not None]
    best = min(ranked, default=(0, ""))[0]
    return [header for rank, header in ranked if rank == best]


def only(found: list[str], meaning: str, flag: str) -> str:
    """The one candidate. Two are an error, never a guess."""
    if len(found) == 1:
        return found[0]
    remedy = "Rename one" if len(set(found)) == 1 else f"Choose with {flag}"
    raise InputError(f"{listed(found)} could each be {meaning}. {remedy}.")


def no_column(headers: Iterable[str], name: str, alias: str | None = None) -> InputError:
    """The error for a column that cannot be found."""
    headers = list(headers)
    garbled = any(re.search("[¡-ÿ]{3}", header) for header in headers)
    return MissingColumn(
        f"no column {alias or name!r} among {listed(headers)}. "
        f'Add one, or name it with `columns={{"{name}": HEADER}}`.'
        + (" If the headers look garbled, give `encoding`, such as big5." if garbled else ""),
        name,
    )


def listed(names: Iterable[object], most: int = 20) -> str:
    """Some names for a message."""
    shown = [
        repr(n if len(n) <= LONGEST_SHOWN else f"{n[:LONGEST_SHOWN]}…") for n in map(str, names)
    ]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most} more" if shown[most:] else "")


def offset_in(header: str) -> timedelta | None:
    """How far ahead of UTC a header says that its times are.

    >>> offset_in("Date GMT").seconds, offset_in("Time (UTC+5:30)").seconds, offset_in("Time")
    (0, 19800, None)
    """
    if found := re.search(r"(?:utc|gmt) ?([+-])(\d\d?):?(\d\d)?", folded(header)):
        span = timedelta(hours=int(found[2]), minutes=int(found[3] or 0))
        return span if found[1] == "+" else -span
    return timedelta(0) if name_and_unit(header)[1] in ("utc", "gmt") else None


def labels_end(header: str) -> bool:
    """Whether a header says that its times are the ends of their periods.

    >>> [labels_end(header) for header in ("Time (hour ending)", "datetimeTo", "Time (to UTC)")]
    [True, True, False]
    """
    ends = r"\b((time|hour)?end(ing|time|date)?|ende|fin|bis|hasta)\b|^to\b|\bto$"
    return bool(re.search(ends, _words(header))) and not labels_start(header)


def labels_start(header: str) -> bool:
    return bool(re.search(r"start|begin|\b(from|von|debut|inicio|desde)\b", _words(header)))


def _words(header: str) -> str:
    return " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", header.replace("é", "e"))).lower()

"""Tables with a column per hour or per instrument become tables with a row per reading."""

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from geocal.errors import InputError
from geocal.pollutants import POLLUTANTS
from geocal.readings.cells import as_text, is_missing
from geocal.readings.headers import best_named, listed, names_any, rank_of
from geocal.readings.lexicon import NAMES, QUANTITIES, name_and_unit, plain
from geocal.readings.sections import Titles
from geocal.readings.time_columns import time_columns
from geocal.readings.timestamps import clock_times
from geocal.readings.titles import Facts, with_clock
from geocal.settings import FileOptions

_HOUR_HEADER = re.compile(r"(?i)(?:h|hr|hour)?[\s_]*(\d\d?)(?::?00){0,2}\s*[h時]?")
_SEPARATOR = re.compile(r"[\s_.:/|-]+")


class Rows(NamedTuple):
    """A table with a row per reading, the `clock_times` of its rows, and how to read it."""

    table: pd.DataFrame
    times: pd.DataFrame
    options: FileOptions


def timed_rows(table: pd.DataFrame, options: FileOptions, titles: Titles) -> Rows:
    """Find a table's times. A row with a day's 24 hours becomes 24 rows."""
    columns = time_columns(table, options)
    times = clock_times(table, columns, options.date_order)
    options = with_clock(options, columns, titles)
    hours = hour_columns(table)
    # A wide table's instruments may be numbered 1 to 24 as well, but its rows are not days.
    if not hours or (times["clock"].dropna() != times["clock"].dropna().dt.normalize()).any():
        return Rows(table.drop(columns=columns), times, options)
    places = np.repeat(np.arange(len(table)), 24)
    stacks = {"value": list(hours)}
    # Each hour may be followed by its mark, as H01 is by V01.
    after = dict(zip(table.columns, table.columns[1:], strict=False))
    marks = [after[header] for header in hours if after.get(header, header) not in hours]
    if len(marks) == 24 and table.columns.is_unique:
        stacks["valid" if marks[0].lower().startswith("v") else "flag"] = marks
    stacked = table.drop(columns=[*columns, *(h for each in stacks.values() for h in each)])
    stacked = stacked.iloc[places]
    for name, headers in stacks.items():
        cells = np.column_stack([as_text(table[header]) for header in headers]).ravel()
        stacked[name] = pd.array(cells, dtype="str")
    times = times.iloc[places]
    first = min(hours.values())
    times["clock"] += np.tile([hour - first for hour in hours.values()], len(table)).astype("m8[h]")
    # Columns 1 to 24 name their hours' ends, which is already allowed for.
    return Rows(stacked, times, options.model_copy(update={"stamp": "start"} if first else {}))


def with_owned_marks(table: pd.DataFrame) -> pd.DataFrame:
    """A header such as `Status` or `unit` that follows each of several columns gets their names."""
    if not best_named(table.columns, "flag") and not best_named(table.columns, "unit"):
        return table
    # A DataFrame numbers the repeats of a header.
    names = [re.sub(r"\.\d+$", "", header) for header in table.columns]
    repeats = pd.Index(names).duplicated(keep=False)
    headers, owner = [], ""
    for header, name, is_repeat in zip(table.columns, names, repeats, strict=True):
        is_owned = is_repeat and owner and names_any(name, "flag", "unit")
        owner = owner if is_owned else header.partition("(")[0].strip()
        headers.append(f"{owner} {name}" if is_owned else header)
    return table.set_axis(headers, axis="columns")


def stack_blocks(
    table: pd.DataFrame, titles: Titles, facts: Facts, ids: Collection[str]
) -> pd.DataFrame | None:
    """A table as a long one, if a row of its header says whose each block of columns is."""
    headers = list(table.columns)
    rows = [(row + [""] * len(headers))[: len(headers)] for row in titles]
    # Merged cells leave the header of the times in any of the rows.
    timed = {p: c for row in rows for p, c in enumerate(row[:4]) if names_any(c, "time", "date")}
    names, candidates = _quantities_and_owners(headers, rows, facts)

    def merit(row: list[str]) -> tuple[int, bool, bool]:
        in_words = not all(re.fullmatch(r"[-\d.,]*", cell) for cell in row[1:])
        return sum(cell in ids for cell in row) * (1 + in_words), names_any(row[0], "id"), in_words

    for row in sorted(candidates, key=merit, reverse=True):
        cells = pd.Series(row, dtype="str")
        is_label = cells.map(lambda cell: not cell or names_any(cell, "time", "date", "id"))
        owners = cells.mask(is_label).iloc[1:].ffill()[[bool(n) for n in names[1:]]].dropna()
        found: dict[str, dict[str, int]] = {}
        for place, each in owners.items():
            found.setdefault(names[place], {})[each] = place
        is_whole = sum(map(len, found.values())) == len(owners)
        if is_whole and owners.nunique() > 1 and any(merit(row)):
            break
    else:
        return None
    shared = {headers[place] or timed.get(place, ""): place for place in range(owners.index[0])}
    stacked = _stacked(table, found, shared)
    for label, said in facts.items():
        if len(said) > 1 and not names_any(label, "id"):
            stacked[label] = stacked["id"].map({owners.get(p): cell for p, cell in said.items()})
    # Ids that are neither listed nor labelled as such may be people's names.
    is_id = owners.isin(ids).any() or rank_of(row[0], "id") in range(len(NAMES["id"]))
    return stacked if is_id else stacked.rename(columns={"id": "name"})


def _quantities_and_owners(
    headers: list[str], rows: Titles, facts: Facts
) -> tuple[list[str], Titles]:
    """What each column measures, and the rows that could say whose it is."""

    def measured(row: list[str]) -> list[int]:
        return [place for place, cell in enumerate(row) if names_any(cell, "value", *POLLUTANTS)]

    own, best = measured(headers), max(rows, key=lambda row: len(measured(row)))
    spread = (cells for label, cells in facts.items() if names_any(label, "id", "lat"))
    is_labelled = any(len(cells) > 1 and min(cells) >= min(own, default=1) for cells in spread)
    if not own and len(measured(best)) > 1:
        quantities = best
    elif len(set(named := list(filter(None, headers)))) < len(named) or (own and is_labelled):
        return headers, rows
    elif is_labelled:
        quantities = ["value"] * len(headers)
    else:
        return headers, []
    parts = [header.partition(" (") for header in headers]
    names = [name + gap + unit for name, (_, gap, unit) in zip(quantities, parts, strict=True)]
    return names, [[part[0] for part in parts]]


def stack_instruments(
    rows: Rows, ids: Collection[str], bare: str, shared: Mapping[str, str]
) -> Rows | None:
    """A wide table as a long one, or None if no header names one of `ids`.

    A header is an id alone, or an id and a quantity, as `3_pm25` and `Humidity 3` are. An id
    alone has the quantity `bare`. `shared` has the headers that say what a whole row is about.
    """
    table, times, options = rows
    if (repeated := table.columns[table.columns.duplicated() & (table.columns != "")]).size:
        raise InputError(f"two columns are headed {repeated[0]!r}. Rename or remove one.")
    named = [name for name in (options.parameter, *options.inputs) if name]
    found: dict[str, dict[str, int]] = {}
    spellings: dict[tuple[str, str], str] = {}
    for place, header in enumerate(table.columns):
        if header in ("", *shared.values()):
            continue
        split = _id_and_quantity(header, ids, named, bare)
        if split and (split[0] in ids or not _holds_words(table[header], options)):
            each, quantity = split
            places = found.setdefault(spellings.setdefault(name_and_unit(quantity), quantity), {})
            if places.setdefault(each, place) != place:
                twin = table.columns[places[each]]
                raise InputError(f"{twin!r} and {header!r} are the same. Remove one.")
    # Beside columns that name their quantity, one that names none is not an instrument's.
    if not any(each in ids for each in found.get(bare, {})) and len(found) > 1:
        found.pop(bare, None)
    if not any(each in ids for places in found.values() for each in places):
        return None
    stacked = _stacked(table, found, {h: table.columns.get_loc(h) for h in shared.values()})
    columns = {name: h for name, h in options.columns.items() if name in shared or not h}
    times = times.iloc[np.tile(np.arange(len(table)), len(stacked) // len(table))]
    return Rows(stacked, times, options.model_copy(update={"columns": columns}))


def _stacked(
    table: pd.DataFrame, found: Mapping[str, Mapping[str, int]], shared: Mapping[str, int]
) -> pd.DataFrame:
    """One instrument's rows after another's, given the place of each quantity of each."""
    instruments = sorted({each for places in found.values() for each in places})
    rows = np.tile(np.arange(len(table)), len(instruments))
    columns = {header: table.iloc[:, place].array[rows] for header, place in shared.items()}
    columns["id"] = pd.Series(instruments, dtype="str").repeat(len(table)).array
    numbered = table.set_axis(range(table.shape[1]), axis="columns")
    for quantity, places in found.items():
        # No column is numbered -1, so an instrument that lacks the quantity gets blanks.
        cells = numbered.reindex(columns=[places.get(each, -1) for each in instruments])
        columns[quantity] = as_text(pd.Series(cells.to_numpy().ravel("F"))).array
    return pd.DataFrame(columns, index=table.index[rows])


def _holds_words(cells: pd.Series, options: FileOptions) -> bool:
    top = as_text(cells.head(200))
    top = top[~is_missing(top, options)]
    return len(top) > 0 and not top.str.match(r"[-+<]?[.,]?\d").any()


def hour_columns(table: pd.DataFrame) -> dict[str, int]:
    """The headers 0 to 23 or 1 to 24, with their numbers."""
    hours = {h: int(found[1]) for h in table.columns if (found := _HOUR_HEADER.fullmatch(h))}
    if sorted(hours.values()) not in (list(range(24)), list(range(1, 25))):
        return {}
    if table.columns[table.columns.isin(hours)].has_duplicates:
        raise InputError(f"an hour has two columns among {listed(table.columns)}. Rename one.")
    return hours


def _id_and_quantity(
    header: str, ids: Collection[str], named: list[str], bare: str
) -> tuple[str, str] | None:
    if header in ids:
        return header, bare
    name, bracket, unit = header.replace("[", "(").replace("]", ")").partition("(")
    name, unit = name.strip(), bracket + unit

    def is_quantity(text: str) -> bool:
        return names_any(text, *QUANTITIES) or name_and_unit(text)[0] in map(plain, named)

    if name in ids:
        remark = unit.strip("()")
        return name, remark if is_quantity(remark) else f"{bare} {unit}"
    halves = [(name[: gap.start()], name[gap.end() :]) for gap in _SEPARATOR.finditer(name)]
    splits = [*halves, *(half[::-1] for half in halves)]
    for each, rest in splits:
        is_mark = any(names_any(end, "flag", "unit") for end in _SEPARATOR.split(rest)[-1:])
        if each in ids and (is_mark or is_quantity(rest)):
            return each, f"{rest} {unit}".strip()
    if is_quantity(header) or names_any(_SEPARATOR.split(name)[-1], "flag", "unit"):
        return None
    wanted = [(each, quantity) for each, quantity in splits if each and is_quantity(quantity)]
    if wanted:
        each, quantity = wanted[0]
        return each, f"{quantity} {unit}".strip()
    # Another quantity of a known instrument is left; an instrument with no position is kept.
    return None if any(each in ids for each, _ in splits) else (header, bare)

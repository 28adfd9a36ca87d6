"""Tables with a column per hour or per instrument become tables with a row per reading."""

import re
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd

from geocal.errors import InputError
from geocal.pollutants import Pollutant
from geocal.readings.cells import as_text
from geocal.readings.headers import listed, rank_of, recognise
from geocal.readings.lexicon import QUANTITIES, name_and_unit, plain
from geocal.readings.time_columns import time_columns, with_stamp
from geocal.readings.timestamps import clock_times
from geocal.settings import FileOptions

_HOUR_HEADER = re.compile(r"(?i)(?:h|hr|hour)?[\s_]*(\d\d?)(?::?00){0,2}\s*[h時]?")
_SEPARATOR = re.compile(r"[\s_.:/|-]+")


class Rows(NamedTuple):
    """A table with a row per reading, the `clock_times` of its rows, and how to read it."""

    table: pd.DataFrame
    times: pd.DataFrame
    options: FileOptions


def timed_rows(table: pd.DataFrame, options: FileOptions) -> Rows:
    """Find a table's times. A row with a day's 24 hours becomes 24 rows."""
    columns = time_columns(table, options)
    times = clock_times(table, columns, options.date_order)
    hours = hour_columns(table)
    # A wide table's instruments may be numbered 1 to 24 as well, but its rows are not days.
    if not hours or (times["clock"].dropna() != times["clock"].dropna().dt.normalize()).any():
        return Rows(table.drop(columns=columns), times, with_stamp(options, columns))
    places = np.repeat(np.arange(len(table)), 24)
    cells = np.column_stack([as_text(table[header]) for header in hours]).ravel()
    stacked = table.drop(columns=[*columns, *hours]).iloc[places]
    stacked["value"] = pd.array(cells, dtype="str")
    times = times.iloc[places]
    first = min(hours.values())
    times["clock"] += np.tile([hour - first for hour in hours.values()], len(table)).astype("m8[h]")
    # Columns 1 to 24 name their hours' ends, which is already allowed for.
    return Rows(stacked, times, options.model_copy(update={"stamp": "start"} if first else {}))


def stack_instruments(rows: Rows, ids: Collection[str], pollutant: Pollutant) -> Rows | None:
    """A wide table as a long one, or None if no header names one of `ids`.

    A header is an id alone, or an id and a quantity, as `3_pm25` and `Humidity 3` are.
    """
    table, times, options = rows
    if (repeated := table.columns[table.columns.duplicated() & (table.columns != "")]).size:
        raise InputError(f"two columns are headed {repeated[0]!r}. Rename or remove one.")
    named = [name for name in (options.parameter, *options.inputs) if name]
    found: dict[str, dict[str, str]] = {}
    spellings: dict[tuple[str, str], str] = {}
    # These say what a whole row is about.
    shared = {n: h for n in ("parameter", "unit") if (h := recognise(table.columns, n, options))}
    for header in table.columns.difference(["", *shared.values()], sort=False):
        if split := _id_and_quantity(header, ids, named, pollutant):
            each, quantity = split
            headers = found.setdefault(spellings.setdefault(name_and_unit(quantity), quantity), {})
            if headers.setdefault(each, header) != header:
                raise InputError(f"{headers[each]!r} and {header!r} are the same. Remove one.")
    # Beside columns that name their quantity, one that names none is not an instrument's.
    bare = found.get(pollutant.label, {})
    if not any(each in ids for each in bare) and len(found) > 1:
        found.pop(pollutant.label, None)
    instruments = sorted({each for headers in found.values() for each in headers})
    if not any(each in ids for each in instruments):
        return None

    columns = {"id": pd.Series(instruments, dtype="str").repeat(len(table)).array}
    for quantity, headers in found.items():
        # The empty header stands in for an instrument that lacks the quantity.
        cells = table[list(headers.values())].reindex(
            columns=[headers.get(i, "") for i in instruments]
        )
        columns[quantity] = as_text(pd.Series(cells.to_numpy().ravel("F"))).array
    places = np.tile(np.arange(len(table)), len(instruments))
    stacked = pd.DataFrame(columns, index=table.index[places])
    for name, header in shared.items():
        stacked[name] = table[header].array[places]
    if "parameter" in shared:
        stacked = stacked.rename(columns={pollutant.label: "value"})
    own_columns = options.model_copy(update={"columns": {}})
    return Rows(stacked, times.iloc[places], own_columns)


def hour_columns(table: pd.DataFrame) -> dict[str, int]:
    """The headers 0 to 23 or 1 to 24, with their numbers."""
    hours = {h: int(found[1]) for h in table.columns if (found := _HOUR_HEADER.fullmatch(h))}
    if sorted(hours.values()) not in (list(range(24)), list(range(1, 25))):
        return {}
    if table.columns[table.columns.isin(hours)].has_duplicates:
        raise InputError(f"an hour has two columns among {listed(table.columns)}. Rename one.")
    return hours


def _id_and_quantity(
    header: str, ids: Collection[str], named: list[str], pollutant: Pollutant
) -> tuple[str, str] | None:
    if header in ids:
        return header, pollutant.label
    name, bracket, unit = header.replace("[", "(").replace("]", ")").partition("(")
    name, unit = name.strip(), bracket + unit

    def is_quantity(text: str) -> bool:
        usual = (rank_of(text, each) is not None for each in QUANTITIES)
        return any(usual) or name_and_unit(text)[0] in map(plain, named)

    if name in ids:
        remark = unit.strip("()")
        return name, remark if is_quantity(remark) else f"{pollutant.label} {unit}"
    halves = [(name[: gap.start()], name[gap.end() :]) for gap in _SEPARATOR.finditer(name)]
    splits = [*halves, *(half[::-1] for half in halves)]
    if is_quantity(header):
        return None
    wanted = [(each, quantity) for each, quantity in splits if each and is_quantity(quantity)]
    if wanted:
        each, quantity = max(wanted, key=lambda split: split[0] in ids)
        return each, f"{quantity} {unit}".strip()
    # Another quantity of a known instrument is left; an instrument with no position is kept.
    return None if any(each in ids for each, _ in splits) else (header, pollutant.label)

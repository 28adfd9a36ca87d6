"""Detecting tables that have a column for each hour, or for each instrument."""

import re
from itertools import chain, pairwise

import pandas as pd

from geocal.errors import InputError
from geocal.readings.cells import numbers
from geocal.readings.headers import as_written, spelled
from geocal.readings.layout import HOURS, Groups, Layout, Stack
from geocal.readings.lexicon import QUANTITIES, name_and_unit
from geocal.readings.quantities import parameter_column
from geocal.readings.titles import facts_in
from geocal.spreadsheet import ROW_COLUMN

# The same may follow in a second language.
_HOUR_HEADER = re.compile(r"(?i)(?:h|hr|hour)?[\s_]*(\d\d?)(?::?00){0,2}\s*[h時]?(?:\s*/.*)?")
_SEPARATOR = re.compile(r"[\s_.:/|-]+")
_SHARED = ("unit", "flag", "site_type", "sensor_type", "indoor", "hidden")
# By header, whose column it is and what it measures.
Owners = dict[str, tuple[str, str]]


def hour_columns(table: pd.DataFrame) -> dict[str, int]:
    """The headers 0 to 23 or 1 to 24, with their numbers."""
    hours = {h: int(found[1]) for h in table.columns if (found := _HOUR_HEADER.fullmatch(h))}
    return hours if sorted(hours.values()) in (list(range(24)), list(range(1, 25))) else {}


def stack_of_hours(table: pd.DataFrame, layout: Layout) -> None:
    """Set `layout.stack` if each row holds a day's 24 hours."""
    if not (hours := hour_columns(table)):
        return
    columns: Groups = {"value": list(hours)}
    # Each hour may be followed by its mark, as H01 is by V01.
    marks = [after for header, after in pairwise(table) if header in hours and after not in hours]
    if len(marks) == len(hours):
        columns["valid" if marks[0].lower().startswith("v") else "flag"] = marks
    shared = table.columns.drop(list(chain(*columns.values()))).tolist()
    first = min(hours.values())
    layout.stack = Stack(columns, pd.DataFrame({HOURS: hours.values()}) - first, shared)
    if first:
        layout.settle("stamp", "start", "by the columns 1 to 24, of which 1 starts at midnight")


def stack_of_instruments(table: pd.DataFrame, layout: Layout, listed: pd.Index) -> bool:
    """Set `layout.stack` if each instrument has columns of its own, and say whether it has.

    The instruments are those `listed` in a table of positions, or those that the titles place.
    """
    headers = layout.headers
    spread = {label: cells for label, cells in facts_in(layout.titles).items() if len(cells) > 1}
    # An id may be in another letter case. Only a whole header shows that: `a` in pm25_a does not.
    spellings = {id.casefold(): id for id in listed.tolist()}
    ids = {*listed.tolist(), *(header for header in headers if header.casefold() in spellings)}
    if not ids and layout.best(spread, "lat"):
        rows = [spread.pop(label).values() for label in layout.best(spread, "id")]
        ids = {each for each in (rows[0] if rows else headers) if not _is_quantity(each, layout)}
    if not ids:
        return False
    parameter = parameter_column(table, layout)
    found = [parameter, *(layout.sole(table, name) for name in _SHARED)]
    shared = list(dict.fromkeys(filter(None, [*layout.times, *layout.other_end, *found])))
    taken = {*shared, *" + ".join(layout.times).split(" + ")}
    free = [header for header in headers if header not in taken]

    by_title = [_owners_in_row(title, free, ids, layout) for title in layout.titles]
    owners = max(by_title, key=len, default={})
    # A title that names another pollutant is asked about, unless the values name their own.
    bare = "value" if parameter or layout.titles else layout.pollutant.label
    owners = owners or _owners_in_headers(table, free, ids, bare, layout)
    if not owners:
        return False
    for header, (owner, quantity) in owners.items():
        if owner not in listed:
            owners[header] = spellings.get(owner.casefold(), owner), quantity

    # Ids that no table of positions lists may be people's names.
    id_header = "id" if len(listed) else "name"
    order = sorted({owner for owner, _ in owners.values()})
    labels = {id_header: order}
    for label, cells in spread.items():
        said = {owners[h][0]: cells[n] for n, h in enumerate(headers) if n in cells and h in owners}
        labels.setdefault(label, [said.get(owner, "") for owner in order])
    layout.stack = Stack(_by_quantity(owners, order), pd.DataFrame(labels), shared)
    layout.columns = {"id": id_header}
    layout.stated["id"] = "in the headers"
    return True


def _by_quantity(owners: Owners, order: list[str]) -> Groups:
    """For each quantity, however it is spelt, the header of each instrument in `order`."""
    found: dict[str, dict[str, str]] = {}
    spellings: dict[object, str] = {}
    for header, (owner, quantity) in owners.items():
        own = found.setdefault(spellings.setdefault(name_and_unit(quantity), quantity), {})
        if own.setdefault(owner, header) != header:
            raise InputError(
                f"{own[owner]!r} and {header!r} are the same. Remove one, or read one alone with "
                '`columns={"value": HEADER}` and `id`.'
            )
    return {quantity: list(map(own.get, order)) for quantity, own in found.items()}


def _is_quantity(text: str, layout: Layout, *others: str) -> bool:
    return not layout.ranks(text).keys().isdisjoint(QUANTITIES + others)


def _owners_in_row(title: list[str], free: list[str], ids: set[str], layout: Layout) -> Owners:
    """Where a title names the instruments and the header their quantities, or the reverse."""
    above = dict(zip(layout.headers, title, strict=False))
    owners, cell = {}, ""
    for header in free:
        # A merged cell holds for the columns after it.
        cell = above.get(header) or cell
        name, bracket, unit = as_written(header).partition(" (")
        if cell in ids:
            owners[header] = cell, as_written(header)
        elif name in ids and _is_quantity(cell, layout):
            owners[header] = name, cell + bracket + unit
    measured = {owner for owner, name in owners.values() if _is_quantity(name, layout, "value")}
    return owners if len(measured) > 1 else {}


def _owners_in_headers(
    table: pd.DataFrame, free: list[str], ids: set[str], bare: str, layout: Layout
) -> Owners:
    """Where a header is as in `3_pm25` or `Humidity 3`, or is an id alone and measures `bare`."""
    owners = {h: split for h in free if (split := _split(as_written(h), ids, bare, layout))}
    known = {quantity for owner, quantity in owners.values() if owner in ids}

    def is_instrument(header: str, owner: str, quantity: str) -> bool:
        """One with no position is kept, but not a remark, a count of rows or a usual column."""
        is_like_others = (
            quantity in known and owner not in ("", ROW_COLUMN) and not layout.ranks(owner)
        )
        return is_like_others and numbers(table[header], layout.options, thousands=False).count()

    return {h: split for h, split in owners.items() if split[0] in ids or is_instrument(h, *split)}


def _split(header: str, ids: set[str], bare: str, layout: Layout) -> tuple[str, str] | None:
    """A header as an id and a quantity."""
    if header in ids:
        return header, bare
    name, bracket, unit = header.replace("[", "(").replace("]", ")").partition("(")
    name, unit = name.strip(), bracket + unit
    asked = layout.options.parameter, *layout.options.inputs

    def is_quantity(text: str) -> bool:
        is_mark = layout.ranks(_SEPARATOR.split(text)[-1]).keys() & {"flag", "unit"}
        is_asked = any(spelled([text], each) for each in asked if each)
        return bool(is_mark) or is_asked or _is_quantity(text, layout)

    if name in ids:
        return name, unit.strip("()") if is_quantity(unit.strip("()")) else f"{bare} {unit}"
    halves = [(name[: gap.start()], name[gap.end() :]) for gap in _SEPARATOR.finditer(name)]
    splits = [*halves, *(half[::-1] for half in halves)]
    known = [split for split in splits if split[0] in ids]
    for owner, rest in known or splits:
        if is_quantity(rest):
            return owner, f"{rest} {unit}".strip()
    return None if known or is_quantity(name) else (header, bare)

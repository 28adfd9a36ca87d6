"""What the rows of words around a header say: whose the columns are, where, when and in what."""

import re
from collections.abc import Collection
from datetime import datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo, available_timezones

import pandas as pd

from geocal.pollutants import POLLUTANTS, Pollutant, conversion
from geocal.readings.cells import as_text
from geocal.readings.headers import best_named, labels_end, labels_start, names_any, offset_in
from geocal.readings.lexicon import UNITS, folded, name_and_unit, plain, pollutant_in
from geocal.readings.sections import Titles
from geocal.settings import FileOptions

# By label, the cells that follow it, by their column.
Facts = dict[str, dict[int, str]]
_LABELLED = ("id", "lon", "lat", "site_type", "indoor", "hidden", "duration")
_HOUR_ENDING = re.compile(
    r"(hour|time|period|interval)[ -]end(ing)?\b(?!\W*\d)"
    r"|end of (the |each )?(\w+ )?(hour|period|interval)"
)
_ZONE = re.compile(r"\b(?:utc|gmt)\b(?: ?[+-] ?\d\d?(?::?\d\d)?)?|\b(?:mez|aest|nzst|jst)\b")
_TIME_AND_ZONE = re.compile(
    r"(?i)(?<![+\d-])\d\d?:\d\d[:\d]* ?([ap]m )?\(?(utc|gmt|mez|aest|nzst|jst)"
)
_POSITION = re.compile(r"(?i) (?=(?:lat|lon|latitude|longitude) ?[:=])")
_FIXED_ZONES = {"mez": "utc+1", "aest": "utc+10", "nzst": "utc+12", "jst": "utc+9"}


def facts_in(titles: Titles, options: FileOptions) -> Facts:
    """Cells after a label, as in `Latitude,,52.1` or `Site: Mill Lane`. A label's last use wins."""
    named = {plain(header) for header in options.columns.values() if header}

    def is_label(text: str) -> bool:
        # A title's x or duration is more likely about the export than about a reading.
        is_usual = names_any(text, *_LABELLED) and plain(text) not in ("x", "y", "duration")
        return is_usual or plain(text) in named

    facts: Facts = {}
    for row, below in pairwise([*titles, []]):
        if len(row) == len(below) > 1 and is_label(row[0]) and sum(map(is_label, row)) > 2:
            # A small table of its own, with the values below the labels.
            facts |= {
                label: {0: c} for label, c in zip(row, below, strict=True) if c and is_label(label)
            }
            continue
        cells: dict[int, str] = {}
        for place, cell in (
            (n, part) for n, each in enumerate(row) for part in _POSITION.split(each)
        ):
            label, _, rest = (part.strip("# ") for part in cell.replace("=", ":", 1).partition(":"))
            if is_label(label):
                facts[label] = cells = {place: rest} if rest else {}
            elif cell:
                cells[place] = cell
    return {label: cells for label, cells in facts.items() if cells}


def with_facts(
    table: pd.DataFrame, facts: Facts, *names: str, named: Collection[str] = ()
) -> pd.DataFrame:
    """Facts with one value become columns, for those of our columns `names` that the table lacks.

    So do those whose labels the user `named`.
    """
    lacking = [name for name in names if name == "hidden" or not best_named(table.columns, name)]
    found = {
        label: next(iter(cells.values()))
        for label, cells in facts.items()
        if len(set(cells.values())) == 1 and label not in table
        if names_any(label, *lacking) or plain(label) in map(plain, named)
    }
    return table.assign(**found) if found else table


def id_in(titles: Titles, ids: Collection[str]) -> str | None:
    """The one of `ids` that the titles name, as near the header as any."""
    for row in reversed(titles):
        cells = {cell.rpartition(":")[2].strip() for cell in row} | set(row)
        # A bare number is as likely to count something.
        if is_about_id := is_about_instrument(row):
            cells.add(row[0].partition(" ")[2])
        if found := [c for c in cells if c in ids and (is_about_id or not c.isdigit())]:
            return found[0] if len(found) == 1 else None
    return None


def is_about_instrument(row: list[str]) -> bool:
    """Whether a title starts as `Site name:` or `Station 7` do."""
    return any(names_any(row[0].partition(gap)[0], "id") for gap in ": ")


def other_pollutant_in(titles: Titles, pollutant: Pollutant) -> str | None:
    """The name of another pollutant, if the titles name it and do not mention this one."""
    text = "\n".join(map(" ".join, titles))
    words = re.findall(r"[\w.]+", text)
    names = [*words, *map(" ".join, pairwise(words))]
    if any(
        names_any(name, pollutant.name) or pollutant_in(name) == pollutant.name for name in names
    ):
        return None
    # "No. 2" is a number, so only names without digits may be of two words.
    names = [name for name in names if " " not in name or not re.search(r"\d", name)]
    return next((name for name in names if names_any(name, *POLLUTANTS, "so2", "nox")), None)


def with_legend(table: pd.DataFrame, titles: Titles, options: FileOptions) -> pd.DataFrame:
    """Spell out the codes in columns of marks, where a title has a key such as `S=Suspect`."""
    text = "\n".join(map(" ".join, titles))
    key = dict(re.findall(r"\b(\w\w?) ?= ?((?:[Nn]ot )?[^\W\d]+)", text))
    if not key:
        return table
    table = table.copy()
    for place, header in enumerate(table.columns):
        if names_any(header.rpartition(" ")[2], "flag"):
            codes = as_text(table.iloc[:, place]).str.replace(r"\s.*", "", regex=True)
            table.isetitem(place, codes if options.valid else codes.replace(key))
    return table


def with_title_unit(options: FileOptions, titles: Titles, pollutant: Pollutant) -> FileOptions:
    """`options`, with the one unit that the titles give for the pollutant, if they have none."""
    rows = (" ".join(row) for row in titles)
    about = (row for row in rows if pollutant_in(row) in (None, pollutant.name))
    words = {plain(word) for row in about for word in re.split(r"[\s:=(]", row)}
    units = [unit for unit, spellings in UNITS.items() if words.intersection(spellings)]
    if options.unit or len(units) != 1 or not conversion(pollutant.name, units[0], "µg/m³"):
        return options
    return options.model_copy(update={"unit": units[0]})


def with_clock(options: FileOptions, columns: list[str], titles: Titles) -> FileOptions:
    """`options`, with what the headers of the times, or else the titles, say about them."""
    rows = [" ".join(row) for row in titles]
    said = folded("\n".join(rows))
    update: dict[str, str | None] = {}
    in_title = _HOUR_ENDING.search(said) and not labels_start(columns[-1])
    if options.stamp is None and (labels_end(columns[-1]) or in_title):
        update["stamp"] = "end"
    own = name_and_unit(columns[-1])[1]
    # The zone of a time in a title, such as that of the download, need not be the table's.
    zones = {zone for row in rows for zone in _zones_in(_TIME_AND_ZONE.sub("", row))}
    if len(zones) == 1 and own != "local":
        update["timezone"] = zones.pop()
    elif options.timezone and (own == "lst" or "local standard time" in said):
        now = datetime.now(ZoneInfo(options.timezone))
        update["timezone"] = _fixed_zone(
            min(now.replace(month=month, day=1).utcoffset() or timedelta() for month in (1, 7))
        )
    return options.model_copy(update=update) if update else options


def _zones_in(text: str) -> set[str]:
    names = re.findall(r"\b[A-Z][a-z]+/[\w/+-]+", text)
    if names and (known := available_timezones().intersection(names)):
        return known
    text = folded(text)
    # A local offset may hold for only a part of the year, as in Windows' "(UTC+01:00) Rome".
    if re.search(r"local|daylight|summer|dst|:\d\d\) \w", text) and "standard" not in text:
        return set()
    offsets = (
        offset_in(f"({_FIXED_ZONES.get(z, z).replace(' ', '')})") for z in _ZONE.findall(text)
    )
    return {_fixed_zone(o) for o in offsets if o is not None and abs(o) <= timedelta(hours=14)}


def _fixed_zone(offset: timedelta) -> str:
    hours, minutes = divmod(int(abs(offset).total_seconds()) // 60, 60)
    return f"UTC{'-' if offset < timedelta() else '+'}{hours:02}:{minutes:02}" if offset else "UTC"

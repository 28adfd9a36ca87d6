"""What the rows of words around a header say: whose the columns are, where, when and in what.

Free text settles something only in a plain statement, which is a clause with no word about
anything else. "All data GMT hour ending" is one, and "Exported in Europe/London" is not.
"""

import re
from collections.abc import Collection
from datetime import timezone
from zoneinfo import available_timezones

from geocal.pollutants import POLLUTANTS, Pollutant, conversion
from geocal.readings.clutter import Titles
from geocal.readings.headers import best_named, names_any
from geocal.readings.lexicon import POLLUTANT_PATTERNS, folded, offset_in, unit_in

# By label, the cells that follow it, by their column.
Facts = dict[str, dict[int, str]]
_LABELLED = ("id", "lon", "lat", "site_type", "indoor", "hidden")

_FIXED_ZONES = {"mez": "utc+1", "aest": "utc+10", "nzst": "utc+12", "jst": "utc+9"}
_NAMED_ZONE = re.compile(
    r"\b(?:Africa|America|Asia|Atlantic|Australia|Europe|Indian|Pacific|Etc|US)/[\w/+-]+"
)
_OFFSET = re.compile(r"(?i)\b(?:(?:utc|gmt)(?: ?[+-] ?\d\d?(?::?\d\d)?)?|mez|aest|nzst|jst)\b")
_UNIT = re.compile(r"(?i)(?<!\d )\b(?:pp[bm]v?|[uµμmn]g[ /.]?m[\^-]?[3³]|parts per [bm]illion)")
_STAMP = (
    r"(?i)\b(?:(?:hour|time|period|interval)[ -](?:{0})(?:n?ing)?\b(?!\W*\d)"
    r"|(?:{0})(?:ning)? of (?:the |each )?(?:\w+ )?(?:hour|period|interval))"
)
STAMPS = {
    "end": re.compile(_STAMP.format("end")),
    "start": re.compile(_STAMP.format("start|begin")),
}
# These words hint at the stamp in any sentence, unlike "the period ending".
HINT_OF_END = re.compile(
    r"(?i)hour[ -]ending(?!\W*(\d|on |at |[a-z]+\.? \d))"
    r"|end of (the |each )?((\w+ )?(hour|interval)|(averag|measur|sampl)\w+ period)"
    r"|(time|stamp)s? \w* ?period[ -]ending|ending at the (time|hour)"
)
_SUBJECT = re.compile(r"(?i)time|\b(hour|stamp|data|value|unit|concentration|reading)")
_PLAIN_WORDS = re.compile(
    r"a|all|an|and|are|as|at|each|in|is|note|of|the|their|these|this|to|use|with|cet|lst|local"
    r"|standard|given|shown|reported|recorded|expressed|measured|stated|labelled|hourly|based"
    r"|(time|date|timestamp|stamp|zone|timezone|hour|value|unit|concentration|reading|result"
    r"|measurement|mean|average|averaging|mark|label|refer|denote|indicate|represent|show)s?|data|tz|offset"
)
# A label stays with its value, and a date with what it is the date of.
_CLAUSE_END = re.compile(r"(?i)(?<!zone)(?<!unit)(?<!units)(?<!:)(?:[\t;,|()]|\. | - )(?!\W*\d)")


def statements(titles: Titles, pollutant: Pollutant) -> str:
    """The titles' plain statements about times and units, one on each line."""
    found = []
    for cells in titles:
        row = "\t".join(cell.partition("//")[0].strip() for cell in cells[:50])
        for clause in row, *filter(_SUBJECT.search, _CLAUSE_END.split(row)):
            rest = clause
            for phrase in _NAMED_ZONE, _OFFSET, _UNIT, *STAMPS.values():
                rest = phrase.sub(" ", rest)
            others = [w for w in re.findall(r"\w+", folded(rest)) if not _PLAIN_WORDS.fullmatch(w)]
            if not others or names_any("".join(others), pollutant.name):
                found.append(clause)
    return "\n".join(found)


def text_of(titles: Titles) -> str:
    """The titles with a line for each row."""
    return "\n".join(map(" ".join, titles))


def zones_in(text: str) -> set[str]:
    """The time zones that some text mentions.

    >>> zones_in("GMT+5:30"), zones_in("Asia/Tokyo (UTC+9)"), zones_in("local time, UTC+2")
    ({'UTC+05:30'}, {'Asia/Tokyo'}, set())
    """
    if names := _NAMED_ZONE.findall(text):
        return available_timezones().intersection(names)
    text = folded(text)
    # A local offset may hold for only a part of the year.
    if "local" in text and "standard" not in text:
        return set()
    words = (_FIXED_ZONES.get(word, word).replace(" ", "") for word in _OFFSET.findall(text))
    offsets = {offset_in(f"({word})") for word in words}
    return {str(timezone(each)) for each in offsets if each is not None and abs(each).days == 0}


def units_in(text: str, pollutant: Pollutant) -> set[str]:
    """The units of the pollutant that some text mentions, other than after a number."""
    units = filter(None, map(unit_in, _UNIT.findall(text)))
    return {unit for unit in units if conversion(pollutant.name, unit, "µg/m³")}


def legend_in(titles: Titles) -> dict[str, str]:
    """The meaning of each code in a key such as `S=Suspect`."""
    return dict(re.findall(r"\b(\w\w?) ?= ?((?:[Nn]ot )?[^\W\d]+)", text_of(titles)))


def facts_in(titles: Titles) -> Facts:
    """Cells after a usual label, as in `Latitude,,52.1` or `Site: Mill Lane`."""
    facts: Facts = {}
    for row in titles:
        cells: dict[int, str] = {}
        for place, cell in enumerate(row):
            label, _, rest = (part.strip("# ") for part in cell.replace("=", ":", 1).partition(":"))
            # A title's x or y is more likely about the export than about a place.
            if label[1:] and names_any(label, *_LABELLED):
                facts[label] = cells = {place: rest} if rest else {}
            elif cell:
                cells[place] = cell
    return {label: cells for label, cells in facts.items() if cells}


def id_in(titles: Titles, ids: Collection[str]) -> str | None:
    """The id, if the titles name just one of `ids`: alone, or as in `Station: A` or `Site 7`."""
    found = set()
    for row in titles:
        label, _, rest = row[0].replace(":", " ").partition(" ")
        is_labelled = names_any(label, "id")
        cells = {*row, *(cell.rpartition(":")[2].strip() for cell in row), rest * is_labelled}
        # A bare number is as likely to count something.
        found |= {cell for cell in cells if cell in ids and (is_labelled or not cell.isdigit())}
    return found.pop() if len(found) == 1 else None


def other_pollutant_in(titles: Titles, pollutant: Pollutant) -> str | None:
    """The name of another pollutant, if the titles name it and do not mention this one."""
    text = text_of(titles)
    # "No. 2" is a number, so only names without digits may be of two words.
    names = re.findall(r"[\w.]+", text) + re.findall(r"(?=\b([^\W\d]+ [^\W\d]+))", text)
    own = pollutant.name
    if re.search(POLLUTANT_PATTERNS[own], folded(text)) or best_named(names, own):
        return None
    return next((name for name in names if names_any(name, *POLLUTANTS, "so2", "nox")), None)

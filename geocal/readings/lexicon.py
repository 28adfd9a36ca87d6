"""What headers and units mean. The hourly reader and co-location share it.

The words themselves are in `lexicon.toml`.
"""

import re
import tomllib
import unicodedata
from collections import defaultdict
from collections.abc import Mapping
from datetime import timedelta
from importlib.resources import files

from geocal.pollutants import POLLUTANTS

_WORDS = tomllib.loads(files(__package__).joinpath("lexicon.toml").read_text("utf-8"))
NAMES = _WORDS["columns"]
UNITS = _WORDS["units"]
# For each usual name, its rank from 1 for each column that it can name.
RANKS = defaultdict[str, dict[str, int]](dict)
for _column, _ranks in NAMES.items():
    for _rank, _words in enumerate(_ranks, 1):
        for _word in _words.split():
            RANKS[_word][_column] = _rank
# The rank of a usual name among other words, as in `current_humidity`.
WORDY_RANK = 9
WEATHER = ("rh", "temperature")
QUANTITIES = (*POLLUTANTS, *WEATHER)
# For headers that only mention a quantity. They are tried in order, so the particular
# comes before the general.
POLLUTANT_PATTERNS = {
    "pm25": r"pm[ _]?2[._, ]?5|(?<![a-z])pm[ _]?25",
    "pm10": r"pm[ _]?10(?!\d)",
    "no2": r"(?<![a-z])no2",
    "o3": r"(?<![a-z])(o3|ox(?!ygen)|ozone)",
    "so2": r"(?<![a-z])so2",
    "no": r"(?<![a-z])no(?![a-z\d])",
    "co": r"(?<![a-z])co(?![a-z\d])",
}
WEATHER_PATTERNS = {
    "absolute_humidity": r"^ah(?![a-z])|abs.*hum",
    "rh": r"(?<![a-z])rh(?![a-z])|hum|feuchte",
    "temperature": r"^t(?![a-z])|temp",
    "wind_direction": r"^wd(?![a-z])|wind.*dir",
    "wind_speed": r"^ws(?![a-z])|wind",
    "pressure": r"press|hpa",
    "dew_point": r"^dp(?![a-z])|dew",
}

# Words beside a quantity's name that leave its meaning as it is.
_FILLERS = re.compile(
    r"</?sub>|(?<![a-z])(particulate matter|(?:hourly|(?<![\d.,])1[ -]?h(?:ou)?r?)"
    r"(?:[ _](?:average|avg|mean))?|mass|conc|concentration|measured|principal|raw|ambient"
    r"|current|sample)(?![a-z])"
)
_WEATHER_FILLERS = re.compile(
    r"(?<![a-z])(air|out(door|side)|ext|avg|mean|percent|deg[cf]?|celsius|fahrenheit|a)(?![a-z])"
)
_LONG_PERIOD = re.compile(
    r"(?<![\d.,:])(?!0*1\D)\d+[ _-]?(?:h|hrs?|hours?|g)(?![a-z\d])|\d+[ _-]?(?:day|week)s?(?![a-z])"
    r"|(?<![a-z])(?:daily|weekly|monthly|yearly|annual|rolling|running|moving|nowcast)(?![a-z])"
    r"|^(?:day|month|year)$"
)
# Between a header and its translation. A slash between pollutants is a ratio.
_TRANSLATED = re.compile(r"//|(?<![\d₀-₉]) [/|] ")
# Without its point PM1.0 would be PM10, so its zero goes too.
_NOT_PLAIN = re.compile(r"(?:(?<=pm1)|(?<=pm[\s_]1))[._,]0|[\W_]")
# A unit or a zone, in brackets or as a word of its own.
_QUALIFIER = re.compile(
    r"[(\[](.*?)[)\]]"
    r"|(?<=[\s_,.-])(?:in )?"
    r"(pp[bm]v?|[uμmn]g[\s/_.]?m[\s^_-]?3|°[cf]|%|pct|deg|dd|wgs84|utc|gmt|local|lst)[\s.]*$"
    r"|(?<=time|date)(utc|gmt|local)$|^(utc|gmt|local)(?:[\s_-]|(?=time|date))"
)


def plain(text: str) -> str:
    """Text without its case, spacing and punctuation.

    >>> plain(" PM₂.₅ "), plain("µg/m³")
    ('pm25', 'ugm3')
    """
    return _NOT_PLAIN.sub("", folded(text).replace("μ", "u"))


def name_and_unit(header: str) -> tuple[str, str]:
    """A header's name, and the unit or zone that goes with it.

    >>> name_and_unit("PM2.5 (µg/m³)"), name_and_unit("UTC time")
    (('pm25', 'ugm3'), ('time', 'utc'))
    """
    text = folded(header).strip()
    found = _QUALIFIER.findall(text)
    return plain(_QUALIFIER.sub("", text)), plain("".join(found[-1])) if found else ""


def ranks_of(header: str) -> dict[str, int]:
    """Our columns that a header can name, and how well: 0 is exactly, and more is worse.

    >>> ranks_of("time"), ranks_of("Name // Nom"), ranks_of("PM2.5 1h average [µg/m³]")
    ({'time': 0}, {'id': 6, 'name': 1}, {'pm25': 9})
    """
    found: dict[str, int] = {}
    for part in dict.fromkeys([header, *_TRANSLATED.split(header)]):
        name = _QUALIFIER.sub("", folded(part).strip())
        bare = _FILLERS.sub("", name)
        pollutants = RANKS.get(plain(bare), {}).keys() & POLLUTANTS
        weather = RANKS.get(plain(_WEATHER_FILLERS.sub("", bare)), {}).keys() & WEATHER
        found = dict.fromkeys(pollutants | weather, WORDY_RANK) | RANKS.get(plain(name), {}) | found
    return found | {header: 0} if header in NAMES else found


def offset_in(header: str) -> timedelta | None:
    """How far ahead of UTC a header says that its times are.

    >>> offset_in("Date GMT").seconds, offset_in("Time (UTC+5:30)").seconds, offset_in("Time")
    (0, 19800, None)
    """
    if found := re.search(r"(?:utc|gmt) ?([+-])(\d\d?):?(\d\d)?", folded(header)):
        sign, hours, minutes = found.groups("0")
        return timedelta(hours=int(sign + hours), minutes=int(sign + minutes))
    return timedelta(0) if name_and_unit(header)[1] in ("utc", "gmt") else None


def end_labelled(header: str) -> str | None:
    """Which end of their periods a header says that its times label: "start" or "end".

    >>> [end_labelled(header) for header in ("Time (hour ending)", "dateFrom", "Time (to UTC)")]
    ['end', 'start', None]
    """
    words = " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", header.replace("é", "e"))).lower()
    if re.search(r"start|begin|\b(from|von|debut|inicio|desde)\b", words):
        return "start"
    is_end = re.search(
        r"\b((time|hour)?end(ing|time|date)?|ende|fin|bis|hasta)\b|^to\b|\bto$", words
    )
    return "end" if is_end else None


def long_period_in(text: str) -> str | None:
    """The words that make a value a mean over more than an hour.

    >>> [long_period_in(text) for text in ("PM2.5_24h", "O3 (rolling)", "1 Hr", "PM2.5 hourly")]
    ['24h', 'rolling', None, None]
    """
    text = re.sub(r"pm[ _]?(?:2[._, ]?5|10)|no2|o3", " ", folded(text))
    return found[0] if (found := _LONG_PERIOD.search(text)) else None


def pollutant_in(header: str) -> str | None:
    """The pollutant that a header names or mentions.

    >>> [pollutant_in(name) for name in ("Ref. NO₂(ppb)", "CO(GT)", "pm2p5", "NOx", "conc")]
    ['no2', 'co', 'pm25', None, None]
    """
    return _quantity_in(header, POLLUTANT_PATTERNS)


def weather_in(header: str) -> str | None:
    """The quantity of the weather that a header names or mentions."""
    return _quantity_in(header, WEATHER_PATTERNS)


def unit_in(text: str) -> str | None:
    """The unit of concentration that some text names.

    >>> [unit_in(name) for name in ("NO2_ppb", "PM10 (ug/m3)", "µg/m³", "CO(GT)")]
    ['ppb', 'µg/m³', 'µg/m³', None]
    """
    word = plain(text)
    return next((unit for unit, spelt in UNITS.items() if any(s in word for s in spelt)), None)


def _quantity_in(header: str, patterns: Mapping[str, str]) -> str | None:
    named = [name for name in ranks_of(header) if name in patterns]
    mentioned = [name for name, pattern in patterns.items() if re.search(pattern, folded(header))]
    return next(iter(named + mentioned), None)


def folded(text: str) -> str:
    """Text in lower case, with subscripts and the like as plain characters."""
    return unicodedata.normalize("NFKC", text).casefold()

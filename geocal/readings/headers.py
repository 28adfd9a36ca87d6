"""Which of a table's headers is which of geocal's columns."""

import re
import unicodedata
from collections.abc import Iterable
from datetime import timedelta
from functools import lru_cache

from geocal.errors import InputError
from geocal.pollutants import POLLUTANTS
from geocal.settings import FileOptions

# For each column, ranks of names as `plain` writes them. Names in one rank are equally good.
_NAMES = {
    "id": (
        "id",
        "sensorid deviceid sensorindex monitorid instrumentid nodeid",
        "stationid siteid locationid stationcode sitecode stationnumber aqsid siteaqs serial"
        " serialnumber samplingpoint samplingpointid",
        "sensor device station site monitor instrument 測站",
        "unitid sensorno sensornumber",
        "sensorname devicename stationname sitename name location",
    ),
    "time": (
        "time timestamp datetime dateandtime",
        "start starttime datetimefrom datebegin timestampstart hour unixtime epoch ts",
        "publishtime datacreationdate createdat observedat measuredat timestampmeasured lastseen"
        " validtime 時間",
        "endtime timeend hourending hourend",
    ),
    "date": ("date validdate 日期", "day"),
    "lon": (
        "lon longitude lng long",
        "gpslon gpslongitude coordinateslongitude locationlongitude 經度",
        "sitelon sitelongitude stationlon stationlongitude sensorlon sensorlongitude",
        "x easting",
    ),
    "lat": (
        "lat latitude",
        "gpslat gpslatitude coordinateslatitude locationlatitude 緯度",
        "sitelat sitelatitude stationlat stationlatitude sensorlat sensorlatitude",
        "y northing",
    ),
    "pm25": ("pm25 pm2p5", "pm25conc pm25concentration pm25value pm2588101 pm25localconditions",
             "pm2588502 acceptablepm25aqispeciationmass", "pm25raw pm25atm pm25cf1"),
    "pm10": ("pm10 pm100", "pm10conc pm10concentration pm10value pm1081102 pm10total010umstp"),
    "no2": ("no2 nitrogendioxide", "no2conc no2concentration no2value"),
    "o3": ("o3 ozone", "o3conc o3concentration o3value"),
    "value": ("value concentration conc samplemeasurement measurement reading result",),
    "parameter": ("parameter param parametername variable 測項",
                  "pollutant formula valuetype species"),
    "unit": ("unit units unitsofmeasure itemunit",),
    "rh": ("rh relativehumidity rhum", "humidity hum"),
    "temperature": ("temperature temp temperatur ambtemp airtemperature outdoortemperature",
                    "tempc temperaturec", "tempf temperaturef"),
    "name": ("name stationname sitename 測站",),
    "site_type": ("sitetype stationtype airqualitystationtype",),
}  # fmt: skip
NAMES = {name: [set(rank.split()) for rank in ranks] for name, ranks in _NAMES.items()}
QUANTITIES = (*POLLUTANTS, "rh", "temperature")
_ESSENTIAL = ("id", "time", "date", "lon", "lat", "value", "parameter", *POLLUTANTS)
_TELLING = {word for name in _ESSENTIAL for rank in NAMES[name] for word in rank}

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
    # Without its point, PM1.0 would be PM10.
    text = re.sub(r"(pm[\s_]?1)[._,]0", r"\1", _folded(text))
    return re.sub(r"[\W_]", "", text.replace("μ", "u"))


@lru_cache(maxsize=1 << 16)
def name_and_unit(header: str) -> tuple[str, str]:
    """A header's name, and the unit or zone that goes with it.

    >>> name_and_unit("PM2.5 (µg/m³)"), name_and_unit("UTC time")
    (('pm25', 'ugm3'), ('time', 'utc'))
    """
    text = _folded(header).strip()
    found = _QUALIFIER.findall(text)
    return plain(_QUALIFIER.sub("", text)), plain("".join(found[-1])) if found else ""


def familiarity(cells: Iterable[str]) -> int:
    """How many of a row's cells are usual headers."""
    return len({name_and_unit(cell)[0] for cell in cells} & _TELLING)


def rank_of(header: str, name: str) -> int | None:
    """How well `header` names our column: 0 is exactly, and None is not at all."""
    if header == name:
        return 0
    word = name_and_unit(header)[0]
    ranks = NAMES.get(name, [{plain(name)}])
    return next((n for n, rank in enumerate(ranks, 1) if word in rank), None)


def find_column(headers: Iterable[str], wanted: str, flag: str = "--columns") -> str:
    """The header that a user means by `wanted`: the exact one, or one spelled differently.

    >>> find_column(["Time", "Ref. NO2(ppb)"], "ref no2")
    'Ref. NO2(ppb)'
    """
    headers = list(headers)
    found = (
        [header for header in headers if header == wanted]
        or [header for header in headers if plain(header) == plain(wanted)]
        or [header for header in headers if name_and_unit(header)[0] == plain(wanted)]
    )
    if not found:
        raise InputError(f"no column {wanted!r} among {listed(headers)}. Correct {flag}.")
    return only(found, wanted, flag)


def recognise(
    headers: Iterable[str], name: str, options: FileOptions, alias: str | None = None
) -> str | None:
    """The header of our column `name`, as the user mapped it or by its usual names.

    `alias` is looked for instead of `name`, as `pm25` is for `value`.
    """
    mapped = {str(column): header for column, header in options.columns.items()}
    if name in mapped:
        return find_column(headers, mapped[name])
    taken = {header for column, header in mapped.items() if column not in ("id", "name")}
    found = best_named([header for header in headers if header not in taken], alias or name)
    return only(found, alias or name, f"--columns {name}=HEADER") if found else None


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
    return InputError(
        f"no column {alias or name!r} among {listed(headers)}. "
        f"Add one, or name it with --columns {name}=HEADER."
        + " If the headers look garbled, give --encoding, such as big5."
        * garbled
    )


def listed(names: Iterable[object], most: int = 20) -> str:
    """Some names for a message."""
    shown = [repr(str(name)[:40]) for name in names]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most} more" if shown[most:] else "")


def offset_in(header: str) -> timedelta | None:
    """How far ahead of UTC a header says that its times are.

    >>> offset_in("Date GMT").seconds, offset_in("Time (UTC+5:30)").seconds, offset_in("Time")
    (0, 19800, None)
    """
    if found := re.search(r"(?:utc|gmt) ?([+-])(\d\d?):?(\d\d)?", _folded(header)):
        span = timedelta(hours=int(found[2]), minutes=int(found[3] or 0))
        return span if found[1] == "+" else -span
    return timedelta(0) if name_and_unit(header)[1] in ("utc", "gmt") else None


def labels_end(header: str) -> bool:
    """Whether a header says that its times are the ends of their periods.

    >>> [labels_end(header) for header in ("Time (hour ending)", "datetimeTo", "Time (to UTC)")]
    [True, True, False]
    """
    words = " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", header)).lower()
    ends = re.search(r"\b(time|hour)?end(ing|time|date)?\b|^to\b|\bto$", words)
    return bool(ends) and "start" not in words


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()

"""What the files of well-known providers mean but do not say."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from geocal.pollutants import Pollutant
from geocal.readings.cells import as_text
from geocal.readings.headers import find_column
from geocal.readings.lexicon import plain
from geocal.settings import FileOptions


@dataclass(frozen=True)
class Layout:
    """A provider's table.

    Attributes
    ----------
    signature : str
        Headers, as `plain` writes them, that no other table has together.
    zone : str or None
        The zone of its times, whatever the region's.
    defaults, columns : dict
        Fields of `FileOptions`, and its `columns`, that stand unless the user gives others.
        A pollutant's name stands for `value`.
    gas_unit : str or None
        The unit of its gases.
    prepare : callable or None
        Rewrites what options cannot express.
    """

    signature: str
    zone: str | None = None
    defaults: dict[str, str] = field(default_factory=dict)
    columns: dict[str, str] = field(default_factory=dict)
    gas_unit: str | None = None
    prepare: Callable[[pd.DataFrame], pd.DataFrame] | None = None


def _with_aqs_id(table: pd.DataFrame) -> pd.DataFrame:
    """Three codes name a site. Its instruments are averaged, as they measure the same air."""
    state, county, site = (
        as_text(table[find_column(table.columns, name)]).str.zfill(digits)
        for name, digits in (("State Code", 2), ("County Code", 3), ("Site Num", 4))
    )
    return table.assign(id=state + county + site)


def _with_fahrenheit(table: pd.DataFrame) -> pd.DataFrame:
    """PurpleAir's own field names go with °F. A reworked table may have been converted."""
    own = any(re.match(r"sensor_index|pm\d+\.\d_(atm|cf_1|alt)", header) for header in table)
    if not (own and "time_stamp" in table):
        return table
    return table.rename(columns=lambda name: re.sub(r"^temperature(_[ab])?$", r"\g<0> (°F)", name))


_AVERAGED = {"repeats": "mean"}
_HOUR_ENDING = {"stamp": "end"}
_MONTH_FIRST = {"date_order": "mdy"}
_COMMUNITY = "sensorid sensortype location lat lon timestamp"
_COMMUNITY_WEATHER = {"temperature", "humidity", "pressure", "altitude", "pressuresealevel"}
LAYOUTS = (
    # The Sensor.Community archive.
    Layout(f"{_COMMUNITY} p1 p2", "UTC", columns={"pm25": "P2", "pm10": "P1"}),
    # AirBox, and the copy of Taiwan's stations that is published with it.
    Layout(
        "deviceid sd0",
        "UTC",
        columns={"pm25": "s_d0", "pm10": "s_d1", "rh": "s_h0", "temperature": "s_t0"},
    ),
    Layout("sitename publishtime county", "Asia/Taipei", _HOUR_ENDING, gas_unit="ppb"),
    # Taiwan's Ministry of Environment: downloads from its portal, and its yearly files.
    Layout("datacreationdate county", "Asia/Taipei", _HOUR_ENDING, gas_unit="ppb"),
    Layout("測站 日期 測項", "Asia/Taipei", gas_unit="ppb"),
    # The OpenAQ archive.
    Layout(
        "locationid location datetime lat lon parameter value",
        defaults=_HOUR_ENDING | _AVERAGED,
        columns={"id": "location_id", "name": "location"},
    ),
    # The United States: AQS hourly files, AirNow hourly files and AirNow-Tech exports.
    Layout("statecode countycode sitenum", defaults=_AVERAGED, prepare=_with_aqs_id),
    Layout("aqsid validdate validtime", "UTC", _MONTH_FIRST),
    Layout("siteaqs param qccode", defaults=_MONTH_FIRST | _AVERAGED, columns={"flag": "QC Code"}),
    # Luchtmeetnet.
    Layout("timestampmeasured", defaults=_HOUR_ENDING),
    # PurpleAir.
    Layout("timestamp", prepare=_with_fahrenheit),
)


def lends_weather(table: pd.DataFrame) -> bool:
    """Whether this is a Sensor.Community thermometer's file, which has its kit's position."""
    others = {plain(header) for header in table.columns[:100]} ^ set(_COMMUNITY.split())
    return "temperature" in others and others <= _COMMUNITY_WEATHER


def with_layout(
    table: pd.DataFrame, options: FileOptions, pollutant: Pollutant | None = None
) -> tuple[pd.DataFrame, FileOptions]:
    """A table and its options, completed by what is known of its provider."""
    headers = {plain(header) for header in table.columns[:100]}
    layout = next((each for each in LAYOUTS if set(each.signature.split()) <= headers), None)
    layout = LAYOUTS[0] if lends_weather(table) else layout
    if layout is None:
        return table, options
    known = layout.columns | {"value": layout.columns.get(pollutant.name if pollutant else "", "")}
    columns = {
        name: header
        for name, header in known.items()
        if header and plain(header) in headers and name not in ("pm25", "pm10")
    }
    update: dict[str, Any] = {
        name: getattr(options, name) or default for name, default in layout.defaults.items()
    }
    update |= {"timezone": layout.zone or options.timezone, "columns": columns | options.columns}
    if layout.gas_unit and pollutant and pollutant.per_ppb:
        update["unit"] = layout.gas_unit
    return layout.prepare(table) if layout.prepare else table, options.model_copy(update=update)

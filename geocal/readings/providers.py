"""What the files of well-known providers mean but do not say. `providers.toml` lists them."""

import re
import tomllib
from importlib.resources import files

import pandas as pd

from geocal.readings.headers import find_column
from geocal.readings.layout import Layout
from geocal.readings.lexicon import plain

PROVIDERS = tomllib.loads(files(__package__).joinpath("providers.toml").read_text("utf-8"))
BY_PROVIDER = "by the provider's layout"
_COMMUNITY = {"sensorid", "sensortype", "location", "lat", "lon", "timestamp"}
_COMMUNITY_WEATHER = {"temperature", "humidity", "pressure", "altitude", "pressuresealevel"}
_PURPLEAIR_FIELD = re.compile(r"sensor_index|pm\d+\.\d_(atm|cf|alt)")


def apply_provider(table: pd.DataFrame, layout: Layout) -> None:
    """Complete a layout by what is known of the provider whose headers it has."""
    headers = layout.headers
    # PurpleAir's own field names go with °F. A reworked table may have been converted.
    if "time_stamp" in headers and any(map(_PURPLEAIR_FIELD.match, headers)):
        layout.temperature_unit = "°F"
    words = set(map(plain, headers))
    fitting = [each for each in PROVIDERS.values() if words.issuperset(each["signature"].split())]
    if "temperature" in words and words ^ _COMMUNITY <= _COMMUNITY_WEATHER:
        layout.lends_weather = True
        fitting = [PROVIDERS["sensor_community"]]
    if not fitting:
        return
    provider = fitting[0]
    for option, default in ({"stamp": "start"} | provider.get("defaults", {})).items():
        if not getattr(layout.options, option):
            layout.settle(option, default, BY_PROVIDER)
    if "zone" in provider:
        layout.settle("timezone", provider["zone"], BY_PROVIDER)
    if "gas_unit" in provider and layout.pollutant.per_ppb:
        layout.settle("unit", provider["gas_unit"], BY_PROVIDER)
    columns = {
        "value" if name == layout.pollutant.name else name: header
        for name, header in provider.get("columns", {}).items()
        if plain(header) in words
    }
    if parts := provider.get("id_parts"):
        widths = {find_column(headers, header): width for header, width in parts.items()}
        columns["id"] = layout.join(table, widths, "")
    layout.settle("columns", columns | layout.named)

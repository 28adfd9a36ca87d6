"""Concentrations become µg/m³ and temperatures °C."""

import re

import pandas as pd

from geocal.errors import InputError
from geocal.pollutants import Pollutant, conversion
from geocal.readings.lexicon import long_period_in, name_and_unit, unit_in

# Brackets in a header hold all sorts of remarks. These mean that it is no concentration.
OTHER_MEASURES = (
    "aqi", "usaqi", "index", "v", "mv", "na", "count", "counts", "pcs", "cm3", "particles", "dl",
)  # fmt: skip
# No air is this warm in °C, so temperatures that typically are must be in °F.
HOTTEST_AIR = 60


def stated_unit(header: str) -> str:
    """The unit in a header, or nothing if it has none or only a remark.

    >>> stated_unit("NO2_ppb"), stated_unit("NO2 (hourly)")
    ('ppb', '')
    """
    unit = name_and_unit(header)[1]
    return unit if unit in OTHER_MEASURES else unit_in(unit) or ""


def to_micrograms(unit: str, pollutant: Pollutant) -> float:
    """The µg/m³ in one `unit` of the pollutant, at 20 °C and 101.3 kPa.

    A unit that the pollutant cannot be in is an `InputError`.

    >>> from geocal.pollutants import POLLUTANTS
    >>> round(to_micrograms("ppb", POLLUTANTS["no2"]), 3)
    1.913
    """
    if factor := conversion(pollutant.name, unit_in(unit), "µg/m³"):
        return factor
    allowed = "µg/m³, mg/m³, ppb or ppm" if pollutant.per_ppb else "µg/m³ or mg/m³"
    raise InputError(
        f"{pollutant.label} cannot be in {unit!r}, only in {allowed}. Correct the unit, or choose "
        'another column with `columns={"value": HEADER}`.'
    )


def hourly_concentrations(names: list[str]) -> list[str]:
    """The headers or labels that are not of an index or a longer mean, as PM2.5 (24h) is."""
    return [n for n in names if stated_unit(n) not in OTHER_MEASURES and not long_period_in(n)]


def temperature_unit(label: str) -> str | None:
    """The scale that a header or a unit names.

    >>> [temperature_unit(label) for label in ("Temp (°C)", "temp_f", "T (K)", "T")]
    ['°C', '°F', 'K', None]
    """
    if found := re.search(
        r"(?i)(?:(?<![a-z])(?:deg)?|temp)(f|c)(?:ahrenheit|elsius)?(\W*$|\))", label
    ):
        return f"°{found[1].upper()}"
    return "K" if name_and_unit(label)[1] in ("k", "kelvin") else None


def to_celsius(temperature: pd.Series, label: str) -> pd.Series:
    """Temperatures in °C, given the header or unit that came with them."""
    if (unit := temperature_unit(label)) == "°F":
        return (temperature - 32) / 1.8
    return temperature - 273.15 if unit == "K" else temperature


def usual_temperature_unit(temperature: pd.Series) -> str:
    """The scale of air temperatures that name none: °C, unless they are too high for it."""
    typical = temperature.dropna().quantile()
    return "°F" if HOTTEST_AIR < typical < 130 else "K" if 220 < typical < 335 else "°C"

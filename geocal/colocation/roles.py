"""What each column measures, as far as its name tells."""

import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence

from geocal.errors import InputError
from geocal.pollutants import MOLAR_VOLUME, POLLUTANTS

# Tried in order on the name in lower case, so the particular comes before the general.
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
PARTICLES = ("pm25", "pm10")
AUXILIARY = r"op2|aux|(?<![a-z])ae(?![a-z])"
AUXILIARIES = {gas: f"{gas}_aux" for gas in ("no2", "o3", "so2", "no", "co")}
ROLES = ("signal", *POLLUTANT_PATTERNS, *AUXILIARIES.values(), "reference_o3", *WEATHER_PATTERNS)

UNIT_PATTERNS = {"ppb": "ppb", "ppm": "ppm", "µg/m³": r"[uμ]g[ /_.]*m", "mg/m³": r"mg[ /_.]*m"}
MOLAR_MASSES = {"co": 28.010, "no": 30.006, "so2": 64.066} | {
    name: each.molar_mass for name, each in POLLUTANTS.items() if each.molar_mass
}


def _first_match(patterns: Mapping[str, str], name: str) -> str | None:
    plain = unicodedata.normalize("NFKC", name).lower()
    return next((key for key, pattern in patterns.items() if re.search(pattern, plain)), None)


def pollutant_in(name: str) -> str | None:
    """The pollutant that a header names.

    >>> [pollutant_in(name) for name in ("Ref. NO₂(ppb)", "CO(GT)", "NOx", "conc")]
    ['no2', 'co', None, None]
    """
    return _first_match(POLLUTANT_PATTERNS, name)


def unit_in(name: str) -> str | None:
    """The unit that a header names.

    >>> [unit_in(name) for name in ("NO2_ppb", "PM10 (ug/m3)", "µg/m³", "CO(GT)")]
    ['ppb', 'µg/m³', 'µg/m³', None]
    """
    return _first_match(UNIT_PATTERNS, name)


def conversion(pollutant: str | None, unit: str | None, to: str) -> float | None:
    """The factor from `unit` to `to`, at 20 °C and 101.3 kPa, or None if there is none."""
    micrograms = {"µg/m³": 1.0, "mg/m³": 1000.0}
    if pollutant in MOLAR_MASSES:
        per_ppb = MOLAR_MASSES[pollutant] / MOLAR_VOLUME
        micrograms |= {"ppb": per_ppb, "ppm": 1000 * per_ppb}
    return micrograms[unit] / micrograms[to] if unit in micrograms and to in micrograms else None


def role_of(name: str) -> str | None:
    """What an input measures.

    >>> [role_of(name) for name in ("no2op1(mV)", "no2op2(mV)", "T_01", "Ref. O3", "V_00")]
    ['no2', 'no2_aux', 'temperature', 'reference_o3', None]
    """
    gas = pollutant_in(name)
    if gas is None:
        return _first_match(WEATHER_PATTERNS, name)
    if "diff" in name.lower():
        return None
    if gas == "o3" and "ref" in name.lower():
        return "reference_o3"
    return AUXILIARIES[gas] if gas in AUXILIARIES and re.search(AUXILIARY, name.lower()) else gas


def find_roles(
    inputs: Sequence[str], pollutant: str | None, given: Mapping[str, str]
) -> dict[str, str]:
    """The input that plays each role. `signal` is the sensor that the reference is to calibrate."""
    for role, name in given.items():
        if role not in ROLES:
            raise InputError(f"{role!r} is not a role. The roles are {', '.join(ROLES)}.")
        if name not in inputs:
            raise InputError(f"The role {role} is given to {name!r}, which is not in --inputs.")
    roles = dict(given)
    taken = {name for role, name in given.items() if role != "signal"}
    for name in inputs:
        if name not in taken and (guess := role_of(name)):
            roles.setdefault(guess, name)
    first = next(iter(sensor_columns(inputs, roles)), inputs[0])
    roles.setdefault("signal", roles.get(pollutant or "", first))
    if pollutant and roles["signal"] not in [name for r, name in roles.items() if r != "signal"]:
        roles.setdefault(pollutant, roles["signal"])
    return roles


def sensor_columns(inputs: Collection[str], roles: Mapping[str, str]) -> list[str]:
    """The inputs that are neither weather nor another reference instrument."""
    others = (*WEATHER_PATTERNS, "reference_o3")
    taken = {roles.get(role) for role in others}
    named = set(roles.values())
    return [n for n in inputs if n not in taken and (n in named or role_of(n) not in others)]

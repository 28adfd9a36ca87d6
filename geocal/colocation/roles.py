"""What each of a sensor's columns measures."""

import re
from collections.abc import Collection, Mapping, Sequence

from geocal.errors import InputError
from geocal.readings.lexicon import POLLUTANT_PATTERNS, WEATHER_PATTERNS, pollutant_in, weather_in

PARTICLES = ("pm25", "pm10")
AUXILIARY = r"op2|aux|(?<![a-z])ae(?![a-z])"
AUXILIARIES = {gas: f"{gas}_aux" for gas in ("no2", "o3", "so2", "no", "co")}
ROLES = ("signal", *POLLUTANT_PATTERNS, *AUXILIARIES.values(), "reference_o3", *WEATHER_PATTERNS)


def role_of(name: str) -> str | None:
    """What an input measures.

    >>> [role_of(name) for name in ("no2op1(mV)", "no2op2(mV)", "T_01", "Ref. O3", "V_00")]
    ['no2', 'no2_aux', 'temperature', 'reference_o3', None]
    """
    gas = pollutant_in(name)
    if gas is None:
        return weather_in(name)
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
            raise InputError(f"The role {role} is given to {name!r}, which is not in `inputs`.")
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


def cell_columns(inputs: Collection[str], roles: Mapping[str, str]) -> list[str]:
    """The inputs known to answer to a pollutant. Others, such as rain, may rightly stand still.

    >>> cell_columns(["dust", "rain", "rh"], {"signal": "dust", "rh": "rh"})
    ['dust']
    """
    answering = {roles.get(role) for role in ("signal", *POLLUTANT_PATTERNS)}
    return [name for name in sensor_columns(inputs, roles) if name in answering]

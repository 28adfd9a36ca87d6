"""Guidelines and legal limits on daily and annual means. docs/report.md gives their standing."""

from dataclasses import dataclass

from geocal.aggregate.totals import checked_threshold
from geocal.errors import InputError
from geocal.pollutants import Pollutant


@dataclass(frozen=True)
class Limit:
    """The most that a day's mean, and a year's, should be. [µg/m³]

    `allowed_days` is how many days a year may be above `daily`, where the rule counts them.
    """

    name: str
    daily: float
    annual: float | None = None
    allowed_days: int | None = None


WHO, US = "WHO guideline", "US standard"
EU, EU_2030 = "EU limit (until 2029)", "EU limit (from 2030)"
LIMITS: dict[str, dict[str, list[Limit]]] = {
    "who": {
        "pm25": [Limit(WHO, 15, 5)],
        "pm10": [Limit(WHO, 45, 15)],
        "no2": [Limit(WHO, 25, 10)],
    },
    "eu": {
        "pm25": [Limit(EU_2030, 25, 10, 18)],
        "pm10": [Limit(EU, 50, 40, 35), Limit(EU_2030, 45, 20, 18)],
        "no2": [Limit(EU_2030, 50, 20, 18)],
    },
    "us": {"pm25": [Limit(US, 35)], "pm10": [Limit(US, 150)]},
}


def limits_for(pollutant: Pollutant, chosen: str | float | None = None) -> list[Limit]:
    """The limits that are named, or numbers, separated by commas; by default, all that are known.

    >>> from geocal.pollutants import PM25
    >>> [limit.daily for limit in limits_for(PM25, "EU, 40")]
    [25, 40.0]
    """
    known = {name: each[pollutant.name] for name, each in LIMITS.items() if pollutant.name in each}
    limits = []
    for word in known if chosen is None else str(chosen).lower().split(","):
        if word.strip() in known:
            limits += known[word.strip()]
            continue
        try:
            level = float(word)
        except ValueError:
            names = "".join(f"{name}, " for name in known)
            raise InputError(
                f"`limits` {word!r} names no daily limit for {pollutant.label}. "
                f"Give {names}{'or ' if known else ''}a number in {pollutant.unit}."
            ) from None
        checked_threshold(level, "limits")
        limits.append(Limit("chosen limit", level))
    return list(dict.fromkeys(limits))

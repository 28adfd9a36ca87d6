"""Guidelines and legal limits, and the people who lived above them.

docs/aggregates.md gives the standing of each limit.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from geocal.errors import InputError
from geocal.period.intervals import bound_columns
from geocal.period.maps import HourlyMaps
from geocal.period.totals import RegionTally, average, checked_level
from geocal.pollutants import Pollutant
from geocal.publish.summary import scale_of

# A period this long can be set beside a limit for the year.
YEAR = pd.Timedelta(days=365)
COLUMNS = [
    *("level", "meaning", "people", "people_low", "people_high", "share", "mean_of"),
    *("days_per_person", "worst_date", "people_on_worst_date", "people_beyond_allowed_days"),
]


@dataclass(frozen=True)
class Limit:
    """The most that a day's mean, and a year's, should be. [µg/m³]

    `allowed_days` is how many days a year may be above `daily`, where the rule counts them.
    """

    name: str
    daily: float
    annual: float | None = None
    allowed_days: int | None = None


CHOSEN = "chosen limit"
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
        limits.append(Limit(CHOSEN, checked_level(level, "limits")))
    return list(dict.fromkeys(limits))


def daily_levels(maps: HourlyMaps, limits: list[Limit]) -> dict[float, str]:
    """The daily means that people are counted above, in order, each with what it is."""
    categories = scale_of(maps.summary).categories[1:]
    named = [(round(each.low, 2), f"start of the category {each.name}") for each in categories]
    named += [(limit.daily, f"{limit.name} for a day") for limit in limits]
    return _joined(named)


def exposure(region: RegionTally, limits: list[Limit]) -> pd.DataFrame:
    """The rows of exposure.csv, from a pass that has counted the days above `daily_levels`.

    People are above a daily level if their cell was on any complete day. They are above a yearly
    one if its mean was, in a period of a year or more.
    """
    maps = region.rules.maps
    people = region.people
    assert people is not None

    def counted(excess: np.ndarray) -> dict[str, float]:
        """The people in cells whose excess is positive, by the estimate and by its two bounds."""
        mapped = people[~np.isnan(excess[0])].sum() or np.nan
        shares = average(np.where(np.isnan(excess), np.nan, excess > 0), people)
        counts = bound_columns("people", (shares * mapped).round())
        return counts | {"share": shares[0].round(4)}

    rows = []
    by_day = pd.DataFrame(region.people_above).T
    allowances = {limit.daily: limit.allowed_days for limit in limits if limit.allowed_days}
    for level, meaning in daily_levels(maps, limits).items():
        days = region.whole.days_above(level)
        row: dict[str, Any] = {
            "level": level,
            "meaning": meaning,
            "mean_of": "day",
            **counted(days),
        }
        row["days_per_person"] = average(days, people)[0].round(1)
        if row["people"] > 0:
            row["worst_date"] = by_day[level].idxmax()
            row["people_on_worst_date"] = round(by_day[level].max())
        if level in allowances:
            row["people_beyond_allowed_days"] = counted(days - allowances[level])["people"]
        rows.append(row)
    if maps.period.end - maps.period.start >= YEAR:
        yearly = [(limit.annual, f"{limit.name} for a year") for limit in limits if limit.annual]
        for level, meaning in _joined(yearly).items():
            counts = counted(region.whole.mean - level)
            rows.append({"level": level, "meaning": meaning, "mean_of": "year", **counts})
    return pd.DataFrame(rows, columns=COLUMNS)


def _joined(named: list[tuple[float, str]]) -> dict[float, str]:
    """Each level once, in order, with all of its names."""
    return {
        level: "; ".join(name for other, name in named if other == level)
        for level, _ in sorted(named)
    }

"""What the report on a period says of the air: how bad it was, when, where and for whom."""

import numpy as np
import pandas as pd

from geocal.aggregate.air import BOUNDS, Air, exposure, exposure_levels
from geocal.htmlreport import UNKNOWN, Block, Facts, Notice, Section, Table
from geocal.report import air_plots, blocks
from geocal.report.blocks import plot
from geocal.report.view import NotAvailable
from geocal.times import HOUR
from geocal.words import counted

NOT_COMPLIANCE = (
    "A map is an estimate, and not a compliance measurement. Only approved stations can show "
    "whether a legal limit was kept."
)
EPISODES = 5
# An episode lasts while the running mean is above this quantile of its own values.
EPISODE_QUANTILE = 0.75
# With an interval wider than this, a decimal would mean nothing. [µg/m³]
WIDEST_FOR_DECIMAL = 4


def air_sections(air: Air) -> list[Section]:
    sections = [
        Section("The air", _overview(air)),
        Section("Days above the limits", _limits(air)),
        Section("When it was worst", _when(air)),
    ]
    if air.population:
        sections.append(Section("Who breathed it", _people(air)))
    if air.districts is not None:
        sections.append(Section("Districts", _districts(air)))
    return sections


def episodes(hours: pd.Series) -> pd.DataFrame:
    """The worst stretches of hourly means: `start`, `hours`, `mean`, `peak` and `peak_at`.

    They are ranked by the highest of their running means, which span a day if the period allows.
    """
    hours = hours.dropna()
    running = hours.rolling(int(np.clip(len(hours) // 4, 1, 24)) * HOUR, center=True).mean()
    high = running[running > running.quantile(EPISODE_QUANTILE)]
    runs = (high.index.to_series().diff() != HOUR).cumsum()
    rows = []
    for run in high.groupby(runs).max().nlargest(EPISODES).index:
        own = hours[runs.index[runs == run]]
        rows.append((own.index[0], len(own), own.mean(), own.max(), own.idxmax()))
    return pd.DataFrame(rows, columns=["start", "hours", "mean", "peak", "peak_at"])


def in_words(bounds: np.ndarray) -> tuple[str, str]:
    """A mean and its interval, rounded to what is known.

    >>> in_words(np.array([81.237, 60.44, 104.71])), in_words(np.array([8.237, 7.1, 9.47]))
    (('81', '60 to 105'), ('8.2', '7.1 to 9.5'))
    """
    decimals = int(bounds[2] - bounds[1] < WIDEST_FOR_DECIMAL)
    estimate, low, high = (f"{value:,.{decimals}f}" for value in bounds)
    return (UNKNOWN, UNKNOWN) if np.isnan(bounds[0]) else (estimate, f"{low} to {high}")


def _region(air: Air) -> str:
    return "the mean over residents" if air.population else "the mean over the area"


def _overview(air: Air) -> list[Block]:
    maps, unit, days = air.maps, air.maps.pollutant.unit, air.days["estimate"].dropna()
    if np.isnan(air.mean[0]).all():
        return [Notice("The maps of this period have no values.")]
    mean, interval = in_words(air.average(air.mean))
    where = "where people live" if air.population else "over the mapped area"
    text = f"{maps.pollutant.label} averaged {mean} {unit} {where} (90% interval {interval})."
    facts = {"Mean": f"{mean} {unit}"}
    if len(days):
        worst = in_words(air.days.loc[days.idxmax()].to_numpy())[0]
        facts[f"Worst day, {days.idxmax()}"] = f"{worst} {unit}"
    for limit in air.limits[:1] if len(days) else []:
        above = int((days > limit.daily).sum())
        text += (
            f" The daily mean was above the {limit.name} of {limit.daily:g} {unit} on {above:,} of "
            f"{counted(len(days), 'complete day')}."
        )
        facts[f"Days above {limit.daily:g} {unit}"] = f"{above:,} of {len(days):,}"
    facts[f"Worst hour, {_local(air, air.hours.idxmax())}"] = f"{air.hours.max():,.0f} {unit}"
    incomplete = Notice(
        f"Only {len(maps.period.hours):,} of the period’s {maps.period.expected_hours:,} hours "
        "have a map, so the means here are of those hours, and may not hold for the whole period."
    )
    caption = (
        "Colours stretch to this period’s values, and are not health categories. "
        + air.intervals.basis
    )
    return [
        text,
        Facts(facts),
        *([] if air.complete else [incomplete]),
        plot(air_plots.plot_mean, air, caption),
    ]


def _limits(air: Air) -> list[Block]:
    days, pollutant = air.days.dropna(subset="estimate"), air.maps.pollutant
    if not air.limits:
        return [f"No limit on a day’s mean of {pollutant.label} is known.", Notice(NOT_COMPLIANCE)]
    if days.empty:
        return ["No day has enough mapped hours for a mean.", Notice(NOT_COMPLIANCE)]
    rows = []
    for limit, cells in air.days_above.items():
        above, fewest, most = (days > limit.daily).sum()
        rows.append(
            {
                "Limit": limit.name[0].upper() + limit.name[1:],
                f"Daily mean ({pollutant.unit})": limit.daily,
                "Days above": above,
                "Could be": _between(fewest, most),
                "In the best place": np.nanmin(cells[0]),
                "In the worst place": np.nanmax(cells[0]),
                "Allowed in a year": limit.allowed_days,
            }
        )
    table = pd.DataFrame(rows).dropna(axis="columns", how="all")
    formats = dict.fromkeys(table.columns[1:], "g") | {"Could be": ""}
    return [
        Table(table, f"Of {counted(len(days), 'complete day')}, by {_region(air)}", formats),
        "“Could be” runs from the days whose whole 90% interval is above the limit to those whose "
        "interval reaches it. Days with too few mapped hours are not counted.",
        Notice(NOT_COMPLIANCE),
    ]


def _when(air: Air) -> list[Block]:
    unit = air.maps.pollutant.unit
    framed = "".join(f" Framed days are above {limit.daily:g} {unit}." for limit in air.limits[:1])
    found = [
        plot(
            air_plots.plot_calendar,
            air,
            f"Each day, by {_region(air)}, in {unit}.{framed} Grey days have too few mapped "
            "hours, or lie outside the period.",
        ),
        plot(
            air_plots.plot_course,
            air,
            f"{_region(air).capitalize()}, on the local clock. Blue shading is a day’s 90% "
            "interval.",
        ),
    ]
    if (worst := episodes(air.hours)).empty:
        return found
    for column in "start", "peak_at":
        worst[column] = [_local(air, time) for time in worst[column]]
    worst.columns = ["From", "Hours", "Mean", "Highest hour", "At"]
    caption = f"The worst episodes, in {unit}: stretches in the period’s most polluted quarter"
    return [*found, Table(worst, caption, dict.fromkeys(["Hours", "Mean", "Highest hour"], ",.0f"))]


def _people(air: Air) -> list[Block]:
    assert air.population
    people, unit = air.population, air.maps.pollutant.unit
    text = f"About {_count(people.cells[~np.isnan(air.mean[0])].sum())} people live on the maps."
    for limit in air.limits[:1] if air.days["estimate"].notna().any() else []:
        text += (
            f" On average, each had {air.average(air.days_above[limit])[0]:,.0f} days above the "
            f"{limit.name} of {limit.daily:g} {unit} at home."
        )
    counts = exposure(air.mean, people, exposure_levels(air.maps, air.limits))
    # One level that nobody reached is enough.
    counts = counts[: (counts["people_high"] > 0).sum() + 1]
    fewest, most = (counts[f"people_{end}"].map(_count) for end in ("low", "high"))
    rows = pd.DataFrame(
        {
            "Level": counts["level"].map(f"{{:g}} {unit}: ".format) + counts["meaning"],
            "People": counts["people"].map(_count),
            "Could be": list(map(_between, fewest, most)),
            "Share": counts["share"],
        }
    )
    formats = {"People": "", "Could be": "", "Share": ".0%"}
    return [
        text,
        Table(rows, "People at whose home the period’s mean was above each level", formats),
        f"{people.note} This is outdoor air at home, and not what each person inhaled.",
    ]


def _districts(air: Air) -> list[Block]:
    assert air.districts is not None
    try:
        ranked = air_plots.ranked_districts(air)
    except NotAvailable as why:
        return [str(why)]
    unit = air.maps.pollutant.unit
    # Districts with no mean keep their rows, at the end.
    rows = pd.concat([ranked, air.districts.drop(ranked.index)])
    means, intervals = zip(*map(in_words, rows[BOUNDS].to_numpy()), strict=True)
    places = rows["best_rank"].combine(rows["worst_rank"], _between)
    table = pd.DataFrame({"District": rows["district"], "Rank": rows["rank"]})
    table["Could rank"] = places.where(rows["rank"].notna())
    table[f"Mean ({unit})"], table["90% interval"] = means, intervals
    if air.population:
        areas = zip(rows["by_area"], rows["high"] - rows["low"], strict=True)
        table["Mean by area"] = [in_words(np.array([mean, 0, width]))[0] for mean, width in areas]
        table["People"] = rows["people"].map(_count)
    formats = dict.fromkeys(table.columns[1:], "") | {"Rank": ".0f"}
    for heading in (f"Days above {limit.daily:g}" for limit in air.limits[:1]):
        table[heading], formats[heading] = rows["days_above"], ",.0f"
    caption = (
        "Numbers are ranks. A district has the interval of a place inside it, since no station "
        "measures a whole district. That errs on the wide side."
    )
    return [
        *_comparison(ranked),
        plot(air_plots.plot_districts, air, caption),
        Table(table, f"Ranked by {_region(air)}", formats),
    ]


def _comparison(ranked: pd.DataFrame) -> list[Block]:
    """Whether the ranking means anything."""
    if len(ranked) < 2:
        return []
    if (ranked["best_rank"] == 1).all():
        return [
            Notice(
                "The districts cannot be told apart: their differences are smaller than the map’s "
                "errors. Do not quote this order as a ranking."
            )
        ]
    first, rivals = ranked["district"].iloc[0], int((ranked["best_rank"][1:] == 1).sum())
    if not rivals:
        return [f"{first} had the highest mean, by more than the map’s errors."]
    return [
        f"{first} had the highest mean, but it cannot be told apart from "
        f"{counted(rivals, 'other district')}. “Could rank” gives the places that the map’s errors "
        "leave open."
    ]


def _between(least: object, most: object) -> str:
    return f"{least}" if least == most else f"{least} to {most}"


def _count(people: float) -> str:
    """To three significant digits, which is more than a population grid can promise."""
    return f"{float(f'{people:.3g}'):,.0f}"


def _local(air: Air, time: pd.Timestamp) -> str:
    return blocks.local(time, {"timezone": air.maps.timezone})

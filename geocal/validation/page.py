"""validation.html"""

from dataclasses import replace

import numpy as np
import pandas as pd

from geocal.htmlreport import Block, Facts, Notice, Plot, Section, Table, render_page
from geocal.neighbours import nearest, positions
from geocal.times import HOUR
from geocal.validation import plots
from geocal.validation.methods import title_of
from geocal.validation.result import Validation
from geocal.validation.scoring import FEWEST_HOURS
from geocal.validation.splits import SITE_M
from geocal.validation.verdict import FEWEST_READINGS
from geocal.words import counted

# For each column of the scores that the page shows: its heading and its format.
HEADINGS = {
    "n": ("Readings", ",.0f"),
    "stations": ("Stations", ",.0f"),
    "observed": ("Mean", "z.1f"),
    "rmse": ("RMSE", ".1f"),
    "mae": ("MAE", ".1f"),
    "bias": ("Bias", "+z.1f"),
    "r2": ("R²", "z.2f"),
    "coverage": ("Covered", ".0%"),
    "width": ("Width", ".1f"),
    "category_right": ("Right", ".0%"),
    "category_within_one": ("Within one", ".0%"),
    "hits": ("Hits", ",.0f"),
    "misses": ("Misses", ",.0f"),
    "false_alarms": ("False alarms", ",.0f"),
}
IN_GROUPS = ["n", "rmse", "bias", "coverage"]
# A longer list of stations is folded away until it is clicked or printed.
MOST_ROWS = 12
PERIODS = {"hour": "Hourly means", "day": "Daily means"}
SIMULATED = "These readings are simulated. The scores say nothing about a real network."


def render(found: Validation) -> str:
    sections = [
        Section("Verdict", _verdict(found)),
        Section("Methods compared", _methods(found)),
        Section("By station", _stations(found)),
        Section("By concentration", _concentrations(found)),
        Section("By distance", _distances(found)),
        Section("Warnings and categories", _warnings(found)),
        Section("How it was tested", _protocol(found)),
    ]
    zone = found.region.timezone or "UTC"
    times = found.tested["time"].dt.tz_convert(zone)
    span = f"{times.min():%Y-%m-%d %H:%M} to {times.max() + HOUR:%Y-%m-%d %H:%M} ({zone})"
    return render_page(
        f"Validation of {found.pollutant.label} maps",
        sections,
        " · ".join(filter(None, [found.region.name, span])),
        SIMULATED if found.region.simulated else "",
    )


def _verdict(found: Validation) -> list[Block]:
    headline, *evidence = found.verdict
    own, unit = found.overall().loc[found.method], found.pollutant.unit
    facts = {"Hourly error (RMSE)": f"{own.rmse:.1f} {unit}"}
    if len(daily := found.overall("day")):
        facts["Daily error (RMSE)"] = f"{daily.rmse[found.method]:.1f} {unit}"
    facts["Category is right"] = f"{own.category_right:.0%} of hours"
    facts["90% interval holds"] = f"{own.coverage:.0%} of hours"
    if len(stations := found.by("station").query(f"n >= {FEWEST_READINGS}")) > 1:
        facts["At its worst station"] = f"{stations['coverage'].min():.0%} of hours"
    blocks: list[Block] = [Notice(headline), Facts(facts), *evidence]
    if len(found.overall()) > 1:
        caption = (
            "The map’s RMSE against each rival’s, with its 95% confidence interval. Where a bar "
            "crosses the line, these data cannot tell the two apart."
        )
        blocks.append(Plot(plots.plot_ratios(found), caption))
    return blocks


def _methods(found: Validation) -> list[Block]:
    blocks: list[Block] = [
        f"Every method is scored on the same readings, in {found.pollutant.unit}. Bias is the "
        "estimate minus the station. “Covered” is the share of readings inside the 90% interval, "
        "and “Width” is that interval’s mean width. “The map”, on this page, is the first row.",
        _by_method(found, "hour", ["rmse", "mae", "bias", "r2", "coverage", "width"]),
    ]
    if len(found.overall("day")):
        blocks.append(_by_method(found, "day", ["rmse", "mae", "bias", "r2"]))
    else:
        blocks.append(f"There are no daily scores: no station has a day of {FEWEST_HOURS} hours.")
    blocks.append(Plot(plots.plot_agreement(found), "On the line, map and station agree."))
    if found.tested["day"].nunique() > 1:
        blocks.append(Plot(plots.plot_days(found), "Hourly scores, day by day."))
    return blocks


def _stations(found: Validation) -> list[Block]:
    scores = found.by("station").sort_values("rmse", ascending=False)
    errors = {title_of(name): found.by("station", name)["rmse"] for name in found.overall().index}
    rivals = pd.DataFrame(errors, scores.index).dropna(axis="columns", how="all")
    columns, many = ["n", "observed", *IN_GROUPS[1:]], len(scores) > MOST_ROWS
    every = replace(_table(scores, "Station", columns, "Every station, worst first"), folded=many)
    worst = _table(scores[:MOST_ROWS], "Station", columns, f"The {MOST_ROWS} largest errors")
    return [
        Plot(
            plots.plot_stations(found),
            "Each station while it was hidden. A kerbside station reads above the mean of its "
            "cell, which shows here as a negative bias.",
        ),
        *([worst, every] if many else [every]),
        Table(
            rivals.rename_axis("Station").reset_index(),
            "Each method’s RMSE at each station",
            dict.fromkeys(rivals, ".1f"),
            folded=many,
        ),
    ]


def _concentrations(found: Validation) -> list[Block]:
    starts = {category.name: category.low for category in found.scale.categories}

    def table(by: str, caption: str) -> Table:
        scores = found.by(by).rename(lambda name: f"{name} (from {starts[name]:.4g})")
        return _table(scores, "Category", IN_GROUPS, caption)

    return [
        f"The bands are those of this scale: {found.scale.name}. The first table says how far to "
        "trust a value on the map. The second says how well the map follows clean and dirty air; "
        "any map that smooths is too low at the highest readings.",
        table("estimated_category", "By what the map said"),
        table("observed_category", "By what the station read"),
    ]


def _distances(found: Validation) -> list[Block]:
    tested, cells = found.tested, found.grid.centres
    typical_m = np.median(nearest(positions(found.stations), cells[:: len(cells) // 10**5 + 1])[0])
    kinds = {"station": "To the nearest station shown", "sensor": "To the nearest usable sensor"}
    tables = [
        _table(bands, "Distance", ["stations", *IN_GROUPS], caption)
        for kind, caption in kinds.items()
        if len(bands := found.by(f"{kind}_distance"))
    ]
    return [
        f"A hidden station was typically {tested['station_m'].median() / 1000:.1f} km from the "
        f"nearest station shown. A cell of the map is typically {typical_m / 1000:.1f} "
        "km from one. A band with few stations says more about them than about distance.",
        Plot(
            plots.plot_distances(found), "Hourly error by the distance to the nearest instrument."
        ),
        *tables,
    ]


def _warnings(found: Validation) -> list[Block]:
    level = f"{found.threshold:g} {found.pollutant.unit}"
    blocks: list[Block] = [
        f"A hit is a reading above {level} where the method was above it too. A miss is one where "
        "it was not, and a false alarm is an estimate above it where the station was not. “Right” "
        "is how often the estimate is in the station’s category."
    ]
    columns = ["hits", "misses", "false_alarms", "category_right", "category_within_one"]
    blocks += [_by_method(found, each, columns) for each in PERIODS if len(found.overall(each))]
    sides = found.by("threshold").rename(lambda side: f"{side.capitalize()} {level}")
    return [*blocks, _table(sides, "Station", IN_GROUPS, "The map’s hours on each side")]


def _protocol(found: Validation) -> list[Block]:
    hidden = found.stations[found.stations["fold"] >= 0]
    folds = counted(hidden["fold"].nunique(), "spatial block" if found.blocks else "fold")
    blocks: list[Block] = [
        f"The stations inside the boundary, {len(hidden):,} in all, were split into {folds}. Every "
        "hour was mapped without each group in turn, and the map was read in the "
        f"{found.grid.resolution_m:g} m cell of each hidden station. No step saw a hidden station, "
        f"in that hour or an earlier one. Stations within {SITE_M} m were hidden together. The "
        "maps that geocal run makes draw on every station.",
        f"Of {counted(found.offered, 'valid hourly reading')}, the {len(found.tested):,} for which "
        "every method had a value were scored, whatever a method’s own checks made of them. A "
        f"daily mean needs {FEWEST_HOURS} of those.",
        "“Published method” is that of Chu, Ali and He (2020). “Raw sensors” is the default’s "
        "interpolation of the sensors that pass its checks, with no calibration.",
        "The confidence intervals come from a jackknife over sites and over runs of days, because "
        "errors at one station, and errors on one day, go together. They speak for places like "
        "the stations’ and for weather like this period’s.",
    ]
    if found.region.has_grids:
        blocks.append("The default had the region’s gridded inputs. The other methods take none.")
    if absent := [title_of(name) for name, part in found.mapped.items() if not part]:
        blocks.append(f"Left out, with no value at any hidden station: {', '.join(absent)}.")
    if found.restricted:
        blocks.append(
            "Some of the sensors may not be published, so the raw sensors have only overall "
            "scores, and no rows in predictions.csv."
        )
    if credits := dict.fromkeys(s.attribution for s in found.sources if s.attribution):
        blocks.append(f"Data: {'; '.join(credits)}")
    return blocks


def _by_method(found: Validation, period: str, columns: list[str]) -> Table:
    scores = found.overall(period)
    caption = f"{PERIODS[period]} ({scores['n'].iloc[0]:,})"
    return _table(scores.rename(title_of), "Method", columns, caption)


def _table(scores: pd.DataFrame, first: str, columns: list[str], caption: str) -> Table:
    shown = scores[columns].rename(columns=lambda name: HEADINGS[name][0])
    formats = dict(HEADINGS[name] for name in columns)
    return Table(shown.rename_axis(first).reset_index(), caption, formats)

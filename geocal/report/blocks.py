"""The sentences and tables that the hour's page and the period's have in common."""

from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from geocal.flags import Flag
from geocal.htmlreport import UNKNOWN, Block, Notice, Plot, Section, Table, render_page
from geocal.mapping.methods import METHODS
from geocal.pollutants import POLLUTANTS
from geocal.publish.summary import StoredSummary
from geocal.report.period import ESTIMATES, pooled
from geocal.report.view import NotAvailable
from geocal.settings.webmap import shipped_phrases
from geocal.words import counted

# On screen, further rows are folded away.
MOST_ROWS = 30
# An RMSE of fewer errors than this is itself uncertain by more than a fifth.
FEW_TESTS = 12
TESTS = {"held_out": "Held-out", "in_sample": "In-sample"}
ESTIMATE_NAMES = {
    "held_out.map": "The map",
    "held_out.with_rejected": "The map, with stations that screening left out",
    "held_out.stations_only": "Stations only",
    "held_out.raw_sensors": "Raw sensors",
    "in_sample.spatial": "Spatial model",
    "in_sample.global": "Global model",
    "in_sample.raw_sensors": "Raw sensors",
}
SIMULATED = (
    "Simulated data. These readings were made up by a program, and say nothing about real air "
    "or real instruments."
)
HOW_SCORED = (
    "Held-out scores are the map’s accuracy. The stations are hidden one group at a time, the map "
    "is made again without them, and it is read where they stand. “Stations only” interpolates "
    "the remaining stations, with no sensors. In-sample scores compare a model with the very "
    "stations that it was fitted to. They flatter it, and are here for comparison with the "
    "literature."
)


def page(kind: str, summary: StoredSummary, when: str, sections: list[Section]) -> str:
    place = f" in {summary['region']}" if summary["region"] else ""
    title = f"{POLLUTANTS[summary['pollutant']].label}{place}: {kind}"
    if summary["simulated"]:
        return render_page(f"{title} (simulated)", sections, when, SIMULATED)
    return render_page(title, sections, when)


def method_title(name: str) -> str:
    return next((method.title for method in METHODS if method.name == name), name)


def how_scored(summary: StoredSummary) -> str:
    anchored = (
        " Under the default method the spatial model is the map itself, which is drawn toward the "
        "stations, so its in-sample error is small by construction."
    )
    return HOW_SCORED + (anchored if summary["method"] == "auto" else "")


def local(time: pd.Timestamp | str, summary: Mapping[str, Any]) -> str:
    """A time on the region's clock."""
    return f"{pd.Timestamp(time).tz_convert(summary['timezone']):%Y-%m-%d %H:%M}"


def plot(draw: Callable[[Any], Figure], shown: Any, caption: str) -> Block:
    """A captioned figure, or the sentence that says why there is none."""
    try:
        return Plot(draw(shown), caption)
    except NotAvailable as why:
        return str(why)


def accuracy(hours: pd.DataFrame, unit: str) -> tuple[dict[str, str], Block]:
    """The held-out headline figures of some rows of `PeriodView.hours`, and what they mean."""
    own, alone, raw, every = (
        pooled(hours, f"held_out.{name}").iloc[0]
        for name in ("map", "stations_only", "raw_sensors", "with_rejected")
    )
    if not own["n"]:
        return {}, Notice(
            "The map’s accuracy is unknown: there were too few stations to hide any for a test."
        )
    facts = {
        "Held-out RMSE, the map": f"{own['rmse']:,.2f} {unit}",
        "Held-out RMSE, stations only": f"{alone['rmse']:,.2f} {unit}" if alone["n"] else UNKNOWN,
        "Held-out coverage of the 90% interval": f"{own['coverage']:.0%}",
    }
    tested = "station" if len(hours) == 1 else "station-hour"
    sentence = (
        f"At {counted(int(own['n']), tested)} hidden from it, the map’s root-mean-square error "
        f"(RMSE) was {own['rmse']:,.2f} {unit}."
    )
    more = ""
    if raw["n"]:
        more += f" The sensors gave {raw['rmse']:,.2f} {unit} with no calibration."
    if every["n"] > own["n"]:
        more += (
            f" Counting the {counted(int(every['n'] - own['n']), tested)} that screening left out, "
            f"the map’s RMSE was {every['rmse']:,.2f} {unit}."
        )
    if not alone["rmse"] > 0:
        return facts, sentence + more
    change = own["rmse"] / alone["rmse"] - 1
    rival = "that of a map of the stations alone"
    more += " With so few to test on, these figures are rough." if own["n"] < FEW_TESTS else ""
    if abs(change) < 0.005:
        return facts, f"{sentence} That is the same as {rival}.{more}"
    if change < 0:
        return facts, f"{sentence} That is {-change:.0%} less than {rival}.{more}"
    return facts, Notice(f"{sentence} That is {change:.0%} more than {rival}.{more}")


def grid_table(grids: pd.DataFrame, caption: str) -> Table:
    """Gridded inputs, each with its `name`, `effect`, `unit` and `weight`."""
    rows = grids.filter(["name", "effect", "unit", "weight", "hours"])
    rows = headed(rows.astype({"effect": float, "weight": float}).rename(columns={"name": "grid"}))
    return Table(rows, caption, {"Effect": "z,.3g", "Weight": ".0%", "Hours": ","})


def score_table(hours: pd.DataFrame, unit: str) -> Table:
    """Held-out beside in-sample scores. R² does not pool, so only a single hour has it."""
    rows = []
    for test, estimates in ESTIMATES.items():
        for estimate in (f"{test}.{name}" for name in estimates):
            score = pooled(hours, estimate).iloc[0]
            if estimate.endswith("with_rejected") and not score["n"]:
                continue
            rows.append(
                {
                    "Estimate": f"{TESTS[test]}: {ESTIMATE_NAMES[estimate].lower()}",
                    "n": int(score["n"]),
                    "RMSE": score["rmse"],
                    "MAE": score["mae"],
                    "Bias": score["bias"],
                }
                | ({"R²": hours[f"{estimate}.r2"].iloc[0]} if len(hours) == 1 else {})
            )
    caption = f"Errors at the stations, in {unit}. Bias is estimated less observed."
    return Table(pd.DataFrame(rows), caption, {"n": ","})


def flag_table(counts: Mapping[str, Any]) -> Table:
    """Readings by flag, explained in the public map's own words."""
    words = shipped_phrases("en")
    rows = pd.DataFrame({kind.title(): dict(counts[kind]) for kind in ("sensors", "stations")})
    rows = rows.fillna(0).astype(int).sort_values(["Sensors", "Stations"], ascending=False)
    reasons = [
        "Used" if flag == Flag.OK else f"Left out ({flag}): {words[f'flag_{flag}']}"
        for flag in rows.index
    ]
    rows.insert(0, "Outcome", reasons)
    return Table(rows, "Hourly readings", {"Sensors": ",", "Stations": ","})


def headed(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.rename(columns=lambda name: name.replace("_", " ").capitalize())


def long_table(
    rows: pd.DataFrame, caption: str, formats: Mapping[str, str], shown: int = MOST_ROWS
) -> list[Block]:
    """Every row, of which a screen shows only the first until it is asked."""
    rest = Table(rows[shown:], f"The other {len(rows) - shown:,}", formats, folded=True)
    return [Table(rows[:shown], caption, formats), *([rest] if len(rows) > shown else [])]


def attention_blocks(
    listed: pd.DataFrame, summary: StoredSummary, restricted: list[str]
) -> list[Block]:
    """A table with `id`, `problem`, `gain` and `trust`, and what is said of unnamed sensors."""
    found: list[Block] = [] if restricted else ["None is listed."]
    if len(listed):
        problems = ", ".join(
            f"{n:,} {name}" for name, n in listed["problem"].value_counts().items()
        )
        rows = listed.drop(columns="source") if listed["source"].nunique() < 2 else listed
        rows = rows.astype({"gain": float, "trust": float})
        # A sensor that could never be compared with its neighbours still has its starting values.
        rows.loc[(rows["gain"] == 1) & (rows["trust"] == 1), ["gain", "trust"]] = None
        rows = rows.dropna(axis="columns", how="all")
        rows = headed(rows.rename(columns={"id": "sensor"}))
        formats = {"Gain": ".2f", "Trust": ".2f", "Hours listed": ","}
        found = [
            f"{counted(len(listed), 'sensor')} listed: {problems}.",
            *long_table(rows, "", formats),
        ]
        if (listed["problem"] == "silent").any():
            found.append("A silent sensor has stopped sending readings.")
    found += restricted
    if summary["method"] == "paper":
        found.append(
            "The published method does not compare sensors with their neighbours. It finds only "
            "impossible readings and positions, which are taken from the hour’s sensors.csv if "
            "there is one. The default method also finds stuck, drifting and biased sensors."
        )
    elif len(listed):
        found.append(
            "Gain is what a sensor usually reads relative to its neighbours, with extremes capped. "
            "Trust is its weight in the map, from 0 to 1, when its reading is used."
        )
    elif not restricted:
        found.append(
            "A sensor is listed only once a fault has lasted several hours, so a short run lists "
            "none. The flag column of sensors.csv names each one that was left out of an hour."
        )
    if summary["privacy"]["withheld"] and not restricted:
        found.append("Hidden and indoor devices are never named here.")
    return found

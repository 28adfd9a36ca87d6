"""The report on everything in an output folder."""

from pathlib import Path

import pandas as pd

from geocal.htmlreport import Block, Facts, Section, Table
from geocal.publish.folder import Folder, OutputFolder
from geocal.report import blocks
from geocal.report.blocks import MOST_ROWS, local, plot
from geocal.report.period import TABLE_HOURS, PeriodView, load_period
from geocal.report.period_plots import plot_period_accuracy, plot_period_network, step_of
from geocal.storage import write_text
from geocal.words import counted

WORST_HOURS = 5


def write_period_report(folder: Folder) -> Path:
    """Write `reports/period.html` in an output folder, and return its path."""
    period = load_period(folder)
    summary = period.summary
    start, end = (local(time, summary) for time in period.span)
    sections = [
        Section("Summary", _summary(period)),
        Section("Accuracy", _accuracy(period)),
        Section("Instruments", _instruments(period)),
        Section("Gaps", _gaps(period)),
        Section("Sensors that need attention", _attention(period)),
        Section("About these maps", _about(period)),
    ]
    when = f"{start} to {end}, {summary['timezone']}"
    path = OutputFolder(folder).public / "reports" / "period.html"
    write_text(path, blocks.page("period report", summary, when, sections))
    return path


def _summary(period: PeriodView) -> list[Block]:
    facts, verdict = blocks.accuracy(period.hours, period.summary["unit"])
    mapped, missing = len(period.hours), int(period.gaps["hours"].sum())
    facts |= {
        f"Hours mapped, of {mapped + missing:,}": f"{mapped:,}",
        "Usable sensors, median": f"{period.hours['sensors'].median():,.0f}",
        "Usable stations, median": f"{period.hours['stations'].median():,.0f}",
    }
    return [verdict, Facts(facts)]


def _accuracy(period: PeriodView) -> list[Block]:
    hours, summary = period.hours, period.summary
    worst = hours.dropna(subset="held_out.map.rmse").nlargest(WORST_HOURS, "held_out.map.rmse")
    rows = pd.DataFrame(
        {
            "Hour starting": [local(start, summary) for start in worst.index],
            "The map": worst["held_out.map.rmse"],
            "Stations only": worst["held_out.stations_only.rmse"],
            "n": worst["held_out.map.n"],
        }
    )
    caption = f"The hours with the largest held-out RMSE, in {summary['unit']}"
    return [
        blocks.how_scored(summary),
        blocks.score_table(hours, summary["unit"]),
        plot(
            plot_period_accuracy,
            period,
            f"Each point pools the hidden stations of one {step_of(period)}. Dashed lines mark "
            "no gain from the sensors, no bias, and the 90% that the interval should cover. With "
            "few stations, single points scatter widely.",
        ),
        *([Table(rows, caption, {"n": ","})] if len(hours) > WORST_HOURS and len(rows) else []),
    ]


def _instruments(period: PeriodView) -> list[Block]:
    shaded = "" if period.gaps.empty else " Hours without a map are shaded."
    caption = f"Instruments that passed screening, by {step_of(period)}.{shaded}"
    return [plot(plot_period_network, period, caption), blocks.flag_table(period.counts)]


def _gaps(period: PeriodView) -> list[Block]:
    gaps = period.gaps
    if gaps.empty:
        return ["Every hour of the period has a map."]
    shown = gaps.nlargest(MOST_ROWS, "hours", keep="last").sort_index()
    rows = shown.assign(start=[local(start, period.summary) for start in shown["start"]])
    rows = rows.rename(columns=str.title)
    total = (
        f"There is no map for {counted(gaps['hours'].sum(), 'hour')}, in "
        f"{counted(len(gaps), 'gap')}."
    )
    if len(gaps) <= MOST_ROWS:
        return [total, Table(rows, formats={"Hours": ","})]
    reasons = gaps.groupby("reason")["hours"].sum().nlargest(MOST_ROWS).reset_index()
    return [
        total,
        Table(reasons.rename(columns=str.title), "The commonest reasons", {"Hours": ","}),
        Table(rows, f"The {MOST_ROWS} longest gaps", {"Hours": ","}),
    ]


def _attention(period: PeriodView) -> list[Block]:
    listed, summary = period.attention, period.summary
    current = listed["last_listed"] == period.hours.index[-1]
    times = listed["last_listed"].map(lambda time: local(time, summary))
    listed = listed.assign(last_listed=times.mask(current, "Still"))
    order = (
        f"Those still listed in the latest hour ({current.sum():,}) come first, the "
        "longest-standing at the top."
    )
    if summary["method"] == "paper":
        order += f" The list covers the last {TABLE_HOURS} hours."
    return [*blocks.attention_blocks(listed, summary), *([] if listed.empty else [order])]


def _about(period: PeriodView) -> list[Block]:
    fits = period.hours.value_counts(["method", "model"]).rename("hours").reset_index()
    fits["method"] = fits["method"].map(blocks.method_title)
    return [
        Table(fits.rename(columns=str.title), "How the hours were mapped", {"Hours": ","}),
        "The maps are estimates, and not regulatory measurements.",
        *(f"Data: {credit}" for credit in period.credits),
    ]

"""The report on a period: first the air, then how far the maps can be trusted."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import pandas as pd

from geocal.aggregate.air import Air, summarise_air
from geocal.aggregate.instruments import naming_sensors
from geocal.aggregate.maps import HourlyMaps
from geocal.errors import InputError
from geocal.htmlreport import Block, Facts, Notice, Section, Table
from geocal.publish.folder import Folder, OutputFolder
from geocal.publish.names import hour_files
from geocal.report import blocks, network
from geocal.report.air_sections import air_sections
from geocal.report.blocks import MOST_ROWS, local, plot
from geocal.report.period import TABLE_HOURS, PeriodView, load_period
from geocal.report.period_plots import plot_period_accuracy, plot_period_network, step_of
from geocal.storage import write_text
from geocal.words import counted

WORST_HOURS = 5
# The sensors did harm if the map's RMSE exceeds that of the stations alone by this share, and by
# this much. [µg/m³]
HARM_SHARE, HARM_LEAST = 0.2, 1
CAVEATS = {
    "no_sensors": "had no usable sensor, so only the stations were mapped",
    "no_stations": "had no usable station to calibrate against",
    "stations_doubted": "had stations whose readings were in doubt",
    "conflict": "had sensors and stations that contradicted each other",
    "no_background": "lacked the background field",
}
NO_AIR = (
    "The air cannot be described, since these hours have no rasters or are not all on one grid. "
    "Map them again with their rasters, or choose a shorter period."
)


def write_period_report(
    folder: Folder,
    start: str | datetime | None = None,
    end: str | datetime | None = None,
    *,
    timezone: str | None = None,
    limits: str | float | None = None,
    districts: Any = None,
    name_column: str | None = None,
    layer: str | None = None,
    population: str | Path | None = None,
    population_unit: str | None = None,
    track: Callable[[Sequence[Any], str], Iterable[Any]] = lambda steps, _: steps,
) -> Path:
    """Write `reports/period.html` in an output folder, and return its path.

    The keywords are the flags of `geocal report`, and `track` is as in `HourlyMaps`.
    """
    folder = OutputFolder(folder)
    asked: dict[str, Any] = {"limits": limits, "districts": districts, "layer": layer}
    asked |= {"name_column": name_column, "population": population}
    asked |= {"population_unit": population_unit}
    with naming_sensors(folder):
        period = load_period(folder, start, end, timezone)
        try:
            maps = _maps(folder, period, track)
        except InputError:
            if any(value is not None for value in asked.values()):
                raise
            maps = None
        page = _page(folder, period, summarise_air(maps, **asked) if maps else None)
    write_text(path := folder.public / "reports" / "period.html", page)
    return path


def _maps(folder: OutputFolder, period: PeriodView, track: Callable) -> HourlyMaps:
    name = period.summary["pollutant"]
    drawn = [
        hour
        for hour in period.hours.index
        if (folder.hour(hour) / hour_files(name, hour)["estimate"]).exists()
    ]
    if not drawn:
        raise InputError("These hours have no rasters. Map them with raster among `products`.")
    return HourlyMaps(folder, *period.span, period.summary["timezone"], track, drawn)


def _page(folder: OutputFolder, period: PeriodView, air: Air | None) -> str:
    summary = period.summary
    sections = [
        *(air_sections(air) if air else [Section("The air", [Notice(NO_AIR)])]),
        Section("Accuracy", [*_summary(period), *_accuracy(period), *_by_station(air)]),
        Section("When the sensors did harm", _harm(period)),
        Section("The network", _instruments(period)),
        Section("Gaps", _gaps(period)),
        Section("Sensors that need attention", _attention(folder, period)),
        Section("About these maps", _about(period)),
        Section("Every instrument", network.instrument_blocks(folder, period)),
    ]
    start, end = (local(time, summary) for time in period.span)
    return blocks.page(
        "period report", summary, f"{start} to {end}, {summary['timezone']}", sections
    )


def _summary(period: PeriodView) -> list[Block]:
    facts, verdict = blocks.accuracy(period.hours, period.summary["unit"])
    mapped, missing = len(period.hours), int(period.gaps["hours"].sum())
    facts |= {
        f"Hours mapped, of {mapped + missing:,}": f"{mapped:,}",
        "Usable sensors, median": f"{period.hours['sensors'].median():,.0f}",
        "Usable stations, median": f"{period.hours['stations'].median():,.0f}",
    }
    caveats = [
        Notice(
            f"{hours:,} of the {counted(mapped, 'map')} {CAVEATS.get(word, f'noted {word}')}. "
            "Such hours count toward the means."
        )
        for word, hours in period.caveats.most_common()
    ]
    return [verdict, Facts(facts), *caveats]


def _accuracy(period: PeriodView) -> list[Block]:
    hours, summary = period.hours, period.summary
    worst = hours.dropna(subset="held_out.map.rmse").nlargest(WORST_HOURS, "held_out.map.rmse")
    rows = _hour_scores(worst, period)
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


def _by_station(air: Air | None) -> list[Block]:
    if air is None or (means := air.intervals.stations).empty:
        return []
    rows = pd.DataFrame({"Station": means["id"], "Hours": means["hours"]})
    rows["Observed"], rows["Held-out map"] = means["observed"], means["estimate"]
    rows["Error"] = means["estimate"] - means["observed"]
    formats = {"Hours": ",", "Observed": "z,.1f", "Held-out map": ",.1f", "Error": "+z,.1f"}
    caption = f"Each station’s mean, and the map’s there without it, in {air.maps.pollutant.unit}"
    return blocks.long_table(rows.sort_values("Error", key=abs, ascending=False), caption, formats)


def _harm(period: PeriodView) -> list[Block]:
    hours, unit = period.hours[period.hours["sensors"] > 0], period.summary["unit"]
    own, alone = (hours[f"held_out.{name}.rmse"] for name in ("map", "stations_only"))
    if not (tested := (own - alone).count()):
        return ["No hour has a held-out score to set beside that of the stations alone."]
    harmed = hours[own - alone > (HARM_SHARE * alone).clip(lower=HARM_LEAST)]
    helped = (alone - own > (HARM_SHARE * own).clip(lower=HARM_LEAST)).sum()
    text = (
        f"In {len(harmed):,} of {counted(tested, 'tested hour')}, the map’s held-out RMSE exceeded "
        f"that of the stations alone by more than {HARM_SHARE:.0%} and {HARM_LEAST} {unit}. In "
        f"{helped:,} it was the other way round. With few stations, a single hour can be chance."
    )
    worst = harmed.loc[(own - alone)[harmed.index].sort_values(ascending=False).index]
    caption = f"Those hours, the most harmed first: held-out RMSE in {unit}"
    table = blocks.long_table(_hour_scores(worst, period), caption, {"n": ","}, 2 * WORST_HOURS)
    return [text, *(table if len(harmed) else [])]


def _hour_scores(hours: pd.DataFrame, period: PeriodView) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "Hour starting": [local(start, period.summary) for start in hours.index],
            "The map": hours["held_out.map.rmse"],
            "Stations only": hours["held_out.stations_only.rmse"],
            "n": hours["held_out.map.n"],
        }
    )


def _instruments(period: PeriodView) -> list[Block]:
    shaded = "" if period.gaps.empty else " Hours without a map are shaded."
    caption = f"Instruments that passed screening, by {step_of(period)}.{shaded}"
    return [plot(plot_period_network, period, caption), blocks.flag_table(period.counts)]


def _gaps(period: PeriodView) -> list[Block]:
    gaps = period.gaps
    if gaps.empty:
        return ["Every hour of the period has a map."]
    longest = gaps.sort_values(["hours", "start"], ascending=False)
    shown = gaps if len(gaps) <= MOST_ROWS else longest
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
        *blocks.long_table(rows, "The gaps, longest first", {"Hours": ","}),
    ]


def _attention(folder: OutputFolder, period: PeriodView) -> list[Block]:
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
    found = blocks.attention_blocks(listed, summary, network.restricted_in_period(folder, period))
    return [*found, *([] if listed.empty else [order])]


def _about(period: PeriodView) -> list[Block]:
    fits = period.hours.value_counts(["method", "model"]).rename("hours").reset_index()
    fits["method"] = fits["method"].map(blocks.method_title)
    medians = "What the gridded inputs did: medians over the hours that had them"
    return [
        Table(fits.rename(columns=str.title), "How the hours were mapped", {"Hours": ","}),
        *([blocks.grid_table(period.grids, medians)] if len(period.grids) else []),
        "The maps are estimates, and not regulatory measurements.",
        *(f"Data: {credit}" for credit in period.credits),
    ]

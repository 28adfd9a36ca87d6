"""The pictures of a validation. None shows where a sensor is."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from geocal.aggregate.cartography import INK, draw_outlines, draw_scale_bar
from geocal.htmlreport import literal
from geocal.mapping.intervals import COVERAGE
from geocal.report import drawing
from geocal.validation.methods import RAW, STATIONS_ALONE, title_of
from geocal.validation.result import Validation
from geocal.validation.scoring import daily_means

# More stations than this are not named on a map, and more points are drawn as a density.
MOST_LABELS, MOST_DOTS = 12, 1500
LONGEST_LABEL = 16


def plot_ratios(found: Validation) -> Figure:
    """The map's error over each rival's, with its confidence interval."""
    periods = {"Hourly": found.overall("hour"), "Daily": found.overall("day")}
    periods = {name: table.drop(found.method) for name, table in periods.items() if len(table)}
    figure, panels = _panels(found, [f"{name} error of the map" for name in periods], 2.4)
    ends = pd.concat(periods.values())[["ratio", "ratio_low", "ratio_high"]].to_numpy() - 1
    right = max(min(np.nanmax(ends), 1), ends[:, 0].max(), 0) + 0.08
    for axes, table in zip(panels, periods.values(), strict=True):
        places = np.arange(len(table))
        axes.axvline(0, color=INK, lw=1)
        axes.hlines(places, table.ratio_low - 1, table.ratio_high - 1, color=drawing.HELD_OUT)
        axes.plot(table.ratio - 1, places, "o", color=drawing.HELD_OUT)
        axes.set_yticks(places, [title_of(name).replace(" of ", " of\n") for name in table.index])
        axes.set(xlim=(min(np.nanmin(ends), 0) - 0.08, right), ylim=(len(table) - 0.5, -0.5))
        axes.set_xlabel("Less or more than each rival’s")
        axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]))
        axes.xaxis.set_major_formatter(lambda value, _: f"{value:+z.0%}" if value else "same")
    return figure


def plot_agreement(found: Validation) -> Figure:
    """The map against the hidden stations, for hours and for days."""
    tables = {"Hourly means": found.tested, "Daily means": daily_means(found.tested)}
    tables = {title: table for title, table in tables.items() if len(table)}
    figure, panels = _panels(found, list(tables), 3.5)
    unit = found.pollutant.unit
    for axes, table in zip(panels, tables.values(), strict=True):
        x, y = table["observed"].to_numpy(), table["estimate"].to_numpy()
        span = min(x.min(), 0), 1.04 * max(x.max(), y.max(), 1)
        if len(table) > MOST_DOTS:
            shades: dict[str, Any] = {"cmap": "Blues", "norm": LogNorm(0.25), "linewidths": 0.1}
            axes.hexbin(x, y, gridsize=60, mincnt=1, extent=(*span, *span), **shades)
        else:
            axes.scatter(x, y, 12, drawing.HELD_OUT, alpha=0.55, linewidths=0)
        axes.axline((0, 0), slope=1, color=INK, lw=0.8)
        axes.set(xlim=span, ylim=span, xlabel=f"Hidden station ({unit})", ylabel=f"Map ({unit})")
    return figure


def plot_stations(found: Validation) -> Figure:
    """Maps of each station's error, bias and coverage."""
    scores, unit = found.by("station"), found.pollutant.unit
    stations = found.stations.set_index("label").loc[scores.index]
    area = found.grid.area
    outline = area.outline(area.metric_crs)
    west, south, east, north = outline.bounds
    height = float(np.clip(1.4 + 2.9 * (north - south) / (east - west), 2.8, 5.2))
    figure, panels = _panels(found, ["Error", "Bias", "Interval’s coverage"], height)
    widest = max(scores["bias"].abs().max(), 1)
    layers = (
        (scores["rmse"], "YlOrRd", Normalize(0, max(scores["rmse"].max(), 1)), f"RMSE ({unit})"),
        (scores["bias"], "RdBu_r", Normalize(-widest, widest), f"Map minus station ({unit})"),
        (100 * scores["coverage"], "YlOrRd_r", Normalize(50, 100 * COVERAGE), "Readings held (%)"),
    )
    margin = max(east - west, north - south) / 25
    size = float(np.clip(2500 / len(stations), 16, 110))
    for axes, (values, colours, norm, label) in zip(panels, layers, strict=True):
        draw_outlines(axes, outline.simplify(margin / 40))
        # With room below for the scale bar.
        axes.update_datalim([(west, south - 2.5 * margin), (east, north)])
        style: dict[str, Any] = {
            "cmap": colours,
            "norm": norm,
            "edgecolors": INK,
            "linewidths": 0.5,
        }
        dots = axes.scatter(stations["x"], stations["y"], size, values, zorder=3, **style)
        extend = "both" if colours == "YlOrRd_r" else "neither"
        bar = axes.figure.colorbar(dots, location="bottom", aspect=28, extend=extend, label=label)
        bar.ax.tick_params(labelsize=9)
        axes.set_aspect("equal", adjustable="datalim")
        axes.set_axis_off()
        draw_scale_bar(axes, area.metric_crs)
        if len(stations) <= MOST_LABELS:
            _name(axes, stations)
    return figure


def plot_distances(found: Validation) -> Figure:
    """Error by the distance to the nearest station shown, and to the nearest sensor."""
    kinds = ["station", "sensor"] if RAW in found.mapped else ["station"]
    figure, panels = _panels(found, [f"By distance to a {kind}" for kind in kinds], 3.2)
    for axes, kind in zip(panels, kinds, strict=True):
        for name, style in _lines(found).items():
            if len(bands := found.by(f"{kind}_distance", name)):
                labels = list(map(_short_band, bands.index))
                axes.plot(labels, bands["rmse"].to_numpy(), label=title_of(name), **style)
        axes.set(xlabel="km", ylabel=f"RMSE ({found.pollutant.unit})")
        axes.margins(x=0.08)
        axes.tick_params("x", labelsize=8)
        axes.set_ylim(0, 1.4 * axes.get_ylim()[1])
        axes.legend(fontsize=8, frameon=False, loc="upper left")
    return figure


def plot_days(found: Validation) -> Figure:
    """Each day's hourly error, and the interval's coverage."""
    figure, (error, held) = _panels(found, ["Error on each day", "Coverage on each day"], 3.2)
    for name, style in _lines(found).items():
        if len(days := found.by("day", name)):
            days = days.set_axis(pd.to_datetime(days.index))
            # Days with no score stay in, empty, so that the lines break there.
            days = days.asfreq("D")
            style = style | {"ms": 2.5, "lw": 1}
            error.plot(days.index, days["rmse"], label=title_of(name), **style)
            if name == found.method:
                held.plot(days.index, days["coverage"], **style)
    error.set(ylabel=f"RMSE ({found.pollutant.unit})", ylim=(0, 1.4 * error.get_ylim()[1]))
    error.legend(fontsize=8, frameon=False, loc="upper left")
    held.axhline(COVERAGE, color=INK, lw=0.8)
    held.set(ylabel="Readings held", ylim=(0, 1.04))
    held.yaxis.set_major_formatter(PercentFormatter(1))
    first, last = found.tested["day"].min(), found.tested["day"].max()
    ticks = pd.date_range(first, last, freq=f"{(last - first).days // 4 + 1}D")
    for axes in error, held:
        axes.set_xticks(ticks, [f"{day.day} {day:%b}\n{day.year}" for day in ticks])
    return figure


def _panels(found: Validation, titles: list[str], height: float) -> tuple[Figure, list[Axes]]:
    return drawing.panels(titles, {"simulated": found.region.simulated}, [height])


def _lines(found: Validation) -> dict[str, dict[str, Any]]:
    """A style for the map, for the better map of the stations alone, and for the raw sensors."""
    errors = found.overall()["rmse"]
    alone = errors[errors.index.isin(STATIONS_ALONE)].drop(found.method, errors="ignore")
    lines: dict[str, dict[str, Any]] = {
        found.method: {"color": drawing.HELD_OUT, "marker": "o", "zorder": 3}
    }
    if len(alone):
        lines[str(alone.idxmin())] = {"color": drawing.PLAIN, "marker": "s", "ls": "--"}
    return lines | {RAW: {"color": drawing.GAP, "marker": "^", "ls": ":"}}


def _short_band(band: str) -> str:
    for words, sign in (" km", ""), (" to ", "–"), ("under ", "<"), ("over ", ">"):
        band = band.replace(words, sign)
    return band


def _name(axes: Axes, stations: pd.DataFrame) -> None:
    for name, x, y in stations[["x", "y"]].itertuples():
        short = name if len(name) <= LONGEST_LABEL else f"{name[: LONGEST_LABEL - 1]}…"
        place: dict[str, Any] = {"xytext": (0, 7), "textcoords": "offset points", "ha": "center"}
        axes.annotate(literal(short), (x, y), fontsize=7.5, color=INK, zorder=4, **place)

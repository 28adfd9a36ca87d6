"""A period's air: its mean map, calendar, course, daily cycle and districts."""

import calendar
import math
from typing import Any

import numpy as np
import pandas as pd
import shapely
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PathCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.path import Path
from matplotlib.patheffects import withStroke

from geocal.aggregate import cartography
from geocal.aggregate.air import Air
from geocal.aggregate.cartography import CONCENTRATIONS, INK, LAND
from geocal.aggregate.places import oriented_rings
from geocal.htmlreport import date_axis
from geocal.report import drawing
from geocal.report.drawing import HALF
from geocal.report.view import HourView, NotAvailable
from geocal.times import HOUR

WIDE = 5.3
FEWEST_SPANNED = 6
MONTHS_ACROSS, MOST_MONTHS = 3, 24
# More names than this would hide a map, or make a chart too tall.
MOST_LABELLED = 30


def plot_mean(air: Air) -> Figure:
    """Each cell's mean, and the days on which it was above the first limit."""
    view, maps = _view(air), air.maps
    counted = [limit for limit in air.limits[:1] if air.days["estimate"].notna().any()]
    titles = ["Mean" if air.complete else "Mean of the mapped hours"]
    titles += [f"Days above {limit.daily:g} {maps.pollutant.unit}" for limit in counted]
    figure, panels = drawing.panels(titles, maps.summary, [drawing.map_height(view, HALF)], HALF)
    colours = cartography.mean_colours(air.mean[0])
    drawing.draw_surface(panels[0], view, view.rasters["estimate"], colours, view.quantity)
    for axes, limit in zip(panels[1:], counted, strict=True):
        days = air.days_above[limit][0]
        # With this many days to span, the key's ticks are whole numbers.
        top = max(np.nanmax(days), FEWEST_SPANNED)
        colours = ScalarMappable(
            Normalize(min(np.nanmin(days), top - FEWEST_SPANNED), top), "YlGnBu"
        )
        drawing.draw_surface(axes, view, maps.surface(days), colours, "Days")
    for axes in panels if air.outlines is not None else []:
        cartography.draw_outlines(axes, air.outlines)
    return figure


def plot_calendar(air: Air) -> Figure:
    """Each day's mean over the region. Days above the first limit are framed."""
    days = air.days["estimate"].dropna()
    if len(days) < 2:
        raise NotAvailable("A calendar needs at least two complete days.")
    months = sorted({day.replace(day=1) for day in days.index})[-MOST_MONTHS:]
    heights = [2.7] * math.ceil(len(months) / MONTHS_ACROSS)
    figure, panels = drawing.panels([f"{m:%B %Y}" for m in months], air.maps.summary, heights)
    norm = Normalize(0, max(days.max(), cartography.LOWEST_TOP))
    level = air.limits[0].daily if air.limits else np.inf
    for axes, first in zip(panels, months, strict=True):
        for place in range(calendar.monthrange(first.year, first.month)[1]):
            week, weekday = divmod(first.weekday() + place, 7)
            value = days.get(first.replace(day=place + 1), np.nan)
            known = not np.isnan(value)
            ink = "white" if known and norm(value) > 0.45 else INK
            box = Rectangle((weekday - 0.44, week - 0.43), 0.88, 0.86, lw=1.8 * (value > level))
            box.set(facecolor=CONCENTRATIONS(norm(value)) if known else LAND, edgecolor="black")
            axes.add_patch(box).set_in_layout(False)
            style: dict[str, Any] = {"color": ink, "in_layout": False}
            axes.text(weekday - 0.37, week - 0.34, str(place + 1), size=5.5, va="top", **style)
            if known:
                axes.text(weekday, week + 0.3, f"{value:.0f}", size=9.5, ha="center", **style)
        axes.set(xlim=(-0.5, 6.5), ylim=(5.5, -0.5), yticks=[], frame_on=False)
        axes.set_xticks(range(7), ["Mo", "Tu", "We", "Th", "Fr", "Sa", "Su"])
        axes.tick_params(length=0, labeltop=True, labelbottom=False)
        axes.grid(False)
    return figure


def plot_course(air: Air) -> Figure:
    """The region's mean through the period and, given two days, through the day."""
    maps, summary = air.maps, air.maps.summary
    hours = air.hours.tz_convert(maps.timezone).tz_localize(None)
    cyclic = len(hours) >= 48
    titles = ["Through the period", "Through the day"][: 1 + cyclic]
    figure, panels = drawing.panels(titles, summary, [3.0], WIDE)
    course = panels[0]
    # Lines break at hours, and days, that have no value.
    hourly = hours.resample("h", origin="start").mean()
    thin: dict[str, Any] = {"lw": 0.7, "marker": "." if len(hours) < 48 else ""}
    course.plot(hourly.index + HOUR / 2, hourly, color=drawing.PLAIN, label="Hour", **thin)
    if air.days["estimate"].notna().any():
        days = air.days.set_axis(pd.to_datetime(air.days.index)).asfreq("D")
        edges = course.convert_xunits(days.index.union(days.index.shift(1)).to_numpy())
        colour = drawing.HELD_OUT
        course.stairs(days["high"], edges, baseline=days["low"], fill=True, color=colour, alpha=0.2)
        course.stairs(days["estimate"], edges, baseline=None, color=colour, label="Day", zorder=3)
    for limit in air.limits[:1]:
        course.axhline(limit.daily, color=drawing.IN_SAMPLE, lw=1, ls="--", label="Daily limit")
    course.legend(ncols=3, loc="upper left", frameon=False, borderpad=0)
    ends = (maps.local(time).tz_localize(None) for time in (maps.period.start, maps.period.end))
    course.set_xlim(*ends)
    date_axis(course)
    if cyclic:
        _draw_cycle(panels[1], hours)
    for axes in panels:
        axes.set(ylabel=_view(air).quantity, ylim=(0, 1.15 * axes.get_ylim()[1]))
    return figure


def plot_districts(air: Air) -> Figure:
    """A choropleth of the districts' means, and the highest of them with their intervals."""
    if air.districts is None or air.outlines is None:
        raise NotAvailable("This needs `districts`.")
    view, ranked = _view(air), ranked_districts(air)
    top = ranked[:MOST_LABELLED]
    titles = [
        "Mean by district",
        "With 90% intervals" if len(top) == len(ranked) else "The highest",
    ]
    height = max(drawing.map_height(view, HALF), 0.9 + 0.17 * len(top))
    figure, (chart, bars) = drawing.panels(titles, view.summary, [height], HALF)
    colours = cartography.mean_colours(ranked["estimate"].to_numpy())
    halo = [withStroke(linewidth=2, foreground="white")]
    shapes = shapely.simplify(air.outlines[ranked.index], air.maps.transform.a / 20)
    fills = colours.to_rgba(ranked["estimate"].to_numpy())
    areas = PathCollection([*map(_path, shapes)], facecolors=fills, edgecolors="white", lw=0.5)
    chart.add_collection(areas, autolim=False).set_in_layout(False)
    middles = shapely.get_coordinates(shapely.point_on_surface(shapes[: len(top)]))
    for rank, (x, y) in zip(top["rank"], middles, strict=True):
        chart.text(x, y, rank, size=7.5, ha="center", va="center", path_effects=halo)
    drawing.finish_map(chart, view, ranked["estimate"].to_numpy(), colours, view.quantity)
    places = np.arange(len(top))
    bars.hlines(places, top["low"], top["high"], color=drawing.HELD_OUT, alpha=0.4, lw=3)
    bars.plot(top["estimate"], places, "o", color=drawing.HELD_OUT, ms=4)
    names = top["district"].fillna("").str.replace(r"(?s)^(.{21}).{2,}", r"\1…", regex=True)
    bars.set_yticks(places, top["rank"].astype(str) + ". " + names, parse_math=False, size=8)
    bars.set(xlabel=view.quantity, xlim=0, ylim=(len(top) - 0.4, -0.6))
    return figure


def ranked_districts(air: Air) -> pd.DataFrame:
    """The districts that have a mean, highest first, with their `rank`."""
    assert air.districts is not None
    ranked = air.districts.dropna(subset="estimate")
    ranked = ranked.sort_values("estimate", ascending=False, kind="stable")
    if ranked.empty:
        raise NotAvailable("No district has enough mapped hours, or people, for a mean.")
    return ranked.assign(rank=np.arange(1, len(ranked) + 1))


def _path(shape: shapely.Geometry) -> Path:
    rings = map(shapely.get_coordinates, oriented_rings(shape))
    return Path.make_compound_path(*(Path(ring, closed=True) for ring in rings))


def _draw_cycle(axes: Axes, hours: pd.Series) -> None:
    by_clock = hours.groupby(hours.index.hour)
    mean, lower, upper = (
        values.reindex(range(24))
        for values in (by_clock.mean(), by_clock.quantile(0.25), by_clock.quantile(0.75))
    )
    middles = np.arange(24) + 0.5
    axes.fill_between(middles, lower, upper, color=LAND, label="Middle half of the days")
    axes.plot(middles, mean, "o-", color=INK, lw=1.3, ms=3, label="Mean")
    axes.set_xticks(range(0, 25, 6), [f"{hour:02}:00" for hour in range(0, 25, 6)])
    axes.legend(ncols=2, loc="upper left", frameon=False, borderpad=0)


def _view(air: Air) -> HourView:
    return HourView(air.maps.summary, {"estimate": air.maps.surface(air.mean[0])}, None)

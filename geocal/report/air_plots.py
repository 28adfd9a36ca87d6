"""A period's air: its mean map, hotspots, calendar, course, daily cycle and districts."""

import calendar
import math

import numpy as np
import pandas as pd
import shapely
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from geocal.period.air import BOUNDS, PeriodAir
from geocal.period.hotspots import Hotspots
from geocal.publish.summary import scale_of
from geocal.report import cartography, drawing
from geocal.report.cartography import Layer, MapFrame
from geocal.report.drawing import HALF, HELD_OUT, INK, LAND, NotAvailable, date_axis
from geocal.report.templating import MOST_ROWS
from geocal.times import HOUR

# With this many days to span, the key's ticks are whole numbers.
FEWEST_SPANNED = 6
MONTHS_ACROSS, MOST_MONTHS = 3, 24
# Fewer hours than this show no daily cycle.
FEWEST_FOR_CYCLE = 48


def plot_mean(air: PeriodAir) -> Figure:
    """Each cell's mean on the health scale, and the days on which it was above the first limit.

    Parameters
    ----------
    air : PeriodAir
        From `geocal.aggregate.summarise_air`.

    Returns
    -------
    matplotlib.figure.Figure
        With a subfigure for each panel.

    Examples
    --------
    >>> from geocal import aggregate, report
    >>> air = aggregate.summarise_air(aggregate.HourlyMaps("maps"))
    >>> figure = report.plot_mean(air)
    """
    title = "Mean" if air.complete else "Mean of the mapped hours"
    layers = {title: Layer(air.mean[0], _quantity(air), _health_colours(air))}
    if air.limit:
        days = air.days_above[air.limit][0]
        top = max(np.nanmax(days), FEWEST_SPANNED)
        blues = cartography.colours_between(min(np.nanmin(days), top - FEWEST_SPANNED), top, "GnBu")
        layers[f"Days above {air.limit.daily:g} µg/m³"] = Layer(days, "Days", blues)
    return _frame(air).plot(layers, air.maps.summary)[0]


def plot_hotspots(air: PeriodAir, hotspots: Hotspots) -> Figure:
    """The mean in colours that stretch to it, with a numbered circle around each hotspot.

    Parameters
    ----------
    air : PeriodAir
        From `geocal.aggregate.summarise_air`.
    hotspots : Hotspots
        From `geocal.aggregate.find_hotspots`, on the same maps.

    Returns
    -------
    matplotlib.figure.Figure
        With a subfigure for each panel.

    Examples
    --------
    >>> from geocal import aggregate, report
    >>> air = aggregate.summarise_air(aggregate.HourlyMaps("maps"))
    >>> figure = report.plot_hotspots(air, aggregate.find_hotspots(air.maps))
    """
    title = "Mean, with the hotspots" if len(hotspots.table) else "Mean, in closer contrast"
    mean = Layer(air.mean[0], _quantity(air), cartography.stretched_colours(air.mean[0]))
    figure, [axes] = _frame(air).plot({title: mean}, air.maps.summary)
    circles = hotspots.circles["geometry"].to_numpy()
    middles = shapely.get_coordinates(shapely.centroid(circles))
    cartography.draw_labels(
        axes, hotspots.table["rank"], middles, above=True, weight="bold", size=9
    )
    cartography.draw_shapes(axes, circles, width=1.2)
    return figure


def plot_calendar(air: PeriodAir) -> Figure:
    """Each day's mean over the region. Days above the first limit are framed.

    Parameters
    ----------
    air : PeriodAir
        From `geocal.aggregate.summarise_air`.

    Returns
    -------
    matplotlib.figure.Figure
        With a subfigure for each panel.

    Raises
    ------
    NotAvailable
        If fewer than two days are complete.

    Examples
    --------
    >>> from geocal import aggregate, report
    >>> air = aggregate.summarise_air(aggregate.HourlyMaps("maps"))
    >>> figure = report.plot_calendar(air)
    """
    days = air.days["estimate"].dropna()
    if len(days) < 2:
        raise NotAvailable("A calendar needs at least two complete days.")
    months = sorted({day.replace(day=1) for day in days.index})[-MOST_MONTHS:]
    heights = [2.7] * math.ceil(len(months) / MONTHS_ACROSS)
    figure, panels = drawing.panels([f"{m:%B %Y}" for m in months], air.maps.summary, heights)
    colours = _health_colours(air)
    level = air.limit.daily if air.limit else np.inf
    for axes, first in zip(panels, months, strict=True):
        for place in range(calendar.monthrange(first.year, first.month)[1]):
            week, weekday = divmod(first.weekday() + place, 7)
            value = days.get(first.replace(day=place + 1))
            fill = LAND if value is None else colours.to_rgba(value)
            ink = "white" if value and np.dot(fill, [0.3, 0.59, 0.11, 0]) < 0.45 else INK
            framed = value is not None and value > level
            corner = weekday - 0.44, week - 0.43
            axes.add_patch(Rectangle(corner, 0.88, 0.86, fc=fill, ec="black", lw=1.8 * framed))
            axes.text(weekday - 0.37, week - 0.34, str(place + 1), size=5.5, va="top", color=ink)
            if value is not None:
                axes.text(weekday, week + 0.3, f"{value:.0f}", size=9.5, ha="center", color=ink)
        axes.set(xlim=(-0.5, 6.5), ylim=(5.5, -0.5), yticks=[], frame_on=False)
        axes.set_xticks(range(7), ["Mo", "Tu", "We", "Th", "Fr", "Sa", "Su"])
        axes.tick_params(length=0, labeltop=True, labelbottom=False, grid_alpha=0)
    return figure


def plot_course(air: PeriodAir) -> Figure:
    """The region's mean through the period and, given two days, through the day.

    Parameters
    ----------
    air : PeriodAir
        From `geocal.aggregate.summarise_air`.

    Returns
    -------
    matplotlib.figure.Figure
        With a subfigure for each panel.

    Examples
    --------
    >>> from geocal import aggregate, report
    >>> air = aggregate.summarise_air(aggregate.HourlyMaps("maps"))
    >>> figure = report.plot_course(air)
    """
    hours = air.hours.tz_convert(air.maps.timezone).tz_localize(None)
    titles = ["Through the period", "Through the day"][: 1 + (len(hours) >= FEWEST_FOR_CYCLE)]
    figure, panels = drawing.panels(titles, air.maps.summary, width=HALF)
    course = panels[0]
    # Lines break at hours, and days, that have no value.
    hourly = hours.resample("h", origin="start").mean().shift(freq=HOUR / 2)
    marker = "." if len(hours) < FEWEST_FOR_CYCLE else ""
    course.plot(hourly, color=drawing.PLAIN, label="Hour", lw=0.7, marker=marker)
    if air.days["estimate"].count():
        days = air.days.set_axis(pd.to_datetime(air.days.index)).asfreq("D")
        edges = course.convert_xunits(days.index.union(days.index.shift(1)).to_numpy())
        course.stairs(days["high"], edges, baseline=days["low"], fill=True, fc=HELD_OUT, alpha=0.2)
        course.stairs(days["estimate"], edges, baseline=None, color=HELD_OUT, label="Day", zorder=3)
    if air.limit:
        course.axhline(air.limit.daily, color=drawing.IN_SAMPLE, lw=1, ls="--", label="Daily limit")
    date_axis(course)
    for cycle in panels[1:]:
        by_clock = hours.groupby(hours.index.hour + 0.5).describe().reindex(np.arange(24) + 0.5)
        quartiles = by_clock["25%"], by_clock["75%"]
        cycle.fill_between(by_clock.index, *quartiles, color=LAND, label="Middle half of the days")
        cycle.plot(by_clock["mean"], "o-", color=INK, lw=1.3, ms=3, label="Mean")
        cycle.set_xticks(range(0, 25, 6), ["00:00", "06:00", "12:00", "18:00", "24:00"])
    for axes in panels:
        axes.set(ylabel=_quantity(air), ylim=(0, 1.15 * axes.get_ylim()[1]))
        drawing.add_legend(axes)
    return figure


def plot_districts(air: PeriodAir) -> Figure:
    """A choropleth of the districts' means, and the highest of them with their intervals.

    Parameters
    ----------
    air : PeriodAir
        From `geocal.aggregate.summarise_air`.

    Returns
    -------
    matplotlib.figure.Figure
        With a subfigure for each panel.

    Raises
    ------
    NotAvailable
        If there are no districts, or none has a mean.

    Examples
    --------
    >>> from geocal import aggregate, report
    >>> air = aggregate.summarise_air(aggregate.HourlyMaps("maps"), districts="districts.gpkg")
    >>> figure = report.plot_districts(air)
    """
    if air.districts is None or air.layout.outlines is None:
        raise NotAvailable("This needs `districts`.")
    ranked = air.districts.dropna(subset="rank").sort_values("rank")
    if ranked.empty:
        raise NotAvailable("No district has enough mapped hours, or people, for a mean.")
    top = ranked[:MOST_ROWS]
    frame = _frame(air)
    height = max(frame.height(), 0.9 + 0.17 * len(top))
    titles = ["Mean by district", "The highest, with 90% intervals"]
    figure, (chart, bars) = drawing.panels(titles, air.maps.summary, [height], HALF)
    colours = cartography.stretched_colours(ranked["estimate"])
    shapes = air.layout.outlines[ranked.index]
    cartography.draw_shapes(chart, shapes, colours.to_rgba(ranked["estimate"].to_numpy()), 0)
    ranks = top["rank"].astype(int).astype(str)
    shown = shapely.intersection(shapes[:MOST_ROWS], shapely.box(*frame.bounds))
    middles = shapely.get_coordinates(shapely.point_on_surface(shown))
    cartography.draw_labels(chart, ranks, middles, weight="bold")
    frame.finish(chart, ranked["estimate"], colours, _quantity(air))
    names = ranks + ". " + top["district"].fillna("")
    drawing.draw_ranges(bars, top[BOUNDS].set_axis(names), _quantity(air))
    bars.set_xlim(0)
    return figure


def _frame(air: PeriodAir) -> MapFrame:
    maps = air.maps
    return MapFrame(
        maps.crs, maps.summary["bounds"], maps.surface(air.mean[0]), air.layout.outlines
    )


def _quantity(air: PeriodAir) -> str:
    return f"{air.maps.pollutant.label} (µg/m³)"


def _health_colours(air: PeriodAir) -> cartography.HealthColours:
    return cartography.HealthColours(scale_of(air.maps.summary))

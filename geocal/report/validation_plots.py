"""The pictures of a validation, from its tables. None shows where a sensor is."""

import pandas as pd
from matplotlib.figure import Figure

from geocal.mapping.intervals import COVERAGE
from geocal.neighbours import positions
from geocal.report import drawing
from geocal.report.cartography import Layer, MapFrame, colours_between, draw_labels
from geocal.report.drawing import HALF, THIRD, panels

# More stations than this are not named on a map.
MOST_NAMED = 12


def plot_ratios(tables: dict[str, pd.DataFrame], about: dict[str, bool]) -> Figure:
    """A panel for each table of `ratio`, `ratio_low` and `ratio_high`: the map's, then rivals'."""
    rivals = {title: table[1:] for title, table in tables.items() if len(table)}
    figure, made = panels([*rivals], about, [2.4], HALF)
    for axes, table in zip(made, rivals.values(), strict=True):
        change = 100 * (table[["ratio", "ratio_low", "ratio_high"]] - 1)
        drawing.draw_ranges(axes, change, "Less or more error (%)")
        axes.axvline(0, color=drawing.INK, lw=1)
        # A few stations can give a bar that would crush the rest.
        axes.set_xlim(right=min(axes.get_xlim()[1], max(100, 1.1 * change["ratio"].max())))
    return figure


def plot_agreement(tables: dict[str, pd.DataFrame], about: dict[str, bool]) -> Figure:
    """A panel for each table of `observed` and `estimate`."""
    tables = {title: table for title, table in tables.items() if len(table)}
    figure, made = panels([*tables], about, [THIRD])
    for axes, table in zip(made, tables.values(), strict=True):
        drawing.draw_agreement(axes, table["observed"], table["estimate"])
    return figure


def plot_days(days: pd.DataFrame, about: dict[str, bool]) -> Figure:
    """By date, each method's column of `rmse`, and the first one's `coverage`."""
    figure, (left, right) = panels(["Error on each day", "Coverage on each day"], about, width=HALF)
    drawing.draw_series(left, days["rmse"].dropna(axis="columns", how="all"), "RMSE (µg/m³)")
    drawing.draw_series(right, days["coverage"].iloc[:, :1], "Share inside the interval", COVERAGE)
    return figure


def plot_stations(stations: pd.DataFrame, frame: MapFrame, about: dict[str, bool]) -> Figure:
    """Maps of the `rmse`, `bias` and `coverage` at `x` and `y`. The first rows are named first."""
    worst = max(stations["rmse"].max(), 1)
    widest = max(stations["bias"].abs().max(), 1)
    layers = {
        "Error": Layer(stations["rmse"], "RMSE (µg/m³)", colours_between(0, worst, "YlOrRd")),
        "Bias": Layer(
            stations["bias"], "Map − station (µg/m³)", colours_between(-widest, widest, "RdBu_r")
        ),
        "Interval’s coverage": Layer(
            stations["coverage"], "Share inside", colours_between(0.5, COVERAGE, "YlOrRd_r")
        ),
    }
    figure, made = frame.plot(layers, about, stations)
    if len(stations) <= MOST_NAMED:
        for axes in made:
            draw_labels(axes, stations["group"], positions(stations), above=True)
    return figure

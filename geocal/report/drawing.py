"""Panels, maps and histograms in one style. Nothing here uses pyplot or its settings."""

import math
from collections.abc import Mapping, Sequence
from io import BytesIO
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from rasterio.transform import array_bounds

from geocal.aggregate.cartography import CONCENTRATIONS as CONCENTRATIONS
from geocal.aggregate.cartography import INK, LAND, draw_cells, draw_scale_bar, overflow
from geocal.aggregate.cartography import concentration_colours as concentration_colours
from geocal.aggregate.cartography import value_range as value_range
from geocal.htmlreport import PANEL_WIDTH
from geocal.mapping.surface import Surface
from geocal.report.view import HourView

# Okabe and Ito's colours, which colour-blind readers can tell apart.
HELD_OUT, IN_SAMPLE, GAP, PLAIN = "#0072b2", "#d55e00", "#e69f00", "#7b8794"
RULE = "#e9ecef"
# Panels of which three, or two, fit across the page. [inches]
THIRD, HALF = PANEL_WIDTH - 0.05, 4.6


class NotebookFigure(Figure):
    """A figure that a notebook shows without pyplot's help."""

    def _repr_png_(self) -> bytes:
        image = BytesIO()
        self.savefig(image, format="png", dpi=80)
        return image.getvalue()


def panels(
    titles: list[str],
    summary: Mapping[str, Any],
    heights: Sequence[float],
    width: float = THIRD,
) -> tuple[Figure, list[Axes]]:
    """A figure with one subfigure per title, in as many rows as there are `heights`. [inches]"""
    rows, columns = len(heights), math.ceil(len(titles) / len(heights))
    figure = NotebookFigure(figsize=(columns * width, sum(heights)), layout="constrained")
    grid, made = figure.add_gridspec(rows, columns, height_ratios=heights), []
    for place, title in enumerate(titles):
        axes = figure.add_subfigure(grid[place]).add_subplot()
        # A picture copied out of the report must still say that it is simulated.
        labelled = f"{title} (simulated)" if summary.get("simulated") else title
        axes.set_title(labelled, loc="left", fontsize=9.5, fontweight="bold", color=INK)
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=9)
        axes.grid(color=RULE)
        axes.set_axisbelow(True)
        made.append(axes)
    return figure, made


def map_height(view: HourView, width: float = THIRD) -> float:
    """The height of a panel that fits the region's shape. [inches]"""
    west, east, south, north = _extent(view)
    return float(np.clip(0.4 + (width - 0.85) * (north - south) / (east - west), 2.6, 4.8))


def draw_points(
    axes: Axes, view: HourView, table: pd.DataFrame, values: pd.Series, colours: Any, label: str
) -> None:
    """Dots at the table's positions, or squares where its rows are `pooled`."""
    if view.rasters:
        mapped = view.rasters["estimate"]
        land = np.where(np.isfinite(mapped.values), 1, np.nan)
        draw_cells(axes, mapped, land, cmap=ListedColormap([LAND]))
    area = float(np.clip(9000 / max(len(table), 1), 5, 42))
    style = {"cmap": colours.cmap, "norm": colours.norm, "linewidths": 0.4 if area > 20 else 0}
    pooled = table.get("pooled", pd.Series(False, table.index)).to_numpy(dtype=bool)
    for marker, rows in ("s", pooled), ("o", ~pooled):
        x, y = table["x"].to_numpy()[rows], table["y"].to_numpy()[rows]
        size = 36 if marker == "s" else area
        axes.scatter(x, y, size, values.to_numpy()[rows], marker=marker, edgecolors=INK, **style)
    finish_map(axes, view, values.to_numpy(), colours, label)


def draw_surface(axes: Axes, view: HourView, surface: Surface, colours: Any, label: str) -> None:
    draw_cells(axes, surface, surface.values, cmap=colours.cmap, norm=colours.norm)
    finish_map(axes, view, surface.values, colours, label)


def draw_histogram(
    axes: Axes, values: pd.Series, span: tuple[float, float], label: str, colour: str = PLAIN
) -> None:
    """Values beyond `span` are counted in the end bars."""
    values = values.dropna()
    # Round edges, so that readings in whole numbers fall evenly into the bins.
    bins = int(np.clip(2.5 * math.sqrt(len(values)), 20, 50))
    edges = MaxNLocator(bins, steps=[1, 2, 5, 10]).tick_values(*span)
    axes.hist(values.clip(*span), list(edges), color=colour, edgecolor="white", linewidth=0.4)
    axes.set(xlabel=label, ylabel="Count")
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.margins(y=0.15)
    spread = f", SD {values.std():.1f}" if len(values) > 1 else ""
    if len(values):
        annotate(axes, f"n {len(values):,}, mean {values.mean():z.1f}{spread}")


def annotate(axes: Axes, text: str) -> None:
    axes.text(0.03, 0.98, text, transform=axes.transAxes, va="top", fontsize=9, color=INK)


def _extent(view: HourView) -> tuple[float, float, float, float]:
    """West, east, south and north of the rasters and the stations in use."""
    stations = [view.tables.stations[["x", "y"]].to_numpy()] if view.tables else []
    if view.rasters:
        mapped = view.rasters["estimate"]
        bounds = array_bounds(*mapped.values.shape, mapped.transform)
    else:
        bounds = view.summary["bounds"]
    xy = np.concatenate([*stations, np.reshape(bounds, (2, 2))])
    margin = 0.025 * np.ptp(xy, axis=0).max()
    (west, south), (east, north) = xy.min(axis=0) - margin, xy.max(axis=0) + margin
    return west, east, south - 2 * margin, north


def finish_map(axes: Axes, view: HourView, values: np.ndarray, colours: Any, label: str) -> None:
    west, east, south, north = _extent(view)
    axes.set(xlim=(west, east), ylim=(south, north), aspect="equal")
    axes.set_axis_off()
    extend = overflow(values, colours)
    bar = axes.figure.colorbar(colours, ax=axes, shrink=0.75, aspect=24, extend=extend, label=label)
    bar.ax.tick_params(labelsize=9)
    bar.outline.set_visible(False)
    draw_scale_bar(axes, view.summary["crs"])

"""Panels and charts in one style. Nothing here uses pyplot or its settings."""

import math
from collections.abc import Mapping, Sequence
from io import BytesIO
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from geocal.errors import GeocalError

INK, LAND, RULE = "#1c2530", "#e4e7eb", "#e9ecef"
# Okabe and Ito's colours, which colour-blind readers can tell apart.
HELD_OUT, IN_SAMPLE, GAP, PLAIN = "#0072b2", "#d55e00", "#e69f00", "#7b8794"
# Panels of which three, or two, fit across the page. One fills a phone's screen. [inches]
THIRD, HALF = 3.55, 4.6
CHART_HEIGHT = 3.0
# More points than this are drawn as a density.
MOST_DOTS = 1500
LONGEST_LABEL = 26


class NotAvailable(GeocalError):
    """Raised when the hours lack what a plot needs. The message is a sentence that says why."""


class NotebookFigure(Figure):
    """A figure that a notebook shows without pyplot's help."""

    def _repr_png_(self) -> bytes:
        image = BytesIO()
        self.savefig(image, format="png", dpi=80)
        return image.getvalue()


def panels(
    titles: list[str],
    summary: Mapping[str, Any],
    heights: Sequence[float] = (CHART_HEIGHT,),
    width: float = THIRD,
) -> tuple[Figure, list[Axes]]:
    """A figure with one subfigure per title, in as many rows as there are `heights`. [inches]"""
    columns = math.ceil(len(titles) / len(heights))
    figure = NotebookFigure(figsize=(columns * width, sum(heights)), layout="constrained")
    grid = figure.add_gridspec(len(heights), columns, height_ratios=heights)
    made = []
    for place, title in enumerate(titles):
        axes = figure.add_subfigure(grid[place]).add_subplot(axisbelow=True)
        # A picture copied out of the report must still say that it is simulated.
        labelled = f"{title} (simulated)" if summary.get("simulated") else title
        axes.set_title(labelled, loc="left", fontsize=9.5, fontweight="bold", color=INK)
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=9)
        # Ticks are the slowest part of a small panel.
        axes.locator_params(nbins=5)
        axes.grid(color=RULE)
        made.append(axes)
    return figure, made


def value_range(*columns: Any) -> tuple[float, float]:
    """The span of the columns without their extremes; never empty."""
    ends: list[float] = []
    for values in map(np.asarray, columns):
        if np.isfinite(values).any():
            # A few wild readings must not take up the whole range of colours or bins.
            least, low, high, most = np.nanpercentile(values, [1, 10, 90, 99], method="nearest")
            ends += [max(least, low - 2 * (high - low)), min(most, high + 2 * (high - low))]
    low, high = min(ends, default=0), max(ends, default=0)
    return (low, high) if high - low > 1e-6 else (low - 0.5, high + 0.5)


def draw_agreement(
    axes: Axes, observed: Any, estimate: Any, colour: str = HELD_OUT, unit: str = "µg/m³"
) -> None:
    """Estimates against observations on equal scales, with the line of perfect agreement."""
    top = np.nanmax([*observed, *estimate, 0]) or 1
    span = np.nanmin([*observed, *estimate, 0]) - 0.03 * top, 1.12 * top
    if len(observed) > MOST_DOTS:
        axes.hexbin(observed, estimate, gridsize=60, cmap="Blues", norm=LogNorm(0.25), lw=0.1)
    else:
        axes.scatter(observed, estimate, 16, colour, alpha=0.7, linewidths=0)
    axes.axline((0, 0), slope=1, color=INK, linewidth=0.8)
    axes.set(xlim=span, ylim=span, xlabel=f"Observed ({unit})", ylabel=f"Estimated ({unit})")


def draw_histogram(
    axes: Axes, values: pd.Series, span: tuple[float, float], label: str, colour: str = PLAIN
) -> None:
    """Values beyond `span` are counted in the end bars."""
    values = values.dropna()
    # Round edges, so that readings in whole numbers fall evenly into the bins.
    bins = int(np.clip(2.5 * math.sqrt(len(values)), 20, 50))
    edges = MaxNLocator(bins, steps=[1, 2, 5, 10]).tick_values(*span)
    axes.hist(values.clip(*span), list(edges), color=colour, edgecolor="white", linewidth=0.4)
    axes.set(xlabel=label, ylabel="Count", ymargin=0.15)
    axes.locator_params("y", integer=True)
    if len(values) > 1:
        annotate(axes, f"n {len(values):,}, mean {values.mean():z.1f}, SD {values.std():.1f}")


def draw_ranges(axes: Axes, bounds: pd.DataFrame, label: str) -> None:
    """A named row for each of a table's: an estimate, and a bar between its two other columns."""
    estimate, low, high = bounds.to_numpy().T
    rows = np.arange(len(bounds))
    axes.hlines(rows, low, high, color=HELD_OUT, alpha=0.4, lw=3)
    axes.plot(estimate, rows, "o", color=HELD_OUT, ms=4)
    axes.set_yticks(rows, [*map(shortened, bounds.index)], parse_math=False, size=8)
    axes.set(xlabel=label, ylim=(len(rows) - 0.4, -0.6))


def draw_series(axes: Axes, series: pd.DataFrame, label: str, aim: float | None = None) -> None:
    """A line through time for each column, broken at NaN. Without an `aim`, it rises from zero."""
    styles = zip(series, (HELD_OUT, GAP, PLAIN), "os^", strict=False)
    for name, colour, marker in styles:
        axes.plot(series.index, series[name], color=colour, marker=marker, lw=1.2, ms=3, label=name)
    axes.set_ylabel(label)
    date_axis(axes)
    if aim is None:
        axes.set_ylim(0, 1.3 * max(axes.get_ylim()[1], 1))
    else:
        axes.axhline(aim, color=INK, linewidth=0.9, linestyle="--")
    if len(series.columns) > 1:
        add_legend(axes)


def add_legend(axes: Axes) -> None:
    axes.legend(ncols=2, loc="upper left", frameon=False, borderpad=0, fontsize=8, columnspacing=1)


def annotate(axes: Axes, text: str) -> None:
    axes.text(0.03, 0.98, text, transform=axes.transAxes, va="top", fontsize=9, color=INK)


def shortened(name: str) -> str:
    return name if len(name) <= LONGEST_LABEL else f"{name[: LONGEST_LABEL - 1]}…"


def date_axis(axes: Axes) -> None:
    """Label the x axis with times. Each day's label names its own month."""
    locator = AutoDateLocator(minticks=3, maxticks=7)
    # matplotlib would name one month in the corner: that of the last tick.
    formatter = ConciseDateFormatter(
        locator,
        formats=["%Y", "%b", "%d %b", "%H:%M", "%H:%M", "%H:%M:%S"],
        zero_formats=["", "%b\n%Y", "%d %b", "%d %b", "%H:%M", "%H:%M"],
        show_offset=False,
    )
    axes.xaxis.set(major_locator=locator, major_formatter=formatter)


def literal(text: object) -> str:
    r"""Users' text for a matplotlib label, which would read `$...$` as a formula.

    >>> print(literal("from $5 to $8"))
    from \$5 to \$8
    """
    return str(text).replace("$", r"\$")

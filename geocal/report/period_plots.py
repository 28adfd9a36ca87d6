"""A period's scores and instruments over time: by hour, day or week, as its length suits."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import date2num
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from geocal.htmlreport import date_axis
from geocal.report import drawing
from geocal.report.period import PeriodView, pooled
from geocal.report.view import NotAvailable

# Each step, with the longest period that is still readable at it.
STEPS = {
    "hour": ("h", pd.Timedelta(days=7)),
    "day": ("D", pd.Timedelta(days=200)),
    "week": ("7D", pd.Timedelta.max),
}
# Two panels fit across the page. [inches]
WIDTH, HEIGHT = 5.3, 3.0


def step_of(period: PeriodView) -> str:
    """What one point of the period's plots covers: "hour", "day" or "week"."""
    start, end = period.span
    return next(name for name, (_, longest) in STEPS.items() if end - start <= longest)


def plot_period_accuracy(period: PeriodView) -> Figure:
    """Held-out error, its ratio to that of the stations alone, bias, and interval coverage."""
    if not period.hours["held_out.map.n"].any():
        raise NotAvailable("No hour had enough stations to hide any, so nothing is held out.")
    titles = [
        "Held-out error",
        "Held-out error against stations only",
        "Held-out bias",
        "Held-out coverage of the 90% interval",
    ]
    figure, (error, ratio, bias, coverage) = _timelines(period, titles)
    own, alone = (
        pooled(_local(period), f"held_out.{name}", _steps(period))
        for name in ("map", "stations_only")
    )
    unit = period.summary["unit"]
    _draw(error, alone["rmse"], drawing.PLAIN, "Stations only")
    _draw(error, own["rmse"], drawing.HELD_OUT, "The map")
    error.set(ylabel=f"RMSE ({unit})", ylim=(0, 1.2 * error.get_ylim()[1]))
    error.legend(ncols=2, loc="upper left", frameon=False, borderpad=0)
    for axes, values, aim, label in [
        (ratio, own["rmse"] / alone["rmse"], 1, "Ratio (below 1 is better)"),
        (bias, own["bias"], 0, f"Estimated − observed ({unit})"),
        (coverage, own["coverage"], 0.9, "Observations inside"),
    ]:
        axes.axhline(aim, color=drawing.INK, linewidth=0.9, linestyle="--")
        _draw(axes, values, drawing.HELD_OUT)
        axes.set_ylabel(label)
    ratio.set_ylim(0, max(ratio.get_ylim()[1], 1.2))
    coverage.set_ylim(min(coverage.get_ylim()[0], 0.5), 1.02)
    coverage.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return figure


def plot_period_network(period: PeriodView) -> Figure:
    """How many sensors and stations were usable, with the gaps shaded."""
    figure, panels = _timelines(period, ["Usable sensors", "Usable stations"])
    means = _local(period)[["sensors", "stations"]].groupby(_steps(period)).mean()
    starts = date2num(_clock(period.gaps["start"], period))
    spans = list(zip(starts, period.gaps["hours"] / 24, strict=True))
    for axes, column in zip(panels, means, strict=True):
        _draw(axes, means[column], drawing.INK)
        axes.set(ylabel="Mean per mapped hour", ylim=(0, 1.15 * max(means[column].max(), 1)))
        axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
        across = axes.get_xaxis_transform()
        axes.broken_barh(spans, (0, 1), transform=across, color=drawing.GAP, alpha=0.3, lw=0.3)
    return figure


def _clock(times: Any, period: PeriodView) -> pd.DatetimeIndex:
    """What the region's clocks read. Steps on it are regular even where a midnight is skipped."""
    return (
        pd.to_datetime(list(times), utc=True)
        .tz_convert(period.summary["timezone"])
        .tz_localize(None)
    )


def _local(period: PeriodView) -> pd.DataFrame:
    return period.hours.set_axis(_clock(period.hours.index, period))


def _steps(period: PeriodView) -> pd.Grouper:
    """Steps with no mapped hour stay in, empty, so that lines break at gaps."""
    step = step_of(period)
    # Hours need not start on the local clock's hour, but days start at its midnight.
    return pd.Grouper(freq=STEPS[step][0], **({"origin": "start"} if step == "hour" else {}))


def _timelines(period: PeriodView, titles: list[str]) -> tuple[Figure, list[Axes]]:
    figure, panels = drawing.panels(titles, period.summary, [HEIGHT] * (len(titles) // 2), WIDTH)
    start, end = _clock(period.span, period)
    margin = (end - start) / 40
    for axes in panels:
        date_axis(axes)
        axes.set_xlim(start - margin, end + margin)
        axes.tick_params(labelsize=10)
    return figure, panels


def _draw(axes: Axes, values: pd.Series, colour: str, label: str | None = None) -> None:
    """Each value stands at the middle of its step, or as near to it as the period goes."""
    middles = values.index + (values.index.shift(1) - values.index) / 2
    places = date2num(middles).clip(*axes.get_xlim())
    axes.plot(places, values.to_numpy(), "o-", color=colour, lw=1.3, ms=3, label=label)

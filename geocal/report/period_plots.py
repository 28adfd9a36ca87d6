"""A period's scores and instruments over time: by hour, day or week, as its length suits."""

import pandas as pd
from matplotlib.figure import Figure

from geocal.mapping.intervals import COVERAGE
from geocal.report import drawing
from geocal.report.drawing import HALF, NotAvailable, draw_series
from geocal.report.period_view import PeriodView
from geocal.report.scores import MAP, RIVALS, pooled
from geocal.times import HOUR

# Each step, with the longest period that is still readable at it.
STEPS = {
    "hour": ("h", pd.Timedelta(days=7)),
    "day": ("D", pd.Timedelta(days=200)),
    "week": ("7D", pd.Timedelta.max),
}


def step_of(period: PeriodView) -> str:
    """What one point of the period's plots covers: "hour", "day" or "week"."""
    start, end = period.span
    return next(name for name, (_, longest) in STEPS.items() if end - start <= longest)


def plot_period_accuracy(period: PeriodView) -> Figure:
    """Held-out error beside the rivals', bias, and the interval's coverage, over time.

    Parameters
    ----------
    period : PeriodView
        From `load_period`.

    Returns
    -------
    matplotlib.figure.Figure
        With a subfigure for each panel.

    Raises
    ------
    NotAvailable
        If no hour had enough stations to hide any.

    Examples
    --------
    >>> from geocal import report
    >>> figure = report.plot_period_accuracy(report.load_period("maps"))
    """
    if not period.hours["held_out.map.n"].any():
        raise NotAvailable("No hour had enough stations to hide any, so nothing is held out.")
    hours, steps = _on_the_clock(period)
    own = pooled(hours, MAP, steps)
    errors = own[["rmse"]].set_axis(["The map"], axis="columns")
    for rival, name in RIVALS.items():
        if hours[f"{rival}.n"].any():
            errors[name] = pooled(hours, rival, steps)["rmse"]
    charts = {
        "Held-out error": (errors, "RMSE (µg/m³)", None),
        "Held-out bias": (own[["bias"]], "Estimated − observed (µg/m³)", 0),
        "Coverage of the 90% interval": (own[["coverage"]], "Share inside", COVERAGE),
    }
    figure, panels = drawing.panels([*charts], period.summary)
    for axes, chart in zip(panels, charts.values(), strict=True):
        draw_series(axes, *chart)
    return figure


def plot_period_network(period: PeriodView) -> Figure:
    """How many sensors and stations were usable, over time.

    Parameters
    ----------
    period : PeriodView
        From `load_period`.

    Returns
    -------
    matplotlib.figure.Figure
        With a subfigure for each panel.

    Examples
    --------
    >>> from geocal import report
    >>> figure = report.plot_period_network(report.load_period("maps"))
    """
    hours, steps = _on_the_clock(period)
    means = hours[["sensors", "stations"]].groupby(steps).mean()
    figure, panels = drawing.panels(
        [f"Usable {role}" for role in means], period.summary, width=HALF
    )
    for axes, role in zip(panels, means, strict=True):
        draw_series(axes, means[[role]], "Mean per mapped hour")
    return figure


def _on_the_clock(period: PeriodView) -> tuple[pd.DataFrame, pd.Grouper]:
    """The hours by the region's clock, and their steps. An empty step stays in, to break lines."""
    hours = period.hours.tz_convert(period.summary["timezone"]).tz_localize(None)
    # Hours need not start on the local clock's hour, but days start at its midnight.
    if step_of(period) == "hour":
        return hours.shift(freq=HOUR / 2), pd.Grouper(freq="h", origin="start")
    return hours, pd.Grouper(freq=STEPS[step_of(period)][0])

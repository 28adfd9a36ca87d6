"""How well the models fit: figures 4 and 8 of Chu et al. (2020), and the held-out checks.

Each function takes an `HourResult`, or a stored hour from `load_hour`, and raises
`NotAvailable` if the hour lacks what it needs.
"""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from geocal.htmlreport import literal
from geocal.mapping.metrics import scores
from geocal.report import drawing
from geocal.report.view import Hour, HourView, NotAvailable, view_of

FITS = {
    "fitted_global": "In-sample: global",
    "fitted_spatial": "In-sample: spatial",
    "heldout": "Held-out: the map",
}
RIVALS = {
    "heldout": "Held-out: the map",
    "heldout_stations_only": "Held-out: stations only",
    "heldout_raw": "Held-out: raw sensors",
}


def plot_fit(hour: Hour) -> Figure:
    """Observed against fitted for both models (figure 4), beside the held-out estimates."""
    return _against_observed(view_of(hour), FITS)[0]


def plot_held_out(hour: Hour) -> Figure:
    """The map, with its 90% intervals, and two simpler maps, at stations they never saw."""
    view = view_of(hour)
    stations = view.instruments.stations
    if stations["heldout"].isna().all():
        raise NotAvailable("There are too few stations to hide any, so nothing is held out.")
    figure, panels = _against_observed(view, RIVALS)
    ends = stations["heldout_low"], stations["heldout_high"]
    panels[0].vlines(stations["value"], *ends, color=drawing.HELD_OUT, alpha=0.25, linewidth=1)
    return figure


def plot_residual_distributions(hour: Hour) -> Figure:
    """Histograms and normal probability plots of the residuals (figure 8)."""
    # Slow to import, and no other page needs it.
    from scipy.stats import probplot

    view = view_of(hour)
    errors = residuals(view.instruments.unplaced_stations)
    reach = max(1.0, *(values.abs().max() for values in errors.values())) * 1.05
    figure, panels = drawing.panels([*errors] * 2, view.summary, [2.5, 2.9])
    label = f"Residual ({view.pollutant.unit})"
    for place, (title, values) in enumerate(errors.items()):
        colour = drawing.HELD_OUT if title == FITS["heldout"] else drawing.IN_SAMPLE
        drawing.draw_histogram(panels[place], values, (-reach, reach), label, colour)
        axes = panels[place + len(errors)]
        quantiles, ordered = probplot(values.dropna(), fit=False)
        axes.plot(quantiles, ordered.mean() + ordered.std() * quantiles, color=drawing.INK, lw=0.8)
        axes.scatter(quantiles, ordered, 14, colour, linewidths=0)
        axes.set(xlabel="Normal quantile", ylabel=label, ylim=(-reach, reach))
    return figure


def plot_bandwidth(hour: Hour) -> Figure:
    """Leave-one-out error by bandwidth: a panel for each type of sensor that has a search."""
    view = view_of(hour)
    searched = {
        kind: fit
        for kind, fit in view.summary["calibrations"].items()
        if (fit.get("cv_curve") or {}).get("rmse")
    }
    if not searched:
        raise NotAvailable(
            "No bandwidth was searched for in this hour: either it is set, or there are too few "
            "stations for a spatial model."
        )
    # matplotlib's own font lacks many scripts, so some types go by their place in the summary.
    names = {
        kind: literal(kind) if kind.isascii() else f"sensor type {place}"
        for place, kind in enumerate(view.summary["calibrations"], start=1)
    }
    titles = [f"Bandwidth: {names[kind]}" if len(names) > 1 else "Bandwidth" for kind in searched]
    figure, panels = drawing.panels(titles, view.summary, [2.8], drawing.HALF)
    for axes, fit in zip(panels, searched.values(), strict=True):
        curve = pd.DataFrame(fit["cv_curve"], dtype=float).dropna()
        km, rmse = curve["bandwidth_m"] / 1000, curve["rmse"]
        axes.plot(km, rmse, ".-", color=drawing.PLAIN)
        if fit["bandwidth_m"]:
            chosen = fit["bandwidth_m"] / 1000
            axes.axvline(chosen, color=drawing.INK, ls="--", lw=1, label=f"b = {chosen:,.1f} km")
            axes.legend(fontsize=9)
        # A flat curve should look flat, and a near-singular fit should not hide the dip.
        if least := rmse.min():
            axes.set_ylim(0.95 * least, np.clip(1.03 * rmse.max(), 1.2 * least, 3 * least))
        unit = view.pollutant.unit
        axes.set(xscale="log", xlabel="Bandwidth (km)", ylabel=f"Leave-one-out RMSE ({unit})")
        axes.xaxis.set_major_locator(
            LogLocator(subs=(1, 2, 5) if km.max() < 100 * km.min() else (1,))
        )
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter(NullFormatter())
    return figure


def residuals(stations: pd.DataFrame) -> dict[str, pd.Series]:
    """Observed less estimated (the paper's equation 7), under each model's title."""
    return {FITS[column]: stations["value"] - stations[column] for column in _known(stations, FITS)}


def _known(stations: pd.DataFrame, titles: dict[str, str]) -> list[str]:
    columns = [column for column in titles if stations[column].notna().any()]
    if not columns:
        raise NotAvailable("No station has an estimate that may be shown.")
    return columns


def _against_observed(view: HourView, titles: dict[str, str]) -> tuple[Figure, list[Axes]]:
    stations, unit = view.instruments.stations, view.pollutant.unit
    columns = _known(stations, titles)
    figure, panels = drawing.panels([titles[column] for column in columns], view.summary, [3.5])
    # Raw sensors can read several times too high, so they do not set the other panels' limits.
    alike = [column for column in columns if column != "heldout_raw"]
    for axes, column in zip(panels, columns, strict=True):
        shown = stations[["value", column, *alike]].to_numpy()
        top = max(np.nanmax(shown), 1)
        limits = min(np.nanmin(shown), 0) - 0.03 * top, 1.12 * top
        colour = drawing.HELD_OUT if column.startswith("heldout") else drawing.IN_SAMPLE
        axes.axline((0, 0), slope=1, color=drawing.INK, linewidth=0.8)
        axes.scatter(stations["value"], stations[column], 18, colour, alpha=0.8, linewidths=0)
        axes.set(xlabel=f"Observed ({unit})", ylabel=f"Estimated ({unit})")
        axes.set(xlim=limits, ylim=limits)
        score = scores(stations["value"], stations[column])
        r2 = "" if score["r2"] is None else f", R² {score['r2']:z.2f}"
        drawing.annotate(axes, f"n {score['n']:,}, RMSE {score['rmse']:.2f}{r2}")
    return figure, panels

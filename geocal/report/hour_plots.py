"""An hour's plots: figures 3 to 9 of Chu et al. (2020), and the held-out checks."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from rasterio.transform import xy

from geocal.mapping.spatial.idw import idw
from geocal.mapping.stations_only import StationIDW
from geocal.mapping.surface import Surface
from geocal.neighbours import positions
from geocal.report import drawing
from geocal.report.cartography import Layer, colours_between, concentration_colours
from geocal.report.diagnostics import gwr_diagnostics
from geocal.report.drawing import HALF, THIRD, NotAvailable, literal, value_range
from geocal.report.fonts import fit_fonts
from geocal.report.hour_view import Hour, HourView, view_of
from geocal.report.scores import ESTIMATES, IDW, WITHOUT_SENSORS, score_in

# Columns of the stations' table, each with the place of its score in the summary.
FITS = {
    "fitted_global": "in_sample.global",
    "fitted_spatial": "in_sample.spatial",
    "heldout": "held_out.map",
}
RIVALS = {
    "heldout": "held_out.map",
    "heldout_without_sensors": WITHOUT_SENSORS,
    "heldout_stations_only": IDW,
    "heldout_raw": "held_out.raw_sensors",
}


def plot_raw(hour: Hour) -> Figure:
    """The usable sensors' and stations' readings, as maps and histograms (figure 3).

    Parameters
    ----------
    hour : HourResult or HourView
        From `geocal.run_hour`, or from `load_hour`.

    Returns
    -------
    matplotlib.figure.Figure
        With a subfigure for each panel.

    Raises
    ------
    NotAvailable
        If the hour has no tables of instruments.

    Examples
    --------
    >>> from geocal import report
    >>> figure = report.plot_raw(report.load_hour("maps", "2025-01-15T08:00Z"))
    """
    view = view_of(hour)
    tables = view.instruments
    layers = {
        "Sensors, raw": (tables.points, "raw", tables.unplaced_sensors),
        "Stations": (tables.stations, "value", tables.stations),
    }
    return _maps_and_histograms(view, layers)


def plot_fit(hour: Hour) -> Figure:
    """Observed against fitted for both models (figure 4), beside the held-out estimates.

    Parameters
    ----------
    hour : HourResult or HourView
        From `geocal.run_hour`, or from `load_hour`.

    Returns
    -------
    matplotlib.figure.Figure
        With a subfigure for each panel.

    Raises
    ------
    NotAvailable
        If the hour has no tables of instruments, or no estimate at a station.

    Examples
    --------
    >>> import geocal
    >>> network = geocal.simulate(sensors=100, stations=12, hours=1)
    >>> result = geocal.run_hour(network.sensors, network.stations, resolution=20_000)
    >>> len(plot_fit(result).subfigs)
    3
    """
    return _against_observed(view_of(hour), FITS)


def plot_held_out(hour: Hour) -> Figure:
    """The map, with its 90% intervals, and its rivals, at stations that they never saw.

    Parameters
    ----------
    hour : HourResult or HourView
        From `geocal.run_hour`, or from `load_hour`.

    Returns
    -------
    matplotlib.figure.Figure
        With a subfigure for each panel.

    Raises
    ------
    NotAvailable
        If the hour has no tables of instruments, or too few stations to hide any.

    Examples
    --------
    >>> from geocal import report
    >>> figure = report.plot_held_out(report.load_hour("maps", "2025-01-15T08:00Z"))
    """
    view = view_of(hour)
    stations = view.instruments.scored
    if stations["heldout"].isna().all():
        raise NotAvailable("There are too few stations to hide any, so nothing is held out.")
    figure = _against_observed(view, RIVALS)
    ends = stations["heldout_low"], stations["heldout_high"]
    figure.axes[0].vlines(stations["value"], *ends, color=drawing.HELD_OUT, alpha=0.25, lw=1)
    return figure


def plot_calibrated(hour: Hour) -> Figure:
    """The sensors by the global line and as the map uses them (figure 5).

    Parameters
    ----------
    hour : HourResult or HourView
        From `geocal.run_hour`, or from `load_hour`.

    Returns
    -------
    matplotlib.figure.Figure
        With a subfigure for each panel.

    Raises
    ------
    NotAvailable
        If the hour has no tables of instruments, or no calibrated sensor.

    Examples
    --------
    >>> from geocal import report
    >>> figure = report.plot_calibrated(report.load_hour("maps", "2025-01-15T08:00Z"))
    """
    view = view_of(hour)
    tables = view.instruments
    _require(tables.unplaced_sensors["global_value"])
    layers = {
        "Global calibration": (tables.points, "global_value", tables.unplaced_sensors),
        "Calibration in use": (tables.points, "value", tables.unplaced_sensors),
    }
    return _maps_and_histograms(view, layers)


def plot_coefficients(hour: Hour) -> Figure:
    """The slope and the intercept of each sensor's calibration (figure 6).

    Parameters
    ----------
    hour : HourResult or HourView
        From `geocal.run_hour`, or from `load_hour`.

    Returns
    -------
    matplotlib.figure.Figure
        With a subfigure for each panel.

    Raises
    ------
    NotAvailable
        If the hour has no tables of instruments, or no calibrated sensor.

    Examples
    --------
    >>> from geocal import report
    >>> figure = report.plot_coefficients(report.load_hour("maps", "2025-01-15T08:00Z"))
    """
    view = view_of(hour)
    points = view.instruments.points
    _require(points["slope"])
    layers = {
        "Slope": Layer(points["slope"], "Slope"),
        "Intercept": Layer(points["intercept"], "Intercept (µg/m³)"),
    }
    return view.frame.plot(layers, view.summary, points)[0]


def plot_residual_maps(hour: Hour) -> Figure:
    """Observed less estimated at each station, in-sample and held-out (figure 7).

    Parameters
    ----------
    hour : HourResult or HourView
        From `geocal.run_hour`, or from `load_hour`.

    Returns
    -------
    matplotlib.figure.Figure
        With a subfigure for each panel.

    Raises
    ------
    NotAvailable
        If the hour has no tables of instruments, or no estimate at a station.

    Examples
    --------
    >>> from geocal import report
    >>> figure = report.plot_residual_maps(report.load_hour("maps", "2025-01-15T08:00Z"))
    """
    view = view_of(hour)
    stations = view.instruments.scored
    errors = _residuals(stations)
    reach = max(map(abs, value_range(*errors.values())))
    label = "Observed − estimated (µg/m³)"
    colours = colours_between(-reach, reach, "RdBu_r")
    layers = {title: Layer(values, label, colours) for title, values in errors.items()}
    return view.frame.plot(layers, view.summary, stations)[0]


def plot_residual_distributions(hour: Hour) -> Figure:
    """Histograms and normal probability plots of the residuals (figure 8).

    Parameters
    ----------
    hour : HourResult or HourView
        From `geocal.run_hour`, or from `load_hour`.

    Returns
    -------
    matplotlib.figure.Figure
        With a subfigure for each panel.

    Raises
    ------
    NotAvailable
        If the hour has no tables of instruments, or no estimate at a station.

    Examples
    --------
    >>> from geocal import report
    >>> figure = report.plot_residual_distributions(report.load_hour("maps", "2025-01-15T08:00Z"))
    """
    # Slow to import, and no other page needs it.
    from scipy.stats import probplot

    view = view_of(hour)
    errors = _residuals(view.instruments.unplaced_scored)
    reach = max(1.0, *(values.abs().max() for values in errors.values())) * 1.05
    figure, panels = drawing.panels([*errors] * 2, view.summary, [2.5, 2.9])
    label = "Residual (µg/m³)"
    for place, (title, values) in enumerate(errors.items()):
        colour = _colour(title)
        drawing.draw_histogram(panels[place], values, (-reach, reach), label, colour)
        axes = panels[place + len(errors)]
        quantiles, ordered = probplot(values.dropna(), fit=False)
        axes.plot(quantiles, ordered.mean() + ordered.std() * quantiles, color=drawing.INK, lw=0.8)
        axes.scatter(quantiles, ordered, 14, colour, linewidths=0)
        axes.set(xlabel="Normal quantile", ylabel=label, ylim=(-reach, reach))
    return figure


def plot_surfaces(hour: Hour) -> Figure:
    """The map beside those of the global line and of the stations alone (figure 9).

    The last panel is the width of the map's 90% interval.

    Parameters
    ----------
    hour : HourResult or HourView
        From `geocal.run_hour`, or from `load_hour`.

    Returns
    -------
    matplotlib.figure.Figure
        With a subfigure for each panel.

    Raises
    ------
    NotAvailable
        If the hour has no rasters.

    Examples
    --------
    >>> from geocal import report
    >>> figure = report.plot_surfaces(report.load_hour("maps", "2025-01-15T08:00Z"))
    """
    view = view_of(hour)
    if not view.rasters:
        raise NotAvailable(
            "This hour was written without its rasters, so the surfaces are left out. For them, "
            "map it again with raster among `products`."
        )
    estimate = view.rasters["estimate"]
    surfaces = {"The map": estimate.values}
    if view.tables:
        points = view.tables.points.dropna(subset="global_value")
        if len(points):
            calibrated = _interpolated(points, "global_value", estimate, view.summary["idw"])
            surfaces = {"Global calibration": calibrated, **surfaces}
        if len(view.tables.stations):
            plain = _interpolated(view.tables.stations, "value", estimate, StationIDW().rule)
            surfaces["IDW of the stations"] = plain
    colours = concentration_colours(*surfaces.values())
    layers = {title: Layer(values, view.quantity, colours) for title, values in surfaces.items()}
    width = view.rasters["high"].values - view.rasters["low"].values
    blues = colours_between(0, value_range(width)[1], "GnBu")
    layers["Width of 90% interval"] = Layer(width, "µg/m³", blues)
    return view.frame.plot(layers, view.summary)[0]


def plot_local_diagnostics(hour: Hour) -> Figure:
    """mgwr's local R² and the standard errors of the coefficients, at each station.

    Parameters
    ----------
    hour : HourResult or HourView
        From `geocal.run_hour`, or from `load_hour`.

    Returns
    -------
    matplotlib.figure.Figure
        With a subfigure for each panel.

    Raises
    ------
    NotAvailable
        As in `gwr_diagnostics`.

    Examples
    --------
    >>> from geocal import report
    >>> figure = report.plot_local_diagnostics(report.load_hour("maps", "2025-01-15T08:00Z"))
    """
    view = view_of(hour)
    local = gwr_diagnostics(view).local
    layers = {
        "Local R², in-sample": Layer(local["local_r2"], "R²"),
        "Error of the slope": Layer(local["slope_error"], "Standard error"),
        "Error of the intercept": Layer(local["intercept_error"], "Standard error (µg/m³)"),
    }
    return view.frame.plot(layers, view.summary, local)[0]


def plot_bandwidth(hour: Hour) -> Figure:
    """Leave-one-out error by bandwidth: a panel for each type of sensor that has a search.

    Parameters
    ----------
    hour : HourResult or HourView
        From `geocal.run_hour`, or from `load_hour`.

    Returns
    -------
    matplotlib.figure.Figure
        With a subfigure for each panel.

    Raises
    ------
    NotAvailable
        If no bandwidth was searched for.

    Examples
    --------
    >>> from geocal import report
    >>> figure = report.plot_bandwidth(report.load_hour("maps", "2025-01-15T08:00Z"))
    """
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
    titles = [f"Bandwidth: {literal(kind)}" for kind in searched]
    figure, panels = drawing.panels(titles, view.summary, width=HALF)
    for axes, fit in zip(panels, searched.values(), strict=True):
        curve = pd.DataFrame(fit["cv_curve"], dtype=float).dropna()
        rmse = curve["rmse"]
        axes.plot(curve["bandwidth_m"] / 1000, rmse, ".-", color=drawing.PLAIN)
        if fit["bandwidth_m"]:
            chosen = fit["bandwidth_m"] / 1000
            axes.axvline(chosen, color=drawing.INK, ls="--", lw=1, label=f"b = {chosen:,.1f} km")
            axes.legend(fontsize=9)
        # A flat curve should look flat, and a near-singular fit should not hide the dip.
        if least := rmse.min():
            axes.set_ylim(0.95 * least, np.clip(1.03 * rmse.max(), 1.2 * least, 3 * least))
        axes.set_xscale("log", base=2)
        axes.set(xlabel="Bandwidth (km)", ylabel="Leave-one-out RMSE (µg/m³)")
        axes.xaxis.set_major_formatter("{x:g}")
    fit_fonts(figure)
    return figure


def _require(values: pd.Series) -> None:
    if values.isna().all():
        raise NotAvailable("This hour has no calibrated sensor that may be shown.")


def _colour(title: str) -> str:
    return drawing.HELD_OUT if title.startswith("Held-out") else drawing.IN_SAMPLE


def _known(stations: pd.DataFrame, columns: dict[str, str]) -> dict[str, pd.Series]:
    """Those of the columns that have a value, by their estimates."""
    known = {columns[name]: stations[name] for name in columns if stations[name].count()}
    if not known:
        raise NotAvailable("No station has an estimate that may be shown.")
    return known


def _residuals(stations: pd.DataFrame) -> dict[str, pd.Series]:
    """Observed less estimated (the paper's equation 7), under each model's title."""
    known = _known(stations, FITS)
    return {ESTIMATES[estimate]: stations["value"] - known[estimate] for estimate in known}


def _against_observed(view: HourView, columns: dict[str, str]) -> Figure:
    """The printed scores are the summary's own, as are those in the page's table."""
    stations = view.instruments.scored
    known = _known(stations, columns)
    heights = [THIRD] * math.ceil(len(known) / 3)
    figure, panels = drawing.panels([ESTIMATES[name] for name in known], view.summary, heights)
    for axes, (estimate, values) in zip(panels, known.items(), strict=True):
        drawing.draw_agreement(axes, stations["value"], values, _colour(ESTIMATES[estimate]))
        score = score_in(view.summary, estimate)
        r2 = "" if np.isnan(score["r2"]) else f", R² {score['r2']:z.2f}"
        if score["n"]:
            drawing.annotate(axes, f"n {score['n']:,}, RMSE {score['rmse']:.2f}{r2}")
    return figure


def _maps_and_histograms(
    view: HourView, layers: dict[str, tuple[pd.DataFrame, str, pd.DataFrame]]
) -> Figure:
    """Each layer is a table to map, its column, and the table for the histogram."""
    counted = [table[column] for _, column, table in layers.values()]
    colours = concentration_colours(*counted)
    low, high = value_range(*counted)
    heights = [view.frame.height(), 2.4]
    figure, panels = drawing.panels([*layers] * 2, view.summary, heights, HALF)
    for axes, (table, column, _) in zip(panels, layers.values(), strict=False):
        view.frame.draw_points(axes, table, table[column], colours, view.quantity)
    for axes, values in zip(panels[len(layers) :], counted, strict=True):
        drawing.draw_histogram(axes, values, (min(low, 0), high), view.quantity)
    return figure


def _interpolated(table: pd.DataFrame, column: str, like: Surface, settings: Any) -> np.ndarray:
    """A column's plain IDW in the cells of `like`."""
    values = like.values.copy()
    mapped = np.nonzero(np.isfinite(values))
    cells = np.column_stack(xy(like.transform, *mapped))
    values[mapped] = idw(positions(table), table[column].to_numpy(), cells, **settings)
    return values

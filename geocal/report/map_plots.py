"""The figures of Chu et al. (2020) that are maps: 3, 5, 6, 7 and 9.

Each function takes an `HourResult`, or a stored hour from `load_hour`, and raises
`NotAvailable` if the hour lacks what it needs.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from affine import Affine
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from rasterio.transform import xy

from geocal.mapping.idw import idw
from geocal.mapping.stations_only import StationIDW
from geocal.mapping.surface import Surface
from geocal.neighbours import positions
from geocal.report import drawing
from geocal.report.diagnostics import gwr_diagnostics
from geocal.report.drawing import HALF
from geocal.report.fit_plots import residuals
from geocal.report.view import Hour, HourView, NotAvailable, view_of

# More cells than this along a side would be smaller than a panel's pixels.
MOST_CELLS_ACROSS = 500


def plot_raw(hour: Hour) -> Figure:
    """The usable sensors' and stations' readings, as maps and histograms (figure 3)."""
    view = view_of(hour)
    tables = view.instruments
    return _maps_and_histograms(
        view,
        {
            "Sensors, raw": (tables.points, "raw", tables.unplaced_sensors),
            "Stations": (tables.stations, "value", tables.stations),
        },
    )


def plot_calibrated(hour: Hour) -> Figure:
    """The sensors by the global line and as the map uses them (figure 5)."""
    view = view_of(hour)
    points, unplaced = view.instruments.points, view.instruments.unplaced_sensors
    _require(unplaced, "global_value")
    return _maps_and_histograms(
        view,
        {
            "Global calibration": (points, "global_value", unplaced),
            "Calibration in use": (points, "value", unplaced),
        },
    )


def plot_coefficients(hour: Hour) -> Figure:
    """The slope and the intercept of each sensor's calibration (figure 6)."""
    view = view_of(hour)
    points = view.instruments.points
    _require(points, "slope")
    height = drawing.map_height(view, HALF)
    figure, panels = drawing.panels(["Slope", "Intercept"], view.summary, [height], HALF)
    labels = {"slope": "Slope", "intercept": f"Intercept ({view.pollutant.unit})"}
    for axes, (column, label) in zip(panels, labels.items(), strict=True):
        colours = ScalarMappable(Normalize(*drawing.value_range(points[column])), "viridis")
        drawing.draw_points(axes, view, points, points[column], colours, label)
    return figure


def plot_residual_maps(hour: Hour) -> Figure:
    """Observed less estimated at each station, in-sample and held-out (figure 7)."""
    view = view_of(hour)
    stations = view.instruments.stations
    errors = residuals(stations)
    reach = max(map(abs, drawing.value_range(*errors.values())))
    colours = ScalarMappable(Normalize(-reach, reach), "RdBu_r")
    figure, panels = drawing.panels(list(errors), view.summary, [drawing.map_height(view)])
    label = f"Observed − estimated ({view.pollutant.unit})"
    for axes, values in zip(panels, errors.values(), strict=True):
        drawing.draw_points(axes, view, stations, values, colours, label)
    return figure


def plot_surfaces(hour: Hour) -> Figure:
    """The map beside those of the global line and of the stations alone (figure 9).

    The last panel is the width of the map's 90% interval.
    """
    view = view_of(hour)
    if not view.rasters:
        raise NotAvailable(
            "This hour was written without its rasters, so the surfaces are left out. For them, "
            "map it again with raster among `products`."
        )
    estimate = view.rasters["estimate"]
    surfaces = {"The map": estimate}
    if view.tables:
        points = view.tables.points.dropna(subset="global_value")
        if len(points):
            plain = partial(idw, **view.summary["idw"])
            calibrated = _spread(plain, points, "global_value", estimate)
            surfaces = {"Global calibration": calibrated, **surfaces}
        if len(view.tables.stations):
            alone = partial(idw, **StationIDW().get_params())
            surfaces["Stations only"] = _spread(alone, view.tables.stations, "value", estimate)
    titles = [*surfaces, "Width of 90% interval"]
    heights = [drawing.map_height(view, HALF)] * math.ceil(len(titles) / 2)
    figure, panels = drawing.panels(titles, view.summary, heights, HALF)
    colours = drawing.concentration_colours(*(surface.values for surface in surfaces.values()))
    for axes, surface in zip(panels, surfaces.values(), strict=False):
        drawing.draw_surface(axes, view, surface, colours, view.quantity)
    width = view.rasters["high"].values - view.rasters["low"].values
    blues = ScalarMappable(Normalize(0, drawing.value_range(width)[1]), "GnBu")
    widths = Surface(width, estimate.transform, estimate.crs)
    drawing.draw_surface(panels[-1], view, widths, blues, view.pollutant.unit)
    return figure


def plot_local_diagnostics(hour: Hour) -> Figure:
    """mgwr's local R² and the standard errors of the coefficients, at each station."""
    view = view_of(hour)
    local = gwr_diagnostics(view).local
    shown = {
        "local_r2": ("Local R², in-sample", "R²"),
        "slope_error": ("Error of the slope", "Standard error"),
        "intercept_error": ("Error of the intercept", f"Standard error ({view.pollutant.unit})"),
    }
    titles = [title for title, _ in shown.values()]
    figure, panels = drawing.panels(titles, view.summary, [drawing.map_height(view)])
    for axes, (column, (_, label)) in zip(panels, shown.items(), strict=True):
        top = 1 if column == "local_r2" else drawing.value_range(local[column])[1]
        colours = ScalarMappable(Normalize(0, top), "viridis")
        drawing.draw_points(axes, view, local, local[column], colours, label)
    return figure


def _require(sensors: pd.DataFrame, column: str) -> None:
    if sensors[column].isna().all():
        raise NotAvailable("This hour has no calibrated sensor that may be shown.")


def _maps_and_histograms(
    view: HourView, layers: dict[str, tuple[pd.DataFrame, str, pd.DataFrame]]
) -> Figure:
    """Each layer is a table to map, its column, and the table for the histogram."""
    counted = [table[column] for _, column, table in layers.values()]
    colours = drawing.concentration_colours(*counted)
    low, high = drawing.value_range(*counted)
    heights = [drawing.map_height(view, HALF), 2.4]
    figure, panels = drawing.panels([*layers] * 2, view.summary, heights, HALF)
    for axes, (table, column, _) in zip(panels, layers.values(), strict=False):
        drawing.draw_points(axes, view, table, table[column], colours, view.quantity)
    for axes, values in zip(panels[len(layers) :], counted, strict=True):
        drawing.draw_histogram(axes, values, (min(low, 0), high), view.quantity)
    return figure


def _spread(interpolate: Callable, table: pd.DataFrame, column: str, like: Surface) -> Surface:
    """A column interpolated over the cells of `like`, thinned if they are too many to see."""
    step = math.ceil(max(like.values.shape) / MOST_CELLS_ACROSS)
    values = like.values[::step, ::step].copy()
    side = like.transform.a * step
    transform = Affine(side, 0, like.transform.c, 0, -side, like.transform.f)
    mapped = np.nonzero(np.isfinite(values))
    cells = np.column_stack(xy(transform, *mapped))
    values[mapped] = interpolate(positions(table), table[column].to_numpy(), cells)
    return Surface(values, transform, like.crs)

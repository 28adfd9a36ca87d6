"""QGIS styles. QGIS applies the `.qml` file that shares the name of a file that it opens."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader

from geocal.scales import SHADES, Scale, blend, hex_colour

# From light to dark, in hues that no air quality index uses in this order.
RAMP = np.array([(253, 245, 220), (165, 215, 190), (70, 160, 190), (55, 85, 160), (45, 15, 80)])
RAMP_STEPS = 8
# So that a few extreme cells do not leave one colour for all the others. [%]
RAMP_PERCENTILES = (0.5, 99.5)
_TEMPLATES = Environment(
    loader=PackageLoader("geocal.publish", ""),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
)
_XML: Any = _TEMPLATES.get_template("qgis.xml").module


def write_style(path: Path, scale: Scale, unit: str) -> None:
    """Write the style for a raster of concentrations."""
    _write(path, scale_renderer(scale, unit, band=1))


def write_interval_style(path: Path, scale: Scale, unit: str) -> None:
    """Write the style for a lower and an upper band. It draws the upper: how bad the air may be."""
    _write(path, scale_renderer(scale, unit, band=2))


def write_ramp_style(path: Path, values: np.ndarray, unit: str) -> None:
    """Write a style whose colours span `values`: a raster's cells, or only the range to cover.

    Rasters that are given the same `values` can be compared by eye. NaN is ignored.
    """
    levels = _levels(np.asarray(values, dtype=float))
    colours = map(hex_colour, blend(RAMP, np.linspace(0, len(RAMP) - 1, len(levels))))
    stops = [(level, next(colours), f"{level:.10g} {unit}".strip()) for level in levels]
    _write(path, _XML.raster(stops, band=1))


def write_category_style(path: Path, scale: Scale, unit: str) -> None:
    """Write the style for polygons whose `level` counts the scale's categories from 1."""
    _write(path, _XML.polygons(scale.categories, unit))


def point_style(scale: Scale, unit: str, column: str, role: str) -> str:
    """The style for sensors or stations: in the colour of `column`, or a cross if left out."""
    return str(_XML.document(_XML.points(scale.categories, unit, column, role)))


def _write(path: Path, renderer: str) -> None:
    path.write_bytes(_XML.document(renderer).encode())


def scale_renderer(scale: Scale, unit: str, band: int) -> str:
    """The start, middle and end of each category: shaded inside, with a sharp step between."""
    starts = scale.shade_starts.astype(np.float32).reshape(-1, SHADES)
    ends = [*np.nextafter(starts[1:, 0], np.float32(0)), starts[-1, -1]]
    labels = {}
    for category, shades, end in zip(scale.categories, starts, ends, strict=True):
        labels[float(shades[0])] = f"{round(category.low, 2):g} {unit}"
        labels[float(shades[SHADES // 2])] = category.name
        labels[float(end)] = ""
    stops = [(value, hex_colour(scale.colours(value)), label) for value, label in labels.items()]
    return _XML.raster(stops, band)


def _levels(values: np.ndarray) -> list[float]:
    """Round numbers that span the values. Counts get whole ones."""
    known = values[np.isfinite(values)]
    if not known.size:
        return [0.0, 1.0]
    low, high = np.percentile(known, RAMP_PERCENTILES, method="nearest")
    if low == high:
        low, high = known.min(), known.max()
    least = 1 if (known == known.round()).all() else max(abs(low), abs(high)) / 1000
    rough = max((high - low) / RAMP_STEPS, least)
    power = math.floor(math.log10(rough))
    step = next(size for n in (1, 2, 5, 10) if (size := n * 10.0**power) >= rough)
    first, last = math.floor(low / step), math.ceil(high / step)
    return [round(n * step, -power) for n in range(first, max(last, first + 1) + 1)]

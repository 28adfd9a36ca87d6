"""QGIS styles for rasters. QGIS applies the `.qml` file that shares the name of one it opens."""

import math
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np

from geocal.scales import SHADES, Scale

# From light to dark, in hues that no air quality index uses in this order.
RAMP = np.array([(253, 245, 220), (165, 215, 190), (70, 160, 190), (55, 85, 160), (45, 15, 80)])
RAMP_STEPS = 8
# So that a few extreme cells do not leave one colour for all the others. [%]
RAMP_PERCENTILES = (0.5, 99.5)


class Stop(NamedTuple):
    value: float
    colour: str
    label: str


def write_style(path: Path, scale: Scale, unit: str) -> None:
    """Write the style for a raster of concentrations."""
    path.write_bytes(_scale_style(scale, unit, band=1))


def write_interval_style(path: Path, scale: Scale, unit: str) -> None:
    """Write the style for a lower and an upper band. It draws the upper: how bad the air may be."""
    path.write_bytes(_scale_style(scale, unit, band=2))


def write_ramp_style(path: Path, values: np.ndarray, unit: str) -> None:
    """Write a style whose colours span `values`: a raster's cells, or only the range to cover.

    Rasters that are given the same `values` can be compared by eye. NaN is ignored.
    """
    levels = _levels(np.asarray(values, dtype=float))
    along = np.linspace(0, len(RAMP) - 1, len(levels))
    rgb = np.column_stack([np.interp(along, range(len(RAMP)), channel) for channel in RAMP.T])
    stops = [
        Stop(level, _hex(colour), f"{level:.10g} {unit}".strip())
        for level, colour in zip(levels, rgb.round(), strict=True)
    ]
    path.write_bytes(_raster_style(stops, band=1))


@lru_cache(maxsize=8)
def _scale_style(scale: Scale, unit: str, band: int) -> bytes:
    """The start, middle and end of each category: shaded inside, with a sharp step between."""
    starts = scale.shade_starts.astype(np.float32).reshape(-1, SHADES)
    ends = [*np.nextafter(starts[1:, 0], np.float32(0)), starts[-1, -1]]
    labels = {}
    for category, shades, end in zip(scale.categories, starts, ends, strict=True):
        labels[float(shades[0])] = f"{round(category.low, 2):g} {unit}"
        labels[float(shades[SHADES // 2])] = category.name
        labels[float(end)] = ""
    stops = [Stop(value, _hex(scale.colours(value)), label) for value, label in labels.items()]
    return _raster_style(stops, band)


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


def _hex(rgb: np.ndarray) -> str:
    return "#" + rgb[:3].astype(np.uint8).tobytes().hex()


def _raster_style(stops: list[Stop], band: int) -> bytes:
    least, most = repr(stops[0].value), repr(stops[-1].value)
    root = Element("qgis", version="3.22", styleCategories="Symbology")
    renderer = SubElement(
        SubElement(root, "pipe"),
        "rasterrenderer",
        type="singlebandpseudocolor",
        band=str(band),
        opacity="1",
        alphaBand="-1",
        classificationMin=least,
        classificationMax=most,
    )
    shader = SubElement(
        SubElement(renderer, "rastershader"),
        "colorrampshader",
        colorRampType="INTERPOLATED",
        clip="0",
        minimumValue=least,
        maximumValue=most,
    )
    for value, colour, label in stops:
        SubElement(shader, "item", value=repr(value), color=colour, alpha="255", label=label)
    SubElement(shader, "rampLegendSettings", useContinuousLegend="0")
    return tostring(root, encoding="utf-8", xml_declaration=True)

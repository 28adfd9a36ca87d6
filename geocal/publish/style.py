"""A QGIS style. QGIS applies the `.qml` file that shares a raster's name when it opens it."""

from functools import lru_cache
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from geocal.scales import SHADES, Scale


def write_style(path: Path, scale: Scale, unit: str) -> None:
    """Write the style for a raster of concentrations."""
    path.write_bytes(_style(scale, unit))


@lru_cache(maxsize=8)
def _style(scale: Scale, unit: str) -> bytes:
    stops = _stops(scale, unit)
    limits = {"classificationMin": "0", "classificationMax": repr(stops[-1][0])}
    root = ElementTree.Element("qgis", version="3.22", styleCategories="Symbology")
    renderer = ElementTree.SubElement(
        ElementTree.SubElement(root, "pipe"),
        "rasterrenderer",
        {"type": "singlebandpseudocolor", "band": "1", "opacity": "1", "alphaBand": "-1"} | limits,
    )
    shader = ElementTree.SubElement(
        ElementTree.SubElement(renderer, "rastershader"),
        "colorrampshader",
        colorRampType="INTERPOLATED",
        clip="0",
        minimumValue="0",
        maximumValue=limits["classificationMax"],
    )
    for value, label in stops:
        colour = "#" + scale.colours(value)[:3].tobytes().hex()
        ElementTree.SubElement(
            shader, "item", value=repr(value), color=colour, alpha="255", label=label
        )
    ElementTree.SubElement(shader, "rampLegendSettings", useContinuousLegend="0")
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)


def _stops(scale: Scale, unit: str) -> list[tuple[float, str]]:
    """The start, middle and end of each category: shaded inside, with a sharp step between."""
    starts = scale.shade_starts.astype(np.float32).reshape(-1, SHADES)
    ends = [*np.nextafter(starts[1:, 0], np.float32(0)), starts[-1, -1]]
    stops = []
    for category, shades, end in zip(scale.categories, starts, ends, strict=True):
        stops += [
            (float(shades[0]), f"{round(category.low, 2):g} {unit}"),
            (float(shades[SHADES // 2]), category.name),
            (float(end), ""),
        ]
    return stops

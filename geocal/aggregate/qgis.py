"""A QGIS layer definition, with which the Temporal Controller steps through the hours."""

import os
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, fromstring, tostring

import pandas as pd
from pyproj import CRS

from geocal.errors import InputError
from geocal.period.maps import HourlyMaps
from geocal.publish.style import scale_renderer
from geocal.publish.summary import scale_of, title
from geocal.storage import local_path, write_bytes
from geocal.times import HOUR, iso

# QGIS keeps every layer's file open.
MOST_HOURS = 1000
SECOND = pd.Timedelta(seconds=1)


def write_qgis_layers(maps: HourlyMaps, path: str | Path) -> Path:
    """Write a `.qlr` file: a group with each hour's estimate, styled and shown during that hour.

    The layers are the output folder's own GeoTIFFs, by relative paths.
    """
    path, hours = local_path(path), maps.period.hours
    if path.suffix.lower() != ".qlr":
        raise InputError(f"{path} does not end in .qlr, so QGIS would not open it.")
    if len(hours) > MOST_HOURS:
        raise InputError(
            f"{len(hours):,} hours are too many layers for QGIS. Choose up to {MOST_HOURS:,} with "
            "`start` and `end`."
        )
    root, shown = Element("qlr"), {"checked": "Qt::Checked", "expanded": "0"}
    tree = SubElement(root, "layer-tree-group", shown)
    group = SubElement(tree, "layer-tree-group", shown, name=title(maps.summary))
    layers, wkt = SubElement(root, "maplayers"), CRS(maps.crs).to_wkt()
    renderer = fromstring(scale_renderer(scale_of(maps.summary), maps.pollutant.unit, band=1))
    for hour in hours:
        file = maps.path(hour)
        name = maps.local(hour).isoformat(" ", "minutes")
        SubElement(group, "layer-tree-layer", shown, id=file.stem, name=name)
        layer = SubElement(layers, "maplayer", type="raster")
        about = {"id": file.stem, "layername": name, "datasource": _source(file, path.parent)}
        for tag, text in (about | {"provider": "gdal"}).items():
            SubElement(layer, tag).text = text
        SubElement(SubElement(SubElement(layer, "srs"), "spatialrefsys"), "wkt").text = wkt
        # QGIS draws a layer whose range so much as touches a step, so ranges stop short of both
        # ends. The steps count from the earliest start, so that one is exact.
        span = SubElement(SubElement(layer, "temporal", enabled="1", mode="0"), "fixedRange")
        SubElement(span, "start").text = iso(hour if hour == hours[0] else hour + SECOND)
        SubElement(span, "end").text = iso(hour + HOUR - SECOND)
        layer.append(renderer)
    write_bytes(path, tostring(root, encoding="utf-8", xml_declaration=True))
    return path


def _source(file: Path, start: Path) -> str:
    try:
        return f"./{Path(os.path.relpath(file, start)).as_posix()}"
    except ValueError:  # Windows has no relative path to another drive
        return file.as_posix()

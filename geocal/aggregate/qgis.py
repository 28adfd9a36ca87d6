"""A QGIS layer definition, with which the Temporal Controller steps through the hours."""

import os
from pathlib import Path

import pandas as pd
from jinja2 import Template
from pyproj import CRS

from geocal.errors import InputError
from geocal.period.maps import HourlyMaps
from geocal.publish.style import scale_renderer
from geocal.publish.summary import scale_of, title
from geocal.storage import local_path, write_text
from geocal.times import HOUR, iso

# QGIS keeps every layer's file open.
MOST_HOURS = 1000
TEMPLATE = Path(__file__).with_name("hours.qlr")
SECOND = pd.Timedelta(seconds=1)


def write_qgis_layers(maps: HourlyMaps, path: str | Path) -> Path:
    """Write a `.qlr` file: a group with each hour's estimate, styled and shown during that hour.

    The layers are the output folder's own GeoTIFFs, by relative paths.
    """
    path = local_path(path)
    hours = maps.period.hours
    if path.suffix.lower() != ".qlr":
        raise InputError(f"{path} does not end in .qlr, so QGIS would not open it.")
    if len(hours) > MOST_HOURS:
        raise InputError(
            f"{len(hours):,} hours are too many layers for QGIS. Choose up to {MOST_HOURS:,} with "
            "`start` and `end`."
        )
    layers = [
        {
            "id": maps.path(hour).stem,
            "name": maps.local(hour).isoformat(" ", "minutes"),
            "source": _source(maps.path(hour), path.parent),
            # QGIS draws a layer whose range so much as touches a step, so ranges stop short of
            # both ends. The steps count from the earliest start, so that one is exact.
            "start": iso(hour if hour == hours[0] else hour + SECOND),
            "end": iso(hour + HOUR - SECOND),
        }
        for hour in hours
    ]
    text = Template(TEMPLATE.read_text("utf-8"), autoescape=True).render(
        title=title(maps.summary),
        layers=layers,
        wkt=CRS(maps.crs).to_wkt(),
        renderer=scale_renderer(scale_of(maps.summary), maps.pollutant.unit, band=1),
    )
    write_text(path, text)
    return path


def _source(file: Path, start: Path) -> str:
    try:
        return f"./{Path(os.path.relpath(file, start)).as_posix()}"
    except ValueError:  # Windows has no relative path to another drive
        return file.as_posix()

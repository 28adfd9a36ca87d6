"""Small hours with known contents, and their publication."""

import base64
import io
import json
import re
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import shapely
from PIL import Image

import geocal
from geocal.publish import OutputFolder, refresh_site, write_hour
from geocal.publish.web import write_hour_map
from geocal.publish.web.frame import Frame
from geocal.settings import Region
from geocal.times import HOUR, iso

START = pd.Timestamp("2025-01-15T00:00Z")
TAIPEI = shapely.box(121, 24.5, 122, 25.3)
FIJI = shapely.MultiPolygon([shapely.box(179, -18, 180, -17), shapely.box(-180, -18, -179, -17)])
# Tall enough that an unwarped image would be off by 19 km.
GERMANY = shapely.box(9.5, 47, 10.5, 55)


@cache
def hour_in(boundary=TAIPEI, sensors=150, **settings):
    network = geocal.simulate(sensors, 12, 1, START, boundary, faulty_share=0)
    return geocal.run_hour(
        network.sensors, network.stations, boundary=boundary, method="paper", **settings
    )


def painted(result, values):
    """The hour with another estimate, whose 90% range runs from 2 below it to 4 above."""
    cells = np.where(result.grid.inside, values, np.nan).astype(np.float32)
    estimate, low, high = (replace(result.surface, values=cells + step) for step in (0, -2, 4))
    return replace(result, surface=estimate, low=low, high=high)


def speckled(result):
    """Every cell unlike its neighbours, so that reading the wrong one cannot pass."""
    return painted(result, np.random.default_rng(0).uniform(3, 200, result.grid.inside.shape))


def later(result, hours, **summary):
    start = result.start + hours * HOUR
    times = {"start": iso(start), "end": iso(start + HOUR)}
    return replace(result, start=start, summary=result.summary | times | summary)


def hour(n, value, **summary):
    """The hour that starts at 08:00 in Taipei, or `n` later, with one value everywhere."""
    return later(painted(hour_in(), value), n, **summary)


def region_with(**settings):
    return Region.checked({"timezone": "Asia/Taipei", "products": ("raster", "map")} | settings)


def publish(path, *results, **settings):
    folder, region = OutputFolder(path), region_with(**settings)
    for result in results:
        write_hour(result, folder, region)
    refresh_site(folder, region, [result.start for result in results])
    return folder


def write_page(result, path, **settings):
    frame = Frame.of(result.grid.area.boundary, result.surface)
    write_hour_map(result, path, region_with(**settings), frame)


def decoded(data_url):
    png = base64.b64decode(data_url.partition(",")[2])
    return np.array(Image.open(io.BytesIO(png)).convert("RGBA"))


def overlay_in(html):
    """The pixels and bounds of a page's image overlay."""
    url, bounds = re.search(r'L\.imageOverlay\(\s*"(.*?)",\s*(\[\[.*?\]\])', html).groups()
    return decoded(url), json.loads(bounds)


def place_of(row, column, shape, bounds):
    """The longitude and latitude at which a Mercator map draws a pixel's centre."""
    (south, west), (north, east) = bounds
    top, bottom = np.log(np.tan(np.pi / 4 + np.radians([north, south]) / 2))
    y = top + (bottom - top) * (row + 0.5) / shape[0]
    lon = west + (east - west) * (column + 0.5) / shape[1]
    return lon, np.degrees(2 * np.arctan(np.exp(y)) - np.pi / 2)

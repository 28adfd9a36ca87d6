"""The web maps."""

from pathlib import Path

import folium
import numpy as np
from rasterio.transform import array_bounds
from rasterio.warp import calculate_default_transform, reproject, transform_bounds

from geocal.publish.atomic import write_text
from geocal.publish.folder import OutputFolder
from geocal.result import HourResult
from geocal.settings import Region


def hour_map(result: HourResult, region: Region) -> folium.Map:
    """One hour as a Folium map."""
    surface = result.surface
    rows, columns = surface.values.shape
    bounds = array_bounds(rows, columns, surface.transform)
    to, width, height = calculate_default_transform(surface.crs, 3857, columns, rows, *bounds)
    warped = np.full((height, width), np.nan, dtype="float32")
    reproject(
        surface.values, warped, surface.transform, None, None, surface.crs, np.nan, to, "EPSG:3857"
    )
    west, south, east, north = transform_bounds(3857, 4326, *array_bounds(height, width, to))
    shade = np.nan_to_num(warped / 100).clip(0, 1)
    image = np.dstack([shade, 1 - shade, 0 * shade, np.isfinite(warped)])
    page = folium.Map(tiles=region.map.tiles, attr="OpenStreetMap")
    corners = [[south, west], [north, east]]
    folium.raster_layers.ImageOverlay((255 * image).astype("uint8"), corners).add_to(page)
    page.fit_bounds(corners)
    return page


def write_hour_map(result: HourResult, path: Path, region: Region) -> None:
    """Write `map.html` into an hour's folder."""
    hour_map(result, region).save(path / "map.html")


def write_index(folder: OutputFolder, region: Region) -> None:
    """Write `index.html`, the public map."""
    latest = folder.hour(folder.hours()[-1]) / "map.html"
    write_text(folder.public / "index.html", latest.read_text(encoding="utf-8"))

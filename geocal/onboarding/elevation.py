"""A region's elevation, from the tiles of the Copernicus DEM."""

import math

import numpy as np
from affine import Affine
from rasterio.errors import RasterioError
from rasterio.io import MemoryFile
from rasterio.transform import array_bounds
from rasterio.warp import Resampling, reproject

from geocal.area import Area, transformer
from geocal.feeds import Clock, FeedError
from geocal.feeds.endpoint import Endpoint
from geocal.feeds.replies import Garbled
from geocal.mapping.surface import Surface
from geocal.onboarding.services import connect
from geocal.progress import Track, untracked

COPERNICUS = Endpoint("Copernicus DEM", "https://copernicus-dem-90m.s3.amazonaws.com")
FINEST_M = 90
# Stations stand at points, so the terrain is kept finer than the map.
CELLS_PER_MAP_CELL = 4
# Each tile is a download of a few megabytes.
MOST_TILES = 150


def tile_name(west: int, south: int) -> str:
    """
    >>> tile_name(-1, 45)
    'Copernicus_DSM_COG_30_N45_00_W001_00_DEM'
    """
    west = (west + 180) % 360 - 180
    lat = f"{'SN'[south >= 0]}{abs(south):02}"
    lon = f"{'WE'[west >= 0]}{abs(west):03}"
    return f"Copernicus_DSM_COG_30_{lat}_00_{lon}_00_DEM"


def fetch_elevation(
    area: Area, margin_m: float, resolution_m: float, clock: Clock, track: Track = untracked
) -> Surface:
    """Mean heights in metres over an area, and the margin whose instruments are used too."""
    size = max(FINEST_M, resolution_m / CELLS_PER_MAP_CELL)
    west, south, east, north = area.surroundings(margin_m + 2 * size).bounds
    left = math.floor(west / size) * size
    top = math.ceil(north / size) * size
    shape = math.ceil((top - south) / size), math.ceil((east - left) / size)
    transform = Affine(size, 0, left, 0, -size, top)
    names = _tiles(
        transformer(area.metric_crs, "EPSG:4326").transform_bounds(*array_bounds(*shape, transform))
    )
    heights = Surface(np.full(shape, np.nan, np.float32), transform, area.metric_crs)

    def paste(tile: bytes) -> bool:
        try:
            with MemoryFile(tile) as file, file.open(driver="GTiff") as raster:
                reproject(
                    raster.read(1),
                    heights.values,
                    src_transform=raster.transform,
                    src_crs=raster.crs,
                    src_nodata=raster.nodata,
                    dst_transform=heights.transform,
                    dst_crs=heights.crs,
                    dst_nodata=np.nan,
                    init_dest_nodata=False,
                    resampling=Resampling.average,
                )
        except (RasterioError, ValueError):
            raise Garbled("is not a GeoTIFF, or is cut short") from None
        return True

    with connect(COPERNICUS, "GEOCAL_ELEVATION_URL", clock) as client:
        tiles = track(names, "Fetching elevation tiles")
        found = [client.get(f"{n}/{n}.tif", decode=paste, optional=True) for n in tiles]
        if not any(found):
            raise client.failure("It has no tile for this region.")
    # There is no tile where all is sea.
    np.nan_to_num(heights.values, copy=False)
    return heights


def _tiles(degrees: tuple) -> list[str]:
    if not np.isfinite(degrees).all():
        raise FeedError("The region is too large.")
    west, south, east, north = degrees
    columns = range(math.floor(west), math.ceil(east if east > west else east + 360))
    names = [tile_name(x, y) for y in range(math.floor(south), math.ceil(north)) for x in columns]
    if len(names) > MOST_TILES:
        raise FeedError(f"It would take {len(names):,} tiles, and the limit is {MOST_TILES}.")
    return names

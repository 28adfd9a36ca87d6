"""Cloud Optimized GeoTIFFs."""

from functools import lru_cache
from pathlib import Path

import numpy as np
import rasterio
from rasterio.crs import CRS
from rasterio.errors import RasterioIOError
from rasterio.io import MemoryFile

from geocal.errors import InputError
from geocal.mapping.surface import Surface

NODATA = -9999.0


def write_geotiff(path: Path, bands: dict[str, Surface], unit: str, tags: dict[str, str]) -> None:
    """Write float32 bands, each under its description. NaN becomes `NODATA`."""
    first = next(iter(bands.values()))
    height, width = first.values.shape
    # GDAL only logs a write that fails on closing. Python raises, so a full disk is noticed.
    with MemoryFile() as memory:
        with memory.open(
            driver="COG",
            width=width,
            height=height,
            count=len(bands),
            dtype="float32",
            crs=_crs(first.crs),
            transform=first.transform,
            nodata=NODATA,
            compress="deflate",
            level=1,
            blocksize=256,
            overview_resampling="average",
        ) as raster:
            for band, (description, surface) in enumerate(bands.items(), start=1):
                raster.write(np.where(np.isfinite(surface.values), surface.values, NODATA), band)
                raster.set_band_description(band, description)
                raster.set_band_unit(band, unit)
            raster.update_tags(**tags)
        path.write_bytes(memory.read())


def read_geotiff(path: Path, band: int, crs: str) -> Surface:
    """One band of a raster known to be in `crs`, with NaN where it has no value."""
    try:
        # Otherwise GDAL lists the folder and probes for side files.
        with rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="EMPTY_DIR"), rasterio.open(path) as raster:
            values, transform = raster.read(band), raster.transform
            values[values == raster.nodata] = np.nan
    except RasterioIOError:
        raise InputError(f"{path} is damaged. Delete its folder and map the hour again.") from None
    return Surface(values, transform, crs)


@lru_cache(maxsize=8)
def _crs(name: str) -> CRS:
    return CRS.from_user_input(name)

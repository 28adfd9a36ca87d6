"""Cloud Optimized GeoTIFFs."""

from pathlib import Path

import numpy as np
import rasterio
from rasterio.errors import RasterioIOError

from geocal.errors import InputError
from geocal.surface import Surface

NODATA = -9999.0


def write_geotiff(path: Path, bands: dict[str, Surface], unit: str, tags: dict[str, str]) -> None:
    """Write float32 bands, each under its description."""
    first = next(iter(bands.values()))
    height, width = first.values.shape
    with rasterio.open(
        path,
        "w",
        driver="COG",
        width=width,
        height=height,
        count=len(bands),
        dtype="float32",
        crs=first.crs,
        transform=first.transform,
        nodata=NODATA,
        compress="deflate",
        overview_resampling="average",
    ) as raster:
        for band, (description, surface) in enumerate(bands.items(), start=1):
            raster.write(np.where(np.isnan(surface.values), NODATA, surface.values), band)
            raster.set_band_description(band, description)
            raster.set_band_unit(band, unit)
        raster.update_tags(crs=first.crs, **tags)


def read_geotiff(path: Path, band: int = 1) -> Surface:
    """One band, with NaN where it has no value."""
    try:
        # Otherwise GDAL lists the folder and probes for side files, which takes most of the time.
        with rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="EMPTY_DIR"), rasterio.open(path) as raster:
            values, transform, crs = raster.read(band), raster.transform, raster.tags()["crs"]
    except (RasterioIOError, KeyError):
        raise InputError(f"{path} is damaged. Delete its folder and map the hour again.") from None
    values[values == NODATA] = np.nan
    return Surface(values, transform, crs)

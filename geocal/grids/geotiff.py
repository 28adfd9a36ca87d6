"""Rasters that GDAL reads, such as GeoTIFF and GRIB."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio
from affine import Affine
from rasterio.enums import Resampling
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.io import DatasetReader
from rasterio.windows import Window

from geocal.errors import InputError
from geocal.grids.frames import Extent, Frame, misses_the_region
from geocal.mapping.layers import Layer
from geocal.times import HOUR

# GRIB's template for a mean, whose time is the end of its period.
GRIB_MEAN = "8"


@contextmanager
def open_raster(path: Path, extent: Extent) -> Iterator[list[Frame]]:
    """The first band; or every band that has a time."""
    try:
        with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
            raster = rasterio.open(path)
        with raster:
            if not raster.crs:
                raise InputError(
                    f"{path} has no CRS. Give it one in a GIS, or with `rio edit-info`."
                )
            frames = [_frame(raster, band, extent) for band in raster.indexes]
            yield frames if frames[0].time else frames[:1]
    except RasterioError:
        raise InputError(f"{path} cannot be read as a raster. Give a whole GeoTIFF.") from None


def _frame(raster: DatasetReader, band: int, extent: Extent) -> Frame:
    tags = raster.tags() | raster.tags(band)
    named = (tags[key] for key in ("GRIB_UNIT", "units", "UNITS", "unit") if key in tags)
    time = None
    if valid := tags.get("GRIB_VALID_TIME"):
        time = pd.Timestamp(int(valid.split()[0]), unit="s", tz="UTC")
        time -= HOUR / 2 * int(tags.get("GRIB_PDS_PDTN") == GRIB_MEAN)
    return Frame(
        time, raster.units[band - 1] or next(named, ""), partial(_read, raster, band, extent)
    )


def _read(raster: DatasetReader, band: int, extent: Extent) -> Layer:
    crs, transform = raster.crs.to_string(), raster.transform
    x, y = extent.outline(crs).T
    turn = 360 / abs(transform.a) if raster.crs.is_geographic else 0
    column, row = ~transform * (x, y)
    if turn:
        column -= turn * np.round((column.mean() - raster.width / 2) / turn)
    if not np.isfinite(column + row).all():
        raise misses_the_region(raster.name)
    # A global raster goes on at its other edge.
    wraps = bool(turn) and raster.width >= round(turn)
    left, right = int(column.min()) - 2, int(column.max()) + 2
    left, right = (left, right) if wraps else (max(left, 0), min(right, raster.width))
    top, bottom = max(int(row.min()) - 2, 0), min(int(row.max()) + 2, raster.height)
    if left >= right or top >= bottom:
        raise misses_the_region(raster.name)
    step = max(1, int(max(np.ptp(column), np.ptp(row)) / extent.pixels))
    pieces = [(left, right)]
    if wraps:
        pieces = [
            (max(left + s, 0), min(right + s, round(turn))) for s in round(turn) * np.r_[1:-2:-1]
        ]
    height = max((bottom - top) // step, 1)
    parts = [
        raster.read(
            band,
            window=Window(first, top, last - first, bottom - top),
            out_shape=(height, max((last - first) // step, 1)),
            resampling=Resampling.average,
            out_dtype="float32",
            masked=True,
        ).filled(np.nan)
        for first, last in pieces
        if first < last
    ]
    values = np.hstack(parts) * raster.scales[band - 1] + raster.offsets[band - 1]
    scale = Affine.scale((right - left) / values.shape[1], (bottom - top) / height)
    return Layer(values, transform * Affine.translation(left, top) * scale, crs)

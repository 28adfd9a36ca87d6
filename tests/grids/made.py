"""Simulated rasters and model files, from a function of longitude and latitude."""

import numpy as np
import pandas as pd
import rasterio
import xarray
from affine import Affine
from pyproj import Transformer


def write_raster(path, field, bounds=(9, 49, 12, 51.5), step=0.01, crs="EPSG:4326", **profile):
    """`bounds` and `step` are in the units of `crs`."""
    west, south, east, north = bounds
    x, y = np.meshgrid(np.arange(west, east, step), np.arange(north, south, -step))
    places = Transformer.from_crs(crs, 4326, always_xy=True).transform(x + step / 2, y - step / 2)
    values = np.broadcast_to(field(*places), x.shape).astype("float32")
    unit, shape = profile.pop("unit", None), {"height": x.shape[0], "width": x.shape[1], "count": 1}
    place = {"crs": crs, "transform": Affine(step, 0, west, 0, -step, north)}
    with rasterio.open(path, "w", dtype="float32", **shape | place | profile) as raster:
        raster.write(values, 1)
        raster.units = [unit]
    return path


def model(field, times, lon, lat, name="pm2p5", unit="µg/m3"):
    """`field` also takes the time. It is given longitudes from −180 to 180."""
    x, y = np.meshgrid((lon + 180) % 360 - 180, lat)
    values = [np.broadcast_to(field(x, y, time), x.shape) for time in times]
    times = pd.DatetimeIndex(times).tz_convert(None)
    variable = ("time", "latitude", "longitude"), np.array(values), {"units": unit}
    return xarray.Dataset({name: variable}, {"time": times, "latitude": lat, "longitude": lon})

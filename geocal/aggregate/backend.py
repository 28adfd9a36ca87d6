"""How xarray reads an output folder. Only `open_maps` imports this, as xarray is an extra."""

from typing import Any

import numpy as np
import pandas as pd
import xarray
from rasterio.windows import Window, transform
from xarray.backends import BackendArray, BackendEntrypoint
from xarray.core import indexing

from geocal.aggregate.cube import (
    TIME,
    TIME_ENCODING,
    data_variables,
    global_attributes,
    grid_mapping,
)
from geocal.aggregate.maps import HourlyMaps, missing_raster, on_another_grid
from geocal.mapping.surface import NODATA
from geocal.publish.geotiff import read_geotiff
from geocal.publish.names import hour_files
from geocal.publish.stored import LAYERS, Layer

# rioxarray finds a CRS by this name even after arithmetic has dropped the pointer to it.
CRS_COORDINATE = "spatial_ref"


class MapsBackend(BackendEntrypoint):
    def open_dataset(self, filename_or_obj: Any, *, drop_variables: Any = None) -> xarray.Dataset:
        maps: HourlyMaps = filename_or_obj
        # In UTC but with no zone, as xarray reads times from NetCDF and can write them to it.
        times = pd.DatetimeIndex(maps.period.hours).tz_localize(None).as_unit("ns")
        cube = xarray.Dataset(
            coords=maps.surface(np.empty(maps.shape, np.float32)).to_xarray().coords,
            attrs=global_attributes(maps),
        )
        cube["time"] = xarray.Variable("time", times, TIME, TIME_ENCODING | {"dtype": "int32"})
        # From the transform, rioxarray knows the cells' size even if there is only one.
        placing = {"GeoTransform": cube[CRS_COORDINATE].GeoTransform, **grid_mapping(maps)}
        cube.coords[CRS_COORDINATE] = xarray.Variable((), np.int32(0), placing)
        for axis in "x", "y":
            cube[axis].encoding["_FillValue"] = None
        encoding = {
            "grid_mapping": CRS_COORDINATE,
            "_FillValue": NODATA,
            "preferred_chunks": {"time": 1},
        }
        for layer, (name, attributes) in data_variables(maps).items():
            cells = indexing.LazilyIndexedArray(HourStack(maps, layer))
            cube[name] = xarray.Variable(("time", "y", "x"), cells, attributes, encoding)
        return cube


class HourStack(BackendArray):
    """One layer of every hour. It keeps no file open, so threads and processes can share it."""

    def __init__(self, maps: HourlyMaps, layer: Layer) -> None:
        self.folder, self.hours, self.layer = maps.folder, maps.period.hours, layer
        self.pollutant, self.crs, self.transform = maps.pollutant.name, maps.crs, maps.transform
        self.shape, self.dtype = (len(self.hours), *maps.shape), np.dtype(np.float32)

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        support = indexing.IndexingSupport.OUTER
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._read)

    def _read(self, key: tuple) -> np.ndarray:
        """The cells that a number, a slice or a list for each axis selects."""
        chosen = [np.arange(size)[part] for size, part in zip(self.shape, key, strict=True)]
        steps, rows, columns = map(np.atleast_1d, chosen)
        cells = np.empty((len(steps), len(rows), len(columns)), self.dtype)
        if cells.size:
            top, left = rows.min(), columns.min()
            window = Window(left, top, columns.max() + 1 - left, rows.max() + 1 - top)
            for place, step in enumerate(steps):
                values = self._read_hour(self.hours[step], window)
                cells[place] = values.take(rows - top, axis=0).take(columns - left, axis=1)
        return cells.reshape([len(axis) for axis in chosen if axis.ndim])

    def _read_hour(self, hour: pd.Timestamp, window: Window) -> np.ndarray:
        file, band, _ = LAYERS[self.layer]
        path = self.folder.hour(hour) / hour_files(self.pollutant, hour)[file]
        if not path.exists():
            raise missing_raster(path, self.layer)
        found = read_geotiff(path, band, self.crs, window)
        expected = transform(window, self.transform), (window.height, window.width)
        if (found.transform, found.values.shape) != expected:
            raise on_another_grid(hour)
        return found.values

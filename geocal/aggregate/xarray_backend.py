"""How xarray reads the rasters. Only `open_maps` imports this, as xarray is an extra."""

from typing import Any

import numpy as np
import xarray
from rasterio.windows import Window
from xarray.backends import BackendArray, BackendEntrypoint
from xarray.core import indexing

from geocal.period.maps import HourlyMaps
from geocal.publish.stored import LAYERS, Layer


class LazyBackend(BackendEntrypoint):
    """Takes a dataset of lazy layers, to which xarray then adds its cache and its chunks."""

    def open_dataset(self, filename_or_obj: Any, *, drop_variables: Any = None) -> xarray.Dataset:
        return filename_or_obj


def lazy_layer(maps: HourlyMaps, layer: Layer) -> indexing.LazilyIndexedArray:
    return indexing.LazilyIndexedArray(_HourStack(maps, layer))


class _HourStack(BackendArray):
    """One layer of every hour. It keeps no file open, so threads and processes can share it."""

    def __init__(self, maps: HourlyMaps, layer: Layer) -> None:
        self.maps = maps
        self.layer = layer
        self.shape = len(maps.period.hours), *maps.shape
        self.dtype = np.dtype(np.float32)

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        support = indexing.IndexingSupport.OUTER
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._read)

    def _read(self, key: tuple) -> np.ndarray:
        """The cells that a number, a slice or a list for each axis selects."""
        chosen = [np.arange(size)[part] for size, part in zip(self.shape, key, strict=True)]
        steps, rows, columns = map(np.atleast_1d, chosen)
        cells = np.empty((len(steps), len(rows), len(columns)), self.dtype)
        if cells.size:
            window = Window(columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1)
            inside = np.ix_(rows - rows.min(), columns - columns.min())
            band = LAYERS[self.layer][1] - 1
            for place, step in enumerate(steps):
                bands = self.maps.bands(self.maps.period.hours[step], self.layer, window)
                cells[place] = bands[band][inside]
        return cells.reshape([len(axis) for axis in chosen if axis.ndim])

"""An output folder as an xarray dataset, without reading its rasters."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from geocal.aggregate.maps import HourlyMaps
from geocal.mapping.surface import xarray_library
from geocal.publish import OutputFolder

if TYPE_CHECKING:
    import xarray


def open_maps(
    folder: str | Path | OutputFolder,
    start: str | datetime | None = None,
    end: str | datetime | None = None,
    *,
    chunks: Any = None,
) -> "xarray.Dataset":
    """The final maps in an output folder, on `time`, `y` and `x`. Needs the `netcdf` extra.

    The variables are the estimate and its 90% interval, such as `pm25`, `pm25_low` and
    `pm25_high`. `time` is the start of each hour that has a map, in UTC. Only the hours and
    cells that are used are read.

    Parameters
    ----------
    folder : path
        The `out` folder of `geocal run`.
    start, end : str or datetime, optional
        The first hour to use and the first not to. With no offset they are the region's local
        times.
    chunks : optional
        As for `xarray.open_dataset`: with dask, ``{"time": 24}`` works through a day at a time.
    """
    xarray = xarray_library()
    from geocal.aggregate.backend import MapsBackend

    return xarray.open_dataset(HourlyMaps(folder, start, end), engine=MapsBackend, chunks=chunks)

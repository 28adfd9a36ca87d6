"""Values that keep their georeferencing with them."""

from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np
from affine import Affine
from numpy.typing import ArrayLike
from rasterio.io import MemoryFile
from rasterio.transform import array_bounds

from geocal.area import project
from geocal.errors import InputError

if TYPE_CHECKING:
    import xarray
    from matplotlib.axes import Axes

NODATA = -9999.0
TILE = 256


@dataclass(frozen=True, eq=False)
class Surface:
    """A north-up raster, such as an hour's estimate or a period's mean.

    Attributes
    ----------
    values : numpy.ndarray
        float32, shaped (rows, columns); NaN where there is no estimate.
    transform : affine.Affine
        From (column, row) to `crs`.
    crs : str
        Projected, and in metres.

    Examples
    --------
    >>> from geocal import aggregate
    >>> surface = aggregate.period_mean(aggregate.HourlyMaps("maps"))
    >>> surface.sample(lon=[120.66, 0], lat=[24.15, 0]) > 0
    array([ True, False])
    """

    values: np.ndarray
    transform: Affine
    crs: str

    def sample(self, lon: ArrayLike, lat: ArrayLike) -> np.ndarray:
        """An array of the cells' values at `lon` and `lat` [degrees]; NaN outside the surface."""
        x, y = project(np.atleast_1d(lon), np.atleast_1d(lat), self.crs).T
        row = np.floor((y - self.transform.f) / self.transform.e)
        column = np.floor((x - self.transform.c) / self.transform.a)
        rows, columns = self.values.shape
        inside = (row >= 0) & (row < rows) & (column >= 0) & (column < columns)
        found = np.full(len(x), np.nan)
        found[inside] = self.values[row[inside].astype(int), column[inside].astype(int)]
        return found

    def to_xarray(self, name: str | None = None) -> "xarray.DataArray":
        """An `xarray.DataArray` called `name`, on `y` and `x`, with `rio.crs` set.

        It needs the extra `netcdf`.
        """
        rows, columns = self.values.shape
        x = self.transform.c + (np.arange(columns) + 0.5) * self.transform.a
        y = self.transform.f + (np.arange(rows) + 0.5) * self.transform.e
        array = xarray_library().DataArray(self.values, {"y": y, "x": x}, ("y", "x"), name)
        array = array.rio.write_crs(self.crs).rio.write_coordinate_system()
        return array.rio.write_transform(self.transform).rio.write_nodata(NODATA, encoded=True)

    def plot(self, ax: "Axes | None" = None, label: str | None = "", **style: Any) -> "Axes":
        """Draw the cells, in the metres of `crs`.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            By default, those of a new figure.
        label : str or None
            The colour bar's title. None leaves the bar out.
        **style
            Keywords of Matplotlib's `imshow`, such as `vmin` and `cmap`.

        Returns
        -------
        matplotlib.axes.Axes
        """
        if ax is None:
            from matplotlib import pyplot

            _, ax = pyplot.subplots(layout="compressed")
        west, south, east, north = array_bounds(*self.values.shape, self.transform)
        style = {"cmap": "YlOrBr", "interpolation": "nearest"} | style
        image = ax.imshow(self.values, extent=(west, east, south, north), origin="upper", **style)
        ax.set(xlabel="Easting (m)", ylabel="Northing (m)")
        ax.ticklabel_format(style="plain", useOffset=False)
        ax.locator_params(axis="x", nbins=4)
        if label is not None:
            ax.figure.colorbar(image, ax=ax, label=label)
        return ax

    def to_file(self, path: str | Path, unit: str = "", description: str = "") -> Path:
        """Write a Cloud Optimized GeoTIFF at `path`, replacing any file there, and return that.

        `unit` and `description` label its band.
        """
        path = Path(path).expanduser()
        if path.suffix.lower() not in (".tif", ".tiff"):
            raise InputError(
                f"{path} does not end in .tif, and a surface is saved as a GeoTIFF. For NetCDF "
                "use to_xarray().to_netcdf(), and for a picture plot().figure.savefig()."
            )
        write_geotiff(path, {description: self}, unit, {})
        return path


def write_geotiff(path: Path, bands: dict[str, Surface], unit: str, tags: dict[str, str]) -> None:
    """Write a Cloud Optimized GeoTIFF of float32 bands, by description. NaN becomes `NODATA`."""
    first = next(iter(bands.values()))
    height, width = first.values.shape
    values = np.array([surface.values for surface in bands.values()], dtype=np.float32)
    with MemoryFile() as memory:
        with memory.open(
            driver="COG",
            width=width,
            height=height,
            count=len(bands),
            dtype="float32",
            crs=first.crs,
            transform=first.transform,
            nodata=NODATA,
            blocksize=TILE,
            compress="deflate",
            level=1,
            overview_resampling="average",
        ) as raster:
            raster.write(np.where(np.isfinite(values), values, NODATA))
            raster.descriptions = tuple(bands)
            raster.units = (unit,) * len(bands)
            raster.update_tags(**tags)
        # GDAL only logs a write that fails on closing. Python raises, so a full disk is noticed.
        path.write_bytes(memory.read())


def xarray_library() -> ModuleType:
    """xarray, with rioxarray's `rio` on its objects."""
    try:
        import rioxarray  # noqa: F401
        import xarray
    except ImportError:
        raise InputError(
            'xarray is in the netcdf extra. In geocal\'s folder: pip install ".[netcdf]"'
        ) from None
    return xarray

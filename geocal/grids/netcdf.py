"""Model fields in NetCDF, as CAMS, GEOS-CF and NAQFC deliver them."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from affine import Affine

from geocal.area import on_globe
from geocal.errors import InputError
from geocal.grids.frames import Extent, Frame, misses_the_region
from geocal.mapping.idw import idw
from geocal.mapping.layers import Layer
from geocal.neighbours import nearest, nearest_others

if TYPE_CHECKING:
    from xarray import DataArray, Dataset

SUFFIXES = (".nc", ".nc4", ".netcdf", ".cdf")
VARIABLES = {"pm25": r"pm_?2[p_.]?5|pmtf", "pm10": r"pm_?10|pmtc", "no2": "no2", "o3": "g?o3|ozcon"}
AXES = {"lon": "(grid_|x)?lon(g|gitude)?", "lat": "(grid_|x)?lat(itude)?"}


@contextmanager
def open_netcdf(path: Path, extent: Extent, variable: str | None, of: str) -> Iterator[list[Frame]]:
    """The fields at ground level of `variable`; by default the only one, or pollutant `of`'s."""
    try:
        import netCDF4  # noqa: F401
        import xarray
    except ImportError:
        raise InputError(f'Reading {path} needs: pip install "geocal[netcdf]"') from None
    try:
        file = xarray.open_dataset(path, engine="netcdf4", decode_timedelta=False)
    except (OSError, ValueError):
        raise InputError(f"{path} cannot be read as NetCDF. Is its download complete?") from None
    with file:
        lon, lat = (_axis(file, axis, path) for axis in AXES)
        field = file[_variable(file, variable, of, {*lon.dims, *lat.dims}, path, (lon, lat))]
        times = _times(file, path)
        for dimension in set(field.dims) - {*lon.dims, *lat.dims, *times.dims}:
            field = field.isel({dimension: _ground(field[dimension])})
        regrid, unit = _regridder(lon, lat, extent, path), field.attrs.get("units", "")
        yield [
            Frame(
                None if pd.isna(time) else pd.Timestamp(time, tz="UTC").round("s"),
                unit,
                partial(regrid, field, dict(zip(times.dims, index, strict=True))),
            )
            for index, time in np.ndenumerate(times.to_numpy())
        ]


def _axis(file: "Dataset", axis: str, path: Path) -> "DataArray":
    for name in file.variables:
        if re.fullmatch(AXES[axis], str(name).lower()):
            return file[name]
    raise InputError(f"{path} has no longitudes and latitudes. Add them, or save it as a GeoTIFF.")


def _variable(
    file: "Dataset", given: str | None, of: str, plane: set[Any], path: Path, axes: tuple[Any, ...]
) -> str:
    names = [str(name) for name, field in file.data_vars.items() if plane <= set(field.dims)]
    names = [name for name in names if name not in (axis.name for axis in axes)]
    if given:
        found = [name for name in names if name == given]
    else:
        meant = {k: [n for n in names if re.match(v, n.lower())] for k, v in VARIABLES.items()}
        # A lone variable will do, unless it is named as another pollutant.
        found = meant.get(of) or ([] if any(meant.values()) else names)
    if len(found) != 1:
        raise InputError(
            f"{path} holds {', '.join(names) or 'no field'}. Which is {of}? Name it with "
            'background = { files = "…", variable = "NAME" }, or give a file with one field.'
        )
    return found[0]


def _times(file: "Dataset", path: Path) -> "DataArray":
    """Each field's instant, or the middle of its bounds. NaT if the file has no time."""
    import xarray

    name = next((n for n in ("valid_time", "time", "Time") if n in file.variables), None)
    if name is None:
        return xarray.DataArray(np.datetime64("NaT", "s"))
    times = file[name]
    if (bounds := times.attrs.get("bounds", times.encoding.get("bounds"))) in file.variables:
        first, last = np.moveaxis(file[bounds].to_numpy(), -1, 0)
        return times.variable.copy(data=first + (last - first) / 2)  # type: ignore[return-value]
    if times.dtype.kind == "M":
        return times
    # CAMS Europe counts hours from a date that only the description gives.
    day = re.search(r"from (\d{8})", times.attrs.get("long_name", ""))
    if not day or times.attrs.get("units") != "hours":
        raise InputError(f"{path}: its times have no unit such as 'hours since 2020-01-01'.")
    hours = pd.Timestamp(day[1]) + pd.to_timedelta(times.to_numpy().astype(float), unit="h")
    return xarray.DataArray(hours.to_numpy(), dims=times.dims)


def _ground(levels: "DataArray") -> int:
    """Heights count up from the ground; pressures and most models' levels, down to it."""
    upward = levels.attrs.get("units") in ("m", "km") or levels.attrs.get("positive") == "up"
    return int(np.argmin(levels.to_numpy()) if upward else np.argmax(levels.to_numpy()))


def _regridder(lon: "DataArray", lat: "DataArray", extent: Extent, path: Path) -> Any:
    """A function from a field, and its time's indices, to the part around the region."""
    outline = extent.outline("EPSG:4326")
    (west, south), (east, north) = outline.min(axis=0), outline.max(axis=0)
    middle = (west + east) / 2
    x, y = (lon.to_numpy().astype(float) - middle + 180) % 360 + middle - 180, lat.to_numpy()
    if x.ndim == 1:
        columns, rows = _around(x, west, east, path), _around(y, south, north, path)
        if _is_even(x[columns]) and _is_even(y[rows]):
            dx, dy = np.diff(x[columns]).mean(), np.diff(y[rows].astype(float)).mean()
            transform = Affine(dx, 0, x[columns[0]] - dx / 2, 0, dy, y[rows[0]] - dy / 2)

            def cut(field: "DataArray", when: dict[str, int]) -> Layer:
                plane = field.isel(when, missing_dims="ignore").transpose(*lat.dims, *lon.dims)
                return Layer(plane[rows, columns].to_numpy(), transform, "EPSG:4326")

            return cut
        x, y = np.meshgrid(x, y)
    dimensions = lat.dims if lat.ndim == 2 else (*lat.dims, *lon.dims)
    near = (x > west - 1) & (x < east + 1) & (y > south - 1) & (y < north + 1)
    if near.sum() < 4:
        raise misses_the_region(path)
    nodes = np.column_stack([x[near], y[near]]).astype(float)
    step = max(np.median(nearest_others(nodes, 1)[0]), (east - west) / extent.pixels)
    plane = np.meshgrid(*(np.arange(a, b + step, step) for a, b in ((west, east), (south, north))))
    targets = np.column_stack([axis.ravel() for axis in plane])
    outside = nearest(nodes, targets)[0][:, 0] > 2 * step
    nodes, targets = on_globe(nodes), on_globe(targets)

    def resample(field: "DataArray", when: dict[str, int]) -> Layer:
        values = field.isel(when, missing_dims="ignore").transpose(*dimensions).to_numpy()[near]
        found = np.where(outside, np.nan, idw(nodes, values, targets, neighbours=4))
        transform = Affine(step, 0, west - step / 2, 0, step, south - step / 2)
        return Layer(found.reshape(plane[0].shape), transform, "EPSG:4326")

    return resample


def _around(axis: np.ndarray, low: float, high: float, path: Path) -> np.ndarray:
    """The indices, in rising order of their values, that cover a range."""
    values, order = np.unique(axis, return_index=True)
    step = np.median(np.diff(values)) if len(values) > 1 else 0
    if len(found := order[(values >= low - 1.5 * step) & (values <= high + 1.5 * step)]) < 2:
        raise misses_the_region(path)
    return found


def _is_even(axis: np.ndarray) -> bool:
    steps = np.diff(axis)
    return bool(np.ptp(steps) < 0.05 * steps.mean())

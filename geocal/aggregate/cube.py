"""The hours as one NetCDF file that follows the CF conventions."""

from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pyproj import CRS

from geocal.aggregate.maps import HourlyMaps
from geocal.area import transformer
from geocal.errors import InputError
from geocal.publish.geotiff import NODATA
from geocal.publish.stored import Layer
from geocal.publish.summary import title
from geocal.storage import replacing

STANDARD_NAMES = {
    "pm25": "mass_concentration_of_pm2p5_ambient_aerosol_particles_in_air",
    "pm10": "mass_concentration_of_pm10_ambient_aerosol_particles_in_air",
    "no2": "mass_concentration_of_nitrogen_dioxide_in_air",
    "o3": "mass_concentration_of_ozone_in_air",
}
EPOCH = pd.Timestamp("1970-01-01T00:00Z")
# Chunks of one hour can be written in order and never read back.
CHUNK_CELLS = 512


def write_netcdf(maps: HourlyMaps, path: str | Path) -> Path:
    """Write the estimate and its 90% interval, with dimensions time, y and x.

    Hours with no map are left out. Needs the `netcdf` extra.
    """
    netcdf = netcdf_library()
    with replacing(Path(path)) as scratch:
        try:
            with netcdf.Dataset(scratch, "w") as cube:
                _describe(cube, maps)
                _add_coordinates(cube, maps)
                variables = dict(_add_variables(cube, maps))
                for step, hour in enumerate(maps.track(maps.period.hours, "Writing the cube")):
                    for layer, variable in variables.items():
                        variable[step] = np.nan_to_num(maps.read(hour, layer), nan=NODATA)
        except RuntimeError as error:
            # The library's one error for a write that failed, as on a full disk.
            raise OSError(f"Could not write {path}: {error}") from error
    return Path(path)


def netcdf_library() -> Any:
    try:
        import netCDF4
    except ImportError:
        raise InputError(
            'Writing NetCDF needs the netcdf extra. In geocal\'s folder: pip install ".[netcdf]"'
        ) from None
    return netCDF4


def _describe(cube: Any, maps: HourlyMaps) -> None:
    cube.Conventions = "CF-1.8"
    cube.title = title(maps.summary)
    cube.source = f"geocal {version('geocal')}: low-cost sensors calibrated against stations"
    cube.timezone = maps.timezone
    if maps.credits:
        cube.attribution = "; ".join(maps.credits)


def _add_coordinates(cube: Any, maps: HourlyMaps) -> None:
    def add(name: str, dimensions: tuple[str, ...], values: np.ndarray, **attributes: str) -> None:
        variable = cube.createVariable(name, values.dtype, dimensions, zlib=True, complevel=1)
        variable.setncatts(attributes)
        variable[:] = values

    rows, columns = maps.shape
    sizes = {"time": len(maps.period.hours), "y": rows, "x": columns, "ends": 2}
    for name, size in sizes.items():
        cube.createDimension(name, size)
    minutes = ((pd.DatetimeIndex(maps.period.hours) - EPOCH) // pd.Timedelta(minutes=1)).to_numpy()
    minutes = minutes.astype(np.int32)
    add(
        "time",
        ("time",),
        minutes,
        standard_name="time",
        long_name="Start of the hour, UTC",
        units="minutes since 1970-01-01 00:00:00",
        calendar="standard",
        axis="T",
        bounds="time_bounds",
    )
    add("time_bounds", ("time", "ends"), np.column_stack([minutes, minutes + 60]))
    x = maps.transform.c + (np.arange(columns) + 0.5) * maps.transform.a
    y = maps.transform.f + (np.arange(rows) + 0.5) * maps.transform.e
    add("x", ("x",), x, standard_name="projection_x_coordinate", units="m", axis="X")
    add("y", ("y",), y, standard_name="projection_y_coordinate", units="m", axis="Y")
    lon, lat = transformer(maps.crs, "EPSG:4326").transform(*np.meshgrid(x, y))
    add("lon", ("y", "x"), lon, standard_name="longitude", units="degrees_east")
    add("lat", ("y", "x"), lat, standard_name="latitude", units="degrees_north")
    cube.createVariable("crs", "i4").setncatts(CRS(maps.crs).to_cf())


def _add_variables(cube: Any, maps: HourlyMaps) -> Iterator[tuple[Layer, Any]]:
    name, label = maps.pollutant.name, maps.pollutant.label
    estimate = {
        "standard_name": STANDARD_NAMES[name],
        "long_name": f"{label} hourly mean",
        "cell_methods": "time: mean",
        "ancillary_variables": f"{name}_low {name}_high",
    }
    layers: dict[Layer, dict[str, str]] = {
        "estimate": estimate,
        "low": {"long_name": f"{label}, lower end of the 90% interval"},
        "high": {"long_name": f"{label}, upper end of the 90% interval"},
    }
    for layer, attributes in layers.items():
        variable = cube.createVariable(
            name if layer == "estimate" else f"{name}_{layer}",
            "f4",
            ("time", "y", "x"),
            fill_value=NODATA,
            zlib=True,
            complevel=1,
            chunksizes=(1, *(min(size, CHUNK_CELLS) for size in maps.shape)),
            chunk_cache=4 * CHUNK_CELLS**2,
        )
        variable.setncatts(
            attributes | {"units": "ug m-3", "grid_mapping": "crs", "coordinates": "lat lon"}
        )
        yield layer, variable

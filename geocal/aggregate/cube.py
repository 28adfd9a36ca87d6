"""The hours as one cube under the CF conventions: a lazy xarray dataset, or a NetCDF file."""

import math
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from pyproj import CRS, Proj

from geocal import __version__
from geocal.area import transformer
from geocal.errors import InputError
from geocal.mapping.surface import NODATA, xarray_library
from geocal.period.maps import HourlyMaps, Moment
from geocal.publish.folder import Folder
from geocal.publish.stored import Layer
from geocal.publish.summary import title
from geocal.storage import replacing

if TYPE_CHECKING:
    import xarray

STANDARD_NAMES = {
    "pm25": "mass_concentration_of_pm2p5_ambient_aerosol_particles_in_air",
    "pm10": "mass_concentration_of_pm10_ambient_aerosol_particles_in_air",
    "no2": "mass_concentration_of_nitrogen_dioxide_in_air",
    "o3": "mass_concentration_of_ozone_in_air",
}
TIME = {"standard_name": "time", "long_name": "Start of the hour, UTC", "axis": "T"}
TIME_ENCODING = {"units": "minutes since 1970-01-01 00:00:00", "calendar": "standard"}
EPOCH = pd.Timestamp("1970-01-01T00:00Z")
# CF's names for a stereographic projection's parameters, by their EPSG codes.
STEREOGRAPHIC = {
    "8801": "latitude_of_projection_origin",
    "8802": "longitude_of_projection_origin",
    "8805": "scale_factor_at_projection_origin",
    "8806": "false_easting",
    "8807": "false_northing",
}
# How far CF's terms alone may move a cell. The Dutch grid's move up to 10 m.
MOST_SHIFT_M = 20
# Chunks of one hour can be written in order and never read back.
CHUNK_CELLS = 512
DIMENSIONS = "time", "y", "x"
# rioxarray finds a CRS by this name even after arithmetic has dropped the pointer to it.
CRS_COORDINATE = "spatial_ref"


def open_maps(
    folder: Folder,
    start: Moment = None,
    end: Moment = None,
    *,
    chunks: Any = None,
) -> "xarray.Dataset":
    """Open an output folder as a lazy xarray dataset. It needs the extra `netcdf`.

    The variables are the estimate and its 90% interval, such as `pm25`, `pm25_low` and `pm25_high`.
    `time` is the start of each hour that has a final map, in UTC. Only the hours and cells that you
    use are read, but without `chunks` a mean over time loads all its hours.

    Parameters
    ----------
    folder : path
        The `out` folder of `geocal run`.
    start, end : str or datetime, optional
        The first hour to use and the first not to. With no offset they are the region's local
        times.
    chunks : optional
        As for `xarray.open_dataset`: with dask, ``{"time": 24}`` works through a day at a time.

    Returns
    -------
    xarray.Dataset
        In µg/m³, with `x` and `y` in the metres of `rio.crs`.

    Examples
    --------
    To select by longitude and latitude, project them first:

    >>> import geocal
    >>> from pyproj import Transformer
    >>> cube = geocal.open_maps("maps")
    >>> to_map = Transformer.from_crs("EPSG:4326", cube.rio.crs, always_xy=True)
    >>> x, y = to_map.transform(120.66, 24.15)
    >>> cube["pm25"].sel(x=x, y=y, method="nearest").dims
    ('time',)
    """
    xarray = xarray_library()
    from geocal.aggregate.xarray_backend import LazyBackend, lazy_layer

    maps = HourlyMaps(folder, start, end)
    cube = xarray.Dataset(
        coords=maps.surface(np.zeros(maps.shape)).to_xarray().coords, attrs=_global_attributes(maps)
    )
    # In UTC but with no zone, as xarray reads times from NetCDF and can write them to it.
    times = pd.DatetimeIndex(maps.period.hours).tz_localize(None).as_unit("ns")
    cube["time"] = xarray.Variable("time", times, TIME, TIME_ENCODING | {"dtype": "int32"})
    # From the transform, rioxarray knows the cells' size even if there is only one.
    placing = {"GeoTransform": cube[CRS_COORDINATE].GeoTransform, **_grid_mapping(maps)}
    cube.coords[CRS_COORDINATE] = xarray.Variable((), np.int32(0), placing)
    for axis in "x", "y":
        cube[axis].encoding["_FillValue"] = None
    chunking = {"preferred_chunks": {"time": 1}}
    encoding = {"grid_mapping": CRS_COORDINATE, "_FillValue": NODATA, **chunking}
    for layer, (name, attributes) in _data_variables(maps).items():
        cube[name] = xarray.Variable(DIMENSIONS, lazy_layer(maps, layer), attributes, encoding)
    return xarray.open_dataset(cube, engine=LazyBackend, chunks=chunks)


def write_netcdf(maps: HourlyMaps, path: str | Path) -> Path:
    """Write the estimate and its 90% interval, with dimensions time, y and x.

    Parameters
    ----------
    maps : HourlyMaps
        Hours with no map are left out.
    path : path
        The NetCDF file, which replaces any there. Writing it needs the `netcdf` extra.

    Returns
    -------
    pathlib.Path
        The file. Its values are in µg/m³.

    Notes
    -----
    The file follows CF 1.8, and has `lon`, `lat` and each hour's bounds. GDAL and rioxarray read
    its exact CRS. An oblique stereographic CRS, such as EPSG:28992, is written as CF's
    `stereographic`, so a reader that ignores `crs_wkt` is off by up to 10 m in the Netherlands. A
    CRS that CF cannot describe to 20 m, such as EPSG:2056, 3857 or 5514, is given by `lon`, `lat`
    and a `crs` attribute. Version 6.1 of the IOOS checker wrongly rejects every `mercator` grid
    mapping.

    Examples
    --------
    >>> from geocal import aggregate
    >>> aggregate.write_netcdf(aggregate.HourlyMaps("maps"), "cube.nc").name
    'cube.nc'
    """
    netcdf, path = netcdf_library(), Path(path)
    with replacing(path) as scratch:
        try:
            with netcdf.Dataset(scratch, "w") as cube:
                cube.setncatts(_global_attributes(maps))
                _add_coordinates(cube, maps)
                variables = _add_variables(cube, maps)
                cube.set_auto_maskandscale(False)
                steps = maps.track(range(len(maps.period.hours)), "Writing the cube")
                for step, layers in zip(steps, maps.stream(interval=True), strict=True):
                    for variable, values in zip(variables, layers, strict=True):
                        variable[step] = np.where(np.isnan(values), NODATA, values)
        except RuntimeError as error:
            # The library's one error for a write that failed, as on a full disk.
            raise OSError(f"Could not write {path}: {error}") from error
    return path


def netcdf_library() -> Any:
    try:
        import netCDF4
    except ImportError:
        raise InputError(
            'Writing NetCDF needs the netcdf extra. In geocal\'s folder: pip install ".[netcdf]"'
        ) from None
    return netCDF4


def _global_attributes(maps: HourlyMaps) -> dict[str, str]:
    program = f"geocal {__version__}"
    return {
        "Conventions": "CF-1.8",
        "title": title(maps.summary),
        "source": f"{program}: low-cost sensors calibrated against stations",
        # Without the time of writing, the same hours always give the same file.
        "history": f"Stacked from hourly GeoTIFFs by {program}",
        "timezone": maps.timezone,
    } | ({"attribution": "; ".join(maps.credits)} if maps.credits else {})


def _data_variables(maps: HourlyMaps) -> dict[Layer, tuple[str, dict[str, str]]]:
    """The name and the attributes of each layer's variable."""
    name, label, units = maps.pollutant.name, maps.pollutant.label, {"units": "ug m-3"}
    estimate = {
        "standard_name": STANDARD_NAMES[name],
        "long_name": f"{label} hourly mean",
        "cell_methods": "time: mean",
        "ancillary_variables": f"{name}_low {name}_high",
    }
    return {
        "estimate": (name, estimate | units),
        "low": (f"{name}_low", {"long_name": f"{label}, lower end of the 90% interval"} | units),
        "high": (f"{name}_high", {"long_name": f"{label}, upper end of the 90% interval"} | units),
    }


def _grid_mapping(maps: HourlyMaps) -> dict[str, Any]:
    """The CRS as `crs_wkt`, and in CF's own terms if they can state it."""
    crs = CRS(maps.crs)
    terms = _cf_terms(crs.to_2d())
    if "grid_mapping_name" in terms:
        west, south, east, north = maps.summary["bounds"]
        x, y = np.meshgrid([west, east], [south, north])
        moved_x, moved_y = Proj(CRS.from_cf(terms))(*Proj(crs)(x, y, inverse=True))
        if np.hypot(moved_x - x, moved_y - y).max() <= MOST_SHIFT_M:
            return {"crs_wkt": crs.to_wkt(), **terms}
    return {"crs_wkt": crs.to_wkt()}


def _cf_terms(crs: CRS) -> dict[str, Any]:
    # pyproj warns when it drops a parameter. The caller measures whether that matters.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        terms = crs.to_cf()
    projection = crs.coordinate_operation
    if projection and crs.geodetic_crs and projection.method_name == "Oblique Stereographic":
        # CF has one stereographic projection, and does not say by which formulas.
        terms = crs.geodetic_crs.to_cf() | {"grid_mapping_name": "stereographic"}
        terms |= {STEREOGRAPHIC[each.code]: each.value for each in projection.params}
    # pyproj leaves these origins implied, and CF requires them.
    origin, kind = "latitude_of_projection_origin", terms.get("grid_mapping_name")
    if kind == "lambert_conformal_conic" and origin not in terms:
        terms[origin] = terms["standard_parallel"]
    if kind == "polar_stereographic" and origin not in terms:
        terms[origin] = math.copysign(90, terms["standard_parallel"])
    del terms["crs_wkt"]
    return terms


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
    add("time", ("time",), minutes, **TIME, **TIME_ENCODING, bounds="time_bounds")
    add("time_bounds", ("time", "ends"), np.column_stack([minutes, minutes + 60]))
    x = maps.transform.c + (np.arange(columns) + 0.5) * maps.transform.a
    y = maps.transform.f + (np.arange(rows) + 0.5) * maps.transform.e
    add("x", ("x",), x, standard_name="projection_x_coordinate", units="m", axis="X")
    add("y", ("y",), y, standard_name="projection_y_coordinate", units="m", axis="Y")
    lon, lat = transformer(maps.crs, "EPSG:4326").transform(*np.meshgrid(x, y))
    add("lon", ("y", "x"), lon, standard_name="longitude", units="degrees_east")
    add("lat", ("y", "x"), lat, standard_name="latitude", units="degrees_north")


def _add_variables(cube: Any, maps: HourlyMaps) -> list[Any]:
    mapping = _grid_mapping(maps)
    if "grid_mapping_name" in mapping:
        cube.createVariable("crs", "i4").setncatts(mapping)
        placed = {"grid_mapping": "crs"}
    else:
        # CF then places cells by `lat` and `lon` alone. GDAL and rioxarray also read this.
        placed = {"crs": CRS(maps.crs).to_wkt("WKT1_GDAL") or mapping["crs_wkt"]}
    variables = []
    for name, attributes in _data_variables(maps).values():
        variable = cube.createVariable(
            name,
            "f4",
            DIMENSIONS,
            fill_value=NODATA,
            zlib=True,
            complevel=1,
            chunksizes=(1, *(min(size, CHUNK_CELLS) for size in maps.shape)),
            chunk_cache=4 * CHUNK_CELLS**2,
        )
        variable.setncatts(attributes | placed | {"coordinates": "lat lon"})
        variables.append(variable)
    return variables

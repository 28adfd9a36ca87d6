"""Read published hours back, under the names that an `HourResult` uses."""

import zlib
from pathlib import Path
from typing import Literal, cast

import numpy as np
import pandas as pd
import rasterio
from rasterio.errors import RasterioIOError
from rasterio.windows import Window

from geocal.area import project
from geocal.errors import InputError
from geocal.mapping.surface import Surface
from geocal.provenance import ROLES
from geocal.publish.folder import OutputFolder
from geocal.publish.names import column_names, hour_files
from geocal.publish.summary import StoredSummary
from geocal.spreadsheet import read_csv
from geocal.storage import read_record
from geocal.times import iso, latest_credible

Layer = Literal["estimate", "low", "high", "intercept", "slope"]
# Each layer's file, band and product.
LAYERS = {
    "estimate": ("estimate", 1, "raster"),
    "low": ("interval", 1, "raster"),
    "high": ("interval", 2, "raster"),
    "intercept": ("intercept", 1, "coefficients"),
    "slope": ("slope", 1, "coefficients"),
}


def read_summary(
    folder: OutputFolder, start: pd.Timestamp, *, private: bool = False
) -> StoredSummary:
    """An hour's `summary.json`.

    Parameters
    ----------
    folder : OutputFolder
    start : pandas.Timestamp
        The start of the hour, in UTC, as `folder.hours()` lists it.
    private : bool
        Whether to read the full version, where the private folder has one. That may name sensors
        that must not be published.

    Returns
    -------
    dict
    """
    return _located(folder, start, private)[1]


def read_surface(folder: OutputFolder, start: pd.Timestamp, layer: Layer = "estimate") -> Surface:
    """One of an hour's rasters.

    Parameters
    ----------
    folder : OutputFolder
        The output folder.
    start : pandas.Timestamp
        The start of the hour, in UTC.
    layer : {"estimate", "low", "high", "intercept", "slope"}
        The estimate, an end of its 90% interval, or a coefficient of the calibration.

    Returns
    -------
    Surface
        In µg/m³, except for the slope. NaN where there is no estimate.

    Examples
    --------
    >>> folder = OutputFolder("maps")
    >>> read_surface(folder, folder.hours()[-1], "high").crs
    'EPSG:32651'
    """
    path, summary = _located(folder, start, private=False)
    file, band, product = LAYERS[layer]
    name = hour_files(summary["pollutant"], start)[file]
    return read_geotiff(_existing(path / name, product), band, summary["crs"])


def read_estimate(folder: OutputFolder, start: pd.Timestamp) -> dict[str, Surface]:
    """An hour's `estimate`, `low` and `high`."""
    layers: list[Layer] = ["estimate", "low", "high"]
    return {layer: read_surface(folder, start, layer) for layer in layers}


def read_geotiff(path: Path, band: int | None, crs: str, window: Window | None = None) -> Surface:
    """A band, or with None all bands, of a raster known to be in `crs`. NaN is no value."""
    # Otherwise GDAL lists the folder, probes for side files and compares the CRS with EPSG's.
    settings = rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="EMPTY_DIR", GTIFF_SRS_SOURCE="GEOKEYS")
    try:
        with settings, rasterio.open(path) as raster:
            values = raster.read(band, window=window)
            transform = raster.transform if window is None else raster.window_transform(window)
            values[values == raster.nodata] = np.nan
    except RasterioIOError:
        raise InputError(f"{path} is damaged. Delete its folder and map the hour again.") from None
    return Surface(values, transform, crs)


def read_sensors(
    folder: OutputFolder, start: pd.Timestamp, *, private: bool = False
) -> pd.DataFrame:
    """An hour's table of sensors.

    Parameters
    ----------
    folder : OutputFolder
        The output folder.
    start : pandas.Timestamp
        The start of the hour, in UTC.
    private : bool
        Whether to read the full table, where the private folder has one. It must not be published.

    Returns
    -------
    pandas.DataFrame
        The columns of `HourResult.sensors`, with `x` and `y` in the metres of the rasters' CRS.

    Examples
    --------
    >>> folder = OutputFolder("maps")
    >>> len(read_sensors(folder, folder.hours()[-1]))
    60
    """
    return _read_table(*_located(folder, start, private), "sensors.csv")


def read_stations(
    folder: OutputFolder, start: pd.Timestamp, *, private: bool = False
) -> pd.DataFrame:
    """An hour's table of stations.

    Parameters
    ----------
    folder : OutputFolder
    start : pandas.Timestamp
        The start of the hour, in UTC.
    private : bool
        Whether to read the full table, where the private folder has one. It must not be published.

    Returns
    -------
    pandas.DataFrame
        The columns of `HourResult.stations`, with `x` and `y` in the metres of the rasters' CRS.
    """
    return _read_table(*_located(folder, start, private), "stations.csv")


def read_tables(
    folder: OutputFolder, start: pd.Timestamp, *, private: bool = False
) -> dict[str, pd.DataFrame]:
    """An hour's `sensors` and `stations`; neither if it was stored without its points."""
    if not (folder.hour(start) / "sensors.csv").exists():
        return {}
    return {role: _read_table(*_located(folder, start, private), f"{role}.csv") for role in ROLES}


def summary_if_any(path: Path) -> StoredSummary | None:
    """The summary in a folder, or None if it is missing or damaged. A newer format is refused."""
    return cast(StoredSummary, read_record(path / "summary.json", replaceable=True)) or None


def newest_summary(folder: OutputFolder) -> StoredSummary | None:
    """The summary of the newest hour. While `latest/` is sound, `hours/` need not be listed."""
    latest, limit = summary_if_any(folder.public / "latest"), latest_credible()
    shown = pd.Timestamp(latest["start"]) if latest else None
    if shown and shown <= limit and summary_if_any(folder.hour(shown)):
        hours = sorted(hour for hour in {shown, *folder.changed()} if hour <= limit)
    else:
        hours = folder.hours()
    return next(filter(None, (summary_if_any(folder.hour(hour)) for hour in hours[::-1])), None)


def current_summary(folder: OutputFolder) -> StoredSummary | None:
    """The summary of the provisional map if there is one, or else of the newest hour."""
    return summary_if_any(folder.public / "now") or newest_summary(folder)


def is_intact(folder: Path, files: dict[str, str]) -> bool:
    """Whether the `files` of a summary are as written. Only those touched since are read."""
    try:
        written_ns = (folder / "summary.json").stat().st_mtime_ns
        for name, expected in files.items():
            stat = (folder / name).stat()
            untouched = stat.st_ctime_ns < written_ns and expected.startswith(f"{stat.st_size}:")
            if not (untouched or checksum(folder / name) == expected):
                return False
    except OSError:
        return False
    return True


def checksum(path: Path) -> str:
    """A file's size and CRC-32, as `summary.json` lists them."""
    content = path.read_bytes()
    return f"{len(content)}:{zlib.crc32(content):08x}"


def _located(
    folder: OutputFolder, start: pd.Timestamp, private: bool
) -> tuple[Path, StoredSummary]:
    path = folder.hour(start)
    if not path.is_dir():
        raise InputError(f"{folder.public} has no map of {iso(start)}. Its hours are in hours/.")
    if (summary := summary_if_any(path)) is None:
        raise InputError(
            f"{path / 'summary.json'} is missing or damaged. Delete {path} and map the hour again."
        )
    kept = folder.private_hour(start)
    full = summary_if_any(kept) if private else None
    # They differ only if a run was stopped between writing the one and the other.
    if full and full["revision"] == summary["revision"]:
        return kept, full
    return path, summary


def _existing(file: Path, product: str) -> Path:
    if not file.exists():
        raise InputError(f"{file} does not exist. Map the hour with {product} among `products`.")
    return file


def _read_table(path: Path, summary: StoredSummary, name: str) -> pd.DataFrame:
    table = read_csv(_existing(path / name, "points"))
    table = table.rename(columns={v: k for k, v in column_names(summary["pollutant"]).items()})
    # A column of whole numbers is still a measurement.
    whole = table.select_dtypes("integer").columns
    table = table.astype({column: float for column in whole if not column.startswith("n_")})
    return with_positions(table, summary["crs"])


def with_positions(table: pd.DataFrame, crs: str) -> pd.DataFrame:
    """A table with `x` and `y` in a CRS, which are NaN where it has no position."""
    xy = project(table["lon"], table["lat"], crs)
    xy[~np.isfinite(xy)] = np.nan
    return table.assign(x=xy[:, 0], y=xy[:, 1])

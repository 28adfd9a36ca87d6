"""What the files and columns of an hour are called."""

import tomllib
from pathlib import Path

import pandas as pd

from geocal.times import stamp

HOUR_FILES = tomllib.loads(Path(__file__).with_name("hour_files.toml").read_text("utf-8"))
# Columns that hold a concentration carry the pollutant's name in the files.
CONCENTRATIONS = {
    "value": "",
    "raw": "_raw",
    "corrected": "_corrected",
    "global_value": "_global",
    "low": "_low",
    "high": "_high",
    "value_a": "_a",
    "value_b": "_b",
    "sensor_value": "_sensor",
    "fitted_global": "_fitted_global",
    "fitted_spatial": "_fitted_spatial",
    "heldout": "_heldout",
    "heldout_low": "_heldout_low",
    "heldout_high": "_heldout_high",
    "heldout_raw": "_heldout_raw",
    "heldout_stations_only": "_heldout_stations_only",
    "heldout_without_sensors": "_heldout_without_sensors",
}


def column_names(pollutant: str) -> dict[str, str]:
    """From the names in an `HourResult` to those in the files.

    >>> column_names("pm25")["raw"]
    'pm25_raw'
    """
    return {column: pollutant + suffix for column, suffix in CONCENTRATIONS.items()}


def hour_files(pollutant: str, start: pd.Timestamp | None = None) -> dict[str, str]:
    """The name of each file that an hour can have; with no `start`, its name in `latest/`.

    >>> hour_files("pm25", pd.Timestamp("2020-05-24T00:00Z"))["interval"]
    'pm25_20200524T0000Z_interval.tif'
    """
    stem = pollutant if start is None else f"{pollutant}_{stamp(start)}"
    return {key: file["name"].format(stem=stem) for key, file in HOUR_FILES.items()}

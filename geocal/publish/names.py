"""What the files and columns of an hour are called."""

import pandas as pd

from geocal.times import stamp

# Columns that hold a concentration carry the pollutant's name in the files.
CONCENTRATIONS = {
    "value": "",
    "raw": "_raw",
    "corrected": "_corrected",
    "global_value": "_global",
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
}


def column_names(pollutant: str) -> dict[str, str]:
    """From the names in an `HourResult` to those in the files.

    >>> column_names("pm25")["raw"]
    'pm25_raw'
    """
    return {column: pollutant + suffix for column, suffix in CONCENTRATIONS.items()}


def file_stem(pollutant: str, start: pd.Timestamp) -> str:
    """How the names of an hour's rasters, style and polygons begin."""
    return f"{pollutant}_{stamp(start)}"

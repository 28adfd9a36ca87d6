"""The sensor and station tables, under the column names that users see."""

from pathlib import Path

import pandas as pd

from geocal.result import HourResult


def sensor_table(result: HourResult) -> pd.DataFrame:
    name = result.pollutant.name
    renamed = {"raw": f"{name}_raw", "value": name, "global_value": f"{name}_global"}
    first = ["id", "lon", "lat", "raw", "value", "intercept", "slope", "station_id", "flag"]
    return _ordered(result.sensors, first).rename(columns=renamed)


def station_table(result: HourResult) -> pd.DataFrame:
    name = result.pollutant.name
    renamed = {"value": name, "sensor_value": f"{name}_sensor"}
    renamed |= {c: f"{name}_{c}" for c in result.stations if c.startswith(("heldout", "fitted"))}
    first = ["id", "lon", "lat", "value", "sensor_value", "flag"]
    return _ordered(result.stations, first).rename(columns=renamed)


def _ordered(table: pd.DataFrame, first: list[str]) -> pd.DataFrame:
    return table[first + [c for c in table if c not in (*first, "time", "x", "y")]]


def write_csv(table: pd.DataFrame, path: Path) -> None:
    table.to_csv(path, index=False)

"""The hourly job as one call on tables."""

from datetime import datetime
from pathlib import Path
from typing import Any

import pandas as pd

from geocal.area import Area
from geocal.errors import InputError
from geocal.hour import HourReadings, Mapper
from geocal.pollutants import POLLUTANTS
from geocal.readings import hourly_means, read_boundary, read_readings
from geocal.result import HourResult
from geocal.settings import FileOptions, Region
from geocal.surface import Grid
from geocal.times import parse_time


def run_hour(
    sensors: pd.DataFrame | str | Path,
    stations: pd.DataFrame | str | Path,
    hour: str | datetime | None = None,
    *,
    boundary: Any = None,
    method: str | dict[str, Any] = "auto",
    **settings: Any,
) -> HourResult:
    """Map one hour: by default the latest that both tables hold."""
    chosen = {"name": method} if isinstance(method, str) else method
    region = Region.checked({"method": chosen, **settings})
    pollutant, options = POLLUTANTS[region.pollutant], FileOptions(timezone=region.timezone)
    tables = [
        hourly_means(read_readings(table, options, pollutant), pollutant, region.timezone)
        for table in (sensors, stations)
    ]
    shared = set(tables[0]["time"].unique()) & set(tables[1]["time"].unique())
    if not shared:
        raise InputError("The sensors and the stations share no hours. Check their time zones.")
    if boundary is None:
        area = Area.around(tables[0], tables[1], region.crs)
    else:
        area = Area.within(read_boundary(boundary), region.crs)

    def load(start: pd.Timestamp) -> HourReadings:
        return HourReadings(*(table[table["time"] == start] for table in tables))

    mapper = Mapper(load, Grid(area, region.resolution), region.method, pollutant)
    return mapper.map(max(shared) if hour is None else parse_time(hour, region.timezone))

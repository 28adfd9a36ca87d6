"""Many hours: which are due, and how each one went."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import pandas as pd

from geocal.area import Area
from geocal.errors import NothingToMap
from geocal.hour import HourReadings, Mapper
from geocal.pollutants import POLLUTANTS
from geocal.publish import OutputFolder, refresh_site, write_hour
from geocal.readings import hourly_means, read_boundary
from geocal.settings import Region
from geocal.surface import Grid


@dataclass
class Outcome:
    """How a run went."""

    mapped: list[pd.Timestamp] = field(default_factory=list)
    gaps: dict[pd.Timestamp, str] = field(default_factory=dict)


def map_tables(
    sensors: pd.DataFrame,
    stations: pd.DataFrame,
    folder: OutputFolder,
    region: Region,
    start: pd.Timestamp | None = None,
    end: pd.Timestamp | None = None,
    track: Callable[[Sequence[pd.Timestamp]], Iterable[pd.Timestamp]] = iter,
) -> Outcome:
    """Map and publish every hour of two tables of tidy readings."""
    pollutant = POLLUTANTS[region.pollutant]
    if region.boundary:
        area = Area.within(read_boundary(region.boundary), region.crs)
    else:
        area = Area.around(sensors, stations, region.crs)
    grid = Grid(area, region.resolution)
    tables = [hourly_means(table, pollutant, region.timezone) for table in (sensors, stations)]

    def load(hour: pd.Timestamp) -> HourReadings:
        return HourReadings(*(table[table["time"] == hour] for table in tables))

    mapper, outcome = Mapper(load, grid, region.method, pollutant), Outcome()
    hours = sorted({hour for table in tables for hour in table["time"].unique()})
    for hour in track([h for h in hours if (not start or h >= start) and (not end or h < end)]):
        try:
            write_hour(mapper.map(hour), folder, region)
            outcome.mapped.append(hour)
        except NothingToMap as gap:
            outcome.gaps[hour] = str(gap)
    refresh_site(folder, region, outcome.mapped)
    return outcome

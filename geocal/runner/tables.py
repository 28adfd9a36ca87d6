"""Runs on one table of sensors and one of stations, as files or DataFrames."""

from typing import Any

import pandas as pd

from geocal.area import Area
from geocal.publish import OutputFolder
from geocal.runner.inputs import Inputs
from geocal.runner.outcome import Outcome
from geocal.runner.run import Run, Track
from geocal.runner.sources import ROLES
from geocal.settings import FileSource, Region


def map_tables(
    sensors: Any,
    stations: Any,
    folder: OutputFolder,
    region: Region,
    start: pd.Timestamp | None = None,
    end: pd.Timestamp | None = None,
    track: Track = iter,
    area: Area | None = None,
) -> Outcome:
    """Map and publish the hours of two tables, each anything that `read_readings` takes."""
    inputs = _inputs(sensors, stations, region, folder, area)
    return Run(inputs, folder, start, end, track=track).once()


def open_tables(sensors: Any, stations: Any, region: Region, area: Area | None = None) -> Inputs:
    """Read and check two tables without writing anything.

    The result's `loader()` and `grid` are what a `Mapper` takes, and `shared_hours` lists the
    hours that have both sensors and stations. `area` replaces the region's boundary.
    """
    inputs = _inputs(sensors, stations, region, None, area)
    inputs.read_files(inputs.sources)
    return inputs


def _inputs(
    sensors: Any, stations: Any, region: Region, folder: OutputFolder | None, area: Area | None
) -> Inputs:
    """The tables take the place of the files of each role's first source, if it has one."""
    sources: dict[str, Any] = {}
    tables = {}
    for role, table in zip(ROLES, (sensors, stations), strict=True):
        given = [source for source in getattr(region, role) if isinstance(source, FileSource)]
        source = given[0] if given else FileSource(name=role, files=(role,))
        sources[role], tables[source.name] = (source,), table
    return Inputs(region.model_copy(update=sources), folder, tables, area)

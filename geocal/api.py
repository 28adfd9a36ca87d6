"""The hourly job as one call on tables."""

from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from geocal.area import Area
from geocal.hour import Mapper
from geocal.publish import OutputFolder, refresh_site, write_hour
from geocal.readings import read_boundary
from geocal.result import HourResult
from geocal.runner import Outcome, map_tables, open_tables
from geocal.runner.blocks import described, restricted
from geocal.settings import Region
from geocal.settings.sources import SENSORS_ONLY
from geocal.times import parse_time

Table: TypeAlias = pd.DataFrame | str | Path
Time = str | datetime


@dataclass(frozen=True, eq=False, repr=False)
class MappedHour(HourResult):
    """An `HourResult` that can write itself, and that shows as its map in a notebook."""

    region: Region

    def write(self, out: str | Path) -> Path:
        """Add this hour to an output folder, as `geocal run` would. Returns the hour's folder."""
        folder = OutputFolder(out, self.region.private)
        path = write_hour(self, folder, self.region)
        refresh_site(folder, self.region)
        return path

    def scores(self) -> pd.DataFrame:
        """The errors at held-out stations: of the map, the raw sensors and the stations alone."""
        held_out = self.summary["scores"]["held_out"]
        rows = {name: held_out[name] for name in ("map", "raw_sensors", "stations_only")}
        return pd.DataFrame(rows.values(), pd.Index(rows, name="held out"))

    def _repr_html_(self) -> str:
        from geocal.publish.web import hour_map

        return hour_map(self, self.region)._repr_html_() + self.scores().round(2).to_html()


def run_hour(
    sensors: Table,
    stations: Table,
    hour: Time | None = None,
    *,
    boundary: Any = None,
    **settings: Any,
) -> MappedHour:
    """Map one hour, writing nothing. The hours before it serve as history.

    Parameters
    ----------
    sensors, stations : DataFrame, GeoDataFrame or path
        Readings in any form that `geocal run` takes. [µg/m³]
    hour : str or datetime, optional
        The start of the hour. By default, the latest that both tables hold.
    boundary : path, GeoDataFrame, shapely geometry or "W,S,E,N", optional
        By default, the area around the instruments.
    **settings
        Keys of the region file, such as ``method="paper"``, ``resolution=1000`` [m],
        ``timezone="Asia/Taipei"`` or ``method={"idw_neighbours": 12}``.

    Raises
    ------
    InputError
        A table or a setting cannot be used.
    NothingToMap
        The hour lacks usable sensors or stations.

    Examples
    --------
    >>> from geocal import simulate
    >>> network = simulate(sensors=300, stations=20, hours=2)
    >>> result = run_hour(network.sensors, network.stations, boundary=network.boundary)
    >>> result.summary["start"], result.surface.crs
    ('2025-01-15T01:00:00Z', 'EPSG:32651')
    """
    region, area = _region_and_area(boundary, settings)
    inputs = open_tables(sensors, stations, region, area)
    start = inputs.shared_hours[-1] if hour is None else parse_time(hour, region.timezone)
    load, sources = inputs.loader(), inputs.sources
    mapper = Mapper(load, inputs.grid, region.method, inputs.pollutant, restricted(sources))
    result = described(mapper.map(start), sources, load.snapshots(start), "")
    result = replace(result, summary=result.summary | {"simulated": region.simulated})
    return MappedHour(**vars(result), region=region)


def run_hours(
    sensors: Table,
    stations: Table,
    out: str | Path,
    start: Time | None = None,
    end: Time | None = None,
    *,
    boundary: Any = None,
    **settings: Any,
) -> Outcome:
    """Map every hour from `start` up to, but not including, `end` into the folder `out`.

    This is `geocal run`, and the other arguments are those of `run_hour`. The outcome lists the
    hours that were `mapped` or `unchanged`, and gives the reason for each of the `gaps`.
    """
    region, area = _region_and_area(boundary, settings)
    first, last = (parse_time(time, region.timezone) if time else None for time in (start, end))
    return map_tables(
        sensors, stations, OutputFolder(out, region.private), region, first, last, area=area
    )


def _region_and_area(boundary: Any, settings: dict[str, Any]) -> tuple[Region, Area | None]:
    source = {key: settings.pop(key) for key in SENSORS_ONLY if key in settings}
    region = Region.checked(settings | {"sensors": {"files": "sensors", **source}})
    return region, None if boundary is None else Area.within(read_boundary(boundary), region.crs)

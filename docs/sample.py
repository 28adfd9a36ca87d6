"""Write the simulated files that the tutorial and the how-to pages use.

    python docs/sample.py [FOLDER]

The coast is Taiwan's, from Natural Earth (public domain). Everything else is invented.
"""

import sys
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import shapely

import geocal
from geocal.colocation import simulate_colocation
from geocal.simulation import TAIWAN_OUTLINE

WEST, SOUTH, EAST, NORTH = 120.2, 23.7, 120.9, 24.4
TIMEZONE = "Asia/Taipei"
REGION = f"""\
name = "Central Taiwan"
simulated = true
boundary = "boundary.geojson"
timezone = "{TIMEZONE}"
resolution = 1000
out = "maps"

[[sensors]]
files = "sensors.csv"

[[stations]]
files = "stations.csv"
"""


def write_sample(folder: Path, hours: int = 168, sensors: int = 300) -> None:
    """A network's readings from 13 January 2025, and a co-location campaign."""
    folder.mkdir(parents=True)
    boundary = geocal.read_boundary(TAIWAN_OUTLINE) & shapely.box(WEST, SOUTH, EAST, NORTH)
    network = geocal.simulate(sensors, 15, hours, "2025-01-13T00:00+08:00", boundary, seed=3)
    (folder / "region.toml").write_text(REGION)
    (folder / "boundary.geojson").write_text(shapely.to_geojson(boundary))
    network.sensors.to_csv(folder / "sensors.csv", index=False, date_format="%Y-%m-%dT%H:%MZ")
    network.stations.to_csv(folder / "stations.csv", index=False, date_format="%Y-%m-%dT%H:%MZ")
    write_agency_export(network.stations, folder)
    districts(boundary).to_file(folder / "districts.gpkg")
    (folder / "schools.csv").write_text("id,lon,lat\nPark School,120.66,24.15\n")

    campaign = simulate_colocation(days=56).drop(columns="id")
    beside = campaign["time"] < "2025-04-12"
    campaign[beside].to_csv(folder / "beside.csv", index=False)
    campaign[~beside].drop(columns="no2_ppb").to_csv(folder / "deployed.csv", index=False)


def write_agency_export(stations: pd.DataFrame, folder: Path) -> None:
    """The same stations as an agency might give them: a column each, at local ends of hours."""
    ends = stations["time"].dt.tz_convert(TIMEZONE) + pd.Timedelta(hours=1)
    wide = stations.assign(Time=ends).pivot(index="Time", columns="id", values="pm25")
    wide.to_csv(folder / "agency.csv", sep=";", decimal=",", date_format="%d.%m.%Y %H:%M")
    sites = stations[["id", "lon", "lat"]].drop_duplicates()
    sites.to_csv(folder / "sites.csv", index=False)


def districts(boundary: shapely.Geometry) -> geopandas.GeoDataFrame:
    """Nine invented districts, with their residents in `people`."""
    random = np.random.default_rng(0)
    centres = shapely.multipoints(random.uniform((120.4, SOUTH), (EAST, NORTH), (9, 2)))
    cells = shapely.get_parts(shapely.voronoi_polygons(centres, extend_to=boundary))
    table = {
        "name": [f"District {number}" for number in range(1, 10)],
        "people": random.integers(50, 600, 9) * 1000,
    }
    return geopandas.GeoDataFrame(table, geometry=shapely.intersection(cells, boundary), crs=4326)


if __name__ == "__main__":
    target = Path(sys.argv[1] if len(sys.argv) > 1 else "sample")
    if target.exists():
        sys.exit(f"{target} exists already. Use it as it is, or name another folder.")
    write_sample(target)
    sys.stdout.write(f"Wrote a simulated week into {target}\n")

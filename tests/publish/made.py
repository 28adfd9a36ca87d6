"""Hours with chosen cell values, made without the method, and tools to check their files."""

import json
import subprocess
from functools import cache

import numpy as np
import pandas as pd
import shapely

from geocal.area import Area
from geocal.mapping.grid import Grid
from geocal.mapping.result import HourResult
from geocal.pollutants import POLLUTANTS
from geocal.provenance import Provenance
from geocal.publish import OutputFolder, refresh_site, write_hour
from geocal.settings import Region
from geocal.times import HOUR, iso

START = pd.Timestamp("2025-01-15T00:00Z")
ACROSS_THE_ANTIMERIDIAN = (179.8, -17.0, 180.2, -16.7)


@cache
def small_grid(box=(120.9, 23.9, 121.1, 24.1), resolution_m=2000):
    return Grid(Area.within(shapely.box(*box)), resolution_m)


def made_hour(start=START, values=10.0, grid=None, pollutant="pm25", sources=(), **summary):
    """`values` is one number, or an array in the grid's shape."""
    grid = grid or small_grid()
    cells = np.broadcast_to(values, grid.inside.shape)[grid.inside]
    lon, lat = shapely.get_coordinates(grid.area.boundary.centroid)[0] - 0.0123456
    x, y = grid.area.project([lon], [lat])[0]
    place = {"lon": lon, "lat": lat, "x": x, "y": y, "flag": "ok"}
    line = {"raw": 16.0, "value": 10.0, "intercept": 2.0, "slope": 0.5, "station_id": "s"}
    described = {
        "start": iso(start),
        "end": iso(start + HOUR),
        "pollutant": pollutant,
        "unit": "µg/m³",
        "method": "paper",
        "model": "global",
        "provisional": False,
        "simulated": False,
        "crs": grid.area.crs,
        "resolution_m": grid.resolution_m,
        "idw": {"power": 2, "neighbours": 30},
        "counts": {"sensors": {"ok": 1}, "stations": {"ok": 1}, "pairs": 1},
        "attention": [],
    }
    return HourResult(
        start=start,
        pollutant=POLLUTANTS[pollutant],
        grid=grid,
        surface=grid.surface(cells),
        low=grid.surface(cells / 2),
        high=grid.surface(cells * 2),
        raw_surface=grid.surface(cells),
        sensors=pd.DataFrame([{"id": "007", **place, **line}]),
        stations=pd.DataFrame([{"id": "s", **place, "value": 10.0, "sensor_value": 16.0}]),
        summary=described | summary,
        sources=tuple(Provenance(**source) for source in sources),
    )


def publish(path, results, products=("raster",), **settings):
    folder, region = OutputFolder(path), Region(products=products, **settings)
    for result in results:
        write_hour(result, folder, region)
    refresh_site(folder, region, [])
    return folder


def read_json(path):
    return json.loads(path.read_bytes())


def gdal(*words):
    """What one of GDAL's programs prints. It must have no complaint."""
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, check=True)
    assert not done.stderr
    return done.stdout

"""What each feature beyond the hourly job costs, on a small input and on one ten times as large.

    python benchmarks/features.py                  every part; six or seven minutes
    python benchmarks/features.py means report     only these

All inputs are simulated. Each row grows one thing; the rest is as in `Size` or the feature's own
`small`. Times are by the clock, so run it on an idle machine. "Command" is the whole process, and
"Python" is the call alone. So is "By hand", an analyst's script for the bare figures: it has no
intervals, checks, styles or pages, and validates one method where geocal does five. Alerts go to a
server that this script runs on the loopback address.
"""

import argparse
import compileall
import json
import logging
import os
import shutil
import tempfile
import threading
import time
import warnings
from collections.abc import Callable
from functools import cache
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import NamedTuple

import by_hand
import geopandas
import numpy as np
import pandas as pd
import rasterio
import rioxarray
import shapely
import xarray
from cost import cost
from matplotlib.animation import PillowWriter
from matplotlib.figure import Figure
from rasterio.features import geometry_mask, geometry_window
from rasterio.warp import reproject
from scipy.spatial import KDTree
from threadpoolctl import threadpool_limits

import geocal
from geocal import aggregate, colocation, report
from geocal.aggregate import HourlyMaps
from geocal.alerts import send_alerts
from geocal.provenance import ROLES
from geocal.publish import OutputFolder
from geocal.settings import Region
from geocal.sync import restore_site, sync_site
from geocal.times import HOUR, iso, stamp

START = pd.Timestamp("2023-12-31T16:00Z")
# Only so many hours are mapped. They recur, to fill a folder.
MAPPED_HOURS = 4
TOWN = (121.3, 24.9, 121.7, 25.2)
# The table's figures, with their decimals.
COLUMNS = {"Command, s": 1, "Its CPU, s": 1, "Its MB": 0, "Python, s": 2, "By hand, s": 2}
NOTIFY_ENV = "GEOCAL_BENCHMARK_NOTIFY"
INPUTS = ["no2_mv", "o3_mv", "temperature", "rh"]


class Size(NamedTuple):
    """`cells` is a multiple of those at 2 km, and `pixels` counts those of an input raster."""

    hours: int = 168
    cells: int = 1
    sensors: int = 3000
    stations: int = 76
    districts: int = 350
    points: int = 300
    pixels: int = 1_000_000
    rows: int = 2000
    alerts: int = 20

    @property
    def resolution(self):
        return round(2000 / self.cells**0.5)


WEEK, TWO_DAYS, FEW_HOURS = Size(), Size(hours=48), Size(hours=2, sensors=1000, stations=30)
CITY = Size(hours=96, sensors=300)


def scratch(name=""):
    return Path(tempfile.mkdtemp()) / name


def made(*axes):
    """Makes an input from a path and a size, once for each size along these axes."""

    def decorate(make):
        def path_of(size):
            path = Path(tempfile.gettempdir(), "-".join(str(getattr(size, a)) for a in axes))
            path = path.with_name(f"{path.name}-{'.'.join(make.__name__.split('_'))}")
            if not path.exists():
                make(path, size)
            return path

        return path_of

    return decorate


@cache
def simulated(sensors, stations, hours, box=None):
    boundary = box and shapely.box(*box)
    return geocal.simulate(sensors, stations, hours, START, boundary, seed=11)


def recur(folder, hours, copy=os.link):
    """Fill some hours, counted from the first, with the mapped ones."""
    for number in hours:
        old, new = (START + n * HOUR for n in (number % MAPPED_HOURS, number))
        folder.hour(new).mkdir()
        for file in filter(Path.is_file, folder.hour(old).rglob("*")):
            name = str(file.relative_to(folder.hour(old))).replace(stamp(old), stamp(new))
            (target := folder.hour(new) / name).parent.mkdir(exist_ok=True)
            if name == "summary.json":
                times = {"start": iso(new), "end": iso(new + HOUR)}
                target.write_text(json.dumps(json.loads(file.read_bytes()) | times, indent=1))
            else:
                copy(file, target)


@made("hours", "cells", "sensors")
def maps(path, size):
    network = simulated(size.sensors, size.stations, MAPPED_HOURS)
    settings = {"boundary": network.boundary, "timezone": "Asia/Taipei", "simulated": True}
    settings |= {"resolution": size.resolution, "products": "raster,points"}
    geocal.run_hours(network.sensors, network.stations, path, **settings)
    recur(OutputFolder(path), range(MAPPED_HOURS, size.hours))


@made("districts")
def districts_gpkg(path, size):
    """Voronoi cells, with about a hundred corners each."""
    network = simulated(size.districts, 10, 1)
    seeds = shapely.multipoints(network.sensors.query("lon != 0")[["lon", "lat"]].to_numpy())
    shapes = shapely.intersection(shapely.voronoi_polygons(seeds).geoms, network.boundary)
    shapes = shapely.segmentize(shapes, shapely.length(shapes) / 100)
    table = geopandas.GeoDataFrame(geometry=shapes, crs=4326)
    table.assign(name=table.index, people=60_000).to_file(path)


@made("points")
def points_csv(path, size):
    simulated(size.points, 10, 1).sensors.query("lon != 0").iloc[:, :3].to_csv(path, index=False)


def rolling_field(pixels):
    """Values from 5 to 45 over Taiwan and its sea, with their longitudes and latitudes."""
    lon, lat = np.linspace((119, 26), (123, 21), round(pixels**0.5)).T
    values = 25 + 20 * np.sin(9 * lat)[:, None] * np.cos(7 * lon)
    return xarray.DataArray(values.astype("f4"), {"y": lat, "x": lon}).rio.write_crs(4326)


@made("pixels")
def field_tif(path, size):
    rolling_field(size.pixels).rio.to_raster(path, tiled=True, compress="deflate")


@made("pixels")
def counts_tif(path, size):
    """The same field, under a name that says that it holds people per cell."""
    os.link(field_tif(size), path)


@made("hours", "pixels")
def model_nc(path, size):
    times = pd.date_range(START.tz_convert(None), periods=size.hours + 1, freq="h")
    field = rolling_field(size.pixels).drop_vars("spatial_ref").rename(x="lon", y="lat")
    field.expand_dims(time=times).rename("pm25").to_netcdf(path)


def write_region(path, network, *lines):
    path.mkdir()
    network.sensors.to_csv(path / "sensors.csv", index=False)
    network.stations.to_csv(path / "stations.csv", index=False)
    (path / "outline.geojson").write_text(shapely.to_geojson(network.boundary))
    files = 'sensors = "sensors.csv"', 'stations = "stations.csv"', 'boundary = "outline.geojson"'
    (path / "region.toml").write_text("\n".join([*files, *lines]))
    return path / "region.toml"


@made("hours", "sensors", "stations")
def region(path, size):
    write_region(path, simulated(size.sensors, size.stations, size.hours))


@made("hours")
def site(path, size):
    """A town with every product, and a copy and a saved state that are up to date."""
    file = write_region(path, simulated(200, 8, MAPPED_HOURS, TOWN), "resolution = 500")
    geocal.run_region(file, out=path / "maps")
    recur(OutputFolder(path / "maps"), range(MAPPED_HOURS, size.hours), shutil.copy)
    # A live site's archive is of feeds, and a restore then fetches only what is recent.
    archive = path / "maps.private/archive/pm25"
    for source, part in {p.parts[-3]: p for p in archive.glob("files/*/*/*.parquet")}.items():
        for hour in pd.date_range(START, periods=size.hours, freq="h"):
            (day := archive / f"feeds/{source}/{hour:%F}").mkdir(parents=True, exist_ok=True)
            shutil.copy(part, day / f"{stamp(hour)}.parquet")
    sync_site(path / "maps", path / "www", state=path / "state")


@made("rows")
def campaign_csv(path, size):
    colocation.simulate_colocation(size.rows / 144, step="10min", seed=11).to_csv(path, index=False)


@made("rows")
def model_skops(path, size):
    colocation.save_model(colocation.fit(campaign(size)), path)


def alerts(size):
    """Places across the town, which are all above their level."""
    lon, lat = np.linspace(TOWN[:2], TOWN[2:], size.alerts + 40)[20:-20].T
    return [
        {"name": f"School {n}", "lon": x, "lat": y, "above": 1, "notify_env": NOTIFY_ENV}
        for n, (x, y) in enumerate(zip(lon.tolist(), lat.tolist(), strict=True))
    ]


@made("alerts")
def watched(path, size):
    """A town whose last hour is mapped, so that a run has only its alerts to send."""
    last = pd.Timestamp.now("UTC").floor("h") - HOUR
    lines = ['out = "maps"', "resolution = 500"]
    for alert in alerts(size):
        lines += ["[[alerts]]", *(f"{key} = {json.dumps(value)}" for key, value in alert.items())]
    geocal.run_region(
        write_region(path, geocal.simulate(200, 8, 1, last, shapely.box(*TOWN)), *lines)
    )


def unwarned(size):
    """That town's folder, once it has forgotten what it sent."""
    folder = OutputFolder(watched(size) / "maps")
    (folder.private / "alerts.json").unlink()
    return folder


def warn_all(size):
    folder = unwarned(size)
    before = Inbox.messages
    send_alerts(folder, Region(alerts=alerts(size)), pd.Timestamp.now("UTC"))
    assert Inbox.messages == before + size.alerts


class Inbox(BaseHTTPRequestHandler):
    messages = 0

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        Inbox.messages += 1
        self.send_response_only(200)
        self.end_headers()


def campaign(size):
    return colocation.read_campaign(campaign_csv(size), reference="no2_ppb", inputs=INPUTS)


def campaign_flags(size):
    return campaign_csv(size), "--reference", "no2_ppb", "--inputs", ",".join(INPUTS)


def one_more_hour(size):
    folder = OutputFolder(site(size) / "maps")
    recur(folder, [len(folder.hours())], shutil.copy)
    return folder.public


def tiffs(size, ending="Z.tif"):
    return sorted(maps(size).glob(f"hours/*/*{ending}"))


def read(path):
    with rasterio.open(path) as raster:
        return raster.read(1, masked=True).filled(np.nan)


def mean_by_hand(size):
    return sum(map(read, tiffs(size))) / size.hours


def hours_above_by_hand(size):
    return sum(read(path) > 35 for path in tiffs(size))


def districts_by_hand(size):
    """Zonal means as in rasterstats, but with each mask made once, and all hours at a time."""
    cube, means = np.array([*map(read, tiffs(size))]), []
    with rasterio.open(tiffs(size)[0]) as raster:
        for shape in geopandas.read_file(districts_gpkg(size)).to_crs(raster.crs).geometry:
            window = geometry_window(raster, [shape])
            grid = (window.height, window.width), raster.window_transform(window)
            mask = geometry_mask([shape], *grid, all_touched=True, invert=True)
            means.append(np.nanmean(cube[:, *window.toslices()][:, mask], axis=1))
    return pd.DataFrame(means)


def points_by_hand(size):
    points = pd.read_csv(points_csv(size))
    with rasterio.open(tiffs(size)[0]) as raster:
        spots = geopandas.points_from_xy(points.lon, points.lat, crs=4326).to_crs(raster.crs)
        cells = rasterio.transform.rowcol(raster.transform, spots.x, spots.y)
    return pd.DataFrame({path.parent.name: read(path)[cells] for path in tiffs(size)}, points.id)


def exposure_by_hand(size):
    with rasterio.open(field_tif(size)) as people, rasterio.open(tiffs(size)[0]) as like:
        cells, target = np.zeros(like.shape), {"dst_transform": like.transform, "dst_crs": like.crs}
        reproject(
            rasterio.band(people, 1), cells, resampling=rasterio.enums.Resampling.sum, **target
        )
    return cells[mean_by_hand(size) > 15].sum()


def sensors_by_hand(size):
    files = sorted(maps(size).glob("hours/*/sensors.csv"))
    columns = ["id", "lon", "lat", "pm25_raw", "pm25", "flag"]
    rows = pd.concat(pd.read_csv(f, usecols=columns).assign(hour=f.parent.name) for f in files)
    rows.to_csv(scratch("series.csv"), index=False)
    (rows.flag == "ok").groupby(rows.id).mean().to_csv(scratch("uptime.csv"))


def picture_by_hand(size):
    figure = Figure((6, 8))
    figure.colorbar(figure.add_subplot().imshow(mean_by_hand(size)))
    figure.savefig(scratch("mean.png"), dpi=300)


def animation_by_hand(size):
    figure, files = Figure((6, 8)), tiffs(size)
    figure.colorbar(image := figure.add_subplot().imshow(read(files[0])))
    with PillowWriter().saving(figure, scratch("hours.gif"), dpi=100) as writer:
        for path in files:
            image.set_data(read(path))
            image.axes.set_title(path.parent.name)
            writer.grab_frame()


def stack_by_hand(size, ending="Z.tif"):
    hours = (rioxarray.open_rasterio(path, masked=True) for path in tiffs(size, ending))
    return xarray.concat(hours, "time")


def netcdf_by_hand(size):
    ends = stack_by_hand(size, "interval.tif").assign_coords(band=["low", "high"])
    cube = ends.drop_attrs().to_dataset("band").assign(pm25=stack_by_hand(size).squeeze(drop=True))
    packed = {"zlib": True, "complevel": 1}
    cube.to_netcdf(scratch("cube.nc"), encoding=dict.fromkeys(["pm25", "low", "high"], packed))


def validation_by_hand(size):
    """The published method in five folds, calibrating only the sensors near a hidden station."""
    outline = geopandas.read_file(region(size) / "outline.geojson")
    outline, errors = outline.to_crs(outline.estimate_utm_crs()), []
    sensors, stations = (by_hand.read(region(size) / f"{role}.csv", outline) for role in ROLES)
    for hour, now in sensors.groupby("time"):
        pairs = stations[stations.time == hour].sjoin_nearest(now).drop_duplicates("id_left")
        xy, raw = now.get_coordinates().to_numpy(), now.pm25.to_numpy()
        known = [a.to_numpy() for a in (pairs.get_coordinates(), pairs.pm25_left, pairs.pm25_right)]
        distances, nearest = KDTree(xy).query(known[0], 30)
        for hidden in np.arange(len(pairs)) % 5 == np.arange(5)[:, None]:
            used, places = np.unique(nearest[hidden], return_inverse=True)
            values = by_hand.calibrate(*(a[~hidden] for a in known), xy[used], raw[used])
            estimates = np.average(values[places], axis=1, weights=distances[hidden].clip(1) ** -2)
            errors += list(estimates - known[1][hidden])
    return np.sqrt(np.mean(np.square(errors)))


class Feature(NamedTuple):
    """Each function takes a `Size`. `command` gives the words that follow `geocal`."""

    title: str
    axes: str
    command: Callable | None
    python: Callable
    by_hand: Callable | None = None
    small: Size = WEEK


def aggregating(flags, axes, python=None, by_hand=None, given=None, small=WEEK):
    """A mode of `aggregate`, whose last flag takes the input `given`."""

    def command(size):
        words = [*flags.split(), *([given(size)] if given else [])]
        return "aggregate", maps(size), *words, "--out", scratch()

    def call(size):
        if python:
            return python(HourlyMaps(maps(size)), *([given(size)] if given else []))
        keyword = {flags[2:]: given(size) if given else True}
        return aggregate.write_aggregates(HourlyMaps(maps(size)), scratch(), **keyword)

    return Feature(f"`aggregate {flags}`", axes, command, call, by_hand, small)


def running(name, axes, given, small):
    """A run of a few hours, with a gridded input."""

    def settings(size):
        chosen = {name: given(size), "resolution": size.resolution, "products": "raster"}
        return chosen | {"out": scratch("out")}

    def command(size):
        flags = (f"--{key}={value}" for key, value in settings(size).items())
        return "run", region(size) / "region.toml", *flags

    def call(size):
        return geocal.run_region(region(size) / "region.toml", **settings(size))

    return Feature(f"`run --{name}`", axes, command, call, small=small)


def period_flags(size):
    return "--districts", districts_gpkg(size), "--population", "people"


PARTS = {
    "means": [
        aggregating("--mean", "hours cells", aggregate.period_mean, mean_by_hand),
        aggregating(
            "--above 35", "hours", lambda m: aggregate.hours_above(m, 35), hours_above_by_hand
        ),
        aggregating("--nowcast", "hours", aggregate.nowcast),
        aggregating("--qgis", "hours", small=TWO_DAYS),
    ],
    "places": [
        aggregating(
            "--districts",
            "hours districts cells",
            lambda *given: aggregate.district_table(*given, by="hour"),
            districts_by_hand,
            districts_gpkg,
        ),
        aggregating("--points", "hours points", aggregate.point_series, points_by_hand, points_csv),
    ],
    "population": [aggregating("--population", "pixels cells", None, exposure_by_hand, counts_tif)],
    "sensors": [aggregating("--sensors", "hours", None, sensors_by_hand, small=TWO_DAYS)],
    "hotspots": [
        aggregating("--hotspots", "hours sensors", aggregate.find_hotspots, small=CITY),
    ],
    "pages": [
        Feature(
            "`report --sensors`",
            "hours sensors",
            lambda size: ("report", maps(size), "--sensors"),
            lambda size: report.write_sensor_pages(maps(size)),
            small=Size(hours=48, sensors=60),
        )
    ],
    "alerts": [
        Feature(
            "`run`, with every alert due",
            "alerts",
            lambda size: ("run", unwarned(size).public.with_name("region.toml")),
            warn_all,
        )
    ],
    "pictures": [
        aggregating("--picture", "cells", None, picture_by_hand),
        aggregating("--animation", "hours", None, animation_by_hand, small=Size(hours=16)),
    ],
    "cubes": [
        aggregating("--netcdf", "hours", None, netcdf_by_hand, small=TWO_DAYS),
        Feature(
            "`open_maps`, then a mean",
            "hours",
            None,
            lambda size: geocal.open_maps(maps(size)).pm25.mean("time"),
            lambda size: stack_by_hand(size).mean("time"),
            TWO_DAYS,
        ),
    ],
    "report": [
        Feature(
            "`report --hour`",
            "cells",
            lambda size: ("report", maps(size), "--hour", iso(START)),
            lambda size: report.write_hour_report(maps(size), START),
            small=TWO_DAYS,
        ),
        Feature(
            "`report --districts --population`",
            "hours",
            lambda size: ("report", maps(size), *period_flags(size)),
            lambda size: report.write_period_report(
                maps(size), districts=districts_gpkg(size), population="people"
            ),
            small=TWO_DAYS,
        ),
    ],
    "validate": [
        Feature(
            "`validate`",
            "hours stations",
            lambda size: ("validate", region(size) / "region.toml", "--out", scratch()),
            lambda size: geocal.validate(region(size) / "region.toml", out=scratch()),
            validation_by_hand,
            small=FEW_HOURS,
        )
    ],
    "grids": [
        running("elevation", "cells pixels", field_tif, FEW_HOURS),
        running("background", "cells pixels", model_nc, FEW_HOURS._replace(pixels=10_000)),
    ],
    "sync": [
        Feature(
            "`sync --state`, one more hour",
            "hours",
            lambda s: ("sync", one_more_hour(s), site(s) / "www", "--state", site(s) / "state"),
            lambda s: sync_site(one_more_hour(s), site(s) / "www", state=site(s) / "state"),
            small=Size(hours=72),
        ),
        Feature(
            "`sync --restore`",
            "hours",
            lambda s: (
                "sync",
                scratch("maps"),
                site(s) / "www",
                "--state",
                site(s) / "state",
                "--restore",
            ),
            lambda s: restore_site(scratch("maps"), site(s) / "www", state=site(s) / "state"),
            small=Size(hours=72),
        ),
    ],
    "colocate": [
        Feature(
            "`colocate fit`",
            "rows",
            lambda size: ("colocate", "fit", *campaign_flags(size), "--out", scratch("model")),
            lambda size: colocation.fit(campaign(size)),
        ),
        Feature(
            "`colocate apply`",
            "rows",
            lambda s: ("colocate", "apply", model_skops(s), campaign_csv(s), "--out", scratch("a")),
            lambda s: colocation.calibrate_files(
                colocation.load_model(model_skops(s)), [str(campaign_csv(s))]
            ),
        ),
        Feature(
            "`colocate compare`",
            "rows",
            lambda size: ("colocate", "compare", *campaign_flags(size), "--out", scratch("a.html")),
            lambda size: colocation.compare(campaign(size)).with_studies(),
        ),
    ],
}


def measure(feature, size):
    """A figure for each of `COLUMNS`, or None."""
    found = [None, None, None]
    if feature.command:
        words = feature.command(size)
        before = sum(os.times()[2:4])
        spent = cost("-m", "geocal", *words)
        found = [spent.seconds, sum(os.times()[2:4]) - before, spent.megabytes]
    else:
        maps(size)
    for work in feature.python, feature.by_hand:
        found.append(work and seconds(work, size))
    return found


def seconds(work, size):
    """A short call is timed again, since the first may have imported something."""
    times = []
    while len(times) < 2 and sum(times) < 1.5:
        began = time.perf_counter()
        work(size)
        times.append(time.perf_counter() - began)
    return min(times)


def rows(feature):
    small = measure(feature, feature.small)
    for axis in feature.axes.split():
        usual = getattr(feature.small, axis)
        large = measure(feature, feature.small._replace(**{axis: 10 * usual}))
        what = "2 km cells" if axis == "cells" else f"{usual:,} {axis}"
        figures = (
            "" if a is None else f"{a:.{digits}f} → {b:.{digits}f}"
            for a, b, digits in zip(small, large, COLUMNS.values(), strict=True)
        )
        yield feature.title, what, *figures


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    given = parser.parse_args()
    if unknown := set(given.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}")
    compileall.compile_dir(Path(geocal.__file__).parent, quiet=1)
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    inbox = HTTPServer(("127.0.0.1", 0), Inbox)
    threading.Thread(target=inbox.serve_forever, daemon=True).start()
    os.environ[NOTIFY_ENV] = f"json://127.0.0.1:{inbox.server_port}"
    print("| Feature | Small → ten times |", " | ".join(COLUMNS), "|")
    print("|---" * (2 + len(COLUMNS)) + "|")
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        tempfile.tempdir = folder
        for feature in (feature for name in given.parts or PARTS for feature in PARTS[name]):
            for row in rows(feature):
                print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()

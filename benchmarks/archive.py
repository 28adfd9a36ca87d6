"""What a long backfill costs, and an hourly run on the archive that it leaves.

    python benchmarks/archive.py            1, 14 and 90 days; about four minutes
    python benchmarks/archive.py 1 14 365   about ten minutes, and 4 GB of disk

Both are the real command with the default method, on a simulated town. The backfill reads one CSV
file of 5-minute readings, ordered by sensor so that no hour is whole until the end, and writes
rasters. The hourly run polls two feeds on loopback, then writes the default products for one new
hour and a provisional map.
"""

import argparse
import json
import shutil
import tempfile
import threading
import time
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import shapely
from cost import cost
from pyarrow.csv import CSVWriter

import geocal
from geocal.times import HOUR

BOX = (121.3, 24.9, 121.7, 25.2)
SENSORS, STATIONS = 200, 8
# The simulated weather repeats after this long.
CYCLE_HOURS = 100
# With `poll_minutes = 1`, a feed is due again after this long.
DUE_AFTER_S = 11
REGION = """
boundary = "boundary.geojson"
out = "maps"
[[sensors]]
name = "sensors"
feed = "airbox"
url = "{url}"
poll_minutes = 1
[[stations]]
name = "stations"
feed = "lass_epa"
url = "{url}"
poll_minutes = 1
"""


class Files(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


def run(home, *words):
    return cost("-m", "geocal", "run", "region.toml", *words, home=home)


def at(table, times):
    """One instrument's simulated readings at any times."""
    return table.iloc[(times - table["time"].iloc[0]) // HOUR % CYCLE_HOURS].assign(time=times)


def save(path, table, times, noise):
    random, schema = np.random.default_rng(0), pa.Schema.from_pandas(table, preserve_index=False)
    with CSVWriter(path, schema) as writer:
        for _, own in table.groupby("id"):
            rows = at(own, times)
            rows["pm25"] = (rows["pm25"] * random.lognormal(0, noise, len(rows))).round(1)
            writer.write(pa.Table.from_pandas(rows, schema))


def serve(path, table, hour, stamp, field):
    """Save an hour's readings as LASS gives them."""
    rows = pd.concat(at(own, pd.DatetimeIndex([hour])) for _, own in table.groupby("id"))
    names = {"id": "device_id", "lon": "gps_lon", "lat": "gps_lat", "pm25": field, "rh": "s_h0"}
    rows = rows.rename(columns=names).drop(columns="time").assign(timestamp=f"{stamp:%FT%TZ}")
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({"feeds": rows.to_dict("records")}))


@contextmanager
def serving(home):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Files, directory=home)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def last_hour():
    return pd.Timestamp.now("UTC").floor("h") - HOUR


def backfill(network, days, home, url, step="5min"):
    """Fill the feeds' archive. The stations' last hour is held back for the hourly run."""
    new = last_hour()
    polls = pd.date_range(new - days * 24 * HOUR, new + HOUR, freq=step, inclusive="left")
    save(home / "sensors.csv", network.sensors, polls, noise=0.05)
    save(home / "stations.csv", network.stations, polls.floor("h").unique()[:-1], noise=0)
    rows = len(polls) * network.sensors.id.nunique()
    size = f"{rows:,} rows, {(home / 'sensors.csv').stat().st_size / 1e6:,.0f} MB"
    (home / "boundary.geojson").write_text(shapely.to_geojson(network.boundary))
    (home / "region.toml").write_text(REGION.format(url=url))
    files = "--sensors", "sensors.csv", "--stations", "stations.csv"
    found = run(home, *files, "--products", "raster")
    archive = home / "maps.private/archive/pm25"
    (archive / "files").rename(archive / "feeds")
    return f"backfill of {size}: {found}"


def hourly(network, home, url, repeats=1):
    """Runs that each poll both feeds, and map one new hour and a provisional one."""

    def poll(hour):
        now = pd.Timestamp.now("UTC")
        serve(home / "data/last-all-airbox.json", network.sensors, now, now, "s_d0")
        serve(home / "data/last-all-epa.json", network.stations, hour, hour + HOUR, "pm2_5")
        time.sleep(DUE_AFTER_S)

    # The first pass redoes the last week with the default products, and is not the one measured.
    poll((new := last_hour()) - HOUR)
    run(home)
    poll(new)
    copies = [shutil.copytree(home, f"{home}-{number}") for number in range(1, repeats)]
    for folder in *copies, home:
        # A file that was touched after its summary would be read again, to check it.
        for summary in Path(folder).glob("maps/hours/*/summary.json"):
            summary.touch()
        found = run(folder)
        assert found.output.startswith("Mapped 1 hour"), found.output
        assert Path(folder, "maps/now/summary.json").exists()
        yield found


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("days", nargs="*", type=int, default=[1, 14, 90])
    network = geocal.simulate(SENSORS, STATIONS, CYCLE_HOURS, boundary=shapely.box(*BOX))
    for days in parser.parse_args().days:
        with tempfile.TemporaryDirectory() as home, serving(home) as url:
            print(f"{days} days, {backfill(network, days, Path(home), url)}", flush=True)
            print(f"{days} days, hourly run: {min(hourly(network, Path(home), url))}", flush=True)


if __name__ == "__main__":
    main()

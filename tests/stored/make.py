"""How format1/ and golden/ were made: by geocal at commit bd214e3, from simulated readings.

    python -m tests.stored.make goldens    map golden/input again, after a deliberate change
    python -m tests.stored.make all        also simulate the readings and make format1/

Run it in the root of a checkout. format1/ stands for folders that users already have, so `all`
belongs to that commit, with this file copied into it, and no later code should replace them.
"""

import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import pandas as pd
import shapely

import geocal

HERE = Path(__file__).parent
FORMAT1, GOLDEN = HERE / "format1", HERE / "golden"
BOX = (121.35, 24.9, 121.65, 25.17)
START = "2025-01-15T00:00Z"
METHODS = ("auto", "paper")
GOLDEN_HOURS = ("20250115T0600Z", "20250115T0700Z")
GOLDEN_FILES = (
    "pm25_{}.tif",
    "pm25_{}_interval.tif",
    "sensors.csv",
    "stations.csv",
    "summary.json",
)

REGION = f"""\
name = "Frozen town"
boundary = {list(BOX)}
timezone = "Asia/Taipei"
simulated = true
out = "maps"

[[sensors]]
name = "members"
files = "members.csv"
sensor_type = "PMS5003"
publish_sensors = false

[[sensors]]
name = "citizens"
files = "citizens.csv"
sensor_type = "SDS011"
round_positions = true

[[stations]]
files = "stations.csv"
"""

POLLED = """\
boundary = [121.4, 24.95, 121.6, 25.15]
products = ["raster"]
method = "paper"
out = "maps"

[[sensors]]
feed = "airbox"

[[stations]]
feed = "moenv"
"""


def golden_command(method, out):
    """The arguments of the run whose last two hours are kept."""
    return [
        *("run", "--sensors", str(GOLDEN / "input" / "sensors.csv")),
        *("--stations", str(GOLDEN / "input" / "stations.csv")),
        *("--boundary", ",".join(map(str, BOX)), "--method", method),
        *("--products", "raster,points", "--out", str(out)),
    ]


def _geocal(*words):
    subprocess.run([sys.executable, "-m", "geocal", *map(str, words)], check=True)


def _simulate(sensors, stations, hours, seed):
    network = geocal.simulate(sensors, stations, hours, START, shapely.box(*BOX), 0.08, seed)
    digits = {"lon": 5, "lat": 5, "pm25": 2, "rh": 1, "temperature": 1}
    return network.sensors.round(digits), network.stations.round(digits)


def make_golden_input():
    (GOLDEN / "input").mkdir(parents=True, exist_ok=True)
    for name, table in zip(("sensors", "stations"), _simulate(150, 12, 8, seed=2), strict=True):
        table.to_csv(GOLDEN / "input" / f"{name}.csv", index=False)


def make_goldens():
    for method in METHODS:
        with tempfile.TemporaryDirectory() as scratch:
            out = Path(scratch) / "maps"
            _geocal(*golden_command(method, out))
            for hour in GOLDEN_HOURS:
                kept = GOLDEN / method / hour
                kept.mkdir(parents=True, exist_ok=True)
                for name in GOLDEN_FILES:
                    shutil.copy(out / "hours" / hour / name.format(hour), kept)


def make_format1():
    """Five hours of readings, of which three are mapped; and a town that was polled."""
    FORMAT1.mkdir(exist_ok=True)
    sensors, stations = _simulate(60, 10, 5, seed=1)
    number = sensors["id"].str[-4:].astype(int)
    members = sensors[number % 2 == 0].assign(id=lambda t: t["id"].str.replace("sensor", "member"))
    citizens = sensors[number % 2 == 1].assign(indoor=lambda t: t["id"] == "sensor-0007")
    for name, table in {"members": members, "citizens": citizens, "stations": stations}.items():
        table.to_csv(FORMAT1 / f"{name}.csv", index=False)
    (FORMAT1 / "region.toml").write_text(REGION)

    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch)
        for file in [*FORMAT1.glob("*.csv"), FORMAT1 / "region.toml"]:
            shutil.copy(file, home)
        _geocal("run", home / "region.toml", "--end", "2025-01-15T03:00Z")
        _poll(home / "polled")
        with tarfile.open(FORMAT1 / "folders.tar.gz", "w:gz") as packed:
            for name in ("maps", "maps.private", "polled"):
                packed.add(home / name, name, filter=_anonymous)


def _poll(home):
    from tests.feeds.replies import KEY
    from tests.feeds.server import FakeClock, ReplayServer
    from tests.runner.services import Services

    home.mkdir()
    (home / "region.toml").write_text(POLLED)
    os.environ["MOENV_API_KEY"] = KEY
    with ReplayServer() as server:
        services = Services(server, FakeClock(pd.Timestamp(START)), home, count=3)
        for minutes in (20, 50, 80, 110, 140):
            services.run_at(minutes)


def _anonymous(member):
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


if __name__ == "__main__":
    if sys.argv[1:] not in (["goldens"], ["all"]):
        sys.exit(__doc__)
    if sys.argv[1] == "all":
        make_format1()
        make_golden_input()
    make_goldens()

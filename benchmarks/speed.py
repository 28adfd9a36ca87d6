"""Time and memory of geocal, beside the hand-written pipeline in `by_hand.py`.

    python benchmarks/speed.py                  every part; about ten minutes
    python benchmarks/speed.py hour backfill    only these

GEOCAL_DATA names the folder that holds data/networks. gdal_grid must be on PATH. Both sides
run on one thread. geocal uses its default method and products, held-out scoring included.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path
from typing import NamedTuple

import archive
import by_hand
import pandas as pd
import shapely
from threadpoolctl import threadpool_limits

import geocal
from geocal.neighbours import positions

ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
TAIWAN_HOUR = "2020-09-25T00:00:00Z"
CONTINENT = shapely.box(-118, 29, -78, 49.5)
COUNTRY = shapely.box(0, 44, 14, 53)
# Started fresh, so that the peak is the command's own and not inherited from this process.
MEASURE = """
import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.executable, sys.argv[1:], os.environ), 0)
print(usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
sys.exit(status != 0)
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.megabytes:.0f} MB"


def cost(*words):
    line = [sys.executable, "-S", "-c", MEASURE, sys.executable, *map(str, words)]
    started = time.perf_counter()
    done = subprocess.run(line, env=os.environ | ONE_THREAD, stdout=subprocess.PIPE, check=True)
    return Cost(time.perf_counter() - started, int(done.stdout.split()[-1]) / 1e6)


def ours(files, *flags, repeats=1, out=None):
    named = zip(("--sensors", "--stations", "--boundary"), files, strict=True)
    words = ["-m", "geocal", "run", *(word for pair in named for word in pair), *flags]
    return min(cost(*words, "--out", out or scratch() / "maps") for _ in range(repeats))


def theirs(files, repeats=1):
    return min(cost(by_hand.__file__, *files, scratch()) for _ in range(repeats))


def scratch():
    return Path(tempfile.mkdtemp())


def real(name):
    folder = Path(os.environ["GEOCAL_DATA"]) / "data" / "networks" / name
    return folder / "sensors.csv.gz", folder / "stations.csv.gz", folder / "boundary.geojson"


def saved(sensors, stations, boundary):
    folder = scratch()
    files = folder / "sensors.csv", folder / "stations.csv", folder / "boundary.geojson"
    sensors.to_csv(files[0], index=False)
    stations.to_csv(files[1], index=False)
    files[2].write_text(shapely.to_geojson(boundary))
    return files


def simulated(**size):
    network = geocal.simulate(**size)
    return saved(network.sensors, network.stations, network.boundary)


def taiwan_hour():
    *tables, boundary = real("taiwan")
    tables = (pd.read_csv(table).query("time == @TAIWAN_HOUR") for table in tables)
    return *tables, geocal.read_boundary(boundary)


def hour():
    files = saved(*taiwan_hour())
    a, b = ours(files, repeats=3), theirs(files, repeats=3)
    yield f"One real Taiwan hour, whole process: {a}; by hand {b}; {b.seconds / a.seconds:.1f}×"


def backfill():
    one, four, day = (simulated(hours=hours) for hours in (1, 4, 24))
    a = (ours(day, repeats=2).seconds - ours(one, repeats=2).seconds) / 23
    b = (theirs(four, repeats=2).seconds - theirs(one, repeats=2).seconds) / 3
    yield f"Each further hour of a simulated day: {a:.3f} s; by hand {b:.2f} s; {b / a:.1f}×"


def hourly(files, *flags):
    """A run whose last hour is new, after the runs of the hours before it."""
    out = scratch() / "maps"
    times = pd.date_range("2025-01-18T00:00Z", periods=4, freq="h")
    cold, *warm = (ours(files, "--hour", time.isoformat(), *flags, out=out) for time in times)
    return cold, min(warm)


def job():
    (cold, a), b = hourly(simulated(hours=76)), theirs(simulated(hours=1), repeats=3)
    yield f"The hourly job, from 76 hours of CSV: {a}; by hand {b}; {b.seconds / a.seconds:.1f}×"
    yield f"The same with nothing kept from earlier runs: {cold}"


def live():
    network, home = geocal.simulate(hours=archive.CYCLE_HOURS), scratch()
    with archive.serving(home) as url:
        *_, said = archive.measure(network, 4, home, url, "1h")
    yield f"From feeds on loopback, {said}"


def stations():
    for count in 1000, 10_000:
        files = simulated(stations=count, hours=76, boundary=COUNTRY)
        cold, warm = hourly(files, "--resolution", 8000)
        yield f"The hourly job with {count:,} stations: {warm}; with nothing kept, {cold}"


def grids():
    network = geocal.simulate(hours=76, mountains=True)
    heights = network.write_elevation(scratch() / "heights.tif")
    files = saved(network.sensors, network.stations, network.boundary)
    _, found = hourly(files, "--elevation", heights, "--covariate", f"roads={heights}")
    yield f"The hourly job with terrain and a covariate: {found}"


def loop():
    network, seconds = geocal.simulate(hours=76), []
    for hour in network.stations["time"].unique()[-4:]:
        started = time.perf_counter()
        geocal.run_hour(network.sensors, network.stations, hour, boundary=network.boundary)
        seconds.append(time.perf_counter() - started)
    yield f"run_hour in a loop, on 76 hours: {seconds[0]:.2f} s, then {min(seconds):.2f} s a call"


def regression():
    *tables, boundary = taiwan_hour()
    area = geocal.Area.within(boundary)
    hourly = (geocal.hourly_means(geocal.read_readings(table)) for table in tables)
    sensors, stations = (geocal.locate(table, area).query("flag == 'ok'") for table in hourly)
    pairs = geocal.pair(sensors, stations)
    arrays = positions(pairs), pairs.reference.to_numpy(), pairs.value.to_numpy()
    arrays += positions(sensors), sensors.value.to_numpy()
    with threadpool_limits(1):
        a = min(timeit.repeat(lambda: geocal.GaussianGWR().fit(pairs).predict(sensors), number=1))
        b = min(timeit.repeat(lambda: by_hand.calibrate(*arrays), number=1))
    yield f"Bandwidth and coefficients: {a * 1e3:.1f} ms; mgwr {b * 1e3:.0f} ms; {b / a:.0f}×"


def continent():
    files = simulated(sensors=30_000, stations=1200, hours=1, boundary=CONTINENT)
    cells = len(geocal.Grid(geocal.Area.within(CONTINENT)).centres)
    a, b = ours(files), theirs(files)
    yield f"Simulated continent, {cells:,} cells: {a}; by hand {b}; {b.seconds / a.seconds:.1f}×"


def scaling():
    day = simulated(hours=24)
    base, raised = ours(day), {}
    raised["sensors"] = ours(simulated(hours=24, sensors=30_000))
    raised["cells"] = ours(day, "--resolution", round(2000 / 10**0.5))
    raised["hours"] = ours(simulated(hours=240))
    yield f"A simulated day: {base}"
    for what, found in raised.items():
        yield f"Ten times the {what}: {found}; {found.seconds / base.seconds:.1f}× the time"


def krakow():
    files = real("krakow")
    for workers in 1, 2:
        out = scratch() / "maps"
        found = ours(files, "--workers", workers, out=out)
        yield f"Kraków, {len(list(out.glob('hours/*'))):,} hours, {workers} worker(s): {found}"


PARTS = {
    part.__name__: part
    for part in (
        job,
        live,
        hour,
        backfill,
        stations,
        grids,
        loop,
        regression,
        continent,
        scaling,
        krakow,
    )
}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    for name in parser.parse_args().parts or PARTS:
        with tempfile.TemporaryDirectory() as tempfile.tempdir:
            for line in PARTS[name]():
                print(line, flush=True)
        tempfile.tempdir = None


if __name__ == "__main__":
    main()

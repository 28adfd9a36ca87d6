"""A tiny invented town, and a folder in which to use geocal as its manual describes."""

import json
import logging
from contextlib import contextmanager
from logging.handlers import BufferingHandler

import numpy as np
import pandas as pd
import pytest
import rasterio
from typer.testing import CliRunner

import geocal
from geocal.cli import app
from geocal.publish import OutputFolder

BOX = (121.4, 25.0, 121.5, 25.1)
START = pd.Timestamp("2025-01-15T00:00Z")
HOUR, MINUTE = pd.Timedelta(hours=1), pd.Timedelta(minutes=1)
ALL_PRODUCTS = "raster,points,map,catalog"


def at(hour):
    return START + hour * HOUR


def iso(hour):
    return f"{at(hour):%FT%TZ}"


def stamp(hour):
    return f"{at(hour):%Y%m%dT%H%MZ}"


def commas(box):
    return ",".join(map(str, box))


def _readings(prefix, count, times, gain, seed):
    """Instruments spread evenly over the box. A reading depends only on its id and time."""
    number = np.arange(count)
    east, north = (number + 0.5) / count, (number * 0.618034 + 0.1371 * seed) % 1
    rows = []
    for time in times:
        noise = np.random.default_rng([seed, time.value]).normal(0, 0.4, count)
        air = 20 + 10 * east + 6 * north + 3 * np.sin((time - START) / HOUR)
        columns = {
            "id": [f"{prefix}-{each:02}" for each in number],
            "time": time,
            "lon": (BOX[0] + 0.00513 + 0.09 * east).round(5),
            "lat": (BOX[1] + 0.00517 + 0.09 * north).round(5),
            "pm25": (gain * air + noise).round(2),
        }
        rows.append(pd.DataFrame(columns))
    return pd.concat(rows, ignore_index=True)


def sensors(*hours, prefix="sensor", count=30, every=60, seed=1):
    times = [at(hour) + minute * MINUTE for hour in hours for minute in range(0, 60, every)]
    return _readings(prefix, count, times, 1.5, seed)


def stations(*hours):
    return _readings("station", 6, map(at, hours), 1, 0)


def raised(table, instrument, by=4):
    """The same table with one instrument reading higher, though not suspiciously so."""
    assert instrument in set(table["id"])
    return table.assign(pm25=table["pm25"] + by * (table["id"] == instrument))


def python_hour(table=None, **settings):
    table = sensors(0) if table is None else table
    defaults = {"boundary": commas(BOX), "method": "paper", "products": ["raster", "points"]}
    return geocal.run_hour(table, stations(0), **defaults | settings)


def python_hours(out, *hours, table=None, **settings):
    table = sensors(*hours) if table is None else table
    defaults = {"boundary": commas(BOX), "method": "paper", "products": ["raster", "points"]}
    return geocal.run_hours(table, stations(*hours), out, **defaults | settings)


def command(*words):
    """Run a command that must succeed or raise. Gives its warnings."""
    heard, logger = BufferingHandler(10_000), logging.getLogger("geocal")
    heard.setLevel(logging.WARNING)
    logger.addHandler(heard)
    try:
        done = CliRunner().invoke(app, list(map(str, words)))
    finally:
        logger.removeHandler(heard)
    if isinstance(done.exception, Exception):
        raise done.exception
    assert done.exit_code == 0, done.output
    return [record.getMessage() for record in heard.buffer]


def contents(folder):
    """Every file's bytes, and None for every folder, by relative path."""
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() if path.is_file() else None
        for path in folder.rglob("*")
    }


def put(path, text="The user's own work.\n"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def read_json(path):
    return json.loads(path.read_bytes())


def _toml(table):
    return [f"{key} = {json.dumps(value)}" for key, value in table.items()]


class Place:
    """Input files in `home`, and the output folder that is made from them."""

    def __init__(self, home, out="maps"):
        home.mkdir(parents=True, exist_ok=True)
        self.home, self.out, self.private = home, home / out, home / f"{out}.private"

    def save(self, *hours, **tables):
        """Write the town's readings for these hours, or other tables under their names."""
        usual = {"sensors": sensors(*hours), "stations": stations(*hours)} if hours else {}
        for name, table in (usual | tables).items():
            table.to_csv(self.home / f"{name}.csv", index=False)
        return self

    def run(self, *flags, box=BOX, products="raster,points", method="paper", out=None):
        """`geocal run` with flags alone."""
        return command(
            *("run", "--out", out or self.out, "--products", products, "--method", method),
            *("--sensors", self.home / "sensors.csv", "--stations", self.home / "stations.csv"),
            *(("--boundary", commas(box)) if box else ()),
            *flags,
        )

    def run_region(self, *sources, box=BOX, products="raster,points", method="paper", **operation):
        """`geocal run` on a region file that has these sources of sensors."""
        lines = _toml({"boundary": box, "products": products.split(","), "method": method})
        lines += ["[operation]", *_toml(operation), "[[stations]]", 'files = "stations.csv"']
        for source in sources or [{}]:
            lines += ["[[sensors]]", *_toml({"files": "sensors.csv"} | source)]
        return command("run", put(self.home / "region.toml", "\n".join(lines)), "--out", self.out)

    @contextmanager
    def refusal(self):
        """Expect an InputError that changes nothing. Yields a list that receives its message."""
        before, said = contents(self.home), []
        with pytest.raises(geocal.InputError) as caught:
            yield said
        assert contents(self.home) == before
        said.append(str(caught.value).replace(str(self.home), ""))

    @property
    def folder(self):
        return OutputFolder(self.out)

    def hours(self):
        return [(start - START) / HOUR for start in self.folder.hours()]

    def hour(self, hour):
        return self.out / "hours" / stamp(hour)

    def summary(self, hour):
        return read_json(self.hour(hour) / "summary.json")

    def published(self, hour):
        return pd.read_csv(self.hour(hour) / "sensors.csv", dtype={"id": str})

    def rasters(self, *hours):
        """The cells of these hours' rasters, by file name."""
        found = {}
        for path in (path for hour in hours for path in self.hour(hour).glob("*.tif")):
            with rasterio.open(path) as raster:
                found[path.name] = raster.read().tobytes()
        assert len(found) >= 2 * len(hours) > 0
        return found

    def showing(self, text):
        """The public files that hold a text."""
        files = contents(self.out)
        assert files
        return {name for name, body in files.items() if body and text.encode() in body}

    def archive_files(self):
        return sorted(self.private.glob("archive/pm25/files/sensors/*/*.parquet"))

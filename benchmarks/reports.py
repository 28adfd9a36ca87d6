"""How often the intervals of means hold at hidden stations, and what a year's report costs.

    python benchmarks/reports.py                     both parts; about six minutes of CPU
    python benchmarks/reports.py intervals           the table in docs/aggregates.md
    python benchmarks/reports.py intervals krakow    only these networks
    python benchmarks/reports.py year                the table in docs/report.md

GEOCAL_DATA names the folder that holds data/networks. The stations inside each boundary are dealt
by id into five folds. geocal maps the days without one fold, and its daily and period intervals are
read at the hidden stations, which had no part in the maps or in the intervals.
"""

import argparse
import json
import logging
import os
import resource
import tempfile
from pathlib import Path
from typing import NamedTuple

import geopandas
import numpy as np
import pandas as pd
import shapely
from speed import cost

import geocal
from geocal import aggregate
from geocal.publish import OutputFolder
from geocal.readings import read_boundary
from geocal.times import HOUR, iso, stamp


class Case(NamedTuple):
    start: str
    end: str
    pollutant: str = "pm25"
    resolution: int = 2000


# The Taiwan and Taipei data have no day with enough hours for a mean.
CASES = {
    "krakow": Case("2017-01-07", "2017-01-21"),
    "krakow-pm10": Case("2017-03-01", "2017-03-07", "pm10"),
    "north-holland": Case("2020-01-05", "2020-01-11"),
    "antwerp": Case("2020-10-05", "2020-10-11"),
    "los-angeles": Case("2020-09-01", "2020-09-07"),
    "poland": Case("2026-06-06", "2026-06-08", resolution=8000),
}
FOLDS = 5
# Monitors report faults as values from here up.
ERROR_CODES = 985
PRODUCTS = "raster,points"


def hidden_means(network, case, scratch):
    """For each fold, the hidden stations' daily and period means beside geocal's."""
    folder = Path(os.environ["GEOCAL_DATA"]) / "data" / "networks" / network
    sensors, stations = (
        pd.read_csv(folder / f"{role}.csv.gz", dtype={"id": str}).query(
            f"'{case.start}' <= time < '{case.end}'"
        )
        for role in ("sensors", "stations")
    )
    boundary, name = read_boundary(folder / "boundary.geojson"), case.pollutant
    settings = {"boundary": boundary, "pollutant": name, "resolution": case.resolution}
    inside = stations[shapely.contains_xy(boundary, stations.lon, stations.lat)]
    ids = sorted(inside.id.unique())
    for fold in range(min(FOLDS, len(ids))):
        hidden, out = inside[inside.id.isin(ids[fold::FOLDS])], scratch / f"{network}-{fold}"
        shown = stations[~stations.id.isin(hidden.id)]
        geocal.run_hours(sensors, shown, out, products=PRODUCTS, timezone="UTC", **settings)
        maps, points = aggregate.HourlyMaps(out), hidden.drop_duplicates("id")[["id", "lon", "lat"]]
        hidden = hidden[hidden[name] < ERROR_CODES].assign(date=lambda rows: rows.time.str[:10])
        for step, keys in ("day", ["id", "date"]), ("period", ["id"]):
            observed = hidden.groupby(keys)[name].agg(observed="mean", measured="size")
            rows = aggregate.point_series(maps, points, step).join(observed, on=keys)
            rows = rows[rows.measured >= 0.75 * rows.expected_hours].dropna(subset=name)
            low, high = rows[f"{name}_low"], rows[f"{name}_high"]
            inside_it = rows.observed.clip(0).between(low, high)
            yield pd.DataFrame({"step": step, "covers": inside_it, "width": high - low})


def intervals(scratch, networks):
    found = pd.concat(
        {name: pd.concat(hidden_means(name, CASES[name], scratch)) for name in networks or CASES}
    )
    found = pd.concat([found.droplevel(1), found.set_axis(["all"] * len(found))])
    table = found.groupby([found.index, "step"], sort=False).agg(
        n=("covers", "size"), covers=("covers", "mean"), width=("width", "median")
    )
    print(table.unstack(sort=False).swaplevel(axis=1).sort_index(axis=1).round(2).to_string())


def repeated(day, out, days):
    """A folder in which one mapped day recurs. Its files are links, so they take no room."""
    starts, folder = day.hours(), OutputFolder(out)
    for start in starts:
        summary = json.loads((day.hour(start) / "summary.json").read_bytes())
        for hour in (start + 24 * HOUR * later for later in range(days)):
            folder.hour(hour).mkdir(parents=True)
            for file in day.hour(start).iterdir():
                copy = folder.hour(hour) / file.name.replace(stamp(start), stamp(hour))
                if file.name == "summary.json":
                    times = {"start": iso(hour), "end": iso(hour + HOUR)}
                    copy.write_text(json.dumps(summary | times, indent=1))
                else:
                    copy.hardlink_to(file)
    return out


def year(scratch, _):
    network = geocal.simulate(start="2024-12-31T16:00Z")
    settings = {"boundary": network.boundary, "timezone": "Asia/Taipei", "simulated": True}
    geocal.run_hours(
        network.sensors, network.stations, scratch / "day", products=PRODUCTS, **settings
    )
    # About as many districts as Taiwan has townships.
    corners = np.mgrid[119.9:122.1:0.1, 21.8:25.4:0.1].reshape(2, -1)
    shapes = shapely.intersection(shapely.box(*corners, *(corners + 0.1)), network.boundary)
    districts = geopandas.GeoDataFrame(geometry=shapes[shapely.area(shapes) > 0], crs=4326)
    districts.assign(name=districts.index, people=60_000).to_file(scratch / "districts.gpkg")
    flags = "--districts", scratch / "districts.gpkg", "--population", "people"
    print(f"Simulated Taiwan: 3,000 sensors, 76 stations, 2 km cells, {len(districts)} districts")
    for days in 31, 365:
        out = repeated(OutputFolder(scratch / "day"), scratch / f"{days}-days", days)
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        spent = cost("-m", "geocal", "report", out, *flags)
        cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        size = (out / "reports/period.html").stat().st_size / 1e6
        print(f"{days} days: {cpu:.0f} s of CPU; {spent}; a page of {size:.1f} MB")


def main():
    parts = {"intervals": intervals, "year": year}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", nargs="?", choices=parts)
    parser.add_argument("networks", nargs="*", metavar="NETWORK", help=", ".join(CASES))
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    for name in [arguments.part] if arguments.part else parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch), arguments.networks)


if __name__ == "__main__":
    main()

"""How often the intervals of means hold at hidden stations: the table in docs/accuracy.md.

    python benchmarks/intervals.py           every network; a few minutes
    python benchmarks/intervals.py krakow    only these

GEOCAL_DATA names the folder that holds data/networks. The stations inside each boundary are dealt
by id into five folds. geocal maps the days without one fold, and its daily and period intervals are
read at the hidden stations, which had no part in the maps or in the intervals.
"""

import argparse
import logging
import os
import tempfile
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import shapely

import geocal
from geocal import aggregate
from geocal.readings import read_boundary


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


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("networks", nargs="*", metavar="NETWORK", help=", ".join(CASES))
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as scratch:
        intervals(Path(scratch), arguments.networks)


if __name__ == "__main__":
    main()

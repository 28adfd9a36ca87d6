"""How alerts fare at hidden stations: the table in docs/accuracy.md.

    python benchmarks/alerts.py           every network; several minutes
    python benchmarks/alerts.py krakow    only these

GEOCAL_DATA names the folder that holds data/networks. The stations inside each boundary are dealt
by id into three folds. geocal maps the weeks without one fold, and each hidden station stands for
an alert's place. The alerts' own rule finds episodes in the map there, and in the station's
readings. To compare, it also finds them in the readings of the nearest station that was not hidden.
"""

import argparse
import logging
import os
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import shapely

import geocal
from geocal.alerts.episodes import Episode, Reading
from geocal.area import fitting_crs, project
from geocal.publish import OutputFolder, stored
from geocal.readings import read_boundary


class Case(NamedTuple):
    start: str
    end: str
    level: float


# Weeks with bad air in them. The levels are near where US categories begin. [µg/m³]
CASES = {
    "krakow": Case("2017-02-11", "2017-03-04", 55),
    "los-angeles": Case("2020-09-01", "2020-09-08", 35),
    "north-holland": Case("2019-12-23", "2020-01-06", 35),
    "antwerp": Case("2020-11-16", "2020-11-30", 35),
}
FOLDS = 3
# An episode with at least this many hours above the level is a long one.
LONG_HOURS = 3
# Monitors report faults as values from here up.
ERROR_CODES = 985


def episodes(values, level):
    """The hours of each episode, from its warning up to its all-clear."""
    state, found = Episode(), {}
    for hour, value in values.items():
        state.follow(Reading(hour, value, value, value), level)
        if state.is_on:
            found.setdefault(state.changed, []).append(hour)
    return [pd.DatetimeIndex(hours) for hours in found.values()]


def score(measured, estimated, level):
    """An episode is caught if a warning stood during one of its hours above the level."""
    both = pd.concat([measured, estimated], axis=1, join="inner").dropna().sort_index()
    measured, estimated = both.iloc[:, 0], both.iloc[:, 1]
    above = measured.index[measured > level]
    warnings = episodes(estimated, level)
    warned = {hour for hours in warnings for hour in hours}
    counts = Counter(warnings=len(warnings))
    counts["false"] = sum(hours.intersection(above).empty for hours in warnings)
    for hours in episodes(measured, level):
        bad = hours.intersection(above)
        length = "long" if len(bad) >= LONG_HOURS else "short"
        counts[f"{length} {'caught' if warned.intersection(bad) else 'missed'}"] += 1
    return counts


def replay(network, case, scratch):
    folder = Path(os.environ["GEOCAL_DATA"]) / "data" / "networks" / network
    sensors, stations = (
        pd.read_csv(folder / f"{role}.csv.gz", dtype={"id": str}).query(
            f"'{case.start}' <= time < '{case.end}'"
        )
        for role in ("sensors", "stations")
    )
    boundary = read_boundary(folder / "boundary.geojson")
    valid = stations[stations.pm25 < ERROR_CODES].assign(time=lambda t: pd.to_datetime(t.time))
    measured = valid.pivot_table("pm25", "time", "id")
    places = valid.groupby("id")[["lon", "lat"]].first()
    crs = fitting_crs(places.lon, places.lat)
    xy = pd.DataFrame(project(places.lon, places.lat, crs), places.index)
    ids = places.index[shapely.contains_xy(boundary, places.lon, places.lat)]
    counts = {"map": Counter(), "nearest station": Counter()}
    for fold in range(FOLDS):
        hidden = places.loc[ids[fold::FOLDS]]
        out = OutputFolder(scratch / f"{network}-{fold}")
        shown = stations[~stations.id.isin(hidden.index)]
        settings = {"boundary": boundary, "products": "raster", "timezone": "UTC", "workers": 1}
        geocal.run_hours(sensors, shown, out.public, **settings)
        values = [stored.read_surface(out, h).sample(hidden.lon, hidden.lat) for h in out.hours()]
        mapped = pd.DataFrame(values, out.hours(), hidden.index)
        for name in hidden.index:
            nearest = ((xy.drop(hidden.index) - xy.loc[name]) ** 2).sum(axis=1).idxmin()
            # Both are scored on the same hours.
            truth = measured[name][measured[nearest].notna()]
            truth = truth[truth.index.isin(mapped[name].dropna().index)]
            counts["map"].update(score(truth, mapped[name], case.level))
            counts["nearest station"].update(score(truth, measured[nearest], case.level))
    return pd.DataFrame(counts).T.assign(places=len(ids))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("networks", nargs="*", metavar="NETWORK", help=", ".join(CASES))
    networks = parser.parse_args().networks or CASES
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as scratch:
        table = pd.concat({name: replay(name, CASES[name], Path(scratch)) for name in networks})
    print(table.fillna(0).astype(int).sort_index(axis=1).to_string())


if __name__ == "__main__":
    main()

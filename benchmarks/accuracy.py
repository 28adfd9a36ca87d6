"""Held-out accuracy on real networks, and what each ingredient of the default contributes.

    python benchmarks/accuracy.py                 the table in docs/accuracy.md
    python benchmarks/accuracy.py --ingredients   the same with one ingredient taken out at a time
    python benchmarks/accuracy.py taipei krakow   only these cases

GEOCAL_DATA names the folder that holds data/networks. The stations inside each boundary are
dealt by id into five folds. geocal maps every hour without one fold, and its rasters are read
at the hidden stations. The ratio is that RMSE over the RMSE of a map with no sensors.
"""

import argparse
import os
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import shapely
from threadpoolctl import threadpool_limits

from geocal import simulate
from geocal.area import Area
from geocal.errors import NothingToMap
from geocal.hour import HourReadings, Mapper
from geocal.readings import hourly_means, read_boundary, read_readings
from geocal.settings import MethodSettings
from geocal.surface import Grid, idw

# Case: network, first day, day after the last.
CASES = {
    "taiwan": ("taiwan", None, None),
    "taipei": ("taipei", None, None),
    "north-holland": ("north-holland", "2019-12-28", "2020-01-04"),
    "los-angeles": ("los-angeles", "2020-09-02", "2020-09-08"),
    "krakow": ("krakow", "2017-02-01", "2017-02-08"),
    "north-holland-december": ("north-holland", "2019-12-22", "2019-12-28"),
    "north-holland-january": ("north-holland", "2020-01-04", "2020-01-09"),
    "krakow-march": ("krakow", "2017-03-20", "2017-03-26"),
    "krakow-april": ("krakow", "2017-04-10", "2017-04-17"),
    "krakow-june": ("krakow", "2017-06-10", "2017-06-17"),
    "simulated": (None, None, None),
}
FOLDS = 5
LEAST_SENSORS = 10
AUTO, SCREENING = "geocal.methods.auto", "geocal.screening"
# Variant: settings, and constants replaced to switch an ingredient off.
METHODS = {"auto": ({}, {}), "paper": ({"name": "paper"}, {})}
INGREDIENTS = {
    "auto": ({}, {}),
    "no screening against neighbours": (
        {},
        {
            f"{SCREENING}.neighbourhood.OUTLIER_LIMIT": np.inf,
            f"{SCREENING}.neighbourhood.CLEAN_AIR": np.inf,
        },
    ),
    "no pooling (nearest sensor)": ({"idw_neighbours": 1}, {}),
    "no shared vote in clusters": ({}, {f"{SCREENING}.neighbourhood.CROWDING_M": 1e-3}),
    "no shrinking of slopes": (
        {},
        {
            "geocal.calibration.pooled.SLOPE_DOUBT": (100, 100),
            "geocal.calibration.pooled.LOCAL_DOUBT": 100,
        },
    ),
    "no humidity": ({}, {"geocal.calibration.pooled.COVARIATE_DOUBT": (1e-6, 1e-6)}),
    "no kernel regression": ({}, {f"{AUTO}.contest.SPATIAL_STATIONS": np.inf}),
    "no full height for peaks": ({}, {f"{AUTO}.contest.PEAK_IN_NOISES": 1e9}),
    "no raw candidate": ({}, {f"{AUTO}.contest.PRIOR_ODDS": np.array([0, 0.3, 0.5, 1])}),
    "no sensors (kriging alone)": ({}, {f"{AUTO}.contest.PRIOR_ODDS": np.array([0, 1, 0, 0])}),
    "no anchoring": (
        {},
        {
            "geocal.surface.kriging.NUGGETS": np.array([1.0]),
            "geocal.surface.kriging.OWN_GROUND_M": 1e-3,
        },
    ),
    "no gain or trust per sensor": (
        {},
        {
            f"{AUTO}.window.GAIN_CORRECTION": 0,
            f"{SCREENING}.track_record.HALF_TRUST_SCATTER": np.inf,
        },
    ),
    "no memory": ({"history_hours": 0}, {}),
}


@cache
def load_case(case):
    """The area, and hourly sensors and stations."""
    network, start, end = CASES[case]
    if network is None:
        simulated = simulate(hours=12, seed=1)
        boundary, sources = simulated.boundary, (simulated.sensors, simulated.stations)
    else:
        folder = Path(os.environ["GEOCAL_DATA"]) / "data" / "networks" / network
        boundary = read_boundary(folder / "boundary.geojson")
        sources = folder / "sensors.csv.gz", folder / "stations.csv.gz"
    tables = [hourly_means(read_readings(source)) for source in sources]
    if start:
        tables = [table[(table.time >= start) & (table.time < end)] for table in tables]
    return Area.within(boundary), *tables


def station_cells(area, xy):
    """The grid with only the cells that hold these positions, since no other is read."""
    grid = Grid(area)
    wanted = np.zeros_like(grid.inside)
    column, row = ~grid.transform * xy.T
    wanted[row.astype(int), column.astype(int)] = True
    grid.centres = grid.centres[wanted[grid.inside]]
    grid.inside &= wanted
    return grid


def predictions(case, settings):
    area, sensors, stations = load_case(case)
    by_hour = dict(list(sensors.groupby("time")))
    reporting = sensors.dropna(subset=["lon", "lat", "value"]).groupby("time").size()
    valid = stations.dropna(subset=["lon", "lat", "value"])
    valid = valid[valid.time.map(reporting) >= LEAST_SENSORS]
    valid[["x", "y"]] = area.project(valid.lon, valid.lat)
    outline = area.outline(area.crs)
    valid = valid[shapely.contains_xy(outline.envelope.buffer(50_000), valid.x, valid.y)]
    inside = valid[shapely.contains_xy(outline, valid.x, valid.y)]
    ids, grid = sorted(inside.id.unique()), station_cells(area, inside[["x", "y"]].to_numpy())

    for fold in range(min(FOLDS, len(ids))):
        hidden = ids[fold::FOLDS]
        shown = dict(list(stations[~stations.id.isin(hidden)].groupby("time")))
        known = dict(list(valid[~valid.id.isin(hidden)].groupby("time")))

        def load(hour, shown=shown):
            return HourReadings(by_hour.get(hour, sensors[:0]), shown.get(hour, stations[:0]))

        mapper = Mapper(load, grid, settings)
        for hour, targets in inside[inside.id.isin(hidden)].groupby("time"):
            if len(others := known.get(hour, ())) < 2:
                continue
            xy = others[["x", "y"]].to_numpy(), targets[["x", "y"]].to_numpy()
            baseline = idw(xy[0], others.value.to_numpy(), xy[1], 2, 10)
            mapped = np.full((3, len(targets)), np.nan)
            with suppress(NothingToMap):
                result = mapper.map(hour)
                surfaces = result.surface, result.low, result.high
                mapped = [surface.sample(targets.lon, targets.lat) for surface in surfaces]
            yield np.array([targets.value, baseline, *mapped])


def score(case, variant):
    settings, constants = variant
    with ExitStack() as stack:
        stack.enter_context(threadpool_limits(1))
        for name, value in constants.items():
            stack.enter_context(patch(name, value))
        if "name" not in settings:
            # The default's own held-out score has no effect on its map, and is not needed here.
            stack.enter_context(patch(f"{AUTO}.calibration.folds", lambda keys: []))
        found = list(predictions(case, MethodSettings(**{"name": "auto"} | settings)))
    reference, baseline, estimate, low, high = np.concatenate(found, axis=1)
    mapped = np.isfinite(estimate)
    rmse = np.sqrt(np.mean((np.where(mapped, estimate, baseline) - reference) ** 2))
    baseline_rmse = np.sqrt(np.mean((baseline - reference) ** 2))
    covered = (reference.clip(0) >= low) & (reference <= high)
    return {
        "n": len(reference),
        "stations only": baseline_rmse,
        "rmse": rmse,
        "ratio": rmse / baseline_rmse,
        "covers": covered[mapped].mean(),
        "width": np.nanmean(high - low),
    }


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--ingredients", action="store_true")
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    arguments = parser.parse_args()
    variants = INGREDIENTS if arguments.ingredients else METHODS
    cases = arguments.cases or list(CASES)
    with ProcessPoolExecutor(arguments.workers) as pool:
        jobs = {
            (case, name): pool.submit(score, case, variant)
            for case in cases
            for name, variant in variants.items()
        }
        table = pd.DataFrame({key: job.result() for key, job in jobs.items()}).T
    if arguments.ingredients:
        table = table["ratio"].unstack(0).loc[list(variants), cases]
    print(table.round(3).to_string())


if __name__ == "__main__":
    main()

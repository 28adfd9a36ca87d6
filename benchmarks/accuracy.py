"""Held-out accuracy on real networks, and what each ingredient of the default contributes.

    python benchmarks/accuracy.py                 the main table in docs/accuracy.md
    python benchmarks/accuracy.py --unseen        the weeks that no default was chosen on
    python benchmarks/accuracy.py --ingredients   with one ingredient taken out at a time
    python benchmarks/accuracy.py --late          provisional maps, when the stations are late
    python benchmarks/accuracy.py taipei krakow   only these cases

GEOCAL_DATA names the folder that holds data/networks. The stations inside each boundary are
dealt by id into five folds. geocal maps every hour without one fold, and its rasters are read
at the hidden stations. The ratio is that RMSE over the RMSE of a map with no sensors.
"""

import argparse
import os
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import shapely
from threadpoolctl import threadpool_limits

from geocal import Area, Grid, NothingToMap, SensorFusion, hourly_means, idw
from geocal.grids.fields import Extent
from geocal.grids.layers import Layers
from geocal.mapping.fusion import Air, IntervalModel, Prior, SensorModel, StationModel
from geocal.mapping.hour import map_hour
from geocal.mapping.paper import PaperMethod
from geocal.mapping.stations_only import OrdinaryKriging
from geocal.mapping.window import HourReadings, Window
from geocal.neighbours import nearest
from geocal.pollutants import POLLUTANTS
from geocal.readings import read_boundary, read_readings
from geocal.settings import Region
from geocal.times import HOUR
from geocal.validation.holdout import cells_at


class Case(NamedTuple):
    """A `sparse` case is shown one fold, and the other four are hidden.

    With `away_km`, the sensors within that distance of a hidden station are hidden too.
    """

    network: str
    start: str = "2000"
    end: str = "2100"
    pollutant: str = "pm25"
    sparse: bool = False
    away_km: float = 0


CASES = {
    "taiwan": Case("taiwan"),
    "taipei": Case("taipei"),
    "north-holland": Case("north-holland", "2019-12-28", "2020-01-04"),
    "los-angeles": Case("los-angeles", "2020-09-02", "2020-09-08"),
    "krakow": Case("krakow", "2017-02-01", "2017-02-08"),
    "krakow-january": Case("krakow", "2017-01-07", "2017-01-14"),
    "krakow-pm10": Case("krakow-pm10", "2017-02-01", "2017-02-08", "pm10"),
    "poland": Case("poland"),
    "antwerp": Case("antwerp", "2020-11-05", "2020-11-12"),
    "taiwan-sparse": Case("taiwan", sparse=True),
    "poland-sparse": Case("poland", sparse=True),
}
AWAY_KM = {"taiwan": 10, "taipei": 3, "north-holland": 2, "los-angeles": 10, "krakow-pm10": 3}
CASES |= {f"{name}-away": CASES[name]._replace(away_km=km) for name, km in AWAY_KM.items()}
UNSEEN = {
    "krakow-24-january": Case("krakow", "2017-01-24", "2017-01-31"),
    "krakow-14-february": Case("krakow", "2017-02-14", "2017-02-21"),
    "krakow-3-april": Case("krakow", "2017-04-03", "2017-04-10"),
    "krakow-pm10-2-january": Case("krakow-pm10", "2017-01-02", "2017-01-09", "pm10"),
    "krakow-pm10-20-february": Case("krakow-pm10", "2017-02-20", "2017-02-27", "pm10"),
    "antwerp-20-october": Case("antwerp", "2020-10-20", "2020-10-27"),
    "antwerp-22-november": Case("antwerp", "2020-11-22", "2020-11-29"),
    "antwerp-pm10-14-november": Case("antwerp", "2020-11-14", "2020-11-21", "pm10"),
}
LATE_CASES = "taipei", "north-holland", "los-angeles", "krakow", "krakow-pm10", "poland", "antwerp"
ELEVATIONS = {"los-angeles": "california"} | dict.fromkeys(["taiwan", "taipei"], "taiwan")
ELEVATIONS |= dict.fromkeys(["krakow", "krakow-pm10", "poland"], "poland")
FOLDS = 5
LEAST_SENSORS = 10
# Monitors report faults as values from here up.
ERROR_CODES = 985
METHODS = {"auto": SensorFusion(), "paper": PaperMethod(), "kriging": OrdinaryKriging()}


INGREDIENTS = {
    "auto": SensorFusion(),
    "no memory": SensorFusion(history_hours=0),
    "no heavy tails": SensorFusion(air=Air(degrees_of_freedom=1e9, gross_sds=1e9)),
    "no learning of variances": SensorFusion(
        sensors=SensorModel(variance_doubt=1e-3), stations=StationModel(variance_doubt=(1e-3,) * 5)
    ),
    "no slopes": SensorFusion(stations=StationModel(slope=Prior(1, 1e-6), local_slope_sd=1e-6)),
    "no calibration of the interval": SensorFusion(
        interval=IntervalModel(prior_errors=1e9, local_power=0)
    ),
}


@cache
def load(case):
    """The area, and hourly sensors and stations."""
    folder = Path(os.environ["GEOCAL_DATA"]) / "data" / "networks" / case.network
    pollutant, tables = POLLUTANTS[case.pollutant], []
    for role in "sensors", "stations":
        table = pd.read_csv(folder / f"{role}.csv.gz", dtype={"id": str})
        table = table[table.time.between(case.start, case.end, inclusive="left")]
        tables.append(hourly_means(read_readings(table, None, pollutant, role=role), pollutant))
    return Area.within(read_boundary(folder / "boundary.geojson")), *tables


@cache
def terrain(case):
    """The case's layers, which every hour shares."""
    if not (name := ELEVATIONS.get(case.network)):
        return {}
    path = Path(os.environ["GEOCAL_DATA"]) / "data" / "grids" / f"{name}_elevation.tif"
    area, _, stations = load(case)
    hour = stations.time.min()
    return Layers.read(Region(elevation=path), Extent(Grid(area), 50_000), (hour, hour)).of(hour)


def windows(sensors, stations, pollutant, history_hours, layers):
    """A function from an hour to its window."""
    by_hour = [dict(list(table.groupby("time"))) for table in (sensors, stations)]
    readings = cache(
        lambda hour: HourReadings(*(t.get(hour, sensors[:0]) for t in by_hour), layers)
    )
    ages = range(history_hours + 1)
    return lambda hour: Window(hour, tuple(readings(hour - a * HOUR) for a in ages), pollutant)


def folds(case):
    """For each fold: the grid, the sensors and stations shown, and the hidden ones by hour.

    The hidden stations come with the yardstick's value, as `baseline`.
    """
    area, sensors, stations = load(case)
    reporting = sensors.dropna(subset=["lon", "lat", "value"]).groupby("time").size()
    valid = stations.dropna(subset=["lon", "lat", "value"])
    valid = valid[(valid.time.map(reporting) >= LEAST_SENSORS) & (valid.value < ERROR_CODES)]
    valid[["x", "y"]] = area.project(valid.lon, valid.lat)
    outline = area.outline(area.crs)
    valid = valid[shapely.contains_xy(outline.envelope.buffer(50_000), valid.x, valid.y)]
    inside = valid[shapely.contains_xy(outline, valid.x, valid.y)]
    ids, grid = sorted(inside.id.unique()), cells_at(Grid(area), inside)
    sensors_xy = np.nan_to_num(area.project(sensors.lon, sensors.lat), posinf=0)

    for fold in range(min(FOLDS, len(ids))):
        hidden = set(ids) - set(ids[fold::FOLDS]) if case.sparse else ids[fold::FOLDS]
        scored, targets = inside[inside.id.isin(hidden)], {}
        gap_m = nearest(scored[["x", "y"]].drop_duplicates().to_numpy(), sensors_xy)[0][:, 0]
        known = dict(list(valid[~valid.id.isin(hidden)].groupby("time")))
        for hour, own in scored.groupby("time"):
            if len(others := known.get(hour, ())) >= 2:
                xy = others[["x", "y"]].to_numpy(), own[["x", "y"]].to_numpy()
                targets[hour] = own.assign(
                    baseline=idw(xy[0], others.value.to_numpy(), xy[1], 2, 10)
                )
        shown = sensors[gap_m >= 1000 * case.away_km], stations[~stations.id.isin(hidden)]
        yield grid, *shown, targets


def sampled(targets, *arguments, **keywords):
    """The estimate and its interval at the targets, from `map_hour`; NaN for a gap."""
    with suppress(NothingToMap):
        result = map_hour(*arguments, **keywords)
        surfaces = result.surface, result.low, result.high
        return [surface.sample(targets.lon, targets.lat) for surface in surfaces]
    return np.full((3, len(targets)), np.nan)


def predictions(case, method, flat, with_sensors=True):
    """For each fold and hour, the hidden stations with the yardstick's values and the map's."""
    layers, pollutant = {} if flat else terrain(case), POLLUTANTS[case.pollutant]
    # The default's own held-out score has no effect on its map.
    scored = not isinstance(method, SensorFusion)
    for grid, sensors, stations, by_hour in folds(case):
        sensors = sensors if with_sensors else sensors[:0]
        window, kept = windows(sensors, stations, pollutant, method.window_hours, layers), {}
        for hour, targets in by_hour.items():
            mapped = sampled(targets, window(hour), grid, method, kept, scored=scored)
            yield np.array([targets.value, targets.baseline, *mapped])


def late_predictions(case, delay, earlier_sensors):
    """As `predictions`, of provisional maps. The yardstick is the last map without sensors."""
    layers, pollutant, method = terrain(case), POLLUTANTS[case.pollutant], SensorFusion()
    for grid, sensors, stations, by_hour in folds(case):
        both, no_sensors, no_stations = (
            windows(*tables, pollutant, method.window_hours, layers)
            for tables in ((sensors, stations), (sensors[:0], stations), (sensors, stations[:0]))
        )
        kept, kept_alone, silent = {}, {}, HourReadings(layers=layers)
        for hour, targets in by_hour.items():
            now, *since = no_stations(hour).hours[:delay]
            hours = now, *since, *both(hour).hours[delay:]
            if not earlier_sensors:
                hours = now, *[silent] * len(since), *no_sensors(hour).hours[delay:]
            window = Window(hour, hours, pollutant)
            mapped = sampled(targets, window, grid, method, kept, provisional=True, scored=False)
            last = no_sensors(hour - delay * HOUR)
            baseline = sampled(targets, last, grid, method, kept_alone, scored=False)[0]
            yield np.array([targets.value, baseline, *mapped])[:, np.isfinite(baseline)]


def score(case, predict):
    with threadpool_limits(1):
        found = np.concatenate(list(predict(case)), axis=1)
    reference, baseline, estimate = found[:3]
    yardstick = np.sqrt(np.mean((baseline - reference) ** 2))
    rmse = np.sqrt(np.mean((np.where(np.isnan(estimate), baseline, estimate) - reference) ** 2))
    truth, _, estimate, low, high = found[:, np.isfinite(estimate)].clip(0)
    missed_by = np.maximum(low - truth, 0) + np.maximum(truth - high, 0)
    return {
        "n": len(reference),
        "stations only": yardstick,
        "ratio": rmse / yardstick,
        "covers": np.mean(missed_by == 0),
        "when high": np.mean(missed_by[estimate >= np.quantile(estimate, 0.9)] == 0),
        "interval score": np.mean(high - low + 20 * missed_by) / yardstick,
    }


def compare(cases, variants, workers):
    """Every variant's scores on every case."""
    with ProcessPoolExecutor(workers) as pool:
        jobs = {
            (name, case): pool.submit(score, (CASES | UNSEEN)[case], predict)
            for case in cases
            for name, predict in variants.items()
        }
        return pd.DataFrame({key: job.result() for key, job in jobs.items()}).T


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--unseen", action="store_true")
    parser.add_argument("--ingredients", action="store_true")
    parser.add_argument("--late", action="store_true")
    parser.add_argument("--method", action="append", choices=METHODS, help="only these")
    parser.add_argument("--flat", action="store_true", help="leave out the terrain")
    parser.add_argument("--no-sensors", dest="sensors", action="store_false")
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    arguments = parser.parse_args()
    methods = {name: METHODS[name] for name in arguments.method or METHODS}
    variants = {
        name: partial(
            predictions, method=method, flat=arguments.flat, with_sensors=arguments.sensors
        )
        for name, method in (INGREDIENTS if arguments.ingredients else methods).items()
    }
    cases = arguments.cases or list(UNSEEN if arguments.unseen else CASES)
    if arguments.late:
        cases = cases if arguments.cases or arguments.unseen else list(LATE_CASES)
        variants = {
            f"{delay} h, {words}": partial(late_predictions, delay=delay, earlier_sensors=earlier)
            for earlier, words in ((True, "earlier sensors"), (False, "a snapshot"))
            for delay in (1, 3, 6)
        }
    table = compare(cases, variants, arguments.workers)
    for name in ["ratio", "interval score"] if arguments.ingredients else table:
        wide = table[name].unstack().loc[list(variants), cases]
        wide["geometric mean"] = np.exp(np.log(wide).mean(axis="columns"))
        print(f"\n{name}\n{wide.T.round(3).to_string()}")


if __name__ == "__main__":
    main()

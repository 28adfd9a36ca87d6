"""Ways to validate a small town, and made-up predictions for the scores and the verdict."""

import numpy as np
import pandas as pd

from geocal.api import open_inputs
from geocal.area import Area
from geocal.mapping.grid import Grid
from geocal.readings import read_boundary
from geocal.settings import Region
from geocal.validation import Validation, validate_inputs
from tests.towns import BOX, START


def validated(sensors, stations, settings=None, **options):
    given = {"sensors": sensors, "stations": stations, "boundary": BOX} | (settings or {})
    return validate_inputs(open_inputs(None, given), **options)


def estimates(found, method="auto"):
    rows = found.predictions[found.predictions.method == method]
    return rows.set_index(["id", "time"])[["estimate", "low", "high"]]


def made_up(errors, ids=None, half_width=10.0, **region):
    """A validation in which each method has these errors, shaped (stations, hours)."""
    count, hours = next(iter(errors.values())).shape
    area = Area.within(read_boundary(BOX))
    lon, lat = np.random.default_rng(0).uniform([10, 50], [10.7, 50.45], (count, 2)).T
    x, y = area.project(lon, lat).T
    site = np.arange(count)
    label = np.array(ids or [f"r{n:02d}" for n in site])
    stations = pd.DataFrame({"label": label, "x": x, "y": y, "site": site, "fold": site % 5})
    time = pd.Series(np.tile(pd.date_range(START, periods=hours, freq="h"), count))
    observed = np.tile(40 + 20 * np.sin(np.arange(hours) / 9), count)
    shared = pd.DataFrame(
        {
            "id": label.repeat(hours),
            "site": site.repeat(hours),
            "time": time,
            "day": time.dt.tz_localize(None).dt.floor("D"),
            "observed": observed,
            "station_m": 1500.0 * (site + 1).repeat(hours),
            "sensor_m": 400.0 * (site + 1).repeat(hours),
        }
    )
    tables = []
    for method, error in errors.items():
        estimate, half = observed + error.ravel(), np.nan if method == "raw" else half_width
        ends = {"low": estimate - half, "high": estimate + half}
        tables.append(shared.assign(method=method, estimate=estimate, **ends))
    rows = pd.concat(tables, ignore_index=True)
    mapped = pd.Series(1.0, list(errors))
    return Validation(
        rows, stations, mapped, len(shared), Region(**region), Grid(area), (), 35.0, False
    )


def noise(seed, stations=12, days=10):
    return np.random.default_rng(seed).normal(0, 1, (stations, 24 * days))

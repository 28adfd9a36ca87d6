"""Both methods still give the numbers that are kept in golden/. Keys and columns may be added."""

import json

import numpy as np
import pandas as pd
import pytest
import rasterio
from typer.testing import CliRunner

from geocal.cli import app
from tests.stored.make import GOLDEN, GOLDEN_HOURS, METHODS, golden_command

pytestmark = pytest.mark.parametrize("hour", GOLDEN_HOURS)
# The default predicts in single precision, whose last digits differ between processors.
ROUNDING = {"paper": 1e-5, "auto": 1e-3}


@pytest.fixture(scope="module", params=METHODS)
def folders(request, tmp_path_factory):
    """The hours as they are mapped now, and as they were."""
    out = tmp_path_factory.mktemp(request.param) / "maps"
    done = CliRunner().invoke(app, golden_command(request.param, out), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return out / "hours", GOLDEN / request.param


def last_digit(numbers):
    """One unit of the last decimal that any of these numbers shows, but at most 0.1."""
    shown = [np.format_float_positional(number).partition(".")[2] for number in numbers]
    return 1.001 * 10.0 ** -max(1, *map(len, shown))


def assert_holds(new, old, where, rel):
    if isinstance(old, dict):
        for key in old:
            assert key in new, f"{where}.{key} is gone"
            assert_holds(new[key], old[key], f"{where}.{key}", rel)
    elif isinstance(old, list):
        assert len(new) == len(old), where
        for place, pair in enumerate(zip(new, old, strict=True)):
            assert_holds(*pair, f"{where}[{place}]", rel)
    elif isinstance(old, float):
        # A bias or an intercept is a small difference of concentrations, and has their rounding.
        rounding = max(min(last_digit([old]), 1.001e-3), rel)
        assert new == pytest.approx(old, rel=rel, abs=rounding), where
    else:
        assert new == old, where


@pytest.mark.parametrize("name", ["pm25_{}.tif", "pm25_{}_interval.tif"])
def test_rasters(folders, hour, name):
    made, golden = (folder / hour / name.format(hour) for folder in folders)
    with rasterio.open(made) as new, rasterio.open(golden) as old:
        assert (new.crs, new.transform, new.nodata) == (old.crs, old.transform, old.nodata)
        np.testing.assert_allclose(new.read(), old.read(), rtol=ROUNDING[golden.parts[-3]])


@pytest.mark.parametrize("name", ["sensors.csv", "stations.csv"])
def test_tables(folders, hour, name):
    new, old = (pd.read_csv(folder / hour / name) for folder in folders)
    for column in old:
        if old[column].dtype == float:
            rounding = last_digit(old[column])
            np.testing.assert_allclose(
                new[column], old[column], ROUNDING[folders[1].name], rounding, err_msg=column
            )
        else:
            pd.testing.assert_series_equal(new[column], old[column], check_dtype=False)


def test_summary(folders, hour):
    new, old = (json.loads((folder / hour / "summary.json").read_bytes()) for folder in folders)
    del old["fingerprint"]
    assert set(old.pop("files")) <= set(new["files"])
    # Sensors' health is judged by newer rules, and under `paper` too.
    del old["attention"]
    assert_holds(new, old, "summary", ROUNDING[folders[1].name])

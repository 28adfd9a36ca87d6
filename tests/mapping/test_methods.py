"""Methods are estimators, and a new one needs nothing but its class."""

import builtins
import io
import os
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import geocal
from geocal import report
from geocal.mapping import catalogue
from geocal.mapping.folds import fold_numbers
from geocal.mapping.fusion.parameters import Air
from geocal.mapping.hour import map_hour
from geocal.mapping.instruments import Instruments
from geocal.mapping.qc.faults import Checks
from geocal.mapping.stations_only import StationMethod
from geocal.mapping.window import HourReadings, Window
from tests.towns import BOX, START, error_against, flags, mapped, town


@dataclass(eq=False)
class StationMean(StationMethod):
    name, title = "mean", "The mean of the stations"

    def interpolate(self, stations, xy, pollutant=None):
        return np.full(len(xy), stations.value.mean())


def test_cross_validation_shows_a_fit_no_hidden_or_flagged_station():
    table = pd.DataFrame({"value": 2.0 ** np.arange(20), "flag": "ok"})
    table.loc[3, "flag"] = "invalid"
    stations = Instruments.of(table, np.zeros((20, 2)))
    found, folds = StationMean().held_out(stations).mean, fold_numbers(stations.key, stations)
    assert len(set(folds)) == 5
    for row in np.flatnonzero(stations.usable):
        assert found[row] == stations.value[stations.usable & (folds != folds[row])].mean()


def test_an_hour_needs_no_file_system(monkeypatch):
    tables = [geocal.hourly_means(geocal.read_readings(table)) for table in town(hours=3)]
    times = sorted(set(tables[0].time), reverse=True)
    hours = [HourReadings(*(table[table.time == time] for table in tables)) for time in times]
    window = Window(times[0], hours)
    grid = geocal.Grid(geocal.Area.within(geocal.read_boundary(BOX)))
    with monkeypatch.context() as patch:
        for module, name in (builtins, "open"), (io, "open"), (os, "open"), (os, "stat"):
            patch.setattr(module, name, lambda *_, **__: pytest.fail("a file was touched"))
        result = map_hour(window, grid, geocal.SensorFusion())
    assert error_against(result) < 1.5


@pytest.mark.parametrize(
    "estimator",
    [
        geocal.GlobalLinear(["rh"]),
        geocal.GaussianGWR(5000, ["rh"]),
        geocal.SensorFusion(covariates=["temperature"], air=Air(offset=3)),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_scikit_learn_can_clone_it(estimator):
    twin = clone(estimator)
    assert twin is not estimator and repr(twin) == repr(estimator)
    assert twin.set_params(covariates=()).get_params()["covariates"] == () != estimator.covariates
    with pytest.raises(geocal.InputError, match="no parameter 'colour'"):
        twin.set_params(colour=1)


def test_an_hourly_run_does_not_import_scikit_learn(tmp_path):
    script = (
        "import sys, geocal; n = geocal.simulate(60, 6, 1);"
        "geocal.run_hours(n.sensors, n.stations, 'maps'); sys.exit('sklearn' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == 0


def test_the_estimator_alone_gives_the_map_of_an_hour_without_history():
    result = mapped(*town())
    sensors = result.sensors[["id", "x", "y", "raw"]].rename(columns={"raw": "value"})
    model = geocal.SensorFusion().fit(sensors, result.stations[["id", "x", "y", "value"]])
    targets = pd.DataFrame(result.grid.centres, columns=["x", "y"]).assign(unused=1.0)
    for ours, theirs in zip(model.predict(targets)[:3], ("surface", "low", "high"), strict=True):
        # The map holds the means of cells, and the estimator gives their centres.
        assert_allclose(ours, getattr(result, theirs).values[result.grid.inside], rtol=0.04)


def test_a_parameter_reaches_the_map():
    sensors, stations = town()
    sensors.loc[90, "pm25"] /= 8
    assert flags(mapped(sensors, stations).sensors) == {"s090": "outlier"}
    lenient = geocal.SensorFusion(checks=Checks(outlier_factor=20))
    assert flags(mapped(sensors, stations, method=lenient).sensors) == {}


@pytest.mark.parametrize("name", ["kriging", "mean"])
def test_a_method_of_one_class_and_one_line_reaches_its_reports(name, tmp_path, monkeypatch):
    monkeypatch.setattr(catalogue, "METHODS", [*catalogue.METHODS, StationMean])
    monkeypatch.setattr("geocal.report.templating.Plot.pictures", lambda plot: [])
    products = "raster,points,map,catalog,polygons,coefficients"
    out, tables = tmp_path / "maps", town(stations=30)
    outcome = geocal.run_hours(*tables, out, boundary=BOX, method=name, products=products)
    assert (outcome.mapped, outcome.problem) == ([START], None)
    errors = outcome.held_out_rmse
    assert (errors["map"] < errors["stations_only"]) == (name == "kriging")
    for path in report.write_hour_report(out, START), report.write_period_report(out):
        assert catalogue.method_named(name).title in path.read_text(encoding="utf-8")
    assert 0.75 < report.load_period(out).hours["coverage"].item() <= 1


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"method": "magic"}, "no method 'magic'"),
        ({"method": {"name": "kriging", "covariates": ["rh"]}}, "no use for method.covariates"),
        ({"method": {"name": "paper", "covariates": ["rh"]}}, "sensors have no rh"),
        ({"out": "maps"}, "no use for out"),
        ({"colour": "red"}, "colour: no such setting"),
        ({"crs": "EPSG:4326"}, "`crs`"),
    ],
)
def test_what_would_not_be_used_is_refused_by_its_keyword(settings, words):
    with pytest.raises(geocal.InputError, match=words) as refusal:
        mapped(*town(), **settings)
    assert "--" not in str(refusal.value)


def test_a_covariate_must_be_there_and_is_then_used():
    random = np.random.default_rng(0)
    sensors = pd.DataFrame(random.uniform(0, 50, (20, 4)), columns=["x", "y", "value", "elevation"])
    sensors["id"] = sensors.index.astype(str)
    stations = sensors.assign(value=0.5 * sensors.value + 0.2 * sensors.elevation)
    model = geocal.GlobalLinear(["elevation"]).fit(geocal.pair(sensors, stations))
    assert_allclose(model.coefficients_, [0, 0.5, 0.2], atol=1e-9)
    with pytest.raises(geocal.InputError, match="no column 'elevation'"):
        model.fit(geocal.pair(sensors.drop(columns="elevation"), stations))

"""geocal validate as users meet it: its files, and what it leaves alone."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio
from typer.testing import CliRunner

from geocal.cli import app
from geocal.errors import InputError
from geocal.mapping.hour import map_hour
from geocal.spreadsheet import read_csv
from tests.report.pages import words
from tests.towns import BOX, town
from tests.validation.cases import validated

FILES = ["predictions.csv", "scores.csv", "validation.html"]
GIVEN = ["--sensors", "sensors.csv", "--stations", "stations.csv", "--boundary", BOX]
REGION = f"""
out = "maps"
boundary = "{BOX}"
products = "raster"
stations = "stations.csv"
sensors = "sensors.csv"
"""


@pytest.fixture
def desk(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("geocal.report.templating.Plot.pictures", lambda plot: [])
    sensors, stations = town(hours=2, side=6, stations=6)
    sensors.assign(id="secret-" + sensors.id).to_csv("sensors.csv", index=False)
    stations.to_csv("stations.csv", index=False)
    Path("region.toml").write_text(REGION)
    return tmp_path


def geocal(*words):
    return CliRunner().invoke(app, list(words), catch_exceptions=False).output


def validate(*words, out="checked"):
    return geocal("validate", *words, "--folds", "2", "--out", out)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_it_writes_three_files_and_nothing_else(desk, monkeypatch):
    (scratch := desk / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    before = set(desk.rglob("*"))
    said = validate("region.toml", "--threshold", "30")
    new = sorted(path.relative_to(desk).as_posix() for path in set(desk.rglob("*")) - before)
    assert new == ["checked", *(f"checked/{name}" for name in FILES)]

    rows, scores = (pd.read_csv(f"checked/{name}") for name in FILES[:2])
    assert list(rows) == ["method", "id", "time", "observed", "estimate", "low", "high"]
    assert rows.time[0] == "2025-03-01T00:00:00Z"
    overall = scores.query("by == 'all' and period == 'hour'").set_index("method")
    again = ((rows.estimate - rows.observed) ** 2).groupby(rows.method).mean() ** 0.5
    assert again.to_dict() == pytest.approx(overall.rmse.to_dict(), abs=1e-3)
    assert set(scores.threshold) == {30}
    assert f"was {overall.rmse['auto']:.1f} µg/m³" in said
    assert said.splitlines()[0] in words(desk / "checked/validation.html")
    assert not any(b"secret" in content for content in contents(desk / "checked").values())


def test_workers_change_nothing(desk):
    validate(*GIVEN, out="one")
    validate(*GIVEN, "--workers", "2", out="two")
    for name in FILES[:2]:
        assert (desk / "one" / name).read_bytes() == (desk / "two" / name).read_bytes()


@pytest.mark.parametrize("name", FILES)
def test_somebody_elses_file_is_never_replaced(desk, name):
    (desk / name).write_text("method,id\nmine,1\n")
    before = contents(desk)
    with pytest.raises(InputError, match=f"{name} was not written by geocal.* --out"):
        validate(*GIVEN, out=".")
    with pytest.raises(InputError, match="is a file"):
        validate(*GIVEN, out=f"{name}/below")
    assert contents(desk) == before


def test_its_own_files_are_replaced_and_names_stay_text(desk):
    stations = pd.read_csv("stations.csv")
    names = {"r000": "=1+1", "r001": "臺北, 中山", "r002": "<script>$x^$", "r003": "007"}
    stations.replace(names).to_csv("stations.csv", index=False)
    validate(*GIVEN)
    (desk / "checked/notes.txt").write_text("mine")
    validate(*GIVEN, "--hour", "2025-03-01T01:00Z")
    rows = read_csv("checked/predictions.csv")
    assert list(rows) == ["method", "id", "time", "observed", "estimate", "low", "high"]
    assert (rows.time.nunique(), set(rows.id) > set(names.values())) == (1, True)
    for name in FILES[:2]:
        assert "'=1+1" in (desk / "checked" / name).read_text("utf-8")
    assert "<script>" not in (desk / "checked/validation.html").read_text("utf-8")
    assert (desk / "checked/notes.txt").read_text() == "mine"


def test_the_archive_gives_the_same_and_is_left_as_it_was(desk):
    with pytest.raises(InputError, match="no archive"):
        validate("region.toml", "--from-archive")
    with pytest.raises(InputError, match="Give --maps"):
        validate(*GIVEN, "--from-archive")
    geocal("run", "region.toml")
    before = contents(desk / "maps") | contents(desk / "maps.private")
    validate("region.toml", out="files")
    (desk / "sensors.csv").unlink()
    validate("region.toml", "--from-archive", out="archive")
    assert read_csv("files/predictions.csv").equals(read_csv("archive/predictions.csv"))
    assert contents(desk / "maps") | contents(desk / "maps.private") == before


def test_a_damaged_archive_file_is_named_and_left_in_place(desk, caplog):
    geocal("run", "region.toml")
    damaged = max(desk.glob("maps.private/archive/pm25/files/stations/*/*.parquet"))
    damaged.write_bytes(damaged.read_bytes()[:-20])
    before = contents(desk / "maps.private")
    validate("region.toml", "--from-archive")
    assert contents(desk / "maps.private") == before
    assert f"{damaged.name} is damaged" in caplog.text
    assert read_csv("checked/predictions.csv").time.max() < pd.Timestamp(damaged.stem)


def test_gridded_inputs_reach_the_default_from_files_or_the_archive(desk, monkeypatch):
    cells = {"width": 30, "height": 20, "transform": rasterio.Affine(0.05, 0, 9.6, 0, -0.05, 50.7)}
    with rasterio.open("hills.tif", "w", count=1, dtype="float32", crs=4326, **cells) as raster:
        raster.write(np.random.default_rng(0).uniform(5, 900, (1, 20, 30)))
    flags = "--elevation=hills.tif", "--background=hills.tif", "--covariate=roads=hills.tif"
    given = {}

    def watched(window, grid, method, *more, **options):
        given[method.name] = set(window.hours[0].layers)
        return map_hour(window, grid, method, *more, **options)

    monkeypatch.setattr("geocal.validation.holdout.map_hour", watched)
    validate("region.toml", *flags, out="files")
    assert (given["auto"], given["kriging"]) == ({"elevation", "background", "roads"}, set())
    geocal("run", "region.toml", *flags)
    before = contents(desk / "maps.private")
    (desk / "hills.tif").unlink()
    validate("region.toml", *flags, "--from-archive", out="archive")
    assert read_csv("files/predictions.csv").equals(read_csv("archive/predictions.csv"))
    assert contents(desk / "maps.private") == before


def test_a_restriction_that_the_maps_remember_withholds_the_raw_sensors(desk):
    geocal("run", "region.toml", "--no-publish-sensors")
    validate("region.toml")
    assert "raw" not in set(read_csv("checked/predictions.csv").method)
    assert set(read_csv("checked/scores.csv").query("method == 'raw'").by) == {"all"}
    assert "may not be published" in words(desk / "checked/validation.html")


def test_restricted_sensors_at_two_stations_have_no_raw_score(desk):
    found = validated(*town(side=6, stations=2), {"publish_sensors": False}, out="checked")
    assert "raw" not in set(found.scores.method)
    assert "withheld" in found.verdict[-1]

"""The gridded inputs that are named now are the ones used, whatever the archive has kept."""

import shutil

import numpy as np
import pytest

import geocal
from geocal.grids.reading import Reader
from tests.grids.made import model, write_raster
from tests.runner import town

BOUNDS = (120, 24, 123, 26)
WIDER = (121.0, 24.6, 121.9, 25.4)


def slope(lon, lat, time=None):
    return 20 + 30 * (lon - 120) + 9 * np.sin(20 * lat)


def ripples(lon, lat, time=None):
    return 40 + 30 * np.sin(25 * lon)


@pytest.fixture
def run(tmp_path):
    town.save(tmp_path, *town.tables(2))

    def run(out="maps", home=tmp_path, **settings):
        files = home / "sensors.csv", home / "stations.csv"
        usual = {"boundary": town.BOX, "resolution": 4000, "products": "raster"}
        geocal.run_hours(*files, home / out, **usual | settings)
        return town.rasters(home / out)

    return run


def hourly(folder, field):
    folder.mkdir()
    for hour in town.hours(0, 1):
        write_raster(folder / f"{hour:%Y%m%d_%H}.tif", field, BOUNDS, 0.05)
    return str(folder / "*")


@pytest.mark.parametrize("name", ["wrong.tif", "other.tif"], ids=["corrected", "another file"])
def test_a_corrected_elevation_is_used_with_the_archive(run, tmp_path, name):
    before = run(elevation=write_raster(tmp_path / "wrong.tif", slope, BOUNDS))
    right = write_raster(tmp_path / name, lambda *at: 9 * ripples(*at), BOUNDS)
    assert run(elevation=right, from_archive=True) == run("fresh", elevation=right) != before


def test_a_grown_boundary_is_cut_anew_or_refused(run, tmp_path):
    heights = write_raster(tmp_path / "heights.tif", lambda *at: 9 * ripples(*at), BOUNDS)
    run(elevation=heights)
    wider = {"elevation": heights, "boundary": WIDER}
    fresh = run("fresh", **wider)
    heights.rename(tmp_path / "away.tif")
    for settings in wider, {"elevation": tmp_path / "mistyped.tif"}:
        with pytest.raises(geocal.InputError, match="does not exist"):
            run(from_archive=True, **settings)
    (tmp_path / "away.tif").rename(heights)
    assert run(from_archive=True, **wider) == fresh


@pytest.mark.parametrize("folder", ["old", "new"], ids=["same pattern", "another pattern"])
def test_a_new_background_wins_over_the_fields_of_the_old(run, tmp_path, folder):
    before = run(background=hourly(tmp_path / "old", ripples))
    shutil.rmtree(tmp_path / "old")
    (tmp_path / folder).mkdir()
    axes = np.arange(120, 123, 0.05), np.arange(24, 26, 0.05)
    model(slope, town.hours(0, 1, 2), *axes).to_netcdf(tmp_path / folder / "model.nc")
    new = str(tmp_path / folder / "*")
    assert run(background=new) == run("fresh", background=new) != before


def test_an_earlier_background_is_kept_and_survives_a_move(run, tmp_path, tmp_path_factory):
    before = run(background=hourly(tmp_path / "old", ripples))
    shutil.rmtree(tmp_path / "old")
    assert run(background=hourly(tmp_path / "new", slope)) != before
    moved = shutil.copytree(tmp_path, tmp_path_factory.mktemp("moved") / "home")
    assert run(home=moved, background=str(moved / "old/*")) == before


def test_a_file_that_is_still_downloading_is_passed_over(run, tmp_path, caplog):
    background = hourly(tmp_path / "model", ripples)
    before = run(background=background)
    (tmp_path / "model/20250115_01.tif").write_text("half")
    assert run(background=background) == before
    assert "20250115_01.tif cannot be read" in caplog.text


def test_grids_that_have_not_changed_are_not_opened_again(run, tmp_path, monkeypatch):
    grids = {
        "background": hourly(tmp_path / "model", ripples),
        "elevation": write_raster(tmp_path / "heights.tif", slope, BOUNDS),
        "covariates": {"roads": tmp_path / "heights.tif"},
    }
    before = run(**grids)
    kept = town.contents(tmp_path / "maps.private/archive/pm25/grids")
    monkeypatch.setattr(Reader, "open", lambda *_: pytest.fail("opened"))
    assert run(**grids) == before
    assert town.contents(tmp_path / "maps.private/archive/pm25/grids") == kept

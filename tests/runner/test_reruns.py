"""Runs on files: what is mapped, what is skipped, and what a folder remembers."""

import json
import shutil

import pandas as pd
import pytest

from geocal.errors import InputError
from geocal.publish import OutputFolder
from tests.feeds.server import FakeClock
from tests.runner import town
from tests.runner.town import HOUR, START, hours

WINDOW = {"name": "auto", "history_hours": 1}


def test_a_rerun_writes_no_hour_even_if_the_rows_are_shuffled(home):
    assert town.run(home).mapped == hours(0, 1, 2, 3)
    before = town.contents(home / "maps/hours")
    town.save(home, *(table.sample(frac=1, random_state=1) for table in town.tables()))
    again = town.run(home)
    assert (again.mapped, again.unchanged) == ([], hours(0, 1, 2, 3))
    assert town.contents(home / "maps/hours") == before
    assert not list(home.rglob("*.partial"))


def test_a_gap_has_a_reason_and_filling_it_redoes_only_its_window(home):
    sensors, stations = town.tables()
    town.save(home, *(table[table["time"] != START + HOUR] for table in (sensors, stations)))
    first = town.run(home, method=WINDOW)
    assert (first.mapped, first.problem) == (hours(0, 2, 3), None)
    assert town.read_json(home / "maps/status.json")["gaps"] == {
        "2025-01-15T01:00:00Z": "No sensor or station readings."
    }
    assert town.run(home, method=WINDOW).gaps == OutputFolder(home / "maps").gaps() == first.gaps

    town.save(home, sensors, stations)
    second = town.run(home, method=WINDOW)
    assert (second.mapped, second.unchanged) == (hours(1, 2), hours(0, 3))
    assert [town.summary(home / "maps", h)["revision"] for h in hours(0, 1, 2, 3)] == [1, 1, 2, 1]
    assert town.read_json(home / "maps/status.json")["gaps"] == {}
    town.run(home, "fresh", method=WINDOW)
    assert town.rasters(home / "maps") == town.rasters(home / "fresh")


def test_an_hour_missing_from_both_files_is_a_gap(home):
    town.save(home, *(table[table["time"] != START + HOUR] for table in town.tables()))
    assert town.run(home).gaps == {START + HOUR: "No sensor or station readings."}


@pytest.mark.parametrize(
    "change",
    [
        {"resolution": 3000},
        {"products": "raster,points"},
        {"method": {"name": "paper", "idw_power": 3}},
    ],
)
def test_a_changed_setting_redoes_the_hour(home, change):
    one = {"start": START, "end": START + HOUR}
    town.run(home, options=one)
    assert town.run(home, options=one, **change).mapped == [START]


def test_a_new_version_or_a_deleted_file_redoes_the_hour(home, monkeypatch):
    town.run(home)
    (home / "maps/hours/20250115T0100Z/pm25_20250115T0100Z.tif").unlink()
    shutil.rmtree(home / "maps/hours/20250115T0200Z")
    assert town.run(home).mapped == hours(1, 2)
    monkeypatch.setattr("geocal.mapping.hour.__version__", "99")
    assert town.run(home).mapped == hours(0, 1, 2, 3)


def test_readings_before_the_start_are_history_and_other_files_are_not(home):
    last = {"start": START + 3 * HOUR}
    town.run(home, "all", method="auto")
    assert town.run(home, "part", last, method="auto").mapped == hours(3)
    assert town.rasters(home / "part").items() <= town.rasters(home / "all").items()

    town.save(home, *(table[table["time"] == last["start"]] for table in town.tables()))
    town.run(home, "part", method="auto")
    town.run(home, "alone", method="auto")
    assert town.rasters(home / "part") == town.rasters(home / "alone")
    assert not town.rasters(home / "part").items() <= town.rasters(home / "all").items()


def test_the_archive_rebuilds_every_hour_exactly(home):
    town.run(home, method=WINDOW)
    before = town.rasters(home / "maps")
    for name in "sensors.csv", "stations.csv":
        (home / name).unlink()
    shutil.rmtree(home / "maps")
    assert town.run(home, options={"from_archive": True}, method=WINDOW).mapped == hours(0, 1, 2, 3)
    assert town.rasters(home / "maps") == before


def test_an_hour_that_loses_its_readings_keeps_its_map(home):
    town.run(home)
    sensors, stations = town.tables()
    town.save(home, sensors, stations[stations["time"] != START])
    assert town.run(home).gaps == {
        START: "No station readings. The map from an earlier run is kept."
    }
    assert OutputFolder(home / "maps").hours() == hours(0, 1, 2, 3)


def test_bad_input_changes_neither_maps_nor_archive(home):
    town.run(home)
    before = town.contents(home / "maps") | town.contents(home / "maps.private")
    sensors, stations = town.tables()
    town.save(home, sensors.assign(pm25=1), stations.assign(time=stations["time"] + 99 * HOUR))
    for out in "maps", "new":
        with pytest.raises(InputError, match="share no hours"):
            town.run(home, out)
    assert town.contents(home / "maps") | town.contents(home / "maps.private") == before
    assert not (home / "new").exists()


def test_without_a_boundary_a_folder_keeps_its_first_grid(home):
    town.run(home, boundary=None, crs="EPSG:3826")
    first = town.summary(home / "maps", START)
    sensors, stations = town.tables()
    town.save(home, sensors[sensors["lon"] < 121.5], stations[stations["lon"] < 121.55])
    town.run(home, boundary=None)
    second = town.summary(home / "maps", START)
    assert (second["revision"], second["crs"], second["bounds"]) == (
        2,
        "EPSG:3826",
        first["bounds"],
    )

    town.save(home, *(table.assign(lon=table["lon"] - 100) for table in town.tables()))
    with pytest.raises(InputError, match="outside the area that the folder's earlier maps"):
        town.run(home, boundary=None)
    shutil.rmtree(home / "maps")
    assert town.run(home, boundary=None).mapped == hours(0, 1, 2, 3)


def test_a_private_folder_elsewhere_is_found_again_and_never_shared(home):
    town.run(home, private=home / "vault")
    assert OutputFolder(home / "maps").private == home / "vault"
    assert (home / "vault").stat().st_mode & 0o077 == 0
    assert not list((home / "maps").rglob("*.parquet"))
    with pytest.raises(InputError, match="belongs to"):
        town.run(home, "other", private=home / "vault")
    with pytest.raises(InputError, match="must not hold each other"):
        town.run(home, private=home / "maps/vault")


def test_someone_elses_site_is_not_overwritten(home):
    (home / "maps").mkdir()
    (home / "maps/index.html").write_text("my blog")
    with pytest.raises(InputError, match=r"index\.html was not written by geocal"):
        town.run(home)


@pytest.mark.parametrize(
    "name",
    [
        "maps/status.json",
        "maps.private/folder.json",
        "maps.private/archive/pm25/files/sensors/source.json",
    ],
)
def test_a_newer_format_is_refused(home, name):
    town.run(home, options={"end": START + HOUR})
    (home / name).write_text(json.dumps(town.read_json(home / name) | {"format": 2}))
    with pytest.raises(InputError, match="Upgrade geocal"):
        town.run(home)


def test_old_maps_go_only_when_asked(home):
    later = {"clock": FakeClock(START + pd.Timedelta(days=30, hours=2))}
    town.run(home, options=later, products="raster,catalog")
    assert len(OutputFolder(home / "maps").hours()) == 4
    town.run(home, options=later, products="raster,catalog", operation={"keep_maps_days": 30})
    assert OutputFolder(home / "maps").hours() == hours(2, 3)
    links = town.read_json(home / "maps/catalog/2025/01/15/catalog.json")["links"]
    assert sum(link["rel"] == "item" for link in links) == 2
    town.run(home, options=later, products="raster,catalog", operation={"keep_maps_days": 1})
    assert OutputFolder(home / "maps").hours() == hours(3)


def test_a_folder_moved_without_its_private_one_keeps_its_grid(home, caplog):
    town.save(home, *town.tables(1))
    town.run(home, boundary=None)
    shutil.copytree(home / "maps", home / "copy")
    (home / "maps").rename(home / "moved")
    assert town.run(home, "copy", boundary=None).unchanged == hours(0)
    assert "no archive" in caplog.text

    town.save(home, *(table[table["lon"] < 121.55] for table in town.tables(1)))
    with pytest.raises(InputError, match="another grid"):
        town.run(home, "moved", boundary=None)
    assert town.run(home, "moved", boundary=None, private=home / "maps.private").mapped == hours(0)


def test_a_move_never_starts_a_private_folder_where_nobody_chose(home):
    town.save(home, *town.tables(1))
    town.run(home, private=home / "vault")
    (home / "www").mkdir()
    (home / "maps").rename(home / "www/maps")
    with pytest.raises(InputError, match="say where it is with `private`"):
        town.run(home, "www/maps")
    assert not (home / "www/vault").exists()
    assert town.run(home, "www/maps", private=home / "vault").unchanged == hours(0)

"""Kills, signals, full disks, rivals and bugs."""

import errno
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
import rasterio

from geocal.errors import GeocalError
from geocal.publish import OutputFolder, writer
from geocal.runner import blocks
from geocal.runner.run import Run
from geocal.storage import Busy, locked
from tests.runner import town
from tests.runner.processes import geocal_process, wait_until
from tests.runner.town import HOUR, START, hours


def assert_whole(public):
    for folder in [*(public / "hours").iterdir(), public / "latest"]:
        assert town.read_json(folder / "summary.json")["revision"] >= 1
        assert len(list(folder.glob("*.tif"))) == 2
        for path in folder.glob("*.tif"):
            with rasterio.open(path) as raster:
                assert raster.read(masked=True).count()


def test_sigkill_while_hours_are_replaced_loses_none_and_the_next_run_finishes(home):
    public = home / "maps"
    town.save(home, *town.tables(12))
    town.run(home)
    words = [
        *town.flags(home),
        "--out",
        public,
        "--products=raster",
        "--method=paper",
        "--resolution=1000",
    ]
    with geocal_process(*words) as process:
        wait_until(lambda: town.summary(public, START + 3 * HOUR)["revision"] == 2, process)
        wait_until(lambda: any((public / ".partial").iterdir()), process)
        process.kill()
        assert process.wait() == -signal.SIGKILL
    assert len(OutputFolder(public).hours()) == 12
    assert_whole(public)

    outcome = town.run(home, resolution=1000)
    assert len(outcome.unchanged) >= 4
    assert len(outcome.unchanged) + len(outcome.mapped) == 12
    assert town.read_json(public / "latest/summary.json")["resolution_m"] == 1000
    assert not list(home.rglob("*.partial"))
    town.run(home, "fresh", resolution=1000)
    assert town.rasters(public) == town.rasters(home / "fresh")


def test_watch_stops_cleanly_on_a_signal(home):
    with geocal_process(
        *town.flags(home), "--out", home / "maps", "--products=raster", "--watch"
    ) as process:
        wait_until((home / "maps/status.json").exists, process)
        process.terminate()
        printed, errors = process.communicate(timeout=60)
    assert (process.returncode, errors) == (0, "")
    assert printed.startswith("Mapped 4 hours")
    assert not list(home.rglob("*.partial"))


def test_a_full_disk_leaves_the_old_maps_and_says_so(home, monkeypatch):
    town.run(home)
    before = town.contents(home / "maps/hours") | town.contents(home / "maps/latest")

    def half_written(path, *_):
        path.write_bytes(b"II*\0")
        raise OSError(errno.ENOSPC, "sqlite3_exec failed: no such table")

    with monkeypatch.context() as patch:
        patch.setattr(writer, "write_geotiff", half_written)
        with pytest.raises(GeocalError, match=r"No space left.*next run carries on"):
            town.run(home, resolution=1000)
    assert town.contents(home / "maps/hours") | town.contents(home / "maps/latest") == before
    assert "No space left" in town.read_json(home / "maps/status.json")["problem"]
    assert town.run(home, resolution=1000).mapped == hours(0, 1, 2, 3)


def test_writes_that_the_system_cuts_short_never_become_an_hour(home, command):
    resource = pytest.importorskip("resource")
    town.run(home)
    before = town.contents(home / "maps/hours")
    done = command(
        *town.flags(home), "--out", home / "maps", "--products=raster", "--resolution=200",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (8000, 8000)),
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
    )  # fmt: skip
    assert done.returncode == 1
    assert town.contents(home / "maps/hours") == before


def test_one_bad_hour_does_not_stop_the_rest_and_is_tried_again(home, monkeypatch):
    sound = blocks.map_hour

    def buggy(window, *rest):
        if window.start == START + HOUR:
            raise ZeroDivisionError("in /home/someone")
        return sound(window, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(blocks, "map_hour", buggy)
        outcome = town.run(home)
    assert (outcome.mapped, list(outcome.failed)) == (hours(0, 2, 3), hours(1))
    assert outcome.problem
    gaps = town.read_json(home / "maps/status.json")["gaps"]
    assert gaps == {"2025-01-15T01:00:00Z": "Mapping failed (ZeroDivisionError)."}
    assert "in buggy" in (home / "maps.private/last-failure.txt").read_text()
    assert town.run(home).mapped == hours(1)


def test_two_runs_at_once_map_each_hour_once(home):
    with ThreadPoolExecutor(2) as pool:
        outcomes = list(pool.map(Run.once, [Run([town.job(home)]) for _ in range(2)]))
    assert sorted(len(outcome.mapped) for outcome in outcomes) == [0, 4]
    assert_whole(home / "maps")


def test_polling_goes_on_while_another_run_holds_the_maps(services):
    services.clock.time = START + 1.5 * HOUR
    with locked(services.home / "maps.private"), pytest.raises(Busy):
        Run([services.job()]).once(wait_s=0)
    assert services.run({"from_archive": True}).mapped == hours(0)

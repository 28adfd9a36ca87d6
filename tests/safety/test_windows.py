"""What Windows does differently, imitated."""

import os
import sys
from concurrent.futures import Future, ProcessPoolExecutor
from pathlib import Path

from tests.safety.place import ALL_PRODUCTS, contents, iso, read_json, stamp


def hold_open(patch, folder):
    """As when a program has one of the folder's files open: the folder cannot be renamed."""

    def guarded(rename):
        def attempt(source, target, **keywords):
            if folder in (Path(source).resolve(), Path(target).resolve()):
                raise PermissionError(13, "Access is denied", str(folder))
            return rename(source, target, **keywords)

        return attempt

    for name in ("rename", "replace"):
        patch.setattr(os, name, guarded(getattr(os, name)))
    for name, module in list(sys.modules.items()):
        if name.startswith("geocal.") and hasattr(module, "_renameat2"):
            patch.setattr(module, "_renameat2", None)


def test_an_open_file_in_latest_holds_up_nothing_else(place, monkeypatch):
    latest = place.out / "latest"
    place.run(products=ALL_PRODUCTS)
    before = contents(latest)

    with monkeypatch.context() as patch:
        hold_open(patch, latest.resolve())
        for hour in (2, 3):
            warnings = place.save(hour).run(products=ALL_PRODUCTS)
            assert any("latest" in warning.replace(str(place.home), "") for warning in warnings)
            assert place.hours()[-1] == hour
            listings = {"catalog/2025/01/15/catalog.json", "index.html", "hours.js"}
            assert listings <= place.showing(stamp(hour))
            assert read_json(place.out / "status.json")["last_good_hour"] == iso(hour)
            assert contents(latest) == before

    assert place.run(products=ALL_PRODUCTS) == []
    assert read_json(latest / "summary.json")["start"] == iso(3)
    newest = place.hour(3) / f"pm25_{stamp(3)}.tif"
    assert (latest / "pm25.tif").read_bytes() == newest.read_bytes()


def test_the_private_folder_may_be_on_another_drive(place, monkeypatch):
    drive, relpath = place.home / "drive-d", os.path.relpath
    drive.mkdir()

    def on_one_drive(path, start=os.curdir):
        if len({Path(each).resolve().is_relative_to(drive) for each in (path, start)}) == 2:
            raise ValueError("path is on mount 'D:', start on mount 'C:'")
        return relpath(path, start)

    monkeypatch.setattr(os.path, "relpath", on_one_drive)
    place.run("--private", drive / "vault")
    place.save(2).run()
    assert place.hours() == [0, 1, 2]
    assert place.folder.private == drive / "vault"
    assert list(drive.glob(f"vault/archive/**/{stamp(2)}.parquet"))
    assert not place.private.exists()


def test_more_workers_than_windows_allows_are_not_started(place, monkeypatch):
    sizes = []

    def start(_, max_workers=None, *arguments, **keywords):
        if max_workers > 61:
            raise ValueError("max_workers must be <= 61")
        sizes.append(max_workers)

    def work_here(_, function, /, *arguments, **keywords):
        future = Future()
        future.set_result(function(*arguments, **keywords))
        return future

    # So that no library is first imported under the wrong platform's name.
    place.run(products="raster")
    place.save(*range(2, 65))
    with monkeypatch.context() as patch:
        patch.setattr(ProcessPoolExecutor, "__init__", start)
        patch.setattr(ProcessPoolExecutor, "submit", work_here)
        patch.setattr(ProcessPoolExecutor, "shutdown", lambda *_, **__: None)
        patch.setattr(sys, "platform", "win32")
        place.run("--workers", 100, products="raster")
    assert len(sizes) == 1
    assert place.hours() == list(range(65))

"""The files at the top of an output folder, which follow the hours in it."""

import logging
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pandas as pd

from geocal.publish.folder import OutputFolder
from geocal.publish.names import hour_files
from geocal.publish.ownership import has_catalog, remove_hour, replacing_hour
from geocal.publish.stac import update_catalog
from geocal.publish.stored import is_intact, newest_summary, summary_if_any
from geocal.publish.summary import StoredSummary
from geocal.settings import Region

log = logging.getLogger(__name__)


def refresh(folder: OutputFolder, region: Region, verified: Iterable[pd.Timestamp] = ()) -> None:
    """Bring `latest/`, `now/`, the catalogue and `index.html` up to date.

    The hours that were written or removed are marked, even if a run was killed before it got
    here. The catalogue's entries for `verified` hours are mended if need be.
    """
    marks = folder.changed()
    newest = newest_summary(folder)
    if newest:
        with unless_in_use(folder.public / "latest"):
            _refresh_latest(folder, newest)
        provisional = summary_if_any(folder.public / "now")
        if provisional and provisional["start"] <= newest["start"]:
            remove_provisional(folder)
        if "catalog" in region.products or has_catalog(folder):
            update_catalog(folder, marks, verified, newest)
    if "map" in region.products:
        from geocal.publish.web import write_index

        write_index(folder, region, newest, marks)
    # While `latest/` lags, the newest hour's mark is how the next run finds that hour.
    if newest and summary_if_any(folder.public / "latest") != newest:
        marks.pop(pd.Timestamp(newest["start"]), None)
    for mark in marks.values():
        mark.unlink()


def remove_provisional(folder: OutputFolder) -> None:
    with unless_in_use(folder.public / "now"):
        remove_hour(folder.public / "now")


@contextmanager
def unless_in_use(folder: Path) -> Iterator[None]:
    """Windows cannot rename a folder while a program has one of its files open."""
    try:
        yield
    except PermissionError:
        log.warning("%s stays as it was until the program that has it open closes it.", folder)


def remove_instruments(hour: Path) -> None:
    """Take away the files that name instruments, from a folder that may be in use."""
    for name in "sensors.csv", "stations.csv", "points.gpkg", "map.html", "map/instruments.js":
        with suppress(OSError):
            (hour / name).unlink()


def _refresh_latest(folder: OutputFolder, newest: StoredSummary) -> None:
    """Make `latest/` a copy of the newest hour: static hosts do not follow links."""
    latest, start = folder.public / "latest", pd.Timestamp(newest["start"])
    source, stable = folder.hour(start), hour_files(newest["pollutant"])
    names = {name: stable[key] for key, name in hour_files(newest["pollutant"], start).items()}
    files = {names[name]: sum_ for name, sum_ in newest.get("files", {}).items() if name in names}
    if summary_if_any(latest) == newest and is_intact(latest, files):
        return
    with replacing_hour(latest) as path:
        for name, copy in names.items():
            if (source / name).exists():
                shutil.copyfile(source / name, path / copy)

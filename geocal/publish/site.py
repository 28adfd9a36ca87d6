"""The files at the top of an output folder, which follow the hours in it."""

import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from geocal.errors import InputError
from geocal.publish.atomic import remove, replacing
from geocal.publish.folder import OutputFolder
from geocal.publish.names import hour_files
from geocal.publish.stac import update_catalog
from geocal.publish.stored import summary_if_any, summary_in
from geocal.settings import Region
from geocal.times import STAMP_FORMAT, stamp


def check_folder(folder: OutputFolder, region: Region) -> None:
    """Refuse a folder in a newer format, or one that holds another kind of map."""
    latest = summary_if_any(folder.public / "latest")
    if latest and latest["pollutant"] != region.pollutant:
        raise InputError(
            f"{folder.public} holds maps of {latest['pollutant']}, and a folder holds one "
            f"pollutant. Give {region.pollutant} another --out."
        )
    if latest and latest["simulated"] != region.simulated:
        kind = "simulated" if latest["simulated"] else "real"
        raise InputError(
            f"{folder.public} holds {kind} maps, and simulated and real ones must not mix. "
            "Give another --out."
        )


def mark_changed(folder: OutputFolder, start: pd.Timestamp) -> None:
    """Note that an hour is about to change, so that a run stopped midway is made good later."""
    pending = _pending(folder)
    pending.mkdir(parents=True, exist_ok=True)
    (pending / stamp(start)).touch()


def refresh_site(
    folder: OutputFolder, region: Region, written: Iterable[pd.Timestamp] = ()
) -> None:
    """Bring `latest/`, `now/`, the catalogue and `index.html` up to date.

    `written` names hours that were written or removed. Those that `write_hour` wrote are known
    already, even if an earlier run was killed before it got here. No hour may be in the
    middle of being written, unless a later call names it.
    """
    check_folder(folder, region)
    marks = list(_pending(folder).glob("*Z"))
    marked = pd.to_datetime([mark.name for mark in marks], format=STAMP_FORMAT, utc=True)
    changed = {*written, *marked}
    summary = _refresh_latest(folder, changed)
    if summary:
        provisional = summary_if_any(folder.public / "now")
        if provisional and provisional["start"] <= summary["start"]:
            remove(folder.public / "now")
        listed = (folder.public / "catalog.json").exists()
        if changed if listed else "catalog" in region.products:
            update_catalog(folder, changed, summary)
    if "map" in region.products:
        from geocal.publish.web import write_index

        write_index(folder, region)
    for mark in marks:
        mark.unlink()


def _pending(folder: OutputFolder) -> Path:
    return folder.private / "pending"


def _refresh_latest(folder: OutputFolder, changed: set[pd.Timestamp]) -> dict[str, Any] | None:
    """Make `latest/` a copy of the newest hour, and give that hour's summary.

    Copies, since static hosts and their upload tools do not follow links.
    """
    latest = folder.public / "latest"
    shown = summary_if_any(latest)
    shown_start = pd.Timestamp(shown["start"]) if shown else None
    if shown_start is not None and folder.hour(shown_start).is_dir():
        hours = [shown_start, *(start for start in changed if folder.hour(start).is_dir())]
    else:
        hours = folder.hours()
    if not hours:
        return None
    newest = max(hours)
    source = folder.hour(newest)
    summary = summary_in(source)
    if summary != shown or newest in changed:
        stable = hour_files(summary["pollutant"])
        with replacing(latest) as path:
            path.mkdir()
            for key, name in hour_files(summary["pollutant"], newest).items():
                if (source / name).exists():
                    shutil.copyfile(source / name, path / stable[key])
    return summary

"""Deleting what the operator has chosen not to keep."""

import shutil
from pathlib import Path

import pandas as pd

from geocal.publish import OutputFolder
from geocal.publish.atomic import remove
from geocal.publish.site import mark_changed
from geocal.publish.stored import private_hour
from geocal.runner.sources import Source
from geocal.times import stamp


def drop_readings(source: Source, before: pd.Timestamp) -> None:
    """Delete the archive's days that ended by `before`, except those that the run is using."""
    in_use = {f"{slot.hour:%Y-%m-%d}" for slot in source.holdings}
    for day in set(source.archive.days()) - in_use:
        if day < f"{before:%Y-%m-%d}":
            shutil.rmtree(source.archive.root / day)


def drop_maps(folder: OutputFolder, before: pd.Timestamp) -> None:
    """Delete the hours before `before`, but never the newest. `refresh_site` then unlists them."""
    for hour in folder.hours()[:-1]:
        if hour < before:
            mark_changed(folder, hour)
            remove(private_hour(folder, hour))
            remove(folder.hour(hour))
    for month in folder.private.glob("gaps/*.json"):
        if month.stem < f"{before:%Y-%m}":
            month.unlink()


def drop_cached_means(cache: Path, before: pd.Timestamp) -> None:
    for path in cache.glob("*/*.parquet"):
        if path.stem < stamp(before):
            path.unlink()

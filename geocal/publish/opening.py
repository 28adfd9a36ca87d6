"""The one way to change an output folder: check it, lock it, settle its policy, write."""

import logging
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path
from uuid import uuid4

import pandas as pd

from geocal.errors import InputError
from geocal.mapping.grid import Grid
from geocal.mapping.result import HourResult
from geocal.progress import Checkpoint
from geocal.provenance import TERMS, Provenance, Sighting, Terms
from geocal.publish.folder import PRIVATE_POINTER, OutputFolder
from geocal.publish.ownership import check_folder, check_grid, remove_hour
from geocal.publish.policy import Policy
from geocal.publish.refresh import refresh, remove_instruments, remove_provisional
from geocal.publish.stored import newest_summary
from geocal.publish.summary import region_of
from geocal.publish.withdrawal import withdraw
from geocal.publish.writer import Writer
from geocal.settings import Region
from geocal.storage import LOCK_WAIT_S, locked, relative_path, staging, write_text
from geocal.times import STAMP_PATTERN

log = logging.getLogger(__name__)

# The settings by which an hour's files are drawn. `sync` has no region file to read them from.
LOOK = {"name", "timezone", "pollutant", "simulated", "licence", "map"}


@contextmanager
def opened(
    folder: OutputFolder,
    region: Region,
    wait_s: float = LOCK_WAIT_S,
    checkpoint: Checkpoint = lambda: None,
    check: Callable[[OutputFolder, Region], None] = check_folder,
) -> Iterator[Path]:
    """Have both folders to oneself, if they pass the `check`. Yields a private scratch folder.

    `checkpoint` is called while waiting for the lock. A refusal leaves no new folder behind.
    """
    check(folder, region)
    with (
        unless_refused(folder),
        locked(folder.private, wait_s, checkpoint),
        staging(folder.private) as scratch,
        staging(folder.public),
    ):
        yield scratch


@contextmanager
def unless_refused(folder: OutputFolder) -> Iterator[None]:
    """Make the private folder. A refusal takes away the new folders, unless they hold anything
    that cannot be had again: polled readings, a record of what was paid for, or maps.
    """
    tops = folder.public, folder.private
    new = [path for top in tops for path in (top, *top.parents) if not path.exists()]
    make_private(folder)
    try:
        yield
    except InputError:
        precious = f"**/hours/{STAMP_PATTERN}", "**/feeds/**/*.parquet", "**/cache/feeds/**/*.json"
        made = [top for top in tops if top in new]
        if not any(found for top in made for each in precious for found in top.glob(each)):
            if folder.private in made and not folder.has_hours():
                (folder.public / PRIVATE_POINTER).unlink(missing_ok=True)
            for top in made:
                shutil.rmtree(top, ignore_errors=True)
            for parent in sorted(new, reverse=True):
                with suppress(OSError):
                    parent.rmdir()
        raise


def make_private(folder: OutputFolder) -> None:
    """Closed to other users, in case the public folder's parent is served too."""
    if folder.site:
        make_private(folder.site)
    if not folder.private.exists() and folder.has_hours():
        log.warning(
            "%s has maps, but no archive at %s. Starting an empty one.",
            folder.public,
            folder.private,
        )
    folder.private.mkdir(0o700, parents=True, exist_ok=True)
    if folder.private == folder.sibling and (mode := folder.private.stat().st_mode) & 0o007:
        with suppress(PermissionError):
            folder.private.chmod(mode & ~0o077)


def prepare(
    folder: OutputFolder,
    region: Region,
    grid: Grid,
    sources: Sequence[Provenance],
    checkpoint: Checkpoint = lambda: None,
) -> Writer:
    """Record the area and the restrictions of an `opened` folder, and withdraw what they forbid."""
    _link(folder)
    earlier = Policy.kept_in(folder)
    policy = earlier.within_site(folder).updated(sources)
    policy.share(folder)
    due = policy.is_stricter_than(earlier) or folder.recall().get("withdrawing", True)
    if due:
        remove_instruments(folder.public / "now")
        remove_provisional(folder)
    look = region.model_dump(mode="json", include=LOOK, exclude={"map": {"places"}})
    folder.remember(area=grid.area.to_dict(), look=look, privacy=asdict(policy), withdrawing=due)
    writer = Writer(folder, region, grid, policy)
    if due and withdraw(writer, sources, checkpoint):
        refresh(folder, region)
    return writer


def write_hour(result: HourResult, folder: OutputFolder, region: Region) -> Path:
    """Write one hour into an output folder. `refresh_site` then lists it.

    Parameters
    ----------
    result : HourResult
        As `geocal.run_hour` gives it.
    folder : OutputFolder
        Where the public tables leave something out, the full ones go into its private folder.
    region : Region
        Gives the `products`, the name, the time zone and the look of the maps.

    Returns
    -------
    pathlib.Path
        The hour's folder.

    Examples
    --------
    >>> import geocal
    >>> from geocal.publish import OutputFolder, refresh_site, write_hour
    >>> result = geocal.run_hour("sensors.csv", "stations.csv", "2025-01-15T00:00Z", resolution=2e4)
    >>> folder, region = OutputFolder("by-hand"), Region(simulated=True, products="raster")
    >>> write_hour(result, folder, region).name
    '20250115T0000Z'
    >>> refresh_site(folder, region)
    """
    folder = OutputFolder(folder, region.private)
    name = result.pollutant.name
    if "pollutant" in region.model_fields_set and region.pollutant != name:
        raise InputError(
            f"The result is of {name}, but the region's pollutant is {region.pollutant}."
        )
    region = region_of(result.summary, region)
    with opened(folder, region):
        sources = [*_with_hidden(result), *_restrictions_in(region, result)]
        policy = Policy.of(folder).updated(sources)
        result = result.adapt(folder.area(), policy.restrict(result.sources))
        check_grid(folder, result.grid, [result.start])
        return prepare(folder, region, result.grid, sources).write(result)


def refresh_site(
    folder: OutputFolder, region: Region, written: Iterable[pd.Timestamp] = ()
) -> None:
    """Bring `latest/`, `now/`, the catalogue and `index.html` up to date with the hours.

    Parameters
    ----------
    folder : OutputFolder
        The output folder.
    region : Region
        Gives the `products` and the look of the web map.
    written : iterable of pandas.Timestamp, optional
        The starts of any hours that were added or removed by other means than `write_hour`.
    """
    folder = OutputFolder(folder, region.private)
    if newest := newest_summary(folder):
        region = region_of(newest, region)
    with opened(folder, region):
        for hour in written:
            folder.mark_changed(hour)
        refresh(folder, region)


def _restrictions_in(region: Region, result: HourResult) -> Iterator[Provenance]:
    """The region's own sources that restrict something. The result's sensors may be theirs."""
    own = {source.name: source for source in result.sources}
    for settings in region.sensors:
        stated = Terms(**settings.model_dump(include=set(TERMS), exclude_none=True)).restrictions
        if stated:
            source = own.get(settings.name, Provenance(settings.name))
            yield replace(source, stated={**source.stated, **stated})


def _with_hidden(result: HourResult) -> Iterator[Provenance]:
    """A result's sources, knowing also of devices that were marked hidden in its table."""
    table = result.sensors.reindex(columns=["id", "source", "hidden"])
    table = table[table["hidden"].eq(True)]
    seen = Sighting(result.summary["start"], True)
    for source in result.sources:
        hidden = dict.fromkeys(table["id"][table["source"] == source.name], seen)
        yield replace(source, devices={**source.devices, **hidden})


def _link(folder: OutputFolder) -> None:
    """Let each folder find the other. Maps that were deleted for a fresh start are forgotten."""
    public = folder.public
    private = folder.private
    if not folder.has_hours():
        # By this `sync` knows that the hours which the folder lacks were not deleted on purpose.
        folder.remember(started=uuid4().hex)
    if not (folder.status() or folder.has_hours()):
        folder.remember(since=None)
        for path in private.glob(f"hours/{STAMP_PATTERN}"):
            remove_hour(path)
        for path in folder.gap_logs():
            path.unlink()
    folder.remember(public=relative_path(private, public))
    point_to_private(folder)


def point_to_private(folder: OutputFolder) -> None:
    """A pollutant's folder always holds the way, in case it is moved out of its site."""
    if folder.private == folder.sibling and not folder.site:
        (folder.public / PRIVATE_POINTER).unlink(missing_ok=True)
    elif folder.pointed() != folder.private:
        write_text(folder.public / PRIVATE_POINTER, relative_path(folder.public, folder.private))

"""Taking an output folder for a run: whose it is, who else is in it, and which area it maps."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from rasterio.transform import array_bounds

from geocal.area import Area
from geocal.errors import GeocalError, InputError
from geocal.feeds import Clock
from geocal.publish.atomic import remove, staging, write_text
from geocal.publish.folder import PRIVATE_POINTER, OutputFolder, read_record, write_record
from geocal.publish.site import check_folder
from geocal.publish.stored import summary_if_any
from geocal.settings import Region
from geocal.surface import Grid

log = logging.getLogger(__name__)

# How long a run waits for another to finish with a folder. [s]
LOCK_WAIT_S = 600
LOCK_TRY_S = 0.1
# What a run replaces at the top of the public folder.
REPLACED = ("index.html", "catalog.json", "latest", "now")


class Busy(GeocalError):
    """Another run holds a folder."""


@contextmanager
def locked(folder: Path, clock: Clock, wait_s: float = LOCK_WAIT_S) -> Iterator[None]:
    """Hold a folder's lock. The system frees it when the process ends, however that happens."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock")
    for attempt in range(round(wait_s / LOCK_TRY_S) + 1):
        if attempt == 1:
            log.warning("Another run is using %s. Waiting for it.", folder)
        clock.check()
        try:
            lock.acquire(timeout=LOCK_TRY_S if attempt else 0)
            break
        except Timeout:
            continue
    else:
        raise Busy(f"Another run is using {folder}. Try again when it has finished.")
    try:
        yield
    finally:
        lock.release()


def check_claim(folder: OutputFolder, region: Region) -> None:
    """Refuse folders in which a run would leak, mix or overwrite something. Writes nothing."""
    public, private = folder.public, folder.private
    for path in public, private:
        if not next(each for each in (path, *path.parents) if each.exists()).is_dir():
            raise InputError(f"{path} cannot be a folder, as a file is in the way. Choose another.")
    if private.is_relative_to(public) or public.is_relative_to(private):
        raise InputError(
            f"The private folder {private} and the public {public} must not hold each other. "
            "Give another --private."
        )
    if not private.exists() and _has_hours(folder):
        # A pointer is relative, so after a move it can lead anywhere, even into a web root.
        if region.private is None and (public / PRIVATE_POINTER).exists():
            raise InputError(
                f"The private folder of {public} is not at {private}. If either was moved, say "
                "where it is with --private."
            )
        log.warning("%s has maps, but no archive at %s. Starting an empty one.", public, private)
    owner = recall(folder).get("public")
    if owner and private != folder.sibling:
        other = (private / owner).resolve()
        if other != public and other.exists():
            raise InputError(f"{private} belongs to {other}. Give {public} its own --private.")
    foreign = [name for name in REPLACED if (public / name).exists()]
    ours = folder.status() or _has_hours(folder) or (public / "now/summary.json").exists()
    if foreign and not ours:
        raise InputError(
            f"{public} has a {foreign[0]} that geocal did not write and would replace. "
            "Give --out a folder of its own."
        )
    check_folder(folder, region)


@contextmanager
def claimed(folder: OutputFolder, clock: Clock, wait_s: float) -> Iterator[Path]:
    """Have both folders to oneself. Yields a private scratch folder that lasts as long."""
    with ExitStack() as stack:
        stack.enter_context(locked(folder.private, clock, wait_s))
        if not folder.public.exists():
            stack.callback(_remove_if_empty, folder.public)
        scratch = stack.enter_context(staging(folder.private))
        stack.enter_context(staging(folder.public))
        if not (folder.status() or _has_hours(folder)):
            # The maps were deleted for a fresh start. Only the readings outlive them.
            (folder.private / "folder.json").unlink(missing_ok=True)
            for name in "gaps", "hours":
                remove(folder.private / name)
        remember(folder, public=os.path.relpath(folder.public, folder.private))
        pointer = folder.public / PRIVATE_POINTER
        if folder.private == folder.sibling:
            pointer.unlink(missing_ok=True)
        elif OutputFolder(folder.public).private != folder.private:
            write_text(pointer, os.path.relpath(folder.private, folder.public))
        yield scratch


def recall(folder: OutputFolder) -> dict[str, Any]:
    """What earlier runs left for later ones."""
    return read_record(folder.private / "folder.json")


def remember(folder: OutputFolder, **facts: Any) -> None:
    if (known := recall(folder)) != known | facts:
        write_record(folder.private / "folder.json", known | facts)


def kept_area(folder: OutputFolder) -> Area | None:
    """The area of the maps that a folder already has."""
    stored = recall(folder).get("area")
    return Area.from_dict(stored) if stored and _has_hours(folder) else None


def keep_area(folder: OutputFolder, region: Region, grid: Grid) -> None:
    """Note the area for later runs. If an earlier note was lost, the grid must not change."""
    lost = region.boundary is None and "area" not in recall(folder)
    if lost and (latest := summary_if_any(folder.public / "latest")):
        bounds = list(array_bounds(*grid.inside.shape, grid.transform))
        if (latest["crs"], latest["bounds"]) != (grid.area.crs, bounds):
            raise InputError(
                f"These readings would give another grid than the maps in {folder.public}, whose "
                "extent was kept in its private folder. Name that with --private, or give "
                "--boundary or another --out."
            )
    remember(folder, area=grid.area.to_dict())


def _remove_if_empty(path: Path) -> None:
    with suppress(OSError):
        path.rmdir()


def _has_hours(folder: OutputFolder) -> bool:
    if not (folder.public / "hours").is_dir():
        return False
    with os.scandir(folder.public / "hours") as entries:
        return any(entry.name.endswith("Z") for entry in entries)

"""Files and folders that appear whole or not at all; versioned records; locks."""

import ctypes
import hashlib
import json
import logging
import os
import re
import shutil
import sys
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

from geocal.errors import GeocalError, InputError
from geocal.progress import Checkpoint

log = logging.getLogger(__name__)

# The layout of output folders and archives, and of the files in them.
FORMAT = 1
# How long a run waits for another to finish with a folder. [s]
LOCK_WAIT_S = 600
# While a run is under way, unfinished work lies in this folder at the top of its tree.
STAGING = ".partial"
# Lists what a restore has left out of the folder that it lies in.
UNFETCHED = ".unfetched"
DAY_PATTERN = "????-??-??"
_ORIGIN = ".origin"
_REPLACED = ".replaced"
_AT_FDCWD = -100
_RENAME_EXCHANGE = 2
_renameat2 = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None


class Busy(GeocalError):
    """Another run holds a folder."""


def local_path(path: str | Path) -> Path:
    """The absolute path of a place to write. `Path` has made s3://a into s3:/a by now."""
    if re.match(r"[A-Za-z][A-Za-z\d+]+:[/\\]", str(path)):
        raise InputError(
            f"{path} is an address, and geocal writes only to local folders. Give a folder, and "
            "upload it afterwards."
        )
    return Path(path).expanduser().resolve()


def relative_path(start: Path, end: Path) -> str:
    try:
        return os.path.relpath(end, start)
    except ValueError:  # Windows has no relative path to another drive
        return str(end)


def locked(
    folder: Path, wait_s: float = LOCK_WAIT_S, checkpoint: Checkpoint = lambda: None
) -> AbstractContextManager[Any]:
    """Take a folder's lock for a `with` block. The system frees it at any exit.

    It calls `checkpoint` while it waits, and raises `Busy` after `wait_s` seconds.
    """
    from filelock import FileLock, Timeout

    checkpoint()
    lock = FileLock(folder / ".lock")
    with suppress(Timeout):
        return lock.acquire(blocking=False)
    if wait_s:
        log.warning("Another run is using %s. Waiting for it.", folder)
    try:
        # A checkpoint cancels by raising, and returns nothing.
        return lock.acquire(wait_s, cancel_check=checkpoint)  # type: ignore[arg-type]
    except Timeout:
        raise Busy(f"Another run is using {folder}. Try again when it has finished.") from None


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a scratch path; the file made there then takes `target`'s place."""
    with _scratch_for(target) as scratch:
        yield (made := scratch / target.name)
        made.replace(target)


@contextmanager
def replacing_folder(target: Path) -> Iterator[Path]:
    """Yield an empty folder, which then takes `target`'s place."""
    with _scratch_for(target) as made:
        yield made
        if not target.is_dir():
            made.replace(target)
        elif not _exchange(made, target):
            # Two steps, with a note that lets `_discard` undo the first.
            with _scratch_for(target) as aside:
                (aside / _ORIGIN).write_text(os.path.relpath(target, aside), encoding="utf-8")
                target.rename(aside / _REPLACED)
                made.rename(target)


def remove(target: Path) -> None:
    """Take a folder away in one step, if it is there."""
    if target.exists():
        with _scratch_for(target) as scratch:
            target.rename(scratch / "removed")


@contextmanager
def staging(root: Path) -> Iterator[Path]:
    """Gather the unfinished work under `root` in one folder, and clear up after a killed run.

    The caller must hold a lock on `root`.
    """
    folder = root / STAGING
    _clear(folder)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        yield folder
    finally:
        with suppress(OSError):
            _clear(folder)


def write_bytes(target: Path, content: bytes, durable: bool = False) -> None:
    """Replace a file. A `durable` one reaches the disk first, so a power cut cannot tear it."""
    draft = _scratch_name(target)
    try:
        with draft.open("wb") as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write_text(target: Path, text: str) -> None:
    write_bytes(target, text.encode())


def update_text(target: Path, text: str) -> None:
    """`write_text`, but a file that stays the same keeps its date, and so its place in caches."""
    if not (target.exists() and target.read_bytes() == text.encode()):
        write_text(target, text)


def sha256(text: str) -> str:
    """The digest of some text, in hexadecimal."""
    return hashlib.sha256(text.encode()).hexdigest()


def to_json(content: Any) -> str:
    """Raises on NaN, which JSON lacks: whoever means "unknown" passes None."""
    return json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False) + "\n"


def read_json(path: Path) -> dict[str, Any]:
    """The object in a JSON file that may be anybody's; empty if there is none."""
    with suppress(OSError, ValueError):
        if isinstance(found := json.loads(path.read_bytes()), dict):
            return found
    return {}


def read_record(path: Path, replaceable: bool = False) -> dict[str, Any]:
    """One of geocal's own JSON files; empty if it is absent or blank. A newer format is refused.

    So is a damaged file, unless it is `replaceable`.
    """
    try:
        if not (content := path.read_bytes().strip(b"\0")):
            return {}
        record = json.loads(content)
        written_as = int(record["format"])
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (ValueError, KeyError, TypeError) as error:
        if replaceable and isinstance(error, json.JSONDecodeError | UnicodeError):
            return {}
        raise InputError(f"{path} is damaged or is not geocal's. Move it away.") from None
    if written_as > FORMAT:
        raise InputError(
            f"{path} has format {written_as}, and this geocal reads up to {FORMAT}. Upgrade geocal."
        )
    return dict(record)


def write_record(path: Path, record: dict[str, Any]) -> None:
    """Replace one of geocal's own JSON files."""
    write_bytes(path, to_json({"format": FORMAT} | record).encode(), durable=True)


def update_record(path: Path, **facts: Any) -> None:
    """Add some facts to a record. One that has them already is left alone."""
    known = read_record(path)
    if known != known | facts:
        write_record(path, known | facts)


def unfetched(folder: Path) -> list[str]:
    """The hours or days that belong in a folder, and that a restore left in the saved state."""
    listed = folder / UNFETCHED
    return listed.read_text(encoding="utf-8").split() if listed.exists() else []


def set_unfetched(folder: Path, names: Collection[str]) -> None:
    if names:
        write_text(folder / UNFETCHED, "\n".join(sorted(names)))
    else:
        (folder / UNFETCHED).unlink(missing_ok=True)


def not_fetched(folder: Path) -> InputError:
    return InputError(
        f"{folder} was restored in part, and lacks older days that this needs. Complete it first: "
        "repeat geocal sync with `restore` and `full`."
    )


def drop_days(folder: Path, before: str, in_use: Collection[str] = ()) -> None:
    """Delete the days' folders before the day `before`, such as 2025-01-15, fetched or not."""
    for day in folder.glob(DAY_PATTERN):
        if day.name < before and day.name not in in_use:
            shutil.rmtree(day)
    set_unfetched(folder, [day for day in unfetched(folder) if day >= before])


def _scratch_name(target: Path) -> Path:
    """A free name in the nearest staging folder, or else beside `target`, whose folder is made."""
    target.parent.mkdir(parents=True, exist_ok=True)
    gathered = (parent / STAGING for parent in target.parents)
    return next(filter(Path.is_dir, gathered), target.parent) / f".{uuid4().hex}{STAGING}"


@contextmanager
def _scratch_for(target: Path) -> Iterator[Path]:
    scratch = _scratch_name(target)
    scratch.mkdir(parents=True)
    try:
        yield scratch
    finally:
        _discard(scratch)


def _clear(folder: Path) -> None:
    for scratch in folder.glob("*"):
        _discard(scratch)
    shutil.rmtree(folder, ignore_errors=True)


def _discard(scratch: Path) -> None:
    """Delete unfinished work, first putting back a folder whose replacement never arrived."""
    if (scratch / _REPLACED).exists():
        origin = (scratch / (scratch / _ORIGIN).read_text(encoding="utf-8")).resolve()
        if not origin.exists():
            (scratch / _REPLACED).rename(origin)
    shutil.rmtree(scratch, ignore_errors=True)


def _exchange(first: Path, second: Path) -> bool:
    """Swap two folders in one step. Only Linux can, and not on every file system."""
    paths = _AT_FDCWD, os.fsencode(first), _AT_FDCWD, os.fsencode(second)
    return _renameat2 is not None and _renameat2(*paths, _RENAME_EXCHANGE) == 0

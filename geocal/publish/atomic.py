"""Files and folders that appear whole or not at all, however the process ends."""

import ctypes
import json
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

# While a run is under way, unfinished work lies in this folder at the top of its tree.
STAGING = ".partial"
_ORIGIN, _REPLACED = ".origin", ".replaced"
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2
_renameat2 = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a scratch path; the file or folder made there then takes `target`'s place."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with _scratch_for(target) as scratch:
        made = scratch / target.name
        yield made
        if not (made.is_dir() and target.is_dir()):
            made.replace(target)
        elif not _exchange(made, target):
            # Two steps, with a note that lets `_discard` undo the first.
            (scratch / _ORIGIN).write_text(os.path.relpath(target, scratch), encoding="utf-8")
            target.rename(scratch / _REPLACED)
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
    folder.mkdir(parents=True, exist_ok=True)
    _clear(folder)
    try:
        yield folder
    finally:
        with suppress(OSError):
            _clear(folder)
            folder.rmdir()


def write_bytes(target: Path, content: bytes, durable: bool = False) -> None:
    """Replace a file. A `durable` one reaches the disk first, so a power cut cannot tear it."""
    target.parent.mkdir(parents=True, exist_ok=True)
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


def to_json(content: Any) -> str:
    return json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False) + "\n"


def _scratch_name(target: Path) -> Path:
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


def _exchange(first: Path, second: Path) -> bool:
    """Swap two folders in one step. Only Linux can, and not on every file system."""
    paths = _AT_FDCWD, os.fsencode(first), _AT_FDCWD, os.fsencode(second)
    return _renameat2 is not None and _renameat2(*paths, _RENAME_EXCHANGE) == 0


def _clear(folder: Path) -> None:
    for scratch in folder.iterdir():
        if scratch.is_dir():
            _discard(scratch)
        else:
            scratch.unlink(missing_ok=True)


def _discard(scratch: Path) -> None:
    """Delete unfinished work, first putting back a folder whose replacement never arrived."""
    if (scratch / _REPLACED).exists():
        origin = (scratch / (scratch / _ORIGIN).read_text(encoding="utf-8")).resolve()
        if not origin.exists():
            (scratch / _REPLACED).rename(origin)
    shutil.rmtree(scratch, ignore_errors=True)

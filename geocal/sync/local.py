"""A site on this machine: its folders, its locks and the digests of its files."""

import hashlib
import json
import logging
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from posixpath import basename
from typing import TypeAlias

from geocal.errors import InputError
from geocal.publish.folder import OutputFolder
from geocal.storage import STAGING, locked, read_json, staging, unfetched, update_text
from geocal.sync.store import is_plain

log = logging.getLogger(__name__)

# Each file's digest, by its relative name.
Digests: TypeAlias = dict[str, str]

HOUR_FOLDER = re.compile(r"(.*/)?hours/\d{8}T\d{4}Z(?=/|$)")
SUMMARY = "summary.json"
# Records that only a private folder has.
PRIVATE_RECORDS = ("folder.json", "source.json")


def hour_folder(name: str) -> str:
    """The hour's folder that a file lies in; empty if it lies in none.

    >>> hour_folder("pm10/hours/20250115T0100Z/map/entry.json")
    'pm10/hours/20250115T0100Z'
    """
    return found[0] if (found := HOUR_FOLDER.match(name)) else ""


def grouped(names: Iterable[str], key: Callable[[str], str]) -> dict[str, list[str]]:
    """Names in order, by their `key`."""
    groups = defaultdict(list)
    for name in sorted(names):
        groups[key(name)].append(name)
    return groups


def digest(content: bytes) -> str:
    """The size and a hash of some bytes."""
    return f"{len(content)}:{hashlib.sha256(content).hexdigest()[:16]}"


class LocalSite:
    """An output folder, or a folder that holds one for each pollutant, and the private folder.

    `notes` is where sync keeps its records.
    """

    def __init__(self, public: str | Path, private: str | Path | None) -> None:
        self._top = OutputFolder(public, private)
        self.public = self._top.public
        self.private = self._top.private
        # A copy of the public folder alone has no other place for them.
        self.notes = self.private / "sync" if self.private.is_dir() else self.public / ".sync"

    def output_folders(self) -> dict[str, OutputFolder]:
        """The folders that a run wrote, by what their files' names start with: "" or "pm10/"."""
        folders = {"": self._top}
        for public in sorted(self.public.glob("[!.]*/")):
            private = self.private / public.name
            known = private if (private / "folder.json").exists() else None
            folders[f"{public.name}/"] = OutputFolder(public, known)
        return {
            prefix: folder
            for prefix, folder in folders.items()
            if folder.has_hours() or (folder.public / "status.json").exists()
        }

    def beginnings(self) -> list[str]:
        """A token for each folder of maps, which changes when that is deleted and made anew."""
        return [
            folder.recall().get("started", Path(prefix).as_posix())
            for prefix, folder in self.output_folders().items()
            if folder.has_hours()
        ]

    def is_made_anew(self, beginnings: Iterable[str]) -> bool:
        """Whether a folder of maps has been deleted since the site had these `beginnings`."""
        return not set(beginnings).issubset(self.beginnings())

    def unfetched_hours(self) -> set[str]:
        """The folders of the hours that a restore left in the saved state."""
        return {
            f"{prefix}hours/{stamp}"
            for prefix, folder in self.output_folders().items()
            for stamp in unfetched(folder.public / "hours")
        }

    def check(self) -> None:
        """Refuse a folder that is private, or is no site."""
        for folder in self.public, *self.public.parents:
            if any(_is_private_record(folder / name) for name in PRIVATE_RECORDS):
                raise InputError(
                    f"{folder} is a private folder, which must not be published. Give the public "
                    "one. To keep a copy of both, add `state`."
                )
        if not self.output_folders():
            raise InputError(f"{self.public} holds no maps. Give the folder that a run wrote.")

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keep runs and other copies out. Polls go on, since they have locks of their own."""
        folders = self.output_folders().values()
        privates = {self.private, *(folder.private for folder in folders)}
        with ExitStack() as stack:
            for private in *sorted(filter(Path.is_dir, privates)), self.notes:
                stack.enter_context(locked(private))
            for folder in folders:
                # A run that was killed may have left an hour aside, which this puts back.
                if (folder.public / STAGING).exists():
                    stack.enter_context(staging(folder.public))
            yield

    def public_files(self) -> Digests:
        """The files that are to be published."""
        files = _digests(self.public, self.notes / ".public-digests")
        for name in files:
            if basename(name) in PRIVATE_RECORDS and _is_private_record(self.public / name):
                raise InputError(
                    f"{(self.public / name).parent} is private, and would be published with "
                    f"{self.public}. Move it out."
                )
        return files

    def private_files(self) -> Digests:
        return _digests(self.private, self.notes / ".private-digests")


def _digests(root: Path, cache: Path) -> Digests:
    """Only files that were touched since the last time are read."""
    known = read_json(cache)
    marks = dict(_walk(root))
    found = {
        mark: known.get(mark) or digest((root / name).read_bytes()) for name, mark in marks.items()
    }
    update_text(cache, json.dumps(found))
    return {name: found[mark] for name, mark in marks.items()}


def _walk(folder: str | Path, prefix: str = "") -> Iterator[tuple[str, str]]:
    """Each file's relative name, with a mark that changes when the file does."""
    for entry in list(os.scandir(folder)):
        name = prefix + entry.name
        if entry.name.startswith("."):
            continue
        if entry.is_symlink() or not is_plain(name):
            log.warning("%s is left out: it is a link, or has : or \\ in its name.", entry.path)
        elif entry.is_dir():
            yield from _walk(entry.path, f"{name}/")
        elif entry.is_file():
            stat = entry.stat()
            yield name, repr((name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))


def _is_private_record(path: Path) -> bool:
    """Whether a file has geocal's format number. Even a damaged record marks its folder."""
    with suppress(OSError):
        return bool(re.search(rb'"format": *\d', path.read_bytes()))
    return False

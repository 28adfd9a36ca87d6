"""A site on this machine: its files, its locks, and what sync remembers of it."""

import hashlib
import json
import logging
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from geocal.errors import InputError
from geocal.publish.folder import OutputFolder
from geocal.storage import STAGING, locked, read_record, staging, write_record, write_text
from geocal.sync.store import is_plain
from geocal.words import counted

log = logging.getLogger(__name__)

# By name: each file's mark; and the mark and digest that it had when it was last read.
Marks = dict[str, list[int]]
Known = dict[str, list[Any]]

HOUR_FOLDER = re.compile(r"(.*/)?hours/\d{8}T\d{4}Z(?=/|$)")
SUMMARY = "summary.json"
# Records that only a private folder has, each with keys of which it holds at least one.
PRIVATE_RECORDS = {
    "folder.json": {"privacy", "public", "area"},
    "source.json": {"feeds", "polled", "newest"},
}


def hour_folder(name: str) -> str | None:
    """The hour's folder that a file lies in, if it lies in one.

    >>> hour_folder("pm10/hours/20250115T0100Z/map/entry.json")
    'pm10/hours/20250115T0100Z'
    """
    return found[0] if (found := HOUR_FOLDER.match(name)) else None


def digest(content: bytes) -> str:
    """The size and a hash of some bytes."""
    return f"{len(content)}:{hashlib.sha256(content).hexdigest()[:16]}"


class Site:
    """An output folder, or a folder that holds one for each pollutant, and the private folder."""

    def __init__(self, public: str | Path, private: str | Path | None = None) -> None:
        folder = OutputFolder(public, private)
        self.public, self.private = folder.public, folder.private

    @property
    def notes(self) -> Path:
        """Where sync keeps its records. A copy of the public folder alone has no other place."""
        return self.private / "sync" if self.private.is_dir() else self.public / ".sync"

    def output_folders(self) -> list[OutputFolder]:
        places = [self.public, *sorted(path for path in self.public.glob("[!.]*") if path.is_dir())]
        folders = (
            OutputFolder(place, self.private if place == self.public else None) for place in places
        )
        return [
            folder
            for folder in folders
            if folder.has_hours() or (folder.public / "status.json").exists()
        ]

    def private_folders(self) -> list[Path]:
        """The private folder, and those in it that belong to one pollutant."""
        inside = (path.parent for path in self.private.glob("*/folder.json"))
        return [self.private, *sorted(inside)] if self.private.is_dir() else []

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
        with ExitStack() as stack:
            owners = {folder.private for folder in self.output_folders()}
            for folder in sorted({*filter(Path.is_dir, owners), *self.private_folders()}):
                stack.enter_context(locked(folder))
            stack.enter_context(locked(self.notes))
            for output in self.output_folders():
                # A run that was killed may have left an hour aside, which this puts back.
                if (output.public / STAGING).exists():
                    stack.enter_context(staging(output.public))
            yield

    def public_files(self) -> dict[str, str]:
        """The digest of each file that is to be published, by its relative name."""
        files = dict(_walk(self.public))
        for name in files:
            if name.rpartition("/")[2] in PRIVATE_RECORDS and _is_private_record(
                self.public / name
            ):
                raise InputError(
                    f"{(self.public / name).parent} is private, and would be published with "
                    f"{self.public}. Move it out."
                )
        known = self._known(".public")
        self._notice_loss(known, files)
        return self._digests(self.public, files, known, ".public")

    def private_files(self) -> dict[str, str]:
        files = dict(_walk(self.private))
        return self._digests(self.private, files, self._known(".private"), ".private")

    def recall(self, name: str) -> dict[str, Any]:
        return read_record(self.notes / name)

    def remember(self, name: str, **facts: Any) -> None:
        if (known := self.recall(name)) != known | facts:
            write_record(self.notes / name, known | facts)

    def _notice_loss(self, known: Known, files: Marks) -> None:
        """If no file is as it was, the folder was made anew: what it lacks was not withdrawn."""
        # Moving a folder keeps its files' sizes and times of modification.
        if any(name in known and known[name][0][:2] == mark[:2] for name, mark in files.items()):
            return
        if lost := set(map(hour_folder, known)) - set(map(hour_folder, files)) - {None}:
            log.warning(
                "%s was made anew, and lacks %s. Copies keep what they have of that.",
                self.public,
                counted(len(lost), "hour"),
            )
            for record in self.notes.glob("*.json"):
                record.unlink()

    def _known(self, cache: str) -> Known:
        try:
            return dict(json.loads((self.notes / cache).read_bytes()))
        except (OSError, ValueError):
            return {}

    def _digests(self, root: Path, files: Marks, known: Known, cache: str) -> dict[str, str]:
        """Only files that were touched since the last time are read."""
        found: Known = {}
        for name, mark in files.items():
            same = name in known and known[name][0] == mark
            found[name] = known[name] if same else [mark, digest((root / name).read_bytes())]
        if found != known:
            write_text(self.notes / cache, json.dumps(found))
        return {name: content for name, (_, content) in found.items()}


def _walk(folder: str | Path, prefix: str = "") -> Iterator[tuple[str, list[int]]]:
    """Each file's relative name, with a mark that changes when the file does."""
    for entry in list(os.scandir(folder)):
        if entry.name.startswith("."):
            continue
        if entry.is_symlink() or not is_plain(entry.name):
            log.warning("%s is left out: it is a link, or has : or \\ in its name.", entry.path)
        elif entry.is_dir():
            yield from _walk(entry.path, f"{prefix}{entry.name}/")
        elif entry.is_file():
            stat = entry.stat()
            yield prefix + entry.name, [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]


def _is_private_record(path: Path) -> bool:
    try:
        keys = set(json.loads(path.read_bytes()))
    except (OSError, TypeError):
        return False
    except ValueError:  # a damaged record still marks its folder
        return path.read_bytes().lstrip().startswith(b'{\n "format"')
    return "format" in keys and bool(keys & PRIVATE_RECORDS[path.name])

"""Layers in the private archive, so that hours can be rebuilt after their files have gone."""

import io
import logging
from collections.abc import Callable
from fnmatch import fnmatch
from itertools import count
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

import numpy as np
import shapely
from affine import Affine

from geocal.errors import InputError
from geocal.grids.reading import Reader
from geocal.mapping.layers import BACKGROUND, Layer
from geocal.storage import (
    FORMAT,
    read_record,
    relative_path,
    update_record,
    write_bytes,
)
from geocal.times import STAMP_PATTERN, day_of

log = logging.getLogger(__name__)

INDEX = "files.json"


class Stored(NamedTuple):
    """A layer's file, which is named `<key>_<mark>_<digest>.npz`.

    The key is a layer's name or a field's time, and the mark names the file that it was read from.
    """

    path: Path
    mark: str
    digest: str


def loaded(held: Stored | Layer) -> Layer:
    if isinstance(held, Layer):
        return held
    try:
        with np.load(held.path) as file:
            if file["format"] > FORMAT:
                raise InputError(f"{held.path} has a newer format. Upgrade geocal.")
            return Layer(file["values"], Affine(*file["transform"].tolist()), str(file["crs"]))
    except (BadZipFile, ValueError, EOFError):
        raise InputError(f"{held.path} is damaged. Delete it, and run again.") from None


class LayerStore(dict[str, Stored | Layer]):
    """What has been read of one gridded input, by key. With no `archive` it is in memory.

    Each background that a region has named has a folder of its own, `background-2/` and so on, with
    one for each day in it. The other inputs lie in the archive itself.
    """

    def __init__(self, reader: Reader, archive: Path | None) -> None:
        self.reader = reader
        self.folder = archive
        pattern = "*_*_*.npz"
        if archive and reader.name == BACKGROUND:
            names = (f"{BACKGROUND}-{number}" if number > 1 else BACKGROUND for number in count(1))
            self.folder = next(filter(self._has_same_origin, map(archive.joinpath, names)))
            pattern = f"**/{pattern}"
        for path in sorted(self.folder.glob(pattern)) if self.folder else ():
            key, mark, digest = path.stem.rsplit("_", 2)
            if reader.name in (BACKGROUND, key):
                home = self._path(key, mark, digest)
                if path != home:  # version 0.2 kept all fields in one folder
                    home.parent.mkdir(exist_ok=True)
                    path.replace(home)
                self[key] = Stored(home, mark, digest)

    def can_stand_in(self) -> bool:
        """Whether it holds what the reader would have read."""
        return bool(self and self.folder and self._has_same_origin(self.folder))

    def fill(self, wanted: Callable[[str], bool]) -> None:
        """Read the `wanted` keys that it lacks. Of two files with one key, the later wins.

        A file of a series may be unreadable while it downloads, and is passed over if others read.
        """
        reader = self.reader
        index = read_record(self.folder / INDEX) if self.folder else {}
        times = {}
        taken: set[str] = set()
        errors = []
        for path in reversed(reader.paths):
            mark = reader.mark(path)
            keys = index.get("times", {}).get(mark, [reader.timeless_key])
            due = filter(wanted, set(keys) - taken)
            try:
                if any(getattr(self.get(key), "mark", None) != mark for key in due):
                    keys = self._read(path, mark, lambda key: wanted(key) and key not in taken)
            except InputError as error:
                errors.append(error)
                continue
            taken.update(keys)
            if reader.timeless_key not in keys:
                times[mark] = keys
                self._drop(reader.timeless_key)
        if errors and not (taken or (self and reader.is_series)):
            raise errors[0]
        for passed_over in errors:
            log.warning("%s", passed_over)
        if not (taken or self):
            raise InputError(
                f"No file matches the background {reader.settings.files}. Check the pattern."
            )
        if self.folder:
            origins = index.get("origins", {}) | {reader.name: self._origin(self.folder)}
            update_record(self.folder / INDEX, origins=origins, times=times)

    def _read(self, path: Path, mark: str, wanted: Callable[[str], bool]) -> list[str]:
        """Take a file's `wanted` fields, and give the keys of them all."""
        with self.reader.open(path) as fields:
            for key in filter(wanted, fields):
                self._put(key, mark, self.reader.read(fields[key], path))
        # A file speaks for all the time that it spans, whatever was kept of earlier ones.
        for key in filter(wanted, self.keys() - fields.keys()):
            if min(fields) < key < max(fields):
                self._drop(key)
        return list(fields)

    def _put(self, key: str, mark: str, layer: Layer) -> None:
        if self.folder is None:
            self[key] = layer
            return
        content = io.BytesIO()
        place = np.array(layer.transform[:6])
        np.savez(content, format=FORMAT, values=layer.values, transform=place, crs=layer.crs)
        new = Stored(self._path(key, mark, layer.digest), mark, layer.digest)
        write_bytes(new.path, content.getvalue(), durable=True)
        if self.get(key) != new:
            self._drop(key)
        self[key] = new

    def _drop(self, key: str) -> None:
        if isinstance(found := self.pop(key, None), Stored):
            found.path.unlink()

    def _path(self, key: str, mark: str, digest: str) -> Path:
        assert self.folder is not None
        day = day_of(key) if fnmatch(key, STAMP_PATTERN) else ""
        return self.folder / day / f"{key}_{mark}_{digest}.npz"

    def _has_same_origin(self, folder: Path) -> bool:
        """Whether what a folder keeps under the reader's name is what it would read, or more.

        Version 0.2 recorded no origin, so its layers are taken for those that are named now.
        """
        named = self._origin(folder)
        kept = read_record(folder / INDEX).get("origins", {}).get(self.reader.name, named)
        same_files = not set(kept["paths"]).isdisjoint(named["paths"])
        covered = shapely.box(*kept["bounds"]).covers(shapely.box(*named["bounds"]))
        return same_files and covered and kept["reading"] == named["reading"]

    def _origin(self, folder: Path) -> dict:
        """What the user named, and the part of it that is cut out."""
        settings = self.reader.settings
        extent = self.reader.extent
        files = Path(settings.files).absolute()
        return {
            # A move may change either.
            "paths": [str(files), relative_path(folder, files)],
            "reading": settings.model_dump(exclude={"files", "attribution"}) | {"crs": extent.crs},
            "bounds": list(extent.box.bounds),
        }

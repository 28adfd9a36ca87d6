"""A private copy of both folders, from which a machine with no disk of its own carries on.

Each hour's folder, and each day of the archive, is one bundle; everything else is one more. A
bundle is named after its contents and never changes. An index, written last, names those that make
up the state, so a killed save leaves the earlier state whole.

A restore fetches only the days that a live run can use. It lists the others as `unfetched` where
they belong, so that retention can drop them, and work that needs them is refused.
"""

import gzip
import io
import os
import re
import tarfile
import zlib
from collections.abc import Set
from pathlib import Path
from posixpath import basename, dirname
from uuid import uuid4

from geocal.errors import GeocalError, InputError
from geocal.storage import (
    locked,
    read_record,
    set_unfetched,
    sha256,
    unfetched,
    update_record,
    write_bytes,
)
from geocal.sync.local import SUMMARY, Digests, LocalSite, grouped, hour_folder
from geocal.sync.store import FORMAT, Store, is_plain

INDEX = "geocal-state.json.gz"
# In the private folder: which save this machine descends from, and which folders it has in part.
RECORD = "sync/.state.json"
REST = "rest"
BUNDLE = re.compile(r"bundles/[0-9a-f]{24}\.tar\.gz")
DAY_FOLDER = re.compile(r"private/(.*/)?archive/.*/\d{4}-\d\d-\d\d(?=/)")
# A live run answers for seven days, and the longest history window is thirty more.
RECENT_DAYS_OF_MAPS = 8
RECENT_DAYS_OF_READINGS = 40


class SavedState:
    """The state in a store.

    Attributes
    ----------
    bundles : dict
        The file of each unit: an hour, a day or the `REST`. A unit's name is that of its folder,
        after "public/" or "private/".
    is_origin : bool
        Whether this machine's folders come from this state, or were the last to be saved.
    """

    def __init__(self, site: LocalSite, store: Store) -> None:
        self.site = site
        self.store = store
        index = store.read_record(INDEX)
        self.bundles = {u: name for u, name in index.get("bundles", {}).items() if is_plain(u)}
        self._save = index.get("save")
        self._is_new_format = index.get("format") == FORMAT
        self._record = site.private / RECORD
        self._known = read_record(self._record)
        self.is_origin = bool(self.bundles) and self._save in self._known.get("saves", [])

    def check_own(self) -> None:
        """Refuse a state that a save from this machine would spoil."""
        if self.bundles and not self.is_origin:
            raise InputError(
                f"{self.store.label} holds a state that {self.site.public} does not come from, and "
                "would lose. Carry on from it with `restore` into an empty place, or give another "
                "`state`."
            )
        if self.unfetched() - self.bundles.keys():
            raise InputError(
                f"{self.site.public} was restored in part, and {self.store.label} lacks the rest. "
                "Give the `state` that it came from, or complete it with `restore` and `full`."
            )

    def unfetched(self) -> set[str]:
        """The units that a restore left in the state, and that retention has not dropped since."""
        folders = read_record(self._record).get("in_part", [])
        return {f"{folder}/{name}" for folder in folders for name in unfetched(self._path(folder))}

    def fetch(self, missing: Set[str], left: Set[str]) -> None:
        """Unpack the `missing` units but for those `left`, which are listed as unfetched."""
        self.store.each(self._unpack, missing - left)
        for folder, units in grouped(missing - {REST}, dirname).items():
            set_unfetched(self._path(folder), [basename(unit) for unit in units if unit in left])
        update_record(self._record, in_part=list(grouped(left, dirname)))

    def save(self, public: Digests, take_over: bool = False) -> int:
        """Save a site that is held, given its `public` digests. Counts the bundles sent."""
        site = self.site
        store = self.store
        missing = self.unfetched()
        # What a poll adds to a day that it could not see must not replace what was there.
        left = {unit for unit in missing if hour_folder(unit) or not self._path(unit).exists()}
        self.fetch(missing, left)
        bundles, contents = _bundled(public=public, private=site.private_files())
        bundles |= {unit: self.bundles[unit] for unit in left}
        loses_hours = any(unit.startswith("public/") for unit in self.bundles.keys() - bundles)
        if loses_hours and site.is_made_anew(self._known.get("beginnings", [])) and not take_over:
            raise InputError(
                f"{site.public} was made anew, and lacks hours that {store.label} would lose. "
                "Carry on from it with `restore` into an empty place, or give another `state`."
            )
        update_record(self._record, beginnings=site.beginnings())
        held = set(filter(BUNDLE.fullmatch, store.sizes("bundles")))
        named = set(bundles.values())
        new = named.intersection(contents) - held
        store.each(lambda bundle: store.write(bundle, self._pack(contents[bundle])), new)
        if bundles != self.bundles or not self._is_new_format:
            if store.read_record(INDEX).get("save") != self._save:
                raise GeocalError(f"Another machine has just saved to {store.label}. Run only one.")
            save = uuid4().hex
            # Either may be the one in the store, if this is killed.
            update_record(self._record, saves=[self._save, save])
            store.write_record(INDEX, save=save, bundles=bundles)
        store.each(store.delete, held - named)
        return len(new)

    def restore(self, published: Digests, full: bool) -> tuple[int, int]:
        """Returns how many bundles were fetched, and how many were left.

        `published` is the manifest of the site's public copy.
        """
        site = self.site
        was_killed = self._known.get("restoring")
        is_begun = self.is_origin and (was_killed or site.output_folders())
        for folder in site.public, site.private:
            if not is_begun and any(map(Path.is_file, folder.rglob("[!.]*"))):
                raise InputError(
                    f"{folder} holds files that do not come from the state in {self.store.label}, "
                    "and a restore would replace them. Move it away first."
                )
        site.private.mkdir(0o700, parents=True, exist_ok=True)
        with locked(site.private):
            if is_begun and not was_killed:
                missing = self.unfetched() | self._stand_ins()
                beginnings = self._known.get("beginnings")
            else:
                update_record(self._record, saves=[self._save], restoring=True)
                missing = set(self.bundles)
                beginnings = None
            left = set() if full else missing & self._needless(published)
            self.fetch(missing, left)
            update_record(
                self._record, restoring=False, absent=[], beginnings=beginnings or site.beginnings()
            )
        return len(missing - left), len(left)

    def _needless(self, published: Digests) -> set[str]:
        """The units of the days that the next run and the next sync can do without."""
        old: set[str] = set()
        for units in grouped(self.bundles, dirname).values():
            count = RECENT_DAYS_OF_MAPS if hour_folder(units[0]) else RECENT_DAYS_OF_READINGS
            days = grouped(units, lambda unit: re.sub(r"T\d{4}Z$", "", unit))
            old.update(*list(days.values())[:-count])
        shown, _ = _bundled(public=published)
        is_shown = all(self.bundles[u] == shown.get(u) for u in old if u.startswith("public/"))
        # A region of files alone maps every hour in them, at every run.
        is_live = any("/feeds/" in unit for unit in self.bundles)
        return old if is_live and is_shown and self._is_new_format else set()

    def _stand_ins(self) -> set[str]:
        """Version 0.2 left an almost empty folder for each unit that it did not fetch."""
        paths = {unit: self._path(unit) for unit in self._known.get("absent", [])}
        if paths:
            for folder in self.site.output_folders().values():
                folder.remember(withdrawing=True)
        return {u for u, path in paths.items() if path.is_dir() and not (path / SUMMARY).exists()}

    def _path(self, name: str) -> Path:
        side, _, rest = name.partition("/")
        return (self.site.public if side == "public" else self.site.private) / rest

    def _pack(self, names: list[str]) -> bytes:
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=3, dereference=True) as bundle:
            for name in names:
                # Measured once it is open, since a poll may replace it at any moment.
                with self._path(name).open("rb") as file:
                    bundle.addfile(bundle.gettarinfo(arcname=name, fileobj=file), file)
        return packed.getvalue()

    def _unpack(self, unit: str) -> None:
        name = self.bundles[unit]
        try:
            # Unpacked whole, so that its checksum is verified before any file is written.
            content = gzip.decompress(self.store.read(name) or b"")
            bundle = tarfile.TarFile(fileobj=io.BytesIO(content))
        except (OSError, EOFError, zlib.error, tarfile.TarError):
            raise GeocalError(
                f"{self.store.label}/{name} is missing or damaged. Try again, in case another "
                "machine was saving; otherwise put back an earlier version of it."
            ) from None
        for entry in bundle:
            if entry.isfile() and is_plain(entry.name) and (file := bundle.extractfile(entry)):
                path = self._path(entry.name)
                write_bytes(path, file.read())
                os.utime(path, (entry.mtime, entry.mtime))


def check_restored(site: LocalSite) -> None:
    """Refuse folders whose restore was killed, or in which version 0.2 left stand-ins."""
    record = read_record(site.private / RECORD)
    if record.get("restoring") or record.get("absent"):
        raise InputError(f"{site.public} is only half restored. Finish that with `restore`.")


def _bundled(**sides: Digests) -> tuple[dict[str, str], dict[str, list[str]]]:
    """The bundle of each unit and the files in each bundle, given those of each side."""
    digests = {f"{side}/{name}": sides[side][name] for side in sides for name in sides[side]}
    bundles = {}
    contents = {}
    for unit, names in grouped(digests, _unit_of).items():
        listed = "".join(f"{name} {digests[name]}\n" for name in names)
        bundles[unit] = f"bundles/{sha256(listed)[:24]}.tar.gz"
        contents[bundles[unit]] = names
    return bundles, contents


def _unit_of(name: str) -> str:
    day = DAY_FOLDER.match(name)
    return hour_folder(name) or (day[0] if day else REST)

"""A private copy of both folders, from which a machine with no disk of its own carries on.

Each hour's folder, and each day of a source's archive, is one bundle; everything else is one more.
A bundle is named after its contents and never changes. An index, written last, names those that
make up the state, so a killed save leaves the earlier state whole.

A restore fetches only the bundles that a live run can use. The others get a stand-in: their
folder, with at most the hour's catalogue item. So the catalogue stays complete, and deleting old
maps or readings deletes their bundles too.
"""

import gzip
import hashlib
import io
import logging
import os
import re
import tarfile
import zlib
from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path
from posixpath import basename, dirname
from typing import Any
from uuid import uuid4

from geocal.errors import GeocalError, InputError
from geocal.publish.policy import Policy
from geocal.publish.stac import ITEM
from geocal.storage import locked, read_record, write_bytes, write_record
from geocal.sync.local import Site, hour_folder
from geocal.sync.store import Store, is_plain

log = logging.getLogger(__name__)

INDEX = "geocal-state.json.gz"
# This machine's own record: which save it descends from, and which bundles it has not fetched.
RECORD = ".state.json"
REST = "rest"
DAY_FOLDER = re.compile(r"private/(.*/)?archive/.*/\d{4}-\d\d-\d\d(?=/)")
# A live run answers for seven days, and the longest history window is thirty more.
RECENT_HOURS, RECENT_DAYS = 8 * 24, 40


def save_state(site: Site, store: Store, public: Mapping[str, str]) -> int:
    """Save a site that is held, given its `public` digests. Returns the number of bundles sent."""
    index, record = store.read_record(INDEX), site.recall(RECORD)
    saved, loose = index.get("bundles", {}), set(index.get("loose", []))
    if saved and index["save"] not in record.get("saves", []):
        raise InputError(
            f"{store.label} holds a state that {site.public} does not come from, and would lose. "
            "Carry on from it with `restore` into an empty place, or give another `state`."
        )
    absent = {unit for unit in record.get("absent", []) if _path(site, unit).is_dir()}
    if absent - saved.keys():
        raise InputError(
            f"{site.public} was restored in part, and {store.label} lacks the rest. Give the "
            "`state` that it came from, or complete it first with `restore` and `full`."
        )
    for unit in [unit for unit in absent if _has_files(site, unit)]:
        absent.remove(unit)
        if not hour_folder(unit):
            # What a run adds to a day that it could not see must not replace what was polled.
            _unpack(site, store, saved[unit])
    units = _units(_prefixed("public", public) | _prefixed("private", site.private_files()))
    names = {unit: _bundle_name(files) for unit, files in units.items()}
    bundles = {unit: saved[unit] for unit in absent} | names
    if bundles == saved and not loose:
        return 0

    def send(unit: str) -> None:
        if names[unit] not in loose or not store.sizes(names[unit]):
            store.write(names[unit], _pack(site, units[unit]))

    changed = [unit for unit in names if names[unit] != saved.get(unit)]
    touched = loose | {names[unit] for unit in changed}
    store.write_record(INDEX, index | {"loose": sorted(touched)})
    store.each(send, changed)
    if store.read_record(INDEX).get("save") != index.get("save"):
        raise GeocalError(f"Another machine has just saved to {store.label}. Run only one.")
    save, unused = uuid4().hex, sorted({*touched, *saved.values()} - set(bundles.values()))
    # Either may be the one in the store, if this is killed.
    site.remember(RECORD, saves=[index.get("save"), save])
    store.write_record(INDEX, {"save": save, "bundles": bundles, "loose": unused})
    site.remember(RECORD, saves=[save], absent=sorted(absent))
    store.each(store.delete, filter(is_plain, unused))
    store.write_record(INDEX, {"save": save, "bundles": bundles})
    return len(changed)


def restore_state(
    site: Site, store: Store, published: Mapping[str, str], full: bool
) -> tuple[int, int] | None:
    """Returns how many bundles were fetched and how many were left, or None if none is saved.

    `published` is the manifest of the site's public copy. Hours that are behind there are fetched
    too, so that the next copy can send them.
    """
    index = store.read_record(INDEX)
    if not (saved := {u: name for u, name in index.get("bundles", {}).items() if is_plain(u)}):
        return None
    record = site.recall(RECORD)
    same = index["save"] in record.get("saves", [])
    known = same and bool(record.get("restoring") or site.output_folders())
    for folder in site.public, site.private:
        if not known and any(path.is_file() for path in folder.rglob("[!.]*")):
            raise InputError(
                f"{folder} holds files that do not come from the state in {store.label}, and a "
                "restore would replace them. Move it away first."
            )
    site.private.mkdir(0o700, parents=True, exist_ok=True)
    site.public.mkdir(parents=True, exist_ok=True)
    with locked(site.private):
        if known and not record.get("restoring"):
            absent = {
                unit
                for unit in record.get("absent", [])
                if _path(site, unit).is_dir() and not _has_files(site, unit)
            }
            fetched = 0
        else:
            site.remember(RECORD, saves=[index["save"]], restoring=True)
            _unpack(site, store, saved[REST])
            absent, fetched = saved.keys() - {REST}, 1
            record = {"absent": absent}
        withdrawing = any(facts.get("withdrawing") for facts in _folder_records(site).values())
        # A region of files alone maps every hour in them, at every run.
        live = any("/feeds/" in unit for unit in saved)
        due = absent if full or withdrawing or not live else absent & _needed(saved, published)
        store.each(lambda unit: _unpack(site, store, saved[unit]), due)
        for unit in absent - due:
            _path(site, unit).mkdir(parents=True, exist_ok=True)
        left = sorted(set(record.get("absent", [])) - due)
        if site.recall(RECORD).get("restoring"):
            policies = {name: facts.get("privacy") for name, facts in _folder_records(site).items()}
            site.remember(RECORD, policies=policies)
        site.public_files()  # so that the next copy can tell if they have been lost
        site.remember(RECORD, restoring=False, absent=left)
    return fetched + len(due), len(absent - due)


def check_restored(site: Site) -> None:
    if site.recall(RECORD).get("restoring"):
        raise InputError(f"{site.public} is only half restored. Finish that with `restore`.")


def note_withdrawals(site: Site) -> None:
    """A run cannot take a new restriction back to hours that it lacks, so leave that as due."""
    record = site.recall(RECORD)
    if not any(map(hour_folder, record.get("absent", []))):
        return
    for name, facts in _folder_records(site).items():
        before, now = record["policies"].get(name), facts.get("privacy")
        if before and now and Policy(**now).is_stricter_than(Policy(**before)):
            write_record(site.private / name, facts | {"withdrawing": True})
            log.warning(
                "Older hours may show what must now be withdrawn. The next `restore` fetches "
                "them all, and the run after it withdraws that."
            )


def _folder_records(site: Site) -> dict[str, dict[str, Any]]:
    paths = (folder / "folder.json" for folder in site.private_folders())
    return {path.relative_to(site.private).as_posix(): read_record(path) for path in paths}


def _needed(saved: Mapping[str, str], published: Mapping[str, str]) -> set[str]:
    """The newest bundles of each series, and the hours that the public copy has otherwise."""
    series = defaultdict(list)
    for unit in sorted(saved):
        series[dirname(unit)].append(unit)
    needed = set()
    for units in series.values():
        needed.update(units[-(RECENT_HOURS if hour_folder(units[0]) else RECENT_DAYS) :])
    shown = set(map(_bundle_name, _units(_prefixed("public", published)).values()))
    return needed | {
        u for u, name in saved.items() if u.startswith("public/") and name not in shown
    }


def _prefixed(side: str, files: Mapping[str, str]) -> dict[str, str]:
    return {f"{side}/{name}": content for name, content in files.items()}


def _units(files: Mapping[str, str]) -> dict[str, dict[str, str]]:
    """Files by the folder whose bundle holds them."""
    units: dict[str, dict[str, str]] = defaultdict(dict)
    for name, content in files.items():
        day = DAY_FOLDER.match(name)
        unit = hour_folder(name) or (day and day[0])
        units[unit if unit and basename(name) != ITEM else REST][name] = content
    return units


def _has_files(site: Site, unit: str) -> bool:
    """Whether a folder is more than a stand-in."""
    return any(path.name != ITEM for path in _path(site, unit).glob("[!.]*"))


def _path(site: Site, name: str) -> Path:
    side, _, rest = name.partition("/")
    return (site.public if side == "public" else site.private) / rest


def _bundle_name(files: Mapping[str, str]) -> str:
    listed = "".join(f"{name} {files[name]}\n" for name in sorted(files))
    return f"bundles/{hashlib.sha256(listed.encode()).hexdigest()[:24]}.tar.gz"


def _pack(site: Site, names: Collection[str]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=3) as bundle:
        for name in sorted(names):
            # Measured once it is open, since a poll may replace it at any moment.
            with _path(site, name).open("rb") as file:
                entry, stat = tarfile.TarInfo(name), os.fstat(file.fileno())
                entry.size, entry.mtime = stat.st_size, int(stat.st_mtime)
                bundle.addfile(entry, file)
    return packed.getvalue()


def _unpack(site: Site, store: Store, name: str) -> None:
    try:
        # Unpacked whole, so that its checksum is verified before any file is written.
        content = gzip.decompress(store.read(name) or b"")
        with tarfile.open(fileobj=io.BytesIO(content), mode="r:") as bundle:
            files = [
                (entry, file.read())
                for entry in bundle
                if entry.isfile() and is_plain(entry.name) and (file := bundle.extractfile(entry))
            ]
    except (OSError, EOFError, zlib.error, tarfile.TarError):
        raise GeocalError(
            f"{store.label}/{name} is missing or damaged. Try again, in case another machine was "
            "saving; otherwise put back an earlier version of it."
        ) from None
    for entry, data in files:
        write_bytes(path := _path(site, entry.name), data)
        os.utime(path, (entry.mtime, entry.mtime))

"""The published copy of a site, brought up to date so that no visitor meets a link to nothing.

A manifest beside the copy lists what geocal put there. A file is entered before it is sent, with no
digest, so whatever a killed sync left behind is known to be geocal's and is sent again.

Every change gives the manifest a new *edition*, which the folder that made it remembers. A folder
that does not know the current edition is another site's, or is out of date.
"""

import json
import logging
import re
from collections import ChainMap
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from posixpath import basename, dirname, splitext
from typing import Any
from uuid import uuid4

from geocal.errors import InputError
from geocal.progress import Track
from geocal.provenance import Provenance
from geocal.publish.stored import newest_summary
from geocal.publish.summary import footprint
from geocal.storage import read_record, replacing_folder, update_record, write_bytes
from geocal.sync.local import SUMMARY, Digests, LocalSite, digest, grouped, hour_folder
from geocal.sync.store import Store, is_plain
from geocal.times import parse_time
from geocal.words import counted

log = logging.getLogger(__name__)

MANIFEST = ".geocal-site.json.gz"
# What this folder last did to each copy, by the copy's id. It is saved with the state.
COPIES = "copies.json"
UNSENT = ""
# The manifest is saved after each full batch of files, so that a long copy can be resumed.
BATCH = 1000
# Up to this many files, listing the whole copy costs only a few requests.
ALWAYS_LISTED = 5000
# Even a past hour can be revised or withdrawn. [s]
HOUR_LIFETIME_S = 300
OTHER_LIFETIME_S = 60
# Files that repeat what the hours show. A folder that lacks them does not take them back.
DERIVED = re.compile(r"(.*/)?(latest|now|reports)/")
GRID_KEYS = ("crs", "bounds", "resolution_m")


@dataclass
class Synced:
    """What a copy did, or would do.

    Attributes
    ----------
    address : str
        Where to, without any password.
    sent, deleted : list of str
        The files' relative names, in order.
    unchanged : int
        How many files were there already.
    bundles : int
        How many parts of the state were saved.
    """

    address: str
    sent: list[str]
    deleted: list[str]
    unchanged: int
    bundles: int = 0


class PublishedCopy:
    """A site's files in a store. `files` has the digests of those that geocal put there."""

    def __init__(self, site: LocalSite, store: Store) -> None:
        self.site = site
        self.store = store
        manifest = store.read_record(MANIFEST)
        self.files = {n: content for n, content in manifest.get("files", {}).items() if is_plain(n)}
        self._id = manifest.get("id") or uuid4().hex
        self._edition = manifest.get("edition")
        self._last = read_record(site.notes / COPIES).get(self._id, {})
        self._is_current = self._edition in self._last.get("editions", [])

    def lacking(self, take_over: bool) -> list[str]:
        """The copy's files that this folder never had, or lost when it was made anew.

        A copy that was last changed from other folders is refused, and so are hours that do not fit
        this one. With `take_over` neither is, and those hours are left to be deleted.
        """
        site = self.site
        if self._is_current and not site.is_made_anew(self._last["beginnings"]):
            return []
        if self.files and not (self._is_current or take_over or self._is_ours_in_format_1()):
            raise InputError(
                f"{self.store.label} was last published from other folders than {site.public}: "
                "another site's, or newer ones on another machine. Check the address, or stop "
                "syncing from here. To publish these folders there on purpose, give `take_over` "
                "once."
            )
        units = grouped(self.files, lambda name: hour_folder(name) or name)
        absent = {unit for unit in units if not (site.public / unit).exists()}
        absent -= site.unfetched_hours()
        hours = {unit for unit in absent if f"{unit}/{SUMMARY}" in self.files}
        grids = {
            f"{prefix}hours": _grid_of(newest_summary(folder))
            for prefix, folder in site.output_folders().items()
            if folder.recall()
        }
        wanted = set()
        for hour, summary in self.store.each(self._summary_in, hours).items():
            if grids.get(dirname(hour), "no folder") in (None, _grid_of(summary)):
                wanted.add(hour)
            elif summary and not take_over:
                raise InputError(
                    f"{self.store.label} has hours that {site.public} lacks and cannot take in, "
                    f"such as {hour}: they are of another grid or pollutant, or it has no private "
                    "folder. To delete them there, give `take_over` once."
                )
        if self._edition is None:
            # Version 0.2 listed what the folder had. What has gone of that was taken out.
            for note in site.notes.glob("site-*.json"):
                absent -= set(read_record(note)["held"])
        # The other files, such as the catalogue's, may lead to any of the hours.
        if wanted == hours:
            wanted |= {unit for unit in absent if not (hour_folder(unit) or DERIVED.match(unit))}
        return [name for unit in wanted for name in units[unit]]

    def fetch(self, names: list[str]) -> None:
        """Take back what is `lacking`. Its hours may show what has since been restricted."""
        folders = self.site.output_folders()
        for hour, members in grouped(names, hour_folder).items():
            path = self.site.public / hour
            if not hour:
                self._download(members, hour, path)
                continue
            folder = folders[hour.rpartition("hours/")[0]]
            folder.remember(withdrawing=True)
            folder.mark_changed(parse_time(path.name))
            with replacing_folder(path) as made:
                self._download(members, hour, made)
        if names:
            log.warning("Fetched %s that %s lacked.", counted(len(names), "file"), self.site.public)

    def compare(self, files: Digests, full: bool, kept: Collection[str] = ()) -> Synced:
        """What would make the copy equal `files`, apart from those `kept`. It changes nothing.

        A small copy, or with `full` any, is also searched for files that it has lost.
        """
        unfetched = self.site.unfetched_hours()
        gone = self.files.keys() - files - set(kept)
        delete = {name for name in gone if hour_folder(name) not in unfetched}
        send = {name for name in files if files[name] != self.files.get(name)}
        there = send | delete
        if full or len(self.files) <= ALWAYS_LISTED:
            # Others' folders beside the site may be large, so they are not listed.
            tops = {name.partition("/")[0] if "/" in name else "" for name in {*files, *delete}}
            sizes = dict(ChainMap(*self.store.each(self.store.sizes, tops).values()))
            send |= {name for name in files if not files[name].startswith(f"{sizes.get(name)}:")}
            there = (send | delete).intersection(sizes)

        def is_foreign(name: str) -> bool:
            known = self.files.get(name), files.get(name)
            content = None if UNSENT in known else self.store.read(name)
            return bool(content and digest(content) not in known)

        foreign = set(filter(self.store.each(is_foreign, there).get, there))
        if in_the_way := foreign & send:
            raise InputError(
                f"{self.store.label} holds {counted(len(in_the_way), 'file')} that geocal did not "
                f"upload and would replace, such as {min(in_the_way)}. Move them away, or give an "
                "empty folder."
            )
        for name in foreign:
            log.warning("%s/%s was changed there, so it is not deleted.", self.store.label, name)
            del self.files[name]
        return Synced(
            self.store.label,
            sent=sorted(sorted(send), key=_stage),
            deleted=sorted(sorted(delete - foreign), key=_stage, reverse=True),
            unchanged=len(files) - len(send),
        )

    def claim(self, changes: Synced) -> None:
        """Choose the next edition. Either it or the current one is there if the sync is killed."""
        editions = self._last.get("editions")
        if changes.sent or changes.deleted or not self._is_current:
            editions = [*filter(None, [self._edition]), uuid4().hex]
            self._edition = editions[-1]
            self._is_current = False
        last = {"editions": editions, "beginnings": self.site.beginnings()}
        update_record(self.site.notes / COPIES, **{self._id: last})

    def carry_out(self, changes: Synced, track: Track) -> None:
        """Make the changes that were claimed."""
        if self._is_current:
            return
        self.files |= dict.fromkeys(changes.sent + changes.deleted, UNSENT)
        self._save_manifest()
        for batch in track(_batches(changes.sent), "Sending batches"):
            self.files |= self.store.each(self._send, batch)
            if len(batch) == BATCH:
                self._save_manifest()
        # Only now does nothing link to these.
        for batch in _batches(changes.deleted):
            self.store.each(self.store.delete, batch)
        for name in changes.deleted:
            del self.files[name]
        self._save_manifest()

    def _is_ours_in_format_1(self) -> bool:
        """Such a manifest has no edition, so it is judged by the newest hours on each side."""
        for prefix, folder in self.site.output_folders().items():
            theirs = self._summary_in(f"{prefix}latest")
            ours = newest_summary(folder)
            if theirs and not (
                ours
                and footprint(theirs)[0].intersects(footprint(ours)[0])
                and theirs["start"] <= ours["start"]
                and _restrictions_of(theirs) <= _restrictions_of(ours)
            ):
                return False
        return self._edition is None

    def _summary_in(self, folder: str) -> Any:
        with suppress(ValueError):
            return json.loads(self.store.read(f"{folder}/{SUMMARY}") or b"")

    def _download(self, names: list[str], folder: str, into: Path) -> None:
        for name, content in self.store.each(self.store.read, names).items():
            if content is not None:
                write_bytes(into / Path(name).relative_to(folder), content)

    def _send(self, name: str) -> str:
        content = (self.site.public / name).read_bytes()
        lifetime = HOUR_LIFETIME_S if hour_folder(name) else OTHER_LIFETIME_S
        self.store.write(name, content, f"public, max-age={lifetime}")
        return digest(content)

    def _save_manifest(self) -> None:
        self.store.write_record(MANIFEST, id=self._id, edition=self._edition, files=self.files)


def _grid_of(summary: Any) -> list[Any] | None:
    return summary and [summary.get(key) for key in GRID_KEYS]


def _restrictions_of(summary: Any) -> set[str]:
    sources = map(Provenance.from_entry, summary.get("sources", []))
    return {term for source in sources for term in source.terms.restrictions}


def _stage(name: str) -> tuple[bool, bool, int, int]:
    """Sorts files so that each comes after those that it links to.

    Hours come first and index pages last. Otherwise deeper files come first, as a catalogue's
    days do before its months; and in one folder data, pages, records and the summary, in turn.
    """
    role = 3 if basename(name) == SUMMARY else {".html": 1, ".json": 2}.get(splitext(name)[1], 0)
    return not hour_folder(name), basename(name) == "index.html", -name.count("/"), role


def _batches(names: list[str]) -> list[list[str]]:
    """Runs of files that do not depend on each other."""
    stages = [list(group) for _, group in groupby(names, _stage)]
    return [group[n : n + BATCH] for group in stages for n in range(0, len(group), BATCH)]

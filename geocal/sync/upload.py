"""Bringing a published copy up to date, so that a visitor never meets a link to nothing.

A manifest beside the copy lists what geocal put there. A file is entered before it is sent, with no
digest, so whatever a killed copy left behind is known to be geocal's and is sent again.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from posixpath import basename, dirname, splitext

from geocal.errors import InputError
from geocal.sync.local import SUMMARY, Site, digest, hour_folder
from geocal.sync.store import Store, is_plain
from geocal.words import counted

MANIFEST = ".geocal-site.json.gz"
UNSENT = ""
# The manifest is saved after this many files, so that a long copy can be resumed.
BATCH = 2000
# Up to this many files, listing the whole copy costs only a few requests.
ALWAYS_LISTED = 5000
# Even a past hour can be revised or withdrawn. [s]
HOUR_LIFETIME_S, OTHER_LIFETIME_S = 300, 60

Track = Callable[[Sequence[list[str]]], Iterable[list[str]]]


def stage(name: str) -> tuple[bool, bool, int, int]:
    """Sorts files so that each comes after those that it links to.

    Hours come first and index pages last. Otherwise deeper files come first, as a catalogue's
    days do before its months; and in one folder data, pages, records and the summary, in turn.
    """
    role = 3 if basename(name) == SUMMARY else {".html": 1, ".json": 2}.get(splitext(name)[1], 0)
    return not hour_folder(name), basename(name) == "index.html", -name.count("/"), role


def read_manifest(store: Store) -> dict[str, str]:
    """The digest of each file that geocal has put in a store."""
    files = store.read_record(MANIFEST).get("files", {})
    return {name: content for name, content in files.items() if is_plain(name)}


@dataclass
class Upload:
    """What one copy has to do.

    Attributes
    ----------
    manifest : dict
        The digests of what geocal has put in the store, by name.
    send, delete : list of str
        In the order in which it is done.
    """

    site: Site
    store: Store
    manifest: dict[str, str]
    send: list[str]
    delete: list[str]

    def carry_out(self, track: Track = iter) -> None:
        if not (self.send or self.delete):
            return
        self._enter(dict.fromkeys([*self.send, *self.delete], UNSENT))
        sent: dict[str, str] = {}
        for batch in track(_batches(self.send)):
            sent.update(zip(batch, self.store.each(self._send, batch), strict=True))
            if len(sent) >= BATCH:
                self._enter(sent)
                sent = {}
        # Only now does nothing link to these.
        for batch in _batches(self.delete):
            self.store.each(self.store.delete, batch)
        for name in self.delete:
            del self.manifest[name]
        self._enter(sent)
        held = _held(self.site, self.store) & set(map(_unit, self.manifest))
        self.site.remember(_record_name(self.store), held=sorted(held))

    def _send(self, name: str) -> str:
        content = (self.site.public / name).read_bytes()
        lifetime = HOUR_LIFETIME_S if hour_folder(name) else OTHER_LIFETIME_S
        self.store.write(name, content, f"public, max-age={lifetime}")
        return digest(content)

    def _enter(self, digests: dict[str, str]) -> None:
        self.manifest |= digests
        self.store.write_record(MANIFEST, {"files": self.manifest})


def note_held(site: Site, store: Store, files: dict[str, str]) -> None:
    """Record what a site has. Only that can be withdrawn later: the rest it merely lacks."""
    site.remember(_record_name(store), held=sorted(_held(site, store) | set(map(_unit, files))))


def plan_upload(site: Site, store: Store, files: dict[str, str], full: bool) -> Upload:
    """Compare a site with its copy, and change neither. `full` also looks for lost files."""
    manifest = read_manifest(store)
    new = [name for name in files if name not in manifest]
    if full or len(manifest) <= ALWAYS_LISTED:
        tops = {name.partition("/")[0] for name in files if "/" in name}
        listings = [store.sizes(""), *store.each(lambda top: store.sizes(top, True), tops)]
        expected = files.keys() & manifest.keys()
    else:
        listings, expected = store.each(store.sizes, set(map(dirname, new))), set()
    sizes = {name: size for listing in listings for name, size in listing.items()}
    _check_foreign(store, {name: files[name] for name in new if name in sizes})
    lost = {name for name in expected if not files[name].startswith(f"{sizes.get(name)}:")}
    send = [name for name in files if files[name] != manifest.get(name) or name in lost]

    held = _held(site, store)

    @cache
    def is_withdrawn(unit: str) -> bool:
        if hour_folder(unit) and (site.public / unit).exists():
            # Without its summary an hour is only a stand-in, which a restore has left.
            return f"{unit}/{SUMMARY}" in files
        return unit in held

    delete = [name for name in manifest if name not in files and is_withdrawn(_unit(name))]
    send.sort(key=lambda name: (stage(name), name))
    delete.sort(key=stage, reverse=True)
    return Upload(site, store, manifest, send, delete)


def _check_foreign(store: Store, digests: dict[str, str]) -> None:
    """Refuse to replace files that geocal did not upload, unless they are the same as its own."""
    theirs = store.each(lambda name: digest(store.read(name) or b""), digests)
    if differ := [name for name, d in zip(digests, theirs, strict=True) if d != digests[name]]:
        raise InputError(
            f"{store.label} holds {counted(len(differ), 'file')} that geocal did not upload and "
            f"would replace, such as {min(differ)}. Move them away, or give an empty folder."
        )


def _unit(name: str) -> str:
    """What a file comes and goes with."""
    return hour_folder(name) or name


def _batches(names: list[str]) -> list[list[str]]:
    """Runs of files that do not depend on each other."""
    stages = [list(group) for _, group in groupby(names, stage)]
    size = BATCH // 10
    return [group[n : n + size] for group in stages for n in range(0, len(group), size)]


def _held(site: Site, store: Store) -> set[str]:
    return set(site.recall(_record_name(store)).get("held", []))


def _record_name(store: Store) -> str:
    return f"site-{digest(f'{store.kind} {store.root}'.encode())[-16:]}.json"

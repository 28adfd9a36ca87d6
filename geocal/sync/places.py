"""Which addresses a site and its state may go to."""

from pathlib import Path, PurePosixPath

from geocal.errors import GeocalError, InputError
from geocal.publish.ownership import site_around
from geocal.sync.local import Site
from geocal.sync.state import INDEX
from geocal.sync.store import BUCKETS, Store
from geocal.sync.upload import MANIFEST

PROBE = "geocal-probe.txt"


def check_places(site: Site, copy: Store, state: Store | None) -> None:
    """Refuse addresses that overlap each other or the site's own folders."""
    for store in filter(None, (copy, state)):
        for own in site.public, site.private:
            if store.folder and _overlap(store.folder, own):
                raise InputError(f"{store.label} and {own} must not hold each other.")
    if state and state.kind == copy.kind:
        paths = [PurePosixPath(store.root) for store in (copy, state)]
        if _overlap(*paths) or (copy.kind in BUCKETS and paths[0].parts[0] == paths[1].parts[0]):
            raise _public(state, f"it shares a bucket or a folder with the site in {copy.label}")
    if INDEX in copy.sizes(""):
        raise InputError(f"{copy.label} holds a private state, so it cannot be a public site too.")


def check_closed(state: Store) -> None:
    """Refuse a place for the state that is known to be public, and close a new folder."""
    if state.folder and (around := site_around(state.folder / INDEX)):
        raise _public(state, f"it lies in the web site {around}")
    if state.kind in BUCKETS:
        bucket, *parts = state.root.split("/")
        for depth in range(len(parts) + 1):
            above = Store(f"{state.kind}://{'/'.join([bucket, *parts[:depth]])}")
            try:
                names = above.sizes("").keys()
            except InputError:  # a key may be good for one prefix only
                continue
            if {MANIFEST, "index.html"} & names:
                raise _public(state, f"it lies in the web site {above.label}")
    if state.kind == "s3":
        state.write(PROBE, b"geocal checks that this cannot be read without a key.\n")
        try:
            is_open = Store(state.url, anon=True).read(PROBE) is not None
        except GeocalError:  # refused, as it should be; services differ in how
            is_open = False
        finally:
            state.delete(PROBE)
        if is_open:
            raise _public(state, "anybody can read it, without a key")
    if state.folder:
        state.folder.mkdir(0o700, parents=True, exist_ok=True)


def _overlap(first: Path | PurePosixPath, second: Path | PurePosixPath) -> bool:
    return first.is_relative_to(second) or second.is_relative_to(first)


def _public(state: Store, reason: str) -> InputError:
    return InputError(
        f"The private folder cannot go to {state.label}: {reason}. Give `state` a private bucket "
        "of its own."
    )

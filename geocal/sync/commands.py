"""What `geocal sync` does, and which addresses it refuses."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from geocal.errors import GeocalError, InputError
from geocal.progress import Track, untracked
from geocal.publish.ownership import site_around
from geocal.publish.withdrawal import finish_withdrawal
from geocal.storage import not_fetched
from geocal.sync.local import LocalSite, hour_folder
from geocal.sync.published import MANIFEST, PublishedCopy
from geocal.sync.state import INDEX, SavedState, check_restored
from geocal.sync.store import BUCKETS, Store

PROBE = "geocal-probe.txt"


@dataclass(frozen=True)
class Synced:
    """What a copy did, or would do.

    Attributes
    ----------
    address : str
        Where to, without any password.
    sent, deleted : list of str
        The files' relative names, in order.
    unchanged : int
    bundles : int
        How many parts of the state were saved.
    """

    address: str
    sent: list[str]
    deleted: list[str]
    unchanged: int
    bundles: int


def sync_site(
    folder: str | Path,
    url: str | Path,
    *,
    state: str | Path | None = None,
    private: str | Path | None = None,
    full: bool = False,
    dry_run: bool = False,
    take_over: bool = False,
    track: Track = untracked,
) -> Synced:
    """Copy what changed in a public folder to `url`, and remove what was withdrawn.

    Parameters
    ----------
    folder : str or path
        The output folder of a run, or the top of a site of several pollutants.
    url : str or path
        Where it is served from: an address such as ``s3://bucket/air``, or a folder.
    state : str or path, optional
        A private address to which both folders are saved first, for `restore_site`.
    private : str or path, optional
        The private folder, if it is not beside the public one.
    full : bool
        Whether even a large copy is searched for files that it has lost.
    dry_run : bool
        Whether to change nothing, and only say what would be done.
    take_over : bool
        Whether a copy that was last published from other folders becomes this one's.

    Returns
    -------
    Synced
    """
    site = LocalSite(folder, private)
    public = Store(url)
    kept = None if state is None else Store(state)
    check_restored(site)
    site.check()
    if (kept or private) and not site.private.is_dir():
        raise InputError(f"There is no private folder at {site.private}. Name it with `private`.")
    _check_places(site, public, kept)
    with site.held():
        files = site.public_files()
        saved = SavedState(site, kept) if kept else None
        if saved and not dry_run:
            saved.check_own()
            _check_closed(saved.store)
        try:
            copy = PublishedCopy(site, public)
            if not take_over:
                copy.check_own()
            lacking = copy.lacking(take_over)
            if not dry_run:
                copy.fetch(lacking)
                if _withdraw(site, saved) or lacking:
                    files = site.public_files()
            changes = copy.compare(files, lacking, full)
        except GeocalError:
            # Polled readings cannot be had again, so trouble at the site must not cost them.
            if saved and saved.is_origin and not dry_run:
                with suppress(GeocalError):
                    saved.save(site.public_files(), take_over=False)
            raise
        bundles = 0
        if not dry_run:
            copy.claim(changes)
            # The state goes first: nothing is published that the next machine would not know of.
            bundles = saved.save(files, take_over) if saved else 0
            copy.carry_out(changes, track)
    unchanged = len(files) - len(changes.send)
    return Synced(public.label, changes.send, changes.delete, unchanged, bundles)


def restore_site(
    folder: str | Path,
    url: str | Path,
    *,
    state: str | Path,
    private: str | Path | None = None,
    full: bool = False,
) -> tuple[int, int] | None:
    """Fetch what a live run needs of the folders in `state`, or with `full` all of them.

    The arguments are those of `sync_site`. Nothing is uploaded.

    Returns
    -------
    tuple of int, or None
        How many bundles were fetched and how many were left; None if no state is saved yet.
    """
    site = LocalSite(folder, private)
    public = Store(url)
    kept = Store(state)
    _check_places(site, public, kept)
    published = PublishedCopy(site, public).files
    saved = SavedState(site, kept)
    if saved.bundles:
        return saved.restore(published, full)
    if published and not site.output_folders():
        raise InputError(
            f"{kept.label} holds no state, yet {public.label} holds a site, whose history and "
            "restrictions a fresh start would lose. Check `state`, or save it from the machine "
            "that made the site."
        )
    return None


def _withdraw(site: LocalSite, saved: SavedState | None) -> bool:
    """Finish withdrawals that no run could, in hours that it did not have. Says if any was due."""
    due = [folder for folder in site.output_folders() if folder.recall().get("withdrawing")]
    if due and site.unfetched_hours():
        if saved is None:
            raise not_fetched(site.public)
        left = saved.unfetched()
        saved.fetch(set(filter(hour_folder, left)), left)
    for folder in due:
        finish_withdrawal(folder)
    return bool(due)


def _check_places(site: LocalSite, copy: Store, state: Store | None) -> None:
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


def _check_closed(state: Store) -> None:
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

"""What `geocal sync` does, and which addresses it refuses."""

from contextlib import suppress
from pathlib import Path, PurePath, PurePosixPath

from geocal.errors import GeocalError, InputError
from geocal.progress import Track, untracked
from geocal.publish.ownership import site_around
from geocal.publish.withdrawal import finish_withdrawal
from geocal.storage import not_fetched
from geocal.sync.local import LocalSite, hour_folder
from geocal.sync.published import MANIFEST, PublishedCopy, Synced
from geocal.sync.state import INDEX, SavedState, check_restored
from geocal.sync.store import Store

PROBE = "geocal-probe.txt"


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
    track : callable
        Wraps the loop over batches of files, to show its progress.

    Returns
    -------
    Synced
        The files that were sent and deleted.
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
        saved = SavedState(site, kept) if kept else None
        if dry_run:
            copy = PublishedCopy(site, public)
            return copy.compare(site.public_files(), full, copy.lacking(take_over))
        if saved:
            saved.check_own()
            _check_closed(saved.store)
        try:
            copy = PublishedCopy(site, public)
            copy.fetch(copy.lacking(take_over))
            _withdraw(site, saved)
            files = site.public_files()
            changes = copy.compare(files, full)
        except GeocalError:
            # Polled readings cannot be had again, so trouble at the site must not cost them.
            if saved and saved.is_origin:
                with suppress(GeocalError):
                    saved.save(site.public_files())
            raise
        copy.claim(changes)
        # The state goes first: nothing is published that the next machine would not know of.
        if saved:
            changes.bundles = saved.save(files, take_over)
        copy.carry_out(changes, track)
    return changes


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


def _withdraw(site: LocalSite, saved: SavedState | None) -> None:
    """Finish the withdrawals that no run could, in hours that it did not have."""
    for folder in site.output_folders().values():
        if not folder.recall().get("withdrawing"):
            continue
        if site.unfetched_hours():
            if saved is None:
                raise not_fetched(site.public)
            missing = saved.unfetched()
            saved.fetch(missing, left={unit for unit in missing if not hour_folder(unit)})
        finish_withdrawal(folder)


def _check_places(site: LocalSite, copy: Store, state: Store | None) -> None:
    """Refuse addresses that overlap each other or the site's own folders."""
    for store in filter(None, (copy, state)):
        for own in site.public, site.private:
            if store.folder and _overlap(store.folder, own):
                raise InputError(f"{store.label} and {own} must not hold each other.")
    if state and state.kind == copy.kind and _overlap(_extent(state), _extent(copy)):
        raise _public(state, f"it shares a bucket or a folder with the site in {copy.label}")
    if INDEX in copy.sizes():
        raise InputError(f"{copy.label} holds a private state, so it cannot be a public site too.")


def _check_closed(state: Store) -> None:
    """Refuse a place for the state that is known to be public, and close a new folder."""
    if state.folder:
        if around := site_around(state.folder / INDEX):
            raise _public(state, f"it lies in the web site {around}")
        state.folder.mkdir(0o700, parents=True, exist_ok=True)
    if state.is_bucket:
        for parent in PurePosixPath(state.root, INDEX).parents[:-1]:
            above = Store(f"{state.kind}://{parent}")
            try:
                names = above.sizes()
            except InputError:  # a key may be good for one prefix only
                continue
            if MANIFEST in names or "index.html" in names:
                raise _public(state, f"it lies in the web site {above.label}")
    if state.kind == "s3":
        state.write(PROBE, b"geocal checks that this cannot be read without a key.\n")
        try:
            is_open = Store(state.url, anon=True).read(PROBE)
        except GeocalError:  # refused, as it should be; services differ in how
            is_open = None
        state.delete(PROBE)
        if is_open:
            raise _public(state, "anybody can read it, without a key")


def _extent(store: Store) -> PurePath:
    """What is public if the store is: its folder, or its whole bucket."""
    return PurePath(store.root.partition("/")[0] if store.is_bucket else store.root)


def _overlap(first: PurePath, second: PurePath) -> bool:
    return first.is_relative_to(second) or second.is_relative_to(first)


def _public(state: Store, reason: str) -> InputError:
    return InputError(
        f"The private folder cannot go to {state.label}: {reason}. Give `state` a private bucket "
        "of its own."
    )

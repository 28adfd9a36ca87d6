"""What `geocal sync` does."""

from dataclasses import dataclass
from pathlib import Path

from geocal.errors import InputError
from geocal.sync.local import Site
from geocal.sync.places import check_closed, check_places
from geocal.sync.state import check_restored, note_withdrawals, restore_state, save_state
from geocal.sync.store import Store
from geocal.sync.upload import Track, note_held, plan_upload, read_manifest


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
    track: Track = iter,
) -> Synced:
    """Copy what changed in a public folder to `url`, and remove what was withdrawn.

    With `state`, both folders are first saved to that private address, for `restore_site`.
    With `full`, even a large copy is searched for files that it has lost.
    """
    site, copy = Site(folder, private), Store(url)
    kept = None if state is None else Store(state)
    check_restored(site)
    site.check()
    if (kept or private) and not site.private.is_dir():
        raise InputError(f"There is no private folder at {site.private}. Name it with `private`.")
    check_places(site, copy, kept)
    with site.held():
        files, bundles = site.public_files(), 0
        if not dry_run:
            note_held(site, copy, files)
            note_withdrawals(site)
            # The state goes first: readings cannot be had again, and nothing is published that
            # the next machine would not know of.
            if kept:
                check_closed(kept)
                bundles = save_state(site, kept, files)
        upload = plan_upload(site, copy, files, full)
        if not dry_run:
            upload.carry_out(track)
    unchanged = len(files) - len(upload.send)
    return Synced(copy.label, upload.send, upload.delete, unchanged, bundles)


def restore_site(
    folder: str | Path,
    url: str | Path,
    *,
    state: str | Path,
    private: str | Path | None = None,
    full: bool = False,
) -> tuple[int, int] | None:
    """Fetch what a live run needs of the folders in `state`, or with `full` all of them.

    Returns how many bundles were fetched and how many were left, or None for a new site.
    """
    site, copy, kept = Site(folder, private), Store(url), Store(state)
    check_places(site, copy, kept)
    published = read_manifest(copy)
    counts = restore_state(site, kept, published, full)
    if counts is None and published and not site.output_folders():
        raise InputError(
            f"{kept.label} holds no state, yet {copy.label} holds a site, whose history and "
            "restrictions a fresh start would lose. Check `state`, or save it from the machine "
            "that made the site."
        )
    return counts

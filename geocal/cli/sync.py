"""geocal sync"""

from typing import Annotated

import typer

from geocal.cli.console import track
from geocal.cli.declaring import command
from geocal.cli.flags import Folder, Private, Text
from geocal.errors import InputError
from geocal.words import counted


@command
def sync(
    folder: Folder,
    url: Annotated[str, "URL", "Where it is served from: s3://bucket/air, or a folder."],
    *,
    state: Annotated[
        Text,
        "URL",
        "Also save both folders here, in a private bucket: as a backup, or for a machine "
        "with no disk of its own.",
    ] = None,
    restore: Annotated[bool, "Upload nothing; fetch what a run needs from --state."] = False,
    full: Annotated[
        bool, "Restore every hour; or search even a large copy for lost files."
    ] = False,
    private: Private = None,
    take_over: Annotated[
        bool, "Publish DIR although URL was last synced from other folders."
    ] = False,
    dry_run: Annotated[bool, "List what would be sent and deleted."] = False,
) -> None:
    """Copy what changed in DIR to object storage, and remove what was withdrawn.

    For S3, keys come from AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and a server other than
    Amazon's from AWS_ENDPOINT_URL.

    Exit status: 0 done, 1 the storage failed, 2 a wrong folder, address or key.

    Example: geocal sync maps s3://air-site
    """
    from geocal.sync import restore_site, sync_site

    if restore:
        if state is None or dry_run or take_over:
            raise InputError("--restore needs --state, and takes no --dry-run or --take-over.")
        counts = restore_site(folder, url, state=state, private=private, full=full)
        if counts is None:
            typer.echo("No state is saved yet, so there is nothing to restore.")
        else:
            left = f" {counts[1]:,} older ones are left; --full fetches them." if counts[1] else ""
            typer.echo(f"Restored {counted(counts[0], 'bundle')} into {folder}.{left}")
        return

    done = sync_site(
        folder,
        url,
        state=state,
        private=private,
        full=full,
        dry_run=dry_run,
        take_over=take_over,
        track=track,
    )
    if dry_run:
        for verb, names in ("send", done.sent), ("delete", done.deleted):
            for name in names:
                typer.echo(f"{verb} {name}")
    elif state:
        typer.echo(f"Saved the state: {counted(done.bundles, 'new bundle')}.")
    sent, deleted = ("Would send", "delete") if dry_run else ("Sent", "deleted")
    typer.echo(
        f"{sent} {counted(len(done.sent), 'file')} to {done.address} and {deleted} "
        f"{len(done.deleted):,}; {done.unchanged:,} unchanged."
    )

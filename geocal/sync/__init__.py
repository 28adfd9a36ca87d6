"""Copying a site to where it is served, and keeping a job's state where it is not."""

from geocal.sync.commands import restore_site, sync_site
from geocal.sync.published import Synced

__all__ = ["Synced", "restore_site", "sync_site"]

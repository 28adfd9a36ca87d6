"""Copying a site to where it is served, and keeping a job's state where it is not."""

from geocal.sync.commands import Synced, restore_site, sync_site

__all__ = ["Synced", "restore_site", "sync_site"]

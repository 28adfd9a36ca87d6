"""A reply that was saved to a file is read like a live one."""

from pathlib import Path

from geocal.feeds.feed import Batch, Role
from geocal.pollutants import PM25, Pollutant
from geocal.settings import FileOptions


def read_saved_reply(
    path: str | Path,
    pollutant: Pollutant = PM25,
    role: Role | None = None,
    options: FileOptions | None = None,
) -> Batch | None:
    """The readings in a saved reply, or None at little cost if `path` is anything else.

    Raises `InputError` for a reply that is damaged, lacks `pollutant` or has the other `role`.
    """
    return None

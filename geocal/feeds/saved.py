"""A reply that was saved to a file is read like a live one."""

import gzip
import re
import zlib
from pathlib import Path

from geocal.errors import InputError
from geocal.feeds.feed import Batch, Feed, Role
from geocal.feeds.registry import all_feeds, feed_named
from geocal.feeds.replies import (
    GZIP_MAGIC,
    expecting_shape,
    from_csv,
    from_json,
    unpacked,
    within_limit,
)
from geocal.pollutants import PM25, Pollutant
from geocal.settings import FileOptions

# Enough to pass a MOENV reply's list of fields, or the header of a table.
HEAD_BYTES = 16_384
LARGEST_JSON_MB = 200


def read_saved_reply(
    path: str | Path,
    pollutant: Pollutant = PM25,
    role: Role | None = None,
    options: FileOptions | None = None,
) -> Batch | None:
    """The readings in a saved reply, or None at little cost if `path` is anything else.

    Raises `InputError` for a reply that is damaged, lacks `pollutant` or has the other `role`.
    """
    path = Path(path)
    head = _head(path)
    is_json = head.lstrip(b"\xef\xbb\xbf\xfe\xff \t\r\n")[:1] in (b"{", b"[")
    feed = _recognised(head, role)
    if feed is None:
        return None
    try:
        feed_named(feed.name, pollutant.name, role)
    except InputError as error:
        raise InputError(f"{path} is a saved reply. {error}") from None
    with expecting_shape(lambda problem: InputError(f"{path}, from {feed.title}: {problem}")):
        within_limit(path.stat().st_size, LARGEST_JSON_MB)
        body = unpacked(path.read_bytes(), LARGEST_JSON_MB)
        return feed.parse(from_json(body) if is_json else from_csv(body), pollutant)


def _head(path: Path) -> bytes:
    """The start of a file, with the ASCII in it legible even if it is UTF-16."""
    try:
        with path.open("rb") as file:
            packed = file.peek().startswith(GZIP_MAGIC)
            head = (gzip.GzipFile(fileobj=file) if packed else file).read(HEAD_BYTES)
    except (OSError, EOFError, zlib.error):
        return b""  # the reader of tables says what is wrong
    return head.replace(b"\0", b"")


def _recognised(head: bytes, role: Role | None) -> Feed | None:
    found = set(re.findall(r"\w+", head.decode("latin-1").lower(), re.ASCII))
    fitting = [
        feed
        for feed in all_feeds().values()
        if any(found.issuperset(signature.split()) for signature in feed.signatures)
    ]
    return min(fitting, key=lambda feed: feed.role != role, default=None)

"""A reply that was saved to a file is read like a live one."""

import gzip
import re
import zlib
from dataclasses import replace
from pathlib import Path

import pandas as pd

from geocal.errors import InputError
from geocal.feeds.feed import Batch, Feed, Role
from geocal.feeds.registry import all_feeds, feed_named
from geocal.feeds.replies import GZIP_MAGIC, expecting_shape, from_json, unpacked, within_limit
from geocal.feeds.tidy import snapshot
from geocal.pollutants import PM25, Pollutant
from geocal.readings import blamed_on, read_readings, read_table
from geocal.readings.containers import WORKBOOKS, Container
from geocal.readings.positions import placed, places_of
from geocal.settings import FileOptions

# Enough to pass the list of fields that opens a MOENV reply.
HEAD_BYTES = 16_384
LARGEST_JSON_MB = 200
# A workbook must be read whole to see its headers. One reply makes a far smaller one than this.
LARGEST_WORKBOOK_MB = 3
JSON_START = re.compile(r"[\s\xef\xbb\xbf\xfe\xff]*[{\[]")


def read_saved_reply(
    path: str | Path,
    pollutant: Pollutant = PM25,
    role: Role | None = None,
    options: FileOptions | None = None,
) -> Batch | None:
    """The readings in a saved reply, or None at little cost if `path` is anything else.

    JSON is read by its service's module. A reply that is or was made into a table goes through
    `read_readings`, as does one for which `options` names columns.

    Raises
    ------
    InputError
        If the reply is damaged, lacks `pollutant` or positions, or has the other `role`.
    """
    path, options = Path(path).expanduser(), options or FileOptions()
    head = _head(path, options)
    feed = _recognised(head, role)
    if feed is None:
        return None
    with blamed_on(path):
        feed_named(feed.name, pollutant.name, role)
        is_json = JSON_START.match(head) and not {".jsonl", ".ndjson"} & set(path.suffixes)
        if is_json and feed.parse and not (options.columns or options.inputs):
            with expecting_shape(lambda problem: InputError(f"{feed.title}: {problem}")):
                within_limit(path.stat().st_size, LARGEST_JSON_MB)
                reply = from_json(unpacked(path.read_bytes(), LARGEST_JSON_MB))
                batch = feed.parse(reply, pollutant)
            batch = replace(batch, readings=_with_positions(batch.readings, options))
        else:
            batch = _from_table(path, feed, pollutant, options)
        if len(batch.readings) and batch.readings["lon"].isna().all():
            raise InputError(
                f"this reply of {feed.title} has no positions. Give a table of them with "
                f"--{feed.role.removesuffix('s')}-positions."
            )
    return batch


def _head(path: Path, options: FileOptions) -> str:
    """The start of a file, for the ASCII words in it. They survive in UTF-16 too."""
    if not path.is_file():
        return ""
    if path.suffix.lower() in WORKBOOKS and path.stat().st_size <= LARGEST_WORKBOOK_MB * 1e6:
        with blamed_on(path):
            return " ".join(next(Container(path).tables(options), ()))
    try:
        with path.open("rb") as file:
            packed = file.peek().startswith(GZIP_MAGIC)
            head = (gzip.GzipFile(fileobj=file) if packed else file).read(HEAD_BYTES)
    except (OSError, EOFError, zlib.error):
        return ""  # the reader of tables will say what is wrong
    return head.replace(b"\0", b"").decode("latin-1")


def _recognised(head: str, role: Role | None) -> Feed | None:
    found = re.sub(r"[^a-z0-9]+", "", head.lower())
    fitting = [
        feed
        for feed in all_feeds().values()
        if any(all(name in found for name in signature.split()) for signature in feed.signatures)
    ]
    return min(fitting, key=lambda feed: feed.role != (role or "stations"), default=None)


def _from_table(path: Path, feed: Feed, pollutant: Pollutant, options: FileOptions) -> Batch:
    readings = read_readings(
        path, options, pollutant, role="sensor" if feed.role == "sensors" else "station"
    )
    return snapshot(feed, readings) if feed.snapshot else Batch(feed, readings)


def _with_positions(readings: pd.DataFrame, options: FileOptions) -> pd.DataFrame:
    if options.positions is None:
        return readings
    table = read_table(options.positions, options)
    with blamed_on(options.positions):
        return placed(readings, places_of(table, options, None))

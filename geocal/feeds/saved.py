"""A reply that was saved to a file is read like a live one, however it is packed."""

import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

import pandas as pd

from geocal.errors import InputError
from geocal.feeds.feed import Batch, Feed, Role, joined
from geocal.feeds.registry import all_feeds, feed_named
from geocal.feeds.replies import GZIP_MAGIC, expecting_shape, from_json, unpacked
from geocal.feeds.tidy import snapshot
from geocal.pollutants import PM25, Pollutant
from geocal.readings import containers, iter_readings, naming_errors
from geocal.readings.containers import PARQUET, WORKBOOKS, Container
from geocal.readings.context import Context
from geocal.readings.formats.vector import VECTOR_SUFFIXES
from geocal.readings.limits import read_at_most
from geocal.readings.positions import placed
from geocal.readings.spans import Span, record_span
from geocal.settings import FileOptions

# Enough to pass the list of fields that opens a MOENV reply.
HEAD_BYTES = 16_384
LARGEST_JSON_MB = 200
JSON_START = re.compile(r"[\s\xef\xbb\xbf\xfe\xff]*[{\[]")
# Only the reader of tables can find the headers in these.
OPAQUE = (*WORKBOOKS, *PARQUET, *VECTOR_SUFFIXES, ".zip")


def read_saved_reply(
    path: str | Path,
    pollutant: Pollutant = PM25,
    role: Role | None = None,
    options: FileOptions | None = None,
) -> Batch | None:
    """The readings in a saved reply, or None if `path` is anything but one reply.

    JSON is read by its service's module. A reply that is or was made into a table goes through
    `read_readings`, as does one for which `options` names columns.

    Parameters
    ----------
    path : str or Path
        One file, which may be compressed.
    pollutant : Pollutant
        One of `geocal.pollutants.POLLUTANTS`. PM2.5 by default.
    role : {"sensors", "stations"} or None
        What its instruments must be.
    options : FileOptions or None
        Such as a table of `positions`, for a reply that has none.

    Returns
    -------
    Batch or None
        The feed that was recognised, and its readings in µg/m³.

    Raises
    ------
    InputError
        If the reply is damaged, lacks `pollutant` or positions, or has the other `role`.

    Examples
    --------
    >>> read_saved_reply("sensors.csv") is None  # a plain table, and no service's reply
    True
    """
    files = containers(path) if Path(path).expanduser().is_file() else []
    if len(files) != 1:
        return None
    parts = list(iter_saved_reply(files[0], pollutant, role, options or FileOptions()))
    return joined(parts) if parts else None


def iter_saved_reply(
    file: Container,
    pollutant: Pollutant,
    role: Role | None,
    options: FileOptions,
    spans: list[Span] | None = None,
) -> Iterator[Batch]:
    """`read_saved_reply` in parts of bounded size. Any other file gives none, at little cost.

    `spans` is as for `iter_readings`.
    """
    feed, is_parsed = recognise_reply(file, role, options)
    if feed is None:
        return
    with naming_errors(file):
        feed_named(feed.name, pollutant.name, role)
        if is_parsed and feed.parse:
            with expecting_shape(lambda problem: InputError(f"{feed.title}: {problem}")):
                body = _start(file, int(LARGEST_JSON_MB * 1e6) + 1)
                batch = feed.parse(from_json(unpacked(body, LARGEST_JSON_MB), file.size), pollutant)
            context = Context([file], options, pollutant, feed.role)
            whole = record_span([_with_positions(batch.readings, context)], spans)
            parts: Iterator[Batch] = (replace(batch, readings=readings) for readings in whole)
        else:
            parts = _from_table(file, feed, pollutant, options, spans)
        for part in parts:
            if len(part.readings) and part.readings["lon"].isna().all():
                raise InputError(
                    f"this reply of {feed.title} has no positions. Give a table of them with "
                    f"`{feed.role[:-1]}_positions`."
                )
            yield part


def recognise_reply(
    file: Container, role: Role | None, options: FileOptions
) -> tuple[Feed | None, bool]:
    """The feed whose reply a file is, if any, and whether that parses it. Else it is a table."""
    head = _head(file, options)
    found = re.sub(r"[^a-z0-9]+", "", head.lower())
    fitting = [
        feed
        for feed in all_feeds().values()
        if any(all(name in found for name in signature.split()) for signature in feed.signatures)
    ]
    feed = min(fitting, key=lambda feed: feed.role != (role or "stations"), default=None)
    is_json = JSON_START.match(head) and file.name.suffix not in (".jsonl", ".ndjson")
    return feed, bool(feed and feed.parse and is_json and not (options.columns or options.inputs))


def _start(file: Container, size: int) -> bytes:
    with file.open() as stream:
        return read_at_most(stream, size)


def _head(file: Container, options: FileOptions) -> str:
    """A table's headers, or the start of a text for its ASCII words, which survive in UTF-16."""
    # The reader of tables will say what is wrong with a file, and in the role's own words.
    with suppress(InputError), naming_errors(file):
        if isinstance(file.content, pd.DataFrame):
            return " ".join(map(str, file.content.columns))
        if file.name.suffix.lower() in OPAQUE:
            return " ".join(next(file.tables(options, chunk_rows=100), ()))
        head = _start(file, HEAD_BYTES)
        if head.startswith(GZIP_MAGIC):
            head = zlib.decompressobj(zlib.MAX_WBITS + 16).decompress(head, HEAD_BYTES)
        return head.replace(b"\0", b"").decode("latin-1")
    return ""


def _from_table(
    file: Container,
    feed: Feed,
    pollutant: Pollutant,
    options: FileOptions,
    spans: list[Span] | None,
) -> Iterator[Batch]:
    chunks = iter_readings(
        file,
        options,
        pollutant,
        role=feed.role,
        spans=spans,
    )
    first = list(islice(chunks, 2))
    # More than one chunk is far more than one reply: many were pasted together.
    if feed.snapshot and len(first) == 1:
        yield snapshot(feed, first[0])
    else:
        yield from (Batch(feed, chunk) for chunk in chain(first, chunks))


def _with_positions(readings: pd.DataFrame, context: Context) -> pd.DataFrame:
    return readings if context.places is None else placed(readings, context.places)

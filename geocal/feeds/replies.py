"""A reply's bytes become JSON values or a table."""

import csv
import gzip
import io
import json
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import pandas as pd

from geocal.readings.limits import OverLimit, check_cells, check_json, read_at_most

GZIP_MAGIC = b"\x1f\x8b"
STRAY_CHARACTERS = 8


class BadReply(Exception):
    """A reply that cannot be used. The message completes the sentence "The reply ..."."""


class Garbled(BadReply):
    """A reply that was damaged or replaced on its way, and is worth asking for again."""


# What indexing raises when a reply is not laid out as expected.
SHAPE_ERRORS = (BadReply, LookupError, TypeError, ValueError, AttributeError, OverflowError)


def as_list(records: Any) -> list[Any]:
    if not isinstance(records, list):
        raise BadReply("has an unexpected shape: its records are not a list")
    return records


def within_limit(size: int, limit_mb: float) -> None:
    """Raise `BadReply` if `size` bytes are too many."""
    if size > limit_mb * 1e6:
        raise BadReply(f"is larger than the limit of {limit_mb:g} MB")


def unpacked(body: bytes, limit_mb: float) -> bytes:
    """`body` without its gzip wrapping, if any. No more than the limit is ever unpacked."""
    if body.startswith(GZIP_MAGIC):
        try:
            body = read_at_most(gzip.GzipFile(fileobj=io.BytesIO(body)), int(limit_mb * 1e6) + 1)
        except (OSError, EOFError, zlib.error):
            raise Garbled("is cut short or damaged") from None
    within_limit(len(body), limit_mb)
    return body


def from_json(body: bytes, file_size: int = 0, lenient: bool = False) -> Any:
    """`lenient` allows control characters in text, and a few stray characters at the end."""
    check_json(body, file_size)
    try:
        if not lenient:
            return json.loads(body)
        text = body.decode("utf-8-sig", errors="replace").strip()
        value, end = json.JSONDecoder(strict=False).raw_decode(text)
        if len(text) - end > STRAY_CHARACTERS:
            raise json.JSONDecodeError("Extra data", text, end)
        return value
    except (ValueError, RecursionError) as error:
        raise Garbled(f"is not JSON, or is cut short ({error})") from None


def from_csv(body: bytes, delimiter: str = ",") -> pd.DataFrame:
    """A table of text. A stray byte in a site's name does not cost the whole reply."""
    check_cells(sum(map(body.count, (delimiter.encode(), b"\n", b"\r"))))
    text = io.StringIO(body.decode("utf-8-sig", errors="replace"), newline="")
    try:
        header, *rows = filter(None, csv.reader(text, delimiter=delimiter, strict=True))
    except (csv.Error, ValueError):
        raise Garbled("is not CSV, or is cut short") from None
    if len(header) < 2 or (rows and len(rows[-1]) != len(header)):
        raise Garbled("is not CSV, or is cut short")
    return pd.DataFrame([row for row in rows if len(row) == len(header)], columns=header)


@contextmanager
def expecting_shape(failure: Callable[[str], Exception]) -> Iterator[None]:
    """Lets parsers index a reply as if it had its usual shape, and raises `failure` if not."""
    try:
        yield
        return
    except BadReply as error:
        problem = str(error)
    except OverLimit as error:
        problem = str(error).removeprefix("it ").partition(". ")[0]
    except KeyError as error:
        problem = f"has an unexpected shape: it lacks {error}"
    except SHAPE_ERRORS:
        problem = "has an unexpected shape"
    raise failure(f"The reply {problem}.") from None

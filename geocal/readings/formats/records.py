"""JSON records: a list, one on each line, or the only list in an object."""

import json
import re
from collections.abc import Iterator
from typing import Any

import pandas as pd

from geocal.errors import InputError
from geocal.readings.headers import usual_names
from geocal.readings.limits import check_json, check_records

LONGEST_KEY = 200
_ONE_ON_EACH_LINE = re.compile(rb"(?:\xef\xbb\xbf)?\s*\{.*\}[ \r]*\n\s*\{")


def load_json(content: bytes, file_size: int) -> Any:
    """The value of a JSON file, or a list of those on its lines."""
    check_json(content, file_size)
    try:
        if _ONE_ON_EACH_LINE.match(content):
            return list(map(json.loads, re.findall(rb"\S[^\r\n]*", content)))
        return json.loads(content.strip(b" \r\n") or "[]")
    except (ValueError, RecursionError) as error:
        raise InputError(f"this is not valid JSON ({error}).") from None


def record_table(top: Any) -> pd.DataFrame:
    """A row for each record of a JSON value, numbered from 1."""
    if isinstance(top, dict):
        lists = list(filter(_is_records, top.values()))
        if not lists and len(usual_names(list(top))) > 1:
            top = [top]
        elif lists and sum(map(bool, lists)) < 2:
            top = max(lists, key=len)
    if not _is_records(top):
        raise InputError('the JSON must hold one list of records, as in [{"id": "a", ...}, ...].')
    records = [dict(_fields(record)) for record in top]
    check_records(records)
    return pd.DataFrame(records, index=range(1, len(records) + 1))


def _is_records(part: object) -> bool:
    return isinstance(part, list) and all(isinstance(record, dict) for record in part)


def _fields(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Nested fields under names such as `location.latitude`."""
    for key, value in record.items():
        if isinstance(value, dict) and len(prefix + key) < LONGEST_KEY:
            yield from _fields(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value

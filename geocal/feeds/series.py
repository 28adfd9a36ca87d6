"""Fetches that take many requests: page by page, and span by span."""

from collections.abc import Callable, Iterator

import pandas as pd

from geocal.feeds.replies import BadReply, as_list

MOST_PAGES = 100
# A page's records, and whether more follow.
Page = tuple[list, bool]


def all_pages(page: Callable[[int], Page]) -> list:
    """The records of every page. `page` takes a number, from 1."""
    records: list = []
    previous = None
    for number in range(1, MOST_PAGES + 1):
        found, more = page(number)
        if as_list(found) == previous:
            raise BadReply("repeats the page before it")
        records += found
        if not (more and found):
            return records
        previous = found
    raise BadReply(f"goes on for more than {MOST_PAGES} pages")


def spans(
    start: pd.Timestamp, end: pd.Timestamp, length: pd.Timedelta
) -> Iterator[tuple[pd.Timestamp, pd.Timestamp]]:
    """`start` to `end` in pieces no longer than `length`."""
    while start < end:
        yield start, min(start + length, end)
        start += length

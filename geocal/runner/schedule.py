"""Which hours a run is about."""

from collections.abc import Iterable
from itertools import pairwise

import pandas as pd

from geocal.errors import InputError
from geocal.times import HOUR, hour_starts, iso, within

# Readings further apart than this are separate campaigns, with no gaps between them.
LONGEST_GAP = pd.Timedelta(days=31)
LONGEST_SPAN_YEARS = 30


def check_span(start: pd.Timestamp | None, end: pd.Timestamp | None, timezone: str | None) -> None:
    """Refuse a `start` and `end` that name no hours, or impossibly many."""
    for time in filter(None, (start, end)):
        if not 1900 < time.year < 2200:
            raise InputError(f"{iso(time)} is not between 1900 and 2200. Check its year.")
        # With no zone given, the stations' own stamps may put hours at a quarter or half past.
        nearest = hour_starts(pd.Series([time]), timezone)[0] if timezone else time.floor("15min")
        if nearest != time:
            raise InputError(f"{iso(time)} is not the start of an hour. Give one with no minutes.")
    if start and end and start >= end:
        raise InputError(f"`end` {iso(end)} must be after `start` {iso(start)}: it is left out.")
    if start and end and end.year - start.year > LONGEST_SPAN_YEARS:
        raise InputError(
            f"`start` and `end` span {end.year - start.year} years; "
            f"the limit is {LONGEST_SPAN_YEARS}. Check the years."
        )


def hours_between(start: pd.Timestamp, end: pd.Timestamp, timezone: str | None) -> pd.DatetimeIndex:
    """The hours of a region's clock that start from `start` up to `end`."""
    quarters = pd.Series(pd.date_range(start.ceil("15min"), end, freq="15min"))
    return pd.DatetimeIndex(
        quarters[(hour_starts(quarters, timezone) == quarters) & (quarters < end)]
    )


def with_gaps(
    hours: Iterable[pd.Timestamp],
    start: pd.Timestamp | None,
    end: pd.Timestamp | None,
    timezone: str | None,
) -> list[pd.Timestamp]:
    """`hours` from `start` up to `end`, in order, with the empty hours among and around them."""
    found = {hour for hour in hours if within(hour, start, end)}
    posts = [*([start - HOUR] if start else []), *sorted(found), *([end] if end else [])]
    for before, after in pairwise(posts):
        if HOUR < after - before <= LONGEST_GAP:
            found.update(hours_between(before + HOUR, after, timezone))
    return sorted(found)

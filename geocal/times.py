"""Hours: how they are given, named and written. Inside geocal an hour is its start, in UTC."""

from collections.abc import Iterable
from datetime import date, datetime
from itertools import pairwise

import pandas as pd

from geocal.errors import InputError

HOUR = pd.Timedelta(hours=1)
DAY = 24 * HOUR
STAMP_FORMAT = "%Y%m%dT%H%MZ"
STAMP_PATTERN = f"{'[0-9]' * 8}T{'[0-9]' * 4}Z"
# How far an instrument's clock may run ahead of the true time.
CLOCK_TOLERANCE = pd.Timedelta(minutes=15)
# Readings further apart than this are separate campaigns, with no gaps between them.
LONGEST_GAP = pd.Timedelta(days=31)
LONGEST_SPAN_YEARS = 30


def stamp(hour: pd.Timestamp) -> str:
    """The name of an hour in folders and files.

    >>> stamp(parse_time("2020-05-24T08:00+08:00"))
    '20200524T0000Z'
    """
    return hour.strftime(STAMP_FORMAT)


def day_of(stamped: str) -> str:
    """The name of the day in which a `stamp` falls.

    >>> day_of("20200524T0000Z")
    '2020-05-24'
    """
    return date.fromisoformat(stamped[:8]).isoformat()


def latest_credible(now: pd.Timestamp | None = None) -> pd.Timestamp:
    """Any later time is in the future, and comes from a wrong clock or a typing error."""
    return (now or pd.Timestamp.now("UTC")) + CLOCK_TOLERANCE


def iso(time: pd.Timestamp) -> str:
    """A UTC time as ISO 8601, to the second."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ")


def parse_time(time: str | datetime, timezone: str | None = None) -> pd.Timestamp:
    """An ISO 8601 time in UTC. One with no offset is read in `timezone`."""
    try:
        parsed = pd.Timestamp(datetime.fromisoformat(time) if isinstance(time, str) else time)
    except ValueError:
        raise InputError(f"{time!r} is not an ISO 8601 time, such as 2020-05-24T08:00Z.") from None
    if parsed.tzinfo is not None:
        return parsed.tz_convert("UTC")
    if timezone is None:
        raise InputError(f"The time {time} has no zone. Add Z or an offset, or give `timezone`.")
    local = parsed.tz_localize(timezone, ambiguous="NaT", nonexistent="NaT")
    if pd.isna(local):
        raise InputError(f"Clocks in {timezone} skip or repeat {time}. Add its offset.")
    return local.tz_convert("UTC")


def hour_starts(times: pd.Series, timezone: str | None = None) -> pd.Series:
    """The start, in UTC, of the hour on the region's clock that each time falls in.

    India's hours start at half past the hour in UTC. Subtracting the minutes, where flooring
    local times would not, keeps the repeated hour of daylight saving apart from its twin.
    """
    clock = times.dt.tz_convert(timezone or "UTC").dt.tz_localize(None)
    return times - (clock - clock.dt.floor("h"))


def within(hour: pd.Timestamp, start: pd.Timestamp | None, end: pd.Timestamp | None) -> bool:
    """Whether `start` <= `hour` < `end`. None leaves that side open."""
    return (start is None or hour >= start) and (end is None or hour < end)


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

"""Hours: how they are given, named and written. Inside geocal an hour is its start, in UTC."""

from datetime import datetime

import pandas as pd

from geocal.errors import InputError

HOUR = pd.Timedelta(hours=1)
STAMP_FORMAT = "%Y%m%dT%H%MZ"
STAMP_PATTERN = f"{'[0-9]' * 8}T{'[0-9]' * 4}Z"
# How far an instrument's clock may run ahead of the true time.
CLOCK_TOLERANCE = pd.Timedelta(minutes=15)


def stamp(hour: pd.Timestamp) -> str:
    """The name of an hour in folders and files.

    >>> stamp(parse_time("2020-05-24T08:00+08:00"))
    '20200524T0000Z'
    """
    # Several times faster than strftime, and a run asks for thousands.
    return f"{hour.year:04}{hour.month:02}{hour.day:02}T{hour.hour:02}{hour.minute:02}Z"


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

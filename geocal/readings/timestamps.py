"""Times as they are written become what the clock showed, and its offset where one is given."""

import re
from contextlib import suppress
from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser

from geocal.errors import InputError
from geocal.readings.cells import as_text, by_distinct
from geocal.readings.lexicon import offset_in

EXCEL_DAYS_TO_1970 = 25_569
SECONDS_IN_A_DAY = 86_400
# Anything else is a clock that was never set, or not a time.
CREDIBLE = (pd.Timestamp("1971"), pd.Timestamp("2201"))

_CLOCK = (
    r"(?P<hour>\d\d?)(?:[:.h](?P<minute>\d\d)(?:[:.](?P<second>\d\d(?:[.,]\d+)?))?)?"
    r"\s*(?P<half>[ap]\.?m\.?)?"
)
_ZONE = r"(?P<zone>z|utc|gmt)?\s*(?:(?P<sign>[+-]) ?(?P<zone_hour>\d\d?):?(?P<zone_minute>\d\d)?)?"
_DATE = (
    r"(?:[a-z]+,?\s+)??(?P<date>\d{8}|\d{1,4}[-/. ]+\d\d?[-/. ]+\d{1,4}"
    r"|\d{1,4}[-/. ]*[a-z]{3,9}[-/., ]*\d{1,4}|[a-z]{3,9}\.? \d\d?(?:st|nd|rd|th)?,? \d{4})\.?"
)
_STAMP = rf"^{_DATE}(?:(?:t|[\s_,]+(?:at )?){_CLOCK}\s*{_ZONE})?$"
# Rewritten before parsing: 2020年5月24日, and the compact 20200524T0800, 2020052408 and 24052020.
_RESPELLINGS = {
    "[年月]": "-",
    "[日\u00a0\u202f]": " ",
    r"^((?:199|20\d)\d[01]\d[0-3]\d)[t ]?(\d\d)(\d\d)(\d\d)(z|[+-].*)?$": r"\1 \2:\3:\4\5",
    r"^((?:199|20\d)\d[01]\d[0-3]\d)[t ]?(\d\d)(\d\d)(z|[+-].*)?$": r"\1 \2:\3\4",
    r"^((?:199|20\d)\d[01]\d[0-3]\d)(\d\d)$": r"\1 \2",
    r"^([0-3]?\d)([0-3]\d)((?:199|20\d)\d)($|[t ])": r"\1/\2/\3\4",
}
_ISO_ZONE = re.compile(r"(:\d\d[.\d]*)(Z|[+-][\d:]+)$")
_YEAR_LAST = re.compile(r"(\d\d?)[-/. ]+(\d\d?)[-/. ]+(\d{4}|\d\d)")
CLOCK_ALONE = re.compile(rf"(?i){_CLOCK}\s*{_ZONE}|0?[.,]\d+|\d{{3,4}}")


class UnknownDateOrder(InputError):
    """No date in a column shows the order of day, month and year."""


def clock_times(table: pd.DataFrame, columns: list[str], date_order: str | None) -> pd.DataFrame:
    """For each row `clock`, NaT if it cannot be read, and `offset` from UTC, NaT if unknown."""
    cells = table[columns[0]]
    if cells.dtype.kind == "M":
        times = _typed_times(cells)
    else:
        times = by_distinct(cells, lambda written: _moments(written, date_order))
    if columns[1:]:
        days = times["clock"].dt.normalize()
        times = by_distinct(table[columns[1]], _times_of_day)
        times["clock"] += days
    for offset in map(offset_in, columns):
        if offset is not None:
            times["offset"] = times["offset"].fillna(offset)
    return times.assign(clock=times["clock"].where(times["clock"].between(*CREDIBLE)))


def shown_date_order(cells: pd.Series, is_year_last: bool = False) -> str | None:
    """The order of day and month that these dates show, if any does."""
    dates = _parts(as_text(cells).drop_duplicates(), _STAMP)["date"].drop_duplicates()
    numbers = dates.str.extract(f"^{_YEAR_LAST.pattern}$").astype(float).set_axis(dates)
    first, second, year = numbers[0], numbers[1], numbers[2]
    # In 24-03-13, 24-03-14 the last number changes most, so it is hardly the year.
    if year[year < 100].nunique() > max(first.nunique(), second.nunique()) and not is_year_last:
        raise _year_in_doubt(year.idxmin())
    day_first, month_first = (first > 12) & (second <= 12), (second > 12) & (first <= 12)
    if day_first.any() and month_first.any():
        raise InputError(
            f"{day_first.idxmax()!r} has the day first, but {month_first.idxmax()!r} the month. "
            "Write all dates one way, best as 2024-01-31."
        )
    return "dmy" if day_first.any() else "mdy" if month_first.any() else None


def _year_in_doubt(date: str) -> UnknownDateOrder:
    return UnknownDateOrder(
        f"dates such as {date!r} may have the year first or last. "
        'Give `date_order="ymd"`, dmy or mdy.'
    )


def _moments(written: pd.Series, date_order: str | None) -> pd.DataFrame:
    """Any written times. ISO ones take a far quicker way, if all have a zone or all lack one."""
    with suppress(pa.ArrowInvalid):
        if not _ISO_ZONE.search(str(written.max())):
            return _typed_times(_cast(written, None))
        times = _typed_times(_cast(written, "UTC"))
        if not written.str.endswith("Z").all():
            clock = _cast(written.str.replace(_ISO_ZONE.pattern, r"\1", regex=True), None)
            times = times.assign(clock=clock, offset=clock - times["clock"])
        return times
    return _written_times(written, date_order)


def _cast(written: pd.Series, zone: str | None) -> pd.Series:
    return pa.array(written.replace("", None)).cast(pa.timestamp("us", zone)).to_pandas()


def _typed_times(cells: pd.Series) -> pd.DataFrame:
    zoned = cells.dt.tz is not None
    clock = (cells.dt.tz_convert(None) if zoned else cells).astype("datetime64[us]")
    return pd.DataFrame({"clock": clock, "offset": np.timedelta64(0 if zoned else "NaT", "us")})


def _written_times(written: pd.Series, date_order: str | None) -> pd.DataFrame:
    if date_order:  # nothing else shows the order of 200524
        written = written.str.replace(r"^(\d\d)(\d\d)(\d\d)($| )", r"\1/\2/\3\4", regex=True)
    elif (short := written.str.fullmatch(r"\d{6}( .*)?")).mean() > 0.5:
        raise _year_in_doubt(written[short].iloc[0])
    parts = _parts(written, _STAMP)
    days = {date: _day(date, date_order) for date in parts["date"].dropna().unique()}
    times = _clock_and_offset(parts)
    times["clock"] += parts["date"].map(days).astype("datetime64[us]")

    count = pd.to_numeric(written.str.replace(",", "."), errors="coerce")
    # Excel's fractions of a day fall just short of the second that was typed.
    excel = (count.where(count.between(20_000, 80_000)) - EXCEL_DAYS_TO_1970) * SECONDS_IN_A_DAY
    # Unix times of this era differ by powers of 1,000 between seconds and nanoseconds.
    unix = count.where(count.between(1e8, 1e19) & parts["date"].isna())
    seconds = (unix / 1000.0 ** ((np.log10(unix) - 8) // 3)).fillna(excel.round())
    counted = pd.to_datetime((seconds.where(seconds < 7e9) * 1000).round(), unit="ms")
    times["clock"] = times["clock"].fillna(counted.dt.as_unit("us"))
    return times.assign(offset=times["offset"].mask(unix.notna(), pd.Timedelta(0)))


def _times_of_day(written: pd.Series) -> pd.DataFrame:
    """Times such as 8, 0800, 18.00.00 or 6 PM, or Excel's fractions of a day."""
    text = written.str.replace(r"^(\d\d?)(\d\d)$", r"\1:\2", regex=True)
    text = text.str.replace(r"^(?:1899-12-3.|1900-01-01)[ T]", "", regex=True)
    times = _clock_and_offset(_parts(text, rf"^{_CLOCK}\s*{_ZONE}$"))
    fraction = pd.to_numeric(written.str.replace(",", "."), errors="coerce")
    if fraction.max() <= 1 and (fraction % 1 > 0).any() and times["clock"].isna().any():
        times["clock"] = _span((fraction * SECONDS_IN_A_DAY).round())
    return times


def _parts(written: pd.Series, pattern: str) -> pd.DataFrame:
    text = written.str.lower()
    for spelling, usual in _RESPELLINGS.items():
        text = text.str.replace(spelling, usual, regex=True)
    found = pc.extract_regex(pa.array(text.str.strip()), pattern)
    return pa.Table.from_struct_array(found).to_pandas()


def _clock_and_offset(parts: pd.DataFrame) -> pd.DataFrame:
    numbers = parts[["hour", "minute", "second", "zone_hour", "zone_minute"]].items()
    hour, minute, second, zone_hour, zone_minute = (
        cells.str.replace(",", ".").replace("", "0").astype(float) for _, cells in numbers
    )
    is_of_half = (parts["half"] != "") & (hour <= 12)
    hour = hour.mask(is_of_half, hour % 12 + 12 * parts["half"].str.startswith("p"))
    seconds = hour * 3600 + minute * 60 + second
    seconds = seconds.where((seconds <= SECONDS_IN_A_DAY) & (minute < 60) & (second < 61))
    ahead = zone_hour * 3600 + zone_minute * 60
    # In 11:00-12:00, 12:00-13:00 the second time ends a period. It is no offset.
    ends_period = (parts["sign"] == "-") & ((ahead - seconds) % SECONDS_IN_A_DAY).between(1, 3600)
    is_period = seconds.nunique() > 1 and ends_period[seconds.notna()].all()
    seconds = seconds.where((ahead <= 14 * 3600) | is_period)
    ahead = ahead.mask(parts["sign"] == "-", -ahead)
    ahead = ahead.where((parts["zone"] + parts["sign"] != "") & (not is_period))
    return pd.DataFrame({"clock": _span(seconds), "offset": _span(ahead)})


def _span(seconds: pd.Series) -> pd.Series:
    return pd.to_timedelta(seconds, unit="s").dt.as_unit("us")


def _day(date: str, order: str | None) -> datetime | None:
    numbers = _YEAR_LAST.fullmatch(date)
    # Nobody writes the month first with dots.
    if numbers and order is None and "." not in date and int(numbers[1]) != int(numbers[2]):
        raise UnknownDateOrder(
            f"the date {date!r} may have the day or the month first, and no other date shows "
            'which. Give `date_order="dmy"` or `date_order="mdy"`.'
        )
    with suppress(ValueError, OverflowError):
        if numbers and (order != "ymd" or len(numbers[3]) == 4):
            first, second, year = map(int, numbers.groups())
            day, month = (second, first) if order == "mdy" else (first, second)
            return datetime(year + 2000 * (year < 100), month, day)
        return parser.parse(date, ignoretz=True, yearfirst=order == "ymd")
    return None

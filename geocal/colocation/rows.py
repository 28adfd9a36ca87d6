"""The one form that readings take here: columns of floats, indexed by `device` and `time`.

Times are on one clock and have no zone. A device that has no id is called "".
"""

from collections.abc import Sequence

import pandas as pd

from geocal.errors import InputError
from geocal.readings.hourly import SENTINELS

LEVELS = ["device", "time"]
# Names for those two as columns, which no user's header has.
DEVICE = "\0device"
TIME = "\0time"
NO_TIME = pd.Timedelta(0)
# Larger numbers are fill values, such as NetCDF's 9.97e36.
LARGEST = 1e15
# If a greater share of one device's rows repeat a time, it must really be several devices.
MOST_REPEATS = 0.2
# A value is suspect once it has stood this long, and for this many readings.
STUCK_TIME = pd.Timedelta(hours=6)
STUCK_READINGS = 6


def indexed(
    table: pd.DataFrame, names: Sequence[str], time: str = TIME, id: str | None = DEVICE
) -> pd.DataFrame:
    """The columns `names` of a plain table, in its order. Times with a zone become UTC."""
    require_columns(table, [time, *names, *([id] if id else [])])
    if table[time].dtype.kind != "M":
        raise InputError(
            f"The column {time!r} holds {table[time].dtype}, not times. "
            "Convert it with pandas.to_datetime, or use read_campaign."
        )
    try:
        numbers = table[names].astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"Inputs and the reference must be numbers: {error}.") from None
    devices = table[id].astype(str).fillna("") if id else [""] * len(table)
    times = pd.to_datetime(table[time], utc=True).dt.tz_convert(None).dt.as_unit("us")
    index = pd.MultiIndex.from_arrays([devices, times], names=LEVELS)
    return numbers.where(abs(numbers) < LARGEST).set_axis(index)


def require_columns(table: pd.DataFrame, names: Sequence[str]) -> None:
    if absent := [name for name in names if name not in table]:
        raise InputError(
            f"There is no column {', '.join(map(repr, absent))}. "
            f"The columns are {', '.join(map(str, table.columns))}."
        )


def times_of(rows: pd.DataFrame) -> pd.DatetimeIndex:
    return rows.index.get_level_values("time")


def devices_of(rows: pd.DataFrame) -> pd.Index:
    return rows.index.get_level_values("device")


def in_time_order(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows that have a time, from the earliest. Those at one time keep their order."""
    dated = rows[times_of(rows).notna()]
    return dated.iloc[times_of(dated).argsort(kind="stable")]


def shifted(rows: pd.DataFrame, by: pd.Timedelta) -> pd.DataFrame:
    """The rows on a clock that is so far ahead."""
    return rows.set_axis(rows.index.set_levels(rows.index.levels[1] + by, level="time"))


def distinct(rows: pd.DataFrame) -> pd.DataFrame:
    """`in_time_order`, without the copies of any row."""
    return in_time_order(rows[~pd.util.hash_pandas_object(rows).duplicated()])


def mixes_devices(rows: pd.DataFrame) -> bool:
    """Whether so many times have different readings that one id must stand for several devices."""
    repeats = distinct(rows).index.duplicated()
    return repeats.sum() > MOST_REPEATS * len(repeats)


def usual_step(rows: pd.DataFrame) -> pd.Timedelta:
    """The median time from one reading of a device to its next; 0 if there is no next."""
    times = rows.index.unique().to_frame(index=False).sort_values("time")
    gaps = times.groupby("device")["time"].diff().dropna()
    return gaps.quantile(0.5, interpolation="lower") if len(gaps) else NO_TIME


def placeholders(values: pd.Series, usual: tuple[float, float] | None = None) -> pd.Series:
    """Which values are a well-known placeholder that stands far from every true reading.

    A raw signal can truly be -200 or 999, but then it takes the values beside those too.
    `usual` is the range of true readings, where it is known from elsewhere.
    """
    suspect = values.isin(SENTINELS)
    low, high = usual or values[~suspect].agg(["min", "max"])
    margin = 0.1 * (high - low)
    return suspect & ~values.between(low - margin, high + margin)


def runs(values: pd.Series) -> pd.DataFrame:
    """For each row, the run of equal values that it is in, among its device's rows by time.

    Gaps neither end a run nor count towards it.

    Returns
    -------
    DataFrame
        By position: the `value`, its `change` since the last one, the `run`'s number, its
        `readings` and how long it `lasts`. All are missing if the row lacks a time or a value.
    """
    rows = values.reset_index(name="value").dropna().sort_values(LEVELS, kind="stable")
    by_device = rows.groupby("device")
    rows["change"] = by_device["value"].diff()
    rows["run"] = (rows["change"] != 0).cumsum()
    gaps = by_device["time"].diff()
    step = gaps.where(gaps > NO_TIME).groupby(rows["device"]).transform("median")
    rows["readings"] = (gaps != NO_TIME).groupby(rows["run"]).transform("sum")
    rows["lasts"] = rows["readings"] * step
    return rows.reindex(range(len(values)))

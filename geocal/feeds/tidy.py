"""A service's records become tidy readings."""

import logging
from typing import Any

import numpy as np
import pandas as pd

from geocal.errors import InputError
from geocal.feeds.feed import Batch, Feed
from geocal.feeds.replies import BadReply, as_list
from geocal.flags import Flag
from geocal.pollutants import Pollutant
from geocal.readings import to_micrograms
from geocal.readings.cells import MISSING_MARKERS, as_text
from geocal.readings.hourly import SENTINELS
from geocal.readings.limits import check_records
from geocal.times import CLOCK_TOLERANCE, HOUR

log = logging.getLogger(__name__)


# A snapshot holds no more than this much of any one device's readings.
MOMENT = pd.Timedelta(minutes=10)


class Records:
    """A reply's rows, from JSON objects or a table. Names match in any case.

    Examples
    --------
    >>> Records([{"Code": "A1"}, {"Code": "A2"}]).need("code").tolist()
    ['A1', 'A2']
    """

    def __init__(self, rows: list[dict[str, Any]] | pd.DataFrame) -> None:
        if not isinstance(rows, pd.DataFrame):
            records = [row or {} for row in as_list(rows)]
            check_records(records)
            rows = pd.DataFrame(records, dtype=object)
        self._table = rows.reset_index(drop=True)
        self._names = {str(name).strip().lower(): name for name in rows.columns}

    def __contains__(self, name: str) -> bool:
        return name in self._names

    def get(self, *names: str) -> pd.Series:
        """The first of these columns that there is, or else an empty one."""
        for name in names:
            if name in self:
                return self._table[self._names[name]]
        return pd.Series(None, index=self._table.index, dtype=object)

    def where(self, wanted: pd.Series) -> "Records":
        return Records(self._table[wanted])

    def need(self, *names: str) -> pd.Series:
        """The first of these columns that there is. Only an empty list may lack them all."""
        if self._table.shape != (0, 0) and not any(name in self for name in names):
            raise BadReply(f"has an unexpected shape: it lacks {names[0]!r}")
        return self.get(*names)


def numbers(cells: pd.Series) -> pd.Series:
    """Cells as floats, with NaN for whatever is not a finite number."""
    found = pd.to_numeric(cells, errors="coerce").astype(float)
    return found.where(np.isfinite(found))


def words(cells: pd.Series) -> pd.Series:
    """Cells as trimmed text, with NaN for blanks. The id 7.0 is 7."""
    text = as_text(cells.infer_objects())
    return text.mask(text.str.lower().isin(MISSING_MARKERS))


def times(cells: pd.Series, zone: str = "UTC", form: str = "ISO8601") -> pd.Series:
    """Written times in UTC, with NaT for any that cannot be read.

    Parameters
    ----------
    zone : str
        That of the times which state no offset. It must have no daylight saving.
    form : str
        Their format, as `pandas.to_datetime` takes it.

    Examples
    --------
    >>> times(pd.Series(["2025/06/01 18:00"]), "Etc/GMT-8")[0].isoformat()
    '2025-06-01T10:00:00+00:00'
    """
    text = words(cells)
    found = pd.to_datetime(text, format=form, errors="coerce", utc=True)
    if zone != "UTC":
        local = found.dt.tz_localize(None).dt.tz_localize(zone).dt.tz_convert("UTC")
        found = found.where(text.str.contains(r"(?:Z|[+-]\d\d:?\d\d)$", na=False), local)
    return _understood(found, cells)


def unix_times(cells: pd.Series) -> pd.Series:
    """Seconds since 1970 in UTC, with NaT for any that cannot be read."""
    seconds = numbers(cells)
    seconds = seconds.where(seconds.between(0, 2**32))
    return _understood(pd.to_datetime(seconds, unit="s", utc=True), cells)


def _understood(found: pd.Series, cells: pd.Series) -> pd.Series:
    if len(found) and found.isna().all():
        raise BadReply(f"has times in a form that the service does not use: {cells.iloc[0]!r:.40}")
    return found.dt.as_unit("us")


def micrograms_per(units: pd.Series, pollutant: Pollutant) -> pd.Series:
    """µg/m³ in one of each of the `units`. Only gases come in ppb or ppm."""
    factors = {}
    for unit in units.unique():
        try:
            factors[unit] = to_micrograms(unit, pollutant)
        except InputError:
            raise BadReply(f"gives {pollutant.name} in an unknown unit, {unit!r:.20}") from None
    return units.map(factors)


def tidy(
    *,
    id: pd.Series | str,
    time: pd.Series,
    lon: Any,
    lat: Any,
    value: pd.Series,
    scale: float | pd.Series = 1.0,
    invalid: pd.Series | bool = False,
    **columns: Any,
) -> pd.DataFrame:
    """Tidy readings from a reply's cells.

    Parameters
    ----------
    id : Series or str
        The instruments' ids.
    time : Series
        In UTC. Rows with no time or no id cannot be placed, and are dropped.
    lon, lat : Series, float or None
        Positions. [degrees]
    value : Series
        The cells as the service gives them. One that is no reading gets a flag.
    scale : float or Series
        µg/m³ in one unit of `value`.
    invalid : bool or Series
        Where the provider says that the value is wrong.
    **columns
        Optional columns of tidy readings, passed on as they are.

    Returns
    -------
    DataFrame
        `id`, `time`, `lon`, `lat`, `value` in µg/m³, the `columns` and `flag`.

    Examples
    --------
    >>> hours = times(pd.Series(["2025-06-01T09:00Z", "2025-06-01T10:00Z"]))
    >>> tidy(id="A1", time=hours, lon=5, lat=52, value=pd.Series(["12", ""]))["flag"].tolist()
    ['ok', 'missing']
    """
    number = numbers(value)
    # Placeholders are found before scaling, which would disguise them.
    faults = {
        Flag.MISSING.value: words(value).isna(),
        Flag.INVALID.value: number.isna() | invalid,
        Flag.SENTINEL.value: number.isin(SENTINELS),
    }
    table = pd.DataFrame(
        {
            "id": id,
            "time": time,
            "lon": lon,
            "lat": lat,
            "value": number * np.asarray(scale, float),
            **columns,
        }
    )
    table = table.assign(
        id=words(table["id"]),
        lon=numbers(table["lon"]),
        lat=numbers(table["lat"]),
        flag=np.select(list(faults.values()), list(faults), Flag.OK.value),
    )
    usable = table["id"].notna() & table["time"].notna()
    if not usable.all():
        if not usable.any():
            raise BadReply("has no record with both an id and a time")
        log.warning("%d of %d records have no id or time.", (~usable).sum(), len(usable))
    return table[usable].reset_index(drop=True)


def snapshot(feed: Feed, readings: pd.DataFrame, made_at: pd.Timestamp | None = None) -> Batch:
    """Readings of one moment.

    A reply that does not say when is dated by its readings, unless they show it to be a history.
    """
    time = readings["time"]
    if made_at is None:
        by_device = time.groupby(readings["id"])
        if readings.empty or (by_device.max() - by_device.min() > MOMENT).mean() >= 0.25:
            return Batch(feed, readings)
        made_at = time[time <= time.quantile(0.9, interpolation="lower") + CLOCK_TOLERANCE].max()
    # A device with a wrong clock must not open an hour in the future.
    ahead = time > made_at + CLOCK_TOLERANCE
    readings = readings.assign(
        time=time.mask(ahead, made_at),
        observed_at=time,
        flag=readings["flag"].mask(ahead, Flag.INVALID.value),
    )
    return Batch(feed, readings, made_at)


def best_per_hour(readings: pd.DataFrame) -> pd.DataFrame:
    """Where a station has several instruments, the first with a good value speaks for it."""
    ordered = readings.sort_values("flag", key=lambda flag: flag != Flag.OK, kind="stable")
    return ordered.drop_duplicates(["id", "time"])


def without_placeholders(means: pd.DataFrame, now: pd.Timestamp) -> pd.DataFrame:
    """Hourly means, up to the newest hour for which some instrument has reported.

    Services list hours in advance, blank or with an impossible value, and those hours must still
    be waited for. A value that was measured and then rejected does count as a report.
    """
    rejected = (means["flag"] == Flag.INVALID) & (means["value"] > 0)
    reported = (means["flag"] == Flag.OK) | (rejected & (means["time"] + HOUR <= now))
    return means[means["time"] <= means["time"][reported].max()].reset_index(drop=True)


def during(readings: pd.DataFrame, start: pd.Timestamp, end: pd.Timestamp) -> pd.DataFrame:
    """The rows with `start` <= time < `end`."""
    return readings[readings["time"].between(start, end, inclusive="left")]

"""Readings at any rate become one row per instrument and hour.

An hour's rows depend on that hour's readings alone, and not on their order, so that it does not
matter how a long record is cut into pieces.
"""

import numpy as np
import pandas as pd

from geocal.area import is_placed, on_globe
from geocal.flags import Flag
from geocal.neighbours import nearest
from geocal.pollutants import PM25, Pollutant
from geocal.readings.vocabulary import (
    DESCRIPTIVE_COLUMNS,
    INPUT_PREFIX,
    MEASURED_COLUMNS,
    as_pollutant,
)
from geocal.times import HOUR, hour_starts

SENTINELS = (-9999, -999.9, -999, -200, -99.9, -99, 999, 999.9, 9999, 99999, 65535)
# The tops of the ranges of the SDS011.
SATURATION_LEVELS = {"pm25": 999.9, "pm10": 1999.9}
# In smoke or dust, 999 is a reading: the nearest other one of its hour is then this high too.
SMOKE_LEVEL = 250
SMOKE_RADIUS_M = 100_000
PLAUSIBLE = {"rh": (0.5, 100), "temperature": (-70, 70)}
# Coverage is judged in quarters of an hour, or in longer parts for slower sources.
MOST_PARTS = 4


def hourly_means(
    readings: pd.DataFrame, pollutant: Pollutant | str = PM25, timezone: str | None = None
) -> pd.DataFrame:
    """Average tidy readings into hours on the clock of `timezone`, sorted by time and id.

    Bad values stay out of a mean. An instrument that has only bad values in an hour keeps its
    row, with the reason in `flag`. A repeated reading counts once, and different values for
    one time are averaged.

    Parameters
    ----------
    readings
        Tidy readings, as `read_readings` gives them.
    pollutant
        What they are of, which sets the range of possible values.
    timezone
        The zone whose hours are meant. It matters only where they start off those of UTC.

    Returns
    -------
    pandas.DataFrame
        The columns of the readings, with `n_readings` in each mean, `n_left_out` of it, and
        `coverage`: the share of the hour's parts that hold a good reading. The parts are as
        many as most instruments of the source have readings in that hour, up to four, so a
        table that is already hourly is complete, whatever minute it is stamped at.

    Examples
    --------
    >>> time = pd.date_range("2024-03-13T08:00Z", periods=4, freq="15min")
    >>> readings = pd.DataFrame({"id": "a", "time": time, "lon": 8.5, "lat": 47.4})
    >>> means = hourly_means(readings.assign(value=[10, 20, -999, 30.0]))
    >>> means[["value", "n_readings", "n_left_out", "coverage"]]
       value  n_readings  n_left_out  coverage
    0   20.0           3           1      0.75
    """
    source = list(readings.filter(items=["source"]))
    keys = ["hour", "id", *source]
    inputs = readings.filter(regex=f"^{INPUT_PREFIX}")
    measured = ["value", *readings.filter(items=MEASURED_COLUMNS), *inputs]
    described = [name for name in readings.filter(items=DESCRIPTIVE_COLUMNS) if name not in keys]
    rows = readings.assign(hour=hour_starts(readings["time"], timezone), **plausible(readings))
    order = [*keys, "time"]
    rows = rows.sort_values(order, ignore_index=True)
    if rows.duplicated(order).any():
        # Every column takes part in the order, so the result cannot depend on the rows' own.
        rows = rows.sort_values([*order, *rows.columns.difference(order)])
        alike = rows.columns.intersection([*order, *measured, "flag"])
        rows = rows.drop_duplicates(alike, ignore_index=True)
    rows = with_flags(rows, as_pollutant(pollutant))

    is_last = ~rows.duplicated(keys, keep="last").to_numpy()
    group, good = np.cumsum(is_last) - is_last, (rows["flag"] == Flag.OK).to_numpy()
    n_readings = np.bincount(group[good], minlength=is_last.sum())
    means = rows.loc[is_last, [*keys, "lon", "lat", "flag", *described, *measured]]
    means = means.reset_index(drop=True)
    coverage = n_readings.astype(float)
    if not is_last.all():
        used = good | (n_readings[group] == 0)
        grouped = rows[used].groupby(group[used])
        means[measured] = grouped[measured].mean()
        means[["flag", *described]] = grouped[["flag", *described]].last()
        fixed = is_placed(rows["lon"], rows["lat"])
        means.update(rows.loc[fixed, ["lon", "lat"]].groupby(group[fixed]).last())
        if "hidden" in rows:
            means["hidden"] = rows["hidden"].eq(True).groupby(group).any()
        peers = means.groupby(["hour", *source], dropna=False).ngroup()
        coverage = _coverage(rows, group, good, peers)
    means = means.assign(
        n_readings=n_readings, n_left_out=np.bincount(group) - n_readings, coverage=coverage
    )
    if "coverage" in rows:
        means.update(rows["coverage"].where(good).groupby(group).sum(min_count=1).clip(0, 1))
    return means.rename(columns={"hour": "time"})


def plausible(readings: pd.DataFrame) -> dict[str, pd.Series]:
    """The columns of weather that readings have, without values that no air has."""
    weather = readings.filter(items=PLAUSIBLE).items()
    return {name: cells.where(cells.between(*PLAUSIBLE[name])) for name, cells in weather}


def with_flags(rows: pd.DataFrame, pollutant: Pollutant) -> pd.DataFrame:
    """Tidy readings that also have their `hour`, with a `value` and a full `flag` for each."""
    needed = rows[["value"]] if "value" in rows else rows.filter(like=INPUT_PREFIX)
    rows = rows.assign(value=rows.get("value", np.nan), flag=rows.get("flag", Flag.OK.value))
    value = rows["value"].to_numpy(dtype=float)
    faults = {
        Flag.MISSING: needed.isna().all(axis="columns"),
        Flag.SATURATED: value == SATURATION_LEVELS.get(pollutant.name),
        Flag.SENTINEL: np.isin(value, SENTINELS),
        Flag.IMPOSSIBLE: (value < pollutant.lowest) | (value > pollutant.highest),
    }
    names = pd.array([flag.value for flag in (*faults, Flag.OK)], "str")
    found = names.take(np.select(list(faults.values()), range(len(faults)), len(faults)))
    is_unmarked = rows["flag"].isna() | (rows["flag"] == Flag.OK)
    rows["flag"] = rows["flag"].astype("str").mask(is_unmarked, found)
    is_doubted = (np.floor(value) == 999) & (found == Flag.SENTINEL) & is_unmarked
    if pollutant.per_ppb is None and is_doubted.any():
        rows.loc[_in_smoke(rows, is_doubted), "flag"] = Flag.OK.value
    return rows


def _in_smoke(rows: pd.DataFrame, is_doubted: pd.Series) -> pd.Index:
    """Those doubted rows whose nearest good reading, in the same hour, is very high."""
    placed = is_placed(rows["lon"], rows["lat"])
    doubted = rows[is_doubted & placed]
    witnesses = rows[(rows["flag"] == Flag.OK) & placed & rows["hour"].isin(doubted["hour"])]
    # One witness to a place, so that no tie depends on what else is in the table.
    witnesses = witnesses.groupby(["hour", "lon", "lat"], as_index=False)["value"].median()
    if witnesses.empty:
        return witnesses.index

    def in_space_and_time(table: pd.DataFrame) -> np.ndarray:
        hours_apart = (table["hour"] - rows["hour"].min()) / HOUR
        where = on_globe(table[["lon", "lat"]].to_numpy(dtype=float))
        return np.column_stack([where, hours_apart * 10 * SMOKE_RADIUS_M])

    distance, index = nearest(in_space_and_time(witnesses), in_space_and_time(doubted))
    smoky = (distance < SMOKE_RADIUS_M) & (witnesses["value"].to_numpy()[index] >= SMOKE_LEVEL)
    return doubted.index[smoky.ravel()]


def _coverage(
    rows: pd.DataFrame, group: np.ndarray, good: np.ndarray, peers: pd.Series
) -> np.ndarray:
    """For each `group` of rows, the share of its hour's parts that hold a `good` one."""
    usual = rows["time"].groupby(group).nunique().groupby(peers).transform("median")
    parts = np.ceil(usual).clip(1, MOST_PARTS).to_numpy(int)
    part = ((rows["time"] - rows["hour"]) / HOUR * parts[group]).to_numpy(int)
    filled = np.unique((group * MOST_PARTS + part)[good]) // MOST_PARTS
    return np.bincount(filled, minlength=len(parts)) / parts

"""Readings at any rate become one row per instrument and hour."""

import numpy as np
import pandas as pd

from geocal.flags import Flag
from geocal.pollutants import PM25, Pollutant
from geocal.readings.vocabulary import DESCRIPTIVE_COLUMNS, MEASURED_COLUMNS
from geocal.times import hour_starts

SENTINELS = (-9999, -999.9, -999, -200, -99.9, -99, 999, 9999, 99999, 65535)
# The tops of the ranges of the SDS011's PM2.5 and PM10 outputs.
SATURATION_LEVELS = (999.9, 1999.9)
PLAUSIBLE = {"rh": (0.5, 100), "temperature": (-70, 70)}
# One reading speaks for this much of its hour.
MINUTES_PER_READING = 15


def hourly_means(
    readings: pd.DataFrame, pollutant: Pollutant = PM25, timezone: str | None = None
) -> pd.DataFrame:
    """Average tidy readings into hours on the clock of `timezone`, sorted by time and id.

    Bad values stay out of a mean. An instrument that has only bad values in an hour keeps its
    row, with the reason in `flag`. `coverage` is the share of the hour's quarters that hold a
    reading; a lone reading on the hour is taken to be an hourly mean already.
    """
    rows = readings.assign(
        flag=_value_flags(readings, pollutant),
        hour=hour_starts(readings["time"], timezone),
        **{
            column: readings[column].where(readings[column].between(*limits))
            for column, limits in PLAUSIBLE.items()
            if column in readings
        },
    )
    keys = ["hour", "id", *(["source"] if "source" in rows else [])]
    # Every column takes part in the order, so the result cannot depend on the rows' own.
    rows = rows.sort_values([*keys, "time"], kind="stable", ignore_index=True)
    if rows.duplicated([*keys, "time"]).any():
        rest = [column for column in rows if column not in (*keys, "time")]
        rows = rows.drop_duplicates().sort_values([*keys, "time", *rest], ignore_index=True)

    group = rows.groupby(keys, sort=False, dropna=False).ngroup().to_numpy()
    good = (rows["flag"] == Flag.OK).to_numpy()
    used = good | (np.bincount(group, good)[group] == 0)
    rows, group, good = rows[used], group[used], good[used]
    grouped = rows.groupby(group, sort=False)

    described = [column for column in DESCRIPTIVE_COLUMNS if column in rows and column not in keys]
    means = grouped[[*keys, "lon", "lat", "flag", *described]].last()
    measured = ["value", *(column for column in MEASURED_COLUMNS if column in rows)]
    means[measured] = grouped[measured].mean()
    means["n_readings"] = np.bincount(group, good).astype(int)
    means["coverage"] = _coverage(rows, group)
    return means.rename(columns={"hour": "time"}).reset_index(drop=True)


def _value_flags(readings: pd.DataFrame, pollutant: Pollutant) -> np.ndarray:
    value = readings["value"].to_numpy(dtype=float)
    given = readings["flag"].fillna(Flag.OK.value) if "flag" in readings else Flag.OK.value
    faults = {
        Flag.MISSING: np.isnan(value),
        Flag.SENTINEL: np.isin(value, SENTINELS),
        Flag.SATURATED: np.isin(value, SATURATION_LEVELS),
        Flag.IMPOSSIBLE: (value < pollutant.lowest) | (value > pollutant.highest),
    }
    names = np.array([flag.value for flag in (*faults, Flag.OK)], dtype=object)
    found = names[np.select(list(faults.values()), range(len(faults)), len(faults))]
    return np.where(given == Flag.OK.value, found, given)


def _coverage(rows: pd.DataFrame, group: np.ndarray) -> np.ndarray:
    minute = ((rows["time"] - rows["hour"]) / pd.Timedelta(minutes=1)).to_numpy()
    slots = 60 // MINUTES_PER_READING
    filled = np.unique(group * slots + (minute // MINUTES_PER_READING).astype(int)) // slots
    coverage = np.where(np.bincount(group, minute) == 0, 1.0, np.bincount(filled) / slots)
    if "coverage" not in rows:
        return coverage
    stated = rows["coverage"].groupby(group, sort=False).sum(min_count=1).clip(0, 1).to_numpy()
    return np.where(np.isnan(stated), coverage, stated)

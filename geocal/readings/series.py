"""Rows that share an id and a time, but not a value, may be of series that must be kept apart."""

import numpy as np
import pandas as pd

from geocal.area import is_placed, on_globe
from geocal.errors import InputError
from geocal.flags import Flag

# A device that is carried about is slower than this. [m/s]
FASTEST = 60
# A fixed device's own GPS wanders less than this. [m]
WANDER_M = 300
# Up to this share of its steps may be faults of its GPS.
STRAY_MOVES = 0.05
# Conflicts in a smaller share of a network's rows are a few devices' faults.
STRAY_SHARE = 0.1
MINUTE = np.timedelta64(1, "m")


def check_repeats(readings: pd.DataFrame) -> int:
    """Refuse good readings that conflict as a rule, and otherwise count those that do."""
    if "value" not in readings or not readings.duplicated(["id", "time"]).any():
        return 0
    good = readings.loc[readings["flag"] == Flag.OK, ["id", "time", "value"]].dropna()
    rows = good.drop_duplicates()
    rows = rows[rows.duplicated(["id", "time"], keep=False)]
    times = rows["time"].drop_duplicates().sort_values()
    if len(times) < 2 and rows["id"].nunique() < 3:
        return len(rows)
    # A logger that is faster than its stamps writes its repeats one after another.
    runs = rows["time"] != rows.groupby("id")["time"].shift()
    if times.diff().min() <= MINUTE and not rows[runs].duplicated(["id", "time"]).any():
        return 0
    own = good["id"].isin(rows["id"].unique())
    if len(rows) > max(own.sum() / 2, STRAY_SHARE * len(readings)):
        id, time, _ = rows.iloc[0]
        numbers = rows.index[(rows["id"] == id) & (rows["time"] == time)]
        raise InputError(
            f"{id!r} has {len(numbers)} different values for {time:%Y-%m-%d %H:%M} UTC (rows "
            f"{numbers[0]} and {numbers[1]}), and so on for most times. If a column tells "
            'instruments apart, name it with `columns={"id": HEADER}`. If it tells quantities '
            'apart, give `columns={"parameter": HEADER}`, and choose one with `parameter`. If they '
            'are one instrument\'s readings, give `repeats="mean"`.'
        )
    return len(rows)


def is_one_device(points: pd.DataFrame, clock: pd.Series) -> bool:
    """Whether one device, fixed or carried about, could have been at these positions."""
    track = points.assign(clock=clock)[is_placed(points["lon"], points["lat"])].dropna()
    track = track.sort_values("clock", kind="stable")
    seconds = track.pop("clock").diff().dt.total_seconds().iloc[1:]
    metres = np.linalg.norm(np.diff(on_globe(track.to_numpy()), axis=0), axis=1)
    moved = metres > WANDER_M
    too_fast = moved & (metres > FASTEST * seconds)
    # Fixed instruments that take turns keep coming back to the same few positions.
    returns = track.iloc[1:][moved].duplicated()
    return max(too_fast.sum(), returns.sum()) <= STRAY_MOVES * len(metres)

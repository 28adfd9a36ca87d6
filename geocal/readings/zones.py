"""Times on a local clock become UTC, through the changes of daylight saving."""

import numpy as np
import pandas as pd

from geocal.errors import InputError
from geocal.flags import Flag
from geocal.settings import FileOptions
from geocal.times import HOUR

FOUR_MONTHS = 122 * 24 * HOUR


def to_utc(rows: pd.DataFrame, options: FileOptions) -> pd.Series:
    """The start, in UTC, of each of the `clock_times` of instruments `id`.

    A time in the hour that the clock repeats is NaT where its instrument's rows do not show
    which of the two it was.
    """
    times = (rows["clock"] - rows["offset"]).dt.tz_localize("UTC")
    check_zone(rows, options.timezone)
    is_local = times.isna() & rows["clock"].notna()
    if options.timezone and is_local.any():
        times.loc[is_local] = _localised(rows[is_local], options.timezone).array
    return period_starts(times, rows["id"]) if options.stamp == "end" else times


def check_zone(times: pd.DataFrame, timezone: str | None) -> None:
    """Refuse `clock_times` with no offset, unless there is a `timezone` for them."""
    local = times["clock"][times["offset"].isna()].dropna()
    if timezone is None and not local.empty:
        raise InputError(
            f"the time {local.iloc[0]} in row {local.index[0]} has no zone. "
            "Give `timezone`, such as UTC or Asia/Taipei."
        )


def offsets(clock: pd.Series, zone: str) -> pd.Series:
    """How far ahead of UTC a zone is at these times of its clock."""
    zoned = clock.dt.tz_localize(zone, np.zeros(len(clock), dtype=bool), "shift_forward")
    return zoned.dt.tz_localize(None) - zoned.dt.tz_convert(None)


def standard_offsets(clock: pd.Series, zone: str) -> pd.Series:
    """`offsets` without daylight saving: a rise that lasts under eight months is left out.

    The lowest of three offsets that span eight months is a standard one. They are taken before
    each time and after it, since a zone may change its standard time too.
    """
    around = pd.DataFrame({n: offsets(clock + n * FOUR_MONTHS, zone) for n in range(-2, 3)})
    return np.maximum(around.loc[:, :0].min(axis="columns"), around.loc[:, 0:].min(axis="columns"))


def period_starts(ends: pd.Series, ids: pd.Series) -> pd.Series:
    """Move stamps back by their instrument's usual step, which is an hour at most."""
    rows = pd.DataFrame({"id": ids.array, "end": ends.array}).drop_duplicates().sort_values("end")
    steps = rows.groupby("id")["end"].diff().clip(upper=HOUR)
    # A gap can only lengthen a step, so a low quantile is the instrument's own.
    usual = steps.groupby(rows["id"]).quantile(0.25, interpolation="lower")
    default = usual.median() if usual.notna().any() else HOUR
    return ends - usual.fillna(default).reindex(ids).array.as_unit("us")


def ends_in_repeated_hour(rows: pd.DataFrame, timezone: str | None) -> bool:
    """Whether later rows may be needed to tell the two sides of a clock change apart."""
    last = rows["clock"][rows["offset"].isna()].dropna().tail(1)
    return bool(last.dt.tz_localize(timezone, "NaT", "shift_forward").isna().any())


def _localised(rows: pd.DataFrame, zone: str) -> pd.Series:
    clock = rows["clock"]
    earlier, later = (
        clock.dt.tz_localize(zone, np.full(len(clock), first), "NaT").dt.tz_convert("UTC")
        for first in (True, False)
    )
    # A table with a cell for every hour of the day has a blank for the one that never was.
    skipped = earlier.isna() & (rows.get("flag", "") != Flag.MISSING.value)
    if skipped.any():
        raise _clock_change(clock[skipped], zone, "skip")
    repeated = (earlier < later).to_numpy()
    if not repeated.any():
        return earlier
    side, readings = np.where(repeated, np.nan, 0), clock.to_numpy("int64")
    for places in rows.groupby(["id", clock.dt.year.to_numpy()]).indices.values():
        if (twice := repeated[places]).any():
            side[places[twice]] = _sides(readings[places], twice)
    if np.isnan(side[repeated]).all():
        raise _clock_change(clock[repeated], zone, "repeat")
    return earlier.where(side == 0, later).where(~np.isnan(side))


def _sides(clock: np.ndarray, repeated: np.ndarray) -> np.ndarray | float:
    """0 before the clock went back and 1 after it, from the order of one instrument's rows."""
    for direction in 1, -1:
        ordered, twice = clock[::direction], repeated[::direction]
        if (np.diff(ordered[~twice]) < 0).any():
            continue
        steps = np.diff(ordered[twice], prepend=ordered[twice][0] - 1)
        # A table that was sorted by its local times has each twin next to the first.
        after = np.cumsum(steps < 0) if (steps < 0).any() else steps == 0
        if after.max() == 1:
            return after[::direction]
    return np.nan


def _clock_change(clock: pd.Series, zone: str, verb: str) -> InputError:
    hours = standard_offsets(clock, zone).iloc[0] / HOUR
    return InputError(
        f"clocks in {zone} {verb} {clock.iloc[0]} (row {clock.index[0]}) for daylight saving. If "
        f'the file keeps standard time all year, give `timezone="Etc/GMT{-hours:+g}"`. Otherwise '
        "add offsets to its times."
    )

"""Bring a sensor and a reference to one clock and one rate."""

import math
import re
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from geocal.colocation.campaign import FEWEST_ROWS, Campaign
from geocal.colocation.estimators.parametric import residuals
from geocal.colocation.rows import (
    NO_TIME,
    distinct,
    in_time_order,
    mixes_devices,
    times_of,
    usual_step,
)
from geocal.errors import InputError
from geocal.times import DAY, HOUR

COMPLETENESS = 0.75  # The share of a period's readings that its mean needs, as for the EPA.
AVERAGED = "Readings are averaged over {}; a mean needs 75% of them."
# Clocks are searched this many short steps each way, and in half hours as far as any time zone.
SHORT_SHIFTS = range(-30, 31)
ZONE_SHIFTS = np.arange(-28, 29) * pd.Timedelta("30min")
MOST_STEPS_PER_PERIOD = 12
MOST_CHANGES = 5000
# The best of a hundred shifts explains as much by chance as this many further inputs would.
CHANCE_INPUTS = 15


def duration(text: str, flag: str) -> pd.Timedelta:
    """A length of time such as `10min` or `1h`."""
    written = str(text).strip()
    # pandas would take a bare number for nanoseconds.
    if written == "0" or re.search(r"\d.*[a-zA-Z:]", written):
        with suppress(ValueError, OverflowError):
            return pd.Timedelta(re.sub("d$", "D", written))
    raise InputError(f"{flag} {written!r} is not a length of time, such as 10min, 1h or 1d.")


def in_words(span: pd.Timedelta) -> str:
    """A length of time in its largest whole unit.

    >>> in_words(pd.Timedelta("600s")), in_words(pd.Timedelta("90min")), in_words(DAY)
    ('10 min', '90 min', '1 d')
    """
    seconds = span.total_seconds()
    units = (("d", 86400), ("h", 3600), ("min", 60))
    unit, size = next(((u, s) for u, s in units if seconds and seconds % s == 0), ("s", 1))
    return f"{seconds / size:g} {unit}"


class Periods:
    """Means of one device's rows, which are in order of time, over any periods."""

    def __init__(self, rows: pd.DataFrame) -> None:
        self.times = times_of(rows)
        self.names = rows.columns
        # Samples taken every third day still stand for one day each.
        self.step = min(usual_step(rows.dropna(how="all")), DAY)
        padded = np.vstack([np.full(rows.shape[1], np.nan), rows])
        self._sums = np.nancumsum(padded, axis=0)
        self._counts = np.isfinite(padded).cumsum(axis=0)
        self._ends = rows.agg(["min", "max"]).to_numpy()

    def means(self, starts: pd.DatetimeIndex, length: pd.Timedelta) -> pd.DataFrame:
        """One row for each start. A mean of under 75% of its period is NaN."""
        first = self.times.searchsorted(starts)
        last = self.times.searchsorted(starts + length)
        counts = self._counts[last] - self._counts[first]
        needed = COMPLETENESS * max(length // self.step, 1) if self.step else 1
        means = (self._sums[last] - self._sums[first]) / np.where(counts >= needed, counts, np.nan)
        # Running sums leave rounding noise, which would make a constant column vary.
        return pd.DataFrame(np.clip(means, *self._ends), starts, self.names)

    def starts(self, length: pd.Timedelta, phase: pd.Timedelta = NO_TIME) -> pd.DatetimeIndex:
        """The periods that have a row."""
        return (self.times - phase).floor(length).unique() + phase

    def phase(self) -> pd.Timedelta:
        """How far past the clock's own periods the rows usually are."""
        return (self.times - self.times.floor(self.step)).to_series().mode()[0]


def period_means(rows: pd.DataFrame, length: pd.Timedelta) -> pd.DataFrame:
    """One device's means over the clock's own periods, such as whole hours, by time."""
    periods = Periods(rows)
    return periods.means(periods.starts(length), length)


def averaged(campaign: Campaign, length: pd.Timedelta) -> Campaign:
    """The campaign as each device's means over periods of this length."""
    step = min(campaign.step, DAY)
    if length < step or length <= NO_TIME:
        raise InputError(
            f"`average` {in_words(length)} is shorter than the {in_words(step)} between readings."
        )
    means = campaign.columns.groupby(level="device").apply(period_means, length)
    return replace(campaign, columns=in_time_order(means)).noting(AVERAGED.format(in_words(length)))


def align(
    sensors: pd.DataFrame,
    reference: pd.DataFrame,
    notes: list[str],
    offset: pd.Timedelta | None = None,
    unzoned: str | None = None,
) -> pd.DataFrame:
    """The sensors' rows with the reference's columns beside them.

    Both are averaged over the period of the slower instrument.

    Parameters
    ----------
    sensors, reference
        Rows in order of time. The reference's first column is the concentration.
    notes
        Gains a sentence for each thing that was done.
    offset
        How much later the reference is stamped. By default it is found for each device.
    unzoned
        The name of the side whose times have no zone, if the other's have one.
    """
    truth = Periods(_one_reference(reference))
    devices = {id: Periods(rows) for id, rows in sensors.groupby(level="device")}
    slowest = max(truth, *devices.values(), key=lambda periods: periods.step)
    length = slowest.step
    if not length:
        raise InputError("Too few rows: no file has readings at two different times.")
    offsets = pd.Series(
        {
            id: clock_offset(device, truth, unzoned) if offset is None else offset
            for id, device in devices.items()
        }
    )
    # Devices that agree on the offset keep their own clock, which is the one `apply` sees.
    common = offsets.mode()[0]
    # Where periods start on the reference's clock.
    phase = truth.phase() if slowest is truth else slowest.phase() + common
    parts = {}
    for id, lag in offsets.items():
        starts = devices[id].starts(length, phase - lag)
        own = devices[id].means(starts, length).shift(freq=lag)
        parts[id] = own.join(truth.means(own.index, length)).shift(freq=-common)
    joined = pd.concat(parts, names=["device"])
    complete = [rows.dropna() for rows in (sensors, reference)]
    if joined.dropna().empty and all(map(len, complete)):
        spans = [" to ".join(map(str, times_of(rows)[[0, -1]])) for rows in complete]
        raise InputError(
            f"The sensor and the reference do not overlap in time: the sensor runs from {spans[0]} "
            f"and the reference from {spans[1]}, and no {in_words(length)} has enough of both. "
            "Check the files, `date_order` and `offset`."
        )
    notes += [
        f"The reference is stamped {in_words(abs(lag))} {'later' if lag > NO_TIME else 'earlier'} "
        f"than {', '.join(ids) or 'the sensor'}"
        f"{', judging by their changes' if offset is None else ''}, and was moved to match."
        for lag, ids in offsets.groupby(offsets).groups.items()
        if lag
    ]
    if unzoned and offset is None:
        notes.append(
            f"The times of {unzoned} have no zone, and were matched to the others by their "
            "changes. If its clock follows daylight saving, give its time zone."
        )
    if any(periods.step != length for periods in (truth, *devices.values())):
        notes.append(AVERAGED.format(in_words(length)))
    return joined


def _one_reference(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows as one instrument's. Those of different ones must not be averaged together."""
    rows = pd.concat({"": rows.droplevel("device").dropna(how="all")}, names=["device"])
    if mixes_devices(rows):
        raise InputError(
            "The reference has different values for the same times, as if from several "
            "instruments. Keep only the one that stood beside the sensors."
        )
    return distinct(rows)


def clock_offset(sensor: Periods, reference: Periods, unzoned: str | None = None) -> pd.Timedelta:
    """How much later the reference is stamped: the shift at which their changes agree best.

    Changes from one period to the next are compared, because levels look alike a day apart.
    The result is 0 unless a shift is clearly better than none. Where one side is `unzoned`, 0 is
    no likelier than any other shift, so the best must be clearly better than all.
    """
    tick, length = sorted([sensor.step, reference.step])
    if not tick:
        return NO_TIME
    tick *= math.ceil(length / tick / MOST_STEPS_PER_PERIOD)
    zones = ZONE_SHIFTS if length < DAY else []
    shifts = {tick * k for k in SHORT_SHIFTS} | {round(zone / tick) * tick for zone in zones}
    slower = reference if reference.step == length else sensor
    starts = slower.starts(length, slower.phase())
    starts = starts[:: len(starts) // MOST_CHANGES + 1]

    def changes(periods: Periods, at: pd.DatetimeIndex) -> np.ndarray:
        return periods.means(at + length, length).to_numpy() - periods.means(at, length).to_numpy()

    def explained(shift: pd.Timedelta) -> float:
        at = starts if slower is sensor else starts - shift
        table = np.c_[changes(sensor, at), changes(reference, at + shift)[:, 0]]
        table = table[np.isfinite(table).all(axis=1)]
        if len(table) < 2 * FEWEST_ROWS + 5 * table.shape[1]:
            return 0.0
        table = np.clip(table, *np.quantile(table, [0.01, 0.99], axis=0))
        y = table[:, -1]
        chance = (len(sensor.names) + CHANCE_INPUTS) / len(y)
        return 1 - residuals(table[:, :-1], y).var() / y.var() - chance if y.var() else 0.0

    found = {shift: explained(shift) for shift in sorted(shifts, key=abs)}
    best = max(found, key=found.__getitem__)

    def beats(rival: pd.Timedelta) -> bool:
        other = max(found[rival], 0)
        return found[best] - other > 0.1 * (1 - other) and found[best] > 1.05 * other

    if unzoned and not all(beats(shift) for shift in found if abs(shift - best) >= HOUR):
        raise InputError(
            f"The times of {unzoned} have no zone while the others have one, and the readings do "
            "not show how far apart the clocks are. Give its `timezone`, such as UTC, "
            "America/Los_Angeles, or Etc/GMT+8 for a clock that is always 8 h behind UTC. "
            f"For that table alone it is `{unzoned.removeprefix('the ')}_timezone`."
        )
    return best if unzoned or beats(NO_TIME) else NO_TIME

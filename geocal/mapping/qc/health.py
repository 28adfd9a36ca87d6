"""Which instruments need a visit. The hourly summary, the aggregates and the reports all ask here.

Tables are shaped (hours, instruments), newest hour first, with a row for every hour of the clock.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from geocal.flags import Flag
from geocal.mapping.qc.faults import Checks
from geocal.mapping.summary import Attention
from geocal.neighbours import nearest_others
from geocal.times import iso

FLAGS = np.array([flag.value for flag in Flag], dtype=object)
CODES = {flag: code for code, flag in enumerate(FLAGS)}
UNHEARD = Flag.MISSING, Flag.STALE
UNLISTED = Flag.OUTSIDE_REGION, Flag.EXCLUDED, Flag.INDOOR, Flag.HIDDEN
# With these flags, a reading is still the sensor's own measure of the air.
COMPARED = Flag.OK, Flag.OUTLIER, Flag.UNCALIBRATED
NO_FAULT = *COMPARED, *UNHEARD, *UNLISTED, Flag.WITHHELD, Flag.FOG

DAY, WEEK = 24, 168
SILENT_HOURS = 6
# A fault is a problem once it holds in half of the last day's readings, and for this many hours.
FAULT_HOURS = 3
# In air under these levels, given for PM2.5, a ratio of readings says little about a gain, and
# about a change in one. [µg/m³]
GAIN_LEVEL, DRIFT_LEVEL = 5, 10
# A gain or a scatter is judged on at least this many hours.
LEAST_HOURS = 12
BIASED_GAIN = 1.5
# A drift has changed the gain by this factor. Weather moves a record of under a week further.
DRIFT_GAIN, QUICK_DRIFT_GAIN = 1.25, 1.5
# It is also this many times the scatter around it, and shows in this many of the latest steps.
DRIFT_SDS, DRIFT_STEPS = 2.5, 3
# The steps are days or, in a record of under a week, this many hours.
QUICK_STEP = 3
# Noise changes a sensor's ratio to its neighbours from hour to hour by this much, as a logarithm.
# It is judged over this many hours.
NOISY_CHANGE, NOISE_STEP = 0.2, 72
# Bias and noise must also be this many times the network's median. So where neighbours agree
# poorly, as when they are far apart, it takes more to be listed.
UNUSUAL = 3
NEIGHBOURS, FEWEST_NEIGHBOURS = 8, 3


class Findings(NamedTuple):
    """For each instrument.

    Attributes
    ----------
    problem : numpy.ndarray
        "silent", "drift", "biased", "noisy" or a flag; "" for none.
    since : numpy.ndarray
        The age of the problem's first hour, as far back as the tables go. [h]
    gains : numpy.ndarray
        Its median ratio to its neighbours, shaped (weeks, instruments), newest first. NaN is
        unknown.
    """

    problem: np.ndarray
    since: np.ndarray
    gains: np.ndarray

    def first_hours(self, newest: pd.Timestamp) -> pd.DatetimeIndex:
        """`since` as times, given the start of the tables' newest hour."""
        return newest - pd.to_timedelta(self.since, "h")


def diagnose(
    readings: np.ndarray, expected: np.ndarray, flags: np.ndarray, scale: float = 1
) -> Findings:
    """Each instrument's problem in the newest hour.

    Parameters
    ----------
    readings, expected : numpy.ndarray
        What it read, and what its neighbours suggest; NaN where either is unknown. [µg/m³]
    flags : numpy.ndarray
        As `flag_codes` gives them, and NaN where an instrument has no row.
    scale : float
        The pollutant's.
    """
    heard = is_heard(flags)
    quiet = _run(~heard)
    readings = np.where(among(flags, COMPARED), readings, np.nan)
    least = GAIN_LEVEL * scale
    ratio = np.log(np.maximum(readings, least / 10) / np.where(expected >= least, expected, np.nan))
    weekly = _medians(ratio, WEEK, LEAST_HOURS)
    drifted, drift_hours = _drift(np.where(expected >= DRIFT_LEVEL * scale, ratio, np.nan))
    biased = _stands_out(abs(weekly), np.log(BIASED_GAIN))
    noisy = _is_noisy(np.log((np.maximum(readings, 0) + least) / (expected + least)))
    # Not every method flags these.
    frozen = Checks().is_stuck(readings, expected, scale)
    flags = np.where(frozen, np.where(readings > 0, CODES[Flag.STUCK], CODES[Flag.DEAD]), flags)

    last = flags[heard.argmax(axis=0), np.arange(flags.shape[1])]
    same = flags == last
    often = same[:DAY].sum(axis=0) >= np.maximum(heard[:DAY].sum(axis=0) / 2, FAULT_HOURS)
    lasting = often | same.all(axis=0) | (last == CODES[Flag.STUCK])
    flag = FLAGS[np.nan_to_num(last).astype(int)]
    flag_hours = _run(same | ~heard)
    # The first that holds is the problem.
    holds, names, hours = zip(
        (among(last, UNLISTED), "", 0),
        (quiet >= SILENT_HOURS, "silent", quiet),
        (lasting & ~among(last, NO_FAULT), flag, flag_hours),
        (drifted, "drift", drift_hours),
        (biased[0], "biased", _run(biased) * WEEK),
        (noisy[0], "noisy", _run(noisy) * NOISE_STEP),
        (often & (last == CODES[Flag.OUTLIER]), flag, flag_hours),
        strict=True,
    )
    record_hours = len(flags) - _run(~np.isfinite(flags[::-1]))
    since = np.minimum(np.select(holds, hours), record_hours) - 1
    return Findings(np.select(holds, names, ""), since, np.exp(weekly))


def attention(
    found: Findings, start: pd.Timestamp, sensors: Mapping[str, np.ndarray]
) -> list[Attention]:
    """The summary's list. `sensors` has its other keys, and no `id` for a private sensor."""
    listed = np.flatnonzero((found.problem != "") & pd.notna(sensors["id"]))
    first = found.first_hours(start)
    return [
        Attention(
            id=sensors["id"][row],
            source=sensors["source"][row],
            problem=str(found.problem[row]),
            since=iso(first[row]),
            gain=_rounded(sensors["gain"][row]),
            trust=_rounded(sensors["trust"][row]),
            hours=int(sensors["hours"][row]),
        )
        for row in listed
    ]


def is_heard(flags: np.ndarray) -> np.ndarray:
    """Where a reading arrived."""
    return np.isfinite(flags) & ~among(flags, UNHEARD)


def flag_codes(flags: np.ndarray) -> np.ndarray:
    """Each flag's place in `FLAGS`."""
    return np.array([CODES.get(flag, CODES[Flag.INVALID]) for flag in flags.tolist()], np.uint8)


def suggested(readings: np.ndarray, xy: np.ndarray) -> np.ndarray:
    """For each sensor and hour, the median reading of the nearest others. [µg/m³]

    `readings` is NaN where one cannot be used, and `xy` has a row for each sensor. [m]
    """
    expected = np.full_like(readings, np.nan)
    placed = np.isfinite(xy).all(axis=1)
    for hour, values in enumerate(readings):
        sound = np.flatnonzero(placed & np.isfinite(values))
        if len(sound) > FEWEST_NEIGHBOURS:
            _, others = nearest_others(xy[sound], NEIGHBOURS)
            expected[hour, sound] = np.median(values[sound][others], axis=1)
    return expected


def _drift(ratio: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Whose gain has moved and stayed moved, and for how many hours.

    Every ramp between two steps of the record is fitted by least squares, and the best is judged.
    A sudden change is the shortest ramp.
    """
    step, factor = (DAY, DRIFT_GAIN) if len(ratio) >= WEEK else (QUICK_STEP, QUICK_DRIFT_GAIN)
    series = _medians(ratio, step, step // 4)
    ends, begins = np.triu_indices(len(series), 1)
    ends, begins = ends[begins >= DRIFT_STEPS], begins[begins >= DRIFT_STEPS]
    if not len(ends):
        return np.zeros(ratio.shape[1], dtype=bool), np.zeros(ratio.shape[1], dtype=int)
    ages = np.arange(len(series))
    ramps = ((begins[:, None] - ages) / (begins - ends)[:, None]).clip(0, 1)
    seen = np.isfinite(series)
    count = np.maximum(seen.sum(axis=0), 1)
    mean = np.nansum(series, axis=0) / count
    centred = np.where(seen, series - mean, 0)
    covariance = ramps @ centred
    spread = np.maximum(ramps**2 @ seen - (ramps @ seen) ** 2 / count, 1e-6)
    best = np.argmax(covariance**2 / spread, axis=0)
    ramp = ramps[best].T
    change = (covariance / spread)[best, np.arange(len(best))]
    before = mean - change * (ramp * seen).sum(axis=0) / count
    scatter = np.sqrt(np.nansum((series - before - change * ramp) ** 2, axis=0) / count)
    latest = seen & (np.cumsum(seen, axis=0) <= DRIFT_STEPS)
    moved = np.where(latest, (series - before) / np.where(change, change, np.inf), 1).min(axis=0)
    clear = abs(change) > np.maximum(np.log(factor), DRIFT_SDS * scatter)
    # It has a record from before, and each of its latest steps shows half of the change.
    stayed = (count > 2 * DRIFT_STEPS) & (moved > 0.5)
    mended = abs(before) > np.maximum(np.log(BIASED_GAIN), abs(before + change))
    return clear & stayed & ~mended, begins[best] * step


def _is_noisy(departure: np.ndarray) -> np.ndarray:
    """For each `NOISE_STEP`. The median change ignores the few hours in which a stove is lit."""
    change = _medians(abs(np.diff(departure, axis=0, append=np.nan)), NOISE_STEP, LEAST_HOURS)
    return _stands_out(change, NOISY_CHANGE)


def _stands_out(sizes: np.ndarray, least: float) -> np.ndarray:
    """Which are above `least`, and unusual in their row."""
    usual = _medians(sizes.T, sizes.shape[1], FEWEST_NEIGHBOURS).T
    return sizes > np.maximum(least, UNUSUAL * usual)


def _medians(table: np.ndarray, step: int, fewest: int) -> np.ndarray:
    """Of each `step` rows; NaN where there are under `fewest` values."""
    step = max(min(step, len(table)), 1)
    padded = np.pad(table, [(0, -len(table) % step), (0, 0)], constant_values=np.nan)
    # Sorting puts NaN last. NumPy's `nanmedian` is many times slower.
    ordered = np.sort(padded.T.reshape(table.shape[1], len(padded) // step, step))
    count = np.isfinite(ordered).sum(axis=2, keepdims=True)
    middle = np.take_along_axis(ordered, np.dstack([(count - 1) // 2, count // 2]), axis=2)
    return np.where(count[..., 0] >= max(fewest, 1), middle.mean(axis=2), np.nan).T


def among(codes: np.ndarray, flags: tuple[Flag, ...]) -> np.ndarray:
    """Which codes stand for one of some flags."""
    return np.isin(codes, [CODES[flag] for flag in flags])


def _rounded(value: float) -> float | None:
    return round(float(value), 2) if np.isfinite(value) else None


def _run(holds: np.ndarray) -> np.ndarray:
    """For how many rows, from the first, something holds without a break."""
    return np.logical_and.accumulate(holds, axis=0).sum(axis=0)

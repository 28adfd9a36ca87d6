"""What an instrument's recent hours say about it: its gain, its trust, and whether it is stuck."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from geocal.flags import Flag
from geocal.mapping.decay import InstrumentValues, align, decay
from geocal.mapping.points import Points

NO_FAULT = Flag.OK, Flag.OUTSIDE_REGION, Flag.INDOOR, Flag.HIDDEN, Flag.WITHHELD
FLAGS = np.array([flag.value for flag in Flag], dtype=object)
_FLAG_CODES = {flag: code for code, flag in enumerate(FLAGS)}


def trace(table: Points, typical: ArrayLike, departure: ArrayLike) -> InstrumentValues:
    """What later hours remember of some instruments. The rest is as in `Buddies`."""
    codes = [_FLAG_CODES.get(flag, _FLAG_CODES[Flag.INVALID]) for flag in table["flag"]]
    return InstrumentValues(
        table["key"], flag=codes, value=table["value"], typical=typical, departure=departure
    )


class TrackRecord(NamedTuple):
    """One hour's instruments, judged by their past.

    Attributes
    ----------
    stuck : numpy.ndarray
        Unchanged for hours, while the air around it changed.
    bias : numpy.ndarray
        The usual departure from the neighbours before this hour: the logarithm of the gain.
    trust : numpy.ndarray
        0 to 1: falls as the departure gets larger or less steady.
    problem, hours : numpy.ndarray
        What an operator should know about it, or ""; and the hours in which it reported.
    """

    stuck: np.ndarray
    bias: np.ndarray
    trust: np.ndarray
    problem: np.ndarray
    hours: np.ndarray


@dataclass(frozen=True)
class HistoryCheck:
    """Departures are logarithms of a reading over its neighbours'.

    Attributes
    ----------
    half_life_hours : float
        How fast a sensor's record fades. [h]
    prior_hours : float
        A sensor starts as if it had agreed with its neighbours for this long. [h]
    gain_correction : float
        How much of its usual departure is taken out, where its neighbours share its air.
    half_trust_scatter, bias_share : float
        The scatter at which its trust is one half, and how much a steady bias adds to that.
    stuck_hours, stuck_change : float
        A reading is stuck if it repeats this often while the level around it changes this much.
        A longer run needs less.
    notable : float
        The departure that is worth an operator's visit: a factor of 1.5.
    """

    half_life_hours: float = 48
    prior_hours: float = 3
    gain_correction: float = 0.8
    half_trust_scatter: float = 0.2
    bias_share: float = 0.3
    stuck_hours: int = 6
    stuck_change: float = 0.25
    notable: float = float(np.log(1.5))

    def judge(self, traces: Sequence[InstrumentValues], hours_ago: Sequence[int]) -> TrackRecord:
        """The record of the instruments in the first trace, which is this hour's."""
        past, ages = align(traces[0].keys, traces), np.array(hours_ago, dtype=float)
        stuck = self._find_stuck(past["value"], past["typical"])
        seen = np.isfinite(past["departure"])
        departure = np.where(seen, np.clip(past["departure"], -1, 1), 0)
        # This hour is left out, so that a sensor cannot excuse its own outlier.
        weights = (decay(ages, self.half_life_hours) * (ages > 0)).astype(np.float32)
        hours, total = weights @ seen, weights @ departure
        squares = weights @ departure**2 - total**2 / np.maximum(hours, 1e-9)
        bias = (total / (hours + self.prior_hours)).astype(float)
        variance = np.maximum(squares, 0) / (hours + self.prior_hours)
        trust = 1 / (1 + (variance + self.bias_share * bias**2) / self.half_trust_scatter**2)

        flags = past["flag"]
        reported, repeats = np.isfinite(flags).sum(axis=0), (flags == flags[0]).sum(axis=0)
        at_fault = ~np.isin(flags[0], [_FLAG_CODES[flag] for flag in NO_FAULT])
        problems = [
            (stuck, "stuck"),
            (at_fault & (repeats >= np.maximum(3, reported / 2)), FLAGS[flags[0].astype(int)]),
            (self._find_drift(departure, seen, ages), "drifting"),
            (abs(bias) > self.notable, "biased"),
            (trust < 0.25, "noisy"),
        ]
        found, words = zip(*problems, strict=True)
        problem = np.select(found, words, "").astype(object)
        return TrackRecord(stuck, bias, trust, problem, reported)

    def _find_stuck(self, value: np.ndarray, typical: np.ndarray) -> np.ndarray:
        unchanged = np.logical_and.accumulate((value == value[0]) | np.isnan(value), axis=0)
        repeats = (unchanged & (value == value[0])).sum(axis=0)
        stuck = repeats >= self.stuck_hours
        needed = self.stuck_change * (self.stuck_hours / repeats[stuck]) ** 2
        around = np.where(unchanged[:, stuck], typical[:, stuck], np.nan)
        change = np.fmax.reduce(around, axis=0) - np.fmin.reduce(around, axis=0)
        # Air that stays clean can read zero for days: that is for the buddy check to judge.
        stuck[stuck] = (change > needed) & (value[0, stuck] > 1)
        return stuck

    def _find_drift(self, departure: np.ndarray, seen: np.ndarray, ages: np.ndarray) -> np.ndarray:
        """A steady trend in the departure that ends far from where it began, and from zero."""
        powers = np.array([ages**0, ages, ages**2], dtype=np.float32)
        count, sum_t, sum_tt = powers @ seen
        sum_d, sum_td = powers[:2] @ departure
        count = np.maximum(count, 1)
        var_t, cov = sum_tt - sum_t**2 / count, sum_td - sum_t * sum_d / count
        var_d = (departure**2).sum(axis=0) - sum_d**2 / count
        trend = cov / np.maximum(var_t, 1e-6)
        span, now = np.sqrt(12 * np.maximum(var_t, 0) / count), (sum_d - trend * sum_t) / count
        steady = (count >= 12) & (cov**2 > 0.6 * var_t * var_d)
        return steady & (abs(trend) * span > self.notable) & (abs(now) > self.notable)

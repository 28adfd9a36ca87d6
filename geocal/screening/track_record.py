"""What an instrument's recent hours say about it: its gain, its trust, and whether it is stuck."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from geocal.flags import Flag
from geocal.memory import align, fading

# A sensor starts as if it had agreed with its neighbours for this many hours.
BENEFIT_OF_DOUBT_HOURS = 3
# The scatter against its neighbours at which a sensor's trust is one half.
HALF_TRUST_SCATTER = 0.2
STUCK_HOURS = 6
# The change in level, around an unchanged reading, that shows it is stuck. A longer run needs less.
STUCK_CHANGE = 0.25
# Departures worth an operator's visit: a factor of 1.5.
NOTABLE = np.log(1.5)
NO_FAULT = Flag.OK, Flag.OUTSIDE_REGION, Flag.INDOOR, Flag.HIDDEN, Flag.WITHHELD
FLAGS = np.array([flag.value for flag in Flag], dtype=object)
_FLAG_CODES = {flag: code for code, flag in enumerate(FLAGS)}


@dataclass(frozen=True)
class Trace:
    """What later hours remember of one hour's instruments."""

    keys: np.ndarray
    fields: np.ndarray

    @classmethod
    def of(
        cls,
        keys: np.ndarray,
        flags: np.ndarray,
        value: np.ndarray,
        typical: np.ndarray,
        departure: np.ndarray,
    ) -> "Trace":
        """`typical` and `departure` are as in `Neighbourhood`."""
        codes = [_FLAG_CODES.get(flag, _FLAG_CODES[Flag.INVALID]) for flag in flags]
        return cls(keys, np.array([codes, value, typical, departure], dtype=np.float32))


class TrackRecord:
    """One hour's instruments over that hour and the earlier ones, newest first.

    Attributes
    ----------
    stuck : numpy.ndarray
        Unchanged for `STUCK_HOURS` readings, while the air around it changed.
    bias : numpy.ndarray
        The usual departure from the neighbours before this hour: the logarithm of the gain.
    trust : numpy.ndarray
        0 to 1: falls as the departure gets larger or less steady.
    """

    def __init__(self, traces: Sequence[Trace], ages: np.ndarray) -> None:
        aligned = align(traces[0].keys, [(trace.keys, trace.fields) for trace in traces], 4)
        self._codes, value, typical, departure = aligned
        self._ages = ages

        unchanged = np.logical_and.accumulate((value == value[0]) | np.isnan(value), axis=0)
        repeats = (unchanged & (value == value[0])).sum(axis=0)
        self.stuck = repeats >= STUCK_HOURS
        telling = STUCK_CHANGE * (STUCK_HOURS / repeats[self.stuck]) ** 2
        around = np.where(unchanged[:, self.stuck], typical[:, self.stuck], np.nan)
        change = np.fmax.reduce(around, axis=0) - np.fmin.reduce(around, axis=0)
        # Air that stays clean can read zero for days: that is for `dead` to judge.
        self.stuck[self.stuck] = (change > telling) & (value[0, self.stuck] > 1)

        self._seen = np.isfinite(departure)
        self._departure = np.where(self._seen, np.clip(departure, -1, 1), 0)
        # This hour is left out, so that a sensor cannot excuse its own outlier.
        weights = (fading(ages, 48) * (ages > 0)).astype(np.float32)
        hours, total = weights @ self._seen, weights @ self._departure
        unsteadiness = weights @ self._departure**2 - total**2 / np.maximum(hours, 1e-9)
        self.bias = (total / (hours + BENEFIT_OF_DOUBT_HOURS)).astype(float)
        variance = np.maximum(unsteadiness, 0) / (hours + BENEFIT_OF_DOUBT_HOURS)
        self.trust = 1 / (1 + (variance + 0.3 * self.bias**2) / HALF_TRUST_SCATTER**2)

    def problems(self) -> tuple[np.ndarray, np.ndarray]:
        """What an operator should know about each sensor (or ""), and the hours it reported."""
        hours = np.isfinite(self._codes).sum(axis=0)
        ignored = [_FLAG_CODES[flag] for flag in NO_FAULT]
        repeats = (self._codes == self._codes[0]).sum(axis=0)
        failing = ~np.isin(self._codes[0], ignored) & (repeats >= np.maximum(3, hours / 2))
        faults = {
            "stuck": self.stuck,
            "failing": failing,
            "drifting": self._drifting(),
            "biased": abs(self.bias) > NOTABLE,
            "noisy": self.trust < 0.25,
        }
        found = np.select(list(faults.values()), list(faults), "").astype(object)
        return np.where(found == "failing", FLAGS[self._codes[0].astype(int)], found), hours

    def _drifting(self) -> np.ndarray:
        """A steady trend in the departure that ends far from where it began, and from zero."""
        powers = np.array([self._ages**0, self._ages, self._ages**2], dtype=np.float32)
        count, sum_t, sum_tt = powers @ self._seen
        sum_d, sum_td = powers[:2] @ self._departure
        count = np.maximum(count, 1)
        var_t, cov = sum_tt - sum_t**2 / count, sum_td - sum_t * sum_d / count
        var_d = (self._departure**2).sum(axis=0) - sum_d**2 / count
        trend = cov / np.maximum(var_t, 1e-6)
        span, now = np.sqrt(12 * np.maximum(var_t, 0) / count), (sum_d - trend * sum_t) / count
        steady = cov**2 > 0.6 * var_t * var_d
        return (count >= 12) & steady & (abs(trend) * span > NOTABLE) & (abs(now) > NOTABLE)

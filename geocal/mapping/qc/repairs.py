"""Which sensors an operator should visit. Nothing here changes the map."""

import json
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

from geocal.flags import Flag
from geocal.mapping.decay import InstrumentValues, decay
from geocal.mapping.points import Points
from geocal.mapping.qc.history import Past, flags_in
from geocal.mapping.summary import Attention

PRIVATE = Flag.INDOOR, Flag.HIDDEN
NO_FAULT = Flag.OK, Flag.OUTSIDE_REGION, Flag.WITHHELD, Flag.FOG, Flag.EXCLUDED, *PRIVATE


def pack_names(sensors: Points) -> bytes:
    """Ids and sources, cheap to keep until one falls silent. Private devices have no id."""
    sources = sensors.get("source", np.full(sensors.size, None))
    private = (sensors.numbers("hidden") == 1) | (sensors.numbers("indoor") == 1)
    names = np.where(private, "", sensors["id"]).tolist(), sources.tolist()
    return zlib.compress(json.dumps(names).encode(), 1)


@dataclass(frozen=True)
class RepairList:
    """Departures are logarithms of a reading over its neighbours'.

    Attributes
    ----------
    half_life_hours : float
        How fast a sensor's record fades. [h]
    prior_hours : float
        A sensor starts as if it had agreed with its neighbours for this long. [h]
    half_trust_scatter, bias_share : float
        The scatter at which its trust is one half, and how much a steady bias adds to that.
    notable : float
        The departure that is worth a visit: a factor of 1.5.
    silent_hours : int
        A sensor is silent after missing this many hours in which others reported.
    """

    half_life_hours: float = 48
    prior_hours: float = 3
    half_trust_scatter: float = 0.2
    bias_share: float = 0.3
    notable: float = float(np.log(1.5))
    silent_hours: int = 6

    def judge(self, sensors: Points, past: Past, ages: Sequence[int]) -> Points:
        """Add each sensor's `gain` and `trust`, its `problem` or "", and its `hours` heard."""
        flags, age = past["flag"], np.array(ages, dtype=np.float32)
        reported = np.isfinite(flags).sum(axis=0)
        # Smoke that others saw too is no fault, unless it never ends.
        smoke = past["seconded"] == 1
        seen = np.isfinite(past["departure"]) & ~(smoke & (2 * smoke.sum(axis=0) < reported + 12))
        departure = np.where(seen, np.clip(past["departure"], -1, 1), 0)
        weights = (decay(age, self.half_life_hours) * (age > 0)).astype(np.float32)
        hours, total = weights @ seen, weights @ departure
        squares = weights @ departure**2 - total**2 / np.maximum(hours, 1e-9)
        bias = (total / (hours + self.prior_hours)).astype(float)
        variance = np.maximum(squares, 0) / (hours + self.prior_hours)
        trust = 1 / (1 + (variance + self.bias_share * bias**2) / self.half_trust_scatter**2)

        at_fault = ~np.isin(sensors["flag"], [flag.value for flag in NO_FAULT])
        same = flags == flags[0]
        run = np.logical_and.accumulate(same, axis=0).sum(axis=0)
        lasting = (same.sum(axis=0) >= np.maximum(3, reported / 2)) | (run >= self.silent_hours)
        problems = [
            (sensors["flag"] == Flag.STUCK.value, "stuck"),
            (at_fault & lasting, sensors["flag"]),
            (sensors["local"] & ~seen[0] | np.isin(sensors["flag"], PRIVATE), ""),
            (self._find_drift(departure, seen, age), "drifting"),
            (abs(bias) > self.notable, "biased"),
            (trust < 0.25, "noisy"),
        ]
        found, words = zip(*problems, strict=True)
        problem = np.select(found, words, "").astype(object)
        return sensors.assign(gain=np.exp(bias), trust=trust, problem=problem, hours=reported)

    def find_silent(self, hours: Sequence[tuple[InstrumentValues, bytes]]) -> list[Attention]:
        """Those that have stopped sending, given each hour's trace and names, newest first."""
        hours = [hour for hour in hours if len(hour[0].keys)]
        if len(hours) <= self.silent_hours:
            return []
        keys = np.concatenate([trace.keys for trace, _ in hours])
        codes, _ = pd.factorize(keys, size_hint=2 * len(hours[0][0].keys))
        ends = np.cumsum([len(trace.keys) for trace, _ in hours])
        # Codes count up in the order of first appearance, which is the newest.
        newest = np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))
        counts, silent = np.bincount(codes), list[Attention]()

        @cache
        def unpacked(age: int) -> tuple[Sequence[str], ...]:
            trace, names = hours[age]
            return flags_in(trace).tolist(), *json.loads(zlib.decompress(names))

        for code in np.flatnonzero((newest >= ends[self.silent_hours - 1]) & (counts >= 3)):
            age = int(np.searchsorted(ends, newest[code], side="right"))
            flag, name, source = (column[newest[code] - ends[age - 1]] for column in unpacked(age))
            if name and flag not in (Flag.OUTSIDE_REGION, Flag.EXCLUDED):
                facts = Attention(
                    id=name,
                    source=source,
                    problem="silent",
                    gain=None,
                    trust=None,
                    hours=int(counts[code]),
                )
                silent.append(facts)
        return silent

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

"""Each instrument against its own recent hours, which usually show who has changed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from geocal.flags import Flag
from geocal.mapping.decay import InstrumentValues, decay, latest
from geocal.mapping.intervals import Transform
from geocal.mapping.medians import median, median_over_hours
from geocal.mapping.points import Points
from geocal.neighbours import nearest

FLAGS = np.array([flag.value for flag in Flag], dtype=object)
CODES = {flag: code for code, flag in enumerate(FLAGS)}
Past = Mapping[str, np.ndarray]


def trace(table: Points) -> InstrumentValues:
    """What later hours remember of some instruments, which have a `typical` and a `departure`."""
    codes = [CODES.get(flag, CODES[Flag.INVALID]) for flag in table["flag"].tolist()]
    high = table.get("seconded", np.zeros(table.size))
    numbers = {name: table[name] for name in ("value", "typical", "departure")}
    return InstrumentValues(table["key"], flag=codes, seconded=high, **numbers)


def flags_in(trace: InstrumentValues) -> np.ndarray:
    return FLAGS[trace.values[trace.names.index("flag")].astype(int)]


@dataclass(frozen=True)
class HistoryCheck:
    """A past holds the aligned traces, shaped (hours, instruments); this hour is the first.

    Attributes
    ----------
    stuck_hours, stuck_change : float
        A reading is stuck if it repeats this often while the level around it changes this much.
        A longer run needs less.
    wet_rh, fog_factor : float
        A sensor this humid [%] is in fog if it has risen this much more than dry ones.
    sound_hours, contradicting_m : float
        A lone high reading is believed if its sensor has this many sound hours behind it, and no
        sensor within this distance [m] contradicts it.
    agreement : float
        A station within this of its usual departure from the sensors agrees with them.
    """

    stuck_hours: int = 6
    stuck_change: float = 0.25
    wet_rh: float = 95
    fog_factor: float = 1.8
    sound_hours: int = 12
    contradicting_m: float = 3000
    agreement: float = 0.4

    def screen_sensors(
        self, sensors: Points, past: Past, ages: Sequence[int], transform: Transform
    ) -> Points:
        """Flag what only the past shows, and clear a lone high reading that it vouches for."""
        value, clean = sensors.numbers("value"), transform.clean_level
        dropped = np.zeros(sensors.size, dtype=bool)
        if (zeros := value <= 0).any():
            before = past["value"][1:, zeros]
            was_high = transform.log(latest(before, before > 0)) > clean(0.5)
            dropped[zeros] = was_high & ~(sensors["typical"][zeros] < clean(1))

        lone = (sensors["flag"] == Flag.OUTLIER.value) & (sensors["departure"] > 0)
        lone &= sensors["clearance_m"] > self.contradicting_m
        high = lone | sensors["local"]
        reported, sound = np.zeros((2, sensors.size))
        reported[high] = np.isfinite(flags := past["flag"][1:, high]).sum(axis=0)
        sound[high] = ((flags == CODES[Flag.OK]) & ~(past["departure"][1:, high] > 1)).sum(axis=0)
        lone &= (sound >= self.sound_hours) & (sound >= reported / 2)
        # Smoke begins. A pair that has never read like its neighbours is faulty.
        always = (reported >= 3) & (sound == 0)
        sensors = sensors.assign(
            flag=np.where(lone, Flag.OK.value, sensors["flag"]), local=sensors["local"] | lone
        ).suspected({Flag.OUTLIER: always})
        stuck = self.find_stuck(past, transform)
        flagged = sensors.suspected({Flag.STUCK: stuck & (value > 0), Flag.DEAD: dropped | stuck})
        fog = self._find_fog(flagged, past, ages, transform)
        # Whatever else was made of a stuck or wet sensor, that is the cause.
        cause = np.select([stuck & (value > 0), fog], [Flag.STUCK.value, Flag.FOG.value], "")
        named = (cause != "") & (flagged["flag"] == Flag.OUTLIER.value)
        flagged = flagged.assign(flag=np.where(named, cause.astype(object), flagged["flag"]))
        return flagged.suspected({Flag.FOG: fog})

    def screen_stations(self, stations: Points, past: Past, transform: Transform) -> Points:
        """Flag stuck stations, and add what each one's own past says, for the station check.

        `usual` is its median departure from the sensors, and `last` its last level above zero. It
        has `moved` unless it is the sensors that have changed more since the two last agreed.
        """
        level, departure = transform.log(past["value"]), past["departure"]
        sound = (past["value"] > 0) & (past["flag"] == CODES[Flag.OK])
        sound[0] = False
        usual = median_over_hours(np.where(sound, departure, np.nan))
        agreed = sound & (abs(departure - usual) < self.agreement)
        own, theirs = (now[0] - latest(now, agreed) for now in (level, past["typical"]))
        stuck, zero = self.find_stuck(past, transform), stations.numbers("value") <= 0
        known = stations.assign(
            usual=usual, last=latest(level, sound), moved=~(abs(own) < abs(theirs))
        )
        return known.suspected({Flag.DEAD: stuck & zero, Flag.STUCK: stuck})

    def find_stuck(self, past: Past, transform: Transform) -> np.ndarray:
        value = past["value"]
        stuck = (value[: 2 * self.stuck_hours] == value[0]).sum(axis=0) >= min(2, self.stuck_hours)
        if not stuck.any():
            return stuck
        value, typical = value[:, stuck], past["typical"][:, stuck]
        unchanged = np.logical_and.accumulate((value == value[0]) | np.isnan(value), axis=0)
        repeats = (unchanged & (value == value[0])).sum(axis=0)
        around = np.where(unchanged, typical, np.nan)
        highest, lowest = np.fmax.reduce(around, axis=0), np.fmin.reduce(around, axis=0)
        changed = highest - lowest > self.stuck_change * (self.stuck_hours / repeats) ** 2
        # Air that stays clean can read zero for days.
        telling = (value[0] > 1) | (highest > transform.clean_level(2))
        stuck[stuck] = (repeats >= self.stuck_hours) & changed & telling
        return stuck

    def _find_fog(
        self, sensors: Points, past: Past, ages: Sequence[int], transform: Transform
    ) -> np.ndarray:
        """Wet sensors that have risen far more than dry ones, or than most if all are wet."""
        heard = sensors.usable | (sensors["flag"] == Flag.OUTLIER.value)
        wet = heard & (sensors.numbers("rh") >= self.wet_rh)
        if not wet.any():
            return wet
        level = transform.log(past["value"])
        sound = (past["flag"] == CODES[Flag.OK]) & (np.array(ages) > 0)[:, None]
        network = median_over_hours(np.where(sound, level, np.nan).T)
        weights = decay(ages, 12)[:, None] * sound
        usual = (weights * np.nan_to_num(level - network[:, None])).sum(axis=0)
        rise = level[0] - usual / (weights.sum(axis=0) + 1)
        dry = sensors.usable & ~wet
        if dry.sum() >= max(3, heard.sum() / 10):
            position = sensors.position
            expected = median(rise[dry][nearest(position[dry], position[wet], 5)[1]])
        else:
            expected = np.quantile(rise[heard], 0.25)
        wet[wet] = rise[wet] - expected > np.log(self.fog_factor)
        return wet

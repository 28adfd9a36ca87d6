"""A region's readings, frozen, and the window of them that each hour depends on."""

import hashlib
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import pandas as pd

from geocal.grids.layers import Layers
from geocal.mapping.hour import CARRY_OVER_HOURS
from geocal.mapping.window import HourReadings, Window
from geocal.pollutants import Pollutant
from geocal.provenance import ROLES, Provenance, Role
from geocal.sources.archive import PartitionKey
from geocal.sources.means import SourceMeans, join_means
from geocal.sources.snapshots import hour_rows
from geocal.sources.source import Source
from geocal.times import HOUR, iso, within


@dataclass(frozen=True)
class Dataset:
    """Hourly means are worked out when they are first asked for, and kept while they are recent.

    Attributes
    ----------
    provenance : tuple of Provenance
        Each source's, under the terms that hold for this run.
    history_hours : int
        How many earlier hours a window has.
    cache : Path or None
        Keeps the means of polled feeds between runs.
    """

    sources: tuple[Source, ...]
    provenance: tuple[Provenance, ...]
    pollutant: Pollutant
    timezone: str | None
    history_hours: int
    simulated: bool = False
    cache: Path | None = None
    layers: Layers = field(default_factory=Layers)
    _recent: dict[int, HourReadings] = field(default_factory=dict, init=False, repr=False)

    def hours(self, role: Role) -> set[pd.Timestamp]:
        return hours_held(self.sources, role)

    def shared_hours(self) -> list[pd.Timestamp]:
        """The hours that have both sensors, if the region has any, and stations; oldest first."""
        return sorted(set.intersection(*map(self.hours, {s.role for s in self.sources})))

    def mappable_hours(self) -> set[pd.Timestamp]:
        """The hours with readings, except one in which a last snapshot was all that sensors gave.

        That snapshot has its own hour already.
        """
        return self.hours("stations") | {
            key.hour
            for source in self.sources
            for key, partition in source.partitions.items()
            if not partition.polled or PartitionKey(key.hour, snapshot=True) in source.partitions
        }

    def readings(self, hour: pd.Timestamp) -> HourReadings:
        """One hour's means, from every source."""
        by_role = ([m.of(hour) for m in self._means if m.source.role == role] for role in ROLES)
        sensors, stations = map(join_means, by_role)
        return HourReadings(sensors, stations, self.layers.of(hour))

    def window(self, hour: pd.Timestamp, provisional: bool = False) -> Window:
        """All that an hour's map depends on. A `provisional` map may look further back."""
        ages = range(self._reach(provisional), -1, -1)
        starts = [int(hour.timestamp()) - 3600 * age for age in ages]
        recent = {
            start: self._recent.get(start) or self.readings(pd.Timestamp(start, unit="s", tz="UTC"))
            for start in starts
        }
        self._recent.clear()
        self._recent.update(recent)
        stand_ins = (s for s in self.sources if PartitionKey(hour, True) in s.partitions)
        made = {s.name: time for s in stand_ins if (time := hour_rows(hour, s.partitions)[1])}
        notes = [
            f"The readings of {name} are one snapshot, made at {iso(time)}, "
            "not a mean of this hour."
            for name, time in made.items()
        ]
        notes += [f"In all of {s.name}: {note}" for s in self.sources for note in s.notes]
        return Window(
            hour,
            tuple(reversed(recent.values())),
            self.pollutant,
            self.provenance,
            tuple(notes),
            made,
            self.simulated,
            self.digest(hour, provisional),
        )

    def digest(self, hour: pd.Timestamp, provisional: bool = False) -> str:
        """Changes whenever an hour's window would, and reads nothing."""
        hours, digests = self._digests
        first = hour - (self._reach(provisional) + self._lookback_hours) * HOUR
        held = digests[bisect_left(hours, first) : bisect_right(hours, hour)]
        recipes = [f"{means.recipe}{means.ruled(first, hour)}" for means in self._means]
        recipes.append(self.layers.digest(first, hour))
        return hashlib.sha256("\n".join([iso(hour), *recipes, *held]).encode()).hexdigest()

    def under(self, provenance: tuple[Provenance, ...]) -> Self:
        """The same readings under a folder's terms."""
        return self if provenance == self.provenance else replace(self, provenance=provenance)

    def part(self, first: pd.Timestamp, last: pd.Timestamp) -> Self:
        """Only what is needed for the hours from `first` to `last`, to send to a worker."""
        start, end = first - (self.history_hours + self._lookback_hours) * HOUR, last + HOUR

        def cut(source: Source) -> Source:
            kept = {key: p for key, p in source.partitions.items() if within(key.hour, start, end)}
            return replace(source, partitions=kept, table=None, devices={})

        provenance = tuple(replace(each, devices={}) for each in self.provenance)
        sources, layers = tuple(map(cut, self.sources)), self.layers.part(start, last)
        return replace(self, sources=sources, provenance=provenance, layers=layers)

    def _reach(self, provisional: bool) -> int:
        return max(self.history_hours, CARRY_OVER_HOURS if provisional else 0)

    @property
    def _lookback_hours(self) -> int:
        return max(means.lookback_hours for means in self._means)

    @cached_property
    def _means(self) -> list[SourceMeans]:
        alone = sum(source.role == "sensors" for source in self.sources) == 1
        return [
            SourceMeans(s, self.pollutant, self.timezone, self.cache, "sensor" if alone else s.name)
            for s in self.sources
        ]

    @cached_property
    def _digests(self) -> tuple[list[pd.Timestamp], list[str]]:
        """The hours that have readings, in order, and a line for each."""
        found = defaultdict(list)
        for source in self.sources:
            for key, partition in source.partitions.items():
                found[key.hour].append(f"{source.name} {key.snapshot} {partition.digest}")
        hours = sorted(found)
        return hours, [f"{iso(hour)} {sorted(found[hour])}" for hour in hours]


def hours_held(sources: Iterable[Source], role: Role) -> set[pd.Timestamp]:
    return {key.hour for source in sources if source.role == role for key in source.partitions}

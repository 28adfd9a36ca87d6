"""A region's readings, frozen, and the window of them that each hour depends on."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Self

import pandas as pd

from geocal.grids.layers import Layers
from geocal.mapping.method import CARRY_OVER_HOURS
from geocal.mapping.window import DeferredHours, HourReadings, Window
from geocal.pollutants import Pollutant
from geocal.provenance import ROLES, Provenance, Role
from geocal.sources.archive import PartitionKey
from geocal.sources.means import SourceMeans, join_means
from geocal.sources.snapshots import hour_rows
from geocal.sources.source import Source
from geocal.storage import sha256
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
    """

    sources: tuple[Source, ...]
    provenance: tuple[Provenance, ...]
    pollutant: Pollutant
    timezone: str | None
    history_hours: int
    simulated: bool = False
    layers: Layers = field(default_factory=Layers)
    _recent: dict[int, HourReadings] = field(default_factory=dict, init=False, repr=False)
    _hour_digests: dict[int, str] = field(default_factory=dict, init=False, repr=False)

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

    def excluded(self, hour: pd.Timestamp) -> set[tuple[str, str]]:
        """The source and id of each instrument that the operator rules out of an hour."""
        return {(means.source.name, id) for means in self._means for id in means.excluded(hour)}

    def window(self, hour: pd.Timestamp, provisional: bool = False) -> Window:
        """All that an hour's map depends on. A `provisional` one needs earlier hours' windows."""
        starts = self._starts(hour, provisional)
        for old in self._recent.keys() - set(starts):
            del self._recent[old]
        hours = DeferredHours([*map(self._hour_digest, starts)], partial(self._read, starts))
        stand_ins = (s for s in self.sources if PartitionKey(hour, True) in s.partitions)
        made = {s.name: time for s in stand_ins if (time := hour_rows(hour, s.partitions)[1])}
        notes = [
            f"The readings of {name} are one snapshot, made at {iso(time)}, "
            "not a mean of this hour."
            for name, time in made.items()
        ]
        notes += [f"In all of {s.name}: {note}" for s in self.sources for note in s.notes]
        notes += [note for means in self._means for note in means.notes(hour)]
        return Window(
            hour,
            hours,
            self.pollutant,
            self.provenance,
            tuple(notes),
            made,
            self.simulated,
            self.digest(hour, provisional),
        )

    def digest(self, hour: pd.Timestamp, provisional: bool = False) -> str:
        """Changes whenever an hour's window would, and reads nothing."""
        hours = map(self._hour_digest, self._starts(hour, provisional))
        return sha256("".join(hours))

    def under(self, provenance: tuple[Provenance, ...]) -> Self:
        """The same readings under a folder's terms."""
        return self if provenance == self.provenance else replace(self, provenance=provenance)

    def with_archive(self) -> Self:
        """As it was before its files lost their oldest hours, if they are a rolling export."""
        reach = (self.history_hours + self._lookback_hours) * HOUR
        hours = self.mappable_hours()
        # Files that are shorter than a window stand alone.
        if max(hours) - min(hours) < self.history_hours * HOUR:
            return self
        return replace(self, sources=tuple(s.with_archive(reach) for s in self.sources))

    def part(self, first: pd.Timestamp, last: pd.Timestamp) -> Self:
        """Only what is needed for the hours from `first` to `last`, to send to a worker."""
        start = first - (self.history_hours + self._lookback_hours) * HOUR
        end = last + HOUR

        def cut(source: Source) -> Source:
            kept = {key: p for key, p in source.partitions.items() if within(key.hour, start, end)}
            return replace(source, partitions=kept, table=None, devices={})

        provenance = tuple(replace(each, devices={}) for each in self.provenance)
        sources = tuple(map(cut, self.sources))
        return replace(self, sources=sources, provenance=provenance)

    def _starts(self, hour: pd.Timestamp, provisional: bool) -> list[int]:
        """The Unix times of a window's hours, newest first."""
        reach = self.history_hours + (CARRY_OVER_HOURS if provisional else 0)
        newest = int(hour.timestamp())
        return [newest - 3600 * age for age in range(reach + 1)]

    @property
    def _lookback_hours(self) -> int:
        return max(means.lookback_hours for means in self._means)

    @cached_property
    def _means(self) -> list[SourceMeans]:
        alone = sum(source.role == "sensors" for source in self.sources) == 1
        concealed = {each.name for each in self.provenance if each.terms.conceals_positions}
        return [
            SourceMeans(
                source,
                self.pollutant,
                self.timezone,
                default_type="sensor" if alone else source.name,
                coarse=source.name in concealed,
            )
            for source in self.sources
        ]

    def _read(self, starts: list[int], age: int) -> HourReadings:
        if (start := starts[age]) not in self._recent:
            self._recent[start] = self.readings(pd.Timestamp(start, unit="s", tz="UTC"))
        return self._recent[start]

    def _hour_digest(self, start: int) -> str:
        """Changes whenever the `readings` of the hour that begins at this Unix time would."""
        if start not in self._hour_digests:
            hour = pd.Timestamp(start, unit="s", tz="UTC")
            parts = str(start), self.layers.digest(hour), *(m.digest(hour) for m in self._means)
            self._hour_digests[start] = sha256("\n".join(parts))
        return self._hour_digests[start]


def hours_held(sources: Iterable[Source], role: Role) -> set[pd.Timestamp]:
    return {key.hour for source in sources if source.role == role for key in source.partitions}

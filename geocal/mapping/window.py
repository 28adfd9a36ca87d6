"""All that an hour's map depends on, besides the grid and the method."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import pandas as pd

from geocal.mapping.layers import Layer
from geocal.mapping.points import Points, Tables
from geocal.pollutants import PM25, Pollutant
from geocal.provenance import Provenance
from geocal.times import HOUR


@dataclass(frozen=True, eq=False)
class HourReadings(Tables):
    """One hour of `hourly_means`, and its gridded inputs. Either table may be empty."""

    sensors: pd.DataFrame = field(default_factory=Points)
    stations: pd.DataFrame = field(default_factory=Points)
    layers: Mapping[str, Layer | None] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class DeferredHours(Sequence[HourReadings]):
    """Hours that are `read` by age only if needed: one whose digest is in a cache is not."""

    digests: Sequence[str]
    read: Callable[[int], HourReadings]

    def __len__(self) -> int:
        return len(self.digests)

    def __getitem__(self, age: Any) -> Any:
        ages = range(len(self))[age]
        return self.read(ages) if isinstance(ages, int) else tuple(map(self.read, ages))


@dataclass(frozen=True, eq=False)
class Window:
    """An hour's readings and those of the hours before it.

    Attributes
    ----------
    hours : sequence of HourReadings
        By age: the first is the hour that begins at `start`.
    sources : tuple of Provenance
    notes : tuple of str
        What the reader has to say about these readings.
    snapshots : mapping
        For each source whose readings in this hour are one snapshot, when it was made.
    digest : str
        Changes whenever the readings do.
    """

    start: pd.Timestamp
    hours: Sequence[HourReadings]
    pollutant: Pollutant = PM25
    sources: tuple[Provenance, ...] = ()
    notes: tuple[str, ...] = ()
    snapshots: Mapping[str, pd.Timestamp] = field(default_factory=dict)
    simulated: bool = False
    digest: str = ""

    @property
    def keys(self) -> Sequence[Hashable]:
        """What a cache knows each hour by."""
        return self.hours.digests if isinstance(self.hours, DeferredHours) else self.hours

    @classmethod
    def of(
        cls,
        sensors: pd.DataFrame,
        stations: pd.DataFrame,
        start: pd.Timestamp,
        history_hours: int = 72,
        pollutant: Pollutant = PM25,
    ) -> Self:
        """From two tables of `hourly_means`."""
        times = (start - age * HOUR for age in range(history_hours + 1))
        hours = ([t[t["time"] == time] for t in (sensors, stations)] for time in times)
        return cls(start, tuple(HourReadings(*tables) for tables in hours), pollutant)

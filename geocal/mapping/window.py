"""All that an hour's map depends on, besides the grid and the method."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias, TypeVar

import pandas as pd

from geocal.area import Area
from geocal.flags import Flag
from geocal.mapping.instruments import Instruments, Observations, check_station_count, numbers
from geocal.mapping.layers import Layer, layer_values
from geocal.mapping.qc.readings import instruments_in
from geocal.pollutants import PM25, Pollutant
from geocal.provenance import FEWEST_TO_CONCEAL, Provenance, Role

# What a method has worked out of each hour, for one grid and one method. It changes only the speed.
Cache: TypeAlias = dict[Hashable, Any]
Record = TypeVar("Record")


@dataclass(frozen=True, eq=False)
class HourReadings:
    """One hour of `hourly_means`, and its gridded inputs. Either table may be empty."""

    sensors: pd.DataFrame = field(default_factory=pd.DataFrame)
    stations: pd.DataFrame = field(default_factory=pd.DataFrame)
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


class ObservedWindow:
    """A window's hours as methods take them: placed in an area, and flagged.

    Parameters
    ----------
    reach_m : float
        Instruments farther than this outside the area are flagged. [m]
    cache : Cache
        Hours that have left the window are taken out of it.
    """

    def __init__(self, window: Window, area: Area, reach_m: float, cache: Cache) -> None:
        self.window, self.area, self.reach_m, self._cache = window, area, reach_m, cache
        for old in cache.keys() - set(window.keys):
            del cache[old]
        self.now = self._observe(0)

    def __len__(self) -> int:
        return len(self.window.hours)

    def __getitem__(self, age: int) -> Observations:
        return self._observe(age) if age else self.now

    def records(self, summarise: Callable[[Observations], Record], oldest: int) -> list[Record]:
        """What `summarise` makes of each hour up to the age `oldest`, newest first.

        The list ends with the oldest hour that has any readings.
        """
        keys = self.window.keys[: oldest + 1]
        # Oldest first, which is the order that readers are quick in.
        for age in reversed(range(len(keys))):
            if keys[age] not in self._cache:
                hour = self.window.hours[age]
                heard = len(hour.sensors) or len(hour.stations)
                self._cache[keys[age]] = summarise(self[age]) if heard else None
        found = [self._cache[key] for key in keys]
        while len(found) > 1 and found[-1] is None:
            found.pop()
        if None in found:
            blank = summarise(Observations(*(each.rows(slice(0)) for each in self.now)))
            found = [record or blank for record in found]
        return found

    def _observe(self, age: int) -> Observations:
        hour = self.window.hours[age]
        stations = self._instruments(hour.stations, "stations", hour.layers)
        check_station_count(stations.usable.sum())
        sensors = self._instruments(hour.sensors, "sensors", hour.layers)
        faults = {Flag.IMPOSSIBLE: sensors.value < self.window.pollutant.lowest_sensor}
        sensors = sensors.flagged(faults)
        for source in self.window.sources:
            if not source.terms.publish_sensors:
                used = (sensors.source == source.name) & sensors.usable
                sensors = sensors.flagged({Flag.WITHHELD: used & (used.sum() < FEWEST_TO_CONCEAL)})
        return Observations(sensors, stations)

    def _instruments(
        self, table: pd.DataFrame, role: Role, layers: Mapping[str, Layer | None]
    ) -> Instruments:
        several = sum(source.role == role for source in self.window.sources) > 1
        found = instruments_in(table, self.area, self.reach_m, several)
        if not layers:
            return found
        heights = numbers(table, "elevation")
        values = layer_values(layers, found.xy, self.area.metric_crs, own_heights=heights)
        return replace(found, layers=values)

"""A region's gridded inputs, hour by hour."""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatch
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from geocal.grids.fields import Extent
from geocal.grids.reading import Reader
from geocal.grids.store import LayerStore, Stored, loaded
from geocal.mapping.layers import BACKGROUND, Layer
from geocal.pollutants import POLLUTANTS
from geocal.settings import Region
from geocal.storage import drop_days
from geocal.times import HOUR, STAMP_PATTERN, stamp

# Fields up to this far apart are interpolated in time. Global models write every three hours.
LONGEST_STEP = 3 * HOUR


@dataclass
class Layers:
    """With no arguments, a region that has none.

    Attributes
    ----------
    static : mapping
        Those that serve every hour, standardised, by name.
    fields : mapping or None
        An hourly background's, by the middle of their periods.
    """

    static: dict[str, Layer] = field(default_factory=dict)
    fields: Mapping[pd.Timestamp, Stored | Layer] | None = None
    extent: Extent | None = None

    @classmethod
    def read(
        cls,
        region: Region,
        extent: Extent,
        span: tuple[pd.Timestamp, pd.Timestamp],
        archive: Path | None = None,
        from_archive: bool = False,
    ) -> Self:
        """Read what the hours of `span` need from the files, and keep it in the `archive`.

        A file that is there is always used. With `from_archive`, one that has gone is not missed.
        """
        first = stamp(span[0] - LONGEST_STEP)
        last = stamp(span[1] + HOUR + LONGEST_STEP)

        def wanted(key: str) -> bool:
            return first <= key <= last or not fnmatch(key, STAMP_PATTERN)

        layers = cls(extent=extent)
        inputs = region.static_grids | (
            {BACKGROUND: region.background} if region.background else {}
        )
        for name, settings in inputs.items():
            reader = Reader(name, extent, POLLUTANTS[region.pollutant], settings)
            store = LayerStore(reader, archive)
            if any(map(Path.exists, reader.paths)) or not (from_archive and store.can_stand_in()):
                store.fill(wanted)
            if reader.timeless_key in store:
                layers.static[name] = layers._standardised(name, loaded(store[reader.timeless_key]))
            else:
                layers.fields = {
                    pd.Timestamp(key): store[key] for key in sorted(store) if wanted(key)
                }
        return layers

    def of(self, hour: pd.Timestamp) -> Mapping[str, Layer | None]:
        """An hour's layers. A background that has not arrived is None."""
        if self.fields is None:
            return self.static
        shares = self._shares(hour)
        if not shares:
            return {**self.static, BACKGROUND: None}
        layers = [loaded(self.fields[time]) for time in shares]
        if len({(layer.values.shape, layer.transform) for layer in layers}) > 1:
            mean = layers[int(np.argmax(list(shares.values())))]
        else:
            values = np.tensordot(list(shares.values()), [each.values for each in layers], 1)
            mean = replace(layers[0], values=values)
        return {**self.static, BACKGROUND: self._standardised(BACKGROUND, mean)}

    def digest(self, hour: pd.Timestamp) -> str:
        """Changes with an hour's layers, and loads none."""
        static = [f"{name} {layer.digest}" for name, layer in self.static.items()]
        if self.fields is None:
            return repr(static)
        return repr((static, [(self.fields[t].digest, s) for t, s in self._shares(hour).items()]))

    def _shares(self, hour: pd.Timestamp) -> dict[pd.Timestamp, float]:
        """The fields whose weighted mean is the hour's: a line through its middle."""
        middle = hour + HOUR / 2
        times = self._times
        around = times[max(bisect_right(times, middle) - 1, 0) : bisect_left(times, middle) + 1]
        if len(around) == 2 and (step := around[1] - around[0]) <= LONGEST_STEP:
            share = (middle - around[0]) / step
            return {around[0]: 1 - share, around[1]: share}
        return {time: 1 for time in around if abs(time - middle) <= HOUR / 2}

    @cached_property
    def _times(self) -> list[pd.Timestamp]:
        return list(self.fields or ())

    def _standardised(self, name: str, layer: Layer) -> Layer:
        assert self.extent is not None
        return layer.standardised(name, self.extent.places, self.extent.crs)


def drop_fields_before(archive: Path, time: pd.Timestamp) -> None:
    for folder in filter(Path.is_dir, archive.glob(f"{BACKGROUND}*")):
        drop_days(folder, f"{time - LONGEST_STEP:%F}")

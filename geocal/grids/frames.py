"""What the readers of rasters and of NetCDF share."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import shapely

from geocal.area import transformer
from geocal.errors import InputError
from geocal.mapping.grid import Grid
from geocal.mapping.layers import Layer

# A finer raster is averaged to about this many pixels for each cell's side, or this many in all.
PIXELS_PER_CELL = 4
MOST_PIXELS_ACROSS = 2000
MOST_PLACES = 2000


class Frame(NamedTuple):
    """One field of a file. `time` is its instant, or the middle of the period that it averages."""

    time: pd.Timestamp | None
    unit: str
    read: Callable[[], Layer]


@dataclass(frozen=True, eq=False)
class Extent:
    """A region's cells, and the margin around them in which instruments count."""

    grid: Grid
    margin_m: float

    @property
    def crs(self) -> str:
        return self.grid.area.metric_crs

    @cached_property
    def box(self) -> shapely.Polygon:
        bounds = self.grid.area.outline(self.crs).bounds
        return shapely.box(*np.add(bounds, self.margin_m * np.array([-1, -1, 1, 1])))

    @cached_property
    def pixels(self) -> float:
        """How many are worth keeping along the longer side."""
        side = max(np.ptp(np.reshape(self.box.bounds, (2, 2)), axis=0))
        return min(PIXELS_PER_CELL * side / self.grid.resolution_m, MOST_PIXELS_ACROSS)

    @cached_property
    def places(self) -> np.ndarray:
        """Some of the cells, which stand for the region."""
        centres = self.grid.centres
        return centres[np.unique(np.linspace(0, len(centres) - 1, MOST_PLACES).astype(int))]

    def outline(self, crs: str) -> np.ndarray:
        """Points along the margin's edge. Longitudes run on past the antimeridian."""
        ring = shapely.get_coordinates(self.box.segmentize(self.box.length / 100))
        x, y = (change := transformer(self.crs, crs)).transform(*ring.T)
        degrees = change.target_crs is not None and change.target_crs.is_geographic
        return np.column_stack([np.unwrap(x, period=360) if degrees else x, y])


def misses_the_region(path: str | Path) -> InputError:
    return InputError(f"{path} has no values in the region. Check its extent and its CRS.")

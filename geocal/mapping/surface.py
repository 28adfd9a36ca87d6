"""Values that keep their georeferencing with them."""

from dataclasses import dataclass

import numpy as np
from affine import Affine
from numpy.typing import ArrayLike

from geocal.area import project


@dataclass(frozen=True, eq=False)
class Surface:
    """A north-up raster.

    Attributes
    ----------
    values : numpy.ndarray
        float32, shaped (rows, columns); NaN where there is no estimate.
    transform : affine.Affine
        From (column, row) to `crs`.
    crs : str
    """

    values: np.ndarray
    transform: Affine
    crs: str

    def sample(self, lon: ArrayLike, lat: ArrayLike) -> np.ndarray:
        """The value of the cell at each position; NaN outside the surface."""
        x, y = project(np.atleast_1d(lon), np.atleast_1d(lat), self.crs).T
        row = np.floor((y - self.transform.f) / self.transform.e)
        column = np.floor((x - self.transform.c) / self.transform.a)
        rows, columns = self.values.shape
        inside = (row >= 0) & (row < rows) & (column >= 0) & (column < columns)
        found = np.full(len(x), np.nan)
        found[inside] = self.values[row[inside].astype(int), column[inside].astype(int)]
        return found

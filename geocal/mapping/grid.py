"""The cells of a region."""

import hashlib
import math

import numpy as np
from affine import Affine
from rasterio.features import geometry_mask

from geocal.area import Area, transformer
from geocal.errors import InputError
from geocal.mapping.surface import Surface

MOST_CELLS = 50_000_000


class Grid:
    """The cells that touch an area. Their edges fall on multiples of the resolution.

    Parameters
    ----------
    area : Area
        The region.
    resolution_m : float
        The side of a cell. [m]

    Attributes
    ----------
    transform : affine.Affine
        From (column, row) to the area's CRS.
    inside : numpy.ndarray
        bool, shaped (rows, columns): the cells that are mapped.
    centres : numpy.ndarray
        The mapped cells' centres in the area's metres, shaped (cells, 2), row by row.
    digest : str
        A hash of the area and the resolution.

    Examples
    --------
    >>> import geocal
    >>> area = geocal.Area.within(geocal.read_boundary("19.8,49.9,20.2,50.2"))
    >>> grid = geocal.Grid(area, resolution_m=5000)
    >>> grid.surface(grid.centres[:, 0] * 0 + 12).sample(20.0, 50.0).item()
    12.0
    """

    def __init__(self, area: Area, resolution_m: float = 2000) -> None:
        self.area, self.resolution_m = area, resolution_m
        described = f"{area.crs} {float(resolution_m)}".encode() + area.boundary.wkb
        self.digest = hashlib.sha256(described).hexdigest()
        # The slack covers the ways that programs draw an edge between two vertices.
        slack = resolution_m / 20
        outline = area.outline(area.crs)
        west, south, east, north = np.add(outline.bounds, [-slack, -slack, slack, slack])
        left, top = math.floor(west / resolution_m), math.ceil(north / resolution_m)
        columns = math.ceil(east / resolution_m) - left
        rows = top - math.floor(south / resolution_m)
        if rows * columns > MOST_CELLS:
            raise InputError(
                f"A resolution of {resolution_m:g} m would make {columns:,} × {rows:,} = "
                f"{rows * columns:,} cells; the limit is {MOST_CELLS:,}. "
                "`resolution` is in metres: 2 km is 2000."
            )
        self.transform = Affine(
            resolution_m, 0, left * resolution_m, 0, -resolution_m, top * resolution_m
        )
        self.inside = geometry_mask(
            [outline.simplify(slack / 4).buffer(slack, quad_segs=2)],
            (rows, columns),
            self.transform,
            all_touched=True,
            invert=True,
        )
        self.centres = self.centres_of(*np.nonzero(self.inside))

    def centres_of(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The centres of some cells in the area's metres, shaped (cells, 2)."""
        x = self.transform.c + (columns + 0.5) * self.resolution_m
        y = self.transform.f - (rows + 0.5) * self.resolution_m
        if self.area.metric_crs != self.area.crs:
            x, y = transformer(self.area.crs, self.area.metric_crs).transform(x, y)
        return np.column_stack([x, y])

    def indices_of(self, xy: np.ndarray) -> np.ndarray:
        """The inverse of `centres_of`: a fractional row and column for each position."""
        x, y = transformer(self.area.metric_crs, self.area.crs).transform(*xy.T)
        from_corner = np.column_stack([self.transform.f - y, x - self.transform.c])
        return from_corner / self.resolution_m - 0.5

    def surface(self, values: np.ndarray) -> Surface:
        """A `Surface` from an array with one value for each of the `centres`."""
        filled = np.full(self.inside.shape, np.nan, dtype=np.float32)
        filled[self.inside] = values
        return Surface(filled, self.transform, self.area.crs)

"""Where a region's cells fall on a Web Mercator map. Worked out once per grid."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import shapely
from affine import Affine
from numpy.polynomial import chebyshev
from shapely.affinity import translate

from geocal.area import EARTH_RADIUS_M, Area, project, transformer
from geocal.mapping.result import HourResult

# Web Mercator ends here.
HIGHEST_LATITUDE = 85.05
PIXELS_PER_CELL = 2
MOST_PIXELS = 2_000_000
MOST_OUTLINE_POINTS = 8000
# The series that stands in for the projection is lengthened until it is this close. [cells]
SERIES_TOLERANCE = 1e-4

Outline = list[list[list[float]]]


@dataclass(frozen=True, eq=False)
class Frame:
    """A grid as a web map sees it.

    Attributes
    ----------
    bounds : list
        [[south, west], [north, east]]. Across the antimeridian, longitudes run past 180°.
    outline : list
        The boundary's rings, as [latitude, longitude] points.
    series : numpy.ndarray
        Chebyshev coefficients, shaped (2, n, n), from a Mercator position (down, across; -1 to 1
        over the bounds) to a fractional row and column. With them a page finds the cell under a
        finger in any CRS, with no projection library.
    shape : tuple
        The grid's rows and columns.
    """

    bounds: list[list[float]]
    outline: Outline
    series: np.ndarray
    shape: tuple[int, int]
    _cell_of_pixel: np.ndarray

    def warp(self, cells: np.ndarray, fill: int) -> np.ndarray:
        """An image over the bounds in which each pixel is the cell under its centre."""
        return np.append(cells, cells.dtype.type(fill))[self._cell_of_pixel]

    def describe(self) -> dict[str, Any]:
        """What a page needs to find cells."""
        return {"bounds": self.bounds, "shape": self.shape, "series": self.series.round(7).tolist()}


def frame_of(result: HourResult) -> Frame:
    """The frame of an hour's grid."""
    return _frame(result.grid.area, result.surface.transform, result.surface.values.shape)


@lru_cache(maxsize=2)
def _frame(area: Area, transform: Affine, shape: tuple[int, int]) -> Frame:
    rows, columns = shape
    middle = transform.c + transform.a * columns / 2, transform.f + transform.e * rows / 2
    outline = _in_one_piece(area.boundary, transformer(area.crs, "EPSG:4326").transform(*middle)[0])
    cell = math.degrees(transform.a / EARTH_RADIUS_M)
    west, south, east, north = outline.bounds
    south, north = np.clip(
        [south - 1.5 * cell, north + 1.5 * cell], -HIGHEST_LATITUDE, HIGHEST_LATITUDE
    ).round(6)
    margin = 1.5 * cell / math.cos(math.radians(max(-south, north)))
    west, east = round(west - margin, 6), round(east + margin, 6)
    top, bottom = np.degrees(np.arcsinh(np.tan(np.radians([north, south]))))

    nodes = chebyshev.chebpts1(32)
    down, across = (axis.ravel() for axis in np.meshgrid(nodes, nodes))
    lat = np.degrees(np.arctan(np.sinh(np.radians(np.interp(down, [-1, 1], [top, bottom])))))
    x, y = project(np.interp(across, [-1, 1], [west, east]), lat, area.crs).T
    cells = np.column_stack([(y - transform.f) / transform.e, (x - transform.c) / transform.a])
    series = _fit_series(down, across, cells)

    # Cells look smallest on the side nearest the equator.
    pixel = cell / math.cos(math.radians(np.clip(0, south, north))) / PIXELS_PER_CELL
    pixel = max(pixel, math.sqrt((top - bottom) * (east - west) / MOST_PIXELS))
    down, across = [_pixel_centres(math.ceil(span / pixel)) for span in (top - bottom, east - west)]
    row, column = (np.floor(chebyshev.chebgrid2d(down, across, terms)) for terms in series)
    inside = (row >= 0) & (row < rows) & (column >= 0) & (column < columns)
    cell_of_pixel = np.where(inside, row * columns + column, -1).astype(np.intp)
    bounds = [[float(south), west], [float(north), east]]
    return Frame(bounds, _rings(outline, cell / 20), series, shape, cell_of_pixel)


def _in_one_piece(boundary: shapely.Geometry, middle_lon: float) -> shapely.Geometry:
    """The boundary with any parts beyond the antimeridian moved next to the rest."""
    parts = shapely.get_parts(shapely.make_valid(boundary, method="structure"))
    return shapely.union_all(
        [translate(part, 360 * round((middle_lon - part.centroid.x) / 360)) for part in parts]
    )


def _fit_series(down: np.ndarray, across: np.ndarray, cells: np.ndarray) -> np.ndarray:
    known = np.isfinite(cells).all(axis=1)
    for degree in (4, 6, 9, 13, 20):
        terms = chebyshev.chebvander2d(down[known], across[known], [degree, degree])
        coefficients = np.linalg.lstsq(terms, cells[known], rcond=None)[0]
        if abs(terms @ coefficients - cells[known]).max() < SERIES_TOLERANCE:
            break
    return coefficients.T.reshape(2, degree + 1, degree + 1)


def _pixel_centres(count: int) -> np.ndarray:
    return (2 * np.arange(count) + 1) / count - 1


def _rings(outline: shapely.Geometry, tolerance: float) -> Outline:
    """The rings of an outline, simplified until they are light enough for a page."""
    while True:
        # An edge that is straight in degrees bends on a Mercator map.
        light = outline.simplify(tolerance, preserve_topology=False).segmentize(0.5)
        if shapely.get_num_coordinates(light) <= MOST_OUTLINE_POINTS:
            break
        tolerance *= 2
    rings = shapely.get_rings(shapely.get_parts(outline if light.is_empty else light))
    return [shapely.get_coordinates(ring)[:, ::-1].round(5).tolist() for ring in rings]

"""Where a region's cells fall on a Web Mercator map."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import shapely
from numpy.polynomial import chebyshev
from shapely.affinity import translate

from geocal.area import EARTH_RADIUS_M, outline_of, project, transformer
from geocal.errors import InputError
from geocal.mapping.surface import Surface
from geocal.publish.summary import StoredSummary
from geocal.publish.web.places import Outline, town_labels

# Web Mercator ends here.
HIGHEST_LATITUDE = 85.05
PIXELS_PER_CELL = 2
MOST_PIXELS = 2_000_000
MOST_OUTLINE_POINTS = 8000
# The series that stands in for the projection is lengthened until it is this close. [cells]
SERIES_TOLERANCE = 1e-4

# The degrees to try for that series, and the points a side that it is fitted to.
SERIES_DEGREES = (4, 6, 9, 13, 20)
SERIES_NODES = 32
# The image reaches this many cells past the boundary.
MARGIN_CELLS = 1.5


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

    @classmethod
    def of(cls, boundary: shapely.Geometry, surface: Surface) -> Self:
        """The frame of a surface's grid, within a boundary in degrees."""
        transform = surface.transform
        rows, columns = surface.values.shape
        middle = transform.c + transform.a * columns / 2, transform.f + transform.e * rows / 2
        whole = _in_one_piece(boundary, surface.crs, middle)
        cell = math.degrees(transform.a / EARTH_RADIUS_M)
        west, south, east, north = whole.bounds
        if south > HIGHEST_LATITUDE or north < -HIGHEST_LATITUDE:
            raise InputError("Web maps end at 85° of latitude. Leave `map` out of `products`.")
        south = round(max(south - MARGIN_CELLS * cell, -HIGHEST_LATITUDE), 6)
        north = round(min(north + MARGIN_CELLS * cell, HIGHEST_LATITUDE), 6)
        margin = MARGIN_CELLS * cell / math.cos(math.radians(max(-south, north)))
        west = round(west - margin, 6)
        east = round(east + margin, 6)
        top, bottom = np.degrees(np.arcsinh(np.tan(np.radians([north, south]))))

        nodes = chebyshev.chebpts1(SERIES_NODES)
        down, across = (axis.ravel() for axis in np.meshgrid(nodes, nodes))
        lat = np.degrees(np.arctan(np.sinh(np.radians(np.interp(down, [-1, 1], [top, bottom])))))
        x, y = project(np.interp(across, [-1, 1], [west, east]), lat, surface.crs).T
        cells = np.column_stack([(y - transform.f) / transform.e, (x - transform.c) / transform.a])
        series = _fit_series(down, across, cells)

        # Cells look smallest on the side nearest the equator.
        pixel = cell / math.cos(math.radians(np.clip(0, south, north))) / PIXELS_PER_CELL
        pixel = max(pixel, math.sqrt((top - bottom) * (east - west) / MOST_PIXELS))
        down = _pixel_centres(math.ceil((top - bottom) / pixel))
        across = _pixel_centres(math.ceil((east - west) / pixel))
        row, column = (np.floor(chebyshev.chebgrid2d(down, across, terms)) for terms in series)
        inside = (row >= 0) & (row < rows) & (column >= 0) & (column < columns)
        cell_of_pixel = np.where(inside, row * columns + column, -1).astype(np.intp)
        bounds = [[south, west], [north, east]]
        return cls(bounds, _rings(whole, transform.a), series, (rows, columns), cell_of_pixel)

    @cached_property
    def towns(self) -> list[list[Any]]:
        """The `town_labels` inside the outline."""
        return town_labels(self.outline)

    def warp(self, cells: np.ndarray, fill: int) -> np.ndarray:
        """An image over the bounds in which each pixel is the cell under its centre."""
        return np.append(cells, cells.dtype.type(fill))[self._cell_of_pixel]

    def describe(self) -> dict[str, Any]:
        """What a page needs to find cells."""
        return {"bounds": self.bounds, "shape": self.shape, "series": self.series.round(7).tolist()}


def stored_outline(boundary: shapely.Geometry, summary: StoredSummary) -> Outline:
    """The outline that the frame of a stored hour has."""
    middle = shapely.box(*summary["bounds"]).centroid.coords[0]
    return _rings(_in_one_piece(boundary, summary["crs"], middle), summary["resolution_m"])


def boundary_of_cells(surface: Surface) -> shapely.Geometry:
    """The edge of the cells that have a value, in degrees."""
    mapped = np.isfinite(surface.values)
    if not mapped.any():
        raise InputError("No cell has a value, so there is nothing to draw.")
    to_degrees = transformer(surface.crs, "EPSG:4326").transform

    def unwrapped(points: np.ndarray) -> np.ndarray:
        lon, lat = to_degrees(*points.T)
        return np.column_stack([np.unwrap(lon, period=360), lat])

    return shapely.transform(
        outline_of(mapped, surface.transform).segmentize(surface.transform.a), unwrapped
    )


def _in_one_piece(
    boundary: shapely.Geometry, crs: str, middle: tuple[float, float]
) -> shapely.Geometry:
    """The boundary, with any parts beyond the antimeridian moved next to the grid's middle."""
    middle_lon, _ = transformer(crs, "EPSG:4326").transform(*middle)
    parts = shapely.get_parts(shapely.make_valid(boundary, method="structure"))
    return shapely.union_all(
        [translate(part, 360 * round((middle_lon - part.centroid.x) / 360)) for part in parts]
    )


def _fit_series(down: np.ndarray, across: np.ndarray, cells: np.ndarray) -> np.ndarray:
    known = np.isfinite(cells).all(axis=1)
    for degree in SERIES_DEGREES:
        terms = chebyshev.chebvander2d(down[known], across[known], [degree, degree])
        coefficients = np.linalg.lstsq(terms, cells[known], rcond=None)[0]
        if abs(terms @ coefficients - cells[known]).max() < SERIES_TOLERANCE:
            break
    return coefficients.T.reshape(2, degree + 1, degree + 1)


def _pixel_centres(count: int) -> np.ndarray:
    return (2 * np.arange(count) + 1) / count - 1


def _rings(outline: shapely.Geometry, resolution_m: float) -> Outline:
    """The rings of an outline, simplified until they are light enough for a page."""
    tolerance = math.degrees(resolution_m / EARTH_RADIUS_M) / 20
    while True:
        # An edge that is straight in degrees bends on a Mercator map.
        light = outline.simplify(tolerance, preserve_topology=False).segmentize(0.5)
        if shapely.get_num_coordinates(light) <= MOST_OUTLINE_POINTS:
            break
        tolerance *= 2
    rings = shapely.get_rings(shapely.get_parts(outline if light.is_empty else light))
    return [shapely.get_coordinates(ring)[:, ::-1].round(5).tolist() for ring in rings]

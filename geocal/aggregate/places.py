"""Districts and points, tied once to the cells of the maps."""

import logging
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd
import shapely
import shapely.affinity

from geocal.aggregate.maps import HourlyMaps
from geocal.area import Area
from geocal.errors import InputError
from geocal.mapping.surface import Surface
from geocal.publish.summary import footprint
from geocal.readings import read_points, read_polygons
from geocal.settings import FileOptions

logger = logging.getLogger(__name__)

NO_CELLS = np.empty(0, dtype=int), np.empty(0)
EARTH_RADIUS_KM = 6371.0072


class Places(Protocol):
    """`labels` has one row for each place."""

    @property
    def labels(self) -> pd.DataFrame: ...

    def means(self, layers: np.ndarray) -> np.ndarray:
        """Shaped (layers, weightings, places). The second weighting, if any, is by people."""

    def details(self, values: np.ndarray) -> dict[str, np.ndarray]:
        """An hour's further columns. In their names, braces stand for the pollutant."""


@dataclass(frozen=True, eq=False)
class _Points:
    labels: pd.DataFrame
    cells: np.ndarray  # positions in the flattened raster; -1 off the map

    def means(self, layers: np.ndarray) -> np.ndarray:
        found = layers.reshape(len(layers), 1, -1)[..., self.cells]
        return np.where(self.cells >= 0, found, np.nan)

    def details(self, values: np.ndarray) -> dict[str, np.ndarray]:
        return {}


@dataclass(frozen=True, eq=False)
class Districts:
    """Polygons, cut into pieces by the maps' cells.

    Attributes
    ----------
    features, outlines, areas_km2
        Each district's attributes, its shape in the maps' CRS, and its area on the globe.
    owners, cells, weights, people : numpy.ndarray
        For each piece: its district, its cell, its share of the district's area, and its people.
    """

    labels: pd.DataFrame
    features: pd.DataFrame
    outlines: np.ndarray
    areas_km2: np.ndarray
    owners: np.ndarray
    cells: np.ndarray
    weights: np.ndarray
    people: np.ndarray | None = None

    def inhabited(self, people: np.ndarray | None) -> Self:
        totals = np.bincount(self.owners, people, len(self.labels)).round().astype(int)
        return replace(self, labels=self.labels.assign(population=totals), people=people)

    def means(self, layers: np.ndarray) -> np.ndarray:
        values = layers.reshape(len(layers), 1, -1).take(self.cells, axis=2)
        weights = self._weightings * ~(unknown := np.isnan(values[0]))
        sums = self._reduce(np.add, np.where(unknown, 0, values) * weights)
        totals = self._reduce(np.add, weights)
        return (sums / np.where(totals > 0, totals, np.nan)).astype(np.float32)

    def details(self, values: np.ndarray) -> dict[str, np.ndarray]:
        values = values.take(self.cells)
        return {
            "{}_min": self._reduce(np.fmin, values),
            "{}_max": self._reduce(np.fmax, values),
            "mapped_share": self._reduce(np.add, self.weights * ~np.isnan(values), 0).clip(max=1),
        }

    def _reduce(self, by: np.ufunc, pieces: np.ndarray, absent: float = np.nan) -> np.ndarray:
        """From a last axis of pieces to one of districts."""
        found = np.full((*pieces.shape[:-1], len(self.labels)), absent, pieces.dtype)
        present, starts = self._runs
        found[..., present] = by.reduceat(pieces, starts, axis=-1)
        return found

    @cached_property
    def _runs(self) -> tuple[np.ndarray, np.ndarray]:
        return np.unique(self.owners, return_index=True)

    @cached_property
    def _weightings(self) -> np.ndarray:
        return np.array([each for each in (self.weights, self.people) if each is not None])


def points_on(maps: HourlyMaps, source: Any, options: FileOptions | None = None) -> Places:
    """The points of a file or table, each once: a file of readings serves too."""
    points = read_points(source, options)[["id", "lon", "lat"]].drop_duplicates(ignore_index=True)
    # The same look-up as every other sample of a surface, on a raster of the cells' own numbers.
    numbers = np.arange(maps.shape[0] * maps.shape[1]).reshape(maps.shape)
    found = Surface(numbers, maps.transform, maps.crs).sample(points["lon"], points["lat"])
    places = _Points(points, np.nan_to_num(found, nan=-1).astype(int))
    _check_overlap(maps, places, places.cells >= 0, "points")
    return places


def districts_on(
    maps: HourlyMaps, source: Any, name_column: str | None = None, layer: str | None = None
) -> Districts:
    """The polygons of a file or GeoDataFrame. Each feature is one district."""
    districts = read_polygons(source, layer).reset_index(drop=True)
    labels = pd.DataFrame({"district": _names(districts, name_column)})
    labels["feature"] = np.arange(1, len(labels) + 1)
    # Far from the region its CRS gives nonsense, so only what lies near the grid is projected.
    box = footprint(maps.summary)[0].buffer(0.1, join_style="mitre")
    near = shapely.union_all([shapely.affinity.translate(box, turn) for turn in (-360, 0, 360)])
    clipped = districts.intersection(near)
    whole = _true_areas(districts.geometry)
    kept = _true_areas(clipped) / np.where(whole > 0, whole, 1)

    cells, weights, outlines = [], [], []
    for shape, share in zip(clipped, kept, strict=True):
        (found, areas), outline = NO_CELLS, shapely.Polygon()
        if share > 0:
            outline = Area(shape, maps.crs).outline(maps.crs)
        if outline.area > 0:
            found, areas = _overlaps(outline, maps)
            areas = areas * share / outline.area
        outlines.append(outline)
        cells.append(found)
        weights.append(areas)
    sizes = np.array([len(found) for found in cells])
    owners = np.repeat(np.arange(len(labels)), sizes)
    features = pd.DataFrame(districts.drop(columns="geometry"))
    pieces = owners, np.concatenate(cells), np.concatenate(weights)
    shapely.prepare(shapes := np.array(outlines, dtype=object))
    places = Districts(labels, features, shapes, whole, *pieces)
    _check_overlap(maps, places, sizes > 0, "districts")
    return places


def _true_areas(shapes: Any) -> np.ndarray:
    """Areas on the globe, by Lambert's cylindrical equal-area projection. [km²]"""
    flat = shapely.transform(
        shapely.segmentize(np.asarray(shapes), 1),
        lambda degrees: np.column_stack([degrees[:, 0], np.sin(np.radians(degrees[:, 1]))]),
    )
    return np.radians(shapely.area(flat)) * EARTH_RADIUS_KM**2


def _names(districts: pd.DataFrame, column: str | None) -> pd.Series:
    """The named column; else the one called name, or the text that best tells features apart."""
    columns = [str(name) for name in districts if name != "geometry"]
    if column is not None and column not in columns:
        raise InputError(
            f"The districts have no column {column!r}. "
            f"Give `name_column` one of: {', '.join(columns) or '(they have none)'}."
        )

    def fitness(name: str) -> tuple[int, ...]:
        text, distinct = districts[name].dtype.kind == "O", districts[name].astype(str).nunique()
        return name.lower() == "name", "name" in name.lower(), distinct, text

    if not columns:
        return pd.Series(range(1, len(districts) + 1)).astype(str)
    return districts[column or max(columns, key=fitness)].astype("str")


def oriented_rings(shapes: Any) -> np.ndarray:
    """The polygons' outlines, anticlockwise, and their holes, clockwise."""
    # Twice, since a collection may hold a multipolygon.
    polygons = shapely.get_parts(shapely.get_parts(shapes))
    return shapely.get_rings(shapely.orient_polygons(polygons))


def _overlaps(outline: shapely.Geometry, maps: HourlyMaps) -> tuple[np.ndarray, np.ndarray]:
    """The cells that an outline overlaps, and the exact area that it has in each. [m²]

    By Green's theorem: each stretch of the outline adds its signed height to the area on its right.
    """
    size, (rows, columns) = maps.transform.a, maps.shape
    corners, ring = shapely.get_coordinates(oriented_rings(outline), return_index=True)
    # From here on a cell is the unit square at (column, row).
    corners = (corners - [maps.transform.c, maps.transform.f]) / [size, -size]
    left, top = np.floor(corners.min(axis=0)).clip(0, [columns, rows]).astype(int)
    right, bottom = np.ceil(corners.max(axis=0)).clip(0, [columns, rows]).astype(int)
    if left == right or top == bottom:
        return NO_CELLS
    # The rings are cut wherever they pass a cell's side, so each stretch lies in one cell.
    steps, joined = np.arange(len(corners)), ring[1:] == ring[:-1]
    cuts = np.sort(np.concatenate([steps, *(_crossings(axis, joined) for axis in corners.T)]))
    x, y = (np.interp(cuts, steps, axis) for axis in corners.T)
    heights = np.diff(y) * np.append(joined, False)[cuts[:-1].astype(int)]
    x, y = ((x[1:] + x[:-1]) / 2).clip(left, right) - left, (y[1:] + y[:-1]) / 2
    heights[(y < top) | (y >= bottom)] = 0
    column, row = x.astype(int), (y.clip(top, bottom - 1) - top).astype(int)
    changes = np.zeros((bottom - top, right - left + 2))
    np.add.at(changes, (row, column), heights * (column + 1 - x))
    np.add.at(changes, (row, column + 1), heights * (x - column))
    shares = changes[:, :-2].cumsum(axis=1)
    # An edge that runs along a cell's side leaves a sliver, which must not set a minimum.
    down, across = np.nonzero(shares > max(shares.max() * 1e-4, 1e-9 * abs(heights).max()))
    return (top + down) * columns + left + across, shares[down, across] * size**2


def _crossings(path: np.ndarray, joined: np.ndarray) -> np.ndarray:
    """Where a path passes whole numbers between its `joined` points, as fractional indices."""
    whole = np.floor(path)
    counts = abs(np.diff(whole)).astype(int) * joined
    edge = np.repeat(np.arange(len(counts)), counts)
    nth = np.arange(len(edge)) - (counts.cumsum() - counts)[edge]
    line = np.minimum(whole[edge], whole[edge + 1]) + 1 + nth
    return edge + (line - path[edge]) / (path[edge + 1] - path[edge])


def _check_overlap(maps: HourlyMaps, places: Places, on_grid: np.ndarray, kind: str) -> None:
    if not on_grid.any():
        west, south, east, north = footprint(maps.summary)[1]
        raise InputError(
            f"None of the {kind} lies on the maps, which span longitude {west:.2f} to {east:.2f} "
            f"and latitude {south:.2f} to {north:.2f}. Check their coordinates and CRS."
        )
    if blank := int(np.isnan(places.means(maps.read(maps.period.hours[-1])[None])).sum()):
        logger.warning(
            "%d of the %d %s lie outside the last hour's map; a row with no value is left empty.",
            *(blank, len(places.labels), kind),
        )

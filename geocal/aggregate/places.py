"""Districts and points, tied once to the cells of the maps."""

import logging
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd
import shapely
import shapely.affinity
from affine import Affine
from rasterio.features import geometry_mask

from geocal.aggregate.maps import HourlyMaps
from geocal.area import Area
from geocal.errors import InputError
from geocal.mapping.surface import Surface
from geocal.publish.summary import footprint
from geocal.readings import read_points, read_polygons
from geocal.settings import FileOptions

logger = logging.getLogger(__name__)

# In the name of a column, the braces stand for the pollutant.
VALUE = "{}"
NO_CELLS = np.empty(0, dtype=int), np.empty(0)


class Places(Protocol):
    """`labels` has one row for each place."""

    labels: pd.DataFrame

    def measure(self, maps: HourlyMaps, hour: pd.Timestamp) -> dict[str, np.ndarray]:
        """An hour's values by column, with `VALUE` among them."""


@dataclass
class _Points:
    labels: pd.DataFrame
    cells: np.ndarray  # positions in the flattened raster; -1 off the map

    def measure(self, maps: HourlyMaps, hour: pd.Timestamp) -> dict[str, np.ndarray]:
        layers = maps.read(hour), maps.read(hour, "low"), maps.read(hour, "high")
        found = (np.where(self.cells >= 0, layer.ravel()[self.cells], np.nan) for layer in layers)
        return dict(zip((VALUE, "{}_low", "{}_high"), found, strict=True))


@dataclass
class _Districts:
    """`owners`, `cells` and `weights` hold one entry for each piece of a cell in a district."""

    labels: pd.DataFrame
    owners: np.ndarray
    cells: np.ndarray
    weights: np.ndarray

    def measure(self, maps: HourlyMaps, hour: pd.Timestamp) -> dict[str, np.ndarray]:
        values, count = maps.read(hour).ravel()[self.cells], len(self.labels)
        known = ~np.isnan(values)
        values, owners, weights = values[known], self.owners[known], self.weights[known]
        mean, lowest, highest = np.full((3, count), np.nan, dtype=np.float32)
        mapped = np.bincount(owners, weights, count)
        np.divide(np.bincount(owners, weights * values, count), mapped, out=mean, where=mapped > 0)
        np.fmin.at(lowest, owners, values)
        np.fmax.at(highest, owners, values)
        return {
            VALUE: mean,
            "{}_min": lowest,
            "{}_max": highest,
            "mapped_share": mapped.clip(max=1),
        }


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
) -> Places:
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

    cells, weights = [], []
    for shape, share in zip(clipped, kept, strict=True):
        found, areas = NO_CELLS
        if share > 0:
            outline = Area(shape, maps.crs).outline(maps.crs)
            found, areas = _overlaps(outline, maps)
            areas = areas * share / outline.area
        cells.append(found)
        weights.append(areas)
    sizes = np.array([len(found) for found in cells])
    owners = np.repeat(np.arange(len(labels)), sizes)
    places = _Districts(labels, owners, np.concatenate(cells), np.concatenate(weights))
    _check_overlap(maps, places, sizes > 0, "districts")
    return places


def _true_areas(shapes: Any) -> np.ndarray:
    """Areas in proportion to those on the globe: Lambert's cylindrical equal-area projection."""
    flat = shapely.transform(
        shapely.segmentize(np.asarray(shapes), 1),
        lambda degrees: np.column_stack([degrees[:, 0], np.sin(np.radians(degrees[:, 1]))]),
    )
    return shapely.area(flat)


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


def _overlaps(outline: shapely.Geometry, maps: HourlyMaps) -> tuple[np.ndarray, np.ndarray]:
    """The cells that an outline overlaps, and the exact area that it has in each. [m²]"""
    size, (rows, columns) = maps.transform.a, maps.shape
    origin = np.array([maps.transform.c, maps.transform.f])
    # From here on a cell is the unit square at (column, row).
    shape = shapely.transform(outline, lambda xy: (xy - origin) / [size, -size])
    lowest, highest = np.reshape(shape.bounds, (2, 2))
    left, top = np.floor(lowest).clip(0, [columns, rows]).astype(int)
    right, bottom = np.ceil(highest).clip(0, [columns, rows]).astype(int)
    if left == right or top == bottom:
        return NO_CELLS
    window = (bottom - top, right - left), Affine.translation(left, top)
    shares = geometry_mask([shape], *window, invert=True).astype(float)
    rings = shapely.get_rings(shapely.get_parts(shape))
    on_edge = geometry_mask(rings, *window, all_touched=True, invert=True)
    for row in np.flatnonzero(on_edge.any(axis=1)):
        # Cutting out the row first keeps a detailed coast from being walked for every cell.
        strip = shape.intersection(shapely.box(left, top + row, right, top + row + 1))
        column = np.flatnonzero(on_edge[row])
        squares = shapely.box(left + column, top + row, left + column + 1, top + row + 1)
        shares[row, column] = shapely.area(shapely.intersection(strip, squares))
    # An edge that runs along a cell's side leaves a sliver, which must not set a minimum.
    down, across = np.nonzero(shares > shares.max() * 1e-4)
    return (top + down) * columns + left + across, shares[down, across] * size**2


def _check_overlap(maps: HourlyMaps, places: Places, on_grid: np.ndarray, kind: str) -> None:
    if not on_grid.any():
        west, south, east, north = footprint(maps.summary)[1]
        raise InputError(
            f"None of the {kind} lies on the maps, which span longitude {west:.2f} to {east:.2f} "
            f"and latitude {south:.2f} to {north:.2f}. Check their coordinates and CRS."
        )
    if blank := int(np.isnan(places.measure(maps, maps.period.hours[-1])[VALUE]).sum()):
        logger.warning(
            "%d of the %d %s lie outside the last hour's map; a row with no value is left empty.",
            *(blank, len(places.labels), kind),
        )

"""People on the maps' cells and in districts, from a raster or from a column of the districts."""

import math
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import rasterio
import shapely
from affine import Affine
from pyproj import CRS, Geod, Transformer
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.windows import Window

from geocal.aggregate.maps import HourlyMaps
from geocal.aggregate.places import Districts
from geocal.errors import InputError

UNITS = ("count", "density")
# How a raster's name, unit or description says that it holds people per km².
DENSITY = re.compile(r"densit|km\W{0,2}[2²]|sq\w*\W*k(m|ilom)|square kilom|_pd_", re.IGNORECASE)
# A raster's cells are cut into parts, so that a map's cell is at least this many parts wide.
PARTS_ACROSS = 10
PARTS_AT_ONCE = 1_000_000


@dataclass(frozen=True, eq=False)
class Population:
    """Where people live.

    Attributes
    ----------
    cells : numpy.ndarray
        People in each cell, in the maps' shape.
    pieces : numpy.ndarray or None
        People in each of the districts' pieces of cells.
    note : str
        How the source was read.
    """

    cells: np.ndarray
    pieces: np.ndarray | None
    note: str


def population_on(
    maps: HourlyMaps, source: str | Path, unit: str | None, districts: Districts | None
) -> Population:
    """`source` is a raster, or a column of the districts. Each person is counted once."""
    if unit not in (None, *UNITS):
        raise InputError(f"`population_unit` {unit!r} is neither count nor density (per km²).")
    path = Path(source).expanduser()
    if districts and str(source) in districts.features and not path.is_file():
        found = _from_column(maps, districts, str(source), unit)
    elif path.is_file():
        found = _from_raster(maps, path, unit, districts)
    else:
        columns = districts.features.select_dtypes("number") if districts else []
        raise InputError(
            f"`population` {source} is no file, and no column of `districts`. Give a raster"
            + (f", or one of: {', '.join(map(str, columns))}." if len(list(columns)) else ".")
        )
    if not found.cells.any():
        raise InputError(f"`population` {source} has nobody on the maps. Check its place and CRS.")
    return found


def _from_column(
    maps: HourlyMaps, districts: Districts, column: str, unit: str | None
) -> Population:
    given = districts.features[column]
    people = pd.to_numeric(given, errors="coerce").astype(float)
    if len(bad := given[given.notna() & ~people.between(0, np.inf, inclusive="left")]):
        raise InputError(
            f"The districts' column {column!r} holds {bad.tolist()[0]!r}, which is not a number of "
            "people. Correct it, or give `population` another column."
        )
    people = people.fillna(0).to_numpy()
    if dense := unit == "density" or (unit is None and bool(DENSITY.search(column))):
        people = people * districts.areas_km2
    pieces = people[districts.owners] * districts.weights
    cells = np.bincount(districts.cells, pieces, math.prod(maps.shape)).reshape(maps.shape)
    read_as = "people per km²" if dense else "people"
    note = f"The column {column} is read as {read_as}, spread evenly over each district."
    if blank := int(given.isna().sum()):
        note += f" It is empty for {blank:,} of them, where nobody is counted."
    return Population(cells, pieces, note)


def _from_raster(
    maps: HourlyMaps, path: Path, unit: str | None, districts: Districts | None
) -> Population:
    cells = np.zeros(math.prod(maps.shape))
    pieces = np.zeros(len(districts.cells)) if districts else None
    try:
        with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
            raster = rasterio.open(path)
        with raster:
            if not raster.crs or raster.count != 1:
                fault = f"has {raster.count} bands" if raster.crs else "has no CRS"
                raise InputError(f"`population` {path} {fault}. Give a raster of one, with a CRS.")
            labels = path.name, *raster.units, *raster.descriptions, raster.tags().get("units")
            dense = unit == "density" or (unit is None and bool(DENSITY.search(str(labels))))
            for x, y, people in _parts(raster, maps, dense):
                column = np.floor((x - maps.transform.c) / maps.transform.a)
                row = np.floor((y - maps.transform.f) / maps.transform.e)
                on = (row >= 0) & (row < maps.shape[0]) & (column >= 0) & (column < maps.shape[1])
                on &= people > 0
                cell = (row * maps.shape[1] + column)[on].astype(int)
                cells += np.bincount(cell, people[on], len(cells))
                if districts and pieces is not None and on.any():
                    _add_to_pieces(pieces, districts, x[on], y[on], cell, people[on])
    except RasterioError:
        raise InputError(
            f"`population` {path} cannot be read as a raster. For polygons, give the file as "
            "`districts` and its column as `population`."
        ) from None
    note = f"{path.name} is read as people per {'km²' if dense else 'cell'}."
    return Population(cells.reshape(maps.shape), pieces, note)


def _parts(raster: Any, maps: HourlyMaps, dense: bool) -> Iterator[tuple[np.ndarray, ...]]:
    """The x, y and people of equal parts of each inhabited cell near the maps, in batches."""
    crs = CRS(raster.crs)
    to_maps, to_raster, to_degrees = (
        Transformer.from_crs(source, target, always_xy=True)
        for source, target in ((crs, maps.crs), (maps.crs, crs), (crs, crs.geodetic_crs))
    )
    west, south, east, north = maps.summary["bounds"]
    x, y = np.meshgrid(np.linspace(west, east, 50), np.linspace(south, north, 50))
    x, y = to_raster.transform(x, y)
    if crs.is_geographic:
        x = np.where(x + 360 <= raster.bounds.right, x + 360, x)
    seen = np.array(_moved(~raster.transform, x.ravel(), y.ravel()))
    seen = seen[:, np.isfinite(seen).all(axis=0)]
    if not seen.size:
        return
    size = raster.width, raster.height
    left, top = (np.floor(seen.min(axis=1)) - 1).clip(0, size).astype(int)
    right, bottom = (np.ceil(seen.max(axis=1)) + 1).clip(0, size).astype(int)

    def sides(column: np.ndarray, row: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Cells' true widths, and their areas, through their middles. [m, m²]"""
        steps = np.array([[0, 0.5], [1, 0.5], [0.5, 0], [0.5, 1]])
        a, b, c, d = (
            to_degrees.transform(*_moved(raster.transform, column + i, row + j)) for i, j in steps
        )
        (turn, _, width), (other, _, height) = (Geod(ellps="WGS84").inv(*p) for p in (a + b, c + d))
        return np.maximum(width, height), width * height * abs(np.sin(np.radians(turn - other)))

    step = max(1, PARTS_AT_ONCE // max(right - left, 1))
    for first in range(top, bottom if right > left else top, step):
        window = Window(left, first, right - left, min(step, bottom - first))
        values = raster.read(1, window=window, masked=True).astype(float).filled(np.nan)
        values = values * raster.scales[0] + raster.offsets[0]
        # Negative numbers stand for no data in many files that do not declare it.
        people = np.where((values > 0) & np.isfinite(values), values, 0)
        row, column = np.nonzero(people)
        if not len(row):
            continue
        if dense:
            people[row, column] *= sides(column + left, row + first)[1] / 1e6
        side_m = np.nan_to_num(sides(column[:1] + left, row[:1] + first)[0][0])
        across = int(np.clip(np.ceil(PARTS_ACROSS * side_m / maps.transform.a), 1, 1000))
        yield from _cut(people, across, raster.window_transform(window), to_maps)


def _cut(
    people: np.ndarray, across: int, transform: Affine, to_maps: Transformer
) -> Iterator[tuple[np.ndarray, ...]]:
    """Cut cells `across` ways. Projecting is slow, so it is done at nine nodes of each block."""
    side = math.ceil(PARTS_ACROSS / across)
    padded = np.pad(people / across**2, [(0, -length % side) for length in people.shape])
    blocks = padded.reshape(len(padded) // side, side, -1, side).swapaxes(1, 2)
    inhabited = np.argwhere(blocks.any(axis=(2, 3)))
    (down, along), weights = _interpolation(side * across)
    for some in np.array_split(inhabited, 1 + len(inhabited) * weights.shape[1] // PARTS_AT_ONCE):
        row, column = some.T
        nodes = side * (column[:, None] + along), side * (row[:, None] + down)
        places = np.array(to_maps.transform(*_moved(transform, *nodes)))
        x, y = np.where(np.isfinite(places), places, np.nan) @ weights
        parts = blocks[row, column].repeat(across, axis=1).repeat(across, axis=2)
        yield x.ravel(), y.ravel(), parts.ravel()


def _interpolation(across: int) -> tuple[np.ndarray, np.ndarray]:
    """Nine nodes in a unit square, and the weights that lead from them to its parts' middles.

    A parabola follows a projection to a few metres across 100 km.
    """
    middles = (np.arange(across) + 0.5) / across
    nodes = np.linspace(middles[0], middles[-1], 3)
    weights = np.linalg.solve(np.vander(nodes).T, np.vander(middles, 3).T)
    return np.reshape(np.meshgrid(nodes, nodes, indexing="ij"), (2, -1)), np.kron(weights, weights)


def _moved(by: Affine, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    # affine's own operator for this differs between its versions.
    return by.a * x + by.b * y + by.c, by.d * x + by.e * y + by.f


def _add_to_pieces(
    pieces: np.ndarray,
    districts: Districts,
    x: np.ndarray,
    y: np.ndarray,
    cell: np.ndarray,
    people: np.ndarray,
) -> None:
    """Count each part in the district that holds it, so a coastal cell loses nobody to the sea."""
    starts = np.searchsorted(districts.owners, np.arange(len(districts.labels) + 1))
    order = np.argsort(cell, kind="stable")
    # A hair's shift puts a part that lies on a border on one side of it.
    x, y, cell, people = x[order] + 1e-3, y[order] + 2e-3, cell[order], people[order]
    for outline, first, end in zip(districts.outlines, starts, starts[1:], strict=False):
        if first == end:
            continue
        own = districts.cells[first:end]
        rows = np.arange(*np.searchsorted(cell, [own[0], own[-1] + 1]))
        rows = rows[np.isin(cell[rows], own)]
        rows = rows[shapely.contains_xy(outline, x[rows], y[rows])]
        pieces[first:end] += np.bincount(np.searchsorted(own, cell[rows]), people[rows], len(own))

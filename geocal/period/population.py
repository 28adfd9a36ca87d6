"""People on the maps' cells and in districts, from a raster or from a column of the districts."""

import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
import pandas as pd
import rasterio
import shapely
from pyproj import CRS, Geod, Transformer
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.transform import AffineTransformer
from rasterio.windows import Window
from scipy.sparse import csr_array

from geocal.errors import InputError
from geocal.neighbours import chunks
from geocal.period.maps import HourlyMaps
from geocal.period.places import Districts, districts_on

# How a source's name, unit or description says what it holds. "Per km²" settles it first.
UNITS = {
    "density": re.compile(r"densit|km\W{0,2}[2²]|sq\w*\W*k(m|ilom)|square kilom|_pd_", re.I),
    "count": re.compile(r"counts?(?![a-z])|per.(cell|pixel)|_ppp_|ghs.pop", re.I),
}
# If the two readings' totals differ by less than this share, it does not matter which is meant.
SAME_TOTAL = 0.02
# A raster's cells are cut into parts, so that a map's cell is at least this many parts wide.
PARTS_ACROSS = 10
MOST_PARTS_ACROSS = 1000
PARTS_AT_ONCE = 1_000_000


class Geography(TypedDict, total=False):
    """The keywords that name districts and people. `district_table` describes them."""

    districts: Any
    name_column: str | None
    layer: str | None
    population: str | Path | None
    population_unit: str | None


@dataclass(frozen=True, eq=False)
class Residents:
    """The districts and the people, where they are given.

    Attributes
    ----------
    people : numpy.ndarray or None
        How many live in each cell, in the maps' shape.
    note : str
        How the population was read.
    """

    districts: Districts | None
    people: np.ndarray | None = None
    note: str = ""

    @property
    def outlines(self) -> np.ndarray | None:
        return self.districts.outlines if self.districts else None


def lay_out(
    maps: HourlyMaps,
    districts: Any = None,
    name_column: str | None = None,
    layer: str | None = None,
    population: str | Path | None = None,
    population_unit: str | None = None,
) -> Residents:
    """Put the districts and the people on the maps' cells. Each person is counted once."""
    if districts is None and (name_column or layer):
        raise InputError("`name_column` and `layer` describe a polygon file. Give `districts` too.")
    if population_unit not in (None, *UNITS):
        raise InputError(
            f"`population_unit` {population_unit!r} is neither count nor density (per km²)."
        )
    places = None if districts is None else districts_on(maps, districts, name_column, layer)
    if population is None:
        if population_unit:
            raise InputError("`population_unit` describes a population. Give `population` too.")
        return Residents(places)

    path = Path(population).expanduser()
    if path.is_file():
        layout = _from_raster(maps, path, population_unit, places)
    elif places and population in places.features:
        layout = _from_column(maps, places, str(population), population_unit)
    else:
        columns = list(places.features.select_dtypes("number")) if places else []
        raise InputError(
            f"`population` {population} is no file, and no column of `districts`. Give a raster"
            + (f", or one of: {', '.join(map(str, columns))}." if columns else ".")
        )
    if not np.any(layout.people):
        raise InputError(f"`population` {path} has nobody on the maps. Check its place and CRS.")
    return layout


def _stated_unit(words: str) -> str | None:
    return next((unit for unit, pattern in UNITS.items() if pattern.search(words)), None)


def _settled_unit(source: str, as_count: float, as_density: float) -> str:
    """The unit of a source that states none: either, if both give the same people."""
    if abs(as_count - as_density) > SAME_TOTAL * as_count:
        raise InputError(
            f"`population` {source} does not say what it holds. As counts it puts {as_count:,.0f} "
            f"people on the maps, and as people per km², {as_density:,.0f}. Give "
            '`population_unit="count"` or `population_unit="density"`.'
        )
    return "count"


def _inhabited(districts: Districts, people: csr_array) -> Districts:
    labels = districts.labels.assign(population=people.sum(axis=1).round().astype(int))
    return replace(districts, labels=labels, people=people)


def _from_column(
    maps: HourlyMaps, districts: Districts, column: str, unit: str | None
) -> Residents:
    given = districts.features[column]
    numbers = pd.to_numeric(given, errors="coerce").astype(float)
    bad = given[given.notna() & ~numbers.between(0, np.inf, inclusive="left")]
    if len(bad):
        raise InputError(
            f"The districts' column {column!r} holds {bad.tolist()[0]!r}, which is not a number of "
            "people. Correct it, or give `population` another column."
        )
    numbers = numbers.fillna(0).to_numpy()
    readings = np.array([numbers, numbers * districts.areas_km2])
    # A census counts whole people.
    unit = unit or _stated_unit(column) or (None if np.any(numbers % 1) else "count")
    unit = unit or _settled_unit(column, *readings @ districts.area.sum(axis=1))
    is_density = unit == "density"
    people = csr_array(districts.area * readings[int(is_density), :, None])
    read_as = "people per km²" if is_density else "people"
    note = f"The column {column} is read as {read_as}, spread evenly over each district."
    if given.isna().any():
        note += f" It is empty for {given.isna().sum():,} of them, where nobody is counted."
    return Residents(_inhabited(districts, people), people.sum(axis=0).reshape(maps.shape), note)


def _from_raster(
    maps: HourlyMaps, path: Path, unit: str | None, districts: Districts | None
) -> Residents:
    try:
        with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
            raster = rasterio.open(path)
        with raster:
            if not raster.crs or raster.count != 1:
                fault = f"has {raster.count} bands" if raster.crs else "has no CRS"
                raise InputError(f"`population` {path} {fault}. Give a raster of one, with a CRS.")
            words = path.name, *raster.units, *raster.descriptions, raster.tags().get("units")
            unit = unit or _stated_unit(str(words))
            if unit is None:
                totals = [_place(raster, maps, dense, None)[0].sum() for dense in (False, True)]
                unit = _settled_unit(str(path), *totals)
            people, districts = _place(raster, maps, unit == "density", districts)
    except RasterioError:
        raise InputError(
            f"`population` {path} cannot be read as a raster. For polygons, give the file as "
            "`districts` and its column as `population`."
        ) from None
    note = f"{path.name} is read as people per {'km²' if unit == 'density' else 'cell'}."
    return Residents(districts, people.reshape(maps.shape), note)


def _place(
    raster: Any, maps: HourlyMaps, is_density: bool, districts: Districts | None
) -> tuple[np.ndarray, Districts | None]:
    """Count each part in the cell and the district that hold it, so the sea takes nobody."""
    rows, columns = maps.shape
    cells = np.zeros(rows * columns)
    pieces = csr_array(districts.area.shape) if districts else None
    for x, y, people in _parts(raster, maps, is_density):
        row = np.floor((y - maps.transform.f) / maps.transform.e)
        column = np.floor((x - maps.transform.c) / maps.transform.a)
        part = np.flatnonzero((row >= 0) & (row < rows) & (column >= 0) & (column < columns))
        cell = np.nan_to_num(row * columns + column, posinf=0, neginf=0).astype(int)
        cells += np.bincount(cell[part], people[part], len(cells))
        if districts:
            parts_by_cell = csr_array((people[part], (cell[part], part)), (len(cells), len(x)))
            district, part = (districts.area @ parts_by_cell).nonzero()
            # A hair's shift puts a part that lies on a border on one side of it.
            inside = shapely.contains_xy(
                districts.outlines[district], x[part] + 1e-3, y[part] + 2e-3
            )
            entries = people[part] * inside, (district, cell[part])
            pieces += csr_array(entries, districts.area.shape)
    return cells, districts and _inhabited(districts, pieces)


def _parts(raster: Any, maps: HourlyMaps, is_density: bool) -> Iterator[tuple[np.ndarray, ...]]:
    """The x, y and people of equal parts of each inhabited cell near the maps, in batches."""
    crs = CRS(raster.crs)
    to_maps = Transformer.from_crs(crs, maps.crs, always_xy=True)
    to_degrees = Transformer.from_crs(crs, crs.geodetic_crs, always_xy=True)
    pixels = AffineTransformer(raster.transform)

    def sizes(row: np.ndarray, column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Cells' longer sides, and their areas, through their middles. [m, km²]"""
        left, right, top, bottom = (
            to_degrees.transform(*pixels.xy(row + down, column + along))
            for down, along in ((0, -0.5), (0, 0.5), (-0.5, 0), (0.5, 0))
        )
        heading, _, width = Geod(ellps="WGS84").inv(*left, *right)
        other, _, height = Geod(ellps="WGS84").inv(*top, *bottom)
        area_m2 = width * height * abs(np.sin(np.radians(heading - other)))
        return np.maximum(width, height), area_m2 / 1e6

    west, south, east, north = maps.summary["bounds"]
    x, y = np.mgrid[west:east:50j, south:north:50j].reshape(2, -1)
    x, y = to_maps.transform(x, y, direction="INVERSE")
    if crs.is_geographic:
        x = np.where(x + 360 <= raster.bounds.right, x + 360, x)
    seen = np.isfinite(x + y)
    if not seen.any():
        return
    corners = np.array(pixels.rowcol(x[seen], y[seen]))
    top, left = (corners.min(axis=1) - 1).clip(0, raster.shape)
    bottom, right = (corners.max(axis=1) + 2).clip(0, raster.shape)

    rows_at_once = max(1, PARTS_AT_ONCE // (right - left + 1))
    for first in range(top, bottom, rows_at_once):
        window = Window(left, first, right - left, min(rows_at_once, bottom - first))
        values = raster.read(1, window=window, masked=True).astype(float).filled(np.nan)
        values = values * raster.scales[0] + raster.offsets[0]
        # Negative numbers stand for no data in many files that do not declare it.
        inhabited = (values > 0) & np.isfinite(values)
        if not inhabited.any():
            continue
        row, column = np.add(np.argwhere(inhabited), (first, left)).T
        people = values[inhabited] * (sizes(row, column)[1] if is_density else 1)
        side_m = np.nan_to_num(sizes(row[:1], column[:1])[0][0])
        across = np.clip(np.ceil(PARTS_ACROSS * side_m / maps.transform.a), 1, MOST_PARTS_ACROSS)
        down, along = ((np.mgrid[:across, :across] + 0.5) / across - 0.5).reshape(2, -1)
        for some in chunks(len(people), len(down), PARTS_AT_ONCE):
            middles = pixels.xy(row[some, None] + down, column[some, None] + along)
            yield *to_maps.transform(*middles), np.repeat(people[some] / len(down), len(down))

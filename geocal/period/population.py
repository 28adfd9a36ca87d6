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
from pyproj import Transformer
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.transform import rowcol
from rasterio.windows import Window

from geocal.errors import InputError
from geocal.neighbours import chunks
from geocal.period.maps import HourlyMaps
from geocal.period.places import Places, districts_on, true_areas

# How a source's name, unit or description says what it holds. "Per km²" settles it first.
UNITS = {
    "density": re.compile(r"densit|km\W{0,2}[2²]|sq\w*\W*k(m|ilom)|square kilom|_pd_", re.I),
    "count": re.compile(r"counts?(?![a-z])|per.(cell|pixel)|_ppp_|ghs.pop", re.I),
}
# If the two readings' totals differ by less than this share, it does not matter which is meant.
SAME_TOTAL = 0.02
# A raster's pixels are cut into parts, so that a map's cell is at least this many parts wide.
PARTS_ACROSS = 10
MOST_PARTS_ACROSS = 1000
PIXELS_AT_ONCE = 1_000_000
PARTS_AT_ONCE = 200_000
# A pixel is projected at this many points each way, and its other parts are placed between them.
KNOTS = 3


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

    districts: Places | None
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
    features = pd.DataFrame()
    places = None
    if districts is not None:
        from geocal.readings import read_polygons

        features = read_polygons(districts, layer).reset_index(drop=True)
        places = districts_on(maps, features, name_column)
    if population is None:
        if population_unit:
            raise InputError("`population_unit` describes a population. Give `population` too.")
        return Residents(places)

    path = Path(population).expanduser()
    if path.is_file():
        layout = _from_raster(maps, path, population_unit, places)
    elif places and population in features:
        layout = _from_column(maps, places, features, str(population), population_unit)
    else:
        columns = list(features.select_dtypes("number"))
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


def _inhabited(districts: Places, people: np.ndarray) -> Places:
    """With the people of each piece as a second weighting."""
    labels = districts.labels.assign(population=districts.total(people).round().astype(int))
    return replace(districts, labels=labels, weights=[*districts.weights, people])


def _from_column(
    maps: HourlyMaps, districts: Places, features: Any, column: str, unit: str | None
) -> Residents:
    given = features[column]
    numbers = pd.to_numeric(given, errors="coerce").astype(float)
    bad = given[given.notna() & ~numbers.between(0, np.inf, inclusive="left")]
    if len(bad):
        raise InputError(
            f"The districts' column {column!r} holds {bad.tolist()[0]!r}, which is not a number of "
            "people. Correct it, or give `population` another column."
        )
    numbers = numbers.fillna(0).to_numpy()
    as_count = numbers[districts.place] * districts.weights[0]
    as_density = as_count * true_areas(features.geometry)[districts.place]
    # A census counts whole people.
    unit = unit or _stated_unit(column) or (None if np.any(numbers % 1) else "count")
    unit = unit or _settled_unit(column, as_count.sum(), as_density.sum())
    people = as_density if unit == "density" else as_count
    read_as = "people per km²" if unit == "density" else "people"
    note = f"The column {column} is read as {read_as}, spread evenly over each district."
    if given.isna().any():
        note += f" It is empty for {given.isna().sum():,} of them, where nobody is counted."
    cells = np.bincount(districts.cell, people, np.prod(maps.shape))
    return Residents(_inhabited(districts, people), cells.reshape(maps.shape), note)


def _from_raster(
    maps: HourlyMaps, path: Path, unit: str | None, districts: Places | None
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
            people, districts = _place(raster, maps, unit == "density", districts)
            if unit is None:
                _settled_unit(str(path), people.sum(), _place(raster, maps, True, None)[0].sum())
    except RasterioError:
        raise InputError(
            f"`population` {path} cannot be read as a raster. For polygons, give the file as "
            "`districts` and its column as `population`."
        ) from None
    note = f"{path.name} is read as people per {'km²' if unit == 'density' else 'cell'}."
    return Residents(districts, people.reshape(maps.shape), note)


def _place(
    raster: Any, maps: HourlyMaps, is_density: bool, districts: Places | None
) -> tuple[np.ndarray, Places | None]:
    """Count each part in the cell and the district that hold it, so the sea takes nobody."""
    cells = np.zeros(np.prod(maps.shape))
    in_pieces = np.zeros(len(districts.cell) if districts else 0)
    for x, y, people in _parts(raster, maps, is_density):
        on_grid, cell = maps.cells_at(x, y)
        np.add.at(cells, cell, people[on_grid])
        if districts:
            parts = pd.DataFrame({"part": np.flatnonzero(on_grid), "cell": cell})
            pieces = pd.DataFrame({"cell": districts.cell}).reset_index()
            piece, part = pieces.merge(parts)[["index", "part"]].to_numpy().T
            outlines = np.asarray(districts.outlines)[districts.place[piece]]
            # A hair's shift puts a part that lies on a border on one side of it.
            inside = shapely.contains_xy(outlines, x[part] + 1e-3, y[part] + 2e-3)
            np.add.at(in_pieces, piece, people[part] * inside)
    return cells, districts and _inhabited(districts, in_pieces)


def _parts(raster: Any, maps: HourlyMaps, is_density: bool) -> Iterator[tuple[np.ndarray, ...]]:
    """The x, y and people of equal parts of each inhabited pixel near the maps, in batches."""
    to_maps = Transformer.from_crs(raster.crs, maps.crs, always_xy=True)
    for row, column, values in _inhabited_pixels(raster, to_maps, maps.summary["bounds"]):
        if is_density:
            values *= np.linalg.norm(np.cross(*_sides(raster, row, column)), axis=1) / 1e6
        side_m = np.nan_to_num(np.linalg.norm(_sides(raster, row[:1], column[:1]), axis=2).max())
        across = np.clip(np.ceil(PARTS_ACROSS * side_m / maps.transform.a), 1, MOST_PARTS_ACROSS)
        middles = (np.arange(across) + 0.5) / across - 0.5
        knots = np.linspace(middles[0], middles[-1], min(len(middles), KNOTS))
        # Polynomial interpolation from the knots to the middles, in both directions.
        along = np.vander(middles, len(knots)) @ np.linalg.inv(np.vander(knots))
        between = np.kron(along, along).T
        down, aside = np.reshape(np.meshgrid(knots, knots), (2, -1))
        parts = len(middles) ** 2
        for some in chunks(len(values), parts, PARTS_AT_ONCE):
            spots = raster.xy(row[some, None] + down, column[some, None] + aside)
            x, y = np.reshape(to_maps.transform(*spots), (2, -1, len(down))) @ between
            yield x.ravel(), y.ravel(), np.repeat(values[some] / parts, parts)


def _inhabited_pixels(
    raster: Any, to_maps: Transformer, bounds: Any
) -> Iterator[tuple[np.ndarray, ...]]:
    """The row, column and value of each pixel with people near the maps' bounds, in batches."""
    west, south, east, north = bounds
    x, y = np.mgrid[west:east:50j, south:north:50j].reshape(2, -1)
    x, y = to_maps.transform(x, y, direction="INVERSE")
    if raster.crs.is_geographic:
        x = np.where(x + 360 <= raster.bounds.right, x + 360, x)
    seen = np.isfinite(x + y)
    if not seen.any():
        return
    corners = np.array(rowcol(raster.transform, x[seen], y[seen]))
    top, left = (corners.min(axis=1) - 1).clip(0, raster.shape)
    bottom, right = (corners.max(axis=1) + 2).clip(0, raster.shape)

    rows_at_once = max(1, PIXELS_AT_ONCE // (right - left + 1))
    for first in range(top, bottom, rows_at_once):
        window = Window(left, first, right - left, min(rows_at_once, bottom - first))
        values = raster.read(1, window=window, masked=True).astype(float).filled(np.nan)
        values = values * raster.scales[0] + raster.offsets[0]
        # Negative numbers stand for no data in many files that do not declare it.
        row, column = np.nonzero((values > 0) & np.isfinite(values))
        if len(row):
            yield first + row, left + column, values[row, column]


def _sides(raster: Any, row: np.ndarray, column: np.ndarray) -> np.ndarray:
    """Pixels' widths and heights, as vectors in space, shaped (2, pixels, 3). [m]"""
    to_space = Transformer.from_crs(raster.crs, "EPSG:4978", always_xy=True)
    spots = []
    for down, aside in (0, 0.5), (0, -0.5), (-0.5, 0), (0.5, 0):
        x, y = raster.xy(row + down, column + aside)
        spots.append(np.transpose(to_space.transform(x, y, 0 * x)))
    right, left, top, bottom = spots
    return np.array([right - left, top - bottom])

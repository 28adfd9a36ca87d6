"""Districts, points and towns, tied once to the cells of the maps."""

import logging
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import shapely
import shapely.affinity
from pyproj import Geod
from rasterio.transform import xy as cell_centre

from geocal.area import Area, project, transformer
from geocal.errors import InputError
from geocal.mapping.surface import Surface
from geocal.neighbours import nearest, positions
from geocal.period.maps import HourlyMaps
from geocal.publish.summary import footprint
from geocal.settings import FileOptions
from geocal.towns import towns_in

logger = logging.getLogger(__name__)

EARTH_RADIUS_KM = 6371.0072
# An edge that runs along a cell's side leaves a sliver, which must not set a district's minimum.
# It is less than this share of the district's largest piece.
SLIVER = 1e-4
# A place is named after a town within the first distance, and is near it within the second.
FARTHEST_TOWN_M = 20_000
NEAR_KM = 1.5
COMPASS = ["north", "north-east", "east", "south-east", "south", "south-west", "west", "north-west"]


@dataclass(frozen=True, eq=False)
class Places:
    """Points or districts, cut into pieces that each lie in one cell.

    Attributes
    ----------
    labels : pandas.DataFrame
        A row for each place.
    place, cell : numpy.ndarray
        Each piece's row of `labels`, and its cell as `HourlyMaps.cells_at` numbers them.
    weights : list of numpy.ndarray
        Each piece's share of its place's area and then, with a population, its people.
    outlines : numpy.ndarray or None
        The districts' shapes, in the maps' CRS.
    """

    labels: pd.DataFrame
    place: np.ndarray
    cell: np.ndarray
    weights: list[np.ndarray]
    outlines: np.ndarray | None = None

    def total(self, values: np.ndarray) -> np.ndarray:
        """Each place's sum of a value for each piece."""
        return np.bincount(self.place, values, len(self.labels))

    def means(self, layers: np.ndarray) -> np.ndarray:
        """From (layers, rows, columns) to (layers, weightings, places). Empty cells are skipped."""
        values = layers.reshape(len(layers), -1).take(self.cell, axis=1)
        terms = *np.nan_to_num(values), ~np.isnan(values[0])
        sums = np.array([[self.total(term * each) for each in self.weights] for term in terms])
        return (sums[:-1] / np.where(sums[-1] > 0, sums[-1], np.nan)).astype(np.float32)

    def details(self, estimate: np.ndarray, name: str) -> dict[str, np.ndarray]:
        """The further columns of an hour's rows for districts."""
        values = estimate.take(self.cell)
        lowest, highest = np.full((2, len(self.labels)), np.nan, values.dtype)
        np.fmin.at(lowest, self.place, values)
        np.fmax.at(highest, self.place, values)
        mapped = self.total(self.weights[0] * np.isfinite(values))
        return {f"{name}_min": lowest, f"{name}_max": highest, "mapped_share": mapped.clip(max=1)}


def points_on(maps: HourlyMaps, source: Any, options: FileOptions | None = None) -> Places:
    """The points of a file or table, each once: a file of readings serves too."""
    from geocal.readings import read_points

    points = read_points(source, options)[["id", "lon", "lat"]].drop_duplicates(ignore_index=True)
    on_grid, cell = maps.cells_at(*project(points["lon"], points["lat"], maps.crs).T)
    places = Places(points, np.flatnonzero(on_grid), cell, [np.ones(len(cell))])
    _check_overlap(maps, places, "points")
    return places


def districts_on(maps: HourlyMaps, features: Any, name_column: str | None = None) -> Places:
    """Polygons as `read_polygons` gives them. Each feature is one district."""
    labels = pd.DataFrame({"district": _names(features, name_column)})
    labels["feature"] = labels.index + 1
    # Far from the region its CRS gives nonsense, so only what lies near the grid is projected.
    box = footprint(maps.summary)[0].buffer(0.1, join_style="mitre")
    near = shapely.union_all([shapely.affinity.translate(box, turn) for turn in (-360, 0, 360)])
    clipped = features.intersection(near)
    whole = true_areas(features.geometry)
    kept = true_areas(clipped) / np.where(whole > 0, whole, 1)
    outlines = np.array(
        [
            Area(shape, maps.crs).outline(maps.crs) if share > 0 else shapely.Polygon()
            for shape, share in zip(clipped, kept, strict=True)
        ]
    )
    shapely.prepare(outlines)
    cells, shares = zip(*(_shares(outline, maps) for outline in outlines), strict=True)
    place = np.arange(len(cells)).repeat([*map(len, cells)])
    weights = np.concatenate(shares) * kept[place]
    places = Places(labels, place, np.concatenate(cells), [weights], outlines)
    _check_overlap(maps, places, "districts")
    return places


def _shares(outline: shapely.Geometry, maps: HourlyMaps) -> tuple[np.ndarray, np.ndarray]:
    """The cells that an outline covers, and the exact share of its area that lies in each."""
    rows, columns = maps.shape
    west, _, east, north = maps.summary["bounds"]
    size = maps.transform.a
    lefts = west + size * np.arange(columns)
    tops = north - size * np.arange(rows)
    _, bottom, _, top = shapely.bounds(outline)
    tops = tops[(tops > bottom) & (tops - size < top)]
    # An intersection takes as long as its outline is, so that is first cut into rows.
    strips = shapely.intersection(outline, shapely.box(west, tops - size, east, tops))
    strip_west, _, strip_east, _ = shapely.bounds(strips).T[..., None]
    strip, column = np.nonzero((lefts + size > strip_west) & (lefts < strip_east))
    squares = shapely.box(lefts[column], tops[strip] - size, lefts[column] + size, tops[strip])
    cut = ~shapely.contains(outline, squares)
    squares[cut] = shapely.intersection(strips[strip[cut]], squares[cut])
    areas = shapely.area(squares)
    kept = areas > SLIVER * areas.max(initial=0)
    _, cells = maps.cells_at(lefts[column] + size / 2, tops[strip] - size / 2)
    return cells[kept], areas[kept] / outline.area


def true_areas(shapes: Any) -> np.ndarray:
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


def _check_overlap(maps: HourlyMaps, places: Places, kind: str) -> None:
    if not places.cell.size:
        west, south, east, north = footprint(maps.summary)[1]
        raise InputError(
            f"None of the {kind} lies on the maps, which span longitude {west:.2f} to {east:.2f} "
            f"and latitude {south:.2f} to {north:.2f}. Check their coordinates and CRS."
        )
    blank = np.isnan(places.means(maps.read(maps.period.hours[-1])[None])).sum()
    if blank:
        logger.warning(
            "%d of the %d %s lie outside the last hour's map; a row with no value is left empty.",
            *(blank, len(places.labels), kind),
        )


def towns_on(crs: str, bounds: Any) -> pd.DataFrame:
    """The named places within bounds in a CRS, largest first, with their `x` and `y`."""
    towns = towns_in(*transformer(crs, "EPSG:4326").transform_bounds(*bounds))
    x, y = project(towns["lon"], towns["lat"], crs).T
    return towns.assign(x=x, y=y)


def worst_place(surface: Surface) -> str:
    """Words for where a surface is highest."""
    cell = np.unravel_index(np.nanargmax(surface.values), surface.values.shape)
    return name_places(surface.crs, np.array([cell_centre(surface.transform, *cell)]))[0]


def name_places(crs: str, xy: np.ndarray) -> list[str]:
    """Words for positions in a CRS, by the nearest named place.

    >>> name_places("EPSG:32634", np.array([[423_900, 5_546_000], [419_000, 5_546_000]]))
    ['near the centre of Kraków', '4 km south-east of Rząska']
    """
    lon, lat = transformer(crs, "EPSG:4326").transform(*xy.T)
    towns = towns_on(crs, shapely.multipoints(xy).envelope.buffer(FARTHEST_TOWN_M).bounds)
    if towns.empty:
        return [f"at latitude {y:.2f}, longitude {x:.2f}" for x, y in zip(lon, lat, strict=True)]
    towns = towns.iloc[nearest(positions(towns), xy)[1][:, 0]]
    town_lon, town_lat = towns[["lon", "lat"]].to_numpy().T
    azimuth, _, distance_m = Geod(ellps="WGS84").inv(town_lon, town_lat, lon, lat)
    ways = np.take(COMPASS, np.round(azimuth / 45).astype(int))
    return [
        f"near the centre of {name}" if km < NEAR_KM else f"{km:.0f} km {way} of {name}"
        for name, km, way in zip(towns["name"], distance_m / 1000, ways, strict=True)
    ]

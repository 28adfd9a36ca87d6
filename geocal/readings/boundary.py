"""Outlines and zones in longitude and latitude, from any vector file, geometry or box.

An outline that crosses the antimeridian comes back in one piece, with longitudes past 180.
"""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely

from geocal.errors import InputError
from geocal.readings.error_context import FileError, naming_errors
from geocal.readings.formats.vector import (
    VectorLayer,
    frame_features,
    geojson_features,
    read_features,
    to_degrees,
)

_BOX = re.compile(r"[\s\[(]*" + r"[\s,]+".join([r"([+-]?\d+\.?\d*)"] * 4) + r"[\s\])]*")


def read_boundary(boundary: Any) -> shapely.Geometry:
    """One valid outline of everything in `boundary`.

    Parameters
    ----------
    boundary
        A vector file in any CRS, a GeoDataFrame, a shapely geometry in degrees, or a box in
        degrees as "west,south,east,north" or as four numbers.

    Returns
    -------
    shapely.Geometry
        A polygon or several, in degrees of longitude and latitude.

    Examples
    --------
    >>> read_boundary("177,-19,-179,-16").bounds
    (177.0, -19.0, 181.0, -16.0)
    """
    with naming_errors(_origin(boundary)):
        outline = shapely.union_all(_areas(_features(boundary, None)))
        west, _, east, _ = outline.bounds
        if east - west > 180:
            # GeoJSON cuts a region in two at the antimeridian.
            parts = shapely.get_parts(outline)
            western = shapely.bounds(parts)[:, 2] < 0
            parts[western] = shapely.transform(parts[western], lambda xy: xy + np.array([360, 0]))
            return min(outline, shapely.union_all(parts), key=lambda o: o.bounds[2] - o.bounds[0])
        return outline


def read_polygons(source: Any, layer: str | None = None) -> Any:
    """Zones, such as districts, with their attributes.

    Parameters
    ----------
    source
        As for `read_boundary`.
    layer
        Needed if a file has several layers of polygons.

    Returns
    -------
    geopandas.GeoDataFrame
        In EPSG:4326, with a valid polygon for each feature, which is empty if it has none.
    """
    import geopandas

    with naming_errors(_origin(source)):
        features = _features(source, layer)
        return geopandas.GeoDataFrame(features.attributes, geometry=_areas(features), crs=4326)


def _origin(source: Any) -> str:
    return str(source) if isinstance(source, str | Path) else "The boundary"


def _features(source: Any, layer: str | None) -> VectorLayer:
    if isinstance(source, list | tuple):
        source = ",".join(map(str, source))
    if isinstance(source, str | Path):
        if box := _BOX.fullmatch(str(source)):
            source = _box(*map(float, box.groups()))
        elif Path(source).expanduser().exists():
            return read_features(Path(source).expanduser(), layer, "Polygon")
        else:
            raise FileError(
                f"{source} does not exist. Check the path, or give a box as west,south,east,north."
            )
    if isinstance(source, shapely.Geometry):
        return VectorLayer(pd.DataFrame(index=[0]), np.array([source]), None)
    return (
        geojson_features(source, "Polygon") if isinstance(source, dict) else frame_features(source)
    )


def _box(west: float, south: float, east: float, north: float) -> shapely.Geometry:
    width = (east - west) % 360
    if not (-90 <= south < north <= 90 and 0 < width <= 180 and max(abs(west), abs(east)) <= 360):
        raise InputError(
            "a box is west,south,east,north in degrees, at most 180 wide, such as 120,22,122,25."
        )
    return shapely.box(west, south, east if east > west else east + 360, north)


def _areas(features: VectorLayer) -> np.ndarray:
    shapes = shapely.force_2d(features.geometries)
    points = shapely.get_coordinates(shapes)
    if not len(points):
        raise InputError("it is empty. Give a file with a polygon.")
    if not np.isfinite(points).all():
        raise InputError("one of its coordinates is not a number. Save it again from a GIS.")
    if features.crs is not None:
        if abs(points).max() > 360:
            # A straight edge in metres is a curve in degrees.
            shapes = shapely.segmentize(shapes, max(*np.ptp(points, axis=0), 1) / 200)
        shapes = shapely.transform(shapes, lambda xy: to_degrees(xy[:, 0], xy[:, 1], features.crs))
    widest, highest = abs(shapely.get_coordinates(shapes)).max(axis=0)
    if widest <= 90 < highest <= 180:
        raise InputError("its latitudes pass 90, so longitude and latitude look swapped.")
    if not (widest <= 360 and highest <= 90):
        raise InputError(
            "its coordinates are not degrees, and it names no CRS that fits them. "
            "Save it with its CRS; a Shapefile needs its .prj file."
        )
    areas = np.array([_area(shape) for shape in shapes], dtype=object)
    if shapely.is_empty(areas).all():
        raise InputError("it holds no polygon. Give an outline, not points or open lines.")
    return areas


def _area(shape: shapely.Geometry | None) -> shapely.Geometry:
    """The valid area of one feature. An outline that was drawn as a closed line counts."""
    pieces = []
    for part in shapely.get_parts(shapely.get_parts(shape)):
        if isinstance(part, shapely.LineString) and part.is_closed and len(part.coords) > 3:
            part = shapely.Polygon(part)
        if isinstance(part, shapely.Polygon) and not part.is_empty:
            joined = shapely.transform(part, _unwrapped)
            pieces.append(shapely.make_valid(joined, method="structure", keep_collapsed=False))
    if not pieces:
        return shapely.Polygon()
    return pieces[0] if len(pieces) == 1 else shapely.union_all(pieces)


def _unwrapped(points: np.ndarray) -> np.ndarray:
    """A polygon's points, without the leap that an edge over the antimeridian makes."""
    lon = points[:, 0]
    leaps = abs(np.diff(lon))
    if ((leaps > 180) & (leaps < 360)).any():
        lon[lon < 0] += 360
    return points

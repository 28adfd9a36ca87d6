"""Vector files become attributes and geometries."""

import re
import zipfile
from collections import deque
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import shapely
from pyproj.exceptions import ProjError

from geocal.area import transformer
from geocal.errors import InputError
from geocal.readings.error_context import PARQUET
from geocal.readings.formats.records import load_json, record_table
from geocal.readings.headers import best_named, listed
from geocal.readings.limits import CHUNK_ROWS, check_cells, check_size, check_zip

VECTOR_SUFFIXES = (".geojson", ".gpkg", ".shp", ".fgb", ".kml", ".gml")
_GEOJSON_TYPES = ("featurecollection", "feature", "polygon", "multipolygon")
_DEFAULT_CRS = re.compile(r"(\b4326|CRS84)$")
_MALFORMED = (AttributeError, LookupError, TypeError, ValueError, shapely.errors.ShapelyError)


class VectorLayer(NamedTuple):
    """A vector layer. `crs` is None where the file names none."""

    attributes: pd.DataFrame
    geometries: np.ndarray
    crs: Any


def to_degrees(x: Any, y: Any, crs: Any) -> np.ndarray:
    """Coordinates in `crs` as longitude and latitude, shaped (n, 2)."""
    try:
        return np.column_stack(transformer(str(crs), "EPSG:4326").transform(x, y))
    except ProjError:
        raise InputError(f"{str(crs)[:60]!r} is not a CRS. Use a code such as EPSG:3826.") from None


def point_table(attributes: pd.DataFrame, geometries: np.ndarray, crs: Any) -> pd.DataFrame:
    """Attributes with each point as `lon` and `lat`, which replace any columns so named."""
    if shapely.is_missing(geometries).all():
        return attributes
    if (shapely.get_num_coordinates(geometries) > 1).any():
        raise InputError("the features are not single points. Use a layer of points.")
    x, y = shapely.bounds(geometries)[:, :2].T
    lon, lat = (x, y) if crs is None else to_degrees(x, y, crs).T
    table = attributes.assign(lon=lon, lat=lat)
    table.attrs["in_degrees"] = crs is not None
    return table


def read_features(path: Path, layer: str | None = None, kind: str = "Point") -> VectorLayer:
    """The features of a vector file.

    Unless `layer` is named, it is the file's only one, or its only one of this `kind`.
    """
    size, suffix = path.stat().st_size, path.suffix.lower()
    check_size(size)
    if suffix in (".geojson", ".json") and is_geojson(top := load_json(path.read_bytes(), size)):
        return geojson_features(top, kind)
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            check_size(check_zip(archive, size))

    import geopandas
    import pyogrio

    try:
        if suffix in PARQUET:
            from geocal.readings.formats.parquet import parquet_batches

            # Going through it in pieces first shows whether it is within the limits.
            deque(parquet_batches(path, size, CHUNK_ROWS), maxlen=0)
            return frame_features(geopandas.read_parquet(path))
        layers = {name: shape for name, shape in pyogrio.list_layers(path) if shape}
        fitting = [name for name, shape in layers.items() if kind in shape] or list(layers)
        if not layers:
            raise InputError("it holds no geometry. Use a vector file, such as GeoJSON.")
        if layer not in layers and (layer or fitting[1:]):
            choose = "name one with `sheet`" if kind == "Point" else "for districts give `layer`"
            raise InputError(f"it has the layers {listed(layers)}. Save one alone, or {choose}.")
        layer = layer or fitting[0]
        about = pyogrio.read_info(path, layer=layer)
        check_cells(about["features"] * len(about["fields"]), size)
        return frame_features(pyogrio.read_dataframe(path, layer=layer))
    except (RuntimeError, *_MALFORMED) as error:
        raise InputError(f"this is not a vector file that can be read ({error}).") from None


def is_geojson(top: Any) -> bool:
    """Whether a JSON value is an outline, a feature or a collection of features."""
    return isinstance(top, dict) and str(top.get("type")).lower() in _GEOJSON_TYPES


def geojson_features(top: dict[str, Any], kind: str = "Point") -> VectorLayer:
    """The features of GeoJSON. GDAL would silently drop those, or their parts, that it cannot read.

    An instrument with no usable position is flagged later, so a faulty point is only left blank.
    """
    features = top.get("features", [top if "geometry" in top else {"geometry": top}])
    if not isinstance(features, list) or not all(isinstance(each, dict) for each in features):
        raise InputError("its features are not a list of objects. Save it again from a GIS.")
    shapes = np.full(len(features), None)
    for place, feature in enumerate(features):
        try:
            shapes[place] = feature["geometry"] and shapely.geometry.shape(
                _flat(feature["geometry"])
            )
        except _MALFORMED as error:
            if kind != "Point":
                raise InputError(
                    f"the geometry of feature {place + 1} cannot be read ({error!r}). Check that "
                    "its type is one of GeoJSON's, and that each coordinate is a number."
                ) from None
    attributes = record_table([feature.get("properties") or {} for feature in features])
    attributes.index -= 1
    ids = pd.Series([feature.get("id") for feature in features])
    # A number of the feature's own, unlike a text, says less than a property such as `serial`.
    has_better = ids.dtype != "str" and best_named(attributes, "id")
    if ids.count() and not ("id" in attributes or has_better):
        attributes["id"] = ids
    # GeoJSON that names no CRS, or only its default one, may yet be in metres.
    match top.get("crs"):
        case {"properties": {"name": crs} | {"code": crs}} if not _DEFAULT_CRS.search(str(crs)):
            return VectorLayer(attributes, shapes, crs)
    return VectorLayer(attributes, shapes, None)


def _flat(part: Any) -> Any:
    """A GeoJSON geometry, or a part of one, without heights and whatever follows them."""
    if isinstance(part, dict):
        return part | {"coordinates": _flat(part["coordinates"])} if "coordinates" in part else part
    return list(map(_flat, part)) if part and isinstance(part[0], list | tuple) else part[:2]


def frame_features(frame: Any) -> VectorLayer:
    """The features of a GeoDataFrame or GeoSeries."""
    attributes = pd.DataFrame(frame).select_dtypes(exclude="geometry").reset_index(drop=True)
    return VectorLayer(attributes, frame.geometry.to_numpy(), frame.crs)

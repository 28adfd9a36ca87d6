"""Vector files become attributes and geometries. GeoJSON does without geopandas' slow import."""

import json
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import shapely
from pyproj.exceptions import ProjError

from geocal.area import transformer
from geocal.errors import InputError
from geocal.readings.headers import best_named, listed
from geocal.readings.limits import CHUNK_ROWS, check_cells, check_records, check_size, check_zip

VECTOR_SUFFIXES = (".geojson", ".gpkg", ".shp", ".fgb", ".kml", ".gml")


class Features(NamedTuple):
    """A vector layer. `crs` is None where the file names none."""

    attributes: pd.DataFrame
    geometries: np.ndarray
    crs: Any


def read_features(
    source: Path | dict[str, Any], layer: str | None = None, kind: str = "Point"
) -> Features:
    """The features of a vector file, or of parsed GeoJSON.

    Unless `layer` is named, it is the file's only one, or its only one of this `kind`.
    """
    if isinstance(source, dict):
        return _geojson_features(source)
    _check_limits(source)
    if source.suffix.lower() in (".geojson", ".json"):
        try:
            parsed = json.loads(source.read_bytes())
        except (ValueError, RecursionError) as error:
            raise InputError(f"this is not valid JSON ({error}).") from None
        if not (isinstance(parsed, dict) and parsed.get("type") == "Topology"):
            return _geojson_features(parsed)
    return _gdal_features(source, layer, kind)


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


def _check_limits(path: Path) -> None:
    check_size(size := path.stat().st_size)
    if path.suffix.lower() in (".parquet", ".pq"):
        from geocal.readings.parquet import parquet_batches

        with path.open("rb") as file:
            cells = 0
            for batch in parquet_batches(file, size, CHUNK_ROWS):
                check_cells(cells := cells + batch.num_rows * batch.num_columns, size)
    elif zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            check_size(check_zip(archive, size))


def _geojson_features(parsed: Any) -> Features:
    try:
        bare = parsed["type"] not in ("Feature", "FeatureCollection")
        features = [{"geometry": parsed}] if bare else parsed.get("features", [parsed])
        shapes = [
            shapely.geometry.shape(f["geometry"]) if f["geometry"] else None for f in features
        ]
        records = [feature.get("properties") or {} for feature in features]
        check_records(records)
        attributes = pd.DataFrame(records)
        if not best_named(attributes.columns, "id") and all("id" in each for each in features):
            attributes["id"] = [feature["id"] for feature in features]
        # Files from before RFC 7946 name their CRS.
        crs = ((parsed.get("crs") or {}).get("properties") or {}).get("name")
    except (
        LookupError,
        TypeError,
        ValueError,
        AttributeError,
        shapely.errors.ShapelyError,
    ) as error:
        raise InputError(f"this is not valid GeoJSON ({error!r}).") from None
    return Features(attributes, np.array(shapes, dtype=object), crs)


def _gdal_features(path: Path, layer: str | None, kind: str) -> Features:
    import geopandas
    from pyogrio.errors import DataLayerError, DataSourceError

    try:
        if path.suffix.lower() in (".parquet", ".pq"):
            frame = geopandas.read_parquet(path)
        else:
            layers = geopandas.list_layers(path).dropna().set_index("name")["geometry_type"]
            fitting = list(layers.index[layers.str.contains(kind)]) or list(layers.index)
            if (layer is None and len(fitting) > 1) or layer not in (None, *layers.index):
                choose = (
                    "name one with --sheet" if kind == "Point" else "for districts give --layer"
                )
                raise InputError(
                    f"it has the layers {listed(layers.index)}. Save one alone, or {choose}."
                )
            frame = geopandas.read_file(path, layer=layer or next(iter(fitting), None))
    except (DataLayerError, DataSourceError, ValueError) as error:
        raise InputError(f"this is not a vector file that can be read ({error}).") from None
    if not isinstance(frame, geopandas.GeoDataFrame):
        raise InputError("it holds no geometry. Use a vector file, such as GeoJSON.")
    return frame_features(frame)


def frame_features(frame: Any) -> Features:
    """The features of a GeoDataFrame or GeoSeries."""
    attributes = pd.DataFrame(frame).select_dtypes(exclude="geometry").reset_index(drop=True)
    return Features(attributes, frame.geometry.to_numpy(), frame.crs)

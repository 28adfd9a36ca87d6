"""Vector files: the instruments as a GeoPackage, and the scale's categories as GeoJSON."""

import errno
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import pyarrow as pa
import pyogrio
import shapely
from pandas.api.types import infer_dtype
from pyogrio.errors import DataLayerError, DataSourceError

from geocal.area import outline_of
from geocal.mapping.surface import Surface
from geocal.publish.style import point_style
from geocal.publish.summary import StoredSummary, provenance, scale_of

# Degrees bend a cell's straight edge. At this length the bend stays under about 10 m.
LONGEST_EDGE_M = 10_000
# SQLite gives back what it had written, so a disk that it filled has up to this much free again.
FULL_DISK_BYTES = 20_000_000
UNTYPED = ("mixed", "mixed-integer", "empty")


def write_geopackage(path: Path, tables: dict[str, pd.DataFrame], summary: StoredSummary) -> None:
    """Write a new file with each table as a layer of points in WGS 84, and their QGIS styles."""
    scale = scale_of(summary)
    styles = [
        {
            "f_table_catalog": "",
            "f_table_schema": "",
            "f_table_name": name,
            "f_geometry_column": "geom",
            "styleName": name,
            "styleQML": point_style(scale, summary["unit"], summary["pollutant"], name),
            "styleSLD": "",
            "useAsDefault": True,
            "description": "",
            "owner": "",
            "update_time": pd.Timestamp(summary["end"]),
        }
        for name in tables
    ]
    with _writing_geopackage(path, summary["end"]):
        for name, table in tables.items():
            pyogrio.write_arrow(
                _with_points(table),
                path,
                layer=name,
                geometry_name="geom",
                geometry_type="Point",
                crs="EPSG:4326",
                layer_metadata=provenance(summary),
                # GDAL before 3.7 warns about later versions.
                dataset_options={"VERSION": "1.2", "ADD_GPKG_OGR_CONTENTS": "NO"},
                layer_options={"SPATIAL_INDEX": "NO"},
            )
        pyogrio.write_arrow(
            pa.Table.from_pylist(styles), path, layer="layer_styles", layer_options={"FID": "id"}
        )


def write_category_polygons(path: Path, surface: Surface, summary: StoredSummary) -> None:
    """Write one feature for each category of the colour scale that the surface reaches."""
    scale = scale_of(summary)
    levels = scale.category(surface.values)
    found, cells = np.unique(levels[levels >= 0], return_counts=True)
    bands = pd.DataFrame(scale.categories).iloc[found].reset_index(drop=True)
    features = geopandas.GeoDataFrame(
        {
            "level": found + 1,
            "category": bands["name"],
            "colour": bands["colour"],
            "low": bands["low"].round(2),
            "high": bands["high"].replace(np.inf, np.nan).round(2),
            "area_km2": np.round(cells * surface.transform.a**2 / 1e6, 4),
            "unit": summary["unit"],
            "scale": scale.name,
            **provenance(summary),
        },
        geometry=[
            outline_of(levels == n, surface.transform).segmentize(LONGEST_EDGE_M) for n in found
        ],
        crs=surface.crs,
    )
    memory = BytesIO()
    # GDAL then reprojects to WGS 84, winds the rings and cuts at the antimeridian.
    features.to_file(memory, "GeoJSON", layer="categories", RFC7946="YES", COORDINATE_PRECISION=6)
    path.write_bytes(memory.getvalue())


def _with_points(table: pd.DataFrame) -> pa.Table:
    """The table with a `geom` column, which is empty where a row has no position."""
    lon = table["lon"].to_numpy(dtype=float)
    lat = table["lat"].to_numpy(dtype=float)
    placed = (abs(lon) <= 180) & (abs(lat) <= 90)
    points = pa.array(shapely.to_wkb(shapely.points(lon, lat)), pa.binary(), mask=~placed)
    # A column with no one type is stored as text.
    columns = {
        name: pa.array(column.astype("str") if infer_dtype(column) in UNTYPED else column)
        for name, column in table.items()
    }
    return pa.table(columns | {"geom": points})


@contextmanager
def _writing_geopackage(path: Path, time: str) -> Iterator[None]:
    options = {
        # With this as the time of writing, the same hour always gives the same bytes.
        "OGR_CURRENT_DATE": time.replace("Z", ".000Z"),
        # An unfinished file is thrown away, so SQLite need not wait for the disk at each step.
        "OGR_SQLITE_SYNCHRONOUS": "OFF",
    }
    # They hold for the whole process, so they are put back afterwards.
    before = {name: pyogrio.get_gdal_config_option(name) for name in options}
    pyogrio.set_gdal_config_options(options)
    try:
        yield
    except (DataLayerError, DataSourceError) as error:
        is_full = shutil.disk_usage(path.parent).free < FULL_DISK_BYTES
        code = errno.ENOSPC if is_full else errno.EIO
        raise OSError(code, f"Could not write {path.name}: {error}") from error
    finally:
        pyogrio.set_gdal_config_options(before)

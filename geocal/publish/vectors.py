"""Vector files: the instruments as a GeoPackage, and the categories as GeoJSON polygons."""

import errno
import shutil
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError
from rasterio.features import shapes

from geocal.mapping.surface import Surface
from geocal.publish.summary import StoredSummary, provenance, scale_of

# Degrees bend a cell's straight edge. At this length the bend stays under about 10 m.
LONGEST_EDGE_M = 10_000
# SQLite gives back what it had written, so a disk that it filled has this much free again.
FULL_DISK_BYTES = 20_000_000


def write_geopackage(path: Path, tables: dict[str, pd.DataFrame], summary: StoredSummary) -> None:
    """Write each table as a layer of points in WGS 84. A row with no position has no geometry."""
    options = {
        # Without the time of writing in it, the same hour always gives the same bytes.
        "OGR_CURRENT_DATE": summary["end"].replace("Z", ".000Z"),
        # An unfinished file is thrown away, so SQLite need not wait for the disk at each step.
        "OGR_SQLITE_SYNCHRONOUS": "OFF",
        "OGR_SQLITE_JOURNAL": "MEMORY",
    }
    with _as_os_error(path), _gdal_options(options):
        for name, table in tables.items():
            pyogrio.write_arrow(
                _with_points(table),
                path,
                layer=name,
                driver="GPKG",
                geometry_name="geom",
                geometry_type="Point",
                crs="EPSG:4326",
                layer_metadata=provenance(summary),
                # GDAL before 3.7 warns about later versions.
                dataset_options={"VERSION": "1.2", "ADD_GPKG_OGR_CONTENTS": "NO"},
                layer_options={"SPATIAL_INDEX": "NO"},
            )


def write_category_polygons(path: Path, surface: Surface, summary: StoredSummary) -> None:
    """Write one feature for each category of the colour scale that the surface reaches."""
    scale = scale_of(summary)
    levels = scale.category(surface.values).astype(np.int16)
    parts = defaultdict(list)
    for outline, level in shapes(levels, levels >= 0, transform=surface.transform):
        parts[int(level)].append(shapely.geometry.shape(outline))
    found = sorted(parts)
    bands = [scale.categories[level] for level in found]
    areas = [shapely.MultiPolygon(parts[level]).segmentize(LONGEST_EDGE_M) for level in found]
    cell_km2 = surface.transform.a**2 / 1e6
    features = pd.DataFrame(
        {
            "level": [level + 1 for level in found],
            "category": [band.name for band in bands],
            "colour": [band.colour for band in bands],
            "low": np.round([band.low for band in bands], 2),
            "high": np.round([band.high if band.high < np.inf else np.nan for band in bands], 2),
            "area_km2": np.round([(levels == level).sum() * cell_km2 for level in found], 4),
        }
    ).assign(unit=summary["unit"], scale=scale.name, **provenance(summary))
    memory = BytesIO()
    pyogrio.raw.write(
        memory,
        shapely.to_wkb(np.array(areas, dtype=object)),
        [features[column].to_numpy() for column in features],
        list(features),
        layer="categories",
        driver="GeoJSON",
        geometry_type="MultiPolygon",
        crs=surface.crs,
        # GDAL then reprojects to WGS 84, winds the rings and cuts at the antimeridian.
        layer_options={"RFC7946": "YES", "COORDINATE_PRECISION": "6"},
    )
    path.write_bytes(memory.getvalue())


def _with_points(table: pd.DataFrame) -> pa.Table:
    """The table with a `geom` column of well-known binary."""
    lon, lat = table["lon"].to_numpy(), table["lat"].to_numpy()
    placed = (abs(lon) <= 180) & (abs(lat) <= 90)
    wkb = shapely.to_wkb(np.where(placed, shapely.points(lon, lat), None))
    columns = {name: pa.array(column.array, from_pandas=True) for name, column in table.items()}
    # A column with nothing in it has no type that a GeoPackage could store.
    columns |= {name: c.cast(pa.string()) for name, c in columns.items() if c.type == pa.null()}
    return pa.table(columns | {"geom": pa.array(wkb, pa.binary())})


@contextmanager
def _gdal_options(options: dict[str, str]) -> Iterator[None]:
    """pyogrio's options hold for the whole process, so they are put back afterwards."""
    before = {name: pyogrio.get_gdal_config_option(name) for name in options}
    pyogrio.set_gdal_config_options(options)
    try:
        yield
    finally:
        pyogrio.set_gdal_config_options(before)


@contextmanager
def _as_os_error(path: Path) -> Iterator[None]:
    """GDAL has its own errors, which do not say when the disk is full."""
    try:
        yield
    except (DataSourceError, DataLayerError) as error:
        code = errno.ENOSPC if shutil.disk_usage(path.parent).free < FULL_DISK_BYTES else errno.EIO
        raise OSError(code, f"Could not write {path.name}: {error}") from error

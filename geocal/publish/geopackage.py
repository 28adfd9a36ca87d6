"""The instruments as a GeoPackage 1.2, with their QGIS styles.

An hourly job writes thousands of these, so SQLite is used directly. For a town, GDAL's driver takes
over twice as long, and its pages, tables and triggers make the file three times the size.
"""

import errno
import sqlite3
import struct
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import chain, islice
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np
import pandas as pd

from geocal.mapping.points import Points
from geocal.publish.style import point_style
from geocal.publish.summary import StoredSummary, provenance, scale_of

WGS84 = 4326
WGS84_WKT = (
    'GEOGCS["WGS 84",DATUM["WGS_1984",SPHEROID["WGS 84",6378137,298.257223563]],'
    'PRIMEM["Greenwich",0],UNIT["degree",0.0174532925199433],AUTHORITY["EPSG","4326"]]'
)
# A stored point but for its two coordinates: a header with no envelope, then well-known binary.
POINT_PREFIX = struct.pack("<2sBBi", b"GP", 0, 1, WGS84) + struct.pack("<BI", 1, 1)
COLUMN_TYPES = {"boolean": "BOOLEAN", "integer": "INTEGER", "floating": "REAL"}
COLUMN_TYPES |= {"string": "TEXT", "empty": "TEXT"}
# In one statement, in any build of SQLite.
MOST_VARIABLES = 999
MARKERS = {"sensors": "circle", "stations": "square"}
METADATA_EXTENSION = "http://www.geopackage.org/spec120/#extension_metadata"
_WHEN = "DATETIME NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ','now'))"
# Each table and index takes at least one page. The last is QGIS's; the standard fixes the rest.
SCHEMA = f"""
PRAGMA application_id = {int.from_bytes(b"GPKG")};
PRAGMA user_version = 10200;
CREATE TABLE gpkg_spatial_ref_sys (
 srs_name TEXT NOT NULL, srs_id INTEGER NOT NULL PRIMARY KEY, organization TEXT NOT NULL,
 organization_coordsys_id INTEGER NOT NULL, definition TEXT NOT NULL, description TEXT);
INSERT INTO gpkg_spatial_ref_sys VALUES
 ('Undefined Cartesian', -1, 'NONE', -1, 'undefined', NULL),
 ('Undefined geographic', 0, 'NONE', 0, 'undefined', NULL),
 ('WGS 84', {WGS84}, 'EPSG', {WGS84}, '{WGS84_WKT}', NULL);
CREATE TABLE gpkg_contents (
 table_name TEXT NOT NULL PRIMARY KEY, data_type TEXT NOT NULL, identifier TEXT UNIQUE,
 description TEXT DEFAULT '', last_change {_WHEN},
 min_x DOUBLE, min_y DOUBLE, max_x DOUBLE, max_y DOUBLE,
 srs_id INTEGER REFERENCES gpkg_spatial_ref_sys(srs_id));
CREATE TABLE gpkg_geometry_columns (
 table_name TEXT NOT NULL UNIQUE REFERENCES gpkg_contents(table_name), column_name TEXT NOT NULL,
 geometry_type_name TEXT NOT NULL, srs_id INTEGER NOT NULL REFERENCES gpkg_spatial_ref_sys(srs_id),
 z TINYINT NOT NULL, m TINYINT NOT NULL, PRIMARY KEY (table_name, column_name));
CREATE TABLE gpkg_extensions (
 table_name TEXT, column_name TEXT, extension_name TEXT NOT NULL, definition TEXT NOT NULL,
 scope TEXT NOT NULL, UNIQUE (table_name, column_name, extension_name));
INSERT INTO gpkg_extensions VALUES
 ('gpkg_metadata', NULL, 'gpkg_metadata', '{METADATA_EXTENSION}', 'read-write'),
 ('gpkg_metadata_reference', NULL, 'gpkg_metadata', '{METADATA_EXTENSION}', 'read-write');
CREATE TABLE gpkg_metadata (
 id INTEGER PRIMARY KEY NOT NULL, md_scope TEXT NOT NULL DEFAULT 'dataset',
 md_standard_uri TEXT NOT NULL, mime_type TEXT NOT NULL DEFAULT 'text/xml',
 metadata TEXT NOT NULL DEFAULT '');
CREATE TABLE gpkg_metadata_reference (
 reference_scope TEXT NOT NULL, table_name TEXT, column_name TEXT, row_id_value INTEGER,
 timestamp {_WHEN},
 md_file_id INTEGER NOT NULL REFERENCES gpkg_metadata(id),
 md_parent_id INTEGER REFERENCES gpkg_metadata(id));
CREATE TABLE layer_styles (
 id INTEGER PRIMARY KEY NOT NULL, f_table_catalog TEXT, f_table_schema TEXT, f_table_name TEXT,
 f_geometry_column TEXT, styleName TEXT, styleQML TEXT, styleSLD TEXT, useAsDefault BOOLEAN,
 description TEXT, owner TEXT, ui TEXT, update_time DATETIME);
"""
# By page size. Copying one is much quicker than making its tables again.
_empty_files: dict[int, bytes] = {}


def write_geopackage(path: Path, tables: dict[str, Points], summary: StoredSummary) -> None:
    """Write a new file with each table as a layer of points in WGS 84."""
    # Without the time of writing in it, the same hour always gives the same bytes.
    when = summary["end"].replace("Z", ".000Z")
    scale = scale_of(summary)
    # Small pages keep a town's file small, and large ones are quicker to fill.
    _write_empty(path, 512 if tables["sensors"].size < 500 else 8192)
    with _writing(path) as file:
        file.execute("BEGIN")
        metadata = 1, "dataset", "http://gdal.org", "text/xml", _gdal_metadata(summary)
        _insert(file, "gpkg_metadata", *metadata)
        for name, table in tables.items():
            _add_points(file, name, table, when)
            _insert(file, "gpkg_metadata_reference", "table", name, None, None, when, 1, None)
            qml = point_style(scale, summary["unit"], summary["pollutant"], MARKERS[name])
            style = "", "", name, "geom", name, qml, "", True, "", "", None, when
            _insert(file, "layer_styles", None, *style)


def _write_empty(path: Path, page_size: int) -> None:
    if page_size in _empty_files:
        path.write_bytes(_empty_files[page_size])
        return
    with _writing(path) as file:
        file.executescript(f"PRAGMA page_size = {page_size}; BEGIN; {SCHEMA}")
    _empty_files[page_size] = path.read_bytes()


@contextmanager
def _writing(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(path, isolation_level=None)) as file:
            # An unfinished file is thrown away, so it needs no journal and no wait for the disk.
            file.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
            yield file
            file.commit()
    except sqlite3.OperationalError as error:
        code = errno.ENOSPC if error.sqlite_errorcode == sqlite3.SQLITE_FULL else errno.EIO
        raise OSError(code, f"Could not write {path.name}: {error}") from error


def _add_points(file: sqlite3.Connection, name: str, table: Points, when: str) -> None:
    """A row with no position has no geometry."""
    degrees = np.column_stack([table["lon"], table["lat"]]).astype("<f8", order="C")
    placed = (abs(degrees[:, 0]) <= 180) & (abs(degrees[:, 1]) <= 90)
    pairs = zip(degrees.view("V16").ravel().tolist(), placed.tolist(), strict=True)
    # sqlite3 binds a bytearray directly, but looks for an adapter for bytes.
    prefix, known = bytearray(POINT_PREFIX), degrees[placed]
    geometries = [prefix + pair if is_placed else None for pair, is_placed in pairs]
    bounds = [*known.min(axis=0), *known.max(axis=0)] if len(known) else [None] * 4
    _insert(file, "gpkg_contents", name, "features", name, "", when, *bounds, WGS84)
    _insert(file, "gpkg_geometry_columns", name, "geom", "POINT", WGS84, 0, 0)

    fields, columns = ["fid INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL", "geom POINT"], []
    for label, column in table.items():
        kind, cells = _stored(column)
        fields.append('"{}" {}'.format(str(label).replace('"', '""'), kind))
        columns.append(cells)
    file.execute(f"CREATE TABLE {name} ({', '.join(fields)})")
    # Many rows to a statement are quicker than `executemany`.
    rows, width = zip(geometries, *columns, strict=True), 1 + len(columns)
    slots, step = f"(NULL{', ?' * width})", max(1, MOST_VARIABLES // width)
    while some := list(islice(rows, step)):
        values = ", ".join([slots] * len(some))
        file.execute(f"INSERT INTO {name} VALUES {values}", list(chain.from_iterable(some)))


def _stored(column: np.ndarray) -> tuple[str, list[object]]:
    """A column's type and its cells. SQLite stores NaN as NULL."""
    if column.dtype.kind == "M":
        times, row = np.unique(column, return_inverse=True)
        text = np.datetime_as_string(times, "ms", "UTC").astype(object)
        return "DATETIME", np.where(np.isnat(times), np.nan, text)[row].tolist()
    if kind := COLUMN_TYPES.get(pd.api.types.infer_dtype(column)):
        return kind, column.tolist()
    return "TEXT", pd.array(column, "str").tolist()


def _insert(file: sqlite3.Connection, table: str, *row: object) -> None:
    file.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", row)


def _gdal_metadata(summary: StoredSummary) -> str:
    root = Element("GDALMultiDomainMetadata")
    domain = SubElement(root, "Metadata")
    for key, value in provenance(summary).items():
        SubElement(domain, "MDI", key=key).text = value
    return tostring(root, encoding="unicode")

import errno
import shutil
import sqlite3
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import pyogrio
import pytest

from geocal.mapping.points import Points
from geocal.publish import geopackage
from geocal.publish.summary import stored_summary
from geocal.settings import Region
from tests.publish.made import gdal, made_hour

NAME = "<Kraków> & 'environs'"
TABLE = pd.DataFrame(
    {
        "id": ["007", "'); DROP TABLE sensors; --", "臺中"],
        "lon": [-179.9999999, 121.5, np.nan],
        "lat": [-90, 25.0, np.nan],
        "pm25": [0.0, np.nan, 1e-3],
        "count": [1, 2, 2**40],
        "some_counts": pd.array([1, None, 3], dtype="Int64"),
        "indoor": pd.array([True, None, False], dtype="boolean"),
        "mixed": np.array([True, None, False], dtype=object),
        "flag": pd.Categorical(["ok", None, "stuck"]),
        'a "b"': [None, None, None],
        "observed_at": pd.to_datetime(["2025-01-15T08:30:05+08:00", None, None]),
    }
)


def write(path, sensors=TABLE, stations=TABLE[:0]):
    summary = stored_summary(made_hour(), Region(name=NAME), 1)
    geopackage.write_geopackage(
        path, {"sensors": Points.of(sensors), "stations": Points.of(stations)}, summary
    )
    return path


def test_gdals_validator_accepts_it(tmp_path):
    # The Python that GDAL's own scripts were installed for.
    python = Path(shutil.which("gdal_calc.py")).read_text().splitlines()[0][2:].split()
    validator = "osgeo_utils.samples.validate_gpkg"
    path = write(tmp_path / "points.gpkg")
    assert gdal(*python, "-m", validator, "-k", "--extra", "--warning-as-error", path) == ""


def test_every_kind_of_column_reads_back_in_gdal(tmp_path):
    path = write(tmp_path / "points.gpkg")
    about, rows = pyogrio.read_arrow(path, layer="sensors", read_geometry=False)
    for name, column in TABLE.items():
        assert rows[name].to_pylist() == [None if pd.isna(cell) else cell for cell in column], name
    assert [str(rows[name].type) for name in ("id", "count", "indoor", "mixed")] == [
        *("string", "int64", "bool", "bool")
    ]
    info = pyogrio.read_info(path, layer="sensors")
    assert info["layer_metadata"]["region"] == NAME and about["crs"] == "EPSG:4326"
    assert info["total_bounds"] == (-179.9999999, -90, 121.5, 25)
    points = geopandas.read_file(path, layer="sensors").geometry
    np.testing.assert_array_equal(points.get_coordinates(), TABLE[["lon", "lat"]][:2])
    assert points[2] is None and geopandas.read_file(path, layer="stations").empty


@pytest.mark.parametrize("rows", [499, 500, 830, 1234])
def test_every_row_of_a_large_table_is_kept_in_order(tmp_path, rows):
    table = TABLE.loc[[0] * rows].assign(count=range(rows), lat=np.linspace(0, 80, rows))
    found = geopandas.read_file(write(tmp_path / "points.gpkg", table), layer="sensors")
    assert found["count"].tolist() == list(range(rows))
    np.testing.assert_array_equal(found.geometry.y, table["lat"])


def test_gdal_can_add_to_it(tmp_path):
    path = write(tmp_path / "points.gpkg")
    points = geopandas.read_file(path, layer="sensors")
    points.to_file(path, layer="mine")
    points[:1].to_file(path, layer="sensors", mode="a")
    assert [len(geopandas.read_file(path, layer=name)) for name in ("mine", "sensors")] == [3, 4]


def test_a_towns_file_is_small(tmp_path):
    assert write(tmp_path / "points.gpkg", TABLE.loc[[0] * 50]).stat().st_size < 32_000


def test_a_full_disk_is_called_that(tmp_path, monkeypatch):
    # SQLite's own limit on a file's pages gives the same error as a full disk.
    def limited(*args, connect=sqlite3.connect, **kwargs):
        file = connect(*args, **kwargs)
        file.execute("PRAGMA max_page_count = 30")
        return file

    monkeypatch.setattr(sqlite3, "connect", limited)
    with pytest.raises(OSError, match=r"points\.gpkg") as failure:
        write(tmp_path / "points.gpkg", TABLE.loc[[0] * 5000])
    assert failure.value.errno == errno.ENOSPC

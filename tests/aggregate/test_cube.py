"""The hours as one cube: in xarray, in NetCDF and in QGIS."""

import json
import pickle
import shutil
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pyproj
import pytest
import rasterio
import shapely
import xarray
from compliance_checker.runner import CheckSuite, ComplianceChecker
from hypothesis import given, settings
from hypothesis import strategies as st

import geocal
from geocal.aggregate import HourlyMaps, qgis, write_netcdf
from geocal.publish.stored import read_geotiff
from geocal.times import HOUR
from tests.publish.made import START, gdal, made_hour, publish, small_grid
from tests.refusals import refusal

GRID = small_grid()
# A place for each CRS, and what CF calls it. It cannot state the last four.
PROJECTIONS = {
    "EPSG:32651": (121, 24, "transverse_mercator"),
    "EPSG:28992": (7, 53.2, "stereographic"),
    "EPSG:3448": (-77, 18, "lambert_conformal_conic"),
    "EPSG:3310": (-120, 37, "albers_conical_equal_area"),
    "EPSG:3413": (-45, 70, "polar_stereographic"),
    "+proj=laea +lat_0=52 +lon_0=19 +datum=WGS84": (19, 52, "lambert_azimuthal_equal_area"),
    "EPSG:3857": (5, 52, None),
    "EPSG:2056": (8, 47, None),
    "EPSG:5514": (15, 50, None),
    "EPSG:27572": (2, 48, None),
}


@pytest.fixture(scope="module")
def cube(folder):
    return geocal.open_maps(folder.public)


def assert_follows_cf(path):
    CheckSuite.load_all_available_checkers()
    report = path.with_suffix(".txt")
    passed, crashed = ComplianceChecker.run_checker(
        str(path), ["cf:1.8"], 0, "strict", output_filename=str(report)
    )
    assert passed and not crashed, report.read_text()


def test_opened_maps_hold_every_hour_with_its_place(folder, truth):
    cube = geocal.open_maps(folder.public)
    assert list(cube) == ["pm25", "pm25_low", "pm25_high"] and cube.attribution == "© LASS"
    assert list(cube.indexes["time"].tz_localize("UTC")) == list(truth)
    np.testing.assert_array_equal(cube["pm25"], list(truth.values()))
    np.testing.assert_array_equal(cube["pm25_high"][:3], 4 * cube["pm25_low"][:3])
    for derived in cube, cube["pm25"].mean("time"), cube["pm25"] > 35:
        assert (derived.rio.crs, derived.rio.transform()) == (GRID.area.crs, GRID.transform)


def picks(size):
    place = st.integers(-size, size - 1)
    # xarray itself fails on a backward slice that is empty.
    slices = st.slices(size).filter(lambda part: (part.step or 1) > 0 or range(size)[part])
    return place | slices | st.lists(place, max_size=4).map(lambda n: np.array(n, int))


def test_any_selection_gives_the_same_cells_as_in_memory(cube, truth):
    whole = xarray.DataArray(list(truth.values())[:6], dims=("time", "y", "x"))

    @settings(max_examples=100)
    @given(st.tuples(*map(picks, whole.shape)))
    def compare(chosen):
        np.testing.assert_array_equal(cube["pm25"][:6][chosen], whole[chosen], strict=True)

    compare()


def test_only_what_is_used_is_read(folder, truth, monkeypatch):
    sizes, read = [], read_geotiff

    def counting(*arguments):
        sizes.append((surface := read(*arguments)).values.size)
        return surface

    monkeypatch.setattr("geocal.period.maps.read_geotiff", counting)
    day = geocal.open_maps(folder.public, "2025-01-15", "2025-01-16")
    assert "pm25_high" in repr(day) and day.sizes["time"] == 24 and not sizes
    series = day["pm25"].isel(time=[3, 20], y=6, x=7).values
    assert sizes == [1, 1] and series.tolist() == [list(truth.values())[n][6, 7] for n in (3, 20)]


def test_chunks_can_be_sent_to_other_processes(folder, truth):
    chunked = geocal.open_maps(folder.public, chunks={"time": 24})["pm25"]
    assert chunked.chunks[0] == (24, 24, 11)
    total = pickle.loads(pickle.dumps(chunked.sum("time")))
    np.testing.assert_allclose(total, np.nansum(list(truth.values()), axis=0), rtol=1e-5)


def test_hours_that_change_after_opening_are_never_misread(tmp_path):
    folder = publish(tmp_path / "maps", [made_hour(pollutant="no2")], pollutant="no2")
    opened = geocal.open_maps(folder)["no2"]
    publish(tmp_path / "maps", [made_hour(grid=small_grid(resolution_m=1000), pollutant="no2")])
    with refusal("another grid. Open the maps again"):
        opened.load()
    shutil.rmtree(folder.hour(START))
    with refusal("does not exist.*open the maps again"):
        opened.load()
    with refusal("has no maps"):
        geocal.open_maps(folder)


@pytest.mark.parametrize("crs", PROJECTIONS)
def test_netcdf_follows_cf_and_keeps_its_crs(tmp_path, crs):
    lon, lat, kind = PROJECTIONS[crs]
    grid = geocal.Grid(geocal.Area.within(shapely.box(lon, lat, lon + 0.1, lat + 0.1), crs))
    folder = publish(tmp_path / "maps", [made_hour(grid=grid)])
    path = write_netcdf(HourlyMaps(folder), tmp_path / "cube.nc")
    assert_follows_cf(path)
    info = json.loads(gdal("gdalinfo", "-json", f"NETCDF:{path}:pm25"))
    assert pyproj.CRS(info["coordinateSystem"]["wkt"]).equals(crs)
    assert info["geoTransform"] == list(grid.transform.to_gdal())
    with xarray.open_dataset(path, decode_coords="all") as stored:
        assert stored["pm25"].rio.crs == geocal.open_maps(folder).rio.crs == grid.area.crs
        terms = stored["crs"].attrs if "crs" in stored else {}
        assert terms.get("grid_mapping_name") == kind
        if terms.pop("crs_wkt", None):
            by_terms = pyproj.Transformer.from_crs(4326, pyproj.CRS.from_cf(terms), always_xy=True)
            x, y = by_terms.transform(stored.lon.values, stored.lat.values)
            assert np.hypot(x - stored.x.values, y - stored.y.values[:, None]).max() < 10


def test_opened_maps_can_be_saved_as_they_are(cube, tmp_path):
    cube.isel(time=slice(3)).to_netcdf(tmp_path / "cube.nc")
    assert_follows_cf(tmp_path / "cube.nc")
    with xarray.open_dataset(tmp_path / "cube.nc", decode_coords="all") as stored:
        xarray.testing.assert_identical(stored, cube.isel(time=slice(3)))


def test_each_step_in_qgis_touches_only_its_own_hour(maps, truth, tmp_path):
    path = qgis.write_qgis_layers(maps, tmp_path / "new/hours.qlr")
    root = ElementTree.parse(path)
    layers = root.findall("maplayers/maplayer")
    listed = [(entry.get("id"), entry.get("name")) for entry in root.iter("layer-tree-layer")]
    assert listed == [(layer.findtext("id"), layer.findtext("layername")) for layer in layers]
    assert listed[0][1] == "2025-01-15 00:00+08:00"
    starts, ends = (
        pd.to_datetime([layer.findtext(f"temporal/fixedRange/{end}") for layer in layers])
        for end in ("start", "end")
    )
    for step in pd.date_range(starts.min(), ends.max(), freq="h"):
        shown = np.flatnonzero((starts <= step + HOUR) & (ends >= step))
        assert len(shown) == (step in truth)
        for n in shown:
            source = layers[n].findtext("datasource")
            with rasterio.open(path.parent / source) as raster:
                assert source.startswith("./") and raster.tags()["start"] == f"{step:%FT%TZ}"
            assert layers[n].find("pipe/rasterrenderer").get("type") == "singlebandpseudocolor"


def test_layers_that_qgis_could_not_open_are_refused(maps, tmp_path, monkeypatch):
    with refusal(r"does not end in \.qlr"):
        qgis.write_qgis_layers(maps, tmp_path / "project.qgz")
    points = publish(tmp_path / "maps", [made_hour()], ("points",))
    with refusal("raster among --products"):
        qgis.write_qgis_layers(HourlyMaps(points), tmp_path / "a.qlr")
    monkeypatch.setattr(qgis, "MOST_HOURS", 24)
    with refusal("59 hours are too many.*--start and --end"):
        qgis.write_qgis_layers(maps, tmp_path / "a.qlr")
    assert not list(tmp_path.glob("*.q*"))

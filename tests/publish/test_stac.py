"""The catalogue as its clients read it."""

import shutil
import tarfile

import numpy as np
import odc.stac
import pystac
import pytest
import shapely

import geocal
from geocal.publish import OutputFolder
from geocal.times import HOUR
from tests.publish.made import START, made_hour, publish
from tests.stored.make import FORMAT1

PRODUCTS = ("raster", "catalog")
BANDS = {"estimate": "pm25", "interval.1": "pm25_low", "interval.2": "pm25_high"}


def catalogue(folder):
    catalog = pystac.Catalog.from_file(folder.public / "catalog.json")
    catalog.validate_all()
    return next(catalog.get_collections()), list(catalog.get_items(recursive=True))


def assert_same_cells(loaded, cube):
    np.testing.assert_array_equal(loaded.time, cube.time)
    for band, name in BANDS.items():
        np.testing.assert_array_equal(loaded[band].where(loaded[band] != -9999), cube[name])


@pytest.mark.parametrize("crs", ["EPSG:32651", "+proj=laea +lat_0=24 +lon_0=121 +units=m"])
def test_odc_stac_loads_every_band(tmp_path, crs):
    grid = geocal.Grid(geocal.Area.within(shapely.Point(121, 24).buffer(0.1), crs))
    values = np.random.default_rng(0).gamma(2, 9, (2, *grid.inside.shape))
    results = [made_hour(START + n * HOUR, values[n], grid) for n in range(2)]
    folder = publish(tmp_path / "maps", results, (*PRODUCTS, "coefficients", "polygons"))
    loaded = odc.stac.load(catalogue(folder)[1])
    assert set(loaded) == {*BANDS, "intercept", "slope"}
    assert loaded.odc.crs == grid.area.crs
    # The client pads a grid to the footprint, which is a box in degrees.
    cube = geocal.open_maps(folder)
    assert_same_cells(loaded.sel(x=cube.x, y=cube.y), cube)
    assert np.nanmax(cube["pm25_high"]) == np.nanmax([result.high.values for result in results])


def test_the_collection_has_its_newest_hours_licence(tmp_path):
    folder = publish(tmp_path / "maps", [made_hour()], PRODUCTS)
    assert catalogue(folder)[0].license == "other"
    publish(folder.public, [made_hour(START + HOUR)], PRODUCTS, licence="CC-BY-4.0")
    publish(folder.public, [made_hour(START - HOUR)], PRODUCTS, licence="ODbL-1.0")
    collection, items = catalogue(folder)
    assert collection.license == "CC-BY-4.0"
    assert [item.properties["license"] for item in items] == ["ODbL-1.0", "other", "CC-BY-4.0"]


def test_a_licence_that_is_not_one_id_keeps_the_catalogue_valid(tmp_path):
    licence = "CC-BY-4.0 AND ODbL-1.0"
    collection, _ = catalogue(publish(tmp_path / "maps", [made_hour()], PRODUCTS, licence=licence))
    assert (collection.license, collection.extra_fields["geocal:licence"]) == ("other", licence)


def test_a_catalogue_of_format_1_takes_new_hours(tmp_path):
    shutil.copytree(FORMAT1, tmp_path, dirs_exist_ok=True)
    with tarfile.open(FORMAT1 / "folders.tar.gz") as packed:
        packed.extractall(tmp_path, filter="data")
    folder = OutputFolder(tmp_path / "maps")
    old = folder.hours()
    new = old[-1] + HOUR
    geocal.run_region(tmp_path / "region.toml", hour=new, licence="CC0-1.0")
    collection, items = catalogue(folder)
    assert collection.license == "CC0-1.0" and [item.datetime for item in items] == [*old, new]
    loaded, cube = odc.stac.load(items), geocal.open_maps(folder)
    assert_same_cells(loaded.sel(x=cube.x, y=cube.y), cube)

import json
from xml.etree import ElementTree

import numpy as np
import pytest
import rasterio
from rio_cogeo.cogeo import cog_validate

from geocal.publish.stored import read_summary, read_surface
from geocal.publish.summary import scale_of
from tests.publish.made import START, gdal, made_hour, publish, small_grid

TIF = "pm25_20250115T0000Z.tif"


def test_raster_alone_writes_only_geotiffs_and_the_summary(tmp_path):
    folder = publish(tmp_path / "maps", [made_hour()])
    written = {path.name for path in folder.public.rglob("*") if path.is_file()}
    in_the_hour = {TIF, "pm25_20250115T0000Z_interval.tif", "summary.json"}
    assert written == in_the_hour | {"pm25.tif", "pm25_interval.tif"}


def test_gdalinfo_finds_the_crs_unit_hour_and_credit(tmp_path):
    sources = [{"name": "a", "attribution": "© 環境部"}, {"name": "b", "attribution": "LASS"}]
    folder = publish(tmp_path / "maps", [made_hour(sources=sources)], simulated=True)
    info = json.loads(gdal("gdalinfo", "-json", folder.hour(START) / TIF))
    [band], tags = info["bands"], info["metadata"][""]
    assert info["coordinateSystem"]["wkt"].endswith('ID["EPSG",32651]]')
    assert info["metadata"]["IMAGE_STRUCTURE"]["LAYOUT"] == "COG"
    assert (band["type"], band["noDataValue"], band["unit"]) == ("Float32", -9999, "µg/m³")
    assert band["description"] == "PM2.5 hourly mean"
    assert (tags["start"], tags["end"]) == ("2025-01-15T00:00:00Z", "2025-01-15T01:00:00Z")
    assert (tags["attribution"], tags["simulated"]) == ("© 環境部; LASS", "true")


def test_rows_run_north_to_south(tmp_path):
    """See OSGeo/gdal#1317."""
    grid = small_grid()
    near = np.hypot(*(grid.centres - grid.area.project([120.92], [24.08])).T) < 1500
    values = grid.surface(np.where(near, 100, 10)).values
    folder = publish(tmp_path / "maps", [made_hour(values=values)])
    with rasterio.open(folder.hour(START) / TIF) as raster:
        row, column = np.unravel_index(raster.read(1).argmax(), raster.shape)
        assert (raster.transform.a, raster.transform.e) == (2000, -2000)
        assert row < raster.height / 2 and column < raster.width / 2
        assert all(edge % 2000 == 0 for edge in raster.bounds)


def test_zero_is_a_value_and_nan_is_nodata(tmp_path):
    """See natcap/invest#629."""
    values = np.full(small_grid().inside.shape, 5.0)
    values[5, 5], values[:3, :3] = 0, np.nan
    folder = publish(tmp_path / "maps", [made_hour(values=values)])
    for path in folder.hour(START).glob("*.tif"):
        with rasterio.open(path) as raster:
            bands = raster.read(masked=True)
        assert (bands[:, 5, 5] == 0).all() and bands.mask[:, :3, :3].all()
        assert np.isfinite(bands.data).all()


@pytest.mark.parametrize(("resolution_m", "has_overviews"), [(2000, False), (30, True)])
def test_rasters_are_valid_cogs(tmp_path, resolution_m, has_overviews):
    result = made_hour(grid=small_grid(resolution_m=resolution_m))
    folder = publish(tmp_path / "maps", [result])
    for path in folder.hour(START).glob("*.tif"):
        assert cog_validate(path, strict=True, quiet=True) == (True, [], [])
    with rasterio.open(folder.hour(START) / TIF) as raster:
        assert bool(raster.overviews(1)) == has_overviews
        # Nodata must not be averaged into the coast of an overview.
        assert set(np.unique(raster.read(1, out_shape=(9, 9)))) <= {10, -9999}


def test_every_layer_reads_back_exactly(tmp_path):
    result = made_hour(values=np.random.default_rng(0).gamma(2, 9, small_grid().inside.shape))
    folder = publish(tmp_path / "maps", [result], ("raster", "coefficients"))
    layers = {"estimate": result.surface, "low": result.low, "high": result.high}
    for layer, surface in layers.items():
        stored = read_surface(folder, START, layer)
        np.testing.assert_array_equal(stored.values, surface.values)
        assert (stored.transform, stored.crs) == (surface.transform, surface.crs)
    for layer, expected in {"intercept": 2, "slope": 0.5}.items():
        cells = read_surface(folder, START, layer).values[result.grid.inside]
        np.testing.assert_allclose(cells, expected)


@pytest.mark.parametrize("scale", ["us", "europe"])
def test_the_qgis_style_gives_the_scales_colours(tmp_path, scale):
    folder = publish(tmp_path / "maps", [made_hour()], ("raster", "catalog"), map={"scale": scale})
    style = ElementTree.parse((folder.hour(START) / TIF).with_suffix(".qml"))
    items = style.findall("pipe/rasterrenderer/rastershader/colorrampshader/item")
    stops = [float(item.get("value")) for item in items]
    colours = np.array([list(bytes.fromhex(item.get("color")[1:])) for item in items])
    assert stops == sorted(set(stops))

    expected = scale_of(read_summary(folder, START))
    values = np.float32([0, 4, 5, 5.01, 9.09, 9.1, 15, 35.49, 35.5, 100, 900])
    drawn = np.column_stack([np.interp(values, stops, channel) for channel in colours.T])
    # QGIS blends where the web map steps through shades.
    np.testing.assert_allclose(drawn, expected.colours(values)[:, :3], atol=21)
    assert {band.name for band in expected.categories} <= {item.get("label") for item in items}

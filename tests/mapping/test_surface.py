import sys

import numpy as np
import pytest
import rasterio
from affine import Affine
from matplotlib.backend_bases import MouseEvent
from matplotlib.figure import Figure
from rio_cogeo.cogeo import cog_validate

from geocal import InputError, Surface

VALUES = np.float32([[1, 2, np.nan], [0, 5, 6]])
SURFACE = Surface(VALUES, Affine(500, 0, 120_000, 0, -500, 487_000), "EPSG:28992")


def test_a_data_array_knows_where_its_cells_are():
    array = SURFACE.to_xarray("pm25")
    assert (array.name, array.dims, array.rio.crs) == ("pm25", ("y", "x"), "EPSG:28992")
    assert array.sel(x=120_750, y=486_250) == 5
    assert array.rio.bounds() == (120_000, 486_000, 121_500, 487_000)
    degrees = array.rio.reproject("EPSG:4326", resolution=0.001)
    found = degrees.sel(x=4.884, y=52.3635, method="nearest")
    assert found == SURFACE.sample(4.884, 52.3635)[0] == 5
    assert set(np.unique(degrees.fillna(-1))) == {-1, 0, 1, 2, 5, 6}
    array[:] = 9
    assert SURFACE.values[0, 0] == 1


def test_one_cell_keeps_its_size():
    one = Surface(VALUES[:1, :1], SURFACE.transform, SURFACE.crs)
    assert one.to_xarray().rio.transform() == SURFACE.transform


def test_without_xarray_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "xarray", None)
    with pytest.raises(InputError, match=r'pip install "\.\[netcdf\]"'):
        SURFACE.to_xarray()


def test_a_saved_surface_is_a_cog_with_the_same_cells(tmp_path):
    path = SURFACE.to_file(tmp_path / "a.TIF", unit="µg/m³", description="Mean")
    assert cog_validate(path, strict=True, quiet=True)[0]
    with rasterio.open(path) as raster:
        assert (raster.crs, raster.transform) == (SURFACE.crs, SURFACE.transform)
        assert (raster.units, raster.descriptions) == (("µg/m³",), ("Mean",))
        np.testing.assert_array_equal(raster.read(1, masked=True).filled(np.nan), VALUES)


def test_a_file_of_another_kind_is_refused_and_kept(tmp_path):
    (tmp_path / "a.nc").write_text("mine")
    with pytest.raises(InputError, match=r"does not end in \.tif"):
        SURFACE.to_file(tmp_path / "a.nc")
    assert (tmp_path / "a.nc").read_text() == "mine"


def test_a_plot_has_each_cell_at_its_coordinates():
    figure = Figure()
    ax = SURFACE.plot(figure.subplots(), "PM2.5", vmax=50)
    figure.draw_without_rendering()
    [image] = ax.images
    for place, value in {(120_250, 486_750): 1, (121_250, 486_250): 6}.items():
        pointer = MouseEvent("motion_notify_event", figure.canvas, *ax.transData.transform(place))
        assert image.get_cursor_data(pointer) == value
    assert image.get_clim() == (0, 50) and image.colorbar.ax.get_ylabel() == "PM2.5"
    assert len(SURFACE.plot(Figure().subplots(), label=None).figure.axes) == 1

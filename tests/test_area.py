import numpy as np
import pandas as pd
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from pyproj import Geod

from geocal import Area, InputError


def worst_distance_error(area, west, south, east, north):
    random = np.random.default_rng(0)
    lon, lat = random.uniform([west, south], [east, north], (200, 2)).T
    lon = (lon + 180) % 360 - 180
    other = Geod(ellps="WGS84").fwd(lon, lat, random.uniform(0, 360, 200), np.full(200, 20_000))
    apart = area.project(lon, lat) - area.project(*other[:2])
    return abs(np.hypot(*apart.T) / 20_000 - 1).max()


@given(st.floats(-180, 179), st.floats(-89, 86))
def test_distances_are_right_anywhere_on_earth(west, south):
    box = west, south, west + 3, south + 3
    assert worst_distance_error(Area.within(shapely.box(*box)), *box) < 0.005


@pytest.mark.parametrize("box", [(-125, 25, -67, 49), (-10, 36, 32, 70), (165, -48, 190, -12)])
def test_distances_are_right_across_a_continent(box):
    area = Area.within(shapely.box(*box))
    assert "laea" in area.crs
    assert worst_distance_error(area, *box) < 0.035


def test_a_distorting_crs_holds_the_raster_but_does_not_measure():
    box = 4, 52, 6, 54
    area = Area.within(shapely.box(*box), "EPSG:3857")
    assert area.crs == "EPSG:3857"
    assert worst_distance_error(area, *box) < 0.002


@pytest.mark.parametrize(
    ("crs", "words"), [("EPSG:4326", "degree"), ("EPSG:2229", "foot"), ("nonsense", "not a CRS")]
)
def test_a_crs_that_is_not_in_metres_is_refused(crs, words):
    with pytest.raises(InputError, match=words):
        Area.within(shapely.box(4, 52, 6, 54), crs)


def test_strays_do_not_stretch_an_area_across_the_antimeridian():
    sensors = pd.DataFrame({"lon": [179.8, -179.8, 0, 20], "lat": [-17, -16.8, 0, 50]})
    stations = pd.DataFrame({"lon": [179.9], "lat": [-16.7]})
    area = Area.around(sensors, stations)
    outline = area.outline(area.crs)
    assert outline.area < (60_000) ** 2
    inside = shapely.contains_xy(outline, *area.project(sensors.lon[:2], sensors.lat[:2]).T)
    assert inside.all()

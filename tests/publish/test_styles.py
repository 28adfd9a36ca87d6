import sqlite3
from contextlib import closing
from dataclasses import replace
from xml.etree import ElementTree

import geopandas
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geocal.pollutants import PM25
from geocal.publish.style import write_interval_style, write_ramp_style, write_style
from geocal.scales import official_scale
from geocal.times import HOUR
from tests.publish.made import START, made_hour, publish, small_grid

PRODUCTS = ("raster", "points", "polygons", "coefficients", "catalog")


def stops(path):
    items = ElementTree.parse(path).iter("item")
    return [(float(item.get("value")), item.get("color"), item.get("label")) for item in items]


def band(path):
    return ElementTree.parse(path).find("pipe/rasterrenderer").get("band")


def test_an_interval_shows_its_upper_end_in_the_scales_colours(tmp_path):
    estimate, interval = tmp_path / "a.qml", tmp_path / "b.qml"
    write_style(estimate, official_scale("us", PM25), "µg/m³")
    write_interval_style(interval, official_scale("us", PM25), "µg/m³")
    assert stops(interval) == stops(estimate) and (band(estimate), band(interval)) == ("1", "2")


@pytest.mark.parametrize(
    ("values", "levels"),
    [
        ([0, 1, 3, np.nan], [0, 1, 2, 3]),
        ([21.3, 33.9], [20, 22, 24, 26, 28, 30, 32, 34]),
        ([0.41, 0.68], [0.4, 0.45, 0.5, 0.55, 0.6, 0.65, 0.7]),
        ([0] * 1000 + [2], [0, 1, 2]),
        ([*np.linspace(10.5, 13.5, 1000), 900], np.arange(10.5, 13.6, 0.5)),
        ([0, 0], [0, 1]),
        ([np.nan], [0, 1]),
    ],
)
def test_a_ramp_has_round_levels_where_the_cells_are(tmp_path, values, levels):
    write_ramp_style(tmp_path / "a.qml", np.array(values), "hours")
    assert [label for *_, label in stops(tmp_path / "a.qml")] == [f"{n:g} hours" for n in levels]


@given(st.lists(st.floats(-1e4, 1e4, width=32), min_size=1, max_size=20))
def test_a_ramp_spans_its_values_and_darkens(tmp_path_factory, values):
    path = tmp_path_factory.getbasetemp() / "ramp.qml"
    write_ramp_style(path, np.array(values), "")
    levels, colours, _ = zip(*stops(path), strict=True)
    assert levels[0] - 1e-9 <= min(values) and max(values) <= levels[-1] + 1e-9
    lightness = [np.dot(list(bytes.fromhex(colour[1:])), [3, 6, 1]) for colour in colours]
    assert 2 <= len(levels) <= 10 and (np.diff(levels) > 0).all() and (np.diff(lightness) < 0).all()


def rules(style):
    """Each rule's filter, which is also SQL, with its symbol's options."""
    looks = {
        symbol.get("name"): {option.get("name"): option.get("value") for option in symbol[0][0]}
        for symbol in style.iter("symbol")
    }
    return {rule.get("filter"): looks[rule.get("symbol")] for rule in style.iter("rule")}


def test_every_layer_has_a_style_that_goes_with_its_product(tmp_path):
    folder = publish(tmp_path / "maps", [made_hour()], PRODUCTS)
    for place in folder.hour(START), folder.public / "latest":
        layers = {path.stem for path in (*place.glob("*.tif"), *place.glob("*.geojson"))}
        assert len(layers) == 5 and {path.stem for path in place.glob("*.qml")} == layers
    assert stops(folder.public / "latest/pm25_slope.qml")[0][0] == 0.5
    publish(folder.public, [made_hour()], ("raster",))
    assert not list(folder.public.rglob("*.qml"))


def test_styles_outlast_a_withdrawal(tmp_path):
    def hour(start, shown):
        sources = [{"name": "a", "stated": {"publish_sensors": shown}}]
        made = made_hour(start, sources=sources, scores={"held_out": {}}, calibrations={})
        return replace(made, sensors=made.sensors.assign(source="a"))

    folder = publish(tmp_path / "maps", [hour(START, True)], PRODUCTS)
    before = sorted(folder.hour(START).iterdir())
    publish(folder.public, [hour(START + HOUR, False)], PRODUCTS)
    assert "007" not in (folder.hour(START) / "sensors.csv").read_text()
    assert sorted(folder.hour(START).iterdir()) == before
    # The ramp's range came from the withdrawn sensor's slope.
    assert stops(next(folder.hour(START).glob("*_slope.qml")))[0][0] == 0


@pytest.mark.parametrize("name", ["us", "europe"])
def test_each_point_gets_its_categorys_colour_or_a_cross(tmp_path, name):
    made, scale = made_hour(), official_scale(name, PM25)
    values = [-2, 0, 5, 5.001, 9.099, 9.1, 35.5, 140, 900, 12]
    stations = made.stations.loc[[0] * 10].reset_index(drop=True)
    stations = stations.assign(id=list("abcdefghij"), value=values, flag=["ok"] * 9 + ["stuck"])
    folder = publish(
        tmp_path / "maps", [replace(made, stations=stations)], ("points",), map={"scale": name}
    )
    with closing(sqlite3.connect(folder.hour(START) / "points.gpkg")) as file:
        query = "SELECT f_table_name, styleQML FROM layer_styles WHERE useAsDefault"
        styles = {layer: rules(ElementTree.fromstring(qml)) for layer, qml in file.execute(query)}
        assert set(styles) == {"sensors", "stations"}
        assert styles["stations"].pop("ELSE")["name"] == "cross2"
        drawn = [
            (fid, look["color"])
            for test, look in styles["stations"].items()
            for (fid,) in file.execute(f"SELECT fid FROM stations WHERE {test}")
        ]
    expected = [scale.categories[n].colour for n in scale.category(values[:9])]
    assert sorted(drawn) == list(enumerate(expected, start=1))


def test_each_polygon_gets_its_colour(tmp_path):
    values = np.random.default_rng(0).gamma(1, 60, small_grid().inside.shape)
    latest = publish(tmp_path / "maps", [made_hour(values=values)], ("polygons",)).public / "latest"
    style = rules(ElementTree.parse(latest / "pm25_categories.qml"))
    polygons = geopandas.read_file(latest / "pm25_categories.geojson")
    drawn = [style[f"level = {level}"]["color"] for level in polygons["level"]]
    assert len(drawn) > 4 and drawn == polygons["colour"].tolist()

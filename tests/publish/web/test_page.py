"""An hour's page as a file, with no browser."""

import json
import re
from dataclasses import replace
from importlib.resources import files
from typing import get_args

import folium
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from geocal.flags import Flag
from geocal.mapping.fusion.model import MODELS
from geocal.pollutants import PM25, POLLUTANTS
from geocal.publish import OutputFolder, write_hour
from geocal.publish.web import hour_map, write_hour_map
from geocal.publish.web.parts import tenths
from geocal.scales import ScaleName, official_scale
from geocal.settings import MapSettings
from tests.publish.web import hours
from tests.publish.web.hours import hour_in, overlay_in, painted, place_of, region_with

ASSETS = files("geocal.publish.web") / "assets"
WORDS = json.loads((ASSETS / "words.json").read_bytes())


def page_of(result, path, **settings):
    write_hour_map(result, path, region_with(**settings))
    return (path / "map.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("boundary", "settings"),
    [
        (hours.GERMANY, {}),
        (hours.FIJI, {}),
        (hours.TAIPEI, {"crs": "EPSG:3826"}),
        (shapely.box(-125, 25, -67, 49), {"resolution": 40_000}),
        (shapely.box(-20, 70, 60, 82), {"resolution": 20_000}),
    ],
    ids=["tall", "antimeridian", "national grid", "continent", "arctic"],
)
def test_each_pixel_has_the_colour_of_the_cell_under_it(boundary, settings, tmp_path):
    result = hours.speckled(hour_in(boundary, **settings))
    pixels, bounds = overlay_in(page_of(result, tmp_path))
    lon, lat = place_of(*np.indices(pixels.shape[:2]).reshape(2, -1), pixels.shape, bounds)
    expected = official_scale("taiwan", PM25).colours(result.surface.sample(lon, lat))
    assert (pixels.reshape(-1, 4) == expected).all(axis=1).mean() > 0.999
    assert (expected[:, 3] > 0).mean() > 0.7


def test_a_colour_does_not_move_with_the_highest_value(tmp_path):
    colours = []
    for highest in 45, 900:
        values = np.full(hour_in().grid.inside.shape, 40)
        values[:5] = highest
        pixels, _ = overlay_in(page_of(painted(hour_in(), values), tmp_path))
        colours.append(pixels[len(pixels) // 2, pixels.shape[1] // 2].tolist())
    assert colours == [official_scale("taiwan", PM25).colours(40).tolist()] * 2


def test_the_page_loads_leaflet_and_nothing_else(tmp_path):
    html = page_of(hour_in(), tmp_path, map={"leaflet_url": "https://own.example/leaflet/"})
    assert re.findall(r'<(?:script|link)[^>]* (?:src|href)="(?!data:)(.*?)"', html) == [
        "https://own.example/leaflet/leaflet.js",
        "https://own.example/leaflet/leaflet.css",
    ]


def test_the_written_page_is_the_folium_map(tmp_path):
    page = hour_map(hour_in(), region_with())
    assert isinstance(page, folium.Map)
    written, rendered = page_of(hour_in(), tmp_path), page.get_root().render()
    # Only the written one has downloads beside it.
    without_data = re.compile(r"<script>geocal\.receive.*<!--hour-->", re.DOTALL)
    assert without_data.sub("", written) == without_data.sub("", rendered)


@pytest.mark.parametrize("says_so", ["result", "region"])
def test_the_simulated_label_cannot_be_lost(says_so, tmp_path):
    result = hours.later(hours.hour_in(), 0, simulated=says_so == "result")
    region = hours.region_with(simulated=says_so == "region")
    path = write_hour(result, OutputFolder(tmp_path / "maps"), region)
    assert '"simulated":true' in (path / "map.html").read_text(encoding="utf-8")
    assert json.loads((path / "summary.json").read_bytes())["simulated"]


def test_hidden_sensors_stay_out_of_the_page():
    sensors = hour_in().sensors
    result = replace(hour_in(), sensors=sensors.assign(hidden=sensors["id"] == "sensor-0007"))
    html = hour_map(result).get_root().render()
    assert "sensor-0006" in html
    assert "sensor-0007" not in html


@given(st.floats(0, 300, width=32), st.sampled_from(get_args(ScaleName)))
def test_a_shown_value_is_close_and_in_the_same_category(value, name):
    scale = official_scale(name, PM25)
    edges = np.array([category.low for category in scale.categories[1:]])
    values = np.concatenate([[value], edges - 0.01, edges, edges + 0.01]).astype(np.float32)
    shown = tenths(values, scale) / 10
    assert abs(shown - values).max() < 0.1001
    assert (scale.category(shown) == scale.category(values)).all()


def test_every_phrase_is_in_every_language_with_the_same_blanks():
    languages = set(get_args(MapSettings.model_fields["language"].annotation)) - {"auto"}
    for key, phrases in WORDS.items():
        assert set(phrases) == languages, key
        blanks = {frozenset(re.findall(r"{\w+}", phrase)) for phrase in phrases.values()}
        assert len(blanks) == 1, key


def test_every_flag_scale_and_label_has_its_words():
    needed = {f"flag_{flag}" for flag in Flag if flag != Flag.OK}
    needed |= {f"model_{model}" for model in (*MODELS, "offset")}
    for name in get_args(ScaleName):
        scale = official_scale(name, POLLUTANTS["pm10"])
        needed |= {scale.name, *(category.name for category in scale.categories)}
    for asset in ASSETS.iterdir():
        text = asset.read_text(encoding="utf-8")
        needed |= set(re.findall(r'(?:say\(|report\(|data-word=|data-label=)"(\w+)"', text))
    assert needed <= set(WORDS)

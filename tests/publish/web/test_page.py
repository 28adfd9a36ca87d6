"""An hour's page as a file, with no browser."""

import json
import re
import subprocess
from dataclasses import replace
from pathlib import Path
from typing import get_args

import folium
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from geocal.pollutants import PM25
from geocal.publish import OutputFolder, write_hour
from geocal.publish.web import hour_map
from geocal.publish.web.parts import tenths
from geocal.scales import ScaleName, official_scale
from tests.publish.web import hours
from tests.publish.web.hours import hour_in, overlay_in, painted, place_of, region_with


def page_of(result, path, **settings):
    hours.write_page(result, path, **settings)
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


def test_the_written_page_is_the_folium_map_and_the_same_every_time(tmp_path):
    def without_data(html):
        return re.sub(r"(?m)^geocal\.(words|receive|list)\(.*\n", "", html)

    page = hour_map(hour_in(), region_with())
    assert isinstance(page, folium.Map)
    written = page_of(hour_in(), tmp_path)
    assert without_data(written) == without_data(page.get_root().render())
    (tmp_path / "map.html").unlink()
    assert page_of(hour_in(), tmp_path) == written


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


def test_a_stored_hours_page_is_small(tmp_path):
    page = page_of(hour_in(), tmp_path)
    data = sum(path.stat().st_size for path in tmp_path.glob("map/*.js"))
    assert len(re.sub(r'data:image/png[^"]*', "", page).encode()) - data < 120_000


@pytest.mark.parametrize("name", ["index.html", "latest/map.html"])
def test_the_script_passes_the_linter(name, four_hours, npm):
    page = (four_hours / name).read_text(encoding="utf-8")
    script = page[page.index("((settings) => {") : page.index("\ngeocal.words(")]
    config = Path(__file__).with_name("eslint.config.mjs")
    command = ["node", npm("eslint") / "bin/eslint.js", "--config", config, "--stdin"]
    done = subprocess.run(command, input=script, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_map_of_a_result_in_memory_credits_the_outline():
    region = region_with().model_copy(update={"boundary_attribution": "Outline by the Survey"})
    assert "Outline by the Survey" in hour_map(hour_in(hours.TAIPEI), region).get_root().render()

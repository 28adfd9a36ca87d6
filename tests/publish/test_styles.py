from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geocal.pollutants import PM25
from geocal.publish.style import write_interval_style, write_ramp_style, write_style
from geocal.scales import official_scale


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

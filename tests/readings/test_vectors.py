"""GeoJSON with a mangled value is refused, and never read in part."""

import json

import pytest
import shapely

from geocal.errors import InputError
from geocal.readings import read_polygons

HOLED = shapely.box(120, 23, 121, 24) - shapely.box(120.2, 23.2, 120.4, 23.4)
SHAPES = [shapely.box(121, 24, 122, 25), shapely.MultiPolygon([HOLED, shapely.box(5, 6, 7, 8)])]


def districts(folder, right="", wrong=""):
    features = [
        {"type": "Feature", "id": 9 - n, "properties": {}, "geometry": shapely.geometry.mapping(s)}
        for n, s in enumerate([*SHAPES, shapely.Polygon()])
    ]
    first, second, third = map(json.dumps, features)
    assert right in second
    listed = ",".join([first, second.replace(right, wrong), third])
    (folder / "d.geojson").write_text(f'{{"type": "FeatureCollection", "features": [{listed}]}}')
    return read_polygons(folder / "d.geojson")


@pytest.mark.parametrize(
    ("right", "wrong"),
    [("", ""), ('"Feature"', '"FEATURE"'), ("7.0, 8.0", "7.0, 8.0, null, 1"), ("7.0", '"7.0"')],
)
def test_features_whose_shapes_are_plain_are_all_read(tmp_path, right, wrong):
    found = districts(tmp_path, right, wrong)
    assert found["id"].tolist() == [9, 8, 7]
    assert found.geometry.map(shapely.area).tolist() == pytest.approx([1, 4.96, 0])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ('"geometry"', '"geometri"', "geometry of feature 2"),
        ("MultiPolygon", "MultiPolygon.", "geometry of feature 2"),
        ("120.4", '"n/a"', "geometry of feature 2"),
        ("7.0", "null", "geometry of feature 2"),
        ("7.0", "07.0", "not valid JSON"),
        ("7.0", "NaN", "feature 2.*is a number"),
    ],
)
def test_a_mangled_value_is_named(tmp_path, right, wrong, message):
    with pytest.raises(InputError, match=message):
        districts(tmp_path, right, wrong)

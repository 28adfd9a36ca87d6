import json

import geopandas
import pytest
import shapely

from geocal.readings import read_boundary, read_points, read_polygons
from tests.readings.forms import saved
from tests.refusals import refusal

ISLANDS = [
    shapely.box(120, 23, 121, 24) - shapely.box(120.2, 23.2, 120.4, 23.4),
    shapely.box(121, 23, 122, 23.5),
]


def geojson(folder, geometry):
    return saved(folder, "\ufeff" + shapely.to_geojson(geometry), "outline.geojson")


@pytest.mark.parametrize("name", ["b.geojson", "b.gpkg", "b.shp", "b.shp.zip", "b.fgb", "b.kml"])
def test_features_and_holes_in_any_format_and_crs(tmp_path, name):
    zones = geopandas.GeoDataFrame({"Name": ["x", "y"]}, geometry=ISLANDS, crs=4326)
    zones = zones.set_geometry(zones.segmentize(0.02)).to_crs(3826)
    zones.to_file(tmp_path / name, driver="ESRI Shapefile" if "zip" in name else None)
    assert (read_boundary(tmp_path / name) ^ shapely.union_all(ISLANDS)).area < 1e-4
    polygons = read_polygons(tmp_path / name).set_index("Name")
    assert polygons.geometry["y"].area == pytest.approx(0.5, abs=1e-4)


@pytest.mark.parametrize("box", ["-9.5,38,-9,39", "[-9.5, 38, -9, 39]", (-9.5, 38, -9, 39)])
def test_boxes(box):
    assert read_boundary(box).bounds == (-9.5, 38, -9, 39)


def test_invalid_rings_and_closed_lines(tmp_path):
    bow_tie = shapely.Polygon([(0, 0), (2, 2), (2, 0), (0, 2)])
    mended = read_boundary(geojson(tmp_path, bow_tie))
    assert (mended.is_valid, mended.area) == (True, 2)
    assert read_boundary(shapely.LineString([(0, 0), (2, 0), (2, 2), (0, 0)])).area == 2


@pytest.mark.parametrize(
    "outline",
    [
        "178,-18,-179,-16",
        shapely.box(178, -18, 181, -16),
        shapely.Polygon([(178, -18), (-179, -18), (-179, -16), (178, -16)]),
        shapely.box(178, -18, 180, -16) | shapely.box(-180, -18, -179, -16),
        geopandas.GeoSeries([shapely.box(178, -18, 181, -16).segmentize(0.05)], crs=4326).to_crs(
            3460
        ),
    ],
)
def test_the_antimeridian(outline):
    found = read_boundary(outline)
    assert found.geom_type == "Polygon"
    assert (found ^ shapely.box(178, -18, 181, -16)).area < 1e-3


@pytest.mark.parametrize(
    ("outline", "message"),
    [
        ("nowhere.geojson", "nowhere.geojson does not exist"),
        ("22,120,25,122", "west,south,east,north"),
        ("122,22,120,25", "west,south,east,north"),
        (shapely.box(22, 120, 25, 122), "swapped"),
        (shapely.box(2e5, 25e5, 3e5, 26e5), "not degrees"),
        (shapely.Point(120, 23), "no polygon"),
        ({"type": "FeatureCollection", "features": []}, "empty"),
        ({"type": "Polygon"}, "geometry of feature 1 cannot be read"),
    ],
)
def test_mistakes_are_named(outline, message):
    with refusal(message):
        read_boundary(outline)


def test_points(tmp_path):
    path = saved(tmp_path, "Name;Latitude;Longitude;Pupils\nNorth;47,5;8,25;300\n")
    assert read_points(path).loc[0, ["id", "lon", "lat", "Pupils"]].tolist() == [
        "North",
        8.25,
        47.5,
        "300",
    ]
    feature = {"type": "Feature", "id": "07", "geometry": {"type": "Point", "coordinates": [8, 47]}}
    path = saved(tmp_path, json.dumps(feature), "school.geojson")
    assert read_points(path).to_numpy().tolist() == [["07", 8, 47]]


def test_one_file_serves_as_points_and_as_boundary(tmp_path):
    path, outline = tmp_path / "project.gpkg", shapely.box(8, 47, 9, 48)
    for layer, shape in {"sites": shapely.Point(8.5, 47.5), "town": outline}.items():
        geopandas.GeoDataFrame(geometry=[shape], crs=4326).to_file(path, layer=layer)
    assert read_boundary(path).equals(outline)
    assert read_points(path)["lon"].tolist() == [8.5]
    geopandas.GeoDataFrame(geometry=[outline], crs=4326).to_file(path, layer="county")
    with refusal(r"has the layers .*'county'.*Save one alone"):
        read_boundary(path)

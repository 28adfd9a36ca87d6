import geopandas
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from hypothesis import given
from hypothesis import strategies as st

from geocal.aggregate import HourlyMaps, district_table, nowcast, point_series
from geocal.errors import InputError
from geocal.period.population import lay_out
from tests.publish.made import ACROSS_THE_ANTIMERIDIAN, made_hour, publish, small_grid

GRID = small_grid()
POINTS = pd.DataFrame(
    {"id": ["007", "school", "abroad"], "lon": [121.03, 120.97, 10], "lat": [23.95, 24.06, 50]}
)


def in_cells(*shapes, **columns):
    """Shapes drawn in columns and rows of the grid."""
    placed = [shapely.affinity.affine_transform(s, GRID.transform.to_shapely()) for s in shapes]
    return geopandas.GeoDataFrame(columns, geometry=placed, crs=GRID.area.crs)


@pytest.fixture(scope="module")
def one_hour(folder, truth):
    start = list(truth)[10]
    return HourlyMaps(folder, start, start + pd.Timedelta(hours=1)), truth[start]


def test_cells_count_by_their_area_in_the_district(one_hour):
    maps, cells = one_hour
    districts = in_cells(
        shapely.box(5, 6, 6.25, 7),
        shapely.box(7.1, 7.1, 7.2, 7.2),
        shapely.box(2, 6, 5, 9).difference(shapely.box(3, 7, 4, 8)),
        shapely.box(1, 1, 3, 2),
        name=["a cell and a quarter", "misses every centre", "ring", "half mapped"],
    )
    table = district_table(maps, districts, "hour")
    ring = (cells[6:9, 2:5].sum() - cells[7, 3]) / 8
    expected = [(cells[6, 5] + cells[6, 6] / 4) / 1.25, cells[7, 7], ring, cells[1, 2]]
    np.testing.assert_allclose(table["pm25"], expected, atol=0.002)
    np.testing.assert_allclose(table["mapped_share"], [1, 1, 1, 0.5], atol=0.002)
    extremes = table.loc[0, ["pm25_min", "pm25_max"]].tolist()
    np.testing.assert_allclose(extremes, sorted(cells[6, 5:7]), atol=0.001)


@given(st.lists(st.tuples(st.integers(-20, 140), st.integers(-20, 140)), min_size=3, max_size=7))
def test_any_polygon_equals_a_cell_by_cell_overlay(one_hour, corners):
    maps, cells = one_hour
    shape = shapely.multipoints(np.array([*corners, (60, 60), (63, 61), (61, 64)]) / 10).convex_hull
    row, column = np.nonzero(~np.isnan(cells))
    areas = shapely.area(shapely.intersection(shape, shapely.box(column, row, column + 1, row + 1)))
    [found] = district_table(maps, in_cells(shape), "hour").itertuples()
    assert found.pm25 == pytest.approx(np.average(cells[row, column], weights=areas), abs=0.01)
    assert found.mapped_share == pytest.approx(areas.sum() / shape.area, abs=0.002)


@pytest.mark.parametrize("step", [1, 0.5, 1e-6])
def test_each_cells_share_of_a_district_equals_shapelys(maps, step):
    """Tangled rings give holes and many parts; coarse steps put edges along the cells' sides."""
    corners = (np.random.default_rng(1).uniform(-3, 16, (100, 9, 2)) / step).round() * step
    shapes = shapely.make_valid(shapely.polygons(corners), method="structure", keep_collapsed=False)
    shapes = shapely.difference(shapes, shapely.box(4, 4, 6, 7))
    assert shapely.get_num_interior_rings(shapely.get_parts(shapes)).any()
    districts = lay_out(maps, in_cells(*shapes)).districts
    found = np.zeros((len(shapes), np.prod(maps.shape)))
    found[districts.place, districts.cell] = districts.weights[0]
    row, column = np.indices(maps.shape).reshape(2, -1)
    squares = in_cells(*shapely.box(column, row, column + 1, row + 1)).geometry.to_numpy()
    outlines = districts.outlines[:, None]
    exact = shapely.area(shapely.intersection(outlines, squares)) / shapely.area(outlines)
    # Slivers are dropped, and nothing else may differ.
    sliver = exact <= 1.001e-4 * exact.max(axis=1, keepdims=True)
    np.testing.assert_allclose(found, np.where(sliver & (found == 0), 0, exact), atol=1e-9)


def test_a_districts_days_follow_the_completeness_rule(maps, truth):
    table = district_table(maps, in_cells(shapely.box(6, 6, 8, 8)), above=25)
    hourly = pd.Series({start: cells[6:8, 6:8].mean() for start, cells in truth.items()})
    days = hourly.tz_convert("Asia/Taipei").resample("D")
    assert table["date"].tolist() == ["2025-01-15", "2025-01-16", "2025-01-17"]
    assert table["hours"].tolist() == [24, 18, 17]
    np.testing.assert_allclose(table["pm25"], [*days.mean()[:2], np.nan], atol=0.051)
    assert table["hours_above"].tolist() == days.apply(lambda day: (day > 25).sum()).tolist()


def test_far_and_empty_features_get_empty_rows(one_hour, caplog):
    maps, _ = one_hour
    shapes = [shapely.box(100, 0, 140, 40), shapely.box(-80, -40, -30, 10), None]
    table = district_table(maps, geopandas.GeoDataFrame(geometry=shapes, crs=4326), "hour")
    assert table["pm25"].notna().tolist() == [True, False, False]
    assert table["mapped_share"].tolist() == [0, 0, 0] and "2 of the 3 districts" in caplog.text
    with pytest.raises(InputError, match="None of the districts lies on the maps"):
        district_table(maps, geopandas.GeoDataFrame(geometry=shapes[1:], crs=4326))


@pytest.mark.parametrize("suffix", [".gpkg", ".shp", ".geojson"])
def test_districts_come_from_any_vector_file(one_hour, tmp_path, suffix):
    maps, cells = one_hour
    shapes = shapely.box(5, 5, 6, 6), shapely.box(6, 6, 7, 7), shapely.box(7, 7, 8, 8)
    names = {"CODE": [7, 8, 9], "COUNTYNAME": ["南投"] * 3, "TOWNNAME": ["東區", "東區", "=A1"]}
    path = tmp_path / f"towns{suffix}"
    in_cells(*shapes, **names).to_crs(3826).to_file(path)
    table = district_table(maps, path, "period")
    assert table["district"].tolist() == names["TOWNNAME"] and table["feature"].tolist() == [
        1,
        2,
        3,
    ]
    np.testing.assert_allclose(table["pm25"], cells.diagonal()[5:8], atol=0.06)
    assert district_table(maps, path, name_column="CODE")["district"].tolist() == ["7", "8", "9"]
    with pytest.raises(InputError, match="one of: CODE, COUNTYNAME, TOWNNAME"):
        district_table(maps, path, name_column="name")


def test_a_district_across_the_antimeridian(tmp_path):
    grid = small_grid(ACROSS_THE_ANTIMERIDIAN)
    east = grid.centres[:, 0] > grid.area.project([180], [-16.85])[0, 0]
    values = grid.surface(np.where(east, 30, 10)).values
    maps = HourlyMaps(publish(tmp_path / "maps", [made_hour(values=values, grid=grid)]))
    halves = shapely.box(179.85, -16.9, 180, -16.8), shapely.box(-180, -16.9, -179.85, -16.8)
    shapes = [shapely.MultiPolygon(halves), shapely.box(179.85, -16.9, 180.15, -16.8)]
    table = district_table(maps, geopandas.GeoDataFrame(geometry=shapes, crs=4326), "hour")
    np.testing.assert_allclose(table[["pm25", "mapped_share"]], [[20, 1]] * 2, rtol=0.04)


def test_a_points_series_equals_the_rasters(maps, folder):
    table = point_series(maps, POINTS, nowcast=True).set_index(["start", "id"])
    assert len(table) == 3 * 59 and table.xs("abroad", level="id")["pm25"].isna().all()
    xy = GRID.area.project(POINTS["lon"][:2], POINTS["lat"][:2])
    for start in maps.period.hours[::9]:
        rows = table.loc[start].loc[["007", "school"]]
        estimate, interval = sorted(folder.hour(start).glob("*.tif"))
        for path, columns in (estimate, ["pm25"]), (interval, ["pm25_low", "pm25_high"]):
            with rasterio.open(path) as raster:
                np.testing.assert_allclose(rows[columns], list(raster.sample(xy)), atol=0.001)
        expected = nowcast(maps, start).sample(rows["lon"], rows["lat"])
        np.testing.assert_allclose(rows["pm25_nowcast"], expected, atol=0.001)
    assert table["local_start"].iloc[0] == "2025-01-15T00:00:00+08:00"


def test_a_series_nowcast_does_not_depend_on_where_the_series_starts(maps, folder):
    whole = point_series(maps, POINTS, nowcast=True)
    part = point_series(HourlyMaps(folder, "2025-01-16"), POINTS, nowcast=True)
    pd.testing.assert_frame_equal(part, whole.iloc[3 * 24 :].reset_index(drop=True))

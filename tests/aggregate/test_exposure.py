import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from affine import Affine
from PIL import Image, ImageSequence
from pyproj import Geod

from geocal.aggregate import HourlyMaps, days_above, district_table, summarise_air, write_aggregates
from geocal.period.population import lay_out
from geocal.publish.summary import scale_of
from geocal.report import fonts
from geocal.times import HOUR
from tests.aggregate.test_files import SPAN, aggregate, cells_of
from tests.aggregate.test_places import GRID, in_cells
from tests.publish.made import ACROSS_THE_ANTIMERIDIAN, START, made_hour, publish, small_grid
from tests.refusals import refusal


def population_on(maps, path, unit="count"):
    return lay_out(maps, population=path, population_unit=unit)


def raster(path, values, transform=GRID.transform, crs=GRID.area.crs):
    height, width = values.shape
    profile = {"count": 1, "dtype": "float32", "crs": crs, "transform": transform}
    with rasterio.open(path, "w", "GTiff", width, height, **profile) as file:
        file.write(values, 1)
    return path


def in_degrees(path, values, west=120.94, north=24.06, side=0.12):
    return raster(
        path, values, Affine(side / len(values), 0, west, 0, -side / len(values), north), 4326
    )


@pytest.mark.parametrize("across", [1, 7, 300])
def test_counts_are_conserved_from_coarser_and_finer_cells(maps, tmp_path, across):
    people = np.random.default_rng(0).uniform(1, 99, (across, across))
    people[1::2, ::3] = -200
    found = population_on(maps, in_degrees(tmp_path / "people.tif", people))
    assert found.people.sum() == pytest.approx(people[people > 0].sum())


@pytest.mark.parametrize(("name", "unit"), [("a.tif", "density"), ("pop_density.tif", None)])
def test_a_density_is_multiplied_by_the_true_area(maps, tmp_path, name, unit):
    found = population_on(maps, in_degrees(tmp_path / name, np.full((5, 5), 100)), unit)
    area, _ = Geod(ellps="WGS84").geometry_area_perimeter(shapely.box(120.94, 23.94, 121.06, 24.06))
    assert found.people.sum() == pytest.approx(100 * area / 1e6, rel=1e-4)
    assert found.people[6, 5] == pytest.approx(400, rel=0.15) and "per km²" in found.note


def test_people_on_both_sides_of_the_antimeridian_are_found(tmp_path):
    grid = small_grid(ACROSS_THE_ANTIMERIDIAN)
    maps = HourlyMaps(publish(tmp_path / "maps", [made_hour(grid=grid)]))
    world = raster(
        tmp_path / "a.tif", np.zeros((1, 3600)), Affine(0.1, 0, -180, 0, -0.1, -16.8), 4326
    )
    with rasterio.open(world, "r+") as file:
        file.write(np.array([[5, *[0] * 3598, 7]]), 1)
    assert population_on(maps, world).people.sum() == pytest.approx(12)


def test_districts_get_the_people_who_live_inside_them(folder, truth, tmp_path):
    start, cells = list(truth.items())[10]
    maps = HourlyMaps(folder, start, start + HOUR)
    # On half-size cells: 30 people in the left half of one cell, and 10 in the next cell.
    people = np.zeros(np.multiply(cells.shape, 2))
    people[12, 10], people[12, 13] = 30, 10
    path = raster(
        tmp_path / "people.tif",
        people,
        Affine(1000, 0, GRID.transform.c, 0, -1000, GRID.transform.f),
    )
    shapes = shapely.box(5, 6, 5.5, 7), shapely.box(5.5, 6, 6, 7), shapely.box(5, 6, 8, 7)
    table = district_table(
        maps, in_cells(*shapes), "hour", population=path, population_unit="count"
    )
    assert table["population"].tolist() == [30, 0, 40]
    expected = [cells[6, 5], np.nan, (3 * cells[6, 5] + cells[6, 6]) / 4]
    np.testing.assert_allclose(table["pm25_weighted"], expected, atol=0.002)


def test_exposure_from_a_column_and_days_above_match_the_truth(maps, truth, tmp_path):
    districts = in_cells(shapely.box(6, 6, 7, 7), shapely.box(7, 7, 9, 8), people=[1000, 600])
    cube = np.array(list(truth.values()))
    homes, people = cube[:, [6, 7, 7], [6, 7, 8]], np.array([1000, 300, 300])
    level = round(float(np.sort(homes.mean(axis=0))[1:].mean()), 2)
    write_aggregates(maps, tmp_path, districts=districts, population="people", days_above=level)
    days = np.array([homes[:24].mean(axis=0), homes[24:42].mean(axis=0)])

    exposure = pd.read_csv(tmp_path / "exposure.csv").set_index("level")
    assert exposure["people"][level] == (days > level).any(axis=0) @ people
    assert exposure["people_on_worst_date"][level] == max((days > level) @ people)
    assert exposure["days_per_person"][level] == round(sum((days > level) @ people) / 1600, 1)
    assert exposure.loc[level, ["people_low", "people_high"]].tolist() == [0, 1600]
    listed = pd.read_csv(tmp_path / "days.csv")
    np.testing.assert_allclose(listed["pm25_weighted"], [*days @ people / 1600, np.nan], atol=0.06)
    np.testing.assert_array_equal(listed["people_above"], [*(days > level) @ people, np.nan])
    counted = cells_of(tmp_path / f"pm25_days_above_{level:g}_{SPAN}.tif")
    np.testing.assert_array_equal(counted[[6, 7, 7], [6, 7, 8]], (days > level).sum(axis=0))
    np.testing.assert_array_equal(counted, days_above(maps, level).values)
    assert (
        np.isnan(counted[1, 1]) and cells_of(tmp_path / f"pm25_days_mapped_{SPAN}.tif")[4, 4] == 1
    )

    # The report's figures are the files' own.
    air = summarise_air(maps, districts=districts, population="people", limits=level)
    period = pd.read_csv(tmp_path / "districts_period.csv")
    np.testing.assert_allclose(air.districts["high"], period["pm25_weighted_high"], atol=0.06)
    np.testing.assert_array_equal(air.districts["days_above"], period["days_above"])
    np.testing.assert_allclose(air.days["estimate"], listed["pm25_weighted"], atol=0.06)


def test_one_bad_day_counts_though_the_periods_mean_is_below_the_limit(tmp_path):
    west = np.arange(GRID.inside.shape[1]) < 6
    hours = [made_hour(START + n * 24 * HOUR, 8 + 22 * west * (n == 1)) for n in range(4)]
    maps = HourlyMaps(publish(tmp_path / "maps", hours))
    homes = in_cells(shapely.box(3, 5, 4, 6), shapely.box(7, 5, 8, 6), people=[700, 300])
    table = summarise_air(maps, districts=homes, population="people", min_coverage=0).exposure
    row = table.set_index("level").loc[25]
    assert (row.people, row.share, str(row.worst_date)) == (700, 0.7, "2025-01-16")
    assert row.people_beyond_allowed_days == 0 and set(table.mean_of) == {"day"}
    # With no complete day, nobody can be counted, which is not to say that nobody was above.
    assert summarise_air(maps, districts=homes, population="people").exposure.people.isna().all()

    year = HourlyMaps(maps.folder, "2025-01-01", "2026-01-01")
    table = summarise_air(year, districts=homes, population="people", min_coverage=0).exposure
    assert table.query("mean_of == 'year'").set_index("level").people.to_dict() == {
        5: 1000,
        10: 700,
    }


def test_a_population_with_no_unit_is_refused_only_where_the_unit_matters(maps, tmp_path):
    vague = in_degrees(tmp_path / "people.tif", np.full((5, 5), 100))
    with refusal(r"counts it puts 2,500 people .* 16,2\d\d\. Give --population-unit count or"):
        population_on(maps, vague, None)
    named = in_degrees(tmp_path / "twn_ppp_2020.tif", np.full((5, 5), 100))
    assert population_on(maps, named, None).people.sum() == pytest.approx(2500)
    by_km = Affine(1000, 0, GRID.transform.c, 0, -1000, GRID.transform.f)
    either = raster(tmp_path / "grid.tif", np.ones((8, 8)), by_km)
    assert population_on(maps, either, None).people.sum() == pytest.approx(64)
    with refusal("inw_2020 does not say what it holds"):
        lay_out(maps, in_cells(shapely.box(6, 6, 7, 7), inw_2020=[250.4]), population="inw_2020")


@pytest.mark.parametrize("level", [4, 92])
def test_a_picture_has_the_health_scales_colour(tmp_path, level):
    maps = HourlyMaps(publish(tmp_path / "maps", [made_hour(values=level)]))
    with Image.open(write_aggregates(maps, picture=True).files[0]) as picture:
        colours = [colour for _, colour in sorted(picture.getcolors(10**6))[-2:]]
    assert tuple(scale_of(maps.summary).colours(level)) in colours


def test_a_population_that_cannot_be_used_is_refused(maps, tmp_path):
    districts = in_cells(shapely.box(6, 6, 7, 7), name=["A"], people=[-3])
    (tmp_path / "text.tif").write_text("no raster")
    for population, words in {
        "name": "holds 'A', which is not a number",
        "people": "holds -3",
        "residents": "one of: people",
        tmp_path / "text.tif": "cannot be read as a raster",
        raster(tmp_path / "lost.tif", np.ones((2, 2)), crs=None): "has no CRS",
        in_degrees(tmp_path / "far.tif", np.ones((2, 2)), west=10): "nobody on the maps",
    }.items():
        with refusal(words):
            write_aggregates(maps, tmp_path / "out", districts=districts, population=population)
    assert not (tmp_path / "out").exists()


def test_every_raster_has_a_style_and_the_days_share_theirs(folder, tmp_path):
    people = in_degrees(tmp_path / "people.tif", np.ones((3, 3)))
    out = tmp_path / "out"
    aggregate(
        *(folder.public, "--out", out, "--daily", "--mean", "--nowcast"),
        *("--above", 35, "--days-above", 25, "--population", people, "--population-unit", "count"),
    )
    rasters = list(out.rglob("*.tif"))
    assert len(rasters) == 14 and all(path.with_suffix(".qml").exists() for path in rasters)
    [style] = {path.read_text("utf-8") for path in out.glob("daily/*.qml")}
    assert "Moderate" not in style


def middle(image):
    return sum(image.convert("RGB").getpixel((image.width * 4 // 10, image.height // 2)))


@pytest.mark.parametrize(("step", "frames"), [(1, 3), (24 * 4, 3)])
def test_an_animation_darkens_as_the_air_worsens(tmp_path, step, frames):
    hours = [made_hour(START + n * step * HOUR, 10 + 30 * n) for n in range(frames)]
    maps = HourlyMaps(publish(tmp_path / "maps", hours))
    [path] = write_aggregates(maps, animation=True, stretch=True, min_coverage=0).files
    with Image.open(path) as gif:
        shades = [middle(frame) for frame in ImageSequence.Iterator(gif)]
    assert len(shades) == frames and (np.diff(shades) < -50).all()


@pytest.mark.filterwarnings("error:Glyph")
def test_a_picture_is_fit_for_print_and_says_what_it_left_out(tmp_path, monkeypatch):
    monkeypatch.setattr(fonts, "_family_with", lambda character: None)
    maps = HourlyMaps(publish(tmp_path / "maps", [made_hour()], name="臺中"))
    done = write_aggregates(maps, picture=True)
    with Image.open(done.files[0]) as picture:
        assert picture.width == 1800 and round(picture.info["dpi"][0]) == 300
    assert "leave out “臺中”" in done.notes[-1]


def test_a_coarse_cells_people_land_where_projecting_each_part_puts_them(maps, tmp_path):
    path = in_degrees(tmp_path / "people.tif", np.array([[1e6]]), 120.5, 24.5, side=1)
    # The cell is 111 km tall, so it is cut 554 ways, into tenths of the map's cells.
    lon, lat = np.meshgrid(*2 * [(np.arange(554) + 0.5) / 554])
    column, row = ~GRID.transform * GRID.area.project(120.5 + lon.ravel(), 24.5 - lat.ravel()).T
    parts, *_ = np.histogram2d(row, column, [np.arange(size + 1) for size in maps.shape])
    found = population_on(maps, path).people * 554**2 / 1e6
    assert parts.min() > 80 and abs(found - parts).max() < 1.01

"""From a name or an outline to a region file."""

import json
import shutil
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
import rasterio
import shapely
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from geocal.area import Area, project, transformer
from geocal.cli import app
from geocal.feeds import FeedError
from geocal.onboarding import start_region
from geocal.onboarding.choices import feeds_for, language_of
from geocal.onboarding.elevation import fetch_elevation
from geocal.onboarding.region_file import NewRegion
from geocal.publish.web.places import places_script
from geocal.readings.boundary import read_boundary
from tests.feeds import server as faults
from tests.feeds.server import FakeClock
from tests.onboarding.world import ELEMENTS, SOFIA, height, match
from tests.refusals import refusal
from tests.regions import check_region, read_region

TILES = "/Copernicus.*"


@pytest.fixture
def start(world, tmp_path):
    def run(place=None, out="new.toml", **keywords):
        return start_region(tmp_path / out, place, clock=run.clock, **keywords)

    run.clock = FakeClock("2025-01-15T00:00Z")
    return run


def searches(world):
    return [request for request in world.requests if request.path == "/search"]


def test_a_name_becomes_a_region_that_checks(world, tmp_path):
    out = tmp_path / "my maps/sofia.toml"
    done = CliRunner().invoke(app, ["init", "Sofia", "--out", str(out)])
    assert done.exit_code == 0, done.output
    assert "3  Sofia, Madagascar" in done.output and "hotel" not in done.output
    assert f"geocal check '{out}'" in done.output and "OpenStreetMap" in done.output
    moved = out.parent.rename(tmp_path / "moved") / out.name
    assert CliRunner().invoke(app, ["check", "--offline", str(moved)]).exit_code == 0
    region = read_region(moved)
    assert (region.name, region.timezone, region.resolution) == ("Sofia", "Europe/Sofia", 250)
    assert read_boundary(region.boundary).equals(SOFIA)
    assert {source.feed for source in region.sensors} == {"sensor_community", "airgradient"}
    assert [source.feed for source in region.stations] == ["eea"]
    assert len(moved.read_text().splitlines()) < 40
    [request] = searches(world)
    assert request.headers["user-agent"].startswith("geocal/")
    assert region.credits[0].startswith("© OpenStreetMap")
    assert region.credits[1].startswith("produced using Copernicus WorldDEM-90 © DLR")
    with rasterio.open(region.elevation.files) as raster:
        # The second place is outside the boundary, but its station would be used.
        for lon, lat in (23.32, 42.69), (23.32, 43.2):
            [[found]] = raster.sample(project([lon], [lat], raster.crs.to_string()))
            assert found == pytest.approx(height(lon, lat), abs=4)


def test_districts_are_fetched_once_and_reach_the_maps_search(start, world, tmp_path):
    world.route(TILES, None)
    start("Sofia")
    [request] = [request for request in world.requests if request.path == "/interpreter"]
    assert "[bbox:{1:.5f},{0:.5f},{3:.5f},{2:.5f}]".format(*SOFIA.bounds) in request.query["data"]
    assert request.headers["user-agent"].startswith("geocal/")
    settings = read_region(tmp_path / "new.toml").map
    assert "OpenStreetMap" in settings.places_attribution
    outline = [shapely.get_coordinates(SOFIA)[:, ::-1].tolist()]
    script = places_script(tmp_path / "places.js", outline, settings)
    city, district, suburb, *towns = json.loads(script[script.index("(") + 1 : -3])
    assert city[2] > 1e6 and city[3:5] == ["София", "Sofia"]
    assert district == [42.65, 23.38, 0, "Младост"]
    assert suburb[3:7] == ["=Лозенец", "Lozenets", "A", "B"]
    assert not {"Sofia", "Far away", "=Лозенец"} & {town[3] for town in towns}


@pytest.mark.parametrize(
    "reply",
    [faults.status(504), {"elements": ELEMENTS, "remark": "runtime error: Query timed out"}, [1]],
)
def test_a_region_does_without_districts_that_cannot_be_had(reply, start, world, caplog):
    world.route(TILES, None)
    world.route("/interpreter", reply)
    assert start("Sofia").places == ""
    assert "no districts. Overpass" in caplog.text


def test_rivals_are_listed_and_the_search_is_not_repeated(start, world, tmp_path):
    with refusal(r"--choice.*\n  1  Portland, Oregon \(city, 52\d km²\)\n  2  Portland, Maine"):
        start("Portland")
    with refusal("one of these numbers"):
        start("Portland", choice=0)
    assert not list(tmp_path.iterdir())
    world.route(TILES, None)
    assert start("Portland", choice=2).timezone == "America/New_York"
    assert len(searches(world)) == 1
    with refusal("knows no town"):
        start("Atlantis & q=Sofia", "other.toml")
    assert searches(world)[-1].query["q"] == "Atlantis & q=Sofia"
    assert start.clock.sleeps == [1]


def test_distant_parts_are_dropped_and_a_point_gets_a_box(start, world, tmp_path):
    world.route(TILES, None)
    near, far = shapely.box(23.5, 42.6, 23.6, 42.7), shapely.box(-60, 10, -50, 20)
    world.route("/search", [match("Empire", shapely.MultiPolygon([SOFIA, near, far]), 0.9, "bg")])
    assert "1 distant part" in start("Empire").place.remark
    assert read_boundary(tmp_path / "new.geojson").equals(SOFIA | near)
    point = {"type": "Point", "coordinates": [23.32, 42.69]}
    world.route("/search", [match("Dot", SOFIA, 0.5, "bg", category="place", geojson=point)])
    assert start("Dot", "dot.toml").place.outline.equals(SOFIA.envelope)


def test_an_outline_is_preferred_to_a_point_inside_it(start, world):
    world.route(TILES, None)
    point = {"type": "Point", "coordinates": [23.32, 42.69]}
    matches = [
        match("Sofia", SOFIA.buffer(0.05), 0.8, "bg", category="place", geojson=point),
        match("Sofia, the province", SOFIA.buffer(0.3), 0.7, "bg", "state"),
        match("Sofia Centre", SOFIA.buffer(-0.1), 0.6, "bg", "suburb"),
        match("Sofia, the city", SOFIA, 0.5, "bg"),
    ]
    world.route("/search", matches)
    assert start("Sofia").place.outline.equals(SOFIA)
    assert start("Sofia", "point.toml", choice=1).place.is_box


def test_the_uk_gets_the_eea_marked_unverified(tmp_path):
    out = tmp_path / "london.toml"
    words = ["init", "--boundary", "-0.5,51.3,0.3,51.7", "--offline", "--out", str(out)]
    assert "EEA; needs no key; unverified" in CliRunner().invoke(app, words).output
    assert [source.feed for source in read_region(out).stations] == ["eea"]
    text = out.read_text("utf-8")
    assert "unverified" in text and '# feed = "openaq_stations"' in text


@pytest.mark.parametrize(
    ("box", "zone", "scale", "language", "resolution", "stations"),
    [
        ("4.7,52.2,5.1,52.5", "Europe/Amsterdam", "europe", "nl", 250, "luchtmeetnet"),
        ("6,50.5,9,52.5", "Europe/Berlin", "europe", "de", 2000, "eea"),
        ("120,22,122,25.3", "Asia/Taipei", "taiwan", "zh-Hant", 2000, "lass_epa"),
        ("76.83,28.4,77.35,28.89", "Asia/Kolkata", "india", "auto", 500, "openaq_stations"),
        ("-118.7,33.7,-117.6,34.4", "America/Los_Angeles", "us", "auto", 1000, "airnow"),
        ("-71,-33.7,-70.4,-33.2", "America/Santiago", "us", "es", 500, "openaq_stations"),
        ("179,-17,-179.5,-16", "Pacific/Fiji", "us", "auto", 1000, "openaq_stations"),
    ],
)
def test_a_box_needs_no_connection(
    start, world, tmp_path, box, zone, scale, language, resolution, stations
):
    assert start(boundary=box, offline=True).files == [*tmp_path.iterdir()]
    region = read_region(tmp_path / "new.toml")
    assert (region.timezone, region.map.scale, region.map.language) == (zone, scale, language)
    assert (region.resolution, [source.feed for source in region.stations]) == (
        resolution,
        [stations],
    )
    assert read_boundary(region.boundary).equals(read_boundary(box))
    assert not any(finding.error for finding in check_region(region, offline=True))
    assert not world.requests


def test_a_file_is_named_from_the_region_file_and_keys_are_told(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("delhi.geojson").write_text(shapely.to_geojson(shapely.box(76.8, 28.4, 77.3, 28.9)))
    words = "init Delhi --boundary delhi.geojson --offline --pollutant no2 --out a/delhi.toml"
    assert "set OPENAQ_API_KEY" in CliRunner().invoke(app, words).output
    text = Path("a/delhi.toml").read_text("utf-8")
    assert tomllib.loads(text)["boundary"] == "../delhi.geojson"
    shutil.copytree("a", "b")
    assert CliRunner().invoke(app, "check --offline b/delhi.toml").exit_code == 0


def test_free_feeds_come_first_and_no_station_comes_twice():
    def names(*place):
        return [[feed.name for feed in feeds] for feeds in feeds_for(*place)]

    assert names("stations", "pm25", ["NL", "BE"])[0] == ["eea"]
    assert names("stations", "pm25", ["TW"])[1] == ["moenv", "openaq_stations"]
    assert names("stations", "pm25", [])[0] == ["openaq_stations"]
    used, others = names("sensors", "pm25", ["US"])
    assert "purpleair" in others and "airbox" not in used + others
    assert [language_of(code) for code in ("PL", "BE", "CH", None)] == ["pl", *["auto"] * 3]


@given(st.text())
def test_any_name_stays_text(name):
    draft = NewRegion(name, name, "UTC", 250, "pm25", name, "us", "auto", [], [], [], None, [])
    read = tomllib.loads(draft.text())
    assert read["name"] == read["boundary"] == read["out"] == name


@pytest.mark.parametrize("name", ["new.toml", "new.geojson", "new-elevation.tif"])
def test_nothing_is_overwritten(start, world, tmp_path, name):
    (tmp_path / name).write_text("mine")
    with refusal(f"{name} exists"):
        start("Sofia")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
    assert not world.requests


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({}, "name of a place"),
        ({"place": "Sofia", "offline": True}, "Give --boundary"),
        ({"place": "Sofia", "out": "maps"}, "must name a region file"),
        ({"place": "Sofia", "pollutant": "soot"}, "pollutant"),
        ({"place": "Sofia", "pollutant": "pm25,pm10"}, "--pollutant must be one of.*list them"),
        ({"place": "Sofia", "timezone": "Sofia"}, "not a time zone"),
        ({"boundary": "missing.shp"}, "does not exist"),
        ({"boundary": "-31,40,-30.5,41"}, "lies at sea"),
        ({"boundary": "23,42,24,43", "choice": 1}, "leave out --boundary"),
    ],
)
def test_bad_requests_are_refused(start, tmp_path, given, words):
    with refusal(words):
        start(**given)
    assert not list(tmp_path.iterdir())


def test_without_the_extra_a_zone_can_be_given(start, monkeypatch):
    monkeypatch.setitem(sys.modules, "tzfpy", None)
    with refusal(r"geocal\[init\].*--timezone"):
        start(boundary="23,42,24,43", offline=True)
    draft = start(boundary="23,42,24,43", offline=True, timezone="Europe/Sofia")
    assert draft.feeds[-1].name == "eea"


@pytest.mark.parametrize(
    "reply",
    [faults.status(403), faults.changed_shape, faults.text("Blocked"), [{"category": "place"}]],
)
def test_a_failed_search_writes_nothing(start, world, tmp_path, reply):
    world.route("/search", reply)
    with pytest.raises(FeedError, match=r"Nominatim.*give `boundary`"):
        start("Sofia")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("fault", [faults.status(500), faults.half_written, faults.text("Busy")])
def test_a_region_does_without_elevation_that_cannot_be_had(start, world, tmp_path, caplog, fault):
    world.fail(*[fault] * 3, path=".*N43_00_E023.*")
    assert {path.suffix for path in start("Sofia").files} == {".toml", ".geojson", ".csv"}
    assert "elevation" not in (tmp_path / "new.toml").read_text("utf-8")
    assert "has no elevation" in caplog.text
    assert "OpenStreetMap" in json.dumps(json.loads((tmp_path / "new.geojson").read_text()))


@pytest.mark.parametrize("box", [(2.7, -4.3, 3.3, -3.7), (-58.3, 43.7, -57.7, 44.3)])
def test_tiles_meet_without_a_seam(world, box):
    heights = fetch_elevation(
        Area.within(shapely.box(*box)), 5000, 4000, FakeClock("2025-01-15T00Z")
    )
    x, y = rasterio.transform.xy(heights.transform, *np.indices(heights.values.shape))
    lon, lat = transformer(heights.crs, "EPSG:4326").transform(x, y)
    # Across one cell, the plane rises by 6 m.
    assert abs(heights.values.ravel() - height(lon, lat).ravel()).max() < 6


def test_a_missing_tile_is_sea_and_the_antimeridian_is_crossed(world):
    world.route(".*S17_00_E179.*", None)
    area = Area.within(read_boundary("179.5,-16.8,-179.5,-16.2"))
    heights = fetch_elevation(area, 5000, 4000, FakeClock("2025-01-15T00Z"))
    assert heights.sample([179.7, -179.7], [-16.5, -16.5]) == pytest.approx(
        [0, height(-179.7, -16.5)], abs=6
    )

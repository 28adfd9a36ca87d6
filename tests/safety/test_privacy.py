"""Nothing private reaches the public folder, or stays there."""

import html
import json
import os
import re
import shutil
import stat

import numpy as np
import pandas as pd
import pytest
import shapely

import geocal
from geocal.feeds import read_saved_reply
from geocal.publish import OutputFolder, refresh_site, stored, write_hour
from geocal.settings import Region
from geocal.times import HOUR
from tests import towns
from tests.feeds.replies import purple_sensor, purpleair
from tests.safety.place import (
    ALL_PRODUCTS,
    BOX,
    MINUTE,
    Place,
    at,
    command,
    contents,
    iso,
    put,
    python_hour,
    python_hours,
    raised,
    sensors,
    stamp,
)

MEMBERS = {"name": "members", "files": "members.csv"}
RESTRICTED = MEMBERS | {"publish_sensors": False}
BROKEN = "member-07"


def members(*hours, count=30):
    return sensors(*hours, prefix="member", count=count, seed=2)


def private_sensors(place, hour):
    return stored.read_sensors(place.folder, at(hour), private=True)


def is_rounded(table):
    assert len(table)
    degrees = table[["lon", "lat"]]
    return bool((degrees - degrees.round(3)).abs().max(axis=None) < 1e-9)


def named(*hours):
    table = sensors(*hours)
    return table.assign(name="Jo Example " + table["id"].str[-2:] + " Elm St").drop(columns="id")


def test_a_name_is_published_as_a_pseudonym(place):
    place.save(0, sensors=named(0)).run(products=ALL_PRODUCTS)
    assert place.showing("Jo Example") == set()
    assert place.published(0)["id"].nunique() == 30
    assert is_rounded(place.published(0))
    kept = private_sensors(place, 0)
    assert set(kept["name"]) == set(named(0)["name"])
    assert set(kept["id"]) == set(place.published(0)["id"])


def test_pseudonyms_are_stable_in_a_folder_and_differ_in_another(place):
    place.save(0, sensors=named(0)).run()
    place.save(1, sensors=named(1).iloc[:2:-1]).run()
    first, second = (set(place.published(h)[["id", "lon"]].itertuples(False)) for h in (0, 1))
    assert len(second) == 27 and second < first

    other = Place(place.home, "other")
    other.run()
    assert set(other.published(1)["id"]).isdisjoint(place.published(1)["id"])


@pytest.mark.parametrize("route", ["run_hours", "write"])
def test_names_given_in_python_are_not_published(place, route):
    products = ALL_PRODUCTS.split(",")
    if route == "write":
        python_hour(named(0), products=products).write(place.out)
    else:
        python_hours(place.out, 0, table=named(0), products=products)
    assert place.showing("Jo Example") == set()
    assert is_rounded(place.published(0))


def test_pseudonyms_can_be_turned_off(place):
    place.save(0, sensors=named(0)).run_region({"pseudonyms": False})
    assert set(place.published(0)["id"]) == set(named(0)["name"])
    assert not is_rounded(place.published(0))


@pytest.mark.parametrize("column", ["indoor", "hidden"])
def test_indoor_and_hidden_sensors_are_withheld(place, column):
    table = sensors(0)
    table[column] = table["id"] == "sensor-03"
    place.save(0, sensors=table).run(products=ALL_PRODUCTS)
    assert place.showing("sensor-03") == set()
    assert len(place.published(0)) == 29
    assert place.summary(0)["counts"]["sensors"][column] == 1
    assert place.summary(0)["privacy"]["withheld"] == 1


LATER_RUNS = {
    "flags": lambda place: place.run(),
    "region": lambda place: place.run_region({"name": "members"}),
    "run_hours": lambda place: python_hours(place.out, 0),
    "write": lambda place: python_hour().write(place.out),
}


@pytest.mark.parametrize("route", LATER_RUNS)
def test_a_ban_on_publishing_lasts(place, route):
    place.save(1).run_region({"name": "members", "publish_sensors": False})
    LATER_RUNS[route](place.save(0))
    assert place.hours() == [0, 1]
    assert place.showing("sensor-") == set()


@pytest.mark.parametrize("route", LATER_RUNS)
def test_rounding_lasts(place, route):
    place.save(1).run_region({"name": "members", "round_positions": True})
    LATER_RUNS[route](place.save(0))
    assert is_rounded(place.published(0)) and is_rounded(place.published(1))


def test_a_ban_lasts_when_the_same_hours_are_run_with_flags_alone(place):
    place.run_region({"name": "members", "publish_sensors": False})
    place.run(products=ALL_PRODUCTS)
    assert (place.out / "index.html").exists()
    assert place.showing("sensor-") == set()


@pytest.mark.parametrize("route", ["region", "flag", "keyword"])
def test_a_ban_is_lifted_explicitly(place, route):
    place.save(0).run_region({"name": "members", "publish_sensors": False})
    assert place.published(0).empty
    place.save(1)
    if route == "region":
        place.run_region({"name": "members", "publish_sensors": True})
    elif route == "flag":
        place.run("--publish-sensors")
    else:
        python_hours(place.out, 1, publish_sensors=True)
    assert len(place.published(1)) == 30


@pytest.mark.parametrize("route", ["region", "keyword"])
def test_rounding_is_lifted_explicitly(place, route):
    place.save(0).run_region({"name": "members", "round_positions": True})
    assert is_rounded(place.published(0))
    if route == "region":
        place.save(1).run_region({"name": "members", "round_positions": False})
    else:
        python_hours(place.out, 1, round_positions=False)
    assert not is_rounded(place.published(1))


@pytest.fixture(scope="module")
def open_folder(tmp_path_factory):
    """Hours 1 to 3 with every sensor published, one of them as worth a visit, and reports."""
    made, table = Place(tmp_path_factory.mktemp("open")), members(1, 2, 3)
    table.loc[table["id"] == BROKEN, "pm25"] = 0
    made.save(1, 2, 3, members=table).run_region({}, MEMBERS, products=ALL_PRODUCTS, method="auto")
    command("report", made.out, "--hour", iso(3))
    command("report", made.out)
    names = ("sensors.csv", "points.gpkg", "map.html", "map/instruments.js", "summary.json")
    assert made.showing(BROKEN) >= {
        *(f"hours/{stamp(3)}/{name}" for name in names),
        "latest/sensors.csv",
        f"reports/{stamp(3)}.html",
        "reports/period.html",
    }
    return made


@pytest.fixture(params=["archive kept", "archive deleted"])
def exposed(request, open_folder, tmp_path):
    shutil.copytree(open_folder.home, tmp_path, dirs_exist_ok=True)
    copy = Place(tmp_path)
    if request.param == "archive deleted":
        shutil.rmtree(copy.private / "archive")
    return copy


@pytest.mark.parametrize("hour", [4, 0], ids=["later hour", "backfill"])
def test_a_new_ban_withdraws_the_hours_already_published(exposed, hour):
    before = exposed.rasters(1, 2, 3)
    exposed.save(hour, members=members(hour))
    exposed.run_region({}, RESTRICTED, products=ALL_PRODUCTS, method="auto")
    assert exposed.showing("member-") == set()
    assert exposed.rasters(1, 2, 3) == before
    for earlier in (1, 2, 3):
        assert set(exposed.published(earlier)["id"]) == set(sensors(0)["id"])
        assert f"hours/{stamp(earlier)}/map.html" in exposed.showing("sensor-03")


def test_new_rounding_reaches_the_hours_already_published(exposed):
    before, exact = exposed.rasters(1, 2, 3), str(members(1)["lat"][3])
    assert exposed.showing(exact)
    exposed.save(4, members=members(4))
    exposed.run_region(
        {}, MEMBERS | {"round_positions": True}, products=ALL_PRODUCTS, method="auto"
    )
    assert exposed.showing(exact) == set()
    assert exposed.rasters(1, 2, 3) == before
    assert is_rounded(exposed.published(1).query("source == 'members'"))


def test_a_device_that_turns_hidden_is_withdrawn_from_earlier_hours(exposed):
    before, table = exposed.rasters(1, 2, 3), members(4)
    exposed.save(4, members=table.assign(hidden=table["id"] == BROKEN))
    exposed.run_region({}, MEMBERS, products=ALL_PRODUCTS, method="auto")
    assert exposed.showing(BROKEN) == set()
    assert exposed.rasters(1, 2, 3) == before
    assert [len(exposed.published(hour)) for hour in (1, 2, 3, 4)] == [59] * 4


def test_withdrawal_reaches_the_stations_pairings(place):
    place.run_region()
    assert f"hours/{stamp(0)}/stations.csv" in place.showing("sensor-")
    place.save(2).run_region({"publish_sensors": False})
    assert place.showing("sensor-") == set()
    assert stored.read_stations(place.folder, at(0))["sensor_value"].isna().all()


def layer(name, page):
    """A layer's packed cells in a page or script, without the hour's version beside them."""
    return re.findall(rf'"{name}-\d+-\d+"[^=]{{0,40}}?"([\w+/=]{{40,}})"', html.unescape(page))


def test_the_raw_layer_draws_only_on_sensors_that_may_be_published(place):
    def raw_layers(out, **tables):
        made = Place(place.home, out).save(0, **{"members": members(0)} | tables)
        made.run_region({}, RESTRICTED, products="raster,map")
        pages = (made.hour(0) / "map.html", *made.hour(0).glob("map/raw-*.js"))
        layers = [layer("raw", page.read_text(encoding="utf-8")) for page in pages]
        assert len(layers) > 1 and all(layers)
        return layers, made.rasters(0)

    raw, rasters = raw_layers("usual")
    secret_raw, secret_rasters = raw_layers("secret", members=raised(members(0), "member-14"))
    assert secret_rasters != rasters
    assert secret_raw == raw
    assert raw_layers("open", sensors=raised(sensors(0), "sensor-14"))[0] != raw


def test_a_results_page_draws_only_on_sensors_that_may_be_published():
    tables = sensors(0), raised(sensors(0), "sensor-14")
    first, second = (python_hour(table, publish_sensors=False)._repr_html_() for table in tables)
    assert not re.search(r"sensor-\d\d", first)
    assert layer("estimate", first) != layer("estimate", second)
    assert layer("raw", first) == layer("raw", second)


def flags_and_rasters(place, out, table, **settings):
    made = Place(place.home, out).save(0, members=table)
    made.run_region({}, RESTRICTED, products="raster,points,coefficients", **settings)
    flags = private_sensors(made, 0).set_index("id")["flag"]
    return flags[table["id"]], made.rasters(0)


def huddle():
    """Five sensors within a few hundred metres, in the middle of the town."""
    table = members(0, count=5)
    return table.assign(
        lon=121.45 + (table["lon"] - 121.45) / 20,
        lat=25.05 + (table["lat"] - 25.05) / 20,
        pm25=[41.2, 42.5, 41.8, 42.9, 42.1],
    )


@pytest.mark.parametrize("method", ["paper", "auto"])
def test_a_restricted_source_of_under_three_usable_sensors_is_left_out(place, method):
    table = huddle()
    table.loc[2:, "pm25"] = -999
    flags, rasters = flags_and_rasters(place, "usual", table, method=method)
    assert list(flags[:2]) == ["withheld"] * 2
    changed = raised(table, "member-01")
    assert flags_and_rasters(place, "changed", changed, method=method)[1] == rasters


def test_a_restricted_source_of_three_sensors_is_used(place):
    assert list(flags_and_rasters(place, "maps", huddle()[:3])[0]) == ["ok"] * 3


@pytest.mark.parametrize("method", ["paper", "auto"])
def test_a_lone_restricted_sensor_is_mapped_but_its_line_is_not(place, method):
    """With its line, the estimate around it would give back its reading."""
    farm = members(0).head(1).assign(id="member-farm", lon=121.72, lat=25.05, pm25=42.0)
    table = pd.concat([members(0), farm])
    settings = {"method": method, "box": (*BOX[:2], 121.75, BOX[3])}
    assert flags_and_rasters(place, "maps", table, **settings)[0]["member-farm"] == "ok"
    folder, start = OutputFolder(place.home / "maps"), pd.Timestamp(farm["time"].iloc[0])
    shown = stored.read_sensors(folder, start).query("flag == 'ok'")
    xy = np.array([geocal.Area.within(shapely.box(*BOX)).project(farm["lon"], farm["lat"])[0]])
    expected = geocal.idw(shown[["x", "y"]].to_numpy(), shown["slope"].to_numpy(), xy)
    slope = stored.read_surface(folder, start, "slope").sample(121.72, 25.05)
    assert slope == pytest.approx(expected, rel=0.01)


@pytest.fixture
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.mark.usefixtures("usual_umask")
@pytest.mark.parametrize("chosen", [False, True], ids=["default", "chosen"])
@pytest.mark.parametrize("route", ["command", "run_hours", "write", "write_hour"])
def test_the_private_folder_is_where_it_was_asked_for_and_its_owners_alone(place, route, chosen):
    private = place.home / "vault" if chosen else place.private
    choice = {"private": private} if chosen else {}
    table = sensors(0).assign(hidden=lambda rows: rows["id"] == "sensor-03")
    if route == "command":
        place.save(0, sensors=table).run(*(("--private", private) if chosen else ()))
    elif route == "run_hours":
        python_hours(place.out, 0, table=table, **choice)
    elif route == "write":
        python_hour(table, **choice).write(place.out)
    else:
        folder, region = OutputFolder(place.out, **choice), Region(products=("points",))
        write_hour(python_hour(table), folder, region)
        refresh_site(folder, region)
    assert (private / "hours" / stamp(0) / "sensors.csv").exists()
    assert stat.S_IMODE(private.stat().st_mode) == 0o700
    assert place.private.exists() != chosen


def from_python(route, place, table, **keywords):
    if route == "write":
        python_hour(table, **keywords).write(place.out)
    else:
        python_hours(place.out, 0, table=table, **keywords)


@pytest.mark.parametrize("route", ["run_hours", "write"])
class TestFromPython:
    def test_publish_sensors(self, place, route):
        from_python(route, place, sensors(0), publish_sensors=False)
        assert place.showing("sensor-") == set()
        assert len(private_sensors(place, 0)) == 30

    def test_round_positions(self, place, route):
        from_python(route, place, sensors(0), round_positions=True)
        assert is_rounded(place.published(0))

    def test_first_step(self, place, route):
        from_python(route, place, sensors(0).assign(rh=80.0), first_step="kohler")
        table = place.published(0)
        assert (table["pm25_corrected"] < table["pm25_raw"]).sum() == 30

    def test_purpleairs_readings_keep_their_terms_and_correction(self, place, route):
        made = int((at(0) + 30 * MINUTE).timestamp())
        rows = [
            purple_sensor(
                *(73519000 + row.Index, row.pm25, row.pm25),
                **{"longitude": row.lon, "latitude": row.lat, "last_seen": made, "humidity": 60},
            )
            for row in sensors(0).itertuples()
        ]
        reply = put(place.home / "reply.json", json.dumps(purpleair(*rows, made=made)))
        from_python(route, place, read_saved_reply(reply).readings)
        assert place.showing("735190") == set()
        assert place.published(0).empty

        from_file = Place(place.home, "from-file")
        from_file.save(0).run_region({"files": "reply.json"})
        given, expected = (private_sensors(each, 0)["corrected"] for each in (place, from_file))
        assert expected.count() == 30
        assert list(given) == pytest.approx(list(expected))


@pytest.fixture(params=["web site", "output folder"])
def inside_a_site(request, place):
    if request.param == "web site":
        put(place.home / "site" / "index.html")
    else:
        Place(place.home, "site").run(products="raster")
    return Place(place.home, "site/pm25")


def test_the_private_folder_is_not_put_inside_a_site(inside_a_site):
    result = python_hour()
    for attempt in inside_a_site.run, lambda: result.write(inside_a_site.out):
        with inside_a_site.refusal() as said:
            attempt()
        assert re.search("--private|`private`", said[0])


def test_a_folder_inside_a_site_works_with_a_private_folder_elsewhere(inside_a_site):
    inside_a_site.run("--private", "vault")
    inside_a_site.save(2).run()
    assert inside_a_site.hours() == [0, 1, 2]
    assert not inside_a_site.private.exists()
    assert not list((inside_a_site.home / "site").rglob("*.parquet"))


def test_output_folders_may_stand_side_by_side(place):
    north, south = Place(place.home, "air/north"), Place(place.home, "air/south")
    north.run(products=ALL_PRODUCTS)
    before = contents(north.out)
    south.run(products=ALL_PRODUCTS)
    assert contents(north.out) == before
    north.save(2).run(products=ALL_PRODUCTS)
    assert (north.hours(), south.hours()) == ([0, 1, 2], [0, 1])


@pytest.mark.parametrize("products", ["raster", "map", "points"])
@pytest.mark.parametrize(
    "terms", [{"publish_sensors": False}, {"round_positions": True}, {"pseudonyms": True}]
)
def test_a_new_restriction_reaches_hours_of_any_products_and_with_no_sensors(
    tmp_path, products, terms
):
    sensors, stations = towns.town(hours=3, side=4)
    tables = sensors[sensors.time != towns.START + HOUR], stations, tmp_path / "maps"
    geocal.run_hours(*tables, products=products)
    geocal.run_hours(*tables, start=towns.START + 2 * HOUR, products=products, **terms)
    [(term, rule)] = terms.items()
    folder = OutputFolder(tmp_path / "maps")
    said = [stored.read_summary(folder, hour)["sources"][0][term] for hour in folder.hours()]
    assert said == [rule] * 3

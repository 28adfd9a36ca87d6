"""What is damaged is set aside or made again, and nothing stale stays in view."""

import re
import shutil

import pandas as pd
import pytest

from tests.safety.place import (
    ALL_PRODUCTS,
    HOUR,
    MINUTE,
    START,
    Place,
    command,
    contents,
    iso,
    read_json,
    sensors,
    stamp,
    stations,
)

SCRIBBLE = b"~scribbled~over~"
OF_AN_HOUR = (
    f"pm25_{stamp(0)}_interval.tif",
    "sensors.csv",
    "points.gpkg",
    "map.html",
    "map/estimate-0-0.js",
    "item.json",
    "summary.json",
)
PRODUCTS = [
    *(f"hours/{stamp(0)}/{name}" for name in OF_AN_HOUR),
    *(f"latest/{name}" for name in ("pm25.tif", "stations.csv", "summary.json")),
]
LISTINGS = [
    "catalog.json",
    "catalog/collection.json",
    "catalog/2025/catalog.json",
    "catalog/2025/01/catalog.json",
    "catalog/2025/01/15/catalog.json",
    "index.html",
    "hours.js",
    "status.json",
]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    made = Place(tmp_path_factory.mktemp("original")).save(0, 1)
    made.run(products=ALL_PRODUCTS)
    return made


@pytest.fixture
def mapped(original, tmp_path):
    """Two hours with all the default products."""
    shutil.copytree(original.home, tmp_path, dirs_exist_ok=True)
    return Place(tmp_path)


def test_sound_hours_are_not_made_again(mapped):
    before = contents(mapped.out / "hours")
    assert mapped.run(products=ALL_PRODUCTS) == []
    assert contents(mapped.out / "hours") == before


@pytest.mark.parametrize("flags", [(), ("--from-archive",)], ids=["files", "archive"])
@pytest.mark.parametrize("where", [0, 0.2, 0.5, 1])
def test_a_damaged_archive_file_is_set_aside(mapped, where, flags):
    file = mapped.archive_files()[0]
    sound = file.read_bytes()
    cut = int(where * (len(sound) - 200))
    damaged = sound[:cut] + bytes(200) + sound[cut + 200 :]
    file.write_bytes(damaged)
    before = mapped.rasters(0, 1)

    warnings = mapped.run(*flags, products=ALL_PRODUCTS)
    assert [path.read_bytes() for path in mapped.private.rglob("*.damaged")] == [damaged]
    assert any("damaged" in warning and file.stem in warning for warning in warnings)
    assert mapped.rasters(0, 1) == before
    assert read_json(mapped.out / "status.json")["ok"]
    if not flags:
        assert len(pd.read_parquet(file)) == len(sensors(0))


@pytest.mark.parametrize("damage", ["emptied", "deleted", "scribbled"])
@pytest.mark.parametrize("name", PRODUCTS)
def test_a_damaged_product_is_made_again(mapped, name, damage):
    file = mapped.out / name
    sound = file.read_bytes()
    cut = len(sound) // 2
    if damage == "deleted":
        file.unlink()
    elif damage == "emptied":
        file.write_bytes(b"")
    else:
        file.write_bytes(sound[:cut] + SCRIBBLE + sound[cut + len(SCRIBBLE) :])

    mapped.run(products=ALL_PRODUCTS)
    remade = file.read_bytes()
    if file.suffix in (".tif", ".csv"):
        assert remade == sound
    else:  # These may hold the revision, or when they were written.
        assert SCRIBBLE not in remade
        assert len(remade) == pytest.approx(len(sound), rel=0.05)


@pytest.mark.parametrize("name", LISTINGS)
def test_an_emptied_listing_is_made_again(mapped, name):
    file = mapped.out / name
    sound = file.read_bytes()
    file.write_bytes(b"")
    mapped.run(products=ALL_PRODUCTS)
    if name == "status.json":
        assert read_json(file)["last_good_hour"] == iso(1)
    else:
        assert file.read_bytes() == sound


def about_the_future(warnings):
    found = [warning for warning in warnings if "future" in warning]
    assert len(found) == 1, warnings
    return found[0]


def ages(place):
    found = [source["age_s"] for source in read_json(place.out / "status.json")["sources"]]
    assert len(found) == 2
    return found


def test_readings_from_the_future_do_not_pin_the_latest_hour(place):
    someday = pd.Timestamp.now("UTC").floor("D") + pd.Timedelta(days=4000)
    place.save(
        sensors=pd.concat([sensors(0), sensors(0).assign(time=someday)]),
        stations=pd.concat([stations(0), stations(0).assign(time=someday)]),
    )
    assert re.search(r"\b36\b", about_the_future(place.run()))  # 30 sensors and 6 stations
    assert place.hours() == [0]
    assert min(ages(place)) > 0

    place.save(1).run()
    assert read_json(place.out / "latest" / "summary.json")["start"] == iso(1)


def test_a_clock_may_be_a_quarter_of_an_hour_fast(place):
    now = pd.Timestamp.now("UTC").floor("min")
    hour = (now.floor("h") - START) // HOUR - 2
    table = sensors(hour, every=5)
    fast = table.head(4).assign(time=now + 12 * MINUTE)
    too_fast = table.head(23).assign(time=now + 22 * MINUTE)
    place.save(hour, sensors=pd.concat([table, fast, too_fast]))
    assert re.search(r"(?<![\d:T-])23(?![\d:T-])", about_the_future(place.run()))
    assert min(ages(place)) >= 0


def test_the_reports_of_deleted_hours_go_with_them(place):
    place.run_region()
    command("report", place.out, "--hour", iso(0))
    report = place.out / "reports" / f"{stamp(0)}.html"
    assert report.exists()
    yesterday = (pd.Timestamp.now("UTC") - START) // HOUR - 24
    place.save(yesterday).run_region(keep_maps_days=30)
    assert yesterday in place.hours() and 0 not in place.hours()
    assert not report.exists()

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pystac
import pytest
import rasterio

from geocal.publish import OutputFolder, refresh_site, stac, write_hour
from geocal.settings import Region
from geocal.times import HOUR
from tests.publish.made import (
    ACROSS_THE_ANTIMERIDIAN,
    START,
    made_hour,
    publish,
    read_json,
    small_grid,
)

PRODUCTS = ("raster", "catalog")
REGION = Region(products=PRODUCTS)
# Across a year's end, and on India's clock.
STARTS = pd.to_datetime(["2024-12-31T23:00Z", "2025-01-01T00:00Z", "2025-02-03T04:30Z"])


def listed(folder):
    catalog = pystac.Catalog.from_file(folder.public / "catalog.json")
    return [item.datetime for item in catalog.get_items(recursive=True)]


def latest(folder):
    with rasterio.open(folder.public / "latest/pm25.tif") as raster:
        assert raster.tags()["start"] == read_json(folder.public / "latest/summary.json")["start"]
        return pd.Timestamp(raster.tags()["start"]), raster.read(1).max()


def test_latest_has_stable_names_and_plain_files(tmp_path):
    folder = publish(tmp_path / "maps", map(made_hour, STARTS), (*PRODUCTS, "points"))
    files = list((folder.public / "latest").iterdir())
    assert {path.name for path in files} == {
        *("pm25.tif", "pm25.qml", "pm25_interval.tif", "pm25_interval.qml"),
        *("sensors.csv", "stations.csv", "points.gpkg", "summary.json"),
    }
    assert not any(path.is_symlink() for path in folder.public.rglob("*"))
    assert latest(folder)[0] == STARTS[-1]


def test_latest_follows_a_revision_but_not_a_backfill(tmp_path):
    folder = publish(tmp_path / "maps", [made_hour(START, 1)])
    publish(folder.public, [made_hour(START - HOUR, 2)])
    assert latest(folder) == (START, 1)
    publish(folder.public, [made_hour(START, 3)])
    assert latest(folder) == (START, 3)


def test_latest_stays_whole_when_its_copy_fails(tmp_path, monkeypatch):
    folder, copy = publish(tmp_path / "maps", [made_hour(START, 1)]), shutil.copyfile

    def until_the_summary(source, target):
        assert latest(folder) == (START, 1)
        if source.name == "summary.json":
            raise OSError("No space left on device")
        copy(source, target)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(shutil, "copyfile", until_the_summary)
        publish(folder.public, [made_hour(START + HOUR, 2)])
    assert latest(folder) == (START, 1)
    assert latest(publish(folder.public, [])) == (START + HOUR, 2)


def test_the_provisional_map_stays_apart_and_goes_when_its_hour_arrives(tmp_path):
    folder = publish(tmp_path / "maps", [made_hour(START, 1)], PRODUCTS)
    now = write_hour(made_hour(START + HOUR, 2, provisional=True), folder, REGION)
    refresh_site(folder, REGION, [])
    with rasterio.open(now / "pm25_20250115T0100Z.tif") as raster:
        assert raster.tags()["provisional"] == "true"
    assert listed(folder) == folder.hours() == [START] and latest(folder) == (START, 1)
    assert not (now / "item.json").exists()
    publish(folder.public, [made_hour(START + HOUR, 3)], PRODUCTS)
    assert not now.exists()


def test_the_catalogue_is_valid_wherever_it_is_moved(tmp_path):
    sources = [{"name": "a", "attribution": "LASS", "url": "https://lass.example"}]
    results = (made_hour(start, sources=sources) for start in STARTS)
    publish(tmp_path / "maps", results, (*PRODUCTS, "points", "polygons", "coefficients"))
    moved = OutputFolder((tmp_path / "maps").rename(tmp_path / "moved"))
    catalog = pystac.Catalog.from_file(moved.public / "catalog.json")
    assert catalog.catalog_type == pystac.CatalogType.SELF_CONTAINED
    assert catalog.validate_all() == 3 and listed(moved) == list(STARTS)

    collection = next(catalog.get_collections())
    assert collection.extent.temporal.intervals == [[STARTS[0], STARTS[-1] + HOUR]]
    assert [provider.name for provider in collection.providers] == ["LASS"]
    for item in catalog.get_items(recursive=True):
        files = {Path(asset.get_absolute_href()) for asset in item.assets.values()}
        here = Path(item.self_href)
        assert files == set(here.parent.iterdir()) - {here}
        with rasterio.open(item.assets["estimate"].get_absolute_href()) as raster:
            assert item.properties["proj:transform"] == list(raster.transform)[:6]
            assert item.properties["proj:shape"] == list(raster.shape)
            assert item.properties["proj:code"] == raster.crs.to_string()
        np.testing.assert_allclose(item.bbox, [120.9, 23.9, 121.1, 24.1], atol=0.03)
    for path in moved.public.rglob("*.json"):
        for link in read_json(path).get("links", []):
            assert link["href"].startswith(".") and (path.parent / link["href"]).is_file()


@pytest.mark.parametrize("box", [ACROSS_THE_ANTIMERIDIAN, (170, -20, 190, -15)])
def test_a_footprint_across_the_antimeridian_is_narrow(tmp_path, box):
    folder = publish(tmp_path / "maps", [made_hour(grid=small_grid(box, 10_000))], PRODUCTS)
    item = pystac.Item.from_file(folder.hour(START) / "item.json")
    item.validate()
    [[west, _, east, _]] = read_json(folder.public / "catalog/collection.json")["extent"][
        "spatial"
    ]["bbox"]
    assert box[0] - 1 < west < box[0] and box[2] < east + 360 < box[2] + 1
    assert item.geometry["type"] == "MultiPolygon"


def test_a_new_hour_touches_one_branch_and_lists_no_others(tmp_path, monkeypatch):
    days = pd.date_range("2023-11-01", periods=12, freq="17D", tz="UTC")
    folder, written = publish(tmp_path / "maps", map(made_hour, days), PRODUCTS), []
    write = stac.update_text
    monkeypatch.setattr(stac, "update_text", lambda *file: written.append(write(*file)))
    monkeypatch.setattr(OutputFolder, "hours", lambda _: pytest.fail("hours/ was listed"))
    publish(folder.public, [made_hour()], PRODUCTS)
    assert len(written) == len(["day", "month", "year", "collection", "root"])
    assert listed(folder) == [*days, START]


def test_a_run_killed_before_listing_its_hours_is_made_good(tmp_path):
    folder = publish(tmp_path / "maps", [made_hour(STARTS[1])], PRODUCTS)
    for start in STARTS[0], STARTS[2]:
        write_hour(made_hour(start), folder, REGION)
    assert listed(folder) == [STARTS[1]]
    refresh_site(folder, REGION, [])
    assert listed(folder) == list(STARTS) and latest(folder)[0] == STARTS[2]


def test_removed_hours_leave_the_catalogue_and_latest(tmp_path):
    folder = publish(tmp_path / "maps", map(made_hour, STARTS), PRODUCTS)
    for start in STARTS[0], STARTS[2]:
        shutil.rmtree(folder.hour(start))
    refresh_site(folder, REGION, [STARTS[0], STARTS[2]])
    assert listed(folder) == [STARTS[1]] and latest(folder)[0] == STARTS[1]
    extent = read_json(folder.public / "catalog/collection.json")["extent"]
    assert extent["temporal"]["interval"] == [["2025-01-01T00:00:00Z", "2025-01-01T01:00:00Z"]]


def test_deleting_the_catalogue_rebuilds_it_from_the_hours(tmp_path):
    folder = publish(tmp_path / "maps", map(made_hour, STARTS), PRODUCTS)
    shutil.rmtree(folder.hour(STARTS[0]))
    (folder.public / "catalog.json").unlink()
    refresh_site(folder, REGION, [])
    assert listed(folder) == list(STARTS[1:])


def test_an_hour_rewritten_without_its_item_is_unlisted(tmp_path):
    folder = publish(tmp_path / "maps", map(made_hour, STARTS), PRODUCTS)
    publish(folder.public, [made_hour(STARTS[1])], ("raster",))
    assert listed(folder) == [STARTS[0], STARTS[2]]

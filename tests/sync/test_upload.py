"""Publishing a site, to a folder and to a real S3 server."""

import json
import posixpath
import re
import shutil
import sys
import threading
from itertools import count

import httpx
import pytest

from geocal.errors import GeocalError
from geocal.storage import locked
from geocal.sync import published, sync_site
from geocal.sync.store import Store
from tests.refusals import refusal
from tests.runner import town
from tests.runner.processes import wait_until
from tests.sync.folders import killed_after, shown, sigkilled_after

FIRST, LAST = "hours/20250115T0000Z", "hours/20250115T0200Z"


def broken_links(files):
    """What the catalogue, the hours' summaries and the index name, and is not there."""
    named = set()
    for name, content in files.items():
        links = []
        if name.endswith(("catalog.json", "collection.json", "item.json")):
            record = json.loads(content)
            links += [link["href"] for link in record["links"] if link["rel"] in ("child", "item")]
            links += [asset["href"] for asset in record.get("assets", {}).values()]
        if name.endswith("item.json"):
            links.remove("./summary.json")  # which marks the hour as whole, so it comes last
        elif name.endswith("Z/summary.json"):
            links += json.loads(content)["files"]
        elif name.endswith(("hours.js", "index.html")):
            links += [f"{p}summary.json" for p in re.findall(r'"path": ?"(.*?)"', content.decode())]
        named.update(posixpath.normpath(posixpath.join(name, "..", link)) for link in links)
    return named - set(files)


def test_a_bucket_gets_the_site_with_types_and_lifetimes(maps, s3, s3_environment):
    site = s3("air-site")
    (maps / "a b#c?[1]*é.txt").write_text("a name that is also a pattern and an address")
    assert sync_site(maps, site.url).sent[-1] == "index.html"
    assert site.contents() == shown(maps)
    for name, kind, seconds in [
        ("index.html", "text/html; charset=utf-8", 60),
        ("hours.js", "text/javascript; charset=utf-8", 60),
        ("latest/pm25.tif", "image/tiff", 60),
        (f"{LAST}/item.json", "application/json", 300),
        (f"{LAST}/points.gpkg", "application/geopackage+sqlite3", 300),
    ]:
        address = f"{s3_environment['AWS_ENDPOINT_URL']}/{site.bucket}/{site.prefix}{name}"
        headers = httpx.get(address, trust_env=False).headers
        assert headers["content-type"] == kind
        assert headers["cache-control"] == f"public, max-age={seconds}"
    assert sync_site(maps, site.url).sent == []

    site.put(f"{FIRST}/theirs.txt", b"not geocal's")
    shutil.rmtree(maps / FIRST)
    (maps / "a b#c?[1]*é.txt").unlink()
    sync_site(maps, site.url)
    assert site.contents() == shown(maps) | {f"{FIRST}/theirs.txt": b"not geocal's"}


def test_a_copy_to_a_bucket_survives_sigkill(maps, s3):
    site = s3("air-site")
    for number in range(80):
        (maps / LAST / f"extra-{number}.bin").write_bytes(bytes(number))
    # Late enough that some have arrived, although the last 16 may be under way.
    sigkilled_after(90, "sync", maps, site.url)
    assert any("extra" in name for name in site.names())
    assert "index.html" not in site.names()
    assert not broken_links(site.contents())
    # Files that the killed copy did send are known to be geocal's.
    for path in maps.glob(f"{LAST}/extra-*"):
        path.unlink()
    sync_site(maps, site.url)
    assert site.contents() == shown(maps)


def test_no_link_breaks_wherever_a_copy_is_stopped(maps, tmp_path):
    sync_site(maps, tmp_path / "www")
    before = shown(tmp_path / "www")
    town.save(maps.parent, *town.tables(4))
    shutil.rmtree(maps / FIRST)
    (maps / "catalog.json").unlink()
    town.run(maps.parent, options={"start": town.hours(3)[0]}, products="raster,points,map,catalog")
    shutil.copytree(tmp_path, saved := tmp_path.with_name(f"{tmp_path.name}-saved"))
    for changes in count():
        for part in "www", "home/maps.private/sync":
            shutil.rmtree(tmp_path / part)
            shutil.copytree(saved / part, tmp_path / part)
        with killed_after(changes) as refused:
            sync_site(maps, tmp_path / "www")
        assert not broken_links(shown(tmp_path / "www")), refused
        sync_site(maps, tmp_path / "www")
        assert shown(tmp_path / "www") == shown(maps) != before
        if not refused:
            break
    assert changes > 30
    assert not (tmp_path / "www" / FIRST).exists()
    for name in "hours.js", "catalog/2025/01/15/catalog.json":  # the check can fail
        assert broken_links({name: before[name]})


def test_only_changes_are_sent_and_withdrawn_files_go(maps, tmp_path):
    www = tmp_path / "www"
    sync_site(maps, www)
    assert b"sensor-0001" in b"".join(shown(www).values())
    sensors = [{"files": str(maps.parent / "sensors.csv"), "publish_sensors": False}]
    town.run(maps.parent, sensors=sensors, products="raster,map")
    done = sync_site(maps, www)
    assert f"{FIRST}/sensors.csv" in done.deleted
    assert shown(www) == shown(maps)
    assert b"sensor-0001" not in b"".join(shown(www).values())
    (maps / "status.json").write_bytes((maps / "status.json").read_bytes().swapcase())
    (maps / "index.html").touch()
    assert sync_site(maps, www).sent == ["status.json"]


def test_a_folder_that_takes_a_site_over_gets_the_hours_that_it_lacks(maps, mapped, tmp_path):
    www = tmp_path / "www"
    sync_site(maps, www)
    other = shutil.copytree(mapped, tmp_path / "other") / "maps"
    shutil.rmtree(other / FIRST)
    (other / LAST / "sensors.csv").unlink()
    with refusal("last published from other folders"):
        sync_site(other, www)
    assert sync_site(other, www, take_over=True, dry_run=True).deleted == [f"{LAST}/sensors.csv"]
    assert not (other / FIRST).exists()
    assert sync_site(other, www, take_over=True).deleted == [f"{LAST}/sensors.csv"]
    assert shown(www / FIRST) == shown(other / FIRST) == shown(maps / FIRST)
    assert not sync_site(other, www).sent
    with refusal("last published from other folders"):
        sync_site(maps, www)


def test_another_place_replaces_a_site_only_on_purpose(maps, tmp_path):
    www = tmp_path / "www"
    sync_site(maps, www)
    town.save(tmp_path, *(t.assign(lon=t["lon"] - 100) for t in town.tables(1)))
    town.run(tmp_path, "other", boundary=None)
    with refusal("another site's"):
        sync_site(tmp_path / "other", www)
    assert shown(www) == shown(maps)
    sync_site(tmp_path / "other", www, take_over=True)
    assert shown(www) == shown(tmp_path / "other")


@pytest.mark.parametrize("listed", [0, 5000])
def test_a_file_that_was_edited_there_is_neither_replaced_nor_deleted(
    maps, tmp_path, monkeypatch, listed
):
    monkeypatch.setattr(published, "ALWAYS_LISTED", listed)
    www = tmp_path / "www"
    (maps / "about.html").write_text("first")
    sync_site(maps, www)
    (www / "about.html").write_text("First")
    (maps / "about.html").write_text("second")
    with refusal("would replace, such as about.html"):
        sync_site(maps, www)
    (maps / "about.html").unlink()
    assert sync_site(maps, www).deleted == []
    assert (www / "about.html").read_text() == "First"


@pytest.mark.parametrize("listed", [0, 5000])
def test_files_of_others_are_not_replaced_and_lost_ones_return(maps, tmp_path, monkeypatch, listed):
    monkeypatch.setattr(published, "ALWAYS_LISTED", listed)
    www = tmp_path / "www"
    sync_site(maps, www)
    (www / "latest/pm25.tif").unlink()
    assert sync_site(maps, www, full=not listed).sent == ["latest/pm25.tif"]
    (www / "about.html").write_text("theirs")
    (maps / "about.html").write_text("ours")
    with refusal("did not upload .* about.html"):
        sync_site(maps, www)
    assert (www / "about.html").read_text() == "theirs"


def test_nothing_private_is_published(maps, tmp_path):
    www, private = tmp_path / "www", maps.with_name("maps.private")
    innocent = shutil.copytree(private, tmp_path / "innocent")
    for folder in private, innocent, private / "archive/pm25":
        with refusal("is a private folder"):
            sync_site(folder, www)
    with refusal("is private, and would be published"):
        sync_site(maps.parent, www)
    shutil.copytree(private / "archive", maps / "data")
    with refusal("is private, and would be published"):
        sync_site(maps, www)
    assert not www.exists()
    (maps / "data").rename(maps / ".data")
    (maps / "link").symlink_to(private)
    (maps / "key.json").symlink_to(private / "folder.json")
    assert not [name for name in sync_site(maps, www).sent if re.match(r"\.|link|key", name)]


def test_a_copy_waits_for_a_run(maps, tmp_path, caplog):
    copy = threading.Thread(target=sync_site, args=(maps, tmp_path / "www"))
    with locked(maps.with_name("maps.private")):
        copy.start()
        wait_until(lambda: "Waiting" in caplog.text or not copy.is_alive())
        assert not (tmp_path / "www").exists()
    copy.join()
    assert shown(tmp_path / "www") == shown(maps)


def test_a_dry_run_lists_and_sends_nothing(maps, tmp_path, command):
    done = command("sync", maps, tmp_path / "www", "--dry-run")
    assert "send index.html\nWould send" in done.stdout
    assert not (tmp_path / "www").exists()


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("", "empty"),
        ("https://user:secret@127.0.0.1/air", "^https://127.0.0.1/air is a web address"),
        ("s3:/bucket", "not an address"),
        ("nowhere://bucket", "not an address"),
        ("{maps}/copy", "must not hold each other"),
        ("{maps}/..", "must not hold each other"),
        ("{maps}.private/copy", "must not hold each other"),
        ("{maps}/../sensors.csv", "Check the address"),
    ],
)
def test_bad_addresses_are_refused(maps, url, words):
    with refusal(words):
        sync_site(maps, url.format(maps=maps))


def test_other_refusals(maps, tmp_path, monkeypatch):
    with refusal("holds no maps"):
        sync_site(tmp_path / "nothing", tmp_path / "www")
    (tmp_path / "www").mkdir()
    (tmp_path / "www" / published.MANIFEST).write_text("half")
    with refusal("damaged"):
        sync_site(maps, tmp_path / "www")
    monkeypatch.setitem(sys.modules, "fsspec", None)
    with refusal(r"geocal\[sync\]"):
        sync_site(maps, tmp_path / "www")


def test_a_wrong_key_is_explained(s3):
    with pytest.raises(GeocalError, match="Check that this account") as raised:
        Store(s3("air-site").url, key="dummy", secret="wrong").write("a", b"a")
    assert "wrong" not in str(raised.value)


def test_a_folder_that_was_lost_gets_its_hours_back_under_its_restrictions(maps, tmp_path):
    www, kept = tmp_path / "www", tmp_path / "state"
    sync_site(maps, www, state=kept)
    rasters = town.rasters(www)
    shutil.rmtree(maps)
    settings = {
        "sensors": [{"files": str(maps.parent / "sensors.csv"), "publish_sensors": False}],
        "products": "raster,points,map,catalog",
        "map": {"tiles": "https://tiles.example/{z}/{x}/{y}.png"},
    }
    town.run(maps.parent, options={"start": town.hours(2)[0]}, **settings)
    with refusal("made anew"):
        sync_site(maps, tmp_path / "empty", state=kept)
    sync_site(maps, www, state=kept)
    assert shown(www) == shown(maps)
    assert not broken_links(shown(www))
    assert b"sensor-00" not in b"".join(shown(www).values())
    assert "tiles.example" in (www / FIRST / "map.html").read_text("utf-8")
    for name, cells in town.rasters(www).items():
        assert rasters.pop(name) == cells or "T0200Z" in name
    assert not rasters


def test_a_folder_that_is_made_anew_on_another_grid_does_not_mix_them(maps, tmp_path):
    www = tmp_path / "www"
    sync_site(maps, www)
    shutil.rmtree(maps)
    town.run(maps.parent, options={"start": town.hours(2)[0]}, resolution=4000)
    with refusal("of another grid"):
        sync_site(maps, www)
    sync_site(maps, www, take_over=True)
    assert shown(www) == shown(maps)


def test_a_page_that_cannot_be_redrawn_leaves_the_site_at_once(tmp_path):
    maps, www = tmp_path / "maps", tmp_path / "www"
    town.save(tmp_path, *town.tables(2))
    town.run(tmp_path, products="points,map")
    sync_site(maps, www)
    shutil.rmtree(maps)
    sensors = [{"files": str(tmp_path / "sensors.csv"), "publish_sensors": False}]
    town.run(tmp_path, options={"start": town.hours(1)[0]}, sensors=sensors, products="points,map")
    sync_site(maps, www)
    assert (www / FIRST / "summary.json").exists()
    assert b"sensor-00" not in b"".join(shown(www).values())

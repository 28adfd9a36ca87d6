"""The list of hours behind index.html."""

import json
import re
import shutil

import pytest

from geocal.errors import InputError
from geocal.publish import OutputFolder, refresh_site, write_hour
from geocal.publish.stored import newest_summary
from geocal.publish.web import write_index, write_switch_page
from tests.publish.web.hours import START, hour, hour_in, later, painted, publish, region_with


def listed(folder):
    script = (folder.public / "hours.js").read_text()
    assert script in (folder.public / "index.html").read_text(encoding="utf-8")
    return json.loads(script.removeprefix("geocal.list(").removesuffix(");\n"))["hours"]


def paths(folder):
    return [entry["path"] for entry in listed(folder)]


def test_the_newest_hours_are_found_without_listing_the_folder(tmp_path, monkeypatch):
    settings = {"map": {"recent_hours": 2}}
    folder = publish(tmp_path, *(later(hour_in(), n) for n in (0, 1, 5)), **settings)
    monkeypatch.setattr(OutputFolder, "hours", lambda _: pytest.fail("hours/ was listed"))
    write_index(folder, region_with(**settings), newest_summary(folder))
    assert paths(folder) == ["hours/20250115T0100Z/", "hours/20250115T0500Z/"]


def test_hours_months_apart_are_all_offered(tmp_path):
    folder = publish(tmp_path, hour_in(), later(hour_in(), 24 * 90))
    assert paths(folder) == ["hours/20250115T0000Z/", "hours/20250415T0000Z/"]


def test_an_hour_without_a_map_is_passed_over(tmp_path):
    publish(tmp_path, later(hour_in(), 1), products=("raster",))
    assert paths(publish(tmp_path, hour_in())) == ["hours/20250115T0000Z/"]


def test_the_first_hour_follows_backfills_and_deletions_without_listing(tmp_path, monkeypatch):
    def first_after(*changed):
        with monkeypatch.context() as patch:
            newest = newest_summary(folder)
            patch.setattr(OutputFolder, "hours", lambda _: pytest.fail("hours/ was listed"))
            write_index(folder, region, newest, changed)
        return re.search('"first":"(.*?)"', (folder.public / "hours.js").read_text())[1]

    region = region_with(map={"recent_hours": 1})
    folder = publish(tmp_path / "maps", hour(5, 9), hour(9, 9), map={"recent_hours": 1})
    assert first_after() == "2025-01-15T05:00:00Z"
    write_hour(hour(0, 9), folder, region)
    assert first_after(START) == "2025-01-15T00:00:00Z"
    shutil.rmtree(folder.hour(START))
    assert first_after() == "2025-01-15T05:00:00Z"


@pytest.mark.parametrize("name", ["places.js", "words/pl.js"])
def test_a_users_file_is_not_overwritten_but_a_damaged_one_of_ours_is(name, tmp_path):
    file = publish(tmp_path / "maps", hour_in()).public / name
    sound = file.read_bytes()
    file.write_bytes(sound[:100] + b"scribble" + sound[108:])
    publish(tmp_path / "maps")
    assert file.read_bytes() == sound
    file.write_text("const ours = [];")
    with pytest.raises(InputError, match=f"{file.name} was not written by geocal"):
        publish(tmp_path / "maps")
    assert file.read_text() == "const ours = [];"


def test_the_switch_page_replaces_only_itself(tmp_path):
    out = tmp_path / "site"
    write_switch_page(out, region_with(), ["pm25"])
    assert not out.exists()
    publish(out / "pm25", hour_in(), private=tmp_path / "private")
    for name in "One", "Another":
        write_switch_page(out, region_with(name=name), ["pm25"])
        assert f"<title>{name} PM2.5" in (out / "index.html").read_text(encoding="utf-8")
    (out / "index.html").write_text("Our club")
    with pytest.raises(InputError, match="was not written by geocal"):
        write_switch_page(out, region_with(), ["pm25"])


def test_the_version_follows_the_content(tmp_path):
    versions = [
        listed(publish(tmp_path, painted(hour_in(), value)))[0]["version"] for value in (9, 9, 10)
    ]
    assert versions[0] == versions[1] != versions[2]


def test_the_provisional_hour_is_listed_until_its_own_map_comes(tmp_path):
    folder = publish(tmp_path, hour_in())
    write_hour(later(hour_in(), 1, provisional=True), folder, region_with())
    refresh_site(folder, region_with(), [])
    assert paths(folder)[-1] == "now/"
    publish(tmp_path, later(hour_in(), 1))
    assert paths(folder) == ["hours/20250115T0000Z/", "hours/20250115T0100Z/"]

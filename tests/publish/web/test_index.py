"""The list of hours behind index.html."""

import json

import pytest

from geocal.publish import OutputFolder, refresh_site, write_hour
from geocal.publish.stored import newest_summary
from geocal.publish.web import write_index
from tests.publish.web.hours import hour_in, later, painted, publish, region_with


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

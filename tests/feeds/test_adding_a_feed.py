"""The manual's page on feeds is true to the code."""

import json
import re
import sys
from pathlib import Path

import pytest

from geocal.feeds import all_feeds, read_saved_reply, services
from geocal.settings import FeedSettings
from geocal.sources.inputs import Inputs
from tests.feeds.replies import utc
from tests.regions import read_region

DOCS = Path(__file__).parents[2] / "docs"
PAGE = (DOCS / "architecture.md").read_text(encoding="utf-8")


@pytest.fixture
def example_module(tmp_path, monkeypatch):
    source = re.search(r"## Adding a feed.*?```py\n(.*?)```", PAGE, re.DOTALL)[1]
    (tmp_path / "my_city.py").write_text(source)
    monkeypatch.setattr(services, "__path__", [*services.__path__, str(tmp_path)])
    yield
    sys.modules.pop(f"{services.__name__}.my_city", None)


def test_the_example_works_live_and_saved(example_module, server, connect, tmp_path):
    row = {"code": "a", "hour_ending": "2025-06-01T14:00+02:00", "lon": 5, "lat": 52, "pm25": 9}
    path = tmp_path / "reply.json"
    path.write_text(json.dumps({"stations": [row]}))
    server.route("/latest.json", path)
    for batch in connect("my_city").latest(), read_saved_reply(path):
        assert batch.readings.loc[0, ["time", "value"]].tolist() == [utc("2025-06-01 11:00"), 9]


def test_every_feed_is_listed_with_its_key_and_interval():
    sections = (DOCS / "reference/services.md").read_text(encoding="utf-8").split("\n## ")
    for name, feed in all_feeds().items():
        section = next(each for each in sections if f"| `{name}` |" in each)
        assert f"| {feed.poll_interval.total_seconds() / 60:.0f} min |" in section
        assert (feed.key_env or "| Key | none |") in section


def test_every_setting_is_listed():
    keys = (DOCS / "reference/region-keys.md").read_text(encoding="utf-8")
    for key in FeedSettings.model_fields:
        assert f"| `{key}` |" in keys


def test_the_example_of_the_feeds_without_keys_is_valid():
    region = read_region(Path(__file__).parents[2] / "example_regions" / "sofia.toml")
    feeds = [source.feeds[0] for source in Inputs.of(region).sources]
    assert {"airgradient", "eea"} <= {feed.name for feed in feeds}
    assert all("BG" in (feed.countries or "BG") and not feed.key_env for feed in feeds)

import pytest

from geocal.feeds import LiveFeed
from geocal.pollutants import POLLUTANTS
from geocal.settings.feeds import FeedSettings
from tests.feeds.replies import KEY, WORLD
from tests.feeds.server import FakeClock, ReplayServer


@pytest.fixture
def server():
    with ReplayServer() as running:
        yield running


@pytest.fixture
def samples(shared):
    return shared / "feeds" / "samples"


@pytest.fixture
def raw(shared):
    return shared / "data" / "networks" / "taiwan" / "raw"


@pytest.fixture
def connect(server, monkeypatch):
    """A feed that talks to `server`, on a clock that only moves when it waits."""
    for service in ("MOENV", "PURPLEAIR", "OPENAQ"):
        monkeypatch.setenv(f"{service}_API_KEY", KEY)

    def make(feed, now="2025-06-01T12:20Z", box=WORLD, pollutant="pm25", cache=None, **settings):
        clock = settings.pop("clock", None) or FakeClock(now)
        chosen = FeedSettings(feed=feed, **{"url": server.url, **settings})
        return LiveFeed(chosen, box, POLLUTANTS[pollutant], cache, clock)

    return make

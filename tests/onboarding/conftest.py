import pytest

from tests.feeds.server import ReplayServer
from tests.onboarding.world import serve_places


@pytest.fixture
def world(monkeypatch, tmp_path_factory):
    """Nominatim and the elevation tiles, on loopback."""
    with ReplayServer() as server:
        serve_places(server, monkeypatch, tmp_path_factory.mktemp("user"))
        yield server

import pytest

from tests.feeds.replies import KEY
from tests.feeds.server import FakeClock, ReplayServer
from tests.runner import town
from tests.runner.services import Services


@pytest.fixture
def home(tmp_path):
    """A folder with four hours of the town's readings."""
    town.save(tmp_path, *town.tables())
    return tmp_path


@pytest.fixture
def services(tmp_path, monkeypatch):
    monkeypatch.setenv("MOENV_API_KEY", KEY)
    with ReplayServer() as server:
        yield Services(server, FakeClock(town.START), tmp_path, count=52)

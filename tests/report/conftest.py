import pytest

import geocal


@pytest.fixture(scope="session")
def results(network):
    """The network's last hour by each method."""
    return {
        method: geocal.run_hour(
            network.sensors,
            network.stations,
            boundary=network.boundary,
            method=method,
            resolution=8000,
        )
        for method in ("paper", "auto")
    }


@pytest.fixture
def undrawn(monkeypatch):
    """For tests of a page's words: figures are built, and not turned into pixels."""
    monkeypatch.setattr("geocal.report.templating.Plot.pictures", lambda plot: [])

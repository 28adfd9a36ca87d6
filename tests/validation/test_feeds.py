"""A region with feeds is validated from its archive."""

import pandas as pd

from geocal.sources.inputs import Inputs
from geocal.validation import validate_inputs
from tests.feeds.replies import KEY
from tests.feeds.server import FakeClock, ReplayServer
from tests.runner import town
from tests.runner.services import Services


def test_feeds_are_read_from_the_archive_and_never_polled(tmp_path, monkeypatch):
    monkeypatch.setenv("MOENV_API_KEY", KEY)
    monkeypatch.setattr("geocal.report.templating.Plot.pictures", lambda plot: [])
    with ReplayServer() as server:
        services = Services(server, FakeClock(town.START), tmp_path)
        for minutes in 30, 90, 150, 200:
            services.run_at(minutes)
        region = services.job().inputs.region.model_copy(update={"out": tmp_path / "maps"})
        before, asked = town.contents(tmp_path), len(server.requests)
        monkeypatch.delenv("MOENV_API_KEY")
        found = validate_inputs(Inputs.of(region), folds=2)
        assert len(server.requests) == asked
    assert town.contents(tmp_path) == before
    expected = services.stations[services.stations.time.isin(town.hours(0, 1, 2))]
    pd.testing.assert_series_equal(
        found.tested.set_index(["id", "time"]).observed,
        expected.set_index(["id", "time"]).pm25.sort_index(),
        check_names=False,
        check_index_type=False,
    )
    page = found.write(tmp_path / "checked").read_text("utf-8")
    assert "Data: " in page
    assert "sensor-00" not in page
    assert "Private Lane" not in page

"""Costs, limits, delays and several pollutants, from a region's settings to its archive."""

import pandas as pd
import pytest

from geocal.feeds import OverBudget, allowing_for_delays
from geocal.pollutants import PM25
from geocal.publish import OutputFolder
from geocal.sources.archive import PartitionKey
from geocal.sources.inputs import Inputs
from geocal.sources.polling import CACHE, Poller, pollers_of
from tests.feeds import server as faults
from tests.feeds.replies import utc
from tests.feeds.server import FakeClock, status
from tests.feeds.synthetic import NOW, VALUES, PurpleAir, serve_all
from tests.feeds.test_europe import measurements
from tests.regions import check_region
from tests.runner import town

MINUTE = pd.Timedelta(minutes=1)
TEN_HOURS = pd.date_range(utc("2025-05-30"), periods=10, freq="h")


class Site:
    """The town, with a feed of sensors and one of stations. Each call is a new run."""

    def __init__(self, server, home):
        self.server, self.home, self.clock = server, home, FakeClock(NOW)
        serve_all(server, self.clock)

    def settings(self, feed="purpleair", stations="moenv", region=None, **source):
        return {
            "sensors": [{"feed": feed, "url": self.server.url, **source}],
            "stations": [{"feed": stations, "url": f"http://localhost:{self.server.server_port}"}],
            **(region or {}),
        }

    def jobs(self, pollutants=("pm25",), **settings):
        chosen, options = self.settings(**settings), {"clock": self.clock}
        return [town.job(self.home, name, options, pollutant=name, **chosen) for name in pollutants]

    def pollers(self, **settings):
        first, *others = self.jobs(**settings)
        cache = first.folder.private / CACHE
        return pollers_of([job.inputs for job in (first, *others)], cache, self.clock)

    def sensors(self, **settings):
        return self.pollers(**settings)[0]

    def tick(self, times, minutes=5, **settings):
        """Run from cron, and give each run's error."""
        errors = []
        for _ in range(times):
            began, poller = self.clock.now(), self.sensors(**settings)
            poller.poll()
            errors.append(poller.sources[PM25].error)
            self.clock.time = began + minutes * MINUTE
        return errors

    def region(self, **settings):
        return town.region(self.home, out=self.home / "pm25", **self.settings(**settings))

    def bought(self, field):
        return [r for r in self.server.requests if field in r.query.get("fields", "")]


@pytest.fixture
def site(server, tmp_path, connect):
    return Site(server, tmp_path)


def test_positions_are_bought_once_and_a_newcomers_alone(site):
    shop = PurpleAir(site.server, site.clock, 3)
    site.tick(2, 15)
    shop.places[9] = 121.45, 25.1
    site.tick(2, 15)
    assert [r.query.get("show_only") for r in site.bought("latitude")] == [None, "9"]
    assert [r.query["fields"] for r in site.bought("pm")] == [
        "last_seen,channel_flags,private,pm2.5_atm_a,pm2.5_atm_b,humidity"
    ] * 4
    poller = site.sensors()
    rows = poller.source.archive.rows(PartitionKey(utc("2025-06-01 13:00")))
    assert dict(zip(rows["id"], rows["lon"], strict=True)) == {
        str(number): lon for number, (lon, _) in shop.places.items()
    }
    assert poller.live.poll_price().budget.spent() == shop.points


def test_a_moved_sensor_is_found_within_a_week(site):
    shop = PurpleAir(site.server, site.clock)
    site.tick(1, 7 * 24 * 60 + 1)
    shop.places[1] = 121.45, 25.1
    assert site.sensors().live.latest().readings["lon"].tolist() == [121.45]


def test_temperature_is_bought_only_for_a_method_that_uses_it(site):
    site.tick(1, region={"method": {"covariates": ["temperature"]}})
    assert len(site.bought("temperature")) == 1


@pytest.mark.parametrize(
    "rejected", [faults.changed_shape, faults.half_written, faults.truncated, faults.empty]
)
def test_a_rejected_reply_is_not_bought_again_until_the_next_poll(site, rejected):
    site.tick(1, 30, poll_minutes=30)
    site.server.requests.clear()
    site.server.fail(*[rejected] * 40)
    assert all(site.tick(12, poll_minutes=30))
    assert len(site.server.requests) == 2


def test_a_refused_key_costs_nothing_and_is_tried_at_the_next_run(site):
    site.server.fail(status(403))
    refused, mended, not_due = site.tick(3, 1)
    assert ("403" in refused, mended, not_due) == (True, None, None)
    assert len(site.bought("pm")) == 1


def test_polls_are_spaced_so_that_the_budget_lasts_all_day(site):
    shop = PurpleAir(site.server, site.clock, 10)
    site.tick(1, 45, poll_budget=3400)
    assert site.sensors(poll_budget=3400).interval == 45 * MINUTE
    assert site.tick(36, 45, poll_budget=3400) == [None] * 36
    assert len(site.bought("pm")) == 37
    assert shop.points * 32 / 37 < 3400


def test_the_default_budget_stops_the_polls_of_a_whole_state(site):
    shop = PurpleAir(site.server, site.clock, 5000)
    errors = site.tick(4, 60)
    assert errors[:1] == [None]
    assert all("Raise `poll_budget`" in error for error in errors[1:])
    assert 50_000 < shop.points <= 100_000
    assert "pays for only 2 polls" in site.sensors().describe_cost()
    site.clock.time += pd.Timedelta(days=1)
    assert site.tick(1) == [None]


def test_the_cost_that_a_check_states_is_what_a_day_takes(site):
    shop = PurpleAir(site.server, site.clock, 20)
    inputs = Inputs.of(site.region(poll_minutes=60))
    sensors, stations = (Poller(source, inputs, None, site.clock) for source in inputs.sources)
    assert "a day for each 100 sensors" in sensors.describe_cost()
    assert (stations.describe_cost(), site.server.requests) == (None, [])
    sensors.live.latest()
    assert "about 4,440 points (US$0.04) a day for 20 sensors" in sensors.describe_cost()
    shop.points = 0
    site.tick(6, 60, poll_minutes=60)
    assert shop.points * 4 == 4440


def test_a_backfill_states_its_cost_before_it_buys(site, caplog):
    shop, said = PurpleAir(site.server, site.clock, 3), []
    site.server.route(".*/history", lambda r: said.append(caplog.text) or shop.history(r))
    site.sensors().backfill(TEN_HOURS)
    assert "10 hours of history for 3 sensors will cost about 195 points" in said[0]
    assert shop.points == 195 + 5 + 3 * 4


def test_a_backfill_over_the_budget_buys_no_history_and_spares_the_polls(site):
    PurpleAir(site.server, site.clock, 300)
    days = pd.date_range(utc("2025-05-25"), periods=73, freq="h")
    for _ in range(2):
        with pytest.raises(OverBudget, match=r"132,900 points.*Raise `history_budget`"):
            site.sensors().backfill(days)
    assert len(site.server.requests) == 1
    assert site.tick(1, history_budget=0) == [None]


def test_a_backfill_that_broke_off_buys_only_the_rest(site):
    PurpleAir(site.server, site.clock, 4)
    site.server.fail(status(402), path="/sensors/3/history")
    for _ in range(3):
        site.sensors().backfill(TEN_HOURS)
    assert [r.path.split("/")[2] for r in site.bought("pm")] == ["1", "2", "3", "3", "4"]


def test_several_pollutants_are_bought_in_one_request(site):
    PurpleAir(site.server, site.clock, 70)  # over a minute's requests, so several parts
    poller = site.sensors(pollutants=VALUES)
    poller.poll()
    poller.backfill(TEN_HOURS[:2])
    assert len(site.bought("pm")) == len(site.bought("pm10.0_atm_b,humidity")) == 1 + 70
    for job, value in zip(site.jobs(VALUES), VALUES.values(), strict=True):
        archive = poller.sources[job.inputs.pollutant].archive
        for hour in TEN_HOURS[1], utc("2025-06-01 12:00"):
            assert archive.rows(PartitionKey(hour))["value"].tolist() == [value] * 70


def test_a_pollutant_that_a_reply_lacks_does_not_fail_the_others(site):
    device = {"device_id": "A", "timestamp": NOW, "gps_lon": 121.5, "gps_lat": 25.0, "s_d1": 20}
    site.server.route("/data/.*", {"feeds": [device]})
    poller = site.sensors(pollutants=VALUES, feed="airbox")
    poller.poll()
    pm25, pm10 = (poller.sources[job.inputs.pollutant] for job in site.jobs(VALUES))
    assert ("lacks 's_d0'" in pm25.error, pm10.error) == (True, None)
    assert pm10.archive.days() == ["2025-06-01"]


@pytest.fixture
def dutch_refusals(site):
    """Luchtmeetnet with 60 stations, and its limit, whose 429 says nothing of how long."""
    asked, refused = [], []

    def limited(answer):
        def reply(request):
            now = site.clock.now()
            if sum(now - time < 5 * MINUTE for time in asked) >= 100:
                return refused.append(now) or status(429)
            asked.append(now)
            return answer(request)

        return reply

    station = {"data": {"geometry": {"coordinates": [121.5, 25]}}}
    site.server.route("/measurements", limited(measurements(60, page_rows=25)))
    site.server.route("/stations/.*", limited(lambda _: station))
    return refused


def dutch_stations(site):
    poller = site.pollers(feed="airbox", stations="luchtmeetnet")[1]
    poller.poll()
    assert poller.sources[PM25].error is None
    return len(poller.source.archive.rows(PartitionKey(utc("2025-06-01 11:00"))))


def test_a_check_and_a_run_keep_to_one_limit(site, dutch_refusals, tmp_path):
    def check():
        region = site.region(feed="airbox", stations="luchtmeetnet")
        assert not any(finding.error for finding in check_region(region, False, site.clock))

    check()
    assert list(tmp_path.iterdir()) == []
    assert dutch_stations(site) == 60
    private = town.contents(OutputFolder(tmp_path / "pm25").private)
    for _ in range(6):
        check()
    assert town.contents(tmp_path) == private
    assert dutch_refusals == []
    assert sum(r.path.startswith("/stations") for r in site.server.requests) == 60


def test_a_limit_that_others_have_used_up_is_sat_out(site, dutch_refusals, connect):
    connect("luchtmeetnet", clock=site.clock).latest()
    assert dutch_stations(site) == 60
    assert len(dutch_refusals) == 1


@pytest.mark.parametrize(
    ("settings", "wait", "stale"),
    [
        ({"stations": "moenv"}, 2, 3),
        ({"stations": "airnow"}, 2, 3),
        ({"stations": "eea"}, 4, 5),
        ({"stations": "openaq_stations"}, 4, 5),
        ({"feed": "openaq_sensors"}, 4, 5),
        ({"feed": "airbox", "delay_hours": 24}, 25, 26),
        ({"stations": "eea", "region": {"operation": {"wait_hours": 2}}}, 2, 5),
        ({"stations": "eea", "region": {"map": {"stale_after_hours": 1}}}, 4, 1),
    ],
)
def test_waiting_and_staleness_follow_the_slowest_feed(site, settings, wait, stale):
    region = allowing_for_delays(site.region(**settings))
    assert (region.operation.wait_hours, region.map.stale_after_hours) == (wait, stale)
    assert allowing_for_delays(region) == region


def test_a_purchase_counts_for_24_hours_and_a_refund_leaves_with_it(site):
    budget = site.sensors().live.poll_price().budget
    bought = site.clock.now().timestamp()
    budget.charge(500, bought)
    site.clock.sleep(60)
    budget.charge(-200, bought)
    site.clock.sleep(24 * 3600 - 61)
    assert budget.spent() == 300
    site.clock.sleep(2)
    assert budget.spent() == 0

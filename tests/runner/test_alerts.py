"""Alerts, delivered by the real Apprise to a server on loopback."""

import shutil
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from geocal.alerts import send_alerts
from geocal.alerts.episodes import Episode, Reading
from geocal.cli import app
from geocal.errors import InputError
from geocal.publish import OutputFolder, refresh_site, write_hour
from geocal.settings import Region
from geocal.settings.keywords import regions_from
from geocal.sync import restore_site, sync_site
from tests.feeds import server as faults
from tests.feeds.server import FakeClock, ReplayServer
from tests.publish.web.hours import hour
from tests.runner import town
from tests.runner.town import HOUR, START

pytest.importorskip("apprise")
SCHOOL = {"name": "Park <b>{unit}</b> School", "lon": 121.5, "lat": 25.05, "above": 55}


class Inbox:
    def __init__(self, server):
        self.server, self.messages = server, []
        server.route("/secret-.*", lambda request: self.messages.append(request) or {})

    def url(self, name):
        return self.server.url.replace("http", "json") + f"/secret-{name}"

    def taken(self):
        taken, self.messages = self.messages, []
        return [message.body | {"to": message.path.removeprefix("/secret-")} for message in taken]

    def kinds(self):
        return [message["type"] for message in self.taken()]


@pytest.fixture
def inbox(monkeypatch):
    with ReplayServer() as server:
        inbox = Inbox(server)
        monkeypatch.setenv("GEOCAL_NOTIFY", inbox.url("head"))
        yield inbox


@pytest.fixture
def maps(tmp_path):
    """Publish an hour with one value everywhere, and send what it calls for."""

    def publish(n, value, provisional=False, alert=SCHOOL, **settings):
        region = Region.checked({"products": ["raster"], "alerts": [alert]} | settings)
        folder = OutputFolder(tmp_path / "maps")
        write_hour(hour(n, value, provisional=provisional), folder, region)
        refresh_site(folder, region)
        return send_alerts(folder, region, START + (n + 1) * HOUR)

    return publish


def test_an_episode_gives_one_warning_and_one_all_clear(maps, inbox):
    steps = [
        (0, 55, False, []),
        (1, 72, True, ["warning"]),
        (1, 30, False, []),
        (2, 54, False, []),
        (3, 56, False, []),
        (4, 50, False, []),
        (5, 20, True, ["success"]),
        (5, 58, False, []),
        (6, 20, False, []),
        (6, 90, False, ["warning"]),
    ]
    for n, value, provisional, expected in steps:
        assert maps(n, value, provisional) == {"ok": True, "error": None}
        assert inbox.kinds() == expected, (n, value)


def test_a_message_has_the_figures_and_advice_in_the_sites_language(maps, inbox):
    maps(0, 50, alert=SCHOOL | {"above": "poor"}, timezone="Europe/Warsaw")
    maps(1, 72, True, alert=SCHOOL | {"above": "poor"}, timezone="Europe/Warsaw")
    [message] = inbox.taken()
    assert message["title"] == "Park <b>{unit}</b> School: wysokie stężenie PM2.5"
    lines = message["message"].splitlines()
    assert lines[0].startswith("Park <b>{unit}</b> School: 72,0 µg/m³, Zł")
    assert lines[1:3] == ["Zakres 90%: od 70,0 do 76,0 µg/m³", "2025-01-15, 02:00–03:00 CET"]
    assert lines[4].startswith("Wszyscy: ") and lines[-1] == "Próg ostrzegania: 50,0 µg/m³"


def test_only_the_address_that_failed_is_tried_again(maps, inbox, monkeypatch, caplog):
    monkeypatch.setenv("GEOCAL_NOTIFY", f"{inbox.url('head')}, {inbox.url('nurse')}")
    inbox.server.fail(faults.status(500))
    assert maps(0, 80) == {"ok": False, "error": "Delivery to address 1 in GEOCAL_NOTIFY failed."}
    assert inbox.taken()[-1]["to"] == "nurse"
    assert maps(0, 80)["ok"]
    assert [message["to"] for message in inbox.taken()] == ["head"]
    assert "secret" not in caplog.text and "Park" not in caplog.text


def test_what_keeps_an_alert_from_working_is_told_before_it_is_needed(maps, inbox, monkeypatch):
    assert "no estimate at the place of alert 1" in maps(0, np.nan)["error"]
    monkeypatch.delenv("GEOCAL_NOTIFY")
    assert "Set GEOCAL_NOTIFY" in maps(1, 10)["error"]
    assert not maps(2, 90)["ok"]
    monkeypatch.setenv("GEOCAL_NOTIFY", inbox.url("head"))
    assert maps(3, 10)["ok"] and not inbox.taken()


def test_a_live_job_warns_once_across_a_restore_and_publishes_nothing_of_it(
    services, inbox, tmp_path
):
    public, state = services.home / "maps", str(tmp_path / "state")
    settings = {"alerts": [SCHOOL | {"above": 1}], "products": "raster,points,map,catalog"}
    inbox.server.fail(faults.status(503))
    assert services.run_at(80, **settings).problem is None
    assert town.read_json(public / "status.json")["alerts"]["ok"] is False
    inbox.taken()
    services.run_at(90, **settings)
    [message] = inbox.taken()
    assert "Provisional" in message["message"]
    for path in filter(lambda path: path.is_file(), public.rglob("*")):
        assert b"School" not in path.read_bytes() and b"secret-" not in path.read_bytes()

    sync_site(public, str(tmp_path / "copy"), state=state)
    for folder in public, tmp_path / "maps.private":
        shutil.rmtree(folder)
    restore_site(public, str(tmp_path / "copy"), state=state)
    services.run_at(140, **settings)
    assert not inbox.taken() and town.read_json(public / "status.json")["alerts"]["ok"]


def test_backfills_and_old_hours_send_nothing(home, inbox):
    settings = {"alerts": [SCHOOL | {"above": 1}]}
    soon = {"clock": FakeClock(START + 4 * HOUR)}
    assert town.run(home, options=soon | {"start": START}, **settings).mapped
    town.run(home, options={"clock": FakeClock(START + 8 * HOUR)}, **settings)
    assert not inbox.taken()
    town.run(home, options=soon, **settings)
    assert inbox.kinds() == ["warning"]


def test_check_sends_a_test_only_when_asked(home, inbox, monkeypatch):
    def check(*flags, lon=121.5):
        files = 'sensors = "sensors.csv"\nstations = "stations.csv"\n'
        alert = f'[[alerts]]\nname = "School"\nlon = {lon}\nlat = 25.05\nabove = 55\n'
        (home / "region.toml").write_text(f"{files}boundary = {list(town.BOX)}\n{alert}")
        return CliRunner().invoke(app, ["check", str(home / "region.toml"), *flags])

    assert check().exit_code == 0 and not inbox.taken()
    assert check("--test-alerts").exit_code == 0 and inbox.kinds() == ["info"]
    inbox.server.fail(faults.status(500))
    failed = check("--test-alerts")
    assert failed.exit_code == 1 and "secret" not in f"{failed.output}{failed.exception}"
    astray = check(lon=120)
    assert "Alert 1 is outside the region" in f"{astray.output}{astray.exception}"
    monkeypatch.setenv("GEOCAL_NOTIFY", inbox.url("head").replace("json", "jsno"))
    mistyped = check()
    assert "address 1 is not an Apprise URL" in f"{mistyped.output}{mistyped.exception}"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"above": "Awful"}, "'Awful' is not a number or one of Good, Moderate"),
        ({"above": True}, "alerts.0.above: give a number above 0"),
        ({"above": -1}, "give a number above 0"),
        ({"lat": 121.5}, "alerts.0.lat"),
        ({"notify_env": "json://secret"}, "^(?!.*secret).*name of an environment variable"),
        ({"pollutant": "no2"}, "no2 is not among the pollutants"),
    ],
)
def test_bad_settings_are_explained(change, message):
    with pytest.raises(InputError, match=message):
        Region.checked({"alerts": [SCHOOL | change]})


def test_in_a_site_each_alert_watches_one_pollutant(tmp_path):
    alert = '[[alerts]]\nname = "{}"\nlon = 1\nlat = 1\nabove = 55\n'
    text = f'pollutant = ["pm25", "pm10"]\n{alert.format("A")}{alert.format("B")}pollutant = "pm10"'
    (tmp_path / "site.toml").write_text(text)
    listed = regions_from(tmp_path / "site.toml", {}).listed
    assert [[alert.name for alert in region.alerts] for region in listed.values()] == [["A"], ["B"]]


@given(st.lists(st.floats(0, 100), max_size=60))
def test_an_episode_is_on_whenever_the_level_is_passed_and_ends_within_six_hours(values):
    episode, start = Episode(), datetime(2025, 1, 1, tzinfo=UTC)
    for n, value in enumerate(values):
        episode.follow(Reading(start + timedelta(hours=n), value, 0, 100), 55)
        assert episode.is_on >= (value > 55)
        assert episode.is_on <= (max(values[max(n - 5, 0) : n + 1]) > 55)

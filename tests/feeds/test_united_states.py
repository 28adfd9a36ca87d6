"""PurpleAir and AirNow."""

import csv
import io
import zlib
from itertools import pairwise

import numpy as np
import pytest

from geocal.feeds import FeedError
from geocal.readings import hourly_means
from tests.feeds.replies import WORLD, history, purple_sensor, purpleair, utc
from tests.feeds.server import half_written, status

AIRNOW_PATH = "/2026/20260927/HourlyAQObs_2026092715.dat"
AIRNOW_NOW = "2026-09-27T17:30Z"


def test_purpleair_is_asked_only_for_what_is_used(server, connect):
    server.route("/sensors", purpleair(purple_sensor(humidity=40, temperature=68)))
    batch = connect("purpleair", box=(-123, 37, -122, 38)).latest()
    asked = server.requests[-1].query
    corners = [asked[name] for name in ("nwlng", "nwlat", "selng", "selat")]
    assert corners == ["-123", "38", "-122", "37"]
    assert (asked["max_age"], asked["location_type"]) == ("3600", "0")
    assert "name" not in asked["fields"].split(",")
    assert batch.made_at == utc("2025-06-01 12:20")
    row = batch.readings.iloc[0]
    assert row["time"] == row["observed_at"] == utc("2025-06-01 12:19")
    assert row[["id", "value", "value_a", "value_b"]].tolist() == ["1", 11, 10, 12]
    assert row[["rh", "temperature"]].tolist() == pytest.approx([40, 20])


@pytest.mark.parametrize(("feed", "value"), [("purpleair", 60), ("purpleair_cf1", 90)])
def test_each_purpleair_feed_reads_its_own_scaling(server, connect, feed, value):
    sensor = purple_sensor(a=60, b=60, **{"pm2.5_cf_1_a": 90, "pm2.5_cf_1_b": 90})

    def answer(request):
        asked = ["sensor_index", *request.query["fields"].split(",")]
        return purpleair({field: sensor.get(field) for field in asked})

    server.route("/sensors", answer)
    batch = connect(feed).latest()
    assert (batch.feed.name, batch.readings["value"][0]) == (feed, value)


def test_purpleair_channels_and_marks(server, connect):
    sensors = [
        purple_sensor(1, 200, 8, channel_flags=0),
        purple_sensor(2, 200, 8, channel_flags=1),
        purple_sensor(3, 8, 200, channel_flags=2),
        purple_sensor(4, 8, 8, channel_flags=3),
        purple_sensor(5, 7, None, location_type=1),
        purple_sensor(6, None, None, private=1, longitude=None),
    ]
    server.route("/sensors", purpleair(*sensors))
    readings = connect("purpleair").latest().readings
    np.testing.assert_equal(readings["value"].to_numpy(), [104, 8, 8, 8, 7, np.nan])
    np.testing.assert_equal(readings["value_a"].to_numpy(), [200, np.nan, 8, 8, 7, np.nan])
    assert readings["flag"].tolist() == ["ok", "ok", "ok", "invalid", "ok", "missing"]
    assert readings["id"][readings["indoor"]].tolist() == ["5"]
    assert readings["id"][readings["hidden"]].tolist() == ["6"]


def test_purpleair_is_asked_twice_across_the_antimeridian(server, connect):
    def answer(request):
        west = float(request.query["nwlng"])
        return purpleair(purple_sensor(int(west > 0), longitude=west + 0.5))

    server.route("/sensors", answer)
    readings = connect("purpleair", box=(178, 30, -178, 40)).latest().readings
    assert readings["lon"].tolist() == [178.5, -179.5]


def test_a_refused_purpleair_key_is_explained_and_not_retried(server, connect, samples):
    reply = (samples / "purpleair" / "error_invalid_key.json").read_bytes()
    server.route("/sensors", status(403, body=reply))
    with pytest.raises(FeedError, match=r"ApiKeyInvalidError.*PURPLEAIR_API_KEY"):
        connect("purpleair").latest()
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("minute", "zone", "mean"), [("00", "UTC", 0.5), ("30", "Asia/Kolkata", 0.75)]
)
def test_purpleair_history_is_paced_and_makes_whole_hours(server, connect, minute, zone, mean):
    sensors = [purple_sensor(1), purple_sensor(2), purple_sensor(3, date_created=2_000_000_000)]
    server.route("/sensors", purpleair(*sensors))
    feed, asked_at = connect("purpleair"), []

    def answer(request):
        asked_at.append(feed.clock.now())
        first, last = (int(request.query[f"{end}_timestamp"]) for end in ("start", "end"))
        stamps = range(first, last, 60 * int(request.query["average"]))
        rows = ({"time_stamp": t, "pm2.5_atm_a": t // 1800 % 2, "pm2.5_atm_b": 1} for t in stamps)
        return purpleair(*reversed(list(rows)))

    server.route(r"/sensors/\d+/history", answer)
    hours = hourly_means(
        history(feed, f"2025-05-01 00:{minute}", f"2025-05-21 00:{minute}"), timezone=zone
    )
    assert hours.groupby("id").size().to_dict() == {"1": 480, "2": 480}
    assert hours[["value", "coverage", "lon"]].drop_duplicates().to_numpy().tolist() == [
        [mean, 1, -122.4]
    ]
    assert [(b - a).total_seconds() for a, b in pairwise(asked_at)] == [1, 1, 1]


@pytest.fixture
def airnow_file(samples):
    return samples / "airnow" / "HourlyAQObs_2026092715.dat"


def test_airnow_is_in_utc_and_labels_hour_starts(server, connect, airnow_file):
    server.route(AIRNOW_PATH, airnow_file)
    readings = connect("airnow", AIRNOW_NOW).latest().readings
    assert readings["id"].tolist() == ["010030010", "010270001", "000020401"]
    assert set(readings["time"]) == {utc("2026-09-27 15:00")}
    np.testing.assert_equal(readings["value"].to_numpy(), [10.6, 5.3, np.nan])
    assert [request.path[-6:-4] for request in server.requests] == ["13", "14", "15", "16"]
    ozone = connect("airnow", AIRNOW_NOW, (-90, 30, -85, 35), "o3").latest().readings
    assert ozone["value"].tolist() == pytest.approx([43 * 1.9953], rel=1e-3)


def test_airnow_columns_may_move_and_names_may_be_latin_1(server, connect, airnow_file):
    text = io.StringIO()
    rows = csv.reader(airnow_file.read_text().replace("FAIRHOPE", "Montréal, Est").splitlines())
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(row[::-1] for row in rows)
    server.route(AIRNOW_PATH, text.getvalue().encode("latin-1"))
    assert connect("airnow", AIRNOW_NOW).latest().readings["value"][0] == 10.6


def test_an_airnow_file_is_downloaded_again_only_if_it_changed(
    server, connect, airnow_file, tmp_path
):
    body, sent = airnow_file.read_bytes(), []

    def tagged(request):
        tag = f'"{zlib.crc32(body)}"'
        if request.headers.get("if-none-match") == tag:
            return status(304)
        sent.append(tag)
        return status(200, {"ETag": tag}, body)

    def values(box=(-90, 30, -85, 35), pollutant="pm25"):
        feed = connect("airnow", AIRNOW_NOW, box, pollutant, cache=tmp_path)
        return feed.latest().readings["value"].tolist()

    server.route(AIRNOW_PATH, tagged)
    assert values() == values() == [10.6, 5.3]
    assert len(values(pollutant="o3")) == len(sent) == 1
    body = body.replace(b"10.6", b"12.6")
    assert (values(), len(sent)) == ([12.6, 5.3], 2)
    assert len(values(box=WORLD)) == 3
    with pytest.raises(FeedError, match="no pm25 readings"):
        values(box=(0, 0, 1, 1))


def test_half_an_airnow_file_is_fetched_again(server, connect, airnow_file):
    server.route(AIRNOW_PATH, airnow_file)
    server.fail(half_written, path=AIRNOW_PATH)
    assert len(connect("airnow", AIRNOW_NOW).latest().readings) == 3


def test_one_bad_airnow_file_does_not_hold_up_the_next(server, connect, airnow_file, caplog):
    server.route(".*14.dat", status(500))
    server.route(AIRNOW_PATH, airnow_file)
    assert len(connect("airnow", AIRNOW_NOW).latest().readings) == 3
    assert "HTTP 500" in caplog.text


def test_airnow_with_no_recent_file_says_so(connect):
    with pytest.raises(FeedError, match=r"no pm25 readings .* last 4 hours"):
        connect("airnow").latest()


def test_an_unknown_unit_is_not_guessed(server, connect, airnow_file):
    server.route(AIRNOW_PATH, airnow_file.read_bytes().replace(b"UG/M3", b"AQI"))
    with pytest.raises(FeedError, match="unknown unit, 'AQI'"):
        connect("airnow", AIRNOW_NOW).latest()

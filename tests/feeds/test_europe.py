"""Sensor.Community and Luchtmeetnet."""

import gzip

import numpy as np
import pandas as pd
import pytest

from geocal.feeds import FeedError
from tests.feeds.replies import history, utc
from tests.feeds.server import status

FILTER_PATH = "/airrohr/v1/filter/.*"
DUTCH_NOW = "2026-11-19T20:20Z"


def record(sensor, kind, location=1, time="2025-06-01 12:18:00", indoor=0, **values):
    return {
        "timestamp": time,
        "location": {"id": location, "longitude": "4.9", "latitude": "52.4", "indoor": indoor},
        "sensor": {"id": sensor, "sensor_type": {"name": kind}},
        "sensordatavalues": [{"value_type": name, "value": v} for name, v in values.items()],
    }


def test_sensor_community_joins_humidity_from_the_same_location(server, connect, samples):
    server.route(FILTER_PATH, samples / "sensor_community" / "data_v1_2019-04-25.json")
    batch = connect("sensor_community", box=(5, 47, 15, 55)).latest()
    assert server.requests[0].path.endswith("box=47.0000,5.0000,55.0000,15.0000")
    assert batch.readings[["id", "value", "rh", "temperature"]].to_numpy().tolist() == [
        ["2129", 16.23, 76.7, 18.8],
        ["2129", 16.8, 76.9, 18.7],
    ]
    assert batch.readings["time"][0] == utc("2019-04-25 01:51:12")
    assert batch.made_at == utc("2019-04-25 01:53:40")
    assert connect("sensor_community", pollutant="pm10").latest().readings["value"][0] == 19.13


def test_sensor_community_types_and_marks(server, connect):
    records = [
        record(1, "SDS011", P2="5"),
        record(2, "BMP280", temperature="20"),
        record(3, "DHT22", time="2025-06-01 12:16:00", humidity="60"),
        record(4, "SPS30", location=2, indoor=1, P2="6"),
        record(5, "PPD42NS", location=3, P2="800"),
        {**record(6, "SDS011", P2="7"), "location": None},
        {**record(7, "DHT22", humidity="50"), "location": None},
    ]
    server.route(FILTER_PATH, records)
    readings = connect("sensor_community").latest().readings
    assert readings["sensor_type"].tolist() == ["SDS011", "SPS30", "PPD42NS", "SDS011"]
    assert readings["indoor"].tolist() == [False, True, False, False]
    assert readings["flag"].tolist() == ["ok", "ok", "invalid", "ok"]
    np.testing.assert_equal(readings["rh"].to_numpy(), [60, np.nan, np.nan, np.nan])


@pytest.mark.parametrize("reply", [[], [record(3, "DHT22", humidity="60")]])
def test_a_region_without_sensors_gives_no_rows(server, connect, reply):
    server.route(FILTER_PATH, reply)
    assert connect("sensor_community").latest().readings.empty


def test_sensor_community_history_comes_from_the_daily_files(server, connect):
    now = [record(1, "SDS011", P2="5"), record(2, "DHT22", humidity="60")]
    server.route(FILTER_PATH, [*now, record(3, "SDS011", location=2, indoor=1, P2="5")])

    def day_file(sensor, kind, time, names, values):
        header = f"sensor_id;sensor_type;location;lat;lon;timestamp;{names}"
        return f"{header}\n{sensor};{kind};9;52.1;4.1;{time};{values}\n".encode()

    packed = gzip.compress(day_file(1, "SDS011", "2024-12-31T23:50:00", "P1;P2", "9;4"))
    server.route("/2024/2024-12-31/2024-12-31_sds011_sensor_1.csv.gz", packed)
    today = "/2025-01-01/2025-01-01_"
    server.route(f"{today}sds.*_1.csv", day_file(1, "SDS011", "2025-01-01T00:10:00", "P2", "6"))
    server.route(f"{today}dht.*", day_file(2, "DHT22", "2025-01-01T00:10:01", "humidity", "70"))

    readings = history(connect("sensor_community", "2025-01-02T12:00Z"), "2024-12-31", "2025-01-03")
    np.testing.assert_equal(
        readings[["value", "rh", "lat"]].to_numpy(), [[4, np.nan, 52.1], [6, 70, 52.1]]
    )
    assert not any("sensor_3" in r.path or "01-02" in r.path for r in server.requests)


def test_sensor_community_history_is_gentle_and_says_how_long_it_takes(server, connect, caplog):
    server.route(FILTER_PATH, [record(n, "SDS011", location=n, P2="5") for n in range(160)])
    server.route("/2025.*", status(403))
    server.fail(*[status(404)] * 9, path="/2025.*")
    feed = connect("sensor_community")
    with pytest.raises(FeedError, match="403"):
        history(feed, "2025-05-20", "2025-05-21")
    assert feed.clock.sleeps == [2] * 10
    assert "160 files, and takes at least 5 minutes" in caplog.text


@pytest.fixture
def dutch_station(server, samples):
    server.route("/stations/.*", samples / "luchtmeetnet" / "station.json")


def test_luchtmeetnet_labels_hour_ends(server, connect, samples, dutch_station):
    server.route("/measurements", samples / "luchtmeetnet" / "measurements_NL49014_2026-11-19.json")
    readings = connect("luchtmeetnet", DUTCH_NOW).latest().readings
    assert dict(zip(readings["time"].dt.hour, readings["value"], strict=True)) == {
        19: 5.8,
        18: 5.2,
        17: 3.8,
    }
    described = readings.loc[0, ["lon", "lat", "name", "site_type"]].tolist()
    assert described == [5.82224, 50.98445, "Geleen-Asterstraat", "Industrial"]
    # Its gases are in µg/m³ already.
    assert connect("luchtmeetnet", DUTCH_NOW, pollutant="no2").latest().readings["value"][0] == 10.9


def measurements(stations, page_rows=50):
    """Answers with every hour asked for. A row's value is the hour at which it ends."""

    def answer(request):
        first, last = (pd.Timestamp(request.query[end]) for end in ("start", "end"))
        rows = [
            {
                "station_number": f"NL{station}",
                "formula": request.query["formula"],
                "value": end.hour,
                "timestamp_measured": end.isoformat(),
            }
            for end in pd.date_range(first.ceil("h"), last, freq="h")
            for station in range(stations)
        ]
        page, pages = int(request.query["page"]), -(-len(rows) // page_rows)
        paging = {"current_page": page, "last_page": pages, "next_page": min(page + 1, pages)}
        return {"pagination": paging, "data": rows[(page - 1) * page_rows :][:page_rows]}

    return answer


def test_luchtmeetnet_history_keeps_every_hour_when_clocks_change(server, connect, dutch_station):
    server.route("/measurements", measurements(stations=3))
    readings = history(connect("luchtmeetnet", DUTCH_NOW), "2026-10-24", "2026-10-26")
    assert len(readings) == len(readings.drop_duplicates(["id", "time"])) == 3 * 48
    assert (readings["value"] == (readings["time"].dt.hour + 1) % 24).all()


def test_luchtmeetnet_keeps_to_its_limit_and_remembers_stations(server, connect, tmp_path):
    feed, asked_at = connect("luchtmeetnet", DUTCH_NOW, cache=tmp_path), []
    station = {"data": {"geometry": {"coordinates": [5, 52]}}}
    server.route("/measurements", measurements(stations=105, page_rows=1000))
    server.route("/stations/.*", lambda _: asked_at.append(feed.clock.now()) or station)
    assert feed.latest().readings["id"].nunique() == 105
    assert sum(time < pd.Timestamp("2026-11-19T20:25Z") for time in asked_at) == 99

    later = connect("luchtmeetnet", "2026-11-20T20:20Z", cache=tmp_path).latest()
    assert set(later.readings["lon"]) == {5}
    assert len(asked_at) == 105


def test_a_station_that_is_not_listed_has_no_position_until_it_is(server, connect, tmp_path):
    server.route("/measurements", measurements(stations=1))
    feed = connect("luchtmeetnet", DUTCH_NOW, cache=tmp_path)
    assert feed.latest().readings["lon"].isna().all()
    server.route("/stations/NL0", {"data": {"geometry": {"coordinates": [5, 52]}}})
    assert set(feed.latest().readings["lon"]) == {5}

import copy
import json

import pytest

from geocal.feeds import FeedError
from tests.feeds.replies import KEY, history, utc
from tests.feeds.server import status
from tests.feeds.synthetic import openaq_hour, openaq_location

NOW = "2023-10-16T14:30Z"


@pytest.fixture
def location(samples):
    return json.loads((samples / "openaq" / "location_2178.json").read_bytes())["results"][0]


@pytest.fixture
def hours(samples):
    return json.loads((samples / "openaq" / "hours_pm25_2023-10-16.json").read_bytes())


def sensor(number, parameter="pm25"):
    return {"id": number, "parameter": {"name": parameter}}


def test_hours_are_read_with_their_credits(server, connect, location, hours):
    server.route("/locations", {"results": [location]})
    server.route("/sensors/3920/hours", hours)
    batch = connect("openaq_stations", NOW, (-107, 35, -106, 36)).latest()
    assert batch.readings[["id", "name", "lon", "value", "coverage"]].to_numpy().tolist() == [
        ["2178", "Del Norte", -106.584702, 6, 1],
        ["2178", "Del Norte", -106.584702, 7.5, 1],
    ]
    assert batch.readings["time"].tolist() == [utc("2023-10-16 12:00"), utc("2023-10-16 13:00")]
    assert batch.credits == ("AirNow", "Unknown Governmental Organization")
    listing, values = server.requests
    assert listing.query["bbox"] == "-107.0000,35.0000,-106.0000,36.0000"
    assert listing.headers["x-api-key"] == KEY
    # A time with no zone would be read on the station's own clock.
    assert values.query["datetime_from"].endswith("Z")


def test_ppm_is_converted(server, connect, location, samples):
    server.route("/locations", {"results": [location]})
    server.route("/sensors/3917/hours", samples / "openaq" / "measurements_found_string.json")
    readings = history(connect("openaq_stations", pollutant="o3"), "2016-03-06", "2016-03-07")
    assert readings["value"].tolist() == pytest.approx([43 * 1.9953], rel=1e-3)


def test_locations_are_paged_filtered_and_cached(server, connect, location, hours, tmp_path):
    unwanted = [
        {**location, "isMobile": True},
        {**location, "isMonitor": False},
        {**location, "sensors": [sensor(1, "co")]},
        {**location, "datetimeLast": {"utc": "2020-01-01T00:00:00Z"}},
        {**location, "datetimeLast": None, "coordinates": None},
    ]
    pages = {"1": unwanted * 200, "2": [location]}
    server.route(
        "/locations", lambda r: {"meta": {"found": ">1000"}, "results": pages[r.query["page"]]}
    )
    server.route("/sensors/.*", hours)
    for _ in range(2):
        assert len(connect("openaq_stations", NOW, cache=tmp_path).latest().readings) == 2
    assert [r.path for r in server.requests] == ["/locations"] * 2 + ["/sensors/3920/hours"] * 2


def test_low_cost_sensors_get_humidity_and_keep_no_names(
    server, connect, location, hours, tmp_path
):
    location |= {"isMonitor": False, "name": "Ada's house", "provider": {"name": "AirGradient"}}
    location["licenses"][0]["attribution"]["name"] = "Ada"
    location["sensors"] = [sensor(1), sensor(2, "relativehumidity")]
    server.route("/locations", {"results": [location]})
    server.route("/sensors/1/hours", hours)
    server.route("/sensors/2/hours", {"results": [{**hours["results"][1], "value": 55}]})
    batch = connect("openaq_sensors", NOW, cache=tmp_path).latest()
    assert batch.readings["rh"].fillna(0).tolist() == [0, 55]
    assert set(batch.readings["sensor_type"]) == set(batch.credits) == {"AirGradient"}
    assert "Ada" not in batch.readings.to_csv() + "".join(f.read_text() for f in tmp_path.iterdir())


@pytest.mark.parametrize("bad", [{"value": None}, {"value": -999}])
def test_a_second_instrument_fills_in_for_a_bad_value(server, connect, location, hours, bad):
    newer = copy.deepcopy(hours)
    newer["results"][0] |= bad
    newer["results"][1] |= {"value": 9}
    server.route("/locations", {"results": [{**location, "sensors": [sensor(1), sensor(2)]}]})
    server.route("/sensors/1/hours", hours)
    server.route("/sensors/2/hours", newer)
    readings = history(connect("openaq_stations", NOW), "2023-10-16", "2023-10-17")
    assert readings["value"].tolist() == [6, 9]


def test_sources_that_share_a_key_share_its_limit(server, connect, location, tmp_path):
    both = [{**location, "id": n, "isMonitor": n < 40, "sensors": [sensor(n)]} for n in range(80)]
    server.route("/locations", {"results": both})
    server.route("/sensors/.*", {"results": []})
    waits = []
    for name in ("openaq_stations", "openaq_sensors"):
        feed = connect(name, NOW, cache=tmp_path)
        assert list(feed.history(utc("2023-10-16"), utc("2023-10-17"))) == []
        waits.append(sum(feed.clock.sleeps))
    assert waits == [0, 60]


def test_a_rate_limit_ends_the_round_of_sensors(server, connect, location):
    """Repeated 429s can get a key banned."""
    server.route("/locations", {"results": [{**location, "id": n} for n in range(9)]})
    server.route("/sensors/.*", status(429))
    with pytest.raises(FeedError, match="429"):
        connect("openaq_stations", NOW).latest()
    assert len(server.requests) == 1 + 3


@pytest.mark.parametrize(
    ("provider", "settings", "value"),
    [("CPCB", {}, 40), ("CPCB", {"cpcb_in_micrograms": False}, 76.5), ("AirNow", {}, 76.5)],
)
def test_indias_gases_are_in_micrograms_whatever_the_label(
    server, connect, provider, settings, value
):
    place = openaq_location(provider={"name": provider}, sensors=[sensor(1, "no2")])
    server.route("/locations", {"results": [place]})
    server.route("/sensors/1/hours", {"results": [openaq_hour(value=40, unit="ppb")]})
    readings = connect("openaq_stations", pollutant="no2", **settings).latest().readings
    assert readings["value"].tolist() == pytest.approx([value], abs=0.01)


def flag(level, first=9, last=10, sensors=(1,)):
    ends = ({"utc": f"2025-06-01T{hour:02}:00:00Z"} if hour else None for hour in (first, last))
    period = dict(zip(("datetimeFrom", "datetimeTo"), ends, strict=True))
    return {"results": [{"flagType": {"level": level}, "sensorIds": sensors, **period}]}


@pytest.mark.parametrize(
    ("flags", "invalid"),
    [
        (flag("INFO"), []),
        (flag("WARNING"), []),
        (flag("ERROR"), [9]),
        (flag("ERROR", sensors=[2]), []),
        (flag("ERROR", last=None, sensors=[]), [9, 10]),
        (None, []),
    ],
)
def test_only_an_error_within_the_hour_discards_a_flagged_value(server, connect, flags, invalid):
    rows = [openaq_hour(f"2025-06-01T{hour:02}:00:00Z", flagged=True) for hour in (8, 9, 10)]
    server.route("/locations", {"results": [openaq_location()]})
    server.route("/sensors/1/hours", {"results": rows})
    server.route("/locations/7/flags", flags)
    readings = connect("openaq_stations").latest().readings
    assert len(readings) == 3
    assert readings["time"][readings["flag"] != "ok"].dt.hour.tolist() == invalid


def test_a_station_that_runs_four_hours_late_is_still_heard(server, connect):
    server.route("/locations", {"results": [openaq_location()]})
    server.route("/sensors/1/hours", {"results": [openaq_hour("2025-06-01T06:30:00Z")]})
    assert len(connect("openaq_stations").latest().readings) == 1

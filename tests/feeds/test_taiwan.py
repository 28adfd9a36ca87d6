"""LASS and MOENV."""

import json

import pandas as pd
import pytest

from geocal.feeds import FeedError
from geocal.readings import OPTIONAL_COLUMNS, REQUIRED_COLUMNS
from tests.feeds.replies import AIRBOX_PATH, airbox, device, history, moenv_row, utc
from tests.feeds.server import status


def test_airbox_gives_raw_values_at_their_own_times(server, connect, samples):
    sample = samples / "lass" / "last-all-airbox_2023-02-11.json"
    server.route(AIRBOX_PATH, sample)
    batch = connect("airbox").latest()
    first = batch.readings.iloc[0]
    assert (len(batch.readings), batch.made_at) == (405, utc("2023-02-11 14:56:05"))
    assert first["time"] == first["observed_at"] == utc("2023-02-11 14:50:53")
    assert first[["lon", "lat", "value"]].tolist() == [121.582224, 25.062555, 70]
    assert first[["rh", "temperature"]].tolist() == [100, 17]
    assert connect("airbox", pollutant="pm10").latest().readings["value"][0] == 78


def test_airbox_marks_hidden_devices_and_reads_no_names(server, connect, samples):
    server.route(AIRBOX_PATH, samples / "lass" / "last-all-airbox_2020-04-23.json")
    readings = connect("airbox").latest().readings
    assert readings["hidden"].sum() == 1
    assert set(readings) <= {*REQUIRED_COLUMNS, *OPTIONAL_COLUMNS}
    assert "site-0" not in readings.to_csv()
    assert "address-0" not in readings.to_csv()


def test_one_odd_device_does_not_spoil_the_others(server, connect, caplog):
    devices = [
        device("good"),
        device("blank", s_d0="N/A"),
        device("words", s_d0="error"),
        device("nested", s_d0={"value": [1]}),
        device("infinite", s_d0=1e999),
        device("ahead", timestamp="2038-01-01T00:00:00Z"),
        device("timeless", timestamp="0000-00-00"),
        device(None),
        None,
    ]
    server.route(AIRBOX_PATH, airbox(*devices))
    batch = connect("airbox").latest()
    flags = dict(zip(batch.readings["id"], batch.readings["flag"], strict=True))
    invalid = dict.fromkeys(["words", "nested", "infinite", "ahead"], "invalid")
    assert flags == {"good": "ok", "blank": "missing", **invalid}
    assert batch.readings["time"].max() == batch.made_at
    assert "3 of 9 records" in caplog.text


def test_a_renamed_value_is_an_error(server, connect):
    renamed = device()
    renamed["pm25"] = renamed.pop("s_d0")
    server.route(AIRBOX_PATH, airbox(renamed))
    with pytest.raises(FeedError, match="lacks 's_d0'"):
        connect("airbox").latest()


def test_airbox_history_goes_on_past_a_device_that_fails(server, connect):
    devices = [device("broken"), device("../a?b", hidden="Y"), device("far", gps_lon=10)]
    server.route(AIRBOX_PATH, airbox(*devices))
    stamps = ["2025-05-31T23:55:00Z", "2025-06-01T00:05:00Z", "2025-06-01T01:00:00Z"]
    week = {"feeds": [{"AirBox": [{stamp: {"s_d0": n}} for n, stamp in enumerate(stamps)]}]}
    server.route("/API.*", lambda request: status(500) if "broken" in request.path else week)

    feed = connect("airbox", box=(120, 21, 123, 26))
    parts = feed.history(utc("2025-06-01 00:00"), utc("2025-06-01 01:00"))
    batch = next(parts)
    assert batch.readings[["value", "lon", "hidden"]].to_numpy().tolist() == [[1, 121.5, True]]
    assert batch.made_at is None
    with pytest.raises(FeedError, match="broken"):
        next(parts)
    assert server.requests[-1].target.startswith("/API-1.0.0/device/..%2Fa%3Fb/history/")
    assert not any("far" in request.path for request in server.requests)


def test_airbox_history_gives_up_on_a_service_that_always_fails(server, connect):
    server.route(AIRBOX_PATH, airbox(*map(device, "abcdefghij")))
    server.route("/API.*", status(500))
    with pytest.raises(FeedError):
        history(connect("airbox", attempts=1), "2025-06-01", "2025-06-02")
    assert len(server.requests) == 1 + 5


def test_the_lass_copy_of_the_stations_labels_hour_ends(server, connect, raw):
    server.route("/data/last-all-epa.json", raw / "last-all-epa_20200524.json")
    batch = connect("lass_epa").latest()
    readings = batch.readings.set_index("id")
    assert batch.made_at is None
    assert set(readings["time"]) == {utc("2020-05-24 00:00")}
    described = readings.loc["EPA-Hengchun", ["name", "site_type", "value"]].tolist()
    assert described == ["恆春", "一般測站", 2]
    # This station has a moving average but no hourly value.
    assert readings.loc["EPA-Lunbei", "flag"] == "missing"
    # 40 ppb of ozone at 20 °C.
    ozone = connect("lass_epa", pollutant="o3").latest().readings
    assert ozone["value"][0] == pytest.approx(79.8, abs=0.05)


@pytest.mark.parametrize("shape", ["object", "list", "capitals"])
def test_moenv_reads_both_shapes(server, connect, samples, shape):
    reply = json.loads((samples / "moenv" / "aqx_p_432_2023-02-07_envelope.json").read_bytes())
    capitals = [{name.upper(): cell for name, cell in row.items()} for row in reply["records"]]
    server.route("/aqx_p_432", {"object": reply, "list": reply["records"]}.get(shape, capitals))
    readings = connect("moenv").latest().readings
    assert len(readings) == 85
    # Stamped 18:00 in Taipei, so it covers 17:00 to 18:00 there.
    assert set(readings["time"]) == {utc("2023-02-07 09:00")}
    assert readings.loc[0, ["id", "name", "value"]].tolist() == ["1", "基隆", 10]
    assert connect("moenv", pollutant="pm10").latest().readings["value"][0] == 18
    no2 = connect("moenv", pollutant="no2").latest().readings["value"][0]
    assert no2 == pytest.approx(5.3 * 1.9125, rel=1e-3)


def test_moenv_markers_are_flagged_before_units_are_converted(server, connect):
    cells = {"": "missing", "-": "missing", "nan": "missing", "ND": "missing", "x": "invalid"}
    cells |= {"455#": "invalid", "999": "sentinel", "-0.4": "ok"}
    server.route("/aqx_p_432", [moenv_row(n, no2=cell) for n, cell in enumerate(cells)])
    readings = connect("moenv", pollutant="no2").latest().readings
    assert readings["flag"].tolist() == list(cells.values())


def moenv_archive(sites, hours):
    """Answers as aqx_p_488 does. A row's value is the hour, in Taipei, at which it ends."""
    stamps = pd.date_range("2025-05-30 00:00", periods=hours, freq="h")
    rows = [
        moenv_row(site, f"{stamp:%Y-%m-%d %H:%M}", **{"pm2.5": str(stamp.hour)})
        for stamp in stamps
        for site in range(sites)
    ]

    def answer(request):
        after, before = (part.split(",")[2] for part in request.query["filters"].split("|"))
        found = [row for row in rows if after <= row["datacreationdate"] <= before]
        return found[int(request.query["offset"]) :][: int(request.query["limit"])]

    return answer


def test_moenv_history_pages_and_loses_no_hour(server, connect):
    server.route("/aqx_p_488", moenv_archive(sites=250, hours=30))
    readings = history(connect("moenv"), "2025-05-29 20:00", "2025-05-30 14:00")
    assert len(readings) == 250 * 18
    assert not readings.duplicated(["id", "time"]).any()
    assert (readings["value"] == (readings["time"].dt.hour + 9) % 24).all()
    assert {request.query["offset"] for request in server.requests} == {"0", "1000", "2000"}


def test_a_service_that_ignores_paging_is_not_asked_for_ever(server, connect):
    server.route("/aqx_p_432", [moenv_row(site) for site in range(1000)])
    with pytest.raises(FeedError, match="repeats the page"):
        connect("moenv").latest()
    assert len(server.requests) == 2


def test_old_moenv_rows_take_todays_id_and_position(server, connect):
    server.route("/aqx_p_432", [moenv_row(312, sitename="臺南（南化）")])
    unplaced = {"siteid": "nan", "longitude": "nan", "latitude": "nan"}
    old = [moenv_row(0, "2016-11-25 13:00", sitename=n, **unplaced) for n in ("台南(南化)", "關")]
    server.route("/aqx_p_488", old)
    readings = history(connect("moenv"), "2016-11-25", "2016-11-26")
    assert readings["id"].tolist() == ["312", "關"]
    assert readings["lon"].tolist() == pytest.approx([121.5, float("nan")], nan_ok=True)

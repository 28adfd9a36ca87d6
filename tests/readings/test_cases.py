"""Invented files in the layouts of real agencies and makers, each with its right result."""

from pathlib import Path

import pytest

import geocal
from tests.readings.forms import hours, read
from tests.refusals import refusal

ATM = {"value_a": "pm2.5_atm_a", "value_b": "pm2.5_atm_b"}
CARD = "0:0:0:0:0:1"
CHINA = ["9001A 10 00 60", "9002A 10 00 75", "9001A 10 01 64", "9002A 10 01 82"]
CASES = [
    (
        "day-rows-with-flags/month.csv",
        {
            "timezone": "Etc/GMT-1",
            "parameter": "9",
            "columns": {"id": "ESTACION", "parameter": "MAGNITUD"},
        },
        ["901 12 23 11", "901 13 00 12"],
    ),
    ("fahrenheit-as-celsius/history.csv", {"columns": ATM}, ["900001 13 08 11", "900001 13 09 15"]),
    ("header-cut-in-message/site.csv", {}, ["site 13 08 7.5"]),
    (
        "header-cut-in-message/site.csv",
        {"columns": {"value": "PM2.5 particulate matter (Hourly measure"}},
        ["site 13 08 7.5"],
    ),
    (
        "named-channels-overridden/20250313.csv",
        {"columns": {"id": "mac_address", "value_a": "pm2_5_atm", "value_b": "pm2_5_atm_b"}},
        [f"{CARD} 13 08 62", f"{CARD} 13 09 82"],
    ),
    ("one-device-own-coordinates/walker.csv", {}, ["walker 13 08 7.5"]),
    ("pollutant-as-text/s.csv", {"pollutant": "no2"}, ["A 13 08 21"]),
    (
        "positions-columns-dead-end/wide.csv",
        {"columns": {"id": "监测点编码", "lon": "经度", "lat": "纬度"}},
        ["9001A 13 08 60", "9002A 13 08 75"],
    ),
    ("row-counter-called-id/porch.csv", {}, ["porch 13 08 8"]),
    (
        "several-header-rows/year.xlsx",
        {"timezone": "Etc/GMT-1", "stamp": "end"},
        [
            "XxTownPark 31 23 41.5",
            "XxTownRoad 31 23 60.25",
            "XxTownPark 01 00 38",
            "XxTownRoad 01 00 55",
        ],
    ),
    (
        "title-says-hour-ending/site.csv",
        {"pollutant": "no2", "timezone": "UTC"},
        ["site 13 22 21.5", "site 13 23 17.5"],
    ),
    (
        "title-says-hour-ending/site.csv",
        {"pollutant": "no2", "positions": None},
        ["Mill Lane 13 22 21.5", "Mill Lane 13 23 17.5"],
    ),
    (
        "validity-column-ignored/post.csv",
        {"timezone": "UTC", "columns": {"value": "Raw Conc."}, "parameter": "PM2.5 - Principal"},
        ["Town 13 08 31"],
    ),
    (
        "validity-column-ignored/eea.csv",
        {"timezone": "Etc/GMT-1", "columns": {"id": "Samplingpoint"}, "parameter": "6001"},
        ["XX/SPO-1 13 08 12"],
    ),
    ("wide-with-parameter-rows/day.csv", {"timezone": "Asia/Shanghai", "stamp": "end"}, CHINA),
    (
        "wide-with-parameter-rows/day.csv",
        {"timezone": "Asia/Shanghai", "stamp": "end", "parameter": "PM2.5"},
        CHINA,
    ),
]


def case(name, **options):
    """A file, and its options with the positions that lie beside it."""
    path = Path(__file__).parent / "cases" / name
    places = path.with_name("pos.csv")
    return {"source": path, "positions": places if places.exists() else None} | options


@pytest.mark.parametrize(("name", "options", "expected"), CASES, ids=[each[0] for each in CASES])
def test_hourly_means(name, options, expected):
    assert hours(**case(name, **options)) == expected


def test_fahrenheit():
    found = read(**case("fahrenheit-as-celsius/history.csv", columns=ATM))
    assert found["temperature"].tolist() == [15, 25]


def test_indoor_units():
    assert read(**case("indoor-column-ignored/s.csv"))["indoor"].tolist() == [False, True]


def test_daily_means():
    with refusal("each cover 24 hours, where maps need hours"):
        read(**case("long-period-as-one-hour/daily.csv"))


def test_weather_and_channels_come_with_the_value():
    folder, shown = "weather-and-channel-dropped", ["value_a", "value_b", "rh", "temperature"]
    card = read(
        **case(f"{folder}/20250313.csv", columns={"id": "mac_address", "value": "pm2_5_atm"})
    )
    assert card[shown].to_numpy().tolist() == [[20, 20, 90, 20], [0, 64, 90, 20]]
    log = read(**case(f"{folder}/MOD-1.csv", columns={"time": "timestamp"}))
    assert log.loc[0, ["id", "value", "rh", "temperature"]].tolist() == ["MOD-1", 9, 88, 12]
    history = read(**case(f"{folder}/history.csv", positions=None))
    assert history.loc[0, [*shown, "indoor"]].tolist() == [0, 40, 40, 15, True]


def test_a_type_in_two_letter_cases_is_one_type():
    sensors, stations = (case(f"sensor-type-case/{name}.csv")["source"] for name in "sr")
    assert list(geocal.run_hour(sensors, stations).summary["calibrations"]) == ["Plantower"]


def test_a_pollutant_by_name():
    path = case("pollutant-as-text/s.csv")["source"]
    assert geocal.read_readings(path, pollutant="NO₂")["value"].item() == 21
    with refusal("'so2'. Give one of pm25, pm10"):
        geocal.read_readings(path, pollutant="so2")

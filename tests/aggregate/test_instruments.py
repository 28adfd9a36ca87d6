from dataclasses import replace

import pandas as pd
import pytest

from geocal.aggregate import HourlyMaps, instrument_table, write_aggregates
from geocal.provenance import Provenance, Terms
from geocal.spreadsheet import read_csv
from geocal.times import HOUR
from tests.publish.made import START, made_hour, publish
from tests.refusals import refusal

PRODUCTS = "raster", "points"
NO_SCORES = {"held_out": {"interval_coverage": None}, "in_sample": {}}


def hour_with(offset, *sensors, sources=()):
    """Each sensor is a dict of what sets it apart."""
    hour = made_hour(START + offset * HOUR)
    usual = hour.sensors.iloc[0].to_dict() | {"source": "open", "hidden": False, "indoor": False}
    rows = pd.DataFrame([usual | sensor for sensor in sensors])
    counts = hour.summary["counts"] | {"sensors": {"ok": len(rows)}, "pairs": 9}
    summary = hour.summary | {"counts": counts, "scores": NO_SCORES}
    return replace(hour, sensors=rows, summary=summary, sources=(Provenance("open"), *sources))


def test_uptime_problem_and_last_heard(tmp_path, monkeypatch):
    monkeypatch.setattr("geocal.period.instruments.HOURS_AT_ONCE", 3)
    hours = [
        hour_with(
            offset,
            {"id": "=good 臺"},
            {"id": "007", "flag": "stuck" if offset else "ok"},
            {"id": "gappy", "flag": "missing" if offset == 30 else "ok"},
            *([{"id": "gone"}] if offset < 2 else []),
        )
        for offset in (0, 1, 29, 30)
    ]
    table = instrument_table(HourlyMaps(publish(tmp_path / "maps", hours, PRODUCTS)))
    table["last_heard"] = (table["last_heard"] - START) / HOUR
    table = table[["role", "id", "uptime", "used", "problem", "last_heard"]]
    assert table.fillna({"problem": ""}).to_numpy().tolist() == [
        ["stations", "s", 1, 1, "", 30],
        ["sensors", "007", 1, 0.25, "stuck", 30],
        ["sensors", "=good 臺", 1, 1, "", 30],
        ["sensors", "gappy", 0.75, 0.75, "", 29],
        ["sensors", "gone", 0.5, 0.5, "silent", 1],
    ]


@pytest.fixture
def mixed(tmp_path):
    """Sources under each kind of terms. One device of two sources hides in the second hour."""
    sources = (
        Provenance("closed", terms=Terms(publish_sensors=False)),
        Provenance("homes", terms=Terms(round_positions=True, pseudonyms=True)),
    )
    sensors = [
        {"id": "free"},
        {"id": "kitchen", "indoor": True, "flag": "indoor"},
        {"id": "licensed", "source": "closed"},
        {"id": "12 Elm Street", "source": "homes"},
    ]
    shy = [{"id": "shy"}, {"id": "shy too", "source": "closed"}]
    hours = [hour_with(0, *sensors, *shy, sources=sources)]
    hours.append(hour_with(1, *sensors, *(s | {"hidden": True} for s in shy), sources=sources))
    return HourlyMaps(publish(tmp_path / "maps", hours, PRODUCTS))


def test_series_show_only_what_may_be_published(mixed):
    done = write_aggregates(mixed, sensors=True)
    written = "".join(path.read_text("utf-8") for path in done.folder.iterdir())
    assert not any(secret in written for secret in ("shy", "kitchen", "licensed", "Elm"))
    series = read_csv(done.folder / "sensors_hourly.csv").set_index("source")
    assert (
        series.loc["open", ["id", "pm25_raw", "pm25"]].to_numpy().tolist() == [["free", 16, 10]] * 2
    )
    assert series.loc["homes", "id"].str.startswith("anon-").all()
    assert series.loc["homes", "lon"].tolist() == [120.988] * 2

    assert all(path.is_relative_to(mixed.folder.private) for path in done.private)
    for path in done.private:
        text = path.read_text("utf-8")
        assert "licensed" in text and "12 Elm Street" in text
        assert "shy" not in text and "kitchen" not in text


def test_a_later_restriction_reaches_the_earlier_hours(tmp_path):
    closed = replace(hour_with(1, {"id": "a1"}), sources=(Provenance("open", terms=Terms(False)),))
    maps = HourlyMaps(publish(tmp_path / "maps", [hour_with(0, {"id": "a1"}), closed], PRODUCTS))
    done = write_aggregates(maps, sensors=True)
    assert read_csv(done.files[0]).empty and len(read_csv(done.private[0])) == 2


def test_series_are_refused_anywhere_in_a_site_of_several_pollutants(tmp_path):
    folder = publish(tmp_path / "site/pm25", [hour_with(0, {"id": "a1"})], PRODUCTS)
    (tmp_path / "site/pollutants.json").write_text('{"site": "geocal", "pollutants": ["pm25"]}')
    with refusal("would stay public"):
        write_aggregates(HourlyMaps(folder.public), tmp_path / "site/downloads", sensors=True)


def test_series_are_refused_where_they_could_not_be_withdrawn(mixed):
    with refusal("would stay public"):
        write_aggregates(mixed, mixed.folder.public / "data", sensors=True)
    mixed.folder.remember(withdrawing=True)
    with refusal("withdrawing sensors"):
        write_aggregates(mixed, sensors=True)
    assert not list(mixed.folder.public.parent.rglob("sensors_hourly.csv"))

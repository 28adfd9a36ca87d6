"""From files to the hourly means that the method sees."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import geocal
from geocal.errors import InputError
from geocal.feeds import Clock
from geocal.readings import iter_readings
from geocal.sources import ingest, means, sorting
from geocal.sources.archive import partition
from geocal.sources.inputs import Inputs
from geocal.sources.snapshots import add_keys
from geocal.times import hours_between
from tests.runner import town
from tests.runner.town import HOUR, START, hours

MINUTE = pd.Timedelta(minutes=1)


def loader(home, **settings):
    inputs = Inputs.of(town.region(home, **settings))
    files = inputs.read_files(inputs.sources)
    return inputs.dataset([each.commit(Clock()) for each in files.ingests], "UTC").readings


def test_files_larger_than_memory_give_the_same_maps(home, monkeypatch, caplog):
    sensors, stations = town.tables(8)
    steps = [
        sensors.assign(time=sensors["time"] + m * MINUTE, pm25=sensors["pm25"] + m / 7)
        for m in range(0, 60, 5)
    ]
    # By device, so that every chunk holds a little of every hour.
    town.save(home, pd.concat(steps).sort_values("id"), stations)
    town.run(home, "whole")

    held = []
    monkeypatch.setattr(ingest, "partition", lambda rows: held.append(len(rows)) or partition(rows))
    monkeypatch.setattr(
        ingest, "iter_readings", lambda *a, **k: iter_readings(*a, **k, chunk_rows=500)
    )
    monkeypatch.setattr(sorting, "ROWS_IN_MEMORY", 600)
    monkeypatch.setattr(means, "BATCH_ROWS", 1)
    monkeypatch.setattr(ingest, "ROWS_PER_REPORT", 3000)
    with caplog.at_level("INFO", "geocal.sources"):
        town.run(home, "spilled")
    assert "sensors: archived 3,360 rows so far." in caplog.messages
    assert max(held) <= 2 * 12 * 40
    assert town.rasters(home / "spilled") == town.rasters(home / "whole")
    assert town.run(home, "whole").mapped == []


@pytest.mark.parametrize("boundary", [list(town.BOX), None])
def test_an_absurd_resolution_is_refused_before_the_files_are_read(home, monkeypatch, boundary):
    def first_chunk_only(*arguments, **keywords):
        yield next(iter_readings(*arguments, **keywords, chunk_rows=40))
        pytest.fail("read on")

    monkeypatch.setattr(ingest, "iter_readings", first_chunk_only)
    with pytest.raises(InputError, match=r"2 m would make .* cells"):
        town.run(home, boundary=boundary, resolution=2)


@given(st.permutations(range(40)), st.integers(0, 39))
def test_a_digest_follows_the_rows_but_not_their_order(order, row):
    rows = add_keys(town.tables(1)[0].rename(columns={"pm25": "value"}), None)
    digest = partition(rows)
    assert partition(rows.iloc[order]) == digest
    rows.loc[row, "value"] += 0.1
    assert partition(rows) != digest


def test_sources_keep_their_names_types_and_terms(home):
    sensors, _ = town.tables()
    for name, half in ("a", sensors[::2]), ("b", sensors[1::2].drop(columns="rh")):
        half.to_csv(home / f"{name}.csv", index=False)
    sources = [
        {"files": str(home / "a.csv"), "attribution": "The school", "sensor_type": "PMS5003"},
        {"files": str(home / "b.csv"), "name": "paid", "publish_sensors": False},
    ]
    roadside = {"files": str(home / "stations.csv"), "site_types": {"station-0001": "traffic"}}
    town.run(
        home, options={"end": START + HOUR}, sensors=sources, stations=roadside, products="points"
    )
    summary = town.summary(home / "maps", START)
    assert set(summary["calibrations"]) == {"PMS5003", "paid"}
    assert [source["attribution"] for source in summary["sources"]] == ["The school", "", ""]
    assert set(town.table(home / "maps", START)["source"]) == {"sensors"}
    assert town.table(home / "maps", START, "stations")["site_type"].count() == 1


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        ({"first_step": "epa"}, 0.524 * 20 - 0.0862 * 80 + 5.75),
        ({"first_step": "kohler"}, 20 / 1.9697),
    ],
)
def test_a_published_first_step_is_applied(home, step, expected):
    sensors, stations = town.tables()
    town.save(home, sensors.assign(pm25=20, rh=80), stations)
    means = loader(home, sensors={"files": str(home / "sensors.csv"), **step})(START).sensors
    np.testing.assert_allclose(means[["value", "corrected"]], [[20, expected]] * 40, rtol=1e-4)


def test_a_saved_model_turns_voltages_into_a_first_step(home):
    from geocal.colocation import Campaign, fit, save_model

    def fitted(gain):
        volts = np.linspace(0, 99, 100)
        table = pd.DataFrame({"time": hours(*range(100)), "mv": volts, "no2_ppb": gain * volts})
        campaign = Campaign.from_table(table, time="time", reference="no2_ppb", inputs=["mv"])
        save_model(fit(campaign, "linear"), home / "cell.model")

    sensors, stations = town.tables(2)
    town.save(
        home,
        sensors.rename(columns={"pm25": "mv"}),
        stations.rename(columns={"pm25": "no2 (ug/m3)"}),
    )
    source = {
        "files": str(home / "sensors.csv"),
        "first_step": "model",
        "model": home / "cell.model",
    }
    fitted(0.5)
    means = loader(home, sensors=source, pollutant="no2")(START).sensors
    np.testing.assert_allclose(means["corrected"], 1.9125 * 0.5 * sensors["pm25"][:40], rtol=1e-4)
    assert set(means["flag"]) == {"ok"}
    town.run(home, sensors=source, pollutant="no2")
    fitted(0.6)
    assert town.run(home, sensors=source, pollutant="no2").mapped == hours(0, 1)
    with pytest.raises(InputError, match="gives no2, but the region maps pm25"):
        loader(home, sensors=source)


def test_a_stamp_at_the_end_pairs_with_the_hour_before(home):
    sensors, stations = town.tables(3)
    minutes = {59: 30, 0: 10, 60: 99, -1: 99}
    polled = [
        sensors[:40].assign(time=START + HOUR + m * MINUTE, pm25=v) for m, v in minutes.items()
    ]
    town.save(home, pd.concat(polled), stations[stations["time"] == START + 2 * HOUR])
    ending = {"files": str(home / "stations.csv"), "stamp": "end"}
    assert town.run(home, stations=ending, products="points").mapped == hours(1)
    summary = town.summary(home / "maps", START + HOUR)
    assert (summary["start"], summary["end"]) == ("2025-01-15T01:00:00Z", "2025-01-15T02:00:00Z")
    assert set(town.table(home / "maps", START + HOUR, "stations")["pm25_sensor"].dropna()) == {20}


@pytest.mark.parametrize("timezone", ["Asia/Kolkata", None])
def test_indias_hours_start_at_half_past(home, timezone):
    town.save(
        home,
        *(
            t.assign(time=(t["time"] + HOUR / 2).dt.tz_convert("Asia/Kolkata"))
            for t in town.tables(2)
        ),
    )
    assert town.run(home, timezone=timezone).mapped == hours(0.5, 1.5)
    assert (home / "maps/hours/20250115T0030Z").is_dir()


@pytest.mark.parametrize("first", ["2025-03-29T23:00Z", "2025-10-25T23:00Z"])
def test_daylight_saving_loses_and_doubles_no_hour(home, first):
    def on_the_clock(table):
        time = table["time"] + (pd.Timestamp(first) - START)
        return table.assign(time=time.dt.tz_convert("Europe/Amsterdam").dt.tz_localize(None))

    town.save(home, *map(on_the_clock, town.tables()))
    outcome = town.run(home, timezone="Europe/Amsterdam")
    assert (outcome.mapped, outcome.gaps) == (list(pd.date_range(first, periods=4, freq="h")), {})


@given(
    st.sampled_from(["UTC", "Asia/Kathmandu", "America/St_Johns", "Europe/London"]),
    st.integers(0, 364),
)
def test_any_two_days_have_48_hours(zone, day):
    start = START + pd.Timedelta(days=day)
    found = hours_between(start, start + 48 * HOUR, zone)
    assert len(found) == 48
    assert set(found.tz_convert(zone).minute) == {0}


def test_a_shifted_clock_is_pointed_out(home, caplog):
    sensors, stations = town.tables(72)
    jolts = dict(
        zip(stations["time"].unique(), np.random.default_rng(0).uniform(1, 3, 72), strict=True)
    )
    sensors, stations = (
        t.assign(pm25=t["pm25"] * t["time"].map(jolts)) for t in (sensors, stations)
    )
    town.save(
        home,
        sensors,
        stations.assign(time=stations["time"] + HOUR).rename(columns={"time": "start"}),
    )
    town.run(home, options={"start": START + 71 * HOUR})
    assert "shifted about 1 hour later" in caplog.text


def test_the_papers_saved_replies_give_their_hour(shared, tmp_path):
    taiwan = shared / "data/networks/taiwan"
    outcome = town.run(
        tmp_path,
        sensors=str(taiwan / "raw/last-all-airbox_20200524_names-blanked.json.gz"),
        stations=str(taiwan / "raw/last-all-epa_20200524.json"),
        boundary=taiwan / "boundary.geojson",
        products="points",
    )
    hour = pd.Timestamp("2020-05-24T00:00Z")
    assert (outcome.mapped, outcome.gaps) == ([hour], {})
    summary = town.summary(tmp_path / "maps", hour)
    assert sum(summary["counts"]["sensors"].values()) == 3077
    assert any("one snapshot" in note for note in summary["notes"])
    assert "LASS" in summary["sources"][0]["attribution"]
    lon = town.table(tmp_path / "maps", hour)["lon"]
    assert lon.equals(lon.round(3))


def as_airbox(sensors):
    names = {"id": "device_id", "time": "timestamp", "lon": "gps_lon", "lat": "gps_lat"}
    return sensors.rename(columns=names | {"pm25": "s_d0"})


def test_a_zipped_reply_keeps_its_terms_even_when_rebuilt_after_other_files(home):
    sensors, stations = town.tables(2)
    later = sensors[sensors["time"] > START]
    reply = as_airbox(later.assign(time=START + 70 * MINUTE))
    reply.to_json(home / "reply.json.zip", orient="records", date_format="iso")
    town.save(home, later, stations)

    def published():
        lon = town.table(home / "maps", START)["lon"]
        credit = town.summary(home / "maps", START)["sources"][0]["attribution"]
        return lon.equals(lon.round(3)), "LASS" in credit

    town.run(home, sensors=str(home / "reply.json.zip"), products="points")
    assert published() == (True, True)
    town.run(home, products="points")
    town.run(home, options={"from_archive": True}, products="points")
    assert published() == (True, True)


@pytest.mark.parametrize("limit", ["MOST_ROWS_IN_AN_HOUR", "MOST_INSTRUMENTS"])
def test_an_hour_too_large_to_hold_is_refused(home, monkeypatch, limit):
    monkeypatch.setattr(ingest, limit, 39)
    with pytest.raises(InputError, match=r"over 39 .* which is the limit"):
        town.run(home)
    assert not list(home.glob("maps*"))


def export(home, first):
    """Save 24 hours from the hour `first`, with times as a clock shows them."""
    tables = (t[t["time"].isin(hours(*range(first, first + 24)))] for t in town.tables(25))
    town.save(home, *(t.assign(time=t["time"].dt.tz_localize(None)) for t in tables))


def test_an_export_of_the_last_24_hours_passes_through_midnight(home, caplog):
    def run(out, hour, **options):
        files = home / "sensors.csv", home / "stations.csv"
        settings = {"timezone": "UTC", "method": "paper", "products": "raster"} | options
        return geocal.run_hours(*files, home / out, *hours(hour, hour + 1), **settings)

    export(home, 0)
    run("starts", 20)
    run("ends", 20, stamp="end")
    export(home, 1)
    assert run("starts", 24).mapped == hours(24)
    assert "read as starts, as in earlier runs" in caplog.text
    for folder in "ends", "new":
        with pytest.raises(InputError, match="01:00 to the next 00:00"):
            run(folder, 22)


@given(st.lists(st.lists(st.integers(0, 9), max_size=12), min_size=1, max_size=6))
def test_the_sort_on_disk_keeps_hours_whole_and_rows_in_order(tmp_path_factory, pieces):
    sorter, scratch, count = sorting.HourSorter(), tmp_path_factory.mktemp("sort"), 0
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sorting, "ROWS_IN_MEMORY", 7)
        for piece in pieces:
            hour = pd.Series(hours(*piece), dtype="datetime64[us, UTC]")
            sorter.add(pd.DataFrame({"hour": hour, "n": hour.index + count}), scratch)
            count += len(piece)
        groups = list(sorter.whole_hours())
    rows = pd.concat(groups)
    assert sorted(rows["n"]) == list(range(count))
    assert sum(group["hour"].nunique() for group in groups) == rows["hour"].nunique()
    assert rows.groupby("hour")["n"].is_monotonic_increasing.all()
    assert not list(scratch.iterdir())


@given(st.lists(st.tuples(st.integers(0, 18), st.integers(1, 8)), max_size=5))
def test_files_cover_an_hour_if_together_they_cover_each_part_of_it(spans):
    step = 10 * MINUTE
    cover = ingest._Cover([(START + at * step, START + (at + n) * step) for at, n in spans])
    parts = {at + part for at, n in spans for part in range(n)}
    for hour in range(4):
        assert cover.hour(START + hour * HOUR) == (parts >= set(range(6 * hour, 6 * hour + 6)))
    assert {part for part in range(30) if cover.time(START + part * step)} == parts

"""Saved replies, given as files."""

import gzip
import json
import subprocess
import sys
from functools import partial

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geocal.feeds import feed_named, read_saved_reply, saved
from geocal.pollutants import POLLUTANTS
from geocal.readings import containers, iter_readings
from geocal.settings import FileOptions
from tests.feeds.replies import airbox, device, moenv_row, purple_sensor, purpleair, utc
from tests.refusals import refusal


@pytest.fixture
def save(tmp_path):
    def write(content, name="reply.json"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return path

    return write


@pytest.mark.parametrize(
    ("name", "feed", "rows", "first_time", "made_at"),
    [
        ("last-all-airbox_2020*.gz", "airbox", 3077, "2020-05-24 01:36:17", "2020-05-24 01:41:39"),
        ("airbox_*.csv.gz", "airbox", 3096, "2020-09-25 01:17:42", "2020-09-25 01:25:08"),
        ("last-all-epa_*", "lass_epa", 77, "2020-05-24 00:00", None),
        ("epa_*_big5.csv", "lass_epa", 81, "2020-09-25 00:00", None),
        ("*/aqx_p_432_*", "moenv", 85, "2023-02-07 09:00", None),
        ("*/aqx_p_488_2025*", "moenv", 14, "2025-11-24 04:00", None),
        ("*/HourlyAQObs_*", "airnow", 4, "2026-09-27 15:00", None),
        ("*/sensor_2022*", "purpleair", 1, "2022-07-23 15:03:40", "2022-07-23 15:05:53"),
        ("*/data_v1_*", "sensor_community", 2, "2019-04-25 01:51:12", "2019-04-25 01:53:40"),
    ],
)
def test_real_replies_need_no_flag(raw, samples, name, feed, rows, first_time, made_at):
    (path,) = [*raw.glob(name), *samples.glob(name)]
    # The region's zone must not move a service's own.
    batch = read_saved_reply(path, options=FileOptions(timezone="America/Lima"))
    assert (batch.feed.name, len(batch.readings)) == (feed, rows)
    assert batch.readings["time"][0] == utc(first_time)
    assert batch.made_at == (made_at and utc(made_at))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("moenv/aqx_p_02_2025-12-02.csv", "positions"),
        ("moenv/aqx_p_488_2016-11-25.csv", "positions|no id"),
        ("luchtmeetnet/measurements_NL49014_2026-11-19.json", "--station-positions"),
        ("openaq/hours_pm25_2023-10-16.json", "both values and positions"),
        ("openaq/location_2178_latest.json", "which is which"),
        ("purpleair/error_invalid_key.json", "error message: 'ApiKeyInvalidError'"),
        ("purpleair/sensors_2022-11-03.json", "lacks 'pm2.5_atm'"),
    ],
)
def test_replies_that_cannot_be_mapped_say_why(samples, name, message):
    with refusal(message) as caught:
        read_saved_reply(samples / name)
    assert str(caught.value).count(name) == 1


def test_a_table_of_positions_completes_a_reply(samples, save):
    places = save("id,lon,lat\nNL49014,4.9,52.4\n員林,120.6,24\n".encode(), "places.csv")
    options = FileOptions(positions=places)
    dutch = samples / "luchtmeetnet" / "measurements_NL49014_2026-11-19.json"
    assert set(read_saved_reply(dutch, options=options).readings["lon"]) == {4.9}
    taiwanese = read_saved_reply(samples / "moenv" / "aqx_p_02_2025-12-02.csv", options=options)
    first = taiwanese.readings.loc[0, ["lon", "time", "value"]].tolist()
    assert first == [120.6, utc("2025-12-02 08:00"), 13]


def test_the_positions_of_a_reply_s_stations_are_read_as_stations(save):
    reply = save([moenv_row(county="Taipei")])
    station = read_saved_reply(reply).readings["id"][0]
    places = save(f"id,lon,lat,private\n{station},121.5,25,yes\n".encode(), "places.csv")
    readings = read_saved_reply(reply, options=FileOptions(positions=places)).readings
    assert "hidden" not in readings


def test_other_files_are_passed_over(shared, save, tmp_path):
    others = [
        *(shared / "data" / "networks").glob("*/*.*"),
        shared / "feeds" / "samples" / "moenv" / "yearly_hsinchu_2019_cp950.csv",
        shared / "feeds" / "samples" / "openaq" / "archive_location-2178-20230222.csv",
        save([{"id": "a", "time": "2025-01-01T00:00Z", "lon": 1, "lat": 1, "pm25": 1}]),
        save(b"", "empty.json"),
        save(b"\x1f\x8bnot gzip", "broken.gz"),
        tmp_path,
        tmp_path / "*.csv",
    ]
    assert [path for path in others if read_saved_reply(path) is not None] == []


@pytest.mark.parametrize(
    "rewrite",
    [
        lambda reply: json.dumps(reply, indent=4, sort_keys=True).replace("\n", "\r\n").encode(),
        lambda reply: json.dumps(reply).encode("utf-8-sig"),
        lambda reply: json.dumps(reply).encode("utf-16"),
        lambda reply: gzip.compress(json.dumps(reply).encode()),
        lambda reply: json.dumps(reply["feeds"]).encode(),
    ],
    ids=["indented", "BOM", "PowerShell", "gzip", "list alone"],
)
def test_the_way_of_saving_and_the_name_do_not_matter(save, rewrite):
    expected = read_saved_reply(save(airbox())).readings
    pd.testing.assert_frame_equal(read_saved_reply(save(rewrite(airbox()), "a")).readings, expected)


def test_a_snapshot_stays_one_in_a_spreadsheet(tmp_path):
    table = pd.DataFrame([device("a"), device("b", hidden="Y")])
    table.to_excel(tmp_path / "reply.xlsx", index=False)
    retitled = table.rename(columns=lambda name: name.replace("_", " ").title())
    retitled.to_csv(tmp_path / "reply.csv", sep=";", decimal=",")
    for path in tmp_path.iterdir():
        batch = read_saved_reply(path)
        assert batch.made_at == utc("2025-06-01 12:15")
        assert batch.readings[["value", "hidden"]].to_numpy().tolist() == [[12, False], [12, True]]


@pytest.mark.parametrize(
    "name", ["a.json.zip", "a.json.bz2", "a.json.xz", "a.csv.zip", "a.csv.bz2", "a.parquet"]
)
def test_no_packing_hides_a_reply_or_its_terms(tmp_path, name):
    table, path = pd.DataFrame([device("a"), device("b", hidden="Y")]), tmp_path / name
    if "json" in name:
        table.to_json(path, orient="records")
    else:
        (table.to_csv if "csv" in name else table.to_parquet)(path, index=False)
    batch = read_saved_reply(path)
    assert (batch.feed.name, batch.made_at) == ("airbox", utc("2025-06-01 12:15"))
    assert batch.readings["hidden"].tolist() == [False, True]


def test_a_long_table_of_replies_is_read_in_parts(save, monkeypatch):
    monkeypatch.setattr(saved, "iter_readings", partial(iter_readings, chunk_rows=100))
    rows = pd.DataFrame([device(str(number)) for number in range(300)])
    [file] = containers(save(rows.to_csv(index=False).encode(), "table.csv"))
    parts = list(saved.iter_saved_reply(file, POLLUTANTS["pm25"], "sensors", FileOptions()))
    assert len(parts) > 1
    assert sum(len(part.readings) for part in parts) == 300
    assert {(part.feed.name, part.made_at) for part in parts} == {("airbox", None)}


def test_numbers_that_another_program_rewrote(save):
    assert read_saved_reply(save(purpleair(purple_sensor(7.0)))).readings["id"].tolist() == ["7"]
    with refusal("times in a form"):
        read_saved_reply(save(purpleair(purple_sensor(), made=1748780400_000)))


def test_an_empty_reply_among_many_is_no_error(save):
    reply = {"fields": ["sensor_index"], "api_version": "1", "time_stamp": 1, "data": []}
    assert read_saved_reply(save(reply)).readings.empty


def test_swapped_files_and_absent_pollutants_are_named(save):
    with refusal(r"reply\.json: LASS AirBox gives sensors, not stations"):
        read_saved_reply(save(airbox()), role="stations")
    with refusal("has no o3"):
        read_saved_reply(save(airbox()), POLLUTANTS["o3"])


def test_a_chosen_column_is_read(save):
    path = save(airbox(device(c_d0=7)))
    batch = read_saved_reply(path, options=FileOptions(columns={"value": "c_d0"}))
    assert batch.readings["value"].tolist() == [7]
    assert batch.feed.round_positions


def test_snapshots_pasted_together_are_a_history(save):
    rows = [
        device(name, timestamp=f"2025-06-01T0{hour}:10:00Z") for hour in (1, 2) for name in "ab"
    ]
    as_table = save(pd.DataFrame(rows).to_csv(index=False).encode(), "table.csv")
    as_lines = save("\n".join(map(json.dumps, rows)).encode(), "lines.jsonl")
    for path in as_table, as_lines, save(rows):
        batch = read_saved_reply(path)
        assert batch.made_at is None
        assert batch.readings["time"].dt.hour.tolist() == [1, 1, 2, 2]


def test_a_snapshot_is_not_dated_by_one_wrong_clock(save):
    rows = [*map(device, "abcdef"), device("ahead", timestamp="2030-01-01T00:00:00Z")]
    assert read_saved_reply(save(rows)).made_at == utc("2025-06-01 12:15")


def test_the_epa_correction_is_offered_only_for_its_own_scaling(save):
    assert read_saved_reply(save(purpleair(purple_sensor()))).feed.first_steps == {"pm25": "epa"}
    other = {"sensor_index": 1, "longitude": 1, "latitude": 1, "pm2.5_cf_1": 90}
    batch = read_saved_reply(save(purpleair(other)))
    assert batch.readings[["value", "time"]].to_numpy().tolist() == [[90, batch.made_at]]
    assert feed_named(batch.feed.name).first_steps == {}


@pytest.mark.parametrize("role", ["sensors", "stations"])
def test_openaq_latest_values_take_the_role_they_are_given(samples, save, role):
    reply = json.loads((samples / "openaq" / "location_2178_latest.json").read_bytes())
    reply["results"] = [{**reply["results"][2], "locationsId": number} for number in (1, 2)]
    batch = read_saved_reply(save(reply), role=role)
    assert batch.feed.role == role
    assert set(batch.readings["time"]) == {utc("2024-09-25 21:00")}


def test_a_damaged_or_huge_reply_is_refused(save, monkeypatch):
    whole = json.dumps(airbox(*(device(str(number)) for number in range(2000)))).encode()
    for damaged in whole[:-9], gzip.compress(whole)[:-30]:
        with refusal("cut short"):
            read_saved_reply(save(damaged))
    monkeypatch.setattr(saved, "LARGEST_JSON_MB", 0.1)
    with refusal(r"limit of 0\.1 MB"):
        read_saved_reply(save(gzip.compress(whole)))


CELLS = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("a"), inner),
    max_leaves=3,
)


@given(st.data())
def test_one_corrupt_record_never_changes_another(tmp_path_factory, data):
    path = tmp_path_factory.mktemp("corrupt") / "reply.json"
    for good, odd, wrap, value in [
        (device("good"), device("odd"), airbox, 12),
        (moenv_row(1, county="x"), moenv_row(2), lambda *rows: rows, 10),
        (purple_sensor(1), purple_sensor(2), purpleair, 11),
    ]:
        odd[data.draw(st.sampled_from(sorted(odd)))] = data.draw(CELLS)
        path.write_text(json.dumps(wrap(good, odd)))
        assert read_saved_reply(path).readings["value"][0] == value


def test_files_are_read_without_the_http_client(save):
    script = (
        "import sys; from geocal.feeds import read_saved_reply;"
        "print(len(read_saved_reply(sys.argv[1]).readings), {'httpx'} & {*sys.modules})"
    )
    done = subprocess.run([sys.executable, "-c", script, save(airbox())], capture_output=True)
    assert done.stdout.split() == [b"1", b"set()"]


@pytest.mark.parametrize("name", ["reply.json", "reply.csv"])
def test_a_reply_gives_its_feed_its_span_and_any_mark_of_hiding(tmp_path, name):
    table = pd.DataFrame([device("a", hidden="N"), device("b", hidden="hidden")])
    path, spans = tmp_path / name, []
    path.write_text(table.to_json(orient="records") if "json" in name else table.to_csv())
    [file] = containers(path)
    [batch] = saved.iter_saved_reply(file, POLLUTANTS["pm25"], "sensors", FileOptions(), spans)
    assert batch.readings[["feed", "hidden"]].to_numpy().tolist() == [
        ["airbox", False],
        ["airbox", True],
    ]
    assert [start for start, _ in spans] == [batch.readings["time"].min()]

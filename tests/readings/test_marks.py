"""What the reader tells the archive and the publisher: spans, names, and who is not to be shown."""

import pandas as pd
import pytest

from geocal.readings import iter_readings, read_readings
from geocal.settings import FileOptions
from geocal.spreadsheet import write_csv
from tests.readings.forms import saved

TIME = "2024-03-13T08:00Z"


def table(**columns):
    return pd.DataFrame({"time": TIME, "lon": 8.5, "lat": 47.4, "pm25": 5} | columns)


@pytest.mark.parametrize("chunk_rows", [1, 1000])
@pytest.mark.parametrize(
    ("minutes", "end"),
    [
        ([0, 0], "1us"),
        ([20, 0, 5, 5], "25min"),
        ([0, 180], "4h"),
        ([*range(0, 400, 2), 1], "399min"),
    ],
)
def test_each_file_has_a_span(tmp_path, minutes, end, chunk_rows):
    start, spans = pd.Timestamp(TIME), []
    write_csv(table(id="a", time=start + pd.to_timedelta(minutes, "min")), tmp_path / "a.csv")
    list(iter_readings([tmp_path / "a.csv"] * 2, spans=spans, chunk_rows=chunk_rows))
    assert spans == [(start, start + pd.Timedelta(end))] * 2


@pytest.mark.parametrize("header", ["name", "Sensor Name", "Location"])
def test_names_that_serve_as_ids_are_marked(tmp_path, header):
    given = table(**{header: ["Jo Example"]})
    readings = read_readings(given, role="sensors")
    write_csv(readings, tmp_path / "tidy.csv")
    for source in given, readings, tmp_path / "tidy.csv":
        assert read_readings(source)["id_is_name"].tolist() == [True]
    assert read_readings([given, table(id=["7"])])["id_is_name"].tolist() == [True, False]
    assert "id_is_name" not in read_readings(given, role="stations")
    assert "id_is_name" not in read_readings(given, FileOptions(columns={"id": header}))
    assert "id_is_name" not in read_readings(given.assign(serial="7"))


def test_names_from_a_table_of_positions_are_marked(tmp_path):
    places = saved(tmp_path, "id,name,lon,lat\n1,Jo,8,47\n2,Al,8,48\n", "places.csv")
    options = FileOptions(positions=places)
    wide = read_readings(pd.DataFrame({"time": [TIME], "Jo": 5, "2": 6}), options)
    assert dict(zip(wide["id"], wide["id_is_name"], strict=True)) == {"Jo": True, "2": False}
    own_file = f"time,pm25\n{TIME},5\n"
    assert read_readings(saved(tmp_path, own_file, "Jo.csv"), options)["id_is_name"].all()
    assert "id_is_name" not in read_readings(saved(tmp_path, own_file, "1.csv"), options)
    places.write_text("name,lon,lat\nJo,8,47\n")
    assert read_readings(tmp_path / "Jo.csv", options)["id_is_name"].all()


@pytest.mark.parametrize(("name", "no"), [("hidden", "Public"), ("indoor", "outside")])
def test_only_a_plain_no_is_false(name, no):
    false, true = [None, "NA", False, 0, "0.0", " N ", no], [name, "ja", 2, True, "private"]
    readings = read_readings(table(id="a", **{name: false + true}))
    assert readings[name].tolist() == [False] * len(false) + [True] * len(true)


@pytest.mark.parametrize("headers", ["hidden,hidden", "hidden,Hidden", "HIDDEN,Hidden"])
def test_either_of_two_columns_hides(tmp_path, headers):
    rows = "".join(f"a,{TIME},8,47,5,{marks}\n" for marks in ("0,1", "1,0", "0,0"))
    path = saved(tmp_path, f"id,time,lon,lat,pm25,{headers}\n{rows}")
    assert read_readings(path)["hidden"].tolist() == [True, True, False]


@pytest.mark.parametrize("own", [{}, {"hidden": False}])
@pytest.mark.parametrize("rows", ["a,8,47,1", "a,8,47,0\na,8,47,1", "a,,,1"])
def test_a_table_of_positions_hides_whatever_the_readings_say(tmp_path, rows, own):
    places = saved(tmp_path, f"id,lon,lat,hidden\n{rows}\nb,8,47,0\n", "places.csv")
    write_csv(table(id=["a", "b", "c"], **own), path := tmp_path / "a.csv")
    for readings in read_readings(path, FileOptions(positions=places)), read_readings(tmp_path):
        assert readings["hidden"].tolist() == [True, False, False]


def test_a_feeds_readings_are_read_again_unchanged(tmp_path):
    tidy = table(
        id=["1", "2"], time=pd.Timestamp(TIME), feed=["purpleair", "no2"], rh=[40.5, None],
        hidden=[True, False], indoor=[False, True], flag=["ok", "invalid"], value_a=4, value_b=6,
    ).rename(columns={"pm25": "value"})  # fmt: skip
    write_csv(tidy, tmp_path / "tidy.csv")
    for source in tidy, tmp_path / "tidy.csv":
        pd.testing.assert_frame_equal(read_readings(source)[list(tidy)], tidy, check_dtype=False)

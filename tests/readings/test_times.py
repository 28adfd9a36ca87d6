import pandas as pd
import pytest

from geocal.readings import hourly_means, iter_readings
from geocal.settings import FileOptions
from tests.readings.forms import read, stamps
from tests.refusals import refusal


def table(times, ids="a", header="time", **columns):
    rows = {"id": ids, header: times, "lon": 8.5, "lat": 47.25, "pm25": range(len(times))}
    return pd.DataFrame(rows | columns)


@pytest.mark.parametrize(
    "written",
    [
        "2024-03-13T09:00+01:00", "2024-03-13 03:00:00-0500", "2024-03-13t08:00:00.000z",
        "2024-03-13 08:00 UTC", "13/03/2024 13:30 GMT+5:30", "March 13, 2024 9:00 AM",
        "13-Mar-24 09:00", "13MAR2024 9:00", "2024年3月13日 09:00", "2024/3/13 9:00",
        "202403130900", "1710316800", "1710316800000000000", "45364,375",
    ],
)  # fmt: skip
def test_one_moment_in_many_spellings(written):
    mixed = table([written, "2024-03-13T08:00Z"])
    assert stamps(read(mixed, timezone="Europe/Zurich")) == ["2024-03-13 08:00"] * 2


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["2024-03-13 08:00"], "has no zone. Give --timezone"),
        (["2024-03-13T08:00Z", "2024-03-13 09:00"], "row 1 has no zone"),
        (["01/02/2024 08:00Z"], "'01/02/2024' may have the day or the month first.*--date-order"),
        (["13/02/2024 08:00Z", "02/13/2024 08:00Z"], "day first, but '02/13/2024' the month"),
        (["2024-03-13 25:00Z"], "'2024-03-13 25:00Z' in row 0 of 'time' is not a time"),
        (["2024-03-13T08:00Z", *["2024-03-13 08:00 CST"] * 4], "CST' in row 1"),
        (["2024-03-13", "2024-03-14"], "holds days, but maps need hours"),
        (["24-03-13 08:00Z", "24-03-14 08:00Z"], "year first or last.*--date-order"),
        (["08:00", "09:00"], "no column 'date'"),
    ],
)
def test_doubtful_times_are_refused(times, message):
    with refusal(message):
        read(table(times))


@pytest.mark.parametrize(
    ("order", "day"), [("dmy", "2024-02-01"), ("mdy", "2024-01-02"), ("ymd", "2001-02-24")]
)
def test_the_order_of_dates_can_be_given(order, day):
    assert stamps(read(table(["01/02/24 08:00Z"]), date_order=order)) == [f"{day} 08:00"]


@pytest.mark.parametrize(
    "columns",
    [
        {"time": "08:00", "date": "2024-03-13", "timestamp": "2024-03-13T08:00Z"},
        {"datetimeLocal": "2024-03-13 16:00", "datetimeUtc": "2024-03-13 08:00"},
        {"timestamp": "2024-03-13 16:00", "created_at": "2024-04-01T00:00Z"},
        {"Date": "2024-03-13", "Time (UTC)": "08:00", "created_at": "2024-04-01 00:10"},
        {"Datum": "2024-03-13", "time": "16:00", "created_at": "2024-04-01 00:10"},
        {"Date": "2024-03-13", "Hour": "17", "Start": "16:00"},
        {"Zeit": "2024-03-13 16:00", "installed": "2020-01-01", "uptime": "12:30"},
        {"Date": "2024-03-13 00:00:00", "Hour": "16", "Day": "Wed", "last_seen": "1720000000"},
    ],
)
def test_the_best_of_several_time_columns(columns):
    rows = table(["x"], header="remark", **columns)
    assert stamps(read(rows, timezone="Asia/Taipei")) == ["2024-03-13 08:00"]


def test_equal_time_columns_are_an_error():
    rows = table(["2024-03-13T08:00Z"], header="timestamp", datetime="2024-03-13T09:00Z")
    with refusal("'timestamp', 'datetime' could each be the time"):
        read(rows)
    assert stamps(read(rows, columns={"time": "datetime"})) == ["2024-03-13 09:00"]


def test_an_hour_ending_station_meets_the_sensors_of_the_hour_before():
    """See openair-project/openair#355."""
    station = hourly_means(read(table(["2024-03-13T14:00Z"]), stamp="end"))
    minutes = ["12:59", "13:00", "13:59", "14:00"]
    sensor = hourly_means(read(table([f"2024-03-13T{m}Z" for m in minutes], pm25=[90, 10, 20, 90])))
    assert stamps(station) == ["2024-03-13 13:00"]
    assert sensor.merge(station[["time"]])["value"].tolist() == [15]


def test_end_stamps_move_back_by_each_instruments_own_step():
    times = [f"2024-03-13T{t}Z" for t in ("13:15", "13:30", "14:00", "14:00", "17:00")]
    readings = read(table(times, list("aaabb")), stamp="end")
    assert [each[11:] for each in stamps(readings)] == ["13:00", "13:15", "13:45", "13:00", "16:00"]


@pytest.mark.parametrize("step", ["h", "20min", "7min"])
@pytest.mark.parametrize("order", ["oldest first", "newest first"])
@pytest.mark.parametrize("day", ["2024-03-30", "2024-10-26"])
def test_daylight_saving(day, order, step):
    true = pd.date_range(f"{day} 22:00", periods=50, freq=step, tz="UTC")
    rows = table(true.tz_convert("Europe/Zurich").strftime("%Y-%m-%d %H:%M"))
    readings = read(rows if order == "oldest first" else rows[::-1], timezone="Europe/Zurich")
    assert readings.sort_values("value")["time"].tolist() == list(true)


@pytest.mark.parametrize(("day", "verb"), [("2024-03-31", "skip"), ("2024-10-27", "repeat")])
def test_a_clock_without_daylight_saving_is_noticed(day, verb):
    rows = table([f"{day} {hour}:00" for hour in ("01", "02", "03")])
    with refusal(f"{verb} {day} 02:00.*--timezone Etc/GMT-1"):
        read(rows, timezone="Europe/Zurich")
    assert stamps(read(rows, timezone="Etc/GMT-1"))[1] == f"{day} 01:00"


def test_a_blank_for_the_skipped_hour_is_no_mistake():
    rows = table([f"2024-03-31 0{hour}:00" for hour in (1, 2, 3)], pm25=[1, None, 3])
    assert stamps(read(rows, timezone="Europe/Zurich")) == ["2024-03-31 00:00", "2024-03-31 01:00"]


def test_a_lone_reading_in_the_repeated_hour_is_left_out():
    notes, rows = [], table(["2024-10-27 02:00"] * 3, list("aab"))
    readings = read(rows, timezone="Europe/Zurich", notes=notes)
    assert stamps(readings) == ["2024-10-27 00:00", "2024-10-27 01:00"]
    assert "1 row in an hour that the clock repeats" in notes[0]


@pytest.mark.parametrize(
    ("header", "hour"),
    [
        ("Time (hour ending)", "07"), ("End time", "07"), ("period_end", "07"),
        ("timestamp_measured", "07"), ("Time (start)", "08"), ("Zeit", "08"), ("", "08"),
        ("Time (converted to UTC)", "08"),
    ],
)  # fmt: skip
def test_a_header_says_which_end_it_labels(header, hour):
    rows = table(["2024-03-13T08:00Z"], header=header)
    assert stamps(read(rows)) == [f"2024-03-13 {hour}:00"]
    assert stamps(read(rows, stamp="start")) == ["2024-03-13 08:00"]


def test_a_start_wins_over_an_end():
    rows = table(["2024-03-13T08:30Z"], header="To Date", **{"From Date": "2024-03-13T08:00Z"})
    assert stamps(read(rows)) == ["2024-03-13 08:00"]


def test_two_unnamed_columns_of_times_are_asked_for():
    with refusal("'Sent', 'Received' could each be the time"):
        read(table(["2024-03-13T08:00Z"], header="Sent", Received="2024-03-13T09:00Z"))


def test_the_end_of_a_period_is_no_offset():
    periods = table(["10:00-11:00", "23:00 - 00:00"], date="2024-03-13")
    assert stamps(read(periods, timezone="UTC")) == ["2024-03-13 10:00", "2024-03-13 23:00"]
    offsets = table(["04:00-05:00", "05:00-05:00"], date="2024-03-13")
    assert stamps(read(offsets)) == ["2024-03-13 09:00", "2024-03-13 10:00"]


@pytest.mark.parametrize("stamp", [None, "end"])
def test_hour_columns_from_1_to_24_are_moved_back_once(stamp):
    day = table(["2024-03-13"], header="date", **{f"{h:02}00": h for h in range(1, 25)})
    found = read(day.drop(columns="pm25"), timezone="UTC", stamp=stamp)
    assert stamps(found[found["value"] == 1]) == ["2024-03-13 00:00"]


@pytest.mark.parametrize(
    ("zone", "clock", "utc"),
    [
        ("Asia/Almaty", "2023-07-01 12:00", "06:00"),
        ("Asia/Almaty", "2024-02-01 12:00", "06:00"),
        ("Asia/Almaty", "2024-07-01 12:00", "07:00"),
        ("Europe/Dublin", "2024-07-01 12:00", "12:00"),
        ("Australia/Sydney", "2024-01-01 12:00", "02:00"),
    ],
)
def test_standard_time_is_that_of_the_readings_own_date(zone, clock, utc):
    assert stamps(read(table([clock], header="time (LST)"), timezone=zone))[0][11:] == utc


@pytest.mark.parametrize("form", ["%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M:%S+08:00"])
def test_only_whole_days_from_one_oclock_put_the_stamp_in_doubt(tmp_path, form):
    def chunks(times, header="time"):
        table(times.strftime(form), header=header).to_csv(tmp_path / "a.csv", index=False)
        return list(iter_readings(tmp_path / "a.csv", FileOptions(timezone="UTC"), chunk_rows=9))

    days = pd.date_range("2024-03-13 01:00", periods=240, freq="h")
    with refusal("--stamp"):
        chunks(days)
    for times in days[1:], days[:-1], days[[0, 1, -2, -1]]:
        assert chunks(times)
    assert chunks(days, "Start time")

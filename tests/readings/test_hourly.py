import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geocal.pollutants import POLLUTANTS
from geocal.readings import hourly_means
from tests.readings.forms import stamps


def readings(ids, minutes, value, start="2024-03-13T08:00Z", **columns):
    time = pd.Timestamp(start) + pd.to_timedelta(list(minutes), unit="min")
    rows = {"id": list(ids), "time": time, "lon": 8.5, "lat": 47.25, "value": value}
    return pd.DataFrame(rows | columns).astype({"value": float})


ROWS = st.lists(
    st.tuples(
        st.sampled_from("abc"),
        st.sampled_from([0, 5, 30, 59, 60, 90]),
        st.sampled_from([0.1, 0.2, 0.7, 300, 999, -999, np.nan]),
        st.sampled_from([8.5, 8.6, np.nan]),
        st.sampled_from(["ok", "ok", "invalid"]),
    ),
    min_size=1,
    max_size=20,
)


@given(rows=ROWS, seed=st.integers(0, 99))
def test_order_repeats_and_other_hours_change_nothing(rows, seed):
    ids, minutes, value, lon, flag = zip(*rows, strict=True)
    table = readings(ids, minutes, value, lon=lon, flag=flag)
    whole = hourly_means(table)
    shuffled = pd.concat([table, table.head(3)]).sample(frac=1, random_state=seed)
    by_hour = [hourly_means(part) for _, part in table.groupby(table["time"].dt.hour)]
    pd.testing.assert_frame_equal(hourly_means(shuffled), whole, check_exact=True)
    pd.testing.assert_frame_equal(pd.concat(by_hour, ignore_index=True), whole, check_exact=True)


def test_bad_values_stay_out_of_the_mean_and_of_the_coverage():
    table = readings(
        "aaaab", [0, 15, 30, 45, 0], [10, -999, 20, np.nan, -999], rh=[50, 0, 300, 1, 1]
    )
    means = hourly_means(table).set_index("id")
    columns = ["value", "rh", "n_readings", "n_left_out", "flag"]
    assert means.loc["a", columns].tolist() == [15, 50, 2, 2, "ok"]
    assert means.loc["b", ["n_readings", "coverage", "flag"]].tolist() == [0, 0, "sentinel"]
    assert means.loc["a", "coverage"] < 1


@pytest.mark.parametrize(
    ("ids", "minutes", "coverage"),
    [
        ("ab", [0, 0], [1, 1]),
        ("abc", [30, 59, 17], [1, 1, 1]),
        ("aabbc", [0, 30, 0, 30, 0], [1, 1, 0.5]),
        ("a" * 12 + "b", [*range(0, 60, 5), 0], [1, 0.25]),
        ("a" * 12 + "bbb", [*range(0, 60, 5), 0, 5, 50], [1, 0.5]),
    ],
)
def test_coverage_follows_the_rate_of_the_source(ids, minutes, coverage):
    assert hourly_means(readings(ids, minutes, 5))["coverage"].tolist() == coverage


def test_sources_keep_their_own_rate_and_a_stated_coverage_stands():
    table = readings("aaaaab", [0, 15, 30, 45, 20, 0], 5, source=list("xxxxyy"))
    means = hourly_means(table.assign(coverage=[np.nan] * 5 + [0.4]))
    assert means[["source", "coverage"]].to_numpy().tolist() == [["x", 1], ["y", 1], ["y", 0.4]]


def test_conflicting_rows_are_averaged_and_a_good_position_is_kept():
    table = readings("aaaa", [0, 0, 0, 0], [10, 10, 20, 30], hidden=[True, True, False, False])
    means = hourly_means(table.assign(lon=[-8, -8, -8, 0], lat=[47, 47, 47, 0]))
    assert means.loc[0, ["value", "lon", "lat", "hidden", "coverage"]].tolist() == [
        20,
        -8,
        47,
        True,
        1,
    ]


def test_hours_follow_the_regions_clock():
    india = hourly_means(readings("aaa", [29, 30, 89], [1, 2, 4]), timezone="Asia/Kolkata")
    assert stamps(india) == ["2024-03-13 07:30", "2024-03-13 08:30"]
    assert india["value"].tolist() == [1, 3]
    autumn = readings("aa", [30, 90], [1, 2], start="2024-10-27T00:00Z")
    assert hourly_means(autumn, timezone="Europe/Zurich")["value"].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("pollutant", "value", "neighbour", "flag"),
    [
        ("pm25", 999, 12, "sentinel"),
        ("pm25", 999, 640, "ok"),
        ("pm25", 998.6, 12, "ok"),
        ("pm25", 1467, 12, "ok"),
        ("pm25", 999.9, 640, "saturated"),
        ("pm10", 999.9, 640, "ok"),
        ("no2", 999, 640, "sentinel"),
    ],
)
def test_999_is_a_reading_in_smoke(pollutant, value, neighbour, flag):
    # The third instrument is far away, and the fourth reading is of another hour.
    table = readings("abca", [0, 0, 0, 60], [value, neighbour, 900, 900], lon=[8.5, 8.6, 9.5, 8.5])
    assert hourly_means(table, POLLUTANTS[pollutant]).loc[0, "flag"] == flag


def test_no_readings():
    means = hourly_means(readings("a", [0], 1).head(0))
    assert means.empty
    assert list(means) == list(hourly_means(readings("a", [0], 1)))

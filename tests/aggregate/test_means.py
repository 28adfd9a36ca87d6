import shutil
import tracemalloc
from datetime import date

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geocal.aggregate import HourlyMaps, daily_means, hours_above, nowcast, period_mean
from geocal.period.maps import READ_AHEAD
from geocal.period.means import nowcast_of
from geocal.publish import write_hour
from geocal.settings import Region
from geocal.times import HOUR
from tests.publish.made import START, made_hour, publish, small_grid
from tests.refusals import refusal


def by_cell(truth):
    """One column for each cell, on the local clock."""
    cells = np.array([values.ravel() for values in truth.values()], dtype=float)
    return pd.DataFrame(cells, index=pd.DatetimeIndex(truth).tz_convert("Asia/Taipei"))


def test_daily_means_equal_those_of_pandas_where_18_hours_have_a_value(maps, truth):
    days = by_cell(truth).resample("D")
    expected = days.mean().where(days.count() >= 18)
    found = dict(daily_means(maps))
    assert list(found) == [date(2025, 1, day) for day in (15, 16, 17)]
    np.testing.assert_allclose([day.values.ravel() for day in found.values()], expected, rtol=1e-6)
    first, second, third = (day.values for day in found.values())
    assert np.isnan(first[4, 4]) and first[4, 5] > 0 and second[4, 4] > 0 and np.isnan(third).all()


def test_the_period_mean_weights_hours_and_counts_the_missing_ones(maps, truth, folder):
    cells = by_cell(truth)
    expected = cells.mean().where(cells.count() >= 54)
    np.testing.assert_allclose(period_mean(maps).values.ravel(), expected, rtol=1e-6)
    month = HourlyMaps(folder, "2025-01-01", "2025-02-01")
    assert month.period.expected_hours == 744 and np.isnan(period_mean(month).values).all()
    np.testing.assert_allclose(period_mean(month, 0).values.ravel(), cells.mean(), rtol=1e-6)


def test_hours_above(maps, truth, tmp_path):
    cells = by_cell(truth)
    expected = (cells > 35).sum().where(cells.count() > 0)
    np.testing.assert_array_equal(hours_above(maps, 35).values.ravel(), expected)
    level = HourlyMaps(publish(tmp_path / "maps", [made_hour(values=35.4)]))
    assert np.nanmax(hours_above(level, 35.4).values) == 0


@pytest.mark.parametrize(
    ("zone", "day", "first", "length"),
    [
        ("America/Los_Angeles", "2025-03-09", "2025-03-09T08:00Z", 23),
        ("Europe/Amsterdam", "2025-10-26", "2025-10-25T22:00Z", 25),
        ("Asia/Kolkata", "2025-01-15", "2025-01-14T18:30Z", 24),
        ("America/Santiago", "2025-09-07", "2025-09-07T04:00Z", 23),  # has no midnight
        ("America/Havana", "2025-11-02", "2025-11-02T04:00Z", 25),  # has two
    ],
)
def test_a_day_follows_the_local_clock(tmp_path, zone, day, first, length):
    results = (made_hour(pd.Timestamp(first) + n * HOUR, n + 1) for n in range(-1, length + 1))
    folder = publish(tmp_path / "maps", results, timezone=zone)
    maps = HourlyMaps(folder)
    before, whole, after = maps.days()
    assert (len(before.hours), len(whole.hours), len(after.hours)) == (1, length, 1)
    assert whole.expected_hours == length
    assert whole.needed_hours(0.75) == {23: 18, 24: 18, 25: 19}[length]
    mean = dict(daily_means(maps, min_coverage=1))[date.fromisoformat(day)]
    assert np.nanmax(mean.values) == (length + 1) / 2
    assert HourlyMaps(folder, start=day).period.start == pd.Timestamp(first)


def test_another_time_zone_moves_the_days(folder):
    days = list(HourlyMaps(folder, timezone="UTC").days())
    assert (days[0].day, len(days[0].hours)) == (date(2025, 1, 14), 8)


def test_a_provisional_map_is_never_included(tmp_path):
    folder = publish(tmp_path / "maps", [made_hour(START, 10)])
    provisional = made_hour(START + HOUR, 500, provisional=True)
    now = write_hour(provisional, folder, Region(products=("raster",)))
    shutil.copytree(now, folder.hour(START + HOUR))
    maps = HourlyMaps(folder)
    assert maps.period.hours == [START] and np.nanmax(period_mean(maps).values) == 10


def reference_nowcast(series):
    """The EPA's description, for one list whose first entry is the latest hour."""
    if sum(value is not None for value in series[:3]) < 2:
        return np.nan
    known = {age: value for age, value in enumerate(series) if value is not None}
    highest = max(known.values())
    weight = max(0.5, min(known.values()) / highest) if highest else 1
    return sum(weight**age * c for age, c in known.items()) / sum(weight**age for age in known)


@given(
    st.lists(st.none() | st.sampled_from([0, 8, 9]) | st.integers(0, 900), min_size=1, max_size=12)
)
def test_nowcast_follows_the_epas_rule(series):
    recent = {
        START - age * HOUR: np.array([value], dtype=float) for age, value in enumerate(series)
    }
    np.testing.assert_allclose(nowcast_of(recent, START), [reference_nowcast(series)])


def test_nowcast_reaches_back_before_the_start_and_keeps_true_ages(folder, truth):
    hour = pd.Timestamp("2025-01-16T08:00+08:00")
    earlier = [truth.get(hour - age * HOUR) for age in range(12)]
    series = [None if values is None else float(values[6, 6]) for values in earlier]
    assert None in series
    found = nowcast(HourlyMaps(folder, hour, hour + HOUR)).values[6, 6]
    assert found == pytest.approx(reference_nowcast(series))


def test_nowcast_is_refused_for_a_gas(tmp_path):
    folder = publish(tmp_path / "maps", [made_hour(pollutant="o3")], pollutant="o3")
    with refusal("defined for particles"):
        nowcast(HourlyMaps(folder))


@pytest.mark.parametrize(
    ("key", "changes"),
    [
        ("resolution_m", {"grid": small_grid(resolution_m=1000)}),
        ("bounds", {"grid": small_grid((120.92, 23.9, 121.12, 24.1))}),
        ("pollutant", {"pollutant": "pm10"}),
        ("simulated", {"simulated": True}),
    ],
)
def test_unlike_maps_are_refused_and_the_remedy_works(tmp_path, key, changes):
    folder = publish(tmp_path / "maps", [made_hour()])
    other = publish(tmp_path / "other", [made_hour(START + HOUR, 20, **changes)])
    other.hour(START + HOUR).rename(folder.hour(START + HOUR))
    with refusal(f"{key} is .* --start 2025-01-15T01:00:00Z"):
        HourlyMaps(folder)
    assert np.nanmax(period_mean(HourlyMaps(folder, "2025-01-15T01:00:00Z")).values) == 20


def test_hours_on_two_clocks_are_not_counted_twice(tmp_path):
    publish(tmp_path / "maps", [made_hour()])
    publish(tmp_path / "maps", [made_hour(START + HOUR / 2)], timezone="Asia/Kolkata")
    with refusal("overlap"):
        HourlyMaps(tmp_path / "maps")


def test_memory_does_not_grow_with_the_hours(tmp_path):
    grid = small_grid(resolution_m=100)
    starts = pd.date_range(START, periods=24, freq="12h")
    folder, peaks = publish(tmp_path / "maps", (made_hour(t, grid=grid) for t in starts)), []
    for end in starts[6], None:
        maps = HourlyMaps(folder, end=end)
        tracemalloc.start()
        period_mean(maps)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    # The hours that are being read ahead may or may not be whole at the peak.
    assert peaks[1] - peaks[0] < (2 + 2 * READ_AHEAD) * grid.inside.size * 4


def test_a_start_after_the_last_map_is_refused_without_an_end_that_nobody_gave(tmp_path):
    folder = publish(tmp_path / "maps", [made_hour()])
    with refusal(r"No hour from 2030-01-01T00:00:00Z has a map\."):
        HourlyMaps(folder, start="2030-01-01")

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from geocal.aggregate import HourlyMaps, district_table, mean_intervals, point_series
from geocal.period.intervals import MeanIntervals, rank_ranges
from geocal.times import HOUR, stamp
from tests.aggregate.test_places import POINTS, in_cells
from tests.publish.made import START, made_hour, publish

SITES, HOURS = 300, 48


def with_errors(path, errors, **columns):
    """Maps of 100, from 50 to 200, whose held-out stations read 100 + errors[hour], ± 16.45."""
    folder = publish(path, [made_hour(START, 100)])
    for n, error in enumerate(errors):
        start = START + n * HOUR
        # Copies are many times quicker to make than hours.
        folder.hour(start).mkdir(exist_ok=True)
        for file in folder.hour(START).iterdir() if n else []:
            shutil.copy(file, folder.hour(start) / file.name.replace(stamp(START), stamp(start)))
        rows = {"id": range(len(error)), "flag": "ok", "pm25": 100 + error, "pm25_heldout": 100}
        rows |= {"pm25_heldout_low": 83.55, "pm25_heldout_high": 116.45} | columns
        pd.DataFrame(rows).to_csv(folder.hour(start) / "stations.csv", index=False)
    return HourlyMaps(folder)


@pytest.mark.parametrize("lasting", [0.1, 0.9])
def test_the_factors_follow_how_much_of_the_error_lasts(tmp_path, lasting):
    random = np.random.default_rng(0)
    site, noise = random.normal(0, 10, SITES), random.normal(0, 10, (HOURS, SITES))
    maps = with_errors(tmp_path / "maps", lasting**0.5 * site + (1 - lasting) ** 0.5 * noise)
    found = MeanIntervals.of(maps)
    expected = [(lasting + (1 - lasting) / hours) ** 0.5 for hours in (24, HOURS)]
    assert [found.day, found.period] == pytest.approx(expected, rel=0.1)

    (_, low, high), _, (whole, period_low, _) = mean_intervals(maps)
    assert np.nanmax(low.values) == pytest.approx(100 - 50 * found.day)
    assert np.nanmax(high.values) == pytest.approx(100 + 100 * found.day)
    assert whole is None and np.nanmax(period_low.values) == pytest.approx(100 - 50 * found.period)
    assert point_series(maps, POINTS, "day")["pm25_high"][0] == round(100 + 100 * found.day, 1)


def test_rejected_stations_and_those_off_the_map_do_not_count(tmp_path):
    columns = {"flag": ["ok", "stuck", "ok"], "on_map": [True, True, False]}
    found = MeanIntervals.of(with_errors(tmp_path / "maps", np.array([[0, 500, 500]]), **columns))
    assert found.stations["id"].tolist() == ["0"]
    # One perfect station must not make the interval vanish.
    assert found.period == pytest.approx(0.5**0.5)


def test_with_nothing_held_out_errors_are_taken_to_last(tmp_path):
    hour = made_hour(values=10)
    hour = replace(hour, stations=hour.stations[:0])
    maps = HourlyMaps(publish(tmp_path / "maps", [hour], ("raster", "points")))
    [row] = district_table(maps, in_cells(shapely.box(5, 5, 7, 7)), "period").itertuples()
    assert (row.pm25_low, row.pm25, row.pm25_high) == (5, 10, 20)
    assert "No held-out station" in MeanIntervals.of(maps).basis


@given(st.lists(st.tuples(st.integers(0, 99), st.integers(0, 20)), min_size=1, max_size=8))
def test_a_rank_lies_in_its_range_and_clear_gaps_decide(means):
    estimate, margin = np.array(means, dtype=float).T
    best, worst = rank_ranges(
        np.array([estimate, estimate - margin, estimate + margin]), np.empty((0, len(means)))
    )
    rank = 1 + (estimate[None] > estimate[:, None]).sum(axis=1)
    clearly_higher = ((estimate - margin)[None] > (estimate + margin)[:, None]).sum(axis=1)
    assert (best <= rank).all() and (rank <= worst).all() and (best > clearly_higher).all()


def ranks_of(daily):
    """Of means whose own intervals are far too wide to tell any apart."""
    mean = daily.mean(axis=0)
    return rank_ranges(np.array([mean, mean / 2, mean * 2]), daily)


def weather(random, days, places):
    """Smogs that all places share, and spells of a few days that they do not."""
    own = random.normal(0, 0.06, (days, places))
    for day in range(1, days):
        own[day] = 0.5 * own[day - 1] + 0.87 * own[day]
    return 50 * np.exp(random.normal(0, 0.6, (days, 1)) + own)


def test_places_that_differ_every_day_are_ranked_despite_the_error_that_they_share():
    daily = weather(np.random.default_rng(0), 21, 3) * [1, 1.3, 1.7]
    assert ranks_of(daily).tolist() == [[3, 2, 1], [3, 2, 1]]
    assert ranks_of(daily[:2]).tolist() == [[1, 1, 1], [3, 3, 3]]


def test_equal_places_seldom_lose_a_rank_that_they_could_have():
    random = np.random.default_rng(1)
    ranges = np.hstack([ranks_of(weather(random, 14, 12)) for _ in range(60)])
    assert np.mean((ranges[0] == 1) & (ranges[1] == 12)) >= 0.9

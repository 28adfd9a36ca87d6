"""Scores against known answers, and confidence intervals against simulated truth."""

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from geocal.validation import uncertainty
from tests.validation.cases import made_up, noise


@pytest.fixture(scope="module")
def found():
    return made_up({"auto": 6 * noise(1, 6, 3) + 1, "raw": 9 * noise(2, 6, 3)})


def test_overall_scores_agree_with_scikit_learn(found):
    rows, scores = found.tested, found.overall().loc["auto"]
    pair = rows.observed, rows.estimate
    assert scores.rmse == pytest.approx(metrics.root_mean_squared_error(*pair))
    assert scores.mae == pytest.approx(metrics.mean_absolute_error(*pair))
    assert scores.r2 == pytest.approx(metrics.r2_score(*pair))
    assert scores.bias == pytest.approx((6 * noise(1, 6, 3) + 1).mean())
    assert scores.coverage == pytest.approx(np.mean(abs(6 * noise(1, 6, 3) + 1) <= 10))
    [_, alarms], [misses, hits] = metrics.confusion_matrix(*(values > 35 for values in pair))
    assert (scores.hits, scores.misses, scores.false_alarms) == (hits, misses, alarms)
    bands = (np.digitize(values, [9.1, 35.5, 55.5, 125.5]) for values in pair)
    assert scores.category_right == pytest.approx(metrics.accuracy_score(*bands))
    assert found.overall().ratio["raw"] == pytest.approx(scores.rmse / found.overall().rmse["raw"])
    assert np.isnan(found.overall().coverage["raw"])


def test_every_grouping_adds_up_to_the_whole(found):
    assert found.scores.by.nunique() == 8
    for (method, period, _), groups in found.scores.groupby(["method", "period", "by"]):
        whole = found.overall(period).loc[method]
        assert groups.n.sum() == whole.n
        assert np.average(groups.rmse**2, weights=groups.n) == pytest.approx(whole.rmse**2)


def test_groups_hold_the_right_rows(found):
    assert found.by("station_distance").stations.to_dict() == {
        "1 to 2 km": 1,
        "2 to 5 km": 2,
        "5 to 10 km": 3,
    }
    assert found.by("sensor_distance").stations["under 1 km"] == 2
    assert found.by("observed_category").n["Unhealthy"] == (found.tested.observed >= 55.5).sum()
    assert found.by("estimated_category").n["Unhealthy"] == (found.tested.estimate >= 55.5).sum()


def test_a_day_needs_eighteen_hours():
    errors = np.tile([5.0, -1.0], (4, 21))
    assert made_up({"auto": errors[:, :41]}).overall("day").n["auto"] == 4
    daily = made_up({"auto": errors}).overall("day").loc["auto"]
    assert (daily.n, daily.rmse) == (8, pytest.approx(2))
    assert np.isnan(daily.coverage)


def test_over_one_day_a_share_has_students_interval_across_stations():
    marked = np.random.default_rng(0).random((8, 24)) < 0.5
    found = uncertainty.share(marked.ravel(), np.arange(8).repeat(24), np.zeros(8 * 24))
    expected = stats.ttest_1samp(marked.mean(axis=1), 0).confidence_interval()
    assert found[1:] == pytest.approx(tuple(expected))


def test_a_share_with_no_exception_claims_no_certainty():
    found = uncertainty.share(np.ones(8), np.arange(8), np.arange(8))
    assert found.value == 1
    assert np.isnan(found.low)


@pytest.mark.parametrize(
    ("stations", "days", "by_station", "by_day"), [(4, 20, 1, 0), (30, 4, 0, 1), (12, 12, 1, 1)]
)
def test_equal_methods_are_seldom_told_apart_though_errors_are_correlated(
    stations, days, by_station, by_day
):
    random, shape = np.random.default_rng(3), (stations, days, 6)
    site, day, _ = np.indices(shape).reshape(3, -1)

    def errors():
        shared = by_station * random.normal(size=stations)[site]
        return shared + by_day * random.normal(size=days)[day] + random.normal(size=len(site))

    ratios = [uncertainty.rmse_ratio(errors(), errors(), site, day) for _ in range(200)]
    assert 0.9 <= np.mean([ratio.low < 1 < ratio.high for ratio in ratios]) < 1
    # An interval that took the rows for independent would often claim a difference.
    assert np.mean([abs(np.log(r.value)) < 1.96 / np.sqrt(len(site)) for r in ratios]) < 0.6

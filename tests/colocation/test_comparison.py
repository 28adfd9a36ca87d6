import json

import numpy as np
import pandas as pd
import pytest

from geocal.colocation import compare, simulate_colocation, studies
from geocal.colocation.training import trial_of
from geocal.report.colocation_page import report
from tests.colocation.campaigns import campaign_of
from tests.printing import assert_prints_whole
from tests.refusals import refusal


def test_random_splits_flatter_and_say_so(table):
    forward, random = (compare(campaign_of(table), ["knn-d"], k) for k in ("forward", "random"))
    assert random.table.rmse[0] < forward.table.rmse[0]
    assert "These scores flatter" in report(random)
    assert "flatter" not in forward.basis


def test_every_study_reaches_the_json_and_the_page(tmp_path):
    fleet = simulate_colocation(48, devices=3).replace("unit-1", "<b>$x$")
    comparison = compare(campaign_of(fleet), ["linear", "quadratic", "ratingen-1"]).with_studies()
    stored = json.loads(json.dumps(comparison.to_dict(), allow_nan=False))
    assert [row["model"] for row in stored["models"]] == ["quadratic", "linear", "ratingen-1"]
    assert stored["models"][0]["beats"] == ["linear", "ratingen-1"]
    assert set(stored["studies"]) == {
        "model", "weekly", "weather_bins", "hours_of_day", "sensor_share", "averaging", "volume",
        "months", "shared_models",
    }  # fmt: skip
    page = report(comparison)
    assert "&lt;b&gt;$x$" in page
    assert "<b>" not in page
    assert page.count("<img") == 16
    (tmp_path / "report.html").write_text(page, "utf-8")
    assert_prints_whole(tmp_path / "report.html")


def test_shared_models_show_what_levelling_gains():
    fleet = simulate_colocation(20, devices=4)
    scores = studies.shared_models(campaign_of(fleet), "quadratic", "blocks")
    error = scores.groupby("approach").rmse.mean()
    assert error.levelled < 1.2 * error.individual
    assert max(error.levelled, error.stranger) < 0.6 * min(error.general, error.best)


def test_drift_shows_by_week_and_between_months():
    table = simulate_colocation(61)
    table.loc[table.time >= "2025-04-01", "no2_mv"] += 10  # 20 ppb
    campaign = campaign_of(table)
    matrix = studies.transfer(trial_of(campaign, "linear")).set_index(["trained", "tested"])
    assert matrix.bias["2025-03", "2025-04"] > 10 > -10 > matrix.bias["2025-04", "2025-03"]
    assert matrix.in_sample.tolist() == [True, False, False, True]
    weeks = studies.weekly(trial_of(campaign, "linear", share=0.3))
    assert abs(weeks.bias[weeks.week < "2025-03-31"]).max() < 3 < weeks.bias.iloc[-1]


def test_a_sensor_that_adds_nothing_has_no_share(table):
    noise = np.random.default_rng(0).normal(size=len(table))
    weather = np.random.default_rng(1).normal(size=len(table))
    for signal, share in (noise[::-1], 0), (noise, 0.8):
        rows = table.assign(no2_mv=signal, temperature=weather, no2_ppb=2 * noise + weather)
        trial = trial_of(campaign_of(rows), "linear", "random")
        found = studies.sensor_share(trial).set_index("model")
        assert found.sensor_share["ratingen-2"] == pytest.approx(share, abs=0.05)


def test_averaging_volume_and_bins_account_for_their_rows():
    campaign = campaign_of(simulate_colocation(10, step="15min"))
    means = studies.averaging(trial_of(campaign, "linear"))
    assert dict(zip(means.period, means.n, strict=True)) == {
        "15 min": 288,
        "30 min": 144,
        "1 h": 72,
    }
    volume = studies.volume(trial_of(campaign, "quadratic"))
    assert volume.training_rows.tolist() == [67, 168, 336, 672]
    assert "67" in volume.beats.iloc[-1]
    comparison = compare(campaign, ["linear"])
    bins = studies.weather_bins(comparison.trials["linear"])
    assert (bins.training_rows.sum(), bins.test_rows.sum()) == (672, 288)
    assert (bins.mae * bins.test_rows).sum() / 288 == pytest.approx(comparison.table.mae[0])


def test_testing_on_another_campaign_trains_on_all_of_the_first(table):
    other = table.assign(time=table.time + pd.Timedelta(days=365), no2_ppb=table.no2_ppb + 5)
    comparison = compare(campaign_of(table), ["linear"], test=campaign_of(other))
    assert comparison.table.bias[0] == pytest.approx(-5)


def test_a_test_of_one_row_still_has_a_page(table):
    comparison = compare(campaign_of(table[:100]), ["linear"], test=campaign_of(table[200:201]))
    assert "on 1 held-out" in report(comparison)


def test_studies_score_the_test_campaign(table):
    other = simulate_colocation(20, seed=1).assign(no2_ppb=lambda rows: rows.no2_ppb + 20)
    comparison = compare(campaign_of(table), ["ratingen-2"], test=campaign_of(other)).with_studies()
    done, headline = comparison.studies, comparison.table.iloc[0]
    assert done["averaging"].rmse[0] == done["volume"].rmse.iloc[-1] == headline.rmse
    assert done["averaging"].n.tolist() == [480, 120]
    assert done["sensor_share"].set_index("model").r2["ratingen-2"] == headline.r2


def test_training_rows_are_no_test(table):
    with refusal("300 of the 300 rows of --test are training rows"):
        compare(campaign_of(table), ["knn-d"], test=campaign_of(table[200:500].assign(id="copy")))
    overlapping = compare(campaign_of(table[:600]), ["linear"], test=campaign_of(table[590:]))
    assert overlapping.table.n[0] == len(table) - 600
    assert "Test: Rows left out because training has them too: 10." in overlapping.account


def test_a_neighbour_in_the_same_air_is_a_test_that_flatters():
    first, second = (rows for _, rows in simulate_colocation(5, devices=2).groupby("id"))
    assert (
        "flatters" in compare(campaign_of(first), ["linear"], test=campaign_of(second)).account[-1]
    )

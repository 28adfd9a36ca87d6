import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from geocal.colocation import Campaign, standards
from geocal.colocation.metrics import Orthogonal, all_scores, precision_and_bias, wins
from geocal.colocation.training import Trial
from tests.colocation.campaigns import hourly


def pairs(reference, estimate):
    return pd.DataFrame({"reference": reference, "estimate": estimate}, dtype=float)


def test_worked_scores():
    # The errors are 2, -2, 3 and 5.
    assert all_scores(pairs([10, 20, 30, 40], [12, 18, 33, 45])) == approx(
        {
            "n": 4,
            "rmse": 10.5**0.5,
            "mae": 3,
            "bias": 2,
            "r2": 1 - 42 / 500,
            "r": 570 / (500 * 666) ** 0.5,
            "nmb": 0.08,
            "nme": 0.12,
            "cvmae": 0.08,
            "mape": (20 + 10 + 10 + 12.5) / 4,
            "target_x": (6.5 / 125) ** 0.5,
            "target_y": 2 / 125**0.5,
        }
    )


def test_scores_that_rows_cannot_give_are_none():
    assert [all_scores(pairs([0, 0], [1, 2]))[key] for key in ("r", "nmb", "mape")] == [None] * 3
    assert Orthogonal.of(pairs([1, 2, 3], [5, 5, 5])) is None


@given(st.integers(0, 999), st.floats(0.2, 3))
def test_the_target_diagrams_radius_is_the_rmse(seed, gain):
    x, noise = np.random.default_rng(seed).normal(20, 5, (2, 30))
    found = all_scores(pairs(x, gain * x + noise))
    assert np.hypot(found["target_x"], found["target_y"]) == approx(found["rmse"] / x.std())


def test_epa_precision_and_bias_leave_out_low_references():
    estimate = [*(100 + np.array([-8, 3, 5, -2, 12, 7, -4, 1])), 50]
    found = precision_and_bias(pairs([100] * 8 + [5], estimate), 10)
    assert found == approx((10.073664, 7.671749))


def test_orthogonal_regression_is_the_first_principal_axis():
    x, y = np.array([[1.0, 2, 3, 4, 5], [2, 2, 5, 4, 7]])
    line, (run, rise) = Orthogonal.of(pairs(x, y)), np.linalg.svd(np.c_[x - 3, y - 4])[2][0]
    assert (line.slope, line.intercept) == approx((rise / run, 4 - 3 * rise / run))
    assert line.slope_error == approx(((18 - 144 / 10) / 30) ** 0.5)
    assert line.intercept_error == approx(line.slope_error * 11**0.5)
    assert line.scatter == approx((18 - 24 * line.slope + 10 * line.slope**2) / 3)


def test_expanded_uncertainty():
    # 2 √(16 - 0.72² + (2 - 0.1 × 40)²) / 40
    assert Orthogonal(0.9, 2, 0, 0, 16).uncertainty(40) == approx(22.069, abs=1e-3)
    assert Orthogonal(1.1, 0, 0, 0, 1).uncertainty(200) == approx(20)


@pytest.mark.parametrize("paired", [True, False])
def test_win_tables(paired):
    small = np.random.default_rng(0).normal(size=200)
    table = wins({"large": 3 * small, "small": small, "twin": -small}, paired)
    assert table == {"large": [], "small": ["large"], "twin": ["large"]}


def test_spread_between_devices():
    estimates = pd.DataFrame({"a": [9, 19, 5], "b": [11, 21, np.nan]})
    sd = (4 / 3) ** 0.5
    assert standards.between_devices(estimates) == approx({"sd": sd, "cv": 100 * sd / 15})


def trial(reference_name, gain, level=30.0):
    truth = level * (1 + 0.5 * np.sin(np.arange(24 * 12) / 30))
    table = hourly(signal=gain * truth, **{reference_name: truth})
    campaign = Campaign.from_table(table, time="time", reference=reference_name, inputs=["signal"])
    return Trial("raw", "forward", campaign, campaign.complete, campaign, campaign.complete)


@pytest.mark.parametrize(
    ("gain", "failed", "tier", "earned"),
    [
        (1.02, [], "V", "fixed"),
        (1.12, [], "III", "indicative"),
        (1.25, ["slope", "rmse"], "II and IV", "estimation"),
        (1.9, ["slope", "rmse"], "none", "under 200%"),
    ],
)
def test_verdicts_for_ozone(gain, failed, tier, earned):
    ozone = trial("o3_ppb", gain)
    assert standards.epa_targets(ozone)[0]["failed"] == failed
    assert standards.epa_tier(ozone)["tier"] == tier
    objective = standards.eu_objectives(ozone)[0]
    assert (objective["class"], objective["period"]) == (earned, "8 h")
    assert objective["uncertainty"] == approx(200 * (gain - 1))
    assert objective["passes"] == (gain < 1.125)


def test_units_are_converted_before_judging_and_never_assumed():
    in_ppb, in_mass = trial("no2_ppb", 1.1), trial("no2 (ug/m3)", 1.1, 30 * 1.9125)
    rmses = [standards.epa_targets(each)[0]["rmse"] for each in (in_ppb, in_mass)]
    assert rmses[0] == approx(rmses[1], rel=1e-3)
    assert [each["extrapolated"] for each in standards.eu_objectives(in_ppb)[:2]] == [True, False]
    unknown = trial("no2", 1.1)
    rows = standards.epa_targets(unknown) + standards.eu_objectives(unknown)
    assert {(row["passes"], row["reason"]) for row in rows} == {
        (None, "the reference's unit is not known")
    }


def test_particles_are_judged_on_daily_means_by_rmse_or_nrmse():
    [verdict] = standards.epa_targets(trial("pm25", 1.2, level=100))
    assert (verdict["n"], verdict["failed"]) == (12, [])
    assert verdict["rmse"] > 7

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from geocal.colocation import Campaign, fit, simulate_colocation
from geocal.colocation.catalogue import MODELS
from geocal.colocation.training import trial_of
from tests.colocation.campaigns import campaign_of, hourly, rmse, with_every_role
from tests.refusals import refusal


def test_auto_beats_a_line_later_and_its_interval_holds(table, auto):
    later = table[700:]
    found, line = auto.apply(later), fit(campaign_of(table[:700]), "linear").apply(later)
    assert rmse(found.calibrated, later.no2_ppb) < 0.7 * rmse(line.calibrated, later.no2_ppb)
    assert 0.85 < later.no2_ppb.between(found.calibrated_lower, found.calibrated_upper).mean() < 1


def test_the_last_fit_is_on_every_row_and_the_scores_are_forward():
    signal = np.tile([1.0, 2, 3, 4, 5], 20)
    table = hourly(signal=signal, truth=2 * signal + 10 * (np.arange(100) >= 70))
    model = fit(Campaign.from_table(table, time="time", reference="truth", inputs=["signal"]), "ls")
    assert model.description.scores["bias"] == pytest.approx(-10)
    assert_allclose(model.apply(table).calibrated, 2 * signal + 3)


@settings(max_examples=8)
@given(st.integers(1, 200), st.integers(0, 99))
def test_an_estimate_depends_on_neither_later_rows_nor_order_nor_other_devices(
    table, auto, n, seed
):
    rows = table[700:900]
    mixed = pd.concat([rows[:n], table[100:300].assign(id="other", time=rows.time.to_numpy())])
    found = auto.apply(mixed.sample(frac=1, random_state=seed), id="id").calibrated
    assert_allclose(found[rows.index[:n]], auto.apply(rows).calibrated[:n])


def test_the_lookback_is_enough(table, auto):
    recent = table[table.time >= table.time.max() - auto.lookback]
    whole, short = (auto.apply(rows).calibrated.iloc[-1] for rows in (table, recent))
    assert short == pytest.approx(whole, abs=0.1)


def test_flags_and_that_a_spike_does_not_echo(table, auto):
    rows = table[300:340].copy()
    clean = auto.apply(rows)
    rows.loc[310, "rh"], rows.loc[320, "no2_mv"], rows.loc[330, "time"] = 9.97e36, 5000, pd.NaT
    found = auto.apply(rows)
    assert found.calibrated_flag[lambda flags: flags != "ok"].to_dict() == {
        310: "missing_input", 320: "outside_training", 330: "no_time",
    }  # fmt: skip
    assert found.index[found.calibrated.isna()].tolist() == [310]
    assert_allclose(found.calibrated.loc[321:329], clean.calibrated.loc[321:329], atol=1)


def test_gaussian_still_estimates_with_an_input_missing(table):
    found = fit(campaign_of(table), "gaussian").apply(table.assign(o3_mv=np.nan))
    assert rmse(found.calibrated, table.no2_ppb) < table.no2_ppb.std()


def test_unnamed_devices_are_not_mixed_into_one_past(auto):
    fleet = simulate_colocation(5, devices=3)
    assert MODELS["auto"].design(campaign_of(fleet, id=None))[0].half_lives_s == []
    with refusal("--id"):
        auto.apply(fleet)


def test_a_general_model_levels_known_and_new_devices():
    fleet = simulate_colocation(devices=4)
    fleet.loc[fleet.id == "unit-2", "no2_mv"] += 30
    fleet.loc[fleet.id == "unit-4", "no2_mv"] -= 40
    model = fit(campaign_of(fleet[fleet.id != "unit-4"]), "quadratic")
    found = model.apply(fleet, id="id").join(fleet)
    errors = (found.calibrated - found.no2_ppb).groupby(found.id).mean()
    assert abs(errors).max() < 1.5  # Left as it is, unit-4 would be out by 80 ppb.
    assert set(found.id[found.calibrated_flag == "unknown_zero"]) == {"unit-4"}
    assert model.interval.zero_error > 0


def test_devices_at_different_sites_are_pooled_and_not_levelled():
    sites = [simulate_colocation(10, seed=seed).assign(id=str(seed)) for seed in (1, 2)]
    assert fit(campaign_of(pd.concat(sites)), "linear").calibrator.levelling is None


def test_splits():
    campaign = campaign_of(simulate_colocation(10, devices=2))
    for kind, runs in ("forward", 1), ("blocks", 8):
        trial = trial_of(campaign, "linear", kind)
        train, test = trial.train, trial.test
        assert (len(train), len(test), (np.diff(train) > 1).sum()) == (336, 144, runs - 1)
    trial = trial_of(campaign, "linear", "random")
    assert not set(campaign.times[trial.train]) & set(campaign.times[trial.test])


@pytest.mark.parametrize(
    ("name", "gas", "terms"),
    [
        ("linear-limited", "no2", "no2_mv-no2_aux temperature rh"),
        ("linear-limited", "o3", "o3_mv-o3_aux no2_mv-no2_aux temperature rh"),
        ("lasso", "o3", "temperature rh o3_mv o3_aux o3_mv-o3_aux"),
        ("ls-min", "no2", "no2_mv o3_mv no2_aux o3_aux co no pm25 pm10"),
        ("ratingen-6", "no2", "no2_mv-no2_aux temperature ref_o3"),
        ("airify-3", "no2", "no2_mv-no2_aux temperature AH o3_mv-o3_aux"),
        ("airify-2", "co", "co temperature no pm25"),
    ],
)
def test_models_take_the_inputs_that_their_papers_do(name, gas, terms):
    features, _ = MODELS[name].design(with_every_role(gas)[1])
    assert ["-".join(filter(None, term)) for term in features.terms] == terms.split()

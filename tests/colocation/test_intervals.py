import numpy as np
import pandas as pd
import pytest

from geocal.colocation import Campaign, fit
from tests.colocation.campaigns import hourly


def air(days, seed=0):
    """A sensor with steady noise, in weather whose warmth and dryness go together."""
    random = np.random.default_rng(seed)
    truth, (warmth, damp, noise) = random.gamma(4, 5, 24 * days), random.normal(size=(3, 24 * days))
    weather = {"temperature": 15 + 5 * warmth, "rh": 60 - 10 * warmth + damp}
    return hourly(truth=truth, signal=2 * truth + warmth + 3 * noise, **weather)


def fitted(table):
    columns = {"time": "time", "reference": "truth", "inputs": ["signal", "temperature", "rh"]}
    return fit(Campaign.from_table(table, **columns), "linear")


def width(model, table):
    found = model.apply(table)
    return (found.calibrated_upper - found.calibrated_lower).mean()


@pytest.fixture(scope="module")
def model():
    return fitted(air(60))


@pytest.mark.parametrize("seed", range(1, 4))
def test_a_steady_sensor_is_covered_without_much_waste(model, seed):
    rows = air(60, seed)
    found = model.apply(rows)
    assert 0.88 < rows.truth.between(found.calibrated_lower, found.calibrated_upper).mean() < 0.96


def test_usual_values_in_an_unseen_combination_widen_it(model):
    usual, muggy = (air(1)[:1].assign(signal=40, temperature=20, rh=rh) for rh in (50, 70))
    assert not model.apply(muggy).outside_training.any()
    assert width(model, muggy) == pytest.approx(2 * width(model, usual), rel=0.1)


def test_it_grows_with_the_time_since_the_colocation(model):
    rows = air(1).assign(signal=40, temperature=15, rh=60)
    now, soon, late = (
        width(model, rows.assign(time=rows.time + pd.Timedelta(days=days))) for days in (0, 61, 780)
    )
    assert soon == pytest.approx(now, rel=0.01)
    assert late == pytest.approx(2 * now, rel=0.01)  # √(1 + 12 / 4)


def test_the_same_errors_over_fewer_days_prove_less(model):
    hurried = air(60).assign(time=pd.date_range("2025", periods=1440, freq="5min"))
    assert width(fitted(hurried), air(1)) > 1.5 * width(model, air(1))


def test_it_holds_the_estimate_and_claims_no_negative_air_of_its_own(model):
    found = model.apply(air(1).assign(signal=np.linspace(-30, 30, 24)))
    assert found.calibrated.between(found.calibrated_lower, found.calibrated_upper).all()
    assert (found.calibrated_lower >= found.calibrated.clip(upper=0) - 1e-9).all()
    assert (found.calibrated_upper > 0).all()

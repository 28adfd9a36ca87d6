import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mgwr.gwr import GWR
from mgwr.sel_bw import Sel_BW
from numpy.testing import assert_allclose, assert_array_equal

from geocal import GaussianGWR, GlobalLinear, TooFewPairs


def points(count, seed=0, noise=1.0, varying=True):
    """Pairs over 200 km whose slope rises from 0.4 in the west to 0.8 in the east."""
    random = np.random.default_rng(seed)
    x, y = random.uniform(0, 200_000, (2, count))
    value, rh = random.uniform(5, 80, count), random.uniform(40, 95, count)
    slope = 0.4 + 0.4 * x / 200_000 if varying else 0.5
    reference = 2 + slope * value + random.normal(0, noise, count)
    return pd.DataFrame({"x": x, "y": y, "value": value, "rh": rh, "reference": reference})


def for_mgwr(pairs, inputs=("value",)):
    return pairs[["x", "y"]].to_numpy(), pairs[["reference"]].to_numpy(), pairs[[*inputs]].values


def mgwr_fit(pairs, bandwidth_m, inputs=("value",)):
    # mgwr's kernel is exp(-d²/2b²), and the paper's is exp(-d²/b²).
    bandwidth = bandwidth_m / np.sqrt(2)
    return GWR(*for_mgwr(pairs, inputs), bandwidth, kernel="gaussian", fixed=True, n_jobs=1)


@pytest.mark.parametrize("covariates", [(), ("rh",)])
@pytest.mark.parametrize("bandwidth_m", [30_000, 90_000])
def test_local_coefficients_equal_mgwrs(bandwidth_m, covariates):
    pairs, sensors = points(60), points(40, seed=1)
    inputs = ("value", *covariates)
    model = GaussianGWR(bandwidth_m, covariates).fit(pairs)
    at_pairs = mgwr_fit(pairs, bandwidth_m, inputs).fit().params
    xy, _, values = for_mgwr(sensors, inputs)
    elsewhere = mgwr_fit(pairs, bandwidth_m, inputs).predict(xy, values).params
    assert_allclose(model.coefficients(pairs)[model.names_], at_pairs, atol=1e-7)
    assert_allclose(model.coefficients(sensors)[model.names_], elsewhere, atol=1e-7)


@pytest.mark.parametrize("seed", range(4))
def test_bandwidth_scores_no_worse_than_mgwrs(seed):
    pairs = points(70, seed, noise=3)
    search = Sel_BW(*for_mgwr(pairs), kernel="gaussian", fixed=True, n_jobs=1)
    theirs, model = search.search(criterion="CV") * np.sqrt(2), GaussianGWR().fit(pairs)

    def cv_score(bandwidth_m):
        fit = mgwr_fit(pairs, bandwidth_m).fit()
        return np.sqrt(np.mean((fit.resid_response / (1 - fit.influ.ravel())) ** 2))

    assert cv_score(model.bandwidth_m_) <= cv_score(theirs) * (1 + 1e-8)
    assert model.cv_curve_[model.bandwidth_m_] == pytest.approx(cv_score(model.bandwidth_m_))


@pytest.mark.parametrize("model", [GlobalLinear, GaussianGWR])
def test_more_sensors_than_stations(model):
    """See pysal/mgwr#50."""
    sensors = points(3000, seed=1)
    fitted = model().fit(points(20, noise=0, varying=False))
    assert_allclose(fitted.predict(sensors), 2 + 0.5 * sensors.value, atol=1e-6)


def test_predicting_changes_nothing():
    """See pysal/mgwr#120."""
    pairs, few, many = points(30), points(10, seed=1), points(500, seed=2)
    copies = [table.copy() for table in (pairs, few, many)]
    model = GaussianGWR().fit(pairs)
    first = model.predict(few)
    model.predict(many)
    assert_array_equal(model.predict(few), first)
    for table, copy in zip((pairs, few, many), copies, strict=True):
        pd.testing.assert_frame_equal(table, copy)


@pytest.mark.parametrize(
    ("count", "name"), [(1, "offset"), (3, "global"), (12, "spatial"), (43, "spatial")]
)
def test_small_networks_name_their_model(count, name):
    """See pysal/mgwr#96."""
    model = GaussianGWR().fit(points(count))
    assert model.model_ == name
    assert np.isfinite(model.predict(points(100, seed=1))).all()


def test_no_pairs_gives_the_counts():
    with pytest.raises(TooFewPairs, match=r"Found 0 .* at least 1"):
        GaussianGWR().fit(points(0))


def test_remote_and_singular_fits_fall_back_to_the_global_line():
    pairs = points(30)
    pairs.loc[0, ["x", "y"]] = 2e6, 0
    model = GaussianGWR(20_000).fit(pairs)
    sensors = pd.DataFrame({"x": [2e6, -3e6, 1e5], "y": [0, 0, 1e5], "value": 30.0})
    assert model.coefficients(sensors).fit.tolist() == ["singular", "remote", "local"]
    assert_allclose(model.predict(sensors)[:2], model.global_.predict(sensors)[:2])


def test_a_covariate_is_recovered_and_may_be_missing():
    pairs = points(40, noise=0, varying=False)
    pairs["reference"] -= 0.1 * pairs.rh - 20
    model = GlobalLinear(["rh"]).fit(pairs)
    assert_allclose(model.coefficients_, [22, 0.5, -0.1])
    dry = pd.DataFrame({"value": [40.0], "rh": np.nan})
    assert_allclose(model.predict(dry), 42 - 0.1 * pairs.rh.mean())


@given(st.lists(st.tuples(*[st.integers(0, 3)] * 4), min_size=1, max_size=14))
def test_degenerate_pairs_give_finite_concentrations(rows):
    pairs = pd.DataFrame(rows, columns=["x", "y", "value", "reference"]) * [5000, 5000, 20, 20]
    predicted = GaussianGWR().fit(pairs).predict(points(20))
    assert np.isfinite(predicted).all()
    assert (predicted >= 0).all()

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern

from geocal.mapping.intervals import ErrorQuantile
from geocal.mapping.kriging import Covariance, CovarianceModels, Kriging
from geocal.neighbours import squared_distances


def drawn(count, range_m, nugget, seed=0, side_m=200_000):
    random = np.random.default_rng(seed)
    xy = random.uniform(0, side_m, (count, 2))
    covariance = (1 - nugget) * np.exp(-cdist(xy, xy) / range_m) + nugget * np.eye(count)
    return xy, 5 + np.linalg.cholesky(covariance) @ random.normal(size=count)


def test_predictions_equal_scikit_learns_gaussian_process():
    xy, values = drawn(50, 30_000, 0.2)
    noise = np.linspace(0.1, 0.5, 50)
    targets = np.random.default_rng(1).uniform(0, 200_000, (6000, 2))
    # A very wide constant term is ordinary kriging's unknown mean.
    kernel = 0.8 * Matern(30_000, nu=0.5) + ConstantKernel(1e6)
    oracle = GaussianProcessRegressor(kernel, alpha=noise, optimizer=None).fit(xy, values)
    (found,), variance, _ = Kriging(xy, Covariance(30_000, 0.2), noise).predict(
        values[None], targets
    )
    expected, deviation = oracle.predict(targets, return_std=True)
    assert_allclose(found, expected, atol=1e-4)
    assert np.corrcoef(variance, deviation**2)[0, 1] > 0.85


def test_the_leave_one_out_shortcut_equals_refitting():
    xy, values = drawn(12, 60_000, 0.3)
    errors = Kriging(xy, Covariance(60_000, 0.3)).leave_one_out(values)
    for left in range(12):
        kept = np.arange(12) != left
        refit = Kriging(xy[kept], Covariance(60_000, 0.3))
        predicted = refit.predict(values[None, kept], xy[[left]])[0].item()
        assert errors[left] == pytest.approx(values[left] - predicted)


@pytest.mark.parametrize(("range_m", "nugget"), [(10_000, 0.15), (30_000, 0.4), (90_000, 0.03)])
def test_the_covariance_is_recovered(range_m, nugget):
    hours = (drawn(250, range_m, nugget, seed) for seed in range(10))
    found = CovarianceModels().average(
        sum(CovarianceModels().log_likelihoods(*hour) for hour in hours)
    )
    assert found == pytest.approx((range_m, nugget), rel=0.3)


def test_the_half_width_covers_nine_errors_in_ten_and_a_little_more():
    random = np.random.default_rng(0)
    width = ErrorQuantile().half_width(random.standard_t(4, 3000), 0.5, stations=70)
    assert 0.89 < np.mean(abs(random.standard_t(4, 20_000)) < width) < 0.93


@pytest.mark.parametrize("count", [1, 5, 22, 23, 200])
def test_squared_distances_equal_scipys(count):
    targets, points = np.random.default_rng(count).uniform(5e6, 5.3e6, (2, count, 3))
    expected = cdist(targets, points, "sqeuclidean")
    np.testing.assert_allclose(squared_distances(targets, points), expected, atol=1e-3)

"""The Gaussian process against scikit-learn's and against known truth."""

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, Matern

from geocal import Area, Grid
from geocal.mapping.intervals import error_quantile
from geocal.mapping.spatial.covariance import EVERYWHERE, Kernel, Places, Term
from geocal.mapping.spatial.gaussian_process import GaussianProcess
from geocal.mapping.spatial.kriging import ordinary_kriging
from geocal.mapping.spatial.lattice import on_lattice
from geocal.mapping.spatial.learning import Evidence, Prior, Sample, learn, slope_posterior
from geocal.mapping.spatial.patches import Patches
from geocal.neighbours import gaussian_sum, squared_distances


def places(xy, short=0.3, long=0.6):
    terms = [Term.of(Kernel(5000), short**0.5), Term.of(Kernel(60_000), long**0.5)]
    return Places(xy, [*terms, Term.of(EVERYWHERE, 1)])


def drawn(count, seed=0, noise=0.1, draws=1, **variances):
    """Half of the places are spread out, and half are in three towns."""
    random = np.random.default_rng(seed)
    xy = random.uniform(0, 200_000, (count, 2))
    xy[::2] = xy[:3][np.arange(len(xy[::2])) % 3] + random.normal(0, 4000, xy[::2].shape)
    covariance = places(xy, **variances).covariance(places(xy, **variances)) + noise * np.eye(count)
    return xy, np.linalg.cholesky(covariance) @ random.normal(size=(count, draws))


def process(xy, values, noise=0.1, most=10_000):
    return GaussianProcess(places(xy), values, noise * np.ones(len(xy)), Patches(xy, most))


def test_the_posterior_equals_scikit_learns():
    (xy, values), noise = drawn(60), np.linspace(0.05, 0.5, 60)
    targets = np.random.default_rng(1).uniform(0, 200_000, (3000, 2))
    kernel = 0.3 * Matern(5000, nu=0.5) + 0.6 * RBF(20_000 / 2**0.5) + ConstantKernel(1)
    oracle = GaussianProcessRegressor(kernel, alpha=noise, optimizer=None).fit(xy, values[:, 0])
    terms = [Term.of(Kernel(5000), 0.3**0.5), Term.of(Kernel(20_000, 2), 0.6**0.5)]
    terms.append(Term.of(EVERYWHERE, 1))
    ours = GaussianProcess(Places(xy, terms), values, noise, Patches(xy))
    mean, variance = ours.predict(Places(targets, terms))
    expected, sd = oracle.predict(targets, return_std=True)
    assert_allclose(mean[:, 0], expected, atol=1e-4)
    assert_allclose(variance, sd**2, atol=1e-4)


@pytest.mark.parametrize("with_partner", [False, True])
def test_leaving_one_out_equals_refitting(with_partner):
    xy, values = drawn(12)
    xy[6:] = xy[:6]
    partner = np.roll(np.arange(12), 6) if with_partner else np.arange(12)
    errors, variances = process(xy, values).leave_one_out(partner)
    for row in range(12):
        kept = np.delete(np.arange(12), [row, partner[row]])
        mean, variance = process(xy[kept], values[kept]).predict(places(xy[[row]]))
        assert errors[row] == pytest.approx(values[row] - mean[0], abs=1e-3)
        assert variances[row] == pytest.approx(variance[0] + 0.1, abs=1e-3)


@pytest.mark.parametrize("seed", [0, 1])
def test_patches_agree_with_the_whole_and_leave_no_seam(seed):
    xy, values = drawn(900, seed)
    whole, patched = process(xy, values), process(xy, values, most=128)
    assert len(patched.patches.all) > 10
    errors = [each.leave_one_out().mean for each in (whole, patched)]
    assert np.std(errors[0] - errors[1]) < 0.04 * values.std()
    line = places(np.linspace([-40_000, 10_000], [240_000, 190_000], 8000))
    difference = (patched.predict(line).mean - whole.predict(line).mean)[:, 0]
    assert difference.std() < 0.05 * values.std()
    assert abs(np.diff(difference)).max() < abs(difference).max() / 20


@given(st.integers(0, 1000), st.integers(1, 400), st.sampled_from([0, 50, 1e5]))
def test_every_place_has_a_patch_and_no_patch_is_large(seed, count, spread_m):
    random = np.random.default_rng(seed)
    patches = Patches(random.normal(0, spread_m, (count, 2)).round(), most=32)
    assert max(len(patch.starts) for patch in patches.all) <= 32 + 64
    own = np.concatenate([patch.own for patch in patches.all])
    assert len(own) == len(set(own))
    assert len(own) == count or spread_m < 1000
    total = np.zeros(200)
    for _, rows, share in patches.shares(random.normal(0, 3 * spread_m + 10, (200, 2))):
        total[rows] += share
    assert total.min() > 0.2


def test_variances_and_slopes_are_recovered_and_an_odd_reading_gets_more_noise():
    xy, values = drawn(500, noise=0.05, draws=6, short=0.4, long=0.15)
    regressors = np.random.default_rng(1).normal(size=(500, 6, 1))
    values += 0.7 * regressors[..., 0]
    values[100] += 2
    prior, priors = Evidence.prior(np.log([0.2, 0.3, 0.08]), 2), [Prior(0, 1)]
    sample, guess = Sample(values, regressors, np.ones(6), np.ones(500)), np.ones(500)
    learnt = learn(places(xy, 1, 1), sample, Patches(xy), prior, priors, guess, degrees=4)
    assert_allclose(np.exp((prior + learnt.of_variances).mean), [0.4, 0.15, 0.05], rtol=0.4)
    assert slope_posterior(priors, learnt.of_slopes).mean == pytest.approx(0.7, abs=0.03)
    assert learnt.inflation[100] > 3 * np.median(learnt.inflation)


@pytest.mark.parametrize(("estimate", "expected"), [(0.1, 0), (0.5, 0.48)])
def test_only_clear_evidence_widens_a_prior(estimate, expected):
    likelihood = Evidence.prior(np.array([estimate]), 0.05)
    found = slope_posterior([Prior(0, 0.01, widest=1)], likelihood).mean
    assert found == pytest.approx(expected, abs=0.02)


def test_ordinary_kriging_is_nearly_as_good_as_knowing_the_covariance():
    xy, values = drawn(400)
    shown, hidden = slice(0, 300), slice(300, None)
    best = process(xy[shown], values[shown]).predict(places(xy[hidden])).mean[:, 0]
    found = ordinary_kriging(xy[shown], 5 + values[shown, 0], xy[hidden]) - 5
    assert np.std(found - values[hidden, 0]) < 1.08 * np.std(best - values[hidden, 0])


@pytest.mark.parametrize("crs", [None, "EPSG:3857"])
def test_the_lattice_gives_the_exact_map_from_far_fewer_places(crs):
    grid = Grid(Area.within(shapely.Point(20, 50).buffer(1.2), crs), 800)
    xy, values = drawn(40)
    xy += grid.centres.mean(axis=0) - 100_000
    fitted, asked = process(xy, values), []

    def evaluate(targets):
        asked.append(len(targets))
        return fitted.predict(places(targets)).mean.T

    quick, exact = on_lattice(evaluate, grid, xy), evaluate(grid.centres)
    assert asked[0] < asked[1] / 10
    assert abs(quick - exact).max() < 0.01 * np.ptp(exact)


def test_a_gaussian_sum_equals_the_plain_one_and_has_no_jumps():
    random = np.random.default_rng(0)
    points, values = random.uniform(0, 30_000, (60, 2)), random.uniform(0, 1, 60)
    line = np.linspace([0, 0], [30_000, 30_000], 5000)
    plain = np.exp(-cdist(line, points, "sqeuclidean") / 2000**2) @ values
    assert_allclose(gaussian_sum(points, values, line, 2000), plain, atol=0.005)
    crowded = gaussian_sum(points, values, line, 15_000)
    assert abs(np.diff(crowded)).max() < 0.005 * crowded.max()


def test_the_error_quantile_holds_nine_errors_in_ten():
    random = np.random.default_rng(0)
    width = error_quantile(random.standard_t(4, 3000), np.ones(3000))
    assert np.mean(abs(random.standard_t(4, 20_000)) < width) == pytest.approx(0.9, abs=0.015)


@pytest.mark.parametrize("count", [1, 200])
def test_squared_distances_equal_scipys(count):
    targets, points = np.random.default_rng(count).uniform(5e6, 5.3e6, (2, count, 3))
    expected = cdist(targets, points, "sqeuclidean")
    assert_allclose(squared_distances(targets, points), expected, atol=1e-3)

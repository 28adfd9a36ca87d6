import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime
from scipy.spatial import KDTree
from sklearn import base, ensemble, kernel_ridge, linear_model, neighbors, preprocessing
from sklearn.model_selection import cross_val_score

from geocal.colocation import estimators as es
from geocal.colocation.estimators.alphasense import Cell, cell_ppb
from geocal.colocation.estimators.kernels import loss
from geocal.colocation.estimators.parametric import aic
from geocal.colocation.estimators.trees import BOOSTING
from geocal.errors import InputError
from tests.colocation.campaigns import CELLS, rmse

random = np.random.default_rng(0)
X, NEW = random.normal(10, 2, (2, 240, 3))


def curved(X):
    return 20 + 5 * np.sin(X[:, 0] / 2) + X[:, 1]


Y = curved(X) + random.normal(0, 0.1, len(X))
SCALER = preprocessing.StandardScaler().fit(X)


def test_a_line_tolerates_inputs_that_are_differences_of_others():
    def widened(X):
        return np.c_[X, X[:, 0] - X[:, 1]]

    expected = linear_model.LinearRegression().fit(X, Y).predict(NEW)
    assert_allclose(es.Polynomial().fit(widened(X), Y).predict(widened(NEW)), expected)


@pytest.mark.parametrize(
    ("terms", "degree", "only"), [("quadratic", 2, False), ("crossed", 3, True)]
)
def test_polynomials_have_the_papers_terms(terms, degree, only):
    expand = preprocessing.PolynomialFeatures(degree, interaction_only=only).fit(X)
    line = linear_model.LinearRegression(tol=1e-12).fit(expand.transform(X), Y)
    assert_allclose(
        es.Polynomial(terms).fit(X, Y).predict(NEW), line.predict(expand.transform(NEW))
    )


def test_root_log_recovers_airifys_equation_with_wind():
    inputs = np.random.default_rng(1).uniform(1, 359, (200, 6))
    no2, o3, rh, temperature, speed, direction = inputs.T
    truth = 3 + 2 * no2**0.5 - np.log(o3) + 1e-3 * rh**2 + 0.1 * temperature - speed**0.5
    truth += 4 * (abs(direction - 90) < 22.5)
    assert_allclose(es.RootLog().fit(inputs, truth).predict(inputs), truth)
    with pytest.raises(InputError, match="above zero"):
        es.RootLog().fit(-inputs, truth)


def test_aic_keeps_only_what_matters():
    assert aic(np.array([1.0, -1, 2, -2]), 2) == pytest.approx(4 * np.log(2.5) + 4)
    noise = np.random.default_rng(3).normal(size=len(X))
    assert es.Stepwise().fit(X, 2 * X[:, 0] - X[:, 2] + noise).kept_.tolist() == [True, False, True]


def test_lasso_neighbours_and_kernel_ridge_agree_with_scikit_learn():
    for ours, theirs in (
        (es.Lasso(), lambda m: linear_model.Lasso(m.penalty_)),
        (es.Neighbours(), lambda m: neighbors.KNeighborsRegressor(m.count_)),
        (
            es.Neighbours(True),
            lambda m: neighbors.KNeighborsRegressor(m.count_, weights="distance"),
        ),
        (
            es.KernelRidge(),
            lambda m: kernel_ridge.KernelRidge(m.penalty_, kernel="rbf", gamma=m.gamma_),
        ),
    ):
        expected = theirs(ours.fit(X, Y)).fit(SCALER.transform(X), Y).predict(SCALER.transform(NEW))
        assert_allclose(ours.predict(NEW), expected, rtol=1e-5)


def test_neighbours_break_ties_as_released_models_did():
    coarse, new = X[:, :1].round(), NEW[:, :1].round()
    model = es.Neighbours().fit(coarse, Y)
    _, nearest = KDTree(model.rows_).query((new - model.mean_) / model.scale_, model.count_)
    assert_allclose(model.predict(new), Y[nearest].mean(axis=1))


def test_stored_trees_predict_as_scikit_learns_forest():
    forest = ensemble.RandomForestRegressor(
        300, max_depth=10, min_samples_split=9, max_features=3, random_state=0
    )
    expected = forest.fit(SCALER.transform(X), Y).predict(SCALER.transform(NEW))
    assert_allclose(es.Forest().fit(X, Y).predict(NEW), expected)


def test_stored_trees_predict_as_scikit_learns_boosting():
    rows, new = X.astype(np.float32), NEW.astype(np.float32)
    theirs = ensemble.HistGradientBoostingRegressor(**BOOSTING).fit(rows, Y - 0.4 * X[:, -1])
    assert_allclose(es.Boosted().fit(X, Y).predict(NEW), theirs.predict(new) + 0.4 * NEW[:, -1])


@pytest.mark.parametrize("kind", [es.Network, es.Nystroem, es.NadarayaWatson, es.Clusters, es.Tree])
def test_flexible_models_beat_a_line_on_a_curve(kind):
    line = rmse(es.Polynomial().fit(X, Y).predict(NEW), curved(NEW))
    assert rmse(kind().fit(X, Y).predict(NEW), curved(NEW)) < 0.8 * line


def test_the_hybrid_reaches_beyond_its_training():
    model = es.Hybrid([0]).fit(X[:, :1], 3 * X[:, 0])
    assert_allclose(model.predict([[10], [40]]), [30, 120], atol=0.3)


def test_gaussian_is_the_conditional_mean_with_or_without_an_input():
    a, b, noise = np.random.default_rng(2).normal(size=(3, 20_000))
    b = 0.6 * a + 0.8 * b
    model = es.Gaussian().fit(np.c_[np.exp(a), b], a + b + noise)
    assert_allclose(model.predict([[np.e, 1], [np.e, np.nan]]), [2, 1.6], atol=0.06)


def test_the_metrics_gradient_is_right_and_it_ignores_noise():
    rows, y, start = SCALER.transform(X[:30]), Y[:30], random.normal(0, 0.5, 9)
    numeric = approx_fprime(start, lambda flat: loss(flat, rows, y)[0], 1e-7)
    assert_allclose(loss(start, rows, y)[1], numeric, rtol=1e-3, atol=1e-3)
    plain, learnt = (es.Neighbours(True, learnt).fit(X, Y) for learnt in (False, True))
    assert rmse(learnt.predict(NEW), curved(NEW)) < 0.7 * rmse(plain.predict(NEW), curved(NEW))


@pytest.mark.parametrize(
    # At 25 °C, with W = 14, A = 4, W0 = -11 and A0 = -4 mV.
    ("formula", "millivolts"),
    [(1, 14 - 0.5 * 4), (2, 14 - 0.85 * 2.75 * 4), (3, 14 + 7 - 0.7 * 4), (4, 14 + 11 - 0.25)],
)
def test_alphasense_worked_values(formula, millivolts):
    assert cell_ppb(formula, "no2", Cell(*CELLS["no2"]), 25, 250, 220) == pytest.approx(
        millivolts / 0.282
    )


def test_alphasense_ozone_is_oxidants_less_no2():
    row = [[20, 250, 220, 271, 254]]
    model = es.Alphasense(1, list(CELLS.values())).fit(row, [0])
    assert_allclose(model.predict(row), (30 - 1.7 * 2) / 0.331 - (14 - 0.6 * 4) / 0.282)
    with pytest.raises(InputError, match="AS2 divides"):
        es.Alphasense(2, [Cell(225, 216, 236, 216, 0.282)]).fit([row[0][:3]], [0])


def test_the_blend_finds_a_straight_truth_and_follows_it_far_beyond_training():
    model = es.Blend().fit(X, 2 * X[:, 0] + random.normal(0, 0.05, len(X)))
    assert model.weights_[:3].sum() > 0.95
    assert_allclose(model.predict([[10, 10, 10], [300, 10, 10]]), [20, 600], rtol=0.01)


def test_the_blend_ignores_glitches_in_either_instrument():
    spoilt, y = X.copy(), Y.copy()
    spoilt[np.argsort(Y)[120], 0], y[np.argmin(abs(X - 10).sum(axis=1))] = 5000, 8000
    assert rmse(es.Blend().fit(spoilt, y).predict(NEW), curved(NEW)) < 0.7


def test_they_work_with_scikit_learns_tools():
    assert base.clone(es.Neighbours(weighted=True)).get_params() == {
        "weighted": True,
        "learnt": False,
    }
    assert cross_val_score(es.Polynomial("quadratic"), X, Y, cv=3).min() > 0.8

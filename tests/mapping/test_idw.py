import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geocal import idw
from geocal.mapping.idw import Softening, interpolate
from geocal.neighbours import tree_of


def test_only_the_nearest_count():
    """See OSGeo/gdal#7957."""
    points = np.array([[0, -30_000], [9000, 0], [0, 2000], [1000, 0]])
    values = np.array([900, 500, 40, 10])
    assert idw(points, values, np.zeros((1, 2)), neighbours=2) == pytest.approx(16)


def test_a_target_on_a_point_takes_its_value():
    points = np.array([[0, 0], [100, 0]])
    np.testing.assert_allclose(idw(points, np.array([3.0, 80]), points), [3, 80], atol=1e-6)


@given(st.integers(0, 1000), st.integers(1, 60), st.booleans())
def test_results_lie_within_the_values_in_any_row_order(seed, count, softened):
    random = np.random.default_rng(seed)
    points, targets = random.uniform(0, 50_000, (count, 2)), random.uniform(0, 50_000, (40, 2))
    values, weights = random.uniform(0.1, 100, (2, count))

    def field(order):
        chosen = {"weights": weights[order], "softening": Softening()} if softened else {}
        found = interpolate(tree_of(points[order]), {"v": values[order]}, targets, **chosen)
        return found.values["v"]

    found = field(np.arange(count))
    assert values.min() - 1e-9 <= found.min() <= found.max() <= values.max() + 1e-9
    np.testing.assert_allclose(field(random.permutation(count)), found)


def test_softening_leaves_no_bulls_eye_at_any_spacing():
    for spacing in 1000, 20_000:
        points = np.mgrid[-5:6, -5:6].reshape(2, -1).T * spacing
        values = np.where((points == 0).all(axis=1), 30.0, 20.0)
        at = np.zeros((1, 2))
        assert idw(points, values, at) == pytest.approx(30)
        assert (
            interpolate(tree_of(points), {"v": values}, at, softening=Softening()).values["v"] < 24
        )

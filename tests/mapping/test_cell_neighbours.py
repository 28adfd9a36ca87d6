import numpy as np
import pytest

from geocal.mapping import cell_neighbours
from geocal.neighbours import nearest, tree_of


def hours(random, dimensions, rounded):
    """Sensors that drop out, join, move, share a spot, and for a while are lost over a district."""
    network = random.uniform(0, 100_000, (600, dimensions))
    network = network.round(-3) if rounded else network
    network[:5] = network[5:10]
    for hour in range(30):
        network[random.integers(600)] += 1000
        present = (random.random(600) > 0.04) & (np.arange(600) < 570 + hour)
        if 10 <= hour < 13:
            present &= network[:, 0] > 10_000
        yield random.permutation(network[present][: 8 if hour == 20 else None])


@pytest.mark.parametrize(("dimensions", "rounded"), [(2, False), (2, True), (3, False)])
def test_kept_neighbours_are_exactly_those_of_a_new_search(dimensions, rounded):
    random = np.random.default_rng(dimensions)
    cells = random.uniform(0, 100_000, (400, dimensions)).round(-3)
    for positions in hours(random, dimensions, rounded):
        for _ in range(2):
            found = cell_neighbours.nearest_again(tree_of(positions), cells, 12)
            np.testing.assert_array_equal(found, nearest(positions, cells, 12))


def test_a_network_may_shrink_to_fewer_than_the_neighbours():
    network, cells = np.random.default_rng(0).uniform(0, 100_000, (2, 63, 2))
    for size in range(63, 0, -1):
        found = cell_neighbours.nearest_again(tree_of(network[:size]), cells, 55)
        np.testing.assert_array_equal(found, nearest(network[:size], cells, 55))


def test_a_network_that_loses_a_few_sensors_is_not_searched_again(monkeypatch):
    random, searched = np.random.default_rng(0), []
    network, cells = random.uniform(0, 100_000, (2, 400, 2))

    def counted(points, targets, count=1):
        searched.append(len(targets))
        return nearest(points, targets, count)

    monkeypatch.setattr(cell_neighbours, "nearest", counted)
    for hour in range(12):
        cell_neighbours.nearest_again(tree_of(network[hour:]), cells, 12)
    assert searched == [400] * 3

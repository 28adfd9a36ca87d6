"""The shortcuts for many stations and many cells, against the exact forms."""

import numpy as np
import pandas as pd
import pytest
import shapely

import geocal
from geocal.mapping.kriging import Covariance, Kriging
from geocal.mapping.local_kriging import MOST_STATIONS, LocalKriging
from tests.towns import START, town


@pytest.fixture(params=[0, 1])
def field(request):
    random = np.random.default_rng(request.param)
    xy = random.uniform(0, 600_000, (600, 2))
    values = np.sin(xy[:, 0] / 40_000) + np.cos(xy[:, 1] / 70_000) + random.normal(0, 0.2, 600)
    return xy, values, *(kind(xy, Covariance(60_000, 0.15)) for kind in (Kriging, LocalKriging))


def test_patches_agree_with_kriging_the_whole(field):
    xy, values, whole, local = field
    targets = xy[:300] + 9000
    difference = local.predict(values[None], targets)[0] - whole.predict(values[None], targets)[0]
    assert difference.std() < 0.02 * values.std()
    assert np.std(local.leave_one_out(values) - whole.leave_one_out(values)) < 0.02 * values.std()


def test_patches_leave_no_seam(field):
    _, values, whole, local = field
    line = np.linspace([-100_000, 50_000], [700_000, 550_000], 20_000)
    exact, blended = (each.predict(values[None], line).values for each in (whole, local))
    assert abs(np.diff(blended - exact)).max() < abs(blended - exact).max() / 20


def test_a_large_network_on_a_fine_grid_is_mapped_as_the_exact_forms_would(monkeypatch):
    network = geocal.simulate(1500, 300, 1, boundary=shapely.box(0, 44, 10, 50))
    tables, settings = (network.sensors, network.stations), {"boundary": network.boundary}
    quick = geocal.run_hour(*tables, **settings).surface.values
    monkeypatch.setattr("geocal.mapping.lattice.MANY_TARGETS", np.inf)
    by_cell = geocal.run_hour(*tables, **settings).surface.values
    for module in "local_kriging", "fusion.regression":
        monkeypatch.setattr(f"geocal.mapping.{module}.WHOLE_STATIONS", 1000)
    exact = geocal.run_hour(*tables, **settings).surface.values
    np.testing.assert_array_equal(np.isnan(quick), np.isnan(exact))
    assert 0 < np.nanquantile(abs(quick / by_cell - 1), 0.99) < 0.02
    assert 0 < np.nanmean(abs(by_cell / exact - 1)) < 0.02


def test_too_many_stations_are_refused():
    stations = pd.DataFrame({"id": range(MOST_STATIONS + 1), "time": START, "lon": 10, "lat": 50})
    with pytest.raises(geocal.InputError, match="over 40,000 stations"):
        geocal.run_hour(town()[0], stations.assign(pm25=9))

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from scipy.stats import linregress

import geocal
from geocal.report import NotAvailable, gwr_diagnostics


def pairs_of(result):
    return result.stations[result.stations["flag"] == "ok"].dropna(subset="sensor_value")


def test_mgwr_is_given_the_papers_kernel(results):
    """Without the √2, the hat matrix would be another."""
    result = results["paper"]
    pairs, found = pairs_of(result), gwr_diagnostics(result)
    design, n = np.column_stack([np.ones(len(pairs)), pairs["sensor_value"]]), len(pairs)
    squared = cdist(pairs[["x", "y"]], pairs[["x", "y"]], "sqeuclidean")
    weights = np.exp(-squared / result.summary["bandwidth_m"] ** 2)
    hat = np.array(
        [
            row @ np.linalg.solve(design.T * weight @ design, design.T * weight)
            for row, weight in zip(design, weights, strict=True)
        ]
    )
    k, sse = np.trace(hat), ((pairs["value"] - hat @ pairs["value"]) ** 2).sum()
    aicc = n * np.log(2 * np.pi * sse / n) + n * (n + k) / (n - 2 - k)
    assert_allclose(found.models.loc["spatial", ["parameters", "aicc"]], [k, aicc], rtol=1e-5)
    fitted = found.local["intercept"] + found.local["slope"] * pairs["sensor_value"]
    assert_allclose(fitted, pairs["fitted_spatial"], rtol=1e-5)


@pytest.mark.parametrize("method", ["paper", "auto"])
def test_the_global_model_is_ordinary_least_squares(results, method):
    pairs, found = pairs_of(results[method]), gwr_diagnostics(results[method])
    line = linregress(pairs["sensor_value"], pairs["value"])
    assert_allclose(found.coefficients["global"], [line.intercept, line.slope])
    assert_allclose(found.coefficients["global_error"], [line.intercept_stderr, line.stderr])
    assert found.models.loc["global", "r2"] == pytest.approx(line.rvalue**2)


def test_covariates_are_part_of_the_diagnosed_model(network):
    method = {"name": "paper", "covariates": ["rh"]}
    result = geocal.run_hour(network.sensors, network.stations, method=method, resolution=20_000)
    found = gwr_diagnostics(result)
    assert list(found.coefficients.index) == ["intercept", "slope", "slope_rh"]
    in_sample = result.summary["scores"]["in_sample"]["spatial"]
    assert found.models.loc["spatial", "r2"] == pytest.approx(in_sample["r2"], abs=1e-4)


def test_singular_local_fits_are_explained(results):
    result = results["paper"]
    narrow = replace(result, summary=result.summary | {"bandwidth_m": 10.0})
    with pytest.raises(NotAvailable, match="singular"):
        gwr_diagnostics(narrow)


@pytest.mark.parametrize("column", ["value", "sensor_value"])
def test_readings_that_do_not_vary_are_explained(results, column):
    result = results["paper"]
    with pytest.raises(NotAvailable, match="nothing to diagnose"):
        gwr_diagnostics(replace(result, stations=result.stations.assign(**{column: 7.0})))

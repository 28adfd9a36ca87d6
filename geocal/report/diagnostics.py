"""mgwr's statistics for the published regression. All of them are in-sample."""

import math
import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd

from geocal.area import fitting_crs, project
from geocal.mapping.spatial.gwr import GaussianGWR
from geocal.report.drawing import NotAvailable
from geocal.report.hour_view import Hour, view_of


@dataclass(frozen=True, eq=False)
class Diagnostics:
    """The regression of the stations on their sensors' readings, as mgwr fits it.

    Attributes
    ----------
    bandwidth_m : float
        b in exp(-d²/b²). mgwr's own kernel is exp(-d²/2b²), so it is given b / √2. [m]
    models : pandas.DataFrame
        `parameters` (effective), `aicc`, `r2`, `adjusted_r2` and `sigma` [µg/m³], for the
        `global` and the `spatial` model. AICc is NaN where too few stations are left over.
    coefficients : pandas.DataFrame
        By term: the `global` estimate and its `global_error`; the `min`, `median` and `max` of
        the local ones, and their `median_error`.
    local : pandas.DataFrame
        At each station's `x` and `y`: `local_r2`, each term, and its `<term>_error`.
    """

    bandwidth_m: float
    models: pd.DataFrame
    coefficients: pd.DataFrame
    local: pd.DataFrame

    @property
    def mgwr_bandwidth_m(self) -> float:
        """The bandwidth to give mgwr, to repeat the fit. [m]"""
        return self.bandwidth_m / math.sqrt(2)


def gwr_diagnostics(hour: Hour) -> Diagnostics:
    """Fit an hour's station–sensor pairs again with mgwr, for its in-sample statistics.

    The bandwidth is the hour's own under the published method. The default method fits another
    model, so the published regression's bandwidth is then found by cross-validation.

    Parameters
    ----------
    hour : HourResult or HourView
        From `geocal.run_hour`, or from `load_hour`.

    Returns
    -------
    Diagnostics

    Raises
    ------
    NotAvailable
        If the pairs are too few or too alike, or some local fits are singular.

    Examples
    --------
    >>> from geocal import report
    >>> list(report.gwr_diagnostics(report.load_hour("maps", "2025-01-15T08:00Z")).models.index)
    ['global', 'spatial']
    """
    view = view_of(hour)
    pairs = view.instruments.pairs
    inputs = pairs.drop(columns=["lon", "lat", "x", "y", "value"])
    inputs = inputs.fillna(inputs.mean()).loc[:, inputs.nunique() > 1]
    bandwidth_m = None
    if "sensor_value" in inputs:
        # The rasters' CRS need not be true to distance.
        lon, lat = pairs["lon"].to_numpy(), pairs["lat"].to_numpy()
        xy = project(lon, lat, fitting_crs(lon, lat))
        bandwidth_m = view.summary["bandwidth_m"]
        if view.summary["method"] != "paper":
            table = inputs.assign(value=inputs["sensor_value"], reference=pairs["value"])
            model = GaussianGWR(covariates=inputs.columns[1:])
            bandwidth_m = model.fit(table.assign(x=xy[:, 0], y=xy[:, 1])).bandwidth_m_
    if not bandwidth_m:
        raise NotAvailable(
            f"mgwr has nothing to diagnose: this hour's station–sensor pairs ({len(pairs)}) are "
            "too few or too alike for a spatial regression."
        )
    if pairs["value"].nunique() == 1:
        raise NotAvailable("mgwr has nothing to diagnose: every station reads the same.")
    with warnings.catch_warnings():
        # Ill-conditioned fits warn at every station; the result is checked instead.
        warnings.simplefilter("ignore")
        try:
            return _fit(pairs, xy, inputs, bandwidth_m)
        except np.linalg.LinAlgError:
            raise NotAvailable(
                f"mgwr cannot fit this hour: at a bandwidth of {bandwidth_m / 1000:,.1f} km some "
                "stations have too few neighbours, and their local regressions are singular."
            ) from None


def _fit(
    pairs: pd.DataFrame, xy: np.ndarray, inputs: pd.DataFrame, bandwidth_m: float
) -> Diagnostics:
    # This import takes seconds, which the period's report and most plots need not pay.
    from mgwr.gwr import GWR

    def fit(width: float):  # type: ignore[no-untyped-def]
        arrays = xy, pairs[["value"]].to_numpy(), inputs.to_numpy()
        return GWR(*arrays, width, kernel="gaussian", fixed=True, n_jobs=1).fit()

    # With an infinite bandwidth every weight is 1, which is ordinary least squares.
    whole, spatial = fit(np.inf), fit(bandwidth_m / math.sqrt(2))
    if not (np.isfinite(spatial.bse).all() and len(pairs) > spatial.ENP):
        raise np.linalg.LinAlgError
    models = {
        name: {
            "parameters": model.ENP,
            # The correction divides by n - parameters - 2, and changes sign beyond it.
            "aicc": model.aicc if len(pairs) - model.ENP > 2 + 1e-6 else np.nan,
            "r2": model.R2,
            "adjusted_r2": model.adj_R2 if len(pairs) - model.ENP > 1 + 1e-6 else np.nan,
            "sigma": math.sqrt(model.sigma2),
        }
        for name, model in {"global": whole, "spatial": spatial}.items()
    }
    terms = ["intercept", "slope", *(f"slope_{name}" for name in inputs.columns[1:])]
    values = pd.DataFrame(spatial.params, pairs.index, terms)
    errors = pd.DataFrame(spatial.bse, pairs.index, terms)
    coefficients = values.agg(["min", "median", "max"]).T.assign(median_error=errors.median())
    coefficients.insert(0, "global", whole.params[0])
    coefficients.insert(1, "global_error", whole.bse[0])
    local = pairs[["x", "y"]].assign(local_r2=spatial.localR2.ravel())
    local = local.join([values, errors.add_suffix("_error")]).replace([np.inf, -np.inf], np.nan)
    return Diagnostics(bandwidth_m, pd.DataFrame(models).T, coefficients, local)

"""The default method, as a method of `map_hour` and as an estimator."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import pandas as pd

from geocal.errors import GeocalError
from geocal.mapping.fusion.fit import FusedHour
from geocal.mapping.fusion.outputs import describe
from geocal.mapping.fusion.parameters import (
    Air,
    IntervalModel,
    Parameters,
    SensorModel,
    StationModel,
)
from geocal.mapping.fusion.sensors import summarise
from geocal.mapping.fusion.tables import Coordinates, Targets, observations_by_age
from geocal.mapping.instruments import Sites
from geocal.mapping.method import Estimate, Fit, Method, Request
from geocal.mapping.qc.faults import Checks
from geocal.mapping.window import ObservedWindow
from geocal.pollutants import PM25, Pollutant


@dataclass(eq=False)
class SensorFusion(Method):
    """The default method: a field from the sensors, corrected by the stations.

    docs/method.md#the-default gives the equations. Give it to `run_hour` as `method`, or use `fit`
    and `predict`. `sklearn.base.clone` copies it.

    Parameters
    ----------
    bandwidth_m, covariates, reach_m, history_hours
        As in docs/reference/region-keys.md#method.
    idw_power, idw_neighbours
        They shape only the layers that `MappedHour.interpolate` gives.
    air, sensors, stations, interval, checks
        The model's numbers, as an `Air`, `SensorModel`, `StationModel`, `IntervalModel` and
        `Checks` from `geocal.mapping.fusion`.

    Examples
    --------
    >>> sensors = pd.DataFrame({"x": np.arange(0, 20_000, 500), "y": 0, "value": 40.0})
    >>> stations = pd.DataFrame({"x": [2000, 9000, 17_000], "y": 500, "value": 20.0})
    >>> SensorFusion().fit(sensors, stations).predict(np.array([[5000, 0]])).mean.round()
    array([20.])
    """

    name, title, fills_gaps, uses_grids = "auto", "geocal’s default (auto)", True, True

    bandwidth_m: float | None = None
    covariates: Sequence[str] = ()
    history_hours: int = 72
    air: Air = Air()
    sensors: SensorModel = SensorModel()
    stations: StationModel = StationModel()
    interval: IntervalModel = IntervalModel()
    checks: Checks = Checks()

    @property
    def window_hours(self) -> int:
        return self.history_hours

    def map(self, hours: ObservedWindow, request: Request) -> Fit:
        parameters = self._parameters(hours.window.pollutant)
        records = hours.records(partial(summarise, parameters=parameters), self.history_hours)
        fused = FusedHour(hours.now, records, parameters, request.provisional)
        return describe(fused, hours, request)

    def fit(self, sensors: pd.DataFrame, stations: pd.DataFrame) -> Self:
        """Learn the newest hour of two tables. Any earlier hours serve as its history.

        Parameters
        ----------
        sensors, stations : DataFrame or GeoDataFrame
            Hourly means in `value` [µg/m³], with positions: `x` and `y` in metres, `lon` and
            `lat` in degrees, or points in any CRS. Several hours need `time` and `id`. The other
            columns of `hourly_means` are used if they are there.
        """
        self.coordinates_ = Coordinates.of(sensors, stations)
        hours = observations_by_age(sensors, stations, self.coordinates_, self.history_hours)
        parameters = self._parameters(PM25)
        records = [summarise(hour, parameters) for hour in hours]
        self.posterior_ = FusedHour(hours[0], records, parameters)
        return self

    def predict(self, targets: Targets) -> Estimate:
        """The map at some points.

        Parameters
        ----------
        targets : DataFrame, GeoSeries or numpy.ndarray
            Positions, as for `fit`. An array shaped (n, 2) is in the coordinates that were fitted.

        Returns
        -------
        Estimate
            The arrays `mean`, `low` and `high` of the 90% interval, and `raw` from the uncalibrated
            sensors. [µg/m³]
        """
        if not hasattr(self, "posterior_"):
            raise GeocalError("This SensorFusion has not been fitted. Call `fit` before `predict`.")
        xy = self.coordinates_.metres(targets)
        placed, estimate = np.isfinite(xy).all(axis=1), Estimate.unknown(len(xy))
        for whole, part in zip(
            estimate, self.posterior_.predict(Sites(xy[placed], {})), strict=True
        ):
            whole[placed] = part
        return estimate

    def _parameters(self, pollutant: Pollutant) -> Parameters:
        air = replace(self.air, offset=self.air.offset * pollutant.scale)
        stations = self.stations
        if self.bandwidth_m:
            stations = replace(stations, bandwidths_m=(self.bandwidth_m,))
        groups = air, self.sensors, stations, self.interval, self.checks
        return Parameters(*groups, self.covariates, self.reach_m, pollutant.scale)

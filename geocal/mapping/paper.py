"""The method of Chu, Ali and He (2020), as published."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from typing import Self

import numpy as np

from geocal.mapping.gwr import GaussianGWR
from geocal.mapping.idw import interpolate
from geocal.mapping.method import Estimate, History, Method
from geocal.mapping.pairing import pair_points
from geocal.mapping.points import Points, PointsLike, as_readings
from geocal.mapping.summary import CalibrationSummary


@dataclass(eq=False)
class PaperMethod(Method):
    """Nearest-sensor pairs, kernel regression, and plain IDW of the calibrated sensors.

    It screens nothing and has no memory. The parameters are those of `MethodSettings`.
    """

    name, title = "paper", "Chu, Ali and He (2020), as published"

    bandwidth_m: float | None = None
    covariates: Sequence[str] = ()
    idw_power: float = 2
    idw_neighbours: int = 30
    reach_m: float = 50_000

    def fit(
        self, sensors: PointsLike, stations: PointsLike, history: History | None = None
    ) -> Self:
        self.sensors_ = self._with_covariates(as_readings(sensors))
        pairs = pair_points(self.sensors_, as_readings(stations))
        self.paired_ = pairs["distance_m"] <= self.reach_m
        self.pairs_ = pairs.rows(self.paired_)
        self.regression_ = GaussianGWR(self.bandwidth_m, self.covariates).fit(self.pairs_)
        return self

    def predict(self, targets: PointsLike) -> Estimate:
        sensors = self.sensors_
        layers = {"mean": self.regression_.predict(sensors), "raw": sensors["raw"].clip(0)}
        xy = Points.of(targets).xy
        field = interpolate(sensors.tree, layers, xy, self.idw_power, self.idw_neighbours)
        return Estimate.of(**field.values, weight=field.weight, nearest_m=field.nearest_m)

    def carry_over(self, sensors: Points, age_hours: float, rejected: Points | None = None) -> Self:
        later = copy(self)
        later.sensors_ = self._with_covariates(sensors)
        return later

    def sensor_table(self) -> Points:
        table = self.regression_.calibrate(self.sensors_)
        return table.assign(global_value=self.regression_.global_.predict(self.sensors_))

    def station_table(self) -> Points:
        pairs, table = self.pairs_, Points(sensor_value=np.full(len(self.paired_), np.nan))
        fits = {
            "sensor_value": pairs["value"],
            "sensor_id": pairs["sensor_id"],
            "sensor_distance_m": pairs["distance_m"],
            "fitted_global": self.regression_.global_.predict(pairs),
            "fitted_spatial": self.regression_.predict(pairs),
        }
        table.fill(self.paired_, fits)
        return table

    def describe(self) -> CalibrationSummary:
        model, curve = self.regression_, self.regression_.cv_curve_
        return {
            "model": model.model_,
            "bandwidth_m": model.bandwidth_m_,
            "pairs": self.pairs_.size,
            "global": dict(zip(model.names_, model.global_.coefficients_.tolist(), strict=True)),
            "cv_curve": {"bandwidth_m": list(curve), "rmse": list(curve.values())},
        }

    def _with_covariates(self, sensors: Points) -> Points:
        """A network may lack a covariate for an hour, which must not cost the map."""
        lacking = {name: sensors.numbers(name) for name in self.covariates if name not in sensors}
        return sensors.assign(**lacking) if lacking else sensors

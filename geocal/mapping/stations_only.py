"""Maps from the stations alone: the yardsticks for every method that uses sensors."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from geocal.mapping.idw import idw
from geocal.mapping.intervals import Transform
from geocal.mapping.kriging import CovarianceModels
from geocal.mapping.local_kriging import kriging_of
from geocal.mapping.method import Estimate, History, Method
from geocal.mapping.points import Points, PointsLike, as_readings


@dataclass(eq=False)
class StationIDW(Method):
    """Inverse distance weighting of the nearest stations."""

    name, title, uses_sensors = "idw", "Inverse distance weighting of the stations", False

    power: float = 2
    neighbours: int = 10

    def fit(
        self, sensors: PointsLike, stations: PointsLike, history: History | None = None
    ) -> Self:
        self.stations_ = as_readings(stations)
        return self

    def predict(self, targets: PointsLike) -> Estimate:
        known = self.stations_.xy, self.stations_.numbers("value")
        mean = idw(*known, Points.of(targets).xy, self.power, self.neighbours)
        return Estimate.of(np.maximum(mean, 0))


@dataclass(eq=False)
class OrdinaryKriging(Method):
    """Ordinary kriging of the stations, with the covariance that this hour makes likely."""

    name, title, uses_sensors = "kriging", "Ordinary kriging of the stations", False

    transform: Transform = Transform()
    covariances: CovarianceModels = CovarianceModels()

    def fit(
        self, sensors: PointsLike, stations: PointsLike, history: History | None = None
    ) -> Self:
        stations = as_readings(stations)
        self.values_ = self.transform.root(stations.numbers("value"))
        likelihoods = self.covariances.log_likelihoods(stations.xy, self.values_)
        self.kriging_ = kriging_of(stations.xy, self.covariances.average(likelihoods))
        return self

    def predict(self, targets: PointsLike) -> Estimate:
        [root] = self.kriging_.predict(self.values_[None], Points.of(targets).xy).values
        return Estimate.of(self.transform.inverse(root))

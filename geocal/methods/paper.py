"""The method of Chu, Ali and He (2020), as published."""

from typing import Any

import numpy as np
import pandas as pd

from geocal.calibration import GaussianGWR, pair
from geocal.errors import TooFewPairs
from geocal.neighbours import positions
from geocal.settings import MethodSettings
from geocal.surface import idw


def spread(values: Any) -> dict[str, float]:
    low, median, high = np.percentile(values, [0, 50, 100]).tolist()
    return {"min": low, "median": median, "max": high}


class PaperFit:
    """The published calibration of one hour's usable readings."""

    def __init__(self, sensors: pd.DataFrame, stations: pd.DataFrame, settings: MethodSettings):
        self.settings = settings
        self.pairs = pair(sensors, stations, settings.reach_m)
        self.model = GaussianGWR(settings.bandwidth_m, settings.covariates).fit(self.pairs)

    def calibrate(self, sensors: pd.DataFrame) -> pd.DataFrame:
        table = self.model.calibrate(sensors)
        return table.assign(global_value=self.model.global_.predict(sensors))

    def at_stations(self) -> pd.DataFrame:
        return pd.DataFrame(
            {
                "sensor_value": self.pairs["value"],
                "sensor_id": self.pairs["sensor_id"],
                "sensor_distance_m": self.pairs["distance_m"],
                "fitted_global": self.model.global_.predict(self.pairs),
                "fitted_spatial": self.model.predict(self.pairs),
            }
        )

    def estimate(self, sensors: pd.DataFrame, targets: np.ndarray) -> np.ndarray:
        """The calibrated and the raw field at the targets."""
        layers = np.array([self.model.predict(sensors), sensors["value"].clip(lower=0)])
        power, neighbours = self.settings.idw_power, self.settings.idw_neighbours
        return idw(positions(sensors), layers, targets, power, neighbours)

    def describe(self, calibrated: pd.DataFrame) -> dict[str, Any]:
        intercept, slope = self.model.global_.coefficients_[:2].tolist()
        return {
            "model": self.model.model_,
            "bandwidth_m": self.model.bandwidth_m_,
            "pairs": len(self.pairs),
            "global": {"intercept": intercept, "slope": slope},
            "spatial": {
                "intercept": spread(calibrated["intercept"]),
                "slope": spread(calibrated["slope"]),
                "fits": calibrated["fit"].value_counts().to_dict(),
            },
            "cv_curve": {
                "bandwidth_m": list(self.model.cv_curve_),
                "rmse": list(self.model.cv_curve_.values()),
            },
        }


def held_out(
    sensors: pd.DataFrame, stations: pd.DataFrame, folds: np.ndarray, settings: MethodSettings
) -> np.ndarray:
    estimates = np.full((2, len(stations)), np.nan)
    for fold in np.unique(folds):
        hidden = folds == fold
        try:
            fit = PaperFit(sensors, stations[~hidden], settings)
        except TooFewPairs:
            continue
        estimates[:, hidden] = fit.estimate(sensors, positions(stations[hidden]))
    return estimates

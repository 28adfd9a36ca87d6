"""The method of Chu, Ali and He (2020), as published."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from geocal.calibration import GaussianGWR, pair
from geocal.columns import Columns
from geocal.errors import TooFewPairs
from geocal.methods.base import Estimate, Located
from geocal.neighbours import positions
from geocal.settings import MethodSettings
from geocal.surface.idw import idw_field
from geocal.surface.interval import half_width, to_root, with_interval
from geocal.validation.folds import folds


class PaperMethod:
    """No screening beyond the basic, and no memory."""

    history_hours = 0

    def __init__(self, load: Callable[[pd.Timestamp], Located], settings: MethodSettings) -> None:
        self._load, self._settings = load, settings

    def screen(self, hour: pd.Timestamp) -> Located:
        return self._load(hour)

    def calibrate(
        self, hour: pd.Timestamp, sensor_type: str, sensors: Columns, stations: Columns
    ) -> "PaperCalibration":
        return PaperCalibration(sensors.frame(), stations.frame(), self._settings)


class PaperCalibration:
    """Nearest-sensor pairs, kernel regression, and plain IDW of the calibrated sensors.

    The paper has no interval; this one is the spread of the hour's held-out errors.
    """

    def __init__(
        self, sensors: pd.DataFrame, stations: pd.DataFrame, settings: MethodSettings
    ) -> None:
        self._settings = settings
        self._pairs = pairs = pair(sensors, stations, settings.reach_m)
        self._model = self._fit(pairs)
        fits = pd.DataFrame(
            {
                "sensor_value": pairs["value"],
                "sensor_id": pairs["sensor_id"],
                "sensor_distance_m": pairs["distance_m"],
                "fitted_global": self._model.global_.predict(pairs),
                "fitted_spatial": self._model.predict(pairs),
            }
        )
        self.at_stations = Columns.of(fits.reindex(stations.index))
        self.faulty = np.zeros(len(stations), dtype=bool)

        keys, xy = stations["key"].to_numpy(), positions(stations)
        self.held_out = held = Estimate.unknown(len(stations))
        hidden_sets = [fold.hides(keys) for fold in folds(keys)]
        for hidden in hidden_sets:
            with suppress(TooFewPairs):
                model = self._fit(pairs[pairs.index.isin(stations.index[~hidden])])
                estimate = self._map(sensors, model.predict(sensors), xy[hidden])
                for whole, part in zip(held, estimate, strict=True):
                    whole[..., hidden] = part
        errors = to_root(held.layers[0]) - to_root(stations["value"].to_numpy())
        known = np.isfinite(errors)
        self._half_width = half_width(errors[known], len(stations))
        for hidden in hidden_sets:
            others = half_width(errors[known & ~hidden], int((~hidden).sum()))
            held.layers[1:3, hidden] = with_interval(to_root(held.layers[0, hidden]), others)[1:]

    def apply(
        self, sensors: Columns, targets: np.ndarray, age_hours: float
    ) -> tuple[Columns, Estimate]:
        frame = sensors.frame()
        table = Columns.of(self._model.calibrate(frame))
        table["global_value"] = self._model.global_.predict(frame)
        estimate = self._map(frame, table["value"], targets)
        root = to_root(estimate.layers[0])
        estimate.layers[1:3] = with_interval(root, self._half_width, age_hours)[1:]
        return table, estimate

    def describe(self) -> dict[str, Any]:
        model = self._model
        return {
            "model": model.model_,
            "bandwidth_m": model.bandwidth_m_,
            "pairs": len(self._pairs),
            "global": dict(zip(model.names_, model.global_.coefficients_.tolist(), strict=True)),
            "cv_curve": {
                "bandwidth_m": list(model.cv_curve_),
                "rmse": list(model.cv_curve_.values()),
            },
        }

    def _fit(self, pairs: pd.DataFrame) -> GaussianGWR:
        return GaussianGWR(self._settings.bandwidth_m, self._settings.covariates).fit(pairs)

    def _map(self, sensors: pd.DataFrame, calibrated: np.ndarray, targets: np.ndarray) -> Estimate:
        layers = np.array([calibrated, sensors["raw"].clip(lower=0)])
        power, neighbours = self._settings.idw_power, self._settings.idw_neighbours
        field = idw_field(positions(sensors), layers, targets, power, neighbours)
        return Estimate(field.values[[0, 0, 0, 1]], field.support, field.nearest_m)

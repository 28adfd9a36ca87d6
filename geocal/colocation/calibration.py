"""A fitted estimator, with the steps that lead from a sensor's columns to it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from geocal.colocation.campaign import Campaign
from geocal.colocation.catalogue import MODELS
from geocal.colocation.estimators import Alphasense, Estimator, Unchanged
from geocal.colocation.features import Features
from geocal.colocation.roles import PARTICLES, sensor_columns
from geocal.colocation.zeros import Zeros
from geocal.errors import InputError

# Offsets under this share of a signal's spread are less than the error of estimating them.
NEGLIGIBLE_OFFSET = 0.1


@dataclass(frozen=True, eq=False)
class Calibration:
    """Turns inputs into concentrations."""

    features: Features
    estimator: Estimator
    zeros: Zeros | None = None

    def levelled(self, inputs: pd.DataFrame, devices: np.ndarray) -> pd.DataFrame:
        return self.zeros.levelled(inputs, devices) if self.zeros else inputs

    def estimate(
        self, inputs: pd.DataFrame, devices: np.ndarray, rows: np.ndarray | slice = slice(None)
    ) -> np.ndarray:
        """Concentrations at `rows`, or NaN where inputs are missing.

        `inputs` is indexed by time, in any order. Its other rows serve as the recent past.
        """
        return self.predict(self.features.matrix(self.levelled(inputs, devices), devices)[rows])

    def predict(self, matrix: np.ndarray) -> np.ndarray:
        """Concentrations for rows of features, or NaN where inputs are missing."""
        known = np.isfinite(matrix)
        usable = known.any(axis=1) if self.estimator.allows_missing else known.all(axis=1)
        estimates = np.full(len(matrix), np.nan)
        if usable.any():
            estimates[usable] = self.estimator.predict(matrix[usable])
        return estimates

    def at(self, campaign: Campaign, rows: np.ndarray) -> np.ndarray:
        """Concentrations at these rows of a campaign."""
        return self.estimate(campaign.inputs, campaign.devices, rows)


def train(
    campaign: Campaign,
    model: str,
    rows: np.ndarray,
    level: bool = True,
    beside: np.ndarray | None = None,
) -> Calibration:
    """Fit a model of the catalogue on these complete rows.

    Devices that stand side by side get Malings' general model, fitted to their median signal.
    Unless `level` is false their zeros are levelled first, from the signals in the rows `beside`,
    which by default are the same ones. Devices at different sites are pooled.
    """
    rows = np.sort(rows)
    try:
        features, estimator = MODELS[model].design(campaign)
        learns = not isinstance(estimator, Alphasense | Unchanged)
        together = rows if beside is None else beside
        zeros = _zeros(campaign, features, together) if level and learns else None
        calibration = Calibration(features, estimator, zeros)
        inputs = calibration.levelled(campaign.inputs, campaign.devices)
        table = np.c_[features.matrix(inputs, campaign.devices), campaign.reference][rows]
        if campaign.side_by_side:
            table = pd.DataFrame(table, campaign.times[rows]).groupby(level=0).median().to_numpy()
        estimator.fit(table[:, :-1], table[:, -1])
    except InputError as error:
        raise InputError(f"The model {model} does not suit this data: {error}.") from None
    return calibration


def _zeros(campaign: Campaign, features: Features, rows: np.ndarray) -> Zeros | None:
    signals = sensor_columns(features.columns, campaign.roles)
    # Optical counters read zero in clean air: they differ in gain.
    if not (campaign.side_by_side and signals) or campaign.pollutant in PARTICLES:
        return None
    inputs = campaign.inputs[features.columns].iloc[rows]
    zeros = Zeros.of(inputs, campaign.devices[rows], signals)
    largest = abs(np.array(list(zeros.offsets.values()))).max(axis=0)
    return zeros if (largest > NEGLIGIBLE_OFFSET * inputs[signals].std()).any() else None

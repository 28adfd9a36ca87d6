"""The maker's four formulas for Alphasense cells (application note AAN 803)."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from geocal.colocation.estimators.base import Regressor
from geocal.errors import InputError

TEMPERATURES = np.arange(-30, 51, 10)
# One row for each formula: n, k, k' and k'' [mV], as Sahu et al. publish them with their code.
FACTORS = {
    "no2": (  # NO2-B43F
        (1.3, 1.3, 1.3, 1.3, 1.0, 0.6, 0.4, 0.2, -1.5),
        (2.2, 2.2, 2.2, 2.2, 1.7, 1.0, 0.7, 0.3, -2.5),
        (1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 0.4, -0.1, -4.0),
        (7.0, 7.0, 7.0, 7.0, 4.0, 0.0, 0.5, 5.0, 67.0),
    ),
    "o3": (  # OX-B431
        (0.9, 0.9, 1.0, 1.3, 1.5, 1.7, 2.0, 2.5, 3.7),
        (0.5, 0.5, 0.6, 0.8, 0.9, 1.0, 1.2, 1.5, 2.2),
        (0.5, 0.5, 0.5, 0.6, 0.6, 1.0, 2.8, 5.0, 5.3),
        (1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 8.5, 23.0, 103.0),
    ),
}


class Cell(NamedTuple):
    """The constants on a cell's calibration sheet. Zeros are in mV, sensitivity in mV/ppb."""

    working_total: float
    auxiliary_total: float
    working_electronic: float
    auxiliary_electronic: float
    sensitivity: float


def cell_ppb(
    formula: int,
    gas: str,
    cell: Cell,
    temperature: np.ndarray,
    working: np.ndarray,
    auxiliary: np.ndarray,
) -> np.ndarray:
    """What one cell reads by formula 1 to 4, from °C and its electrodes' mV. [ppb]"""
    factor = np.interp(temperature, TEMPERATURES, FACTORS[gas][formula - 1])
    working_zero = cell.working_total - cell.working_electronic
    auxiliary_zero = cell.auxiliary_total - cell.auxiliary_electronic
    auxiliary = auxiliary - cell.auxiliary_electronic
    if formula == 1:
        baseline = factor * auxiliary
    elif formula == 2:
        if auxiliary_zero == 0:
            raise InputError("AS2 divides by the auxiliary electrode's own zero, which is 0")
        baseline = factor * working_zero / auxiliary_zero * auxiliary
    elif formula == 3:
        baseline = working_zero - auxiliary_zero + factor * auxiliary
    else:
        baseline = working_zero + factor
    return (working - cell.working_electronic - baseline) / cell.sensitivity


@dataclass(eq=False)
class Alphasense(Regressor):
    """AS1 to AS4. Nothing is learnt.

    The columns are temperature, then the NO₂ cell's working and auxiliary electrodes. For O₃
    the OX cell's two follow, and the estimate is its reading less the NO₂ cell's.

    Parameters
    ----------
    formula : int
    cells : list of Cell
        The NO₂ cell's constants, then the OX cell's for O₃.
    per_ppb : float
        The reference's units in one ppb.
    """

    formula: int
    cells: list[Cell]
    per_ppb: float = 1.0

    standardised = False

    def _fit(self, X: np.ndarray, y: np.ndarray) -> None:
        self._predict(X[:1])  # Constants that a formula cannot use are refused here.

    def _predict(self, X: np.ndarray) -> np.ndarray:
        ppb = cell_ppb(self.formula, "no2", Cell(*self.cells[0]), *X.T[[0, 1, 2]])
        if len(self.cells) == 2:
            ppb = cell_ppb(self.formula, "o3", Cell(*self.cells[1]), *X.T[[0, 3, 4]]) - ppb
        return ppb * self.per_ppb

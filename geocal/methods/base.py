"""What a method takes and gives, so that one hour's job can use either."""

from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from geocal.columns import Columns

DEFAULT_SENSOR_TYPE = "sensor"


class Located(NamedTuple):
    """One hour's readings with their `key`, `x`, `y` and `flag`; sensors also have `raw`."""

    sensors: Columns
    stations: Columns


class Estimate(NamedTuple):
    """One sensor type's map at some targets.

    Attributes
    ----------
    layers : numpy.ndarray
        The estimate, the interval's two ends and the uncalibrated sensors. [µg/m³]
    support, nearest_m : numpy.ndarray
        As in `geocal.surface.idw.Field`.
    """

    layers: np.ndarray
    support: np.ndarray
    nearest_m: np.ndarray

    @classmethod
    def unknown(cls, count: int) -> "Estimate":
        return cls(np.full((4, count), np.nan), np.zeros(count), np.full(count, np.inf))


class Calibration(Protocol):
    """One sensor type calibrated against one hour's stations.

    Attributes
    ----------
    at_stations : Columns
        What each usable station was paired with, and the in-sample fits.
    faulty : numpy.ndarray
        Which of the usable stations were left out after all.
    held_out : Estimate
        At each usable station, by the whole chain run without that station's fold.
    """

    at_stations: Columns
    faulty: np.ndarray
    held_out: Estimate

    def apply(
        self, sensors: Columns, targets: np.ndarray, age_hours: float
    ) -> tuple[Columns, Estimate]:
        """Calibrate usable sensors read `age_hours` after the stations, and map them."""

    def describe(self) -> dict[str, Any]:
        """`model`, `bandwidth_m`, `pairs`, `global`, `cv_curve` and more, for the summary."""


class Method(Protocol):
    """A way from located readings to calibrations."""

    history_hours: int

    def screen(self, hour: pd.Timestamp) -> Located:
        """The hour's located readings with this method's flags."""

    def calibrate(
        self, hour: pd.Timestamp, sensor_type: str, sensors: Columns, stations: Columns
    ) -> Calibration:
        """Fit one type's usable sensors to the usable stations."""


def rows_by_type(sensors: Columns, usable: np.ndarray) -> dict[str, np.ndarray]:
    """Row numbers of each sensor type's usable readings, the most numerous type first."""
    types = sensors.get("sensor_type", np.full(sensors.size, None))
    rows = {
        name or DEFAULT_SENSOR_TYPE: np.flatnonzero(usable & (types == name))
        for name in set(types[usable])
    }
    return dict(sorted(rows.items(), key=lambda item: (-len(item[1]), item[0])))

"""What a mapping method takes and gives."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple, Self

import numpy as np

from geocal.errors import NothingToMap
from geocal.mapping.grid import Grid
from geocal.mapping.instruments import Instruments, Sites
from geocal.mapping.spatial.estimator import Estimator
from geocal.mapping.summary import Attention, CalibrationSummary, Caveat, GridSummary, tally
from geocal.mapping.window import ObservedWindow

# Stations calibrate newer sensor readings for at most this long. [h]
CARRY_OVER_HOURS = 6


class Estimate(NamedTuple):
    """A map at some sites. Each attribute is shaped (sites,), and NaN is unknown.

    Attributes
    ----------
    mean, low, high : numpy.ndarray
        The estimate, and the ends of its 90% interval. [µg/m³]
    raw : numpy.ndarray
        The sensors alone, uncalibrated. [µg/m³]
    """

    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray
    raw: np.ndarray

    @classmethod
    def unknown(cls, count: int) -> Self:
        return cls(*np.full((len(cls._fields), count), np.nan))


@dataclass(frozen=True)
class SensorColumns:
    """What a method adds to the sensors' table. docs/outputs.md explains each column."""

    flag: np.ndarray
    value: np.ndarray
    intercept: np.ndarray
    slope: np.ndarray
    global_value: np.ndarray
    low: np.ndarray | None = None
    high: np.ndarray | None = None
    gain: np.ndarray | None = None
    trust: np.ndarray | None = None
    fit: np.ndarray | None = None
    slope_rh: np.ndarray | None = None
    slope_temperature: np.ndarray | None = None

    @classmethod
    def uncalibrated(cls, sensors: Instruments) -> Self:
        return cls(sensors.flag.copy(), *np.full((4, len(sensors)), np.nan))


@dataclass(frozen=True)
class StationColumns:
    """What a method adds to the stations' table. docs/outputs.md explains each column."""

    flag: np.ndarray
    sensor_value: np.ndarray
    fitted_global: np.ndarray
    fitted_spatial: np.ndarray
    sensor_distance_m: np.ndarray | None = None
    sensor_id: np.ndarray | None = None
    heldout_without_sensors: np.ndarray | None = None

    @classmethod
    def unpaired(cls, stations: Instruments) -> Self:
        return cls(stations.flag.copy(), *np.full((3, len(stations)), np.nan))


class Request(NamedTuple):
    """What is wanted of a method.

    Attributes
    ----------
    cells : Sites
    grid : Grid
        Whose mapped cells those are.
    provisional : bool
        Whether the hour's own stations are yet to report. The stations' columns are then those
        of the hour that gave the calibration.
    scored : bool
        Whether held-out estimates are wanted.
    """

    cells: Sites
    grid: Grid
    provisional: bool = False
    scored: bool = True


@dataclass(frozen=True)
class Fit:
    """All that a method makes of an hour.

    Attributes
    ----------
    estimate : Estimate
        At the cells.
    anchors : Instruments
        The stations that gave the calibration.
    age : int
        How many hours older than the map those are.
    sensors, stations : SensorColumns, StationColumns
        With a row for every instrument, usable or not.
    held_out : Estimate
        At each station, from a fit that never saw it.
    calibrations : dict
        By sensor type, the most numerous first.
    conflicts : int
        In how many places the readings disagree in a way that they cannot settle.
    background_reaches : bool
        Whether the background has earned a say in places that no instrument is near.
    """

    estimate: Estimate
    anchors: Instruments
    age: int
    sensors: SensorColumns
    stations: StationColumns
    held_out: Estimate
    calibrations: dict[str, CalibrationSummary] = field(default_factory=dict)
    grids: list[GridSummary] = field(default_factory=list)
    attention: list[Attention] = field(default_factory=list)
    caveats: list[Caveat] = field(default_factory=list)
    conflicts: int = 0
    background_reaches: bool = False


@dataclass(eq=False, kw_only=True)
class Method(Estimator, ABC):
    """A way from a window of readings to a map.

    A parameter that has the name of a key of a region file's `[method]` table is set from it.
    """

    name: ClassVar[str]
    title: ClassVar[str]
    needs_sensors: ClassVar[bool] = False
    # Whether an hour that lacks sensors, or stations, is mapped all the same.
    fills_gaps: ClassVar[bool] = False
    uses_grids: ClassVar[bool] = False

    idw_power: float = 2
    idw_neighbours: int = 30
    reach_m: float = 50_000

    @property
    def window_hours(self) -> int:
        """How many earlier hours can change an hour's map."""
        return 0

    @abstractmethod
    def map(self, hours: ObservedWindow, request: Request) -> Fit:
        """Fit the window's newest hour, or raise `NothingToMap` with the reason."""


def require(instruments: Instruments, what: str) -> None:
    """Raise `NothingToMap` unless some of the instruments are usable."""
    if not len(instruments):
        raise NothingToMap(f"No {what} readings.")
    if not instruments.usable.any():
        reasons = ", ".join(f"{count} {flag}" for flag, count in tally(instruments.flag).items())
        raise NothingToMap(f"No usable {what} readings ({reasons}).")


def no_recent_calibration() -> NothingToMap:
    return NothingToMap(f"No calibration in the last {CARRY_OVER_HOURS} hours.")

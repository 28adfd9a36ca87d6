"""What a mapping method takes and gives."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from geocal.errors import NothingToMap
from geocal.mapping.estimator import Estimator
from geocal.mapping.folds import NONE_HIDDEN, Fold
from geocal.mapping.points import DEFAULT_SENSOR_TYPE, Points, PointsLike
from geocal.mapping.summary import Attention, CalibrationSummary, GridSummary, flags_in_words
from geocal.pollutants import Pollutant

# Stands for a sensor type in a fit to the stations alone.
NO_SENSORS = ""


class StationsRejected(NothingToMap):
    """A fit found no station that speaks for the region. `stations` have its flags."""

    def __init__(self, stations: Points) -> None:
        reasons = flags_in_words(stations)
        super().__init__(f"The sensors and earlier hours contradict every station ({reasons}).")
        self.stations = stations


class Observations(NamedTuple):
    """One hour's instruments with their `key`, `x`, `y` and `flag`; sensors also have `raw`."""

    sensors: Points
    stations: Points


class Estimate(NamedTuple):
    """A map at some targets.

    Attributes
    ----------
    mean, low, high : numpy.ndarray
        The estimate, and the ends of its 90% interval. [µg/m³]
    raw : numpy.ndarray
        The uncalibrated sensors. [µg/m³]
    weight : numpy.ndarray
        How much it counts when the maps of several sensor types are blended.
    nearest_m : numpy.ndarray
        The distance to the nearest sensor. [m]
    """

    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray
    raw: np.ndarray
    weight: np.ndarray
    nearest_m: np.ndarray

    @classmethod
    def of(cls, mean: np.ndarray, **known: np.ndarray) -> "Estimate":
        """With only some fields known. `map_hour` adds an interval that a method leaves out."""
        blank = {name: np.full(len(mean), np.nan) for name in ("low", "high", "raw")}
        blank |= {"weight": 1.0 * np.isfinite(mean), "nearest_m": np.full(len(mean), np.inf)}
        return cls(mean, **blank | known)


@dataclass(frozen=True)
class History:
    """A method's own statistics of an hour and of those before it, newest first.

    Attributes
    ----------
    ages : tuple of int
        In hours; the first is 0.
    sensor_type : str
        Whose calibration is being fitted.
    hidden : Fold
        Stations that a fit must not learn from, in any hour.
    """

    ages: tuple[int, ...] = ()
    statistics: tuple[Any, ...] = ()
    sensor_type: str = DEFAULT_SENSOR_TYPE
    hidden: Fold = NONE_HIDDEN


@dataclass(eq=False)
class Method(Estimator, ABC):
    """A way from one hour's sensors and stations to a map. Only `fit` and `predict` are needed.

    `map_hour` fits a fresh copy to each sensor type, and to each fold of the stations. A
    parameter that has the name of a key of `[method]` is set from it.
    """

    name: ClassVar[str]
    title: ClassVar[str]
    uses_sensors: ClassVar[bool] = True
    # Whether an hour that lacks sensors, or stations, is mapped all the same.
    fills_gaps: ClassVar[bool] = False
    # Whether its points are given the gridded inputs: see `with_layers`.
    uses_grids: ClassVar[bool] = False

    @property
    def window_hours(self) -> int:
        """How many earlier hours can change an hour's map."""
        return 0

    def clone(self) -> Self:
        return replace(self)

    def for_pollutant(self, pollutant: Pollutant) -> Self:
        """With its `transform`, if it has one, on the pollutant's scale."""
        transform = getattr(self, "transform", None)
        return self.clone().set_params(transform=transform.scaled(pollutant)) if transform else self

    def summarise(self, hour: Observations) -> Any:
        """What later hours need of this one. It must depend on this hour alone."""
        return None

    def screen(self, hour: Observations, history: History) -> Observations:
        """The hour's readings with this method's own flags."""
        return hour

    @abstractmethod
    def fit(
        self, sensors: PointsLike, stations: PointsLike, history: History | None = None
    ) -> Self:
        """Learn from one type's usable sensors and the usable stations: `x`, `y` and `value`."""

    @abstractmethod
    def predict(self, targets: PointsLike) -> Estimate:
        """The map at some points."""

    def carry_over(self, sensors: Points, age_hours: float, rejected: Points | None = None) -> Self:
        """This calibration, for sensors read `age_hours` later, beside any `rejected` stations."""
        return self

    def count_conflicts(self) -> int:
        """In how many places the readings disagree in a way that they cannot settle."""
        return 0

    def reaches_everywhere(self) -> bool:
        """Whether this fit can say something about places that no instrument is near."""
        return False

    def describe_grids(self) -> list[GridSummary]:
        return []

    def attention(self, sensors: Points, history: History) -> list[Attention]:
        """The sensors that are worth an operator's visit."""
        return []

    def sensor_table(self) -> Points:
        """Each sensor's calibrated `value`, with its `intercept`, `slope` and `global_value`."""
        return Points()

    def station_table(self) -> Points:
        """What each station was paired with, the in-sample fits, and any new `flag`."""
        return Points()

    def describe(self) -> CalibrationSummary | None:
        """The fit, for the summary."""
        return None

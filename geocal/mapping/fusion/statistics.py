"""What an hour's fit leaves for later ones, and the weighted sums that they draw on."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from geocal.mapping.decay import InstrumentValues, align, decay
from geocal.mapping.folds import Fold
from geocal.mapping.points import Points


@dataclass(frozen=True)
class FitStatistics:
    """Of one hour, fitted with no memory. All is on the root scale.

    Attributes
    ----------
    log_likelihoods : numpy.ndarray
        Of each covariance model.
    normal_equations : numpy.ndarray
        Of the slopes.
    errors : numpy.ndarray
        Standardised leave-one-out errors, by model (the spatial one at each bandwidth) and station.
    squared_errors : numpy.ndarray
        Each model's mean squared error, relative to the hour's level.
    stations : InstrumentValues
        Each station's relative squared `error`, its `value` and its `pool`.
    """

    log_likelihoods: np.ndarray
    normal_equations: np.ndarray
    errors: np.ndarray
    squared_errors: np.ndarray
    stations: InstrumentValues

    @cached_property
    def summed(self) -> np.ndarray:
        """What later hours add up, in one row."""
        parts = self.log_likelihoods, self.normal_equations, self.squared_errors
        return np.concatenate(parts, axis=None)


class Remembered(NamedTuple):
    """An hour's fit with no memory, and the evidence for the trend with its stations' added."""

    statistics: FitStatistics | None
    evidence: np.ndarray


@dataclass(frozen=True)
class HourStatistics:
    """What later hours need of one hour.

    Attributes
    ----------
    sensors, stations : Points
        What screening found, and the level of the sensors around each station.
    sensor_names : bytes
        For the repair list: see `pack_names`.
    sensor_trace, station_trace : InstrumentValues
    pools : dict
        By sensor type, the usable stations beside the sensors pooled around them.
    evidence : numpy.ndarray
        What the sensors say about the trend.
    fits : dict
        By sensor type and hidden fold, filled in as they are asked for.
    """

    sensors: Points
    stations: Points
    sensor_names: bytes
    sensor_trace: InstrumentValues
    station_trace: InstrumentValues
    pools: dict[str, Points]
    evidence: np.ndarray
    fits: dict[tuple[str, Fold], Remembered] = field(default_factory=dict)


@dataclass(frozen=True)
class Past:
    """Decayed sums of earlier hours' `FitStatistics`, for this hour's stations.

    Attributes
    ----------
    hours : float
        How many hours there are, after decay.
    noisiness : numpy.ndarray
        How hard each station has been to predict from the others; 1 is as usual.
    value, pool : numpy.ndarray
        Each station's one hour ago, or NaN.
    statistics : mapping
        The hours themselves, by age, newest first.
    """

    hours: float
    log_likelihoods: np.ndarray | float
    normal_equations: np.ndarray | float
    squared_errors: np.ndarray | float
    noisiness: np.ndarray
    value: np.ndarray
    pool: np.ndarray
    statistics: Mapping[int, FitStatistics]


@dataclass(frozen=True)
class Memory:
    """How earlier hours count.

    Attributes
    ----------
    half_life_hours : float
        How fast they fade. [h]
    worth_hours : float
        The same sites err the same way hour after hour, so the whole window is worth at most
        this many hours of independent evidence. [h]
    station_prior_hours : float
        A station starts as if it had been as predictable as the rest for this long. [h]
    errors_for_a_quantile : float
        The interval looks back far enough to see about this many errors, and no farther.
    """

    half_life_hours: float = 24
    worth_hours: float = 4
    station_prior_hours: float = 6
    errors_for_a_quantile: float = 30

    def recall(self, earlier: Mapping[int, FitStatistics], keys: np.ndarray) -> Past:
        unknown = np.full(len(keys), np.nan)
        if not earlier:
            return Past(0, 0, 0, 0, np.ones(len(keys)), unknown, unknown, earlier)
        weights = decay(list(earlier), self.half_life_hours)
        hours, newest = weights.sum(), next(iter(earlier.values()))
        total = weights @ np.array([hour.summed for hour in earlier.values()])
        capped = total * (self.worth_hours / max(hours, self.worth_hours))
        first, last = newest.log_likelihoods.size, -len(newest.squared_errors)
        stations = align(keys, [hour.stations for hour in earlier.values()])
        errors, prior = stations["error"], self.station_prior_hours
        return Past(
            hours=float(hours),
            log_likelihoods=capped[:first].reshape(newest.log_likelihoods.shape),
            normal_equations=capped[first:last].reshape(newest.normal_equations.shape),
            squared_errors=total[last:],
            noisiness=(weights @ np.fmax(errors, 0) + prior)
            / (weights @ np.isfinite(errors) + prior),
            value=stations["value"][0] if 1 in earlier else unknown,
            pool=stations["pool"][0] if 1 in earlier else unknown,
            statistics=earlier,
        )

    def recent_errors(self, own: FitStatistics, past: Past) -> tuple[np.ndarray, np.ndarray]:
        """This and recent hours' errors side by side, and their weights."""
        hours = self.errors_for_a_quantile / len(own.stations.keys)
        weights = decay([0, *past.statistics], np.clip(hours, 1, self.half_life_hours))
        weights = weights[weights > 0.01]
        errors = [hour.errors for hour in (own, *past.statistics.values())[: len(weights)]]
        return np.concatenate(errors, axis=1), weights.repeat([hour.shape[1] for hour in errors])

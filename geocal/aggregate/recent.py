"""The US EPA's NowCast for particles: a 12-hour mean that leans on the latest hours."""

from collections.abc import Mapping
from datetime import datetime

import numpy as np
import pandas as pd

from geocal.aggregate.maps import HourlyMaps
from geocal.errors import InputError
from geocal.mapping.surface import Surface
from geocal.times import HOUR, parse_time

WINDOW = 12 * HOUR
LEAST_WEIGHT = 0.5


def nowcast(maps: HourlyMaps, hour: str | datetime | None = None) -> Surface:
    """The NowCast at the end of an hour: by default, the last of `maps`. [µg/m³]

    It draws on the 11 hours before, even if they precede the `start` of `maps`. A cell is NaN
    unless two of the latest three hours have a value.
    """
    last = maps.period.hours[-1] if hour is None else parse_time(hour, maps.timezone)
    recent = {start: maps.read(start) for start in window(maps, last)}
    if not recent:
        return maps.surface(np.full(maps.shape, np.nan))
    return maps.surface(weighted(recent, last))


def window(maps: HourlyMaps, last: pd.Timestamp) -> list[pd.Timestamp]:
    """The mapped hours that the NowCast of the hour `last` draws on."""
    if maps.pollutant.per_ppb:
        raise InputError(
            f"This NowCast is defined for particles, not {maps.pollutant.label}. "
            "Leave out `nowcast`."
        )
    return maps.between(last - WINDOW + HOUR, last + HOUR / 60)


def weighted(recent: Mapping[pd.Timestamp, np.ndarray], last: pd.Timestamp) -> np.ndarray:
    """The NowCast of hourly values, by hour. A missing hour leaves the others their true age.

    >>> last = pd.Timestamp("2025-01-15T12:00Z")
    >>> series = [30.0, 20.0] + [10.0] * 10
    >>> weighted({last - n * HOUR: np.array([c]) for n, c in enumerate(series)}, last).round(3)
    array([22.503])
    """
    ages = np.array([(last - start) / HOUR for start in recent])
    values = np.array(list(recent.values()))
    lowest, highest = np.fmin.reduce(values), np.fmax.reduce(values)
    ratio = np.divide(lowest, highest, out=np.ones(highest.shape), where=highest > 0)
    factor = np.maximum(ratio, LEAST_WEIGHT)
    total, weights = np.zeros(factor.shape), np.zeros(factor.shape)
    for age, layer in zip(ages, values, strict=True):
        weight = np.where(np.isnan(layer), 0, factor**age)
        total += weight * np.nan_to_num(layer)
        weights += weight
    current = np.isfinite(values[ages < 3]).sum(axis=0) >= 2
    return np.divide(total, weights, out=np.full(total.shape, np.nan), where=current)

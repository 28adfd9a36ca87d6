"""Sensors that were never heard in the same hour as the stations, as in a first live run.

Their newest field stands in for the earlier ones, at the level that the stations then showed. How
far the level has moved since is known in two ways, which are weighed by their variances: air
changes only so fast, and uncalibrated sensors are only so wrong.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from geocal.mapping.fusion.parameters import StationModel
from geocal.mapping.fusion.station_rows import StationRecord

# The prior of how fast the level changes counts as this many hours of the stations' record.
PRIOR_HOURS = 6


class LevelChange(NamedTuple):
    """A change in the logarithm of the whole map, which the calibration does not hold."""

    mean: float
    variance: float


UNCHANGED = LevelChange(0, 0)


def follow_stations(
    record: StationRecord, model: StationModel
) -> tuple[StationRecord, LevelChange]:
    """The record with each hour's field at the stations' level, and the change since the last."""
    departure = record.value - record.field
    level = np.nanmedian(departure - np.nanmean(departure, axis=0), axis=1)
    followed = replace(record, field=record.field + (level - level[0])[:, None])
    age = record.ages[0]
    later, earlier = np.nonzero(record.ages[:, None] + age == record.ages)
    squares = np.sum((level[later] - level[earlier]) ** 2)
    usual = (squares + PRIOR_HOURS * age * model.hourly_change_sd**2) / (len(later) + PRIOR_HOURS)

    suggested = -np.nanmedian(departure[0]) - model.sensor_bias.mean
    total = usual + model.sensor_bias.sd**2
    weight = usual / total
    # A surprising difference may be a fault or a plume, and the interval is widened for both.
    variance = weight * (1 - weight) * max(total, suggested**2)
    return followed, LevelChange(weight * suggested, variance)

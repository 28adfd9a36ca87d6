"""Statistics of many hours: means and their intervals, exposure, hotspots, series and cubes."""

from geocal.aggregate.cube import write_netcdf
from geocal.aggregate.export import write_aggregates
from geocal.period.air import PeriodAir, summarise_air
from geocal.period.hotspots import Hotspots, find_hotspots
from geocal.period.instruments import instrument_table, sensor_series
from geocal.period.maps import HourlyMaps
from geocal.period.means import (
    daily_means,
    days_above,
    hours_above,
    mean_intervals,
    nowcast,
    period_mean,
)
from geocal.period.tables import district_table, point_series

__all__ = [
    "Hotspots",
    "HourlyMaps",
    "PeriodAir",
    "daily_means",
    "days_above",
    "district_table",
    "find_hotspots",
    "hours_above",
    "instrument_table",
    "mean_intervals",
    "nowcast",
    "period_mean",
    "point_series",
    "sensor_series",
    "summarise_air",
    "write_aggregates",
    "write_netcdf",
]

"""Statistics of many hours: means and their intervals, exceedances, exposure, series, pictures."""

from geocal.aggregate.air import Air, summarise_air
from geocal.aggregate.cube import write_netcdf
from geocal.aggregate.files import write_aggregates
from geocal.aggregate.instruments import instrument_table, sensor_series
from geocal.aggregate.maps import HourlyMaps
from geocal.aggregate.means import daily_means, days_above, hours_above, mean_intervals, period_mean
from geocal.aggregate.recent import nowcast
from geocal.aggregate.series import district_table, point_series

__all__ = [
    "Air",
    "HourlyMaps",
    "daily_means",
    "days_above",
    "district_table",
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

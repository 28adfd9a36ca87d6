"""Statistics of many hours: means, exceedances, NowCast, districts, points and a time cube."""

from geocal.aggregate.cube import write_netcdf
from geocal.aggregate.files import write_aggregates
from geocal.aggregate.maps import HourlyMaps
from geocal.aggregate.means import daily_means, hours_above, period_mean
from geocal.aggregate.recent import nowcast
from geocal.aggregate.series import district_table, point_series

__all__ = [
    "HourlyMaps",
    "daily_means",
    "district_table",
    "hours_above",
    "nowcast",
    "period_mean",
    "point_series",
    "write_aggregates",
    "write_netcdf",
]

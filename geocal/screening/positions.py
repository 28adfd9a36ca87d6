"""Place instruments in the region's metres, and flag those that cannot be placed."""

import numpy as np
import pandas as pd
import shapely

from geocal.area import Area, is_placed
from geocal.flags import Flag


def with_flags(flags: np.ndarray, faults: dict[Flag, np.ndarray]) -> np.ndarray:
    """Mark each fault where no earlier reason stands."""
    flags = flags.copy()
    for flag, found in faults.items():
        rows = np.flatnonzero(found)
        flags[rows[flags[rows] == Flag.OK.value]] = flag.value
    return flags


def locate(readings: pd.DataFrame, area: Area, reach_m: float = 50_000) -> pd.DataFrame:
    """Add `x` and `y` in metres to hourly readings, and flag bad or distant positions.

    Instruments up to `reach_m` outside the boundary are kept, because they inform its edge.
    """
    lon, lat = readings["lon"].to_numpy(dtype=float), readings["lat"].to_numpy(dtype=float)
    placed = is_placed(lon, lat)
    x, y = np.where(placed[:, None], area.project(lon, lat), np.nan).T
    faults = {
        Flag.NO_POSITION: np.isnan(lon) | np.isnan(lat),
        Flag.BAD_POSITION: ~placed,
        Flag.OUTSIDE_REGION: ~shapely.contains_xy(area.surroundings(reach_m), x, y),
    }
    flags = with_flags(readings["flag"].to_numpy(dtype=object), faults)
    return readings.assign(x=x, y=y, flag=flags)

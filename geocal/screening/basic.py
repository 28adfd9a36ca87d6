"""Faults that show in a reading itself. Both methods leave these out."""

import numpy as np
import pandas as pd
import shapely

from geocal.area import Area, is_placed
from geocal.columns import Columns
from geocal.flags import Flag

# A snapshot may lag its hour a little; a reading older than this describes other air.
STALE_AFTER = pd.Timedelta(hours=2)
# The US EPA's rule for twin counters: they disagree when they exceed both limits.
CHANNEL_DIFFERENCE = 5
CHANNEL_RATIO = 0.7


def with_flags(flags: np.ndarray, faults: dict[Flag, np.ndarray]) -> np.ndarray:
    """Mark each fault where no earlier reason stands."""
    flags = flags.copy()
    for flag, found in faults.items():
        rows = np.flatnonzero(found)
        flags[rows[flags[rows] == Flag.OK.value]] = flag.value
    return flags


def locate(readings: pd.DataFrame, area: Area, reach_m: float = 50_000) -> pd.DataFrame:
    """Add `x` and `y` in metres to hourly readings, and flag those that no method could use.

    These are readings with a bad or distant position, and those that are stale, indoors,
    hidden, or from twin counters that disagree. Instruments up to `reach_m` outside the boundary
    are kept, because they inform its edge.
    """
    return located(Columns.of(readings), area, reach_m).frame().set_axis(readings.index)


def located(readings: Columns, area: Area, reach_m: float) -> Columns:
    """As `locate`, on bare columns."""
    lon, lat = readings.numbers("lon"), readings.numbers("lat")
    placed = is_placed(lon, lat)
    x, y = np.where(placed[:, None], area.project(lon, lat), np.nan).T
    a, b = readings.numbers("value_a"), readings.numbers("value_b")
    allowed = np.maximum(CHANNEL_DIFFERENCE, CHANNEL_RATIO * (a + b) / 2)
    faults = {
        Flag.NO_POSITION: np.isnan(lon) | np.isnan(lat),
        Flag.BAD_POSITION: ~placed,
        Flag.OUTSIDE_REGION: ~shapely.contains_xy(area.surroundings(reach_m), x, y),
        # If it were mapped, its reading could be worked back from the surface and the others'.
        Flag.HIDDEN: readings.numbers("hidden") == 1,
        Flag.INDOOR: readings.numbers("indoor") == 1,
        Flag.CHANNELS_DISAGREE: abs(a - b) > allowed,
    }
    if "observed_at" in readings:
        age = readings["time"] - pd.to_datetime(readings["observed_at"], utc=True)
        faults[Flag.STALE] = age > STALE_AFTER
    return readings.assign(x=x, y=y, flag=with_flags(readings["flag"], faults))

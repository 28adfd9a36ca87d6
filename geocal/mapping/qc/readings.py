"""Faults that show in a reading itself. Every method leaves these out."""

import numpy as np
import pandas as pd
import shapely

from geocal.area import Area, is_placed
from geocal.flags import Flag
from geocal.mapping.instruments import Instruments, numbers

# A snapshot may lag its hour a little; a reading older than this describes other air.
STALE_AFTER = pd.Timedelta(hours=2)
# The US EPA's rule for twin counters: they disagree when they exceed both limits.
CHANNEL_DIFFERENCE = 5
CHANNEL_RATIO = 0.7


def locate(readings: pd.DataFrame, area: Area, reach_m: float = 50_000) -> pd.DataFrame:
    """Project hourly readings, and flag those that no method could use.

    Those are readings with a bad or distant position, and those that are stale, indoors, hidden, or
    from twin counters that disagree.

    Parameters
    ----------
    readings : pandas.DataFrame
        As `hourly_means` gives them.
    area : Area
        The region.
    reach_m : float
        Instruments up to this far outside the boundary are kept, since they inform its edge. [m]

    Returns
    -------
    pandas.DataFrame
        The same rows, with `x` and `y` [m] and an updated `flag`.

    Examples
    --------
    >>> import geocal
    >>> network = geocal.simulate(sensors=20, stations=5, hours=1)
    >>> hourly = geocal.hourly_means(geocal.read_readings(network.stations))
    >>> set(locate(hourly, geocal.Area.within(network.boundary))["flag"])
    {'ok'}
    """
    found = instruments_in(readings, area, reach_m)
    return readings.assign(x=found.xy[:, 0], y=found.xy[:, 1], flag=found.flag)


def instruments_in(
    readings: pd.DataFrame, area: Area, reach_m: float, by_source: bool = False
) -> Instruments:
    """As `locate`, in the form that methods take."""
    lon, lat = numbers(readings, "lon"), numbers(readings, "lat")
    placed = is_placed(lon, lat)
    xy = np.where(placed[:, None], area.project(lon, lat), np.nan)
    a, b = numbers(readings, "value_a"), numbers(readings, "value_b")
    allowed = np.maximum(CHANNEL_DIFFERENCE, CHANNEL_RATIO * (a + b) / 2)
    faults = {
        Flag.NO_POSITION: np.isnan(lon) | np.isnan(lat),
        Flag.BAD_POSITION: ~placed,
        Flag.OUTSIDE_REGION: ~shapely.contains_xy(area.surroundings(reach_m), *xy.T),
        # If it were mapped, its reading could be worked back from the surface and the others'.
        Flag.HIDDEN: numbers(readings, "hidden") == 1,
        Flag.INDOOR: numbers(readings, "indoor") == 1,
        Flag.CHANNELS_DISAGREE: abs(a - b) > allowed,
    }
    if "observed_at" in readings:
        age = readings["time"] - pd.to_datetime(readings["observed_at"], utc=True)
        faults[Flag.STALE] = (age > STALE_AFTER).to_numpy()
    return Instruments.of(readings, xy, by_source).flagged(faults)

"""Faults that show in a reading itself. Every method leaves these out."""

import numpy as np
import pandas as pd
import shapely

from geocal.area import Area, is_placed
from geocal.flags import Flag
from geocal.mapping.method import Observations
from geocal.mapping.points import Points, instrument_keys
from geocal.mapping.window import Window
from geocal.provenance import FEWEST_TO_CONCEAL, ROLES

# A snapshot may lag its hour a little; a reading older than this describes other air.
STALE_AFTER = pd.Timedelta(hours=2)
# The US EPA's rule for twin counters: they disagree when they exceed both limits.
CHANNEL_DIFFERENCE = 5
CHANNEL_RATIO = 0.7


def locate(readings: pd.DataFrame, area: Area, reach_m: float = 50_000) -> pd.DataFrame:
    """Add `x` and `y` in metres to hourly readings, and flag those that no method could use.

    These are readings with a bad or distant position, and those that are stale, indoors,
    hidden, or from twin counters that disagree. Instruments up to `reach_m` outside the boundary
    are kept, because they inform its edge.
    """
    checked = locate_points(Points.of(readings), area, reach_m)
    return readings.assign(**{name: checked[name] for name in ("x", "y", "flag")})


def observe(window: Window, age: int, area: Area, reach_m: float) -> Observations:
    """One of a window's hours as methods take it. A sensor's `value` is after its first step."""
    hour = window.hours[age]
    roles = [source.role for source in window.sources]
    sensors, stations = (
        _keyed(hour.points(role), area, reach_m, roles.count(role) > 1) for role in ROLES
    )
    raw, corrected = sensors.numbers("value"), sensors.numbers("corrected")
    value = np.where(np.isnan(corrected), raw, corrected)
    sensors = sensors.assign(raw=raw, value=value)
    sensors = sensors.flagged({Flag.IMPOSSIBLE: value < window.pollutant.lowest_sensor})
    for source in window.sources:
        if not source.terms.publish_sensors:
            used = (sensors["source"] == source.name) & sensors.usable
            sensors = sensors.flagged({Flag.WITHHELD: used & (used.sum() < FEWEST_TO_CONCEAL)})
    return Observations(sensors, stations)


def _keyed(points: Points, area: Area, reach_m: float, several_sources: bool) -> Points:
    if not points.size:
        text = dict.fromkeys(("id", "source", "flag"), np.empty(0, dtype=object))
        numbers = dict.fromkeys(("lon", "lat", "x", "y", "value"), np.empty(0))
        return Points(text | numbers, key=np.empty(0, dtype=np.uint64))
    return locate_points(points.assign(key=instrument_keys(points, several_sources)), area, reach_m)


def locate_points(readings: Points, area: Area, reach_m: float) -> Points:
    """As `locate`, on bare arrays."""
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
        observed = pd.to_datetime(readings["observed_at"], utc=True).tz_convert(None).to_numpy()
        faults[Flag.STALE] = readings["time"] - observed > STALE_AFTER.to_numpy()
    return readings.assign(x=x, y=y).flagged(faults)

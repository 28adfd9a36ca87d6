"""Mistakes that show only when sensors and stations are set side by side."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import shapely

from geocal.area import NETWORK_LINK_M, is_inside, is_placed, on_globe
from geocal.errors import InputError
from geocal.flags import Flag
from geocal.neighbours import nearest
from geocal.times import HOUR, iso
from geocal.words import counted

# Zones run from 12 hours behind UTC to 14 ahead.
LARGEST_SHIFT_HOURS = 14
FEWEST_HOURS = 8
# A shift must raise the three correlations by this many standard errors in all, and the levels
# must then agree this well. Both were set on real and simulated networks with true clocks.
CLEAR_GAIN = 4.5
LEAST_CORRELATION = 0.4
# Sensors this near a station are compared with it; in a sparse network, the nearest tenth.
COMPARISON_RADIUS_M = 5_000
# Sensors and stations that differ by this factor in nearly every hour are in different units.
MOST_RATIO = 20
NEARLY_ALL = 0.9
# In air that is cleaner than this, sensors may truly read ten times less again. [µg/m³]
CLEAN_AIR = 10


def check_shared_hours(sensors: set[pd.Timestamp], stations: set[pd.Timestamp]) -> None:
    """Raise `InputError` unless some hour has both sensors and stations.

    Parameters
    ----------
    sensors, stations
        The starts, in UTC, of the hours that have their readings.
    """
    if sensors.isdisjoint(stations):
        raise InputError(
            f"The sensors and the stations share no hours: the sensors' are {iso(min(sensors))} to "
            f"{iso(max(sensors))}, and the stations' {iso(min(stations))} to {iso(max(stations))}. "
            "Check the files, `timezone`, `stamp` and `date_order`."
        )


def check_levels(sensors: pd.Series, stations: pd.Series) -> None:
    """Raise `InputError` if medians in µg/m³, indexed by hour, differ as two units would."""
    medians = (each.groupby(level=0).median() for each in (sensors, stations))
    hours = pd.concat(medians, axis="columns", keys=["sensors", "stations"], join="inner").dropna()
    typical = hours.median().sort_values()
    low, high = typical.index
    limit = MOST_RATIO * (10 if typical[high] < CLEAN_AIR else 1)
    if typical[low] > 0 and (hours[high] > limit * hours[low]).mean() >= NEARLY_ALL:
        raise InputError(
            f"The {high} read about {typical[high] / typical[low]:,.0f} times what the {low} do "
            f"({typical[high]:.3g} and {typical[low]:.3g} µg/m³), as if in another unit. Give it "
            "with `sensor_unit` or `station_unit`. If both are right, give both, or `unit`."
        )


def check_shared_area(
    sensors: pd.DataFrame, stations: pd.DataFrame, boundary: shapely.Geometry | None = None
) -> None:
    """Raise `InputError` unless some sensors are near some stations, and near the boundary.

    Parameters
    ----------
    sensors, stations
        Tables with `lon` and `lat` in degrees.
    boundary
        An outline in degrees, as `read_boundary` gives it.
    """
    points = _distinct(sensors, "sensor")
    _check_near(points, "stations", shapely.multipoints(_distinct(stations, "station")))
    if boundary is not None:
        _check_near(points, "boundary", boundary)


def shift_warning(sensors: pd.DataFrame, stations: pd.DataFrame) -> str | None:
    """A warning if sensors and stations agree clearly better when shifted by whole hours.

    Parameters
    ----------
    sensors, stations
        Tables from `hourly_means`, best of two days or more.

    Returns
    -------
    str or None
        A sentence that names the shift and the options that may cure it.
    """
    sensors, stations = _usable(sensors), _usable(stations)
    if sensors.empty or stations["time"].nunique() < FEWEST_HOURS:
        return None
    ours, theirs = _paired_levels(sensors, stations)
    shifts = range(-LARGEST_SHIFT_HOURS, LARGEST_SHIFT_HOURS + 1)
    best = max(_trial(ours, theirs, shift) for shift in shifts)
    if best.gain < CLEAR_GAIN or best.shifted < LEAST_CORRELATION:
        return None
    words = f"{counted(abs(best.shift), 'hour')} {'earlier' if best.shift > 0 else 'later'}"
    return (
        f"The sensors agree better with the stations when shifted about {words}: the correlation "
        f"rises from {best.as_given:.2f} to {best.shifted:.2f}. Check `timezone`, and give "
        '`station_stamp="end"` or `sensor_stamp="end"` if times label the end of their hour.'
    )


class _Trial(NamedTuple):
    """What a `shift` in hours gains, and the levels' correlation with it and without."""

    gain: float
    shift: int = 0
    shifted: float = 0
    as_given: float = 0


def _trial(ours: np.ndarray, theirs: np.ndarray, shift: int) -> _Trial:
    """Compare the sensors with the stations, both shaped (hours, stations), with a shift.

    The gain is the rise in Fisher's z, in standard errors, summed over three views: each
    station's levels, its hourly changes, and the pattern between stations. Humidity gives sensors
    a daily cycle of their own, which can pass for a shift in the levels but not in the other two.
    """
    series = np.array([np.roll(ours, -shift, axis=0), ours, theirs])
    known = np.isfinite(series).all(axis=0)
    if known.any(axis=1).sum() < FEWEST_HOURS:
        return _Trial(0)
    masked = np.ma.array(series, mask=[~known] * 3)
    levels = masked - masked.mean(axis=1, keepdims=True)
    pattern = levels - levels.mean(axis=2, keepdims=True)
    views = levels, np.diff(levels, axis=1), pattern
    shifted, given = np.transpose([_correlations(view) for view in views])
    rise = np.arctanh(shifted) - np.arctanh(given.clip(0))
    # The stations of one hour share their weather, so it counts for the root of their number.
    samples = np.sqrt(known.sum(axis=1)).sum()
    return _Trial(rise.sum() * np.sqrt(samples), shift, shifted[0], given[0])


def _correlations(view: np.ndarray) -> np.ndarray:
    """Those of the first two of three masked series with the third. A constant one has none."""
    flat = np.ma.filled(view, 0).reshape(3, -1)
    unit = flat / (np.linalg.norm(flat, axis=1, keepdims=True) + 1e-3)
    return unit[:2] @ unit[2]


def _distinct(table: pd.DataFrame, kind: str) -> np.ndarray:
    points = table[["lon", "lat"]].drop_duplicates().to_numpy(dtype=float)
    points = points[is_placed(*points.T)]
    if not len(points):
        raise InputError(
            f"No {kind} has a position. Fill in lon and lat, or give `{kind}_positions`."
        )
    return points


def _check_near(sensors: np.ndarray, name: str, shape: shapely.Geometry) -> None:
    """Refuse sensors, shaped (n, 2), of which none is in or near the `shape` of that `name`."""
    outline = shapely.get_coordinates(shape.segmentize(0.5))

    def is_near(points: np.ndarray) -> bool:
        points = points[abs(points[:, 1]) <= 90]
        distance, _ = nearest(on_globe(outline), on_globe(points))
        return any(distance[:, 0] < NETWORK_LINK_M) or any(is_inside(shape, *points.T))

    if is_near(sensors):
        return
    remedy = "Check that the files are of one region."
    if is_near(sensors[:, ::-1]):
        remedy = (
            "Longitude and latitude look swapped in one of them: swap its headers, or name them "
            'with `sensor_columns` or `station_columns={"lon": HEADER, "lat": HEADER}`.'
        )
    here, there = (
        "lon {:.1f}, lat {:.1f}".format(*np.median(each, axis=0)) for each in (sensors, outline)
    )
    raise InputError(
        f"The sensors and the {name} share no area (sensors near {here}; {name} near {there}). "
        + remedy
    )


def _usable(means: pd.DataFrame) -> pd.DataFrame:
    return means[(means["flag"] == Flag.OK) & is_placed(means["lon"], means["lat"])]


def _paired_levels(sensors: pd.DataFrame, stations: pd.DataFrame) -> list[np.ndarray]:
    """The levels of each station's sensors, and those of the stations: (hours, stations)."""
    sites, units = (table.groupby("id")[["lon", "lat"]].first() for table in (stations, sensors))
    distance, site = nearest(on_globe(sites.to_numpy()), on_globe(units.to_numpy()))
    near = distance[:, 0] <= max(COMPARISON_RADIUS_M, np.quantile(distance, 0.1))
    site_of = pd.Series(sites.index[site[:, 0]], units.index)[near]
    margin = LARGEST_SHIFT_HOURS * HOUR
    times = stations["time"]
    hours = pd.date_range(times.min() - margin, times.max() + margin, freq="h")
    levels = []
    for table in sensors.assign(id=sensors["id"].map(site_of)), stations:
        medians = table.groupby(["time", "id"])["value"].median().unstack()
        medians = medians.reindex(index=hours, columns=site_of.unique())
        # Square roots and medians keep one spike from deciding.
        levels.append(np.sqrt(medians.to_numpy(float).clip(0)))
    return levels

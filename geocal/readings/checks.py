"""Mistakes that show only when sensors and stations are set side by side."""

import numpy as np
import pandas as pd
import shapely
from scipy.spatial import KDTree

from geocal.area import NETWORK_LINK_M, is_placed
from geocal.errors import InputError
from geocal.flags import Flag
from geocal.readings.vectors import on_globe
from geocal.times import HOUR, iso

# Zones run from 12 hours behind UTC to 14 ahead.
LARGEST_SHIFT_HOURS = 14
FEWEST_CHANGES = 24
# Sensors farther than this from every station say little about the stations' clock.
COMPARISON_RADIUS_M = 15_000


def check_shared_hours(sensor_hours: pd.Series, station_hours: pd.Series) -> None:
    """Raise `InputError` unless some hour has both sensors and stations."""
    hours = [
        pd.DatetimeIndex(list(set(pd.Index(each).unique())))
        for each in (sensor_hours, station_hours)
    ]
    if hours[0].intersection(hours[1]).empty:
        spans = [
            f"{iso(each.min())} to {iso(each.max())}" if len(each) else "none" for each in hours
        ]
        raise InputError(
            f"The sensors and the stations share no hours: the sensors' are {spans[0]}, and the "
            f"stations' {spans[1]}. Check the files, --timezone, --stamp and --date-order."
        )


def check_shared_area(
    sensors: pd.DataFrame, stations: pd.DataFrame, boundary: shapely.Geometry | None = None
) -> None:
    """Raise `InputError` unless some sensors are near some stations, and near the boundary.

    The tables need only `lon` and `lat`.
    """
    places = {"sensors": _distinct(sensors, "sensor"), "stations": _distinct(stations, "station")}
    if not _are_near(places["sensors"], places["stations"]):
        swapped = _are_near(places["sensors"][:, ::-1], places["stations"])
        raise _apart("The sensors and the stations", places, swapped)
    if boundary is None:
        return
    outline = shapely.get_coordinates(boundary.segmentize(0.5))

    def touches(points: np.ndarray) -> bool:
        lon, lat = points.T
        inside = shapely.contains_xy(boundary, [lon, lon + 360], [lat, lat]).any()
        return inside or _are_near(points, outline)

    if not touches(places["sensors"]):
        swapped = touches(places["sensors"][:, ::-1])
        raise _apart("The instruments and the boundary", places | {"boundary": outline}, swapped)


def shift_warning(sensors: pd.DataFrame, stations: pd.DataFrame) -> str | None:
    """A warning if `hourly_means` agree clearly better when shifted by whole hours.

    Hour-to-hour changes are compared, since levels agree at almost any small shift. A day or
    two of readings is enough.
    """
    changes = _paired_changes(sensors, stations)
    if changes is None:
        return None
    shifts = range(-LARGEST_SHIFT_HOURS, LARGEST_SHIFT_HOURS + 1)
    agreement = {shift: _correlation(changes[0].shift(-shift), changes[1]) for shift in shifts}
    best = max(shifts, key=lambda shift: agreement[shift][0])
    (shifted, count), (as_given, count_as_given) = agreement[best], agreement[0]
    # The best of many shifts is a few standard errors above zero by chance alone.
    if not count_as_given or shifted < max(0.15, 4.5 / np.sqrt(count or 1), 1.3 * as_given + 0.05):
        return None
    hours = f"{abs(best)} hour{'s' * (abs(best) > 1)} {'earlier' if best > 0 else 'later'}"
    return (
        f"The sensors agree better with the stations when shifted {hours}: the correlation of "
        f"hourly changes rises from {as_given:.2f} to {shifted:.2f}. Check --timezone, and give "
        "--station-stamp end or --sensor-stamp end if times label the end of their hour."
    )


def _distinct(table: pd.DataFrame, kind: str) -> np.ndarray:
    points = table[["lon", "lat"]].drop_duplicates().to_numpy(dtype=float)
    points = points[is_placed(*points.T)]
    if not len(points):
        raise InputError(
            f"No {kind} has a position. Fill in lon and lat, or give --{kind}-positions."
        )
    return points


def _are_near(points: np.ndarray, others: np.ndarray) -> bool:
    points = points[abs(points[:, 1]) <= 90]
    distance, _ = KDTree(on_globe(others)).query(
        on_globe(points), distance_upper_bound=NETWORK_LINK_M
    )
    return bool(np.isfinite(distance).any())


def _apart(subject: str, places: dict[str, np.ndarray], swapped: bool) -> InputError:
    where = "; ".join(
        "{} near lon {:.1f}, lat {:.1f}".format(name, *np.median(points, axis=0))
        for name, points in places.items()
    )
    remedy = (
        "Longitude and latitude look swapped in one of them: swap its headers, or name them with "
        "--sensor-columns or --station-columns lon=HEADER,lat=HEADER."
        if swapped
        else "Check that the files are of one region."
    )
    return InputError(f"{subject} share no area ({where}). {remedy}")


def _paired_changes(
    sensors: pd.DataFrame, stations: pd.DataFrame
) -> tuple[pd.DataFrame, pd.DataFrame] | None:
    """By hour and station: the change in the mean of its sensors, and in its own value."""
    sensors, stations = (
        table[
            (table["flag"] == Flag.OK)
            & is_placed(table["lon"], table["lat"])
            & table["value"].notna()
        ]
        for table in (sensors, stations)
    )
    if sensors.empty or stations["time"].nunique() < 6:
        return None
    sites, units = (table.groupby("id")[["lon", "lat"]].first() for table in (stations, sensors))
    distance, nearest = KDTree(on_globe(sites.to_numpy())).query(on_globe(units.to_numpy()))
    site_of = pd.Series(sites.index[nearest], units.index)[distance <= COMPARISON_RADIUS_M]
    if site_of.empty:
        return None
    first, last = stations["time"].min(), stations["time"].max()
    hours = pd.date_range(
        first - LARGEST_SHIFT_HOURS * HOUR, last + LARGEST_SHIFT_HOURS * HOUR, freq="h"
    )

    def changes(table: pd.DataFrame, site: pd.Series) -> pd.DataFrame:
        # Square roots keep one spike from deciding.
        level = np.sqrt(table["value"].clip(lower=0)).groupby([table["time"], site]).mean()
        return level.unstack().reindex(index=hours, columns=site_of.unique()).diff()

    return changes(sensors, sensors["id"].map(site_of)), changes(stations, stations["id"])


def _correlation(first: pd.DataFrame, second: pd.DataFrame) -> tuple[float, int]:
    """The correlation, and how many independent changes it rests on."""
    both = (first.notna() & second.notna()).to_numpy()
    pairs = first.to_numpy()[both], second.to_numpy()[both]
    if both.sum() < FEWEST_CHANGES or min(map(np.std, pairs)) == 0:
        return 0, 0
    # The stations of one hour share their weather, so they count for less than their number.
    return float(np.corrcoef(*pairs)[0, 1]), int(np.sqrt(both.sum(axis=1)).sum())

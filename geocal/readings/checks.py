"""Mistakes that show only when sensors and stations are set side by side."""

import numpy as np
import pandas as pd
import shapely

from geocal.area import NETWORK_LINK_M, is_placed, on_globe
from geocal.errors import InputError
from geocal.flags import Flag
from geocal.neighbours import nearest
from geocal.times import HOUR, iso

# Zones run from 12 hours behind UTC to 14 ahead.
LARGEST_SHIFT_HOURS = 14
FEWEST_HOURS = 8
HOURS_PER_INDEPENDENT_LEVEL = 3
# Sensors this near a station are compared with it; in a sparse network, the nearest tenth.
COMPARISON_RADIUS_M = 5_000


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

    Hour-to-hour changes show a small shift best, and levels a large one. Either may raise the
    warning, unless the other speaks against it. It takes from a day to a week of readings.
    """
    levels = _paired_levels(sensors, stations)
    if levels is None:
        return None
    shifts = np.arange(-LARGEST_SHIFT_HOURS, LARGEST_SHIFT_HOURS + 1)
    changes = np.diff(levels, axis=1)
    # By measure and shift: the correlation, and the count of independent values behind it.
    correlation, count = np.array(
        [
            [_correlation(np.roll(ours, -shift, axis=0), theirs) for shift in shifts]
            for ours, theirs in (changes, levels)
        ]
    ).transpose(2, 0, 1)
    count[1] /= HOURS_PER_INDEPENDENT_LEVEL
    fisher = np.arctanh(correlation.clip(-0.9999, 0.9999))
    gain = fisher - fisher[:, [LARGEST_SHIFT_HOURS]].clip(0)
    # The best of many shifts gains a few standard errors by chance alone.
    clear = (gain >= 0.15) & (gain * np.sqrt(count) >= 3) & (fisher * np.sqrt(count) >= 4.5)
    unopposed = (correlation >= correlation[:, [LARGEST_SHIFT_HOURS]]).all(axis=0)
    candidates = np.flatnonzero(clear.any(axis=0) & unopposed)
    if not candidates.size:
        return None
    place = candidates[fisher.sum(axis=0)[candidates].argmax()]
    best, measure = int(shifts[place]), clear[:, place].argmax()
    as_given, shifted = correlation[measure, [LARGEST_SHIFT_HOURS, place]]
    hours = f"{abs(best)} hour{'s' * (abs(best) > 1)} {'earlier' if best > 0 else 'later'}"
    return (
        f"The sensors agree better with the stations when shifted {hours}: the correlation of "
        f"hourly {('changes', 'levels')[measure]} rises from {as_given:.2f} to {shifted:.2f}. "
        "Check --timezone, and give --station-stamp end or --sensor-stamp end if times label "
        "the end of their hour."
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
    return bool((nearest(on_globe(others), on_globe(points))[0] < NETWORK_LINK_M).any())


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


def _paired_levels(sensors: pd.DataFrame, stations: pd.DataFrame) -> np.ndarray | None:
    """Each station's sensors and the station itself, about their means: (2, hours, stations)."""
    sensors, stations = (
        table[(table["flag"] == Flag.OK) & is_placed(table["lon"], table["lat"])].dropna(
            subset="value"
        )
        for table in (sensors, stations)
    )
    if sensors.empty or stations["time"].nunique() < FEWEST_HOURS:
        return None
    sites, units = (table.groupby("id")[["lon", "lat"]].first() for table in (stations, sensors))
    found = nearest(on_globe(sites.to_numpy()), on_globe(units.to_numpy()))
    distance, site = (each[:, 0] for each in found)
    near = distance <= max(COMPARISON_RADIUS_M, np.quantile(distance, 0.1))
    site_of = pd.Series(sites.index[site], units.index)[near]
    margin = (LARGEST_SHIFT_HOURS + 1) * HOUR
    hours = pd.date_range(
        stations["time"].min() - margin, stations["time"].max() + margin, freq="h"
    )

    def levels(table: pd.DataFrame, site: pd.Series) -> pd.DataFrame:
        # Square roots and medians keep one spike from deciding.
        level = np.sqrt(table["value"].clip(lower=0)).groupby([table["time"], site]).median()
        level = level.unstack().reindex(index=hours, columns=site_of.unique())
        return level - level.mean()

    return np.array([levels(sensors, sensors["id"].map(site_of)), levels(stations, stations["id"])])


def _correlation(first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    both = np.isfinite(first + second)
    pairs = first[both], second[both]
    if both.any(axis=1).sum() < FEWEST_HOURS or min(map(np.std, pairs)) < 1e-9:
        return 0, 0
    # The stations of one hour share their weather, so they count for less than their number.
    return np.corrcoef(*pairs)[0, 1], np.sqrt(both.sum(axis=1)).sum()

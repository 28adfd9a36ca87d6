"""Which stations are scored, and which are hidden together."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import shapely
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from geocal.area import Area
from geocal.errors import InputError
from geocal.flags import Flag
from geocal.mapping.qc.readings import locate

# Monitors this close are one site. Shown one of them, a map would all but see the other. [m]
SITE_M = 250
KEY = ["source", "id"]


def valid(readings: pd.DataFrame, area: Area, reach_m: float) -> pd.DataFrame:
    """The hourly means that are not plainly invalid, with `x` and `y`. No method screens them."""
    if readings.empty:
        return readings
    located = locate(readings, area, reach_m)
    return located[located["flag"] == Flag.OK]


def station_hours(hours: Iterable[pd.DataFrame], area: Area, reach_m: float) -> pd.DataFrame:
    """The stations' `valid` means, and whether each is `inside` the boundary."""
    tables = [table for table in hours if len(table)]
    if not tables:
        raise InputError("The stations have no readings in those hours. Check `start` and `end`.")
    table = valid(pd.concat(tables, ignore_index=True), area, reach_m)
    table = table[[*KEY, "time", "lon", "lat", "x", "y", "value"]]
    inside = shapely.contains_xy(area.outline(area.metric_crs), table["x"], table["y"])
    return table.assign(inside=inside)


def assign_folds(readings: pd.DataFrame, folds: int, blocks: bool) -> pd.DataFrame:
    """A row per station, with its `label`, `site` and `fold`. Those of fold -1 are always shown."""
    by_station = readings.groupby(KEY[::-1], as_index=False)
    stations = by_station.agg(dict.fromkeys(["lon", "lat", "x", "y"], "median") | {"inside": "any"})
    if not stations["inside"].any():
        raise InputError(
            "No station inside the boundary has a valid reading in those hours, so there is "
            "nothing to score the map against. Check `boundary`, `start` and `end`."
        )
    xy = stations[["x", "y"]].to_numpy()
    tree = KDTree(xy)
    count, site = connected_components(tree.sparse_distance_matrix(tree, SITE_M), directed=False)
    if count < 2:
        raise InputError(
            "Validation needs stations at two sites or more: one to hide, and one to calibrate by. "
            "These readings have one. Add the nearest stations outside the boundary."
        )
    ambiguous = stations["id"].duplicated(keep=False)
    label = stations["id"].mask(ambiguous, stations["source"] + "/" + stations["id"])
    stations = stations.assign(label=label, site=site)
    scored = stations[stations["inside"]].drop_duplicates("site")
    folds = min(folds, len(scored))
    dealt = _blocks(xy[scored.index], folds) if blocks else np.arange(len(scored)) % folds
    fold = stations["site"].map(pd.Series(dealt, scored["site"]))
    return stations.assign(fold=fold.fillna(-1).astype(int))


def _blocks(xy: np.ndarray, count: int) -> np.ndarray:
    """Number `count` compact groups of about equal size, by cutting across the longer side.

    >>> _blocks(np.array([[0, 0], [90, 5], [10, 5], [80, 0]]), 2)
    array([0, 1, 0, 1])
    """
    block = np.zeros(len(xy), dtype=int)
    if count > 1:
        order = np.argsort(xy[:, np.ptp(xy, axis=0).argmax()], kind="stable")
        first = count // 2
        near, far = np.split(order, [len(xy) * first // count])
        block[near] = _blocks(xy[near], first)
        block[far] = first + _blocks(xy[far], count - first)
    return block

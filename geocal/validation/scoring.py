"""Scores of held-out predictions: overall and by group, for hours and for days.

The rows to be scored have the columns of predictions.csv, and `site`, `day`, `station_m` and
`sensor_m`. Every method has the same station-hours, in the same order.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from geocal.mapping.metrics import covered, scores
from geocal.period.intervals import bound_columns
from geocal.scales import Scale
from geocal.validation.uncertainty import rmse_ratio

# A day counts with three quarters of its hours, as in agencies' rules.
FEWEST_HOURS = 18
DISTANCES_KM = (1, 2, 5, 10, 20, 50)
COLUMNS = (
    *("method", "period", "by", "group", "n", "stations", "observed"),
    *("rmse", "rmse_low", "rmse_high", "ratio", "ratio_low", "ratio_high", "mae", "bias", "r2"),
    *("coverage", "width", "category_right", "category_within_one"),
    *("threshold", "hits", "misses", "false_alarms"),
)


def score_table(rows: pd.DataFrame, scale: Scale, threshold: float) -> pd.DataFrame:
    """The rows of scores.csv. A `ratio` is the first method's RMSE over the row's method's."""
    found = []
    for period, table in ("hour", rows), ("day", daily_means(rows)):
        tested = None
        for method, own in table.groupby("method", sort=False):
            tested = own if tested is None else tested
            labels = {"method": method, "period": period}
            overall = {"by": "all", "group": "all"} | _confidence(own, tested)
            found.append(labels | overall | _score(own, scale, threshold))
            for by, groups in _groupings(own, scale, threshold):
                for group, part in own.groupby(groups, observed=True):
                    named = labels | {"by": by, "group": group}
                    found.append(named | _score(part, scale, threshold))
    return pd.DataFrame(found, columns=list(COLUMNS))


def daily_means(rows: pd.DataFrame) -> pd.DataFrame:
    """Each station's days that have enough hours. The mean of hourly intervals is not one."""
    days = rows.groupby(["method", "id", "site", "day"], sort=False)
    means = days[["observed", "estimate", "station_m", "sensor_m"]].mean()
    return means[days.size() >= FEWEST_HOURS].reset_index().assign(low=np.nan, high=np.nan)


def clusters(rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    return rows["site"].to_numpy(), rows["day"].to_numpy()


def _confidence(own: pd.DataFrame, tested: pd.DataFrame) -> dict[str, float]:
    errors, others = ((rows["estimate"] - rows["observed"]).to_numpy() for rows in (own, tested))
    _, low, high = rmse_ratio(errors, np.ones(len(errors)), *clusters(own))
    ratio = rmse_ratio(others, errors, *clusters(own))
    return {"rmse_low": low, "rmse_high": high, **bound_columns("ratio", ratio)}


def _groupings(rows: pd.DataFrame, scale: Scale, threshold: float) -> Iterator[tuple[str, Any]]:
    yield "station", rows["id"]
    order, days = pd.factorize(rows["day"], sort=True)
    yield "day", pd.Categorical.from_codes(order, days.strftime("%Y-%m-%d"))
    for column, by in ("observed", "observed_category"), ("estimate", "estimated_category"):
        names = np.array([category.name for category in scale.categories])
        yield by, pd.Categorical(names[scale.category(rows[column])], list(dict.fromkeys(names)))
    between = (f"{near} to {far} km" for near, far in pairwise(DISTANCES_KM))
    bands = [f"under {DISTANCES_KM[0]} km", *between, f"over {DISTANCES_KM[-1]} km"]
    for kind in "station", "sensor":
        km = rows[f"{kind}_m"] / 1000
        yield f"{kind}_distance", pd.cut(km, [0, *DISTANCES_KM, np.inf], labels=bands, right=False)
    above = (rows["observed"] > threshold).astype(int)
    yield "threshold", pd.Categorical.from_codes(above, ["not above", "above"])


def _score(rows: pd.DataFrame, scale: Scale, threshold: float) -> dict[str, Any]:
    observed, estimate = rows["observed"].to_numpy(), rows["estimate"].to_numpy()
    inside = covered(observed, rows["low"].to_numpy(), rows["high"].to_numpy())
    apart = abs(scale.category(observed) - scale.category(estimate))
    above, warned = observed > threshold, estimate > threshold
    return {
        **{name: np.nan if v is None else v for name, v in scores(observed, estimate).items()},
        "stations": rows["id"].nunique(),
        "observed": observed.mean(),
        "coverage": inside.mean() if len(inside) else np.nan,
        "width": (rows["high"] - rows["low"]).mean(),
        "category_right": np.mean(apart == 0),
        "category_within_one": np.mean(apart <= 1),
        "threshold": threshold,
        "hits": np.sum(above & warned),
        "misses": np.sum(above & ~warned),
        "false_alarms": np.sum(~above & warned),
    }

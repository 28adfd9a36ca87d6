"""Scores of held-out predictions: overall and by group, for hours and for days.

The rows to be scored have the columns of predictions.csv, and `site`, `day`, `station_m` and
`sensor_m`. Every method has the same station-hours, in the same order.
"""

from typing import Any

import numpy as np
import pandas as pd

from geocal.mapping.metrics import covered, scores
from geocal.period.intervals import bound_columns
from geocal.scales import Scale
from geocal.validation.uncertainty import rmse_ratio

# A day counts with three quarters of its hours, as in agencies' rules.
FEWEST_HOURS = 18
# Each band of distance, and where it ends.
BANDS_KM = {
    "under 1 km": 1,
    "1 to 2 km": 2,
    "2 to 5 km": 5,
    "5 to 10 km": 10,
    "10 to 20 km": 20,
    "20 to 50 km": 50,
    "over 50 km": np.inf,
}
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
        tested = table[table["method"] == rows["method"].iloc[0]]
        for method, own in table.groupby("method", sort=False):
            for by, groups in _groupings(own, scale, threshold).items():
                for group, part in own.groupby(groups):
                    labels = {"method": method, "period": period, "by": by, "group": group}
                    confidence = _confidence(own, tested) if by == "all" else {}
                    found.append(labels | confidence | _score(part, scale, threshold))
    return pd.DataFrame(found, columns=COLUMNS).astype({"r2": float})


def daily_means(rows: pd.DataFrame) -> pd.DataFrame:
    """Each station's days that have enough hours. The mean of hourly intervals is not one."""
    days = rows.groupby(["method", "id", "site", "day"], sort=False)
    means = days[["observed", "estimate", "station_m", "sensor_m"]].mean()
    return means[days.size() >= FEWEST_HOURS].reset_index().assign(low=np.nan, high=np.nan)


def _confidence(own: pd.DataFrame, tested: pd.DataFrame) -> dict[str, float]:
    errors = own["estimate"] - own["observed"]
    rmse = rmse_ratio(errors, np.ones(len(own)), own["site"], own["day"])
    ratio = rmse_ratio(tested["estimate"] - tested["observed"], errors, own["site"], own["day"])
    return bound_columns("rmse", rmse) | bound_columns("ratio", ratio)


def _groupings(rows: pd.DataFrame, scale: Scale, threshold: float) -> dict[str, Any]:
    """Each row's group, under each value of the column `by`."""
    names = pd.Index(category.name for category in scale.categories)

    def category(values: pd.Series) -> pd.Categorical:
        return pd.Categorical(names[scale.category(values)], names.unique())

    def distance(metres: pd.Series) -> pd.Series:
        return pd.cut(metres / 1000, [0, *BANDS_KM.values()], labels=[*BANDS_KM], right=False)

    return {
        "all": np.full(len(rows), "all"),
        "station": rows["id"],
        "day": rows["day"].astype(str),
        "observed_category": category(rows["observed"]),
        "estimated_category": category(rows["estimate"]),
        "station_distance": distance(rows["station_m"]),
        "sensor_distance": distance(rows["sensor_m"]),
        "threshold": pd.cut(
            rows["observed"], [-np.inf, threshold, np.inf], labels=["not above", "above"]
        ),
    }


def _score(rows: pd.DataFrame, scale: Scale, threshold: float) -> dict[str, Any]:
    observed = rows["observed"].to_numpy()
    estimate = rows["estimate"].to_numpy()
    inside = covered(observed, rows["low"].to_numpy(), rows["high"].to_numpy())
    apart = abs(scale.category(observed) - scale.category(estimate))
    above = observed > threshold
    warned = estimate > threshold
    return {
        **scores(observed, estimate),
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

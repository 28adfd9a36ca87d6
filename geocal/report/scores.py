"""The scores in hours' summaries, pooled, and what they say of the map and of the sensors."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from geocal.flags import Flag
from geocal.mapping.metrics import scores
from geocal.provenance import ROLES
from geocal.publish.summary import StoredSummary

# A score is named by its place in a summary.
MAP = "held_out.map"
WITHOUT_SENSORS = "held_out.without_sensors"
IDW = "held_out.stations_only"
ESTIMATES = {
    MAP: "Held-out: the map",
    "held_out.with_rejected": "Held-out: the map, with stations that screening left out",
    WITHOUT_SENSORS: "Held-out: without the sensors",
    IDW: "Held-out: IDW of the stations",
    "held_out.raw_sensors": "Held-out: raw sensors",
    "in_sample.spatial": "In-sample: spatial model",
    "in_sample.global": "In-sample: global model",
    "in_sample.raw_sensors": "In-sample: raw sensors",
}
RIVALS = {WITHOUT_SENSORS: "Without sensors", IDW: "IDW of stations"}
# An RMSE of fewer errors than this is itself uncertain by more than a fifth.
FEW_TESTS = 12
# A smaller share of difference between two RMSEs is none.
NEGLIGIBLE = 0.03


def score_in(summary: Mapping[str, Any], estimate: str) -> dict[str, Any]:
    """One of `ESTIMATES`: its `n`, `rmse`, `mae`, `bias` and `r2`, with NaN for what is unknown."""
    test, name = estimate.split(".")
    score = summary["scores"][test].get(name) or scores([], [])
    return {key: np.nan if value is None else value for key, value in score.items()}


def hour_row(summary: StoredSummary) -> dict[str, Any]:
    """One row of `PeriodView.hours`."""
    coverage = summary["scores"]["held_out"]["interval_coverage"]
    return {
        "method": summary["method"],
        "model": summary["model"],
        **{role: summary["counts"][role].get(Flag.OK, 0) for role in ROLES},
        **{
            f"{estimate}.{name}": value
            for estimate in ESTIMATES
            for name, value in score_in(summary, estimate).items()
        },
        "coverage": np.nan if coverage is None else coverage,
    }


def pooled(hours: pd.DataFrame, estimate: str, groups: Any = None) -> pd.DataFrame:
    """`n`, `rmse`, `mae`, `bias` and `coverage` of one of `ESTIMATES`.

    They are the scores of all the station-hours in each group, or in all the `hours`, and not
    means of hourly scores: those would understate the RMSE.
    """
    n = hours[f"{estimate}.n"]
    means = pd.DataFrame(
        {
            "rmse": hours[f"{estimate}.rmse"] ** 2,
            "mae": hours[f"{estimate}.mae"],
            "bias": hours[f"{estimate}.bias"],
            "coverage": hours["coverage"],
        }
    )
    groups = [estimate] * len(hours) if groups is None else groups
    weights = means.notna().mul(n, axis=0).groupby(groups).sum()
    means = means.mul(n, axis=0).groupby(groups).sum() / weights
    return means.assign(n=n.groupby(groups).sum(), rmse=np.sqrt(means["rmse"]))


class Accuracy:
    """What some rows of `PeriodView.hours` show, taken together.

    Attributes
    ----------
    scores : pandas.DataFrame
        By estimate: its `name` and its pooled scores. R² does not pool, so only one hour has `r2`.
    rejected : int
        How many more station-hours are scored when those that screening left out are counted.
    with_sensors, without_sensors : float
        The map's held-out RMSE in the hours that have both; NaN if none has. [µg/m³]
    gain : float
        The share of the error that the sensors removed, or 0 if that is negligible.
    """

    def __init__(self, hours: pd.DataFrame) -> None:
        self.scores = pd.concat(pooled(hours, estimate) for estimate in ESTIMATES)
        self.scores["name"] = ESTIMATES
        if len(hours) == 1:
            self.scores["r2"] = [hours[f"{estimate}.r2"].item() for estimate in ESTIMATES]
        n = self.scores["n"]
        rmse = self.scores["rmse"]
        self.rejected = max(n["held_out.with_rejected"] - n[MAP], 0)
        self.is_rough = n[MAP] < FEW_TESTS
        self.is_worse_than_idw = rmse[MAP] > (1 + NEGLIGIBLE) * rmse[IDW]

        has_both = hours[f"{WITHOUT_SENSORS}.n"] > 0
        self.with_sensors = pooled(hours, MAP, has_both)["rmse"].get(True, np.nan)
        self.without_sensors = rmse[WITHOUT_SENSORS]
        is_tie = np.isclose(self.with_sensors, self.without_sensors, rtol=NEGLIGIBLE)
        self.gain = 0 if is_tie else 1 - self.with_sensors / self.without_sensors

"""Pass or fail against the US EPA's targets and tiers, and the EU's data quality objectives.

A co-location of a few weeks screens a sensor; it does not certify one.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from geocal.colocation.alignment import DAY, in_words, period_means
from geocal.colocation.campaign import Campaign
from geocal.colocation.metrics import Orthogonal, all_scores, precision_and_bias, ratio
from geocal.pollutants import conversion

HOUR = pd.Timedelta(hours=1)
FEWEST_PERIODS = 5


class EpaTarget(NamedTuple):
    """The largest allowed |slope - 1|, |intercept|, RMSE and SD, and the least R²."""

    unit: str
    period: pd.Timedelta
    slope: float
    intercept: float
    r2: float
    rmse: float
    sd: float
    nrmse: float | None = None  # An alternative to RMSE. [%]
    cv: float = 30  # An alternative to SD. [%]


EPA_TARGETS = {
    "pm25": EpaTarget("µg/m³", DAY, 0.35, 5, 0.7, 7, 5, nrmse=30),
    "pm10": EpaTarget("µg/m³", DAY, 0.35, 10, 0.7, 14, 5, nrmse=30),
    "o3": EpaTarget("ppb", HOUR, 0.2, 5, 0.8, 5, 5),
    "no2": EpaTarget("ppb", HOUR, 0.35, 5, 0.7, 15, 5),
    "so2": EpaTarget("ppb", HOUR, 0.35, 5, 0.7, 15, 5),
    "co": EpaTarget("ppm", HOUR, 0.2, 0.05, 0.8, 0.15, 0.02),
}
# The bound on both precision and bias error for each tier of use, strictest first. [%]
TIERS = {"III": 20, "II and IV": 30, "I": 50}
REGULATORY_TIER = {"o3": 7, "co": 10, "so2": 10, "pm25": 10, "pm10": 10, "no2": 15}
# Reference values under these are left out of precision and bias. [ppb]
LOWER_LIMITS = {"co": 200, "no2": 10, "o3": 10}


class Objective(NamedTuple):
    """The expanded uncertainty [%] allowed to each class, at a limit [µg/m³] for a period."""

    pollutant: str
    directive: str
    period: pd.Timedelta
    limit: float
    fixed: float
    indicative: float
    estimation: float


EU_OBJECTIVES = (
    Objective("pm25", "2024/2881", DAY, 25, 25, 35, 85),
    Objective("pm10", "2024/2881", DAY, 45, 25, 50, 85),
    Objective("no2", "2024/2881", HOUR, 200, 15, 25, 80),
    Objective("no2", "2024/2881", DAY, 50, 15, 25, 80),
    Objective("so2", "2024/2881", HOUR, 350, 15, 25, 80),
    Objective("so2", "2024/2881", DAY, 50, 15, 25, 80),
    Objective("o3", "2024/2881", 8 * HOUR, 120, 15, 30, 66),
    Objective("co", "2024/2881", 8 * HOUR, 10_000, 10, 20, 85),
    Objective("pm25", "2008/50", DAY, 30, 25, 50, 100),
    Objective("pm10", "2008/50", DAY, 50, 25, 50, 100),
    Objective("no2", "2008/50", HOUR, 200, 15, 25, 75),
    Objective("no2", "2008/50", HOUR, 40, 15, 25, 75),  # The annual limit, as van Ratingen do.
    Objective("so2", "2008/50", HOUR, 350, 15, 25, 75),
    Objective("o3", "2008/50", 8 * HOUR, 120, 15, 30, 75),
    Objective("co", "2008/50", 8 * HOUR, 10_000, 15, 25, 75),
)
LOWEST_CLASS = 200  # Airify's further class, from CEN/TS 17660. [%]


@dataclass(frozen=True, eq=False)
class Trial:
    """A model's estimates at some rows of a campaign."""

    campaign: Campaign
    rows: np.ndarray
    estimate: np.ndarray

    @property
    def reference(self) -> np.ndarray:
        return self.campaign.reference[self.rows]

    @property
    def table(self) -> pd.DataFrame:
        """`reference`, `estimate` and `device`, by time."""
        columns = {"reference": self.reference, "estimate": self.estimate}
        table = pd.DataFrame(columns, self.campaign.times[self.rows])
        return table.assign(device=self.campaign.devices[self.rows])

    def means(self, period: pd.Timedelta, unit: str) -> dict[str, pd.DataFrame]:
        """Each device's means in `unit`. A device is absent if its rows cannot give enough."""
        factor = conversion(self.campaign.pollutant, self.campaign.unit, unit)
        if factor is None or self.campaign.step > period:
            return {}
        devices = self.table.groupby("device")[["reference", "estimate"]]
        means = {id: factor * period_means(rows, period).dropna() for id, rows in devices}
        return {id: rows for id, rows in means.items() if len(rows) >= FEWEST_PERIODS}


def epa_statistics(reference: pd.Series, estimate: pd.Series) -> dict[str, Any]:
    """The estimate regressed on the reference by least squares. `r2` is squared correlation."""
    scores = all_scores(reference, estimate)
    slope = ratio(estimate.cov(reference), reference.var()) or 0.0
    return {
        "n": scores["n"],
        "slope": slope,
        "intercept": float(estimate.mean() - slope * reference.mean()),
        "r2": (scores["r"] or 0) ** 2,
        "rmse": scores["rmse"],
        "nrmse": ratio(100 * (scores["rmse"] or 0), reference.mean()),
    }


def between_devices(estimates: pd.DataFrame) -> dict[str, Any]:
    """The EPA's SD and CV [%] over the periods in which every device (column) reports."""
    values = estimates.dropna().to_numpy()
    sd = np.sqrt(((values - values.mean(axis=1, keepdims=True)) ** 2).sum() / (values.size - 1))
    return {"sd": float(sd), "cv": ratio(100 * sd, values.mean())}


def epa_targets(
    trial: Trial, targets: Mapping[str, EpaTarget] = EPA_TARGETS
) -> list[dict[str, Any]]:
    """For each device, its statistics, `passes`, and the targets that it `failed`."""
    target = targets.get(trial.campaign.pollutant or "")
    means = trial.means(target.period, target.unit) if target else {}
    if target is None or not means:
        return []
    together = pd.concat({id: rows["estimate"] for id, rows in means.items()}, axis=1, sort=True)
    compared = trial.campaign.side_by_side and len(means) > 1 and len(together.dropna())
    agreement = between_devices(together) if compared else {}
    verdicts = []
    for device, rows in means.items():
        found = epa_statistics(rows["reference"], rows["estimate"]) | agreement
        met = {
            "slope": abs(found["slope"] - 1) <= target.slope,
            "intercept": abs(found["intercept"]) <= target.intercept,
            "r2": found["r2"] >= target.r2,
            "rmse": found["rmse"] <= target.rmse or _under(found["nrmse"], target.nrmse),
            "sd": not agreement or found["sd"] <= target.sd or _under(found["cv"], target.cv),
        }
        failed = [name for name, good in met.items() if not good]
        basis = {"device": device, "period": in_words(target.period), "unit": target.unit}
        verdicts.append(basis | found | {"passes": not failed, "failed": failed})
    return verdicts


def _under(value: float | None, bound: float | None) -> bool:
    return value is not None and bound is not None and value <= bound


def epa_tier(trial: Trial, lower_limits: Mapping[str, float] = LOWER_LIMITS) -> dict[str, Any]:
    """Precision and bias error [%] and the strictest tier that both meet; empty if unknown."""
    pollutant, unit = trial.campaign.pollutant or "", trial.campaign.unit
    ppb = conversion(pollutant, unit, "ppb") if pollutant in lower_limits else 1
    errors = ppb and precision_and_bias(
        trial.reference, trial.estimate, lower_limits.get(pollutant, 0) / ppb
    )
    if not errors:
        return {}
    bounds = {"V": REGULATORY_TIER.get(pollutant, 0), **TIERS}
    tier = next((name for name, bound in bounds.items() if max(errors) < bound), "none")
    return {"precision_error": errors[0], "bias_error": errors[1], "tier": tier}


def eu_objectives(
    trial: Trial, objectives: Sequence[Objective] = EU_OBJECTIVES
) -> list[dict[str, Any]]:
    """For each objective, the `uncertainty` at its limit [%] and the `class` that this earns.

    `passes` is for indicative measurements. `extrapolated` says that the air never reached half
    the limit, so that the figure rests on the slope alone.
    """
    verdicts = []
    for objective in objectives:
        applies = objective.pollutant == trial.campaign.pollutant
        means = trial.means(objective.period, "µg/m³") if applies else {}
        rows = pd.concat(means) if means else pd.DataFrame({"reference": [], "estimate": []})
        if line := Orthogonal.of(rows["reference"], rows["estimate"]):
            uncertainty = float(line.uncertainty(objective.limit))
            classes = {name: getattr(objective, name) for name in Objective._fields[-3:]}
            earned = (name for name, bound in classes.items() if uncertainty <= bound)
            lowest = f"under {LOWEST_CLASS}%" if uncertainty <= LOWEST_CLASS else "none"
            verdicts.append(
                objective._asdict()
                | asdict(line)
                | {
                    "period": in_words(objective.period),
                    "n": len(rows),
                    "uncertainty": uncertainty,
                    "class": next(earned, lowest),
                    "passes": uncertainty <= objective.indicative,
                    "extrapolated": bool(rows["reference"].max() < objective.limit / 2),
                }
            )
    return verdicts

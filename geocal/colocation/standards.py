"""Pass or fail against the US EPA's targets and tiers, and the EU's data quality objectives.

The EU's bounds are listed in `eu_objectives.csv`, beside this file.
A co-location of a few weeks screens a sensor; it does not certify one.
What cannot be judged keeps its row, with `passes` None and a `reason`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.metrics import r2_score, root_mean_squared_error

from geocal.colocation.alignment import in_words, period_means
from geocal.colocation.metrics import Orthogonal, precision_and_bias, ratio
from geocal.colocation.rows import devices_of
from geocal.colocation.training import Trial
from geocal.pollutants import conversion
from geocal.times import DAY, HOUR

FEWEST_PERIODS = 5
# A limit is tested only by air that comes within this factor of it.
REACH = 2
# A constant meets an objective if it happens to lie at the limit. So the estimates must also
# explain this share of the reference's variance, with a correlation this unlikely to be chance.
LEAST_R2 = 0.5
CHANCE = 0.01
Row = dict[str, Any]


class EpaTarget(NamedTuple):
    """The largest allowed |slope - 1|, |intercept|, RMSE and SD, and the least Pearson r².

    They are for means over `period`, in `unit`.
    """

    unit: str
    period: pd.Timedelta
    slope: float
    intercept: float
    r2: float
    rmse: float
    sd: float
    nrmse: float | None = None  # An alternative to RMSE. [%]
    cv: float = 30  # An alternative to SD. [%]

    @property
    def bounds(self) -> dict[str, tuple[float, float]]:
        """The least and the greatest value allowed to each statistic."""
        return {
            "slope": (round(1 - self.slope, 9), round(1 + self.slope, 9)),
            "intercept": (-self.intercept, self.intercept),
            "pearson_r2": (self.r2, np.inf),
            "rmse": (-np.inf, self.rmse),
            "sd": (-np.inf, self.sd),
        }


# The percentage that may be met in place of a target.
PERCENTAGES = {"rmse": "nrmse", "sd": "cv"}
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

IN_FORCE = "2024/2881"


class Objective(NamedTuple):
    """The expanded uncertainty [%] allowed to each class, at a limit [µg/m³] for a period."""

    pollutant: str
    directive: str
    period: pd.Timedelta
    limit: float
    fixed: float
    indicative: float
    estimation: float
    source: str = "unverified"


CLASSES = ("fixed", "indicative", "estimation")
_TABLE = pd.read_csv(
    Path(__file__).with_name("eu_objectives.csv"), comment="#", converters={"period": pd.Timedelta}
)
EU_OBJECTIVES = tuple(Objective(**row) for row in _TABLE.to_dict("records"))
LOWEST_CLASS = 200  # Airify's further class, from CEN/TS 17660. [%]


def device_means(trial: Trial, period: pd.Timedelta, unit: str) -> dict[str, pd.DataFrame | str]:
    """For every device of the campaign, its held-out means in `unit`, or why it has too few."""
    campaign = trial.tested
    span = in_words(period)
    factor = conversion(campaign.pollutant, campaign.unit, unit)

    def of(device: str) -> pd.DataFrame | str:
        rows = trial.table[devices_of(trial.table) == device]
        if factor is None:
            return "the reference's unit is not known"
        if rows.empty:
            return "it has no held-out rows"
        if campaign.step > period:
            return f"means over {span} cannot be made from rows {in_words(campaign.step)} apart"
        means = factor * period_means(rows, period).dropna()
        if len(means) < FEWEST_PERIODS:
            return (
                f"it takes {FEWEST_PERIODS} means over {span}, and the held-out rows give "
                f"{len(means)}"
            )
        if not np.ptp(means["reference"]):
            return f"the reference's means over {span} never change"
        return means

    return {device: of(device) for device in sorted(campaign.devices.unique())}


def epa_statistics(pairs: pd.DataFrame) -> Row:
    """A table's second column, the estimate, regressed on its first by least squares.

    The EPA's R² is `pearson_r2`, the squared correlation, which a bias does not lower.
    """
    reference, estimate = pairs.to_numpy().T
    line = stats.linregress(reference, estimate)
    rmse = root_mean_squared_error(reference, estimate)
    return {
        "n": len(pairs),
        "slope": line.slope,
        "intercept": line.intercept,
        "pearson_r2": np.nan_to_num(line.rvalue) ** 2,
        "rmse": rmse,
        "nrmse": ratio(100 * rmse, reference.mean()),
    }


def between_devices(estimates: pd.DataFrame) -> Row:
    """The EPA's SD and CV [%] over the periods in which every device (column) reports."""
    values = estimates.dropna().to_numpy()
    sd = (values.T - values.mean(axis=1)).std(ddof=1)
    return {"sd": sd, "cv": ratio(100 * sd, values.mean())}


def epa_targets(trial: Trial, targets: Mapping[str, EpaTarget] = EPA_TARGETS) -> list[Row]:
    """Judge each device against the EPA's performance targets.

    Parameters
    ----------
    trial : Trial
        One of a comparison's `trials`.
    targets : dict
        An `EpaTarget` for each pollutant.

    Returns
    -------
    list of dict
        For each device, its statistics in the target's unit, `passes`, and the targets that it
        `failed`. One that fails none has not passed until its agreement with others is known too.
    """
    target = targets.get(trial.campaign.pollutant or "")
    if target is None:
        return []
    means = device_means(trial, target.period, target.unit)
    estimates = [rows["estimate"] for rows in means.values() if not isinstance(rows, str)]
    agreement = {}
    if trial.tested.side_by_side and len(estimates) > 1:
        together = pd.concat(estimates, axis="columns", join="inner")
        agreement = between_devices(together) if len(together) >= FEWEST_PERIODS else {}
    verdicts: list[Row] = []
    for device, rows in means.items():
        basis = {"device": device, "period": in_words(target.period), "unit": target.unit}
        if isinstance(rows, str):
            verdicts.append(basis | {"passes": None, "failed": [], "reason": rows})
            continue
        found = epa_statistics(rows) | agreement
        failed = [name for name in target.bounds if name in found and _misses(found, name, target)]
        passes = False if failed else True if agreement else None
        reason = None if agreement else "agreement between devices takes several side by side"
        verdicts.append(basis | found | {"passes": passes, "failed": failed, "reason": reason})
    return verdicts


def _misses(found: Row, name: str, target: EpaTarget) -> bool:
    low, high = target.bounds[name]
    percentage = PERCENTAGES.get(name, "")
    allowed = getattr(target, percentage, None)
    in_percent = allowed and found[percentage] is not None and found[percentage] <= allowed
    return not (low <= found[name] <= high or in_percent)


def tier_bounds(pollutant: str | None) -> dict[str, int]:
    """The bound of each tier that the pollutant has, strictest first. [%]"""
    return ({"V": REGULATORY_TIER[pollutant]} if pollutant in REGULATORY_TIER else {}) | TIERS


def epa_tier(trial: Trial, lower_limits: Mapping[str, float] = LOWER_LIMITS) -> Row:
    """Find the strictest of the EPA's tiers of use that a model meets.

    Parameters
    ----------
    trial : Trial
        One of a comparison's `trials`.
    lower_limits : dict
        For each gas, the reference under which rows are left out. [ppb]

    Returns
    -------
    dict
        `precision_error` and `bias_error` [%], and the `tier`. It is empty if they are unknown.
    """
    pollutant = trial.campaign.pollutant or ""
    ppb = conversion(pollutant, trial.campaign.unit, "ppb") if pollutant in lower_limits else 1
    errors = ppb and precision_and_bias(trial.table, lower_limits.get(pollutant, 0) / ppb)
    if not errors:
        return {}
    bounds = tier_bounds(pollutant)
    tier = next((name for name, bound in bounds.items() if max(errors) < bound), "none")
    return {"precision_error": errors[0], "bias_error": errors[1], "tier": tier}


def eu_objectives(trial: Trial, objectives: Sequence[Objective] = EU_OBJECTIVES) -> list[Row]:
    """Judge each device against the EU's data quality objectives.

    Parameters
    ----------
    trial : Trial
        One of a comparison's `trials`.
    objectives : sequence of Objective
        Those for other pollutants are skipped.

    Returns
    -------
    list of dict
        For each objective and device, the `uncertainty` at the limit [%] and the `class` it earns.
        `passes` is for indicative measurements. It is None, with no class, where the campaign
        cannot test the limit. `extrapolated` then says whether the air was too far from it.
    """
    own = [each for each in objectives if each.pollutant == trial.campaign.pollutant]
    periods = {each.period for each in own}
    means = {period: device_means(trial, period, "µg/m³") for period in periods}
    return [
        objective._asdict()
        | {"period": in_words(objective.period), "device": device}
        | _against(objective, rows)
        for objective in own
        for device, rows in means[objective.period].items()
    ]


def _against(objective: Objective, means: pd.DataFrame | str) -> Row:
    if isinstance(means, str):
        return _not_judged(means)
    line = Orthogonal.of(means)
    if line is None:
        return _not_judged("its estimates do not vary with the reference")
    reference, estimate = means.to_numpy().T
    uncertainty = float(line.uncertainty(objective.limit))
    passes = uncertainty <= objective.indicative
    extrapolated = not reference.min() / REACH <= objective.limit <= reference.max() * REACH
    row = asdict(line) | {"n": len(means), "uncertainty": uncertainty, "extrapolated": extrapolated}
    span = in_words(objective.period)
    if extrapolated:
        return row | _not_judged(
            f"the reference's means over {span} never came within a factor of {REACH} of "
            f"{objective.limit:g} µg/m³, so they cannot test that limit"
        )
    chance = stats.pearsonr(reference, estimate, alternative="greater").pvalue
    if passes and (chance >= CHANCE or r2_score(reference, estimate) < LEAST_R2):
        return row | _not_judged(
            f"its means over {span} do not follow the reference's closely enough to tell"
        )
    earned = (name for name in CLASSES if uncertainty <= getattr(objective, name))
    lowest = f"under {LOWEST_CLASS}%" if uncertainty <= LOWEST_CLASS else "none"
    return row | {"class": next(earned, lowest), "passes": passes, "reason": None}


def _not_judged(reason: str) -> Row:
    return {"passes": None, "reason": reason}

"""Fit a model to a campaign, with the scores and the interval that it earned forward in time."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.covariance import ledoit_wolf

from geocal.colocation.calibrator import Calibrator
from geocal.colocation.campaign import FEWEST_ROWS, Campaign
from geocal.colocation.catalogue import model_name
from geocal.colocation.cleaning import without_faults
from geocal.colocation.estimators.base import spread
from geocal.colocation.intervals import Interval, root_scale
from geocal.colocation.metrics import all_scores
from geocal.colocation.model import Description, Model
from geocal.colocation.roles import PARTICLES, cell_columns
from geocal.colocation.rows import runs, times_of
from geocal.colocation.training import Trial, train, trial_of
from geocal.times import DAY

COVERAGE = 0.9
# Before its last 30%, a model is also tried from this far through the campaign.
EARLY_SHARE = 0.4
# This share of the mean concentration is added before the root, since clean air has errors too.
OFFSET = 0.4


def fit(campaign: Campaign, model: str = "auto") -> Model:
    """Try a model forward in time, for its scores and its interval, then fit it on every row.

    Parameters
    ----------
    campaign : Campaign
        One device or a batch. The model keeps what each device needs, by its id.
    model : str
        A name from `MODELS`.

    Returns
    -------
    Model
        Its estimates, and the scores in its `description`, are in the reference's unit.

    Notes
    -----
    In a batch, a device needs 20 rows. Its gain is the ratio of its range, from the 5th to the 95th
    percentile, to the typical device's, and its offset is the median difference that remains. A
    signal whose rank correlation with the typical one is under 0.8 keeps a gain of 1. The model is
    fitted to the devices' median signal, as by Malings. Particle sensors that stood apart are
    levelled against the reference, if that cuts a line's error by a quarter.

    The interval starts from the 90th percentile of the errors in two trials, from 40% and 70% of
    the way through. Student's t widens it for few held-out days. The Mahalanobis distance of the
    inputs widens it up to twofold. Drift adds a quarter of the variance for each length of the
    co-location since it ended.

    Examples
    --------
    >>> from geocal.colocation import simulate_colocation
    >>> table = simulate_colocation(days=5)
    >>> campaign = Campaign.from_table(table, time="time", reference="no2_ppb", inputs=["no2_mv"])
    >>> model = fit(campaign, "linear")
    >>> model.inputs, model.unit, model.description.rows
    (['no2_mv'], 'ppb', 120)
    """
    name = model_name(model)
    campaign = without_faults(campaign)
    campaign.check()
    trial = trial_of(campaign, name)
    rows = campaign.complete
    calibrator = train(campaign, name, rows)
    interval = _interval(trial, calibrator.matrix(campaign.inputs)[rows])
    if calibrator.levelling:
        calibrator, interval = _ready_for_strangers(trial, calibrator, interval)
    seen = calibrator.levelled(campaign.inputs).iloc[rows][calibrator.features.columns]
    by_device = {id: all_scores(pairs) for id, pairs in trial.table.groupby(level="device")}
    cells = campaign.columns.dropna()[cell_columns(seen.columns, campaign.roles)]
    steady = {column: runs(values)["lasts"].max() for column, values in cells.items()}
    description = Description(
        model=name,
        reference=campaign.reference.name,
        pollutant=campaign.pollutant,
        unit=campaign.unit,
        ranges=seen.agg(["min", "max"]).to_dict("list"),
        roles=campaign.roles,
        devices=[device for device in campaign.ids if device],
        rows=len(rows),
        start=times_of(seen)[0].isoformat(),
        end=times_of(seen)[-1].isoformat(),
        step_s=campaign.step.total_seconds(),
        scores=trial.scores,
        device_scores=by_device if len(by_device) > 1 else {},
        layout=campaign.layout,
        notes=list(campaign.notes),
        steady_s={column: t.total_seconds() for column, t in steady.items() if pd.notna(t)},
    )
    return Model(description, calibrator, interval)


def _interval(late: Trial, features: np.ndarray) -> Interval:
    """From the errors of this trial and of an earlier one, and the final model's `features`.

    Errors come in spells, so a day counts as one observation for Student's t.
    """
    early = trial_of(late.campaign, late.model, share=EARLY_SHARE)
    early = replace(early, test=np.setdiff1d(early.test, late.test))
    held_out = pd.concat([early.table, late.table])
    floor = min(held_out["reference"].min(), 0)
    offset = OFFSET * abs(held_out["reference"]).mean()
    roots = root_scale(held_out, floor, offset)
    days = times_of(held_out).nunique() * min(late.campaign.step / DAY, 1)
    tail = (1 + COVERAGE) / 2
    few_days = stats.t.ppf(tail, max(days - 1, 1)) / stats.norm.ppf(tail)
    errors = few_days * abs(roots["estimate"] - roots["reference"])
    width = errors.quantile(COVERAGE)
    by_device = errors.groupby(level="device")
    own = by_device.quantile(COVERAGE)[by_device.size() >= FEWEST_ROWS]
    widths = own[own > width].to_dict()
    return Interval(
        width, floor, offset, features.mean(axis=0), _whitening(features), widths=widths
    )


def _whitening(features: np.ndarray) -> np.ndarray:
    """For Mahalanobis distance, which also sees usual values in an unusual combination."""
    scale = spread(features)
    standard = (features - features.mean(axis=0)) / scale
    variances, axes = np.linalg.eigh(ledoit_wolf(standard)[0])
    whitening = axes / np.sqrt(np.maximum(variances, 1e-8))
    usual = ((standard @ whitening) ** 2).sum(axis=1).mean()
    return whitening / scale[:, None] / np.sqrt(usual or 1)


def _ready_for_strangers(
    trial: Trial, calibrator: Calibrator, interval: Interval
) -> tuple[Calibrator, Interval]:
    """Choose whether to find a new device's zero or leave it, and allow for the error that adds.

    Both ways are tried on the known devices, as if those devices were new.
    """
    assert calibrator.levelling
    # Particle counters differ in gain, so their error is a share of the concentration.
    in_gain = trial.campaign.pollutant in PARTICLES
    # A zero found from the very rows that gave the baseline would be too good.
    late = trial.campaign if in_gain else trial.campaign.take(trial.test)
    known = calibrator.at(late.inputs, late.complete)

    def error(choice: Calibrator) -> float:
        guess = choice.for_strangers().at(late.inputs, late.complete)
        scale = np.maximum(guess, interval.offset) if in_gain else 1
        return np.quantile(abs(guess - known) / scale, COVERAGE)

    if in_gain:
        return calibrator, replace(interval, gain_error=error(calibrator))
    left = replace(calibrator, levelling=replace(calibrator.levelling, baseline=None))
    best = min(calibrator, left, key=error)
    return best, replace(interval, zero_error=error(best))

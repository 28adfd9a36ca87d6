"""Fit a model that knows its inputs, its scores and its limits, and apply it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict

from geocal.colocation.alignment import DAY
from geocal.colocation.calibration import Calibration, train
from geocal.colocation.campaign import Campaign, clock_times, device_ids, finite, require_columns
from geocal.colocation.catalogue import model_name
from geocal.colocation.faults import steady_times, stuck_signal, without_faults
from geocal.colocation.features import mixes_devices
from geocal.colocation.intervals import COVERAGE, FixedInterval, Interval, ages
from geocal.colocation.metrics import Scores, all_scores
from geocal.colocation.roles import PARTICLES, cell_columns
from geocal.colocation.splits import TRAINING_SHARE, split
from geocal.colocation.zeros import Zeros
from geocal.errors import InputError

# Each trial trains up to the first share of the campaign, and tests from there to the second.
TRIALS = ((0.4, TRAINING_SHARE), (TRAINING_SHARE, 1.0))
# How much of a device's past is enough to find its cleanest air.
ZERO_LOOKBACK = pd.Timedelta(hours=72)


class Description(BaseModel):
    """What a model says about itself.

    Attributes
    ----------
    ranges : dict
        For each input, the least and the greatest value in training.
    rows, start, end, step_s
        The rows that it was fitted on, and the usual time between them.
    scores : dict
        Forward in time: of the same model trained on the first 70% and tested on the rest.
    steady_s : dict
        For each of the sensor's signals, the longest that it stayed unchanged in training.
    """

    model_config = ConfigDict(frozen=True)

    model: str
    reference: str
    pollutant: str | None
    unit: str | None
    ranges: dict[str, tuple[float, float]]
    roles: dict[str, str]
    devices: list[str]
    rows: int
    start: str
    end: str
    step_s: float
    scores: Scores
    layout: dict[str, Any]
    notes: list[str]
    steady_s: dict[str, float] = {}


@dataclass(frozen=True, eq=False)
class Model:
    """A fitted co-location model. Make one with `fit` or `load_model`."""

    description: Description
    calibration: Calibration
    interval: Interval | FixedInterval

    @property
    def inputs(self) -> list[str]:
        """The columns that it needs."""
        return self.calibration.features.columns

    @property
    def pollutant(self) -> str | None:
        return self.description.pollutant

    @property
    def unit(self) -> str | None:
        """The unit of its estimates, which is the reference's."""
        return self.description.unit

    @property
    def lookback(self) -> pd.Timedelta:
        """How far back a device's earlier readings bear on an estimate."""
        zeros = self.calibration.zeros
        estimates_zeros = zeros is not None and zeros.baseline is not None
        return ZERO_LOOKBACK if estimates_zeros else self.calibration.features.lookback

    def apply(self, table: pd.DataFrame, time: str = "time", id: str | None = None) -> pd.DataFrame:
        """Calibrate every row of a table that has a column of times and the model's inputs.

        Returns
        -------
        DataFrame
            With the table's index: `calibrated`; `calibrated_lower` and `calibrated_upper`, the
            90% interval; `outside_training`, true where an input is beyond the range seen in
            training; and `calibrated_flag`, which is `ok`, `stuck`, `missing_input`, `no_time`,
            `outside_training` or `unknown_zero`.
        """
        require_columns(table, [time, *self.inputs, *([id] if id else [])])
        times, devices = clock_times(table[time]), device_ids(table, id)
        inputs = finite(table[self.inputs]).set_axis(times)
        if self.calibration.features.half_lives_s:
            _refuse_mixed_devices(inputs, devices)
        about, stuck = self.description, self._stuck(inputs, devices)
        inputs = inputs.mask(stuck)
        levelled = self.calibration.levelled(inputs, devices)
        features = self.calibration.features.matrix(levelled, devices)
        estimate, level = self.calibration.predict(features), levelled.to_numpy()
        lowest, highest = np.array([about.ranges[name] for name in self.inputs]).T
        outside = ((level < lowest) | (level > highest)).any(axis=1)
        zeros = self.calibration.zeros
        guessed = zeros.unknown(devices) if zeros else np.zeros(len(table), dtype=bool)
        below, above = (
            np.hypot(end - estimate, self.interval.zero_error * guessed)
            for end in self.interval.bounds(estimate, features, ages(times, about.start, about.end))
        )
        flags = {
            "stuck": stuck.any(axis=1),
            "missing_input": inputs.isna().any(axis=1).to_numpy(),
            "outside_training": outside,
            "unknown_zero": guessed,
            "no_time": times.isna() & bool(self.calibration.features.half_lives_s),
        }
        added = {
            "calibrated": estimate,
            "calibrated_lower": estimate - below,
            "calibrated_upper": estimate + above,
            "outside_training": outside,
            "calibrated_flag": np.select(list(flags.values()), list(flags), "ok"),
        }
        return pd.DataFrame(added, index=table.index)

    def _stuck(self, inputs: pd.DataFrame, devices: np.ndarray) -> np.ndarray:
        about, stuck = self.description, np.zeros(inputs.shape, dtype=bool)
        for name in cell_columns(self.inputs, about.roles):
            # A signal of no known kind is most often a particle counter's.
            particles = about.pollutant is None or name in map(about.roles.get, PARTICLES)
            stuck[:, self.inputs.index(name)] = stuck_signal(
                inputs[name], devices, about.steady_s.get(name, 0), particles
            )
        return stuck


def _refuse_mixed_devices(inputs: pd.DataFrame, devices: np.ndarray) -> None:
    distinct = (
        inputs.index.notna() & ~inputs.reset_index(allow_duplicates=True).duplicated().to_numpy()
    )
    if mixes_devices(inputs.index[distinct], devices[distinct]):
        raise InputError(
            "Many rows share a time, as if from several devices, and the model looks at each "
            "device's recent past. Name the column of devices with `id`."
        )


def fit(campaign: Campaign, model: str = "auto") -> Model:
    """Try a model forward in time, for its scores and its interval, then fit it on every row."""
    name = model_name(model)
    campaign = without_faults(campaign)
    campaign.check()
    trials, tested = [], 0
    for start, end in TRIALS:
        training = split(campaign, share=start).train
        test = np.setdiff1d(split(campaign, share=end).train, training)
        estimate = train(campaign, name, training).at(campaign, test)
        trials.append((campaign.reference[test], estimate))
        tested += campaign.times[test].nunique()
    rows = campaign.complete
    calibration, zero_error = _ready_for_strangers(campaign, train(campaign, name, rows))
    levelled = calibration.levelled(campaign.inputs, campaign.devices)
    seen, signals = levelled.iloc[rows], cell_columns(calibration.features.columns, campaign.roles)
    description = Description(
        model=name,
        reference=campaign.reference_name,
        pollutant=campaign.pollutant,
        unit=campaign.unit,
        ranges={c: (seen[c].min(), seen[c].max()) for c in calibration.features.columns},
        roles=campaign.roles,
        devices=[device for device in campaign.ids if device],
        rows=len(rows),
        start=seen.index[0].isoformat(),
        end=seen.index[-1].isoformat(),
        step_s=campaign.step.total_seconds(),
        scores=all_scores(*trials[-1]),
        layout=campaign.layout,
        notes=list(campaign.notes),
        steady_s=steady_times(campaign.take(rows), signals),
    )
    reference, estimate = map(np.concatenate, zip(*trials, strict=True))
    features = calibration.features.matrix(levelled, campaign.devices)[rows]
    days = tested * min(campaign.step / DAY, 1)
    interval = Interval.of(reference, estimate, days, features, zero_error)
    return Model(description, calibration, interval)


def _ready_for_strangers(campaign: Campaign, calibration: Calibration) -> tuple[Calibration, float]:
    """Choose whether to estimate a new device's zero or leave it, and say what error that adds.

    Both ways are tried on the known devices' last 30%, as if they were new.
    """
    if (zeros := calibration.zeros) is None:
        return calibration, 0.0
    late = campaign.take(split(campaign).test)
    known = calibration.at(late, late.complete)

    def error(choice: Zeros) -> float:
        stranger = replace(calibration, zeros=replace(choice, offsets={}))
        return float(np.quantile(abs(stranger.at(late, late.complete) - known), COVERAGE))

    best = min(zeros, replace(zeros, baseline=None), key=error)
    return replace(calibration, zeros=best), error(best)

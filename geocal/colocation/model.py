"""A fitted model, which knows its inputs, its scores and its limits, and can be applied.

The hourly job imports this module, so it imports nothing that only fitting needs.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict

from geocal.colocation.calibrator import Calibrator
from geocal.colocation.intervals import FixedInterval, Interval
from geocal.colocation.roles import PARTICLES, cell_columns
from geocal.colocation.rows import (
    STUCK_READINGS,
    STUCK_TIME,
    devices_of,
    indexed,
    mixes_devices,
    placeholders,
    runs,
    times_of,
)
from geocal.errors import InputError

Scores = dict[str, float | None]
# Readings this many half-lives old carry under 2% of a running mean's weight.
HALF_LIVES_BACK = 6
# How much of a device's past is enough to find its cleanest air.
ZERO_LOOKBACK = pd.Timedelta(hours=72)
# Clean air can hold a particle counter at its floor [µg/m³] through a night, but hardly for a day.
FLOOR = 1
STUCK_AT_FLOOR = pd.Timedelta(hours=24)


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
    device_scores : dict
        The same for each device of a batch.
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
    device_scores: dict[str, Scores] = {}


class Estimates(NamedTuple):
    """For each row: its concentration, its features, and two reasons for doubt."""

    value: np.ndarray
    features: np.ndarray
    outside: np.ndarray
    unknown: np.ndarray


@dataclass(frozen=True, eq=False)
class Model:
    """A fitted co-location model. Make one with `fit` or `load_model`.

    Attributes
    ----------
    description : Description
        What it was fitted on, and its held-out `scores`, such as `scores["rmse"]`, in its `unit`.
    """

    description: Description
    calibrator: Calibrator
    interval: Interval | FixedInterval

    @property
    def inputs(self) -> list[str]:
        """The columns that it needs."""
        return self.calibrator.features.columns

    @property
    def pollutant(self) -> str | None:
        """What it estimates, such as "no2", if that is known."""
        return self.description.pollutant

    @property
    def unit(self) -> str | None:
        """The unit of its estimates, which is the reference's."""
        return self.description.unit

    @property
    def lookback(self) -> pd.Timedelta:
        """How far back a device's earlier readings bear on an estimate."""
        levelling = self.calibrator.levelling
        if levelling and levelling.baseline is not None:
            return ZERO_LOOKBACK
        longest_s = max(self.calibrator.features.half_lives_s, default=0)
        return pd.Timedelta(seconds=HALF_LIVES_BACK * longest_s)

    def without_placeholders(self, inputs: pd.DataFrame) -> pd.DataFrame:
        """New readings with placeholders blanked. A few rows alone may not show what is usual."""
        seen = self.description.ranges
        found = {name: placeholders(v) & placeholders(v, seen[name]) for name, v in inputs.items()}
        return inputs.mask(pd.DataFrame(found))

    def estimate(self, inputs: pd.DataFrame, first: int = 0) -> Estimates:
        """For `inputs`, by device and time, from the row `first` on. The others are their past."""
        levelled = self.calibrator.levelled(inputs)
        features = self.calibrator.features.matrix(levelled)[first:]
        present = levelled.iloc[first:]
        low, high = pd.DataFrame(self.description.ranges)[present.columns].to_numpy()
        outside = ((present < low) | (present > high)).to_numpy().any(axis=1)
        levelling = self.calibrator.levelling
        devices = devices_of(present)
        unknown = ~devices.isin(levelling.offsets if levelling else devices)
        return Estimates(self.calibrator.predict(features), features, outside, unknown)

    def apply(self, table: pd.DataFrame, time: str = "time", id: str | None = None) -> pd.DataFrame:
        """Calibrate every row of a table that has a column of times and the model's inputs.

        Parameters
        ----------
        table : DataFrame
            Inputs are in the units that the model was fitted on. Rows may be in any order.
        time, id : str
            The columns of the times and, if there are several, of the devices.

        Returns
        -------
        DataFrame
            With the table's index: `calibrated`, in the model's `unit`; `calibrated_lower` and
            `calibrated_upper`, the 90% interval; `outside_training`, true where an input is beyond
            the range seen in training; and `calibrated_flag`, which is `ok`, `stuck`,
            `missing_input`, `no_time`, `outside_training`, or for a device that was not in the
            batch, `unknown_gain` (particles) or `unknown_zero`.

        Notes
        -----
        `calibrated` is empty if an input is missing or stuck. A signal is stuck if it keeps one
        value for six hours, six readings and twice as long as it ever did in training. A particle
        counter at 1 µg/m³ or less is allowed a day, and weather is not checked. The interval is for
        means over the period of the training rows.

        Examples
        --------
        >>> from geocal import colocation
        >>> table = colocation.simulate_colocation(days=5)
        >>> campaign = colocation.read_campaign(table, reference="no2_ppb", inputs=["no2_mv"])
        >>> calibrated = colocation.fit(campaign, "linear").apply(table)["calibrated"]
        """
        return self.calibrate(indexed(table, self.inputs, time, id)).set_axis(table.index)

    def calibrate(self, inputs: pd.DataFrame) -> pd.DataFrame:
        """The columns of `apply`, by position, for inputs that are indexed by device and time."""
        has_past = bool(self.calibrator.features.half_lives_s)
        if has_past and mixes_devices(inputs):
            raise InputError(
                "Many rows share a time, as if from several devices, and the model looks at each "
                "device's recent past. Name the column of devices with `id`."
            )
        times = times_of(inputs)
        stuck = np.column_stack([self._stuck(values) for _, values in inputs.items()])
        found = self.estimate(inputs.mask(stuck))
        interval = self.interval
        lower, upper = interval.bounds(
            found.value, found.features, self._ages(times), devices_of(inputs)
        )
        doubt = found.unknown * np.hypot(interval.zero_error, interval.gain_error * found.value)
        flags = {
            "stuck": stuck.any(axis=1),
            "missing_input": inputs.isna().any(axis=1),
            "outside_training": found.outside,
            "unknown_gain" if self.pollutant in PARTICLES else "unknown_zero": found.unknown,
            "no_time": times.isna() & has_past,
        }
        added = {
            "calibrated": found.value,
            "calibrated_lower": found.value - np.hypot(found.value - lower, doubt),
            "calibrated_upper": found.value + np.hypot(upper - found.value, doubt),
            "outside_training": found.outside,
            "calibrated_flag": np.select(list(flags.values()), list(flags), "ok"),
        }
        return pd.DataFrame(added)

    def _ages(self, times: pd.DatetimeIndex) -> np.ndarray:
        """How far each time lies outside the co-location, in lengths of it. 0 if it is unknown."""
        start = pd.Timestamp(self.description.start)
        end = pd.Timestamp(self.description.end)
        place = np.nan_to_num((times - start) / (end - start))
        return abs(place - np.clip(place, 0, 1))

    def _stuck(self, values: pd.Series) -> np.ndarray:
        """Which readings repeat for hours, and for twice as long as any did in training."""
        about = self.description
        if not cell_columns([values.name], about.roles):
            return np.zeros(len(values), dtype=bool)
        found = runs(values)
        # A signal of no known kind is most often a particle counter's.
        particles = about.pollutant is None or values.name in map(about.roles.get, PARTICLES)
        at_floor = particles & (values <= FLOOR)
        return (
            (found["change"] == 0)
            & (found["readings"] >= STUCK_READINGS)
            & (found["lasts"] >= np.where(at_floor, STUCK_AT_FLOOR, STUCK_TIME))
            & (found["lasts"] > pd.Timedelta(seconds=2 * about.steady_s.get(values.name, 0)))
        )

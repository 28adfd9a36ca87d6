"""Corrections that a sensor source's readings get before they are calibrated."""

import hashlib
import math
from pathlib import Path

import numpy as np
import pandas as pd

from geocal import colocation
from geocal.area import on_globe
from geocal.colocation.roles import PARTICLES
from geocal.colocation.rows import DEVICE, TIME, indexed
from geocal.errors import InputError
from geocal.flags import Flag
from geocal.mapping.humidity import epa_purpleair, kohler
from geocal.pollutants import conversion
from geocal.readings.hourly import SENTINELS
from geocal.readings.units import to_celsius
from geocal.readings.vocabulary import INPUT_PREFIX
from geocal.times import HOUR

# `hourly_means` averages any column with this prefix, so a model's results travel under it.
PREFIX = f"{INPUT_PREFIX}geocal_"
MODEL_COLUMN = f"{PREFIX}corrected"
HOTTEST_CELSIUS = 70
# What a model's doubts mean for the map, by their flag.
WARNINGS = {
    "missing_input": "lacked an input of the co-location model, and were left out",
    "outside_training": "had inputs outside the range that the co-location model was trained on",
    "unknown_device": "are not among the devices that were co-located, and got the general model",
}
# A few sensors are outside the range in most hours. It is worth a warning from this share on.
NOTABLE_SHARE = 0.1


def humidity_corrected(means: pd.DataFrame, step: str, kappa: float) -> np.ndarray:
    """One hour's means after the `epa` or `kohler` correction; NaN where a mean is unusable."""
    value = np.where(means["flag"] == Flag.OK.value, means["value"], np.nan)
    rh = np.asarray(means.get("rh", np.full(len(value), np.nan)), dtype=float)
    xy = on_globe(np.column_stack([means["lon"], means["lat"]]))
    return epa_purpleair(value, rh, xy) if step == "epa" else kohler(value, rh, kappa, xy)


def model_warnings(means: pd.DataFrame, source: str) -> dict[str, str]:
    """Sentences on a saved model's doubts about one hour's means, by the kind of doubt."""
    sentences = {}
    for kind, words in WARNINGS.items():
        count = (means[PREFIX + kind] > 0).sum()
        if count > (NOTABLE_SHARE * len(means) if kind == "outside_training" else 0):
            sentences[kind] = f"{count:,} of the {len(means):,} sensors of {source} {words}."
    return sentences


class SavedModel:
    """A file from `geocal colocate fit`, as a first step.

    Each input is taken from `input_<name>`. Failing that, temperature and humidity come from
    `temperature` and `rh`, and a particle sensor's own signal from `value`. A gas's signal never
    does, since `value` has been converted to µg/m³ and the model knows the sensor's own unit.

    Attributes
    ----------
    digest : str
        Changes with the file's content.
    lookback_hours : int
        How many earlier hours of readings its values depend on.
    further_inputs : list of str
        The columns that it needs besides those that tidy readings have anyway.
    """

    def __init__(self, path: Path, pollutant: str) -> None:
        self.model = colocation.load_model(path)
        if self.model.pollutant not in (None, pollutant):
            raise InputError(
                f"The model {path} gives {self.model.pollutant}, but the region maps {pollutant}. "
                "Name another model, or change pollutant."
            )
        factor = conversion(self.model.pollutant, self.model.unit, "µg/m³")
        if factor is None:
            raise InputError(
                f"The model does not know the unit of {self.model.description.reference!r}, so it "
                "cannot give µg/m³. Fit it again with `pollutant` and `unit`."
            )
        self._factor = factor
        self.digest = hashlib.sha256(path.read_bytes()).hexdigest()
        self.lookback_hours = math.ceil(self.model.lookback / HOUR)
        roles = self.model.description.roles
        self._tidy = {roles.get("temperature"): "temperature", roles.get("rh"): "rh"}
        if pollutant in PARTICLES:
            self._tidy[roles["signal"]] = "value"
        self.further_inputs = [name for name in self.model.inputs if name not in self._tidy]

    def applied(self, readings: pd.DataFrame, earlier: list[pd.DataFrame]) -> pd.DataFrame:
        """An hour's tidy readings with the model's values in µg/m³ and its doubts.

        `earlier` are the readings that led up to them. A reading that the model cannot correct
        is flagged, so that it never enters the map as it was.
        """
        together = pd.concat([*earlier, readings], ignore_index=True)
        columns = {name: self._input(together, name) for name in self.model.inputs}
        table = pd.DataFrame(columns | {TIME: together["time"], DEVICE: together["id"]})
        inputs = self.model.without_placeholders(indexed(table, self.model.inputs))
        found = self.model.estimate(inputs, first=len(together) - len(readings))
        corrected = self._factor * found.value
        given = readings.reindex(columns=["value", "flag"])
        flag = given["flag"].astype(object).fillna(Flag.OK.value)
        value = given["value"]
        lacking = np.isnan(corrected) & (flag == Flag.OK)
        if value.isna().all():
            # A gas sensor may report only voltages, and then has no raw concentration.
            value = corrected
        else:
            lacking &= value.notna() & ~value.isin(SENTINELS)
        results = {
            "corrected": corrected,
            "missing_input": lacking,
            "outside_training": found.outside,
            "unknown_device": found.unknown,
        }
        return readings.assign(
            value=value,
            flag=flag.mask(lacking, Flag.UNCALIBRATED.value).astype("str"),
            **{PREFIX + name: column.astype(float) for name, column in results.items()},
        )

    def _input(self, readings: pd.DataFrame, name: str) -> pd.Series:
        column = INPUT_PREFIX + name if INPUT_PREFIX + name in readings else self._tidy.get(name)
        if column not in readings:
            raise InputError(f"The model needs the input {name!r}, which the readings lack.")
        if column != "temperature":
            return readings[column]
        # Tidy temperatures are in °C, and the model knows those of the column it was fitted on.
        highest = self.model.description.ranges[name][1]
        zero, one, hottest = to_celsius(pd.Series([0, 1, highest]), name)
        if hottest > HOTTEST_CELSIUS:
            raise InputError(
                f"The model was fitted on {name!r} up to {hottest:g}, which cannot be °C. Put the "
                f"unit in that header, as in '{name} (°F)', and fit it again."
            )
        return (readings[column] - zero) / (one - zero)

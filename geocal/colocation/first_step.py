"""A saved model as the first step in calibrating a network's readings."""

import numpy as np
import pandas as pd

from geocal.colocation.campaign import clock_times, device_ids, finite
from geocal.colocation.cleaning import without_placeholders
from geocal.colocation.model import Model
from geocal.colocation.roles import PARTICLES
from geocal.errors import InputError
from geocal.pollutants import conversion
from geocal.readings.units import to_celsius
from geocal.readings.vocabulary import INPUT_PREFIX

HOTTEST_CELSIUS = 70


def apply_model(model: Model, readings: pd.DataFrame, last: int | None = None) -> np.ndarray:
    """The model's estimate for each tidy reading, or NaN where an input is missing. [µg/m³]

    Each input is taken from `input_<name>`. Failing that, temperature and humidity come from
    `temperature` and `rh`, and a particle sensor's own signal from `value`. A gas's signal never
    does, since `value` has been converted to µg/m³ and the model knows the sensor's own unit.

    Give the `model.lookback` before the readings of interest too. With `last`, only that many
    rows at the end are estimated, and the rest serve as their past.
    """
    factor = conversion(model.pollutant, model.unit, "µg/m³")
    if factor is None:
        raise InputError(
            f"The model does not know the unit of {model.description.reference!r}, so it cannot "
            "give µg/m³. Fit it again with `pollutant` and `unit`."
        )
    inputs = finite(pd.DataFrame({name: _input(model, readings, name) for name in model.inputs}))
    inputs = without_placeholders(inputs, model.description.ranges)
    rows = slice(0 if last is None else len(readings) - last, None)
    return factor * model.calibration.estimate(
        inputs.set_axis(clock_times(readings["time"])), device_ids(readings, "id"), rows
    )


def _input(model: Model, readings: pd.DataFrame, name: str) -> pd.Series:
    roles = model.description.roles
    tidy = {roles.get("temperature"): "temperature", roles.get("rh"): "rh"}
    if model.pollutant in (None, *PARTICLES):
        tidy[roles["signal"]] = "value"
    column = INPUT_PREFIX + name if INPUT_PREFIX + name in readings else tidy.get(name)
    if column not in readings:
        raise InputError(f"The model needs the input {name!r}, which the readings lack.")
    if column != "temperature":
        return readings[column]
    # Tidy temperatures are in °C, and the model knows those of the column that it was fitted on.
    zero, one, hottest = to_celsius(pd.Series([0, 1, model.description.ranges[name][1]]), name)
    if hottest > HOTTEST_CELSIUS:
        raise InputError(
            f"The model was fitted on {name!r} up to {hottest:g}, which cannot be °C. Put the unit "
            f"in that header, as in '{name} (°F)', and fit it again."
        )
    return (readings[column] - zero) / (one - zero)

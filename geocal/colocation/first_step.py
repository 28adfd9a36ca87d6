"""A saved model as the first step in calibrating a network's readings."""

import numpy as np
import pandas as pd

from geocal.colocation.model import Model
from geocal.colocation.roles import conversion
from geocal.errors import InputError


def apply_model(model: Model, readings: pd.DataFrame) -> np.ndarray:
    """The model's estimate for each tidy reading, or NaN where an input is missing. [µg/m³]

    Each input is taken from `input_<name>`. Failing that, temperature and humidity come from
    `temperature` and `rh`, and a particle sensor's own signal from `value`. A gas's signal never
    does, since `value` has been converted to µg/m³ and the model knows the sensor's own unit.
    Give the `model.lookback` before the readings of interest too.
    """
    factor = conversion(model.pollutant, model.unit, "µg/m³")
    if factor is None:
        raise InputError(
            f"The model does not know the unit of {model.description.reference!r}, so it cannot "
            "give µg/m³. Fit it again with --pollutant and --unit."
        )
    roles = model.description.roles
    tidy = {roles.get("temperature"): "temperature", roles.get("rh"): "rh"}
    if model.pollutant in ("pm25", "pm10"):
        tidy[roles["signal"]] = "value"
    columns = {}
    for name in model.inputs:
        column = f"input_{name}" if f"input_{name}" in readings else tidy.get(name)
        if column not in readings:
            raise InputError(f"The model needs the input {name!r}, which the readings lack.")
        columns[name] = readings[column]
    time, id = (prefix + max(columns, key=len) for prefix in ("time of ", "id of "))
    table = pd.DataFrame({**columns, time: readings["time"], id: readings["id"]})
    return factor * model.apply(table, time, id)["calibrated"].to_numpy()

"""Corrections that a sensor source's readings get before they are calibrated."""

import hashlib
import math
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

from geocal.area import on_globe
from geocal.errors import InputError
from geocal.mapping.humidity import epa_purpleair, kohler
from geocal.mapping.points import Points
from geocal.times import HOUR

# `hourly_means` averages any column with this prefix, so a model's values travel under it.
MODEL_COLUMN = "input_geocal_corrected"


def humidity_corrected(means: Points, step: str, kappa: float) -> np.ndarray:
    """One hour's means after the `epa` or `kohler` correction; NaN where a mean is unusable."""
    value, rh = np.where(means.usable, means["value"], np.nan), means.numbers("rh")
    xy = on_globe(np.column_stack([means["lon"], means["lat"]]))
    return epa_purpleair(value, rh, xy) if step == "epa" else kohler(value, rh, kappa, xy)


class SavedModel:
    """A file from `geocal colocate fit`.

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
        from geocal.colocation import load_model
        from geocal.colocation.roles import PARTICLES

        self.model = load_model(path)
        if self.model.pollutant not in (None, pollutant):
            raise InputError(
                f"The model {path} gives {self.model.pollutant}, but the region maps {pollutant}. "
                "Name another model, or change pollutant."
            )
        self.digest = hashlib.sha256(path.read_bytes()).hexdigest()
        self.lookback_hours = math.ceil(pd.Timedelta(self.model.lookback) / HOUR)
        usual = ("temperature", "rh", *(["signal"] if pollutant in PARTICLES else []))
        found = {self.model.description.roles.get(role) for role in usual}
        self.further_inputs = [name for name in self.model.inputs if name not in found]

    def applied(self, readings: pd.DataFrame, earlier: list[pd.DataFrame]) -> pd.DataFrame:
        """An hour's readings with the model's values, given the readings that led up to them."""
        from geocal.colocation.first_step import apply_model

        together = pd.concat([*earlier, readings], ignore_index=True)
        corrected = apply_model(self.model, together, last=len(readings))
        if "value" not in readings or readings["value"].isna().all():
            # A gas sensor may report only voltages, and then has no raw concentration.
            readings = readings.assign(value=corrected)
        return readings.assign(**{MODEL_COLUMN: corrected})


def saved_model(path: Path, pollutant: str) -> SavedModel:
    """The model in a file, loaded once for as long as the file stays the same."""
    if not path.is_file():
        raise InputError(f"The model {path} does not exist. Check the path.")
    return _loaded(path, pollutant, path.stat().st_mtime_ns)


@lru_cache(maxsize=8)
def _loaded(path: Path, pollutant: str, _modified: int) -> SavedModel:
    return SavedModel(path, pollutant)

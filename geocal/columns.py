"""A table as bare arrays.

An hour takes a few hundred small table operations. In pandas they would cost more than the
arithmetic, so DataFrames are unpacked on the way in and rebuilt on the way out.
"""

from typing import Any

import numpy as np
import pandas as pd

from geocal.flags import Flag


class Columns(dict[str, Any]):
    """Arrays of one length, by name. Text is held as Python objects, with None for missing."""

    @classmethod
    def of(cls, table: pd.DataFrame) -> "Columns":
        return cls({name: _unpacked(column) for name, column in table.items()})

    @property
    def size(self) -> int:
        return len(next(iter(self.values()), ()))

    @property
    def usable(self) -> np.ndarray:
        return self["flag"] == Flag.OK.value

    def rows(self, which: np.ndarray) -> "Columns":
        return Columns({name: column[which] for name, column in self.items()})

    def assign(self, **columns: np.ndarray) -> "Columns":
        return Columns(self | columns)

    def numbers(self, name: str) -> np.ndarray:
        """A column of floats; all NaN if it is absent."""
        return np.asarray(self[name], dtype=float) if name in self else np.full(self.size, np.nan)

    def fill(self, rows: np.ndarray, part: dict[str, np.ndarray]) -> None:
        """Set some rows, adding any column that is new with its other rows missing."""
        for name, values in part.items():
            if name not in self:
                self[name] = np.full(self.size, None if values.dtype == object else np.nan)
            self[name][rows] = values

    def frame(self) -> pd.DataFrame:
        return pd.DataFrame(self)


def _unpacked(column: pd.Series) -> Any:
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        return column.array
    if isinstance(column.dtype, np.dtype) and column.dtype != object:
        return column.to_numpy()
    if pd.api.types.is_float_dtype(column):
        return column.to_numpy(dtype=float, na_value=np.nan)
    return column.to_numpy(dtype=object, na_value=None)

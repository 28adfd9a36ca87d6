"""Places with positions, values and covariates, as bare arrays.

An hour takes a few hundred small table operations. In pandas they would cost more than the
arithmetic, so DataFrames are unpacked on the way in and rebuilt on the way out.
"""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, Self, TypeAlias, TypeVar

import numpy as np
import pandas as pd

from geocal.errors import InputError
from geocal.flags import Flag
from geocal.neighbours import KDTree, positions, tree_of
from geocal.provenance import Role

DEFAULT_SENSOR_TYPE = "sensor"
OK = Flag.OK.value
# The column of heights above the region's floor, and how many metres of distance each counts as.
HEIGHT, CLIMB = "grid:elevation", 30
Derived = TypeVar("Derived")
PointsLike: TypeAlias = "Points | pd.DataFrame | np.ndarray"


class Points(dict[str, Any]):
    """Arrays of one length, by name: `x` and `y` in metres, and any others.

    Text is Python objects, with None for missing. Times are in UTC. Positions must not change.
    """

    @classmethod
    def of(cls, table: PointsLike) -> "Points":
        """From a table, or from positions shaped (n, 2)."""
        if isinstance(table, Points):
            return table
        if isinstance(table, np.ndarray):
            return cls(x=table[:, 0], y=table[:, 1])
        return cls({name: _unpack(column) for name, column in table.items()})

    def __missing__(self, name: str) -> Any:
        raise InputError(f"The table has no column {name!r}, only {', '.join(self)}.")

    def __reduce__(self) -> tuple[type, tuple[dict[str, Any]]]:
        return Points, (dict(self),)

    def to_frame(self) -> pd.DataFrame:
        times = {n: pd.to_datetime(c, utc=True) for n, c in self.items() if c.dtype.kind == "M"}
        return pd.DataFrame(self | times)

    @property
    def size(self) -> int:
        return len(next(iter(self.values()), ()))

    @cached_property
    def xy(self) -> np.ndarray:
        return positions(self)

    @cached_property
    def position(self) -> np.ndarray:
        """`xy` and, where terrain is known, the height as the distance that it is worth."""
        return np.column_stack([self.xy, CLIMB * self[HEIGHT]]) if HEIGHT in self else self.xy

    @cached_property
    def tree(self) -> KDTree:
        return tree_of(self.position)

    @cached_property
    def flat_tree(self) -> KDTree:
        """For distances on the map, whatever the terrain."""
        return tree_of(self.xy) if HEIGHT in self else self.tree

    def derived(self, name: str, derive: Callable[[], Derived]) -> Derived:
        """Something that depends on these points alone, worked out once for all folds."""
        if name not in vars(self):
            vars(self)[name] = derive()
        return vars(self)[name]

    @property
    def usable(self) -> np.ndarray:
        return self["flag"] == OK

    def rows(self, which: np.ndarray | slice) -> "Points":
        if isinstance(which, np.ndarray) and which.dtype == bool:
            [which] = which.nonzero()
        return Points({name: column[which] for name, column in self.items()})

    def assign(self, **columns: np.ndarray) -> "Points":
        return Points(self | columns)

    def without(self, *names: str) -> "Points":
        return Points({name: column for name, column in self.items() if name not in names})

    def flagged(self, faults: Mapping[Flag, np.ndarray]) -> "Points":
        """With each fault marked where no earlier reason stands."""
        flags = self["flag"].copy()
        for flag, found in faults.items():
            if len(rows := found.nonzero()[0]):
                flags[rows[flags[rows] == OK]] = flag.value
        return self.assign(flag=flags)

    def suspected(self, faults: Mapping[Flag, np.ndarray]) -> "Points":
        """As `flagged`, for faults that are inferred. The operator's `keep` overrules those."""
        kept = self.numbers("keep") == 1
        return self.flagged({flag: found & ~kept for flag, found in faults.items()})

    def numbers(self, name: str) -> np.ndarray:
        """A column of floats; all NaN if it is absent."""
        return np.asarray(self[name], dtype=float) if name in self else np.full(self.size, np.nan)

    def fill(self, rows: np.ndarray, part: Mapping[str, np.ndarray]) -> None:
        """Set some rows, adding any column that is new with its other rows missing."""
        for name, values in part.items():
            if name not in self:
                self[name] = _missing(values, self.size)
            self[name][rows] = values

    def rows_by_type(self, among: np.ndarray) -> dict[str, np.ndarray]:
        """Row numbers of each sensor type `among` some rows, the most numerous type first."""
        types = self.get("sensor_type", np.full(self.size, None))
        rows = {
            name or DEFAULT_SENSOR_TYPE: np.flatnonzero(among & (types == name))
            for name in set(types[among])
        }
        return dict(sorted(rows.items(), key=lambda item: (-len(item[1]), item[0])))


class _AsFrame:
    """A field that reads as a DataFrame, which is made only then: a run has no use for one."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __set__(self, tables: object, table: pd.DataFrame | Points) -> None:
        vars(tables)[self.name] = table

    def __get__(self, tables: object, owner: type) -> pd.DataFrame:
        if tables is None:  # which is how a dataclass asks for the default
            raise AttributeError(self.name)
        if isinstance(table := vars(tables)[self.name], Points):
            vars(tables)[self.name] = table = table.to_frame()
        return table


class Tables:
    """For a dataclass whose `sensors` and `stations` may be given as DataFrames or as Points."""

    sensors: Any = _AsFrame()
    stations: Any = _AsFrame()

    def points(self, role: Role) -> Points:
        """A table as bare arrays, which must not be changed."""
        return Points.of(vars(self)[role])

    def changed(self, **fields: Any) -> Self:
        """As `dataclasses.replace`, which would make the DataFrames."""
        return type(self)(**vars(self) | fields)


def instrument_keys(table: Points, by_source: bool = False) -> np.ndarray:
    """A 64-bit number per row, from its id; and `by_source` where several could share an id.

    Folds are drawn from these numbers, which a lone source's name therefore does not change.
    """
    keys = pd.util.hash_array(table["id"], categorize=False)
    return keys ^ pd.util.hash_array(table["source"]) if by_source else keys


def concatenate(*tables: Points) -> Points:
    """One table after another. Each is missing in the columns that only others have."""
    columns = {name: column for table in tables for name, column in table.items()}
    return Points(
        {
            name: np.concatenate([t[name] if name in t else _missing(like, t.size) for t in tables])
            for name, like in columns.items()
        }
    )


def _missing(like: np.ndarray, size: int) -> np.ndarray:
    return np.full(size, {"O": None, "M": np.datetime64("NaT")}.get(like.dtype.kind, np.nan))


def as_readings(table: PointsLike) -> Points:
    """The usable rows of a table of `x`, `y` and `value`, with the columns that methods expect."""
    points = Points.of(table)
    if "key" in points:
        return points
    implied = {
        "id": np.arange(points.size).astype(str).astype(object),
        "flag": np.full(points.size, OK, dtype=object),
        "raw": points["value"],
    }
    points = Points(implied | points)
    points["key"] = instrument_keys(points, "source" in points and len(set(points["source"])) > 1)
    return points.rows(points.usable & np.isfinite(points.numbers("value") + points.xy.sum(axis=1)))


def _unpack(column: pd.Series) -> Any:
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        return column.array.tz_convert(None).to_numpy()
    if isinstance(column.dtype, np.dtype) and column.dtype != object:
        return column.to_numpy()
    if pd.api.types.is_float_dtype(column):
        return column.to_numpy(dtype=float, na_value=np.nan)
    if isinstance(column.dtype, pd.StringDtype):
        # Rows that say the same then share one object.
        codes, words = column.array.factorize()
        return np.append(words.to_numpy(dtype=object), np.array(None))[codes]
    return column.to_numpy(dtype=object, na_value=None)

"""The files of sensors and reference instruments: their cells, times, devices and units."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise, product
from typing import Any, Literal

import pandas as pd

from geocal.colocation.rows import DEVICE, TIME, indexed
from geocal.errors import InputError
from geocal.flags import Flag
from geocal.readings import (
    find_column,
    naming_errors,
    parse_numbers,
    parse_times,
    read_table,
    side_by_side,
)
from geocal.readings.cells import with_decimal_mark
from geocal.readings.containers import Container
from geocal.readings.descriptions import ids_in
from geocal.readings.headers import best_named, only
from geocal.readings.lexicon import unit_in
from geocal.readings.shapes import hour_columns
from geocal.readings.units import temperature_unit
from geocal.readings.validity import flag_column, flags_of, stated_flags
from geocal.settings import FileOptions

# Columns that only maps read. A model's own are named with `inputs`, and described with `roles`.
MAP_COLUMNS = {
    "lon", "lat", "rh", "temperature", "value_a", "value_b", "coverage", "name", "site_type",
    "sensor_type", "indoor", "hidden", "observed_at",
}  # fmt: skip
LONG_COLUMNS = {"value", "parameter", "unit"}


class DeviceFile:
    """One file's cells as they were written, with each row's time and device.

    A table with a row for each parameter, or for each day, gets a row for each time instead.

    Parameters
    ----------
    time, id : str or None
        The headers that the user named.
    fitted : dict or None
        The `layout` of the model that is to be applied. Its headers are the next choice.
    timed : bool
        Whether the file must have times.

    Attributes
    ----------
    times : Series
        In UTC. Times that have no zone are taken as they stand.
    zoned : bool
        Whether they had one.
    ids : Series or None
        None if no column names the devices.
    effects : set
        As for a `Campaign`.
    marked_bad : dict
        For each column that `numbers` has read, how many readings its marks rejected.
    """

    def __init__(
        self,
        origin: Container,
        options: FileOptions,
        time: str | None,
        id: str | None,
        fitted: Mapping[str, Any] | None = None,
        timed: bool = True,
    ) -> None:
        self.origin = origin
        cells = read_table(origin, options)

        def chosen(name: Literal["time", "id"], given: str | None) -> str | None:
            stated = options.columns.get(name)
            if given and stated not in (None, given):
                raise InputError(f"`{name}` is {given!r}, but `columns` says {stated!r}. Give one.")
            usual = (fitted or {}).get(name)
            return given or (usual if stated is None and usual in cells else None)

        time = chosen("time", time)
        id = chosen("id", id) or options.columns.get("id")
        with naming_errors(origin):
            if not id and len(rivals := best_named(cells.columns, "id")) > 1:
                # Of `site` and `sensor`, one that never changes tells no devices apart.
                changing = [header for header in rivals if cells[[header]].nunique().max() > 1]
                id = only(changing or rivals[:1], "id", "`id`")
            if id:
                options = options.model_copy(update={"columns": options.columns | {"id": id}})
                id = find_column(cells.columns, id, "`id`")
            is_long = best_named(cells.columns, "parameter") or "parameter" in options.columns
            wide = side_by_side(cells, options, time) if is_long or hour_columns(cells) else None
            self.effects = set(_effects(origin, cells, options, wide is not None))
            times = _times(cells, options, time, timed) if wide is None else wide["time"]
        if wide is not None:
            cells = wide
            id = "id"
            options = FileOptions()
        self.zoned = times.dt.tz is not None
        self.times = pd.to_datetime(times, utc=True)
        # A column called id may as well number the rows, so it counts only if its values recur.
        id = id or next((h for h in best_named(cells.columns, "id") if _recurs(cells[h])), None)
        self.ids = ids_in(cells[id], options) if id else None
        self.cells = cells
        self.options = options
        self.marked_bad: dict[str, int] = {}

    def header(self, name: str, flag: str = "the file, or `inputs`") -> str:
        with naming_errors(self.origin):
            return find_column(self.cells.columns, name, flag)

    def numbers(self, name: str) -> pd.Series:
        """A column as floats, without flagged rows or the readings that are marked as bad."""
        header = self.header(name)
        with naming_errors(self.origin):
            values = parse_numbers(self.cells, header, self.options)
            values = values.where(stated_flags(self.cells, self.options) == Flag.OK)
            marks = flag_column(self.cells, header, self.options)
            bad = flags_of(self.cells, marks, header, self.options) != Flag.OK
        self.marked_bad[name] = values[bad].count()
        return values.mask(bad)

    def for_csv(self) -> pd.DataFrame:
        """The cells as they were written, except that decimal commas become points."""
        if with_decimal_mark(self.options, self.cells).decimal != ",":
            return self.cells
        return self.cells.replace(r"^(\s*[+-]?\d+),(\d+\s*)$", r"\1.\2", regex=True)


def stacked(
    files: list[DeviceFile], names: Sequence[str], known: Sequence[str] = ()
) -> pd.DataFrame:
    """The numbers in these columns of one file after another, by device and time.

    A file with no ids is a device of its own if it overlaps the others or has a `known` name.
    """
    spans = sorted((f.times.min(), f.times.max()) for f in files if f.times.notna().any())
    # Consecutive exports of one device may share a few rows.
    together = any(end - later > (end - start) / 2 for (start, end), (later, _) in pairwise(spans))
    stems = [file.origin.name.stem for file in files]
    parts = []
    for file, stem in zip(files, stems, strict=True):
        label = stem if len(set(stems)) == len(stems) else str(file.origin)
        label = label if together or label in known else ""
        columns = {name: file.numbers(name) for name in names}
        columns |= {TIME: file.times, DEVICE: label if file.ids is None else file.ids}
        parts.append(indexed(pd.DataFrame(columns), names))
    return pd.concat(parts)


def stated_units(
    files: list[DeviceFile], names: Iterable[str], known: Mapping[str, str]
) -> dict[str, str]:
    """The units that the columns' headers state. They must agree, and with the `known` ones."""
    units = dict(known)
    for file, name in product(files, names):
        header = file.header(name)
        unit = unit_in(header) or temperature_unit(header)
        if unit and units.setdefault(name, unit) != unit:
            raise InputError(
                f"{file.origin}: {header!r} is in {unit}, but {name!r} is in {units[name]} in "
                f"{'the model' if name in known else 'another file'}. Convert it first."
            )
    return units


def _times(cells: pd.DataFrame, options: FileOptions, time: str | None, needed: bool) -> pd.Series:
    try:
        return parse_times(cells, options, time)
    except InputError:
        if needed:
            raise
        return pd.Series(pd.NaT, cells.index, "datetime64[us]")


def _recurs(cells: pd.Series) -> bool:
    return cells.ndim == 1 and cells.nunique() <= len(cells) / 2


def _effects(
    origin: Container, cells: pd.DataFrame, options: FileOptions, is_long: bool
) -> Iterator[tuple[str, str | None]]:
    """Each option that may have no effect, with the reason if it has none on this file.

    An option that the readings merely do not need, such as a marker that never occurs, applies.
    """
    for name, header in options.columns.items():
        option = f'`columns={{"{name}": {header}}}`'
        if name in MAP_COLUMNS:
            yield option, "name columns with `inputs`, and what they are with `roles`"
        elif name in LONG_COLUMNS:
            yield option, None if is_long else "it is for a table with a row for each parameter"
    if options.valid is not None:
        marked = any(flag_column(cells, header, options) for header in cells.columns[:100])
        why = 'name the column of marks with `columns={"flag": HEADER}`'
        yield "`valid`", None if marked else why
    if options.sheet is not None:
        is_text = {".csv", ".tsv", ".txt"} & {each.lower() for each in origin.name.suffixes}
        yield f"`sheet` {options.sheet!r}", "the table is not a workbook" if is_text else None

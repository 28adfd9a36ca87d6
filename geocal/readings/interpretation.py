"""What the reader understood of a source, and which of the user's options it had no use for."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Self

from geocal.errors import InputError
from geocal.readings.cells import as_text
from geocal.readings.descriptions import description_columns
from geocal.readings.headers import find_column, has_column, listed, recognise
from geocal.readings.shapes import Rows
from geocal.readings.units import stated_unit
from geocal.settings import FileOptions


@dataclass(frozen=True)
class TableReading:
    """How one table was read.

    Attributes
    ----------
    used : dict
        For each of our columns, the headers that it came from.
    ignored : list of str
        The other headers.
    id_origin : str
        Where the ids came from, if not from a column.
    zone, stamp, unit : str
        Of its times and its values, as they were written.
    """

    file: str
    used: dict[str, list[str]]
    ignored: list[str]
    id_origin: str
    zone: str
    stamp: str
    unit: str

    @classmethod
    def of(
        cls, file: str, rows: Rows, known: Mapping[str, list[str]], id_origin: str, role: str | None
    ) -> Self:
        """`known` has the headers of the times and of the measurements."""
        table, times, options = rows
        names = "id", "lon", "lat", "observed_at", *({"coverage"} & set(options.columns))
        used = {name: [h] for name in names if (h := recognise(table.columns, name, options))}
        used |= {**known, **description_columns(table, options, role)}
        used |= {
            name: [find_column(table, name)] for name in options.inputs if has_column(table, name)
        }
        taken = {header for headers in used.values() for header in headers}
        ignored = [header for header in table.columns if header and header not in taken]
        if id_origin:
            del used["id"]
        unit = stated_unit(used.get("value", used.get("value_a", [""]))[0])
        if not unit and "unit" in used:
            unit = listed(as_text(table[used["unit"][0]]).unique(), 4)
        zone = "given with each time" if times["offset"].notna().all() else options.timezone
        unit = unit or options.unit or "µg/m³, as none is stated"
        return cls(file, used, ignored, id_origin, zone or "", options.stamp or "start", unit)


@dataclass
class Interpretation:
    """Filled while a source is read.

    Attributes
    ----------
    tables : list of TableReading
        One for each set of headers, from the first file that has it.
    unused : dict
        By option, as `stated_options` names it: why it had no effect.
    """

    tables: list[TableReading] = field(default_factory=list)
    unused: dict[str, InputError] = field(default_factory=dict)


def stated_options(options: FileOptions) -> dict[str, object]:
    """The options that name something in a table. The others only settle what it leaves open."""
    named = {name: getattr(options, name) for name in ("parameter", "valid", "sheet")}
    named |= {f"columns.{name}": header for name, header in options.columns.items()}
    return {name: value for name, value in named.items() if value}


def check_options_used(sources: Iterable[tuple[FileOptions, Interpretation]]) -> None:
    """Refuse an option that had no effect on any of the sources that were given it."""
    given = [(stated_options(options), read.unused) for options, read in sources]
    for stated, unused in given:
        for name, error in unused.items():
            if all(name in idle for own, idle in given if own.get(name) == stated[name]):
                raise error

"""How to read a user's table."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from geocal.settings.base import Settings, TimeZone, listed

ColumnName = Literal[
    "id", "time", "date", "lon", "lat", "value", "parameter", "unit", "flag", "coverage",
    "rh", "temperature", "elevation", "value_a", "value_b",
    "name", "site_type", "sensor_type", "indoor", "hidden", "observed_at",
    "year", "month", "day", "hour", "minute", "second", "position_id",
]  # fmt: skip


def _known_encoding(name: str) -> str:
    try:
        "".encode(name)
    except (LookupError, ValueError):
        raise ValueError(f"{name!r} is not an encoding; use one such as cp1252 or big5") from None
    return name


def _as_words(given: Any) -> tuple[str, ...]:
    """A region file may hold one marker or a list, of text or of numbers."""
    return tuple(map(str, listed(given)))


Words = Annotated[tuple[str, ...], BeforeValidator(_as_words)]


class FileOptions(Settings):
    """How to read a table, where it does not say. Each option overrules the reader's guess.

    Attributes
    ----------
    timezone : str or None
        The zone of times that carry no offset. Such times are refused without it.
    stamp : {"start", "end"} or None
        Which end of its period a time labels. By default what the table says, or else the start.
    date_order : {"dmy", "mdy", "ymd"} or None
        How to read 01/02/2024. By default as the other dates show, or day first if it has dots.
    columns : dict
        The header of each column that is not found by its name, as ``id = "Serial"``. An empty
        header says that there is no such column. docs/input-files.md#columns lists the names.
    header_row : int or None
        The number, from 1, of the row that holds the headers. All above it is ignored. By default
        it is looked for in the first 100 rows.
    id : str or None
        The id of the one instrument in files that have no column of ids.
    parameter : str or None
        The pollutant's name in the parameter column, or in the headers of a wide table.
    positions : Path or None
        A second table with `id`, `lon` and `lat`. By default, a file in the same folder that has
        positions and no times.
    input_crs : str or None
        The CRS of coordinates that are not longitude and latitude.
    unit : str or None
        The unit of values that state none. By default µg/m³, except for stations' gases.
    missing : tuple of str
        Further markers of a missing value.
    valid : tuple of str or None
        The marks of a good reading in the `flag` column. By default, those that plainly say so.
    repeats : {"mean"} or None
        Averages different values for one id and time. Without it, more than a few are refused.
    decimal : {".", ","} or None
        Settles numbers such as 1,234 when no other number does.
    encoding : str or None
        The encoding of text that is not UTF-8 or UTF-16. By default Windows-1252 or Big5, with a
        warning.
    sheet : str or None
        The sheet of a workbook, or the layer of a vector file. By default, the one with the most
        usual headers.
    inputs : tuple of str
        Further columns of numbers to keep, as `input_<name>`. The value is then optional.

    Examples
    --------
    >>> FileOptions(timezone="Europe/Warsaw", stamp="end", columns={"id": "Serial"}).stamp
    'end'
    """

    timezone: TimeZone | None = None
    stamp: Literal["start", "end"] | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    columns: dict[ColumnName, str] = {}  # noqa: RUF012 (pydantic copies defaults)
    header_row: Annotated[int, Field(ge=1, le=1_000_000)] | None = None
    id: Annotated[str, Field(min_length=1, coerce_numbers_to_str=True)] | None = None
    parameter: str | None = None
    positions: Path | None = None
    input_crs: str | None = None
    unit: str | None = None
    missing: Words = ()
    valid: Words | None = None
    repeats: Literal["mean"] | None = None
    decimal: Literal[".", ","] | None = None
    encoding: Annotated[str, AfterValidator(_known_encoding)] | None = None
    sheet: str | None = None
    inputs: Words = ()

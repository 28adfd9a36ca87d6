"""The flags that say how to read tables, shared by every command that reads some.

A command takes them all as one group::

    def run(*, files: Annotated[FileFlags, file_flags("sensor", "station")]) -> None:
        options = files.options("sensor")
"""

import re
from collections.abc import Collection
from typing import TYPE_CHECKING, Annotated

from typer import Option

from geocal.cli.console import flag_for
from geocal.cli.declaring import Keywords
from geocal.errors import InputError

if TYPE_CHECKING:
    from geocal.settings import FileOptions

# For each field of FileOptions: its placeholder and its help.
FLAGS = {
    "timezone": ("ZONE", "The zone of times with no offset, such as Asia/Taipei."),
    "stamp": ("start|end", "Which end of its period a time labels."),
    "date_order": ("dmy|mdy|ymd", "How to read 01/02/2024 when no other date shows it."),
    "columns": ("NAME=HEADER,...", "Columns not found by name, such as id=Serial,value=Dust."),
    "header_row": ("N", "The row that holds the headers. All above it is ignored."),
    "id": ("NAME", "The id of the one instrument in files with no column of ids."),
    "parameter": ("NAME", "The pollutant's name in a parameter column or in wide headers."),
    "positions": ("FILE", "A second table with each instrument's id and position."),
    "input_crs": ("CRS", "The CRS of coordinates that are not longitude and latitude."),
    "unit": ("UNIT", "The unit of values that state none: ug/m3, mg/m3, ppb or ppm."),
    "missing": ("MARKER", "A further marker of a missing value. May be repeated."),
    "valid": ("MARK", "A good reading's mark in the flag column. May be repeated."),
    "repeats": ("mean", "Average different values for one id and time, whatever they look like."),
    "decimal": (".|,", "How to read 1,234 when no other number shows it."),
    "encoding": ("NAME", "The encoding of text that is not Unicode, such as big5."),
    "sheet": ("NAME", "The sheet of a workbook, or the layer of a vector file."),
}
REPEATABLE = ("columns", "missing", "valid")


class FileFlags(Keywords):
    """The file flags that were given, as Python's keywords. An empty one is left out."""

    def __init__(self, given: Keywords) -> None:
        for name, value in given.items():
            if value:
                self[name] = _column_map(",".join(value)) if name.endswith("columns") else value

    def options(self, role: str | None = None) -> "FileOptions":
        """Checked options for one table. Its own flags win over those for all tables."""
        from geocal.settings import FileOptions

        own = {name: self.get(f"{role}_{name}", self.get(name)) for name in FLAGS}
        return FileOptions.checked({name: own[name] for name in own if own[name]})


def file_flags(*roles: str, only: Collection[str] = FLAGS) -> Keywords:
    """The flags in `only`: each plain, for all tables, and once per role, as `--station-stamp`."""
    flags = {}
    for name in only:
        placeholder, explanation = FLAGS[name]
        kind = list[str] if name in REPEATABLE else str
        for_roles = [f"{role}_{name}" for role in roles]
        if roles:
            explanation += f" For one table: {', '.join(map(flag_for, for_roles))}."
        flags[name] = Annotated[kind, placeholder, explanation]
        flags |= dict.fromkeys(for_roles, Annotated[kind, Option(hidden=True)])
    return flags


NetworkFiles = Annotated[FileFlags, file_flags("sensor", "station")]


def _column_map(text: str) -> dict[str, str]:
    """Pairs of a name and a header, which may itself hold commas.

    >>> _column_map("id=Serial, value=PM2,5")
    {'id': 'Serial', 'value': 'PM2,5'}
    """
    pairs = [pair.partition("=") for pair in re.split(r",(?=\s*\w+\s*=)", text)]
    if not all(equals for _, equals, _ in pairs):
        raise InputError(f"--columns {text!r} is not NAME=HEADER, as in id=Serial,value=Dust.")
    return {name.strip(): header.strip() for name, _, header in pairs}

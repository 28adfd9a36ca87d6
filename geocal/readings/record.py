"""The reader's record of a source: how it was read, what was left out, and what is in doubt."""

import logging

import pandas as pd

from geocal.errors import InputError
from geocal.readings.containers import Container
from geocal.readings.error_context import FileError, role_hint
from geocal.readings.headers import listed
from geocal.readings.interpretation import Interpretation, TableReading, stated_options
from geocal.readings.lexicon import long_period_in, unit_in
from geocal.readings.quantities import is_called
from geocal.readings.shapes import Rows
from geocal.readings.units import stated_unit
from geocal.readings.validity import doubt_about
from geocal.settings import FileOptions

logger = logging.getLogger(__name__)

_MEASURED = {"value", "value_a", "value_b", "rh", "temperature", "parameter"}


class Record:
    """Kept during one pass over a source's files.

    Attributes
    ----------
    left_out : dict
        By reason: how many rows were left out, and where the first was.
    lacking : dict
        By stated option: why some table had no use for it. It may be meant for another source,
        so with an `interpretation` that is no error yet.
    why_nothing : InputError
        What to raise if no reading is left.
    """

    def __init__(
        self,
        options: FileOptions,
        role: str | None,
        interpretation: Interpretation | None,
        why_nothing: InputError,
    ) -> None:
        self.options, self.role, self.why_nothing = options, role, why_nothing
        self.interpretation, self._strict = interpretation or Interpretation(), not interpretation
        self.left_out: dict[str, tuple[int, str]] = {}
        self.lacking: dict[str, InputError] = {}
        self._used: set[str] = set()
        self._said: set[object] = set()

    def option(self, name: str, file: Container, problem: str | None) -> None:
        """One table has a use for the option `name`, or else has a `problem` with it."""
        if name not in stated_options(self.options):
            return
        if problem is None:
            self._used.add(name)
        else:
            self.lacking.setdefault(name, FileError(f"{file}: {problem}", self.role))
        # A header that only some of the files have would mix two quantities.
        is_header = name not in ("valid", "sheet")
        if is_header and name in self.lacking and (self._strict or name in self._used):
            raise self.lacking[name]
        self.interpretation.unused = {n: e for n, e in self.lacking.items() if n not in self._used}

    def table(
        self, rows: Rows, headers: dict[str, str], times: list[str], id_origin: str, file: Container
    ) -> None:
        """What was understood of a table, given its `measured_columns` and those of its times."""
        table, _, options = rows
        value = headers.get("value", headers.get("value_a", ""))
        is_chosen = "parameter" in headers or is_called(value, options.parameter or "")
        unchosen = (
            f"`parameter` has no effect, as no column {options.parameter!r} is read among "
            f"{listed(table.columns)}, and none lists parameters. If one does, name it with "
            '`columns={"parameter": HEADER}`.'
        )
        self.option("parameter", file, None if is_chosen else unchosen)
        unmarked = '`valid` has no effect. Name the marks\' column with `columns={"flag": HEADER}`.'
        self.option("valid", file, None if "flag" in headers else unmarked)
        if "flag" in headers:
            self.warn(doubt_about(table, headers["flag"], value, options), file)
        if not self._is_new((tuple(table.columns), options.timezone, options.stamp)):
            return
        for name in sorted(_MEASURED - (headers.keys() & options.columns.keys())):
            if f"columns.{name}" in self._used:
                raise InputError(f"`columns` names a {name}, which this shape lacks. Leave it out.")
        if period := long_period_in(value):
            self.warn(
                f"{value!r} is read as hourly, as was asked, though it says {period!r}.", file
            )
        if self.options.unit and stated_unit(value) not in ("", unit_in(self.options.unit)):
            self.warn(f"`unit` has no effect on {value!r}, which states its own.", file)
        known = {"time": times} | {name: [header] for name, header in headers.items()}
        reading = TableReading.of(str(file), rows, known, id_origin, self.role)
        self.interpretation.tables.append(reading)

    def warn(self, doubt: str | None, file: Container) -> None:
        """Log a doubt, the first time that any of the files raises it."""
        if doubt and self._is_new(doubt):
            logger.warning("%s: %s%s", file, doubt, role_hint(doubt, self.role))

    def leave_out(
        self, readings: pd.DataFrame, rows: pd.Series, reason: str, file: Container
    ) -> pd.DataFrame:
        """The readings without `rows`, which are counted."""
        if not rows.any():
            return readings
        # Notes under a table have no time either, but they hold no numbers and need no mention.
        measured = readings[rows].select_dtypes(float).drop(columns=["lon", "lat"], errors="ignore")
        if len(lost := measured.dropna(how="all").index):
            count, first = self.left_out.get(reason, (0, f"row {lost[0]} of {file.name}"))
            self.left_out[reason] = count + len(lost), first
            self.why_nothing = FileError(f"{file} has only rows {reason}. Check the export.")
        return readings[~rows]

    def _is_new(self, thing: object) -> bool:
        is_new = thing not in self._said
        self._said.add(thing)
        return is_new

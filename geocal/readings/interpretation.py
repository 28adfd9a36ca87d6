"""What the reader understood of a source: for `geocal check`, and for checks across sources."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field
from itertools import product

import pandas as pd

from geocal.errors import InputError
from geocal.flags import Flag
from geocal.readings.checks import check_levels
from geocal.readings.error_context import FileError
from geocal.readings.headers import listed
from geocal.readings.hourly import SENTINELS
from geocal.readings.layout import Layout, Questions
from geocal.settings import FileOptions

MOST_SHOWN = 3
# This many readings of each chunk show its hours' levels.
LEVEL_ROWS = 2000
# A message's first keyword is its remedy, as in `stamp="end"` or `columns={"id": HEADER}`.
_REMEDY = re.compile(r'`(?!pollutant)(columns=\{"\w+|\w+)')
_PLACEHOLDERS = {"stamp": "start|end", "date_order": "dmy|mdy|ymd", "unit": "ug/m3|ppb|ppm"}
_ASSUMED = {"stamp": "start", "unit": "ug/m3"}


@dataclass
class Interpretation:
    """Filled while a source is read.

    Attributes
    ----------
    is_alone : bool
        Whether the options are for this source alone, so that an unknown header is an error.
    labels_starts : bool
        Whether earlier runs took this source's times for the starts of their periods.
    tables : list of Layout
        One for each set of headers, from the first file that has it.
    refused : Layout or None
        That of the table that could not be read, with all its questions.
    unused : dict
        By option, such as `unit` or `columns.id`: why it had no effect on some table.
    served : set of str
        The options that some table had no quarrel with.
    levels : list of Series
        For each chunk, the median of each hour's values. [µg/m³]
    """

    is_alone: bool = False
    labels_starts: bool = False
    role: str | None = None
    tables: list[Layout] = field(default_factory=list)
    refused: Layout | None = None
    unused: dict[str, InputError] = field(default_factory=dict)
    served: set[str] = field(default_factory=set)
    levels: list[pd.Series] = field(default_factory=list)

    def note(self, layout: Layout, options: FileOptions) -> None:
        """Record a table that is being read, and what it made of the user's `options`."""
        self.refused = None
        for name in _given(options):
            if name in layout.idle:
                problem = FileError(f"{layout.file}: {layout.idle[name]}", self.role)
                self.unused.setdefault(name, problem)
            else:
                self.served.add(name)
            # A header that only some of the files have would mix two quantities.
            is_header = name.startswith(("columns.", "parameter"))
            if is_header and name in self.unused and (self.is_alone or name in self.served):
                raise self.unused[name]
        if not any((t.headers, t.options) == (layout.headers, layout.options) for t in self.tables):
            self.tables.append(layout)

    def note_levels(self, readings: pd.DataFrame) -> None:
        """Record how high a chunk of tidy readings is."""
        if self.role and "value" in readings:
            some = readings.sample(min(len(readings), LEVEL_ROWS), random_state=0)
            some = some[(some["flag"] == Flag.OK) & ~some["value"].isin(SENTINELS)]
            self.levels.append(some["value"].groupby(some["time"].dt.floor("h")).median())

    def refuse(self, layout: Layout, questions: Questions) -> InputError:
        """Record a table that cannot be read, and give one error for all its questions."""
        self.refused = copy(layout)
        self.refused.questions = questions
        lines = [f"{len(questions)} things need settling."] if questions[1:] else []
        return InputError("\n- ".join([*lines, *map(str, questions)]))

    def describe(self, options: FileOptions, files: Sequence[str]) -> Iterator[str]:
        """For each kind of table: its columns, and a source to paste into a region file."""
        for layout in [self.refused] if self.refused else self.tables[:MOST_SHOWN]:
            used = (f"{name} = {' + '.join(map(repr, h))}" for name, h in layout.used.items() if h)
            lines = [
                f"  {layout.file}",
                f"# Columns used:    {', '.join(used)}",
                f"# Columns ignored: {listed(layout.ignored, 50) or 'none'}",
                f"[[{self.role or 'sensors'}]]",
                f"files = {_toml(files)}",
                *_settings(layout, options),
            ]
            yield "\n    ".join(lines)
        if others := len(self.tables[MOST_SHOWN:]):
            yield f"  And {others:,} more with other headers."


def check_options_used(sources: Collection[tuple[FileOptions, Interpretation]]) -> None:
    """Raise `InputError` for an option that served none of the sources that were given it.

    Parameters
    ----------
    sources
        For each source that `iter_readings` has read, its options and its interpretation.
    """
    for options, found in sources:
        for name, error in found.unused.items():
            value = _given(options)[name]
            if not any(name in f.served and _given(o)[name] == value for o, f in sources):
                raise error


def check_units_agree(sources: Collection[tuple[FileOptions, Interpretation]]) -> None:
    """Raise `InputError` if sensors and stations differ as two units would.

    Parameters
    ----------
    sources
        As for `check_options_used`. A pair of which both have a `unit` is not compared.
    """
    # The readings of a sensor that has a model of its own may be on any scale.
    known = [(o, f) for o, f in sources if f.levels and not getattr(o, "model", None)]
    for (ours, sensors), (theirs, stations) in product(known, known):
        is_pair = (sensors.role, stations.role) == ("sensors", "stations")
        if is_pair and not (ours.unit and theirs.unit):
            check_levels(pd.concat(sensors.levels), pd.concat(stations.levels))


def _given(options: FileOptions) -> dict[str, object]:
    """The options that the user gave, with a key for each column."""
    given = {name: value for name, value in options if value and name in FileOptions.model_fields}
    given.pop("columns", None)
    return given | {f"columns.{name}": header for name, header in options.columns.items()}


def _settings(layout: Layout, options: FileOptions) -> list[str]:
    """A line of TOML for each setting. What the file states is a comment, as it needs no key."""
    lines = {key: f"{key} = {_toml(value)}  # assumed" for key, value in _ASSUMED.items()}
    lines |= {key: f"{key} = {_toml(value)}  # given" for key, value in _given(options).items()}
    for key, where in layout.stated.items():
        # Some settings differ from row to row.
        value = None if where.startswith("with each") else getattr(layout.options, key)
        if not (key == "id" and options.id):
            lines[key] = f"# {key}{f' = {_toml(value)}' if value else ''}: stated {where}"
    for question in layout.questions:
        if remedy := _REMEDY.search(str(question)):
            key = remedy[1].replace('={"', ".")
            lines[key] = f'{key} = "{_PLACEHOLDERS.get(key, "...")}"  # missing'
    return list(lines.values())


def _toml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)

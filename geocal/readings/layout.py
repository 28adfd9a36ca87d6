"""A `Layout` says how one table is to be read. `detect` makes it, and `read` applies it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from geocal.errors import InputError
from geocal.pollutants import PM25, Pollutant
from geocal.readings.cells import as_text, distinct_cells, with_decimal_mark
from geocal.readings.clutter import titles_of
from geocal.readings.error_context import FileError
from geocal.readings.headers import best_named, choice_of, named_column, only, unique_headers
from geocal.readings.lexicon import WEATHER, WORDY_RANK, ranks_of
from geocal.readings.units import stated_unit, temperature_unit
from geocal.settings import FileOptions

IN_TITLES = "in the titles"
# In a table of days, the column of each reading's hours after midnight.
HOURS = "[hours after midnight]"
Groups = dict[str, list[str | None]]


class Questions(list[InputError]):
    """All that stops a table from being read, so that the user is asked once."""

    @contextmanager
    def asking(self) -> Iterator[None]:
        """Note a refusal, and go on."""
        try:
            yield
        except FileError:  # about another file
            raise
        except InputError as question:
            if str(question) not in map(str, self):
                self.append(question)


class Stack(NamedTuple):
    """Groups of columns, one for each hour or instrument, that each become a row.

    Attributes
    ----------
    columns : dict
        By new header, its column in each group, or None where a group lacks it.
    labels : DataFrame
        A row for each group, with what is its own, such as its id.
    shared : list of str
        The columns that hold for all the groups.
    """

    columns: Groups
    labels: pd.DataFrame
    shared: list[str]


class Layout:
    """How to read a table. At first it knows only the headers, the titles and the decimal mark.

    Attributes
    ----------
    options : FileOptions
        The user's, completed by what the file states.
    headers : list of str
        The table's headers, made unique.
    titles : list of list of str
        The rows of words around them.
    ranks : callable
        `ranks_of`, which is worked out once for each header.
    cells : dict
        The `distinct_cells` of the first piece, by header.
    joined : dict
        New columns that are made of others, as a date is of year, month and day: by header, the
        width to which each part is padded with zeros, and their separator.
    stack : Stack or None
    constants : dict
        New columns that hold one text, from a title, the file's name or the user.
    times, other_end : list of str
        The header of the times, or those of a date and a time of day. Likewise for the other end
        of each period, if the table has it.
    is_standard_time : bool
        Whether the clock ignores its zone's daylight saving.
    columns : dict
        The header of each of our columns.
    marks : dict
        For `indoor`, `hidden` and `id_is_name`, every header that may set it.
    temperature_unit : str
    full_coverage : int
        What the `coverage` column holds for a whole hour.
    needs_unit, needs_stamp : bool
        Whether to ask for a unit that is not stated, and for a stamp that the hours put in doubt.
    lends_weather : bool
        Whether this is a thermometer's file, whose weather goes to the sensors at its position.
    stated : dict
        By option, and for `id`: where the file states it.
    idle : dict
        By option: why it has no effect here, should the user have given it.
    ignored : list of str
        The headers that are not read.
    doubts : list of str
        Warnings.
    questions : Questions
        What the user must settle before the table can be read.
    """

    file = temperature_unit = ""
    is_standard_time = needs_unit = needs_stamp = lends_weather = False
    full_coverage = 1
    stack: Stack | None = None

    def __init__(
        self,
        table: pd.DataFrame,
        options: FileOptions,
        pollutant: Pollutant = PM25,
        role: str | None = None,
    ) -> None:
        self.options = with_decimal_mark(options, table)
        self.pollutant = pollutant
        self.role = role
        self.headers = unique_headers(table.columns.tolist())
        self.titles = titles_of(table)
        self.ranks = cache(ranks_of)
        self.cells = dict(zip(self.headers, distinct_cells(table), strict=False))
        self.joined: dict[str, tuple[dict[str, int], str]] = {}
        self.constants: dict[str, str] = {}
        self.times: list[str] = []
        self.other_end: list[str] = []
        self.columns: dict[str, str] = {}
        self.marks: dict[str, list[str]] = {}
        self.stated: dict[str, str] = {}
        self.idle: dict[str, str] = {}
        self.ignored: list[str] = []
        self.doubts: list[str] = []
        self.questions = Questions()

    @property
    def named(self) -> dict[Any, str]:
        """The headers that the user or the provider has named. A blank says that there is none."""
        return self.options.columns

    @property
    def value(self) -> str:
        """The header of the values, or else of their first channel, or a blank."""
        return self.columns.get("value") or self.columns.get("value_a", "")

    @property
    def used(self) -> dict[str, list[str]]:
        """For each of our columns, the headers that it comes from."""
        single = {name: [header] for name, header in self.columns.items()}
        return {"time": self.times} | single | self.marks

    def best(self, headers: Iterable[str], name: str) -> list[str]:
        """The headers that share the best rank for our column `name`."""
        return best_named(headers, name, self.ranks)

    def find(self, table: pd.DataFrame, name: str, alias: str | None = None) -> str | None:
        """The header of our column `name`, as the user named it or by its usual names.

        `alias` is looked for instead of `name`, as `pm25` is for `value`. Rivals are an error,
        unless it does not matter which is read: they have the same cells, or are one quantity in
        different units.
        """
        if name in self.named:
            return named_column(table, name, self.options)
        taken = [header for column, header in self.named.items() if column not in ("id", "name")]
        found = self.best([h for h in table if h not in taken], alias or name)
        if not found[1:]:
            return max(found, default=None)
        by_unit = {temperature_unit(header) or stated_unit(header): header for header in found}
        if len(by_unit) == len(found) and all(by_unit):
            return by_unit.get("°C") or by_unit.get("µg/m³") or found[0]
        is_weather = name in WEATHER and self.ranks(found[0])[name] == WORDY_RANK
        if is_weather or all(table[found[0]].equals(table[header]) for header in found):
            return found[0]
        return only(found, alias or name, choice_of(name))

    def sole(self, table: pd.DataFrame, name: str) -> str | None:
        """`find` for a column that can be done without: of rivals, none is read."""
        is_clear = name in self.named or len(self.best(table, name)) == 1
        return self.find(table, name) if is_clear else None

    def holding(
        self, headers: Iterable[str], test: Callable[[str], object], share: float = 0
    ) -> list[str]:
        """The headers over a `share` of whose `cells` pass a `test`."""
        own = {header: self.cells[header] for header in headers if header in self.cells}
        return [h for h, cells in own.items() if len([*filter(test, cells)]) > share * len(cells)]

    def use(self, name: str, header: str | None) -> None:
        """Read our column `name` from `header`, if there is one."""
        if header:
            self.columns[name] = header

    def join(self, table: pd.DataFrame, widths: dict[str, int], separator: str) -> str:
        """Add a `joined` column to `table` and to all later pieces, and give its header."""
        header = " + ".join(widths)
        first, *others = (as_text(table[h]).str.zfill(width) for h, width in widths.items())
        if others:
            table[header] = first.str.cat(others, sep=separator)
            self.joined[header] = widths, separator
        return header

    def settle(self, option: str, value: object, where: str | None = None) -> None:
        """Set an option, noting `where` the file states it."""
        self.options = self.options.model_copy(update={option: value})
        if where:
            self.stated[option] = where

    def state(self, option: str, value: str, where: str) -> None:
        """`settle` an option for which the user may have given another value.

        The user's may be meant for another table. But a title may be wrong, so that is a question.
        """
        given = getattr(self.options, option)
        self.settle(option, value, where)
        if given not in (None, value):
            conflict = f"`{option}` is {given}, but the file states {value} {where}. Leave it out"
            if where == IN_TITLES:
                raise InputError(f"{conflict}, or pass over the titles with `header_row`.")
            self.idle[option] = f"{conflict}."

    def with_joined(self, table: pd.DataFrame) -> pd.DataFrame:
        """A piece of the file under `headers`, with its `joined` columns."""
        table = table.set_axis(self.headers, axis="columns")
        table.attrs.pop("titles", None)
        for widths, separator in self.joined.values():
            self.join(table, widths, separator)
        return table

    def as_rows(self, table: pd.DataFrame) -> pd.DataFrame:
        """A table `with_joined` as a row for each reading, with the `constants`."""
        if self.stack:
            columns, labels, shared = self.stack
            row, group = np.indices((len(table), len(labels))).reshape(2, -1)
            rows = table[shared].iloc[row]
            for header, groups in columns.items():
                cells = table.reindex(columns=groups).to_numpy().ravel()
                rows[header] = as_text(pd.Series(cells)).array
            table = rows.assign(**labels.iloc[group].set_axis(rows.index))
        return table.assign(**self.constants)

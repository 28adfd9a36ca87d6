"""What holds for all the files of one source: the user's options, the positions, the date order."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from geocal.errors import InputError
from geocal.pollutants import Pollutant
from geocal.provenance import Role
from geocal.readings.containers import Container
from geocal.readings.descriptions import find_descriptions
from geocal.readings.error_context import naming_errors
from geocal.readings.layout import Layout
from geocal.readings.lexicon import ranks_of
from geocal.readings.positions import places_of
from geocal.readings.tables import read_table
from geocal.readings.time_columns import find_times
from geocal.readings.timestamps import shown_date_order
from geocal.settings import FileOptions


@dataclass
class Context:
    """One source. Each property reads what it needs of the files when it is first asked for."""

    files: list[Container]
    options: FileOptions
    pollutant: Pollutant
    role: Role | None = None

    @cached_property
    def place_files(self) -> list[Container]:
        """Those of several files that hold positions and no readings."""
        return list(filter(self._lists_places, self.files)) if self.files[1:] else []

    @cached_property
    def positions(self) -> pd.DataFrame:
        """The table of positions as it is written, which is empty if there is none."""
        source = self.options.positions or self.place_files
        # These two options are about the readings.
        options = self.options.model_copy(update={"sheet": None, "header_row": None})
        return read_table(source, options) if source else pd.DataFrame()

    @cached_property
    def places(self) -> pd.DataFrame | None:
        """The instruments in the table of positions, by id."""
        if self.positions.empty:
            return None
        with naming_errors(self.options.positions or self.place_files[0], self.role):
            return places_of(self.positions, self.options, self.role)

    @cached_property
    def describes_all(self) -> bool:
        """Whether the table of positions matters even to readings with positions of their own."""
        layout = Layout(self.positions, FileOptions())
        find_descriptions(layout.with_joined(self.positions), layout)
        has_marks = layout.marks or self.options.columns.keys() & {"hidden", "indoor"}
        return bool(self.options.positions or (has_marks and self.role != "stations"))

    @property
    def ids(self) -> pd.Index:
        """Those of `places`."""
        return pd.Index([], dtype="str") if self.places is None else self.places.index

    @cached_property
    def date_order(self) -> str | None:
        """The order of day and month that any date in any of the files shows."""
        for file in self.files:
            # A table that is in doubt says so when it is read.
            with suppress(InputError), naming_errors(file):
                for table in file.tables(self.options):
                    layout = Layout(table, self.options)
                    joined = layout.with_joined(table)
                    find_times(joined, layout)
                    if order := shown_date_order(joined[layout.times[0]]):
                        return order
        return None

    def _lists_places(self, file: Container) -> bool:
        given, path = self.options.positions, file.content
        if given and isinstance(path, Path) and path.resolve() == given.expanduser().resolve():
            return True
        with naming_errors(file, self.role):
            headers = list(next(file.tables(self.options, chunk_rows=1), ()))
        names = {name for name, header in self.options.columns.items() if header in headers}
        found = set().union(names, *map(ranks_of, headers))
        return "lat" in found and found.isdisjoint([self.pollutant.name, "value", "time", "date"])

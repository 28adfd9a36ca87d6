"""Whose a file's readings are, and where: from its columns, titles and name, or from positions."""

from collections.abc import Collection
from functools import cached_property
from pathlib import Path

import pandas as pd

from geocal.pollutants import Pollutant
from geocal.provenance import Role
from geocal.readings.cells import with_decimal_mark
from geocal.readings.containers import Container, Source
from geocal.readings.descriptions import check_ids, description_columns, ids_of
from geocal.readings.error_context import MissingColumn, naming_errors
from geocal.readings.headers import best_named, listed, names_any, no_column, recognise
from geocal.readings.positions import own_positions, placed, places_of
from geocal.readings.quantities import parameter_column
from geocal.readings.sections import Titles
from geocal.readings.series import is_one_device
from geocal.readings.shapes import Rows, stack_instruments
from geocal.readings.tables import read_table
from geocal.readings.time_columns import has_times
from geocal.readings.titles import Facts, id_in, is_about_instrument, with_facts
from geocal.settings import FileOptions


class Instruments:
    """The instruments of one source's files, with the table of their positions, if it has one."""

    def __init__(
        self, files: list[Container], options: FileOptions, pollutant: Pollutant, role: Role | None
    ) -> None:
        self.files, self.options, self.pollutant, self.role = files, options, pollutant, role
        self._first_titles: dict[Container, Titles] = {}
        self._spellings: dict[str, str] = {}

    @property
    def ids(self) -> Collection[str]:
        """Those that have a position."""
        return () if self.places is None else self.places.index

    def identify(
        self, rows: Rows, file: Container, titles: Titles, facts: Facts
    ) -> tuple[Rows, str]:
        """The rows with a column of ids, and where those came from, unless it was that column."""
        table, times, options = rows
        stem = file.name.stem if isinstance(file.content, Path) else None
        if header := recognise(table.columns, "id", options):
            check_ids(table, options)
            if not (stem and self._counts_rows(rows, header, stem)):
                return rows, ""
            table = table.drop(columns=header)
        columns = {name: header for name, header in options.columns.items() if name != "id"}
        options = options.model_copy(update={"columns": columns})

        def named(label: str, origin: str, **marks: bool) -> tuple[Rows, str]:
            return Rows(table.assign(id=label, **marks), times, options), origin

        in_title = id_in(titles, self.ids)
        # A file's name cannot stand for sections that are about different instruments.
        about = [row for row in titles if is_about_instrument(row)]
        stem = stem if self._first_titles.setdefault(file, about) == about else None
        if stem and stem in self.ids and not in_title:
            return named(stem, "the file's name")
        if len(self.ids) and (wide := self._stacked(Rows(table, times, options))):
            return wide, "the headers"
        if in_title:
            return named(in_title, "the titles")
        titled = with_facts(table, facts, "id")
        if len(titled.columns) > len(table.columns) and "id" not in self.options.columns:
            return Rows(titled, times, options), "the titles"

        missing = no_column(table.columns, "id")
        points = own_positions(with_facts(table, facts, "lon", "lat"), options)
        is_asked = "id" in self.options.columns and not self.options.columns["id"]
        if stem and (is_asked or (points is not None and is_one_device(points, times["clock"]))):
            # A file may be named after a person.
            return named(stem, "the file's name", id_is_name=True)
        if self.places is None:
            raise MissingColumn(
                f"{missing} If each instrument has a column, give their positions with "
                "`positions`.",
                "id",
            )
        raise MissingColumn(
            f"{missing} Nor is a header, or the file's name, an id from the table of positions, "
            f"which has {listed(self.places.index[:3])}.",
            "id",
        )

    def _stacked(self, rows: Rows) -> Rows | None:
        table, _, options = rows
        names = "unit", "flag", "site_type", "sensor_type", "indoor", "hidden"
        # A table that is not wide may have several of these.
        lone = (n for n in names if n in options.columns or len(best_named(table.columns, n)) == 1)
        found = {name: recognise(table.columns, name, options) for name in lone}
        found["parameter"] = parameter_column(table, options)
        shared = {name: header for name, header in found.items() if header}
        bare = "value" if "parameter" in shared else self.pollutant.label
        return stack_instruments(rows, self.ids, bare, shared)

    def _counts_rows(self, rows: Rows, header: str, stem: str) -> bool:
        """Whether a column of ids only numbers the rows of one device's log."""
        table, times, options = rows
        cells = table[header]
        if "id" in options.columns or not cells.head(100).is_unique or not cells.is_unique:
            return False
        ids = ids_of(table, options)
        assert ids is not None
        if not ids.str.isdecimal().all() or ids.isin(self.ids).any():
            return False
        if (points := own_positions(table, options)) is None:
            return stem in self.ids
        is_log = len(table) > 2 and times["clock"].is_unique
        return is_log and len(points.round(3).drop_duplicates()) == 1

    def place(self, readings: pd.DataFrame, headers: pd.Index) -> pd.DataFrame:
        """The readings with their positions, and one spelling of each type of sensor."""
        if "lon" not in readings or self.options.positions or self._places_have_marks:
            if self.places is None:
                missing = no_column(headers, "lon")
                raise MissingColumn(
                    f"{missing} Or give a table of positions with `positions`.", "lon"
                )
            # A column that the user named holds ids, whatever the table of positions calls them.
            overruled = ["id_is_name"] if "id" in self.options.columns else []
            readings = placed(readings, self.places.drop(columns=overruled, errors="ignore"))
        if "sensor_type" not in readings:
            return readings
        written = readings["sensor_type"].value_counts().index
        usual = {each: self._spellings.setdefault(each.casefold(), each) for each in written}
        changed = {each: spelling for each, spelling in usual.items() if each != spelling}
        return readings.assign(sensor_type=readings["sensor_type"].replace(changed))

    def lists_places(self, file: Container, top: pd.DataFrame) -> bool:
        """Whether one of several files holds positions and no readings."""
        if len(self.files) == 1:
            return False
        named, path = self.options.positions, file.content
        if named and isinstance(path, Path) and path.resolve() == named.expanduser().resolve():
            return True
        lat = self.options.columns.get("lat")
        has_values = best_named(top, self.pollutant.name) or best_named(top, "value")
        has_lat = any(header == lat or names_any(header, "lat") for header in top)
        return has_lat and not (has_values or has_times(top, self.options))

    @cached_property
    def _place_files(self) -> dict[Container, pd.DataFrame]:
        """Those of the files that hold positions and no readings, with their first rows."""
        found = {}
        for file in self.files if len(self.files) > 1 else []:
            with naming_errors(file, self.role):
                top = next(file.tables(self.options, chunk_rows=1), None)
            if top is not None and self.lists_places(file, top):
                found[file] = top
        return found

    @cached_property
    def _places_have_marks(self) -> bool:
        """Whether those files matter even to readings that have positions of their own."""
        tops = self._place_files.values() if self.role != "stations" else []
        named = {self.options.columns.get(name) for name in ("hidden", "indoor")}
        return any(
            named & set(top)
            or description_columns(top, FileOptions(), None).keys() & {"hidden", "indoor"}
            for top in tops
        )

    @cached_property
    def table(self) -> tuple[Source, pd.DataFrame] | None:
        """The table of positions as written: the one that was named, or those in the files."""
        named = self.options.positions
        found: list[Source] = [named] if named else [*self._place_files]
        # `sheet` is about the readings.
        options = self.options.model_copy(update={"sheet": None})
        return (found[0], read_table(found, options)) if found else None

    @cached_property
    def places(self) -> pd.DataFrame | None:
        if self.table is None:
            return None
        origin, table = self.table
        with naming_errors(origin, self.role):
            return places_of(table, with_decimal_mark(self.options, table), self.role)

"""A workbook's sheet becomes text, and is then read as any other table.

Its size is measured first: calamine fills in every blank, and cannot be stopped.
"""

import csv
import io
import re
import zipfile
from collections import Counter
from contextlib import suppress
from datetime import datetime, timedelta
from typing import IO
from xml.parsers import expat

from geocal.errors import InputError
from geocal.readings.clutter import TOP_ROWS
from geocal.readings.headers import listed, usual_names
from geocal.readings.limits import check_cells, check_size, check_unpacked, check_zip

_REFERENCE = re.compile(r"([A-Za-z]{1,8})(\d{1,10})")


def sheet_as_text(content: bytes, file_size: int, sheet: str | None) -> io.StringIO:
    """The named sheet, or else the only one with the most usual headers, split by tabs."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if zipfile.is_zipfile(io.BytesIO(content)):
            _check_extent(zipfile.ZipFile(io.BytesIO(content)), file_size)
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        names = [name for name in workbook.sheet_names if sheet in (None, name)]
        sheets = [workbook.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    except (CalamineError, ValueError) as error:
        raise InputError(f"this is not a workbook that can be read ({error}).") from None
    check_cells(sum(each.total_height * each.total_width for each in sheets), file_size)
    scores = {
        each: max(len(usual_names(list(map(str, row)))) for row in top)
        for each in sheets
        if (top := each.to_python(nrows=TOP_ROWS))
    }
    best = [each for each, score in scores.items() if score == max(scores.values())]
    if not sheets or best[1:]:
        raise InputError(
            f"the workbook has the sheets {listed(workbook.sheet_names)}. Choose with `sheet`."
        )
    text = io.StringIO()
    for each in best:
        rows = (map(_cell_text, row) for row in each.to_python(skip_empty_area=False))
        csv.writer(text, delimiter="\t", lineterminator="\n").writerows(rows)
    text.seek(0)
    return text


def _cell_text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    if isinstance(cell, datetime):  # a series that was dragged down drifts by milliseconds
        return str((cell + timedelta(seconds=0.5)).replace(microsecond=0))
    if isinstance(cell, timedelta):  # how a workbook holds 24:00
        return "{}:{:02}".format(*divmod(round(cell.total_seconds() / 60), 60))
    # Each row stays one line, so that it keeps its number.
    return str(cell).replace("\n", " ")


def _check_extent(archive: zipfile.ZipFile, file_size: int) -> None:
    """Refuse an xlsx, xlsb or ods file whose sheets span too many cells or too much text."""
    check_size(check_zip(archive, file_size))
    extent = _Extent(file_size)
    for name in archive.namelist():
        with archive.open(name) as member:
            if name.endswith(".bin") and "worksheets/" in name:
                extent.scan_binary(io.BufferedReader(member))  # type: ignore[type-var]
            elif name.endswith(".xml"):
                extent.holder, extent.repeats = "", 0
                parser = expat.ParserCreate()
                parser.StartElementHandler = extent.element
                parser.CharacterDataHandler = extent.text
                parser.buffer_text = True
                # Whether its XML is damaged is for calamine to say.
                with suppress(expat.ExpatError):
                    parser.ParseFile(member)
    shared = (size * extent.uses[str(n)] for n, size in enumerate(extent.shared_sizes))
    check_unpacked(extent.repeated_size + sum(shared), file_size)


class _Extent:
    """Counts the cells from A1 to each sheet's last filled row and column, and repeated text."""

    earlier = height = width = row = column = 0
    # xlsx cells point into a list of texts, while ods rows and cells say how often they repeat.
    holder = ""
    repeated_size = repeats = row_repeats = 0

    def __init__(self, file_size: int) -> None:
        self.file_size = file_size
        self.shared_sizes: list[int] = []
        self.uses = Counter[str]()

    def scan_binary(self, member: IO[bytes]) -> None:
        """An xlsb record is a kind, a size and data. Kind 0 starts a row; 2 to 11 are cells."""
        self._new_sheet()
        while (kind := _varint(member)) is not None:
            place = int.from_bytes(member.read(_varint(member) or 0)[:4], "little") + 1
            if kind == 0:
                self.row = place
            elif 2 <= kind <= 11:
                self.column = place
                self._fill()

    def element(self, tag: str, attributes: dict[str, str]) -> None:
        match tag.rpartition(":")[2]:
            case "c":
                self.column += 1
                self.holder = attributes.get("t", "")
                if place := _REFERENCE.fullmatch(attributes.get("r", "")):
                    self.row, self.column = int(place[2]), 0
                    for letter in place[1].upper():
                        self.column = 26 * self.column + ord(letter) - 64
            case "v" | "is":
                self._fill()
            case "si":
                self.shared_sizes.append(0)
                self.holder = "entry"
            case "row" | "table-row":
                self.row_repeats = abs(int(attributes.get("table:number-rows-repeated", 1)))
                self.row = int(attributes.get("r", self.row + self.row_repeats))
                self.column = 0
            case "table-cell" | "covered-table-cell":
                repeats = abs(int(attributes.get("table:number-columns-repeated", 1)))
                self.column += repeats
                self.repeats = repeats * self.row_repeats
                if any(name.startswith(("office:", "table:formula")) for name in attributes):
                    self._fill()
            case "sheetData" | "table":
                self._new_sheet()

    def text(self, text: str) -> None:
        if self.holder == "s":
            self.uses[text] += 1
        elif self.holder == "entry":
            self.shared_sizes[-1] += len(text)
        else:
            self.repeated_size += self.repeats * len(text.strip())

    def _new_sheet(self) -> None:
        self.earlier += self.height * self.width
        self.height = self.width = self.row = self.column = 0

    def _fill(self) -> None:
        if self.row > self.height or self.column > self.width:
            self.height, self.width = max(self.height, self.row), max(self.width, self.column)
            check_cells(self.earlier + self.height * self.width, self.file_size)


def _varint(stream: IO[bytes]) -> int | None:
    number = 0
    for shift in range(0, 28, 7):
        if not (byte := stream.read(1)):
            return None
        number |= (byte[0] & 127) << shift
        if byte[0] < 128:
            break
    return number

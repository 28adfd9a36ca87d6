"""A workbook's size is measured first: calamine fills in every blank, and cannot be stopped."""

import io
import re
import zipfile
from collections import Counter
from contextlib import suppress
from functools import lru_cache
from typing import IO
from xml.parsers import expat

from geocal.readings.limits import check_cells, check_size, check_unpacked, check_zip

_REFERENCE = re.compile(r"([A-Za-z]+)(\d{1,10})")


def check_workbook(content: bytes, file_size: int) -> None:
    """Refuse an xlsx, xlsb or ods file whose sheets span too many cells or too much text."""
    if not zipfile.is_zipfile(io.BytesIO(content)):
        return
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        check_size(check_zip(archive, file_size))
        extent = _Extent(file_size)
        for name in archive.namelist():
            with archive.open(name) as member:
                if name.endswith(".bin") and "worksheets/" in name:
                    extent.scan_binary(io.BufferedReader(member))  # type: ignore[type-var]
                elif name.endswith(".xml"):
                    extent.scan_xml(member)
    shared = (size * extent.uses[str(n)] for n, size in extent.shared_sizes.items())
    check_unpacked(extent.repeated_size + sum(shared), file_size)


class _Extent:
    """Counts the cells from A1 to each sheet's last filled row and column, and repeated text."""

    def __init__(self, file_size: int) -> None:
        self.file_size = file_size
        self.earlier = self.height = self.width = self.row = self.column = 0
        # xlsx cells point into a list of texts, while ods rows and cells say how often they repeat.
        self.shared_sizes, self.uses = Counter[int](), Counter[str]()
        self.holder, self.entry = "", -1
        self.repeated_size, self.row_repeats, self.repeats = 0, 1, 0

    def scan_xml(self, member: IO[bytes]) -> None:
        parser = expat.ParserCreate()
        parser.StartElementHandler = self._element
        parser.CharacterDataHandler = self._text
        parser.buffer_text, self.holder, self.repeats = True, "", 0
        # Whether it is damaged is for calamine to say.
        with suppress(expat.ExpatError):
            parser.ParseFile(member)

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

    def _element(self, tag: str, attributes: dict[str, str]) -> None:
        tag = tag.rpartition(":")[2]
        if tag == "c":
            self.column, self.holder = self.column + 1, attributes.get("t", "")
            if place := _REFERENCE.fullmatch(attributes.get("r", "")):
                self.column, self.row = _column_number(place[1]), int(place[2])
        elif tag in ("v", "is"):
            self._fill()
        elif tag == "si":
            self.entry, self.holder = self.entry + 1, "entry"
        elif tag == "row":
            self.row, self.column = _number(attributes, "r", self.row + 1), 0
        elif tag in ("table-cell", "covered-table-cell"):
            repeats = _number(attributes, "table:number-columns-repeated", 1)
            self.column, self.repeats = self.column + repeats, repeats * self.row_repeats
            if any(name.startswith(("office:", "table:formula")) for name in attributes):
                self._fill()
        elif tag == "table-row":
            self.row_repeats = _number(attributes, "table:number-rows-repeated", 1)
            self.row, self.column = self.row + self.row_repeats, 0
        elif tag in ("sheetData", "table"):
            self._new_sheet()

    def _text(self, text: str) -> None:
        if self.holder == "s":
            self.uses[text] += 1
        elif self.holder == "entry":
            self.shared_sizes[self.entry] += len(text)
        elif self.repeats and not text.isspace():
            self.repeated_size += self.repeats * len(text)

    def _new_sheet(self) -> None:
        self.earlier += self.height * self.width
        self.height = self.width = self.row = self.column = 0

    def _fill(self) -> None:
        if self.row > self.height or self.column > self.width:
            self.height, self.width = max(self.height, self.row), max(self.width, self.column)
            check_cells(self.earlier + self.height * self.width, self.file_size)


@lru_cache(maxsize=1 << 14)
def _column_number(letters: str) -> int:
    return sum((ord(each) - 64) * 26**n for n, each in enumerate(letters.upper()[:-9:-1]))


def _number(attributes: dict[str, str], name: str, default: int) -> int:
    return int(text[:12]) if (text := attributes.get(name, "")).isdecimal() else default


def _varint(stream: IO[bytes]) -> int | None:
    number = 0
    for shift in range(0, 28, 7):
        if not (byte := stream.read(1)):
            return None
        number |= (byte[0] & 127) << shift
        if byte[0] < 128:
            break
    return number

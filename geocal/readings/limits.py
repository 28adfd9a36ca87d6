"""How much the reader takes. Each limit is well above real use, and is met with a message.

Some limits grow with the size of the file, so that only a large file can cost much.
"""

import io
import zipfile
from collections.abc import Collection, Mapping
from typing import IO, Any

from geocal.errors import InputError

# A year of 5-minute readings from 30,000 sensors is about 250 GB of CSV.
MOST_BYTES_STREAMED = 10**12
# Workbooks, JSON and vector files cannot be read in pieces, and grow tenfold in memory.
MOST_BYTES_WHOLE = 10**9
MOST_ROWS_IN_MEMORY = 50_000_000
# A wide table of 30,000 sensors with six quantities each has lines of about 3 million.
MOST_LINE_CHARACTERS = 16_000_000
MOST_COLUMNS = 200_000
# A spreadsheet may export all 1,048,576 rows of a sheet, or all 16,384 columns.
MOST_BLANK_ROWS, MOST_UNNAMED_COLUMNS = 2_000_000, 20_000
MOST_ZIP_MEMBERS = 50_000
# Even tables that repeat a site's description in every row shrink less than a hundredfold.
MOST_BYTES_UNPACKED, MOST_GROWTH = 100_000_000, 300
MOST_CELLS, MOST_CELLS_PER_BYTE = 5_000_000, 4

CHUNK_ROWS = 250_000


class OverLimit(InputError):
    """Input that would take too much memory or time."""


def check_count(count: int, limit: int, things: str, remedy: str = "Split it up.") -> None:
    """Refuse more than `limit` of `things`."""
    if count > limit:
        raise OverLimit(f"it is over the limit of {limit:,} {things}. {remedy}")


def check_size(size: int, limit: int = MOST_BYTES_WHOLE) -> None:
    """Refuse more than `limit` bytes."""
    if size > limit:
        raise OverLimit(
            f"{size / 1e9:,.1f} GB is over the limit of {limit / 1e9:,.0f} GB for this kind of "
            "file. Split it into several CSV or Parquet files."
        )


def check_unpacked(size: int, file_size: int) -> None:
    """Refuse a file that grows to `size` bytes if no real table shrinks so far."""
    limit = max(MOST_BYTES_UNPACKED, MOST_GROWTH * file_size)
    check_count(
        size, limit, "unpacked bytes for its size", "If it is a table, give it as plain CSV."
    )


def check_cells(cells: int, file_size: int = 0) -> None:
    """Refuse more cells, blank or not, than a real file of this size has."""
    limit = max(MOST_CELLS, MOST_CELLS_PER_BYTE * file_size)
    check_count(cells, limit, "cells for its size", "Remove stray cells and rows, or split it up.")


def check_json(content: bytes, file_size: int = 0) -> None:
    """Refuse JSON with too many values, before each becomes an object."""
    check_cells(sum(map(content.count, (b",", b"{", b"[", b"\n"))), file_size)


def check_records(records: Collection[Mapping[Any, Any]]) -> None:
    """Refuse records with so few keys in common that their table would be vast and blank."""
    columns = len(set().union(*records))
    check_count(columns, MOST_COLUMNS, "columns")
    check_cells(len(records) * columns, sum(map(len, records)))


def check_zip(archive: zipfile.ZipFile, file_size: int) -> int:
    """Refuse a zip file with too much in it, and otherwise return its unpacked size."""
    check_count(len(archive.infolist()), MOST_ZIP_MEMBERS, "files in a zip file", "Unpack it.")
    size = sum(member.file_size for member in archive.infolist())
    check_unpacked(size, file_size)
    return size


def read_at_most(stream: IO[bytes] | io.BufferedIOBase, size: int) -> bytes:
    """`stream.read(size)`, without setting all that memory aside beforehand."""
    content = io.BytesIO()
    while part := stream.read(min(1 << 20, size - content.tell())):
        content.write(part)
    return content.getvalue()


class Unpacking(io.RawIOBase):
    """A decompressor's stream that stops at the limit for a file of `file_size`."""

    def __init__(self, stream: IO[bytes], file_size: int) -> None:
        self._stream, self._file_size, self._size = stream, file_size, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        part = self._stream.read(len(buffer))
        self._size += len(part)
        check_unpacked(self._size, self._file_size)
        buffer[: len(part)] = part
        return len(part)

    def close(self) -> None:
        self._stream.close()
        super().close()

"""Files, folders, globs and DataFrames become raw tables under their own headers."""

import bz2
import glob
import gzip
import io
import lzma
import os
import re
import zipfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import IO, Any, TypeAlias

import pandas as pd
import pyarrow as pa

from geocal.errors import InputError
from geocal.readings import limits
from geocal.readings.clutter import without_clutter
from geocal.readings.error_context import PARQUET, WORKBOOKS, FileError, naming_errors
from geocal.readings.formats.records import load_json, record_table
from geocal.readings.formats.text import open_text, read_delimited
from geocal.readings.formats.vector import (
    VECTOR_SUFFIXES,
    frame_features,
    geojson_features,
    is_geojson,
    point_table,
    read_features,
)
from geocal.readings.formats.workbook import sheet_as_text
from geocal.readings.limits import CHUNK_ROWS
from geocal.settings import FileOptions

DECOMPRESSORS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda path: pa.input_stream(path, compression="zstd"),
}
TEXT = (".csv", ".tsv", ".tab", ".txt", ".dat")
JSON = (".json", ".jsonl", ".ndjson")
KNOWN_SUFFIXES = (*TEXT, *WORKBOOKS, *PARQUET, *JSON, *VECTOR_SUFFIXES, ".zip")
_NOT_DATA = re.compile(r"(?i)(^|/)(\.|~\$|__MACOSX|readme|licen[cs]e)")


@dataclass(frozen=True, eq=False)
class Container:
    """Something that holds one table: a file, a member of a zip file, or a DataFrame."""

    content: Path | pd.DataFrame
    member: str = ""
    archive: zipfile.ZipFile | None = None

    def __str__(self) -> str:
        if isinstance(self.content, pd.DataFrame):
            return "The table"
        return str(self.content / self.member)

    @property
    def name(self) -> PurePath:
        """The file's name, without any suffix of compression."""
        return _uncompressed(PurePath(PurePath(str(self)).name))

    @property
    def size(self) -> int:
        """The bytes that the file takes on disk."""
        assert isinstance(self.content, Path)
        return self.content.stat().st_size

    def tables(self, options: FileOptions, chunk_rows: int = CHUNK_ROWS) -> Iterator[pd.DataFrame]:
        """The table in chunks that are not empty, indexed by row number."""
        return without_clutter(self._raw_tables(options, chunk_rows))

    def _raw_tables(self, options: FileOptions, chunk_rows: int) -> Iterator[pd.DataFrame]:
        if isinstance(self.content, pd.DataFrame):
            yield _flat(self.content)
            return
        suffix = self.name.suffix.lower()
        whole = suffix in (*WORKBOOKS, *JSON, *VECTOR_SUFFIXES, ".zip")
        limit = limits.MOST_BYTES_WHOLE if whole else limits.MOST_BYTES_STREAMED
        limits.check_size(self.size, limit)
        if self.size == 0:
            return
        if suffix in WORKBOOKS:
            sheet = sheet_as_text(self._bytes(), self.size, options.sheet)
            yield from read_delimited(sheet, chunk_rows, options, "\t")
        elif suffix in PARQUET:
            yield from self._parquet_tables(chunk_rows)
        elif suffix in (*JSON, ".geojson"):
            top = load_json(self._bytes(), self.size)
            yield point_table(*geojson_features(top)) if is_geojson(top) else record_table(top)
        elif whole:
            yield point_table(*read_features(self.content, options.sheet))
        else:
            with open_text(self.open, options.encoding, str(self)) as text:
                yield from read_delimited(text, chunk_rows, options)

    def open(self) -> IO[bytes]:
        assert isinstance(self.content, Path)
        if self.archive:
            return self.archive.open(self.member)
        if decompress := DECOMPRESSORS.get(self.content.suffix.lower()):
            return io.BufferedReader(limits.Unpacking(decompress(self.content), self.size))
        return self.content.open("rb")

    def _bytes(self) -> bytes:
        with self.open() as file:
            content = limits.read_at_most(file, limits.MOST_BYTES_WHOLE + 1)
        limits.check_size(len(content))
        return content

    def _parquet_tables(self, chunk_rows: int) -> Iterator[pd.DataFrame]:
        from geocal.readings.formats.parquet import is_geoparquet, parquet_batches

        with self.open() as stream:
            file, first_row = stream if stream.seekable() else io.BytesIO(self._bytes()), 1
            for batch in parquet_batches(file, self.size, chunk_rows):
                if is_geoparquet(batch.schema):
                    yield point_table(*read_features(Path(str(self))))
                    return
                yield _flat(batch.to_pandas()).set_axis(range(first_row, first_row + len(batch)))
                first_row += len(batch)


Source: TypeAlias = str | Path | pd.DataFrame | Container | Sequence[Any]


def containers(source: Source) -> list[Container]:
    """Every table that a source stands for, unread.

    Parameters
    ----------
    source
        A file, zip file, folder, glob or DataFrame, or a list of them. In a folder, hidden files,
        those of other kinds, and those such as README are passed over.

    Returns
    -------
    list of Container
        In the order given, with a folder's files sorted by name.
    """
    if isinstance(source, pd.DataFrame):
        return [Container(source)]
    if isinstance(source, Container):
        return [source]
    if not isinstance(source, str | os.PathLike):
        return [container for each in source for container in containers(each)]
    path = Path(source).expanduser()
    if path.is_file():
        with naming_errors(path):
            return _members(path) if path.suffix.lower() == ".zip" else [Container(path)]
    if path.is_dir():
        found = [each for each in path.rglob("*") if is_data(each.relative_to(path))]
    else:
        # Path.glob cannot take a pattern that is absolute.
        matches = map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
        found = [each for each in matches if is_data(PurePath(each.name))]
    if files := sorted(each for each in found if each.is_file()):
        return containers(files)
    problem = "is no file or folder of tables" if path.exists() else "does not exist"
    raise FileError(f"{source} {problem}. Check the path.")


def _members(path: Path) -> list[Container]:
    # It stays open for its members, so that their list is not read again for each of them.
    archive = zipfile.ZipFile(path)
    limits.check_zip(archive, path.stat().st_size)
    names = sorted(archive.namelist())
    # A lone file is the table, whatever its name.
    names = [name for name in names if len(names) == 1 or is_data(PurePath(name))]
    if any(name.lower().endswith(".shp") for name in names):
        return [Container(path)]
    if not names:
        raise InputError("the zip file holds no table.")
    return [Container(path, name, archive) for name in names]


def _uncompressed(path: PurePath) -> PurePath:
    return path.with_suffix("") if path.suffix.lower() in DECOMPRESSORS else path


def is_data(path: PurePath) -> bool:
    known = _uncompressed(path).suffix.lower() in KNOWN_SUFFIXES
    return known and not _NOT_DATA.search(path.as_posix())


def _flat(table: pd.DataFrame) -> pd.DataFrame:
    """A DataFrame with nothing of its data in its index or in a geometry."""
    if isinstance(table.index, pd.DatetimeIndex):
        table = table.rename_axis(table.index.name or "time")
    named = [name for name in table.index.names if name not in (None, *table)]
    table = table.reset_index(named).reset_index(drop=True)
    if getattr(table, "active_geometry_name", None):
        return point_table(*frame_features(table))
    return table

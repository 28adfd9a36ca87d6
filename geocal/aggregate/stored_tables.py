"""A few columns of every hour's table of instruments, read quickly."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import csv

from geocal.errors import InputError
from geocal.spreadsheet import unescaped

IDENTITY = ["source", "id"]
TEXT = dict.fromkeys([*IDENTITY, "flag"], pa.string())


def read_columns(files: Iterable[Path], types: Mapping[str, pa.DataType]) -> pa.Table:
    """The files' rows, with each file's place among them as `file`.

    A file that is absent has no rows, and a column that is absent is empty.
    """
    # Threads cost more than they save on files of this size.
    reading = csv.ReadOptions(use_threads=False)
    parsing = csv.ParseOptions(newlines_in_values=True)
    chosen = csv.ConvertOptions(
        column_types=types, include_columns=[*types], include_missing_columns=True, null_values=[""]
    )
    tables = [pa.schema({**types, "file": pa.int64()}).empty_table()]
    for place, path in enumerate(files):
        try:
            table = csv.read_csv(path, reading, parsing, chosen)
        except FileNotFoundError:
            continue
        except pa.ArrowInvalid:
            raise InputError(
                f"{path} is damaged. Delete its folder and map the hour again."
            ) from None
        tables.append(table.append_column("file", pa.repeat(place, len(table))))
    return pa.concat_tables(tables)


def as_frame(table: pa.Table) -> pd.DataFrame:
    """With text as it was before it was made safe for spreadsheets, and blank where absent."""
    frame = table.to_pandas()
    text = [field.name for field in table.schema if field.type == pa.string()]
    return frame.assign(**{name: unescaped(frame[name].astype("str").fillna("")) for name in text})

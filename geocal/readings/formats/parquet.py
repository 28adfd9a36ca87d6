"""Parquet files in batches of bounded size, however they were encoded."""

from collections.abc import Iterator
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.parquet import ParquetFile

from geocal.readings.limits import MOST_COLUMNS, check_cells, check_count, check_unpacked

_TEXTS = ("string", "large_string", "binary", "large_binary")


def parquet_batches(
    file: IO[bytes] | Path, file_size: int, chunk_rows: int
) -> Iterator[pa.RecordBatch]:
    """The file's rows, about `chunk_rows` at a time."""
    footer = ParquetFile(file)
    schema, metadata = footer.schema_arrow, footer.metadata
    check_count(metadata.num_columns, MOST_COLUMNS, "columns")
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    parts = [group.column(n) for group in groups for n in range(group.num_columns)]
    values = sum(part.num_values for part in parts)
    check_unpacked(values + sum(part.total_uncompressed_size for part in parts), file_size)
    # Neither GeoParquet, nor what lists hold beyond a value for each row, can be read in pieces.
    in_pieces = 0 if is_geoparquet(schema) else metadata.num_rows * metadata.num_columns
    check_cells(values - in_pieces, file_size)

    # Text that is stored once for many rows is measured before it is repeated.
    shared = {part.path_in_schema for part in parts if part.has_dictionary_page}
    texts = [field.name for field in schema if field.name in shared and field.type in _TEXTS]
    parquet = ParquetFile(file, read_dictionary=texts, buffer_size=1 << 16, pre_buffer=False)
    # A wide table's rows are long, so fewer make a chunk.
    for batch in parquet.iter_batches(chunk_rows // (1 + len(schema) // 16) + 1):
        coded = (cells for cells in batch.columns if pa.types.is_dictionary(cells.type))
        sizes = (pc.sum(pc.binary_length(c.dictionary).take(c.indices), min_count=0) for c in coded)
        check_unpacked(sum(size.as_py() for size in sizes), file_size)
        yield batch.cast(schema)


def is_geoparquet(schema: pa.Schema) -> bool:
    """Whether a Parquet file of this schema has geometries."""
    return b"geo" in (schema.metadata or {})

"""One source's readings as they arrived, in a Parquet file for each hour."""

import io
import json
import logging
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from geocal.storage import (
    DAY_PATTERN,
    drop_days,
    not_fetched,
    read_record,
    sha256,
    unfetched,
    update_record,
    write_bytes,
)
from geocal.times import HOUR, STAMP_PATTERN, day_of, iso, latest_credible, stamp, within

log = logging.getLogger(__name__)

# Rows on their way into the archive carry these two columns, which together name their file.
KEY_COLUMNS = ["hour", "snapshot"]
FOOTER_KEY = b"geocal"
CHECKSUM_KEY = b"geocal_crc32"
# These are facts about a source, which its record keeps.
NOT_ARCHIVED = {"source", "feed", "id_is_name"}
YES_OR_NO = ("indoor", "hidden", "snapshot")
# Any other column holds numbers.
TYPES = {
    **dict.fromkeys(YES_OR_NO, "bool"),
    **dict.fromkeys(("time", "observed_at", "made_at", "hour"), "datetime64[us, UTC]"),
    **dict.fromkeys(("id", "flag", "name", "site_type", "sensor_type"), "str"),
}


class PartitionKey(NamedTuple):
    """Names a file: an hour's own readings, or the snapshot that can stand in for them."""

    hour: pd.Timestamp
    snapshot: bool = False


@dataclass(frozen=True)
class Partition:
    """One hour's rows, in memory or in a file whose footer holds the other attributes.

    Attributes
    ----------
    digest : str
        Changes with the rows, but not with their order.
    rows : int
    polled : bool
        Whether any come from a snapshot that was made within the hour.
    of_first_release : bool
        Whether version 0.1 wrote the file.
    """

    digest: str
    rows: int
    polled: bool
    content: pa.Table | Path = field(compare=False, repr=False)
    of_first_release: bool = field(default=False, compare=False)

    def read(self) -> pa.Table:
        if not isinstance(self.content, Path):
            return self.content
        with pq.ParquetFile(self.content) as file:
            return file.read(use_threads=False)

    def keyed(self, key: PartitionKey) -> pd.DataFrame:
        """The rows with their `KEY_COLUMNS`."""
        return self.read().to_pandas().assign(**key._asdict())


Manifest = Mapping[PartitionKey, Partition]


def typed(rows: pd.DataFrame) -> pd.DataFrame:
    """Rows in the archive's column order and types, whichever reader they came from."""
    rows = rows[sorted(set(rows) - NOT_ARCHIVED)]
    marks = {name: rows[name].isin([True]) for name in YES_OR_NO if name in rows}
    return rows.assign(**marks).astype({name: TYPES.get(name, float) for name in rows})


@dataclass(frozen=True)
class Archive:
    """The folder `root`: `source.json`, and `DAY/HOUR.parquet` or `DAY/HOUR_snapshot.parquet`.

    `durable` forces each file to the disk before it counts, for readings that exist nowhere else.
    A reader that does not hold the folder's lock is a `visitor`, and leaves damaged files in place.
    """

    root: Path
    durable: bool = False
    visitor: bool = False

    def record(self) -> dict[str, Any]:
        """What is known about the source itself."""
        return read_record(self.root / "source.json")

    def names(self) -> tuple[str, ...]:
        """Those that the source has had."""
        return self.root.name, *self.record().get("names", ())

    def update_record(self, **facts: Any) -> None:
        update_record(self.root / "source.json", **facts)

    def note(self, feeds: Iterable, credits: Iterable, newest: str, now: pd.Timestamp) -> None:
        """Record whose readings have arrived. Those of earlier runs stay, and so do their terms."""
        known = self.record()
        earlier = known.get("newest", "")
        self.update_record(
            feeds=sorted({*known.get("feeds", []), *feeds}),
            credits=sorted({*known.get("credits", []), *credits}),
            newest=max(newest, earlier) if earlier <= iso(latest_credible(now)) else newest,
        )

    def path(self, key: PartitionKey) -> Path:
        name = stamp(key.hour)
        return self.root / day_of(name) / f"{name}{'_snapshot' if key.snapshot else ''}.parquet"

    def manifest(self, start: pd.Timestamp | None, end: pd.Timestamp | None) -> Manifest:
        """The files of the hours from `start` up to `end`. No other file is opened."""
        self.check_fetched(start)
        first = f"{start:%F}" if start else ""
        days = (day for day in self.days() if day >= first and (not end or day <= f"{end:%F}"))
        keys = (key for day in days for key in self.keys_in(day) if within(key.hour, start, end))
        return {key: part for key in keys if (part := self.get(key))}

    def keys_in(self, day: str) -> list[PartitionKey]:
        paths = sorted(self.root.glob(f"{day}/{STAMP_PATTERN}*.parquet"))
        names = (path.stem.partition("_") for path in paths)
        return [PartitionKey(pd.Timestamp(hour), bool(kind)) for hour, _, kind in names]

    def days(self) -> list[str]:
        return sorted(path.name for path in self.root.glob(DAY_PATTERN))

    def check_fetched(self, start: pd.Timestamp | None) -> None:
        """Refuse work on the hours from `start`, or on all, if a restore left out some of them."""
        if any(start is None or f"{start:%F}" <= day for day in unfetched(self.root)):
            raise not_fetched(self.root)

    def last_rows(self) -> pd.DataFrame:
        """The rows of the newest hour, if there is one."""
        keys = [key for day in self.days()[-1:] for key in self.keys_in(day)]
        return self.rows(max(keys)) if keys else pd.DataFrame()

    def get(self, key: PartitionKey) -> Partition | None:
        """None if there is no sound file."""
        path = self.path(key)
        if not path.exists():
            return None
        try:
            footer, file = checked_parquet(path)
            unchecked = CHECKSUM_KEY not in file.metadata.metadata
            return Partition(**json.loads(footer), content=path, of_first_release=unchecked)
        except (ValueError, TypeError):
            if self.visitor:
                log.warning("The archive file %s is damaged, and is left out.", path)
                return None
            # Set aside, so that neither is it overwritten nor does it hold up the other hours.
            names = (path.with_suffix(f"{f'.{n}' if n else ''}.damaged") for n in count())
            kept = path.replace(next(name for name in names if not name.exists()))
            log.warning("An archive file is damaged and was set aside as %s.", kept)
            return None

    def rows(self, key: PartitionKey) -> pd.DataFrame:
        """A file's rows with their `KEY_COLUMNS`; none if there is no sound file."""
        found = self.get(key)
        return found.keyed(key) if found else pd.DataFrame()

    def write(self, partitions: Manifest) -> dict[PartitionKey, Partition]:
        """Store some partitions. Files that already match are left alone."""
        for key, new in partitions.items():
            if self.get(key) != new:
                footer = json.dumps({"digest": new.digest, "rows": new.rows, "polled": new.polled})
                write_bytes(self.path(key), _parquet_bytes(new.read(), footer), self.durable)
        return {key: replace(new, content=self.path(key)) for key, new in partitions.items()}

    def drop_before(self, time: pd.Timestamp, in_use: Iterable[PartitionKey] = ()) -> None:
        """Delete the days that ended by `time`, except those that are in use."""
        drop_days(self.root, f"{time:%F}", {f"{key.hour:%F}" for key in in_use})


def _parquet_bytes(table: pa.Table, footer: str) -> bytes:
    """A Parquet file whose footer holds `footer` and a checksum of the rows."""
    file = io.BytesIO()
    with pq.ParquetWriter(file, table.schema, write_statistics=False, compression="zstd") as writer:
        writer.write_table(table)
        checksum = _checksum(file.getvalue(), footer.encode(), table.schema, len(table))
        writer.add_key_value_metadata({FOOTER_KEY: footer, CHECKSUM_KEY: checksum})
    return file.getvalue()


def checked_parquet(path: Path) -> tuple[str, pq.ParquetFile]:
    """The `footer` of a file, and the file. Raises ValueError if any part of it is damaged."""
    content = path.read_bytes()
    try:
        file = pq.ParquetFile(pa.BufferReader(content))
        about = file.metadata
        footer = about.metadata[FOOTER_KEY]
        stated = about.metadata.get(CHECKSUM_KEY)
        rows = content[: len(content) - about.serialized_size - 8]
        if stated is None:
            file.read(use_threads=False).validate(full=True)
        elif stated != _checksum(rows, footer, file.schema_arrow, about.num_rows).encode():
            raise ValueError("the checksum differs")
    except (OSError, pa.ArrowException, KeyError, TypeError) as error:
        raise ValueError(error) from None
    return footer.decode(), file


def _checksum(rows: bytes, footer: bytes, schema: pa.Schema, count: int) -> str:
    return f"{zlib.crc32(footer + f'{schema.names}{count}'.encode(), zlib.crc32(rows)):08x}"


def partition(rows: pd.DataFrame) -> dict[PartitionKey, Partition]:
    """Rows that have their `KEY_COLUMNS`, split by them."""
    if rows.empty:
        return {}
    rows = typed(rows).sort_values(KEY_COLUMNS, kind="stable", ignore_index=True)
    content = rows.drop(columns=KEY_COLUMNS)
    table = pa.Table.from_pandas(content, preserve_index=False).replace_schema_metadata()
    hashes = pd.util.hash_pandas_object(content, index=False).to_numpy()
    polled = (rows.get("made_at", pd.NaT) < rows["hour"] + HOUR).to_numpy()
    partitions = {}
    for (hour, snapshot), own in rows.groupby(KEY_COLUMNS).indices.items():
        # A sum of the rows' hashes does not depend on their order.
        digest = sha256(f"{table.column_names} {len(own)} {hashes[own].sum()}")
        part = Partition(
            digest[:16], len(own), bool(polled[own].any()), table.slice(own[0], len(own))
        )
        partitions[PartitionKey(hour, bool(snapshot))] = part
    return partitions

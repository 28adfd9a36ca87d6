"""Rows that arrive in any order are given back by the hour, in bounded memory."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import feather

# More rows than this wait on the disk.
ROWS_IN_MEMORY = 300_000


class HourSorter:
    """An external sort by the column `hour`. Each hour's rows keep the order of their arrival."""

    def __init__(self) -> None:
        self.counts: Counter[pd.Timestamp] = Counter()
        self._held: list[pd.DataFrame] = []
        self._files: list[Path] = []

    def add(self, rows: pd.DataFrame, scratch: Path | None) -> None:
        """With no `scratch` folder, all stays in memory."""
        self.counts.update(rows["hour"].value_counts().to_dict())
        self._held.append(rows)
        if scratch and sum(map(len, self._held)) > ROWS_IN_MEMORY:
            self._spill(scratch)

    def whole_hours(self) -> Iterator[pd.DataFrame]:
        """All the rows, in groups that never split an hour."""
        if not self._files:
            yield self._drained()
            return
        if self._held:
            self._spill(self._files[0].parent)
        counts = pd.Series(self.counts).sort_index()
        for _, hours in counts.groupby(counts.cumsum() // ROWS_IN_MEMORY):
            parts = [_between(path, hours.index[0], hours.index[-1]) for path in self._files]
            yield pa.concat_tables(parts, promote_options="default").to_pandas()
        for path in self._files:
            path.unlink()

    def _drained(self) -> pd.DataFrame:
        rows = pd.concat(self._held, ignore_index=True)
        self._held = []
        return rows

    def _spill(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        self._files.append(folder / f"{len(self._files)}.arrow")
        rows = self._drained().sort_values("hour", kind="stable", ignore_index=True)
        rows.to_feather(self._files[-1], compression="uncompressed", chunksize=len(rows) + 1)


def _between(path: Path, first: pd.Timestamp, last: pd.Timestamp) -> pa.Table:
    """A copy of a sorted file's rows of some hours. The file is mapped, so no others are read."""
    table = feather.read_table(path, memory_map=True)
    hours = table["hour"].to_numpy()
    rows = np.arange(hours.searchsorted(first.asm8), hours.searchsorted(last.asm8, "right"))
    return table.take(rows)

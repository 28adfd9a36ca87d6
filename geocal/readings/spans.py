"""The span of time that a file covers."""

from collections.abc import Iterable, Iterator
from typing import TypeAlias

import numpy as np
import pandas as pd

from geocal.readings.limits import CHUNK_ROWS
from geocal.times import HOUR

Span: TypeAlias = tuple[pd.Timestamp, pd.Timestamp]


def record_span(pieces: Iterable[pd.DataFrame], spans: list[Span] | None) -> Iterator[pd.DataFrame]:
    """Pass on one file's readings, then add their span, if there are any, to `spans`.

    It ends one step after the last time. The step is the smallest gap between times, at most an
    hour. A single time covers a microsecond.
    """
    times, step = np.array([], dtype="M8[us]"), HOUR.to_timedelta64()
    for piece in pieces:
        if spans is not None and "lends" not in piece:
            times = np.union1d(times, piece["time"].dt.tz_convert(None).unique())
            step = np.diff(times).min(initial=step)
            # The first and the latest are enough, however long the file.
            times = np.delete(times, slice(1, -CHUNK_ROWS))
        yield piece
    if spans is not None and len(times):
        end = times[-1] + (step if len(times) > 1 else np.timedelta64(1, "us"))
        spans.append((pd.Timestamp(times[0], tz="UTC"), pd.Timestamp(end, tz="UTC")))

"""Which hour a reading belongs to.

Stations give the mean of an hour that is over; many sensor feeds give a snapshot of now. A
snapshot is therefore filed twice: its readings under the hours in which they were made, and the
whole reply under the last hour that had ended, to stand in if that hour was never polled.
"""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from geocal.flags import Flag
from geocal.sources.archive import KEY_COLUMNS, Manifest, PartitionKey, typed
from geocal.times import HOUR, hour_starts

# An hour's polls give way to a snapshot that has more than this many times their devices.
THIN_POLL_RATIO = 2


def hour_of(time: pd.Timestamp, timezone: str | None) -> pd.Timestamp:
    """The start of the hour that a moment falls in."""
    return hour_starts(pd.Series([time]), timezone).iloc[0]


def add_keys(
    readings: pd.DataFrame, timezone: str | None, made_at: pd.Timestamp | None = None
) -> pd.DataFrame:
    """Tidy readings with their `KEY_COLUMNS` columns. `made_at` is given for a snapshot."""
    rows = readings.assign(hour=hour_starts(readings["time"], timezone), snapshot=False)
    if made_at is None:
        return typed(rows)
    current = hour_of(made_at, timezone)
    ended = hour_of(current - HOUR, timezone)
    rows = rows.assign(made_at=made_at, observed_at=rows.get("observed_at", rows["time"]))
    # A device that fell silent long ago must not reopen the hour of its last reading.
    recent = rows[rows["hour"].between(ended, current)]
    return typed(pd.concat([recent, rows.assign(hour=ended, snapshot=True)], ignore_index=True))


def deduplicate(rows: pd.DataFrame) -> pd.DataFrame:
    """Drop what replies repeat or revise. `rows` are in the order in which they arrived.

    A revised mean replaces the earlier one. A polled reading stays as it was first seen, and an
    hour keeps the snapshot that was made soonest after it. A blank replaces nothing.
    """
    made_at = rows.get("made_at", pd.Series(pd.NaT, rows.index))
    soonest = made_at == made_at.groupby([rows[name] for name in KEY_COLUMNS]).transform("min")
    polled = made_at[soonest | ~rows["snapshot"]].dropna().sort_values(kind="stable")
    preferred = rows.loc[polled.index.append(rows.index[made_at.isna()][::-1])]
    blanks_last = preferred.sort_values("flag", key=lambda f: f == Flag.MISSING, kind="stable")
    return blanks_last.drop_duplicates([*KEY_COLUMNS, "id", "time"]).sort_index()


def hour_rows(
    hour: pd.Timestamp, partitions: Manifest
) -> tuple[pa.Table | None, pd.Timestamp | None]:
    """The rows that speak for an hour and, if they are a snapshot, when it was made."""
    own = partitions.get(PartitionKey(hour))
    standby = partitions.get(PartitionKey(hour, snapshot=True))
    if standby is None:
        return own and own.read(), None
    snapshot = standby.read().to_pandas()
    inside = own.read().to_pandas() if own else snapshot[:0]
    # The snapshot's own stragglers from before the hour's end do not make it a polled hour.
    watched = own and (own.polled or "made_at" not in inside or inside["made_at"].hasnans)
    reporting = snapshot.loc[snapshot["time"] >= hour, "id"]
    if watched and inside["id"].nunique() * THIN_POLL_RATIO >= reporting.nunique():
        heard = pc.is_in(pa.array(snapshot["id"]), pa.array(inside["id"]))
        silent = snapshot[(snapshot["time"] < hour) & ~np.asarray(heard)]
        stale = silent.assign(time=hour, flag=Flag.STALE.value)
        rows = pd.concat([inside, stale], ignore_index=True)
        made_at = None
    else:
        # Placed inside the hour: on its start, a lone reading would pass for a full hourly mean.
        rows = snapshot.assign(time=hour + HOUR / 2)
        made_at = snapshot["made_at"].iloc[0]
    return pa.Table.from_pandas(typed(rows), preserve_index=False), made_at

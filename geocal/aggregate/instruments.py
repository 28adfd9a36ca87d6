"""Each instrument over many hours: its series, and how well it has worked.

What may be published is read from the public tables alone, so it can show no more than they do.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pyarrow as pa

from geocal.aggregate.maps import HourlyMaps
from geocal.aggregate.stored_tables import IDENTITY, TEXT, as_frame, read_columns
from geocal.errors import InputError
from geocal.flags import Flag
from geocal.provenance import ROLES, Provenance, Role
from geocal.publish import OutputFolder
from geocal.publish.policy import Policy
from geocal.publish.stored import newest_summary
from geocal.times import HOUR

# With these flags, no reading of the hour arrived.
UNHEARD = [Flag.MISSING, Flag.STALE]
SILENT_AFTER = 24 * HOUR
# A reason for leaving readings out is a problem once it holds in this share of those that came.
PROBLEM_SHARE = 0.1
HOURS_AT_ONCE = 48
MARKS = {"hidden": pa.bool_(), "indoor": pa.bool_()}


def sensor_series(maps: HourlyMaps, private: bool = False) -> Iterator[pd.DataFrame]:
    """Each sensor's hourly reading, raw and calibrated, a day at a time. [µg/m³]

    With `private`, sensors that may not be published are included, with exact positions and the
    `name` behind each pseudonym. Hidden and indoor devices never are.
    """
    name = maps.pollutant.name
    numbers = dict.fromkeys(["lon", "lat", f"{name}_raw", name], pa.float64())
    types = TEXT | numbers | MARKS | ({"name": pa.string()} if private else {})
    concealed = _Concealed(maps.folder)
    for day in maps.track(list(maps.days()), "Reading sensors"):
        files = _files(maps.folder, day.hours, "sensors", private)
        rows = concealed.removed_from(as_frame(read_columns(files, types)))
        starts = pd.DatetimeIndex(day.hours)[rows.pop("file")]
        rows = rows.assign(start=starts, end=starts + HOUR)
        order = [*IDENTITY, "name", "lon", "lat", "start", "end", f"{name}_raw", name, "flag"]
        yield rows.filter(order).reset_index(drop=True)


def instrument_table(maps: HourlyMaps, private: bool = False) -> pd.DataFrame:
    """A row for each station and sensor: `uptime`, `used`, `problem` and `last_heard`.

    `uptime` and `used` are the shares of the mapped hours in which it sent a reading, and in which
    that passed screening. `private` is as in `sensor_series`.
    """
    return instruments_in(maps.folder, maps.period.hours, private)


def instruments_in(
    folder: OutputFolder, hours: Sequence[pd.Timestamp], private: bool = False
) -> pd.DataFrame:
    """`instrument_table`, for hours that need have no rasters."""
    # Hours that were written without their tables say nothing of who was heard.
    hours = [hour for hour in hours if (folder.hour(hour) / "sensors.csv").exists()]
    tables = []
    for role in reversed(ROLES):
        counts = _flag_counts(folder, hours, role, private)
        if role == "sensors":
            counts = _Concealed(folder).removed_from(counts)
        tables.append(_lines(counts, hours).assign(role=role))
    order = ["role", *IDENTITY, "name", "uptime", "used", "problem", "last_heard"]
    return pd.concat(tables, ignore_index=True)[order]


@contextmanager
def naming_sensors(folder: OutputFolder) -> Iterator[None]:
    """Guard work that copies sensors from the public tables, lest a run be withdrawing them."""
    before = Policy.of(folder)

    def check() -> None:
        if folder.recall().get("withdrawing") or Policy.of(folder).is_stricter_than(before):
            raise InputError(
                f"A run has been withdrawing sensors from {folder.public}. Let it finish, or start "
                "it again if it was stopped, and then repeat this."
            )

    check()
    yield
    check()


class _Concealed:
    """Hidden and indoor devices, which private tables and those of the first release list."""

    def __init__(self, folder: OutputFolder) -> None:
        newest = newest_summary(folder)
        self._sources = [*map(Provenance.from_entry, newest.get("sources", []) if newest else [])]
        self._policy = Policy.of(folder)

    def removed_from(self, rows: pd.DataFrame) -> pd.DataFrame:
        gone = rows["flag"].isin([Flag.HIDDEN, Flag.INDOOR]) | rows[[*MARKS]].eq(True).any(axis=1)
        for source in rows["source"].unique():
            hidden = self._policy.hidden_in(source, self._sources)
            gone |= (rows["source"] == source) & rows["id"].isin(hidden)
        return rows[~gone].drop(columns=[*MARKS])


def _files(
    folder: OutputFolder, hours: Sequence[pd.Timestamp], role: Role, private: bool
) -> Iterator[Path]:
    for hour in hours:
        full = folder.private_hour(hour) / f"{role}.csv"
        yield full if private and full.exists() else folder.hour(hour) / full.name


def _flag_counts(
    folder: OutputFolder, hours: Sequence[pd.Timestamp], role: Role, private: bool
) -> pd.DataFrame:
    """For each instrument and flag: its `hours`, and the place of the `last` among all."""
    types = TEXT | MARKS | {"name": pa.string()}
    pieces: list[pa.Table] = []
    for first in range(0, max(len(hours), 1), HOURS_AT_ONCE):
        files = _files(folder, hours[first : first + HOURS_AT_ONCE], role, private)
        rows = read_columns(files, types)
        places = pa.array(rows["file"].to_numpy() + first)
        ones = pa.repeat(1, len(rows))
        rows = rows.drop_columns("file").append_column("hours", ones).append_column("last", places)
        groups = pa.concat_tables([*pieces, rows]).group_by([*types], use_threads=False)
        counts = groups.aggregate([("hours", "sum"), ("last", "max")])
        counts = counts.rename_columns({"hours_sum": "hours", "last_max": "last"})
        pieces = [counts.select(rows.column_names)]
    found = as_frame(pieces[0])
    return found if private or role == "stations" else found.assign(name="")


def _lines(counts: pd.DataFrame, hours: Sequence[pd.Timestamp]) -> pd.DataFrame:
    lines = counts.groupby(IDENTITY)[["name"]].last()
    heard = counts[~counts["flag"].isin(UNHEARD)]
    usable = heard["flag"] == Flag.OK
    sent, used = (
        rows.groupby(IDENTITY)["hours"].sum().reindex(lines.index, fill_value=0)
        for rows in (heard, heard[usable])
    )
    faults = heard[~usable].groupby([*IDENTITY, "flag"])["hours"].sum().sort_values()
    commonest = faults.reset_index("flag").groupby(IDENTITY).last().reindex(lines.index)
    problem = commonest["flag"].where(commonest["hours"] >= PROBLEM_SHARE * sent)
    starts = pd.to_datetime(list(hours), utc=True)
    places = heard.groupby(IDENTITY)["last"].max()
    last = pd.Series(starts[places], places.index).reindex(lines.index)
    silent = ~(last > starts.max() - SILENT_AFTER)
    return lines.assign(
        uptime=(sent / len(hours)).round(4),
        used=(used / len(hours)).round(4),
        problem=problem.astype("str").mask(silent, "silent"),
        last_heard=last,
    ).reset_index()

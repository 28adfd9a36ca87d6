"""Each instrument over many hours: its series, and how well it has worked.

What may be published is read from the public tables alone, so it can show no more than they do.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from geocal.area import is_placed, on_globe
from geocal.errors import InputError
from geocal.flags import Flag
from geocal.mapping.qc.health import (
    CODES,
    COMPARED,
    WEEK,
    among,
    diagnose,
    flag_codes,
    is_heard,
    suggested,
)
from geocal.period.maps import HourlyMaps
from geocal.pollutants import POLLUTANTS
from geocal.provenance import ROLES, Role
from geocal.publish import OutputFolder
from geocal.publish.names import column_names
from geocal.publish.policy import Policy, newest_sources
from geocal.publish.stored import read_summary
from geocal.spreadsheet import unescaped
from geocal.times import HOUR

# An instrument's health is judged on this many weeks, up to the end of a period.
RECORD_WEEKS = 8
WEEKLY_GAINS = [f"gain_week_{week + 1}" for week in range(RECORD_WEEKS)]
ADVICE = {
    "silent": "Check its power and its network connection. If it has been retired, exclude it.",
    "drift": "Clean the inlet and check the fan. If it was not moved, and nothing near it has "
    "changed, compare it with another sensor or replace it.",
    "biased": "Check that it is outdoors, in free air, away from flues and vents, and at its "
    "stated position. If so, run it beside another sensor for a week.",
    "noisy": "Check for insects, damp and loose wiring, and for a source of smoke close by.",
    Flag.OUTLIER: "Look for a source of smoke close by, and check its stated position.",
    Flag.DUPLICATE: "It repeats another id's readings. Keep one of the two.",
    Flag.CHANNELS_DISAGREE: "Clean both of its counters, and replace the one that stays off.",
    Flag.NO_POSITION: "Give it a position.",
    Flag.BAD_POSITION: "Correct its position.",
}
OTHER_ADVICE = "Restart it, and check its fan and cable. If that does not help, replace it."
COLUMNS = [
    *("role", "source", "id", "name", "uptime", "used", "problem", "last_heard"),
    *("since", "gain", "advice", *WEEKLY_GAINS),
]
HOURS_AT_ONCE = 48
IDENTITY = ["source", "id"]
TEXT = dict.fromkeys([*IDENTITY, "flag", "name"], pa.string())
MARKS = {"hidden": pa.bool_(), "indoor": pa.bool_()}
# Threads cost more than they save on files of this size.
READING = csv.ReadOptions(use_threads=False)
PARSING = csv.ParseOptions(newlines_in_values=True)


class InstrumentRows:
    """Reads a few columns of many hours' sensors.csv or stations.csv.

    With `private`, the full tables are read where there are any. Hidden and indoor devices, which
    those and the first release's tables list, are always left out.
    """

    def __init__(self, folder: OutputFolder, private: bool = False) -> None:
        self._folder = folder
        self._private = private
        self._policy = Policy.of(folder)
        self._sources = newest_sources(folder)

    def read(
        self,
        roles: Sequence[Role],
        hours: Sequence[pd.Timestamp],
        columns: Mapping[str, pa.DataType],
    ) -> pd.DataFrame:
        """`role`, `start`, `source`, `id`, `flag`, `name` and the `columns`, empty if absent."""
        types = {**TEXT, **MARKS, **columns}
        files = pd.MultiIndex.from_product([roles, pd.to_datetime(hours, utc=True)])
        tables = [self._table(role, hour, types) for role, hour in files]
        rows = pa.concat_tables([pa.schema(types).empty_table(), *tables]).to_pandas()
        files = files.repeat([*map(len, tables)])
        rows["role"] = files.get_level_values(0)
        rows["start"] = files.get_level_values(1)
        for name in TEXT:
            rows[name] = unescaped(rows[name].fillna(""))
        is_sensor = rows["role"] == "sensors"
        if not self._private:
            rows["name"] = rows["name"].mask(is_sensor, "")
        gone = rows["flag"].isin([Flag.HIDDEN, Flag.INDOOR]) | rows[[*MARKS]].any(axis=1)
        for source in rows["source"].unique():
            hidden = self._policy.hidden_in(source, self._sources)
            gone |= (rows["source"] == source) & rows["id"].isin(hidden)
        return rows[~(gone & is_sensor)]

    def _table(self, role: Role, hour: pd.Timestamp, types: dict[str, pa.DataType]) -> pa.Table:
        path = self._folder.private_hour(hour) / f"{role}.csv"
        if not (self._private and path.exists()):
            path = self._folder.hour(hour) / path.name
        chosen = csv.ConvertOptions(
            column_types=types, include_columns=[*types], include_missing_columns=True
        )
        try:
            return csv.read_csv(path, READING, PARSING, chosen)
        except FileNotFoundError:
            return pa.schema(types).empty_table()
        except pa.ArrowInvalid:
            raise InputError(
                f"{path} is damaged. Delete its folder and map the hour again."
            ) from None


def sensor_series(maps: HourlyMaps, private: bool = False) -> Iterator[pd.DataFrame]:
    """Each sensor's hourly readings, raw and calibrated.

    Parameters
    ----------
    maps : HourlyMaps
        Hours that were mapped with `points` among their products.
    private : bool
        Include the sensors that may not be published, exact positions and the `name` behind each
        pseudonym. Hidden and indoor devices are never included.

    Yields
    ------
    pandas.DataFrame
        One local day's rows of `sensors_hourly.csv`: `source`, `id`, `lon`, `lat`, `start`, `end`,
        `pm25_raw`, the calibrated `pm25` and `flag`. [µg/m³]

    Examples
    --------
    >>> from geocal import aggregate
    >>> readings = pd.concat(aggregate.sensor_series(aggregate.HourlyMaps("maps")))
    """
    name = maps.pollutant.name
    numbers = dict.fromkeys(["lon", "lat", f"{name}_raw", name], pa.float64())
    names = ["name"] if private else []
    order = [*IDENTITY, *names, "lon", "lat", "start", "end", f"{name}_raw", name, "flag"]
    stored = InstrumentRows(maps.folder, private)
    for day in maps.track(list(maps.days()), "Reading sensors"):
        rows = stored.read(["sensors"], day.hours, numbers)
        yield rows.assign(end=rows["start"] + HOUR)[order].reset_index(drop=True)


def instrument_table(maps: HourlyMaps, private: bool = False) -> pd.DataFrame:
    """How well each station and sensor has worked, and which need a visit.

    Parameters
    ----------
    maps, private
        As in `sensor_series`.

    Returns
    -------
    pandas.DataFrame
        The rows of `instruments.csv`, including instruments of the eight weeks before the end.

    Columns
    -------
    role, source, id, name
        The instrument.
    uptime, used
        The shares of the mapped hours with a reading, and with a usable one.
    problem, advice
        Its state at the end of the period, and what to do.
    since, last_heard
        When the problem began, and its last hour. `since` is to the week for bias, to three days
        for noise, and an estimate for drift.
    gain, gain_week_1
        Its gain, and the same for each of eight weeks, counting back from the end.

    Notes
    -----
    docs/how-to/sensors.md#problems lists the problems. The gain is the median ratio of a sensor's
    reading, after its first step, to the median of its eight nearest sensors of that type. A median
    ignores a stove that is lit each evening. Hours in which the neighbours read under 5 µg/m³ of
    PM2.5 do not count, nor for drift those under 10. Stations are not compared with neighbours.

    - A flag needs at least three flagged readings, but `stuck` counts at once.
    - Drift is the best ramp or step through the daily gains, and must be 2.5 times their scatter.
      In a record of under a week, it needs a factor of 1.5 for nine hours. A biased sensor that
      comes nearer to its neighbours is not drifting.
    - Noise is judged over three days. Bias and noise must also be three times the network's median,
      as logarithms.

    The rules look back eight weeks, even before `start`, so a slower drift shows only as a bias.
    `attention` in `summary.json` applies the same rules to the hour's window, against the model's
    estimate; under `paper` it lists only flags. Whatever the last hour lists there is added here.

    Examples
    --------
    >>> from geocal import aggregate
    >>> table = aggregate.instrument_table(aggregate.HourlyMaps("maps"))
    >>> to_visit = table.dropna(subset="problem")
    """
    return instruments_in(maps.folder, maps.period.hours, private)


def instruments_in(
    folder: OutputFolder, hours: Sequence[pd.Timestamp], private: bool = False
) -> pd.DataFrame:
    """`instrument_table`, for hours that need have no rasters."""
    records = (health_record(folder, role, hours, private) for role in reversed(ROLES))
    return pd.concat([record.lines for record in records], ignore_index=True)


class HealthRecord(NamedTuple):
    """One role's instruments over a period.

    Attributes
    ----------
    lines : pandas.DataFrame
        As `instrument_table` gives them.
    series : dict
        For `flag` (as `flag_codes`), `neighbours` and each number that was read: a table of the
        last `RECORD_WEEKS`, with the newest hour first and a column for each line.
    """

    lines: pd.DataFrame
    series: dict[str, pd.DataFrame]


def health_record(
    folder: OutputFolder,
    role: Role,
    hours: Sequence[pd.Timestamp],
    private: bool = False,
    also: Sequence[str] = (),
) -> HealthRecord:
    """The record at the last of some hours. `also` names further columns of an `HourResult`."""
    summary = read_summary(folder, hours[-1], private=private)
    # Hours that were written without their tables say nothing of who was heard.
    tabled = [hour for hour in folder.hours() if (folder.hour(hour) / "sensors.csv").exists()]
    period = sorted(set(tabled) & set(hours))
    newest = max(period, default=hours[-1])
    recent = [hour for hour in tabled if newest - RECORD_WEEKS * WEEK * HOUR < hour <= newest]
    clock = pd.date_range(min(recent, default=newest), newest, freq="h")[::-1]
    names = column_names(summary["pollutant"])
    numbers = {names[name]: name for name in ("raw", "corrected", *also)}
    lines, series = _gather(InstrumentRows(folder, private), role, period, clock, recent, numbers)

    # The hour's own list has the sensors that fell silent before these weeks.
    listed = pd.DataFrame(summary["attention"] if role == "sensors" else [], columns=COLUMNS)
    listed[IDENTITY] = listed[IDENTITY].astype("str").fillna("")
    listed = listed.drop_duplicates(IDENTITY).set_index(IDENTITY)
    # A private list may name a hidden device for anything but silence.
    if private:
        listed = listed[listed.index.isin(lines.index) | (listed["problem"] == "silent")]
    lines = lines.reindex(lines.index.union(listed.index))
    series = {name: table.reindex(columns=lines.index) for name, table in series.items()}

    flags = series["flag"].to_numpy()
    readings = series["corrected"].fillna(series["raw"]).to_numpy()
    expected = _neighbours(np.where(among(flags, COMPARED), readings, np.nan), lines)
    series["neighbours"] = pd.DataFrame(expected, clock, lines.index)
    found = diagnose(readings, expected, flags, POLLUTANTS[summary["pollutant"]].scale)
    own = pd.DataFrame({"problem": found.problem, "since": found.first_hours(newest)}, lines.index)
    own = own[(own["problem"] != "") & np.isfinite(flags).any(axis=0)]
    listed["since"] = pd.to_datetime(listed["since"], utc=True)
    gone = pd.DataFrame({"problem": "silent", "since": lines["last_heard"] + HOUR})
    problems = pd.concat([own, listed[[*own]], gone[gone["since"] <= clock[-1]]])
    excluded = [*map(tuple, folder.recall().get("excluded", []))]
    problems = problems[~(problems.index.duplicated() | problems.index.isin(excluded))]

    gains = pd.DataFrame(dict(zip(WEEKLY_GAINS, found.gains.round(2), strict=False)), lines.index)
    lines = pd.concat([lines, problems.reindex(lines.index), gains], axis=1)
    lines = lines.assign(
        role=role,
        name=lines["name"].fillna(""),
        uptime=(lines["sent"].fillna(0) / len(period)).round(4),
        used=(lines["used"].fillna(0) / len(period)).round(4),
        problem=lines["problem"].astype("str"),
        gain=gains[WEEKLY_GAINS[0]],
        advice=lines["problem"].map(lambda each: ADVICE.get(each, OTHER_ADVICE), "ignore"),
    )
    return HealthRecord(lines.reset_index().reindex(columns=COLUMNS), series)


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


def _gather(
    stored: InstrumentRows,
    role: Role,
    period: list[pd.Timestamp],
    clock: pd.DatetimeIndex,
    recent: list[pd.Timestamp],
    numbers: Mapping[str, str],
) -> tuple[pd.DataFrame, dict[str, pd.DataFrame]]:
    """In one pass: each instrument's counts over the period, and tables of the recent hours."""
    types = dict.fromkeys([*numbers, "lon", "lat"], pa.float32()) | {"sensor_type": pa.string()}
    latest = dict.fromkeys(["name", "lon", "lat", "sensor_type"], "last")
    totals = latest | {"sent": "sum", "used": "sum", "last_heard": "max"}
    hours = sorted({*period, *recent})
    lines = pd.DataFrame()
    parts: dict[str, list[pd.DataFrame]] = {name: [] for name in ("flag", *numbers.values())}
    for first in range(0, len(hours) or 1, HOURS_AT_ONCE):
        rows = stored.read([role], hours[first : first + HOURS_AT_ONCE], types)
        rows = rows.rename(columns=numbers).drop_duplicates([*IDENTITY, "start"])
        each, words = rows["flag"].factorize()
        rows["flag"] = flag_codes(words.to_numpy())[each].astype(np.float32)
        heard = is_heard(rows["flag"].to_numpy())
        counted = rows["start"].isin(period)
        rows["sent"] = counted & heard
        rows["used"] = counted & (rows["flag"] == CODES[Flag.OK])
        rows["last_heard"] = rows["start"].where(heard)
        lines = pd.concat([lines, rows.groupby(IDENTITY).agg(totals)]).groupby(IDENTITY).agg(totals)
        rows = rows[rows["start"] >= clock[-1]]
        for name, tables in parts.items():
            tables.append(rows.pivot(index="start", columns=IDENTITY, values=name))
    return lines, {name: pd.concat(tables).reindex(clock) for name, tables in parts.items()}


def _neighbours(readings: np.ndarray, lines: pd.DataFrame) -> np.ndarray:
    """What the nearest sensors of its own type suggest for each."""
    degrees = lines[["lon", "lat"]].to_numpy(float)
    xy = np.where(is_placed(*degrees.T)[:, None], on_globe(degrees), np.nan)
    expected = np.full_like(readings, np.nan)
    for columns in lines.groupby("sensor_type", dropna=False).indices.values():
        expected[:, columns] = suggested(readings[:, columns], xy[columns])
    return expected

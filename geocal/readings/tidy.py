"""A table with a row per reading gets geocal's columns."""

import pandas as pd

from geocal.pollutants import Pollutant
from geocal.readings.cells import numbers
from geocal.readings.descriptions import descriptions, ids_of
from geocal.readings.headers import recognise
from geocal.readings.hourly import PLAUSIBLE
from geocal.readings.positions import own_positions
from geocal.readings.quantities import measurements, weather
from geocal.readings.shapes import Rows
from geocal.readings.timestamps import clock_times
from geocal.settings import FileOptions


def tidy_rows(
    rows: Rows, headers: dict[str, str] | None, pollutant: Pollutant, role: str | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Tidy readings, and the rows of the table that they come from.

    They have `clock_times` for `time`, and positions only if the table has any. `headers` are the
    `measured_columns`. Without them only the weather is read, and marked for `with_lent_weather`.
    """
    table, times, options = rows
    ids = ids_of(table, options)
    assert ids is not None
    if headers is None:
        measured = weather(table, options).assign(lends=True)
    else:
        measured, chosen = measurements(rows, ids, headers, pollutant)
        if not chosen.all():
            table, times, ids = table[chosen], times[chosen], ids[chosen]
    parts = times, measured, descriptions(table, options, role), own_positions(table, options)
    return pd.concat(parts, axis="columns").assign(id=ids, **_timing(table, options)), table


def with_lent_weather(readings: pd.DataFrame) -> pd.DataFrame:
    """Give readings the weather that was measured at their position, in their hour."""
    if "lends" not in readings:
        return readings
    lends = readings["lends"].notna().to_numpy()
    hours = readings.assign(time=readings["time"].dt.floor("h"))
    kit = hours.groupby(["lon", "lat", "time"]).ngroup().to_numpy()
    borrowers = readings[~lends].drop(columns="lends")
    for name in readings.columns.intersection(list(PLAUSIBLE)):
        sound = readings[name].where(readings[name].between(*PLAUSIBLE[name]))
        lent = sound[lends].groupby(kit[lends]).mean().reindex(kit[~lends]).to_numpy()
        borrowers[name] = borrowers[name].where(borrowers[name].notna(), lent)
    return borrowers


def _timing(table: pd.DataFrame, options: FileOptions) -> dict[str, pd.Series]:
    """When a snapshot's readings were made, and how much of its hour a row covers."""
    stated = {}
    if header := recognise(table.columns, "observed_at", options):
        times = clock_times(table, [header], options.date_order)
        if times["offset"].notna().any():
            stated["observed_at"] = (times["clock"] - times["offset"]).dt.tz_localize("UTC")
    # Unasked, a column of this name could as well be about clouds.
    if "coverage" in options.columns and (header := recognise(table, "coverage", options)):
        stated["coverage"] = numbers(table[header], options)
    return stated

"""Reading the measurements that a layout names, in geocal's units."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from geocal.errors import InputError, PollutantAbsent
from geocal.flags import Flag
from geocal.pollutants import POLLUTANTS
from geocal.readings.cells import as_text, by_distinct, is_missing, numbers
from geocal.readings.headers import listed, spelled
from geocal.readings.hourly import SENTINELS
from geocal.readings.layout import Layout
from geocal.readings.lexicon import WEATHER
from geocal.readings.units import hourly_concentrations, stated_unit, to_celsius, to_micrograms
from geocal.readings.vocabulary import INPUT_PREFIX

NO_UNIT = "nothing plainly states the unit of its values. Give `unit`: ug/m3, ppb or ppm."
CHANNELS = ["value_a", "value_b"]


def rows_of(table: pd.DataFrame, layout: Layout, name: str, asked: str | None = None) -> pd.Series:
    """Which rows hold the quantity `name`, or the parameter that the user `asked` for instead."""

    def is_own(labels: pd.Series) -> pd.Series:
        if asked:
            return labels.isin(spelled(labels, asked))
        return labels.isin(hourly_concentrations([e for e in labels if name in layout.ranks(e)]))

    return by_distinct(table[layout.columns["parameter"]], is_own)


def other_pollutants(names: Iterable[str], layout: Layout) -> str:
    """Advice, if some headers or labels name a pollutant other than the one to be read."""
    for name in POLLUTANTS:
        if name != layout.pollutant.name and layout.best(names, name):
            return f' To map its {name}, give `pollutant="{name}"`.'
    return ""


def absence(table: pd.DataFrame, layout: Layout) -> PollutantAbsent:
    """The error for a table with a parameter column and no row of the pollutant."""
    header = layout.columns["parameter"]
    labels = as_text(table[header]).unique()
    return PollutantAbsent(
        f"the column {header!r} holds {listed(labels)}, but not "
        f"{layout.options.parameter or layout.pollutant.label}. Name the right one with "
        f"`parameter`.{other_pollutants(labels, layout)}"
        + (' To ignore it, give `columns={"parameter": ""}`.' if len(labels) == 1 else "")
    )


def row_units(rows: pd.DataFrame, header: str, layout: Layout) -> pd.Categorical:
    """The unit that the table states for each cell of the column `header`, or a blank."""
    unit, columns = stated_unit(header), layout.columns
    if not unit and "parameter" in columns:
        # A label such as NO2 (ppb) states the unit of its rows.
        units = by_distinct(rows[columns["parameter"]], lambda labels: labels.map(stated_unit))
        if units.any():
            return pd.Categorical(units)
    if not unit and "unit" in columns:
        cells = as_text(rows[columns["unit"]])
        return pd.Categorical(cells.mask(is_missing(cells, layout.options), ""))
    return pd.Categorical([unit]).repeat(len(rows))


def read_values(rows: pd.DataFrame, readings: pd.DataFrame, layout: Layout) -> None:
    """Add `value` and its channels in µg/m³, and flag the cells that hold no number."""
    options, columns = layout.options, layout.columns
    # Even while the values cannot be found, it is plain that their unit will be needed.
    is_unstated = not (options.unit or options.inputs or "unit" in columns)
    if layout.needs_unit and is_unstated and not (layout.value and len(rows)):
        raise InputError(NO_UNIT)
    for name in "value", *CHANNELS:
        if name in columns:
            readings[name] = _in_micrograms(rows, columns[name], layout)
    if "value" in columns:
        blank = readings["value"].isna() & (readings["flag"] == Flag.OK)
        is_empty = is_missing(rows[columns["value"]][blank], options)
        readings.loc[blank, "flag"] = np.where(is_empty, Flag.MISSING, Flag.INVALID)
    elif columns.keys() >= set(CHANNELS):
        twins = readings[CHANNELS]
        sound = twins.mask(twins.isin(SENTINELS)).mean(axis="columns")
        readings["value"] = sound.where(sound.notna(), twins.max(axis="columns"))


def read_further(rows: pd.DataFrame, readings: pd.DataFrame, layout: Layout) -> None:
    """Add the weather and the further inputs that have columns of their own."""
    for name, header in layout.columns.items():
        if name in WEATHER or name.startswith(INPUT_PREFIX):
            readings[name] = _measured(rows[header], name, layout)


def read_parameters(rows: pd.DataFrame, readings: pd.DataFrame, layout: Layout) -> None:
    """Add the weather and the further inputs that other good rows give for an id and a time."""
    group = readings.groupby(["id", "clock", "offset"], dropna=False).ngroup().to_numpy()
    wanted = dict.fromkeys(WEATHER) | {INPUT_PREFIX + each: each for each in layout.options.inputs}
    for name, asked in wanted.items():
        own = rows_of(rows, layout, name, asked) & (readings["flag"] == Flag.OK)
        if own.any():
            measured = _measured(rows[layout.value].where(own), name, layout)
            readings[name] = measured.groupby(group).transform("mean")


def _measured(cells: pd.Series, name: str, layout: Layout) -> pd.Series:
    found = numbers(cells, layout.options)
    return to_celsius(found, f"({layout.temperature_unit})") if name == "temperature" else found


def _in_micrograms(rows: pd.DataFrame, header: str, layout: Layout) -> pd.Series:
    """Rows with no unit are in the user's, or else in the one that the other rows share."""
    pollutant, default = layout.pollutant, layout.options.unit
    value = numbers(rows[header], layout.options)
    units = row_units(rows, header, layout)
    present = units[value.notna()].unique()
    factors = {unit: to_micrograms(unit, pollutant) for unit in present if unit}
    if "" in present:
        shared = {to_micrograms(default, pollutant)} if default else set(factors.values())
        if len(shared) > 1 or (layout.needs_unit and not shared):
            raise InputError(NO_UNIT)
        factors[""] = max(shared, default=1)
    # A placeholder must stay recognisable.
    return value.where(np.isin(value, SENTINELS), value * units.map(factors).astype(float))

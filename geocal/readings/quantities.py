"""What each row measured, in geocal's units."""

import numpy as np
import pandas as pd

from geocal.errors import InputError
from geocal.flags import Flag
from geocal.pollutants import POLLUTANTS, Pollutant
from geocal.readings.cells import as_text, is_missing, numbers
from geocal.readings.descriptions import stated_flags
from geocal.readings.headers import (
    best_named,
    find_column,
    listed,
    no_column,
    only,
    rank_of,
    recognise,
)
from geocal.readings.hourly import SENTINELS
from geocal.readings.lexicon import QUANTITIES, name_and_unit, plain
from geocal.readings.shapes import Rows
from geocal.readings.units import (
    OTHER_MEASURES,
    stated_unit,
    to_celsius,
    to_micrograms,
    unit_factors,
)
from geocal.readings.vocabulary import INPUT_PREFIX
from geocal.settings import FileOptions

MOST_PARAMETERS = 50


class ParameterAbsent(InputError):
    """A table with a parameter column has no row of the pollutant. Another table may."""


def parameter_columns(table: pd.DataFrame, options: FileOptions) -> tuple[str, str] | None:
    """The headers of the parameters and of their values, if the table is of that shape."""
    if not ("value" in options.columns or best_named(table.columns, "value")):
        return None
    parameter = recognise(table.columns, "parameter", options)
    if parameter is None and "value" not in options.columns:
        # Whatever its header, a column that lists pollutants says what each value is.
        words = table.iloc[:, :50].select_dtypes(["str", "object", "category"])
        words = words.drop(columns=best_named(words, "id") + best_named(words, "name"))
        words = words.drop(columns="feed", errors="ignore")
        listing = [name for name, cells in words.items() if _lists_parameters(cells)]
        parameter = (
            only(listing, "the parameter", '`columns={"parameter": HEADER}`') if listing else None
        )
    value = parameter and recognise(table.columns, "value", options)
    return (parameter, value) if parameter and value else None


def measurements(
    rows: Rows, ids: pd.Series, pollutant: Pollutant
) -> tuple[pd.DataFrame, np.ndarray]:
    """The measured columns and `flag`, and which of the rows they are for."""
    table, _, options = rows
    if long := parameter_columns(table, options):
        own = best_named(table.columns, pollutant.name)
        if not own or "value" in options.columns:
            return _by_parameter(rows, ids, *long, pollutant)
    found = weather(table, options)
    for name in options.inputs:
        found[INPUT_PREFIX + name] = numbers(table[find_column(table, name, "the inputs")], options)
    for channel in "a", "b":
        name = f"value_{channel}"
        # Tidy readings use this name, but beside `pm25` it could be about anything.
        alias = name if name in table and "value" in table else f"{pollutant.name}_{channel}"
        if header := recognise(table, name, options, alias):
            found[name] = _concentrations(table, header, options, pollutant)["value"]

    header = _value_header(table, options, pollutant)
    if header is not None:
        found[["value", "flag"]] = _concentrations(table, header, options, pollutant)
    elif {"value_a", "value_b"} <= options.columns.keys():
        found["value"] = found[["value_a", "value_b"]].mean(axis="columns")
    elif not options.inputs:
        error = no_column(table.columns, "value", pollutant.name)
        other = next((name for name in POLLUTANTS if best_named(table.columns, name)), None)
        raise (
            InputError(f'{error} To map its {other}, give `pollutant="{other}"`.')
            if other
            else error
        )
    found["flag"] = stated_flags(table, options).where(
        lambda f: f != Flag.OK, found.get("flag", "ok")
    )
    return found, np.ones(len(table), dtype=bool)


def weather(table: pd.DataFrame, options: FileOptions) -> pd.DataFrame:
    """`rh` in % and `temperature` in °C, where the table has them."""
    found = pd.DataFrame(index=table.index)
    if header := recognise(table.columns, "rh", options):
        found["rh"] = numbers(table[header], options)
    if header := recognise(table.columns, "temperature", options):
        found["temperature"] = to_celsius(numbers(table[header], options), header)
    return found


def _lists_parameters(cells: pd.Series) -> bool:
    labels = as_text(cells).unique()[:MOST_PARAMETERS]
    return any(rank_of(label, name) is not None for label in labels for name in QUANTITIES)


def _value_header(table: pd.DataFrame, options: FileOptions, pollutant: Pollutant) -> str | None:
    if options.parameter and "value" not in options.columns:
        return find_column(table.columns, options.parameter, "`parameter`")
    # Beside the concentration, a column such as PM2.5 (AQI) is no rival.
    rivals = [h for h in best_named(table, pollutant.name) if stated_unit(h) not in OTHER_MEASURES]
    headers = rivals if rivals and "value" not in options.columns else table.columns
    own = recognise(headers, "value", options, pollutant.name)
    return own or recognise(table, "value", options)


def _unit_header(table: pd.DataFrame, header: str, options: FileOptions) -> str | None:
    """The column of units for `header`. One such as `NO2_Unit` wins over a plain `unit`."""
    own = [h for h in table if plain(h) in (f"{plain(header)}unit", f"{plain(header)}units")]
    if own and "unit" not in options.columns:
        return own[0]
    return recognise(table.columns, "unit", options)


def _concentrations(
    table: pd.DataFrame, header: str, options: FileOptions, pollutant: Pollutant
) -> pd.DataFrame:
    """A column as `value` in µg/m³, and a `flag` for cells that hold no number."""
    cells = table[header]
    value = numbers(cells, options).to_numpy()
    flag = np.full(len(value), Flag.OK.value, dtype=object)
    if (blank := np.isnan(value)).any():
        marker = is_missing(cells[blank], options)
        flag[blank] = np.where(marker, Flag.MISSING.value, Flag.INVALID.value)

    unit = stated_unit(header)
    factor: np.ndarray | float = 1
    if not unit and (unit_header := _unit_header(table, header, options)):
        units = as_text(table[unit_header])
        units = units.mask(blank | is_missing(units, options), "")
        # Beside a column named for its pollutant, `unit` may as well number the instruments.
        is_about_value = rank_of(header, "value") is not None or "unit" in options.columns
        if is_about_value or any(stated_unit(f"({each})") for each in units.unique()):
            factor = np.ones(len(value))
            factor[~blank] = unit_factors(units[~blank], options.unit, pollutant)
            unit = "µg/m³"
    factor = factor * to_micrograms(unit or options.unit or "µg/m³", pollutant)
    # A placeholder must stay recognisable.
    value = np.where(np.isin(value, SENTINELS), value, value * factor)
    return pd.DataFrame({"value": value, "flag": pd.array(flag, dtype="str")}, index=table.index)


def _by_parameter(
    rows: Rows, ids: pd.Series, parameter: str, value: str, pollutant: Pollutant
) -> tuple[pd.DataFrame, np.ndarray]:
    """The pollutant's rows, each with the other parameters of its instrument and time."""
    table, times, options = rows
    labels = as_text(table[parameter])
    distinct = list(labels.unique())

    def labelled(name: str, asked: str | None = None) -> np.ndarray:
        if asked is None:
            names = [label for label in distinct if rank_of(label, name) is not None]
        else:
            names = [e for e in distinct if plain(asked) in (plain(e), name_and_unit(e)[0])]
        return labels.isin(names).to_numpy()

    flags = stated_flags(table, options)
    keys = times.assign(id=ids).groupby(["id", *times], dropna=False).ngroup().to_numpy()
    others = {name: labelled(name) for name in ("rh", "temperature")}
    others |= {INPUT_PREFIX + name: labelled(name, name) for name in options.inputs}
    chosen = labelled(pollutant.name, options.parameter)
    if chosen.any():
        # A label such as NO2 (ppb) states the unit of its rows.
        own_units = labels[chosen].map({label: stated_unit(label) for label in distinct})
        own_rows = table[chosen]
        if own_units.any():
            own_rows = own_rows.assign(**{f"{value} unit": own_units})
        found = _concentrations(own_rows, value, options, pollutant)
        found["flag"] = flags[chosen].where(flags[chosen] != Flag.OK, found["flag"])
    elif options.inputs and (chosen := others[INPUT_PREFIX + options.inputs[0]]).any():
        found = flags[chosen].to_frame("flag")
    else:
        raise ParameterAbsent(
            f"the column {parameter!r} holds {listed(distinct)}, but not "
            f"{options.parameter or pollutant.label}. Name the right one with `parameter`."
        )

    unit = recognise(table.columns, "unit", options)
    for name, own in others.items():
        own = own & (flags == Flag.OK).to_numpy()
        if own.any():
            measured = numbers(table[value][own], options)
            if name == "temperature":
                label = as_text(table[unit][own]).iloc[0] if unit else ""
                measured = to_celsius(measured, label or labels[own].iloc[0])
            found[name] = measured.groupby(keys[own]).mean().reindex(keys[chosen]).to_numpy()
    return found, chosen

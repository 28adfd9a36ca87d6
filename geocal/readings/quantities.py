"""What each row measured, in geocal's units."""

import re

import numpy as np
import pandas as pd

from geocal.errors import InputError, PollutantAbsent
from geocal.flags import Flag
from geocal.pollutants import POLLUTANTS, Pollutant
from geocal.readings.cells import as_text, is_missing, numbers
from geocal.readings.error_context import MissingColumn
from geocal.readings.headers import (
    best_named,
    find_column,
    listed,
    names_any,
    no_column,
    only,
    recognise,
)
from geocal.readings.hourly import SENTINELS
from geocal.readings.lexicon import QUANTITIES, long_period_in, name_and_unit, plain, pollutant_in
from geocal.readings.shapes import Rows
from geocal.readings.units import (
    OTHER_MEASURES,
    air_temperature,
    stated_unit,
    to_micrograms,
    unit_factors,
)
from geocal.readings.validity import flag_column, flags_of, own_column
from geocal.readings.vocabulary import INPUT_PREFIX
from geocal.settings import FileOptions

_CHANNEL = re.compile(r"(?i)(.+?)[\s_.-]+(?:ch(?:annel)?[\s_]?)?([ab])\s*([(\[].*)?")
MOST_PARAMETERS = 50


class ParameterAbsent(PollutantAbsent):
    """A table with a parameter column has no row of the pollutant. Another table may."""


def parameter_column(table: pd.DataFrame, options: FileOptions) -> str | None:
    """The column that says what each row's value is: by its header, or else by its cells."""
    if (header := recognise(table.columns, "parameter", options)) or "parameter" in options.columns:
        return header
    words = table.iloc[:, :50].select_dtypes(["str", "object", "category"])
    taken = "id", "name", "feed", "sensor_type", "lon", "lat", "value"
    ranks = {
        header: rank
        for header, cells in words.items()
        if header not in options.columns.values() and not names_any(header, *taken)
        if (rank := _listing_rank(cells, options.parameter))
    }
    best = [header for header, rank in ranks.items() if rank == max(ranks.values())]
    return only(best, "the parameter", '`columns={"parameter": HEADER}`') if best else None


def parameter_columns(table: pd.DataFrame, options: FileOptions) -> tuple[str, str] | None:
    """The headers of the parameters and of their values, if the table is of that shape."""
    if not ("value" in options.columns or best_named(table.columns, "value")):
        return None
    parameter = parameter_column(table, options)
    value = parameter and recognise(table.columns, "value", options)
    # Beside a column that is named for its pollutant, another may name the day's worst.
    is_own = (
        value and pollutant_in(value) and not ("parameter" in options.columns or options.parameter)
    )
    return (parameter, value) if parameter and value and not is_own else None


def measured_columns(
    table: pd.DataFrame, options: FileOptions, pollutant: Pollutant
) -> dict[str, str]:
    """The header of each of our columns that is about the measurement."""
    headers, named = table.columns, options.columns
    for name in POLLUTANTS.keys() - {pollutant.name}:
        if options.parameter and names_any(options.parameter, name):
            raise InputError(
                f"`parameter` is {options.parameter!r}, which is not {pollutant.label}. To map "
                f'that, give `pollutant="{name}"`.'
            )
    twins = {
        name: recognise(headers, name, options) for name in ("value_a", "value_b") if name in named
    }
    own = best_named(headers, pollutant.name) or all(twins.get(n) for n in ("value_a", "value_b"))
    found: dict[str, str | None]
    if (not own or {"value", "parameter"} & set(named)) and (
        long := parameter_columns(table, options)
    ):
        found = {"parameter": long[0], "value": long[1]}
    else:
        is_mean = "value" not in named and len(twins) == 2 and all(twins.values())
        value = None if is_mean else _value_header(headers, options, pollutant)
        found = {"value": value} | _channels(headers, value, pollutant) | twins
        found |= {name: recognise(headers, name, options) for name in ("rh", "temperature")}
    value = found["value"] or found.get("value_a")
    if value:
        found["unit"] = _unit_header(table, value, options)
    elif not options.inputs:
        error = no_column(headers, "value", pollutant.name)
        other = next((name for name in POLLUTANTS if best_named(headers, name)), None)
        raise (
            MissingColumn(f'{error} To map its {other}, give `pollutant="{other}"`.', "value")
            if other
            else error
        )
    is_named = options.parameter or {"value", "value_a"} & set(named)
    if value and (period := long_period_in(value)) and not is_named:
        raise InputError(
            f"{value!r} is a mean over more than an hour ({period}), but maps need hours. If "
            'another column is hourly, name it with `columns={"value": HEADER}`.'
        )
    found["flag"] = flag_column(table, value or "", options)
    return {name: header for name, header in found.items() if header is not None}


def measurements(
    rows: Rows, ids: pd.Series, headers: dict[str, str], pollutant: Pollutant
) -> tuple[pd.DataFrame, np.ndarray]:
    """The columns that `measured_columns` found, as numbers, and which rows they are for."""
    if "parameter" in headers:
        return _by_parameter(rows, ids, headers, pollutant)
    table, _, options = rows
    found = weather(table, options)
    for name in options.inputs:
        found[INPUT_PREFIX + name] = numbers(table[find_column(table, name, "the inputs")], options)
    for name in sorted(headers.keys() & {"value_a", "value_b"}):
        found[name] = _concentrations(table, headers[name], options, pollutant)["value"]
    if "value" in headers:
        found[["value", "flag"]] = _concentrations(table, headers["value"], options, pollutant)
    elif {"value_a", "value_b"} <= headers.keys():
        twins = found[["value_a", "value_b"]]
        sound = twins.mask(twins.isin(SENTINELS)).mean(axis="columns")
        found["value"] = sound.fillna(twins.max(axis="columns"))
    if "flag" in headers or "flag" not in found:
        stated = flags_of(table, headers.get("flag"), headers.get("value", ""), options)
        found["flag"] = stated.where(stated != Flag.OK, found.get("flag", Flag.OK.value))
    return found, np.ones(len(table), dtype=bool)


def weather(table: pd.DataFrame, options: FileOptions) -> pd.DataFrame:
    """`rh` in % and `temperature` in °C, where the table has them."""
    found = pd.DataFrame(index=table.index)
    if header := recognise(table.columns, "rh", options):
        found["rh"] = numbers(table[header], options)
    if header := recognise(table.columns, "temperature", options):
        unit = own_column(table.columns, header, "unit")
        label = str(next(iter(table[unit].dropna()), header)) if unit else header
        found["temperature"] = air_temperature(numbers(table[header], options), label)
    return found


def is_called(label: str, asked: str) -> bool:
    """Whether a header or a parameter's label is the one that the user `asked` for."""
    if asked.isdecimal() and label.isdecimal():
        return asked.lstrip("0") == label.lstrip("0")
    return plain(asked) in (plain(label), name_and_unit(label)[0])


def _listing_rank(cells: pd.Series, asked: str | None) -> int:
    """How surely some cells list quantities: 0 is not at all."""
    if not any(re.search(r"[^\W\d]", str(cell)) for cell in cells.head(1000).dropna().unique()[:9]):
        return 0
    labels = [label for label in as_text(cells).unique()[:MOST_PARAMETERS] if label]
    if asked and not asked.isdecimal() and any(is_called(label, asked) for label in labels):
        return 3
    if any(names_any(label, *QUANTITIES) for label in labels):
        return 2
    # CO and NO are also a state, a country and an answer.
    mentioned = [name for name in map(pollutant_in, labels) if name in (*POLLUTANTS, "so2")]
    return int(
        len(set(mentioned)) > 1 or (len(mentioned) == len(labels) > 0 and mentioned[0] != "o3")
    )


def _hourly_concentrations(names: list[str]) -> list[str]:
    """Beside the concentration, PM2.5 (AQI) or PM2.5 (24h) is no rival."""
    return [n for n in names if stated_unit(n) not in OTHER_MEASURES and not long_period_in(n)]


def _value_header(headers: pd.Index, options: FileOptions, pollutant: Pollutant) -> str | None:
    if "value" in options.columns:
        return recognise(headers, "value", options)
    if options.parameter and any(is_called(header, options.parameter) for header in headers):
        return find_column(headers, options.parameter, "`parameter`")
    own = [header for header in headers if names_any(header, pollutant.name)]
    found = recognise(_hourly_concentrations(own) or own, "value", options, pollutant.name)
    return found or recognise(headers, "value", options)


def _channels(headers: pd.Index, value: str | None, pollutant: Pollutant) -> dict[str, str]:
    """The two counters that go with `value`, or the pollutant's only pair if there is none."""
    pairs: dict[str, dict[str, str]] = {}
    for header in headers:
        if split := _CHANNEL.fullmatch(header):
            pairs.setdefault(plain(split[1]), {})[f"value_{split[2].lower()}"] = header
    if value is None:
        whole = {s: p for s, p in pairs.items() if len(p) == 2 and names_any(s, pollutant.name)}
        return next(iter(whole.values())) if len(whole) == 1 else {}
    split = _CHANNEL.fullmatch(value)
    pair = pairs.get(plain(split[1]) if split else name_and_unit(value)[0]) or pairs.get(
        pollutant.name, {}
    )
    # Some loggers give the first channel no letter.
    return {"value_a": value} | pair if "value_b" in pair else pair


def _unit_header(table: pd.DataFrame, header: str, options: FileOptions) -> str | None:
    """The column of units for `header`. One such as `NO2_Unit` wins over a plain `unit`."""
    if "unit" in options.columns:
        return recognise(table.columns, "unit", options)
    found = own_column(table.columns, header, "unit") or recognise(table.columns, "unit", options)
    if found is None and (names_any(header, "value") or not pollutant_in(header)):
        # Under any header, a column of nothing but units says what `header` is in.
        top = table.iloc[:20, :50].select_dtypes("str").items()
        found = next(
            (h for h, c in top if c.notna().any() and all(map(_is_unit, c.dropna()))), None
        )
    return found


def _is_unit(cell: str) -> bool:
    return len(cell) < 9 and stated_unit(f"({cell})") not in ("", *OTHER_MEASURES)


def _concentrations(
    table: pd.DataFrame, header: str, options: FileOptions, pollutant: Pollutant
) -> pd.DataFrame:
    """A column as `value` in µg/m³, and a `flag` for cells that hold no number."""
    cells = table[header]
    value = numbers(cells, options).to_numpy()
    reason = np.zeros(len(value), dtype=int)
    if (blank := np.isnan(value)).any():
        reason[blank] = np.where(is_missing(cells[blank], options), 1, 2)
    flag = pd.array([Flag.OK.value, Flag.MISSING.value, Flag.INVALID.value], "str").take(reason)

    unit = stated_unit(header)
    factor: np.ndarray | float = 1
    if not unit and (unit_header := _unit_header(table, header, options)):
        units = as_text(table[unit_header])
        units = units.mask(blank | is_missing(units, options), "")
        # Beside a column named for its pollutant, `unit` may as well number the instruments.
        is_about_value = names_any(header, "value") or "unit" in options.columns
        if is_about_value or any(stated_unit(f"({each})") for each in units.unique()):
            factor = np.ones(len(value))
            factor[~blank] = unit_factors(units[~blank], options.unit, pollutant)
            unit = "µg/m³"
    factor = factor * to_micrograms(unit or options.unit or "µg/m³", pollutant)
    # A placeholder must stay recognisable.
    value = np.where(np.isin(value, SENTINELS), value, value * factor)
    return pd.DataFrame({"value": value, "flag": flag}, index=table.index)


def _by_parameter(
    rows: Rows, ids: pd.Series, headers: dict[str, str], pollutant: Pollutant
) -> tuple[pd.DataFrame, np.ndarray]:
    """The pollutant's rows, each with the other parameters of its instrument and time."""
    table, times, options = rows
    parameter, value = headers["parameter"], headers["value"]
    labels = as_text(table[parameter])
    distinct = list(labels.unique())

    def labelled(name: str, asked: str | None = None) -> np.ndarray:
        if asked is None:
            names = _hourly_concentrations([e for e in distinct if names_any(e, name)])
        else:
            names = [e for e in distinct if plain(e) == plain(asked)]
            names = names or [e for e in distinct if is_called(e, asked)]
        return labels.isin(names).to_numpy()

    flags = flags_of(table, headers.get("flag"), value, options)
    keys = times.assign(id=ids).groupby(["id", "clock", "offset"], dropna=False).ngroup().to_numpy()
    others = {name: labelled(name) for name in ("rh", "temperature")}
    others |= {INPUT_PREFIX + name: labelled(name, name) for name in options.inputs}
    chosen = labelled(pollutant.name, options.parameter)
    if chosen.any():
        # A label such as NO2 (ppb) states the unit of its rows.
        own_units = labels[chosen].map({label: stated_unit(label) for label in distinct})
        own_rows = table[chosen]
        if own_units.any():
            own_rows = own_rows.assign(**{f"{value} unit": own_units.array})
        found = _concentrations(own_rows, value, options, pollutant)
        found["flag"] = flags[chosen].where(flags[chosen] != Flag.OK, found["flag"])
    elif options.inputs and (chosen := others[INPUT_PREFIX + options.inputs[0]]).any():
        found = flags[chosen].to_frame("flag")
    else:
        other = next((n for n in POLLUTANTS if best_named(distinct, n) and n != pollutant.name), "")
        raise ParameterAbsent(
            f"the column {parameter!r} holds {listed(distinct)}, but not "
            f"{options.parameter or pollutant.label}. Name the right one with `parameter`."
            + (f' To map its {other}, give `pollutant="{other}"`.' if other else "")
            + ("" if distinct[1:] else ' To ignore it, give `columns={"parameter": ""}`.')
        )

    unit = headers.get("unit")
    for name, own in others.items():
        own = own & (flags == Flag.OK).to_numpy()
        if own.any():
            measured = numbers(table[value][own], options)
            if name == "temperature":
                label = as_text(table[unit][own]).iloc[0] if unit else ""
                measured = air_temperature(measured, label or labels[own].iloc[0])
            found[name] = measured.groupby(keys[own]).mean().reindex(keys[chosen]).to_numpy()
    return found, chosen

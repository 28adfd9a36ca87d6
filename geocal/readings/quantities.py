"""Detecting which columns hold the measurements, and in what unit."""

import re

import pandas as pd

from geocal.errors import InputError
from geocal.readings.cells import as_text, numbers, some_rows
from geocal.readings.error_context import MissingColumn
from geocal.readings.headers import choice_of, find_column, listed, no_column, only, spelled
from geocal.readings.layout import Layout
from geocal.readings.lexicon import (
    QUANTITIES,
    WEATHER,
    long_period_in,
    name_and_unit,
    plain,
    pollutant_in,
    unit_in,
)
from geocal.readings.titles import other_pollutant_in, statements, text_of, units_in
from geocal.readings.units import hourly_concentrations, temperature_unit, usual_temperature_unit
from geocal.readings.validity import flag_column, own_columns
from geocal.readings.values import CHANNELS, other_pollutants, row_units, rows_of
from geocal.readings.vocabulary import INPUT_PREFIX

_CHANNEL = re.compile(r"(?i)^(.+?)[\s_.-]+(?:ch(?:annel)?[\s_]?)?([ab])\s*([(\[].*)?$")
# An instrument may be named after its pollutant.
_NO_LABELS = {"id", "name", "feed", "sensor_type", "value"}
LONGEST_UNIT = 8


def parameter_column(table: pd.DataFrame, layout: Layout) -> str | None:
    """The column that says what each row's value is: by its header, or else by its cells."""
    if (header := layout.find(table, "parameter")) or "parameter" in layout.named:
        return header
    asked = layout.options.parameter

    def is_label(cell: str) -> bool:
        if not cell[0].isalpha():
            return False
        return bool(layout.ranks(cell).keys() & QUANTITIES or (asked and spelled([cell], asked)))

    free = [header for header in table if header not in layout.named.values()]
    found = layout.holding((h for h in free if _NO_LABELS.isdisjoint(layout.ranks(h))), is_label)
    return only(found, "the parameter", choice_of("parameter")) if found else None


def find_parameters(table: pd.DataFrame, layout: Layout) -> bool:
    """Add the `parameter` and the `value` to `layout.columns`, if each parameter has a row."""
    named = layout.named
    if not ("value" in named or layout.best(table, "value")):
        return False
    parameter = parameter_column(table, layout)
    value = parameter and layout.find(table, "value")
    if not (parameter and value):
        return False
    if "value" in named and not ("parameter" in named or layout.options.parameter):
        # Beside the column that the user named, another may name each hour's worst pollutant.
        keys = table.filter(items=[layout.columns.get("id"), *layout.times]).astype("str")
        is_needed = keys.duplicated().any() or as_text(table[parameter]).nunique() == 1
        if pollutant_in(value) or not (is_needed or "parameter" in layout.ranks(parameter)):
            return False
    layout.columns |= {"parameter": parameter, "value": value}
    return True


def find_values(table: pd.DataFrame, layout: Layout) -> None:
    """Add the columns of the pollutant, and of any further inputs, to `layout.columns`."""
    options, named, pollutant = layout.options, layout.named, layout.pollutant
    asked = options.parameter
    if asked and (advice := other_pollutants([asked], layout)):
        raise InputError(f"`parameter` is {asked!r}, which is not {pollutant.label}.{advice}")
    is_mean = "value" not in named and all(map(named.get, CHANNELS))
    has_own = is_mean or layout.best(table, pollutant.name)
    if (not has_own or named.keys() & {"value", "parameter"}) and find_parameters(table, layout):
        return
    if not is_mean:
        layout.use("value", _value_header(table, layout))
    for name, header in _channels(table, layout).items():
        layout.use(name, layout.find(table, name) if name in named else header)
    for name in options.inputs:
        layout.use(INPUT_PREFIX + name, find_column(table, name, "the inputs"))
    if layout.value:
        _check_value(table, layout)
    elif not options.inputs:
        raise no_column(table, "value", other_pollutants(table, layout), pollutant.name)


def _value_header(table: pd.DataFrame, layout: Layout) -> str | None:
    asked, name = layout.options.parameter, layout.pollutant.name
    if "value" in layout.named:
        return layout.find(table, "value")
    if asked and spelled(table, asked):
        return find_column(table, asked, "`parameter`")
    spellings = {name_and_unit(header)[0]: header for header in table}
    # Code that writes PM10.0 as pm100 writes PM1.0 as pm10.
    if name == "pm10" and spellings.keys() & {"pm1", "pm10", "pm100"} == {"pm10", "pm100"}:
        only([spellings["pm10"], spellings["pm100"]], "PM10", choice_of("value"))
    own = [header for header in table if name in layout.ranks(header)]
    hourly = table[hourly_concentrations(own) or own]
    return layout.find(hourly, "value", name) or layout.find(table, "value")


def _channels(table: pd.DataFrame, layout: Layout) -> dict[str, str | None]:
    """The two counters that go with the value, or the pollutant's only pair if there is none."""
    value, pollutant = layout.value, layout.pollutant.name
    pairs: dict[str, dict[str, str]] = {}
    for split in filter(None, map(_CHANNEL.match, table)):
        pairs.setdefault(plain(split[1]), {})[f"value_{split[2].lower()}"] = split[0]
    if value:
        stem = name_and_unit(_CHANNEL.sub(r"\1", value))[0]
        pair = pairs.get(stem) or pairs.get(pollutant, {})
        # Some loggers give the first channel no letter.
        pair = {"value_a": value} | pair if "value_b" in pair else pair
    else:
        whole = [p for stem, p in pairs.items() if len(p) == 2 and pollutant in layout.ranks(stem)]
        pair = whole[0] if len(whole) == 1 else {}
    return dict.fromkeys(CHANNELS) | pair


def _check_value(table: pd.DataFrame, layout: Layout) -> None:
    """Refuse a column of values whose header or title says that it is something else."""
    value, asked, label = layout.value, layout.options.parameter, layout.pollutant.label
    if asked and not spelled([value], asked):
        layout.idle["parameter"] = (
            f"`parameter` has no effect, as no column {asked!r} is read among {listed(table)}, "
            'and none lists parameters. If one does, name it with `columns={"parameter": HEADER}`.'
        )
    period = long_period_in(value)
    is_named = asked or layout.named.keys() & {"value", "value_a"}
    if period and not is_named:
        raise InputError(
            f"{value!r} is a mean over more than an hour ({period}), but maps need hours. If "
            'another column is hourly, name it with `columns={"value": HEADER}`.'
        )
    if period:
        layout.doubts.append(f"{value!r} is read as hourly, as asked, though it says {period!r}.")
    is_plain = is_named or "parameter" in layout.named or pollutant_in(value)
    if not is_plain and (other := other_pollutant_in(layout.titles, layout.pollutant)):
        raise MissingColumn(
            f"its title names {other!r}, but not {label}. Give that `pollutant`, or ignore the "
            'title with `columns={"parameter": ""}`.',
            "value",
        )


def find_marks(table: pd.DataFrame, layout: Layout) -> None:
    """Add the provider's marks of good and bad readings to `layout.columns`."""
    layout.use("flag", flag_column(table, layout.value, layout.options))
    if "flag" not in layout.columns:
        layout.idle["valid"] = (
            f"`valid` has no effect. Name the marks' column with {choice_of('flag')}."
        )


def find_unit(table: pd.DataFrame, layout: Layout) -> None:
    """Settle the values' unit: by their header, a column, a title or the user, in that order."""
    given, pollutant = layout.options.unit, layout.pollutant
    layout.use("unit", _unit_header(table, layout))
    if "parameter" in layout.columns:
        table = table[rows_of(table, layout, pollutant.name, layout.options.parameter)]
    written = set(row_units(table, layout.value, layout).categories)
    # Some agencies write the unit after each mark.
    flag = layout.columns.get("flag")
    marks = " ".join(as_text(table[flag]).unique()) if flag else ""
    said = units_in(marks, pollutant) or units_in(statements(layout.titles, pollutant), pollutant)
    if units := written - {""}:
        layout.stated["unit"] = f"with each value: {listed(sorted(units), 4)}"
    elif len(said) == 1:
        units = said
        layout.settle("unit", max(said), "in the titles or the marks")
    elif units_in(text_of(layout.titles), pollutant) - {"µg/m³"}:
        layout.needs_unit = True
    # The user's unit still serves any rows that state none.
    if given and units and not written > units and unit_in(given) not in map(unit_in, units):
        layout.idle["unit"] = (
            f"`unit` is {given}, but the file states {listed(sorted(units), 4)}. Leave it out, or "
            'choose another column with `columns={"value": HEADER}`.'
        )


def _unit_header(table: pd.DataFrame, layout: Layout) -> str | None:
    """The column of the values' units. One such as `NO2_Unit` wins over a plain `unit`."""
    if "unit" in layout.named:
        return layout.find(table, "unit")

    def is_unit(cell: str) -> bool:
        return len(cell) <= LONGEST_UNIT and not cell[:1].isdigit() and bool(unit_in(cell))

    value = layout.value
    named = next(iter(own_columns(table, value, "unit")), None) or layout.find(table, "unit")
    # Beside a named pollutant, `unit` may number the instruments, so its cells must show it too.
    if named and (
        "value" in layout.ranks(value) or any(map(is_unit, as_text(table[named]).unique()))
    ):
        return named
    return None if pollutant_in(value) else next(iter(layout.holding(table, is_unit, 0.99)), None)


def find_weather(table: pd.DataFrame, layout: Layout) -> None:
    """Add `rh` and `temperature` to `layout.columns`, and settle the scale of temperatures."""
    columns = layout.columns
    for name in WEATHER:
        layout.use(name, layout.find(table, name))
    if header := columns.get("temperature"):
        labels = own_columns(table, header, "unit")
    elif "parameter" in columns:
        table = table[rows_of(table, layout, "temperature")]
        header, labels = layout.value, [columns.get("unit", ""), columns["parameter"]]
    else:
        return
    words = [*table.filter(items=labels).dropna().head(1).to_numpy().ravel(), header]
    stated = filter(None, (temperature_unit(f"({word})") for word in words))
    usual = usual_temperature_unit(numbers(some_rows(table[header]), layout.options))
    layout.temperature_unit = next(stated, layout.temperature_unit or usual)

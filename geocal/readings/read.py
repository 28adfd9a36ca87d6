"""`read` applies a layout to a piece of a table. It guesses nothing: what is in doubt, it asks."""

from datetime import time

import pandas as pd

from geocal.errors import InputError
from geocal.readings.cells import as_text, numbers
from geocal.readings.descriptions import ids_in, read_descriptions
from geocal.readings.layout import HOURS, Layout, Questions
from geocal.readings.lexicon import end_labelled, long_period_in
from geocal.readings.positions import positions_in
from geocal.readings.time_columns import SAY_STAMP
from geocal.readings.timestamps import clock_times
from geocal.readings.titles import legend_in, text_of
from geocal.readings.validity import OK, flags_of
from geocal.readings.values import absence, read_further, read_parameters, read_values, rows_of
from geocal.readings.zones import check_zone, standard_offsets
from geocal.times import HOUR

# A few garbled times are accidents. More are a form that we cannot read.
MOST_GARBLED_SHARE = 0.01
FEW_ROWS = 3
_BARE_DATE = r"\d+[-/.]\d+[-/.]\d+|\d{5}|\d{8}"


def read(table: pd.DataFrame, layout: Layout) -> tuple[pd.DataFrame, Questions]:
    """Readings, and all that must be settled before they can be used.

    They are tidy but for their times, which are still a `clock` and its `offset` from UTC. They
    have positions only if the table has any, and a `duration` where a value covers over an hour.
    """
    options, columns, questions = layout.options, layout.columns, Questions(layout.questions)
    rows = layout.as_rows(layout.with_joined(table))
    readings = pd.DataFrame({"clock": pd.NaT, "offset": pd.NaT, "flag": OK}, rows.index)
    readings["id"] = ids_in(rows[columns["id"]], options) if "id" in columns else ""
    if layout.times:
        with questions.asking():
            readings = readings.assign(**read_times(rows, layout))
            with questions.asking():
                check_zone(readings, options.timezone)
            _check_hours(rows, readings["clock"], layout)
            _read_periods(rows, readings, layout)
    with questions.asking():
        legend, warn = legend_in(layout.titles), layout.doubts.append
        readings["flag"] = flags_of(rows, columns.get("flag"), layout.value, options, legend, warn)

    steps = [read_values, read_further, read_descriptions, _read_the_rest]
    if "parameter" in columns:
        with questions.asking():
            read_parameters(rows, readings, layout)
        chosen = rows_of(rows, layout, layout.pollutant.name, options.parameter)
        if options.inputs and not chosen.any():
            chosen = rows_of(rows, layout, "", options.inputs[0])
            steps.remove(read_values)
        if not chosen.any():
            questions.append(absence(rows, layout))
        rows, readings = rows[chosen], readings[chosen]
    for step in steps:
        with questions.asking():
            step(rows, readings, layout)
    return readings, questions


def read_times(rows: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """The `clock_times` of a table's rows, or of its `layout.as_rows`."""
    times = clock_times(rows, layout.times, layout.options.date_order)
    if layout.is_standard_time and layout.options.timezone:
        standard = standard_offsets(times["clock"], layout.options.timezone)
        times["offset"] = times["offset"].where(times["offset"].notna(), standard)
    if HOURS in rows:
        times["clock"] += rows[HOURS] * HOUR
    return times


def check_spacing(clock: pd.Series, layout: Layout, labels_starts: bool) -> None:
    """Refuse a file's distinct times if they hint at another meaning, or add to its doubts.

    An export of the last 24 hours spans whole days once a day, by chance. So that is only a
    warning for a source of which earlier runs have settled that it `labels_starts`.
    """
    clock = clock.dropna().sort_values()
    if len(clock) < 2:
        return
    first, last, gaps = clock.min(), clock.max(), clock.diff() / HOUR
    is_hourly = gaps.min() == 1 and gaps.sum() < 2 * len(clock)
    is_whole_days = first.time() == time(1) and last.time() == time(0)
    if is_hourly and is_whole_days and layout.needs_stamp and not layout.options.stamp:
        doubt = (
            "its days run from 01:00 to the next 00:00, as they do where times label the end of "
            f"their hour. {SAY_STAMP}"
        )
        if not labels_starts:
            raise InputError(doubt)
        layout.doubts.append(f"{doubt} They are read as starts, as in earlier runs.")
    period = long_period_in(text_of(layout.titles))
    # A daily report may well hold a few hours.
    if period and gaps.min() >= (2 if period[0].isdigit() else 23):
        raise InputError(
            f"its title says {period!r} and its times are hours apart, but maps need "
            "hours. Export hourly values, or pass over the titles with `header_row`."
        )
    if gaps.min() >= 23 and gaps.median() == 24 and len(clock) > 2:
        layout.doubts.append(
            "its times are a day apart. Each value is read as that of an hour, not of a day."
        )


def _read_the_rest(rows: pd.DataFrame, readings: pd.DataFrame, layout: Layout) -> None:
    """Add the positions, and what else a row says of its time."""
    for name, header in layout.columns.items():
        match name:
            case "lon":
                readings[["lon", "lat"]] = positions_in(rows, layout)
            case "coverage":
                readings[name] = numbers(rows[header], layout.options) / layout.full_coverage
            case "observed_at":
                times = clock_times(rows, [header], layout.options.date_order)
                if times["offset"].count():
                    readings[name] = (times["clock"] - times["offset"]).dt.tz_localize("UTC")
            case "duration":
                cells = as_text(rows[header])
                if long := list(filter(long_period_in, cells.unique())):
                    readings[name] = cells.where(cells.isin(long))


def _read_periods(rows: pd.DataFrame, readings: pd.DataFrame, layout: Layout) -> None:
    """Add the `duration` in words, for the rows whose start and end are over an hour apart."""
    if not layout.other_end:
        return
    other = clock_times(rows, layout.other_end, layout.options.date_order)
    gap = (
        other["clock"] - readings["clock"] - (other["offset"] - readings["offset"]).fillna(0 * HOUR)
    )
    hours = gap / (-HOUR if "end" in map(end_labelled, layout.times) else HOUR)
    # On a local clock, one hour of the year seems to last two.
    is_long = hours > (1.1 if hours.dropna().quantile() > 1.1 else 2)
    readings["duration"] = is_long.map({True: f"{hours[is_long].quantile():.0f} hours"})


def _check_hours(rows: pd.DataFrame, clock: pd.Series, layout: Layout) -> None:
    """Refuse times that are often unreadable, or that name days and not hours."""
    header = layout.times[-1]
    advice = 'name another column with `columns={"time": HEADER}`.'
    unread = rows.loc[clock.isna(), layout.times]
    garbled = unread[as_text(unread[header]).str.contains(r"\d")]
    is_often = garbled.index.nunique() > FEW_ROWS and len(garbled) > MOST_GARBLED_SHARE * len(rows)
    if is_often or len(unread) == len(rows):
        example = (garbled if len(garbled) else unread).iloc[0]
        raise InputError(
            f"{' '.join(as_text(example))!r} in row {example.name} of {header!r} is not a time. "
            f"Write times as 2024-01-31T08:00Z, or {advice}"
        )
    distinct = clock.drop_duplicates().dropna()
    if rows[header].dtype.kind == "M" or not distinct.equals(distinct.dt.normalize()):
        return
    # A spreadsheet writes a lone hour that starts at midnight as a bare date, too.
    is_day = "date" in layout.ranks(header) or len(distinct) > 1
    if is_day and as_text(rows[header][clock.notna()]).str.fullmatch(_BARE_DATE).all():
        raise InputError(
            f"{header!r} holds days, but maps need hours. For the time of day, {advice}"
        )

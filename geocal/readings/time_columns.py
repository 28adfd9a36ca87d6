"""Which of a table's columns hold its times. Many tables have several that could."""

import pandas as pd

from geocal.readings.cells import as_text
from geocal.readings.headers import find_column, no_column, only, rank_of
from geocal.readings.timestamps import CLOCK_ALONE, in_utc
from geocal.settings import FileOptions

_NOT_MIDNIGHT = r"[ T](?:(?:0?[1-9]|[12]\d)[:.]\d\d|0?0[:.](?:0[1-9]|[1-5]\d))"
_ENDS_IN_ZONE = r":\d\d.*(?:Z|[+-]\d\d:?\d\d)$"


def time_columns(table: pd.DataFrame, options: FileOptions) -> list[str]:
    """The header of the times, or those of a date and of a time of day.

    A whole time wins over two halves. Then `time` wins, then one with a zone, then the best name.
    """
    times, dates = _candidates(table, options, "time"), _candidates(table, options, "date")
    if "time" in options.columns and "date" in options.columns:
        return [*dates, *times]
    samples = times | dates
    clocks = [header for header in times if times[header].str.fullmatch(CLOCK_ALONE).mean() > 0.5]
    days = [h for h in dates if h not in times and not dates[h].str.contains(_NOT_MIDNIGHT).any()]
    pairs = [[day, clock] for day in days for clock in clocks]
    kinds = (
        [[header] for header in samples if header not in (*clocks, *days)],
        [pair for pair in pairs if in_utc(pair[0]) == in_utc(pair[1])] or pairs,
        [[day] for day in days],
    )
    asked = {*(times if "time" in options.columns else dates if "date" in options.columns else ())}

    def demerit(choice: list[str]) -> tuple[bool, bool, bool, int]:
        sample, rank = samples[choice[-1]], rank_of(choice[-1], "time")
        zoned = in_utc(choice[-1]) or sample.str.contains(_ENDS_IN_ZONE).any()
        return sample.empty, rank != 0, not zoned, rank or 9

    for kind in kinds:
        if choices := [choice for choice in kind if asked <= set(choice)]:
            best = [choice for choice in choices if demerit(choice) == min(map(demerit, choices))]
            only([" + ".join(choice) for choice in best], "the time", "--columns time=HEADER")
            return best[0]
    raise no_column(table.columns, "date" if clocks else "time")


def has_times(table: pd.DataFrame, options: FileOptions) -> bool:
    """Whether any header looks like a time's. A list of positions has none."""
    mapped = {options.columns.get("time"), options.columns.get("date")}
    return any(
        header in mapped
        or rank_of(header, "time") is not None
        or rank_of(header, "date") is not None
        for header in table.columns
    )


def _candidates(table: pd.DataFrame, options: FileOptions, name: str) -> dict[str, pd.Series]:
    """The headers that could be `name`, each with its first few cells."""
    mapped = [header for column, header in options.columns.items() if column == name]
    headers = mapped or [header for header in table.columns if rank_of(header, name) is not None]
    found = [find_column(table.columns, header) for header in headers]
    samples = {header: as_text(table[header].dropna().head(500)) for header in found}
    return {header: sample[sample != ""] for header, sample in samples.items()}

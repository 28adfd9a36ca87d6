"""Which of a table's columns hold its times. Many tables have several that could."""

from collections.abc import Iterable

import pandas as pd

from geocal.errors import InputError
from geocal.readings.cells import as_text
from geocal.readings.headers import find_column, labels_end, no_column, offset_in, only, rank_of
from geocal.readings.timestamps import CLOCK_ALONE
from geocal.settings import FileOptions

# A few garbled times are accidents. More are a form that we cannot read.
MOST_GARBLED_SHARE = 0.01
FEW_ROWS = 3
_BARE_DATE = r"\d+[-/.]\d+[-/.]\d+|\d{5}|\d{8}"
_NOT_MIDNIGHT = r"[ T](?:(?:0?[1-9]|[12]\d)[:.]\d\d|0?0[:.](?:0[1-9]|[1-5]\d))"
_DATE_AND_TIME = r"\d+[-/.]\d+[-/.]\d+[ T]+\d\d?:\d\d"
_ENDS_IN_ZONE = r":\d\d.*(?:Z|[+-]\d\d:?\d\d)$"


def time_columns(table: pd.DataFrame, options: FileOptions) -> list[str]:
    """The header of the times, or those of a date and of a time of day.

    The best name wins, and a date with a time of day ranks just below `timestamp`. Between
    equals, a start wins over an end, and then one that has a zone. If no header has a usual
    name, the cells show which column it is.
    """
    times, dates = _candidates(table, options, "time"), _candidates(table, options, "date")
    if not (times or dates):
        times = _holding_times(table)
    if "time" in options.columns and "date" in options.columns:
        return [*dates, *times]
    samples = times | dates
    clocks = [header for header in times if times[header].str.fullmatch(CLOCK_ALONE).mean() > 0.5]
    days = [h for h in dates if h not in times and not dates[h].str.contains(_NOT_MIDNIGHT).any()]
    pairs = [[day, clock] for day in days for clock in clocks]
    alike = [[day, clock] for day, clock in pairs if offset_in(day) == offset_in(clock)]
    asked = set(times if "time" in options.columns else dates if "date" in options.columns else ())
    singles = [[header] for header in samples if header not in clocks]
    choices = [choice for choice in singles + (alike or pairs) if asked <= set(choice)]
    if not choices:
        raise no_column(table.columns, "date" if clocks else "time")

    def demerit(choice: list[str]) -> tuple[bool, bool, bool, float, bool, list[int]]:
        last = choice[-1]
        ranks = [rank_of(header, "date" if header in dates else "time") or 0 for header in choice]
        rank = 1.5 if choice[0] in dates else ranks[0]
        zoned = offset_in(last) is not None or samples[last].str.contains(_ENDS_IN_ZONE).any()
        return samples[last].empty, last in days, labels_end(last), rank, not zoned, ranks

    best = [choice for choice in choices if demerit(choice) == min(map(demerit, choices))]
    only([" + ".join(choice) for choice in best], "the time", '`columns={"time": HEADER}`')
    return best[0]


def with_stamp(options: FileOptions, columns: list[str]) -> FileOptions:
    """`options`, with what the headers of the times say about which end they label."""
    is_end = options.stamp is None and labels_end(columns[-1])
    return options.model_copy(update={"stamp": "end"}) if is_end else options


def check_hours(table: pd.DataFrame, clock: pd.Series, options: FileOptions) -> None:
    """Refuse times that are often unreadable, or that name days and not hours."""
    all_midnight = len(clock) == len(table) and (clock == clock.dt.normalize()).all()
    if not (all_midnight or clock.hasnans):
        return
    columns = time_columns(table, options)
    header, written = columns[-1], as_text(table[columns[-1]])
    if all_midnight:
        # A spreadsheet writes a lone hour that starts at midnight as a bare date, too.
        is_day = rank_of(header, "date") is not None or clock.nunique() > 1
        if is_day and table[header].dtype.kind != "M" and written.str.fullmatch(_BARE_DATE).all():
            raise InputError(
                f"{header!r} holds days, but maps need hours. If another column has the time of "
                'day, name it with `columns={"time": HEADER}`.'
            )
        return
    garbled = written.index.isin(clock.index[clock.isna()]) & written.str.contains(r"\d")
    if garbled.sum() > max(FEW_ROWS, MOST_GARBLED_SHARE * len(table)) or clock.isna().all():
        row = garbled.idxmax()
        raise InputError(
            f"{' '.join(as_text(table.loc[row, columns]))!r} in row {row} of {header!r} is not a "
            "time. Write times as 2024-01-31T08:00Z, or name another column with "
            '`columns={"time": HEADER}`.'
        )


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
    return _samples(table, [find_column(table.columns, header) for header in headers])


def _holding_times(table: pd.DataFrame) -> dict[str, pd.Series]:
    """The columns, among the first, whose cells are dates with a time of day."""
    samples = _samples(table, table.columns.drop_duplicates(keep=False)[:50])
    return {
        h: cells for h, cells in samples.items() if cells.str.match(_DATE_AND_TIME).mean() > 0.5
    }


def _samples(table: pd.DataFrame, headers: Iterable[str]) -> dict[str, pd.Series]:
    samples = {header: as_text(table[header].dropna().head(500)) for header in headers}
    return {header: sample[sample != ""] for header, sample in samples.items()}

"""Which of a table's columns hold its times. Many tables have several that could."""

import re
from collections.abc import Iterable

import pandas as pd

from geocal.errors import InputError
from geocal.readings.cells import as_text
from geocal.readings.headers import (
    best_named,
    find_column,
    labels_end,
    labels_start,
    names_any,
    no_column,
    offset_in,
    only,
    rank_of,
    recognise,
)
from geocal.readings.lexicon import long_period_in
from geocal.readings.sections import Titles
from geocal.readings.timestamps import CLOCK_ALONE, clock_times
from geocal.settings import FileOptions
from geocal.times import HOUR

# A few garbled times are accidents. More are a form that we cannot read.
MOST_GARBLED_SHARE = 0.01
FEW_ROWS = 3
TIME_PARTS = ("year", "month", "day", "hour", "minute", "second")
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
    # The day of the month is no date.
    dates = {h: cells for h, cells in dates.items() if not cells.str.len().max() <= 2}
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


def with_joined_parts(
    table: pd.DataFrame, options: FileOptions
) -> tuple[pd.DataFrame, FileOptions]:
    """Columns of year, month and day become a date, and those of hour and so on a time."""
    headers = {
        name: recognise(table.columns, name, options)
        for name in TIME_PARTS
        if name in options.columns or len(best_named(table.columns, name)) == 1
    }
    found = {name: header for name, header in headers.items() if header}
    # Beside a whole date or time, its parts are used only if the user names them.
    others = table.columns.difference(list(found.values()))
    joined = {}
    for name, parts, gap in ("date", TIME_PARTS[:3], "-"), ("time", TIME_PARTS[3:], ":"):
        own = [found[part] for part in parts if part in found]
        asked = any(part in options.columns for part in parts)
        if not (parts[0] in found and (name == "time" or len(own) == 3)):
            if asked:
                raise no_column(table.columns, next(part for part in parts if part not in found))
            continue
        if asked or not (name in options.columns or best_named(others, name)):
            cells = [as_text(table[header]) for header in own]
            if len(own) > 1:
                cells = [each.str.zfill(2) for each in cells]
                if name == "date":
                    cells[0] = cells[0].str.replace(r"^(\d\d)$", r"20\1", regex=True)
            joined[name] = own, cells[0].str.cat(cells[1:], sep=gap) if own[1:] else cells[0]
    columns = {str(name): h for name, h in options.columns.items() if name not in TIME_PARTS}
    has_date = "date" in joined or "date" in columns or best_named(others, "date")
    # A whole time wins over parts that nobody named.
    is_asked = len(columns) < len(options.columns)
    whole = joined and not is_asked and _holds_whole_times(table, options)
    for name, (own, cells) in joined.items() if has_date and not whole else ():
        header = " ".join(own)
        table = table.drop(columns=own).assign(**{header: cells})
        columns[name] = header
    return table, options.model_copy(update={"columns": columns})


def _holds_whole_times(table: pd.DataFrame, options: FileOptions) -> bool:
    samples = _candidates(table, options, "time").values()
    dates = _candidates(table, options, "date").values()
    return any(not cells.str.fullmatch(CLOCK_ALONE).all() for cells in samples) or any(
        cells.str.contains(_NOT_MIDNIGHT).any() for cells in dates
    )


def long_periods(
    table: pd.DataFrame, columns: list[str], times: pd.DataFrame, options: FileOptions
) -> pd.Series:
    """For the rows whose value covers more than an hour, how long in words. Others have none."""
    found = pd.Series(None, table.index, dtype="str")
    for header in best_named(table.columns, "duration")[:1]:
        cells = as_text(table[[header]].iloc[:, 0])
        found = cells.where(cells.isin([text for text in cells.unique() if long_period_in(text)]))
    is_end = labels_end(columns[0]) or labels_end(columns[-1])
    is_pair = is_end or labels_start(columns[0]) or labels_start(columns[-1])
    others = [
        header
        for header in table.columns[:50].difference(columns, sort=False)
        if (labels_start if is_end else labels_end)(header)
        and (is_pair or header.lower() == "end" or names_any(header, "time"))
    ]
    if len(columns) == 2 and len(others) == 1:
        choices = [[columns[0], *others], others]
    else:
        choices = [others[: len(columns)]] if others else []
    for choice in choices:
        try:
            other = clock_times(table, choice, options.date_order)
        except InputError:
            continue
        # The end of a deployment, unlike that of a mean, is the same for many times.
        if other["clock"].nunique() * 2 < times["clock"].nunique():
            continue
        gap = (other["offset"] - times["offset"]).fillna(0 * HOUR)
        hours = (other["clock"] - times["clock"] - gap) / (-HOUR if is_end else HOUR)
        # On a local clock, one hour of the year seems to last two.
        long = (hours > (1.1 if hours.median() > 1.1 else 2)).to_numpy()
        return found.mask(long, f"{hours[long].median():.0f} hours")
    return found


def doubt_about_clock(
    table: pd.DataFrame,
    columns: list[str],
    rows: pd.DataFrame,
    options: FileOptions,
    titles: Titles,
) -> str | None:
    """A warning of times that hint at another meaning. One that a title confirms is an error."""
    said = next(filter(None, (long_period_in(" ".join(row)) for row in titles)), None)
    times = rows["clock"].dropna().drop_duplicates().sort_values()
    if len(times) > (1 if said else 2) and times.diff().min() >= 23 * HOUR:
        if said:
            raise InputError(
                f"its title says {said!r} and its times are days apart, but maps need hours. "
                "Export hourly values."
            )
        if times.diff().median() == 24 * HOUR:
            return (
                "its times are a day apart. Each value is read as that of one hour, not of a day."
            )
    if any(
        re.search(r"(?i)(rolling|running|moving).{0,12}(mean|av)", " ".join(row)) for row in titles
    ):
        return "its title speaks of a rolling mean. Each value is read as that of one hour."
    top = as_text(table[columns[-1]].head(5000).drop_duplicates())
    if options.stamp is None and top.str.contains(r"(?:^|[ T])24(?::00|$)").any():
        return (
            "its hours run to 24:00, as the ends of hours do. Say which end they label, with "
            '`stamp="end"` or `stamp="start"`.'
        )
    return None


def check_hours(table: pd.DataFrame, clock: pd.Series, options: FileOptions) -> None:
    """Refuse times that are often unreadable, or that name days and not hours."""
    distinct = clock.drop_duplicates()
    all_midnight = len(clock) == len(table) and (distinct == distinct.dt.normalize()).all()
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


def _first_cells(cells: pd.Series, count: int = 500) -> pd.Series:
    top = cells.head(count)
    return (cells.dropna() if top.hasnans else top).head(count)


def _samples(table: pd.DataFrame, headers: Iterable[str]) -> dict[str, pd.Series]:
    samples = {header: as_text(_first_cells(table[header])) for header in headers}
    return {header: sample[sample != ""] for header, sample in samples.items()}

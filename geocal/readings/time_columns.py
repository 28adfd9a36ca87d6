"""Detecting a table's clock: which columns hold its times, in what zone, and what they label."""

import re
from collections.abc import Callable
from contextlib import suppress
from itertools import filterfalse, product

import pandas as pd

from geocal.errors import InputError
from geocal.readings.cells import as_text, some_rows
from geocal.readings.headers import FIRST_COLUMNS, choice_of, no_column, only
from geocal.readings.layout import IN_TITLES, Layout
from geocal.readings.lexicon import end_labelled, folded, name_and_unit, offset_in
from geocal.readings.shapes import stack_of_hours
from geocal.readings.timestamps import CLOCK_ALONE, UnknownDateOrder, clock_times, shown_date_order
from geocal.readings.titles import HINT_OF_END, STAMPS, statements, text_of, zones_in
from geocal.readings.zones import offsets, standard_offsets

# Ranks beside those of the lexicon. A date with a time of day comes just below `timestamp`.
_ASKED = -1
_RANK_OF_DATE = 1.5
_RANK_OF_PARTS = 9
# The parts that are joined, and their separator.
_PARTS = {"date": (("year", "month", "day"), "-"), "time": (("hour", "minute", "second"), ":")}
_BARE_DATE = r"\d+[-/.]\d+[-/.]\d+$"
_MOMENT = r"\d+[-/.]\d+[-/.]\d+[ T]+\d\d?:\d\d"
_TIME_OF_DAY = r"\d\d?:\d\d"
_NOT_MIDNIGHT = re.compile(r"[ T]((0?[1-9]|[12]\d)[:.]\d\d|0?0[:.](0[1-9]|[1-5]\d))")
_ENDS_IN_ZONE = re.compile(r":\d\d.*(Z|[+-]\d\d:?\d\d)$")
_HOUR_24 = re.compile(r"(^|[ T])24(:00|$)")
MOST_ENDS = 3
SAY_STAMP = 'Say which end they label, with `stamp="end"` or `stamp="start"`.'


def detect_clock(
    table: pd.DataFrame, layout: Layout, order_elsewhere: Callable[[], str | None] = lambda: None
) -> None:
    """Fill in all that `layout` says about the times of a `table` that is `with_joined`.

    `order_elsewhere` gives the order of day and month that the source's other rows show.
    """
    find_times(table, layout)
    sample = some_rows(table[layout.times])
    try:
        _settle_date_order(table[layout.times[0]], layout, order_elsewhere)
        times = clock_times(sample, layout.times, layout.options.date_order)
    except UnknownDateOrder as question:
        layout.questions.append(question)
        # Any order will do for finding the other questions.
        layout.settle("date_order", "dmy")
        times = clock_times(sample, layout.times, "dmy")
    times = times.dropna(subset="clock")
    clock = times["clock"]
    _find_other_end(table, clock, layout)
    if re.search(r"(?i)(rolling|running|moving).{0,12}(mean|av)", text_of(layout.titles)):
        layout.doubts.append("its title speaks of a rolling mean. Each value is read as an hour's.")
    # A wide table's instruments may be numbered 1 to 24 as well, but its rows are not days.
    if "value" not in layout.named and clock.equals(clock.dt.normalize()):
        stack_of_hours(table, layout)
    with layout.questions.asking():
        _settle_stamp(layout)
    if not times["offset"].hasnans:
        layout.stated["timezone"] = "with each time"
    elif "timezone" not in layout.stated:
        _settle_zone(clock, layout)


def find_times(table: pd.DataFrame, layout: Layout) -> None:
    """Set `layout.times`: one column, or a date and a time of day.

    The best name wins. Between equals, a start wins over an end, and then one that has a zone.
    If no header has a usual name, the cells show which column it is.
    """
    dates, times = _candidates(table, layout, "date"), _candidates(table, layout, "time")
    if not (times or dates):
        times = _holding(layout, _MOMENT) or _holding(layout, _TIME_OF_DAY)
    sample = some_rows(table[list(times | dates)])
    cells = {header: set(as_text(sample[header])) - {""} for header in times | dates}

    # Each candidate holds a time of day, a day, or both. The day of the month is none of these.
    clocks = [
        h for h in times if 2 * len([*filter(CLOCK_ALONE.fullmatch, cells[h])]) > len(cells[h])
    ]
    dates = {h: r for h, r in dates.items() if not 0 < max(map(len, cells[h]), default=0) <= 2}
    choices = [[header] for header in times | dates if header not in clocks]
    days = [h for h in dates if h not in times and not any(map(_NOT_MIDNIGHT.search, cells[h]))]
    if not dates:
        dates = _holding(layout, _BARE_DATE)
        days = list(dates)
    pairs = list(map(list, product(days, clocks)))
    choices += [[day, clock] for day, clock in pairs if offset_in(day) == offset_in(clock)] or pairs

    asked = [h for h in dates | times if _ASKED in (dates.get(h), times.get(h))]
    choices = [asked] if asked[1:] else [each for each in choices if set(asked) <= set(each)]
    if not choices:
        advice = " If the headers are in another row, give its number with `header_row`."
        raise no_column(table, "date" if clocks else "time", advice)

    def demerit(choice: list[str]) -> tuple[object, ...]:
        first, last = choice[0], choice[-1]
        ranks = list(map((times | dates).get, choice))
        rank = _RANK_OF_DATE if first in dates and first not in layout.joined else ranks[0]
        ends = list(map(end_labelled, choice)).count("end")
        is_zoned = offset_in(last) is not None or any(map(_ENDS_IN_ZONE.search, cells[last]))
        return not cells[last], last in days, ends, rank, not is_zoned, ranks

    least = min(map(demerit, choices))
    best = [choice for choice in choices if demerit(choice) == least]
    layout.times = best[0]
    # Rivals that give the same times are no question.
    read = (clock_times(some_rows(table), each, layout.options.date_order) for each in best)
    if best[1:] and len({each.to_csv() for each in read}) > 1:
        with layout.questions.asking():
            only([" + ".join(each) for each in best], "the time", choice_of("time"))


def _holding(layout: Layout, pattern: str) -> dict[str, float]:
    """As candidates, the columns most of whose cells start with `pattern`."""
    first = layout.headers[:FIRST_COLUMNS]
    return dict.fromkeys(layout.holding(first, re.compile(pattern).match, 0.5), 0)


def _candidates(table: pd.DataFrame, layout: Layout, name: str) -> dict[str, float]:
    """The headers that could be the `date` or the `time`, with their ranks. Parts are joined."""
    names, separator = _PARTS[name]
    parts = {part: layout.sole(table, part) for part in names}
    lacking = [part for part in names if not parts[part] and part not in ("minute", "second")]
    is_asked = any(map(layout.named.get, names))
    if is_asked and lacking:
        raise no_column(table, lacking[0])
    if name in layout.named and not is_asked:
        return dict.fromkeys(filter(None, [layout.find(table, name)]), _ASKED)
    ranks: dict[str, float] = {h: layout.ranks(h)[name] for h in table if name in layout.ranks(h)}
    if not lacking:
        joined = layout.join(table, dict.fromkeys(filter(None, parts.values()), 2), separator)
        ranks.pop(parts.get("hour") or "", None)
        ranks[joined] = _ASKED if is_asked else _RANK_OF_PARTS
    return ranks


def _settle_date_order(
    cells: pd.Series, layout: Layout, order_elsewhere: Callable[[], str | None]
) -> None:
    given, top = layout.options.date_order, as_text(some_rows(cells))
    if cells.name in layout.joined:
        layout.settle("date_order", "ymd")
    elif given == "ymd" or top.str.match(r"\d{4}-|\d{9}").all():
        return
    elif shown := shown_date_order(cells, is_year_last=bool(given)):
        layout.state("date_order", shown, "by its dates")
    elif not given and top.str.contains(r"\d[-/]\d").any() and (shown := order_elsewhere()):
        layout.settle("date_order", shown, "by later dates or other files")


def _find_other_end(table: pd.DataFrame, clock: pd.Series, layout: Layout) -> None:
    """Find the ends of the periods whose starts are the times, or the reverse."""
    own = end_labelled(" ".join(layout.times))
    opposite = "start" if own == "end" else "end"
    others = table.columns.drop(layout.times)[:FIRST_COLUMNS]
    found = [header for header in others if end_labelled(header) == opposite][:MOST_ENDS]
    # It may have a date of its own, share that of the times, or be whole in one column.
    dates = [*found, *layout.times[:-1]]
    if not own:
        found = [h for h in found if "time" in layout.ranks(h) or h.lower() == "end"]
    pairs = [[date, header] for date, header in product(dates, found) if date != header]
    for columns in pairs + [[header] for header in found]:
        with suppress(InputError):
            other = clock_times(some_rows(table[columns]), columns, layout.options.date_order)
            # The end of a deployment, unlike that of a mean, is the same for many times.
            if other["clock"].nunique() * 2 >= clock.nunique():
                layout.other_end = columns
                return


def _settle_stamp(layout: Layout) -> None:
    header, given = layout.times[-1], layout.options.stamp
    in_header, in_layout = end_labelled(header), "stamp" in layout.stated
    said = statements(layout.titles, layout.pollutant)
    in_title = [stamp for stamp, phrase in STAMPS.items() if phrase.search(said)]
    if in_layout and in_header != "end":
        return
    # One header's words may mislead, but a start beside an end leaves no doubt.
    if layout.other_end or (in_header and not given):
        layout.state("stamp", in_header or "start", "in the header")
    elif len(in_title) == 1 and not in_header:
        layout.state("stamp", in_title[0], IN_TITLES)
    elif not given:
        if hint := HINT_OF_END.search(text_of(layout.titles)):
            raise InputError(f"its title has the words {hint[0]!r} about its times. {SAY_STAMP}")
        if layout.holding(header.split(" + ")[:1], _HOUR_24.search):
            layout.doubts.append(f"its hours run to 24:00, as the ends of hours do. {SAY_STAMP}")


def _settle_zone(clock: pd.Series, layout: Layout) -> None:
    given, remark = layout.options.timezone, name_and_unit(layout.times[-1])[1]
    text = text_of(layout.titles)

    def agrees(zone: str) -> bool:
        """A file may well keep the standard time of the user's zone all year."""
        own = offsets(clock, zone)
        return not given or any(own.equals(f(clock, given)) for f in (offsets, standard_offsets))

    zones = zones_in(statements(layout.titles, layout.pollutant))
    if len(zones) == 1 and remark != "local":
        [zone] = zones
        layout.settle("timezone", zone, IN_TITLES)
        if not agrees(zone):
            raise InputError(
                f"`timezone` is {given}, but its title says that the times are in {zone}. Give "
                "that zone (Etc/GMT-1 is UTC+01:00), or pass over the titles with `header_row`."
            )
    elif remark == "lst" or "local standard time" in folded(text):
        layout.is_standard_time = True
    else:
        for zone in filterfalse(agrees, zones_in(text)):
            layout.doubts.append(f"its title mentions {zone}. Times are read in {given}, as given.")

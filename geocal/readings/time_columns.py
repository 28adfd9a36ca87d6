"""Detecting a table's clock: which columns hold its times, in what zone, and what they label."""

import re
from collections.abc import Callable
from contextlib import suppress
from itertools import filterfalse

import pandas as pd

from geocal.errors import InputError
from geocal.readings.cells import as_text, holding, some_rows
from geocal.readings.headers import FIRST_COLUMNS, choice_of, no_column, only
from geocal.readings.layout import IN_TITLES, Layout
from geocal.readings.lexicon import end_labelled, folded, name_and_unit, offset_in
from geocal.readings.shapes import stack_of_hours
from geocal.readings.timestamps import CLOCK_ALONE, UnknownDateOrder, clock_times, shown_date_order
from geocal.readings.titles import HINT_OF_END, STAMPS, statements, text_of, zones_in
from geocal.readings.zones import offsets, standard_offsets

PARTS = {"date": ("year", "month", "day"), "time": ("hour", "minute", "second")}
_SEPARATORS = {"date": "-", "time": ":"}
# A date with a time of day ranks just below `timestamp`. Then come the other usual names, joined
# parts, and last the columns that only their cells show to be about time.
_RANK_OF_DATE, _RANK_OF_PARTS, _UNNAMED = 1.5, 9, 10
_ABOUT_TIME = re.compile(r"\d+[-/.]\d+[-/.]\d+($|[ T]+\d\d?:\d\d)|\d\d?:\d\d")
_NOT_MIDNIGHT = r"[ T](?:(?:0?[1-9]|[12]\d)[:.]\d\d|0?0[:.](?:0[1-9]|[1-5]\d))"
_ENDS_IN_ZONE = r":\d\d.*(?:Z|[+-]\d\d:?\d\d)$"
SAY_STAMP = 'Say which end they label, with `stamp="end"` or `stamp="start"`.'


def detect_clock(
    table: pd.DataFrame, layout: Layout, order_elsewhere: Callable[[], str | None] = lambda: None
) -> None:
    """Fill in all that `layout` says about the times of `table`.

    `order_elsewhere` gives the order of day and month that the source's other rows show.
    """
    table = find_times(table, layout)
    sample = some_rows(table)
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
    _find_other_end(sample, clock, layout)
    if re.search(r"(?i)(rolling|running|moving).{0,12}(mean|av)", text_of(layout.titles)):
        layout.doubts.append("its title speaks of a rolling mean. Each value is read as an hour's.")
    # A wide table's instruments may be numbered 1 to 24 as well, but its rows are not days.
    if "value" not in layout.named and clock.equals(clock.dt.normalize()):
        stack_of_hours(sample, layout)
    with layout.questions.asking():
        _settle_stamp(sample, layout)
    if not times["offset"].hasnans:
        layout.stated["timezone"] = "with each time"
    elif "timezone" not in layout.stated:
        _settle_zone(clock, layout)


def find_times(table: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """Set `layout.times`, and give the table `with_joined`.

    The best name wins. Between equals, a start wins over an end, and then one that has a zone.
    If no header has a usual name, the cells show which column it is.
    """
    sample = layout.with_joined(some_rows(table))
    dates, times = _candidates(sample, layout, "date"), _candidates(sample, layout, "time")
    table = layout.with_joined(table)
    sample = some_rows(table)
    ranks = dict.fromkeys(holding(sample, _ABOUT_TIME.match, 0.5), _UNNAMED) | times | dates
    cells = {header: as_text(sample[header]).replace("", None).dropna() for header in ranks}

    # Each candidate holds a time of day, a day, or both. The day of the month is none of these.
    clocks = [
        h for h in ranks if h not in dates and cells[h].str.fullmatch(CLOCK_ALONE).mean() > 0.5
    ]
    dated = [h for h in ranks if h not in clocks and not cells[h].str.len().max() <= 2]
    days = [h for h in dated if h not in times and not cells[h].str.contains(_NOT_MIDNIGHT).any()]
    choices = [[header] for header in dated] + [[day, clock] for day in days for clock in clocks]

    asked = [*(dates if "date" in layout.named else []), *(times if "time" in layout.named else [])]
    choices = [asked] if asked[1:] else [each for each in choices if set(asked) <= set(each)]
    if not choices:
        advice = " If the headers are in another row, give its number with `header_row`."
        raise no_column(table, "date" if clocks else "time", advice)

    def demerit(choice: list[str]) -> tuple[object, ...]:
        first, last = choice[0], choice[-1]
        is_zoned = offset_in(last) is not None or cells[last].str.contains(_ENDS_IN_ZONE).any()
        return (
            ranks[last] == _UNNAMED,
            cells[last].empty,
            last in days,
            offset_in(first) != offset_in(last),
            list(map(end_labelled, choice)).count("end"),
            _RANK_OF_DATE if first in dates and first not in layout.joined else ranks[first],
            not is_zoned,
            list(map(ranks.get, choice)),
        )

    least = min(map(demerit, choices))
    best = [choice for choice in choices if demerit(choice) == least]
    layout.times = best[0]
    # Rivals that give the same times are no question.
    if best[1:] and len({clock_times(sample, each, None).to_csv() for each in best}) > 1:
        with layout.questions.asking():
            only([" + ".join(each) for each in best], "the time", choice_of("time"))
    return table


def _candidates(sample: pd.DataFrame, layout: Layout, name: str) -> dict[str, float]:
    """The headers that could be the `date` or the `time`, with their ranks. Parts are joined."""
    parts = {part: layout.sole(sample, part) for part in PARTS[name]}
    lacking = [part for part in PARTS[name] if not parts[part] and part not in ("minute", "second")]
    own = list(filter(None, parts.values()))
    if any(map(layout.named.get, parts)):
        if lacking:
            raise no_column(sample, lacking[0])
        layout.settle("columns", layout.named | {name: "its parts"})
        return {layout.join(dict.fromkeys(own, 2), _SEPARATORS[name]): 0}
    if name in layout.named:
        return dict.fromkeys(filter(None, [layout.find(sample, name)]), 0)
    ranks: dict[str, float] = {
        h: layout.ranks(h)[name] for h in layout.headers if name in layout.ranks(h)
    }
    # A column called day may hold whole dates.
    if lacking or (name == "date" and as_text(sample[own[-1]]).str.len().median() > 2):
        return ranks
    others = {header: rank for header, rank in ranks.items() if header not in own}
    return others | {layout.join(dict.fromkeys(own, 2), _SEPARATORS[name]): _RANK_OF_PARTS}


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


def _find_other_end(sample: pd.DataFrame, clock: pd.Series, layout: Layout) -> None:
    """Find the ends of the periods whose starts are the times, or the reverse."""
    own = end_labelled(" ".join(layout.times))
    opposite = "start" if own == "end" else "end"
    found = [h for h in layout.headers[:FIRST_COLUMNS] if end_labelled(h) == opposite]
    if not own:
        found = [h for h in found if "time" in layout.ranks(h) or h.lower() == "end"]
    if not found:
        return
    # It is written as the times are, and may share their date.
    columns = found[: len(layout.times)]
    columns = layout.times[: -len(columns)] + columns
    with suppress(InputError):
        other = clock_times(sample, columns, layout.options.date_order)["clock"]
        # The end of a deployment, unlike that of a mean, is the same for many times.
        if other.nunique() * 2 >= clock.nunique():
            layout.other_end = columns


def _settle_stamp(sample: pd.DataFrame, layout: Layout) -> None:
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
        if as_text(sample[header]).str.contains(r"(?:^|[ T])24(?::00|$)").any():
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

"""`detect` looks at the first piece of a table, and says how all of it is to be read.

Every guess is made here. A flag beats a guess, and naming a column switches off the guesses
about shape that would compete with it.
"""

import pandas as pd

from geocal.errors import InputError
from geocal.readings.cells import as_text, distinct_cells, numbers
from geocal.readings.context import Context
from geocal.readings.descriptions import find_descriptions
from geocal.readings.error_context import MissingColumn
from geocal.readings.headers import as_written, choice_of, listed, named_column, no_column, spelled
from geocal.readings.layout import HOURS, IN_TITLES, Layout
from geocal.readings.lexicon import unit_in
from geocal.readings.positions import find_positions, positions_in
from geocal.readings.providers import apply_provider
from geocal.readings.quantities import find_marks, find_unit, find_values, find_weather
from geocal.readings.read import read_times
from geocal.readings.series import is_one_device
from geocal.readings.shapes import stack_of_instruments
from geocal.readings.time_columns import detect_clock
from geocal.readings.titles import facts_in, id_in
from geocal.readings.vocabulary import REQUIRED_COLUMNS

# The ranks of headers such as `Sensor ID`, and of those such as `site` that may hold other things.
OWN_ID_RANK, UNSURE_ID_RANK = 2, 4
WIDE_ROWS = 50
BY_FILE_NAME = "by the file's name"


def detect(sample: pd.DataFrame, context: Context, file_name: str | None = None) -> Layout:
    """The layout of the table that starts with `sample`. Nothing is logged.

    Parameters
    ----------
    sample
        The first piece from `Container.tables`, with its titles.
    context
        The user's options, and what the source's other files show.
    file_name
        The file's name without its extension, which may serve as the id.

    Returns
    -------
    Layout
        What could not be settled is in its `questions`.
    """
    layout = Layout(sample, context.options, context.pollutant, context.role)
    table = layout.with_joined(sample)
    _start(table, layout, context)
    asking = layout.questions.asking
    with asking():
        detect_clock(table, layout, lambda: context.date_order)
    with asking():
        _find_ids(table, layout, context, file_name)
    # Each row of a wide table becomes many, so a few are enough.
    is_wide = layout.stated.get("id") == "in the headers"
    rows = layout.as_rows(table.iloc[:: len(table) // WIDE_ROWS + 1] if is_wide else table)
    if layout.stack or layout.constants:
        layout.cells = dict(zip(rows, distinct_cells(rows), strict=False))
    steps = [] if layout.lends_weather else [find_values, find_marks, find_unit]
    for step in *steps, find_weather, find_descriptions, _find_periods:
        with asking():
            step(rows, layout)
    with asking():
        if not find_positions(rows, layout) and context.places is None:
            raise MissingColumn(
                f"no column 'lon' or 'lat' among {listed(layout.headers)}. Give a table of them "
                'with `positions`, or name them with `columns={"lon": HEADER, "lat": HEADER}`.'
            )

    used = {part for each in layout.used.values() for h in each for part in (h, *h.split(" + "))}
    layout.ignored = [h for h in rows if as_written(h) and h not in {*used, HOURS}]
    for question in layout.questions:
        # A misspelt header is the likelier cause, if it was given for the missing column.
        if problem := layout.idle.get(f"columns.{getattr(question, 'name', '')}"):
            question.args = (problem,)
    return layout


def _start(table: pd.DataFrame, layout: Layout, context: Context) -> None:
    """Keep those of the user's options that are for this table, and add its provider's."""
    options = context.options
    named = {}
    for name, header in options.columns.items():
        if not header or spelled(table, header):
            named[name] = header
        elif not spelled(context.positions, header):
            layout.idle[f"columns.{name}"] = (
                f"no column {header!r} among {listed(table)}. Correct {choice_of(name)}."
            )
    layout.settle("columns", named)
    apply_provider(table, layout)

    # geocal's own readings are in µg/m³, and their times are starts.
    is_typed = any(isinstance(kind, pd.DatetimeTZDtype) for kind in table.dtypes)
    is_tidy = set(REQUIRED_COLUMNS) <= set(table) and (is_typed or "feed" in table)
    layout.needs_stamp = not (is_typed or is_tidy)
    has_gases = layout.best(table, "no2") or layout.best(table, "o3")
    if context.pollutant.per_ppb:
        # Agencies publish gases in µg/m³, ppb and ppm alike.
        layout.needs_unit = context.role == "stations" and not is_tidy
    elif has_gases and unit_in(options.unit or "") in ("ppb", "ppm"):
        # In a table of several pollutants, a unit that only gases can have is meant for them.
        layout.settle("unit", None)

    names = ["site_type", "indoor"] + ([] if options.positions else ["lon", "lat"])
    for label, cells in facts_in(layout.titles).items():
        ranks = layout.ranks(label)
        is_new = any(name in ranks and not layout.best(table, name) for name in names)
        if len(cells) == 1 and label not in table and (is_new or "hidden" in ranks):
            [layout.constants[label]] = cells.values()


def _find_ids(table: pd.DataFrame, layout: Layout, context: Context, file_name: str | None) -> None:
    """Take the ids from a column, the user, the headers, the titles or the file's name."""
    given, named = layout.options.id, layout.named.get("id")

    def take(text: str, where: str, header: str = "id") -> None:
        layout.constants[header] = text
        layout.columns["id"] = header
        layout.stated["id"] = where

    header = layout.find(table if named else table.drop(columns=layout.times), "id")
    if header and (named or _holds_ids(table, header, layout, context, file_name)):
        layout.columns["id"] = header
        layout.idle["id"] = (
            f"`id` has no effect, as the column {header!r} holds ids. To ignore that column, "
            'give `columns={"id": ""}` as well.'
        )
        return None
    if given:
        return take(given, "the name given")
    ids = context.ids
    in_title = id_in(layout.titles, ids)
    if file_name and file_name in ids and not in_title:
        return take(file_name, BY_FILE_NAME)
    if not (layout.stack or "value" in layout.named) and stack_of_instruments(table, layout, ids):
        return None
    if in_title:
        return take(in_title, IN_TITLES)
    facts = facts_in(layout.titles)
    for label in layout.best(facts, "id"):
        if named is None and len(facts[label]) == 1 and label not in table:
            return take(max(facts[label].values()), IN_TITLES, label)
    if file_name and (named == "" or _is_one_device(layout.as_rows(table), layout)):
        # A file may be named after a person.
        layout.constants["id_is_name"] = "true"
        return take(file_name, BY_FILE_NAME)
    advice = "If each instrument has a column, give their positions with `positions`."
    if len(ids):
        advice = f"No header is an id from the table of positions, which has {listed(ids[:3])}."
    raise no_column(table, "id", f" If the rows are one instrument's, give `id=NAME`. {advice}")


def _holds_ids(
    table: pd.DataFrame, header: str, layout: Layout, context: Context, file_name: str | None
) -> bool:
    """Whether a column names instruments, and neither numbers one's rows nor describes it."""
    given, ids = layout.options.id, as_text(table[header])
    if given and layout.ranks(header)["id"] >= UNSURE_ID_RANK and ids.nunique() == 1:
        return ids.iloc[0] in context.ids
    if not ids.is_unique:
        return True
    for rival in layout.best(table.columns.drop(header), "id"):
        others = table[rival].dropna().astype("str")
        if layout.ranks(rival)["id"] == OWN_ID_RANK and others.nunique() * 2 <= len(others) > 2:
            raise InputError(
                f"{header!r} differs in every row, while {rival!r} repeats. Say which names the "
                'instruments, with `columns={"id": HEADER}`.'
            )
    if not ids.str.isdecimal().all():
        return True
    if not find_positions(table, layout):
        return not (given or file_name in context.ids) or ids.isin(context.ids).any()
    is_log = len(table) > 2 and not table[layout.times].astype("str").duplicated().any()
    is_fixed = len(positions_in(table, layout).round(3).drop_duplicates()) == 1
    return not (is_log and (given or (file_name and is_fixed)))


def _is_one_device(rows: pd.DataFrame, layout: Layout) -> bool:
    if not (find_positions(rows, layout) and layout.times):
        return False
    return is_one_device(positions_in(rows, layout), read_times(rows, layout)["clock"])


def _find_periods(rows: pd.DataFrame, layout: Layout) -> None:
    for name in "duration", "observed_at":
        layout.use(name, layout.sole(rows, name))
    # The lexicon has no name for it: unasked, a column called coverage could be about clouds.
    if header := named_column(rows, "coverage", layout.options):
        layout.use("coverage", header)
        if "%" in header or numbers(rows[header], layout.options).max() > 1:
            layout.full_coverage = 100

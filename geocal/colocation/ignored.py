"""Reading options that cannot apply to a file. Whoever gave one expects something of it.

An option that the readings merely do not need, such as a marker that never occurs, is no mistake.
"""

from collections.abc import Iterable, Mapping

import pandas as pd

from geocal.errors import InputError
from geocal.readings import parse_times
from geocal.readings.containers import Container
from geocal.readings.validity import flag_column
from geocal.settings import FileOptions

# Columns that only maps read. A model's own are named with `inputs`, and described with `roles`.
MAP_COLUMNS = {
    "lon", "lat", "rh", "temperature", "value_a", "value_b", "coverage", "name", "site_type",
    "sensor_type", "indoor", "hidden", "observed_at",
}  # fmt: skip
LONG_COLUMNS = {"value", "parameter", "unit"}
SAMPLE_ROWS = 200


def effects(
    origin: Container, cells: pd.DataFrame, options: FileOptions, time: str | None, is_long: bool
) -> dict[str, bool]:
    """Whether each option that was given applies, under the sentence to say if it never does."""
    found = {}
    for name, header in options.columns.items():
        option = f'`columns={{"{name}": {header}}}` has no effect'
        if name in MAP_COLUMNS:
            found[f"{option}: name columns with `inputs`, and what they are with `roles`."] = False
        elif name in LONG_COLUMNS:
            found[f"{option}: it is for a table with a row for each parameter."] = is_long
    if options.valid is not None:
        sentence = (
            '`valid` has no effect: name the column of marks with `columns={"flag": HEADER}`.'
        )
        found[sentence] = any(flag_column(cells, h, options) for h in cells.columns[:100])
    if options.sheet is not None:
        is_text = {".csv", ".tsv", ".txt"} & {each.lower() for each in origin.name.suffixes}
        found[
            f"`sheet` {options.sheet!r} has no effect: the table is not a workbook."
        ] = not is_text
    # Times with a zone become UTC anyway.
    if options.timezone not in (None, "UTC"):
        sentence = f"`timezone` {options.timezone} has no effect: the times state their own zone."
        found[sentence] = not _states_zone(cells, options, time)
    return found


def never_applied(by_file: Iterable[Mapping[str, bool]]) -> frozenset[str]:
    """The sentences about options that apply to none of the files that were given them."""
    pairs = {pair for each in by_file for pair in each.items()}
    return frozenset(sentence for sentence, _ in pairs if (sentence, True) not in pairs)


def _states_zone(cells: pd.DataFrame, options: FileOptions, time: str | None) -> bool:
    sample = cells.iloc[:: len(cells) // SAMPLE_ROWS + 1]
    try:
        times = parse_times(sample, options.model_copy(update={"timezone": None}), time)
    except InputError:  # as when only some rows state one
        return False
    return times.dt.tz is not None

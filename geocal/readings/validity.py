"""A provider's marks of good and bad readings.

The same code means opposite things to different agencies, so only marks that leave no doubt are
read unasked. Others stop the reader until the user says which are good.
"""

import re
from collections.abc import Callable, Collection, Mapping

import pandas as pd

from geocal.errors import InputError
from geocal.flags import Flag
from geocal.readings.cells import MISSING_MARKERS, as_text, by_distinct, distinct_cells
from geocal.readings.headers import best_named, listed, named_column
from geocal.readings.lexicon import RANKS, name_and_unit, pollutant_in, ranks_of, weather_in
from geocal.settings import FileOptions

OK = Flag.OK.value
_OURS = {flag.value for flag in Flag}
_GOOD = (
    r"v|ok|good|pass(ed)?|normal|checked|raw|preliminary|provisional.*"
    r"|(not |un)?(verified|ratified)|v[aá]lid(e|o|a|ated)?|gültig|-?0+(\.0+)?"
)
_BAD = (
    r"(inv[aá]lid|not.valid|ungültig|suspect|fault|fail|error|reject|maint|calibrating|calibration)"
    r".*|missing"
)
# The ranks of the lexicon's headers that say "is good", and of those that may be about anything.
_SAYS_VALID, _VAGUE = 1, 3
# By that rank, the patterns of bad and of good marks. Bad ones are tried first.
_MARKS = {
    _SAYS_VALID: (rf"{_BAD}|bad|false|f|no|n|0+(\.0+)?|-[\d.]+", rf"{_GOOD}|true|t|yes|y|\d[\d.]*"),
    _VAGUE: (_BAD, _GOOD),
}
_USUAL_MARKS = f"{_BAD}|bad", _GOOD
_VALIDITY = {"valid", "Valid", "VALID", "invalid", "Invalid"}


def own_columns(table: pd.DataFrame, value: str, name: str) -> list[str]:
    """Columns such as `NO2 flag` or `unit_NO2`, which are our column `name` for `value` alone."""
    return [header for header in table if name in _ranks_beside(header, value)]


def flag_column(table: pd.DataFrame, value: str, options: FileOptions) -> str | None:
    """The header of the marks that go with the column `value`."""
    if "flag" in options.columns:
        return named_column(table, "flag", options)
    # Under any header that is about no other quantity, two words show what a column is.
    marked = [
        header
        for header, cells in zip(table, distinct_cells(table), strict=False)
        if cells & _VALIDITY and not (pollutant_in(header) or weather_in(header))
    ]
    free = [header for header in table if header not in options.columns.values()]
    found = own_columns(table, value, "flag") + best_named(free, "flag") + marked
    return next((header for header in found if header in free), None)


def flags_of(
    table: pd.DataFrame,
    header: str | None,
    value: str,
    options: FileOptions,
    legend: Mapping[str, str] | None = None,
    warn: Callable[[str], object] = str,
) -> pd.Series:
    """What the column `header` says is wrong with each row's `value`, or "ok".

    `legend` has the meaning of each code, if a title gives it. Unknown marks are an error. But
    under a header such as `status` they are good, and `warn` is told if they look like codes.
    """
    if header is None:
        return pd.Series(OK, table.index, dtype="str")
    kind = (_ranks_beside(header, value) or ranks_of(header)).get("flag", 0)
    is_named = "flag" in options.columns

    def read_marks(marks: pd.Series) -> pd.Series:
        valid = options.valid and list(map(str.lower, options.valid))
        words = marks.str.replace(r"\s.*", "", regex=True) if legend else marks
        words = (words if valid else words.replace(legend or {})).str.lower()
        if kind == _VAGUE and not (is_named or words.isin(valid or []).any()):
            valid = None  # those are another table's marks
        flags = pd.Series([_flag(word, kind, valid, is_named) for word in words], dtype="str")
        # A mark that every row has tells no readings apart.
        if flags.hasnans and len(flags) > 1:
            question = (
                f"the column {header!r} marks readings with {listed(sorted(marks[:99]))}. Give "
                'each good mark with `valid`, or ignore the column with `columns={"flag": ""}`.'
            )
            if kind != _VAGUE:
                raise InputError(question)
            if marks.str.fullmatch("-?[0-9A-Za-z]{0,2}").all():
                warn(f"all are read as good, though {question}")
        return flags.fillna(OK)

    return by_distinct(table[[header]].iloc[:, 0], read_marks)


def stated_flags(table: pd.DataFrame, options: FileOptions) -> pd.Series:
    """What is wrong with each whole row, or "ok", by geocal's own flags or those the user names."""
    found = best_named(table, "flag")
    header = (
        found[0]
        if len(found) == 1 and "flag" not in options.columns
        else named_column(table, "flag", options)
    )
    if header is None or "flag" in options.columns or options.valid is not None:
        return flags_of(table, header, "", options)
    marks = as_text(table[header]).str.lower()
    return marks.where(marks.isin(_OURS) & (header.lower() == "flag"), OK)


def _ranks_beside(header: str, value: str) -> dict[str, int]:
    """The ranks of what a header has beside the name of `value`."""
    word, stem = name_and_unit(header)[0], name_and_unit(value)[0]
    rest = word.removeprefix(stem) if word.startswith(stem) else word.removesuffix(stem)
    return RANKS.get(rest, {}) if rest != word else {}


def _flag(mark: str, kind: int, valid: Collection[str] | None, is_named: bool) -> str | None:
    """A mark as one of our flags, or None if its meaning is in doubt."""
    bad = mark if mark in _OURS - {OK} else Flag.INVALID.value
    if valid is not None:
        return OK if mark in ("", *valid) else bad
    if mark in _OURS and kind != _VAGUE:
        return mark
    bad_marks, good_marks = _MARKS.get(kind, _USUAL_MARKS)
    if re.fullmatch(bad_marks, mark):
        return bad
    if re.fullmatch(good_marks, mark) or mark in MISSING_MARKERS:
        return OK
    return bad if is_named else None

"""Cells become text and numbers, however a spreadsheet or an agency wrote them."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa

from geocal.errors import InputError
from geocal.readings.headers import FIRST_COLUMNS
from geocal.settings import FileOptions

Cells = TypeVar("Cells", pd.Series, pd.DataFrame)
SAMPLE_ROWS = 250
MISSING_MARKERS = (
    "", "-", "--", "---", "—", ".", "?", "na", "n/a", "n.a.", "#n/a", "nan", "nat", "nd", "n.d.",
    "nr", "null", "none", "nodata", "no data", "missing",
)  # fmt: skip
_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+|\d{1,3}(?:,\d{3})+\.\d+|\d{1,3},\d{3})(?:e[+-]?\d+)?"
# 1,234 is a thousand in one country and one and a bit in the next.
_TWO_READINGS = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"
_WITH_DECIMALS = {
    ".": r"[+-]?(?:\d*\.\d+(?:e[+-]?\d+)?|\d{1,3}(?:,\d{3})+\.\d+)",
    ",": r"[+-]?(?:\d*,\d+(?:e[+-]?\d+)?|\d{1,3}(?:\.\d{3})+,\d+)",
}
# Units that need no conversion, and the signs that only decorate a number.
_DECORATION = r"^'|\s*(?:[uµμ]g/m[3³]|%|°c?)$"


def as_text(cells: pd.Series) -> pd.Series:
    """Cells as text without padding. Blanks are empty, and 7.0 from a typed file is 7."""
    if cells.dtype.kind == "f":
        known = cells.dropna().to_numpy(dtype=float)
        if (abs(known) < 2**63).all() and (known % 1 == 0).all():
            cells = cells.astype(float).astype("Int64")
    return cells.astype("str").fillna("").str.strip()


def by_distinct(cells: pd.Series, convert: Callable[[pd.Series], Cells]) -> Cells:
    """`convert(as_text(cells))`, worked out once for each distinct text."""
    codes, distinct = pd.factorize(as_text(cells))
    return convert(pd.Series(distinct, name=cells.name)).iloc[codes].set_axis(cells.index)


def some_rows(table: Cells) -> Cells:
    """The first rows of a table, and as many from all over the rest."""
    rows = np.arange(len(table))
    return table[(rows < SAMPLE_ROWS) | (rows % (len(table) // SAMPLE_ROWS + 1) == 0)]


def distinct_cells(table: pd.DataFrame) -> list[set[str]]:
    """For each of a table's first columns, the texts in `some_rows`, which show what it holds."""
    columns = some_rows(table.iloc[:, : 2 * FIRST_COLUMNS]).to_numpy(object).T
    return [{str(cell).strip() for cell in cells[pd.notna(cells)]} - {""} for cells in columns]


def is_missing(cells: pd.Series, options: FileOptions) -> pd.Series:
    """Which cells are blank or hold a marker such as NA."""
    markers = [*MISSING_MARKERS, *(marker.strip().lower() for marker in options.missing)]
    return as_text(cells).str.lower().isin(markers)


def parse_numbers(
    table: pd.DataFrame, column: str, options: FileOptions | None = None
) -> pd.Series:
    """One column of a table as numbers.

    Parameters
    ----------
    table
        From `read_table`.
    column
        A header, exactly as the table has it.
    options
        Where the column does not show its decimal mark, `decimal` or the rest of the table does.
        Placeholders such as -999 stay numbers unless `missing` lists them.

    Returns
    -------
    pandas.Series
        Floats, with NaN for markers such as NA and for text such as 455#.

    Examples
    --------
    >>> parse_numbers(pd.DataFrame({"pm25": ["12,5", "1.234", "NA"]}), "pm25").tolist()
    [12.5, 1234.0, nan]
    """
    return numbers(table[column], with_decimal_mark(options or FileOptions(), table))


def with_decimal_mark(options: FileOptions, table: pd.DataFrame) -> FileOptions:
    """`options`, with the decimal mark that the top of the table shows, if it has none."""
    top = table.iloc[:SAMPLE_ROWS, :FIRST_COLUMNS].select_dtypes("str").to_numpy().ravel()
    shown = options.decimal or _decimal_mark(as_text(pd.Series(top, dtype="str")).str.lower())
    return options.model_copy(update={"decimal": shown})


def numbers(cells: pd.Series, options: FileOptions, *, thousands: bool = True) -> pd.Series:
    """Cells as floats. Degrees have no `thousands`, so their mark is always a decimal one."""
    found: Any = None
    if cells.dtype.kind in "iuf" or not (thousands and options.decimal == ","):
        found = _plain_numbers(cells)
    if found is None:
        found = by_distinct(cells, lambda text: _written_numbers(text, cells, options, thousands))
    markers = pd.to_numeric([each.replace(",", ".") for each in options.missing], errors="coerce")
    usable = np.isfinite(found) & ~np.isin(found, markers)
    return pd.Series(np.where(usable, found, np.nan), cells.index, name=cells.name)


def _plain_numbers(cells: pd.Series) -> np.ndarray | None:
    """The fast way, for columns that hold nothing but numbers and blanks."""
    try:
        array = pa.array(cells, from_pandas=True)
        # By way of text, a float32 12.3 stays 12.3.
        if array.type != pa.float64():
            array = array.cast(pa.large_string()).cast(pa.float64())
    except (pa.ArrowException, OverflowError):
        return None
    return np.asarray(array)


def _written_numbers(
    written: pd.Series, cells: pd.Series, options: FileOptions, thousands: bool
) -> pd.Series:
    text = written.str.normalize("NFKC").str.lower().str.replace("−", "-")
    text = text.str.replace(_DECORATION, "", regex=True)
    text = text.str.replace(r"(\d)[ '’](\d{3})", r"\1\2", regex=True)
    unsure = text.str.fullmatch(_TWO_READINGS) & thousands
    mark = _decimal_mark(text) or options.decimal
    if unsure.any() and options.decimal not in (None, mark):
        raise InputError(
            f"{cells.name!r} has numbers with the decimal mark {mark!r}, and not "
            f"{options.decimal!r}, so {written[unsure].iloc[0]!r} is in doubt. Check `decimal`."
        )
    if mark is None:
        for cell in written[unsure & text.str.contains(",")]:
            raise InputError(
                f"{cell!r} in row {as_text(cells).eq(cell).idxmax()} of {cells.name!r} may have a "
                'decimal comma or a thousands separator. Give `decimal=","` or `decimal="."`.'
            )
    is_comma = text.str.fullmatch(_WITH_DECIMALS[","]).where(~unsure, mark == ",")
    text = text.mask(is_comma, text.str.replace(".", "").str.replace(",", "."))
    return text.where(text.str.fullmatch(_NUMBER)).str.replace(",", "").astype(float)


def _decimal_mark(text: pd.Series) -> str | None:
    """The mark in the numbers that can be read only one way, if they all agree."""
    clear = text[~text.str.fullmatch(_TWO_READINGS)]
    marks = [mark for mark, form in _WITH_DECIMALS.items() if clear.str.fullmatch(form).any()]
    return marks[0] if len(marks) == 1 else None

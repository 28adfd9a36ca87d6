"""Self-contained HTML pages, from the Jinja templates in `templates/`.

A template holds a page's markup and sentences, and is given figures that Python has worked out.
In HTML every value is escaped, so users' text stays text.
A page has no script and loads nothing.
"""

import re
from base64 import b64encode
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime
from io import BytesIO
from string import Formatter
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape
from markupsafe import Markup, escape
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from geocal import __version__
from geocal.report.drawing import NotAvailable
from geocal.report.fonts import fit_fonts
from geocal.spreadsheet import csv_bytes
from geocal.towns import CREDIT
from geocal.words import counted

DOTS_PER_INCH = 170
UNKNOWN = "–"
CSV_DECIMALS = 4
MOST_ROWS = 25
DATE = re.compile(r"\b\d{4}-\d\d-\d\d( \d\d:\d\d)?\b")
# A cell that starts with a digit, or is unknown, and has no word longer than "to" or "of".
NUMBER = re.compile(r"(–|[-+−<>≤≥]? ?\d)(?!.*[^\W\d]{3})")


def render_page(template: str, **values: Any) -> str:
    """A template, filled. `base.html` lists the parts that a page may use."""
    page = _ENVIRONMENT.get_template(template).render(values, written=datetime.now(UTC))
    return page.lstrip()


def local(time: pd.Timestamp | str, timezone: str) -> str:
    """A time on the region's clock. Where the clock shows it twice, it says which is meant.

    >>> [local(f"2025-10-26T0{hour}:00Z", "Europe/Warsaw") for hour in (0, 1, 2)]
    ['2025-10-26 02:00 CEST', '2025-10-26 02:00 CET', '2025-10-26 03:00']
    """
    moment = pd.Timestamp(time).tz_convert(timezone)
    is_twice = pd.isna(moment.tz_localize(None).tz_localize(timezone, ambiguous="NaT"))
    return moment.strftime("%Y-%m-%d %H:%M %Z" if is_twice else "%Y-%m-%d %H:%M")


def fmt(value: Any, style: str = "") -> str:
    """A value in a style of Python's `format`. A float has two decimals by default.

    >>> fmt(0.25, ".0%"), fmt(-0.001), fmt("text"), fmt(None)
    ('25%', '0.00', 'text', '–')
    """
    usual = "z,.2f" if isinstance(value, float) else ""
    return UNKNOWN if pd.isna(value) else format(value, style or usual)


def dated(text: str) -> Markup:
    """Text in which no date breaks across lines."""
    return Markup(DATE.sub(r"<time>\g<0></time>", str(escape(text))))


class Table:
    """Rows in words, with their times on the clock of a `timezone`.

    Parameters
    ----------
    wording : mapping
        By heading, how to word a row, such as ``"{low:.0f} to {high:.0f}"``. A column of nothing
        but dashes is left out. With no wording, each column of `rows` is shown under its own name.
    """

    def __init__(self, rows: pd.DataFrame, wording: Mapping[str, str], timezone: str) -> None:
        self.rows = rows.copy()
        self.wording = wording
        for name in rows.select_dtypes("datetimetz"):
            self.rows[name] = rows[name].map(lambda time: local(time, timezone), "ignore")

    def columns(self, shown: int) -> dict[str, list[str]]:
        """The cells of the first rows, by heading."""
        rows = self.rows.head(shown).to_dict("records")
        if not self.wording:
            return {name: [fmt(row[name]) for row in rows] for name in self.rows}
        columns = {name: [_worded(row, how) for row in rows] for name, how in self.wording.items()}
        return {name: cells for name, cells in columns.items() if set(cells) != {UNKNOWN}}

    def csv(self) -> str:
        """Every row, in base 64. Inside the page, it is mailed, and withdrawn, with the page."""
        rows = self.rows.filter(_fields("".join(self.wording.values())) or self.rows.columns)
        return b64encode(csv_bytes(rows.round(CSV_DECIMALS))).decode()


def _fields(wording: str) -> list[str]:
    return list(dict.fromkeys(name for _, name, _, _ in Formatter().parse(wording) if name))


def _worded(row: dict[str, Any], wording: str) -> str:
    """A range whose two ends read the same is given once."""
    if any(pd.isna(row.get(name)) for name in _fields(wording)):
        return UNKNOWN
    return re.sub(r"^(\S+) to \1$", r"\1", wording.format_map(row))


class Plot:
    """A figure for a page.

    Attributes
    ----------
    marks : dict
        The words that no font could draw, each with the mark that stands for it.
    columns : int
        How many panels stand side by side.
    """

    def __init__(self, figure: Figure) -> None:
        self.figure = figure
        self.marks = fit_fonts(figure)
        self.columns = len({round(panel.bbox.x0) for panel in figure.subfigs})

    def pictures(self) -> Iterator[tuple[str, str]]:
        """Each panel's title, and its WebP in base 64. They are apart so as to stack on a phone."""
        self.figure.set_dpi(DOTS_PER_INCH)
        pixels, size = FigureCanvasAgg(self.figure).print_to_buffer()
        whole = Image.frombytes("RGBA", size, pixels).convert("RGB")
        for panel in self.figure.subfigs:
            left, bottom, right, top = map(int, panel.bbox.extents)
            picture = whole.crop((left, whole.height - top, right, whole.height - bottom))
            encoded = BytesIO()
            picture.save(encoded, "webp", quality=85, method=2)
            yield panel.axes[0].get_title("left"), b64encode(encoded.getvalue()).decode()


def attempt(make: Callable[..., Any], *arguments: Any) -> Any:
    """What a function gives, or the sentence that says why it is not available."""
    try:
        return make(*arguments)
    except NotAvailable as why:
        return str(why)


_ENVIRONMENT = Environment(
    loader=PackageLoader("geocal.report"),
    autoescape=select_autoescape(disabled_extensions=["txt"], default=True),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    extensions=["jinja2.ext.do"],
)
_ENVIRONMENT.filters.update(counted=counted, dated=dated, fmt=fmt, local=local)
_ENVIRONMENT.tests.update(known=pd.notna, numeric=NUMBER.match)
_ENVIRONMENT.globals.update(
    Plot=Plot,
    Table=Table,
    attempt=attempt,
    most_rows=MOST_ROWS,
    towns_credit=CREDIT,
    version=__version__,
)

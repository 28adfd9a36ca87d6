"""The report on one hour. Its words are in `templates/hour.html`."""

from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd

from geocal.period.instruments import naming_sensors
from geocal.period.places import worst_place
from geocal.publish import stored
from geocal.publish.folder import Folder, OutputFolder
from geocal.publish.summary import StoredSummary, scale_of
from geocal.report import hour_plots
from geocal.report.diagnostics import gwr_diagnostics
from geocal.report.hour_view import SMALLEST_GROUP, HourView, load_hour
from geocal.report.map_report import render_report
from geocal.report.period_view import PeriodView
from geocal.storage import write_text
from geocal.times import HOUR, stamp

ATTENTION = ["source", "id", "problem", "since", "gain"]


def write_hour_report(folder: Folder, hour: str | datetime) -> Path:
    """Write the report on one hour, as `reports/<stamp>.html` in an output folder.

    The figures are numbered as in Chu, Ali and He (2020), and each has a `plot_` function here. As
    in that paper, a residual is the reading minus the estimate. Tables give the area in each
    category, the scores, the readings left out, each gridded input's effect, the sensors that need
    attention, and `gwr_diagnostics`. An hour with no map is refused.

    Parameters
    ----------
    folder : OutputFolder or path
        The output folder.
    hour : str or datetime
        The start of the hour. With no offset, it is read in the region's time zone.

    Returns
    -------
    pathlib.Path
        The page.

    Examples
    --------
    >>> write_hour_report("maps", "2025-01-15T08:00Z").name
    '20250115T0800Z.html'
    """
    folder = OutputFolder(folder)
    with naming_sensors(folder):
        view = load_hour(folder, hour)
        summary = view.summary
        start = pd.Timestamp(summary["start"])
        listed = pd.DataFrame(summary["attention"], columns=ATTENTION)
        period = PeriodView(folder, summary, {start: summary}, {}, (start, start + HOUR))
        page = render_report(
            "hour.html",
            period,
            view=view,
            plots=hour_plots,
            diagnose=gwr_diagnostics,
            air=MappedAir(view) if view.rasters and summary["counts"]["cells"] else None,
            calibrations=_calibrations(summary),
            listed=listed.assign(since=pd.to_datetime(listed["since"], utc=True)),
            unnamed=_unnamed_problems(folder, start, period.restricted),
            stamp=stamp(start),
            smallest_group=SMALLEST_GROUP,
        )
    path = folder.public / "reports" / f"{stamp(start)}.html"
    write_text(path, page)
    return path


class MappedAir:
    """What an hour's map says.

    Attributes
    ----------
    values : numpy.ndarray
        Those of the mapped cells. [µg/m³]
    categories : pandas.DataFrame
        The bands of the map's scale that occur, with their `cells` and `share`.
    """

    def __init__(self, view: HourView) -> None:
        surface = view.rasters["estimate"]
        self.worst_place = worst_place(surface)
        self.values = surface.values[np.isfinite(surface.values)]
        scale = scale_of(view.summary)
        cells = pd.Series(scale.category(self.values)).value_counts()
        bands = pd.DataFrame(scale.categories).assign(cells=cells, share=cells / cells.sum())
        self.categories = bands.dropna(subset="cells")


def _calibrations(summary: StoredSummary) -> pd.DataFrame:
    return pd.DataFrame(
        {"kind": kind, **fit, **fit["global"], "km": (fit["bandwidth_m"] or np.nan) / 1000}
        for kind, fit in summary["calibrations"].items()
    )


def _unnamed_problems(folder: OutputFolder, start: pd.Timestamp, sources: set[str]) -> int | None:
    """How many sensors that may not be named need attention. None without the private folder."""
    if not folder.private_hour(start).exists():
        return None
    listed = stored.read_summary(folder, start, private=True)["attention"]
    return sum(entry.get("source") in {*sources, "", None} for entry in listed)

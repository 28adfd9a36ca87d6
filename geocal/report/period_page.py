"""The report on a period. Its words are in `templates/period.html` and `templates/air.html`."""

from pathlib import Path
from typing import Unpack

import numpy as np
import pandas as pd

from geocal.errors import InputError
from geocal.period.air import summarise_air
from geocal.period.instruments import instruments_in, naming_sensors
from geocal.period.maps import HourlyMaps, Moment
from geocal.period.population import Geography
from geocal.progress import Track, untracked
from geocal.publish.folder import Folder, OutputFolder
from geocal.publish.names import hour_files
from geocal.report import air_plots, period_plots
from geocal.report.air_findings import AirFindings
from geocal.report.map_report import render_report
from geocal.report.period_view import PeriodView, load_period
from geocal.report.scores import IDW, MAP, RIVALS, WITHOUT_SENSORS
from geocal.spreadsheet import write_csv
from geocal.storage import write_text
from geocal.times import iso

PRIVATE_LIST = "reports/instruments.csv"


def write_period_report(
    folder: Folder,
    start: Moment = None,
    end: Moment = None,
    *,
    timezone: str | None = None,
    limits: str | float | None = None,
    track: Track = untracked,
    **geography: Unpack[Geography],
) -> Path:
    """Write the report on a period, as `reports/period.html` in an output folder.

    Its sections are the air, hotspots, districts, days above the limits, exposure, episodes,
    whether the sensors helped, accuracy, gaps, sensors that need attention, and every instrument.
    The region's mean is over its people if they are given, and otherwise over its area.

    Parameters
    ----------
    folder : OutputFolder or path
        The output folder.
    start, end : str or datetime, optional
        The first hour to use and the first not to. With no offset they are local times.
    timezone : str, optional
        The zone whose days are meant. By default, the region's.
    limits : str or float, optional
        Daily limits: "who", "eu", "us", a number [µg/m³], or several with commas. The first is
        mapped. By default, all three.
    track : callable, optional
        Wraps each long loop, given its steps and a description, to show progress.
    **geography
        `districts`, `name_column`, `layer`, `population` and `population_unit`, as the flags of
        `geocal report`.

    Returns
    -------
    pathlib.Path
        The page.

    Notes
    -----
    An episode is a stretch in which the region's 24-hour running mean is in its highest quarter.
    The sensors are credited only with the gain over the map without them, and under 3% is none. The
    page lists each hour that was worse than that map by 20% and 1 µg/m³. Hours of `paper`, and
    those mapped before version 0.3, lack that score, so they are compared with IDW.

    Examples
    --------
    >>> write_period_report("maps", "2025-01-15", "2025-01-16", limits="who").name
    'period.html'
    """
    folder = OutputFolder(folder)
    with naming_sensors(folder):
        period = load_period(folder, start, end, timezone)
        try:
            maps = _maps(period, track)
        except InputError:
            if any(value is not None for value in (limits, *geography.values())):
                raise
            maps = None
        air = summarise_air(maps, limits=limits, **geography) if maps else None
        page = render_report(
            "period.html",
            period,
            covers=map(iso, period.span),
            plots=period_plots,
            air_plots=air_plots,
            air=air,
            found=AirFindings(air) if air and np.isfinite(air.mean[0]).any() else None,
            contest=HourlyContest(period.hours),
            instruments=_problems_first(period.instruments),
            unnamed=_list_in_private(period),
            private_list=PRIVATE_LIST,
        )
    path = folder.public / "reports" / "period.html"
    write_text(path, page)
    return path


class HourlyContest:
    """The map's held-out RMSE against its rival's, hour by hour.

    Attributes
    ----------
    rival : str
        The map without the sensors or, in a period that has no such score, the baseline.
    tested, won : int
        How many hours with sensors have both scores, and in how many the map clearly did better.
    lost : pandas.DataFrame
        The rows of the hours in which it clearly did worse, the largest loss first.
    largest : pandas.DataFrame
        Those of the hours with the largest error.
    """

    # One RMSE is clearly worse than another if it is higher by this share, and by this much.
    SHARE = 0.2
    LEAST = 1  # [µg/m³]
    SHOWN = 5

    def __init__(self, hours: pd.DataFrame) -> None:
        estimate = WITHOUT_SENSORS if hours[f"{WITHOUT_SENSORS}.n"].any() else IDW
        self.rival = RIVALS[estimate]
        hours = hours.reset_index(names="start")
        own = hours[f"{MAP}.rmse"]
        rival = hours[f"{estimate}.rmse"]
        loss = (own - rival)[hours["sensors"] > 0].dropna().sort_values(ascending=False)
        self.tested = len(loss)
        self.won = (-loss).gt(np.fmax(self.SHARE * own, self.LEAST)).sum()
        is_lost = loss > np.fmax(self.SHARE * rival[loss.index], self.LEAST)
        # A table's wording cannot name a column that has dots.
        hours.columns = hours.columns.str.replace(".", "_")
        self.lost = hours.loc[loss.index[is_lost]]
        self.largest = hours.loc[own.dropna().nlargest(self.SHOWN).index]


def _maps(period: PeriodView, track: Track) -> HourlyMaps:
    name = period.summary["pollutant"]
    drawn = [
        hour
        for hour in period.hours.index
        if (period.folder.hour(hour) / hour_files(name, hour)["estimate"]).exists()
    ]
    if not drawn:
        raise InputError("These hours have no rasters. Map them with raster among `products`.")
    return HourlyMaps(period.folder, *period.span, period.summary["timezone"], track, drawn)


def _problems_first(lines: pd.DataFrame) -> pd.DataFrame:
    lines = lines.assign(
        fine=lines["problem"].isna(),
        problem=lines["problem"].str.replace("_", " "),
        name=lines["name"].replace("", None).where(lines["name"] != lines["id"]),
    )
    return lines.sort_values(["fine", "used", "id"])


def _list_in_private(period: PeriodView) -> pd.DataFrame | None:
    """Write the private list of every instrument, and give the sensors that the page only counts.

    None if no source is restricted, or the private folder is not at hand.
    """
    folder = period.folder
    hours = list(period.hours.index)
    if not (period.restricted and any(folder.private_hour(hour).exists() for hour in hours)):
        return None
    lines = instruments_in(folder, hours, private=True)
    write_csv(lines, folder.private / PRIVATE_LIST)
    return lines[(lines["role"] == "sensors") & lines["source"].isin([*period.restricted, ""])]

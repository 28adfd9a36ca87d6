"""A page for each sensor's owner, with its readings as CSV."""

import re
import shutil
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from geocal.errors import InputError
from geocal.mapping.qc.health import DAY, FLAGS
from geocal.period.instruments import (
    IDENTITY,
    WEEKLY_GAINS,
    HealthRecord,
    health_record,
    naming_sensors,
)
from geocal.period.maps import MIN_COVERAGE, Moment
from geocal.pollutants import POLLUTANTS
from geocal.progress import Track, untracked
from geocal.publish.folder import Folder, OutputFolder
from geocal.publish.names import column_names
from geocal.publish.ownership import is_report
from geocal.publish.reports import SENSOR_PAGES, remove_sensor_pages
from geocal.report.period_view import PeriodView, load_period
from geocal.report.templating import local, render_page
from geocal.settings.webmap import shipped_phrases
from geocal.spreadsheet import write_csv
from geocal.storage import sha256
from geocal.times import HOUR

CALIBRATED = "value", "low", "high"
SERIES = ["raw", *CALIBRATED, "neighbours", "flag"]
LINES = ["value", "raw", "neighbours"]
# An id that is a safe name for a file everywhere. Windows keeps some names for devices.
PLAIN_ID = re.compile(r"(?!(index|con|prn|aux|nul|com\d|lpt\d)$)[a-z0-9][\w-]{0,63}", re.I | re.A)


def write_sensor_pages(
    folder: Folder,
    start: Moment = None,
    end: Moment = None,
    *,
    timezone: str | None = None,
    track: Track = untracked,
) -> Path:
    """Write a page and a CSV file for each sensor, in `reports/sensors/` in an output folder.

    Sensors that may not be published get theirs in the private folder.

    A page has the sensor's state and what to do, its readings beside its neighbours', its weekly
    gains and its daily means, for up to eight weeks. The CSV file has `id`, the local `start`,
    `pm25_raw`, `pm25`, `pm25_low`, `pm25_high`, `pm25_neighbours` and `flag`. Both are named by the
    id, or by a code if the id is shared or is unsafe as a name. Hidden and indoor devices get none.
    A run deletes pages that are older than `keep_maps_days`.

    Parameters
    ----------
    folder, start, end, timezone, track
        As in `write_period_report`.

    Returns
    -------
    pathlib.Path
        The index of the public pages.

    Examples
    --------
    >>> write_sensor_pages("maps").name
    'index.html'
    """
    # This imports Folium, which the other pages need not wait for.
    from geocal.publish.web.index import link_sensor_pages

    folder = OutputFolder(folder)
    with TemporaryDirectory() as scratch:
        with naming_sensors(folder):
            period = load_period(folder, start, end, timezone)
            hours = list(period.hours.index)
            if not any((folder.hour(hour) / "sensors.csv").exists() for hour in hours):
                raise InputError("These hours have no tables. Map them with points in `products`.")
            shown = health_record(folder, "sensors", hours, also=CALIBRATED)
            names = _write_all(shown, shown.lines, period, Path(scratch, "public"), track)
            if any(folder.private_hour(hour).exists() for hour in hours):
                full = health_record(folder, "sensors", hours, private=True, also=CALIBRATED)
                is_shown = full.series["flag"].columns.isin(shown.series["flag"].columns)
                if not is_shown.all():
                    _write_all(full, full.lines[~is_shown], period, Path(scratch, "private"), track)
                    _install(Path(scratch, "private"), folder.private)
        _install(Path(scratch, "public"), folder.public)
    # The map knows a sensor by its id alone.
    ids = shown.lines["id"].drop_duplicates(keep=False)
    link_sensor_pages(folder, dict(zip(ids, names[ids.index] + ".html", strict=True)))
    return folder.public / SENSOR_PAGES / "index.html"


def _install(made: Path, top: Path) -> None:
    target = top / SENSOR_PAGES
    # Pages go first, since a table is known to be ours by its page.
    files = sorted(made.iterdir(), key=lambda file: file.suffix != ".html")
    for path in (target / file.name for file in files):
        if path.exists() and not is_report(path.with_suffix(".html")):
            raise InputError(f"{path} was not written by geocal, which would replace it. Move it.")
    remove_sensor_pages(top)
    target.mkdir(parents=True, exist_ok=True)
    for file in files:
        shutil.move(file, target)


def _file_names(lines: pd.DataFrame) -> pd.Series:
    """The id where that is safe and no other sensor's, even on a disk that ignores case."""
    ids = lines["id"].astype(object)
    plain = ids.map(PLAIN_ID.fullmatch).notna() & ~ids.map(str.lower).duplicated(keep=False)
    keys = (repr(key) for key in lines[IDENTITY].itertuples(index=False, name=None))
    return ids.where(plain, [f"_{sha256(key)[:16]}" for key in keys])


def _write_all(
    record: HealthRecord, lines: pd.DataFrame, period: PeriodView, into: Path, track: Track
) -> pd.Series:
    """The pages of some of a record's lines, and an index. Returns their files' names."""
    into.mkdir()
    zone = period.summary["timezone"]
    pollutant = POLLUTANTS[period.summary["pollutant"]]
    tables = {name: record.series[name].sort_index()[period.span[0] :] for name in SERIES}
    hours = tables["flag"].index.tz_convert(zone)
    days = hours.strftime("%Y-%m-%d")
    dates = days.unique().rename("day")
    # Both are shaped (times, sensors, series).
    hourly = np.dstack([*tables.values()])
    daily = np.dstack([_daily_means(tables[name], days) for name in LINES])
    weeks = pd.date_range(end=days[-1], periods=len(WEEKLY_GAINS), freq="7D").date[::-1]
    starts = pd.Index([hour.isoformat(timespec="minutes") for hour in hours], name="start")
    headers = column_names(pollutant.name) | {"neighbours": f"{pollutant.name}_neighbours"}
    render = partial(
        render_page,
        pollutant=pollutant,
        zone=zone,
        span=[local(hours[0], zone), local(hours[-1] + HOUR, zone)],
        ticks=hours[[0, len(hours) // 2, -1]].strftime("%d %b %H:%M"),
        simulated=period.summary["simulated"],
        credits=period.credits,
        phrases=shipped_phrases("en"),
        min_coverage=MIN_COVERAGE,
    )

    lines = lines.assign(file=_file_names(lines), label=_labels(lines))
    for column in track(lines.index, "Writing sensors' pages"):
        line = lines.loc[column]
        own = pd.DataFrame(hourly[:, column].astype(float), starts, SERIES)
        heard = own.dropna(subset="flag").round(2).reset_index()
        heard.insert(0, "id", line["id"])
        heard["flag"] = FLAGS[heard["flag"].astype(int)]
        write_csv(heard.rename(columns=headers), into / f"{line['file']}.csv")
        page = render(
            "sensor.html",
            line=line,
            chart=LineChart(own[LINES]) if len(heard) else None,
            gains=pd.DataFrame({"week": weeks, "gain": line[WEEKLY_GAINS]}).dropna(),
            days=pd.DataFrame(daily[:, column], dates, LINES).dropna(how="all").reset_index(),
        )
        (into / f"{line['file']}.html").write_text(page, "utf-8")
    (into / "index.html").write_text(render("sensors.html", lines=lines), "utf-8")
    return lines["file"]


def _labels(lines: pd.DataFrame) -> pd.Series:
    labels = lines["id"].mask(lines["name"] != "", lines["name"] + " (" + lines["id"] + ")")
    return labels + ", " + lines["source"] if lines["source"].nunique() > 1 else labels


def _daily_means(hourly: pd.DataFrame, days: pd.Index) -> pd.DataFrame:
    by_day = hourly.groupby(days)
    return by_day.mean().where(by_day.count() >= MIN_COVERAGE * DAY)


class LineChart:
    """A table's columns as SVG paths, since matplotlib would take minutes over a network's pages.

    Attributes
    ----------
    width : int
        The box is a unit wide for each step, and `HEIGHT` high.
    levels : numpy.ndarray
        Round values for the grid, from zero up.
    """

    HEIGHT = 400

    def __init__(self, values: pd.DataFrame) -> None:
        self._values = values
        self.width = max(len(values) - 1, 1)
        self.levels = MaxNLocator(4).tick_values(0, np.nanmax(values.to_numpy(), initial=1))

    def path(self, column: str) -> str:
        """A line that breaks at NaN."""
        y = np.round(self.HEIGHT * (1 - self._values[column].to_numpy() / self.levels[-1]))
        x = np.flatnonzero(np.isfinite(y))
        # A line of no length shows a lone reading as a dot.
        forms = np.where(np.diff(x, prepend=-2) > 1, "M%d %dh0", "L%d %d")
        return "".join(forms.tolist()) % tuple(np.column_stack([x, y[x]]).flat)

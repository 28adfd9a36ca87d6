"""Every stored hour's summary, gathered into a few tables."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import chain
from typing import Any

import pandas as pd

from geocal.errors import InputError
from geocal.period.instruments import instruments_in
from geocal.period.maps import Moment, checked_zone, hours_within, local_moment, mapped_hours
from geocal.provenance import ROLES
from geocal.publish import OutputFolder, stored
from geocal.publish.folder import Folder
from geocal.publish.summary import StoredSummary, attributions
from geocal.report.scores import hour_row
from geocal.times import HOUR, within

NOT_RUN = "Never run, or no reason was recorded."
DAMAGED = "Its summary.json is missing or damaged."
GRID = ["name", "unit", "effect", "weight"]
# The rest of a summary is large, and is not kept for every hour of a year.
KEPT = (
    "method",
    "model",
    "simulated",
    "counts",
    "scores",
    "caveats",
    "grids",
    "sources",
    "credits",
)


class PeriodView:
    """What the public summaries of an output folder say, taken together.

    Attributes
    ----------
    span : tuple of pandas.Timestamp
        The start of the first hour and the end of the last, mapped or not.
    summary : dict
        The latest hour's, except that `simulated` is set if any hour is.
    hours : pandas.DataFrame
        By start in UTC: `method`, `model`, the usable `sensors` and `stations`, `coverage`, and
        each score as, for example, `held_out.map.rmse`.
    gaps : pandas.DataFrame
        `start`, `hours` and `reason` of each run of hours without a map.
    counts : pandas.DataFrame
        By flag, the readings of the `sensors` and of the `stations`.
    credits : list of str
        The attribution of every source used.
    caveats : collections.Counter
        How many hours have each of the summaries' `caveats`.
    grids : pandas.DataFrame
        Each gridded input's `name`, `unit` and `hours`, and its median `effect` and `weight`.
    restricted : set of str
        The sources whose sensors may not be published.
    """

    def __init__(
        self,
        folder: OutputFolder,
        summary: StoredSummary,
        summaries: Mapping[pd.Timestamp, Any],
        missing: dict[pd.Timestamp, str],
        span: tuple[pd.Timestamp, pd.Timestamp],
    ) -> None:
        every = summaries.values()
        self.folder = folder
        self.span = span
        self.summary = summary.copy()
        self.summary["simulated"] = any(each["simulated"] for each in every)
        self.hours = pd.DataFrame(map(hour_row, every), list(summaries))
        self.gaps = _runs(missing, list(summaries), *span)
        self.counts = pd.DataFrame(
            {role: pd.DataFrame(each["counts"][role] for each in every).sum() for role in ROLES}
        ).fillna(0)
        self.credits = list(dict.fromkeys(chain(*map(attributions, every))))
        self.caveats = Counter(_listed(every, "caveats"))
        self.restricted = {
            source["name"]
            for source in _listed(every, "sources")
            if source["role"] == "sensors" and not source["publish_sensors"]
        }
        grids = pd.DataFrame(_listed(every, "grids"), columns=GRID)
        grids = grids.astype({"effect": float, "weight": float})
        by_grid = grids.groupby(["name", "unit"], sort=False, dropna=False)
        self.grids = by_grid.median().assign(hours=by_grid.size()).reset_index()

    @cached_property
    def instruments(self) -> pd.DataFrame:
        """As `geocal.aggregate.instrument_table` gives them."""
        return instruments_in(self.folder, list(self.hours.index))

    @property
    def attention(self) -> pd.DataFrame:
        """The sensors that have a problem at the end, the longest-standing first."""
        listed = self.instruments.query("role == 'sensors'").dropna(subset="problem")
        return listed.sort_values(["since", "id"], ignore_index=True)


def load_period(
    folder: Folder,
    start: Moment = None,
    end: Moment = None,
    timezone: str | None = None,
) -> PeriodView:
    """Read the summaries of an output folder's hours, and its gaps. No raster is read.

    Parameters
    ----------
    folder : OutputFolder or path
        The output folder.
    start, end : str or datetime, optional
        The first hour to use and the first not to. With no offset they are local times.
    timezone : str, optional
        The zone whose days are meant. By default, the region's.

    Returns
    -------
    PeriodView
        Its `instruments` and `attention` are the rows of `instruments.csv`, for all instruments and
        for those with a problem.

    Examples
    --------
    >>> len(load_period("maps").hours)
    48
    """
    folder = OutputFolder(folder)
    every = mapped_hours(folder)
    newest = stored.newest_summary(folder)
    zone = checked_zone(timezone or (newest["timezone"] if newest else "UTC"))
    first = local_moment(start, zone)
    last = local_moment(end, zone)
    folder.check_fetched(first)
    starts = hours_within(every, first, last)
    missing = {hour: why for hour, why in folder.gaps().items() if within(hour, first, last)}
    summaries = {}
    for hour in starts:
        if summary := stored.summary_if_any(folder.hour(hour)):
            summaries[hour] = {key: value for key, value in summary.items() if key in KEPT}
            latest = summary
        else:
            missing[hour] = DAMAGED
    if not summaries:
        raise InputError(f"No hour in {folder.public} has a readable summary.json. Map them again.")
    latest["timezone"] = zone
    known = [*summaries, *missing]
    span = first or min(known), last or max(known) + HOUR
    return PeriodView(folder, latest, summaries, missing, span)


def _listed(summaries: Iterable[Any], key: str) -> list[Any]:
    return [entry for summary in summaries for entry in summary.get(key, [])]


def _runs(
    missing: dict[pd.Timestamp, str],
    mapped: list[pd.Timestamp],
    due: pd.Timestamp,
    end: pd.Timestamp,
) -> pd.DataFrame:
    """Consecutive hours without a map, joined where their reason is the same."""
    runs: list[list[Any]] = []
    for hour in sorted([*missing, *mapped, end]):
        if hour - due >= HOUR:
            runs.append([due, (hour - due) // HOUR, NOT_RUN])
        if hour in missing:
            if runs and runs[-1][2] == missing[hour] and runs[-1][0] + runs[-1][1] * HOUR == hour:
                runs[-1][1] += 1
            else:
                runs.append([hour, 1, missing[hour]])
        due = hour + HOUR
    return pd.DataFrame(runs, columns=["start", "hours", "reason"])

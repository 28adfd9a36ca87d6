"""Every stored hour's summary, gathered into a few tables."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from geocal.errors import InputError
from geocal.period.instruments import instruments_in
from geocal.period.maps import Moment, checked_zone, hours_within, local_moment, mapped_hours
from geocal.provenance import ROLES
from geocal.publish import OutputFolder, stored
from geocal.publish.folder import Folder
from geocal.publish.summary import StoredSummary, attributions
from geocal.report.scores import IDW, WITHOUT_SENSORS, hour_row
from geocal.times import HOUR, within

NOT_RUN = "Never run, or no reason was recorded."
DAMAGED = "Its summary.json is missing or damaged."
GRID = ["name", "unit", "effect", "weight"]


@dataclass(frozen=True, eq=False, repr=False)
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
    counts : dict
        Readings by flag, under `sensors` and `stations`.
    credits : list of str
    caveats : collections.Counter
        How many hours have each of the summaries' `caveats`.
    grids : pandas.DataFrame
        Each gridded input's `name`, `unit` and `hours`, and its median `effect` and `weight`.
    restricted : set of str
        The sources whose sensors may not be published.
    """

    span: tuple[pd.Timestamp, pd.Timestamp]
    summary: StoredSummary
    hours: pd.DataFrame
    gaps: pd.DataFrame
    counts: dict[str, Counter[str]]
    credits: list[str]
    caveats: Counter[str]
    grids: pd.DataFrame
    restricted: set[str]
    folder: OutputFolder

    @cached_property
    def instruments(self) -> pd.DataFrame:
        """As `geocal.aggregate.instrument_table` gives them."""
        return instruments_in(self.folder, list(self.hours.index))

    @property
    def attention(self) -> pd.DataFrame:
        """The sensors that have a problem at the end, the longest-standing first."""
        listed = self.instruments.query("role == 'sensors'").dropna(subset="problem")
        return listed.sort_values(["since", "id"], ignore_index=True)

    @property
    def rival(self) -> str:
        """The map without the sensors or, for hours that have none, the baseline."""
        return WITHOUT_SENSORS if self.hours[f"{WITHOUT_SENSORS}.n"].any() else IDW


def load_period(
    folder: Folder,
    start: Moment = None,
    end: Moment = None,
    timezone: str | None = None,
) -> PeriodView:
    """Read each hour's `summary.json`, and the gaps. The arguments are those of `HourlyMaps`."""
    folder = OutputFolder(folder)
    every = mapped_hours(folder)
    newest = stored.newest_summary(folder)
    zone = checked_zone(timezone or (newest["timezone"] if newest else "UTC"))
    first = local_moment(start, zone)
    last = local_moment(end, zone)
    folder.check_fetched(first)
    starts = hours_within(every, first, last)
    missing = {hour: why for hour, why in folder.gaps().items() if within(hour, first, last)}
    rows = {}
    effects = []
    restricted = set()
    caveats: Counter[str] = Counter()
    counts: dict[str, Counter[str]] = {role: Counter() for role in ROLES}
    credits: dict[str, None] = {}
    simulated = False
    for hour in starts:
        summary = stored.summary_if_any(folder.hour(hour))
        if summary is None:
            missing[hour] = DAMAGED
            continue
        latest = summary
        simulated |= summary["simulated"]
        rows[hour] = hour_row(summary)
        caveats.update(summary.get("caveats", []))
        effects += summary.get("grids", [])
        restricted |= restricted_sources(summary)
        credits |= dict.fromkeys(attributions(summary))
        for role in ROLES:
            counts[role].update(summary["counts"][role])
    if not rows:
        raise InputError(f"No hour in {folder.public} has a readable summary.json. Map them again.")
    latest["simulated"] = simulated
    latest["timezone"] = zone
    grids = pd.DataFrame(effects, columns=GRID).astype({"effect": float, "weight": float})
    by_grid = grids.groupby(["name", "unit"], sort=False, dropna=False)
    span = first or min([*rows, *missing]), last or max([*rows, *missing]) + HOUR
    return PeriodView(
        span,
        latest,
        pd.DataFrame.from_dict(rows, orient="index"),
        _runs(missing, list(rows), *span),
        counts,
        list(credits),
        caveats,
        by_grid.median().assign(hours=by_grid.size()).reset_index(),
        restricted,
        folder,
    )


def restricted_sources(summary: StoredSummary) -> set[str]:
    sources = (source for source in summary.get("sources", []) if source["role"] == "sensors")
    return {source["name"] for source in sources if not source["publish_sensors"]}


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

"""Every stored hour's summary, gathered into a few tables."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd

from geocal.aggregate.maps import checked_zone, local_moment
from geocal.errors import InputError
from geocal.flags import Flag
from geocal.mapping.summary import Attention
from geocal.provenance import ROLES
from geocal.publish import OutputFolder, stored
from geocal.publish.folder import Folder
from geocal.publish.summary import StoredSummary, attributions
from geocal.report.view import published
from geocal.times import HOUR, iso, within

ESTIMATES = {
    "held_out": ("map", "with_rejected", "stations_only", "raw_sensors"),
    "in_sample": ("spatial", "global", "raw_sensors"),
}
NOT_RUN = "Never run, or no reason was recorded."
DAMAGED = "Its summary.json is missing or damaged."
TABLE_HOURS = 24
ROWS_AT_ONCE = 500
# Flags that say nothing against the instrument.
BLAMELESS = [Flag.OK, Flag.MISSING, Flag.OUTSIDE_REGION, Flag.INDOOR, Flag.HIDDEN, Flag.WITHHELD]
GRID = ["name", "unit", "effect", "weight"]
ATTENTION = ["source", "id", "problem", "gain", "trust", "hours_listed", "last_listed"]


@dataclass(frozen=True, eq=False, repr=False)
class PeriodView:
    """What the public summaries of an output folder say, taken together.

    Attributes
    ----------
    summary : dict
        The latest hour's, except that `simulated` is set if any hour is.
    hours : pandas.DataFrame
        By start in UTC: `method`, `model`, the usable `sensors` and `stations`, `coverage`, and
        each score as, for example, `held_out.map.rmse`.
    gaps : pandas.DataFrame
        `start`, `hours` and `reason` of each run of hours without a map.
    attention : pandas.DataFrame
        Each listed sensor's `source`, `id`, latest `problem`, `gain` and `trust`, its
        `hours_listed` and when it was `last_listed`. The most recent and persistent come first.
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

    summary: StoredSummary
    hours: pd.DataFrame
    gaps: pd.DataFrame
    attention: pd.DataFrame
    counts: dict[str, Counter[str]]
    credits: list[str]
    caveats: Counter[str]
    grids: pd.DataFrame
    restricted: set[str]

    @property
    def span(self) -> tuple[pd.Timestamp, pd.Timestamp]:
        """The start of the first hour and the end of the last, mapped or not."""
        ends = [start + hours * HOUR for start, hours, _ in self.gaps.itertuples(index=False)]
        first, last = self.hours.index[[0, -1]]
        return min([first, *self.gaps["start"]]), max([last + HOUR, *ends])


def load_period(
    folder: Folder,
    start: str | datetime | None = None,
    end: str | datetime | None = None,
    timezone: str | None = None,
) -> PeriodView:
    """Read each hour's `summary.json`, and the gaps. The arguments are those of `HourlyMaps`."""
    folder, every = published(folder)
    newest = stored.newest_summary(folder)
    zone = checked_zone(timezone or (newest["timezone"] if newest else "UTC"))
    first, last = (None if time is None else local_moment(time, zone) for time in (start, end))
    if not (starts := [hour for hour in every if within(hour, first, last)]):
        raise InputError(
            f"No hour of that period has a map. The maps run from {iso(every[0])} up to "
            f"{iso(every[-1] + HOUR)}; change `start` or `end`."
        )
    missing = {hour: why for hour, why in folder.gaps().items() if within(hour, first, last)}
    rows: dict[pd.Timestamp, dict[str, Any]] = {}
    tables, effects, restricted = [], [], set()
    caveats: Counter[str] = Counter()
    listed: dict[tuple[str, str], dict[str, Any]] = {}
    counts: dict[str, Counter[str]] = {"sensors": Counter(), "stations": Counter()}
    credits: dict[str, None] = {}
    latest, simulated = None, False
    for hour in starts:
        summary = stored.summary_if_any(folder.hour(hour))
        if summary is None:
            missing[hour] = DAMAGED
            continue
        latest, simulated = summary, simulated or summary["simulated"]
        # A row takes ten times less memory in a table.
        if len(rows) == ROWS_AT_ONCE:
            tables.append(pd.DataFrame.from_dict(rows, orient="index"))
            rows = {}
        rows[hour] = hour_row(summary)
        caveats.update(summary.get("caveats", []))
        effects += [tuple(map(grid.get, GRID)) for grid in grids_in(summary)]
        restricted |= restricted_sources(summary)
        credits |= dict.fromkeys(attributions(summary))
        for role in ROLES:
            counts[role].update(summary["counts"][role])
        # Reading tables is slow, so it is done for the latest hours only.
        recent = hour > starts[-1] - TABLE_HOURS * HOUR
        for entry in attention_in(folder, summary) if recent else summary["attention"]:
            key = entry.get("source") or "", entry["id"]
            hours = listed[key]["hours_listed"] + 1 if key in listed else 1
            listed[key] = {**entry} | {"hours_listed": hours, "last_listed": hour}
    if latest is None:
        raise InputError(f"No hour in {folder.public} has a readable summary.json. Map them again.")
    latest["simulated"], latest["timezone"] = simulated, zone
    table = pd.concat([*tables, pd.DataFrame.from_dict(rows, orient="index")])
    grids = pd.DataFrame(effects, columns=GRID).astype({"effect": float, "weight": float})
    by_grid = grids.groupby(["name", "unit"], sort=False, dropna=False)
    attention = pd.DataFrame(list(listed.values()), columns=ATTENTION)
    attention = attention.sort_values(
        ["last_listed", "hours_listed", "trust", "id"], ascending=[False, False, True, True]
    )
    return PeriodView(
        latest,
        table,
        _runs(missing, list(table.index), first, last),
        attention.reset_index(drop=True),
        counts,
        list(credits),
        caveats,
        by_grid.median().assign(hours=by_grid.size()).reset_index(),
        restricted,
    )


def grids_in(summary: Mapping[str, Any]) -> list[dict[str, Any]]:
    """What each of an hour's gridded inputs did to its map."""
    return summary.get("grids", [])


def restricted_sources(summary: StoredSummary) -> set[str]:
    sources = (source for source in summary.get("sources", []) if source["role"] == "sensors")
    return {source["name"] for source in sources if not source["publish_sensors"]}


def attention_in(
    folder: OutputFolder, summary: StoredSummary, private: bool = False
) -> list[Attention]:
    """An hour's sensors to visit. The published method lists none, so its flags stand in."""
    start = pd.Timestamp(summary["start"])
    if summary["method"] != "paper" or not (folder.hour(start) / "sensors.csv").exists():
        return summary["attention"]
    sensors = stored.read_sensors(folder, start, private=private)
    faulty = sensors[~sensors["flag"].isin(BLAMELESS)].rename(columns={"flag": "problem"})
    return faulty.filter(["source", "id", "problem"]).to_dict("records")


def hour_row(summary: StoredSummary) -> dict[str, Any]:
    """One row of `PeriodView.hours`."""
    scores: Mapping[str, Any] = summary["scores"]
    numbers = {
        f"{test}.{estimate}.{name}": scores[test].get(estimate, {"n": 0}).get(name)
        for test, estimates in ESTIMATES.items()
        for estimate in estimates
        for name in ("n", "rmse", "mae", "bias", "r2")
    }
    numbers["coverage"] = scores["held_out"]["interval_coverage"]
    return {
        "method": summary["method"],
        "model": summary["model"],
        **{kind: summary["counts"][kind].get(Flag.OK, 0) for kind in ROLES},
        **{name: np.nan if value is None else value for name, value in numbers.items()},
    }


def pooled(hours: pd.DataFrame, estimate: str, groups: Any = None) -> pd.DataFrame:
    """`n`, `rmse`, `mae`, `bias` and `coverage` of an estimate such as ``"held_out.map"``.

    They are the scores of all the station-hours in each group, or in all the `hours`, and not
    means of hourly scores: those would understate the RMSE.
    """
    n = hours[f"{estimate}.n"]
    means = pd.DataFrame(
        {
            "rmse": hours[f"{estimate}.rmse"] ** 2,
            "mae": hours[f"{estimate}.mae"],
            "bias": hours[f"{estimate}.bias"],
            "coverage": hours["coverage"],
        }
    )
    groups = np.zeros(len(hours)) if groups is None else groups
    weights = means.notna().mul(n, axis=0).groupby(groups).sum()
    means = means.mul(n, axis=0).groupby(groups).sum() / weights
    return means.assign(rmse=np.sqrt(means["rmse"]), n=n.groupby(groups).sum())


def _runs(
    missing: dict[pd.Timestamp, str],
    mapped: list[pd.Timestamp],
    due: pd.Timestamp | None,
    end: pd.Timestamp | None,
) -> pd.DataFrame:
    """Consecutive hours without a map, joined where their reason is the same."""
    runs: list[list[Any]] = []
    for hour in sorted([*missing, *mapped, *filter(None, [end])]):
        if due is not None and hour - due >= HOUR:
            runs.append([due, (hour - due) // HOUR, NOT_RUN])
        if hour in missing:
            if runs and runs[-1][2] == missing[hour] and runs[-1][0] + runs[-1][1] * HOUR == hour:
                runs[-1][1] += 1
            else:
                runs.append([hour, 1, missing[hour]])
        due = hour + HOUR
    return pd.DataFrame(runs, columns=["start", "hours", "reason"])

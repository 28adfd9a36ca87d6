"""How each hour went, and how a run went."""

import math
import os
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import pandas as pd

from geocal.errors import GeocalError
from geocal.mapping.summary import Summary
from geocal.pollutants import POLLUTANTS
from geocal.provenance import ROLES
from geocal.times import iso

SCORED: tuple[Literal["map", "raw_sensors", "stations_only"], ...] = (
    "map",
    "raw_sensors",
    "stations_only",
)


@dataclass(frozen=True)
class Done:
    """How one hour went. `reason` may be published; `detail` is for the operator."""

    hour: pd.Timestamp
    state: Literal["mapped", "unchanged", "gap", "failed"]
    fingerprint: str = ""
    reason: str = ""
    detail: str = ""
    summary: Summary | None = None


@dataclass
class Outcome:
    """How a run went, as `run_region` and `run_hours` return it.

    Attributes
    ----------
    mapped, unchanged : list of Timestamp
        The hours that were written, and those that were already right.
    gaps, failed : dict
        The reason for each hour that lacked readings, or went wrong.
    waiting : list of Timestamp
        Hours whose stations may still report.
    provisional : Timestamp or None
        The hour that `now/` shows.
    stations_alone : list of Timestamp
        Those of the `mapped` hours in which no sensor could be used.
    is_first : bool
        Whether it was the first live run to publish into its folder.
    flags : dict
        For sensors and for stations, how many hourly readings got each flag.
    problem : str or None
        Why the run counts as failed.
    pollutants : dict
        In a site, each pollutant's own `Outcome`. The first four attributes then join theirs.
    error : Exception or None
        What stopped one pollutant of a site.
    held_out_rmse : dict
        The RMSE at held-out stations, of the map and of its rivals. [µg/m³]
    """

    mapped: list[pd.Timestamp] = field(default_factory=list)
    unchanged: list[pd.Timestamp] = field(default_factory=list)
    gaps: dict[pd.Timestamp, str] = field(default_factory=dict)
    failed: dict[pd.Timestamp, str] = field(default_factory=dict)
    waiting: list[pd.Timestamp] = field(default_factory=list)
    provisional: pd.Timestamp | None = None
    stations_alone: list[pd.Timestamp] = field(default_factory=list)
    is_first: bool = False
    flags: dict[str, Counter[str]] = field(default_factory=lambda: {r: Counter() for r in ROLES})
    problem: str | None = None
    pollutants: dict[str, "Outcome"] = field(default_factory=dict)
    error: Exception | None = None
    _checked: Counter[str] = field(default_factory=Counter)
    _squares: dict[str, float] = field(default_factory=lambda: defaultdict(float))

    @classmethod
    def stopped_by(cls, error: Exception) -> Self:
        return cls(problem=describe_error(error), error=error)

    @classmethod
    def of_site(cls, pollutants: dict[str, "Outcome"]) -> Self:
        whole = cls(pollutants=pollutants)
        for name, own in pollutants.items():
            whole.mapped = sorted({*whole.mapped, *own.mapped})
            whole.unchanged = sorted({*whole.unchanged, *own.unchanged} - {*whole.mapped})
            for reasons, more in (whole.gaps, own.gaps), (whole.failed, own.failed):
                for hour, reason in more.items():
                    reasons[hour] = f"{reasons.get(hour, '')} {labelled({name: reason})}".strip()
        whole.problem = labelled({name: own.problem for name, own in pollutants.items()}) or None
        return whole

    @property
    def exit_status(self) -> int:
        """In a site, the highest that any pollutant would have given alone."""
        own = getattr(self.error, "exit_status", int(self.problem is not None))
        return max([own, *(each.exit_status for each in self.pollutants.values())])

    def add(self, done: Done) -> None:
        if done.state == "gap":
            self.gaps[done.hour] = done.reason
        elif done.state == "failed":
            self.failed[done.hour] = done.detail
        elif done.summary:
            (self.mapped if done.state == "mapped" else self.unchanged).append(done.hour)
            if done.state == "mapped" and "no_sensors" in done.summary["caveats"]:
                self.stations_alone.append(done.hour)
            for role in ROLES:
                self.flags[role].update(done.summary["counts"][role])
            held_out: Mapping[str, Any] = done.summary["scores"]["held_out"]
            for name in *SCORED, "without_sensors":
                if (score := held_out.get(name)) and score["rmse"] is not None:
                    self._checked[name] += score["n"]
                    self._squares[name] += score["n"] * score["rmse"] ** 2

    @property
    def newest(self) -> pd.Timestamp | None:
        """The last hour that has a map."""
        return max([*self.mapped, *self.unchanged], default=None)

    @property
    def held_out_rmse(self) -> dict[str, float]:
        """The error at hidden stations over all hours, of the map and of each yardstick."""
        return {name: math.sqrt(self._squares[name] / n) for name, n in self._checked.items()}


def find_problem(
    outcome: Outcome, limited: bool, in_files: Collection[pd.Timestamp] = ()
) -> str | None:
    """Why a run counts as failed. It may be `limited` to recent ones of the hours `in_files`."""
    if outcome.failed:
        return f"Mapping failed for {len(outcome.failed)} of the hours."
    if outcome.newest:
        return None
    if outcome.gaps:
        reason = outcome.gaps[max(outcome.gaps)]
    elif outcome.waiting:
        reason = "The stations have not reported yet."
    else:
        reason = "No hour that is due has readings."
        if limited:
            reason += " Hours older than a run follows or keeps need `start`."
    if in_files:
        reason += f" The files run from {iso(min(in_files))} to {iso(max(in_files))}."
    return f"Nothing could be mapped. {reason}"


def labelled(words: Mapping[str, str | None]) -> str:
    """What there is to say of each pollutant, in one line."""
    return " ".join(f"{POLLUTANTS[name].label}: {own}" for name, own in words.items() if own)


def describe_error(error: Exception) -> str:
    """For the operator."""
    return str(error) if isinstance(error, GeocalError | OSError) else repr(error)


def public_problem(error: Exception) -> str:
    """For `status.json`. The error's own words may hold paths, or cells of a file."""
    known = isinstance(error, OSError) and error.errno
    return f"The run stopped: {os.strerror(known) if known else 'see its log'}."

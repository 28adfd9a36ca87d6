"""A site of several pollutants: one job's failure stops no other, and a status covers them all."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from geocal.errors import GeocalError, InputError
from geocal.feeds import Clock
from geocal.mapping.grid import Grid
from geocal.pollutants import POLLUTANTS
from geocal.publish.folder import PRIVATE_POINTER, SITE_LIST, OutputFolder, listed_in
from geocal.publish.opening import opened, point_to_private, prepare
from geocal.publish.ownership import check_site, has_catalog
from geocal.publish.policy import Policy
from geocal.publish.stac import write_site_catalog
from geocal.publish.stored import newest_summary
from geocal.publish.summary import region_of
from geocal.runner.job import Job
from geocal.runner.outcome import Outcome, labelled, public_problem
from geocal.runner.selection import Selection
from geocal.settings import Region
from geocal.storage import write_record
from geocal.times import iso

log = logging.getLogger(__name__)

# What the status at the top says of each pollutant.
STATUS_KEYS = ("ok", "problem", "updated_at", "last_good_hour", "alerts")


@dataclass
class Site:
    """Making one refuses a folder that cannot be a site, and writes nothing.

    Attributes
    ----------
    region : Region
        For the settings that all pollutants share.
    chosen, shown : sequence of str
        The pollutants to be mapped now; those of the page, the catalogue and the status.
    refused : dict
        Why any of the chosen has no job.
    """

    top: OutputFolder
    region: Region
    selection: Selection
    chosen: Sequence[str]
    shown: Sequence[str]
    refused: dict[str, Exception] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_site(self.top, self.region)
        for name in set(listed_in(self.top.public)) - set(self.shown):
            log.warning(
                "%s is no longer listed, so it leaves the site's page and catalogue. Its maps stay "
                "in %s.",
                name,
                self.top.public / name,
            )

    def publish(
        self,
        jobs: Sequence[Job],
        work: Callable[[Job], Outcome],
        clock: Clock,
        from_archive: bool,
        wait_s: float,
    ) -> Outcome:
        """Do `work` for each job, then bring the top of the site up to date.

        Raises
        ------
        InputError
            If every pollutant's input is refused.
        """
        outcomes = {name: Outcome() for name in self.chosen}
        outcomes |= {name: Outcome.stopped_by(error) for name, error in self.refused.items()}
        with opened(self.top, self.region, wait_s, clock.check_and_poll, check_site):
            # It is marked as a site before any pollutant's folder is made.
            before = listed_in(self.top.public)
            if before != list(self.shown):
                record = {"site": "geocal", "pollutants": list(self.shown)}
                write_record(self.top.public / SITE_LIST, record)
            point_to_private(self.top)
            now = clock.now()
            try:
                for job in jobs:
                    try:
                        inputs = self.selection.narrowed(job.inputs, from_archive)
                        outcomes[job.region.pollutant] = work(replace(job, inputs=inputs))
                    except Exception as error:
                        outcomes[job.region.pollutant] = _stopped(job.region.pollutant, error)
                for part in self.top.parts():
                    try:
                        _spread_restrictions(part, self.region, wait_s)
                    except Exception as error:
                        name = str(part.pollutant)
                        if not outcomes.get(name, Outcome()).error:
                            outcomes[name] = _stopped(name, error)
            finally:
                self._refresh()
            whole = Outcome.of_site(outcomes)
            all_refused = all(isinstance(own.error, InputError) for own in outcomes.values())
            if not all_refused or self.top.status():
                self._write_status(outcomes, now)
            if all_refused:
                if not (before or any(part.public.exists() for part in self.top.parts())):
                    (self.top.public / SITE_LIST).unlink()
                    (self.top.public / PRIVATE_POINTER).unlink(missing_ok=True)
                problems = {own.problem for own in outcomes.values()}
                raise InputError(problems.pop() if len(problems) == 1 else whole.problem)
        return whole

    def _refresh(self) -> None:
        """Bring the page and the catalogue at the top up to date with the folders."""
        if "catalog" in self.region.products or has_catalog(self.top):
            write_site_catalog(self.top, self.shown, self.region.name)
        if "map" in self.region.products:
            from geocal.publish.web import write_switch_page

            write_switch_page(self.top.public, self.region, self.shown)

    def _write_status(self, outcomes: dict[str, Outcome], now: pd.Timestamp) -> None:
        before = self.top.status().get("pollutants", {})
        entries = {}
        for name in self.shown:
            # A pollutant that this run leaves alone keeps its entry, so that its age shows.
            own = before.get(name, {"ok": False, "problem": "It has not been run yet."})
            if name in outcomes and (error := outcomes[name].error):
                own |= {"ok": False, "problem": public_problem(error), "updated_at": iso(now)}
            elif name in outcomes:
                own = self.top.part(name).status()
            entries[name] = {key: own.get(key) for key in STATUS_KEYS}
        problem = labelled({name: entry["problem"] for name, entry in entries.items()})
        status: dict[str, Any] = {"ok": not problem, "problem": problem or None}
        for key in "updated_at", "last_good_hour":
            status[key] = min((own[key] for own in entries.values() if own[key]), default=None)
        write_record(self.top.public / "status.json", status | {"pollutants": entries})


def _stopped(pollutant: str, error: Exception) -> Outcome:
    if not isinstance(error, GeocalError | OSError):
        log.exception("%s stopped on a fault in geocal.", POLLUTANTS[pollutant].label)
    return Outcome.stopped_by(error)


def _spread_restrictions(part: OutputFolder, region: Region, wait_s: float) -> None:
    """Withdraw from one pollutant's maps what the run of another has learnt to withhold."""
    if not ((area := part.area()) and (newest := newest_summary(part))):
        return
    if part.recall().get("withdrawing") or Policy.of(part).is_stricter_than(Policy.kept_in(part)):
        region = region_of(newest, region)
        with opened(part, region, wait_s):
            prepare(part, region, Grid(area, newest["resolution_m"]), [])

"""From a dataset to a folder that is up to date: skip, map or log each hour, then refresh."""

import logging
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import replace
from functools import cache
from itertools import chain
from pathlib import Path

import pandas as pd

from geocal.feeds import Stopped
from geocal.mapping.grid import Grid
from geocal.provenance import ROLES, Role
from geocal.publish import OutputFolder
from geocal.publish.opening import prepare
from geocal.publish.refresh import refresh, remove_provisional
from geocal.publish.retention import drop_maps
from geocal.publish.stored import summary_if_any
from geocal.runner.blocks import Block, map_block
from geocal.runner.job import Job
from geocal.runner.outcome import Done, Outcome
from geocal.runner.silence import keep_silent_listed
from geocal.runner.statistics import StatisticsCache
from geocal.runner.status import GapLog
from geocal.runner.workers import WorkerDied, spread, with_helper
from geocal.sources.dataset import Dataset
from geocal.sources.snapshots import hour_of
from geocal.times import DAY, HOUR

log = logging.getLogger(__name__)

KEPT = " The map from an earlier run is kept."
# Unasked, a second process is not started for a grid that needs much memory.
MOST_SHARED_CELLS = 1_000_000


def publish_hours(
    job: Job,
    dataset: Dataset,
    grid: Grid,
    hours: list[pd.Timestamp],
    scratch: Path,
    open_ended: bool,
) -> Outcome:
    """An `open_ended` run also deletes old maps, if asked, and makes the provisional one."""
    folder, region, now = job.folder, job.region, job.clock.now()
    held = {role: dataset.hours(role) for role in ROLES}
    # Files that have moved on must not cost an hour the instruments that its map had.
    lost = {hour: role for hour in hours if (role := _lost_role(folder, hour, held))}
    job.check_grid(grid, (held["sensors"] | held["stations"]) & set(hours) - set(lost))
    if open_ended and (days := region.operation.keep_maps_days):
        before = job.trusted_time() - days * DAY
        drop_maps(folder, before)
        hours = [hour for hour in hours if hour >= before]
    writer = prepare(folder, region, grid, dataset.provenance, job.clock.check_and_poll)
    dataset = dataset.under(writer.policy.restrict(dataset.provenance))
    method, kept = job.inputs.method, folder.private / "cache/statistics" / dataset.pollutant.name
    block = Block([], dataset, grid, method, writer, StatisticsCache(kept, grid, method))

    patience = now - (1 + region.operation.wait_hours) * HOUR
    waiting = [hour for hour in hours if patience < hour <= now and hour not in held["stations"]]
    outcome, gaps = Outcome(waiting=waiting), GapLog(folder)
    hours = sorted(set(hours) - set(waiting))
    settled = list(_settled(block, hours, lost, gaps))
    due = sorted(set(hours) - {done.hour for done in settled})
    work = _mapping(job, replace(block, hours=due, newest=max(due, default=None)), scratch)
    interruption: BaseException | None = None
    try:
        with closing(work):
            # The bar comes first, so that it is drawn while the first hour is under way.
            mapped = (done for _, done in zip(job.track(due, "Mapping"), work, strict=True))
            for done in chain(settled, mapped):
                if done.reason and folder.hour(done.hour).is_dir():
                    done = replace(done, reason=done.reason.removesuffix(KEPT) + KEPT)
                gaps.enter(done)
                outcome.add(done)
    except (Stopped, WorkerDied) as error:
        # A cluster's workers may still be writing an hour.
        if job.scheduler:
            raise
        interruption = error
    gaps.save()
    keep_silent_listed(writer, dataset, sorted(outcome.mapped + outcome.unchanged))
    if open_ended and not interruption:
        _map_provisional(block, now, outcome)
    refresh(folder, region, verified=outcome.unchanged)
    if interruption:
        raise interruption
    if shown := summary_if_any(folder.public / "now"):
        outcome.provisional = pd.Timestamp(shown["start"])
    return outcome


def _mapping(job: Job, block: Block, scratch: Path) -> Generator[Done, None, None]:
    checkpoint = job.clock.check_and_poll
    if not (job.workers or job.scheduler) and block.grid.inside.size <= MOST_SHARED_CELLS:
        return with_helper(map_block, block, checkpoint)
    workers = job.workers or 1
    return spread(map_block, block, workers, job.scheduler, scratch, checkpoint)


def _settled(
    block: Block, hours: list[pd.Timestamp], lost: dict[pd.Timestamp, Role], gaps: GapLog
) -> Iterator[Done]:
    """The outcomes of those hours that need no mapping: they are gaps, or are up to date."""
    mappable, with_sensors = block.dataset.mappable_hours(), block.dataset.hours("sensors")
    # An hour is not redone merely because some of its history has left the files.
    earlier = cache(lambda: replace(block, dataset=block.dataset.with_archive()))
    for hour in hours:
        is_published = block.writer.folder.hour(hour).is_dir()
        if hour not in mappable:
            lacking = "station" if hour in with_sensors else "sensor or station"
            yield Done(hour, "gap", reason=f"No {lacking} readings.")
        elif hour in lost:
            yield Done(hour, "gap", reason=f"No {lost[hour].removesuffix('s')} readings.")
        elif is_published and (summary := block.current(hour) or earlier().current(hour)):
            yield Done(hour, "unchanged", summary=summary)
        elif known := gaps.known(hour, block.digest(hour)):
            yield known


def _lost_role(
    folder: OutputFolder, hour: pd.Timestamp, held: dict[Role, set[pd.Timestamp]]
) -> Role | None:
    """The role, if any, that has no readings of an hour whose map was made with some."""
    for role in ROLES:
        summary = None if hour in held[role] else summary_if_any(folder.hour(hour))
        if summary and summary["counts"][role]:
            return role
    return None


def _map_provisional(block: Block, now: pd.Timestamp, outcome: Outcome) -> None:
    """Map the newest hour that has sensors but no stations yet into `now/`."""
    dataset = block.dataset
    unmapped = {*outcome.waiting, hour_of(now, dataset.timezone)} & dataset.hours("sensors")
    for hour in sorted(unmapped, reverse=True):
        if outcome.newest and hour <= outcome.newest:
            break
        # In an hour's first minutes few sensors have reported in it.
        reported, before = (len(dataset.readings(h).sensors) for h in (hour, hour - HOUR))
        if 2 * reported < before:
            continue
        [done] = spread(map_block, replace(block, hours=[hour], provisional=True))
        if done.state == "mapped":
            return
        if done.state == "failed":
            log.warning("The provisional map failed. %s", done.detail)
    remove_provisional(block.writer.folder)

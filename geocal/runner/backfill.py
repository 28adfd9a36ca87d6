"""Mapping the past: what files hold, what feeds keep, or what the archive has."""

import pandas as pd

from geocal.errors import InputError
from geocal.publish.writer import make_private
from geocal.runner.hours import publish_hours
from geocal.runner.job import Job
from geocal.runner.outcome import Outcome, find_problem, write_status
from geocal.runner.schedule import check_span, hours_between, with_gaps
from geocal.sources.dataset import hours_held
from geocal.sources.ingest import clock_of
from geocal.sources.inputs import FEWEST_SAMPLE_HOURS, warn_of_shift
from geocal.sources.polling import pollers_of
from geocal.sources.snapshots import hour_of
from geocal.sources.source import Source
from geocal.storage import LOCK_WAIT_S
from geocal.times import HOUR


def backfill(
    job: Job,
    start: pd.Timestamp | None = None,
    end: pd.Timestamp | None = None,
    from_archive: bool = False,
    wait_s: float = LOCK_WAIT_S,
) -> Outcome:
    """Map the hours from `start` up to `end`; with neither, all that there are.

    `from_archive` reads neither files nor feeds. If another run holds the folder, this one
    waits up to `wait_s` for it.
    """
    inputs, sources = job.inputs, {source.name: source for source in job.inputs.sources}
    check_span(start, end, inputs.timezone)
    open_ended, asked_end = not (start or end or from_archive), end
    if inputs.region.has_feeds and not from_archive:
        current = hour_of(job.clock.now(), inputs.timezone)
        end = min(end or current, current)
        sources |= {source.name: source for source in _fetch_history(job, start, end)}

    with job.open(wait_s) as scratch:
        now, first_time = job.clock.now(), not job.ingested
        files = [source for source in inputs.sources if not (source.is_feed or from_archive)]
        read = job.ingest(files, start, end, scratch) if files else None
        for name in sources.keys() - {source.name for source in files}:
            sources[name] = sources[name].from_archive(start and start - inputs.reach_back, end)
        if read:
            sources |= {source.name: source for source in read.sources}
            timezone, grid = read.timezone, read.grid
        elif kept := inputs.grid_in(job.folder.area()):
            stations = pd.to_datetime(sorted(hours_held(sources.values(), "stations")), utc=True)
            timezone, grid = inputs.timezone or clock_of(pd.Series(stations)), kept
        else:
            raise InputError("The folder has no maps to take an extent from. Give `boundary`.")
        check_span(start, asked_end, timezone)
        dataset = inputs.dataset(sources.values(), timezone, None, grid, from_archive)
        if open_ended:
            job.drop_readings(dataset.sources)
        hours = with_gaps(dataset.mappable_hours(), start, end, timezone)
        new = sum(not job.folder.hour(hour).exists() for hour in hours)
        # An hourly job's clocks were checked on its first run.
        if read and first_time and (new >= FEWEST_SAMPLE_HOURS or not job.folder.has_hours()):
            warn_of_shift(dataset)
        outcome = publish_hours(job, dataset, grid, hours, scratch, open_ended)
        limited = bool(inputs.region.operation.keep_maps_days)
        outcome.problem = find_problem(outcome, limited, read.span if read else None)
        write_status(job.folder, outcome, dataset.sources, now)
    return outcome


def _fetch_history(job: Job, start: pd.Timestamp | None, end: pd.Timestamp) -> list[Source]:
    """Archive what the feeds keep of some hours and of their history."""
    if start is None:
        raise InputError("A backfill from feeds needs `start` as well as `end`.")
    inputs = job.inputs
    pollers = pollers_of(inputs, job.folder.private / "cache/feeds", job.clock)
    first = start - (inputs.method.window_hours + inputs.lookback_hours) * HOUR
    with job.explaining_full_disks():
        make_private(job.folder)
        for poller in pollers:
            poller.backfill(hours_between(first, end, inputs.timezone))
    return [poller.polled_source() for poller in pollers]

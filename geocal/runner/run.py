"""A run: a job for each pollutant, and one round of requests to the feeds for them all."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import pandas as pd

from geocal.errors import InputError
from geocal.feeds import Clock, Stopped
from geocal.provenance import ROLES
from geocal.runner.hours import publish_hours
from geocal.runner.job import Job
from geocal.runner.outcome import Outcome, describe_error, find_problem
from geocal.runner.site import Site
from geocal.runner.status import write_status
from geocal.sources.dataset import Dataset
from geocal.sources.inputs import FEWEST_SAMPLE_HOURS, warn_of_shift
from geocal.sources.polling import FOLLOWED, Poller, PollScheduler, check_keys, pollers_of
from geocal.sources.source import Source
from geocal.storage import LOCK_WAIT_S
from geocal.times import DAY, HOUR, check_span, hours_between, iso, with_gaps

log = logging.getLogger(__name__)

# The longest pause of a watch, and how long it waits for a folder that another run holds.
TICK = pd.Timedelta(minutes=5)
WATCH_WAIT_S = 5


class Run:
    """Some jobs, done once or again and again. Several need a `site` above their folders."""

    def __init__(self, jobs: Sequence[Job], site: Site | None = None) -> None:
        self.clock = PollScheduler(jobs[0].clock if jobs else Clock())
        self.jobs = [replace(job, clock=self.clock) for job in jobs]
        self.site = site
        self.region = site.region if site else jobs[0].region

    def once(
        self,
        start: pd.Timestamp | None = None,
        end: pd.Timestamp | None = None,
        from_archive: bool = False,
        wait_s: float = LOCK_WAIT_S,
    ) -> Outcome:
        """Map the hours from `start` up to `end`; with neither, those that are due.

        `from_archive` reads neither files nor feeds. If another run holds a folder, this one
        waits up to `wait_s` for it.
        """
        pollers = [] if from_archive else self._pollers
        check_span(start, end, pollers[0].timezone if pollers else self.region.timezone)
        is_live = not (start or end or from_archive)
        if pollers:
            with self.jobs[0].explaining_full_disks():
                if is_live:
                    self._poll()
                else:
                    self._fetch_history(start, end)

        def publish(job: Job) -> Outcome:
            job = job.with_polled(pollers)
            if is_live and job.region.has_feeds:
                return follow(job, wait_s)
            return backfill(job, start, end, from_archive, wait_s)

        if self.site:
            return self.site.publish(self.jobs, publish, self.clock, from_archive, wait_s)
        return publish(*self.jobs)

    def watch(self) -> Iterator[Outcome]:
        """Do what is due, again and again, until the clock is stopped.

        Only a fault in the input at the very start ends it. Any later one is logged and outlived.
        """
        tick = min([TICK, *(poller.interval for poller in self._pollers)])
        started = False
        with suppress(Stopped):
            while True:
                try:
                    yield self.once(wait_s=WATCH_WAIT_S)
                except Exception as error:
                    if isinstance(error, InputError) and not started:
                        raise
                    log.error("%s", describe_error(error))
                started = True
                now = self.clock.now()
                # Rounded up, since waking a moment early would repeat the pass.
                pause = (now.floor(tick) + tick - now).ceil("s")
                self.clock.sleep(pause.total_seconds())

    @cached_property
    def _pollers(self) -> list[Poller]:
        """One for each feed. In a site, a key that is missing stops only the jobs that need it."""
        usable = []
        for job in self.jobs:
            try:
                check_keys(job.inputs, job.feed_cache, self.clock)
                usable.append(job)
            except InputError as error:
                if not self.site:
                    raise
                self.site.refused[job.region.pollutant] = error
        self.jobs = usable
        every = [job.inputs for job in usable]
        return pollers_of(every, usable[0].feed_cache, self.clock) if usable else []

    def _poll(self) -> None:
        """Poll the feeds that are due. Snapshots then stay on time, whatever is under way."""
        self.clock.pollers = [poller for poller in self._pollers if poller.live.feed.snapshot]
        for job in self.jobs:
            job.make_private()
        # Deleting comes first: on a full disk it is what lets the rest go on.
        if days := self.region.operation.keep_readings_days:
            needed = FOLLOWED + max(job.inputs.reach_back for job in self.jobs)
            fed = (job for job in self.jobs if job.region.has_feeds)
            before = max(job.trusted_time() for job in fed) - max(days * DAY, needed)
            for poller in self._pollers:
                poller.drop_before(before)
        for poller in self._pollers:
            poller.poll()

    def _fetch_history(self, start: pd.Timestamp | None, end: pd.Timestamp | None) -> None:
        """Archive what the feeds keep of some hours, and of the history that those draw on."""
        if start is None:
            raise InputError("A backfill from feeds needs `start` as well as `end`.")
        for job in self.jobs:
            job.make_private()
        history = max(j.inputs.method.window_hours + j.inputs.lookback_hours for j in self.jobs)
        end = self.jobs[0].until_now(end)
        for poller in self._pollers:
            poller.backfill(hours_between(start - history * HOUR, end, poller.timezone))


def backfill(
    job: Job,
    start: pd.Timestamp | None,
    end: pd.Timestamp | None,
    from_archive: bool,
    wait_s: float,
) -> Outcome:
    """Map the hours from `start` up to `end`; with neither, all that there are.

    Files are read unless `from_archive`. The history of feeds must be in the archive already.
    """
    inputs, folder = job.inputs, job.folder
    open_ended = not (start or end or from_archive)
    asked_end = end
    if job.region.has_feeds and not from_archive:
        end = job.until_now(end)
    files = [source for source in inputs.sources if not (source.is_feed or from_archive)]

    with job.open(wait_s) as scratch:
        now = job.clock.now()
        read = job.read_files(files, start, end, scratch) if files else None
        fresh = read.commit(job.clock) if read else {}
        sources = [
            fresh.get(source.name) or source.from_archive(start and start - inputs.reach_back, end)
            for source in inputs.sources
        ]
        read = read or inputs.as_archived(sources, folder.area())
        # Only now is the clock known, if the stations' stamps set it.
        check_span(start, asked_end, read.timezone)
        dataset = inputs.dataset(sources, read.timezone, read.grid, from_archive)
        if open_ended:
            job.drop_readings(dataset.sources)
        hours = with_gaps(dataset.mappable_hours(), start, end, read.timezone)
        new = sum(not folder.hour(hour).exists() for hour in hours)
        # An hourly job's clocks were checked on its first run.
        if files and (new >= FEWEST_SAMPLE_HOURS or not folder.has_hours()):
            warn_of_shift(dataset)
        outcome = publish_hours(job, dataset, read.grid, hours, scratch, open_ended)
        limited = bool(job.region.operation.keep_maps_days)
        in_files = {hour for ingest in read.ingests for hour in ingest.hours}
        outcome.problem = find_problem(outcome, limited, in_files)
        alerts = job.send_alerts() if open_ended else None
        write_status(folder, outcome, dataset.sources, now, alerts)
    return outcome


def follow(job: Job, wait_s: float) -> Outcome:
    """Bring the last days up to date, waiting up to `wait_s` if another run holds the folder."""
    inputs, folder = job.inputs, job.folder
    assert inputs.grid is not None
    with job.open(wait_s) as scratch:
        now, end = job.clock.now(), job.until_now()
        sources = [_gather(job, source, end - FOLLOWED, scratch) for source in inputs.sources]
        dataset = inputs.dataset(sources, inputs.timezone)
        began = folder.status() and folder.recall().get("since")
        is_first = not (began and folder.has_hours())
        # The hours before the first reading (of a sensor, if any) were never this job's.
        since = min([pd.Timestamp(began or end), *dataset.hours(sources[0].role)])
        if is_first and inputs.method.fills_gaps:
            # Sensors' feeds give only the present, and stations are late. So that there is a
            # site at once, the stations alone map the last day.
            since = min([since, *(h for h in dataset.hours("stations") if h >= end - DAY)])
        start = max(end - FOLLOWED, since)
        hours = with_gaps(dataset.mappable_hours(), start, end, inputs.timezone)
        outcome = publish_hours(job, dataset, inputs.grid, hours, scratch, open_ended=True)
        outcome.is_first = is_first
        folder.remember(since=iso(since))
        outcome.problem = find_problem(outcome, True) or _staleness(job, outcome, dataset, now)
        write_status(folder, outcome, dataset.sources, now, job.send_alerts())
    return outcome


def _gather(job: Job, source: Source, start: pd.Timestamp, scratch: Path) -> Source:
    """A source with what it holds. Files that cannot be read are one more dead source."""
    if not source.is_feed:
        try:
            [source] = job.read_files([source], start, None, scratch).commit(job.clock).values()
            job.drop_readings([source])
            return source
        except InputError as error:
            log.warning("%s: %s", source.name, error)
            source = replace(source, error="The files could not be read. See the log.")
    return source.from_archive(start - job.inputs.reach_back, None)


def _staleness(job: Job, outcome: Outcome, dataset: Dataset, now: pd.Timestamp) -> str | None:
    fresh = now - job.region.map.fresh_hours * HOUR
    if outcome.newest and outcome.newest < fresh:
        return f"Everything is stale. The last good hour is {iso(outcome.newest)}."
    for role in ROLES:
        sources = [source for source in dataset.sources if source.role == role]
        alive = any(not s.error and s.newest and s.newest >= fresh for s in sources)
        if sources and not (alive or outcome.mapped):
            return f"Every source of {role} is failing or stale, and nothing new was mapped."
    return None

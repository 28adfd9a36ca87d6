"""geocal run"""

import logging
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from geocal.cli.file_flags import FileFlags, with_file_flags
from geocal.cli.input_flags import (
    Background,
    Boundary,
    Covariates,
    Elevation,
    Resolution,
    Sensors,
    Stations,
    grid_keywords,
)
from geocal.cli.keywords import as_flags
from geocal.cli.progress import track
from geocal.errors import GeocalError, InputError

if TYPE_CHECKING:
    from geocal.feeds import Clock

Text = str | None


@with_file_flags("sensor", "station")
def run(
    region_file: Annotated[
        Path | None, Argument(metavar="REGION.toml", help="Settings, which the flags override.")
    ] = None,
    sensors: Sensors = None,
    stations: Stations = None,
    boundary: Boundary = None,
    elevation: Elevation = None,
    background: Background = None,
    covariate: Covariates = None,
    out: Annotated[
        Text, Option(metavar="DIR", help="The output folder, which may be made public.")
    ] = None,
    private: Annotated[
        Text, Option(metavar="DIR", help="The archive's folder. [default: DIR.private]")
    ] = None,
    hour: Annotated[
        Text, Option(metavar="T", help="Map only the hour that starts at this ISO 8601 time.")
    ] = None,
    start: Annotated[Text, Option(metavar="T", help="The first hour to map.")] = None,
    end: Annotated[Text, Option(metavar="T", help="The first hour not to map.")] = None,
    method: Annotated[
        Text, Option(metavar="NAME", help="auto (default), paper (as published) or kriging.")
    ] = None,
    pollutant: Annotated[
        Text, Option(metavar="NAME", help="pm25 (default), pm10, no2 or o3; or several, as A,B.")
    ] = None,
    timezone: Annotated[
        Text, Option(metavar="ZONE", help="The region's zone, and that of times with no offset.")
    ] = None,
    resolution: Resolution = None,
    crs: Annotated[
        Text, Option("--crs", metavar="CRS", help="The rasters' projected CRS, such as EPSG:3826.")
    ] = None,
    products: Annotated[
        Text,
        Option(
            metavar="A,B",
            help="Of raster, points, map, catalog (the default four), polygons, coefficients.",
        ),
    ] = None,
    publish_sensors: Annotated[
        bool | None,
        Option(help="Whether single sensors are public. A folder remembers a restriction."),
    ] = None,
    round_positions: Annotated[
        bool | None, Option(help="Whether sensors' public positions are rounded to about 100 m.")
    ] = None,
    pseudonyms: Annotated[
        bool | None, Option(help="Whether pseudonyms replace sensors' ids in public.")
    ] = None,
    workers: Annotated[
        int, Option(metavar="N", min=1, max=256, help="Map in this many processes.")
    ] = 1,
    scheduler: Annotated[Text, Option(metavar="ADDRESS", help="Map on a Dask cluster.")] = None,
    watch: Annotated[
        bool, Option("--watch", help="Keep polling and mapping until stopped.")
    ] = False,
    from_archive: Annotated[
        bool, Option("--from-archive", help="Read the archive, not the files or feeds.")
    ] = False,
    *,
    files: FileFlags,
) -> None:
    """Calibrate the sensors and map every hour that is new or has changed.

    Exit status: 0 done, 1 an hour failed or nothing could be mapped, 2 bad usage or input.

    \b
    Examples:
      geocal run --sensors sensors.csv --stations stations.csv --out maps
      geocal run region.toml --out maps --watch
    """
    if watch and (hour or start or end or from_archive):
        raise InputError(
            "--watch follows the clock. Run --hour, --start, --end or --from-archive without it."
        )

    from geocal.api import open_job, parse_span
    from geocal.feeds import Stopped
    from geocal.runner import messages
    from geocal.runner.live import run_job, watch_job
    from geocal.runner.site import Site, SiteOutcome

    logging.getLogger("geocal.sources").setLevel(logging.INFO)  # the progress of long reads
    job = open_job(
        region_file,
        "Flags",
        sensors=sensors,
        stations=stations,
        boundary=boundary,
        **grid_keywords(elevation, background, covariate),
        out=out or None,
        private=private or None,
        method=method,
        pollutant=pollutant,
        resolution=resolution,
        crs=crs,
        products=products,
        publish_sensors=publish_sensors,
        round_positions=round_positions,
        pseudonyms=pseudonyms,
        workers=workers,
        scheduler=scheduler,
        track=track,
        **files.keywords(),
    )
    span = parse_span(hour, start, end, job.region.timezone)
    with _stopping_on_signals(job.clock) as received:
        if watch:
            for line in messages.changes(job.watch() if isinstance(job, Site) else watch_job(job)):
                typer.echo(as_flags(line))
            return
        try:
            once = job.run if isinstance(job, Site) else partial(run_job, job)
            outcome = once(*span, from_archive)
        except Stopped:
            typer.echo("Stopped. The next run carries on from here.", err=True)
            raise typer.Exit(128 + received[0]) from None
    for line in messages.summary(outcome, job.region):
        typer.echo(line)
    if outcome.problem:
        is_refusal = isinstance(outcome, SiteOutcome) and outcome.exit_status > 1
        raise (InputError if is_refusal else GeocalError)(outcome.problem)


@contextmanager
def _stopping_on_signals(clock: "Clock") -> Iterator[list[int]]:
    """A first signal stops the clock, so that the work in hand is finished. A second kills."""
    received: list[int] = []

    def stop(number: int, _: Any) -> None:
        received.append(number)
        clock.stop()
        signal.signal(number, signal.SIG_DFL)

    before = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)

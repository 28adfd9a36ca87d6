"""geocal run"""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from geocal.cli.console import as_flags, track
from geocal.cli.declaring import Keywords, command, joined
from geocal.cli.file_flags import NetworkFiles
from geocal.cli.flags import FromArchive, Hours, RegionFile, RegionFlags, Text
from geocal.errors import GeocalError, InputError

if TYPE_CHECKING:
    from geocal.feeds import Clock


@command
def run(
    region_file: RegionFile = None,
    *,
    out: Annotated[Text, "DIR", "The output folder, which may be made public."] = None,
    hours: Hours,
    products: Annotated[
        Text,
        "A,B",
        "Of raster, points, map, catalog (the defaults), polygons, coefficients.",
        joined,
    ] = None,
    round_positions: Annotated[
        bool | None, Option(help="Whether sensors' public positions are rounded to about 100 m.")
    ] = None,
    pseudonyms: Annotated[
        bool | None, Option(help="Whether pseudonyms replace sensors' ids in public.")
    ] = None,
    workers: Annotated[
        int | None,
        Option(
            metavar="N",
            min=1,
            max=256,
            help="Map in this many processes. [default: 2 for a day or more, else 1]",
        ),
    ] = None,
    scheduler: Annotated[Text, "ADDRESS", "Map on a Dask cluster."] = None,
    watch: Annotated[bool, "Keep polling and mapping until stopped."] = False,
    from_archive: FromArchive = False,
    region: RegionFlags,
    files: NetworkFiles,
) -> None:
    """Calibrate the sensors and map every hour that is new or has changed.

    Exit status: 0 done, 1 an hour failed or nothing could be mapped, 2 bad usage or input.

    \b
    Examples:
      geocal run --sensors sensors.csv --stations stations.csv --out maps
      geocal run region.toml --out maps --watch
    """
    if watch and (hours or from_archive):
        raise InputError(
            "--watch follows the clock. Run --hour, --start, --end or --from-archive without it."
        )

    from geocal.api import open_run, parse_span
    from geocal.feeds import Stopped
    from geocal.runner import messages

    jobs = open_run(
        region_file,
        out=out,
        products=products,
        round_positions=round_positions,
        pseudonyms=pseudonyms,
        workers=workers,
        scheduler=scheduler,
        track=track,
        **Keywords(files, **region),
    )
    span = parse_span(jobs.region.timezone, **hours)
    with _stopping_on_signals(jobs.clock) as received:
        if watch:
            for line in messages.changes(jobs.watch()):
                typer.echo(as_flags(line))
            return
        try:
            outcome = jobs.once(*span, from_archive)
        except Stopped:
            typer.echo("Stopped. The next run carries on from here.", err=True)
            raise typer.Exit(128 + received[0]) from None
    for line in messages.summary(outcome, jobs.region):
        typer.echo(as_flags(line))
    if outcome.problem:
        is_refusal = outcome.exit_status == InputError.exit_status
        raise (InputError if is_refusal else GeocalError)(outcome.problem)


@contextmanager
def _stopping_on_signals(clock: "Clock") -> Iterator[list[int]]:
    """A first signal stops the clock, so that no hour is left half written. A second kills."""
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

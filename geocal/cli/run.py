"""geocal run"""

import logging
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from geocal.cli.file_flags import FileFlags, with_file_flags
from geocal.cli.progress import track
from geocal.errors import GeocalError, InputError

if TYPE_CHECKING:
    from geocal.feeds import Clock
    from geocal.settings import Region

Files = list[str] | None
Text = str | None
FILES_HELP = "a file, folder, pattern or saved reply. May be repeated."


@with_file_flags("sensor", "station")
def run(
    region_file: Annotated[
        Path | None, Argument(metavar="REGION.toml", help="Settings, which the flags override.")
    ] = None,
    sensors: Annotated[
        Files, Option(metavar="FILE", help=f"Low-cost sensors: {FILES_HELP}")
    ] = None,
    stations: Annotated[
        Files, Option(metavar="FILE", help=f"Regulatory stations: {FILES_HELP}")
    ] = None,
    boundary: Annotated[
        Text, Option(metavar="FILE", help="The region's outline, or a box as W,S,E,N.")
    ] = None,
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
        Text, Option(metavar="auto|paper", help="The default, or as published.")
    ] = None,
    pollutant: Annotated[
        Text, Option(metavar="NAME", help="pm25 (default), pm10, no2 or o3.")
    ] = None,
    timezone: Annotated[
        Text, Option(metavar="ZONE", help="The region's zone, and that of times with no offset.")
    ] = None,
    resolution: Annotated[
        float | None, Option(metavar="METRES", help="The side of a cell. [default: 2000]")
    ] = None,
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
    if hour and (start or end):
        raise InputError("Give --hour, or --start and --end, but not both.")
    if watch and (hour or start or end or from_archive):
        raise InputError(
            "--watch follows the clock. Run --hour, --start, --end or --from-archive without it."
        )

    from geocal.feeds import Clock, Stopped
    from geocal.publish import OutputFolder
    from geocal.runner import Inputs, Run, telling
    from geocal.times import HOUR, parse_time

    flags = {
        "boundary": boundary,
        "out": out or None,
        "private": private or None,
        "pollutant": pollutant,
        "timezone": timezone,
        "resolution": resolution,
        "crs": crs,
        "products": products,
    }
    terms = {
        "publish_sensors": publish_sensors,
        "round_positions": round_positions,
        "pseudonyms": pseudonyms,
    }
    named = {"sensors": sensors, "stations": stations}
    region = _region(region_file, flags, method, named, files, terms)
    if region.out is None:
        raise InputError("Give --out DIR, the folder for the maps.")
    first, last = (parse_time(t, region.timezone) if t else None for t in (hour or start, end))
    last = first + HOUR if hour and first else last
    folder, clock = OutputFolder(region.out, region.private), Clock()
    logging.getLogger("geocal.runner").setLevel(logging.INFO)  # the progress of long reads
    inputs = Inputs(region, folder)
    job = Run(inputs, folder, first, last, from_archive, workers, scheduler, clock, track)
    with _stopping_on_signals(clock) as received:
        if watch:
            for line in telling.changes(job.watch()):
                typer.echo(line)
            return
        try:
            outcome = job.once()
        except Stopped:
            typer.echo("Stopped. The next run carries on from here.", err=True)
            raise typer.Exit(128 + received[0]) from None
    for line in telling.summary(outcome, region):
        typer.echo(line)
    if outcome.problem:
        raise GeocalError(outcome.problem)


def _region(
    path: Path | None,
    flags: dict[str, Any],
    method: str | None,
    named_files: dict[str, Files],
    file_flags: FileFlags,
    terms: dict[str, bool | None],
) -> "Region":
    """The region file's settings, overridden by the flags."""
    from geocal.settings.region import Region, region_values

    values = region_values(path) if path else {}
    values |= {key: value for key, value in flags.items() if value is not None}
    if method is not None:
        table = values.get("method")
        values["method"] = (table if isinstance(table, dict) else {}) | {"name": method}
    for role, paths in named_files.items():
        # Checked apart, so that a fault in a flag is not blamed on a source.
        file_flags.options(role[:-1])
        options, sources = file_flags.values(role[:-1]), values.get(role, [])
        if options.get("timezone") == flags["timezone"] and not paths:
            options.pop("timezone", None)  # a source's own zone is a fact about its files
        if paths:
            sources = [_inherited([s for s in sources if isinstance(s, dict)]) | {"files": paths}]
        values[role] = [
            each | options if isinstance(each, dict) and "files" in each else each
            for each in sources
        ]
    stated = {term: rule for term, rule in terms.items() if rule is not None}
    values["sensors"] = [
        each | stated if isinstance(each, dict) else each for each in values["sensors"]
    ]
    return Region.checked(values, f"{path} or the flags" if path else "Flags")


def _inherited(replaced: list[dict[str, Any]]) -> dict[str, Any]:
    """The settings that files named by a flag take over from the sources that they replace."""
    from geocal.provenance import TERMS, Terms

    if len(replaced) == 1 and "files" in replaced[0]:
        return replaced[0]
    # The files may hold any of those sensors, so no restriction on publishing them is lifted.
    strict = {term: not getattr(Terms, term) for term in TERMS}
    return {key: rule for key, rule in strict.items() if any(s.get(key) is rule for s in replaced)}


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

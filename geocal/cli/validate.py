"""geocal validate"""

import logging
import signal
from functools import partial
from pathlib import Path
from typing import Annotated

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
from geocal.cli.progress import track
from geocal.cli.run import Text


@with_file_flags("sensor", "station")
def validate(
    out: Annotated[
        Path, Option(metavar="DIR", help="For validation.html, scores.csv and predictions.csv.")
    ],
    region_file: Annotated[
        Path | None, Argument(metavar="REGION.toml", help="Settings, which the flags override.")
    ] = None,
    sensors: Sensors = None,
    stations: Stations = None,
    boundary: Boundary = None,
    elevation: Elevation = None,
    background: Background = None,
    covariate: Covariates = None,
    hour: Annotated[Text, Option(metavar="T", help="Score only the hour that starts then.")] = None,
    start: Annotated[Text, Option(metavar="T", help="The first hour to score.")] = None,
    end: Annotated[Text, Option(metavar="T", help="The first hour not to score.")] = None,
    folds: Annotated[
        int, Option(metavar="N", min=2, help="Hide the stations in this many groups, in turn.")
    ] = 5,
    blocks: Annotated[
        bool, Option("--blocks", help="Hide neighbouring stations together: a harder test.")
    ] = False,
    threshold: Annotated[
        float | None,
        Option(
            metavar="VALUE",
            help="The level for hits and false alarms. [default: the WHO's daily guideline]",
        ),
    ] = None,
    method: Annotated[
        Text, Option(metavar="NAME", help="The method to judge: auto (default), paper or kriging.")
    ] = None,
    pollutant: Annotated[
        Text, Option(metavar="NAME", help="pm25 (default), pm10, no2 or o3.")
    ] = None,
    timezone: Annotated[
        Text, Option(metavar="ZONE", help="The zone of days, and of times with no offset.")
    ] = None,
    resolution: Resolution = None,
    crs: Annotated[
        Text, Option("--crs", metavar="CRS", help="The cells' projected CRS, such as EPSG:3826.")
    ] = None,
    publish_sensors: Annotated[
        bool | None, Option(help="Whether the raw sensors' values at each station may be shown.")
    ] = None,
    maps: Annotated[
        Text, Option(metavar="DIR", help="The output folder of geocal run. [default: the region's]")
    ] = None,
    private: Annotated[
        Text, Option(metavar="DIR", help="The archive's folder, if it is not beside the maps.")
    ] = None,
    from_archive: Annotated[
        bool, Option("--from-archive", help="Read the archive, not the files. Feeds always do.")
    ] = False,
    workers: Annotated[
        int, Option(metavar="N", min=1, max=256, help="Map in this many processes.")
    ] = 1,
    *,
    files: FileFlags,
) -> None:
    """Test the maps at hidden stations, against the stations alone and the raw sensors.

    Exit status: 0 done, whatever the verdict; 1 nothing could be mapped; 2 bad usage or input.

    \b
    Examples:
      geocal validate --sensors sensors.csv --stations stations.csv --out validation
      geocal validate region.toml --blocks --out validation
    """
    from geocal.api import open_inputs, parse_span
    from geocal.validation import validate_inputs
    from geocal.validation.files import PAGE

    logging.getLogger("geocal.sources").setLevel(logging.INFO)  # the progress of long reads
    settings = {
        "sensors": sensors,
        "stations": stations,
        "boundary": boundary,
        **grid_keywords(elevation, background, covariate),
        "method": method,
        "pollutant": pollutant,
        "resolution": resolution,
        "crs": crs,
        "publish_sensors": publish_sensors,
        "out": maps or None,
        "private": private or None,
    }
    inputs = open_inputs(region_file, settings | files.keywords(), "Flags", from_archive)
    # As on Ctrl-C, so that the temporary copy of the readings is deleted.
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        found = validate_inputs(
            inputs,
            out,
            *parse_span(hour, start, end, inputs.region.timezone),
            folds=folds,
            blocks=blocks,
            threshold=threshold,
            from_archive=from_archive,
            workers=workers,
            track=partial(track, description="Validating"),
        )
    finally:
        signal.signal(signal.SIGTERM, before)
    if inputs.region.simulated:
        typer.echo("These readings are simulated.")
    for line in found.verdict:
        typer.echo(line)
    typer.echo(f"Wrote {out / PAGE}, with scores.csv and predictions.csv beside it.")

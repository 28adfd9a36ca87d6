"""geocal validate"""

import signal
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from geocal.cli.console import track
from geocal.cli.declaring import Keywords, command
from geocal.cli.file_flags import NetworkFiles
from geocal.cli.flags import FromArchive, Hours, RegionFile, RegionFlags, Text


@command
def validate(
    region_file: RegionFile = None,
    *,
    out: Annotated[Path, "DIR", "For validation.html, scores.csv and predictions.csv."],
    hours: Hours,
    folds: Annotated[
        int, Option(metavar="N", min=2, help="Hide the stations in this many groups, in turn.")
    ] = 5,
    blocks: Annotated[bool, "Hide neighbouring stations together: a harder test."] = False,
    threshold: Annotated[
        float | None,
        "VALUE",
        "The level for hits and false alarms. [default: the WHO's daily guideline]",
    ] = None,
    maps: Annotated[Text, "DIR", "The output folder of geocal run. [default: the region's]"] = None,
    from_archive: FromArchive = False,
    workers: Annotated[
        int, Option(metavar="N", min=1, max=256, help="Map in this many processes.")
    ] = 1,
    region: RegionFlags,
    files: NetworkFiles,
) -> None:
    """Test the maps at hidden stations, against the stations alone and the raw sensors.

    Exit status: 0 done, whatever the verdict; 1 nothing could be mapped; 2 bad usage or input.

    \b
    Examples:
      geocal validate --sensors sensors.csv --stations stations.csv --out validation
      geocal validate region.toml --blocks --out validation
    """
    from geocal import api
    from geocal.validation.files import PAGE

    # As on Ctrl-C, so that the temporary copy of the readings is deleted.
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        found = api.validate(
            region_file,
            out=out,
            maps=maps,
            **hours,
            folds=folds,
            blocks=blocks,
            threshold=threshold,
            from_archive=from_archive,
            workers=workers,
            track=track,
            **Keywords(files, **region),
        )
    finally:
        signal.signal(signal.SIGTERM, before)
    if found.region.simulated:
        typer.echo("These readings are simulated.")
    for line in found.verdict:
        typer.echo(line)
    typer.echo(f"Wrote {out / PAGE}, with scores.csv and predictions.csv beside it.")

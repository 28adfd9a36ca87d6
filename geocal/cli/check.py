"""geocal check"""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from geocal.cli.keywords import as_flags


def check(
    region_file: Annotated[Path, Argument(metavar="REGION.toml", help="The file to check.")],
    offline: Annotated[bool, Option("--offline", help="Check the file; try no source.")] = False,
) -> None:
    """Validate a region file, try each source and say what it found. Nothing is written.

    Exit status: 0 all is well, 1 a service failed, 2 a fault in a setting, a file or a key.

    Example: geocal check --offline example_regions/taiwan.toml
    """
    from geocal.errors import InputError
    from geocal.runner.check import check_region
    from geocal.settings import read_region

    region, status = read_region(region_file), 0
    try:
        for finding in check_region(region, offline):
            typer.echo(as_flags(finding.words), err=finding.error is not None)
            status = max(status, finding.error.exit_status if finding.error else 0)
    except InputError as error:
        raise InputError(f"{region_file}: {error}") from None
    if status:
        raise typer.Exit(status)
    typer.echo(f"{region_file} is valid.")

"""geocal report"""

from pathlib import Path
from typing import Annotated

import typer


def report(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The output folder of a run.")],
    hour: Annotated[
        str | None,
        typer.Option(
            metavar="T",
            help="The start of one hour, in ISO 8601. With no offset, it is the region's local "
            "time. Leave it out for a report on the whole period.",
        ),
    ] = None,
) -> None:
    """Write a self-contained HTML report on one hour, or on the period, into DIR/reports/.

    Example: geocal report maps --hour 2020-05-24T08:00+08:00
    """
    from geocal.report import write_hour_report, write_period_report

    path = write_period_report(folder) if hour is None else write_hour_report(folder, hour)
    typer.echo(f"Wrote {path}")

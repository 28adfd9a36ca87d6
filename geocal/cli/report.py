"""geocal report"""

from typing import Annotated

import typer

from geocal.cli.console import track
from geocal.cli.declaring import command, joined
from geocal.cli.flags import Folder, Geography, Period, Text
from geocal.errors import InputError


@command
def report(
    folder: Folder,
    *,
    hour: Annotated[
        Text,
        "T",
        "The start of one hour, in ISO 8601. With no offset, it is the region's local "
        "time. Leave it out for a report on a period.",
    ] = None,
    sensors: Annotated[bool, "Write a page for each sensor, in DIR/reports/sensors/."] = False,
    span: Period,
    limits: Annotated[
        Text,
        "NAME",
        "Daily limits: who, eu, us or a number in µg/m³, or several as A,B. The "
        "first is mapped. By default, all three.",
        joined,
    ] = None,
    geography: Geography,
) -> None:
    """Write a self-contained HTML report on a period's air, or on one hour, into DIR/reports/.

    Example: geocal report maps --start 2025-01-01 --end 2025-02-01 --limits eu
    """
    from geocal.report import write_hour_report, write_period_report, write_sensor_pages

    of_air = list(geography) if limits is None else ["limits", *geography]
    if sensors:
        if hour is not None or of_air:
            raise InputError("`sensors` goes only with `start`, `end` and `timezone`.")
        path = write_sensor_pages(folder, **span, track=track)
    elif hour is None:
        path = write_period_report(folder, **span, limits=limits, **geography, track=track)
    elif given := [*span, *of_air]:
        raise InputError(f"`{given[0]}` is for the report on a period. Leave it out, or `hour`.")
    else:
        path = write_hour_report(folder, hour)
    typer.echo(f"Wrote {path}")

"""geocal report"""

from pathlib import Path
from typing import Annotated, Any

import typer

from geocal.cli import aggregate as shared
from geocal.cli.progress import track
from geocal.errors import InputError


def report(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The output folder of a run.")],
    hour: Annotated[
        str | None,
        typer.Option(
            metavar="T",
            help="The start of one hour, in ISO 8601. With no offset, it is the region's local "
            "time. Leave it out for a report on a period.",
        ),
    ] = None,
    start: shared.Start = None,
    end: shared.End = None,
    timezone: shared.Timezone = None,
    limits: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Daily limits: who, eu, us or a number in µg/m³, or several with commas. The "
            "first is mapped. By default, all three.",
        ),
    ] = None,
    districts: shared.Districts = None,
    name_column: shared.NameColumn = None,
    layer: shared.Layer = None,
    population: shared.Population = None,
    population_unit: shared.PopulationUnit = None,
) -> None:
    """Write a self-contained HTML report on a period's air, or on one hour, into DIR/reports/.

    Example: geocal report maps --start 2025-01-01 --end 2025-02-01 --limits eu
    """
    from geocal.report import write_hour_report, write_period_report

    period: dict[str, Any] = {
        "start": start,
        "end": end,
        "timezone": timezone,
        "limits": limits,
        "districts": districts,
        "name_column": name_column,
        "layer": layer,
        "population": population,
        "population_unit": population_unit,
    }
    if hour is None:
        path = write_period_report(folder, track=track, **period)
    elif unused := [name for name, value in period.items() if value is not None]:
        raise InputError(f"`{unused[0]}` is for the report on a period. Leave it out, or `hour`.")
    else:
        path = write_hour_report(folder, hour)
    typer.echo(f"Wrote {path}")

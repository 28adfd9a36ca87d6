"""geocal run"""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from geocal.cli.progress import track


def run(
    sensors: Annotated[Path, Option(help="Low-cost sensor readings.")],
    stations: Annotated[Path, Option(help="Regulatory station readings.")],
    out: Annotated[Path, Option(help="The output folder.")],
    boundary: Annotated[str | None, Option(help="The region's outline.")] = None,
    start: Annotated[str | None, Option(help="The first hour to map.")] = None,
    end: Annotated[str | None, Option(help="The first hour not to map.")] = None,
    method: Annotated[str | None, Option(help="auto or paper.")] = None,
    timezone: Annotated[str | None, Option(help="The region's time zone.")] = None,
    resolution: Annotated[float | None, Option(help="Cell size in metres.")] = None,
    crs: Annotated[str | None, Option(help="The rasters' CRS.")] = None,
    products: Annotated[str | None, Option(help="What to write, with commas.")] = None,
) -> None:
    """Calibrate the sensors and map every hour.

    Example: geocal run --sensors sensors.csv --stations stations.csv --out maps
    """
    from geocal.publish import OutputFolder
    from geocal.readings import read_readings
    from geocal.runner import map_tables
    from geocal.settings import FileOptions, Region
    from geocal.times import parse_time

    flags = {
        "boundary": boundary,
        "timezone": timezone,
        "resolution": resolution,
        "crs": crs,
        "method": method and {"name": method},
        "products": products and products.split(","),
    }
    region = Region.checked({key: value for key, value in flags.items() if value is not None})
    options = FileOptions(timezone=timezone)
    first, last = (parse_time(time, timezone) if time else None for time in (start, end))
    tables = read_readings(sensors, options), read_readings(stations, options)
    outcome = map_tables(*tables, OutputFolder(out), region, first, last, track)
    typer.echo(f"Mapped {len(outcome.mapped)} hours into {out}; {len(outcome.gaps)} gaps.")
    raise typer.Exit(0 if outcome.mapped else 1)

"""geocal aggregate"""

from pathlib import Path
from typing import Annotated, TypedDict

import typer

from geocal.cli.console import as_flags, track
from geocal.cli.declaring import command
from geocal.cli.file_flags import FileFlags, file_flags
from geocal.cli.flags import Folder, Geography, Period

POINT_FLAGS = "columns", "input_crs", "decimal", "encoding", "sheet", "header_row"
# Beyond this many, a folder's rasters are counted rather than listed.
MOST_LISTED = 5


class Means(TypedDict, total=False):
    """The rasters to write."""

    daily: Annotated[bool, "A mean raster for each local day."]
    mean: Annotated[bool, "Rasters of the period's mean and highest hour."]
    above: Annotated[list[float], "UG_M3", "Count the hours above this concentration. Repeatable."]
    days_above: Annotated[
        list[float], "UG_M3", "Count the days whose mean is above this. Repeatable."
    ]
    nowcast: Annotated[bool, "The last hour's NowCast; in tables, every hour's."]


class Extras(TypedDict, total=False):
    """The tables, pictures and other files to write."""

    points: Annotated[
        Path, "FILE", "Series at each id, lon, lat. The flags below say how to read it."
    ]
    hotspots: Annotated[bool, "The places that stay above their surroundings."]
    sensors: Annotated[bool, "Each sensor's raw and calibrated series, and its uptime."]
    picture: Annotated[bool, "A titled PNG of the mean."]
    qgis: Annotated[bool, "A layer file that steps through the hours in QGIS."]
    animation: Annotated[bool, "A GIF of the hours or days."]
    stretch: Annotated[bool, "Stretch pictures' colours, in place of the health scale."]
    netcdf: Annotated[bool, "All the hours in one NetCDF file."]


@command
def aggregate(
    folder: Folder,
    *,
    out: Annotated[Path | None, "Where to write. By default DIR.aggregates, beside DIR."] = None,
    span: Period,
    min_coverage: Annotated[float, "SHARE", "The share of its hours that a mean needs."] = 0.75,
    means: Means,
    geography: Geography,
    extras: Extras,
    files: Annotated[FileFlags, file_flags(only=POINT_FLAGS)],
) -> None:
    """Combine hourly maps: means, exceedances, exposure, hotspots, tables, pictures and a cube.

    With nothing chosen, writes --daily and --mean.

    Example: geocal aggregate maps --daily --days-above 35 --districts counties.gpkg
    """
    from geocal.aggregate import HourlyMaps, write_aggregates

    maps = HourlyMaps(folder, **span, track=track)
    done = write_aggregates(
        maps,
        out,
        min_coverage=min_coverage,
        **means,
        **geography,
        **extras,
        options=files.options(),
    )
    period, kind = maps.period, "simulated hours" if maps.summary["simulated"] else "hours"
    first, last = (f"{maps.local(time):%Y-%m-%d %H:%M}" for time in (period.start, period.end))
    typer.echo(
        f"{len(period.hours):,} of {period.expected_hours:,} {kind} from {first} to {last} "
        f"({maps.timezone}) have a map. Wrote into {done.folder}:"
    )
    names = [path.relative_to(done.folder).as_posix() for path in done.files]
    for part in "daily/", "intervals/":
        if len(inside := [name for name in names if name.startswith(part)]) > MOST_LISTED:
            names = [f"{part} ({len(inside)} rasters)", *(n for n in names if n not in inside)]
    for line in (*(f"  {name}" for name in names), *done.notes):
        typer.echo(as_flags(line))
    if done.private:
        typer.echo(f"With what may not be published, the sensors are in {done.private[0].parent}.")
    if "timezone" not in span and maps.timezone == "UTC":
        typer.echo("Days are in UTC, as the maps were. For local days, give --timezone.")

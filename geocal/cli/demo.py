"""geocal demo"""

from pathlib import Path
from typing import Annotated

import typer

from geocal.cli.progress import track
from geocal.errors import GeocalError


def demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The output folder.")] = Path("demo"),
) -> None:
    """Map a simulated day in Taiwan and report on it, offline.

    Example: geocal demo --out demo
    """
    typer.echo("Simulating 3,000 sensors and 76 stations in Taiwan for a day.")
    from geocal.publish import OutputFolder
    from geocal.report import write_hour_report, write_period_report
    from geocal.runner import map_tables, telling
    from geocal.settings import Region
    from geocal.simulation import TAIWAN_OUTLINE, simulate

    network, folder = simulate(), OutputFolder(out)
    settings = {"name": "Taiwan", "timezone": "Asia/Taipei", "boundary": TAIWAN_OUTLINE}
    region = Region.checked(settings | {"simulated": True, "out": out})
    outcome = map_tables(network.sensors, network.stations, folder, region, track=track)
    for line in telling.summary(outcome, region):
        typer.echo(line)
    if outcome.problem:
        raise GeocalError(outcome.problem)

    last = network.stations["time"].max()
    reports = write_hour_report(folder, last), write_period_report(folder)
    typer.echo(f"\nOpen in a browser:\n  {out / 'index.html'}")
    for report in reports:
        typer.echo(f"  {out / 'reports' / report.name}")
    typer.echo(f"To see it over a base map, serve it: geocal serve {out}")

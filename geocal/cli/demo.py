"""geocal demo"""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from geocal.cli.console import track
from geocal.cli.declaring import command
from geocal.errors import GeocalError


@command
def demo(*, out: Annotated[Path, "DIR", "The output folder."] = Path("demo")) -> None:
    """Map a simulated day in Taiwan and report on it, offline.

    Example: geocal demo --out demo
    """
    typer.echo("Simulating 3,000 sensors, 76 stations and mountains in Taiwan for a day.")
    from geocal.api import run_hours
    from geocal.report import write_hour_report, write_period_report
    from geocal.runner import messages
    from geocal.settings import Region
    from geocal.simulation import TAIWAN_OUTLINE, simulate

    network = simulate(mountains=True)
    with TemporaryDirectory() as scratch:
        outcome = run_hours(
            network.sensors,
            network.stations,
            out,
            name="Taiwan",
            timezone="Asia/Taipei",
            boundary=TAIWAN_OUTLINE,
            elevation=network.write_elevation(Path(scratch, "elevation.tif")),
            simulated=True,
            track=track,
        )
    for line in messages.summary(outcome, Region(out=out, simulated=True)):
        typer.echo(line)
    if outcome.problem:
        raise GeocalError(outcome.problem)

    last = network.stations["time"].max()
    reports = write_hour_report(out, last), write_period_report(out)
    typer.echo(f"\nOpen in a browser:\n  {out / 'index.html'}")
    for report in reports:
        typer.echo(f"  {out / 'reports' / report.name}")
    typer.echo(f"To see it over a base map, serve it: geocal serve {out}")

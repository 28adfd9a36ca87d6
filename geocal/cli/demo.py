"""geocal demo"""

from pathlib import Path
from typing import Annotated

import typer

from geocal.cli.progress import track


def demo(
    out: Annotated[Path, typer.Option(help="The output folder.")] = Path("demo"),
) -> None:
    """Map a day of a simulated network in Taiwan, offline.

    Example: geocal demo --out demo
    """
    from importlib.resources import files

    from geocal.publish import OutputFolder
    from geocal.readings import read_readings
    from geocal.runner import map_tables
    from geocal.settings import Region
    from geocal.simulation import simulate

    network = simulate()
    boundary = str(files("geocal") / "data/taiwan.geojson")
    region = Region(name="Taiwan", boundary=boundary, timezone="Asia/Taipei", simulated=True)
    tables = read_readings(network.sensors), read_readings(network.stations)
    outcome = map_tables(*tables, OutputFolder(out), region, track=track)
    typer.echo(f"Mapped {len(outcome.mapped)} simulated hours. Open {out / 'index.html'}")

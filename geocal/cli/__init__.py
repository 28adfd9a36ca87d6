"""The command line. Command modules import what they need when they run, not before."""

import logging
import pkgutil
import sys
from importlib import import_module

import typer

from geocal.errors import GeocalError

app = typer.Typer(
    help="Hourly air-quality maps from low-cost sensors.\n\nExample: geocal demo --out demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _module in pkgutil.iter_modules(__path__):
    _command = getattr(import_module(f"{__name__}.{_module.name}"), _module.name, None)
    if isinstance(_command, typer.Typer):
        app.add_typer(_command, name=_module.name)
    elif callable(_command):
        app.command(_module.name)(_command)


def main() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(levelname)s: %(message)s"))
    # Only geocal's own logger: HTTP libraries log addresses, which can hold keys.
    logging.getLogger("geocal").addHandler(handler)
    try:
        app(prog_name="geocal")
    except (GeocalError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(error.exit_status if isinstance(error, GeocalError) else 1)

"""The command line. Command modules import what they need when they run, not before."""

import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from geocal import __version__
from geocal.cli import aggregate, check, colocate, demo, init, report, run, serve, sync, validate
from geocal.cli.console import as_flags, set_up_console
from geocal.cli.declaring import refuse_repeats
from geocal.errors import GeocalError


class _Commands(TyperGroup):
    """A group of commands that drop no repeated flag, and whose errors name flags."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name, command, words = super().resolve_command(ctx, args)
        refuse_repeats(command, words)
        return name, command, words

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except GeocalError as error:
            error.args = (as_flags(str(error)),)
            raise


app = typer.Typer(
    cls=_Commands,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    demo.demo,
    init.init,
    check.check,
    run.run,
    serve.serve,
    sync.sync,
    validate.validate,
    report.report,
    aggregate.aggregate,
):
    app.command()(command)
app.add_typer(colocate.colocate, name="colocate", cls=_Commands)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"geocal {__version__}")
        raise typer.Exit


@app.callback()
def _geocal(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Hourly air-quality maps from low-cost sensors.

    Example: geocal demo --out demo
    """


def main() -> None:
    """Run a command as a process of its own."""
    set_up_console()
    try:
        app(prog_name="geocal")
    except (GeocalError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(error.exit_status if isinstance(error, GeocalError) else 1)
    except MemoryError:
        typer.echo("Error: out of memory. Try a shorter period or a coarser grid.", err=True)
        sys.exit(1)

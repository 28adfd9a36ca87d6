"""The command line. Command modules import what they need when they run, not before."""

import codecs
import gc
import io
import logging
import sys
import threading
import unicodedata
from typing import Annotated

import typer

from geocal import __version__
from geocal.cli import aggregate, check, colocate, demo, init, report, run, serve, sync, validate
from geocal.cli.keywords import FlagsInErrors, FlagsInLogs
from geocal.errors import GeocalError

# For so long after its start, a command collects no garbage. [s]
UNCOLLECTED_S = 2

app = typer.Typer(
    cls=FlagsInErrors,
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
app.add_typer(colocate.colocate, name="colocate")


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


def _respell(error: UnicodeError) -> tuple[str, int]:
    """Spell what a code page lacks in ASCII: µg/m³ as ug/m3, and the rest as escapes."""
    assert isinstance(error, UnicodeEncodeError)
    text = unicodedata.normalize("NFKC", error.object[error.start : error.end])
    text = text.translate(str.maketrans("μ’–—−×", "u'---x"))
    return text.encode("ascii", "backslashreplace").decode(), error.end


def _start_quickly() -> None:
    """Spare a short run some work that together would take a quarter of it."""

    def collect_garbage() -> None:
        gc.freeze()
        gc.enable()

    # The libraries' objects would be searched for garbage again and again as they load.
    gc.disable()
    timer = threading.Timer(UNCOLLECTED_S, collect_garbage)
    timer.daemon = True
    timer.start()
    # Once glibc has seen so large a block freed, it reuses memory instead of asking for more.
    bytes(30 << 20)
    # httpx would load its own command line, and any async library that is installed.
    for optional in "httpx._main", "trio":
        sys.modules.setdefault(optional, None)  # type: ignore[arg-type]


def main() -> None:
    """Run a command as a process of its own."""
    # On Windows, output that is redirected is in the system's code page.
    codecs.register_error("geocal.respell", _respell)
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="geocal.respell")
    handler = logging.StreamHandler()
    handler.setFormatter(FlagsInLogs("%(levelname)s: %(message)s"))
    # Only geocal's own logger: HTTP libraries log addresses, which can hold keys.
    logging.getLogger("geocal").addHandler(handler)
    _start_quickly()
    try:
        app(prog_name="geocal")
    except (GeocalError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(error.exit_status if isinstance(error, GeocalError) else 1)
    except MemoryError:
        typer.echo("Error: out of memory. Try a shorter period or a coarser grid.", err=True)
        sys.exit(1)
    finally:
        gc.freeze()  # or every object would be searched for garbage at exit

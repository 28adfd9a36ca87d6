"""geocal serve"""

from contextlib import suppress
from typing import Annotated

import typer

from geocal.cli.declaring import command
from geocal.cli.flags import Folder


@command
def serve(
    folder: Folder,
    *,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8000,
) -> None:
    """Show an output folder's map in a browser, on this machine only.

    Example: geocal serve demo
    """
    from geocal.publish.web.server import LOOPBACK, public_server

    with public_server(folder, port) as server, suppress(KeyboardInterrupt):
        typer.echo(f"Serving {folder} at http://{LOOPBACK}:{server.server_port}/ (Ctrl+C stops)")
        server.serve_forever()

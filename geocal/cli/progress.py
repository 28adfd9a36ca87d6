"""Progress: a bar in a terminal, and now and then a line in a log."""

import sys
import time
from collections.abc import Iterator, Sequence
from typing import TypeVar

import typer

Step = TypeVar("Step")
SECONDS_BETWEEN_LINES = 10


def track(steps: Sequence[Step], description: str = "Mapping") -> Iterator[Step]:
    if sys.stderr.isatty():
        import rich.console
        import rich.progress

        console = rich.console.Console(stderr=True)
        yield from rich.progress.track(steps, description, console=console, transient=True)
        return
    told = time.monotonic()
    for done, step in enumerate(steps):
        if time.monotonic() - told > SECONDS_BETWEEN_LINES:
            typer.echo(f"{description}: {done:,} of {len(steps):,}", err=True)
            told = time.monotonic()
        yield step

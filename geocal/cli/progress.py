"""Progress bars, drawn only where someone is watching."""

import sys
from collections.abc import Iterable, Sequence
from typing import TypeVar

Step = TypeVar("Step")


def track(steps: Sequence[Step], description: str = "Mapping") -> Iterable[Step]:
    if not sys.stderr.isatty():
        return steps
    import rich.console
    import rich.progress

    console = rich.console.Console(stderr=True)
    return rich.progress.track(steps, description, console=console, transient=True)

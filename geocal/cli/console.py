"""What commands print: progress, and the library's messages with flags in place of keywords."""

import codecs
import io
import logging
import re
import shlex
import sys
import time
import unicodedata
from collections.abc import Iterator, Sequence
from typing import TypeVar

import typer

Step = TypeVar("Step")
SECONDS_BETWEEN_LINES = 10
KEYWORD = re.compile(r"`(\w+)(?:=([^`]+))?`")
# Keywords that hold what a flag is repeated for.
SINGULAR = {"roles": "role", "cells": "cell", "ranges": "range", "covariates": "covariate"}
# Those of every command, noted as each is declared.
KNOWN_FLAGS: set[str] = set()


def track(steps: Sequence[Step], description: str) -> Iterator[Step]:
    """Yield the steps, with a bar in a terminal, and now and then a line in a log."""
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


def flag_for(keyword: str) -> str:
    """The flag that stands for one of Python's keywords."""
    return "--" + SINGULAR.get(keyword, keyword).replace("_", "-")


def as_flags(message: str) -> str:
    """Rewrite each keyword in backticks that is also a flag.

    >>> as_flags('Give `station_stamp="end"` or `columns={"id": HEADER}`, not `wait_hours`.')
    'Give --station-stamp end or --columns id=HEADER, not `wait_hours`.'
    """

    def rewrite(found: re.Match[str]) -> str:
        flag = flag_for(found[1])
        if flag not in KNOWN_FLAGS:
            return found[0]
        value = re.sub(r'[{}"]', "", found[2] or "").replace(": ", "=").replace(", ", ",")
        # A header may hold what a shell would split or expand.
        if flag.endswith("columns") and re.search(r"[^\w=,.-]", value):
            value = shlex.quote(value)
        return f"{flag} {value}".strip()

    return KEYWORD.sub(rewrite, message)


def set_up_console() -> None:
    """Send geocal's log to standard error, and let both streams take any text."""
    # On Windows, output that is redirected is in the system's code page.
    codecs.register_error("geocal.respell", _respell)
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="geocal.respell")
    handler = logging.StreamHandler()
    handler.setFormatter(_FlagsInLogs("%(levelname)s: %(message)s"))
    # Only geocal's own logger: HTTP libraries log addresses, which can hold keys.
    logging.getLogger("geocal").addHandler(handler)
    logging.getLogger("geocal.sources").setLevel(logging.INFO)  # the progress of long reads


class _FlagsInLogs(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return as_flags(super().format(record))


def _respell(error: UnicodeError) -> tuple[str, int]:
    """Spell what a code page lacks in ASCII: µg/m³ as ug/m3, and the rest as escapes."""
    assert isinstance(error, UnicodeEncodeError)
    text = unicodedata.normalize("NFKC", error.object[error.start : error.end])
    text = text.translate(str.maketrans("μ’–—−×", "u'---x"))
    return text.encode("ascii", "backslashreplace").decode(), error.end

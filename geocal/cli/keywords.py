"""The library's messages name Python keywords, in backticks. Here they become flags."""

import logging
import re
import shlex
from functools import cache
from typing import Any

from typer.core import TyperGroup

from geocal.errors import GeocalError

KEYWORD = re.compile(r"`(\w+)(?:=([^`]+))?`")
# Keywords that hold what a flag is repeated for.
SINGULAR = {"roles": "role", "cells": "cell", "ranges": "range"}


class FlagsInErrors(TyperGroup):
    """A group of commands whose errors name flags."""

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except GeocalError as error:
            error.args = (as_flags(str(error)),)
            raise


class FlagsInLogs(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return as_flags(super().format(record))


def as_flags(message: str) -> str:
    """Rewrite each keyword that is also a flag.

    >>> as_flags('Give `station_stamp="end"` or `columns={"id": HEADER}`, not `wait_hours`.')
    'Give --station-stamp end or --columns id=HEADER, not `wait_hours`.'
    """

    def rewrite(found: re.Match[str]) -> str:
        flag = f"--{SINGULAR.get(found[1], found[1]).replace('_', '-')}"
        if flag not in _flags():
            return found[0]
        value = re.sub(r'[{}"]', "", found[2] or "").replace(": ", "=").replace(", ", ",")
        # A header may hold what a shell would split or expand.
        is_header = flag.endswith("columns") and re.search(r"[^\w=,.-]", value)
        return f"{flag} {shlex.quote(value) if is_header else value}".strip()

    return KEYWORD.sub(rewrite, message)


@cache
def _flags() -> set[str]:
    from typer.main import get_command

    from geocal.cli import app

    commands: list[Any] = [get_command(app)]
    for command in commands:
        commands += getattr(command, "commands", {}).values()
    return {flag for command in commands for option in command.params for flag in option.opts}

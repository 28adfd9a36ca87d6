"""Output that Windows redirects is in a code page that lacks some of our characters."""

import os
import subprocess
import sys

import pytest

SCRIPT = """
import logging, sys, typer
from geocal.cli import app, main

@app.command()
def speak():
    "Writes µg/m³ of NO₂."
    typer.echo("µg/m³ of NO₂ in 臺北")
    logging.getLogger("geocal").warning("µg/m³ of NO₂")
    raise MemoryError

main()
"""


def run(encoding, *arguments):
    command = [sys.executable, "-c", SCRIPT, *arguments]
    environment = os.environ | {"PYTHONIOENCODING": encoding}
    return subprocess.run(command, env=environment, capture_output=True, encoding=encoding)


@pytest.mark.parametrize(("encoding", "unit"), [("cp950", "ug"), ("cp932", "ug"), ("cp1250", "µg")])
def test_characters_that_a_code_page_lacks_are_respelled(encoding, unit):
    text = f"{unit}/m3 of NO2"
    assert text in run(encoding, "speak", "--help").stdout
    done = run(encoding, "speak")
    assert text in done.stdout
    assert f"WARNING: {text}" in done.stderr


def test_lack_of_memory_is_no_traceback():
    done = run("utf-8", "speak")
    assert done.returncode == 1
    assert done.stderr.splitlines()[1].startswith("Error: out of memory")

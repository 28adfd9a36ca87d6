"""Processes that a test starts, and that never outlive it."""

import subprocess
import sys
import time
from contextlib import contextmanager


@contextmanager
def python_process(*words, output=subprocess.PIPE):
    line = [sys.executable, "-m", *map(str, words)]
    with subprocess.Popen(line, stdout=output, stderr=output, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def geocal_process(*words):
    return python_process("geocal", *words)


def wait_until(condition, process=None, pause_s=0.001):
    deadline = time.monotonic() + 180
    while not condition():
        assert process is None or process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(pause_s)

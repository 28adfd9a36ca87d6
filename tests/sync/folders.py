"""Looking at folders, and stopping a copy midway."""

import os
import signal
import sys
from contextlib import contextmanager
from itertools import count

import pytest

from geocal.cli import main
from geocal.sync.store import Store
from tests.runner.processes import python_process


def shown(folder):
    """The bytes of each file that a web server would show."""
    paths = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*")}
    return {n: p.read_bytes() for n, p in paths.items() if p.is_file() and "/." not in f"/{n}"}


class Killed(BaseException):
    pass


@contextmanager
def killed_after(changes, kill=lambda: None):
    """Let so many writes and deletions through. Yields a list that is not empty if one was not."""
    made, refused = count(), []

    def limited(change):
        def attempt(*arguments):
            if next(made) >= changes:
                refused.append(arguments[1])
                kill()
                raise Killed
            return change(*arguments)

        return attempt

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Store, "write", limited(Store.write))
        patch.setattr(Store, "delete", limited(Store.delete))
        try:  # noqa: SIM105
            yield refused
        except Killed:
            pass


def sigkilled_after(changes, *words):
    """Run a command that dies at once, with requests under way, after beginning so many changes."""
    with python_process("tests.sync.folders", changes, *words) as process:
        assert process.wait() == -signal.SIGKILL, process.communicate()


if __name__ == "__main__":
    with killed_after(int(sys.argv.pop(1)), lambda: os.kill(os.getpid(), signal.SIGKILL)):
        main()

"""Looking at folders, and stopping a copy midway."""

from contextlib import contextmanager
from itertools import count

import pytest

from geocal.sync.store import Store


def shown(folder):
    """The bytes of each file that a web server would show."""
    paths = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*")}
    return {n: p.read_bytes() for n, p in paths.items() if p.is_file() and "/." not in f"/{n}"}


class Killed(BaseException):
    pass


@contextmanager
def killed_after(changes):
    """Let so many writes and deletions through. Yields a list that is not empty if one was not."""
    made, refused = count(), []

    def limited(change):
        def attempt(*arguments):
            if next(made) >= changes:
                refused.append(arguments[1])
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

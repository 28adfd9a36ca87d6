"""The time, and waiting that can be cut short."""

import time

import pandas as pd

# How soon a wait notices that it should stop. [s]
TICK_S = 0.05


class Stopped(BaseException):
    """The clock was stopped. Like KeyboardInterrupt, it passes through `except Exception`."""


class Clock:
    """Real time. A clock for tests overrides `now` and `sleep`."""

    # A plain attribute, because setting an Event in a signal handler can deadlock.
    stopped = False

    def now(self) -> pd.Timestamp:
        """The time, in UTC."""
        return pd.Timestamp.now("UTC")

    def sleep(self, seconds: float) -> None:
        """Wait, or raise `Stopped` as soon as `stop` is called."""
        end = time.monotonic() + seconds
        self.check()
        while (left := end - time.monotonic()) > 0:
            time.sleep(min(left, TICK_S))
            self.check()

    def stop(self) -> None:
        """End every wait and request on this clock. Safe in a signal handler or another thread."""
        self.stopped = True

    def check(self) -> None:
        """Raise `Stopped` if `stop` has been called."""
        if self.stopped:
            raise Stopped

    def check_and_poll(self) -> None:
        """As `check`. Slow work calls this, so that a live run's clock can poll its feeds."""
        self.check()

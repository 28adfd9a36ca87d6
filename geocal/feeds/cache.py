"""What is worth remembering between fetches. Losing any of it costs only requests."""

import hashlib
import json
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from geocal.feeds.clock import Clock
from geocal.feeds.feed import FeedError
from geocal.storage import write_text

log = logging.getLogger(__name__)

# Part of every file's name, so that versions of geocal never read each other's entries.
FORMAT = 1


class Cache:
    """Named JSON values of one service, in a folder or in memory.

    Store what was picked out of a reply, never the reply: it can repeat the key.
    """

    def __init__(self, folder: Path | None, service: str, clock: Clock) -> None:
        self._folder, self._service, self._clock = folder, service, clock
        self._unsaved: dict[str, Any] = {}

    def load(self, name: str) -> Any:
        """The stored value, or None."""
        if name in self._unsaved or self._folder is None:
            return self._unsaved.get(name)
        try:
            return json.loads((self._folder / self._file_name(name)).read_bytes())
        except (OSError, ValueError):
            return None

    def store(self, name: str, value: Any) -> None:
        self._unsaved[name] = value
        if self._folder is None:
            return
        try:
            write_text(self._folder / self._file_name(name), json.dumps(value))
            del self._unsaved[name]
        except OSError as error:
            log.warning("The feed cache cannot be written: %s", error)

    def fetched(self, name: str, max_age: pd.Timedelta, fetch: Callable[[], Any]) -> Any:
        """The result of `fetch`, reused for `max_age`, and beyond that while `fetch` fails.

        An empty result is not kept.
        """
        now, entry = self._clock.now().timestamp(), self.load(name)
        if entry and 0 <= now - entry["at"] < max_age.total_seconds():
            return entry["value"]
        try:
            value = fetch()
        except FeedError as error:
            if not entry:
                raise
            log.warning("Using an older copy of the station list. %s", error)
            return entry["value"]
        if value:
            self.store(name, {"at": now, "value": value})
        return value

    def _file_name(self, name: str) -> str:
        digest = hashlib.sha256(f"{self._service} {name}".encode()).hexdigest()
        return f"v{FORMAT}-{digest[:24]}.json"

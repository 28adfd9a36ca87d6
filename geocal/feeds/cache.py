"""What is worth remembering between fetches. Losing it costs requests, and their count."""

import json
import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from geocal.feeds.clock import Clock
from geocal.feeds.endpoint import FeedError
from geocal.storage import sha256, write_text

log = logging.getLogger(__name__)

# Part of every file's name, so that versions of geocal never read each other's entries.
FORMAT = 2

# A Unix time and a JSON value.
Entry = tuple[float, Any]


@dataclass
class FeedCache:
    """Named logs of one service: its station lists, its requests, and what they have cost.

    Store what was picked out of a reply, never the reply: it can repeat the key.

    Attributes
    ----------
    folder : Path or None
        With none, or one that cannot be written, the logs are kept in memory.
    other : Path or None
        A second folder, which is only read. So a check and a run each learn of the other.
    """

    folder: Path | None
    service: str
    clock: Clock
    other: Path | None = None
    _unsaved: dict[str, list[Entry]] = field(default_factory=dict)

    def now(self) -> float:
        return self.clock.now().timestamp()

    def entries(self, name: str) -> list[Entry]:
        """Those of both folders, oldest first."""
        return sorted(self._read(self.other, name) + self._own(name), key=lambda entry: entry[0])

    def add(self, name: str, value: Any, keep_s: float = 0, at: float | None = None) -> None:
        """Log a value, and forget all but those of the last `keep_s` seconds."""
        oldest = self.now() - keep_s
        kept = [entry for entry in self._own(name) if entry[0] > oldest]
        warned = bool(self._unsaved)
        self._unsaved[name] = [*kept, (at or self.now(), value)]
        if self.folder is None:
            return
        try:
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            write_text(self.folder / self._file_name(name), json.dumps(self._unsaved[name]))
            del self._unsaved[name]
        except OSError as error:
            if not warned:
                log.warning("The feed cache cannot be written: %s", error)

    def newest(self, name: str) -> Entry:
        """The last entry. An empty log gives the time 0 and None."""
        return [(0, None), *self.entries(name)][-1]

    def fetched(self, name: str, max_age: pd.Timedelta, fetch: Callable[[], Any]) -> Any:
        """The result of `fetch`, reused for `max_age`, and beyond that while `fetch` fails.

        An empty result is not kept.
        """
        at, known = self.newest(name)
        if self.now() - at < max_age.total_seconds():
            return known
        try:
            value = fetch()
        except FeedError as error:
            if not known:
                raise
            log.warning("Using an older copy of the station list. %s", error)
            return known
        if value:
            self.add(name, value)
        return value

    def _own(self, name: str) -> list[Entry]:
        return self._unsaved.get(name) or self._read(self.folder, name)

    def _read(self, folder: Path | None, name: str) -> list[Entry]:
        """An entry that lies ahead was made before the clock was set back, and is left out."""
        try:
            entries = json.loads((folder / self._file_name(name)).read_bytes()) if folder else []
        except (OSError, ValueError):
            return []
        now = self.now()
        return [entry for entry in entries if entry[0] <= now]

    def _file_name(self, name: str) -> str:
        digest = sha256(f"{self.service} {name}")
        return f"v{FORMAT}-{digest[:24]}.json"

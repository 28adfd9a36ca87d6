"""Where things are in an output folder."""

import json
from pathlib import Path
from typing import Any

import pandas as pd

from geocal.errors import InputError
from geocal.publish.atomic import to_json, write_bytes
from geocal.times import STAMP_FORMAT, stamp

# The layout of an output folder and of the files in it.
FORMAT = 1
# Holds the way to a private folder that is not the default sibling.
PRIVATE_POINTER = ".private"


class OutputFolder:
    """A folder that may be served to the public, and the private one that goes with it."""

    def __init__(self, public: str | Path, private: str | Path | None = None) -> None:
        self.public = Path(public).expanduser().resolve()
        self.sibling = Path(f"{self.public}.private").resolve()
        pointer = self.public / PRIVATE_POINTER
        if private is None and pointer.is_file():
            private = self.public / pointer.read_text(encoding="utf-8")
        self.private = Path(private or self.sibling).expanduser().resolve()

    def hour(self, start: pd.Timestamp) -> Path:
        return self.public / "hours" / stamp(start)

    def hours(self) -> list[pd.Timestamp]:
        """The published hours, oldest first."""
        names = sorted(path.name for path in self.public.glob(f"hours/{'[0-9]' * 8}T????Z"))
        return list(pd.to_datetime(names, format=STAMP_FORMAT, utc=True))

    def status(self) -> dict[str, Any]:
        """What the last run wrote to `status.json`; empty before the first."""
        return read_record(self.public / "status.json")

    def gaps(self) -> dict[pd.Timestamp, str]:
        """Every hour that was due and has no map, oldest first, with the reason."""
        # A copy of the public folder alone still knows its recent gaps.
        reasons = dict(self.status().get("gaps", {}))
        for month in self.private.glob("gaps/*.json"):
            reasons |= read_record(month)["gaps"]
        dated = {pd.Timestamp(hour): reasons[hour] for hour in sorted(reasons)}
        return {hour: reason for hour, reason in dated.items() if not self.hour(hour).exists()}


def read_record(path: Path) -> dict[str, Any]:
    """One of geocal's own JSON files; empty if it is absent. A newer format is refused."""
    try:
        record = json.loads(path.read_bytes())
        written_as = int(record["format"])
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is damaged or is not geocal's. Move it away.") from None
    if written_as > FORMAT:
        raise InputError(
            f"{path} has format {written_as}, and this geocal reads up to {FORMAT}. Upgrade geocal."
        )
    return dict(record)


def write_record(path: Path, record: dict[str, Any]) -> None:
    """Replace one of geocal's own JSON files."""
    write_bytes(path, to_json({"format": FORMAT} | record).encode(), durable=True)

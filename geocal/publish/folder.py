"""Where things are in an output folder, and what it remembers."""

from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from geocal.area import Area
from geocal.storage import local_path, read_record, write_record
from geocal.times import STAMP_FORMAT, STAMP_PATTERN, latest_credible, stamp

# Holds the way to a private folder that is not the default sibling.
PRIVATE_POINTER = ".private"
Folder: TypeAlias = "OutputFolder | str | Path"


class OutputFolder:
    """A folder that may be served to the public, and the private one that goes with it."""

    def __init__(self, public: Folder, private: str | Path | None = None) -> None:
        if isinstance(public, OutputFolder):
            private = private or public.chosen_private
            public = public.public
        self.public: Path = local_path(public)
        self.sibling = Path(f"{self.public}.private").resolve()
        self.chosen_private: Path | None = local_path(private) if private else None
        pointer = self.public / PRIVATE_POINTER
        if not private and pointer.is_file():
            private = self.public / pointer.read_text(encoding="utf-8")
        self.private = local_path(private or self.sibling)

    def hour(self, start: pd.Timestamp) -> Path:
        return self.public / "hours" / stamp(start)

    def private_hour(self, start: pd.Timestamp) -> Path:
        """Where an hour's full tables are kept, if the public ones leave anything out."""
        return self.private / "hours" / stamp(start)

    def hours(self) -> list[pd.Timestamp]:
        """The published hours, oldest first. One that a wrong clock put in the future is not."""
        names = sorted(path.name for path in self.public.glob(f"hours/{STAMP_PATTERN}"))
        starts = pd.to_datetime(names, format=STAMP_FORMAT, utc=True)
        return list(starts[starts <= latest_credible()])

    def has_hours(self) -> bool:
        return any(self.public.glob(f"hours/{STAMP_PATTERN}"))

    def status(self) -> dict[str, Any]:
        """What the last run wrote to `status.json`; empty before the first."""
        return read_record(self.public / "status.json")

    def gap_logs(self) -> list[Path]:
        """The private files that list each month's gaps, oldest first."""
        return sorted(self.private.glob("gaps/[0-9][0-9][0-9][0-9]-[01][0-9].json"))

    def gaps(self) -> dict[pd.Timestamp, str]:
        """Every hour that was due and has no map, oldest first, with the reason."""
        # A copy of the public folder alone still knows its recent gaps.
        reasons = dict(self.status().get("gaps", {}))
        for month in self.gap_logs():
            reasons |= read_record(month).get("gaps", {})
        dated = {pd.Timestamp(hour): reasons[hour] for hour in sorted(reasons)}
        return {hour: reason for hour, reason in dated.items() if not self.hour(hour).exists()}

    def recall(self) -> dict[str, Any]:
        """What earlier runs left for later ones."""
        return read_record(self.private / "folder.json")

    def remember(self, **facts: Any) -> None:
        if (known := self.recall()) != known | facts:
            write_record(self.private / "folder.json", known | facts)

    def area(self) -> Area | None:
        """The area of the maps that the folder already has."""
        stored = self.recall().get("area")
        return Area.from_dict(stored) if stored and self.has_hours() else None

    def mark_changed(self, start: pd.Timestamp) -> None:
        """Note that an hour is about to change, so that a run stopped midway is made good later."""
        (self.private / "pending").mkdir(exist_ok=True)
        (self.private / "pending" / stamp(start)).touch()

    def changed(self) -> dict[pd.Timestamp, Path]:
        """The hours that the files at the top do not reflect yet, each with its mark."""
        marks = list(self.private.glob(f"pending/{STAMP_PATTERN}"))
        starts = pd.to_datetime([mark.name for mark in marks], format=STAMP_FORMAT, utc=True)
        return dict(zip(starts, marks, strict=True))

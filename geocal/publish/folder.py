"""Where things are in an output folder."""

from pathlib import Path

import pandas as pd

from geocal.times import STAMP_FORMAT, stamp

# The layout of an output folder and of the files in it.
FORMAT = 1


class OutputFolder:
    """A folder that may be served to the public, and its private sibling."""

    def __init__(self, public: str | Path, private: str | Path | None = None) -> None:
        self.public = Path(public).resolve()
        self.private = Path(private or f"{self.public}.private").resolve()

    def hour(self, start: pd.Timestamp) -> Path:
        return self.public / "hours" / stamp(start)

    def hours(self) -> list[pd.Timestamp]:
        """The published hours, oldest first."""
        names = sorted(path.name for path in self.public.glob("hours/*T*Z"))
        return list(pd.to_datetime(names, format=STAMP_FORMAT, utc=True))

"""Where things are in an output folder, and what it remembers."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from geocal.area import Area
from geocal.errors import InputError
from geocal.pollutants import POLLUTANTS
from geocal.storage import local_path, not_fetched, read_json, read_record, unfetched, update_record
from geocal.times import STAMP_FORMAT, STAMP_PATTERN, latest_credible, stamp

# Holds the way to a private folder that is not the default sibling.
PRIVATE_POINTER = ".private"
# Marks the top of a site of several pollutants, and lists them.
SITE_LIST = "pollutants.json"
Folder: TypeAlias = "OutputFolder | str | Path"


def listed_in(public: Path) -> list[str]:
    """The pollutants of a site; none for any other folder."""
    record = read_json(public / SITE_LIST)
    names = record.get("pollutants", ()) if record.get("site") == "geocal" else ()
    return [name for name in names if name in POLLUTANTS]


class OutputFolder:
    """A folder that may be served to the public, and the private one that goes with it.

    Making one writes nothing.

    Parameters
    ----------
    public : str or path
        The `out` of a run or, in a site of several pollutants, the folder of one, as `maps/pm10`.
    private : str or path, optional
        By default the one that the folder was last run with, or else `public` + ".private". In a
        site it may name the site's private folder, or the pollutant's folder in that.

    Attributes
    ----------
    public, private : pathlib.Path
        The two folders.
    site : OutputFolder or None
        The top of the site that it is a part of.
    pollutant : str or None
        Which part of that site it is.

    Examples
    --------
    >>> folder = OutputFolder("no-maps-yet")
    >>> folder.private.name, folder.hours()
    ('no-maps-yet.private', [])
    """

    def __init__(self, public: Folder, private: str | Path | None = None) -> None:
        if isinstance(public, OutputFolder):
            if public.site and not private:
                vars(self).update(vars(public))
                return
            private = private or public.chosen_private
            public = public.public
        self.public: Path = local_path(public)
        self.chosen_private: Path | None = local_path(private) if private else None
        self.site: OutputFolder | None = None
        self.pollutant: str | None = None
        self.sibling = self.beside("private").resolve()
        self.private: Path = self.chosen_private or self.pointed() or self.sibling
        if (name := self.public.name) in POLLUTANTS and listed_in(self.public.parent):
            chosen = self.chosen_private
            chosen = chosen.parent if chosen and chosen.name == name else chosen
            self._join(OutputFolder(self.public.parent, chosen), name)

    def _join(self, site: "OutputFolder", pollutant: str) -> None:
        self.site = site
        self.pollutant = pollutant
        self.public = (site.public / pollutant).resolve()
        self.private = site.private / pollutant
        self.sibling = site.sibling / pollutant
        self.chosen_private = self.private

    def part(self, pollutant: str) -> "OutputFolder":
        """One pollutant's folders, in the site that this is the top of, or is about to be."""
        part = OutputFolder(self)
        part._join(self, pollutant)
        return part

    def parts(self) -> list["OutputFolder"]:
        """Those that exist, whether or not the site still lists them."""
        parts = map(self.part, POLLUTANTS)
        return [part for part in parts if part.public.is_dir() or part.private.is_dir()]

    def check_is_not_site(self) -> None:
        """Refuse the top of a site, to a command that reads one pollutant's maps."""
        if names := listed_in(self.public):
            raise InputError(
                f"{self.public} is a site with a folder for each pollutant. Give one of those, "
                f"such as {self.public / names[0]}."
            )

    def beside(self, suffix: str) -> Path:
        """A place next to the public folder or, for one in a site, next to the whole site."""
        if self.site and self.pollutant:
            return self.site.beside(suffix) / self.pollutant
        return Path(f"{self.public}.{suffix}")

    def pointed(self) -> Path | None:
        """The private folder that the public one holds the way to, if any."""
        pointer = self.public / PRIVATE_POINTER
        way = pointer.read_text(encoding="utf-8") if pointer.is_file() else None
        return local_path(self.public / way) if way else None

    def hour(self, start: pd.Timestamp) -> Path:
        """The public folder of the hour that starts at a UTC time, whether or not it exists."""
        return self.public / "hours" / stamp(start)

    def private_hour(self, start: pd.Timestamp) -> Path:
        """Where an hour's full tables are kept, if the public ones leave anything out."""
        return self.private / "hours" / stamp(start)

    def hours(self) -> list[pd.Timestamp]:
        """The published hours, oldest first. One that a wrong clock put in the future is not."""
        starts = _starts(path.name for path in self.public.glob(f"hours/{STAMP_PATTERN}"))
        return list(starts[starts <= latest_credible()])

    def unfetched_hours(self) -> list[pd.Timestamp]:
        """Published hours that a restore left in the saved state: whole days, before all others."""
        return list(_starts(unfetched(self.public / "hours")))

    def check_fetched(self, start: pd.Timestamp | None) -> None:
        """Refuse work on the hours from `start`, or on all, if a restore left out some of them."""
        left = self.unfetched_hours()
        if left and (start is None or start.floor("D") <= left[-1]):
            raise not_fetched(self.public)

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
        update_record(self.private / "folder.json", **facts)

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
        marks = sorted(self.private.glob(f"pending/{STAMP_PATTERN}"))
        return dict(zip(_starts(mark.name for mark in marks), marks, strict=True))


def _starts(stamps: Iterable[str]) -> pd.DatetimeIndex:
    return pd.to_datetime(sorted(stamps), format=STAMP_FORMAT, utc=True)

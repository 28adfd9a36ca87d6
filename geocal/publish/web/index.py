"""The public map: the newest hour's page, with a list of recent hours in place of its data."""

import json
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from geocal.publish.folder import OutputFolder
from geocal.publish.summary import StoredSummary
from geocal.settings import Region
from geocal.storage import FORMAT, write_text
from geocal.times import HOUR, parse_time

# Inside an hour's folder.
PARTS_FOLDER = "map"
ENTRY = f"{PARTS_FOLDER}/entry.json"
# Stands on both sides of the data in an hour's page.
CUT = "<!--hour-->"
# How many missing hours are stepped over before the whole of hours/ is listed instead.
LONGEST_GAP = 168


def write_index(folder: OutputFolder, region: Region, newest: StoredSummary | None) -> None:
    """Write `index.html`, and `hours.js`, which an open page rereads to learn of new hours."""
    paths = _recent(folder, region.map.recent_hours, newest)
    entries = [_entry(path, folder) for path in paths]
    if _has_page(folder.public / "now"):
        provisional = _entry(folder.public / "now", folder)
        if not entries or provisional["start"] > entries[-1]["start"]:
            entries.append(provisional)
    if not entries:
        return
    listed = list_script(entries)
    page = folder.public / entries[-1]["path"] / "map.html"
    before, _, after = page.read_text(encoding="utf-8").split(CUT)
    write_text(folder.public / "hours.js", listed)
    write_text(folder.public / "index.html", f"{before}<script>{listed}</script>{after}")


def list_script(entries: list[dict[str, Any]]) -> str:
    """The script that tells a page which hours there are."""
    return f"geocal.list({json.dumps({'format': FORMAT, 'hours': entries})});\n"


def _recent(folder: OutputFolder, count: int, newest: StoredSummary | None) -> list[Path]:
    """The folders of the newest hours that have a map, oldest first.

    Stepping back from the newest costs the same however many hours are stored. Only a young or
    a sparse folder has to be listed.
    """

    def with_maps(hours: Iterable[pd.Timestamp]) -> list[Path]:
        paths = (path for path in map(folder.hour, hours) if _has_page(path))
        return list(islice(paths, count))[::-1]

    if newest:
        last = parse_time(newest["start"])
        paths = with_maps(last - age * HOUR for age in range(count + LONGEST_GAP))
        if len(paths) == count:
            return paths
    return with_maps(reversed(folder.hours()))


def _has_page(hour: Path) -> bool:
    return all(file.exists() and file.stat().st_size for file in (hour / ENTRY, hour / "map.html"))


def _entry(path: Path, folder: OutputFolder) -> dict[str, Any]:
    entry = json.loads((path / ENTRY).read_bytes())
    return entry | {"path": f"{path.relative_to(folder.public).as_posix()}/"}

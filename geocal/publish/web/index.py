"""The public map: `index.html`, and the files beside it that it loads on demand."""

import json
import re
import zlib
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from geocal.area import Area
from geocal.publish.folder import OutputFolder
from geocal.publish.ownership import check_own
from geocal.publish.reports import PAGE_LIST
from geocal.publish.stored import current_summary
from geocal.publish.summary import StoredSummary, footprint, region_of
from geocal.publish.web.frame import stored_outline
from geocal.publish.web.page import make_page, pollutant_settings
from geocal.publish.web.parts import ENTRY, list_script
from geocal.publish.web.places import Outline, places_script, town_labels
from geocal.publish.web.words import inline_json, phrases, words_script
from geocal.settings import Region
from geocal.storage import update_text
from geocal.times import HOUR, iso, parse_time

# How many missing hours are stepped over before the whole of hours/ is listed instead.
LONGEST_GAP = 168
# Ends hours.js while there are sensors' pages, so that no page asks for a list that is not there.
HAS_PAGES = "geocal.hasPages?.();\n"


def write_index(
    folder: OutputFolder,
    region: Region,
    newest: StoredSummary | None,
    changed: Iterable[pd.Timestamp] = (),
) -> None:
    """Write `index.html`, and `hours.js`, which an open page rereads to learn of new hours.

    `changed` names the hours that were written or removed since the last call.
    """
    entries = _entries(folder, region.map.recent_hours, newest)
    summary = newest or current_summary(folder)
    if not (entries and summary):
        return
    region = region_of(summary, region)
    outline = _outline(folder, summary)
    # What a page may ask for goes first.
    words = {tag: words_script(tag, phrases(tag, region)) for tag in region.map.offered}
    for tag, script in words.items():
        update_text(folder.public / "words" / f"{tag}.js", script)
    places = places_script(folder.public / "places.js", outline, region.map)
    update_text(folder.public / "places.js", places)
    edition = f"{zlib.crc32(f'{words}{places}'.encode()):08x}"
    first = _first_hour(folder, changed) or entries[0]["start"]
    listed = list_script(entries, first=first, edition=edition)
    listed += HAS_PAGES if (folder.public / PAGE_LIST).exists() else ""
    update_text(folder.public / "hours.js", listed)
    _write_page(folder.public, region, outline, listed)


def link_sensor_pages(folder: OutputFolder, pages: Mapping[str, str]) -> None:
    """Have the map's cards link to some pages, given the name of each sensor's by its id."""
    update_text(folder.public / PAGE_LIST, f"geocal.pages({inline_json([*pages.items()])});\n")
    if (path := folder.public / "hours.js").exists():
        update_text(path, path.read_text(encoding="utf-8").removesuffix(HAS_PAGES) + HAS_PAGES)


def write_switch_page(out: Path, region: Region, pollutants: Sequence[str]) -> None:
    """Write `out/index.html`: one map of the output folders `out/pm25`, `out/pm10` and so on.

    Call it once they are refreshed. The first is shown first. A pollutant that has no web map yet
    is left out, and while none has, nothing is written.
    """
    check_own(out, "index.html")
    summaries = {}
    for name in pollutants:
        folder = OutputFolder(out / name)
        summary = current_summary(folder)
        if summary and (folder.public / "hours.js").exists():
            summaries[name] = summary
    if not summaries:
        return
    choices = {name: pollutant_settings(region_of(own, region)) for name, own in summaries.items()}
    name, first = next(iter(summaries.items()))
    listed = (out / name / "hours.js").read_text(encoding="utf-8")
    outline = _outline(OutputFolder(out / name), first)
    _write_page(out, region_of(first, region), outline, listed, pollutants=choices)


def _write_page(top: Path, region: Region, outline: Outline, listed: str, **extra: Any) -> None:
    page = make_page(region, outline, town_labels(outline), listed, **extra)
    update_text(top / "index.html", page.get_root().render())


def _entries(folder: OutputFolder, count: int, newest: StoredSummary | None) -> list[Any]:
    """Those of the newest `count` hours that have a map, and of a later provisional one.

    Stepping back from the newest costs the same however many hours are stored. Only a young or
    a sparse folder has to be listed.
    """

    def entries_of(paths: Iterable[Path]) -> list[Any]:
        return [_entry(path, folder) for path in islice(filter(_has_page, paths), count)][::-1]

    entries = []
    if newest:
        last = parse_time(newest["start"])
        entries = entries_of(folder.hour(last - age * HOUR) for age in range(count + LONGEST_GAP))
    if len(entries) < count:
        entries = entries_of(map(folder.hour, reversed(folder.hours())))
    shown = entries[-1]["start"] if entries else ""
    return entries + [now for now in entries_of([folder.public / "now"]) if now["start"] > shown]


def _outline(folder: OutputFolder, summary: StoredSummary) -> Outline:
    """A copy of the public folder alone knows only its rasters' box."""
    area = folder.recall().get("area")
    return stored_outline(Area.from_dict(area).boundary if area else footprint(summary)[0], summary)


def _first_hour(folder: OutputFolder, changed: Iterable[pd.Timestamp]) -> str | None:
    """The start of the oldest stored hour, found from the last list's without listing hours/."""
    # What a partial restore left in the store is older than all that it fetched.
    if unfetched := folder.unfetched_hours():
        return iso(unfetched[0])
    path = folder.public / "hours.js"
    listed = path.read_text(encoding="utf-8", errors="replace") if path.exists() else ""
    if found := re.search(r'"first":"(\d{4}-\d\d-\d\dT\d\d:00:00Z)"', listed):
        earlier = parse_time(found[1])
        older = sorted(hour for hour in changed if hour < earlier)
        for hour in (*older, *(earlier + step * HOUR for step in range(LONGEST_GAP))):
            if folder.hour(hour).exists():
                return iso(hour)
    return next(map(iso, folder.hours()), None)


def _has_page(hour: Path) -> bool:
    return all(file.exists() and file.stat().st_size for file in (hour / ENTRY, hour / "map.html"))


def _entry(path: Path, folder: OutputFolder) -> dict[str, Any]:
    entry = json.loads((path / ENTRY).read_bytes())
    return entry | {"path": f"{path.relative_to(folder.public).as_posix()}/"}

"""One hour as a Folium map, and as a page of one file."""

import json
import os
import re
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from geocal.mapping.result import HourResult
from geocal.publish.names import hour_files
from geocal.publish.privacy import PublicHour, public
from geocal.publish.summary import is_simulated
from geocal.publish.web.frame import Frame, frame_of
from geocal.publish.web.page import Look, make_page
from geocal.publish.web.parts import ENTRY, PARTS_FOLDER, HourParts, hour_parts, list_script
from geocal.settings import Region

if TYPE_CHECKING:
    import folium

# What changes from hour to hour goes where these stand. No user's text can hold them.
_IMAGE_SLOT, _DATA_SLOT = '("data:image/png;base64,slot",', "<slot>"
_DOWNLOADS = ("estimate", "interval", "sensors", "stations", "points", "categories")


def hour_map(result: HourResult, region: Region | None = None) -> "folium.Map":
    """One hour as a Folium map, to show in a notebook, add layers to or save.

    Parameters
    ----------
    result : HourResult
        Only the part of it that may be published is drawn.
    region : Region, optional
        Gives the name, the time zone and the `map` settings.
    """
    from geocal.publish.web.folium_page import folium_map

    look, frame = _look(result, region or Region()), frame_of(result)
    parts = hour_parts(public(result), frame, look.scale, files={})
    # No site stands behind it, so it carries every language.
    languages = look.settings.offered
    page = make_page("hour", look, frame.outline, _data(parts), parts.image, frame, languages)
    return folium_map(page, look.pollutant.label)


def write_hour_map(result: PublicHour, path: Path, region: Region) -> None:
    """Write `map.html` into an hour's folder, and the parts that `index.html` loads."""
    look, frame = _look(result, region), frame_of(result)
    parts = hour_parts(result, frame, look.scale, _downloads(result, path))
    fillings = {_IMAGE_SLOT: f'("{parts.image}",', _DATA_SLOT: _data(parts)}
    page = "".join(fillings.get(piece, piece) for piece in _blank_page(look, frame))
    texts = {f"{PARTS_FOLDER}/{name}.js": script for name, script in parts.scripts.items()}
    (path / PARTS_FOLDER).mkdir(exist_ok=True)
    for name, text in (texts | {ENTRY: json.dumps(parts.entry), "map.html": page}).items():
        (path / name).write_bytes(text.encode())


def _look(result: HourResult, region: Region) -> Look:
    simulated = is_simulated(result, region)
    return Look(result.pollutant, region.map, region.name, region.timezone, simulated)


def _downloads(result: HourResult, path: Path) -> dict[str, str]:
    """The files that are in the hour's folder, and the two that are about to be."""
    names = hour_files(result.pollutant.name, result.start)
    files = {file.name for file in os.scandir(path)}
    present = [kind for kind in _DOWNLOADS if names[kind] in files]
    return {kind: names[kind] for kind in (*present, "summary", "map")}


def _data(parts: HourParts) -> str:
    return f"<script>{''.join(parts.scripts.values())}{list_script([parts.entry])}</script>"


@lru_cache(maxsize=4)
def _blank_page(look: Look, frame: Frame) -> list[str]:
    """A page takes longer to pack than an hour takes to encode, so that is done once."""
    image = _IMAGE_SLOT.strip('(",')
    page = make_page("hour", look, frame.outline, _DATA_SLOT, image, frame).render()
    return re.split(f"({re.escape(_IMAGE_SLOT)}|{_DATA_SLOT})", page)

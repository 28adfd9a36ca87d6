"""One hour, or a period's mean, as a Folium map; and an hour's `map.html`."""

import json
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import Any

import folium

from geocal.errors import InputError
from geocal.mapping.result import HourResult
from geocal.mapping.surface import Surface
from geocal.publish import stored
from geocal.publish.folder import Folder, OutputFolder
from geocal.publish.names import hour_files
from geocal.publish.privacy import PublicHour, public
from geocal.publish.summary import region_of
from geocal.publish.web.frame import Frame, boundary_of_cells
from geocal.publish.web.page import make_page
from geocal.publish.web.parts import (
    ENTRY,
    PARTS_FOLDER,
    Parts,
    hour_facts,
    hour_parts,
    list_script,
    overlay_image,
)
from geocal.settings import Region
from geocal.times import parse_time

_DOWNLOADS = ("estimate", "interval", "sensors", "stations", "points", "categories")


def hour_map(
    result: "HourResult | Surface | Folder",
    region: Region | None = None,
    *,
    hour: str | datetime | None = None,
    period: str = "",
) -> folium.Map:
    """A Folium map, to show in a notebook, add layers to or save.

    A stored hour has no raw or stations-only layer. If you add Folium's layers or popups, the page
    also loads Folium's usual libraries, such as jQuery, from their CDNs.

    Parameters
    ----------
    result : HourResult, Surface or path
        An hour, of which only what may be published is drawn; a period's mean; or an output
        folder, or one hour's folder in it.
    region : Region, optional
        Gives the name, the time zone and the `map` settings. For a mean it also gives the
        pollutant, and says whether that is simulated.
    hour : str or datetime, optional
        The start of the hour to take from an output folder, on the region's clock unless it has
        an offset. The default is the newest.
    period : str, optional
        What a mean covers, such as "January 2025", for the heading.

    Returns
    -------
    folium.Map

    Examples
    --------
    >>> import geocal
    >>> network = geocal.simulate(sensors=60, stations=8, hours=1)
    >>> result = geocal.run_hour(network.sensors, network.stations, resolution=10_000)
    >>> isinstance(hour_map(result, Region(name="Taiwan", simulated=True)), folium.Map)
    True
    """
    region = region or Region()
    if hour and isinstance(result, HourResult | Surface):
        raise InputError("`hour` chooses among the hours of an output folder. Leave it out.")
    if period and not isinstance(result, Surface):
        raise InputError("`period` is the heading of a mean. Leave it out for an hour.")
    if isinstance(result, Surface):
        frame = Frame.of(boundary_of_cells(result), result)
        facts = {"period": period, "resolution_m": result.transform.a, "sources": []}
        parts = hour_parts(frame, region.scale, {"estimate": result}, {}, facts)
        return _page(region, frame, result, parts, region.map.offered)
    if not isinstance(result, HourResult):
        return _stored_map(result, hour, region)
    region = region_of(result.summary, region)
    frame = Frame.of(result.grid.area.boundary, result.surface)
    parts = _parts_of(public(result), region, frame, files={})
    return _page(region, frame, result.surface, parts, region.map.offered)


def write_hour_map(result: PublicHour, path: Path, region: Region, frame: Frame) -> None:
    """Write `map.html` into an hour's folder, and the parts that `index.html` loads."""
    region = region_of(result.summary, region)
    names = hour_files(result.pollutant.name, result.start)
    present = [kind for kind in _DOWNLOADS if (path / names[kind]).exists()]
    # The last two are about to be written.
    files = {kind: names[kind] for kind in (*present, "summary", "map")}
    entry, scripts = parts = _parts_of(result, region, frame, files)
    (path / PARTS_FOLDER).mkdir(exist_ok=True)
    for name, script in scripts.items():
        (path / PARTS_FOLDER / f"{name}.js").write_bytes(script.encode())
    (path / ENTRY).write_text(json.dumps(entry))
    _page(region, frame, result.surface, parts).save(path / names["map"])


def _page(
    region: Region, frame: Frame, estimate: Surface, parts: Parts, languages: Iterable[str] = ()
) -> folium.Map:
    """A page with no site behind it has to carry all its `languages`."""
    entry, scripts = parts
    data = "".join(scripts.values()) + list_script([entry])
    overlay = overlay_image(estimate.values, frame, region.scale), frame.bounds
    return make_page(region, frame.outline, frame.towns, data, overlay, languages)


def _parts_of(result: PublicHour, region: Region, frame: Frame, files: dict[str, str]) -> Parts:
    surfaces = {
        "estimate": result.surface,
        "low": result.low,
        "high": result.high,
        "raw": result.raw_surface,
        "stations_only": result.interpolate("stations_only"),
    }
    instruments = {"sensors": result.sensors, "stations": result.stations}
    # A summary that has been stored has its credits already.
    summary: Any = {"credits": region.credits} | result.summary
    facts = hour_facts(summary) | {"files": files}
    return hour_parts(frame, region.scale, surfaces, instruments, facts)


def _stored_map(given: Folder, hour: str | datetime | None, region: Region) -> folium.Map:
    folder = OutputFolder(given)
    folder.check_is_not_site()
    summary = stored.summary_if_any(folder.public)
    if summary:
        above = folder.public.parent
        folder = OutputFolder(above.parent if above.name == "hours" else above)
    summary = summary or stored.newest_summary(folder)
    if not summary:
        raise InputError(f"{folder.public} has no maps. Give a folder that `geocal run` wrote.")
    start = parse_time(hour or summary["start"], region.timezone or summary["timezone"])
    summary = stored.read_summary(folder, start)
    region = region_of(summary, region)
    surfaces = stored.read_estimate(folder, start)
    estimate = surfaces["estimate"]
    area = folder.area()
    frame = Frame.of(area.boundary if area else boundary_of_cells(estimate), estimate)
    instruments = stored.read_tables(folder, start)
    parts = hour_parts(frame, region.scale, surfaces, instruments, hour_facts(summary))
    return _page(region, frame, estimate, parts, region.map.offered)

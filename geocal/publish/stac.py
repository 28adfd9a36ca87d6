"""A self-contained STAC catalogue: every link is relative, so the folder can be moved or served.

    catalog.json > catalog/collection.json > year > month > day > hours/<hour>/item.json

An hour's item is written with the hour. Listing it rewrites one day, month and year, however
many hours there are.
"""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from pyproj import CRS

from geocal.mapping.surface import NODATA
from geocal.pollutants import POLLUTANTS
from geocal.publish.folder import OutputFolder, listed_in
from geocal.publish.names import HOUR_FILES, hour_files
from geocal.publish.summary import StoredSummary, credits_in, footprint, title
from geocal.storage import read_json, to_json, update_text
from geocal.times import iso, stamp

VERSION = "1.1.0"
PROJECTION = "https://stac-extensions.github.io/projection/v2.0.0/schema.json"
COLLECTION = "hourly-maps"
ITEM = "item.json"
JSON = "application/json"
GEOJSON = "application/geo+json"
# Every time zone's hours start on a quarter of an hour in UTC.
CLOCK_TIMES = [f"{hour:02}{minute:02}" for hour in range(24) for minute in (0, 15, 30, 45)]
# A day's branch is named as 2025/01/15. Those of its year and month are this long.
YEAR = 4
MONTH = 7
Link = dict[str, str]


def collection_of(public: Path) -> str:
    """The id of a folder's collection. It never changes, and in a site each has its own."""
    if known := read_json(public / "catalog/collection.json").get("id"):
        return str(known)
    is_part = public.name in POLLUTANTS and listed_in(public.parent)
    return f"{COLLECTION}-{public.name}" if is_part else COLLECTION


def write_item(path: Path, summary: StoredSummary, licence: str, collection: str) -> None:
    """Describe the files that are in an hour's folder, in `item.json` beside them."""
    start, size = pd.Timestamp(summary["start"]), float(summary["resolution_m"])
    west, south, east, north = summary["bounds"]
    outline, bbox = footprint(summary)
    assets: dict[str, dict[str, Any]] = {}
    for key, name in hour_files(summary["pollutant"], start).items():
        file = HOUR_FILES[key]
        if key == "summary" or (path / name).exists():
            assets[key] = {"href": f"./{name}", **file["asset"]}
            if "bands" in file:
                # Clients read only the bands that are declared.
                bands = [{"name": summary["pollutant"] + end} for end in file["bands"]]
                unit = file.get("unit", summary["unit"])
                assets[key].update(data_type="float32", nodata=NODATA, unit=unit, bands=bands)
    described = ("pollutant", "method", "model", "revision", "simulated")
    day = summary["start"][:10].replace("-", "/")
    item = {
        "type": "Feature",
        "stac_version": VERSION,
        "stac_extensions": [PROJECTION],
        "id": f"{summary['pollutant']}_{stamp(start)}",
        "collection": collection,
        "geometry": outline.__geo_interface__,
        "bbox": bbox,
        "properties": {
            "title": f"{title(summary)}, {summary['start']}",
            "datetime": summary["start"],
            "start_datetime": summary["start"],
            "end_datetime": summary["end"],
            "gsd": summary["resolution_m"],
            "providers": _providers(summary),
            **_licence(licence),
            **_projection(summary["crs"]),
            "proj:shape": [round((north - south) / size), round((east - west) / size)],
            "proj:transform": [size, 0.0, west, 0.0, -size, north],
            "proj:bbox": summary["bounds"],
            **{f"geocal:{key}": summary.get(key) for key in described},
        },
        "assets": assets,
        "links": [
            _link("root", "../../catalog.json"),
            _link("collection", "../../catalog/collection.json"),
            _link("parent", f"../../catalog/{day}/catalog.json"),
        ],
    }
    (path / ITEM).write_bytes(to_json(item).encode())


def update_catalog(
    folder: OutputFolder,
    changed: Iterable[pd.Timestamp],
    verified: Iterable[pd.Timestamp],
    summary: StoredSummary,
) -> None:
    """List or unlist the hours that changed, and mend the branches of `verified` ones.

    `summary` is the newest hour's. Children are written before their parents, so no link
    leads to a file that is yet to come.
    """
    top = folder.public / "catalog"
    days = _days(changed)
    for day in _days(verified) - days:
        if not all(read_json(top / day[:end] / "catalog.json") for end in (YEAR, MONTH, None)):
            days.add(day)
    previous = read_json(folder.public / "catalog.json") and read_json(top / "collection.json")
    if not previous:
        days |= _days(folder.hours()).union(_listed_days(top))
    elif not days:
        return

    unfetched = folder.unfetched_hours()
    days -= _days(unfetched)
    providers = previous.get("providers", [])
    for day in days:
        items = _items(folder, day)
        links = [_link("item", f"../../../../hours/{i.parent.name}/{ITEM}", GEOJSON) for i in items]
        _write_branch(top, day, links)
        for item in filter(None, map(read_json, items)):
            providers += [new for new in item["properties"]["providers"] if new not in providers]
    for end in MONTH, YEAR:
        for branch in {day[:end] for day in days}:
            _write_branch(top, branch, _child_links(top / branch))

    listed = _listed_days(top)
    ends = [item for day in listed[:1] + listed[-1:] for item in _items(folder, day)]
    first = read_json(ends[0]).get("properties", {}) if ends else {}
    last = read_json(ends[-1]).get("properties", {}) if ends else {}
    start = iso(unfetched[0]) if unfetched else first.get("start_datetime")
    heading = title(summary)
    about = (
        f"{heading}: hourly maps from low-cost sensors, calibrated against regulatory stations by "
        "geocal."
    )
    _write(
        top / "collection.json",
        [_link("root", "../catalog.json"), _link("parent", "../catalog.json"), *_child_links(top)],
        type="Collection",
        id=collection_of(folder.public),
        title=heading,
        description=about,
        **_licence(last.get("geocal:licence") or last.get("license", "other")),
        providers=sorted(providers, key=lambda provider: provider["name"]),
        extent={
            "spatial": {"bbox": [footprint(summary)[1]]},
            "temporal": {"interval": [[start, last.get("end_datetime")]]},
        },
    )
    _write_root(folder, heading, about, [_link("child", "./catalog/collection.json")])


def write_site_catalog(top: OutputFolder, pollutants: Sequence[str], place: str) -> None:
    """List each pollutant's collection at the top of a site. Their folders stay self-contained."""
    children = []
    for name in pollutants:
        href = f"./{name}/catalog/collection.json"
        if collection := read_json(top.public / href):
            children.append(_link("child", href) | {"title": collection["title"]})
    if children or (top.public / "catalog.json").exists():
        heading = f"Air quality in {place}" if place else "Air quality"
        about = f"{heading}: hourly maps by geocal, in a collection for each pollutant."
        _write_root(top, heading, about, children)


def _write_root(folder: OutputFolder, heading: str, about: str, children: list[Link]) -> None:
    links = [_link("root", "./catalog.json"), *children]
    _write(folder.public / "catalog.json", links, id="geocal", title=heading, description=about)


def _write(path: Path, links: list[Link], **fields: Any) -> None:
    catalog = {"type": "Catalog", "stac_version": VERSION, **fields, "links": links}
    update_text(path, to_json(catalog))


def _days(hours: Iterable[pd.Timestamp]) -> set[str]:
    return {f"{start:%Y/%m/%d}" for start in hours}


def _listed_days(top: Path) -> list[str]:
    return sorted("/".join(path.parts[-4:-1]) for path in top.glob("*/*/[0-3][0-9]/catalog.json"))


def _items(folder: OutputFolder, day: str) -> list[Path]:
    """A UTC day's items, found without listing `hours/`."""
    hours = (f"hours/{day.replace('/', '')}T{clock}Z" for clock in CLOCK_TIMES)
    return [path for hour in hours if (path := folder.public / hour / ITEM).exists()]


def _write_branch(top: Path, branch: str, below: list[Link]) -> None:
    """Write the catalogue of a year, month or day. One with nothing below it is removed."""
    path, depth = top / branch / "catalog.json", branch.count("/") + 1
    if not below:
        path.unlink(missing_ok=True)
        return
    name = branch.replace("/", "-")
    above = [
        _link("root", "../" * (depth + 1) + "catalog.json"),
        _link("parent", "../catalog.json" if depth > 1 else "../collection.json"),
    ]
    _write(path, above + below, id=name, description=f"The hours that start in {name}, UTC.")


def _child_links(branch: Path) -> list[Link]:
    children = sorted(branch.glob("[0-9]*/catalog.json"))
    return [_link("child", f"./{path.parent.name}/catalog.json") for path in children]


def _licence(licence: str) -> dict[str, str]:
    """STAC's schema takes one SPDX id. Anything longer gets a field of its own."""
    if re.fullmatch(r"[\w.+-]+", licence, re.ASCII):
        return {"license": licence}
    return {"license": "other", "geocal:licence": licence}


def _link(relation: str, href: str, media_type: str = JSON) -> Link:
    return {"rel": relation, "href": href, "type": media_type}


def _providers(summary: StoredSummary) -> list[dict[str, Any]]:
    return [
        {"name": credit, "roles": ["producer"]} | ({"url": url} if url else {})
        for credit, url in credits_in(summary).items()
    ]


def _projection(crs: str) -> dict[str, str | None]:
    if crs.startswith(("EPSG:", "ESRI:")):
        return {"proj:code": crs}
    return {"proj:code": None, "proj:wkt2": CRS(crs).to_wkt()}

"""Finding a place's outline by its name, with one request to Nominatim."""

import math
from dataclasses import dataclass

import shapely
from pyproj import Geod

from geocal.errors import InputError
from geocal.feeds import Clock
from geocal.feeds.endpoint import Endpoint
from geocal.feeds.replies import as_list
from geocal.onboarding.services import connect
from geocal.readings.boundary import read_boundary
from geocal.words import counted

NOMINATIM = Endpoint("Nominatim", "https://nominatim.openstreetmap.org", rate_limits=((1, 1),))
# Outlines are simplified by about 50 m. [degrees]
TOLERANCE = 0.0005
# Nominatim ranks places by an importance from 0 to 1. One this near the first is a rival.
RIVAL_MARGIN = 0.15
# An outline's parts are kept within this many degrees of its main one, or this share of its size.
NEAR_DEGREES = 0.3
NEAR_SHARE = 0.25


@dataclass(frozen=True)
class Place:
    """One match. `remark` says how its outline differs from the place's own, if it does."""

    name: str
    address: str
    kind: str
    country: str | None
    importance: float
    outline: shapely.Geometry
    is_box: bool
    remark: str

    def __str__(self) -> str:
        return f"{self.address} ({self.kind}, {area_km2(self.outline):,.0f} km²)"


def area_km2(outline: shapely.Geometry) -> float:
    """
    >>> round(area_km2(shapely.box(0, 0, 1, 1)))
    12308
    """
    oriented = shapely.orient_polygons(outline.segmentize(0.1))
    return float(Geod(ellps="WGS84").geometry_area_perimeter(oriented)[0]) / 1e6


def search(name: str, clock: Clock) -> list[Place]:
    """The settlements and districts of that name, the likeliest first."""
    query = {
        "q": name,
        "format": "jsonv2",
        "limit": 10,
        "addressdetails": 1,
        "polygon_geojson": 1,
        "polygon_threshold": TOLERANCE,
        # Otherwise each match is in its own script, and the list is hard to choose from.
        "accept-language": "en",
    }
    with connect(NOMINATIM, "GEOCAL_NOMINATIM_URL", clock) as client:
        # Its usage policy asks that no query be repeated.
        key = f"{clock.now():%Y-%m} {name}"
        records = client.cache.newest(key)[1] or as_list(client.get("search", query))
        places = [_place(r) for r in records if r["category"] in ("boundary", "place")]
        client.cache.add(key, records)
    if not (found := list(filter(None, places))):
        raise InputError(
            f"Nominatim knows no town or district called {name!r}. Check the spelling, add the "
            "country, or give `boundary`."
        )
    return found


def choose(places: list[Place], choice: int | None) -> Place:
    """The place with that number, or else the first, unless one elsewhere is nearly as likely.

    A town's centre is often listed before its outline, which is then taken in its place.
    """
    first, *others = places
    if choice is not None:
        if 1 <= choice <= len(places):
            return places[choice - 1]
        raise InputError(f"Give `choice` one of these numbers.\n{listed(places)}")
    near = first.importance - RIVAL_MARGIN
    if any(o.importance >= near and not o.outline.intersects(first.outline) for o in others):
        raise InputError(
            "Several places have that name. Add the country or the state to it, or give "
            f"`choice` one of these numbers.\n{listed(places)}"
        )
    around = [o for o in others if not o.is_box and o.outline.contains(first.outline.centroid)]
    if first.is_box and around:
        return min(around, key=lambda other: (other.name != first.name, other.outline.area))
    return first


def listed(places: list[Place]) -> str:
    return "\n".join(f"{number:3}  {place}" for number, place in enumerate(places, 1))


def _place(record: dict) -> Place | None:
    """None for a match that is too large to map, such as an ocean."""
    drawn = record.get("geojson", {})
    is_box = drawn.get("type") not in ("Polygon", "MultiPolygon")
    remark = ""
    if is_box:
        south, north, west, east = map(float, record["boundingbox"])
        shape = [west, south, east, north]
        remark = "OpenStreetMap has no outline for it, so this is a box around it."
    else:
        shape = shapely.geometry.shape(drawn)
    try:
        parts = shapely.get_parts(read_boundary(shape))
    except InputError:
        return None
    # Overseas territories and remote islands would stretch the grid over an ocean.
    lon, lat = float(record["lon"]), float(record["lat"])
    centre = shapely.multipoints([(lon, lat), (lon + 360, lat)])
    main = parts[shapely.distance(parts, centre).argmin()]
    reach = max(NEAR_DEGREES, NEAR_SHARE * math.dist(main.bounds[:2], main.bounds[2:]))
    near = shapely.dwithin(parts, main, reach)
    if not near.all():
        remark = f"The outline leaves out {counted(int((~near).sum()), 'distant part')}."
    address = _printable(record["display_name"])
    return Place(
        _printable(record.get("name") or address.partition(",")[0]),
        address,
        _printable(record.get("addresstype") or record["type"]),
        record.get("address", {}).get("country_code", "").upper() or None,
        float(record.get("importance") or 0),
        shapely.union_all(parts[near]),
        is_box,
        remark,
    )


def _printable(text: str) -> str:
    return "".join(filter(str.isprintable, " ".join(text.split())))

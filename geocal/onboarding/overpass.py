"""The named places and districts of a region, with one request to OpenStreetMap's Overpass API."""

import numpy as np
import pandas as pd
import shapely

from geocal.area import is_inside
from geocal.feeds import Clock
from geocal.feeds.endpoint import Endpoint
from geocal.onboarding.services import connect

OVERPASS = Endpoint("Overpass", "https://overpass-api.de/api", timeout_s=120)
COLUMNS = ["name", "other_names", "lon", "lat"]
# A visitor's phone loads them all at the first search.
MOST_PLACES = 5000
# From the most important down. Districts come after `town`.
KINDS = ("city", "town", "district", "borough", "suburb", "quarter", "village", "neighbourhood")
OTHER_NAMES = ("name:en", "int_name", "short_name", "alt_name")
# A district this near a point of its name is that place. [degrees]
SAME_PLACE = 0.1
# The service is told to give up before the client does. Each part has its own limit, so that
# villages cannot crowd out towns.
QUERY = """[out:json][timeout:90][bbox:{0:.5f},{1:.5f},{2:.5f},{3:.5f}];
node[name][place~"^(city|town|borough|suburb|quarter)$"];out body {most};
node[name][place~"^(village|neighbourhood)$"];out body {most};
rel[name][boundary=administrative][admin_level~"^[6-8]$"];out tags center {most};
rel[name][boundary=administrative][admin_level=9];out tags center {most};"""


def named_places(outline: shapely.Geometry, clock: Clock) -> pd.DataFrame:
    """`name`, `other_names`, `lon` and `lat` inside an outline, the most important first."""
    west, south, east, north = outline.bounds
    # Across the antimeridian, Overpass takes an east that is less than the west.
    query = QUERY.format(
        south, west, north, east - 360 if east > 180 else east, most=2 * MOST_PLACES
    )
    with connect(OVERPASS, "GEOCAL_OVERPASS_URL", clock) as client:
        reply = client.get("interpreter", {"data": query})
        # A query that ran out of time has status 200, and part of its answer.
        if "error" in reply.get("remark", ""):
            raise client.failure("The region is too large, or the service is too busy.")
        rows = pd.DataFrame(map(_row, reply["elements"]), columns=[*COLUMNS, "district", "order"])
    if rows.empty:
        return rows
    pairs = rows[rows.district].reset_index().merge(rows[~rows.district], on="name")
    apart = np.hypot(pairs.lon_x - pairs.lon_y, pairs.lat_x - pairs.lat_y)
    rows = rows.drop(pairs["index"][apart < SAME_PLACE])
    rows = rows[is_inside(outline, rows.lon, rows.lat)]
    return rows.sort_values("order", kind="stable")[COLUMNS][:MOST_PLACES]


def _row(element: dict) -> dict:
    tags = element["tags"]
    position = element.get("center", element)
    kind = tags["place"] if element["type"] == "node" else "district"
    # Level 9 is a city's districts in Poland, but thousands of wards in Taiwan.
    is_ward = kind == "district" and tags.get("admin_level") == "9"
    # OpenStreetMap separates several values with semicolons.
    others = [name for key in OTHER_NAMES for name in tags.get(key, "").split(";")]
    return {
        "name": tags["name"],
        "other_names": "|".join(dict.fromkeys(n for n in others if n and n != tags["name"])),
        "lon": round(float(position["lon"]), 5),
        "lat": round(float(position["lat"]), 5),
        "district": kind == "district",
        "order": len(KINDS) if is_ward else KINDS.index(kind),
    }

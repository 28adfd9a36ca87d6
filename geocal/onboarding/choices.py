"""The settings that follow from where a region lies. Nothing here needs a connection."""

import re
from collections import Counter
from importlib.resources import files

import numpy as np
import shapely

from geocal.errors import InputError
from geocal.feeds import Feed, all_feeds
from geocal.provenance import Role
from geocal.settings.webmap import local_scale

RESOLUTIONS_M = (250, 500, 1000, 2000, 5000, 10_000, 20_000, 50_000)
# More cells than this make the page slow to load on a phone.
MOST_CELLS = 20_000
# A country with a smaller share of the region only touches it.
LEAST_SHARE = 0.1
# European countries with a time zone that is not named Europe/.
EUROPE_ELSEWHERE = ("CY", "ES", "FO", "IS", "PT", "RU", "SJ")
# By GeoNames, the countries where a language of the page comes first and no other competes.
SPOKEN_IN = {
    "de": "AT DE LI",
    "es": "AR BO CL CO CR CU DO EC ES GT HN MX NI PA PE PY SV UY VE",
    "fr": "BF BI BJ BL CD CF CG CI DJ FR GA GF GN GP MC MF MG ML MQ NC NE PF PM RE SN TD TF TG YT",
    "nl": "AW BQ CW NL SR SX",
    "pl": "PL",
    "zh-Hant": "HK TW",
}


def resolution_for(area_km2: float) -> int:
    """The finest usual cell size that keeps the map light.

    >>> resolution_for(500), resolution_for(36_000)
    (250, 2000)
    """
    fitting = (size for size in RESOLUTIONS_M if area_km2 * 1e6 / size**2 <= MOST_CELLS)
    return next(fitting, RESOLUTIONS_M[-1])


def zones_in(outline: shapely.Geometry) -> list[str]:
    """The time zones of some points spread over an outline, except those at sea."""
    try:
        from tzfpy import get_tz
    except ImportError:
        raise InputError(
            'Finding the time zone needs an extra: pip install "geocal[init]". Or give `timezone`.'
        ) from None
    west, south, east, north = outline.bounds
    lon, lat = np.meshgrid(np.linspace(west, east, 22), np.linspace(south, north, 22))
    inside = shapely.contains_xy(outline, lon, lat)
    points = [*zip(lon[inside], lat[inside], strict=True), outline.point_on_surface().coords[0]]
    zones = (get_tz((x + 180) % 360 - 180, y) for x, y in points)
    if not (found := [zone for zone in zones if zone and not zone.startswith("Etc/")]):
        raise InputError(
            "The boundary lies at sea. Check that longitudes come first, as in "
            "west,south,east,north; or give `timezone`."
        )
    return found


def countries_of(zones: list[str]) -> list[str]:
    """The codes of the countries that have much of these zones' points, the main one first."""
    table = (files("tzdata") / "zoneinfo/zone.tab").read_text(encoding="utf-8")
    country = {zone: code for code, zone in re.findall(r"(?m)^(\w\w)\t\S+\t(\S+)", table)}
    counts = Counter(country[zone] for zone in zones if zone in country)
    return [code for code, n in counts.most_common() if n >= LEAST_SHARE * counts.total()]


def scale_of(timezone: str, country: str | None) -> str:
    return "europe" if country in EUROPE_ELSEWHERE else local_scale(timezone)


def language_of(country: str | None) -> str:
    """The country's language, if the page has it; otherwise the visitor's."""
    return next((tag for tag, codes in SPOKEN_IN.items() if country in codes.split()), "auto")


def feeds_for(role: Role, pollutant: str, countries: list[str]) -> tuple[list[Feed], list[Feed]]:
    """The feeds to use, and the others that cover the place. Those without a key come first.

    Networks of sensors add to each other, so all the free ones are used. Feeds of stations repeat
    the same stations, so a country gets one. A feed that costs money is never chosen.
    """

    def covered(feed: Feed) -> set[str]:
        return set(countries) & set(feed.countries or countries)

    def rank(feed: Feed) -> tuple:
        # A country's own service is earlier than one that collects from many.
        own = len(feed.countries) or np.inf
        return bool(feed.points_per_dollar), bool(feed.key_env), -len(covered(feed)), own

    fitting = (f for f in all_feeds().values() if f.role == role and pollutant in f.pollutants)
    feeds = sorted((feed for feed in fitting if covered(feed) or not feed.countries), key=rank)
    chosen: list[Feed] = []
    for feed in (feed for feed in feeds if not feed.points_per_dollar):
        if role == "sensors":
            adds = not feed.key_env
        else:
            adds = bool(feed.countries and covered(feed).difference(*map(covered, chosen)))
        if adds or not chosen:
            chosen.append(feed)
    return chosen, [feed for feed in feeds if feed not in chosen]

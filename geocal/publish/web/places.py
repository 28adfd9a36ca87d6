"""The names that visitors can search for: the operator's own list, then the region's towns."""

import logging
import unicodedata
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely

from geocal.errors import InputError
from geocal.publish.web.words import inline_json, language_name
from geocal.settings import MapSettings
from geocal.spreadsheet import unescaped
from geocal.towns import towns_in
from geocal.words import counted

log = logging.getLogger(__name__)

# The rings of a boundary, as [latitude, longitude] points.
Outline = list[list[list[float]]]

MOST_TOWNS = 4000
# How many towns every page carries, to name where it has no tiles.
MOST_LABELS = 150
# Outlines are coarse, and would put many a harbour town in the sea. [degrees]
SHORE = 0.01
# Two entries of one name that are nearer than this are one place. [degrees]
SAME_PLACE = 0.04


def town_labels(outline: Outline) -> list[list[Any]]:
    """The latitude, longitude and name of the largest towns, largest first."""
    return _towns(outline)[["lat", "lon", "name"]].head(MOST_LABELS).to_numpy().tolist()


def places_script(path: Path, outline: Outline, settings: MapSettings) -> str:
    """What `places.js` should hold: rows of latitude, longitude, population and names."""
    stored = path.read_text(encoding="utf-8", errors="replace") if path.exists() else ""
    rows: list[list[Any]] = []
    left_out: list[str] = []
    try:
        if settings.places:
            rows, left_out = _own_places(settings.places, outline)
    except InputError as error:
        # A slip in this list must not stop the hour's map.
        log.warning("The map's `places` stay as they were. %s", error)
        if stored:
            return stored
    # A job that runs every five minutes warns only when there is news.
    heading = f"// {zlib.crc32(repr(left_out).encode()):08x}\n"
    if not stored.startswith(heading):
        for note in left_out:
            log.warning("%s: left out %s.", settings.places, note)
    if settings.gazetteer:
        rows = _with_towns(rows, _towns(outline), settings)
    return f"{heading}geocal.places({inline_json(rows)});\n"


def _own_places(path: Path, outline: Outline) -> tuple[list[list[Any]], list[str]]:
    """The rows of the operator's list, and notes on what was left out of it."""
    from geocal.readings import read_points
    from geocal.readings.headers import best_named, listed

    table = read_points(path)
    others = table.pop("other_names") if "other_names" in table else pd.Series("", table.index)
    names = table[next(iter(best_named(table.columns, "name")), "id")]
    names = unescaped(names.fillna("").astype(str)).str.strip()
    # Rows without names are numbered.
    if names[names != ""].str.isdigit().all():
        raise InputError(f"{path} names no places. Give it a column called name.")
    reasons = np.select(
        [names == "", table[["lon", "lat"]].isna().any(axis="columns"), ~_inside(table, outline)],
        ["with no name", "with no position", "outside the region"],
        "",
    )
    kept = reasons == ""
    if not kept.any():
        raise InputError(f"{path} has no place inside the region. Check its positions.")
    others = unescaped(others.fillna("").astype(str))
    table = table[["lat", "lon"]].round(5).assign(name=names, others=others)
    rows = [
        [lat, lon, 0, name, *filter(None, map(str.strip, other_names.split("|")))]
        for lat, lon, name, other_names in table[kept].itertuples(index=False)
    ]
    notes = [
        f"{counted(len(lost), 'place')} {reason}" + (f": {listed(lost, 5)}" if any(lost) else "")
        for reason, lost in names[~kept].groupby(reasons[~kept])
    ]
    return rows, notes


def _with_towns(
    own: list[list[Any]], towns: pd.DataFrame, settings: MapSettings
) -> list[list[Any]]:
    """A town that the operator lists too gives that row its population and names."""
    alphabets = {"LATIN", *(_alphabet(language_name(tag, settings)) for tag in settings.offered)}
    by_name: dict[str, list[list[Any]]] = {}
    for row in own:
        for name in row[3:]:
            by_name.setdefault(name, []).append(row)
    # GeoNames has Taichung among the names of Taitung.
    taken = set(map(_spelling, towns["name"]))
    rows = list(own)
    for town in towns.itertuples():
        others = [name for name in town.other_names if _alphabet(name) in alphabets]
        names = [town.name, *(name for name in others if _spelling(name) not in taken)]
        for row in (row for name in names for row in by_name.get(name, [])):
            if np.hypot(row[0] - town.lat, row[1] - town.lon) < SAME_PLACE:
                row[2:] = [max(row[2], town.population), *dict.fromkeys([*row[3:], *names])]
                break
        else:
            rows.append([town.lat, town.lon, town.population, *names])
    return rows


def _towns(outline: Outline) -> pd.DataFrame:
    lat, lon = np.concatenate(outline).T
    towns = towns_in(lon.min() - SHORE, lat.min() - SHORE, lon.max() + SHORE, lat.max() + SHORE)
    return towns[_inside(towns, outline)].head(MOST_TOWNS)


def _spelling(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))


def _alphabet(name: str) -> str:
    return unicodedata.name(name[:1] or " ", "").partition(" ")[0]


def _inside(places: pd.DataFrame, outline: Outline) -> np.ndarray:
    rings = [shapely.make_valid(shapely.Polygon(ring)) for ring in outline]
    region = shapely.union_all(rings).buffer(SHORE)
    shapely.prepare(region)
    lat, lon = places[["lat", "lon"]].to_numpy(dtype=float).T
    # Across the antimeridian, the outline's longitudes run past 180 or -180.
    return shapely.contains_xy(region, lat, [lon - 360, lon, lon + 360]).any(axis=0)

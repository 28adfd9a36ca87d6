"""What `geocal init` does."""

import json
import logging
import os
import tempfile
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import mode

import shapely

from geocal.area import Area
from geocal.errors import InputError
from geocal.feeds import Clock, FeedError
from geocal.mapping.surface import Surface, write_geotiff
from geocal.onboarding import choices
from geocal.onboarding.elevation import fetch_elevation
from geocal.onboarding.nominatim import Place, area_km2, choose, search
from geocal.onboarding.overpass import named_places
from geocal.onboarding.region_file import NewRegion
from geocal.onboarding.services import COPERNICUS_CREDIT, OPENSTREETMAP_CREDIT
from geocal.pollutants import POLLUTANTS
from geocal.progress import Track, untracked
from geocal.readings.boundary import read_boundary
from geocal.settings import Region
from geocal.spreadsheet import csv_bytes
from geocal.storage import local_path, relative_path

log = logging.getLogger(__name__)


def start_region(
    out: str | Path,
    place: str | None = None,
    *,
    boundary: str | Path | None = None,
    choice: int | None = None,
    pollutant: str = "pm25",
    timezone: str | None = None,
    offline: bool = False,
    clock: Clock | None = None,
    track: Track = untracked,
) -> NewRegion:
    """Write a region file, and its outline, elevation and places. Nothing is overwritten.

    The arguments are those of `geocal init`. With `boundary`, `place` is only the title. With
    `offline`, no service is asked.

    Returns
    -------
    NewRegion
        What was chosen, and the files that were written.
    """
    out = Path(out).expanduser()
    clock = clock or Clock()
    place = (place or "").strip()
    _check_request(out, place, boundary, choice, offline)
    if pollutant not in POLLUTANTS:
        raise InputError(
            f"`pollutant` must be one of {', '.join(POLLUTANTS)}, not {pollutant!r}. To map "
            "several, start with one and then list them in the region file."
        )
    reach_m = Region.checked({"timezone": timezone}).method.reach_m
    outline_file = out.with_suffix(".geojson")
    elevation_file = out.with_name(f"{out.stem}-elevation.tif")
    places_file = out.with_name(f"{out.stem}-places.csv")
    planned = [out]
    planned += [] if boundary else [outline_file]
    planned += [] if offline else [elevation_file, places_file]
    for path in filter(os.path.lexists, planned):
        raise InputError(f"{path} exists, and would be replaced. Give another `out`.")

    contents = {}
    found = None
    matches = []
    if boundary:
        outline = read_boundary(boundary)
    else:
        try:
            matches = search(place, clock)
        except FeedError as error:
            raise FeedError(f"{error} To do without it, give `boundary`.") from None
        found = choose(matches, choice)
        outline = found.outline
        contents[outline_file] = _geojson(found)
    try:
        zones = choices.zones_in(outline)
    except InputError:
        if not timezone:
            raise
        zones = [timezone]
    timezone = timezone or mode(zones)
    countries = [found.country] if found and found.country else choices.countries_of(zones)
    country = next(iter(countries), None)
    sensors, other_sensors = choices.feeds_for("sensors", pollutant, countries)
    stations, other_stations = choices.feeds_for("stations", pollutant, countries)
    region = NewRegion(
        name=found.name if found else place or out.stem.replace("_", " ").title(),
        boundary=_reference(boundary, outline, out) if boundary else outline_file.name,
        timezone=timezone,
        resolution=choices.resolution_for(area_km2(outline)),
        pollutant=pollutant,
        out=f"{out.stem}-maps",
        scale=choices.scale_of(timezone, country),
        language=choices.language_of(country),
        feeds=sensors + stations,
        other_feeds=other_sensors + other_stations,
        countries=countries,
        place=found,
        matches=matches,
    )
    Region.checked(tomllib.loads(region.text()))
    area = Area.within(outline)
    if not offline:
        with _optional("The region has no elevation, which it can do without."):
            heights = fetch_elevation(area, reach_m, region.resolution, clock, track)
            contents[elevation_file] = _geotiff(heights)
            region.elevation = elevation_file.name
        with _optional("The map's search has towns but no districts."):
            if len(names := named_places(outline, clock)):
                contents[places_file] = csv_bytes(names)
                region.places = places_file.name
    contents[out] = region.text().encode()
    _create(contents)
    region.files = list(reversed(contents))
    return region


def _check_request(
    out: Path, place: str, boundary: str | Path | None, choice: int | None, offline: bool
) -> None:
    if local_path(out).is_dir() or out.suffix.lower() != ".toml":
        raise InputError(f"`out` must name a region file, such as sofia.toml, not {out}.")
    if not (place or boundary):
        raise InputError("Give the name of a place, or `boundary`.")
    if offline and not boundary:
        raise InputError("A name cannot be looked up with `offline`. Give `boundary` too.")
    if boundary and choice is not None:
        raise InputError("`choice` picks among the matches of a name, so leave out `boundary`.")
    try:
        f"{place}{out}{boundary}".encode()
    except UnicodeError:
        raise InputError(
            "A name or a path is not valid text. Check the terminal's encoding."
        ) from None


def _reference(boundary: str | Path, outline: shapely.Geometry, out: Path) -> str | list:
    """How the region file names a boundary that the user gave."""
    path = Path(boundary).expanduser()
    if not path.exists():
        return [round(edge, 8) for edge in outline.bounds]
    return Path(relative_path(out.parent.resolve(), path.resolve())).as_posix()


def _geojson(place: Place) -> bytes:
    properties = {"name": place.name, "attribution": OPENSTREETMAP_CREDIT}
    geometry = shapely.geometry.mapping(shapely.orient_polygons(place.outline))
    feature = {"type": "Feature", "properties": properties, "geometry": geometry}
    return json.dumps({"type": "FeatureCollection", "features": [feature]}).encode()


def _geotiff(heights: Surface) -> bytes:
    heights.values.round(out=heights.values)  # whole metres pack far better
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "elevation.tif")
        write_geotiff(path, {"Elevation": heights}, "m", {"attribution": COPERNICUS_CREDIT})
        return path.read_bytes()


@contextmanager
def _optional(consequence: str) -> Iterator[None]:
    try:
        yield
    except FeedError as error:
        log.warning("%s %s", consequence, error)


def _create(contents: dict[Path, bytes]) -> None:
    """Write new files: all of them, or none."""
    made = []
    try:
        for path, content in contents.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as file:
                made.append(path)
                file.write(content)
    except BaseException:
        for path in made:
            path.unlink()
        raise

"""How the web maps look."""

import re
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, Tag, field_validator, model_validator

from geocal.pollutants import Pollutant
from geocal.scales import MOST_CATEGORIES, Scale, ScaleName, just_above, official_scale
from geocal.settings.base import Settings

OPENSTREETMAP = "https://tile.openstreetmap.org/{z}/{x}/{y}.png"

# By a time zone's name, or the part of it before the slash. Everywhere else has the US scale.
_LOCAL_SCALES: dict[str, ScaleName] = {
    "Asia/Taipei": "taiwan",
    "Asia/Kolkata": "india",
    "Asia/Calcutta": "india",
    "Europe": "europe",
}


class OwnCategory(Settings):
    """One band of a user's scale. It includes `up_to`, which the last band leaves out. [µg/m³]"""

    name: str = Field(min_length=1)
    colour: str = Field(pattern="^#[0-9A-Fa-f]{6}$")
    up_to: float | None = Field(default=None, gt=0)


class OwnScale(Settings):
    """A scale of the user's own."""

    name: str = Field(min_length=1)
    categories: tuple[OwnCategory, ...] = Field(min_length=2, max_length=MOST_CATEGORIES)

    @model_validator(mode="after")
    def _rising(self) -> Self:
        *tops, last = (category.up_to or 0 for category in self.categories)
        # The map shows tenths, so it could not show a narrower band.
        if last or any(round(high - low, 6) < 0.1 for low, high in pairwise([0, *tops])):
            raise ValueError(
                "give every category but the last an up_to, at least 0.1 above the one before"
            )
        return self


def _kind_of_scale(value: Any) -> str:
    return "own" if isinstance(value, dict | OwnScale) else "name"


class MapSettings(Settings):
    """The `[map]` table of a region file.

    Attributes
    ----------
    scale : {"auto", "us", "taiwan", "europe", "india"} or OwnScale
        `auto` follows the region's time zone.
    palette : {"standard", "colour_vision"}
        The colours that a page opens with. Visitors can switch.
    language : {"auto", "en", "zh-Hant"}
        The language that a page opens in; `auto` is the visitor's. Visitors can switch.
    tiles : str
        The base map's address with {z}, {x} and {y}, or "none".
    tiles_attribution : str
        The base map's credit, as plain text.
    leaflet_url : str
        The folder that holds leaflet.js and leaflet.css, version 1.9.
    recent_hours : int
        How many hours the slider covers.
    stale_after_hours : float
        The page warns when its newest hour ended longer ago than this.
    """

    scale: Annotated[
        Annotated[Literal["auto", ScaleName], Tag("name")] | Annotated[OwnScale, Tag("own")],
        Discriminator(_kind_of_scale),
    ] = "auto"
    palette: Literal["standard", "colour_vision"] = "standard"
    language: Literal["auto", "en", "zh-Hant"] = "auto"
    tiles: str = OPENSTREETMAP
    tiles_attribution: str = Field(default="© OpenStreetMap contributors", min_length=1)
    leaflet_url: str = "https://cdn.jsdelivr.net/npm/leaflet@1.9.4/dist"
    recent_hours: int = Field(default=24, ge=1, le=168)
    stale_after_hours: float = Field(default=3, gt=0)

    @field_validator("tiles")
    @classmethod
    def _tile_address(cls, tiles: str) -> str:
        blanks = set(re.findall(r"{([^{}]*)}", tiles.replace("{-y}", "{y}"))) - {"s", "r"}
        if tiles != "none" and (blanks != {"z", "x", "y"} or re.search(r'[<>"]|{[{%#]', tiles)):
            raise ValueError(
                f"{tiles!r} is not a tile address; give one with {{z}}, {{x}} and {{y}}, "
                f'such as {OPENSTREETMAP}, or "none"'
            )
        return tiles

    @field_validator("leaflet_url")
    @classmethod
    def _folder_address(cls, address: str) -> str:
        # A relative address could not be right for both index.html and the hours' pages.
        if not re.fullmatch(r"(https?://|file://|/)[^\s<>\"'{}?#]*", address):
            raise ValueError(
                f"{address!r} is not a folder's address; start it with https:// or with /"
            )
        return address.rstrip("/")


def scale_for(settings: MapSettings, pollutant: Pollutant, timezone: str | None) -> Scale:
    """The scale of a region's maps, in the chosen palette.

    >>> from geocal.pollutants import PM25
    >>> scale_for(MapSettings(), PM25, "Europe/Warsaw").name
    'European Air Quality Index (2024)'
    """
    chosen = settings.scale
    if isinstance(chosen, OwnScale):
        names, colours, tops = zip(
            *((band.name, band.colour, band.up_to) for band in chosen.categories), strict=True
        )
        scale = Scale.of(chosen.name, names, colours, just_above(tops[:-1]))
    else:
        zone = timezone or ""
        local = _LOCAL_SCALES.get(zone) or _LOCAL_SCALES.get(zone.partition("/")[0], "us")
        scale = official_scale(local if chosen == "auto" else chosen, pollutant)
    return scale.for_colour_vision() if settings.palette == "colour_vision" else scale

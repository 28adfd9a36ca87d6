"""One hour as a Folium map, and as a page of one file."""

import html
import json
import re
from dataclasses import dataclass
from functools import lru_cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import folium
import numpy as np

from geocal.mapping.result import HourResult
from geocal.pollutants import Pollutant
from geocal.publish.names import hour_files
from geocal.publish.privacy import PublicHour, public
from geocal.publish.summary import is_simulated
from geocal.publish.web.frame import Frame, frame_of
from geocal.publish.web.index import CUT, ENTRY, PARTS_FOLDER, list_script
from geocal.publish.web.parts import BLOCK, HourParts, first_tenths, hour_parts, inline_json
from geocal.scales import Scale
from geocal.settings import MapSettings, Region
from geocal.settings.webmap import OPENSTREETMAP, scale_for
from geocal.storage import FORMAT

# In this order they make the page's one script.
SCRIPTS = ("text", "store", "surface", "instruments", "popup", "panel", "timeline", "app")
# What changes from hour to hour goes where these stand. No user's text can hold them.
_IMAGE_SLOT, _DATA_SLOT = "data:image/png;base64,slot", "<slot>"
_DOWNLOADS = ("estimate", "interval", "sensors", "stations", "points", "categories")

# Widths of the 90% range at which the uncertainty layer darkens, for PM2.5. [µg/m³]
_RANGE_WIDTHS = np.array([5, 10, 15, 25, 50])
_RANGE_COLOURS = ("#B4E3E0", "#7CC0E2", "#7C96D9", "#8D68BF", "#8A3391", "#4D0A4F")


@dataclass(frozen=True)
class _Look:
    """Everything about a page that is the same every hour."""

    frame: Frame
    pollutant: Pollutant
    scale: Scale
    settings: MapSettings
    name: str
    timezone: str | None
    simulated: bool

    @classmethod
    def of(cls, result: HourResult, region: Region) -> "_Look":
        scale = scale_for(region.map, result.pollutant, region.timezone)
        about = region.name, region.timezone, is_simulated(result, region)
        return cls(frame_of(result), result.pollutant, scale, region.map, *about)


def hour_map(result: HourResult, region: Region | None = None) -> folium.Map:
    """One hour as a Folium map, to show in a notebook, add layers to or save.

    Parameters
    ----------
    result : HourResult
        Only the part of it that may be published is drawn.
    region : Region, optional
        Gives the name, the time zone and the `map` settings.
    """
    look = _Look.of(result, region or Region())
    parts = hour_parts(public(result), look.frame, look.scale, files={})
    return _folium_map(look, parts.image, _data(parts))


def write_hour_map(result: PublicHour, path: Path, region: Region) -> None:
    """Write `map.html` into an hour's folder, and the parts that `index.html` loads."""
    look = _Look.of(result, region)
    parts = hour_parts(result, look.frame, look.scale, _downloads(result, path))
    page = _blank_page(look).replace(_IMAGE_SLOT, parts.image).replace(_DATA_SLOT, _data(parts))
    (path / "map.html").write_text(page, encoding="utf-8")
    (path / PARTS_FOLDER).mkdir(exist_ok=True)
    (path / ENTRY).write_text(json.dumps(parts.entry), encoding="utf-8")
    for name, script in parts.scripts.items():
        (path / PARTS_FOLDER / f"{name}.js").write_text(script, encoding="utf-8")


def _downloads(result: HourResult, path: Path) -> dict[str, str]:
    """The files that are in the hour's folder, and the two that are about to be."""
    names = hour_files(result.pollutant.name, result.start)
    present = [kind for kind in _DOWNLOADS if (path / names[kind]).exists()]
    return {kind: names[kind] for kind in (*present, "summary", "map")}


def _data(parts: HourParts) -> str:
    """The hour's scripts. `index.html` swaps what stands between the cuts for its list."""
    rest = dict(parts.scripts)
    listed = list_script([parts.entry])
    facts = rest.pop("hour")
    return f"<script>{facts}</script>{CUT}<script>{''.join(rest.values())}{listed}</script>{CUT}"


@lru_cache(maxsize=2)
def _blank_page(look: _Look) -> str:
    """Folium takes longer to render a page than an hour takes to encode, so it does so once."""
    return _folium_map(look, _IMAGE_SLOT, _DATA_SLOT).get_root().render()


def _folium_map(look: _Look, image: str, data: str) -> folium.Map:
    settings, bounds = look.settings, look.frame.bounds
    page = folium.Map(tiles=None, zoom_control=False, zoom_snap=0.25, min_zoom=1, max_zoom=17)
    page.default_js = [("leaflet", f"{settings.leaflet_url}/leaflet.js")]
    page.default_css = [("leaflet_css", f"{settings.leaflet_url}/leaflet.css")]
    layers: dict[str, Any] = {
        "surface": folium.raster_layers.ImageOverlay(
            image, bounds, pixelated=False, name=look.pollutant.label
        )
    }
    if settings.tiles != "none":
        layers["tiles"] = folium.TileLayer(
            settings.tiles,
            attr=_credit(settings),
            name="Base map",
            show=False,
            referrer_policy="strict-origin-when-cross-origin",
        )
    # Folium's random names would make each run's page differ from the last.
    page._id = "0" * 32
    for layer in layers.values():
        layer._id = page._id
        layer.add_to(page)
    handles = ", ".join(
        f"{key}: {item.get_name()}" for key, item in ({"map": page} | layers).items()
    )
    script = "\n".join(_asset(f"{name}.js") for name in SCRIPTS)
    title = html.escape(f"{look.name} {look.pollutant.label}".strip())
    sections = {
        "header": f"<title>{title}</title>{_asset('head.html')}<style>{_asset('map.css')}</style>",
        "html": f"{_asset('body.html')}<script>(settings => {{\n'use strict';\n{script}\n}})"
        f"({inline_json(_script_settings(look))});</script>{data}",
        "script": f"geocal.start({{{handles}}});",
    }
    _Interface(sections).add_to(page)
    return page


def _credit(settings: MapSettings) -> str:
    # As entities, the text means nothing to HTML, JavaScript or Folium's templates.
    text = re.sub(r"[^\w ]", lambda found: f"&#{ord(found[0])};", settings.tiles_attribution)
    linked = f"<a href='https://www.openstreetmap.org/copyright'>{text}</a>"
    return linked if "OpenStreetMap" in text else text


def _script_settings(look: _Look) -> dict[str, Any]:
    settings, pollutant = look.settings, look.pollutant
    standard = settings.model_copy(update={"palette": "standard"})
    widths = _RANGE_WIDTHS * (1 if pollutant.name == "pm25" else 2)
    scales = {
        "standard": scale_for(standard, pollutant, look.timezone),
        "colour_vision": look.scale.for_colour_vision(),
        "uncertainty": Scale.of("", ("",) * len(_RANGE_COLOURS), _RANGE_COLOURS, widths),
    }
    return {
        "format": FORMAT,
        "block": BLOCK,
        "name": look.name,
        "timezone": look.timezone,
        "simulated": look.simulated,
        "pollutant": pollutant.label,
        "unit": pollutant.unit,
        "outline": look.frame.outline,
        "scales": {key: _describe(scale) for key, scale in scales.items()},
        "tiles_need_referrer": settings.tiles == OPENSTREETMAP,
        "words": json.loads(_asset("words.json")),
        **settings.model_dump(include={"palette", "language", "stale_after_hours"}),
    }


def _describe(scale: Scale) -> dict[str, Any]:
    return {
        "name": scale.name,
        "index_hours": scale.index_hours,
        "categories": [{"name": band.name, "colour": band.colour} for band in scale.categories],
        "starts": first_tenths(scale.shade_starts).astype(int).tolist(),
        "palette": scale.palette[:-1, :3].tolist(),
    }


def _asset(name: str) -> str:
    return (files(__package__) / "assets" / name).read_text(encoding="utf-8")


class _Verbatim(folium.Element):
    """Text that Folium must not read as a template, because names in it come from users."""

    def __init__(self, text: str) -> None:
        super().__init__()
        self.text = text

    def render(self, **kwargs: Any) -> str:
        return self.text


class _Interface(folium.Element):
    """geocal's panels, styles and script, each added to its section of Folium's page."""

    def __init__(self, sections: dict[str, str]) -> None:
        super().__init__()
        self.sections = sections

    def render(self, **kwargs: Any) -> str:
        for section, text in self.sections.items():
            getattr(self.get_root(), section).add_child(_Verbatim(text), name="geocal")
        return ""

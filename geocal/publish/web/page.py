"""What both pages are made of: a Leaflet map, and geocal's panels, styles and script."""

import html
import json
import re
import zlib
from base64 import b64encode
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from string import Template
from typing import Any, Literal, NamedTuple

import numpy as np
from rcssmin import cssmin
from rjsmin import jsmin

from geocal.pollutants import Pollutant
from geocal.publish.web.frame import Frame, Outline
from geocal.publish.web.parts import BLOCK, first_tenths, inline_json
from geocal.publish.web.words import home_language, language_name, phrases, words_script
from geocal.scales import Scale
from geocal.settings import MapSettings
from geocal.settings.webmap import OPENSTREETMAP, scale_for
from geocal.storage import FORMAT

Kind = Literal["hour", "site"]

# In this order they make a page's one script. Every stored hour has a page, so it has the fewest.
_SHARED = ("dom", "text", "colours", "store", "surface", "instruments", "panel", "place", "app")
SCRIPTS = {
    "hour": (*_SHARED, "single"),
    "site": (*_SHARED, "calendar", "timeline", "history", "search", "share"),
}
_STYLES = {"hour": ("map",), "site": ("map", "site")}
_NO_IMAGE = "data:image/gif;base64,R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7"

# The script follows the map's size itself, to keep the chosen place in view.
MAP_OPTIONS = {"zoomControl": False, "zoomSnap": 0.25, "trackResize": False}

# In place of Folium's random one, which would make each run's page differ from the last.
MAP_ID = "0" * 32

# Widths of the 90% range at which the uncertainty layer darkens, for PM2.5. [µg/m³]
_RANGE_WIDTHS = np.array([5, 10, 15, 25, 50])
_RANGE_COLOURS = ("#B4E3E0", "#7CC0E2", "#7C96D9", "#8D68BF", "#8A3391", "#4D0A4F")
# A cell is striped if its range is wider than both this and its estimate, for PM2.5. [µg/m³]
_UNSURE_WIDTH = 25


@dataclass(frozen=True)
class Look:
    """What a region's pages have in common, hour after hour."""

    pollutant: Pollutant
    settings: MapSettings
    name: str
    timezone: str | None
    simulated: bool

    @property
    def scale(self) -> Scale:
        return scale_for(self.settings, self.pollutant, self.timezone)

    def describe(self) -> dict[str, Any]:
        """The script's settings that depend on the pollutant."""
        standard = self.settings.model_copy(update={"palette": "standard"})
        factor = 1 if self.pollutant.name == "pm25" else 2
        widths = Scale.of("", ("",) * len(_RANGE_COLOURS), _RANGE_COLOURS, _RANGE_WIDTHS * factor)
        scales = {
            "standard": scale_for(standard, self.pollutant, self.timezone),
            "colour_vision": self.scale.for_colour_vision(),
            "uncertainty": widths,
        }
        return {
            "pollutant": self.pollutant.label,
            "unit": self.pollutant.unit,
            "simulated": self.simulated,
            "scales": {key: _describe(scale) for key, scale in scales.items()},
            "unsure_width": _UNSURE_WIDTH * factor,
        }


class Page(NamedTuple):
    """A page's parts. `layers` has the arguments of Leaflet's image overlay and tile layer."""

    header: str
    body: str
    leaflet_url: str
    layers: dict[str, list[Any]]

    def render(self) -> str:
        """Without Folium, whose import would take a fifth of an hourly run."""
        makers = {"surface": "imageOverlay", "tiles": "tileLayer"}
        layers = ", ".join(
            f"{name}: L.{makers[name]}({inline_json(arguments)[1:-1]})"
            for name, arguments in self.layers.items()
        )
        return Template(_asset("page.html")).substitute(
            leaflet=html.escape(self.leaflet_url),
            map=f"map_{MAP_ID}",
            header=self.header,
            body=self.body,
            options=inline_json(MAP_OPTIONS),
            layers=layers,
        )


def make_page(
    kind: Kind,
    look: Look,
    outline: Outline,
    data: str,
    image: str = _NO_IMAGE,
    frame: Frame | None = None,
    languages: Iterable[str] = (),
    **extra: Any,
) -> Page:
    """A page with its `data` scripts, and the `image` that covers a `frame` until it redraws.

    It carries English, the region's language and `languages`. `extra` goes to its script.
    """
    settings = look.settings
    layers: dict[str, list[Any]] = {"surface": [image, frame.bounds if frame else [[0, 0]] * 2]}
    if settings.tiles != "none":
        policy = "strict-origin-when-cross-origin"
        layers["tiles"] = [
            settings.tiles,
            {"attribution": _credit(settings), "referrerPolicy": policy},
        ]
    home = home_language(settings, look.timezone)
    words = "".join(
        words_script(tag, _needed(phrases(tag, settings, look.scale), kind))
        for tag in dict.fromkeys(("en", home, *languages))
    )
    waiting = (phrases("en", settings, look.scale) | phrases(home, settings, look.scale))["waiting"]
    given = inline_json(_script_settings(look) | {"outline": outline} | extra)
    title = html.escape(f"{look.name} {look.pollutant.label}".strip())
    style, markup = f"<style>{_style(kind)}</style>", _markup("body", kind)
    if kind == "hour":
        body = f"<script>{_packed(style + markup, _script(kind), words, given)}"
        style = ""
    else:
        body = f"{markup}<script>{_script(kind)}({given});{words}"
    return Page(
        f"<title>{title}</title>{_markup('head', kind)}{style}",
        f'<p id="waiting">{html.escape(waiting)}</p>{body}</script>{data}'
        "<script>geocal.greet();</script>",
        settings.leaflet_url,
        layers,
    )


def outline_in(page: str) -> Outline:
    """The outline in an hour's page, of any release. No user's text can hold a bare quote."""
    return json.JSONDecoder().raw_decode(page.partition('"outline":')[2])[0]


def source(kind: Kind) -> str:
    """A page's script as it is written: a function of the settings."""
    body = "\n".join(_asset(f"{name}.js") for name in SCRIPTS[kind])
    return f'((settings) => {{\n"use strict";\n{body}\n}})'


@cache
def _script(kind: Kind) -> str:
    return jsmin(source(kind))


@cache
def _style(kind: Kind) -> str:
    return cssmin("".join(_asset(f"{name}.css") for name in _STYLES[kind]))


@cache
def _markup(name: str, kind: Kind) -> str:
    text = _asset(f"{name}.html")
    if kind != "site":
        text = re.sub(r"<!--site-->.*?<!--/site-->", "", text, flags=re.DOTALL)
    return re.sub(r"<!--.*?-->|\n *", "", text)


def _packed(markup: str, script: str, words: str, settings: str) -> str:
    """A script that sets all these up, at two fifths of their size. See unpack.js."""
    content = json.dumps([markup, script, words], ensure_ascii=False).encode()
    packed = b64encode(zlib.compress(content, 9)).decode()
    return f'{jsmin(_asset("unpack.js"))}("{packed}",{settings});'


def _needed(said: dict[str, str], kind: Kind) -> dict[str, str]:
    """Without the phrases that only the other kind of page can say."""
    named = _named_in(kind)
    return {
        key: phrase
        for key, phrase in said.items()
        if not key.islower() or key in named or f"{key.partition('_')[0]}_$" in named
    }


@cache
def _named_in(kind: Kind) -> set[str]:
    """The words that a page quotes, and the starts of those that it puts together."""
    text = _script(kind) + _markup("body", kind)
    return {*re.findall(r'"(\w+)(?=")', text), *re.findall(r"`(\w+\$)", text)}


def _credit(settings: MapSettings) -> str:
    # As entities, the text means nothing to HTML, JavaScript or Folium's templates.
    text = re.sub(r"[^\w ]", lambda found: f"&#{ord(found[0])};", settings.tiles_attribution)
    linked = f"<a href='https://www.openstreetmap.org/copyright'>{text}</a>"
    return linked if "OpenStreetMap" in text else text


def _script_settings(look: Look) -> dict[str, Any]:
    settings = look.settings
    return {
        "format": FORMAT,
        "block": BLOCK,
        "name": look.name,
        "timezone": look.timezone,
        "tiles_need_referrer": settings.tiles == OPENSTREETMAP,
        "languages": {tag: language_name(tag, settings) for tag in settings.offered},
        **settings.model_dump(include={"palette", "language", "stale_after_hours"}),
        **look.describe(),
    }


def _describe(scale: Scale) -> dict[str, Any]:
    return {
        "name": scale.name,
        "index_hours": scale.index_hours,
        "averaging": scale.averaging,
        "categories": [[band.name, band.colour] for band in scale.categories],
        "starts": first_tenths(scale.shade_starts).astype(int).tolist(),
        "palette": scale.palette[:-1, :3].tobytes().hex(),
    }


def _asset(name: str) -> str:
    return (files(__package__) / "assets" / name).read_text(encoding="utf-8")

"""Every page is a Folium map, with geocal's panels, styles and script added to it."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import folium
import jinja2

from geocal.pollutants import POLLUTANTS
from geocal.publish.web.parts import BLOCK, first_tenths
from geocal.publish.web.places import Outline
from geocal.publish.web.words import (
    home_language,
    inline_json,
    language_name,
    phrases,
    words_script,
)
from geocal.scales import Scale
from geocal.settings import MapSettings, Region
from geocal.settings.webmap import LEAFLET, OPENSTREETMAP, scale_for
from geocal.storage import FORMAT

ASSETS = Path(__file__).with_name("assets")
_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(ASSETS), autoescape=True, trim_blocks=True, lstrip_blocks=True
)
_NO_IMAGE = "data:image/gif;base64,R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7"
# A cell is striped if its range is wider than both this and its estimate. [µg/m³]
_UNSURE_WIDTH_PM25 = 25
_UNSURE_WIDTH = 50


class _Named:
    """Folium names its variables at random, which would make each run's page differ."""

    def get_name(self) -> str:
        return f"geocal_{type(self).__name__.lower()}"


class EstimateOverlay(_Named, folium.raster_layers.ImageOverlay):
    pass


class Tiles(_Named, folium.TileLayer):
    pass


class Page(_Named, folium.Map):
    """A map that loads Leaflet alone, until a user adds to it."""

    has_additions = False

    def add_child(self, child: Any, name: str | None = None, index: int | None = None) -> Any:
        if not (self.has_additions or isinstance(child, _Named)):
            # Popups need jQuery, and icons their fonts. Links that are there already stay.
            self.default_js = list((dict(folium.Map.default_js) | dict(self.default_js)).items())
            self.default_css = list((dict(folium.Map.default_css) | dict(self.default_css)).items())
            self.has_additions = True
        return super().add_child(child, name, index)


class _Text(folium.Element):
    """Finished markup. Folium would take a user's name in a template for its own syntax."""

    def __init__(self, text: str) -> None:
        super().__init__()
        self.text = text

    def render(self, **kwargs: Any) -> str:
        return self.text


class Panels(_Named, folium.Element):
    """All that geocal adds to a page, from the templates in `assets`."""

    def __init__(self, page: Page, **context: Any) -> None:
        super().__init__()
        self.context = context | {"page": page}

    def render(self, **kwargs: Any) -> str:
        figure: Any = self.get_root()
        # The header takes the place of the map's own, which forbids enlarging the page.
        for section, template, name in [
            (figure.header, "head.html", self.context["page"].get_name()),
            (figure.html, "body.html", self.get_name()),
            (figure.script, "start.js", self.get_name()),
        ]:
            section.add_child(_Text(_TEMPLATES.get_template(template).render(self.context)), name)
        return ""


def make_page(
    region: Region,
    outline: Outline,
    towns: list[list[Any]],
    data: str,
    overlay: tuple[str, list[list[float]]] | None = None,
    languages: Iterable[str] = (),
    **extra: Any,
) -> folium.Map:
    """A page with its `data` script. It carries English, the region's language and `languages`.

    The page of one hour has an `overlay`: an image and its bounds, shown until the script redraws
    them. Without one it is the page of a whole site. `extra` goes to the script.
    """
    settings = region.map
    label = POLLUTANTS[region.pollutant].label
    # The script follows the map's size itself, to keep the chosen place in view.
    page = Page(tiles=None, zoom_control=False, zoom_snap=0.25, track_resize=False)
    page.default_js = [("leaflet", f"{settings.leaflet_url}/leaflet.js")]
    page.default_css = [("leaflet_css", f"{settings.leaflet_url}/leaflet.css")]
    image, bounds = overlay or (_NO_IMAGE, [[0, 0], [0, 0]])
    estimate = EstimateOverlay(image, bounds, pixelated=False, name=label).add_to(page)
    tiles = None
    if settings.tiles != "none":
        tiles = Tiles(
            settings.tiles,
            attr=_credit(settings),
            name="Base map",
            show=False,
            referrer_policy="strict-origin-when-cross-origin",
        ).add_to(page)

    home = home_language(region)
    carried = {tag: phrases(tag, region) for tag in ("en", home, *languages)}
    script_settings = {
        "format": FORMAT,
        "block": BLOCK,
        "name": region.name,
        "timezone": region.timezone,
        "outline": outline,
        "tiles_need_referrer": settings.tiles == OPENSTREETMAP,
        "languages": {tag: language_name(tag, settings) for tag in settings.offered},
        **settings.model_dump(
            include={"palette", "language", "stale_after_hours", "places_attribution"}
        ),
        **pollutant_settings(region),
        "towns": towns if settings.gazetteer else [],
        **extra,
    }
    Panels(
        page,
        site=overlay is None,
        title=f"{region.name} {label}".strip(),
        waiting=(carried["en"] | carried[home])["waiting"],
        leaflet_url=settings.leaflet_url,
        leaflet_cdn=LEAFLET,
        settings=inline_json(script_settings),
        data="".join(map(words_script, carried, carried.values())) + data,
        estimate=estimate,
        tiles=tiles,
    ).add_to(page)
    return page


def pollutant_settings(region: Region) -> dict[str, Any]:
    """The script's settings that depend on the pollutant."""
    pollutant = POLLUTANTS[region.pollutant]
    standard = region.map.model_copy(update={"palette": "standard"})
    scale = scale_for(standard, pollutant, region.timezone)
    return {
        "pollutant": pollutant.label,
        "unit": pollutant.unit,
        "simulated": region.simulated,
        "scales": {
            "standard": _describe(scale),
            "colour_vision": _describe(scale.for_colour_vision()),
        },
        "unsure_width": _UNSURE_WIDTH_PM25 if pollutant.name == "pm25" else _UNSURE_WIDTH,
    }


def _credit(settings: MapSettings) -> str:
    # As entities, the text means nothing to HTML, JavaScript or Folium's templates.
    text = re.sub(r"[^\w ]", lambda found: f"&#{ord(found[0])};", settings.tiles_attribution)
    linked = f"<a href='https://www.openstreetmap.org/copyright'>{text}</a>"
    return linked if "OpenStreetMap" in text else text


def _describe(scale: Scale) -> dict[str, Any]:
    return {
        "name": scale.name,
        "index_hours": scale.index_hours,
        "averaging": scale.averaging,
        "categories": [[band.name, band.colour] for band in scale.categories],
        "starts": first_tenths(scale.shade_starts).astype(int).tolist(),
        "palette": scale.palette[:-1, :3].tolist(),
    }

"""A page as a Folium map, for notebooks and for adding layers to."""

import re
from typing import Any, cast

import folium

from geocal.publish.web.page import MAP_ID, MAP_OPTIONS, Page


def folium_map(page: Page, label: str) -> folium.Map:
    """`label` names the surface in a layer control."""
    shown = folium.Map(tiles=None)
    shown.options |= MAP_OPTIONS
    shown.default_js = [("leaflet", f"{page.leaflet_url}/leaflet.js")]
    shown.default_css = [("leaflet_css", f"{page.leaflet_url}/leaflet.css")]
    image, bounds = page.layers["surface"]
    overlay = folium.raster_layers.ImageOverlay(image, bounds, pixelated=False, name=label)
    layers: dict[str, Any] = {"surface": overlay}
    if "tiles" in page.layers:
        address, options = page.layers["tiles"]
        layers["tiles"] = folium.TileLayer(
            address,
            attr=options["attribution"],
            name="Base map",
            show=False,
            referrer_policy=options["referrerPolicy"],
        )
    shown._id = MAP_ID
    for layer in layers.values():
        layer._id = shown._id
        layer.add_to(shown)
    handles = ", ".join(f"{k}: {item.get_name()}" for k, item in ({"map": shown} | layers).items())
    sections = {"header": page.header, "html": page.body, "script": f"geocal.start({{{handles}}});"}
    _Interface(sections).add_to(shown)
    return shown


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
        # Folium's viewport forbids enlarging the page.
        assert self._parent
        header, name = cast(folium.Figure, self.get_root()).header, self._parent.get_name()
        own = re.sub(r'<meta name="viewport"[^>]*>', "", header._children[name].render())
        header.add_child(_Verbatim(own), name=name)
        for section, text in self.sections.items():
            getattr(self.get_root(), section).add_child(_Verbatim(text), name="geocal")
        return ""

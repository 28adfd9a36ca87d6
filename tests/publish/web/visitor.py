"""What a person can do with a map page, and what they see."""

from datetime import datetime
from urllib.parse import urlsplit

from tests.publish.web.hours import decoded

MAP = "window[document.querySelector('.folium-map').id]"


class Visitor:
    def __init__(self, context, leaflet, now):
        self.leaflet, self.errors, self.requests = leaflet, [], []
        context.set_default_timeout(30_000)
        context.route(lambda url: urlsplit(url).hostname not in (None, "127.0.0.1"), self._answer)
        context.clock.install(time=datetime.fromisoformat(now))
        self.page = context.new_page()
        self.page.on("pageerror", lambda error: self.errors.append(error))
        self.page.on("request", lambda request: self.requests.append(request.url))

    def _answer(self, route):
        name = route.request.url.rpartition("/")[2]
        if name in ("leaflet.js", "leaflet.css"):
            route.fulfill(path=self.leaflet / name)
        else:
            route.abort()

    def open(self, address):
        self.page.goto(address)
        return self.settled()

    def settled(self):
        self.page.wait_for_selector("body[aria-busy=false]")
        return self

    def text(self, selector):
        return self.page.inner_text(selector).replace("\xa0", " ")

    def sees(self, selector, text):
        self.page.locator(selector, has_text=text).wait_for()
        return self.settled()

    def look_at(self, lon, lat, zoom):
        self.page.evaluate(f"void {MAP}.setView([{lat}, {lon}], {zoom}, {{animate: false}})")

    def view(self):
        centre = self.page.evaluate(f"{MAP}.getCenter()")
        return [centre["lng"], centre["lat"], self.page.evaluate(f"{MAP}.getZoom()")]

    def tap(self, lon, lat, zoom=14):
        """Click a place with the mouse, and give the popup's text."""
        self.page.evaluate(f"void {MAP}.closePopup()")
        self.page.wait_for_selector(".leaflet-popup", state="detached")
        self.look_at(lon, lat, zoom)
        self.page.click(".folium-map")
        return self.text(".leaflet-popup-content")

    def overlay(self):
        """The pixels and bounds of the surface on screen."""
        url, bounds = self.page.evaluate(f"""() => {{
            const layers = [];
            {MAP}.eachLayer((layer) => layers.push(layer));
            const overlay = layers.find((layer) => layer.getElement?.()?.tagName === "IMG");
            const box = overlay.getBounds();
            const corners = [[box.getSouth(), box.getWest()], [box.getNorth(), box.getEast()]];
            return [overlay.getElement().src, corners];
        }}""")
        return decoded(url), bounds

    def middle_colour(self):
        pixels, _ = self.overlay()
        return pixels[len(pixels) // 2, pixels.shape[1] // 2].tolist()

    def mark_pixels(self):
        """The colours of the pixels that the instruments cover."""
        pixels = decoded(self.page.evaluate("document.getElementById('instruments').toDataURL()"))
        return pixels[pixels[..., 3] > 0, :3]

    def marks(self):
        return len(self.mark_pixels())

    def waits_a_minute(self):
        self.page.clock.fast_forward(61_000)

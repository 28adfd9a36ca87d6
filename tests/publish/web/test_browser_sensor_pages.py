from geocal.report import write_sensor_pages
from tests.publish.web.hours import hour, hour_in, publish

PRODUCTS = "raster", "points", "map"


def test_a_sensors_card_links_to_its_page_once_there_is_one(visit, tmp_path):
    folder = publish(tmp_path / "maps", hour(0, 10), products=PRODUCTS)
    sensor = hour_in().sensors.iloc[0]

    def card():
        visitor = visit(folder.public / "index.html")
        visitor.tap(sensor["lon"], sensor["lat"], zoom=17)
        return visitor.sees("#cards", sensor["id"])

    assert card().page.locator("#cards a").count() == 0
    write_sensor_pages(folder)
    card().sees("#cards a", "history and state")
    publish(tmp_path / "maps", hour(1, 10), products=PRODUCTS)
    visitor = card()
    visitor.page.click("#cards a")
    visitor.page.wait_for_selector("svg path.line-value", state="attached")
    assert sensor["id"] in visitor.page.inner_text("h1")

"""A resident's visit in Firefox, through WebDriver."""

import shutil

import pytest

from tests.publish.web.hours import hour, publish


@pytest.fixture
def firefox():
    webdriver = pytest.importorskip("selenium.webdriver")
    program, driver = (
        shutil.which("firefox-esr") or shutil.which("firefox"),
        shutil.which("geckodriver"),
    )
    if not (program and driver):
        pytest.skip("needs firefox-esr and geckodriver on PATH")
    options = webdriver.FirefoxOptions()
    options.binary_location = program
    options.add_argument("-headless")
    options.set_preference("intl.accept_languages", "pl")
    # Firefox's own services are then out of reach; addresses on loopback need no look-up.
    options.set_preference("network.dns.disabled", True)
    options.set_preference("network.proxy.type", 0)
    service = webdriver.FirefoxService(driver)
    with webdriver.Firefox(options, service) as browser:
        yield browser


def test_find_read_go_back_and_share(firefox, npm, serve, tmp_path):
    from selenium.webdriver import Keys
    from selenium.webdriver.support.wait import WebDriverWait

    def node(selector):
        return firefox.find_element("css selector", selector)

    def sees(selector, text):
        read = "return document.querySelector(arguments[0])?.textContent ?? ''"
        WebDriverWait(firefox, 60, 0.05).until(
            lambda _: text in firefox.execute_script(read, selector)
        )

    settings = {"leaflet_url": "/leaflet", "tiles": "none", "recent_hours": 2}
    results = (hour(n, 10 * (n + 1)) for n in range(4))
    site = publish(tmp_path / "maps", *results, map=settings).public
    shutil.copytree(npm("leaflet") / "dist", site / "leaflet")
    address = serve(site)

    firefox.get(address)
    sees("#hour", "15 sty 2025, 11:00–12:00 GMT+8")
    node("#search").send_keys("keel")
    sees("#found-0", "Keelung")
    node("#search").send_keys(Keys.ENTER)
    sees(".value", "40,0")
    sees(".trend", "Pogarsza się. W poprzednich godzinach: 20,0")
    node("#slider").send_keys(Keys.ARROW_LEFT)
    sees(".value", "30,0")
    node("#share").click()
    link = node("#link").get_property("value")

    firefox.get(f"{address}hours/20250115T0000Z/map.html")
    sees("#hour", "08:00–09:00")
    node(".folium-map").click()
    sees(".value", "10,0")
    firefox.get(link)
    sees("#spoken", "Keelung. 15 sty 2025, 10:00–11:00 GMT+8. 30,0")
    firefox.get(f"{address}#day=2025-01-15&place=25,121.5")
    sees("#history ol", "08:00: 10,0")
    assert node("#day").get_property("value") == "2025-01-15"
    assert node(".redrawn img").get_property("naturalWidth") > 100

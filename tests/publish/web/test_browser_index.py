"""The public map in a real browser: hours, the address, phones and the keyboard."""

import re
import shutil
from urllib.request import urlopen

import pytest

from geocal.publish import refresh_site, write_hour
from tests.publish.web.hours import hour_in, later, painted, publish, region_with

PHONE = {"viewport": {"width": 375, "height": 667}, "is_mobile": True, "has_touch": True}


def hour(n, value, **summary):
    return later(painted(hour_in(), value), n, **summary)


@pytest.fixture(scope="module")
def four_hours(tmp_path_factory):
    """08:00 to 12:00 in Taipei, at 10, 20, 30 and 40 µg/m³. The slider has the last three."""
    results = [hour(n, 10 * (n + 1)) for n in range(4)]
    settings = {"map": {"recent_hours": 3}, "products": ("raster", "points", "map")}
    return publish(tmp_path_factory.mktemp("site") / "maps", *results, **settings).public


def test_the_latest_hour_comes_first_and_the_others_on_demand(four_hours, serve, visit):
    visitor = visit(serve(four_hours))
    assert visitor.text("#when").split("\n") == ["15 Jan 2025, 11:00–12:00 GMT+8", "30 minutes ago"]
    assert visitor.text("#notices") == ""
    assert set(re.findall(r"hours/(\w+)/", " ".join(visitor.requests))) == {"20250115T0300Z"}
    visitor.tap(121.5, 25)
    visitor.page.wait_for_selector(".chart")
    bars = visitor.page.locator(".chart title").all_text_contents()
    assert [bar.split()[:2] for bar in bars] == [
        ["09:00", "20.0"],
        ["10:00", "30.0"],
        ["11:00", "40.0"],
    ]


def test_play_runs_through_the_hours_even_from_disk(four_hours, visit):
    visitor = visit(four_hours / "index.html")
    visitor.tap(121.5, 25)
    visitor.page.evaluate("""() => {
        window.seen = new Set();
        const note = () => seen.add(document.querySelector(".value").textContent);
        new MutationObserver(note).observe(document.body, {childList: true, subtree: true});
    }""")
    visitor.page.click("#play")
    visitor.page.wait_for_function("seen.has('20.0') && seen.has('30.0')")
    visitor.sees(".value", "40.0")
    assert visitor.page.get_attribute("#play", "aria-label") == "Play"


def test_the_address_restores_the_view_the_hour_and_the_layer(four_hours, serve, visit):
    first = visit(serve(four_hours))
    assert "hour=" not in first.page.url
    first.page.fill("#slider", "0")
    first.page.check("[value=raw]")
    first.settled().look_at(121.3, 24.9, 11)
    assert first.page.url.endswith("#map=11/24.90000/121.30000&hour=20250115T0100Z&layer=raw")
    second = visit(first.page.url)
    assert "09:00–10:00" in second.text("#hour")
    assert second.page.is_checked("[value=raw]")
    assert second.view() == pytest.approx([121.3, 24.9, 11], abs=1e-3)


def test_old_and_broken_links_still_open(four_hours, serve, visit):
    address = serve(four_hours)
    visitor = visit(f"{address}#hour=20250115T0000Z")
    assert "10.0 µg/m³" in visitor.tap(121.5, 25)
    visitor.open(f"{address}#hour=../../x&map=a/b&layer=nothing&language=constructor")
    visitor.sees("#notices", "The hour in this link has no map")
    assert "11:00–12:00" in visitor.text("#hour")


def test_an_open_page_picks_up_new_provisional_and_revised_hours(tmp_path, serve, visit):
    folder = publish(tmp_path / "maps", hour(2, 10))
    visitor = visit(serve(folder.public), now="2025-01-15T03:30Z")
    visitor.tap(121.5, 25)

    write_hour(hour(3, 20, provisional=True), folder, region_with())
    refresh_site(folder, region_with(), [])
    visitor.waits_a_minute()
    visitor.sees(".value", "20.0").sees("#notices", "Provisional").sees("#age", "in progress")

    for value in 30, 35:
        publish(folder.public, hour(3, value))
        visitor.waits_a_minute()
        assert visitor.sees(".value", f"{value}.0").text("#notices") == ""
    versions = {url for url in visitor.requests if "0300Z/map/estimate" in url}
    assert len(versions) == 2

    visitor.page.fill("#slider", "0")
    publish(folder.public, hour(4, 50))
    visitor.waits_a_minute()
    visitor.page.wait_for_selector("#slider[max='2']")
    assert "10:00–11:00" in visitor.settled().text("#hour")


def test_a_cached_page_shows_the_revision_and_not_its_own_hour(tmp_path, serve, visit):
    index = publish(tmp_path / "maps", hour(3, 10)).public / "index.html"
    cached = index.read_bytes()
    publish(index.parent, hour(3, 60))
    index.write_bytes(cached)
    assert "60.0 µg/m³" in visit(serve(index.parent)).tap(121.5, 25)


def test_an_hour_that_fails_to_load_is_never_mislabelled(four_hours, tmp_path, serve, visit):
    site = shutil.copytree(four_hours, tmp_path / "maps")
    (site / "hours/20250115T0100Z/map/estimate-0-0.js").unlink()
    visitor = visit(serve(site))
    visitor.page.fill("#slider", "0")
    visitor.sees("#notices", "could not be loaded")
    assert "11:00–12:00" in visitor.text("#hour")


def test_a_page_says_when_it_is_simulated_and_when_it_goes_stale(tmp_path, visit):
    publish(tmp_path / "maps", hour(3, 10), simulated=True)
    visitor = visit(tmp_path / "maps/index.html")
    assert visitor.text("#notices") == "Simulated data. This is not real air."
    visitor.page.clock.fast_forward("20:00:00")
    visitor.sees("#notices", "Out of date: last map 20 hours ago.")
    assert "11:00–12:00" in visitor.text("#hour")


@pytest.mark.parametrize(
    ("page", "count"), [("", 7), ("hours/20250115T0100Z/map.html", 6), ("latest/map.html", 6)]
)
def test_every_download_exists(page, count, four_hours, serve, visit):
    visitor = visit(serve(four_hours) + page)
    links = visitor.page.eval_on_selector_all("#downloads a", "all => all.map(a => a.href)")
    assert len(links) == count
    for link in links:
        with urlopen(link) as reply:
            assert reply.read()


def test_a_phone_in_taiwan_gets_chinese_and_everything_fits(four_hours, serve, visit):
    here = {"geolocation": {"longitude": 121.5, "latitude": 25}, "permissions": ["geolocation"]}
    visitor = visit(serve(four_hours), locale="zh-TW", **PHONE, **here)

    def assert_on_screen(*parts):
        for part in parts:
            box = visitor.page.locator(part).bounding_box()
            assert box["x"] >= 0 and box["x"] + box["width"] <= 375, part
            assert box["y"] >= 0 and box["y"] + box["height"] <= 667.5, part

    assert "對敏感族群不健康" in visitor.text("#legend")
    assert visitor.page.get_attribute("html", "lang") == "zh-Hant"
    for next_language in "中文", "English":
        assert_on_screen("#heading", "#timeline", "#legend li >> nth=-1", "#accuracy")
        assert visitor.page.locator(".folium-map").bounding_box()["height"] > 350
        visitor.page.tap("#language")
        visitor.sees("#language", next_language)
    visitor.page.tap("#open-more")
    visitor.page.tap("[value=uncertainty]")
    visitor.page.tap("#close-more")
    visitor.page.tap("#my_location")
    visitor.sees(".range", "90% 範圍：38.0 至 44.0")
    visitor.page.wait_for_selector(".chart")
    visitor.page.wait_for_selector(".leaflet-pan-anim", state="detached")
    assert_on_screen(".leaflet-popup")


def test_the_keyboard_alone_reads_a_place_and_changes_hour_and_layer(four_hours, serve, visit):
    visitor = visit(serve(four_hours))
    keys = visitor.page.keyboard

    def tab_to(selector):
        for _ in range(20):
            keys.press("Tab")
            if visitor.page.locator(f"{selector}:focus").count():
                return
        pytest.fail(f"Tab never reaches {selector}")

    tab_to(".folium-map")
    assert visitor.page.is_visible("#keys")
    keys.press("Enter")
    visitor.sees("#spoken", "40.0")
    keys.press("Escape")
    visitor.page.wait_for_selector(".leaflet-popup", state="detached")
    tab_to("#slider")
    keys.press("ArrowLeft")
    visitor.sees("#hour", "10:00–11:00")
    tab_to("[name=layer]")
    keys.press("ArrowRight")
    visitor.sees("#legend-title", "Width of the 90% range")

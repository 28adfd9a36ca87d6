"""What a resident does: find a place, learn what to do there, keep it and send it on."""

import io
import re
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from geocal.settings.webmap import shipped_phrases
from tests.publish.web.hours import hour, hour_in, painted, publish, write_page

ENGLISH = shipped_phrases("en")


def site_of(path, *results, **settings):
    return publish(path / "maps", *results, **settings).public / "index.html"


def test_a_place_is_found_by_any_of_its_names_and_remembered(four_hours, serve, visit):
    address = serve(four_hours)
    visitor = visit(address)
    page = visitor.page
    for typed, first in ("KEEL", "Keelung"), ("taipéi", "Taipei"), ("臺北", "台北 Taipei"):
        page.fill("#search", typed)
        visitor.sees("#found-0", first)
    page.fill("#search", "Kraków")
    visitor.sees("#not-found", "No place here has that name")
    page.fill("#search", "keelung")
    page.click("#found-0")
    assert visitor.text("#place-name") == "Keelung"
    assert visitor.view()[:2] == pytest.approx([121.74, 25.13], abs=0.03)
    assert ENGLISH["advice_3"] in visitor.text("#advice")
    assert ENGLISH["sensitive_3"] in visitor.text("#advice")

    page.click("#remember")
    assert visitor.open(address).text("#place-name") == "Keelung"
    assert visitor.text(".value") == "40.0"
    assert not visit(address).page.is_visible("#place")
    assert not visitor.open(f"{address}?#map=11/24.6/121.2").page.is_visible("#place")
    page.click("#my_place")
    page.click("#remember[aria-pressed=true]")
    assert not visitor.open(address).page.is_visible("#place")
    outside = {url.split("/")[2] for url in visitor.requests if url.startswith("https:")}
    assert outside == {"cdn.jsdelivr.net", "tile.openstreetmap.org"}


def test_a_shared_link_keeps_its_hour_and_an_embedded_view_follows(tmp_path, serve, visit):
    ramp = np.indices(hour_in().grid.inside.shape).sum(axis=0) / 2
    address = serve(site_of(tmp_path, hour(3, ramp), name='A "town" <b>').parent)
    sender = visit(address, permissions=["clipboard-read", "clipboard-write"])
    sender.page.mouse.click(*sender.pixel_of(121.7, 25.1))
    sender.page.click("#share")
    sender.sees("#copied", "Link copied")
    link = sender.page.evaluate("navigator.clipboard.readText()")
    publish(tmp_path / "maps", hour(4, 77), name='A "town" <b>')

    friend = visit(link)
    assert "11:00–12:00" in friend.text("#hour")
    assert friend.text("#estimate") == sender.text("#estimate")
    pin = friend.page.locator(".pin").bounding_box()
    assert (pin["x"] + 12, pin["y"] + 12) == pytest.approx(friend.pixel_of(121.7, 25.1), abs=2)

    (tmp_path / "maps/school.html").write_text(sender.page.input_value("#embed"))
    friend.page.set_viewport_size({"width": 340, "height": 600})
    friend.page.goto(f"{address}school.html")
    frame = friend.page.frame_locator("iframe")
    frame.locator(".value", has_text="77.0").wait_for()
    assert friend.page.get_attribute("iframe", "title") == 'A "town" <b> PM2.5'
    assert frame.locator("#advice").is_visible() and not frame.locator("#timeline").is_visible()
    assert re.search(r"#place=25\.\d+,121\.\d+$", frame.locator("#full-map").get_attribute("href"))


def test_a_first_tap_is_answered_before_the_data_comes(four_hours, serve, visit):
    visitor, held = visit(serve(four_hours)), []
    visitor.page.route("**/low-0-0.js*", lambda route: held.append(route))
    visitor.page.reload(wait_until="domcontentloaded")
    assert "Loading…" in visitor.tap(121.5, 25)
    assert visitor.page.is_visible(".pin")
    while not held:
        visitor.page.wait_for_timeout(20)
    held[0].continue_()
    visitor.sees(".value", "40.0")


def test_a_sensors_card_stays_through_the_hours_and_ages(tmp_path, visit):
    sensors = hour_in().sensors
    used = sensors[:1].assign(lon=121.5, lat=25, id="ours")
    tables = [used[:0], used.assign(flag="fog"), used.assign(flag="dead", raw=0.0), used]
    visitor = visit(
        site_of(tmp_path, *(replace(hour(n, 5), sensors=t) for n, t in enumerate(tables)))
    )
    assert "30 minutes ago" in visitor.tap(121.5, 25)
    said = [visitor.slide_to(n).text(".instrument") for n in (2, 1, 0)]
    assert "it reads zero, and the instruments near it do not" in said[0]
    assert "fog has wetted it" in said[1]
    assert "ours\n\nIt has no reading on this hour’s map" in said[2]
    visitor.slide_to(3).page.clock.fast_forward("05:00:00")
    visitor.sees(".instrument", "5 hours ago")


def test_a_tap_on_a_cross_opens_its_sensor_in_a_crowd(tmp_path, visit):
    result = hour_in(sensors=3000)
    sensors = result.sensors.assign(flag="ok")
    crossed = sensors[sensors["lon"].between(121.2, 121.8) & sensors["lat"].between(24.7, 25.1)]
    crossed = crossed.groupby((crossed["lon"] * 15).round()).head(1)[::2]
    sensors.loc[crossed.index, "flag"] = "outlier"
    page = site_of(tmp_path, replace(result, sensors=sensors))
    visitor = visit(f"{page.as_uri()}#show=surface,stations,sensors,rejected")
    assert len(crossed) >= 4
    for _, sensor in crossed.iterrows():
        x, y = visitor.pixel_of(sensor["lon"], sensor["lat"])
        visitor.page.mouse.click(x + 2, y - 2)
        assert visitor.text(".instrument .name >> nth=0") == sensor["id"]


def test_caveats_are_told_and_an_hour_can_lack_either_kind_of_instrument(tmp_path, visit):
    earlier = {"calibrated_at": "2025-01-14T22:00:00Z"}
    results = [
        hour(1, 9, caveats=["no_sensors", "no_background", "one_from_a_later_release"]),
        hour(2, 9, caveats=["no_stations"], **earlier),
        hour(3, 9, caveats=["stations_doubted", "conflict"], **earlier),
    ]
    results[0] = replace(results[0], sensors=results[0].sensors[:0])
    results[1] = replace(results[1], stations=results[1].stations[:0])
    visitor = visit(site_of(tmp_path, *results))
    visitor.tap(121.5, 25)
    since = " The sensors’ calibration is from 15 Jan, 06:00."
    for position, expected, absent in [
        (0, [ENGLISH["caveat_no_sensors"], ENGLISH["caveat_no_background"]], "raw"),
        (1, [ENGLISH["caveat_no_stations"] + since], "stations_only"),
        (2, [ENGLISH["caveat_stations_doubted"] + since, ENGLISH["caveat_conflict"]], "rejected"),
    ]:
        assert visitor.slide_to(position).page.locator(".caveat").all_inner_texts() == expected
        assert visitor.text(".value") == "9.0"
        assert not visitor.page.is_visible(f"[value={absent}]")
    assert visitor.text("#accuracy").startswith("This hour is untested")


def test_very_uncertain_cells_are_striped(tmp_path, visit):
    result = painted(hour_in(), 20)
    east = np.indices(result.grid.inside.shape)[1] > result.grid.inside.shape[1] / 2
    wide = replace(result.high, values=result.high.values + 40 * east.astype(np.float32))
    write_page(replace(result, high=wide), tmp_path)
    visitor = visit(tmp_path / "map.html")
    assert visitor.text("#unsure") == "Striped: very uncertain"
    for lon, unsure in (121.2, False), (121.8, True):
        assert ("very uncertain" in visitor.tap(lon, 24.9)) == unsure
        visitor.open(f"{(tmp_path / 'map.html').as_uri()}?{lon}#map=13/24.9/{lon}")
        assert len(np.unique(visitor.overlay()[0][100, 100:200], axis=0)) == 1 + unsure


@pytest.mark.parametrize("value", [3, 40, 100, 200, 450])
def test_names_on_the_base_map_stand_out_from_every_colour(value, tmp_path, visit):
    # Stripes in the colours of OpenStreetMap's land and lettering.
    pixels = np.where(np.arange(256) % 32 < 16, np.uint8(240), np.uint8(34))
    Image.fromarray(np.tile(pixels, (256, 1))).save(tile := io.BytesIO(), "PNG")
    tiles = {"tiles": "https://tiles.example/{z}/{x}/{y}.png"}
    write_page(painted(hour_in(), value), tmp_path, map=tiles)
    visitor = visit(f"{(tmp_path / 'map.html').as_uri()}#map=12/24.9/121.5&show=surface")
    visitor.page.route("**/tiles.example/**", lambda route: route.fulfill(body=tile.getvalue()))
    visitor.page.reload()
    visitor.settled().page.clock.run_for(1000)
    row = visitor.screenshot(".folium-map")[300, 100:400].astype(float)
    linear = np.where(row > 10, ((row / 255 + 0.055) / 1.055) ** 2.4, row / 255 / 12.92)
    dark, light = np.percentile(linear @ [0.2126, 0.7152, 0.0722], [10, 90]) + 0.05
    assert light / dark > 3
    # Between the letters, the colour is the legend's.
    assert abs(row - visitor.middle_colour()[:3]).max(axis=1).min() <= 4

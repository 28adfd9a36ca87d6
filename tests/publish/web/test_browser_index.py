"""The public map in a real browser: its hours, its address and its downloads."""

import re
import shutil
import tarfile
from dataclasses import replace
from pathlib import Path
from urllib.request import urlopen

import pytest

from geocal.pollutants import POLLUTANTS
from geocal.publish import OutputFolder, refresh_site, stored, write_hour
from geocal.publish.web import write_switch_page
from tests.publish.web.hours import hour, publish, region_with
from tests.stored.make import FORMAT1


def test_the_latest_hour_comes_first_and_the_others_on_demand(four_hours, serve, visit):
    visitor = visit(serve(four_hours))
    assert visitor.text("#when") == "15 Jan 2025, 11:00–12:00 GMT+8 30 minutes ago"
    assert visitor.text("#notices") == ""
    assert set(re.findall(r"hours/(\w+)/", " ".join(visitor.requests))) == {"20250115T0300Z"}
    assert not [url for url in visitor.requests if re.search("places|words|raw|stations_", url)]
    visitor.tap(121.5, 25)
    assert visitor.chart() == {
        "09:00": "20.0 µg/m³, Moderate",
        "10:00": "30.0 µg/m³, Moderate",
        "11:00": "40.0 µg/m³, Unhealthy for sensitive groups",
    }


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
    first.slide_to(0).page.check("[value=raw]")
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
    assert list(visitor.chart()) == [f"{n:02}:00" for n in range(12)]
    assert [bar[:4] for bar in visitor.chart().values()][8:] == ["10.0", "20.0", "30.0", "40.0"]
    visitor.open(f"{address}#hour=../../x&map=a/b&layer=nothing&language=constructor&place=99,x")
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

    visitor.slide_to(0)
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
    assert "hour=" not in visitor.page.url
    assert visitor.page.input_value("#slider") == "2"
    visitor.tap(121.5, 25)
    assert visitor.chart()["09:00"] == "Could not be loaded"
    assert visitor.text("#outlook") == "Moving average, which the index uses: Could not be loaded"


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


def test_a_link_of_the_first_release_opens_as_it_did(four_hours, serve, visit):
    view = "#map=10/24.9/121.4&hour=20250115T0200Z&layer=raw&show=surface,stations&language=zh-Hant"
    visitor = visit(serve(four_hours) + view)
    assert visitor.view() == pytest.approx([121.4, 24.9, 10], abs=2e-3)
    assert "2025年1月15日 10:00–11:00" in visitor.text("#hour")
    ticked = visitor.page.eval_on_selector_all("#more :checked", "all => all.map(a => a.value)")
    assert ticked == ["raw", "surface", "stations"]


def test_hours_of_format_1_show_in_the_new_page(tmp_path, serve, visit):
    with tarfile.open(FORMAT1 / "folders.tar.gz") as packed:
        packed.extractall(tmp_path, filter="data")
    folder = OutputFolder(tmp_path / "maps")
    refresh_site(folder, region_with(map={"recent_hours": 1}))
    visitor = visit(f"{serve(folder.public)}#hour=20250115T0100Z&place=25.03,121.5")
    expected = [stored.read_surface(folder, h).sample([121.5], [25.03])[0] for h in folder.hours()]
    bars = [float(bar.split()[0]) for bar in visitor.chart().values() if bar != "No map"]
    assert bars == pytest.approx(expected, abs=0.1)
    assert float(visitor.text(".value")) == bars[1]
    assert visitor.text("#title") == "Frozen town PM2.5"
    assert "Simulated" in visitor.text("#notices")


def test_an_hours_own_page_leads_to_the_current_map_at_the_same_place(four_hours, visit, tmp_path):
    page = four_hours / "hours/20250115T0000Z/map.html"
    visitor = visit(page, locale="pl")
    assert "10,0 µg/m³" in visitor.tap(121.5, 25)
    visitor.page.click("#current")
    assert visitor.sees(".value", "40,0").text("#age") == "30 minut temu"
    # A copy that was sent on has no site behind it, and only the region's own language.
    alone = visit(Path(shutil.copy(page, tmp_path)), locale="pl")
    assert not alone.page.is_visible("#current")
    assert alone.page.locator("#language option").all_text_contents() == ["English", "中文"]
    assert alone.text("#notices") == "Not current. This map is from 3 hours ago."


def test_the_switch_keeps_the_place_the_hour_and_the_language(tmp_path, serve, visit):
    out = tmp_path / "site"
    for name, base in ("pm25", 10), ("pm10", 70):
        results = [
            replace(hour(n, base + n, pollutant=name), pollutant=POLLUTANTS[name]) for n in range(2)
        ]
        publish(out / name, *results, pollutant=name, private=tmp_path / name)
    write_switch_page(out, region_with(), ["pm25", "no2", "pm10"])
    for address in serve(out), out / "index.html":
        visitor = visit(address)
        assert visitor.text("#pollutants").split() == ["PM2.5", "PM10"]
        visitor.page.select_option("#language", "de")
        visitor.settled().slide_to(0).tap(121.5, 25)
        assert visitor.text(".headline").split() == ["10,0", "µg/m³", "Gut"]
        visitor.page.click("#to-pm10")
        visitor.sees("#title", "PM10-Karte")
        assert visitor.text(".headline").split() == ["70,0", "µg/m³", "Mäßig"]
        assert "08:00–09:00" in visitor.text("#hour")
        assert visitor.view() == pytest.approx([121.5, 25, 14], abs=1e-3)
        assert visitor.page.get_attribute("#file-estimate", "href").startswith("pm10/hours/")

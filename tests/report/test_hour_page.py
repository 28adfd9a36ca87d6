import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import geocal
from geocal.cli import app
from geocal.errors import InputError
from geocal.report import write_hour_report, write_period_report
from geocal.times import HOUR, iso
from tests.report.pages import publish, words

AWKWARD = "</script><b>x ${7*7} {{7*7}} a`b C:\\2019 臺中"
PICTURES_ACROSS = """[...document.querySelectorAll(".pictures")].map(
    (figure) => new Set([...figure.children].map((picture) => picture.offsetLeft)).size)"""


def test_both_pages_fit_a_phone_load_nothing_and_show_text_as_text(results, tmp_path):
    result = results["auto"]
    listed = {"id": AWKWARD, "source": None, "problem": "noisy", "gain": 1, "trust": 0.2}
    extra = {"attention": [listed], "notes": [AWKWARD]}
    sensors = result.sensors.copy()
    sensors.loc[0, ["id", "source"]] = AWKWARD, extra["attention"][0]["source"]
    result = replace(result, sensors=sensors, summary=result.summary | extra)
    folder = publish(result, tmp_path, name=AWKWARD, simulated=True)
    paths = write_hour_report(folder, result.start), write_period_report(folder)
    assert [path.name for path in paths] == ["20250115T0500Z.html", "period.html"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 375, "height": 700}, offline=True)
        requested, complaints = [], []
        page.on("request", lambda request: requested.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        rows = [2, 3, 2, 2, 2, 2, 1, 3, 3, 3], [1, 1, 1, 3, 2]
        for path, pictures, across in zip(paths, [34, 8], rows, strict=True):
            page.goto(path.as_uri())
            assert page.evaluate("document.documentElement.scrollWidth") == 375
            assert (
                page.evaluate("[...document.images].filter(i => i.naturalWidth).length") == pictures
            )
            assert page.locator("img:not([alt*=simulated]), b, script").count() == 0
            assert AWKWARD in page.inner_text("h1")
            assert AWKWARD in page.locator("td").all_inner_texts()
            assert "Simulated data" in page.inner_text("header")
            assert set(page.evaluate(PICTURES_ACROSS)) == {1}
            page.set_viewport_size({"width": 768, "height": 700})
            assert page.evaluate(PICTURES_ACROSS) == across
            page.set_viewport_size({"width": 375, "height": 700})
    assert [url for url in requested if not url.startswith("data:")] == [p.as_uri() for p in paths]
    assert not complaints


@pytest.mark.usefixtures("undrawn")
@pytest.mark.parametrize("method", ["paper", "auto"])
def test_the_page_has_every_figure_and_labelled_scores(results, method, tmp_path):
    result = results[method]
    folder = publish(result, tmp_path, timezone="Asia/Taipei")
    text = words(write_hour_report(folder, "2025-01-15T13:00"))
    assert "2025-01-15 13:00 to 14:00, Asia/Taipei" in text
    assert all(f"figure {number} of Chu" in text for number in range(3, 10))
    scores = result.summary["scores"]
    for label, score in [
        ("Held-out: the map", scores["held_out"]["map"]),
        ("In-sample: spatial model", scores["in_sample"]["spatial"]),
    ]:
        assert f"{label} {score['n']} {score['rmse']:.2f} {score['mae']:.2f}" in text
    assert "AICc" in text
    assert "figures are rough" not in text
    assert "imulated" not in text


@pytest.mark.usefixtures("undrawn")
@pytest.mark.parametrize("method", ["paper", "auto"])
@pytest.mark.parametrize("stations", [1, 3])
def test_small_networks_get_sentences(method, stations, tmp_path):
    small = geocal.simulate(sensors=150, stations=stations, hours=1)
    result = geocal.run_hour(small.sensors, small.stations, method=method, resolution=20_000)
    text = words(write_hour_report(publish(result, tmp_path), result.start))
    assert "mgwr has nothing to diagnose" in text
    assert "nan" not in text.split()
    assert ("figures are rough" in text) == (stations == 3)
    assert ("does not compare sensors" in text) == (method == "paper")
    assert ("accuracy is unknown" in text) == (
        result.summary["scores"]["held_out"]["map"]["n"] == 0
    )


@pytest.mark.usefixtures("undrawn")
def test_the_page_says_what_the_air_was(results, tmp_path):
    result = results["paper"]
    values = np.full_like(result.surface.values, np.nan)
    values[0, :4] = 5, 5, 9.05, 41
    result = replace(result, surface=replace(result.surface, values=values))
    text = words(write_hour_report(publish(result, tmp_path, ["raster"]), result.start))
    assert "averaged 15.0 µg/m³. Its cells range from 5.0 to 41.0" in text
    assert "Good 0.0 3 75.0% Unhealthy for sensitive groups 35.5 1 25.0%" in text
    assert "US EPA AQI (2024). One hour is not the official index." in text


@pytest.mark.usefixtures("undrawn")
def test_another_pollutant_in_perfectly_clean_air(network, tmp_path):
    tables = [
        table.drop(columns="pm25").assign(no2=0.0) for table in (network.sensors, network.stations)
    ]
    result = geocal.run_hour(*tables, pollutant="no2", unit="ug/m3", resolution=20_000)
    text = words(write_hour_report(publish(result, tmp_path), result.start))
    assert text.startswith("NO₂ around Taipei, ")
    assert "Held-out RMSE, the map 0.0" in text


@pytest.mark.usefixtures("undrawn")
@pytest.mark.parametrize(
    ("product", "advice", "figures"),
    [
        ("raster", "points among `products`", [9]),
        ("points", "raster among `products`", [3, 4, 5, 6, 7, 8]),
    ],
)
def test_a_folder_with_one_product_gets_what_can_be_made(
    results, tmp_path, product, advice, figures
):
    result = results["paper"]
    text = words(write_hour_report(publish(result, tmp_path, [product]), result.start))
    assert [number for number in range(3, 10) if f"figure {number} of Chu" in text] == figures
    assert text.count(advice) == 1
    assert "Held-out: the map" in text


@pytest.mark.usefixtures("undrawn")
def test_the_hour_when_clocks_go_back_says_which_it_is(results, tmp_path):
    start = pd.Timestamp("2025-10-26T00:00Z")
    summary = results["paper"].summary | {"start": iso(start), "end": iso(start + HOUR)}
    result = replace(results["paper"], start=start, summary=summary)
    folder = publish(result, tmp_path, ["raster"], timezone="Europe/Warsaw")
    assert "2025-10-26 02:00 CEST to 02:00 CET" in words(write_hour_report(folder, start))


def test_an_hour_without_a_map_is_refused_with_its_reason(results, tmp_path):
    result = results["paper"]
    folder, gap = publish(result, tmp_path), result.start + HOUR
    status = {"format": 1, "gaps": {iso(gap): "No station readings."}}
    (folder.public / "status.json").write_text(json.dumps(status))
    with pytest.raises(InputError, match=r"It is a gap: No station readings\. .*2025-01-15T05:00"):
        write_hour_report(folder, gap)
    with pytest.raises(InputError, match="not an ISO 8601 time"):
        write_hour_report(folder, "yesterday")
    assert not (folder.public / "reports").exists()


def test_the_command_reports_on_real_data(command, shared, tmp_path):
    taiwan = shared / "data/networks/taiwan"
    tables = taiwan / "sensors.csv.gz", taiwan / "stations.csv.gz"
    result = geocal.run_hour(*tables, "2020-05-24T00:00Z", boundary=taiwan / "boundary.geojson")
    folder = publish(result, tmp_path)
    done = command("report", folder.public, "--hour", "2020-05-24T08:00+08:00")
    path = folder.public / "reports/20200524T0000Z.html"
    assert (done.returncode, done.stderr) == (0, "")
    assert str(path) in done.stdout
    assert "Effective parameters" in words(path)
    assert path.stat().st_size < 1_500_000


def test_the_command_refuses_a_folder_with_no_hours(tmp_path):
    with pytest.raises(InputError, match="has no maps in hours"):
        app(["report", str(tmp_path / "nowhere")], standalone_mode=False)
    assert not list(tmp_path.iterdir())

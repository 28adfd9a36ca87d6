import os
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import geocal
from geocal import report
from geocal.cli import app
from geocal.errors import InputError
from geocal.provenance import Provenance, Terms
from geocal.publish.retention import drop_maps
from geocal.spreadsheet import read_csv
from geocal.times import HOUR
from tests.aggregate.test_instruments import PRODUCTS, hour_with
from tests.publish.made import START, publish
from tests.report.pages import words
from tests.towns import BOX, town


def published(tmp_path, *sensors, sources=()):
    return publish(tmp_path / "maps", [hour_with(0, *sensors, sources=sources)], PRODUCTS)


def tables(top):
    found = (read_csv(path) for path in top.glob("reports/sensors/*.csv"))
    return {table["id"][0]: table for table in found}


def test_a_page_has_the_sensors_readings_state_and_advice(tmp_path):
    sensors, stations = town(lambda lon, lat, hour: 20 + hour % 7, hours=30, side=4, stations=6)
    sensors.loc[sensors.id == "s005", "pm25"] *= 2
    sensors = sensors[(sensors.id != "s007") | (sensors.time < sensors.time[0] + 3 * HOUR)]
    settings = {"method": "paper", "resolution": 9000, "products": "points", "workers": 1}
    out = tmp_path / "maps"
    geocal.run_hours(sensors, stations, out, boundary=BOX, timezone="Europe/Berlin", **settings)
    CliRunner().invoke(app, ["report", str(out), "--sensors"], catch_exceptions=False)

    pages = out / "reports/sensors"
    own, table = sensors[sensors.id == "s005"].pm25.to_numpy(), tables(out)["s005"]
    np.testing.assert_allclose(table["pm25_raw"], own, atol=0.01)
    assert pd.read_csv(pages / "s005.csv")["start"][0] == "2025-03-01T01:00+01:00"
    assert np.median(table["pm25_raw"] / table["pm25_neighbours"]) == pytest.approx(2, abs=0.1)
    text = words(pages / "s005.html")
    assert "far above or below its neighbours" in text and "away from flues" in text
    assert f"2025-03-01 {table['pm25'][:23].mean():.1f} {own[:23].mean():.1f}" in text
    assert "No problem was found" in words(pages / "s006.html")
    assert "Biased s005 No problem found s000" in words(pages / "index.html")

    # Its last reading is before this period.
    report.write_sensor_pages(out, "2025-03-02")
    assert "stopped sending readings, since about 2025-03-01 04:00" in words(pages / "s007.html")
    assert report.load_period(out, "2025-03-02").attention["id"].tolist() == ["s005", "s007"]


def test_ids_stay_text_and_each_has_its_own_file(tmp_path):
    ids = ["007", "7", "../up", "<b>臺</b>", "=1+1", "index", "CON", "Ab", "aB", "x" * 300]
    folder = published(tmp_path, *({"id": id} for id in ids))
    index = report.write_sensor_pages(folder)
    assert set(tables(folder.public)) == set(ids)
    names = {path.stem.lower() for path in index.parent.glob("*.html")}
    assert len(names) == len(ids) + 1
    assert {name for name in names if name[0] != "_"} == {"007", "7", "index"}
    assert "<b>臺</b>" in words(index)
    assert not any("<b>" in path.read_text("utf-8") for path in index.parent.glob("*.[hj]*"))


def test_restricted_sensors_have_private_pages_and_hidden_ones_none(tmp_path):
    sources = (
        Provenance("closed", terms=Terms(publish_sensors=False)),
        Provenance("homes", terms=Terms(pseudonyms=True)),
    )
    sensors = (
        {"id": "licensed", "source": "closed"},
        {"id": "Elm Street", "source": "homes"},
        {"id": "bashful", "hidden": True},
    )
    folder = published(tmp_path, *sensors, sources=sources)
    shown = "".join(
        p.read_text("utf-8") for p in report.write_sensor_pages(folder).parent.iterdir()
    )
    assert not any(secret in shown for secret in ("licensed", "Elm", "bashful"))
    assert [id[:5] for id in tables(folder.public)] == ["anon-"]
    assert list(tables(folder.private)) == ["licensed"]


def test_a_later_restriction_withdraws_the_pages_and_no_other_file(tmp_path):
    folder = published(tmp_path, {"id": "a1"})
    pages = report.write_sensor_pages(folder).parent
    (pages / "mine.html").write_text("The operator's")
    closed = replace(hour_with(1, {"id": "a1"}), sources=(Provenance("open", terms=Terms(False)),))
    publish(folder.public, [closed], PRODUCTS)
    assert [path.name for path in pages.iterdir()] == ["mine.html"]
    report.write_sensor_pages(folder)
    assert not tables(folder.public) and len(tables(folder.private)["a1"]) == 2


def test_pages_go_with_the_maps_that_they_show(tmp_path):
    folder = published(tmp_path, {"id": "a1"})
    pages = report.write_sensor_pages(folder).parent
    drop_maps(folder, START)
    assert tables(folder.public)
    os.utime(pages / "pages.js", (0, 0))
    drop_maps(folder, START)
    assert not list(pages.iterdir())


def test_a_file_that_is_not_ours_is_not_replaced(tmp_path):
    folder = published(tmp_path, {"id": "a1"})
    (folder.public / "reports/sensors").mkdir(parents=True)
    (folder.public / "reports/sensors/a1.csv").write_text("mine")
    with pytest.raises(InputError, match="not written by geocal"):
        report.write_sensor_pages(folder)


def test_pages_need_the_tables(tmp_path):
    with pytest.raises(InputError, match="with points"):
        report.write_sensor_pages(publish(tmp_path / "maps", [hour_with(0, {"id": "a1"})]))

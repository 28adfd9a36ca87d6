import json
import re
from dataclasses import replace
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely

import geocal
from geocal.flags import Flag
from geocal.pollutants import PM25
from geocal.publish import writer
from geocal.publish.stored import read_sensors, read_stations, read_summary, read_surface
from geocal.publish.summary import scale_of
from geocal.scales import official_scale
from tests.publish.made import (
    ACROSS_THE_ANTIMERIDIAN,
    START,
    gdal,
    made_hour,
    publish,
    read_json,
    small_grid,
)
from tests.refusals import refusal

FILES = ("raster", "points", "catalog", "polygons", "coefficients")


@pytest.fixture(scope="module")
def result(network):
    return geocal.run_hour(
        network.sensors, network.stations, boundary=network.boundary, method="paper"
    )


@pytest.fixture(scope="module")
def folder(result, tmp_path_factory):
    path = tmp_path_factory.mktemp("hour") / "maps"
    return publish(path, [result], FILES, name="Taiwan", timezone="Asia/Taipei")


def test_tables_start_with_the_documented_columns(folder, result):
    sensors, stations = (folder.hour(result.start) / f"{n}.csv" for n in ("sensors", "stations"))
    assert sensors.read_text().startswith(
        "id,lon,lat,pm25_raw,pm25,intercept,slope,station_id,flag"
    )
    assert stations.read_text().startswith("id,lon,lat,pm25,pm25_sensor,flag")


def test_the_rounded_line_gives_the_calibrated_value(folder, result):
    table = pd.read_csv(folder.hour(result.start) / "sensors.csv").query("flag == 'ok'")
    line = (table["intercept"] + table["slope"] * table["pm25_raw"]).clip(lower=0)
    np.testing.assert_allclose(line, table["pm25"], atol=0.002)


def test_tables_read_back_under_the_results_names(folder, result):
    for read, original in (read_sensors, result.sensors), (read_stations, result.stations):
        stored = read(folder, result.start)
        assert stored["id"].tolist() == original["id"].tolist()
        assert stored["flag"].tolist() == original["flag"].tolist()
        for column in original.select_dtypes("float"):
            tolerance = 0.5 if column.endswith("_m") else 0.051 if column != "value" else 0.001
            known = original[column].notna() | (column not in ("x", "y"))
            np.testing.assert_allclose(
                stored[column][known], original[column][known], atol=tolerance
            )


def test_the_geopackage_holds_both_tables(folder, result):
    path = folder.hour(result.start) / "points.gpkg"
    for layer, table in {"sensors": result.sensors, "stations": result.stations}.items():
        described = gdal("ogrinfo", "-so", path, layer)
        assert f"Feature Count: {len(table)}\n" in described and "Geometry: Point" in described
        assert f"start={result.summary['start']}" in described
        points, csv = (
            geopandas.read_file(path, layer=layer),
            pd.read_csv(path.with_name(f"{layer}.csv")),
        )
        assert list(points) == [*csv, "geometry"] and points.crs == "EPSG:4326"
        np.testing.assert_array_equal(points.get_coordinates(), csv[["lon", "lat"]])
        np.testing.assert_array_equal(points["pm25"], csv["pm25"])


def test_the_summary_says_what_readers_need(folder, result):
    summary = read_summary(folder, result.start)
    assert (summary["format"], summary["revision"]) == (1, 1)
    assert (summary["region"], summary["timezone"]) == ("Taiwan", "Asia/Taipei")
    assert scale_of(summary) == official_scale("taiwan", PM25)
    assert summary["counts"] == result.summary["counts"]


def test_the_same_hour_gives_the_same_bytes(folder, result, tmp_path):
    again = publish(tmp_path / "maps", [result], FILES, name="Taiwan", timezone="Asia/Taipei")
    for path in again.hour(result.start).iterdir():
        assert path.read_bytes() == (folder.hour(result.start) / path.name).read_bytes(), path


def test_polygons_cover_the_cells_of_their_category(folder, result):
    [path] = folder.hour(result.start).glob("*_categories.geojson")
    assert "Multi Polygon" in gdal("ogrinfo", "-so", "-al", path)
    polygons = geopandas.read_file(path).to_crs(result.surface.crs)
    values = result.surface.values[result.grid.inside]
    assert len(polygons) > 1 and polygons["area_km2"].sum() == 4 * np.isfinite(values).sum()
    for band in polygons.itertuples():
        inside = shapely.contains_xy(band.geometry, *result.grid.centres.T)
        expected = (values >= np.float32(band.low)) & ~(values >= np.float32(band.high))
        np.testing.assert_array_equal(inside, expected)


def test_polygons_are_cut_at_the_antimeridian(tmp_path):
    result = made_hour(grid=small_grid(ACROSS_THE_ANTIMERIDIAN))
    folder = publish(tmp_path / "maps", [result], ("polygons",))
    [shape] = geopandas.read_file(folder.public / "latest/pm25_categories.geojson").geometry
    assert len(shape.geoms) == 2 and shape.area == pytest.approx(0.4 * 0.3, rel=0.2)
    assert all(part.exterior.is_ccw for part in shape.geoms)


def test_an_hour_with_no_cell_and_odd_rows_is_still_written(tmp_path):
    made = made_hour(values=np.nan)
    ids = ["007", "NA", "=1+1", 'a,"b"\n臺中']
    sensors = made.sensors.loc[[0] * 4].reset_index(drop=True)
    sensors = sensors.assign(id=ids, lon=[121, np.nan, 999, 121], station_id=None)
    folder = publish(tmp_path / "maps", [replace(made, sensors=sensors)], FILES)
    assert read_sensors(folder, START)["id"].tolist() == ids
    assert pd.read_csv(folder.hour(START) / "sensors.csv")["id"][2] == "'=1+1"
    points = geopandas.read_file(folder.hour(START) / "points.gpkg", layer="sensors")
    assert points["id"].tolist() == ids
    assert points.geometry.isna().tolist() == [False, True, True, False]
    assert read_json(folder.public / "latest/pm25_categories.geojson")["features"] == []


def test_a_rewritten_hour_gets_the_next_revision(tmp_path):
    folder = publish(tmp_path / "maps", [made_hour(values=1), made_hour(values=2)])
    assert read_summary(folder, START)["revision"] == 2
    assert np.nanmax(read_surface(folder, START).values) == 2


def test_a_failed_write_leaves_the_hour_as_it_was(tmp_path, monkeypatch):
    folder = publish(tmp_path / "maps", [made_hour(values=1)])

    def full_disk(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(writer, "write_csv", full_disk)
    for start in START, START + pd.Timedelta(hours=1):
        with pytest.raises(OSError, match="No space"):
            publish(folder.public, [made_hour(start, 2)], FILES)
    assert [path.name for path in (folder.public / "hours").iterdir()] == ["20250115T0000Z"]
    assert np.nanmax(read_surface(folder, START).values) == 1


@pytest.mark.parametrize("place", ["latest", "hours/20250115T0000Z"])
def test_a_newer_format_is_refused_and_left_alone(tmp_path, place):
    folder = publish(tmp_path / "maps", [made_hour(values=1)])
    path = folder.public / place / "summary.json"
    path.write_text(json.dumps({"format": 2, "keys": "unknown today"}))
    with refusal(r"format 2.*Upgrade"):
        publish(folder.public, [made_hour(values=2)])
    assert read_json(path)["format"] == 2


def test_a_damaged_summary_is_named_and_can_be_rewritten(tmp_path):
    folder = publish(tmp_path / "maps", [made_hour()])
    for path in folder.public.rglob("summary.json"):
        path.write_text("")
    with refusal(r"summary\.json is missing or damaged"):
        read_summary(folder, START)
    publish(folder.public, [made_hour()])
    assert read_json(folder.public / "latest/summary.json") == read_summary(folder, START)


def test_another_pollutant_does_not_overwrite_the_hours(tmp_path):
    folder = publish(tmp_path / "maps", [made_hour()])
    with refusal(r"holds maps of pm25.*another --out"):
        publish(folder.public, [made_hour(pollutant="no2")], pollutant="no2")
    assert read_summary(folder, START)["pollutant"] == "pm25"


@pytest.mark.parametrize(("simulated", "held"), [(True, "simulated"), (False, "real")])
def test_simulated_and_real_maps_do_not_mix(tmp_path, simulated, held):
    folder = publish(tmp_path / "maps", [made_hour()], simulated=simulated)
    with refusal(f"holds {held} maps.*another --out"):
        publish(folder.public, [made_hour(values=99.0)], simulated=not simulated)
    assert np.nanmax(read_surface(folder, START).values) == 10


def test_a_revised_hour_loses_its_report_and_no_other(tmp_path):
    reports = publish(tmp_path / "maps", [made_hour()]).public / "reports"
    reports.mkdir()
    others = {"20250115T0100Z.html", "period.html"}
    for name in "20250115T0000Z.html", *others:
        (reports / name).touch()
    publish(reports.parent, [made_hour(values=12.0)])
    assert {path.name for path in reports.iterdir()} == others


@pytest.mark.parametrize("method", ["paper", "auto"])
def test_the_manual_names_every_column_key_and_flag(network, tmp_path, method):
    result = geocal.run_hour(network.sensors, network.stations, method=method, resolution=20_000)
    latest = publish(tmp_path / "maps", [result], ("points",)).public / "latest"
    names = {*read_json(latest / "summary.json"), *Flag}
    for table in latest.glob("*.csv"):
        names |= set(pd.read_csv(table))
    manual = (Path(__file__).parents[2] / "docs/outputs.md").read_text(encoding="utf-8")
    assert names <= set(re.findall(r"`(\w+)[`.]", manual))

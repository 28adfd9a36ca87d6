"""Headers, values and positions: what is read, and what is refused with its cause."""

import gzip

import numpy as np
import pandas as pd
import pytest

from geocal.readings import hourly_means, read_table
from geocal.settings import FileOptions
from tests.readings.forms import HEADER, ROW, read, saved, stamps
from tests.refusals import refusal


def values(tmp_path, cells, **options):
    text = HEADER + "".join(f'{ROW}"{cell}"\n' for cell in cells)
    return read(saved(tmp_path, text), **options)


def with_columns(tmp_path, headers, *rows, **options):
    text = f"id,time,lon,lat,{headers}\n" + "".join(f"{ROW}{row}\n" for row in rows)
    return read(saved(tmp_path, text), **options)


def test_bad_cells_are_kept_with_their_reason(tmp_path):
    cells = {
        "12": "ok", "": "missing", "NA": "missing", "ND": "missing", " - ": "missing",
        "off": "missing", "-77": "missing", "455#": "invalid", "<5": "invalid", "inf": "invalid",
        "-999": "sentinel", "5000": "impossible",
    }  # fmt: skip
    readings = values(tmp_path, cells, missing=["OFF", -77])
    hourly = hourly_means(readings.assign(id=[f"{n:02}" for n in range(len(cells))]))
    assert hourly["flag"].tolist() == list(cells.values())
    assert 455 not in readings["value"].tolist()


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["1,234", "5,5"], {}, [1.234, 5.5]),
        (["1,234", "5.5"], {}, [1234, 5.5]),
        (["1.234", "5,5"], {}, [1234, 5.5]),
        (["1.234,5", "1 234,5", "−2", "1,5E+01"], {}, [1234.5, 1234.5, -2, 15]),
        (["1,234", "7"], {"decimal": ","}, [1.234, 7]),
        (["12.5 µg/m³", " 7 "], {}, [12.5, 7]),
    ],
)
def test_numbers_as_people_write_them(tmp_path, cells, options, expected):
    assert values(tmp_path, cells, **options)["value"].tolist() == expected


@pytest.mark.parametrize(
    ("headers", "row", "expected"),
    [
        ("PM2.5,pm25", "1,2", 2),
        ("pm2.5_avg,PM25_AQI,PM2_5", "1,2,3", 3),
        ("value,PM 2.5", "1,2", 2),
        ("Name,value", "No. 2,5", 5),
        ("pm25,unit,source,flag,coverage,corrected", "4,B17,AIRNOW,V,75,9", 4),
    ],
)
def test_the_right_column_is_read(tmp_path, headers, row, expected):
    readings = with_columns(tmp_path, headers, row)
    assert readings[["value", "flag"]].to_numpy().tolist() == [[expected, "ok"]]
    assert list(readings) == ["id", "time", "lon", "lat", "value", "flag"]


def test_pm1_is_not_pm10(tmp_path):
    assert with_columns(tmp_path, "PM1.0,PM10.0", "1,9", pollutant="pm10")["value"].item() == 9
    with refusal("no column 'pm10'"):
        with_columns(tmp_path, "PM1.0", "1", pollutant="pm10")


def test_an_agencys_codes_are_asked_about(tmp_path):
    rows = "1,0", "2,9", "3,", "4,stuck"
    with refusal("'flag' marks readings with '', '0', '9', 'stuck'.*--valid"):
        with_columns(tmp_path, "pm25,flag", *rows)
    ignored = with_columns(tmp_path, "pm25,flag", *rows, columns={"flag": ""})
    named = with_columns(tmp_path, "pm25,QC", *rows, columns={"flag": "qc"})
    own = with_columns(tmp_path, "pm25,flag", *rows, valid=[9])
    assert ignored["flag"].tolist() == ["ok"] * 4
    assert named["flag"].tolist() == ["ok", "invalid", "ok", "stuck"]
    assert own["flag"].tolist() == ["invalid", "ok", "ok", "stuck"]


def test_only_stations_have_names(tmp_path):
    row = "1,12 Elm Street"
    assert "name" not in with_columns(tmp_path, "pm25,Name", row, role="sensors")
    assert "name" not in with_columns(tmp_path, "pm25,Name", row)
    assert with_columns(tmp_path, "pm25,Name", row, role="stations")["name"].item() == row[2:]


def test_optional_columns(tmp_path):
    headers = "pm25,pm25_a,PM2.5 B,Humidity (%),Temp (°F),indoor,hidden,Sensor Type,coverage"
    row = "5,4,6,55%,68,TRUE,N,SDS011,75"
    found = with_columns(tmp_path, headers, row, columns={"coverage": "coverage"}).iloc[0]
    assert found.drop(["id", "time", "lon", "lat", "flag"]).to_dict() == {
        "value": 5, "value_a": 4, "value_b": 6, "rh": 55, "temperature": 20,
        "indoor": True, "hidden": False, "sensor_type": "SDS011", "coverage": 0.75,
    }  # fmt: skip


def test_inputs_need_no_value(tmp_path):
    readings = with_columns(tmp_path, "WE (mV)", "220", "230", inputs=["we"])
    hourly = hourly_means(readings)
    assert hourly[["input_we", "flag"]].to_numpy().tolist() == [[225, "ok"]]


@pytest.mark.parametrize(
    ("pollutant", "headers", "rows", "options", "expected"),
    [
        ("no2", "NO2 (ppb)", ["10"], {}, [19.125]),
        ("no2", "NO2 (ppb)", ["10"], {"unit": "ppb"}, [19.125]),
        ("no2", "NO2,Status", ["10,V ppb"], {"role": "stations"}, [19.125]),
        ("no2", "no2", ["10"], {}, [10]),
        ("no2", "no2", ["10", "-999", "999"], {"unit": "ppb"}, [19.125, -999, 999]),
        ("no2", "NO2,O3_Unit,NO2_Unit", ["10,PPM,PPB"], {}, [19.125]),
        ("o3", "ozone_ppm", ["0.03"], {}, [59.86]),
        ("o3", "O3,units", ["30,ppb", "0.03,ppm", "60,µg/m³"], {}, [59.86, 59.86, 60]),
        ("o3", "parameter,value", ["O3 (ppb),30", "NO2 (ppb),1"], {}, [59.86]),
        ("pm10", "item,value", ["PM2.5,1", "PM10,5"], {}, [5]),
        ("pm10", "PM10 [mg/m3]", ["0.05"], {}, [50]),
    ],
)
def test_units_are_converted(tmp_path, pollutant, headers, rows, options, expected):
    """1 ppb is 1.9125 µg/m³ of NO2 and 1.9953 of O3, at 20 °C."""
    readings = with_columns(tmp_path, headers, *rows, pollutant=pollutant, **options)
    np.testing.assert_allclose(readings["value"], expected, rtol=1e-4)


def test_units_in_a_row_of_their_own(tmp_path):
    path = saved(tmp_path, f"id,time,lon,lat,no2\n,,deg,deg,ppb\n{ROW}10\n")
    assert read(path, "no2")["value"].item() == pytest.approx(19.125, rel=1e-4)


def test_projected_columns(tmp_path):
    path = saved(tmp_path, "id,time,X,Y,pm25\na,2024-03-13T08:00Z,500000,0,1\n")
    assert read(path, input_crs="EPSG:32651").loc[0, ["lon", "lat"]].tolist() == pytest.approx(
        [123, 0]
    )


def test_degrees_are_not_projected_again(tmp_path):
    assert values(tmp_path, [1], input_crs="EPSG:32651")["lon"].item() == 8.5


@pytest.mark.parametrize(
    "table",
    [
        "time,a,b\nT,1,2",
        "TIME,A,B\nT,1,2",
        "time,a_pm25,B_pm25\nT,1,2",
        "time,a_pm25,b PM2.5,a_pm25_avg,b_pressure\nT,1,2,3,4",
        "time,a (PM10),a (PM2.5),b (PM2.5)\nT,9,1,2",
        "time,parameter,a,b\nT,pm10,8,9\nT,pm25,1,2",
    ],
)
def test_wide_headers(tmp_path, table):
    places = saved(tmp_path, "id,lon,lat\na,8,47\nb,9,48\n", "places.csv")
    found = read(saved(tmp_path, table.replace("T,", "2024-03-13T08:00Z,")), positions=places)
    assert found[["id", "lon", "value"]].to_numpy().tolist() == [["a", 8, 1], ["b", 9, 2]]


def test_typed_columns_give_what_text_would():
    rows = {"id": [7, None], "time": pd.Timestamp(0, tz="UTC") + pd.Timedelta(days=9000)}
    table = pd.DataFrame(rows | {"lon": 8, "lat": 47, "pm25": np.float32(12.3)})
    for typed in table, table.astype({"id": "double[pyarrow]", "pm25": "float[pyarrow]"}):
        assert read(typed)[["id", "value"]].to_numpy().tolist() == [["7", 12.3]]


def test_a_file_for_each_instrument(tmp_path):
    for name in "007", "008":
        saved(tmp_path, f"time,pm25\n2024-03-13T08:00Z,{name}\n", f"{name}.csv")
    places = saved(tmp_path, "Sensor ID;Lat;Lon\n007;47,125;8,500\n008;48,5;9\n", "places.tsv")
    readings = read(str(tmp_path / "0*.csv"), positions=places)
    assert readings[["id", "lat", "value"]].to_numpy().tolist() == [
        ["007", 47.125, 7],
        ["008", 48.5, 8],
    ]


def test_rows_that_belong_nowhere_are_counted(tmp_path, caplog):
    text = (
        f"{HEADER}{ROW}1\na,soon,8.5,47,2\n{ROW[1:]}3\nb{ROW[1:]}4,,\n{ROW[:-1]}\nSource: agency\n"
    )
    notes = []
    readings = read(saved(tmp_path, text), notes=notes)
    np.testing.assert_equal(readings["value"].to_numpy(), [1, 4, np.nan])
    assert notes == ["Left out 1 row with no readable time.", "Left out 1 row with no id."]
    assert caplog.messages == [
        "Left out 1 row with no readable time, starting at row 3 of table.csv.",
        "Left out 1 row with no id, starting at row 4 of table.csv.",
    ]


def test_the_encoding_is_for_files_that_are_not_unicode(tmp_path, caplog):
    text = f"{HEADER}Łódź{ROW[1:]}1\n"
    files = [saved(tmp_path, text, f"{name}.csv", name) for name in ("cp1250", "utf-8", "utf-16")]
    assert set(read(files, encoding="cp1250")["id"]) == {"Łódź"}
    assert not caplog.text
    western = f"{HEADER[:-1]},Temp (°F)\nOrléans{ROW[1:]}1,68\n"
    found = read(saved(tmp_path, western, encoding="cp1252"))
    assert (found["id"].item(), found["temperature"].item()) == ("Orléans", 20)
    assert "`encoding`" in caplog.text


MISTAKES = {
    "is empty": "",
    "table.csv is empty": HEADER,
    "no column 'pm25' among .* --columns": f"id,time,lon,lat,dust\n{ROW}1",
    "no column 'id'.*--positions": "time,a,b\n2024-03-13T08:00Z,1,2",
    "no column 'lat'": "id,time,lon,pm25\na,2024-03-13T08:00Z,1,2",
    "no column 'lon'.*--positions": "id,time,pm25\na,2024-03-13T08:00Z,1",
    "no column 'time'": "id,lon,lat,pm25\na,1,2,3",
    "'PM2.5', 'pm2_5' could each be pm25.*--columns": f"id,time,lon,lat,PM2.5,pm2_5\n{ROW}1,2",
    "'sensor_id', 'Device ID' could": f"sensor_id,time,lon,lat,pm25,Device ID\n{ROW}1,b",
    "look swapped": f"{HEADER}a,2024-03-13T08:00Z,24.1,120.7,1",
    "not degrees.*--input-crs": f"{HEADER}a,2024-03-13T08:00Z,250000,2600000,1",
    "'lat' holds '47N'": f"{HEADER}a,2024-03-13T08:00Z,8,47N,1",
    "'1,234' in row 2.*--decimal": f'{HEADER}a,2024-03-13T08:00Z,8,47,"1,234"',
    "row 3 has 6 cells": f"{HEADER}{ROW}1\n{ROW}1,5\n{ROW}2",
    "row 2 opens a quote": f'{HEADER}{ROW}"1\n{ROW}2\n{ROW}3\n',
    "PM2.5 cannot be in 'aqi'": f"id,time,lon,lat,PM2.5 (AQI)\n{ROW}1",
    "PM2.5 cannot be in 'ppb'": f"id,time,lon,lat,value,unit\n{ROW}1,ppb",
    "holds 'pm10', but not PM2.5.*--parameter": f"id,time,lon,lat,parameter,value\n{ROW}pm10,1",
    "only rows with no id": f"{HEADER}{ROW[1:]}1",
}


@pytest.mark.parametrize("message", MISTAKES)
def test_mistakes_are_named(tmp_path, message):
    path = saved(tmp_path, MISTAKES[message])
    with refusal(message) as caught:
        read(path, role="sensors")
    assert str(caught.value).count(str(path)) == 1


@pytest.mark.parametrize(
    ("places", "message"),
    [("b,1,2\n", "none of its ids, such as 'a'"), ("a,1,2\na,3,4\n", "'a' more than one position")],
)
def test_positions_that_do_not_fit(tmp_path, places, message):
    path = saved(tmp_path, "id,time,pm25\na,2024-03-13T08:00Z,1\n")
    with refusal(message):
        read(path, positions=saved(tmp_path, "id,lon,lat\n" + places, "places.csv"))


@pytest.mark.parametrize(
    "suffix",
    ["csv", "csv.gz", "csv.xz", "csv.zst", "zip", "xlsx", "parquet", "json", "geojson", "gpkg"],
)
def test_damaged_and_absent_files_are_named(tmp_path, suffix):
    path = tmp_path / f"table.{suffix}"
    with refusal(f"table.{suffix} does not exist"):
        read(path)
    path.write_bytes(gzip.compress((HEADER + f"{ROW}1\n" * 99).encode(), mtime=0)[:-20])
    with refusal(f"table.{suffix}"):
        read(path)


def test_equal_sheets_are_asked_for(tmp_path):
    table = pd.DataFrame({"id": [7.0], "lon": 8.5, "lat": 47.25, "pm25": 1})
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        for name, time in {"May": "2024-05-01 07:59:59.995", "June": "2024-06-01"}.items():
            table.assign(time=pd.Timestamp(time)).to_excel(book, sheet_name=name, index=False)
    with refusal(r"'May', 'June'.*--sheet"):
        read(path, timezone="UTC")
    may = read(path, timezone="UTC", sheet="May")
    assert (may["id"].item(), stamps(may)) == ("7", ["2024-05-01 08:00"])


def test_limits(tmp_path, monkeypatch):
    with (huge := tmp_path / "huge.json").open("wb") as file:
        file.truncate(1_500_000_000)
    with refusal(r"1\.5 GB is over the limit of 1 GB"):
        read(huge)
    with refusal("line is over the limit"):
        read(saved(tmp_path, "x" * 16_000_001))
    monkeypatch.setattr("geocal.readings.tables.MOST_ROWS_IN_MEMORY", 2)
    with refusal("more than 2 rows"):
        values(tmp_path, [1, 2, 3])


def test_the_users_encoding_holds_however_late_it_first_matters(tmp_path, monkeypatch):
    monkeypatch.setattr("geocal.readings.formats.text.ENCODING_SAMPLE_BYTES", 100)
    text = HEADER + f"{ROW}1\n" * 20 + f"Zürich{ROW[1:]}2\n"
    path = saved(tmp_path, text, encoding="cp1252")
    assert read(path, encoding="cp1252")["id"].iloc[-1] == "Zürich"


@pytest.mark.parametrize(
    ("written", "ids"),
    [
        (["202.0", "7.0"], ["202", "7"]),
        (['"=""007"""', "8"], ["007", "8"]),
        (["1.0", "1.1", "1"], ["1.0", "1.1", "1"]),
    ],
)
def test_ids_as_programs_write_them(tmp_path, written, ids):
    text = HEADER + "".join(f"{each}{ROW[1:]}1\n" for each in written)
    assert read(saved(tmp_path, text))["id"].tolist() == ids


def test_row_numbers_are_not_instruments(tmp_path):
    rows = "".join(f"{n}{ROW[1:]}1,{'ab'[n % 2]}\n" for n in range(6))
    path = saved(tmp_path, f"{HEADER[:-1]},Sensor ID\n{rows}")
    with refusal(r"'id' differs in every row.*--columns id="):
        read(path)
    assert set(read(path, columns={"id": "Sensor ID"})["id"]) == {"a", "b"}


@pytest.mark.parametrize(
    ("headers", "cells"),
    [
        ("PM2.5 (AQI),PM2.5 (µg/m³)", "56,12"),
        ("PM2.5 in µg/m³", "12"),
        ("PM2.5..µg.m3.", "12"),
        ("PM2.5 (ng/m3)", "12000"),
    ],
)
def test_the_concentration_among_units(tmp_path, headers, cells):
    assert with_columns(tmp_path, headers, cells)["value"].item() == 12


def test_a_wide_table_as_pandas_saves_it(tmp_path):
    places = saved(tmp_path, "id,lon,lat\n7,8.5,47.25\n8,9,47\n", "places.csv")
    found = read(
        saved(tmp_path, ",7 [mg/m³],8 [mg/m³]\n2024-03-13T08:00Z,0.5,1\n"), positions=places
    )
    assert found.loc[0, ["id", "value", "lon"]].tolist() == ["7", 500, 8.5]


def test_plain_ascii_needs_no_warning(tmp_path, caplog):
    assert len(read(saved(tmp_path, f"{HEADER[:-1]},Method Name\n{ROW}1,Beta Attenuation\n"))) == 1
    assert not caplog.text


@pytest.mark.parametrize("key", ["location", "coordinates"])
def test_positions_nested_in_json_under_short_names(tmp_path, key):
    record = f'"id": "a", "time": "2024-03-13T08:00Z", "pm25": 1, "{key}": {{"lon": 8, "lat": 47}}'
    readings = read(saved(tmp_path, f"[{{{record}}}]", "table.json"))
    assert readings[["lon", "lat"]].to_numpy().tolist() == [[8, 47]]


def test_a_number_too_large_for_any_type():
    table = pd.DataFrame({"id": "a", "time": ["2024-03-13T08:00Z"], "lon": 8, "lat": 47})
    assert hourly_means(read(table.assign(pm25=[10**30])))["flag"].item() == "impossible"


def test_the_header_row_of_a_sheet(tmp_path):
    rows = [
        ["id", "time", "pm25\nand more"],
        [""] * 3,
        ["a", "b", "c"],
        ["7", "2024-03-13T08:00Z", 5],
    ]
    pd.DataFrame(rows).to_excel(tmp_path / "book.xlsx", header=False, index=False)
    table = read_table(tmp_path / "book.xlsx", FileOptions(header_row=3))
    assert table.to_dict("index") == {4: {"a": "7", "b": "2024-03-13T08:00Z", "c": "5"}}


def test_a_first_column_named_row_is_kept(tmp_path):
    path = saved(tmp_path, "row,pm25\n1,5\n", encoding="utf-8-sig")
    assert list(read_table(path)) == ["row", "pm25"]

"""A table that is written in any supported form reads back the same."""

import csv
import tempfile
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from geocal.readings import iter_readings
from geocal.settings import FileOptions
from tests.readings.forms import assert_same, read

IDS = st.sampled_from(["007", "7", "1e5", "NA", "=1+1", "a,b", 'say "x"', "x;y", "Zürich", "0.50"])
ZONE = "Asia/Kolkata"


@st.composite
def tables(draw):
    """A few instruments over two local days, the second of which shows the order of dates."""
    ids = draw(st.lists(IDS, min_size=1, max_size=3, unique=True))
    random = np.random.default_rng(draw(st.integers(0, 2**16)))
    start = pd.Timestamp(draw(st.integers(2000, 2030)), draw(st.integers(1, 12)), 12, tz=ZONE)
    times = pd.date_range(start, periods=48, freq="h").tz_convert("UTC")
    places = pd.DataFrame({"id": ids, "lon": random.uniform(72, 78, len(ids)).round(5)})
    places["lat"] = random.uniform(18, 28, len(ids)).round(3)
    table = places.merge(pd.DataFrame({"time": times}), how="cross")
    return table.assign(value=random.uniform(-5, 1500, len(table)).round(draw(st.integers(0, 3))))


def local(table):
    return table["time"].dt.tz_convert(ZONE).dt.tz_localize(None)


def with_24(table):
    before = local(table) - pd.Timedelta(hours=1)
    return before.dt.strftime("%Y-%m-%d ") + (before.dt.hour + 1).astype(str) + ":00"


TIME_FORMS = {
    "utc": lambda t: {"time": t["time"].dt.strftime("%Y-%m-%dT%H:%M:%SZ")},
    "offset": lambda t: {"time": t["time"].dt.tz_convert("America/St_Johns").astype(str)},
    "compact": lambda t: {"time": t["time"].dt.strftime("%Y%m%dT%H%MZ")},
    "header": lambda t: {"Time (UTC)": t["time"].dt.strftime("%Y/%m/%d %H:%M")},
    "header offset": lambda t: {"Time (UTC+05:30)": local(t).astype(str)},
    "unix": lambda t: {"timestamp": t["time"].dt.as_unit("s").astype("int64")},
    "milliseconds": lambda t: {"timestamp": t["time"].dt.as_unit("ms").astype("int64")},
    "excel": lambda t: {"time": (local(t) - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1)},
    "day first": lambda t: {"time": local(t).dt.strftime("%d/%m/%y %H:%M")},
    "month first": lambda t: {"time": local(t).dt.strftime("%m/%d/%Y %I:%M:%S %p")},
    "month name": lambda t: {"time": local(t).dt.strftime("%a, %d %b %Y %H:%M")},
    "digits": lambda t: {"time": local(t).dt.strftime("%Y%m%d%H")},
    "24:00": lambda t: {"time": with_24(t)},
    "two columns": lambda t: {
        "Date": local(t).dt.strftime("%d.%m.%Y"),
        "Time": local(t).dt.strftime("%H.%M.%S"),
    },
    "day fraction": lambda t: {"Date": local(t).dt.date, "Time": local(t).dt.hour / 24},
    "four columns": lambda t: {
        n: getattr(local(t).dt, n) for n in ("year", "month", "day", "hour")
    },
}
HEADERS = [
    {"value": "pm25"},
    {"id": "Sensor ID", "lon": " Longitude", "lat": "LAT ", "value": "PM2.5 (µg/m³)"},
    {"id": "device_id", "lon": "lng", "lat": "Latitude [°]", "value": "pm2_5_ugm3"},
]


@pytest.mark.parametrize("time_form", TIME_FORMS)
@settings(max_examples=5)
@given(
    table=tables(),
    headers=st.sampled_from(HEADERS),
    marks=st.sampled_from([",.", ";,", "\t.", "\t,", "|.", ",,"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    title=st.sampled_from(["", "Hourly export\n\n", "Site list: north, south; all\nDate,2024\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    cluttered=st.booleans(),
)
def test_text(time_form, table, headers, marks, encoding, newline, title, quoting, cluttered):
    shown = (
        table.drop(columns="time").rename(columns=headers).assign(**TIME_FORMS[time_form](table))
    )
    lines = shown.to_csv(sep=marks[0], decimal=marks[1], index=False, quoting=quoting).splitlines()
    if cluttered:
        lines = [line + marks[0] * 2 for line in lines]
        lines[5:5] = ["", marks[0] * 7, lines[0]]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        path.write_text(title + "\n".join(lines), encoding=encoding, newline=newline)
        assert_same(read(path, timezone=ZONE), table)


def points(table, crs):
    where = geopandas.points_from_xy(table["lon"], table["lat"], crs=4326)
    attributes = table.drop(columns=["lon", "lat"]).assign(time=table["time"].astype(str))
    return geopandas.GeoDataFrame(attributes, geometry=where).to_crs(crs)


def as_csv(table, path):
    table.to_csv(path, index=False)


def as_workbook(table, path):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"About": ["Hourly export"]}).to_excel(book, sheet_name="Notes")
        table.assign(time=local(table)).to_excel(book, sheet_name="Data", index=False, startrow=2)


def as_folder(table, path):
    path.mkdir()
    for day, rows in table.groupby(local(table).dt.day):
        as_csv(rows.assign(time=local(rows).dt.strftime("%d/%m/%Y %H:%M")), path / f"{day}.csv")
    (path / "README.txt").write_text("Two days.")
    (path / "empty.csv").touch()


WRITERS = {
    **dict.fromkeys(["t.csv.gz", "t.csv.bz2", "t.csv.xz", "t.zip"], as_csv),
    "t.xlsx": as_workbook,
    "t.parquet": lambda t, path: t.set_index("time").astype({"id": "category"}).to_parquet(path),
    "t.json": lambda t, path: t.to_json(path, orient="records", date_format="iso"),
    "t.jsonl": lambda t, path: t.to_json(path, orient="records", date_format="iso", lines=True),
    "t.geojson": lambda t, path: points(t, 32643).to_file(path),
    "t.gpkg": lambda t, path: points(t, 3857).to_file(path),
    "t.shp": lambda t, path: points(t, 32643).to_file(path),
    "t.shp.zip": lambda t, path: points(t, 4326).to_file(path, driver="ESRI Shapefile"),
    "geo.parquet": lambda t, path: points(t, 32643).to_parquet(path),
    "days": as_folder,
}


@pytest.mark.parametrize("name", WRITERS)
@settings(max_examples=3)
@given(table=tables())
def test_containers(name, table):
    with tempfile.TemporaryDirectory() as folder:
        WRITERS[name](table.rename(columns={"value": "pm25"}), Path(folder, name))
        assert_same(read(Path(folder, name), timezone=ZONE), table)


def by_parameter(table):
    others = table.assign(parameter="PM10", value=1.0), table.assign(parameter="PM1.0", value=2.0)
    return pd.concat([*others, table.assign(parameter="PM2.5")])


def by_hour(table, first):
    hours = table.assign(date=local(table).dt.date, hour=local(table).dt.hour + first)
    return hours.pivot(index=["id", "date"], columns="hour", values="value").reset_index()


def wide(table, header):
    columns = table.pivot(index="time", columns="id", values="value")
    return columns.rename(columns=header.format).reset_index()


SHAPES = {
    "parameter": by_parameter,
    "hours from 0": lambda t: by_hour(t, 0),
    "hours from 1": lambda t: by_hour(t, 1),
    "wide": lambda t: wide(t, "{}"),
    "wide with suffix": lambda t: wide(t, "{}_pm25").merge(wide(t.assign(value=3), "{}_pm10")),
    "wide with prefix": lambda t: wide(t, "PM2.5 {} (µg/m³)"),
}


@pytest.mark.parametrize("shape", SHAPES)
@settings(max_examples=5)
@given(table=tables())
def test_shapes(shape, table):
    with tempfile.TemporaryDirectory() as folder:
        as_csv(SHAPES[shape](table), Path(folder, "t.csv"))
        as_csv(table[["id", "lon", "lat"]].drop_duplicates(), places := Path(folder, "places.csv"))
        assert_same(read(Path(folder, "t.csv"), timezone=ZONE, positions=places), table)


@settings(max_examples=5)
@given(table=tables())
def test_frames_are_read_and_left_unchanged(table):
    for frame in table, table.set_index(["id", "time"]), points(table, 32643):
        before = frame.copy()
        assert_same(read(frame), table)
        pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize("name", ["long.csv", "long.parquet"])
def test_chunks_are_bounded_and_lose_nothing(tmp_path, name):
    """Early chunks do not show the order of dates, and one ends inside the repeated hour."""
    times = pd.date_range("2024-11-02", "2024-11-14", freq="30min", tz="UTC")
    table = pd.DataFrame({"time": times}).merge(pd.DataFrame({"id": list("abcdefgh")}), how="cross")
    table = table.assign(lon=-74.0, lat=40.5, value=np.arange(len(table)) / 10)
    shown = table.assign(
        time=table["time"].dt.tz_convert("America/New_York").dt.strftime("%m/%d/%Y %H:%M")
    )
    shown.to_parquet(tmp_path / name) if "parquet" in name else as_csv(shown, tmp_path / name)

    options = FileOptions(timezone="America/New_York")
    chunks = list(iter_readings(tmp_path / name, options, chunk_rows=245))
    assert len(chunks) > 7
    assert max(map(len, chunks)) < 1000
    assert_same(pd.concat(chunks), table)

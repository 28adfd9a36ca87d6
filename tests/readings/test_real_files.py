"""Providers' own files give what their tidied copies, or their documentation, say."""

import numpy as np
import pandas as pd
import pytest

from geocal.readings import hourly_means, parse_numbers, parse_times, read_table, side_by_side
from geocal.settings import FileOptions
from tests.readings.forms import assert_same, read, saved, stamps


@pytest.fixture
def networks(shared):
    return shared / "data/networks"


def tidied(path, times):
    table = pd.read_csv(path, dtype={"id": str}, parse_dates=["time"])
    return table[table["time"].isin(times)].rename(columns={"pm25": "value"})


def test_krakow_is_wide_with_several_quantities(networks):
    raw = networks / "krakow/raw"
    found = read(raw / "january-2017_first_48_hours.csv", positions=raw / "sensor_locations.csv")
    expected = tidied(networks / "krakow/sensors.csv.gz", found["time"])
    assert found["time"].nunique() == 48
    found = found.dropna(subset=["value", "rh", "temperature"], how="all")
    assert_same(found, expected, ["id", "time", "lon", "lat", "value", "rh", "temperature"])


def test_los_angeles_is_a_folder_with_its_positions(networks):
    found = read(networks / "los-angeles/raw")
    assert found["time"].nunique() == 24
    assert_same(found, tidied(networks / "los-angeles/sensors.csv.gz", found["time"]))


@pytest.mark.parametrize("encoding", [None, "big5"])
def test_taiwans_stations_are_in_big5(networks, encoding):
    path = networks / "taiwan/raw/epa_20200925_big5.csv"
    found = read(path, role="stations", encoding=encoding)
    assert_same(
        found, tidied(networks / "taiwan/stations.csv.gz", found["time"]), ["id", "time", "value"]
    )
    assert found.loc[0, ["name", "site_type", "lat"]].tolist() == ["恆春", "一般測站", 21.958069]


def test_taiwans_sensors_keep_their_zone(networks):
    found = read(
        networks / "taiwan/raw/airbox_20200925_names-blanked.csv.gz", timezone="Asia/Taipei"
    )
    expected = tidied(networks / "taiwan/sensors.csv.gz", [pd.Timestamp("2020-09-25T00:00Z")])
    expected["time"] = pd.to_datetime(expected["observed_at"])
    assert_same(found, expected, ["id", "time", "lon", "lat", "value", "rh", "temperature"])


def test_taipeis_readings_make_its_hourly_means(networks):
    found = hourly_means(read(networks / "taipei/sensors_subhourly.csv.gz"))
    expected = tidied(networks / "taipei/sensors.csv.gz", found["time"])
    both = found.merge(expected, on=["id", "time"]).query("n_left_out == 0")
    assert len(found) == len(expected)
    assert len(both) > 0.99 * len(expected)
    np.testing.assert_allclose(both["value_x"], both["value_y"], atol=0.051)
    assert both["n_readings_x"].equals(both["n_readings_y"])


def test_taiwans_yearly_file(shared, networks):
    path = shared / "feeds/samples/moenv/yearly_hsinchu_2019_cp950.csv"
    places = networks / "taiwan/raw/epa_20200925_big5.csv"
    first = read(path, positions=places).iloc[0]
    assert first[["id", "value", "temperature", "lat"]].tolist() == ["新竹", 13, 17.5, 24.805619]
    assert first["time"] == pd.Timestamp("2019-01-01T00:00+08:00")
    no2 = read(path, "no2", positions=places, encoding="big5").set_index("time")
    assert no2.loc["2019-01-04T02:00+08:00", "value"] == pytest.approx(15.2 * 1.9125, rel=1e-4)
    assert no2.loc["2019-01-04T03:00+08:00", "flag"] == "invalid"  # 0#


def test_the_openaq_archive_labels_the_end(shared):
    found = read(
        shared / "feeds/samples/openaq/archive_location-2178-20230222.csv", "pm10", "stations"
    )
    assert stamps(found)[0] == "2023-02-22 07:00"
    assert found.loc[0, ["id", "name", "value"]].tolist() == ["2178", "Del Norte-2178", 14]


def test_uci(shared):
    table = read_table(shared / "data/colocation/uci/AirQualityUCI.csv.gz")
    hours = pd.date_range("2004-03-10 18:00", "2005-04-04 14:00", freq="h")
    assert table.shape == (9357, 15)
    assert parse_times(table, column="Date").tolist() == list(hours)
    assert parse_numbers(table, "CO(GT)").iloc[0] == 2.6
    assert parse_numbers(table, "NMHC(GT)", FileOptions(missing=-200)).count() == 914


def test_satvam_has_the_day_first(shared):
    times = parse_times(read_table(shared / "data/colocation/satvam/DD1_Oct.csv.gz"))
    assert (len(times), times.iloc[0]) == (32_704, pd.Timestamp("2019-10-04 17:57"))
    assert times.is_monotonic_increasing


def test_the_toucan_meets_its_long_reference_as_the_epa_found(shared):
    folder, options = shared / "data/colocation/epa-toucan", FileOptions(timezone="Etc/GMT+5")
    table = read_table(folder / "toco_toucan_RT01_raw.csv.gz")
    hours = parse_numbers(table, "PM2.5 (µg/m³)").groupby(parse_times(table, options).dt.floor("h"))
    reference = side_by_side(read_table(folder / "airnowtech_example_reference_data.csv.gz"))
    columns = reference.set_index("time")["PM2.5-88101 (UG/M3)"], hours.mean()[hours.count() >= 45]
    pairs = pd.concat(columns, axis="columns", join="inner").dropna()
    assert len(pairs) == 706
    assert np.polyfit(*pairs.to_numpy().T, 1) == pytest.approx([0.82, -1.66], abs=0.005)


def test_the_aqs_layout(tmp_path):
    header = (
        "State Code,County Code,Site Num,Parameter Code,POC,Latitude,Longitude,Datum,"
        "Parameter Name,Date Local,Time Local,Date GMT,Time GMT,Sample Measurement,"
        "Units of Measure,MDL,Uncertainty,Qualifier,Method Type,Method Code,Method Name,"
        "State Name,County Name,Date of Last Change\n"
    )
    row = (
        '"06","001","0007","88101",{},37.68,-121.78,"WGS84","{}","2020-08-31","17:00","2020-09-01",'
        '"01:00",{},"{}",2,"","","FEM","170","BAM, 1020","California","Alameda","2021-02-03"\n'
    )
    dust, unit = "PM2.5 - Local Conditions", "Micrograms/cubic meter (LC)"
    rows = (1, dust, 10, unit), (3, dust, -2, unit), (1, "Ozone", 0.03, "Parts per million")
    path = saved(tmp_path, header + "".join(row.format(*each) for each in rows))
    found = hourly_means(read(path, timezone="America/Los_Angeles"))
    assert (found["id"].item(), found["value"].item()) == ("060010007", 4)
    assert stamps(found) == ["2020-09-01 01:00"]
    assert read(path, "o3")["value"].item() == pytest.approx(59.86, rel=1e-4)


def test_the_sensor_community_layout(tmp_path):
    start, kit = "sensor_id;sensor_type;location;lat;lon;timestamp;", "9;48.800;9.003;2018-04-20T00"
    saved(tmp_path, f"{start}temperature;humidity\n93;DHT22;{kit}:00:26;11.50;70.10\n", "dht22.csv")
    rows = f"92;SDS011;{kit}:00:25;20.5;;;7.25;;\n94;SDS011;8;;;2018-04-20T00:01:00;3;;;2;;\n"
    saved(tmp_path, f"{start}P1;durP1;ratioP1;P2;durP2;ratioP2\n{rows}", "sds011.csv")
    found = read(tmp_path, timezone="Europe/Berlin")
    assert stamps(found) == ["2018-04-20 00:00", "2018-04-20 00:01"]
    assert found.loc[0, ["id", "value", "rh", "lon"]].tolist() == ["92", 7.25, 70.1, 9.003]
    assert found.loc[1, ["lon", "rh"]].isna().all()
    assert read(tmp_path, "pm10")["value"].tolist() == [20.5, 3]

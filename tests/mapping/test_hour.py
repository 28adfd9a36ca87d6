"""An hour is a pure function of its window, and its held-out score is honest."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import rasterio
import rasterio.warp
from numpy.testing import assert_allclose, assert_array_equal

import geocal
from geocal.mapping.catalogue import method_for
from geocal.mapping.hour import map_hour
from geocal.mapping.window import HourReadings, Window
from geocal.publish import OutputFolder, stored
from geocal.settings import MethodSettings
from tests.towns import BOX, START, error_against, mapped, town

HOUR = pd.Timedelta(hours=1)
both_methods = pytest.mark.parametrize("method", ["auto", "paper"])


def mapper(sensors, stations, **settings):
    """A function that maps hours, with one cache for them all."""
    tables = [geocal.hourly_means(geocal.read_readings(each)) for each in (sensors, stations)]
    grid = geocal.Grid(geocal.Area.within(geocal.read_boundary(BOX)))
    method, statistics = method_for(MethodSettings(**settings)), {}
    readings = cache(lambda hour: HourReadings(*(table[table.time == hour] for table in tables)))

    def map_one(hour, provisional=False):
        window = Window(hour, tuple(readings(hour - age * HOUR) for age in range(12)))
        return map_hour(window, grid, method, statistics, provisional)

    return map_one


def assert_same(one, other):
    for layer in "surface", "low", "high":
        assert_array_equal(getattr(one, layer).values, getattr(other, layer).values)
    assert one.summary == other.summary


def test_the_published_raster_equals_brute_force_idw(network, tmp_path):
    result = geocal.run_hour(
        network.sensors, network.stations, boundary=network.boundary, method="paper"
    )
    folder = result.write(tmp_path / "maps")
    used = pd.read_csv(folder / "sensors.csv").query("flag == 'ok'")
    with rasterio.open(folder / f"pm25_{folder.name}.tif") as raster:
        band = raster.read(1, masked=True)
        centres = np.array(raster.xy(*np.nonzero(~band.mask))).T
        xy = np.array(rasterio.warp.transform(4326, raster.crs, [*used.lon], [*used.lat])).T
    squared = ((centres[:, None] - xy) ** 2).sum(axis=2)
    weights = (squared <= np.sort(squared, axis=1)[:, [29]]) / squared
    assert_allclose(band.compressed(), weights @ used.pm25 / weights.sum(axis=1), atol=0.01)


@both_methods
def test_row_order_does_not_matter(method):
    tables = town(hours=3)
    shuffled = [table.sample(frac=1, random_state=0) for table in tables]
    assert_same(mapped(*tables, method=method), mapped(*shuffled, method=method))


def test_run_order_does_not_matter():
    tables, hours = town(hours=8), [START + n * HOUR for n in range(8)]
    forward, backward = (mapper(*tables, history_hours=3) for _ in range(2))
    results = [forward(hour) for hour in hours]
    for hour, result in reversed(list(zip(hours, results, strict=True))):
        assert_same(backward(hour), result)


@pytest.mark.parametrize(("changed", "matters"), [(1, False), (2, True), (4, True), (6, False)])
def test_only_the_window_matters(changed, matters):
    sensors, stations = town(hours=8)
    before = mapper(sensors, stations, history_hours=3)(START + 5 * HOUR)
    for table in sensors, stations:
        rows = table.time == START + changed * HOUR
        table.loc[rows, "pm25"] *= np.resize([1.3, 0.8, 1], rows.sum())
    after = mapper(sensors, stations, history_hours=3)(START + 5 * HOUR)
    same = np.array_equal(before.surface.values, after.surface.values, equal_nan=True)
    assert same != matters


@both_methods
@pytest.mark.parametrize("count", [4, 20])
def test_a_station_has_no_say_in_its_own_held_out_prediction(method, count):
    sensors, stations = town(hours=5, stations=count)
    columns = ["heldout", "heldout_raw", "heldout_stations_only"]
    columns += ["heldout_low", "heldout_high"] if method == "auto" else []
    before = mapped(sensors, stations, method=method).stations[columns]
    stations.loc[stations.id == "r000", "pm25"] *= np.linspace(1.2, 1.8, 5)
    after = mapped(sensors, stations, method=method).stations[columns]
    assert_array_equal(before.iloc[0], after.iloc[0])
    assert not np.allclose(before.heldout, after.heldout)


def test_a_held_out_prediction_is_the_map_made_without_that_station():
    sensors, stations = town(hours=4, stations=6)
    station = mapped(sensors, stations).stations.iloc[2]
    without = mapped(sensors, stations[stations.id != station.id], resolution=200)
    assert without.surface.sample(station.lon, station.lat) == pytest.approx(station.heldout, 0.01)


@both_methods
def test_an_hour_without_stations_can_be_provisional(method):
    def rising(lon, lat, hour):
        return (20 + 20 * (lon - 10)) * (1 if hour < 3 else 2)

    sensors, stations = town(rising, hours=11)
    hours = mapper(sensors, stations[stations.time < START + 3 * HOUR], name=method)
    with pytest.raises(geocal.NothingToMap, match="No station readings"):
        hours(START + (10 if method == "auto" else 3) * HOUR)
    now = hours(START + 3 * HOUR, provisional=True)
    assert now.summary["provisional"]
    assert now.summary["calibrated_at"] == "2025-03-01T02:00:00Z"
    assert error_against(now, rising) < 4
    with pytest.raises(geocal.NothingToMap, match="No calibration in the last 6 hours"):
        hours(START + 10 * HOUR, provisional=True)


def from_a_snapshot(air, gain, late=4, own_stations=0):
    """The provisional map at the town's middle, when the sensors were heard in its hour alone."""
    sensors, stations = town(air, lambda true: gain * true, hours=12)
    now = START + 11 * HOUR
    shown = stations[stations.time <= now - late * HOUR]
    shown = pd.concat([shown, stations[stations.time == now][:own_stations]])
    result = mapper(sensors[sensors.time == now], shown)(now, provisional=True)
    return [each.sample(10.35, 50.22).item() for each in (result.low, result.surface, result.high)]


def test_a_snapshot_moves_the_map_where_the_air_is_changeable():
    def swinging(lon, lat, hour):
        return 40 * np.exp(0.7 * np.sin(hour / 2 - 4))

    then, now = swinging(0, 0, 7), swinging(0, 0, 11)
    low, mean, high = from_a_snapshot(swinging, gain=1.1)
    assert abs(mean - now) < abs(then - now) / 2
    assert low < now < high


@pytest.mark.parametrize("own_stations", [0, 2])
def test_a_snapshots_bias_hardly_moves_the_map_where_the_air_is_steady(own_stations):
    low, mean, high = from_a_snapshot(lambda *_: 30, gain=2, late=1, own_stations=own_stations)
    assert mean == pytest.approx(30, rel=0.06)
    assert low < 30 < high


def test_a_gap_says_why_no_reading_was_usable():
    sensors, stations = town()
    with pytest.raises(geocal.NothingToMap, match=r"No usable sensor readings \(196 sentinel\)"):
        mapper(sensors.assign(pm25=-999), stations, name="paper")(START)


@both_methods
@pytest.mark.parametrize("name", ["taiwan", "taipei", "north-holland", "los-angeles", "krakow"])
def test_every_real_network_runs(shared, tmp_path, name, method):
    folder = shared / "data" / "networks" / name
    tables = [
        pd.read_csv(folder / f"{role}.csv.gz", dtype={"id": str})
        for role in ("sensors", "stations")
    ]
    hours = sorted(set(tables[0].time) & set(tables[1].time))[-6:]
    tables = [table[table.time.isin(hours)] for table in tables]
    outcome = geocal.run_hours(
        *tables,
        tmp_path / "maps",
        boundary=folder / "boundary.geojson",
        method=method,
        products="points",
    )
    assert outcome.problem is None
    assert len(outcome.mapped) >= 3
    errors = outcome.held_out_rmse
    assert errors["map"] < {"auto": 1.25, "paper": 2}[method] * errors["stations_only"]
    read = [stored.read_stations(OutputFolder(tmp_path / "maps"), hour) for hour in outcome.mapped]
    used = pd.concat(read).query("flag in ('ok', 'outlier') and on_map")
    assert errors["map"] == pytest.approx(geocal.scores(used.value, used.heldout)["rmse"], 1e-3)


def test_the_default_beats_the_stations_alone_on_real_data(shared):
    folder = shared / "data" / "networks" / "taiwan"
    files = folder / "sensors.csv.gz", folder / "stations.csv.gz"
    result = geocal.run_hour(*files, boundary=folder / "boundary.geojson")
    held_out = result.summary["scores"]["held_out"]
    assert held_out["map"]["rmse"] < 0.85 * held_out["stations_only"]["rmse"]
    assert 0.8 < held_out["interval_coverage"] < 0.98

"""What terrain does in Taiwan's real mountains, and what a background does on simulated truth.

    python benchmarks/grids.py mountains     needs GEOCAL_DATA
    python benchmarks/grids.py background

Mountains: each sensor above 500 m is hidden with all instruments within 10 km. The map there is
set against the value that the sensor gets from the calibration when it is shown.
Background: the error at places 10 to 40 km from every instrument, and coverage beyond 50 km.
"""

import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import shapely
import xarray
from accuracy import CASES, load, terrain, windows

import geocal
from geocal.mapping.hour import map_hour
from geocal.neighbours import nearest
from geocal.pollutants import PM25
from geocal.validation.holdout import cells_at

BOX = (10, 47, 16, 51)


def mountains():
    area, sensors, stations = load(case := CASES["taiwan"])
    layers, method, rows = terrain(case), geocal.SensorFusion(history_hours=0), []
    sensors[["x", "y"]] = area.project(sensors.lon, sensors.lat)
    hours = sorted(set(sensors.time) & set(stations.time))
    for hour in hours:
        now, shown = sensors[sensors.time == hour], stations[stations.time == hour]
        window = windows(now, shown, PM25, 0, layers)(hour)
        whole = map_hour(window, geocal.Grid(area, 20_000), method, scored=False).sensors
        ground = layers["elevation"]
        height = ground.sample(whole[["x", "y"]].to_numpy(), area.metric_crs) + ground.zero
        high = whole[(height > 500) & (whole.flag == "ok")]
        for sensor in high.itertuples():
            spot = np.array([[sensor.x, sensor.y]])
            with suppress(IndexError):
                grid, row = (
                    cells_at(geocal.Grid(area), high.loc[[sensor.Index]]),
                    {"id": sensor.id, "own": sensor.value},
                )
                far = [
                    t[np.hypot(*(area.project(t.lon, t.lat) - spot).T) > 10_000]
                    for t in (now, shown)
                ]
                for name, given in ("flat", {}), ("terrain", layers):
                    result = map_hour(
                        windows(*far, PM25, 0, given)(hour), grid, method, scored=False
                    )
                    row[name] = result.surface.sample(sensor.lon, sensor.lat).item()
                rows.append(row)
    table = pd.DataFrame(rows).dropna()
    print(f"{table.id.nunique()} sensors, {len(table)} sensor-hours, mean {table.own.mean():.1f}")
    for name in "flat", "terrain":
        error = table[name] - table.own
        print(f"{name:8} bias {error.mean():+.1f}  RMSE {np.sqrt((error**2).mean()):.1f}")


def write_model(path, field, times):
    lon, lat = np.arange(BOX[0] - 1, BOX[2] + 1, 0.1), np.arange(BOX[1] - 1, BOX[3] + 1, 0.1)
    places = [axis.ravel() for axis in np.meshgrid(lon, lat)]
    values = np.reshape([field(*places, time) for time in times], (-1, len(lat), len(lon)))
    axes = {"time": times.tz_convert(None) + pd.Timedelta(minutes=30), "lat": lat, "lon": lon}
    xarray.DataArray(values, axes, name="pm25").to_netcdf(path)
    return path


def background_errors(seed, sensors, folder):
    """The instruments stand in the box's western two thirds."""
    west = shapely.box(*BOX[:2], 14, BOX[3])
    network, other = (
        geocal.simulate(150, 25, 12, boundary=west, seed=s) for s in (seed, seed + 50)
    )
    times = pd.DatetimeIndex(network.stations.time.unique())

    def skilful(*at):
        return 4 + 1.6 * network.truth(*at) * (other.truth(*at) / 20) ** 0.3

    lon, lat = np.random.default_rng(seed).uniform(BOX[:2], BOX[2:], (4000, 2)).T
    area = geocal.Area.within(west)
    placed = pd.concat([network.stations, network.sensors][: 1 + sensors]).query("lon != 0")
    away = nearest(area.project(placed.lon, placed.lat), area.project(lon, lat))[0][:, 0]
    true, between = network.truth(lon, lat, times[-1]), (away > 10_000) & (away < 40_000)
    for name, field in ("none", None), ("skilful", skilful), ("useless", other.truth):
        path = field and write_model(Path(folder, f"{name}.nc"), field, times)
        tables = network.sensors if sensors else None, network.stations
        result = geocal.run_hour(*tables, boundary=BOX, background=path)
        low, mean, high = (s.sample(lon, lat) for s in (result.low, result.surface, result.high))
        held, beyond = (low <= true) & (true <= high), (away > 55_000) & np.isfinite(mean)
        yield {
            "sensors": sensors,
            "background": name,
            "rmse": np.sqrt(np.mean((mean - true)[between] ** 2)),
            "covers": held[between].mean(),
            "reaches beyond": beyond.any(),
            "covers beyond": held[beyond].mean() if beyond.any() else np.nan,
        }


def background():
    with TemporaryDirectory() as folder:
        cases = [(seed, sensors) for seed in range(5) for sensors in (True, False)]
        table = pd.DataFrame([row for case in cases for row in background_errors(*case, folder)])
    print(table.groupby(["sensors", "background"]).mean().round(2).to_string())


if __name__ == "__main__":
    {"mountains": mountains, "background": background}[sys.argv[1]]()

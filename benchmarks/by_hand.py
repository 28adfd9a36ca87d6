"""The published method as an analyst would script it. `speed.py` times geocal against this.

python benchmarks/by_hand.py SENSORS.csv STATIONS.csv BOUNDARY.geojson OUT
"""

import subprocess
import sys
from pathlib import Path

import folium
import geopandas
import numpy as np
import pandas as pd
import rasterio
from mgwr.gwr import GWR
from mgwr.sel_bw import Sel_BW
from rasterio.features import geometry_mask
from rasterio.warp import transform_bounds

RESOLUTION_M = 2000
# gdal_grid needs a search radius. geocal's reach is the same.
RADIUS_M = 50_000
KERNEL = {"kernel": "gaussian", "fixed": True, "n_jobs": 1}


def read(path, boundary):
    table = pd.read_csv(path, dtype={"id": str}).dropna(subset=["lon", "lat", "pm25"])
    west, south, east, north = boundary.to_crs(4326).total_bounds
    table = table[table.lon.between(west, east) & table.lat.between(south, north)]
    table = table[table.pm25.between(0, 999)]
    points = geopandas.points_from_xy(table.lon, table.lat, crs=4326)
    return geopandas.GeoDataFrame(table, geometry=points).to_crs(boundary.crs)


def calibrate(pair_xy, reference, value, sensor_xy, sensor_value):
    """mgwr's bandwidth search, then prediction in batches no larger than the fitted set."""
    y, x = reference[:, None], value[:, None]
    bandwidth = Sel_BW(pair_xy, y, x, **KERNEL).search(criterion="CV")
    fit = GWR(pair_xy, y, x, bandwidth, **KERNEL).fit()
    batches = []
    for start in range(0, len(sensor_xy), len(pair_xy)):
        rows = slice(start, start + len(pair_xy))
        model = GWR(pair_xy, y, x, bandwidth, **KERNEL)
        found = model.predict(
            sensor_xy[rows], sensor_value[rows, None], fit.scale, fit.resid_response
        )
        batches.append(found.predictions.ravel())
    return np.concatenate(batches).clip(0)


def map_hour(sensors, stations, boundary, out):
    out.mkdir(parents=True)
    pairs = stations.sjoin_nearest(sensors).drop_duplicates("id_left")
    sensors = sensors.assign(
        calibrated=calibrate(
            pairs.get_coordinates().to_numpy(),
            pairs.pm25_left.to_numpy(),
            pairs.pm25_right.to_numpy(),
            sensors.get_coordinates().to_numpy(),
            sensors.pm25.to_numpy(),
        )
    )
    sensors[["id", "calibrated", "geometry"]].to_file(out / "points.gpkg", VERSION="1.2")

    west, south = np.floor(boundary.total_bounds[:2] / RESOLUTION_M) * RESOLUTION_M
    east, north = np.ceil(boundary.total_bounds[2:] / RESOLUTION_M) * RESOLUTION_M
    algorithm = f"invdistnn:power=2:max_points=30:radius={RADIUS_M}:nodata=-9999"
    extent = ["-txe", west, east, "-tye", south, north, "-tr", RESOLUTION_M, RESOLUTION_M]
    words = ["gdal_grid", "-q", "--config", "GDAL_NUM_THREADS", 1, "-zfield", "calibrated"]
    words += ["-a", algorithm, *extent, "-ot", "Float32", out / "points.gpkg", out / "pm25.tif"]
    subprocess.run([str(word) for word in words], check=True)
    with rasterio.open(out / "pm25.tif", "r+") as raster:
        band = raster.read(1)
        band[geometry_mask(boundary.geometry, band.shape, raster.transform, True)] = -9999
        raster.write(band, 1)
        west, south, east, north = transform_bounds(raster.crs, 4326, *raster.bounds)

    page = folium.Map([(south + north) / 2, (west + east) / 2], zoom_start=8)
    shade = (band / 100).clip(0, 1)
    image = np.dstack([shade, 1 - shade, 0 * shade, 0.6 * (band >= 0)])
    folium.raster_layers.ImageOverlay(image, [[south, west], [north, east]]).add_to(page)
    for sensor in sensors.itertuples():
        popup = f"{sensor.id}: {sensor.calibrated:.1f}"
        folium.CircleMarker([sensor.lat, sensor.lon], radius=3, popup=popup).add_to(page)
    page.save(out / "map.html")


def main(sensor_file, station_file, boundary_file, out):
    boundary = geopandas.read_file(boundary_file)
    west, south, east, north = boundary.total_bounds
    wide = f"+proj=laea +lon_0={(west + east) / 2} +lat_0={(south + north) / 2}"
    boundary = boundary.to_crs(wide if east - west > 12 else boundary.estimate_utm_crs())
    sensors, stations = read(sensor_file, boundary), read(station_file, boundary)
    for number, (time, hour) in enumerate(sensors.groupby("time")):
        map_hour(hour, stations[stations.time == time], boundary, Path(out) / str(number))


if __name__ == "__main__":
    main(*sys.argv[1:])

"""A small regular network whose readings a test can set by formula."""

import numpy as np
import pandas as pd

import geocal

BOX = "10,50,10.7,50.45"
START = pd.Timestamp("2025-03-01T00:00Z")


def slope_of_air(lon, lat, hour):
    return 20 + 30 * (lon - 10) + 10 * np.sin(12 * lat) + 6 * np.sin(hour / 2)


def town(air=slope_of_air, read=lambda true: 1.6 * true, hours=1, side=14, stations=12, seed=0):
    """Sensors on a jittered lattice about 3.5 km apart, and stations at random."""
    random = np.random.default_rng(seed)
    lattice = np.mgrid[0:side, 0:side].reshape(2, -1).T + random.uniform(0.3, 0.7, (side**2, 2))
    places = {"s": lattice / side, "r": random.uniform(0.05, 0.95, (stations, 2))}
    tables = []
    for kind, unit in places.items():
        lon, lat = (unit * [0.7, 0.45] + [10, 50]).T
        ids, rows = [f"{kind}{n:03d}" for n in range(len(lon))], []
        for hour in range(hours):
            true = air(lon, lat, hour) + 0 * lon
            value = (read(true) if kind == "s" else true) * random.lognormal(0, 0.04, len(lon))
            time = START + pd.Timedelta(hours=hour)
            rows.append(
                pd.DataFrame({"id": ids, "time": time, "lon": lon, "lat": lat, "pm25": value})
            )
        tables.append(pd.concat(rows, ignore_index=True))
    return tables


def mapped(sensors, stations, hour=None, **settings):
    return geocal.run_hour(sensors, stations, hour, boundary=BOX, **settings)


def flags(table):
    """The flag of each instrument that was left out."""
    return table[table.flag != "ok"].set_index("id").flag.to_dict()


def error_against(result, air=slope_of_air):
    """RMSE of the surface over the town."""
    lon, lat = np.mgrid[10.03:10.67:20j, 50.02:50.43:20j].reshape(2, -1)
    true = air(lon, lat, (result.start - START) / pd.Timedelta(hours=1))
    return np.sqrt(np.mean((result.surface.sample(lon, lat) - true) ** 2))

"""How often hotspots are found, rightly and wrongly: the figures in docs/accuracy.md.

    python benchmarks/hotspots.py            both parts; about a quarter of an hour
    python benchmarks/hotspots.py krakow     only this

GEOCAL_DATA names the folder that holds data/networks.

simulated   Towns with biased and faulty sensors but no local source are mapped for a week each.
krakow      Two fortnights are mapped. Then each sensor and its two nearest are raised by 40% in the
            stored tables. The most central three are also raised before mapping.
"""

import argparse
import logging
import os
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import shapely

import geocal
from geocal.aggregate import HourlyMaps, find_hotspots, sensor_series
from geocal.area import project
from geocal.neighbours import nearest
from geocal.period.instruments import InstrumentRows

SETTINGS = {"products": "raster,points", "timezone": "UTC", "resolution": 1000}
TOWNS = 20
TOWN = shapely.box(19.8, 49.98, 20.1, 50.14)
FORTNIGHTS = ("2017-02-01", "2017-02-15"), ("2017-02-15", "2017-03-01")
RAISED = 1.4


def simulated(scratch):
    found = 0
    for seed in range(TOWNS):
        # The simulation's local sources are put far outside the town.
        with patch("geocal.simulation._hotspots", return_value=np.zeros((1, 2))):
            town = geocal.simulate(60, 5, hours=7 * 24, boundary=TOWN, seed=seed)
        out = scratch / f"town-{seed}"
        geocal.run_hours(town.sensors, town.stations, out, boundary=TOWN, **SETTINGS)
        found += len(find_hotspots(HourlyMaps(out)).table) > 0
    print(f"Simulated, with no hotspot: {found} of {TOWNS} reports find any.")


def is_found(hotspots, xy):
    """Whether a circle holds two of the three sensors."""
    return any(
        shapely.contains_xy(circle, *xy.T).sum() >= 2 for circle in hotspots.circles.geometry
    )


def raised_in_tables(ids):
    read = InstrumentRows.read

    def raised(*arguments):
        rows = read(*arguments)
        columns = rows.filter(like="pm25").columns
        rows.loc[rows.id.isin(ids), columns] *= RAISED
        return rows

    return patch.object(InstrumentRows, "read", raised)


def krakow(scratch):
    folder = Path(os.environ["GEOCAL_DATA"]) / "data/networks/krakow"
    settings = SETTINGS | {"boundary": folder / "boundary.geojson"}
    levels = []
    for start, end in FORTNIGHTS:
        sensors, stations = (
            pd.read_csv(folder / f"{role}.csv.gz", dtype={"id": str}).query(
                f"'{start}' <= time < '{end}'"
            )
            for role in ("sensors", "stations")
        )
        geocal.run_hours(sensors, stations, scratch / start, **settings)
        maps = HourlyMaps(scratch / start)
        plain = find_hotspots(maps)
        print(f"From {start}: {plain.finding} Leads: {list(plain.leads.id)}")

        rows = pd.concat(sensor_series(maps)).query("flag == 'ok'")
        rows["level"] = rows.pm25_raw / rows.groupby("start").pm25_raw.transform("median")
        by_sensor = rows.groupby("id")
        working = by_sensor[["lon", "lat", "level"]].mean()[by_sensor.size() >= 7 * 24]
        levels.append(working.level)
        xy = project(working.lon, working.lat, maps.crs)
        threes = nearest(xy, xy, 3)[1]
        hits = []
        for three in np.unique(np.sort(threes), axis=0):
            with raised_in_tables(working.index[three]):
                hits.append(is_found(find_hotspots(maps), xy[three]))
        print(f"  Raised in the tables: {sum(hits)} of {len(hits)} threes are found.")

        three = threes[nearest(xy, xy.mean(axis=0, keepdims=True))[1].item()]
        sensors.loc[sensors.id.isin(working.index[three]), "pm25"] *= RAISED
        geocal.run_hours(sensors, stations, scratch / f"raised-{start}", **settings)
        found = find_hotspots(HourlyMaps(scratch / f"raised-{start}"))
        print(f"  Raised before mapping: found is {is_found(found, xy[three])}.")
        print(found.table.to_string(index=False))
    agreement = levels[0].corr(levels[1], method="spearman")
    print(f"The sensors' levels in the two fortnights have a rank correlation of {agreement:.2f}.")


def main():
    parts = {"simulated": simulated, "krakow": krakow}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", nargs="?", choices=parts)
    chosen = parser.parse_args().part
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as scratch:
        for name in [chosen] if chosen else parts:
            parts[name](Path(scratch))


if __name__ == "__main__":
    main()

"""How often hotspots are found, rightly and wrongly: the figures in docs/aggregates.md.

    python benchmarks/hotspots.py                  every part; about a quarter of an hour
    python benchmarks/hotspots.py krakow           only this
    python benchmarks/hotspots.py --keep FOLDER    keep the maps there, and use them again

GEOCAL_DATA names the folder that holds data/networks.

simulated   Towns with biased and faulty sensors but no local source are mapped for a week each.
the others  Periods of a real network are mapped. Then each sensor and its two nearest are raised
            by 40% in the stored tables. The most central three are also raised before mapping.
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
# Each network's periods, by their starts and days.
PERIODS = {
    "krakow": [("2017-02-01", 14), ("2017-02-15", 14)],
    "antwerp": [("2020-11-01", 14), ("2020-11-15", 14)],
    "north-holland": [("2019-12-24", 14)],
    "los-angeles": [("2020-09-01", 7)],
}
RAISED = 1.4


def mapped(out, sensors, stations, boundary):
    if not out.exists():
        geocal.run_hours(sensors, stations, out, boundary=boundary, **SETTINGS)
    return HourlyMaps(out)


def simulated(scratch):
    found = 0
    for seed in range(TOWNS):
        # The simulation's local sources are put far outside the town.
        with patch("geocal.simulation._hotspots", return_value=np.zeros((1, 2))):
            town = geocal.simulate(60, 5, hours=7 * 24, boundary=TOWN, seed=seed)
        maps = mapped(scratch / f"town-{seed}", town.sensors, town.stations, TOWN)
        found += len(find_hotspots(maps).table) > 0
    print(f"Simulated, with no hotspot: {found} of {TOWNS} reports find any.", flush=True)


def is_found(hotspots, xy):
    """Whether a circle holds two of the three sensors."""
    return any(
        shapely.contains_xy(circle, *xy.T).sum() >= 2 for circle in hotspots.circles.geometry
    )


def raised_in_tables(maps, threes):
    """The hotspots with each three raised. The tables are read only once."""
    read = InstrumentRows.read
    days = {}
    for ids in threes:

        def raised(stored, roles, hours, columns, ids=ids):
            if hours[0] not in days:
                days[hours[0]] = read(stored, roles, hours, columns)
            rows = days[hours[0]].copy()
            chosen = rows.id.isin(ids) & (rows.role == "sensors")
            rows.loc[chosen, rows.filter(like="pm25").columns] *= RAISED
            return rows

        with patch.object(InstrumentRows, "read", raised):
            yield find_hotspots(maps)


def working_sensors(maps):
    """The position of each that was usable half of the time, and its level beside the others."""
    rows = pd.concat(sensor_series(maps)).query("flag == 'ok'")
    rows["median"] = rows.groupby("start").pm25_raw.transform("median")
    by_sensor = rows.groupby("id")
    means = by_sensor[["lon", "lat", "pm25_raw", "median"]].mean()
    means["level"] = means.pm25_raw / means["median"]
    return means[2 * by_sensor.size() >= len(maps.period.hours)]


def real_period(scratch, network, start, days):
    """Prints what is found, and returns the sensors' levels."""
    folder = Path(os.environ["GEOCAL_DATA"]) / "data/networks" / network
    boundary = folder / "boundary.geojson"
    end = pd.Timestamp(start) + pd.Timedelta(days=days)
    sensors, stations = (
        pd.read_csv(folder / f"{role}.csv.gz", dtype={"id": str}).query(
            f"'{start}' <= time < '{end:%F}'"
        )
        for role in ("sensors", "stations")
    )
    maps = mapped(scratch / f"{network}-{start}", sensors, stations, boundary)
    plain = find_hotspots(maps)
    print(f"{network} from {start}: {plain.finding} Leads: {list(plain.leads.id)}")
    for row in plain.table.itertuples():
        print(f"  {row.place}: {row.excess_share:.0%} above, on {row.sensors} sensors.")

    working = working_sensors(maps)
    xy = project(working.lon, working.lat, maps.crs)
    threes = np.unique(np.sort(nearest(xy, xy, 3)[1]), axis=0)
    trials = raised_in_tables(maps, working.index.to_numpy()[threes])
    hits = np.array([is_found(*each) for each in zip(trials, xy[threes], strict=True)])
    lowest = pd.Series(working.level.to_numpy()[threes].min(axis=1) - 1)
    print(
        f"  Raised in the tables: {hits.sum()} of {len(hits)} threes are found. Before that, their "
        f"lowest sensor typically read {lowest[hits].median():+.0%} beside the network, and that "
        f"of the missed ones {lowest[~hits].median():+.0%}."
    )

    central = nearest(xy, xy.mean(axis=0, keepdims=True))[1].item()
    three = nearest(xy, xy[[central]], 3)[1][0]
    [in_tables] = raised_in_tables(maps, [working.index[three]])
    sensors.loc[sensors.id.isin(working.index[three]), "pm25"] *= RAISED
    remapped = mapped(scratch / f"{network}-{start}-raised", sensors, stations, boundary)
    for when, found in ("in the tables", in_tables), ("before mapping", find_hotspots(remapped)):
        result = "found" if is_found(found, xy[three]) else "missed"
        shares = found.table.excess_share.tolist()
        print(f"  The central three, raised {when}: {result}; excesses {shares}.", flush=True)
    return working.level


def real(scratch, network):
    first, *later = [real_period(scratch, network, *period) for period in PERIODS[network]]
    for levels in later:
        agreement = first.corr(levels, method="spearman")
        print(f"The sensors' levels in the two periods have a rank correlation of {agreement:.2f}.")


def main():
    parts = ["simulated", *PERIODS]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", nargs="?", choices=parts)
    parser.add_argument("--keep", type=Path, metavar="FOLDER")
    given = parser.parse_args()
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as temporary:
        scratch = given.keep or Path(temporary)
        for name in [given.part] if given.part else parts:
            if name == "simulated":
                simulated(scratch)
            else:
                real(scratch, name)


if __name__ == "__main__":
    main()

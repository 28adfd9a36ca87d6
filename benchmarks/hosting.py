"""What a slow schedule costs a snapshot feed, and what syncing costs as a site grows.

    python benchmarks/hosting.py schedule     needs GEOCAL_DATA; about two minutes
    python benchmarks/hosting.py sync 14 90   days of maps; about two minutes

`schedule` replays Taipei's AirBox readings as polls would have caught them. `sync` copies to a
local folder, so it measures geocal's own work and counts bytes, with no network.
"""

import argparse
import os
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import shapely

import geocal
from geocal.sync import restore_site, sync_site
from geocal.times import HOUR, stamp

REGION = """
boundary = "{boundary}"
sensors = "sensors.csv"
stations = "stations.csv"
out = "maps"
"""
START = pd.Timestamp("2024-01-01T00:00Z")


def schedule(home: Path) -> None:
    network = Path(os.environ["GEOCAL_DATA"]).resolve() / "data/networks/taipei"
    readings = pd.read_csv(network / "sensors_subhourly.csv.gz", parse_dates=["time"])
    pd.read_csv(network / "stations.csv.gz").to_csv(home / "stations.csv", index=False)
    region = REGION.format(boundary=(network / "boundary.geojson").as_posix())
    (home / "region.toml").write_text(region + 'products = ["raster"]')

    def means(rows: pd.DataFrame) -> pd.Series:
        return rows.groupby(["id", rows["time"].dt.floor("h")])["pm25"].mean()

    truth = means(readings)
    print(f"{len(truth):,} sensor-hours, with a mean of {truth.mean():.1f}")
    print("minutes  readings/hour  error of a mean (MAE, p95)  held-out RMSE")
    for minutes in 5, 15, 30, 60:
        poll = (readings["time"] - pd.Timedelta(minutes=52)).dt.ceil(f"{minutes}min")
        caught = readings.sort_values("time").groupby(["id", poll]).tail(1)
        error = (means(caught) - truth).abs().dropna()
        caught.to_csv(home / "sensors.csv", index=False)
        outcome = geocal.run_region(home / "region.toml", out=home / f"maps-{minutes}")
        print(
            f"{minutes:7}  {len(caught) / len(error):13.1f}  {error.mean():15.2f} "
            f"{np.quantile(error, 0.95):10.2f}  {outcome.held_out_rmse['map']:13.2f}"
        )


def sync(home: Path, days: int) -> None:
    """One simulated hour of a town, repeated, stands for every hour and its archive."""
    box = 121.3, 24.9, 121.7, 25.2
    network = geocal.simulate(200, 8, 1, START, shapely.box(*box))
    network.sensors.to_csv(home / "sensors.csv", index=False)
    network.stations.to_csv(home / "stations.csv", index=False)
    region = REGION.format(boundary=",".join(map(str, box))) + "resolution = 500"
    (home / "region.toml").write_text(region)
    geocal.run_region(home / "region.toml")
    maps, archive = home / "maps", home / "maps.private/archive/pm25"
    parts = {path.parts[-3]: path for path in archive.glob("files/*/*/*.parquet")}

    def add(hour: pd.Timestamp) -> None:
        shutil.copytree(maps / "hours" / stamp(START), maps / "hours" / stamp(hour))
        for source, part in parts.items():
            (day := archive / f"feeds/{source}/{hour:%F}").mkdir(parents=True, exist_ok=True)
            shutil.copy(part, day / f"{stamp(hour)}.parquet")

    def seconds(work, *arguments, **keywords) -> float:
        began = time.process_time()
        work(*arguments, **keywords)
        return time.process_time() - began

    def megabytes(*folders: Path) -> float:
        return sum(p.stat().st_size for f in folders for p in f.rglob("*") if p.is_file()) / 1e6

    for number in range(1, days * 24):
        add(START + number * HOUR)
    www, state, other = home / "www", home / "state", home / "other/maps"
    sync_site(maps, www, state=state)
    add(START + days * 24 * HOUR)
    hourly = seconds(sync_site, maps, www, state=state)
    restore = seconds(restore_site, other, www, state=state)
    print(
        f"{days} days, {megabytes(www):,.0f} MB: one more hour {hourly:.1f} s; restore "
        f"{restore:.1f} s and {megabytes(other.parent):,.0f} MB unpacked"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["schedule", "sync"])
    parser.add_argument("days", nargs="*", type=int, default=[14, 90])
    given = parser.parse_args()
    for days in given.days if given.what == "sync" else [0]:
        with tempfile.TemporaryDirectory() as scratch:
            sync(Path(scratch), days) if days else schedule(Path(scratch))

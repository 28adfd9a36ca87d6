"""What a slow schedule costs a snapshot feed, and how much room a site takes as it grows.

    python benchmarks/hosting.py schedule     needs GEOCAL_DATA; about two minutes
    python benchmarks/hosting.py sync 14 90   days of maps of a simulated town; about a minute

`schedule` replays Taipei's AirBox readings as polls would have caught them.
"""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from features import Size, scratch, site

import geocal
from geocal.sync import restore_site

REGION = """
boundary = "{boundary}"
sensors = "sensors.csv"
stations = "stations.csv"
out = "maps"
"""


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
    folder = site(Size(hours=24 * days))
    restore_site(home / "maps", folder / "www", state=folder / "state")
    shown, restored = (
        sum(file.stat().st_size for file in place.rglob("*") if file.is_file()) / 1e6
        for place in (folder / "www", home)
    )
    print(f"{days} days: a site of {shown:,.0f} MB, and {restored:,.0f} MB restored")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["schedule", "sync"])
    parser.add_argument("days", nargs="*", type=int, default=[14, 90])
    given = parser.parse_args()
    for days in given.days if given.what == "sync" else [0]:
        with tempfile.TemporaryDirectory() as folder:
            tempfile.tempdir = folder
            sync(scratch(), days) if days else schedule(scratch())
        tempfile.tempdir = None

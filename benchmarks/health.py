"""How often planted faults are found, and how soon: the figures in docs/accuracy.md.

    python benchmarks/health.py              about ten seconds

GEOCAL_DATA names the folder that holds data/networks. Each record of five weeks, or as long as the
network has, gets one kind of fault in a tenth of its sensors at a time. `diagnose` is then asked
at the end of each day, with the readings so far. Untouched records give the share listed anyway.
"""

import os
from pathlib import Path

import numpy as np
import pandas as pd

from geocal.area import project
from geocal.flags import Flag
from geocal.mapping.qc.health import CODES, DAY, diagnose, suggested

# Each network's records: the first day, how many days, and the day on which faults begin.
RECORDS = {
    "krakow": [(f"2017-{start}", 35, 14) for start in ("01-01", "02-05", "03-12", "04-16")],
    "antwerp": [("2020-09-15", 35, 14), ("2020-10-20", 35, 14)],
    "north-holland": [("2019-12-23", 15, 8)],
    "taipei": [("2016-05-21", 12, 6)],
}
RAMP_DAYS = 21
ROUNDS = 2
SHARE = 0.1
# The factor on a reading, given the days since the fault began; and the right names for it.
FAULTS = {
    "ramp to -35%": (lambda days, _: 1 - 0.35 * days / RAMP_DAYS, ["drift", "biased"]),
    "ramp to +40%": (lambda days, _: 1 + 0.4 * days / RAMP_DAYS, ["drift", "biased"]),
    "step of -40%": (lambda days, _: 0.6, ["drift", "biased"]),
    "step of +50%": (lambda days, _: 1.5, ["drift", "biased"]),
    "noise of 50%": (lambda days, random: random.lognormal(0, 0.5, days.shape), ["noisy"]),
}


def records(name):
    """Readings shaped (hours, sensors), oldest first; positions; and the faults' first day."""
    rows = pd.read_csv(Path(os.environ["GEOCAL_DATA"], "data/networks", name, "sensors.csv.gz"))
    rows = rows.dropna(subset=["lon", "lat", "pm25"]).query("lon != 0")
    table = rows.pivot_table("pm25", pd.to_datetime(rows["time"]), "id")
    for start, days, onset in RECORDS[name]:
        hours = pd.date_range(start, periods=days * DAY, freq="h", tz="UTC")
        part = table.reindex(hours).dropna(axis=1, how="all")
        lon, lat = rows.groupby("id")[["lon", "lat"]].last().loc[part.columns].to_numpy().T
        yield part.to_numpy(), project(lon, lat, "EPSG:3857"), onset


def problems(readings, xy, days):
    """At the end of each of some days, shaped (days, sensors)."""
    tables = readings, suggested(readings, xy), np.where(readings >= 0, CODES[Flag.OK], np.nan)
    return np.array([diagnose(*(t[: day * DAY][::-1] for t in tables)).problem for day in days])


def delays(readings, xy, onset, fault):
    """For each planted fault: the days until it was listed, or NaN if it is not at the end."""
    factor, names = FAULTS[fault]
    random = np.random.default_rng(0)
    days = np.arange(onset + 1, len(readings) // DAY + 1)
    # A sensor that is listed anyway would flatter the count.
    sound = problems(readings, xy, days[-1:])[0] == ""
    sound = random.permutation(np.flatnonzero(sound & (np.isfinite(readings).mean(axis=0) > 0.5)))
    for chosen in np.array_split(sound, round(1 / SHARE))[:ROUNDS]:
        elapsed = np.arange(len(readings) - onset * DAY)[:, None] / DAY + np.zeros(len(chosen))
        planted = readings.copy()
        planted[onset * DAY :, chosen] *= factor(elapsed, random)
        listed = np.isin(problems(planted, xy, days)[:, chosen], names)
        yield from np.where(listed[-1], listed.argmax(axis=0) + 1, np.nan)


def main():
    for name in RECORDS:
        found = list(records(name))
        untouched = pd.Series(
            np.concatenate([problems(r, xy, [len(r) // DAY])[0] for r, xy, _ in found])
        )
        shares = untouched[untouched != "silent"].value_counts(normalize=True).drop("")
        print(f"{name}: of {(untouched != 'silent').sum()} untouched,", shares.round(3).to_dict())
        for fault in FAULTS:
            usable = [
                (readings, xy, onset)
                for readings, xy, onset in found
                if "ramp" not in fault or len(readings) >= (onset + RAMP_DAYS) * DAY
            ]
            days = pd.Series([delay for each in usable for delay in delays(*each, fault)])
            if len(days):
                share = f"{days.notna().mean():.0%} of {len(days)}"
                print(f"  {fault}: {share}, after a median of {days.median():g} days")


if __name__ == "__main__":
    main()

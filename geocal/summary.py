"""What `summary.json` says about an hour: counts, coefficients, scores and sensors to visit."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from geocal.columns import Columns
from geocal.pollutants import Pollutant
from geocal.settings import MethodSettings
from geocal.surface import Grid
from geocal.times import HOUR, iso
from geocal.validation import scores

# Among fewer sensors than this, each one's reading could be worked back from a map or a score.
FEWEST_TO_CONCEAL = 3
# Columns that serve the method and this summary, and are not part of the result.
WORKING_COLUMNS = ["key", "vote", "witness", "problem", "hours", "usual_gain"]


def summarise(
    hour: pd.Timestamp,
    calibrated_at: pd.Timestamp,
    pollutant: Pollutant,
    grid: Grid,
    settings: MethodSettings,
    sensors: Columns,
    stations: Columns,
    described: dict[str, tuple[dict[str, Any], Columns]],
) -> dict[str, Any]:
    """`described` holds each sensor type's description and calibrated sensors, largest first."""
    calibrations = {
        name: description | {"spatial": _coefficient_spread(table)}
        for name, (description, table) in described.items()
    }
    main = next(iter(calibrations.values()))
    return {
        "start": iso(hour),
        "end": iso(hour + HOUR),
        "pollutant": pollutant.name,
        "unit": pollutant.unit,
        "method": settings.name,
        **{key: main[key] for key in ("model", "weights", "bandwidth_m") if key in main},
        "provisional": hour != calibrated_at,
        "calibrated_at": iso(calibrated_at),
        "crs": grid.area.crs,
        "resolution_m": grid.resolution_m,
        "idw": {"power": settings.idw_power, "neighbours": settings.idw_neighbours},
        "counts": {
            "sensors": tally(sensors["flag"]),
            "stations": tally(stations["flag"]),
            "pairs": main["pairs"],
            "left_out_of_means": {
                role: int(np.nansum(table.numbers("n_left_out")[table.usable]))
                for role, table in (("sensors", sensors), ("stations", stations))
            },
        },
        "scores": _scores(stations),
        "calibrations": calibrations,
        "attention": _attention(sensors),
        "notes": [],
    }


def tally(labels: np.ndarray) -> dict[str, int]:
    return dict(Counter(labels.tolist()).most_common())


def _coefficient_spread(calibrated: Columns) -> dict[str, Any]:
    spread: dict[str, Any] = {}
    for name in calibrated:
        if name.startswith(("intercept", "slope")):
            values = calibrated[name]
            ends = {"min": values.min(), "median": np.median(values), "max": values.max()}
            spread[name] = {end: float(value) for end, value in ends.items()}
    return spread | {"fits": tally(calibrated["fit"]) if "fit" in calibrated else {}}


def _scores(stations: Columns) -> dict[str, Any]:
    usable = stations.usable

    def column(name: str) -> np.ndarray:
        return stations.numbers(name)[usable]

    reference, low, high = column("value"), column("heldout_low"), column("heldout_high")
    # A monitor may read below zero; a concentration cannot.
    covered = ((reference.clip(0) >= low) & (reference <= high))[np.isfinite(low)]
    return {
        "held_out": {
            "map": scores(reference, column("heldout")),
            "raw_sensors": scores(reference, column("heldout_raw")),
            "stations_only": scores(reference, column("heldout_stations_only")),
            "interval_coverage": float(covered.mean()) if len(covered) else None,
        },
        "in_sample": {
            "raw_sensors": scores(reference, column("sensor_value")),
            "global": scores(reference, column("fitted_global")),
            "spatial": scores(reference, column("fitted_spatial")),
        },
    }


def _attention(sensors: Columns) -> list[dict[str, Any]]:
    if "problem" not in sensors:
        return []
    rows = np.flatnonzero(sensors["problem"] != "")
    columns = {
        "id": sensors["id"][rows],
        "source": sensors.get("source", np.full(sensors.size, None))[rows],
        "problem": sensors["problem"][rows],
        "gain": sensors["usual_gain"][rows].round(2),
        "trust": sensors["trust"][rows].round(2),
        "hours": sensors["hours"][rows],
    }
    listed = zip(*(values.tolist() for values in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in listed]

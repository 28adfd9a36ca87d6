"""What `summary.json` says about an hour. docs/outputs.md explains each key."""

from collections import Counter
from typing import Literal, NotRequired, TypedDict

import numpy as np

from geocal.flags import Flag
from geocal.mapping.medians import median
from geocal.mapping.metrics import Score, scores
from geocal.mapping.points import Points
from geocal.provenance import SourceEntry

Caveat = Literal["no_sensors", "no_stations", "stations_doubted", "conflict", "no_background"]


class Curve(TypedDict):
    bandwidth_m: list[float]
    rmse: list[float]


CalibrationSummary = TypedDict(
    "CalibrationSummary",
    {
        "model": str,
        "weights": NotRequired[dict[str, float]],
        "bandwidth_m": float | None,
        "pairs": int,
        "global": dict[str, float | None],
        "anchoring": NotRequired[dict[str, float]],
        "cv_curve": Curve,
        "spatial": NotRequired[dict[str, dict[str, float]]],
    },
)
InSampleScores = TypedDict(
    "InSampleScores", {"raw_sensors": Score, "global": Score, "spatial": Score}
)


class HeldOutScores(TypedDict):
    map: Score
    raw_sensors: Score
    stations_only: Score
    with_rejected: NotRequired[Score]
    interval_coverage: float | None


class Scores(TypedDict):
    held_out: HeldOutScores
    in_sample: InSampleScores


class Counts(TypedDict):
    sensors: dict[str, int]
    stations: dict[str, int]
    pairs: int
    left_out_of_means: dict[str, int]
    cells: int


class Attention(TypedDict):
    id: str
    source: str | None
    problem: str
    gain: float | None
    trust: float | None
    hours: int


class GridSummary(TypedDict):
    name: str
    slope: float
    effect: float
    unit: str
    weight: float
    words: str


class IdwSummary(TypedDict):
    power: float
    neighbours: int


class Summary(TypedDict):
    start: str
    end: str
    pollutant: str
    unit: str
    method: str
    model: str
    weights: NotRequired[dict[str, float]]
    bandwidth_m: float | None
    provisional: bool
    calibrated_at: str
    crs: str
    resolution_m: float
    idw: IdwSummary
    counts: Counts
    scores: Scores
    calibrations: dict[str, CalibrationSummary]
    grids: NotRequired[list[GridSummary]]
    attention: list[Attention]
    notes: list[str]
    caveats: list[Caveat]
    sources: list[SourceEntry]
    snapshots: NotRequired[dict[str, str]]
    simulated: bool
    privacy: NotRequired[dict[str, int]]


def tally(labels: np.ndarray) -> dict[str, int]:
    return dict(Counter(labels.tolist()).most_common())


def flags_in_words(readings: Points) -> str:
    return ", ".join(f"{count} {flag}" for flag, count in tally(readings["flag"]).items())


def count_readings(sensors: Points, stations: Points, pairs: int, cells: int) -> Counts:
    return {
        "sensors": tally(sensors["flag"]),
        "stations": tally(stations["flag"]),
        "pairs": pairs,
        "left_out_of_means": {
            role: int(np.nansum(table.numbers("n_left_out")[table.usable]))
            for role, table in (("sensors", sensors), ("stations", stations))
        },
        "cells": cells,
    }


def coefficient_spread(calibrated: Points) -> dict[str, dict[str, float]]:
    ends = {"min": np.min, "median": median, "max": np.max}
    spread = {
        name: {end: float(find(values)) for end, find in ends.items()}  # type: ignore[operator]
        for name, values in calibrated.items()
        if name.startswith(("intercept", "slope"))
    }
    return spread | {"fits": {**tally(calibrated["fit"])} if "fit" in calibrated else {}}


def score_stations(stations: Points) -> Scores:
    """Of the stations on the map. One that is an outlier only by its own value still counts."""
    stations = stations.rows(stations["on_map"])
    column = stations.rows(stations.usable | (stations["flag"] == Flag.OUTLIER.value)).numbers
    reference, low, high = column("value"), column("heldout_low"), column("heldout_high")
    # A monitor may read below zero; a concentration cannot.
    covered = ((reference.clip(0) >= low) & (reference <= high))[np.isfinite(low)]
    return {
        "held_out": {
            "map": scores(reference, column("heldout")),
            "raw_sensors": scores(reference, column("heldout_raw")),
            "stations_only": scores(reference, column("heldout_stations_only")),
            "with_rejected": scores(stations["value"], stations.numbers("heldout")),
            "interval_coverage": float(covered.mean()) if len(covered) else None,
        },
        "in_sample": {
            "raw_sensors": scores(reference, column("sensor_value")),
            "global": scores(reference, column("fitted_global")),
            "spatial": scores(reference, column("fitted_spatial")),
        },
    }


def list_attention(sensors: Points) -> list[Attention]:
    """The sensors that screening found a `problem` with."""
    if "problem" not in sensors:
        return []
    listed = sensors.rows(sensors["problem"] != "")
    return [
        {
            "id": listed["id"][row],
            "source": listed["source"][row] if "source" in listed else None,
            "problem": listed["problem"][row],
            "gain": float(listed["gain"][row].round(2)),
            "trust": float(listed["trust"][row].round(2)),
            "hours": int(listed["hours"][row]),
        }
        for row in range(listed.size)
    ]

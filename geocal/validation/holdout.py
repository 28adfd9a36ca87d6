"""Mapping every hour without each fold of the stations, and reading the maps at that fold."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np
import pandas as pd
from rasterio.transform import rowcol

from geocal.area import project
from geocal.errors import NothingToMap
from geocal.mapping.fusion import SensorFusion
from geocal.mapping.grid import Grid
from geocal.mapping.hour import map_hour
from geocal.mapping.method import Method
from geocal.mapping.window import Cache, DeferredHours, HourReadings, Window
from geocal.neighbours import nearest, positions
from geocal.progress import Checkpoint
from geocal.sources.dataset import Dataset
from geocal.validation.methods import RAW, STATIONS_ALONE, WITHOUT_SENSORS
from geocal.validation.splits import KEY, valid

LAYERS = ("estimate", "low", "high")
DISTANCE = "distance"


@dataclass(frozen=True)
class HoldoutTask:
    """All that a process needs to predict some station-hours.

    Attributes
    ----------
    targets : DataFrame
        The readings to be predicted, each with its `fold`.
    stations : DataFrame
        As `assign_folds` gives them.
    """

    targets: pd.DataFrame
    stations: pd.DataFrame
    dataset: Dataset
    grid: Grid
    methods: Mapping[str, Method]
    reach_m: float

    @property
    def hours(self) -> list[pd.Timestamp]:
        return sorted(self.targets["time"].unique())

    def part(self, hours: Sequence[pd.Timestamp]) -> Self:
        some = self.targets[self.targets["time"].isin(hours)]
        return replace(self, targets=some, dataset=self.dataset.part(hours[0], hours[-1]))


def predict_hours(task: HoldoutTask, checkpoint: Checkpoint) -> Iterator[pd.DataFrame]:
    """A table for each of the task's hours, in order, with the index of its targets.

    Each method's name heads its `LAYERS`. `DISTANCE` heads `station_m` and `sensor_m`, which are
    to the nearest instruments shown.
    """
    folds = {number: _Fold(task, number) for number in task.targets["fold"].unique()}
    for hour, targets in task.targets.groupby("time"):
        checkpoint()
        window = task.dataset.window(hour)
        sensors = valid(window.hours[0].sensors, task.grid.area, task.reach_m)
        stations = valid(window.hours[0].stations, task.grid.area, task.reach_m)
        parts = (
            folds[number].predict(window, stations, own) for number, own in targets.groupby("fold")
        )
        table = pd.concat(parts).loc[targets.index]
        table[DISTANCE, "sensor_m"] = _nearest_m(sensors, targets)
        yield table


class _Fold:
    """The region as it would be if one fold's stations had never existed."""

    def __init__(self, task: HoldoutTask, number: int) -> None:
        self._methods = task.methods
        hidden = task.stations[task.stations["fold"] == number]
        self._hidden = set(hidden[KEY].itertuples(index=False, name=None))
        self._grid = cells_at(task.grid, task.targets[task.targets["fold"] == number])
        # An hour keeps its digest when stations are hidden, so no other fold may share these.
        self._caches: dict[str, Cache] = {name: {} for name in task.methods}

    def predict(
        self, window: Window, stations: pd.DataFrame, targets: pd.DataFrame
    ) -> pd.DataFrame:
        """`stations` are the hour's usable ones, of every fold."""

        @cache
        def read(age: int) -> HourReadings:
            hour = window.hours[age]
            return replace(hour, stations=self._shown(hour.stations))

        def read_stations(age: int) -> HourReadings:
            return replace(read(age), sensors=pd.DataFrame())

        stations = self._shown(stations)
        assert isinstance(window.hours, DeferredHours)
        whole = replace(window, hours=replace(window.hours, read=read))
        no_sensors = replace(window, hours=replace(window.hours, read=read_stations))
        alone = replace(window, hours=(HourReadings(stations=stations),))
        given = dict.fromkeys(STATIONS_ALONE, alone) | {WITHOUT_SENSORS: no_sensors}
        lon, lat = targets[["lon", "lat"]].to_numpy().T

        columns = {(DISTANCE, "station_m"): _nearest_m(stations, targets)}
        for name, method in self._methods.items():
            is_default = isinstance(method, SensorFusion)
            with suppress(NothingToMap):
                # The others take their intervals from errors at the stations that they are shown.
                result = map_hour(
                    given.get(name, whole),
                    self._grid,
                    method,
                    self._caches[name],
                    scored=not is_default,
                )
                surfaces = zip(LAYERS, (result.surface, result.low, result.high), strict=True)
                columns |= {(name, layer): each.sample(lon, lat) for layer, each in surfaces}
                if name == SensorFusion.name:
                    columns[RAW, "estimate"] = result.raw_surface.sample(lon, lat)
        return pd.DataFrame(columns, targets.index)

    def _shown(self, stations: pd.DataFrame) -> pd.DataFrame:
        keys = stations.reindex(columns=KEY).itertuples(index=False, name=None)
        return stations.loc[[key not in self._hidden for key in keys]]


def cells_at(grid: Grid, targets: pd.DataFrame) -> Grid:
    """The grid with only the cells that hold the targets, since no other is read."""
    x, y = project(targets["lon"], targets["lat"], grid.area.crs).T
    wanted = np.zeros_like(grid.inside)
    wanted[rowcol(grid.transform, x, y)] = True
    cut = copy(grid)
    cut.centres = grid.centres[wanted[grid.inside]]
    cut.inside = grid.inside & wanted
    return cut


def _nearest_m(instruments: pd.DataFrame, targets: pd.DataFrame) -> np.ndarray:
    if instruments.empty:
        return np.full(len(targets), np.nan)
    return nearest(positions(instruments), positions(targets))[0][:, 0]

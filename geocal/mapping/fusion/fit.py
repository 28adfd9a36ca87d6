"""Both stages, fitted to one hour, and all that is reported of them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from geocal.errors import NothingToMap
from geocal.mapping.folds import cross_validate, fold_numbers
from geocal.mapping.fusion.calibration import Calibration
from geocal.mapping.fusion.history import HourRecord
from geocal.mapping.fusion.parameters import Parameters
from geocal.mapping.fusion.sensor_field import FieldValues, without_sensors
from geocal.mapping.fusion.sensors import ScreenedSensors
from geocal.mapping.fusion.snapshot import follow_stations
from geocal.mapping.fusion.station_rows import StationRecord
from geocal.mapping.fusion.stations import WindowStations, without_field
from geocal.mapping.grid import Grid
from geocal.mapping.instruments import Instruments, Observations, Sites
from geocal.mapping.method import CARRY_OVER_HOURS, Estimate, no_recent_calibration, require
from geocal.mapping.spatial.lattice import on_lattice


class FusedHour:
    """The default model's posterior for one hour.

    Parameters
    ----------
    hour : Observations
    records : sequence of HourRecord
        Of this hour and those before it, newest first.
    provisional : bool
        Whether to do without this hour's own stations.

    Attributes
    ----------
    screened : ScreenedSensors
    stations : WindowStations
    calibration : Calibration
    """

    def __init__(
        self,
        hour: Observations,
        records: Sequence[HourRecord],
        parameters: Parameters,
        provisional: bool = False,
    ) -> None:
        self.parameters, air = parameters, parameters.air
        self.stations = WindowStations(records, list(hour.stations.layers))
        if not len(self.stations.key):
            raise self._gap(hour.stations, provisional)
        self.screened = ScreenedSensors(hour.sensors, records, self.stations.sites.xy, parameters)
        self.field = self.screened.field
        self.record = self.stations.compare(self.field, parameters, provisional)

        self._priors = air.priors(hour.stations)
        self._alone = without_field(self.record, self._priors)
        record = (self.record if self.field else self._alone).of(np.array(True))
        oldest = CARRY_OVER_HOURS if self.field else 0
        if not len(record.ages) or record.ages[0] > oldest:
            raise self._gap(self.stations.flagged(hour.stations, 0), provisional)
        self.calibration = self._calibrate(record, self.field is not None)

    def predict(self, sites: Sites, cell_m: float = 0) -> Estimate:
        """The map at some points, or its mean over cells of that width. [m]"""
        return self.calibration.predict(sites, self.field_at(sites, cell_m), cell_m)

    def predict_cells(self, cells: Sites, grid: Grid) -> Estimate:
        """The map in a grid's mapped cells."""
        # Gridded inputs vary from cell to cell. Without them the map is smooth between instruments.
        if cells.layers:
            return self.predict(cells, grid.resolution_m)

        def exact(xy: np.ndarray) -> Estimate:
            return self.predict(Sites(xy, {}), grid.resolution_m)

        sensors = self.screened.sensors
        instruments = np.concatenate([self.stations.sites.xy, sensors.xy[sensors.usable]])
        # A cubic can dip a little under zero.
        return Estimate(*np.maximum(on_lattice(exact, grid, instruments), 0))

    def field_at(self, sites: Sites, cell_m: float = 0) -> FieldValues:
        """The first stage at some sites."""
        if self.field:
            return self.field.at(sites, cell_m)
        return without_sensors(sites, self.parameters.air)

    def held_out(self, stations: Instruments, age: int, field: FieldValues | None) -> Estimate:
        """The map at each station, from a calibration that saw its fold in no hour.

        `field` is the first stage at the stations, in the hour of their `age`. With None, the
        sensors are not used.
        """
        whole = self.record if field else self._alone
        folds = fold_numbers(whole.key, stations)
        used, field = field is not None, field or without_sensors(stations, self.parameters.air)

        def without(number: int, hidden: np.ndarray) -> Estimate:
            record = whole.of(folds != number)
            if not len(record.ages):
                raise NothingToMap
            record = replace(record, ages=record.ages - age)
            own = FieldValues(*(each[hidden] for each in field))
            return self._calibrate(record, used).predict(stations.rows(hidden), own)

        return cross_validate(stations, without)

    def _calibrate(self, record: StationRecord, with_sensors: bool) -> Calibration:
        parameters, model = self.parameters, self.parameters.stations
        priors = [prior._replace(mean=0) for prior in self._priors]
        if not (with_sensors and self.field):
            # The stations' field must then also hold what the sensors' would have.
            hourly = np.add(model.hourly, [*parameters.sensors.variances, 0])
            parameters = parameters._replace(stations=replace(model, hourly=tuple(hourly)))
            return Calibration(record, parameters, priors)
        # The stations' slopes may differ from the sensors', however sure those are.
        doubts = zip(priors, self.field.slopes.sd, strict=False)
        priors = [prior._replace(sd=np.hypot(sd, prior.sd / 4)) for prior, sd in doubts]
        if self.stations.never_met:
            record, change = follow_stations(record, model)
            return Calibration(record, parameters, priors, change=change)
        levels = self.record.levels
        trend = np.nan_to_num(levels[0] - levels[1]) if len(levels) > 1 else 0
        return Calibration(record, parameters, priors, trend)

    def _gap(self, stations: Instruments, provisional: bool) -> NothingToMap:
        if not provisional:
            require(stations, "station")
        return no_recent_calibration()

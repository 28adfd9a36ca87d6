"""The stations of a window, checked and set beside the sensors' field."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from geocal.flags import Flag
from geocal.mapping.fusion.history import Alignment, HourRecord
from geocal.mapping.fusion.parameters import Parameters
from geocal.mapping.fusion.sensor_field import SensorField
from geocal.mapping.fusion.station_rows import StationRecord
from geocal.mapping.instruments import Instruments, Sites
from geocal.mapping.method import CARRY_OVER_HOURS
from geocal.mapping.qc.faults import latest
from geocal.mapping.spatial.learning import Prior


class WindowStations:
    """Every station that was usable in some hour of a window.

    Each is checked against its own readings and the sensors, and never against another station.
    So hiding one changes nothing for the others.

    Attributes
    ----------
    key : numpy.ndarray
    sites : Sites
        Where each last stood, with the gridded inputs of that hour.
    """

    def __init__(self, records: Sequence[HourRecord], layer_names: Sequence[str]) -> None:
        self._records = records
        self._aligned = Alignment([record.stations for record in records])
        self._notes = self._aligned.notes
        self.key, newest = self._aligned.keys, self._aligned.newest
        layers = dict(zip(layer_names, newest(self._notes.layers).T, strict=True))
        self.sites = Sites(newest(self._notes.xy), layers)

    def compare(
        self, field: SensorField | None, parameters: Parameters, provisional: bool
    ) -> StationRecord:
        """The sound readings beside each hour's field, given the newest.

        This sets `faults`, and `never_met`: whether no sensor was heard lately while the stations
        were. The newest field then stands in for the earlier ones.
        """
        air, notes, aligned = parameters.air, self._notes, self._aligned
        values = aligned.table(notes.value)
        mean, sd = aligned.table(notes.field), aligned.table(notes.field_sd)
        levels = np.array([record.level for record in self._records])
        contrast, witnesses = mean - levels[:, None], aligned.newest(notes.witnesses)
        mean[0] = np.nan
        raw = air.concentration(mean)
        if field:
            # An earlier hour's field may be that of another type of sensor.
            kind = next(iter(field.type_offsets()))
            offsets = np.array([record.type_offsets.get(kind, np.nan) for record in self._records])
            mean, levels = mean + offsets[:, None], levels + offsets
            raw, levels[0] = air.concentration(mean), field.level
            mean[0], sd[0], contrast[0], raw[0] = field.at(self.sites)
            witnesses = field.witnesses(self.sites)

        keep = aligned.table(notes.keep) == 1
        self.faults = _find_faults(values, air.concentration(mean), parameters)
        faulty = np.logical_or.reduce(list(self.faults.values())) & ~keep
        value = np.where(faulty, np.nan, air.log(values))
        if provisional:
            value[0] = np.nan
        self.never_met = field is not None and np.isnan(value - mean)[: CARRY_OVER_HOURS + 1].all()
        if self.never_met:
            for table in mean, sd, contrast, raw, levels:
                table[1:] = table[0]
        layers = aligned.table(notes.layers)
        flat = dict(zip(self.sites.layers, layers.reshape(value.size, -1).T, strict=True))
        return StationRecord(
            ages=np.arange(len(value)),
            levels=levels,
            key=self.key,
            position=air.position(self.sites),
            local=aligned.newest(notes.local),
            keep=aligned.newest(notes.keep),
            witnesses=witnesses,
            value=value,
            field=mean,
            field_sd=sd,
            contrast=contrast,
            raw=raw,
            layers=air.regressors(Sites(np.empty((value.size, 2)), flat)).reshape(layers.shape),
        )

    def flagged(self, stations: Instruments, age: int) -> Instruments:
        """An hour's stations with the faults that `compare` found."""
        columns = pd.Index(self.key).get_indexer(stations.key)
        return stations.suspected(
            {flag: found[age, columns] for flag, found in self.faults.items()}
        )


def without_field(record: StationRecord, priors: Sequence[Prior]) -> StationRecord:
    """The record as if there were no sensors, given the priors of the gridded inputs."""
    nothing = np.zeros_like(record.value)
    return replace(
        record,
        levels=np.full(len(record.ages), np.nan),
        witnesses=np.zeros(len(record.key)),
        field=record.layers @ np.array([prior.mean for prior in priors]),
        field_sd=nothing,
        contrast=nothing,
    )


def _find_faults(
    values: np.ndarray, sensed: np.ndarray, parameters: Parameters
) -> dict[Flag, np.ndarray]:
    """Given the readings and the sensors' field at the stations, both in µg/m³."""
    checks, scale = parameters.checks, parameters.scale
    coded = checks.is_error_code(values, np.zeros_like(values))
    own = latest(values, (values > 0) & ~coded)
    # The geometric mean of what its own last sound reading and the sensors suggest.
    expected = np.sqrt(
        np.where(np.isnan(own), sensed, own) * np.where(np.isnan(sensed), own, sensed)
    )
    stuck = checks.is_stuck(values, sensed, scale)
    return {
        Flag.SENTINEL: checks.is_error_code(values, expected),
        Flag.DEAD: checks.is_dead(values, expected, scale) | (stuck & (values <= 0)),
        Flag.STUCK: stuck,
    }

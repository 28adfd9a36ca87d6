"""A window's station readings, arranged as the rows of the second stage.

Each station gives up to two rows: its newest reading, and the fading mean of its earlier ones. The
second tells what lasts from what is new, and stands in when the first is missing.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from geocal.mapping.fusion.parameters import StationModel
from geocal.mapping.fusion.sensor_field import FieldValues
from geocal.mapping.spatial.learning import Sample

# The variances are learnt from this many of the newest hours.
LEARNING_HOURS = 24
# Consecutive hours are alike, so a mean of them is worth only one in this many.
HOURS_PER_INDEPENDENT = 4


@dataclass(frozen=True)
class StationRecord:
    """The window's station readings beside the sensors' field, newest first.

    Attributes
    ----------
    ages, levels : numpy.ndarray
        Of each hour: how old it is [h], and the logarithm of the sensors' level.
    key, position, local, keep, witnesses : numpy.ndarray
        Of each station: see `Instruments`, `Air.position`, `is_local_site` and `SensorField`.
    value : numpy.ndarray
        On the scale of `Air.log`, shaped (hours, stations). NaN is missing.
    field, field_sd, contrast, raw : numpy.ndarray
        As in `FieldValues`, shaped (hours, stations).
    layers : numpy.ndarray
        The regressors of the gridded inputs, shaped (hours, stations, layers).
    """

    ages: np.ndarray
    levels: np.ndarray
    key: np.ndarray
    position: np.ndarray
    local: np.ndarray
    keep: np.ndarray
    witnesses: np.ndarray
    value: np.ndarray
    field: np.ndarray
    field_sd: np.ndarray
    contrast: np.ndarray
    raw: np.ndarray
    layers: np.ndarray

    def field_at(self, keys: np.ndarray, age: int) -> FieldValues:
        """An hour's field at some of the stations."""
        columns = pd.Index(self.key).get_indexer(keys)
        tables = self.field, self.field_sd, self.contrast, self.raw
        return FieldValues(*(table[age, columns] for table in tables))

    def of(self, shown: np.ndarray) -> Self:
        """Only some stations, and only the hours and stations that then have a reading."""
        known = np.isfinite(self.value - self.field) & shown
        hours, stations = np.flatnonzero(known.any(axis=1)), np.flatnonzero(known.any(axis=0))
        by_station = self.key, self.position, self.local, self.keep, self.witnesses
        by_both = self.value, self.field, self.field_sd, self.contrast, self.raw, self.layers
        return type(self)(
            self.ages[hours],
            self.levels[hours],
            *(each[stations] for each in by_station),
            *(each[hours][:, stations] for each in by_both),
        )


class Loadings(NamedTuple):
    """What the covariance needs of some readings or targets.

    Attributes
    ----------
    position : numpy.ndarray
        As `Air.position` gives it.
    when : numpy.ndarray
        Loadings on three independent hourly fields, shaped (points, 3): the newest hour's, the
        mean of the earlier hours', and one that no station has seen.
    field_sd : numpy.ndarray
    site_sd : numpy.ndarray
        The site's own lasting offset, as a multiple of the usual.
    regressors : numpy.ndarray
        The contrast, then the gridded inputs.
    """

    position: np.ndarray
    when: np.ndarray
    field_sd: np.ndarray
    site_sd: np.ndarray
    regressors: np.ndarray


class StationRows:
    """A record as the process takes it: a row for each newest reading, then one for each mean.

    Every recent hour is arranged in the same rows, as a further draw to learn from.

    Attributes
    ----------
    station, is_new, partner : numpy.ndarray
        Of each row: its station, whether it is a newest reading, and its station's other row.
    points : Loadings
    sample : Sample
        Of the stations' departures from the sensors' field.
    measured : numpy.ndarray
        Which values of the sample are one hour's readings, and not means or stand-ins.
    common : numpy.ndarray
        For each draw, how far the stations' departures have moved from their means, on average.
    lag, levels : numpy.ndarray
        For each draw, how much older it is than the newest [h], and the stations' mean logarithm.
    level_change : float
        How far the sensors' level has risen above its own fading mean.
    """

    def __init__(self, record: StationRecord, model: StationModel) -> None:
        departure = record.value - record.field
        known = np.isfinite(departure)
        table = np.dstack(
            [departure, model.usual_part(record.contrast), record.layers, record.field_sd]
        )
        table[~known] = 0

        draws = min(LEARNING_HOURS, len(record.ages))
        lag = record.ages - record.ages[:draws, None]
        fading = np.where(lag > 0, 0.5 ** (lag / model.half_life_hours), 0)
        total = fading @ known
        has_new, has_past = known[:draws], total > 0
        total[~has_past] = 1
        past = (fading @ table.reshape(len(table), -1)).reshape(draws, *table.shape[1:])
        past /= total[..., None]

        # An earlier hour may lack a row that this one has. It is filled in as unremarkable.
        both = (has_new & has_past)[..., None]
        new = table[:draws]
        common = ((new - past) * both).sum(axis=1) / np.maximum(both.sum(axis=1), 1)
        stand_in = np.where(has_new[..., None], new - common[:, None], past[0])
        past = np.where(has_past[..., None], past, stand_in)
        new = np.where(has_new[..., None], new, past + common[:, None])

        present = np.concatenate([has_new[0], has_past[0]])
        rows, count = np.flatnonzero(present), len(record.key)
        self.station, self.is_new = rows % count, rows < count
        other = (rows + count) % (2 * count)
        self.partner = np.where(present[other], present.cumsum()[other] - 1, np.arange(len(rows)))
        arranged = np.concatenate([new, past], axis=1)[:, rows].swapaxes(0, 1)
        self.measured = has_new.T[self.station] & self.is_new[:, None]
        self.common = common[:, 0]
        self.levels = np.nanmean(record.value[:draws], axis=1)
        self.level_change = record.levels[0] - np.average(record.levels, weights=fading[0] + 1e-12)

        # The share of the hourly variance that is left in each station's mean.
        kept = np.minimum(HOURS_PER_INDEPENDENT * (fading[0] ** 2 @ known) / total[0] ** 2, 1)
        share = np.where(self.is_new, 1, kept[self.station])
        when = np.column_stack([self.is_new, ~self.is_new * np.sqrt(share), np.zeros(len(rows))])
        site_sd = np.where(record.local[self.station], np.sqrt(model.local_site_factor), 1)
        regressors = arranged[..., 1:-1]
        position = record.position[self.station]
        self.points = Loadings(position, when, arranged[:, 0, -1], site_sd, regressors[:, 0])

        self.lag = record.ages[:draws] - record.ages[0]
        worth = 0.5 ** (self.lag / model.half_life_hours) * both.mean(axis=(1, 2))
        worth[0] = 1
        worth *= min(1, model.worth_hours / worth.sum())
        self.sample = Sample(arranged[..., 0], regressors, worth, share)

"""What mapping one hour gives."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd

from geocal.flags import Flag
from geocal.neighbours import positions
from geocal.pollutants import Pollutant
from geocal.provenance import Provenance
from geocal.surface import Grid, Surface, idw


def stations_only(xy: np.ndarray, value: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The map with no sensors, which is the yardstick: IDW, power 2, of the nearest stations."""
    return np.maximum(idw(xy, value, targets, power=2, neighbours=10), 0)


@dataclass(frozen=True, eq=False, repr=False)
class HourResult:
    """One mapped hour. Concentrations are in the pollutant's unit.

    Attributes
    ----------
    start : pandas.Timestamp
        The start of the hour, in UTC.
    surface, low, high : Surface
        The estimate, and the ends of its 90% interval.
    raw_surface : Surface
        The same interpolation of the usable sensors, uncalibrated.
    sensors : pandas.DataFrame
        Every sensor that reported: `id`, `lon`, `lat`, `x`, `y`, `raw`, `value` (calibrated),
        `global_value` (by the global line), `intercept`, `slope`, `station_id`,
        `station_distance_m`, `flag`, and the readings' other columns.
    stations : pandas.DataFrame
        Every station that reported: `id`, `lon`, `lat`, `x`, `y`, `value`, `sensor_value` (what
        it was paired with), `flag`; the in-sample `fitted_global` and `fitted_spatial`; and,
        with the station hidden, `heldout`, `heldout_low`, `heldout_high`, `heldout_raw` and
        `heldout_stations_only`.
    summary : dict
        What goes into `summary.json`.
    sources : tuple of Provenance
        Where the readings came from, and the terms on which they may be published.
    """

    start: pd.Timestamp
    pollutant: Pollutant
    grid: Grid
    surface: Surface
    low: Surface
    high: Surface
    raw_surface: Surface
    sensors: pd.DataFrame
    stations: pd.DataFrame
    summary: dict[str, Any]
    sources: tuple[Provenance, ...] = field(default=(), kw_only=True)

    def interpolate(
        self, layer: Literal["stations_only", "global_value", "raw", "intercept", "slope"]
    ) -> Surface:
        """Another surface on the same cells, by plain IDW: of the stations, or a sensor column."""
        alone = layer == "stations_only"
        table, column = (self.stations, "value") if alone else (self.sensors, layer)
        known = table[column].to_numpy(dtype=float)
        usable = (table["flag"] == Flag.OK).to_numpy() & np.isfinite(known)
        mapped = np.isfinite(self.surface.values[self.grid.inside])
        values = np.full(len(mapped), np.nan)
        if usable.any():
            points = positions(table)[usable], known[usable], self.grid.centres[mapped]
            values[mapped] = (
                stations_only(*points) if alone else idw(*points, **self.summary["idw"])
            )
        return self.grid.surface(values)

    def __repr__(self) -> str:
        return f"<{self.pollutant.label} from {self.summary['start']}, {self.summary['model']}>"

"""What mapping one hour gives."""

from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np
import pandas as pd

from geocal.area import Area
from geocal.mapping.grid import Grid
from geocal.mapping.instruments import OK, numbers, text
from geocal.mapping.spatial.idw import idw
from geocal.mapping.summary import Summary
from geocal.mapping.surface import Surface
from geocal.neighbours import positions
from geocal.pollutants import Pollutant
from geocal.provenance import Provenance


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
    summary : Summary
        What goes into `summary.json`.
    sources : tuple of Provenance
        Where the readings came from, and the terms on which they may be published.
    digest : str
        Names the readings, grid and method that made it.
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
    summary: Summary
    sources: tuple[Provenance, ...] = field(default=(), kw_only=True)
    digest: str = field(default="", kw_only=True)

    def interpolate(
        self, layer: Literal["stations_only", "global_value", "raw", "intercept", "slope"]
    ) -> Surface:
        """Another surface on the same cells, by plain IDW.

        Parameters
        ----------
        layer : {"stations_only", "global_value", "intercept", "slope"}
            The stations' readings, or a column of the sensors.

        Returns
        -------
        Surface
        """
        # It brings SciPy, which commands that only read stored hours can do without.
        from geocal.mapping.stations_only import StationIDW

        alone = layer == "stations_only"
        table = self.stations if alone else self.sensors
        known = numbers(table, "value" if alone else layer)
        usable = (text(table, "flag") == OK) & np.isfinite(known)
        mapped = np.isfinite(self.surface.values[self.grid.inside])
        values = np.full(len(mapped), np.nan)
        if usable.any():
            rule = StationIDW().rule if alone else self.summary["idw"]
            found = idw(positions(table)[usable], known[usable], self.grid.centres[mapped], **rule)
            values[mapped] = np.maximum(found, 0) if layer in ("stations_only", "raw") else found
        return self.grid.surface(values)

    def adapt(self, area: Area | None, sources: tuple[Provenance, ...]) -> Self:
        """This hour for a folder that has its own `area`, and its own terms for the sources."""
        return replace(self, sources=sources)

    def __repr__(self) -> str:
        return f"<{self.pollutant.label} from {self.summary['start']}, {self.summary['model']}>"

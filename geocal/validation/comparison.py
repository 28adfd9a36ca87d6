"""Several methods' predictions at the same hidden stations, and their scores."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from geocal.mapping.grid import Grid
from geocal.pollutants import POLLUTANTS, Pollutant
from geocal.provenance import FEWEST_TO_CONCEAL, Provenance
from geocal.scales import Scale
from geocal.settings import Region
from geocal.settings.webmap import scale_for
from geocal.validation.methods import RAW
from geocal.validation.scoring import score_table

PREDICTION_COLUMNS = ["method", "id", "time", "observed", "estimate", "low", "high"]


@dataclass(frozen=True, eq=False, repr=False)
class HeldOutMethods:
    """Several methods' predictions at the same hidden stations.

    Attributes
    ----------
    rows : DataFrame
        As `geocal.validation.scoring` takes them, with the region's own method first. Unlike
        `predictions`, they hold the raw readings of restricted sensors.
    stations : DataFrame
        Every station in reach: `label`, `lon`, `lat`, `x`, `y`, `site` and `fold`.
    mapped : Series
        For each method, the share of the hidden station-hours that it had a value for.
    offered : int
        How many hidden station-hours there were.
    """

    rows: pd.DataFrame
    stations: pd.DataFrame
    mapped: pd.Series
    offered: int
    region: Region
    grid: Grid
    sources: tuple[Provenance, ...]
    threshold: float
    blocks: bool

    @property
    def method(self) -> str:
        """The method under test."""
        return str(self.rows["method"].iloc[0])

    @cached_property
    def tested(self) -> pd.DataFrame:
        return self.rows[self.rows["method"] == self.method]

    @property
    def days(self) -> int:
        return self.tested["day"].nunique()

    @property
    def pollutant(self) -> Pollutant:
        return POLLUTANTS[self.region.pollutant]

    @property
    def scale(self) -> Scale:
        return scale_for(self.region.map, self.pollutant, self.region.timezone)

    @property
    def restricted(self) -> bool:
        """Whether some sensors may not be published. A raw estimate is all but their reading."""
        return not all(source.terms.publish_sensors for source in self.sources)

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """The rows of predictions.csv."""
        rows = self.rows[self.rows["method"] != RAW] if self.restricted else self.rows
        return rows[PREDICTION_COLUMNS].reset_index(drop=True)

    @cached_property
    def scores(self) -> pd.DataFrame:
        """The rows of scores.csv."""
        table = score_table(self.rows, self.scale, self.threshold)
        if self.restricted:
            pooled = (table["by"] == "all") & (table["stations"] >= FEWEST_TO_CONCEAL)
            table = table[(table["method"] != RAW) | pooled].reset_index(drop=True)
        return table

    def overall(self, period: str = "hour") -> pd.DataFrame:
        """A DataFrame of each method's scores over all stations. `period` is "hour" or "day"."""
        table = self.scores
        return table[(table["by"] == "all") & (table["period"] == period)].set_index("method")

    def by(self, grouping: str, method: str | None = None, period: str = "hour") -> pd.DataFrame:
        """A DataFrame of one method's scores in each group, such as ``by("station")``.

        By default the method is the one that is judged.
        """
        table = self.scores[(self.scores["by"] == grouping) & (self.scores["period"] == period)]
        return table[table["method"] == (method or self.method)].set_index("group")

"""How bad the air was, and for whom, from one reading of the maps."""

from dataclasses import dataclass
from typing import Unpack

import numpy as np
import pandas as pd

from geocal.period.exposure import Limit, daily_levels, exposure, limits_for
from geocal.period.intervals import MeanIntervals
from geocal.period.maps import MIN_COVERAGE, HourlyMaps
from geocal.period.population import Geography, Residents, lay_out
from geocal.period.tables import PlaceTally
from geocal.period.totals import RegionTally, Rules, average, read_period

BOUNDS = ["estimate", "low", "high"]


@dataclass(frozen=True, eq=False, repr=False)
class PeriodAir:
    """The air of a period. Means over the region are by people if known, and otherwise by area.

    Arrays start with an axis of three: the estimate and the ends of its 90% interval. [µg/m³]

    Attributes
    ----------
    mean : numpy.ndarray
        Each cell's mean.
    complete : bool
        False if no cell has enough hours, so that `mean` is that of the hours that there are.
    days_above : dict
        For each `Limit`, each cell's count of days above it.
    hours : pandas.Series
        The region's mean, by start in UTC.
    days : pandas.DataFrame
        By local date: the region's `estimate`, `low` and `high`; NaN if incomplete.
    districts : pandas.DataFrame or None
        `district`, the bounds, `rank` and its range from `best_rank` to `worst_rank`,
        `days_above` the first limit, and with a population the `people` and the mean `by_area`.
    exposure : pandas.DataFrame or None
        With a population, the rows of exposure.csv.
    layout : Residents
        The districts and the people.
    """

    maps: HourlyMaps
    intervals: MeanIntervals
    layout: Residents
    mean: np.ndarray
    complete: bool
    days_above: dict[Limit, np.ndarray]
    hours: pd.Series
    days: pd.DataFrame
    districts: pd.DataFrame | None
    exposure: pd.DataFrame | None

    @property
    def limit(self) -> Limit | None:
        """The first limit, which is the one that is drawn. None if no day is complete."""
        return next(iter(self.days_above), None) if self.days["estimate"].count() else None

    def average(self, layers: np.ndarray) -> np.ndarray:
        """Each layer's mean over the region."""
        return average(layers, self.layout.people)


def summarise_air(
    maps: HourlyMaps,
    *,
    limits: str | float | None = None,
    min_coverage: float = MIN_COVERAGE,
    **geography: Unpack[Geography],
) -> PeriodAir:
    """Work out the figures behind the report on a period.

    Parameters
    ----------
    maps : HourlyMaps
        The hours to use.
    limits : str or float, optional
        The daily limits to count days above: "who", "eu", "us" or numbers in µg/m³, separated by
        commas. By default, all that are known for the pollutant.
    min_coverage : float
        The share of its hours that a mean needs.
    districts, name_column, layer, population, population_unit
        As in `district_table`.

    Returns
    -------
    PeriodAir

    Columns of exposure.csv
    -----------------------
    level, meaning, mean_of
        A category's start or a limit [µg/m³], what it is, and whether it applies to each `day` or
        the `year`. Yearly limits appear once the period is a year long.
    people, people_low, people_high, share
        Those whose cell was above it on any complete day or, for a year, in the mean.
    days_per_person
        The days above it, for the average resident.
    worst_date, people_on_worst_date
        The first day with the most people above it.
    people_beyond_allowed_days
        Where a limit allows some days a year, those who had more in this period.

    Examples
    --------
    >>> from geocal import aggregate
    >>> maps = aggregate.HourlyMaps("maps")
    >>> air = aggregate.summarise_air(maps, districts="districts.gpkg", population="people")
    >>> people = air.exposure[["level", "people"]]
    """
    chosen = limits_for(maps.pollutant, limits)
    layout = lay_out(maps, **geography)
    intervals = MeanIntervals.of(maps)
    rules = Rules(maps, min_coverage, intervals, above=[], days_above=[*daily_levels(maps, chosen)])
    region = RegionTally(rules, layout.people)
    places = [PlaceTally(rules, layout.districts)] if layout.districts else []
    cells = read_period(region, *places)
    return PeriodAir(
        maps,
        intervals,
        layout,
        cells.available_mean,
        cells.complete,
        {limit: cells.days_above(limit.daily) for limit in chosen},
        pd.Series(region.hourly),
        pd.DataFrame.from_dict(region.daily, orient="index", columns=BOUNDS),
        _districts(places[0], chosen) if places else None,
        None if layout.people is None else exposure(region, chosen),
    )


def _districts(tally: PlaceTally, limits: list[Limit]) -> pd.DataFrame:
    mean = tally.whole.available_mean
    table = tally.places.labels.rename(columns={"population": "people"})
    table[BOUNDS] = mean[:, -1].T
    table["rank"] = table["estimate"].rank(method="first", ascending=False)
    table = table.assign(**tally.rank_ranges(mean))
    if "people" in table:
        table["by_area"] = mean[0, 0]
    if limits:
        table["days_above"] = tally.whole.days_above(limits[0].daily)[0, -1]
    return table

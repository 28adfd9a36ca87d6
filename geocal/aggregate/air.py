"""How bad the air was, and for whom, from one reading of the maps."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from geocal.aggregate.intervals import MeanIntervals, rank_ranges
from geocal.aggregate.limits import Limit, limits_for
from geocal.aggregate.maps import HourlyMaps
from geocal.aggregate.places import Districts, districts_on
from geocal.aggregate.population import Population, population_on
from geocal.aggregate.totals import MIN_COVERAGE, DaysAbove, totals_by_day
from geocal.errors import InputError
from geocal.publish.summary import scale_of

BOUNDS = ["estimate", "low", "high"]
# A period this long can be set beside a limit for the year.
YEAR = pd.Timedelta(days=365)


@dataclass(frozen=True, eq=False, repr=False)
class Air:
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
        `district`, the bounds, the `best_rank` and `worst_rank` that they allow, `days_above` the
        first limit, and with a population the `people` and the mean `by_area`.
    outlines : numpy.ndarray or None
        The districts' shapes, in the maps' CRS.
    """

    maps: HourlyMaps
    intervals: MeanIntervals
    population: Population | None
    mean: np.ndarray
    complete: bool
    days_above: dict[Limit, np.ndarray]
    hours: pd.Series
    days: pd.DataFrame
    districts: pd.DataFrame | None
    outlines: np.ndarray | None

    @property
    def limits(self) -> list[Limit]:
        return list(self.days_above)

    def average(self, layers: np.ndarray) -> np.ndarray:
        """Each layer's mean over the region."""
        return average(layers, self.population)


def summarise_air(
    maps: HourlyMaps,
    *,
    limits: str | float | None = None,
    districts: Any = None,
    name_column: str | None = None,
    layer: str | None = None,
    population: str | Path | None = None,
    population_unit: str | None = None,
    min_coverage: float = MIN_COVERAGE,
) -> Air:
    """The figures behind the report on a period. The keywords are the flags of `geocal report`."""
    counters = {limit: DaysAbove(limit.daily) for limit in limits_for(maps.pollutant, limits)}
    places, people = lay_out(maps, districts, name_column, layer, population, population_unit)
    intervals, cells = MeanIntervals.of(maps), maps.shape[0] * maps.shape[1]
    hours, days = {}, {}

    def read(hour: pd.Timestamp) -> np.ndarray:
        """The cells, followed by the districts' means."""
        layers = maps.layers(hour)
        hours[hour] = average(layers[:1], people)[0]
        parts = [layers, places.means(layers)] if places else [layers]
        return np.hstack([part.reshape(3, -1) for part in parts])

    for period, totals in totals_by_day(maps, read):
        bounds = intervals.around(totals.mean(period.needed_hours(min_coverage)), period)
        if period.day:
            days[period.day] = average(bounds[:, :cells], people)
            for counter in counters.values():
                counter.add(bounds)
    if not (complete := bool(np.isfinite(bounds[0, :cells]).any())):
        bounds = intervals.around(totals.mean(1), period)
    counts = [counter.days[0, cells:] for counter in counters.values()]
    return Air(
        maps,
        intervals,
        people,
        bounds[:, :cells].reshape(3, *maps.shape),
        complete,
        {limit: c.days[:, :cells].reshape(3, *maps.shape) for limit, c in counters.items()},
        pd.Series(hours),
        pd.DataFrame.from_dict(days, orient="index", columns=BOUNDS),
        _ranked(places, bounds[:, cells:], counts[:1]) if places else None,
        places.outlines if places else None,
    )


def lay_out(
    maps: HourlyMaps,
    districts: Any,
    name_column: str | None,
    layer: str | None,
    population: str | Path | None,
    population_unit: str | None,
) -> tuple[Districts | None, Population | None]:
    """The districts and the people, where given, on the maps' cells."""
    if districts is None and (name_column or layer):
        raise InputError("`name_column` and `layer` describe a polygon file. Give `districts` too.")
    places = None if districts is None else districts_on(maps, districts, name_column, layer)
    if population is None:
        if population_unit:
            raise InputError("`population_unit` describes a population. Give `population` too.")
        return places, None
    people = population_on(maps, population, population_unit, places)
    return places and places.inhabited(people.pieces), people


def average(layers: np.ndarray, population: Population | None) -> np.ndarray:
    """Each layer's mean over the cells that have a value: by people, or else by area."""
    layers = layers.reshape(len(layers), -1)
    known = ~np.isnan(layers[0])
    weights = population.cells.ravel()[known] if population else np.ones(known.sum())
    return layers[:, known] @ weights / (weights.sum() or np.nan)


def exposure_levels(maps: HourlyMaps, limits: Sequence[Limit]) -> dict[float, str]:
    """The concentrations that people are counted above, in order, each with what it is."""
    named = [
        (round(c.low, 2), f"start of the category {c.name}")
        for c in scale_of(maps.summary).categories[1:]
    ]
    named += [(limit.daily, f"{limit.name} for a day") for limit in limits]
    if maps.period.end - maps.period.start >= YEAR:
        named += [(limit.annual, f"{limit.name} for a year") for limit in limits if limit.annual]
    return {
        level: "; ".join(name for other, name in named if other == level)
        for level in sorted({level for level, _ in named})
    }


def exposure(mean: np.ndarray, population: Population, levels: dict[float, str]) -> pd.DataFrame:
    """The people whose cell's mean is above each level, and by the two ends of its interval."""
    people = [[population.cells[layer > level].sum() for layer in mean] for level in levels]
    table = pd.DataFrame(people, columns=["people", "people_low", "people_high"])
    share = table["people"] / (population.cells[~np.isnan(mean[0])].sum() or np.nan)
    named = pd.DataFrame({"level": list(levels), "meaning": list(levels.values())})
    return named.join(table.round().astype(int)).assign(share=share.round(4))


def _ranked(places: Districts, bounds: np.ndarray, counts: list[np.ndarray]) -> pd.DataFrame:
    """The last of the districts' weightings is the one that ranks them."""
    size = len(places.labels)
    table = places.labels.assign(**dict(zip(BOUNDS, bounds[:, -size:], strict=True)))
    table["best_rank"], table["worst_rank"] = rank_ranges(bounds[:, -size:])
    if "population" in table:
        table = table.rename(columns={"population": "people"}).assign(by_area=bounds[0, :size])
    return table.assign(days_above=counts[0][-size:]) if counts else table

"""The rasters that `geocal aggregate` writes, each with its style, and the tables made of them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from geocal.aggregate import recent
from geocal.aggregate.air import average
from geocal.aggregate.intervals import MeanIntervals
from geocal.aggregate.maps import HourlyMaps, Period
from geocal.aggregate.population import Population
from geocal.aggregate.series import MEAN_DECIMALS, bound_columns, span
from geocal.aggregate.totals import DaysAbove, Totals, totals_by_day
from geocal.publish.geotiff import write_geotiff
from geocal.publish.style import write_interval_style, write_ramp_style, write_style
from geocal.publish.summary import scale_of
from geocal.spreadsheet import write_csv
from geocal.storage import replacing
from geocal.times import HOUR, iso, stamp


@dataclass
class Aggregates:
    """What was written into `folder`, what went into the `private` one, and `notes` on both."""

    folder: Path
    files: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    private: list[Path] = field(default_factory=list)

    def add_table(self, name: str, table: pd.DataFrame) -> None:
        self.files.append(self.folder / name)
        with replacing(self.files[-1]) as path:
            write_csv(table, path)


@dataclass
class Rasters:
    maps: HourlyMaps
    done: Aggregates
    min_coverage: float
    population: Population | None

    def name(self, *words: str) -> str:
        period = self.maps.period
        return "_".join([self.maps.pollutant.name, *words, stamp(period.start), stamp(period.end)])

    def nowcast(self) -> None:
        last = self.maps.period.hours[-1]
        values = recent.nowcast(self.maps).values
        if np.isnan(values).all():
            self.done.notes.append(
                f"No NowCast for {iso(last)}: it needs maps of two of the latest three hours."
            )
            return
        period = Period(last + HOUR - recent.WINDOW, last + HOUR, recent.window(self.maps, last))
        name = f"{self.maps.pollutant.name}_nowcast_{stamp(last)}"
        self._write(name, {"NowCast": values}, period, self._in_categories(write_style))

    def statistics(
        self,
        intervals: MeanIntervals,
        daily: bool,
        mean: bool,
        above: float | None,
        days_above: float | None,
    ) -> tuple[np.ndarray, bool]:
        """Write what is chosen. Returns the period's mean, and whether it is complete.

        The mean comes with its bounds only if something that is chosen needs them.
        """
        days, unit = {}, self.maps.pollutant.unit
        counter = None if days_above is None else DaysAbove(days_above)
        bounded = daily or mean or counter or self.population
        read = self.maps.layers if bounded else lambda hour: self.maps.read(hour)[None]
        for period, totals in totals_by_day(self.maps, read, above):
            bounds = intervals.around(totals.mean(period.needed_hours(self.min_coverage)), period)
            if period.day and counter:
                counter.add(bounds)
            if period.day and (daily or counter or self.population):
                days[period.day] = self._day(period, bounds, days_above, daily)
        if days:
            self._list_days(pd.DataFrame(days.values()), daily)
        # The last totals are those of the whole period.
        if not (complete := bool(np.isfinite(bounds[0]).any())):
            bounds = intervals.around(totals.mean(1), period)
            self.done.notes.append(
                f"No cell has {self.min_coverage:.0%} of the period's {period.expected_hours:,} "
                f"hours, so its mean is that of the {len(period.hours):,} mapped"
                + (", and is named incomplete_mean." if mean else ".")
            )
        if mean:
            self._period_mean(bounds, totals, complete)
        if above is not None:
            label = f"hours above {above:g} {unit}"
            self._count(self.name("hours_above", f"{above:g}"), label, totals.above, "h")
        if mean or above is not None:
            counted = np.where(totals.hours > 0, totals.hours, np.nan)
            self._count(self.name("hours_mapped"), "hours with a value", counted, "h")
        if counter:
            name, label = self.name("days_above", f"{days_above:g}"), f"above {days_above:g} {unit}"
            self._count(name, f"days {label}", counter.days[0], "d")
            ends = {f"fewest days {label}": counter.days[1], f"most days {label}": counter.days[2]}
            style = partial(write_ramp_style, values=counter.days, unit="d")
            self._write(f"intervals/{name}_interval", ends, period, style, "d")
            self._count(self.name("days_mapped"), "days with a mean", counter.complete, "d")
        if self.population:
            self._count("population", "people", self.population.cells, "people")
        return bounds, complete

    def _day(
        self, day: Period, bounds: np.ndarray, level: float | None, written: bool
    ) -> dict[str, Any]:
        pollutant, known = self.maps.pollutant.name, bounds[0][~np.isnan(bounds[0])]
        name = f"daily/{pollutant}_{day.day}"
        if written and known.size:
            self._write_mean(name, "daily mean", bounds, day, None)
        elif written:
            self._withdraw(name)
        row: dict[str, Any] = span(day) | {
            "hours": len(day.hours),
            "expected_hours": day.expected_hours,
            "complete": bool(known.size),
            **bound_columns(pollutant, average(bounds, None).round(MEAN_DECIMALS)),
            f"{pollutant}_min": round(known.min(), MEAN_DECIMALS) if known.size else np.nan,
            f"{pollutant}_max": round(known.max(), MEAN_DECIMALS) if known.size else np.nan,
        }
        if self.population:
            row |= bound_columns(
                f"{pollutant}_weighted", average(bounds, self.population).round(MEAN_DECIMALS)
            )
        if level is not None:
            above = DaysAbove(level).add(bounds).days[:1]
            row["share_above"] = average(above, None)[0].round(4)
            if self.population:
                people = np.nansum(above[0] * self.population.cells)
                row["people_above"] = round(people) if known.size else np.nan
        return row

    def _list_days(self, days: pd.DataFrame, written: bool) -> None:
        """The days share one range of colours, so that they can be compared by eye."""
        self.done.add_table("days.csv", days)
        pollutant, complete = self.maps.pollutant, days[days["complete"]]
        ends = complete[[f"{pollutant.name}_min", f"{pollutant.name}_max"]].to_numpy()
        for day in complete["date"] if written else []:
            with replacing(self.done.folder / f"daily/{pollutant.name}_{day}.qml") as path:
                write_ramp_style(path, ends, pollutant.unit)
        if short := len(days) - len(complete):
            self.done.notes.append(
                f"No daily mean for {short} of {len(days)} days, which have under "
                f"{self.min_coverage:.0%} of their hours: see days.csv, or lower `min_coverage`."
            )

    def _period_mean(self, bounds: np.ndarray, totals: Totals, complete: bool) -> None:
        # The hours that there are always have a mean, but it must not pass for the period's.
        kept, other = ("mean", "incomplete_mean") if complete else ("incomplete_mean", "mean")
        label, period = "mean" if complete else "mean of the mapped hours only", self.maps.period
        style = partial(write_ramp_style, values=bounds[0], unit=self.maps.pollutant.unit)
        self._write_mean(self.name(kept), label, bounds, period, style)
        self._withdraw(self.name(other))
        highest = {"highest hourly mean": totals.highest}
        self._write(self.name("max"), highest, period, self._in_categories(write_style))

    def _write_mean(
        self, name: str, label: str, bounds: np.ndarray, period: Period, style: Callable | None
    ) -> None:
        self._write(name, {label: bounds[0]}, period, style)
        ends = {
            f"{label}, {end} end of the 90% interval": values
            for end, values in zip(("lower", "upper"), bounds[1:], strict=True)
        }
        self._write(_interval_name(name), ends, period, self._in_categories(write_interval_style))

    def _count(self, name: str, label: str, values: np.ndarray, unit: str) -> None:
        style = partial(write_ramp_style, values=values, unit=unit)
        self._write(name, {label: values}, self.maps.period, style, unit)

    def _in_categories(self, write: Callable) -> Callable[[Path], None]:
        return partial(write, scale=scale_of(self.maps.summary), unit=self.maps.pollutant.unit)

    def _write(
        self,
        name: str,
        bands: dict[str, np.ndarray],
        period: Period,
        style: Callable[[Path], None] | None,
        unit: str | None = None,
    ) -> None:
        """A raster with no `unit` holds concentrations."""
        maps, target = self.maps, self.done.folder / f"{name}.tif"
        tags = span(period) | {
            "region": maps.summary["region"],
            "pollutant": maps.pollutant.name,
            "timezone": maps.timezone,
            "hours": str(len(period.hours)),
            "expected_hours": str(period.expected_hours),
            "simulated": "true" if maps.summary["simulated"] else "",
            "attribution": "; ".join(maps.credits),
        }
        subject = "" if unit == "people" else f"{maps.pollutant.label} "
        surfaces = {subject + label: maps.surface(values) for label, values in bands.items()}
        with replacing(target) as path:
            write_geotiff(path, surfaces, unit or maps.pollutant.unit, tags)
        if style:
            with replacing(target.with_suffix(".qml")) as path:
                style(path)
        self.done.files.append(target)

    def _withdraw(self, name: str) -> None:
        """Remove what an earlier run, with other hours or another rule, wrote under a name."""
        for stem in name, _interval_name(name):
            for suffix in ".tif", ".qml":
                (self.done.folder / f"{stem}{suffix}").unlink(missing_ok=True)


def _interval_name(name: str) -> str:
    return f"intervals/{name.removeprefix('daily/')}_interval"

"""Each kind of file in a folder of aggregates."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from geocal.errors import InputError
from geocal.mapping.surface import write_geotiff
from geocal.period import means
from geocal.period.hotspots import find_hotspots
from geocal.period.instruments import instrument_table, naming_sensors, sensor_series
from geocal.period.intervals import bound_columns
from geocal.period.maps import HourlyMaps, Period
from geocal.period.tables import MEAN_DECIMALS, PlaceTally, Step, level_columns
from geocal.period.totals import (
    RegionTally,
    Rules,
    Totals,
    average,
    is_above,
    read_days,
)
from geocal.publish.ownership import site_around
from geocal.publish.style import write_interval_style, write_ramp_style, write_style
from geocal.publish.summary import scale_of
from geocal.spreadsheet import csv_writer, write_csv
from geocal.storage import read_record, replacing, write_text
from geocal.times import HOUR, iso, stamp
from geocal.words import counted

UNIT = "µg/m³"
TABLE_NAMES: dict[Step, str] = {"hour": "hourly", "day": "daily"}


@dataclass
class Aggregates:
    """What was written into `folder`, what went into the `private` one, and `notes` on both."""

    folder: Path
    files: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    private: list[Path] = field(default_factory=list)


class AggregateWriter(Aggregates):
    """Writes each kind of file, and lists it."""

    def __init__(self, maps: HourlyMaps, folder: Path) -> None:
        super().__init__(folder)
        self.maps = maps
        # The folder that a web server or `geocal sync` publishes.
        self.site = (maps.folder.site or maps.folder).public
        self.is_public = folder.resolve().is_relative_to(self.site)

    def check(self, sensors: bool, is_chosen: bool, has_points: bool) -> None:
        if not is_chosen and (has_points or sensors) and (site := site_around(self.folder)):
            raise InputError(
                f"The {'sensors' if sensors else 'points'}' tables would lie inside the web site "
                f"{site}. Give `out` another folder."
            )
        if self.folder.is_file():
            raise InputError(f"`out` {self.folder} is a file. Give a folder for the aggregates.")
        read_record(self.folder / "aggregate.json")
        if sensors and self.is_public:
            raise InputError(
                f"In {self.site}, a sensor's series would stay public after its owner hid it. "
                "Give `out` another folder."
            )
        tables = (self.maps.folder.hour(hour) / "sensors.csv" for hour in self.maps.period.hours)
        if sensors and not any(map(Path.exists, tables)):
            raise InputError("No hour has a sensors.csv. Map them with points among `products`.")

    def name(self, *words: str) -> str:
        period = self.maps.period
        return "_".join([self.maps.pollutant.name, *words, stamp(period.start), stamp(period.end)])

    def add(self, name: str) -> Path:
        self.files.append(self.folder / name)
        return self.files[-1]

    def table(self, name: str, table: pd.DataFrame) -> None:
        write_csv(table, self.add(name))

    def read_days(self, region: RegionTally, places: dict[str, PlaceTally]) -> Iterator[Period]:
        """Make the pass. Each day is appended to the places' tables, so none is whole in memory."""
        with ExitStack() as stack:
            writers = {}
            for kind, tally in places.items():
                for step, name in TABLE_NAMES.items():
                    path = self.add(f"{kind}_{name}.csv")
                    writers[tally, step] = stack.enter_context(csv_writer(path))
            for day in read_days(region, *places.values()):
                for (tally, step), append in writers.items():
                    append(tally.rows(step))
                yield day
        for kind, tally in places.items():
            self.table(f"{kind}_period.csv", tally.rows("period"))

    def day(self, totals: Totals) -> None:
        name = f"daily/{self.maps.pollutant.name}_{totals.period.day}"
        if totals.complete:
            self._mean(name, "daily mean", totals.mean, totals.period)
        else:
            self._remove_mean(name)

    def days(self, days: pd.DataFrame, daily: bool, min_coverage: float) -> None:
        """The days share one range of colours, so that they can be compared by eye."""
        self.table("days.csv", days)
        name = self.maps.pollutant.name
        complete = days[days["complete"]]
        ends = complete[[f"{name}_min", f"{name}_max"]].to_numpy()
        for day in complete["date"] if daily else []:
            with replacing(self.folder / f"daily/{name}_{day}.qml") as path:
                write_ramp_style(path, ends, UNIT)
        if len(complete) < len(days):
            self.notes.append(
                f"No daily mean for {len(days) - len(complete)} of {counted(len(days), 'day')}, "
                f"with under {min_coverage:.0%} of the hours: see days.csv, or lower "
                "`min_coverage`."
            )

    def period(self, totals: Totals, rules: Rules, mean: bool) -> None:
        period = totals.period
        if not totals.complete:
            self.notes.append(
                f"No cell has {rules.min_coverage:.0%} of the period's {period.expected_hours:,} "
                f"hours, so its mean is that of the {len(period.hours):,} mapped"
                + (", and is named incomplete_mean." if mean else ".")
            )
        if mean:
            # The hours that there are always have a mean, but it must not pass for the period's.
            self._remove_mean(self.name("incomplete_mean" if totals.complete else "mean"))
            name = self.name("mean" if totals.complete else "incomplete_mean")
            label = "mean" if totals.complete else "mean of the mapped hours only"
            self._mean(name, label, totals.available_mean, period)
            highest = {"highest hourly mean": totals.highest}
            self._raster(self.name("max"), highest, period, write_style)
        for level in rules.above:
            name = self.name("hours_above", f"{level:g}")
            self.count(name, f"hours above {level:g} {UNIT}", totals.hours_above(level), "h")
        if mean or rules.above:
            hours = np.where(totals.hours, totals.hours, np.nan)
            self.count(self.name("hours_mapped"), "hours with a value", hours, "h")
        for level in rules.days_above:
            name = self.name("days_above", f"{level:g}")
            label = f"days above {level:g} {UNIT}"
            days = totals.days_above(level)
            self.count(name, label, days[0], "d")
            ends = {f"fewest {label}": days[1], f"most {label}": days[2]}
            self._raster(_interval_name(name), ends, period, unit="d")
        if rules.days_above:
            days = np.where(totals.days, totals.days, np.nan)
            self.count(self.name("days_mapped"), "days with a mean", days, "d")

    def count(self, name: str, label: str, values: np.ndarray, unit: str) -> None:
        self._raster(name, {label: values}, self.maps.period, unit=unit)

    def nowcast(self) -> None:
        last = self.maps.period.hours[-1]
        values = means.nowcast(self.maps).values
        if np.isnan(values).all():
            self.notes.append(
                f"No NowCast for {iso(last)}: it needs maps of two of the latest three hours."
            )
            return
        end = last + HOUR
        period = Period(end - means.NOWCAST_SPAN, end, means.nowcast_hours(self.maps, last))
        name = f"{self.maps.pollutant.name}_nowcast_{stamp(last)}"
        self._raster(name, {"NowCast": values}, period, write_style)

    def hotspots(self, people: np.ndarray | None) -> None:
        import geopandas

        with naming_sensors(self.maps.folder):
            found = find_hotspots(self.maps, people)
        self.table("hotspots.csv", found.table)
        circles = geopandas.GeoDataFrame(found.circles, crs=self.maps.crs)
        write_text(self.add("hotspots.geojson"), circles.to_json(drop_id=True, to_wgs84=True))
        self.count(self.name("hotspots"), "excess over the surroundings", found.excess, UNIT)
        self.notes.append(found.finding)
        # In public, a lead would stay named after its owner hid it.
        if not (self.is_public or site_around(self.folder)):
            self.table("hotspot_leads.csv", found.leads)

    def sensors(self) -> None:
        """What may be published goes with the other aggregates. The whole of it stays private."""
        folder = self.maps.folder

        def write(into: Path, private: bool) -> list[Path]:
            targets = [into / "sensors_hourly.csv", into / "instruments.csv"]
            with (
                replacing(targets[0]) as series,
                replacing(targets[1]) as lines,
                naming_sensors(folder),
                csv_writer(series) as append,
            ):
                for piece in sensor_series(self.maps, private):
                    append(piece)
                write_csv(instrument_table(self.maps, private), lines)
            return targets

        self.files += write(self.folder, private=False)
        if self.maps.has_private_tables:
            self.private += write(folder.private / "aggregates", private=True)

    def _mean(self, name: str, label: str, bounds: np.ndarray, period: Period) -> None:
        self._raster(name, {label: bounds[0]}, period)
        ends = {
            f"{label}, lower end of the 90% interval": bounds[1],
            f"{label}, upper end of the 90% interval": bounds[2],
        }
        self._raster(_interval_name(name), ends, period, write_interval_style)

    def _remove_mean(self, name: str) -> None:
        """Remove what an earlier run, with other hours or another rule, wrote under a name."""
        for stem in name, _interval_name(name):
            for suffix in ".tif", ".qml":
                (self.folder / f"{stem}{suffix}").unlink(missing_ok=True)

    def _raster(
        self,
        name: str,
        bands: dict[str, np.ndarray],
        period: Period,
        style: Callable | None = None,
        unit: str = UNIT,
    ) -> None:
        """`style` writes the map's categories. Without it, the colours span the values."""
        maps = self.maps
        tags = period.labels | {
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
        with replacing(self.add(f"{name}.tif")) as path:
            write_geotiff(path, surfaces, unit, tags)
        with replacing(self.folder / f"{name}.qml") as path:
            if style:
                style(path, scale_of(maps.summary), unit)
            else:
                write_ramp_style(path, np.array([*bands.values()]), unit)


def _interval_name(name: str) -> str:
    return f"intervals/{name.removeprefix('daily/')}_interval"


def day_row(region: RegionTally, levels: Sequence[float]) -> dict[str, Any]:
    """The row of days.csv for the day that was just read."""
    name = region.rules.maps.pollutant.name
    day = region.day.period
    mean = region.day.mean
    means = bound_columns(name, average(mean))
    means[f"{name}_min"] = np.fmin.reduce(mean[0], axis=None)
    means[f"{name}_max"] = np.fmax.reduce(mean[0], axis=None)
    if region.people is not None:
        means |= bound_columns(f"{name}_weighted", region.daily[day.day])
    row = {
        **day.labels,
        "hours": len(day.hours),
        "expected_hours": day.expected_hours,
        "complete": region.day.complete,
        **pd.Series(means).round(MEAN_DECIMALS),
    }
    for column, level in level_columns("above", levels).items():
        above = np.where(np.isnan(mean), np.nan, is_above(mean, level))
        row[f"share_{column}"] = average(above)[0].round(4)
        if region.people is not None:
            people = region.people_above.get(day.day, {}).get(level, np.nan)
            row[f"people_{column}"] = np.round(people)
    return row

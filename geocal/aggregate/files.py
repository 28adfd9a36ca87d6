"""Aggregates as a folder of files: the work of `geocal aggregate`."""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from geocal.aggregate import recent
from geocal.aggregate.cube import netcdf_library, write_netcdf
from geocal.aggregate.maps import HourlyMaps, Period
from geocal.aggregate.places import districts_on, points_on
from geocal.aggregate.series import DECIMALS, Step, place_tables, span
from geocal.aggregate.totals import MIN_COVERAGE, Totals, checked_threshold, totals_by_day
from geocal.errors import InputError
from geocal.publish.geotiff import write_geotiff
from geocal.publish.ownership import site_around
from geocal.publish.style import write_style
from geocal.publish.summary import scale_of
from geocal.settings import FileOptions
from geocal.spreadsheet import csv_writer, write_csv
from geocal.storage import FORMAT, read_record, replacing, to_json, write_text
from geocal.times import HOUR, iso, stamp

TABLE_NAMES: dict[Step, str] = {"hour": "hourly", "day": "daily", "period": "period"}


@dataclass
class Aggregates:
    """What was written into `folder`, and `notes` on what had too few hours."""

    folder: Path
    files: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def write_aggregates(
    maps: HourlyMaps,
    out: str | Path | None = None,
    *,
    daily: bool = False,
    mean: bool = False,
    above: float | None = None,
    nowcast: bool = False,
    districts: Any = None,
    points: Any = None,
    netcdf: bool = False,
    name_column: str | None = None,
    layer: str | None = None,
    options: FileOptions | None = None,
    min_coverage: float = MIN_COVERAGE,
) -> Aggregates:
    """Write the chosen aggregates; with none chosen, the daily means and the period's mean.

    `out` defaults to a sibling of the maps' folder, `DIR.aggregates`, since the folder itself
    may be public and the points may be people's homes. `options` say how to read `points`; the
    rest are the flags of `geocal aggregate`.
    """
    others = above, districts, points
    if not (daily or mean or nowcast or netcdf) and all(other is None for other in others):
        daily = mean = True
    done = Aggregates(Path(out or f"{maps.folder.public}.aggregates"))

    # Whatever can be refused is refused before anything is written.
    if out is None and points is not None and (site := site_around(done.folder)):
        raise InputError(
            f"The points' tables would lie inside the web site {site}. Give `out` another folder."
        )
    if done.folder.exists() and not done.folder.is_dir():
        raise InputError(f"`out` {done.folder} is a file. Give a folder for the aggregates.")
    read_record(done.folder / "aggregate.json")
    maps.period.needed_hours(min_coverage)
    checked_threshold(above)
    if districts is None and (name_column or layer):
        raise InputError("`name_column` and `layer` describe a polygon file. Give `districts` too.")
    if netcdf:
        netcdf_library()
    places = {}
    if districts is not None:
        places["districts"] = districts_on(maps, districts, name_column, layer)
    if points is not None:
        places["points"] = points_on(maps, points, options)

    rasters = _Rasters(maps, done, min_coverage)
    if nowcast:
        rasters.nowcast()
    if daily or mean or above is not None:
        rasters.statistics(daily, mean, above)
    for kind, chosen in places.items():
        _write_tables(place_tables(maps, chosen, above, nowcast, min_coverage), kind, done)
    if netcdf:
        done.files.append(write_netcdf(maps, done.folder / f"{rasters.name()}.nc"))
    record = {
        "format": FORMAT,
        **{key: maps.summary[key] for key in ("region", "pollutant", "unit", "simulated")},
        **span(maps.period),
        "timezone": maps.timezone,
        "hours": len(maps.period.hours),
        "expected_hours": maps.period.expected_hours,
        "min_coverage": min_coverage,
        "above": above,
        "attribution": maps.credits,
        "notes": done.notes,
        "files": [path.relative_to(done.folder).as_posix() for path in done.files],
    }
    write_text(done.folder / "aggregate.json", to_json(record))
    return done


def _write_tables(pieces: Iterable[tuple[Step, pd.DataFrame]], kind: str, done: Aggregates) -> None:
    """Append each piece to its table, so that no table is ever whole in memory."""
    targets = {step: done.folder / f"{kind}_{name}.csv" for step, name in TABLE_NAMES.items()}
    with ExitStack() as stack:
        paths = {step: stack.enter_context(replacing(path)) for step, path in targets.items()}
        writers = {step: stack.enter_context(csv_writer(path)) for step, path in paths.items()}
        for step, piece in pieces:
            writers[step](piece)
    done.files += targets.values()


@dataclass
class _Rasters:
    maps: HourlyMaps
    done: Aggregates
    min_coverage: float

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
        self._write(f"{self.maps.pollutant.name}_nowcast_{stamp(last)}", values, "NowCast", period)

    def statistics(self, daily: bool, mean: bool, above: float | None) -> None:
        days = []
        for period, totals in totals_by_day(self.maps, self.maps.read, self.maps.shape, above):
            if period.day and daily:
                days.append(self._day(period, totals))
        if daily:
            self._list_days(pd.DataFrame(days))
        # The last totals are those of the whole period.
        if mean:
            self._period_mean(period, totals)
            self._write(self.name("max"), totals.highest, "highest hourly mean", period)
        if above is not None:
            label = f"hours above {above:g} {self.maps.pollutant.unit}"
            self._write(self.name("hours_above", f"{above:g}"), totals.above, label, period, "h")
        if mean or above is not None:
            counted = np.where(totals.hours > 0, totals.hours, np.nan)
            self._write(self.name("hours_mapped"), counted, "hours with a value", period, "h")

    def _day(self, day: Period, totals: Totals) -> dict[str, Any]:
        pollutant, values = self.maps.pollutant.name, self._mean(day, totals)
        name, known = f"daily/{pollutant}_{day.day}", values[~np.isnan(values)]
        if known.size:
            self._write(name, values, "daily mean", day)
        else:
            self._withdraw(name)
        return span(day) | {
            "hours": len(day.hours),
            "expected_hours": day.expected_hours,
            "complete": bool(known.size),
            pollutant: known.mean().round(DECIMALS) if known.size else np.nan,
            f"{pollutant}_max": known.max().round(DECIMALS) if known.size else np.nan,
        }

    def _list_days(self, days: pd.DataFrame) -> None:
        self.done.files.append(self.done.folder / "days.csv")
        with replacing(self.done.files[-1]) as path:
            write_csv(days, path)
        if short := int((~days["complete"]).sum()):
            self.done.notes.append(
                f"No daily mean for {short} of {len(days)} days, which have under "
                f"{self.min_coverage:.0%} of their hours: see days.csv, or lower `min_coverage`."
            )

    def _period_mean(self, period: Period, totals: Totals) -> None:
        values = self._mean(period, totals)
        if not np.isnan(values).all():
            self._write(self.name("mean"), values, "mean", period)
            self._withdraw(self.name("incomplete_mean"))
            return
        # The hours that there are still have a mean, but it must not pass for the period's.
        label = "mean of the mapped hours only"
        self._write(self.name("incomplete_mean"), totals.mean(1), label, period)
        self._withdraw(self.name("mean"))
        self.done.notes.append(
            f"No cell has {self.min_coverage:.0%} of the period's {period.expected_hours:,} "
            f"hours, so the mean of the {len(period.hours):,} mapped is named incomplete_mean."
        )

    def _mean(self, period: Period, totals: Totals) -> np.ndarray:
        return totals.mean(period.needed_hours(self.min_coverage))

    def _write(
        self, name: str, values: np.ndarray, label: str, period: Period, unit: str | None = None
    ) -> None:
        """A raster with no `unit` holds concentrations, and gets the region's colours."""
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
        band = {f"{maps.pollutant.label} {label}": maps.surface(values)}
        with replacing(target) as path:
            write_geotiff(path, band, unit or maps.pollutant.unit, tags)
        if unit is None:
            with replacing(target.with_suffix(".qml")) as path:
                write_style(path, scale_of(maps.summary), maps.pollutant.unit)
        self.done.files.append(target)

    def _withdraw(self, name: str) -> None:
        """Remove what an earlier run, with other hours or another rule, wrote under a name."""
        for suffix in ".tif", ".qml":
            (self.done.folder / f"{name}{suffix}").unlink(missing_ok=True)
